"""Loops, tables of offsets and vectors, for the kernels that are written by hand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcalc.language.expressions import INTEGER, DType
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector, llvm_type

#: For each index of a group, the kernel's numbers hold its length, and its step in bytes in these arrays.
OUT, LEFT, RIGHT = range(3)
_WORDS = 4
#: A table has room for these many words beyond its last offset.
SPARE = 16


class Axes(NamedTuple):
    """Indices that count as one, the fastest first."""

    length: Vector
    rank: Vector
    #: The address of their lengths and steps.
    axes: Operand


@dataclass(frozen=True, slots=True)
class OffsetWriter:
    dtype: DType
    lanes: int
    builder: Builder = field(default_factory=Builder)

    def integer(self, value: int | Operand) -> Vector:
        return Vector(self.builder, INTEGER, 1, (str(value),))

    def moved(self, pointer: Operand, distance: Vector | int) -> Operand:
        """By so many bytes."""
        operand = str(distance) if isinstance(distance, int) else distance.operand
        return self.builder.pure(f"getelementptr i8, ptr {pointer}, i64 {operand}", pointer, operand)

    def read(self, pointer: Operand, dtype: DType, lanes: int = 1) -> Vector:
        register = self.builder.ordered(f"load {llvm_type(dtype, lanes)}, ptr {pointer}, align 1")
        return Vector(self.builder, dtype, lanes, (register,))

    def write(self, pointer: Operand, value: Vector) -> None:
        self.builder.effect(f"store {value.type} {value.operand}, ptr {pointer}, align 1")

    def place(self, table: Operand, number: Vector | int) -> Operand:
        return self.moved(table, number * INTEGER.itemsize)

    def word(self, table: Operand, number: Vector | int) -> Vector:
        return self.read(self.place(table, number), INTEGER)

    def _masked(self, verb: str, result: str, count: Vector, first: Sequence[tuple[str, Operand]]) -> Operand:
        mask, kind = self._lane_numbers(1) < count, llvm_type(self.dtype, self.lanes)
        name = f"llvm.masked.{verb}.v{self.lanes}f{8 * self.dtype.itemsize}.p0"
        last = [(kind, "zeroinitializer")] * (verb == "load")
        return self.builder.call(
            name, result, *first, ("i32", "1"), (mask.type, mask.operand), *last, pure=False
        )

    def read_some(self, pointer: Operand, count: Vector) -> Vector:
        """The first `count` lanes. The others are 0, and their memory is not touched."""
        register = self._masked("load", llvm_type(self.dtype, self.lanes), count, [("ptr", pointer)])
        return Vector(self.builder, self.dtype, self.lanes, (register,))

    def write_some(self, pointer: Operand, count: Vector, value: Vector) -> None:
        self._masked("store", "void", count, [(value.type, value.operand), ("ptr", pointer)])

    def _lane_numbers(self, step: int) -> Vector:
        entries = ", ".join([f"i64 {lane * step}" for lane in range(self.lanes)])
        return Vector(self.builder, INTEGER, self.lanes, (f"<{entries}>",))

    def is_run(self, offsets: Operand, count: Vector) -> Vector:
        """Whether the first `count` of a register's worth of offsets are those of neighbours."""
        expected = self.word(offsets, 0) + self._lane_numbers(self.dtype.itemsize)
        return (
            (self.read(offsets, INTEGER, self.lanes) == expected) | (self._lane_numbers(1) >= count)
        ).all()

    def each(
        self, start: Vector | int, stop: Vector, step: Vector | int, body: Callable[[Vector], object]
    ) -> None:
        """A loop over a range that is not empty."""
        first, stride = (str(each) if isinstance(each, int) else each.operand for each in (start, step))

        def one_pass(position: Operand, _: list[Operand]) -> list[Operand]:
            body(self.integer(position))
            return []

        self.builder.loop(first, stop.operand, stride, [], one_pass)

    def pieces(
        self, start: Vector | int, stop: Vector, step: Vector | int, body: Callable[[Vector, Vector], object]
    ) -> None:
        """The same, for a body that takes the start of a piece and its length."""
        self.each(start, stop, step, lambda first: body(first, XP.minimum(stop - first, stop.like(step))))

    def either(
        self, condition: Vector, chosen: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        self.builder.either(condition.operand, chosen, otherwise, is_biased=False)

    def offset(self, group: Axes, array: int, position: Vector) -> Vector:
        def one_axis(axis: Operand, carried: list[Operand]) -> list[Operand]:
            (rest, total), own = (
                map(self.integer, carried),
                self.place(group.axes, self.integer(axis) * _WORDS),
            )
            outer = rest.binary("udiv", length := self.word(own, 0))
            return [outer.operand, (total + (rest - outer * length) * self.word(own, 1 + array)).operand]

        start = [("i64", position.operand), ("i64", "0")]
        return self.integer(self.builder.loop("0", group.rank.operand, "1", start, one_axis)[1])

    def tabulate(self, table: Operand, group: Axes, array: int, first: Vector, count: Vector) -> None:
        """Write the offsets of `count` positions, and then the last again, for the lanes beyond the end."""
        length, step = self.word(group.axes, 0), self.word(group.axes, 1 + array)

        def one_run(carried: list[Operand]) -> tuple[Operand, list[Operand]]:
            done = self.integer(carried[0])
            start = self.offset(group, array, first + done)
            run = XP.minimum(length - (first + done).binary("urem", length), count - done)
            offsets = self._lane_numbers(1) * step + start
            self.each(
                0, run, self.lanes, lambda n: self.write(self.place(table, done + n), offsets + n * step)
            )
            return (done + run < count).operand, [(done + run).operand]

        self.builder.repeat([("i64", "0")], one_run)
        self.write(self.place(table, count), self.word(table, count - 1).stretched(SPARE, 1))

    def zeros(self, count: int) -> Vector:
        return Vector.constant(self.builder, 0, self.dtype).stretched(self.lanes, count)
