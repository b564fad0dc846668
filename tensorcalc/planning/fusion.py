"""Chooses which values are stored, and which are computed where they are used."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.rewriting import rebuild, rewrite
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.simplify import can_inline
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Define, Routine, Statement, whole_reads
from tensorcalc.language.traversal import walk
from tensorcalc.language.winners import contested_tensors, is_contested
from tensorcalc.planning.patterns import (
    as_exclusive_product,
    as_matrix_product,
    as_own_product,
    in_subscripts,
)

#: A tensor with no more entries than this is never too large to store.
ALWAYS_STORABLE = 2**18
#: Entries that cost this much each, in the units of the table of functions, are stored in larger numbers.
_DEAR = 48
_STORABLE_IF_DEAR = 2**22
#: BLAS is so much faster than a loop that its operands are stored up to this many entries.
_STORABLE_OPERAND = 2**25
#: The most nodes in an expression that is inlined: by choice, and because it is too large to store.
_SHORT = 60
_LONG = 250
#: Work that is worth a pass through memory.
COSTLY = 8
_FEW_POINTS = 4
_MOST_SHARING = 4


def storage_budget(routine: Routine) -> int:
    """The most entries that an intermediate may have, so that memory stays of the order of the data."""
    large = [size(each) for each in (*routine.inputs, *routine.outputs) if 4 * size(each) > ALWAYS_STORABLE]
    return 4 * max(large) if large else ALWAYS_STORABLE


def own_cost(node: Call) -> int:
    return FUNCTIONS[node.function].cost * max(1, len(node.arguments) - 1)


def cost(expression: Expression) -> int:
    """Roughly the additions that one evaluation takes."""
    total = 0
    for node in walk(expression):
        if isinstance(node, Call):
            total += own_cost(node)
        elif isinstance(node, Reduce):
            total += volume(node.indices) * (cost(node.body) or 1)
    return total


def is_costly(node: Expression, least: int = COSTLY) -> bool:
    """Whether it is a call of a function that costs this much by itself."""
    return isinstance(node, Call) and FUNCTIONS[node.function].cost >= least


def is_storable(statement: Statement, budget: int) -> bool:
    entries = size(statement.target)
    return entries <= budget or (entries <= _STORABLE_IF_DEAR and cost(statement.body) >= _DEAR)


def space(statement: Statement) -> tuple[Index, ...]:
    """The indices that the innermost work of a flat statement runs over."""
    body = statement.body
    return (*statement.indices, *(body.indices if isinstance(body, Reduce) else ()))


def reader_counts(routine: Routine) -> Counter[Tensor]:
    """How many statements read each tensor. The caller counts as one."""
    return Counter([*routine.outputs, *[tensor for each in routine.statements for tensor in each.reads]])


def with_formulas(root: Expression, formulas: Mapping[Tensor, Define]) -> Expression:
    """Each load of one of these tensors becomes its formula."""

    def rule(node: Expression) -> Expression | None:
        formula = formulas.get(node.tensor) if isinstance(node, Load) else None
        return formula.at(node.children) if formula else None

    return rewrite(root, rule)


def storing(is_wanted: Callable[[Call | Reduce], bool], block: Block) -> Callable[[Expression], Expression]:
    """A function that stores the outermost wanted parts of expressions in `block`, each part once."""
    done: dict[Expression, Expression] = {}

    def visit(node: Expression) -> Expression:
        if isinstance(node, Call | Reduce) and node not in done:
            done[node] = (
                block.store(node) if is_wanted(node) else rebuild(node, list(map(visit, node.children)))
            )
        return done.get(node, node)

    return visit


def fuse(routine: Routine, budget: int, repeats_contests: bool, compiles: bool = False) -> Routine:
    """Inline the statements of a flat routine that are better not stored.

    A contested value is stored, unless it is too large for that and `repeats_contests`: kernels will run it.
    """
    contested = contested_tensors(routine.statements)
    uses: defaultdict[Tensor, list[tuple[Statement, Load | None]]] = defaultdict(list)
    for statement in routine.statements:
        for load in statement.loads:
            uses[load.tensor].append((statement, load))
        for tensor in whole_reads(statement):
            uses[tensor].append((statement, None))
    inlined: dict[Tensor, Define] = {}
    finalisers: set[Tensor] = set()
    # A sum that moved into the statement that finalises it might have to wait for its partners in a pass.
    sharing: set[Tensor] = set()
    kept: list[Statement] = []
    outputs = set(routine.outputs)
    for statement in routine.statements:
        if any([tensor in inlined for tensor in statement.reads]):
            statement = statement.map(lambda root: with_formulas(root, inlined))
        own = uses[statement.target]
        consumers = [consumer for consumer, _ in own]
        if (
            isinstance(statement, Define)
            and statement.target not in outputs
            and not (statement.target in sharing and is_storable(statement, budget))
            and _may_inline(statement, own, compiles)
        ):
            entries = size(statement.target)
            # A kernel unrolls the few points that share an entry, so a lone reader computes it only once.
            is_large = entries > budget
            is_read_once = is_large and len(own) == 1 and volume(space(consumers[0])) <= _FEW_POINTS * entries
            is_shared = compiles and is_large and _share_a_pass(own, routine)
            if statement.target in contested:
                is_too_large = repeats_contests and not is_storable(statement, budget)
                inlines = is_too_large and _must_inline(statement, consumers, budget)
            elif (
                not (is_storable(statement, budget) or _is_dear_to_repeat(statement, own))
                or is_read_once
                or is_shared
            ):
                inlines = _must_inline(statement, consumers, budget)
            else:
                inlines = _gains(statement, consumers, finalisers)
            if inlines and is_shared and len(own) > 1:
                sharing.update([consumer.target for consumer in consumers])
            if inlines:
                inlined[statement.target] = statement
                continue
        kept.append(statement)
    return routine.with_statements(kept)


def _is_dear_to_repeat(statement: Define, uses: Sequence[tuple[Statement, Load | None]]) -> bool:
    """Whether it is read at several places, and made of several passes over memory of its own size."""
    passes = [load for load in statement.loads if size(load.tensor) >= size(statement.target)]
    return len({load for _, load in uses}) > 1 and len(passes) > 1


def _share_a_pass(uses: Sequence[tuple[Statement, Load | None]], routine: Routine) -> bool:
    """Whether the readers are sums of the same entries, none of which waits for another."""
    readers, load = {reader.target for reader, _ in uses}, uses[0][1]
    if (
        not load
        or len(readers) > _MOST_SHARING
        or not all(
            own is load
            and isinstance(reader.body, Reduce)
            and volume(space(reader)) <= _FEW_POINTS * volume(load.free)
            for reader, own in uses
        )
    ):
        return False
    later: set[Tensor] = set()
    for statement in routine.statements:
        if not (later | readers).isdisjoint(statement.reads):
            later.add(statement.target)
    return later.isdisjoint(readers)


def _may_inline(statement: Define, uses: Sequence[tuple[Statement, Load | None]], compiles: bool) -> bool:
    pair = as_matrix_product(statement)
    is_stored_anyway = pair and (size(statement.target) <= ALWAYS_STORABLE or pair.is_dense)
    if is_stored_anyway or as_exclusive_product(statement.body):
        return False
    if compiles and any([_is_convolution(each) for each in (statement, *[user for user, _ in uses])]):
        return False
    # A position is worked out twice, for its check and for its use, and kernels reduce nothing on the way.
    if any(isinstance(node, Reduce) for node in statement.nodes) and any(
        load in in_subscripts(consumer) for consumer, load in uses
    ):
        return False
    return all(
        load and can_inline(load.tensor, load.subscripts) and not as_exclusive_product(consumer.body)
        for consumer, load in uses
    )


def _is_convolution(statement: Statement) -> bool:
    return bool(as_own_product(statement)) and not as_matrix_product(statement)


def _must_inline(statement: Define, consumers: Sequence[Statement], budget: int) -> bool:
    """Whether a tensor that is too large to store can be recomputed at a bearable cost."""
    pairs = [pair for consumer in consumers if (pair := as_matrix_product(consumer))]
    if pairs and as_matrix_product(statement):
        return False  # the order of the product was chosen on the grounds that this is stored
    if any(pair.is_dense for pair in pairs) and size(statement.target) <= max(budget, _STORABLE_OPERAND):
        return False
    return len(statement.nodes) <= _LONG and _depth(statement.body) <= 2


def _depth(expression: Expression) -> int:
    depths: dict[Expression, int] = {}
    for node in walk(expression):
        depths[node] = max([depths[child] for child in node.children], default=0) + isinstance(node, Reduce)
    return depths[expression]


def _gains(statement: Define, consumers: Sequence[Statement], finalisers: set[Tensor]) -> bool:
    """Whether inlining saves a pass through memory and repeats no work to speak of."""
    nodes, entries = statement.nodes, size(statement.target)
    if len(nodes) > _SHORT or any(volume(space(consumer)) > entries for consumer in consumers):
        return False
    if any((pair := as_matrix_product(consumer)) and pair.is_dense for consumer in consumers):
        return False
    if not any(isinstance(node, Reduce) for node in nodes):
        return len(consumers) == 1 or (cost(statement.body) <= 2 and len(statement.loads) <= 1)
    # A reduction moves only into a statement that finalises it, and that has no other.
    consumer = consumers[0]
    if len(consumers) > 1 or as_matrix_product(statement) or consumer.target in finalisers:
        return False
    if not isinstance(consumer, Define) or isinstance(consumer.body, Reduce):
        return False
    finalisers.add(consumer.target)
    return True


def with_shared_terms_stored(routine: Routine, readers: Sequence[Statement], least_cost: int) -> Routine:
    """Store each call of a costly function that several of the readers would make at all of their points."""
    counts = Counter([node for each in readers for node in each.nodes if len(node.free) >= len(space(each))])
    block, targets = Block.beside(routine), {each.target for each in readers}
    visit = storing(lambda node: counts[node] > 1 and is_costly(node, least_cost), block)
    for statement in routine.statements:
        statement = statement.map(visit) if statement.target in targets else statement
        block.statements.append(statement)
    return routine.with_statements(block.statements)


def hoist(routine: Routine, budget: int) -> Routine:
    """Store costly work that does not depend on all the loops around it."""
    block = Block.beside(routine)
    stored: dict[Expression, Expression] = {}

    def visit(node: Expression, points: int, done: dict[Expression, Expression]) -> Expression:
        if not isinstance(node, Call | Reduce) or is_contested(node):
            return node
        if node not in done:
            own = volume(node.free)
            if not same(own, points) and cost(node) >= COSTLY and 0 < own * 2 <= points and own <= budget:
                if node not in stored:
                    stored[node] = block.store(visit(node, own, {}))
                done[node] = stored[node]
            elif isinstance(node, Reduce):
                done[node] = rebuild(node, [visit(node.body, own * volume(node.indices), {})])
            else:
                done[node] = rebuild(node, [visit(child, points, done) for child in node.children])
        return done[node]

    for statement in routine.statements:
        if not (as_matrix_product(statement) or as_exclusive_product(statement.body)):
            statement = statement.map(partial(visit, points=volume(statement.indices), done={}))
        block.statements.append(statement)
    return routine.with_statements(block.statements)
