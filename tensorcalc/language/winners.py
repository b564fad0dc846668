"""Makes sure that a maximum and whatever asks for its winners see the same bits.

The gradient of `m := max[j](t[j])` tests `t[j] == m`. Were `t` computed twice and rounded differently, as
by BLAS and by a loop, no term would win. Operations whose rounding IEEE 754 fixes are safe. Reads of any
other value on the way to both are marked `contested`, here and nowhere else. Later passes keep that promise:
they compute such a value once, or else always by a kernel, whose bits do not depend on its schedule.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Expression, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.rewriting import rebuild, rewrite
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Opaque, Routine, Scatter, Statement, all_statements
from tensorcalc.language.traversal import loads, may_round_differently


def is_contested(node: Expression) -> bool:
    return build.is_call(node, "contested")


def contested_tensors(statements: Iterable[Statement]) -> set[Tensor]:
    marks = [node for statement in statements for node in statement.nodes if is_contested(node)]
    return {load.tensor for load in loads(*marks)}


def repeats_a_contest(statement: Statement) -> bool:
    """Whether the statement computes a contested value for itself, and so has to be a kernel."""
    return any([is_contested(node) and not isinstance(node.children[0], Load) for node in statement.nodes])


def contestants(statement: Statement) -> Expression | None:
    """The terms of a maximum or a minimum, in a flat statement."""
    body = statement.body
    if isinstance(statement, Scatter):
        return body if statement.combine in ("max", "min") else None
    return body.body if isinstance(body, Reduce) and body.reduction in ("max", "min") else None


def may_have_contests(routine: Routine) -> bool:
    """Whether a fused routine takes a maximum or a minimum of floats, or may ask for the winners of one."""
    return any(
        (isinstance(statement, Scatter) and statement.combine in ("max", "min"))
        or (isinstance(node, Reduce) and node.reduction in ("max", "min") and node.dtype.kind == "f")
        or (build.is_call(node, "equal", "not_equal") and node.children[0].dtype.kind == "f")
        for statement in all_statements(routine.statements)
        for node in statement.nodes
    )


def with_stored_contestants(routine: Routine) -> Routine:
    """Give a maximum's terms a statement of their own, if they may round differently or be regrouped."""
    block = Block.beside(routine)
    for statement in routine.statements:
        terms = contestants(statement)
        is_regrouped = isinstance(statement, Scatter) and terms and len(build.split_coefficient(terms)[2]) > 2
        if terms and (may_round_differently(terms) or is_regrouped):
            stored = {terms: block.store(terms)}
            statement = statement.map(lambda root: rewrite(root, stored.get))  # noqa: B023
        block.statements.append(statement)
    return routine.with_statements(block.statements)


def with_contests_marked(routine: Routine) -> Routine:
    """The flat routine with `contested` round each read of a rounded value that decides a winner."""
    if not _questions(routine):
        return routine
    block, questions = Block.beside(routine := with_stored_contestants(routine)), _questions(routine)

    def rule(node: Expression) -> Expression | None:
        if node not in questions:
            return None
        return rebuild(
            node, [block.store(each) if may_round_differently(each) else each for each in node.children]
        )

    for statement in routine.statements:
        block.statements.append(statement.map(lambda root: rewrite(root, rule)))
    # Equal terms, as a user may write them on both sides, now become one tensor.
    routine = simplify(routine.with_statements(block.statements))
    definitions, questions = _definitions(routine), _questions(routine)
    asked = [load.tensor for load in loads(*questions)]
    contests = [each for each in routine.statements if contestants(each) and each.target in asked]
    sides = [
        upstream(asked, definitions),
        upstream([t for each in contests for t in each.reads], definitions),
    ]
    decisive = {tensor for tensor in sides[0] & sides[1] if is_rounded(definitions[tensor])}
    readers = {
        *[each.target for each in contests],
        *[t for t in sides[0] | sides[1] if not is_rounded(definitions[t])],
    }

    def mark(node: Expression) -> Expression | None:
        return build.call("contested", node) if isinstance(node, Load) and node.tensor in decisive else None

    def in_questions(node: Expression) -> Expression | None:
        return rewrite(node, mark) if node in questions else None

    return routine.with_statements(
        each.map(partial(rewrite, rule=mark if each.target in readers else in_questions))
        for each in routine.statements
    )


def compared_winners(statements: Iterable[Statement]) -> set[Tensor]:
    """The maxima and minima that some statement compares with a value that varies."""
    routine = Routine((), tuple(statements), ())
    return _winners(routine).intersection([load.tensor for load in loads(*_questions(routine))])


def _winners(routine: Routine) -> set[Tensor]:
    return {each.target for each in routine.statements if contestants(each) and each.target.dtype.kind == "f"}


def _questions(routine: Routine) -> dict[Expression, None]:
    """The comparisons of a maximum or a minimum with some other value that varies."""
    winners = _winners(routine)
    return {
        node: None
        for statement in routine.statements
        if not winners.isdisjoint(statement.reads)
        for node in statement.nodes
        if isinstance(node, Call) and FUNCTIONS[node.function].typing == "comparison"
        if all(map(loads, node.arguments)) and any([load.tensor in winners for load in loads(node)])
    }


def _definitions(routine: Routine) -> dict[Tensor, Statement]:
    return {statement.target: statement for statement in routine.statements}


def is_rounded(statement: Statement) -> bool:
    adds = isinstance(statement, Scatter) and statement.combine in ("sum", "prod")
    return isinstance(statement, Opaque) or adds or may_round_differently(statement.body)


def upstream(tensors: Iterable[Tensor], definitions: Mapping[Tensor, Statement]) -> set[Tensor]:
    """The tensors and all that they are made from, as far back as the nearest rounded statements."""
    pending, found = list(tensors), set()
    while pending:
        if (statement := definitions.get(pending.pop())) and statement.target not in found:
            found.add(statement.target)
            pending += () if is_rounded(statement) else statement.reads
    return found
