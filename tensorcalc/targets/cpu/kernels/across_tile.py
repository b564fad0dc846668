"""Work that is done for all the points of a tile together: inner reductions, and transposed loads."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Expression, Index, Load, Reduce, free_indices
from tensorcalc.language.masks import support
from tensorcalc.language.positions import linear
from tensorcalc.language.shapes import volume
from tensorcalc.planning.plan import index_strides
from tensorcalc.targets.cpu.kernels import complexes, narrowing
from tensorcalc.targets.cpu.kernels.access import locate
from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import transposed
from tensorcalc.targets.cpu.kernels.narrowing import limiting, stretches
from tensorcalc.targets.cpu.kernels.nest import rough
from tensorcalc.targets.cpu.kernels.points import Point, identity, takes_the_lead
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: An index no longer than this is unrolled whole.
SHORT = 4
#: Single precision adds up this many terms before the total moves to double precision.
SINGLE_TERMS = 128


def outer_nodes(root: Expression) -> list[Expression]:
    """The nodes that are not inside a reduction or a subscript, parents first."""
    found = {root: None}
    pending = [root]
    while pending:
        node = pending.pop()
        if not isinstance(node, Reduce | Load):
            new = [child for child in node.children if child not in found]
            found.update(dict.fromkeys(new))
            pending += new
    return list(found)


def is_affine(load: Load) -> bool:
    return all(isinstance(each, Index) or linear(each).is_affine for each in load.subscripts)


def prepare(root: Expression, points: Sequence[Point]) -> None:
    """Give each point the values of the reductions in `root`, and of the loads that are read as squares."""
    for node in outer_nodes(root):
        if isinstance(node, Reduce):
            _reduce_together(node, points)
        elif isinstance(node, Load) and len(points) > 1 and points[0].vector in node.free:
            _read_squares(node, points)


def _reduce_together(node: Reduce, points: Sequence[Point]) -> None:
    distinct = {point.key(node): point for point in points}
    chosen = list(distinct.values())
    builder = points[0].frame.arguments.builder
    totals = builder.once(tuple(distinct), points[0].operands(node), lambda: _reduction(node, chosen))
    by_key = dict(zip(distinct, totals, strict=True))
    for point in points:
        point.values[node] = by_key[point.key(node)]


def _reduction(node: Reduce, points: Sequence[Point]) -> list[Value]:
    """Each lane takes its terms one by one, in the order of the indices, whatever the schedule is."""
    frame, shape, dtype = points[0].frame, points[0].shape(node), node.body.dtype
    finds_position = node.reduction in ("argmax", "argmin")
    if node.reduction == "sum" and dtype.kind in "fc" and volume(node.indices) > SINGLE_TERMS:
        dtype = np.result_type(dtype, np.float64)
    totals = [identity(frame, node.reduction.removeprefix("arg"), dtype, shape) for _ in points]
    if finds_position:
        totals += [identity(frame, "sum", INTEGER, shape) for _ in points]

    def one_term(here: Sequence[Point], totals: list[Value]) -> list[Value]:
        prepare(node.body, here)
        if finds_position:
            return _keep_winners(node, here, totals)
        return [
            point.combined(node.reduction, total, node.body)
            for point, total in zip(here, totals, strict=True)
        ]

    idle = build.identity(node.reduction.removeprefix("arg"), node.body.dtype)
    totals = _over(node.indices, support(node.body, idle), points, totals, one_term)
    return (
        totals[len(points) :] if finds_position else [complexes.astype(total, node.dtype) for total in totals]
    )


def _over(
    indices: Sequence[Index],
    mask: Sequence[Expression],
    points: Sequence[Point],
    totals: list[Value],
    one_term: Callable[[Sequence[Point], list[Value]], list[Value]],
) -> list[Value]:
    if not indices:
        return one_term(points, totals)
    index, frame = indices[0], points[0].frame

    def at(position: tuple[Operand, int], totals: list[Value]) -> list[Value]:
        return _over(indices[1:], mask, [each.moved({index: position}) for each in points], totals, one_term)

    if index.length <= SHORT and volume(indices) <= SHORT**2:
        for shift in range(index.length):
            totals = at(("0", shift), totals)
        return totals

    def body(position: Operand, carried: list[Operand]) -> list[Operand]:
        if volume(indices[1:]) > SHORT**2:
            frame.arguments.builder.leave_if_stopped()
        return complexes.operands(at((position, 0), complexes.from_registers(totals, carried)), totals)

    builder, before = frame.arguments.builder, complexes.registers(totals)
    stop = frame.arguments.number(index, index.length)
    settled = [each for each in free_indices(mask) if each not in indices]
    if not ((margins := limiting(mask, index, settled)) and rough(index.length) >= narrowing.LEAST_NARROWED):
        return complexes.from_registers(totals, builder.loop("0", stop.operand, "1", before, body))
    start, stop, _, _ = stretches(margins, index, points, stop.like(0), stop)
    after = builder.branch(
        (start < stop).operand,
        [kind for kind, _ in before],
        lambda: builder.loop(start.operand, stop.operand, "1", before, body),
        lambda: [operand for _, operand in before],
    )
    return complexes.from_registers(totals, after)


def _keep_winners(node: Reduce, points: Sequence[Point], totals: Sequence[Value]) -> list[Value]:
    """The best values so far, then their positions."""
    bests: list[Value] = []
    positions: list[Value] = []
    for point, best, position in zip(points, totals, totals[len(points) :], strict=False):
        assert isinstance(best, Vector)
        term = point.real(node.body)
        wins = takes_the_lead(node.reduction, term, best)
        bests.append(wins.select(term, best))
        positions.append(complexes.select(wins, point.position(node.indices[0]), position))
    return bests + positions


def _read_squares(load: Load, points: Sequence[Point]) -> None:
    """Where a load is contiguous across the copies and not along the lanes, read rows and transpose them."""
    frame, vector = points[0].frame, points[0].vector
    moves = index_strides(load, frame.strides) if is_affine(load) else {}
    across = next((index for index, move in moves.items() if move == 1 and index is not vector), None)
    if (
        load in frame.stand_ins
        or across is None
        or vector is None
        or abs(moves.get(vector, 0)) <= 1
        or frame.lanes in (1, 3)
    ):
        return
    squares: dict[Hashable, dict[int, list[Point]]] = {}
    for point in points:
        shift = point.positions.get(across, ("0", 0))[1]
        others = [point.positions.get(index) for index in load.free if index is not across]
        squares.setdefault((shift // frame.lanes, *others), {}).setdefault(shift, []).append(point)
    for square in squares.values():
        if len(square) != frame.lanes:
            continue
        run = locate(load, square[min(square)][0]).run
        rows = []
        for lane in range(frame.lanes):
            starts = [run.entry(part * frame.lanes + lane) for part in range(frame.count)]
            parts = [replace(start, move=1, lanes=frame.lanes).read() for start in starts]
            rows.append(complexes.each_component(_side_by_side, *parts))
        for shift, column in zip(sorted(square), transposed(rows), strict=True):
            for point in square[shift]:
                point.values[load] = column


def _side_by_side(*parts: Vector) -> Vector:
    return replace(parts[0], registers=tuple([part.operand for part in parts]))
