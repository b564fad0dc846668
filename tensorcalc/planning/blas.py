"""Arranges a product for BLAS: the order of its sum, which factor comes first, and which are copied."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorcalc.language.expressions import Load
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.sizes import regardless, same, typical
from tensorcalc.language.statements import Define
from tensorcalc.planning import costs, routes
from tensorcalc.planning.layouts import Layouts, MatrixOperand, as_written, is_matrix
from tensorcalc.planning.patterns import Pair
from tensorcalc.planning.plan import Order, index_strides, outermost_first


class BlasCall(NamedTuple):
    batch: Order
    first: MatrixOperand
    inner: Order
    second: MatrixOperand

    @property
    def order(self) -> Order:
        """Of the result."""
        return (*self.batch, *self.first.kept, *self.second.kept)


def with_fewest_copies(statement: Define, pair: Pair, layouts: Layouts) -> BlasCall:
    sides = list(zip(pair.loads, (pair.rows, pair.columns), strict=True))
    orders = [
        outermost_first(pair.inner, index_strides(version, layouts.strides))
        for load in pair.loads
        for version in layouts.versions(load)
    ]
    choices = [(inner, [layouts.operand(*side, inner) for side in sides]) for inner in dict.fromkeys(orders)]
    # Weighing copies ties the plan to a class of sizes, so it is done only where they differ.
    copies = [[operand.load for operand in each if operand.needs_copy] for _, each in choices]
    weigh = len if not all(copies) or copies.count(copies[0]) == len(copies) else _weight
    inner, operands = choices[copies.index(min(copies, key=weigh))]
    batch = outermost_first(pair.batch, index_strides(pair.loads[0], layouts.strides))
    if statement.target in layouts.in_c_order:
        batch = tuple([index for index in statement.indices if index in batch])
    calls = [BlasCall(batch, one, inner, two) for one, two in _free_choices(statement, operands, layouts)]
    return next((call for call in calls if layouts.suits(statement, call.order)), calls[0])


def _weight(loads: Sequence[Load]) -> int:
    """The entries that copies move. Among small operands it hardly matters which is the larger."""
    counts = [volume(load.free) for load in loads]
    return sum(
        [typical(n) if n >= costs.LEAST_COMPILED_POINTS else min(regardless(n), 2**10) for n in counts]
    )


def _free_choices(
    statement: Define, operands: Sequence[MatrixOperand], layouts: Layouts
) -> Iterator[tuple[MatrixOperand, MatrixOperand]]:
    """Ways to lay out the result at no cost: either factor first, and a copied one in any order."""
    written = {index: place for place, index in enumerate(statement.indices)}
    rankings = [None, written] if statement.target in layouts.in_c_order else [None]
    if statement.target in layouts.consumers:
        roles = layouts.roles(statement)
        rankings += [roles, {index: -role for index, role in roles.items()}]
    for ranking in rankings:
        one, two = (
            each._replace(kept=tuple(sorted(each.kept, key=ranking.__getitem__)))
            if ranking and each.needs_copy
            else each
            for each in operands
        )
        yield from ((one, two), (two, one))


def copied_entries(statement: Define, call: BlasCall, layouts: Layouts) -> int:
    """Those that are transposed for the call, before and after it."""
    target = statement.target
    before = sum([volume(each.load.free) for each in (call.first, call.second) if each.needs_copy])
    is_wanted = target in layouts.in_c_order or target in layouts.consumers
    return before + (size(target) if is_wanted and not layouts.suits(statement, call.order) else 0)


def may_be_symmetric(pair: Pair) -> bool:
    """Whether it could be a matrix times its own transpose, once it is laid out."""
    left, right = pair.loads
    if left.tensor is not right.tensor or not same(volume(pair.rows), volume(pair.columns)):
        return False
    return all(
        [one is two for one, two in zip(left.subscripts, right.subscripts, strict=True) if not one.free]
    )


def looped(statement: Define, pair: Pair, inner: Order, copied: int, layouts: Layouts) -> BlasCall | None:
    """A call for each value of some outer indices, which join the batch, if that spares the copies."""
    order = list(as_written(statement))
    is_large = costs.points(statement) >= routes.LEAST_LOOPED_POINTS
    if not (copied and is_large and pair.is_dense and layouts.suits(statement, tuple(order))):
        return None
    sides, operands = list(zip(pair.loads, (pair.rows, pair.columns), strict=True)), []
    for load, own in sides if order[-1] in pair.rows else sides[::-1]:
        moves = index_strides(load, layouts.strides)
        kept: Order = ()
        needs_copy = order[-1] in own and not is_matrix(moves, (order[-1],), inner)
        while order and order[-1] in own and (needs_copy or is_matrix(moves, (order[-1], *kept), inner)):
            kept = (order.pop(), *kept)
        if needs_copy and (8 * volume(load.free) > copied or len(kept) < len(own)):
            return None
        operands.append(MatrixOperand(load, kept, needs_copy))
    second, first = operands
    is_worth_it = routes.is_worth_a_call(volume(first.kept), volume(inner), volume(second.kept))
    return BlasCall(tuple(order), first, inner, second) if is_worth_it else None
