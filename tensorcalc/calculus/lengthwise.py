"""The derivatives of running reductions and of sorting.

Each running reduction has a gradient that is a running sum in the other direction, with a decay. That sum is
one of them, so derivatives of any order take linear time. Nothing is divided by a term, so zeros do no harm.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import (
    INTEGER,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Tensor,
    free_indices,
)
from tensorcalc.language.positions import inside, neighbour, resolved, tidy, whole
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, lines_up
from tensorcalc.language.statements import Define, Lengthwise, Routine, Scatter

#: A selection that keeps more than one entry in this many is differentiated through its whole argument.
_FEW = 8


def cotangents_of_operands(block: Block, statement: Lengthwise, cotangent: Tensor) -> list[Expression]:
    """For a running reduction, at the `axis_indices` of its target."""
    entry = axis_indices(statement.target.shape)
    index, onward = entry[statement.axis], -1 if statement.is_reversed else 1
    g, result, x, *decay = (Load(each, entry) for each in (cotangent, statement.target, *statement.operands))

    def gathered(share: Expression, *carried: Expression) -> Expression:
        """What each position gets from itself and from all later ones."""
        factors = [build.cast(build.call("conj", each), share.dtype) for each in carried]
        return block.running("cumsum", [share, *factors], index, not statement.is_reversed)

    def times_previous(total: Expression, first: int) -> Expression:
        return build.call("mul_no_nan", total, build.call("conj", neighbour(result, index, -onward, first)))

    if statement.function == "cumsum":
        total = gathered(g, *[neighbour(each, index, onward, 0) for each in decay])
        return [total, times_previous(total, 0)][: len(statement.operands)]
    if statement.function == "cumprod":
        return [times_previous(gathered(g, neighbour(x, index, onward, 0)), 1)]
    # While the extreme stays the same, the terms that have equalled it so far share each cotangent evenly.
    wins = build.cast(build.call("equal", x, result), g.dtype)
    stays_from, stays_to = (
        build.cast(build.call("equal", neighbour(result, index, step, 0), result), g.dtype)
        for step in (-onward, onward)
    )
    ties = block.running("cumsum", [wins, stays_from], index, statement.is_reversed)
    total = gathered(build.call("mul_no_nan", g, build.call("divide", 1, ties)), stays_to)
    is_beaten = build.call("less" if statement.function == "cummax" else "greater", x, result)
    return [build.where(is_beaten, 0, total)]


def cotangent_of_scores(
    block: Block, statement: Lengthwise, cotangent: Tensor, is_guarded: bool
) -> Expression:
    """For a softmax or its logarithm, at the `axis_indices` of its target."""
    entry = axis_indices(statement.target.shape)
    row, times = [entry[statement.axis]], "mul_no_nan" if is_guarded else "multiply"
    g, result, x = (Load(each, entry) for each in (cotangent, statement.target, *statement.operands))
    if statement.function == "softmax":
        average = block.store(build.reduce("sum", row, build.call(times, result, g)), "average")
        return build.call(times, result, build.subtract(g, average))
    share = build.call(times, block.store(build.reduce("sum", row, g), "total"), build.call("exp", result))
    is_empty = build.call("equal", block.store(build.reduce("max", row, x), "peak"), -math.inf)
    return build.where(is_empty, 0, build.subtract(g, share))


def with_sorts_as_gathers(routine: Routine) -> Routine:
    """The flat routine in which sorted values are read at their positions, which gives them a gradient.

    If few are kept, they are computed again from the formulas of the argument. Its cotangent, which would be
    as large as it is and nearly all zeros, is then never made.
    """
    sorts = [each for each in routine.statements if isinstance(each, Lengthwise) and each.function == "sort"]
    if all([each.part for each in sorts]):
        return routine
    block = Block.beside(routine)
    formulas = {each.target: each for each in routine.statements if isinstance(each, Define)}
    orders = {each.call: each.target for each in sorts if each.part}
    for statement in routine.statements:
        if not isinstance(statement, Lengthwise) or statement.function != "sort":
            block.statements.append(statement)
            continue
        order = orders.get(statement.call) or block.tensor("order", statement.target.shape, INTEGER)
        if not any([each.target is order for each in block.statements]):
            block.statements.append(replace(statement, target=order, part=1))
        if statement.part == 0:
            entry, (keys,) = axis_indices(order.shape), statement.operands
            picked = Load(order, entry)
            value = Load(keys, tuple([picked if each is entry[statement.axis] else each for each in entry]))
            kept, length = (each.shape[statement.axis] for each in (order, keys))
            are_known = isinstance(kept, Constant) and isinstance(length, Constant)
            is_few = _FEW * whole(kept) <= whole(length) if are_known else kept is not length
            body = _from_formulas(value, picked, formulas if is_few else {}, block, {})
            block.statements.append(Define(statement.target, entry, body))
    return routine.with_statements(block.statements)


def _from_formulas(
    value: Expression, picked: Load, formulas: dict[Tensor, Define], block: Block, done: dict[Load, Load]
) -> Expression:
    def rule(node: Expression) -> Expression | None:
        if not (isinstance(node, Load) and node.tensor in formulas and picked in node.subscripts):
            return None
        is_plain = all([each is picked or isinstance(each, Index) for each in node.subscripts])
        # A tensor that lacks one of the argument's indices is smaller than it, and is better read as it is.
        others = free_indices([each for each in node.subscripts if each is not picked])
        if (
            not is_plain
            or len(set(picked.free) - set(others)) > 1
            or not lines_up(node.tensor, node.subscripts)
        ):
            return None
        if node not in done:
            formula = formulas[node.tensor].at(node.subscripts)
            done[node] = block.store(_from_formulas(formula, picked, formulas, block, done), node.tensor.name)
        return done[node]

    return rewrite(value, rule)


def product_of_colliding(block: Block, statement: Scatter, points: Sequence[Index]) -> Expression:
    """For each of the `points` of a scatter, the product of the terms of the others that address its entry.

    Sorted by address, those terms are neighbours, and running products from both sides give it.
    """
    batch = [index for index in statement.indices if index not in points]
    address: Expression = build.ZERO
    for subscript, length in zip(statement.subscripts, statement.target.shape, strict=True):
        if subscript not in batch:
            address = build.add(build.multiply(address, length), resolved(subscript, length))
    # 0 stands for beyond the ends, and 1 for the padding. As text, an address may be unsigned.
    address = build.where(inside(statement.subscripts, statement.target.shape), build.add(address, 2), 1)
    names = Block([index.name for index in statement.indices])
    point = Index(names.name("p"), tidy(build.multiply(build.ONE, *[index.extent for index in points])))
    merged = Group(tuple(points)) if len(points) > 1 else points[0]

    def flat(value: Expression, name: str) -> Load:
        outer = [index for index in batch if index in value.free]
        shape = [index.extent for index in (*outer, point)]
        return Load(
            block.scatter(name, shape, (*outer, merged), (*outer, *points), value, "set"), (*outer, point)
        )

    addresses, order = block.sorted(flat(address, "address"), point, point, False)
    terms = flat(statement.body, "term")
    terms = block.store(Load(terms.tensor, (*terms.subscripts[:-1], order)), "term")
    sides = []
    for step in (-1, 1):
        goes_on = build.call("equal", neighbour(addresses, point, step, 0), addresses)
        start = build.where(goes_on, 0, build.constant(1, terms.dtype))
        factor = build.where(goes_on, neighbour(terms, point, step, 0), 0)
        sides.append(block.running("cumsum", [start, factor], point, step > 0))
    outer = [index for index in batch if index in free_indices(sides)]
    shape = [index.extent for index in (*outer, point)]
    unsorted = block.scatter("others", shape, (*outer, order), (*outer, point), build.multiply(*sides))
    return Load(unsorted, (*outer, merged))
