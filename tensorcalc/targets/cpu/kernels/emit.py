"""Writes the LLVM module of a scheduled kernel.

A kernel is `void kernel(numbers, state, room, arrays)`. `numbers` holds its sizes and strides. `state[0]` is
set to stop it, and `state[NEXT_TASK]` counts the tasks that threads have taken. `room` is the calling
thread's memory for panels. `arrays` holds the address of each tensor's first entry.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeAlias

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.build import real_type
from tensorcalc.language.expressions import (
    INTEGER,
    DType,
    Expression,
    Index,
    Load,
    Reduce,
    Tensor,
    free_indices,
)
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Scatter
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.plan import PART, Strides, index_strides
from tensorcalc.targets.cpu.kernels import access, complexes, narrowing
from tensorcalc.targets.cpu.kernels.across_tile import SINGLE_TERMS, prepare
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.interiors import edge_margins, in_the_interior
from tensorcalc.targets.cpu.kernels.memory import Arguments
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.nest import Kernel, Output, Segments, block_count, output_of
from tensorcalc.targets.cpu.kernels.offsets import OffsetWriter
from tensorcalc.targets.cpu.kernels.panels import room_for_panels, with_panels
from tensorcalc.targets.cpu.kernels.points import (
    Frame,
    Point,
    across_lanes,
    identity,
    joined,
    lane_numbers,
    unrolled,
)
from tensorcalc.targets.cpu.kernels.segments import by_rows
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: On another cache line than the flag, which every thread keeps reading.
NEXT_TASK = 8
_LONG_CYCLES = 4_000_000
#: The reductions that would count a repeated point twice.
_COUNTING = ("sum", "prod")

#: The running totals of each output that is being reduced, one for each entry that the tile addresses.
_Totals: TypeAlias = dict[int, list[Value]]
_Bounds: TypeAlias = Mapping[Index, tuple[Vector, Vector]]


@dataclass(frozen=True, slots=True)
class Emitted:
    module: str
    numbers: tuple[int, ...]
    tensors: tuple[Tensor, ...]  # the targets, then the tensors that are read
    tasks: int
    room: int  # the bytes that each thread needs


def emit(kernel: Kernel, strides: Mapping[Tensor, Strides]) -> Emitted:
    segments = kernel.blocking.segments
    outputs = [output_of(by_rows(each, segments) if segments else each) for each in kernel.statements]
    read = [load.tensor for statement in kernel.statements for load in statement.loads]
    tensors = tuple(dict.fromkeys([*[statement.target for statement in kernel.statements], *read]))
    _check_reach(kernel, outputs, strides)
    builder = Builder()
    pointers = {tensor: builder.word("%arrays", "ptr", number) for number, tensor in enumerate(tensors)}
    tiling = kernel.tiling
    frame = Frame(
        Arguments(builder), pointers, strides, tiling.lanes, tiling.registers, access.read, kernel.without_nan
    )
    tasks = math.prod(block_count(index, tiling, kernel.blocking) for index in kernel.blocking.shared)
    tasks = kernel.blocking.buckets.count if kernel.blocking.buckets else tasks
    tasks = segments.tasks if segments else tasks
    _Nest(kernel, outputs, frame).take_tasks(tasks)
    return Emitted(
        builder.module(),
        tuple(frame.arguments.table),
        tensors,
        tasks,
        room_for_panels(tiling),
    )


def _check_reach(kernel: Kernel, outputs: Sequence[Output], strides: Mapping[Tensor, Strides]) -> None:
    """Binding proved the bounds for the indices as written. Merging them must not reach any further."""
    lengths = kernel.tiling.lengths
    for load in loads(*[each for output in outputs for each in output.expressions]):
        moves = index_strides(load, strides).items() if load.subscripts else ()
        if sum([move * (lengths.get(index, index.length) - index.length) for index, move in moves]):
            raise AssertionError("indices were merged that are not contiguous in an array")


@dataclass(frozen=True, slots=True)
class _Tile:
    point: Point
    #: The last tile of a range is moved back to end with it. This is how many of its points were done before.
    repeated: Mapping[Index, Vector] = field(default_factory=dict)


@dataclass(slots=True)
class _Nest:
    kernel: Kernel
    outputs: Sequence[Output]
    frame: Frame
    #: The indices along which all tiles are whole, so that none is moved back.
    whole: tuple[Index, ...] = ()

    def _integer(self, operand: Operand) -> Vector:
        return Vector(self.frame.arguments.builder, INTEGER, 1, (operand,))

    def _word(self, tensor: Tensor, position: Vector) -> Vector:
        return OffsetWriter(INTEGER, 1, position.builder).word(self.frame.pointers[tensor], position)

    def take_tasks(self, tasks: int) -> None:
        tiling, blocking, arguments = self.kernel.tiling, self.kernel.blocking, self.frame.arguments
        builder = arguments.builder
        whole = {
            index: (self._integer("0"), arguments.number(index, tiling.lengths[index]))
            for index in tiling.loops
        }

        def one_task(carried: list[Operand]) -> tuple[Operand, list[Operand]]:
            counter = builder.pure(f"getelementptr i64, ptr %state, i64 {NEXT_TASK}")
            task = rest = self._integer(builder.ordered(f"atomicrmw add ptr {counter}, i64 1 monotonic"))
            builder.leave_if((task >= arguments.number("tasks", tasks)).operand)
            bounds = dict(whole)
            for index in reversed(blocking.shared):
                count = arguments.number(("blocks", index), block_count(index, tiling, blocking))
                bounds[index] = self._block(index, rest.binary("urem", count))
                rest = rest.binary("udiv", count)
            parts = {
                each: (task.operand, 0)
                for output in self.outputs
                for each in output.place.free
                if each.name == PART
            }
            in_turn = [
                index for index in tiling.loops if index in blocking.sizes and index not in blocking.shared
            ]

            def work() -> None:
                self._take_blocks(in_turn, bounds, Point(self.frame, parts, tiling.vector))

            if segments := blocking.segments:
                bounds[segments.row] = start, stop = self._rows_of_task(segments, task)
                builder.either((start < stop).operand, work)
            elif buckets := blocking.buckets:
                first = task + whole[buckets.index][1]
                start, stop = bounds[buckets.index] = (
                    self._word(buckets.order, first),
                    self._word(buckets.order, first + 1),
                )
                builder.either((start < stop).operand, work)
            else:
                work()
            return "true", []

        builder.repeat([], one_task)

    def _row_word(self, segments: Segments, place: Vector) -> Vector:
        index = Index("#place", segments.rows.shape[0])
        return (
            Point(self.frame, {index: (place.operand, 0)}, None)
            .real(Load(segments.rows, (index,)))
            .astype(INTEGER)
        )

    def _rows_of_task(self, segments: Segments, task: Vector) -> tuple[Vector, Vector]:
        """A row goes to the task whose share of the entries it ends in."""
        count = self.frame.arguments.number(segments.entry, segments.entry.length)
        tasks = self.frame.arguments.number("tasks", segments.tasks)
        start, stop = (self._row_word(segments, (count * (task + n)).binary("udiv", tasks)) for n in (0, 1))
        rows = self.frame.arguments.number(segments.row, segments.row.length)
        return start, (task + 1 == tasks).select(rows, stop)

    def _block(self, index: Index, number: Vector) -> tuple[Vector, Vector]:
        tiling, arguments = self.kernel.tiling, self.frame.arguments
        size = arguments.number(("block", index), self.kernel.blocking.sizes[index])
        length = arguments.number(index, tiling.lengths[index])
        stop = number * size + size
        return number * size, (stop + tiling.step(index) > length).select(length, stop)

    def _take_blocks(self, indices: Sequence[Index], bounds: _Bounds, point: Point) -> None:
        self.frame.arguments.builder.leave_if_stopped()
        if not indices:
            self._descend(0, bounds, _Tile(point), {})
            return

        def body(number: Operand, carried: list[Operand]) -> list[Operand]:
            self._take_blocks(
                indices[1:], {**bounds, indices[0]: self._block(indices[0], self._integer(number))}, point
            )
            return []

        count = block_count(indices[0], self.kernel.tiling, self.kernel.blocking)
        stop = self.frame.arguments.number(("blocks", indices[0]), count)
        self.frame.arguments.builder.loop("0", stop.operand, "1", [], body)

    def _descend(self, depth: int, bounds: _Bounds, tile: _Tile, totals: _Totals) -> _Totals:
        """All that is inside the first `depth` loops. An entry is stored after the loops that reduce it."""
        tiling = self.kernel.tiling
        levels = [
            tiling.level(each.place.free) if each.combine else len(tiling.loops) for each in self.outputs
        ]
        starting = [number for number, level in enumerate(levels) if level == depth]
        if depth == 1 and (buckets := self.kernel.blocking.buckets):
            for load in loads(*[each for output in self.outputs for each in output.expressions]):
                if load.free == (buckets.index,) and load.tensor is not buckets.order:
                    access.prefetch_entry(load, tile.point)
        if depth == len(tiling.loops):
            for load in self.kernel.streamed:
                for point in unrolled(tile.point, tiling.copies, load.free):
                    access.prefetch_stream(load, point)
            totals = {
                n: self._with_terms(output, tile, totals.get(n)) for n, output in enumerate(self.outputs)
            }
        else:
            fresh = {
                n: self._identities(self.outputs[n], self._total_type(self.outputs[n])) for n in starting
            }
            totals = self._loop(depth, bounds, tile, {**totals, **fresh})
        for number in starting:
            self._store(self.outputs[number], tile, totals.pop(number))
        return totals

    def _total_type(self, output: Output) -> DType:
        tiling, dtype = self.kernel.tiling, output.term.dtype
        inner = tiling.loops[tiling.level(output.place.free) :]
        terms = math.prod(tiling.lengths[index] // tiling.step(index) for index in inner)
        terms *= tiling.copies_along(output.reduced)
        is_long_sum = bool(inner) and output.combine == "sum" and dtype.kind in "fc" and terms > SINGLE_TERMS
        return np.result_type(dtype, np.float64) if is_long_sum else dtype

    def _identities(self, output: Output, dtype: DType) -> list[Value]:
        tiling = self.kernel.tiling
        entries = tiling.copies_along(output.place.free)
        return [identity(self.frame, output.combine or "", dtype, (tiling.lanes, tiling.registers))] * entries

    def _loop(self, depth: int, bounds: _Bounds, tile: _Tile, totals: _Totals) -> _Totals:
        tiling = self.kernel.tiling
        index = tiling.loops[depth]
        settled = [*tiling.loops[:depth], *[each for each in tiling.copies if each not in tiling.loops]]
        masks = [narrowing.mask_of(output) for output in self.outputs]
        shared = [margin for margin in masks[0] if all([margin in each for each in masks])]
        hidden = narrowing.hidden_indices(self.outputs)
        margins = [
            each for each in narrowing.limiting(shared, index, settled) if hidden.isdisjoint(each.free)
        ]
        may_narrow = tiling.rough[index] >= narrowing.LEAST_NARROWED and index not in hidden
        if margins and may_narrow:
            return self._narrowed(depth, bounds, tile, totals, margins, is_mask=True)
        if may_narrow and index is tiling.vector:
            margins = [
                each for each in edge_margins(self.outputs, index, settled) if hidden.isdisjoint(each.free)
            ]
            # In a long sum, only the last tile then pays for masking the terms that it repeats.
            is_long_sum = self.kernel.cycles >= _LONG_CYCLES / 4 and self._counts_terms(index)
            if margins or (is_long_sum and index is tiling.loops[-1] and self._may_have_remainder(index)):
                return self._narrowed(depth, bounds, tile, totals, margins, is_mask=False)
        return self._tiles(depth, bounds, tile, *bounds[index], totals)

    def _counts_terms(self, index: Index) -> bool:
        return any([each.combine in _COUNTING and index in each.reduced for each in self.outputs])

    def _narrowed(
        self,
        depth: int,
        bounds: _Bounds,
        tile: _Tile,
        totals: _Totals,
        margins: Sequence[Expression],
        is_mask: bool,
    ) -> _Totals:
        """The loop in runs of tiles: those inside the margins, those on an edge, and those outside a mask."""
        tiling, builder = self.kernel.tiling, self.frame.arguments.builder
        index = tiling.loops[depth]
        (start, stop), others = bounds[index], [each for each in free_indices(margins) if each is not index]
        reach = narrowing.stretches(margins, index, unrolled(tile.point, tiling.copies, others), start, stop)
        reach = reach if is_mask else reach._replace(some_start=start, some_stop=stop)
        within = narrowing.within if is_mask else in_the_interior
        inside = replace(
            self, outputs=[within(each, margins) for each in self.outputs], whole=(*self.whole, index)
        )
        outside = replace(self, outputs=list(map(narrowing.without, self.outputs)))
        # Outside the mask there is nothing to do, unless entries are stored there for the first time.
        skips = not is_mask or all(
            each.combine and (isinstance(each.statement, Scatter) or tiling.level(each.place.free) <= depth)
            for each in self.outputs
        )
        models = _flat(totals)
        kinds = [kind for kind, _ in complexes.registers(models)]

        def one_run(carried: list[Operand]) -> tuple[Operand, list[Operand]]:
            first = self._integer(carried[0])
            is_outside, is_inside, following = reach.run_from(first, stop, tiling.step(index), skips)

            def run(nest: _Nest) -> list[Operand]:
                before = _regrouped(totals, carried[1:])
                after = nest._tiles(depth, bounds, tile, first, XP.minimum(following, stop), before)
                return complexes.operands(_flat(after), models)

            def with_terms() -> list[Operand]:
                return builder.branch(is_inside.operand, kinds, lambda: run(inside), lambda: run(self), False)

            results = builder.branch(
                is_outside.operand, kinds, lambda: carried[1:] if skips else run(outside), with_terms, False
            )
            return (following < stop).operand, [following.operand, *results]

        last = builder.repeat([("i64", start.operand), *complexes.registers(models)], one_run)
        return _regrouped(totals, last[1:])

    def _tiles(
        self, depth: int, bounds: _Bounds, tile: _Tile, start: Vector, end: Vector, totals: _Totals
    ) -> _Totals:
        """The tiles that begin from `start` up to `end`."""
        tiling = self.kernel.tiling
        index = tiling.loops[depth]
        stop = bounds[index][1]
        step, innermost = tiling.step(index), depth + 1 == len(tiling.loops)

        def one_tile(position: Vector, totals: _Totals) -> _Totals:
            if not innermost or self._has_inner_loops():
                self.frame.arguments.builder.leave_if_stopped()
            repeated = tile.repeated
            if index not in self.whole and self._may_have_remainder(index):
                moved_back = XP.minimum(position, stop - step)
                position, repeated = moved_back, {**repeated, index: position - moved_back}
            point = Point(
                tile.point.frame, {**tile.point.positions, index: (position.operand, 0)}, tiling.vector
            )
            if index is tiling.vector and tiling.panels:
                point = with_panels(point, tiling)
            if (segments := self.kernel.blocking.segments) and index is segments.row:
                self._one_row(segments, bounds, _Tile(point, repeated), position)
                return totals
            return self._descend(depth + 1, bounds, _Tile(point, repeated), totals)

        wide = [n for n, own in totals.items() if own[0].dtype != self.outputs[n].term.dtype]
        if not (innermost and wide):
            return self._carrying(start, end, step, totals, one_tile)

        copies = math.prod(
            n for each, n in tiling.copies.items() if any(each in self.outputs[w].reduced for w in wide)
        )
        stretch = step * max(1, SINGLE_TERMS // copies)

        def one_stretch(first: Vector, totals: _Totals) -> _Totals:
            narrow = {n: self._identities(self.outputs[n], self.outputs[n].term.dtype) for n in wide}
            last = XP.minimum(first + stretch, end)
            sums = self._carrying(first, last, step, {**totals, **narrow}, one_tile)
            for n in wide:
                pairs = zip(sums[n], totals[n], strict=True)
                sums[n] = [joined("sum", complexes.astype(part, total.dtype), total) for part, total in pairs]
            return sums

        return self._carrying(start, end, stretch, totals, one_stretch)

    def _one_row(self, segments: Segments, bounds: _Bounds, tile: _Tile, row: Vector) -> None:
        first = row + self.frame.arguments.number(segments.entry, segments.entry.length)
        start, stop = self._row_word(segments, first), self._row_word(segments, first + 1)

        own = {**bounds, segments.entry: (start, stop)}
        self.frame.arguments.builder.either((start < stop).operand, lambda: self._descend(1, own, tile, {}))

    def _may_have_remainder(self, index: Index) -> bool:
        """Code for a remainder serves any length. A long kernel is worth a version that does without it."""
        tiling = self.kernel.tiling
        remainder = tiling.lengths[index] % tiling.step(index)
        if self.kernel.cycles >= _LONG_CYCLES and (self._counts_terms(index) or index is tiling.loops[-1]):
            return remainder != 0
        return not same(remainder, 0)

    def _has_inner_loops(self) -> bool:
        nodes = walk(*[output.term for output in self.outputs])
        return any(
            isinstance(node, Reduce) and any(index.length > 64 for index in node.indices) for node in nodes
        )

    def _carrying(
        self,
        start: Vector,
        stop: Vector,
        step: int,
        totals: _Totals,
        body: Callable[[Vector, _Totals], _Totals],
    ) -> _Totals:
        def one_pass(position: Operand, carried: list[Operand]) -> list[Operand]:
            after = body(self._integer(position), _regrouped(totals, carried))
            return complexes.operands(_flat(after), models)

        models = _flat(totals)
        builder = self.frame.arguments.builder
        last = builder.loop(start.operand, stop.operand, str(step), complexes.registers(models), one_pass)
        return _regrouped(totals, last)

    def _with_terms(self, output: Output, tile: _Tile, totals: list[Value] | None) -> list[Value]:
        copies, combine = self.kernel.tiling.copies, output.combine or ""
        entries = [
            unrolled(entry, copies, output.reduced)
            for entry in unrolled(tile.point, copies, output.place.free)
        ]
        prepare(output.term, [point for points in entries for point in points])
        results = []
        for number, points in enumerate(entries):
            total = totals[number] if totals else None
            for point in points:
                is_new = self._is_new(
                    tile, point, output.reduced if combine in _COUNTING else (), output.term.dtype
                )
                if is_new is None:
                    total = point.combined(combine, total, output.term)
                elif combine == "sum" and build.is_call(output.term, "multiply"):
                    # Zeroing the factors keeps the product fused. All of them, since 0 times infinity is NaN.
                    zero = identity(self.frame, "sum", output.term.dtype)
                    zeroed = {
                        factor: complexes.select(is_new, point.value(factor), zero)
                        for factor in output.term.children
                    }
                    total = replace(point, values=zeroed).combined(combine, total, output.term)
                else:
                    term = complexes.select(
                        is_new, point.value(output.term), identity(self.frame, combine, output.term.dtype)
                    )
                    total = term if total is None else joined(combine, term, total)
            assert total is not None
            results.append(total)
        return results

    def _is_new(self, tile: _Tile, point: Point, indices: Sequence[Index], dtype: DType) -> Vector | None:
        """Whether the point was not in the tile before, along `indices`. None if none is repeated."""
        conditions = []
        for index, count in tile.repeated.items():
            if index in indices and index is point.vector:
                # A mask is cheapest when it is as wide as the values that it selects.
                width = np.dtype(f"i{real_type(dtype).itemsize}")
                conditions.append(lane_numbers(self.frame, width) >= count.astype(width))
            elif index in indices:
                conditions.append(count <= point.positions[index][1])
        return reduce(XP.logical_and, conditions) if conditions else None

    def _store(self, output: Output, tile: _Tile, totals: Sequence[Value]) -> None:
        tiling, place = self.kernel.tiling, output.place
        points = unrolled(tile.point, tiling.copies, place.free)
        if output.finaliser:
            prepare(output.finaliser, points)
        for point, total in zip(points, totals, strict=True):
            if tiling.vector not in place.free:
                total = across_lanes(
                    output.combine or "", complexes.stretched(total, tiling.lanes, tiling.registers)
                )
            if output.finaliser:
                point.values[output.total] = complexes.astype(total, output.term.dtype)
                total = point.value(output.finaliser)
            value = complexes.astype(total, place.dtype)
            combine = output.combine if isinstance(output.statement, Scatter) else None
            old = self.kernel.overwritten
            if (old or combine in _COUNTING) and (
                is_new := self._is_new(tile, point, place.free, place.dtype)
            ) is not None:
                kept = point.value(old) if old else identity(self.frame, combine or "", place.dtype)
                value = complexes.select(is_new, value, kept)
            access.store(place, point, value, combine)


def _flat(totals: _Totals) -> list[Value]:
    return [value for number in sorted(totals) for value in totals[number]]


def _regrouped(models: _Totals, operands: Sequence[Operand]) -> _Totals:
    values = iter(complexes.from_registers(_flat(models), operands))
    return {number: [next(values) for _ in models[number]] for number in sorted(models)}
