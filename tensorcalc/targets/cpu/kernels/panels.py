"""Copies what one step along the vector axis reads into a small, contiguous panel that stays in the cache.

This is for batches of small matrices whose lanes run along the batch: in place, each register's worth of
an operand lies on a page of its own, or has to be gathered, and is read many times.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.language.expressions import Index, Load, Tensor
from tensorcalc.language.sizes import same, typical
from tensorcalc.planning.plan import dense_strides, index_strides
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.access import store
from tensorcalc.targets.cpu.kernels.across_tile import prepare
from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.memory import Run
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.nest import Tiling
from tensorcalc.targets.cpu.kernels.points import Point, unrolled

_ALIGNMENT = 64


def _inner_indices(load: Load, tiling: Tiling) -> list[Index]:
    """The indices that a panel spans, outermost first."""
    depth = tiling.loops.index(tiling.vector) + 1
    unrolled_whole = [index for index in tiling.copies if index not in tiling.loops]
    return [index for index in (*tiling.loops[depth:], *unrolled_whole) if index in load.free]


def panel_bytes(load: Load, tiling: Tiling) -> int:
    entries = math.prod([tiling.lengths[index] for index in _inner_indices(load, tiling)])
    return -(-entries * tiling.step(tiling.vector) * load.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT


def room_for_panels(tiling: Tiling) -> int:
    """The bytes that each thread needs, wherever they start."""
    return sum([panel_bytes(load, tiling) for load in tiling.panels], _ALIGNMENT) if tiling.panels else 0


def with_panels(point: Point, tiling: Tiling) -> Point:
    """Fill the panels for the step at `point`. Returns that point, reading from them."""
    frame, vector = point.frame, tiling.vector
    builder = frame.arguments.builder
    start = builder.pure(f"getelementptr i8, ptr %room, i64 {_ALIGNMENT - 1}")
    start = builder.call("llvm.ptrmask.p0.i64", "ptr", ("ptr", start), ("i64", str(-_ALIGNMENT)))
    pointers, strides, stand_ins, offset = dict(frame.pointers), dict(frame.strides), {}, 0
    for number, load in enumerate(tiling.panels):
        inner = _inner_indices(load, tiling)
        panel = Tensor(f"#panel{number}", tuple([index.extent for index in (*inner, vector)]), load.dtype)
        strides[panel] = dense_strides((*[tiling.lengths[index] for index in inner], tiling.step(vector)))
        # The lanes of this step lie at the panel's start, whatever their position is.
        shift = frame.arguments.number(("panel", number), offset // load.dtype.itemsize) - point.position(
            vector
        )
        pointers[panel] = Run(frame.arguments, start, load.dtype).advanced(shift)
        stand_ins[load] = Load(panel, (*inner, vector))
        offset += panel_bytes(load, tiling)
    filling = replace(point, frame=replace(frame, pointers=pointers, strides=strides), values={})
    for load, stand_in in stand_ins.items():
        moves = index_strides(load, strides)
        inner = sorted(stand_in.free[:-1], key=lambda index: -abs(typical(moves[index])))
        _fill(load, stand_in, inner, tiling, filling)
    # A panel's address depends on a loop that opens after the filling, so no read can move above that.
    return replace(filling, frame=replace(filling.frame, stand_ins=stand_ins), values={})


def _fill(load: Load, panel: Load, indices: Sequence[Index], tiling: Tiling, point: Point) -> None:
    frame, index = point.frame, indices[0]
    moves, length = index_strides(load, frame.strides), tiling.lengths[index]
    in_squares = (
        moves[index] == 1 != abs(moves[tiling.vector]) and length >= frame.lanes != 3 and len(indices) == 1
    )
    step, stop = frame.lanes if in_squares else 1, frame.arguments.number(index, length)

    def body(number: Operand, carried: list[Operand]) -> list[Operand]:
        position = replace(stop, registers=(number,))
        position = XP.minimum(position, stop - step) if not same(length % step, 0) else position
        here = point.moved({index: (position.operand, 0)})
        if indices[1:]:
            _fill(load, panel, indices[1:], tiling, here)
            return []
        points = unrolled(here, {index: step}, [index])
        prepare(load, points)
        for each in points:
            store(panel, each, complexes.stretched(each.value(load), frame.lanes, frame.count), None)
        return []

    frame.arguments.builder.loop("0", stop.operand, str(step), [], body)
