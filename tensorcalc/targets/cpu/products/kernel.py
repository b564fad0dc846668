"""Writes the kernel: `out[b,m,n] = Σ left[b,m,k]*right[b,k,n]`, where each letter is a group of indices.

An entry's address is a sum of one offset for each group, and the offsets are tabulated a block at a time. So
a transposed tensor needs no copy, and neither does the `x[c,i+a]` of a convolution. A block of `right` is
packed into panels that stay in the cache. The entries of `left` are read where they lie.

Its numbers are those of `Numbers`, and then the axes of the four groups.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import NamedTuple

from tensorcalc.language.expressions import INTEGER, DType
from tensorcalc.planning.products import TILE_ROWS, panel_bytes
from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.emit import NEXT_TASK
from tensorcalc.targets.cpu.kernels.memory import transposed
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.offsets import LEFT, OUT, RIGHT, SPARE, Axes, OffsetWriter
from tensorcalc.targets.cpu.kernels.vectors import Vector
from tensorcalc.targets.cpu.machine_code import Code, Machine, compiled

#: The most of each in a block. A sum in single precision is rounded as BLAS's is.
_ROWS, _COLUMNS, _TERMS = 256 * TILE_ROWS, 1024, 384
_TABLES = {"left rows": _ROWS, "out rows": _ROWS, "left terms": _TERMS, "right terms": _TERMS}
_TABLES |= {"right columns": _COLUMNS, "out columns": _COLUMNS, "are runs": _COLUMNS}
_BAND = 8 * TILE_ROWS
_TABLES |= {"band rows": _BAND, "band terms": _TERMS, "band": _BAND * _TERMS}
_LINE, _FIXED_NUMBERS = 64, 16


class Numbers(NamedTuple):
    #: Each matrix of the batch is cut into so many parts, which are the tasks.
    row_parts: int
    term_parts: int
    column_parts: int
    #: The bytes in `out` from the sums of one part of the terms to the next.
    between_parts: int
    #: Whether to add to what `out` holds.
    adds: int
    #: Whether `left` is packed too, a band of rows at a time, since its terms lie far apart.
    packs_left: int
    #: The place among the groups of the one that two more arrays give a start and a stop for; 0 for none.
    limited: int
    #: For the batch, the rows, the terms and the columns.
    lengths: tuple[int, ...]
    ranks: tuple[int, ...]

    def words(self) -> list[int]:
        return [*self[:7], panel_bytes(), *self.lengths, *self.ranks]


def room() -> int:
    """The bytes that each thread needs."""
    return sum([(count + SPARE) * INTEGER.itemsize for count in _TABLES.values()]) + panel_bytes() + _LINE


@cache
def product_kernel(dtype: DType, machine: Machine) -> Code:
    writer = OffsetWriter(dtype, machine.vector_bytes // dtype.itemsize)
    _Kernel(writer, machine.registers // 8).take_tasks()
    return compiled(writer.builder.module())


@dataclass(slots=True)
class _Kernel:
    writer: OffsetWriter
    #: Across a tile. With one for each row's total, these fill the processor's.
    registers: int

    @property
    def _width(self) -> int:
        return self.registers * self.writer.lanes

    def _table(self, name: str) -> Operand:
        """After the last table come the panels."""
        names = [*_TABLES, "panels"]
        words = sum([_TABLES[each] + SPARE for each in names[: names.index(name)]])
        builder, start = self.writer.builder, self.writer.moved("%room", _LINE - 1)
        start = builder.call("llvm.ptrmask.p0.i64", "ptr", ("ptr", start), ("i64", str(-_LINE)))
        return self.writer.place(start, words)

    def take_tasks(self) -> None:
        writer, builder = self.writer, self.writer.builder
        numbers = [writer.word("%numbers", number) for number in range(_FIXED_NUMBERS)]
        row_parts, term_parts, column_parts, between_parts, adds, packs_left, *rest = numbers
        limited, panel_bytes, *rest = rest
        groups, axes = [], writer.place("%numbers", _FIXED_NUMBERS)
        for length, rank in zip(rest[:4], rest[4:], strict=True):
            groups.append(Axes(length, rank, axes))
            axes = writer.place(axes, rank * 4)
        batch, rows, terms, columns = groups
        depth = _rounded_up(terms.length, term_parts)
        depth = _rounded_up(depth, _rounded_up(depth, depth.like(_TERMS)))
        depth = _rounded_up(depth, depth.like(writer.lanes)) * writer.lanes
        panels = panel_bytes.binary("udiv", depth * (self._width * writer.dtype.itemsize))
        breadth = XP.minimum(panels * self._width, panels.like(_COLUMNS))

        writer.either(packs_left != 0, self._tabulate_the_band, list)

        def one_task(_: list[Operand]) -> tuple[Operand, list[Operand]]:
            counter = writer.place("%state", NEXT_TASK)
            task = writer.integer(builder.ordered(f"atomicrmw add ptr {counter}, i64 1 monotonic"))
            own = []
            for count in (row_parts, column_parts, term_parts):
                own.append(task.binary("urem", count))
                task = task.binary("udiv", count)
            builder.leave_if((task >= batch.length).operand)
            down = self._within_reach(limited == 1, *_part(rows.length, TILE_ROWS, own[0], row_parts))
            along = self._within_reach(limited == 2, *_part(terms.length, writer.lanes, own[2], term_parts))
            across = self._within_reach(
                limited == 3, *_part(columns.length, writer.lanes, own[1], column_parts)
            )
            arrays = [
                writer.moved(
                    builder.ordered(f"load ptr, ptr {writer.place('%arrays', array)}"),
                    writer.offset(batch, array, task) + own[2] * (between_parts if array == OUT else 0),
                )
                for array in (OUT, LEFT, RIGHT)
            ]

            def some_rows(first: Vector, height: Vector) -> None:
                writer.tabulate(self._table("left rows"), rows, LEFT, first, height)
                writer.tabulate(self._table("out rows"), rows, OUT, first, height)
                writer.pieces(*across, breadth, lambda first, count: some_columns(height, first, count))

            def some_columns(height: Vector, first: Vector, count: Vector) -> None:
                writer.tabulate(self._table("right columns"), columns, RIGHT, first, count)
                writer.tabulate(self._table("out columns"), columns, OUT, first, count)
                self._mark_runs(count)
                writer.pieces(*along, depth, lambda *own: some_terms(height, count, *own))

            def some_terms(height: Vector, width: Vector, first: Vector, count: Vector) -> None:
                builder.leave_if_stopped()
                writer.tabulate(self._table("left terms"), terms, LEFT, first, count)
                writer.tabulate(self._table("right terms"), terms, RIGHT, first, count)
                offsets = self._table("right terms"), self._table("right columns")
                self._pack(arrays[RIGHT], offsets, count, width, self._table("panels"), self._width, count)
                is_added = (adds != 0) | (first != along[0])
                writer.pieces(
                    0, height, _BAND, partial(self._band, arrays, count, width, packs_left, is_added)
                )

            is_empty = (down[0] >= down[1]) | (across[0] >= across[1]) | (along[0] >= along[1])
            writer.either(is_empty, list, lambda: writer.pieces(*down, _ROWS, some_rows))
            return "true", []

        builder.repeat([], one_task)

    def _within_reach(self, is_limited: Vector, start: Vector, stop: Vector) -> tuple[Vector, Vector]:
        writer, builder = self.writer, self.writer.builder

        def narrowed() -> list[Operand]:
            first, last = (
                writer.word(builder.ordered(f"load ptr, ptr {writer.place('%arrays', RIGHT + n)}"), 0)
                for n in (1, 2)
            )
            return [XP.maximum(start, first).operand, XP.minimum(stop, last).operand]

        ends = builder.branch(
            is_limited.operand, ["i64"] * 2, narrowed, lambda: [start.operand, stop.operand]
        )
        return writer.integer(ends[0]), writer.integer(ends[1])

    def _mark_runs(self, width: Vector) -> None:
        """For each register's worth of columns: whether they are neighbours in `out`, and all there."""
        writer = self.writer

        def one_register(column: Vector, count: Vector) -> None:
            is_run = writer.is_run(writer.place(self._table("out columns"), column), count)
            writer.write(writer.place(self._table("are runs"), column), is_run.select(count, 0))

        writer.pieces(0, width, writer.lanes, one_register)

    def _tabulate_the_band(self) -> None:
        """Its panels are one register wide, so that a tile's rows take few lines of the cache."""
        writer = self.writer

        def one_row(row: Vector) -> None:
            within = row.binary("urem", writer.lanes)
            offset = ((row - within) * _TERMS + within) * writer.dtype.itemsize
            writer.write(writer.place(self._table("band rows"), row), offset)

        def one_term(term: Vector) -> None:
            writer.write(
                writer.place(self._table("band terms"), term), term * (writer.lanes * writer.dtype.itemsize)
            )

        writer.each(0, writer.integer(_BAND), 1, one_row)
        writer.each(0, writer.integer(_TERMS), 1, one_term)

    def _panel(self, panels: Operand, span: int, column: Vector, depth: Vector) -> Operand:
        """Where the first term of a register's worth of columns is packed. A panel has `span` columns."""
        within = column.binary("urem", span)
        return self.writer.moved(panels, ((column - within) * depth + within) * self.writer.dtype.itemsize)

    def _pack(
        self,
        array: Operand,
        offsets: tuple[Operand, Operand],
        depth: Vector,
        width: Vector,
        panels: Operand,
        span: int,
        room: Vector,
    ) -> None:
        """A panel has `span` columns, and `room` for so many terms."""
        writer, size = self.writer, self.writer.dtype.itemsize

        def one_square(term: Vector, terms: Vector, column: Vector, columns: Vector) -> None:
            down, across = writer.place(offsets[0], term), writer.place(offsets[1], column)
            corner = writer.moved(self._panel(panels, span, column, room), term * (span * size))

            def source(row: Vector | int, lane: Vector | int) -> Operand:
                return writer.moved(array, writer.word(down, row) + writer.word(across, lane))

            def packed(row: Vector | int) -> Operand:
                return writer.moved(corner, row * (span * size))

            def by_rows(row: Vector) -> None:
                writer.write(packed(row), writer.read_some(source(row, 0), columns))

            def by_whole_rows() -> None:
                for row in range(writer.lanes):
                    writer.write(packed(row), writer.read(source(row, 0), writer.dtype, writer.lanes))

            def by_columns() -> None:
                lines = [
                    writer.read(source(0, lane), writer.dtype, writer.lanes) for lane in range(writer.lanes)
                ]
                for row, line in enumerate(transposed(lines)):
                    assert isinstance(line, Vector)
                    writer.write(packed(row), line)

            def by_entries(row: Vector) -> None:
                start = writer.moved(array, writer.word(down, row))
                for lane in range(writer.lanes):
                    entry = writer.read(writer.moved(start, writer.word(across, lane)), writer.dtype)
                    writer.write(writer.moved(packed(row), lane * size), entry)

            writer.either(
                writer.is_run(across, columns),
                lambda: writer.either(
                    (terms == writer.lanes) & (columns == writer.lanes),
                    by_whole_rows,
                    lambda: writer.each(0, terms, 1, by_rows),
                ),
                lambda: writer.either(
                    writer.is_run(down, terms) & (terms == writer.lanes),
                    by_columns,
                    lambda: writer.each(0, terms, 1, by_entries),
                ),
            )

        def some_terms(term: Vector, terms: Vector) -> None:
            writer.pieces(0, width, writer.lanes, partial(one_square, term, terms))

        writer.pieces(0, depth, writer.lanes, some_terms)

    def _band(
        self,
        arrays: list[Operand],
        depth: Vector,
        width: Vector,
        packs_left: Vector,
        adds: Vector,
        first: Vector,
        height: Vector,
    ) -> None:
        """Multiplies a band of rows by the packed block."""
        writer = self.writer
        as_it_lies = [arrays[LEFT], writer.place(self._table("left rows"), first), self._table("left terms")]

        def packed() -> list[Operand]:
            offsets, band = (as_it_lies[2], as_it_lies[1]), self._table("band")
            self._pack(arrays[LEFT], offsets, depth, height, band, writer.lanes, depth.like(_TERMS))
            return [self._table(name) for name in ("band", "band rows", "band terms")]

        left, row_offsets, term_offsets = writer.builder.branch(
            (packs_left != 0).operand, ["ptr"] * 3, packed, lambda: as_it_lies, False
        )

        def some_rows(number: Vector, rows: Vector) -> None:
            row = first + number
            starts = [writer.moved(left, writer.word(row_offsets, number + n)) for n in range(TILE_ROWS)]

            def tile(column: Vector, columns: Vector, registers: int) -> None:
                def own() -> None:
                    self._prefetch(arrays[OUT], row, column, registers)
                    totals = self._totals(starts, term_offsets, column, depth, registers)
                    self._store(arrays[OUT], totals, (row, rows), (column, columns), adds)

                if registers == 1:
                    own()
                else:
                    is_wide = columns > (registers - 1) * writer.lanes
                    writer.either(is_wide, own, lambda: tile(column, columns, registers - 1))

            writer.pieces(0, width, self._width, partial(tile, registers=self.registers))

        writer.pieces(0, height, TILE_ROWS, some_rows)

    def _prefetch(self, out: Operand, row: Vector, column: Vector, registers: int) -> None:
        writer, hints = (
            self.writer,
            [("i32", "1"), ("i32", "2"), ("i32", "1")],
        )  # to write, second cache, data
        corner = writer.moved(out, writer.word(self._table("out columns"), column))
        for number in range(TILE_ROWS):
            start = writer.moved(corner, writer.word(self._table("out rows"), row + number))
            for distance in range(0, registers * writer.lanes * writer.dtype.itemsize, _LINE):
                writer.builder.call(
                    "llvm.prefetch.p0", "void", ("ptr", writer.moved(start, distance)), *hints
                )

    def _totals(
        self, starts: list[Operand], offsets: Operand, column: Vector, depth: Vector, registers: int
    ) -> list[Vector]:
        """For each row of a tile."""
        writer, builder, step = (
            self.writer,
            self.writer.builder,
            self.writer.lanes * self.writer.dtype.itemsize,
        )
        zeros = writer.zeros(registers)

        def rows_of(operands: list[Operand]) -> list[Vector]:
            return [
                Vector(builder, writer.dtype, writer.lanes, tuple(operands[n * registers :][:registers]))
                for n in range(TILE_ROWS)
            ]

        def one_term(term: Operand, carried: list[Operand]) -> list[Operand]:
            panel, offset = carried[-1], writer.word(offsets, writer.integer(term))
            parts = [
                writer.read(writer.moved(panel, n * step), writer.dtype, writer.lanes)
                for n in range(registers)
            ]
            line = Vector(builder, writer.dtype, writer.lanes, tuple([each.operand for each in parts]))
            totals = [
                line.fma(writer.read(writer.moved(start, offset), writer.dtype), total)
                for start, total in zip(starts, rows_of(carried), strict=True)
            ]
            return [
                *[each for total in totals for each in total.registers],
                writer.moved(panel, self.registers * step),
            ]

        first = [
            *[(zeros.type, each) for each in zeros.registers] * TILE_ROWS,
            ("ptr", self._panel(self._table("panels"), self._width, column, depth)),
        ]
        return rows_of(builder.loop("0", depth.operand, "1", first, one_term))

    def _store(
        self,
        out: Operand,
        totals: list[Vector],
        down: tuple[Vector, Vector],
        across: tuple[Vector, Vector],
        adds: Vector,
    ) -> None:
        """Entries are added one register or one lane after another, since two may be the same."""
        writer, (row, rows), (column, columns) = self.writer, down, across
        size, lanes = writer.dtype.itemsize, writer.lanes
        firsts = [column + number * lanes for number in range(len(totals[0].registers))]

        def place(number: Vector | int, position: Vector) -> Operand:
            offset = writer.word(self._table("out rows"), row + number)
            return writer.moved(out, offset + writer.word(self._table("out columns"), position))

        def whole(is_added: bool) -> None:
            offsets = [writer.word(self._table("out columns"), first) for first in firsts]
            for number, total in enumerate(totals):
                start = writer.moved(out, writer.word(self._table("out rows"), row + number))
                for offset, part in zip(offsets, total.parts(), strict=True):
                    own = writer.moved(start, offset)
                    writer.write(own, part + writer.read(own, writer.dtype, lanes) if is_added else part)

        def in_part() -> None:
            spilled = writer.builder.at_entry(
                f"alloca [{TILE_ROWS * self._width * size} x i8], align {_LINE}"
            )
            for number, total in enumerate(totals):
                for register, part in enumerate(total.parts()):
                    writer.write(
                        writer.moved(spilled, (number * self._width + register * lanes) * size), part
                    )

            def one_register(first: Vector, count: Vector) -> None:
                def total(number: Vector, lane: Vector | int, width: int) -> Vector:
                    pointer = writer.moved(spilled, (number * self._width + first + lane) * size)
                    return writer.read(pointer, writer.dtype, width)

                def as_a_run(number: Vector) -> None:
                    own = place(number, column + first)
                    before = writer.read_some(own, adds.select(count, 0))
                    writer.write_some(own, count, total(number, 0, lanes) + before)

                def one_entry(number: Vector, lane: Vector) -> None:
                    own = place(number, column + first + lane)
                    writer.write(own, total(number, lane, 1) + adds.select(writer.read(own, writer.dtype), 0))

                writer.either(
                    writer.word(self._table("are runs"), column + first) != 0,
                    lambda: writer.each(0, rows, 1, as_a_run),
                    lambda: writer.each(
                        0, count, 1, lambda lane: writer.each(0, rows, 1, lambda n: one_entry(n, lane))
                    ),
                )

            writer.pieces(0, columns, lanes, one_register)

        are_runs = [writer.word(self._table("are runs"), first) == lanes for first in firsts]
        writer.either(
            reduce(XP.logical_and, are_runs, rows == TILE_ROWS),
            lambda: writer.either(adds, lambda: whole(True), lambda: whole(False)),
            in_part,
        )


def _rounded_up(dividend: Vector, divisor: Vector) -> Vector:
    """The quotient."""
    return (dividend + divisor - 1).binary("udiv", divisor)


def _part(length: Vector, step: int, number: Vector, count: Vector) -> tuple[Vector, Vector]:
    """The start and the stop of one of `count` parts, each of whole steps."""
    steps = _rounded_up(length, length.like(step))
    start, stop = (((number + end) * steps).binary("udiv", count) * step for end in (0, 1))
    return start, XP.minimum(stop, length)
