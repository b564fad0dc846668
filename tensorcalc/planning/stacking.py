"""Joins the products of all steps into one, where no step waits for them.

A recurrent network's input projection is known before the loop, and its weights' gradients are needed only
after it. One large product runs much faster than many thin ones.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import linear, whole
from tensorcalc.language.rewriting import fresh_index, rewrite
from tensorcalc.language.scans import Open, Stack, copy_to
from tensorcalc.language.shapes import covers, volume
from tensorcalc.language.statements import Define, Scatter, Statement, indices_of, whole_reads
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.fusion import is_costly, with_formulas

#: A product of fewer points a step runs about as fast within the loop.
_LEAST_POINTS = 2**8
#: Stacks beyond this would leave the cache, and fault in fresh pages at every call.
_MOST_STACKED_BYTES = 2**25


def _factors(body: Expression) -> tuple[Load, ...]:
    """Those of a product of two entries, summed or not, that is worth moving."""
    product = body.body if isinstance(body, Reduce) and body.reduction == "sum" else body
    if not (build.is_call(product, "multiply", "mul_no_nan") and product.dtype.kind in "fc"):
        return ()
    factors = tuple([each for each in product.arguments if isinstance(each, Load)])
    is_plain = len(factors) == len(product.arguments) == 2 and all(
        [linear(each).is_checked for load in factors for each in load.subscripts]
    )
    return factors if is_plain and volume(product.free) >= _LEAST_POINTS else ()


class _AllSteps:
    """Rewrites what one step computes as a formula in an index that runs over the steps."""

    def __init__(self, loop: Open) -> None:
        # An inner loop's step may have the same name, and its products have already moved into this body.
        taken = [index for each in loop.statements for index in indices_of(each)]
        self.index = fresh_index(Index(f"#{loop.step.name}", loop.stepping.length), taken)
        self._step = Load(loop.step)
        self._known = {loop.step, *loop.fixed}
        #: The statements that only copy a slice of a fixed operand.
        self._slices = {
            each.target: each
            for each in loop.statements
            if isinstance(each, Define) and isinstance(each.body, Load) and self._known.issuperset(each.reads)
            if all([linear(subscript).is_checked for subscript in each.body.subscripts])
        }
        self._room = min(_MOST_STACKED_BYTES, (loop.stepping.most_saved or 0) // 8)
        self._steps = whole(loop.stepping.length)
        self.stacks: dict[Tensor, Tensor] = {}

    def is_known(self, load: Load) -> bool:
        return load.tensor in self._known or load.tensor in self._slices

    def has_room_for(self, *tensors: Tensor) -> bool:
        """Whether stacks of these fit. If so, their room is taken."""
        needed = self._steps * sum(map(bytes_of, tensors))
        fits = needed <= self._room
        self._room -= needed if fits else 0
        return bool(fits)

    def formula(self, expression: Expression) -> Expression:
        def indexed(node: Expression) -> Expression | None:
            if isinstance(node, Load) and node.tensor in self.stacks:
                return Load(self.stacks[node.tensor], (self.index, *node.subscripts))
            return self.index if node is self._step else None

        return rewrite(with_formulas(expression, self._slices), indexed)


def with_products_before(loop: Open, block: Block) -> Open:
    """The loop without the products of a fixed matrix and a slice, which are written into `block`."""
    steps, statements = _AllSteps(loop), list(loop.statements)
    for place, statement in enumerate(() if loop.stepping.is_limited else statements):
        is_summed = isinstance(statement, Define) and isinstance(statement.body, Reduce)
        if not (is_summed and all(map(steps.is_known, factors := _factors(statement.body)))):
            continue
        moving = [each for each in factors if steps.index in steps.formula(each).free]
        if len(moving) == 1 and steps.has_room_for(statement.target):
            # The slice's own indices come first, so that one step's part of the product lies in one piece.
            order = sorted(statement.indices, key=lambda index: index not in moving[0].free)
            stack = block.define(statement.target.name, (steps.index, *order), steps.formula(statement.body))
            entry = Load(stack, (Load(loop.step), *order))
            statements[place] = Define(statement.target, statement.indices, entry)
    return replace(loop, statements=statements)


def with_products_after(loop: Open, block: Block) -> Open:
    """The loop without the costly terms that are only added to a running sum. They go into `block`."""
    if loop.stepping.is_limited:
        return loop
    steps, carries = _AllSteps(loop), list(loop.carries)
    definitions: dict[Tensor, Statement] = {each.target: each for each in loop.statements}
    readers = Counter(
        [*loop.body.outputs, *[tensor for each in loop.statements for tensor in _all_reads(each)]]
    )

    def moved(term: Expression) -> Expression | None:
        """The term for all steps, if it is worth moving."""
        own = definitions.get(term.tensor) if isinstance(term, Load) and readers[term.tensor] == 1 else None
        if isinstance(own, Define) and isinstance(term, Load) and covers(term.tensor, term.subscripts):
            term = own.at(term.subscripts)
        factors = _factors(term)
        # An entrywise product gains nothing.
        is_outer = all([len(each.free) < len(term.free) for each in factors])
        if not ((factors and (is_outer or isinstance(term, Reduce))) or _is_costly_scalar(term, steps)):
            return None
        varying = dict.fromkeys([each.tensor for each in loads(term) if not steps.is_known(each)])
        new = [each for each in varying if each not in steps.stacks]
        if not steps.has_room_for(*new):
            return None
        for each in new:
            steps.stacks[each] = block.tensor(
                f"{each.name}_at", (steps.index.extent, *each.shape), each.dtype
            )
        return steps.formula(term)

    for place, carry in enumerate(carries):
        line = _additions(carry.before, carry.after, definitions, readers) if carry.result else []
        later = []
        for statement in line:
            parts = statement.body.children
            first, terms = (
                (parts[:1], parts[1:]) if isinstance(statement, Define) else ((), (statement.body,))
            )
            found = {term: product for term in terms if (product := moved(term))}
            rest = [*first, *[term for term in terms if term not in found]]
            later += [(statement, product) for term in terms if (product := found.get(term))]
            if found and isinstance(statement, Scatter) and statement.base:
                definitions[statement.target] = copy_to(statement.target, statement.base)
            elif found:
                definitions[statement.target] = replace(statement, body=build.add(*rest))
        if later and carry.result:
            total = block.tensor(carry.result.name, carry.result.shape, carry.result.dtype)
            carries[place] = carry._replace(result=total)
            for statement, product in later:
                subscripts = steps.formula(Load(total, statement.subscripts)).children
                indices = statement.indices
                if any([steps.index in each.free for each in subscripts]):
                    indices = (steps.index, *indices)
                else:
                    product = _summed_over(steps.index, product)
                value = block.store(product, carry.result.name)
                if subscripts == indices and covers(total, indices):
                    total = block.define(total.name, indices, build.add(Load(total, indices), value))
                else:
                    total = block.scatter(total.name, total, subscripts, indices, value)
            block.statements[-1] = replace(block.statements[-1], target=carry.result)
    stacks = [*loop.stacks, *[Stack(*pair) for pair in steps.stacks.items()]]
    return replace(loop, carries=carries, statements=list(definitions.values()), stacks=stacks)


def _is_costly_scalar(term: Expression, steps: _AllSteps) -> bool:
    """Whether it is like a term of a likelihood, which gains from taking a step in each lane."""
    nodes = walk(term)
    return (
        term.dtype.kind in "fc"
        and not any([node.free or isinstance(node, Reduce) for node in nodes])
        and any(map(is_costly, nodes))
        and all([steps.is_known(load) or not load.subscripts for load in loads(term)])
        and all([linear(each).is_checked for load in loads(term) for each in load.subscripts])
    )


def _all_reads(statement: Statement) -> list[Tensor]:
    return [*whole_reads(statement), *[load.tensor for load in statement.loads]]


def _additions(
    before: Tensor, after: Tensor, definitions: Mapping[Tensor, Statement], readers: Counter[Tensor]
) -> list[Define | Scatter]:
    """The statements that lead from `before` to `after`, if they only add to it and nothing else reads it."""
    line: list[Define | Scatter] = []
    while readers[after] == 1 and after is not before:
        statement = definitions.get(after)
        first = statement.body.children[0] if statement and build.is_call(statement.body, "add") else None
        if isinstance(statement, Scatter) and statement.base and statement.combine == "sum":
            if not all([linear(each).is_checked for each in statement.subscripts]):
                return []
            after = statement.base
        elif (
            isinstance(statement, Define)
            and isinstance(first, Load)
            and first.subscripts == statement.indices
            # `readers` counts equal loads once, so it misses the second `s` of `s + f(s)`.
            and first not in walk(*statement.body.children[1:])
        ):
            after = first.tensor
        else:
            return []
        line.append(statement)
    return line if after is before and readers[before] == 1 else []


def _summed_over(index: Index, term: Expression) -> Expression:
    inner, body = (term.indices, term.body) if isinstance(term, Reduce) else ((), term)
    return build.reduce("sum", (index, *inner), body)
