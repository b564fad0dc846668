"""Writes loads and stores at subscripts. Boundaries cost a test a tile, and more only at the edges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.expressions import BOOLEAN, Boundary, Expression, Index, Load, free_indices
from tensorcalc.language.positions import is_padded, linear, padding, unwrapped
from tensorcalc.language.shapes import volume
from tensorcalc.language.sizes import typical
from tensorcalc.planning.costs import bytes_of
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import Run, scratch
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.points import Point, joined, lane_numbers
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: An array this large is not in any cache.
_FAR_BYTES = 2**22
_ROWS_AHEAD = 16
_BYTES_AHEAD = 2**13


class _Edge(NamedTuple):
    kind: str
    start: Vector
    length: Vector
    #: Whether the lanes are neighbours on an axis that is at least as long as the run.
    is_simple: bool


@dataclass(frozen=True, slots=True)
class _Located:
    run: Run
    #: Whether the run is all there is to it: it crosses no edge, and lies in no padding. None: always.
    is_regular: Vector | None
    #: The boundaries that the lanes run across, and whether the other subscripts are outside padding.
    edges: Sequence[_Edge]
    is_inside_otherwise: Sequence[Vector]


def is_gathered(load: Load, index: Index | None) -> bool:
    """Whether `index` moves the load through an index array."""
    return any(
        index in term.free and term is not index
        for subscript in load.subscripts
        if index in subscript.free
        for term in linear(unwrapped(subscript)).terms
    )


def locate(load: Load, point: Point) -> _Located:
    frame = point.frame
    arguments, builder, tensor = frame.arguments, frame.arguments.builder, load.tensor
    lanes, count = point.shape(load)
    first_lane = point.moved({}, scalar=True)
    moves: dict[Index, int] = {}
    distances: list[Vector] = []
    conditions: list[Vector] = []
    edges: list[_Edge] = []
    others: list[Vector] = []
    offset = move = 0
    for axis, (subscript, stride) in enumerate(zip(load.subscripts, frame.strides[tensor], strict=True)):
        form = linear(unwrapped(subscript))
        slope = form.terms.get(point.vector, 0) if point.vector else 0
        move += slope * stride
        if form.is_affine and not isinstance(subscript, Boundary):
            offset += form.offset * stride
            for index, scale in form.terms.items():
                assert isinstance(index, Index)
                moves[index] = moves.get(index, 0) + scale * stride
            continue
        length = arguments.number((tensor, axis), tensor.lengths[axis])
        start, condition = _resolved(subscript, first_lane, length, slope * (lanes * count - 1))
        distances.append(start * arguments.size(tensor, stride))
        conditions += [] if condition is None else [condition]
        if isinstance(subscript, Boundary) and slope:
            is_simple = slope == stride == 1 and tensor.lengths[axis] >= lanes * count
            edges.append(_Edge(subscript.kind, start, length, is_simple))
        elif condition is not None:
            others.append(condition)
    nearby = 0
    for index, scale in moves.items():
        register, shift = point.positions.get(index, ("0", 0))
        step = arguments.size(tensor, scale)
        if not step.operand.startswith("%"):
            nearby, shift = nearby + shift * scale, 0
        if register != "0" or shift:
            distances.append(point.moved({index: (register, shift)}).position(index) * step)
    fixed = arguments.size(tensor, offset)
    if fixed.operand.startswith("%"):
        distances.append(fixed)
    else:
        nearby += offset
    run = Run(arguments, frame.pointers[tensor], tensor.dtype, move, lanes, count)
    # Outer loops' parts first, so that each partial sum stays in the loop that changes it.
    for distance in sorted(distances, key=lambda each: builder.depth_of(each.registers)):
        run = replace(run, pointer=run.advanced(distance))
    run = replace(run, pointer=run.advanced(nearby))
    return _Located(run, reduce(and_, conditions) if conditions else None, edges, others)


def _resolved(subscript: Expression, point: Point, length: Vector, span: int) -> tuple[Vector, Vector | None]:
    """The first position of a run that covers `span` more, and whether the whole run is inside the axis."""
    position = point.real(unwrapped(subscript))
    lowest, highest = max(0, -span), length - 1 - max(0, span)
    is_mod = isinstance(subscript, Boundary) and subscript.kind == "mod"
    if is_mod:
        position = _wrapped(position, length)
    inside = (position >= lowest) & (position <= highest)
    if isinstance(subscript, Boundary) and span:
        return position, inside
    if isinstance(subscript, Boundary) and subscript.kind == "reflect":
        return _mirrored(position, length - 1), None
    if not isinstance(subscript, Boundary) and not lowest:
        # Index arrays were checked, but another thread may have changed them since.
        position = position.binary("icmp ult", highest, BOOLEAN).select(position, highest)
    elif not is_mod:
        own, is_picked = (
            position,
            not (is_padded(subscript) or span or linear(unwrapped(subscript)).is_checked),
        )

        def clamped() -> Vector:
            held: Vector = XP.minimum(XP.maximum(own, own.like(lowest)), highest)
            return held

        # A sparse input's positions are clamped, and never need it. A branch that is not taken costs less.
        position = own.unless(own.binary("icmp uge", length, BOOLEAN), clamped) if is_picked else clamped()
    return position, inside if is_padded(subscript) else None


def _wrapped(position: Vector, length: Vector) -> Vector:
    """Only an edge pays for the division."""
    return position.unless(
        position.binary("icmp uge", length, BOOLEAN), lambda: XP.remainder(position, length)
    )


def _mirrored(position: Vector, last: Vector) -> Vector:
    period = XP.maximum(last + last, last.like(1))
    return last - abs(_wrapped(abs(position), period) - last)


def _prefetch(load: Load, point: Point) -> None:
    """Ask early for a row that an index array will soon pick from a large array: no hardware can guess it."""
    picks = [
        term
        for each in load.subscripts
        for term in linear(unwrapped(each)).terms
        if not isinstance(term, Index)
    ]
    indices = [index for index in free_indices(picks) if index in point.positions]
    if not indices or point.vector not in load.free or bytes_of(load.tensor) < _FAR_BYTES:
        return
    distance = max(1, _ROWS_AHEAD // typical(volume(indices[1:])))
    last = point.frame.arguments.number(indices[0], indices[0].length) - 1
    later = XP.minimum(point.position(indices[0]) + distance, last)
    run = locate(load, point.moved({indices[0]: (later.operand, 0)})).run
    if run.move == 1:
        run.prefetch()


def prefetch_entry(load: Load, point: Point) -> None:
    """Ask for an entry at a sorted position, early enough for the row that it picks to be asked for too."""
    (index,) = load.free
    last = point.frame.arguments.number(index, index.length) - 1
    later = XP.minimum(point.position(index) + 3 * _ROWS_AHEAD, last)
    locate(load, point.moved({index: (later.operand, 0)})).run.prefetch()


def prefetch_stream(load: Load, point: Point) -> None:
    """Ask early for more of an array that is read in order. The hardware stops guessing at each page."""
    if not is_gathered(load, point.vector) and (run := locate(load, point).run).move == 1:
        replace(run, pointer=run.advanced(_BYTES_AHEAD // load.dtype.itemsize)).prefetch()


def _lane_points(point: Point) -> list[Point]:
    assert point.vector is not None
    register, shift = point.positions[point.vector]
    return [
        point.moved({point.vector: (register, shift + lane)})
        for lane in range(point.frame.lanes * point.frame.count)
    ]


def _for_each_lane(point: Point, buffer: Run, work: Callable[[Point, Run], None]) -> None:
    """A loop over the lanes, which keeps the code for an edge short."""
    builder, index = point.frame.arguments.builder, point.vector
    assert index is not None

    def body(number: Operand, carried: list[Operand]) -> list[Operand]:
        lane = replace(point.position(index), registers=(number,))
        work(point.moved({index: ((point.position(index) + lane).operand, 0)}), buffer.entry(lane))
        return []

    builder.loop("0", str(buffer.lanes * buffer.count), "1", [], body)


def read(load: Load, point: Point) -> Value:
    frame = point.frame
    if is_gathered(load, point.vector):
        entries = [complexes.components(read(load, lane)) for lane in _lane_points(point)]
        return complexes.assembled(
            [Vector.of_scalars(column, frame.lanes) for column in zip(*entries, strict=True)]
        )
    located = locate(load, point)
    _prefetch(load, point)
    run = located.run if located.run.move else replace(located.run, lanes=1, count=1)
    if located.is_regular is None:
        return run.read()
    fill = point.value(padding(load.subscripts) or build.constant(0, load.dtype))
    if not located.edges:
        return complexes.select(located.is_regular, run.read(), fill)
    buffer = scratch(frame.arguments, load.dtype, frame.lanes, frame.count)
    model = [
        complexes.stretched(
            complexes.constant(frame.arguments.builder, 0, load.dtype), frame.lanes, frame.count
        )
    ]
    condition = located.is_regular.operand

    def at_edge() -> list[Operand]:
        if isinstance(fill, Vector) and (masked := _read_with_masks(located, point, fill)) is not None:
            return complexes.operands([masked], model)
        _for_each_lane(point, buffer, lambda lane, place: place.write(read(load, lane)))
        return complexes.operands([buffer.read(pure=False)], model)

    def either() -> Value:
        kinds = [kind for kind, _ in complexes.registers(model)]
        results = frame.arguments.builder.branch(
            condition, kinds, lambda: complexes.operands([run.read()], model), at_edge
        )
        return complexes.from_registers(model, results)[0]

    return frame.arguments.builder.once(point.key(load), point.operands(load), either)


def _read_with_masks(located: _Located, point: Point, fill: Vector) -> Vector | None:
    """A run across the end of a padded or periodic row, without a loop over its lanes."""
    (kind, start, length, is_simple), run = located.edges[0], located.run
    if (
        len(located.edges) > 1
        or not is_simple
        or kind not in ("mod", "pad")
        or run.move != 1
        or run.lanes == 1
        or run.dtype.kind != "f"
    ):
        return None
    width = np.dtype(f"i{run.dtype.itemsize}")
    lanes = lane_numbers(point.frame, width)

    def lanes_before(position: Vector) -> Vector:
        distance: Vector = XP.minimum(
            XP.maximum(position - start, start.like(0)), start.like(run.lanes * run.count)
        )
        for inside in located.is_inside_otherwise:
            distance = inside.select(distance, 0)
        return lanes < distance.astype(width)

    before_end = lanes_before(length)
    if kind == "pad":
        return run.read_where(before_end & ~lanes_before(start.like(0)), fill)
    wrapped = replace(run, pointer=run.advanced(-length))
    return wrapped.read_where(lanes_before(length + length) & ~before_end, run.read_where(before_end, fill))


def store(place: Load, point: Point, value: Value, combine: str | None) -> None:
    """Write `value` at `place`, or combine it with what is there."""
    frame = point.frame
    lanes, count = point.shape(place)
    located = None if is_gathered(place, point.vector) else locate(place, point)
    if located is None or (lanes * count > 1 and not located.run.move):
        # One lane after another, since two of them may address the same entry.
        columns = [part.scalars() for part in complexes.components(complexes.stretched(value, lanes, count))]
        for lane, *parts in zip(_lane_points(point), *columns, strict=True):
            store(place, lane, complexes.assembled(parts), combine)
        return
    run = located.run
    _prefetch(place, point)

    def regular() -> None:
        run.write(joined(combine, value, run.read(pure=False)) if combine else value)

    def at_edge() -> None:
        if located.edges:
            buffer = scratch(frame.arguments, place.dtype, lanes, count)
            buffer.write(value)
            _for_each_lane(
                point, buffer, lambda lane, entry: store(place, lane, entry.read(pure=False), combine)
            )

    if located.is_regular is None:
        regular()
    else:
        frame.arguments.builder.either(located.is_regular.operand, regular, at_edge)
