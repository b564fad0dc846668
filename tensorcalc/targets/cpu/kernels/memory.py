"""Reads and writes runs of entries. No access assumes any alignment."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from tensorcalc.language.build import real_type
from tensorcalc.language.expressions import INTEGER, REAL, DType, Number
from tensorcalc.language.sizes import is_symbolic
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.vectors import Vector, llvm_type

_BYTE = np.dtype(np.uint8)
#: Numbers that tend to be structure and not size. The others are arguments, so one kernel serves many sizes.
_STRUCTURAL = {*range(-4, 5), 0.5, -0.5, np.inf, -np.inf}


@dataclass(slots=True)
class Arguments:
    """The table of numbers that a kernel is called with."""

    builder: Builder
    table: list[int] = field(default_factory=list)
    _slots: dict[Hashable, Vector] = field(default_factory=dict)

    def number(self, role: Hashable, value: int) -> Vector:
        if (role, value) not in self._slots:
            place = self.builder.at_entry(f"getelementptr i64, ptr %numbers, i64 {len(self.table)}")
            place = self.builder.at_entry(f"load i64, ptr {place}")
            self.table.append(value if is_symbolic(value) else (value + 2**63) % 2**64 - 2**63)
            self._slots[role, value] = Vector(self.builder, INTEGER, 1, (place,))
        return self._slots[role, value]

    def size(self, role: Hashable, value: int) -> Vector:
        return (
            Vector.constant(self.builder, value, INTEGER)
            if value in _STRUCTURAL
            else self.number(role, value)
        )

    def constant(self, value: Number, dtype: DType) -> Value:
        if dtype.kind == "c":
            parts = [self.constant(part, real_type(dtype)) for part in (value.real, value.imag)]
            return complexes.assembled([part for part in parts if isinstance(part, Vector)])
        if value in _STRUCTURAL:
            return complexes.constant(self.builder, value, dtype)
        if dtype.kind == "f":
            return self.number(REAL, int(np.float64(value.real).view(INTEGER))).view(REAL).astype(dtype)
        return self.number(INTEGER, cast("int", value) if is_symbolic(value) else int(value.real)).astype(
            dtype
        )


@dataclass(frozen=True, slots=True)
class Run:
    """`lanes*count` entries, `move` entries apart, from `pointer` on."""

    arguments: Arguments
    pointer: Operand
    dtype: DType
    move: int = 0
    lanes: int = 1
    count: int = 1

    def advanced(self, entries: Vector | int) -> Operand:
        builder = self.arguments.builder
        distance = str(entries) if isinstance(entries, int) else entries.operand
        if distance == "0":
            return self.pointer
        return builder.pure(
            f"getelementptr [{self.dtype.itemsize} x i8], ptr {self.pointer}, i64 {distance}",
            self.pointer,
            distance,
        )

    def entry(self, number: Vector | int) -> Run:
        distance = self.arguments.size("move", self.move) * number
        literal = isinstance(number, int) and (self.move in _STRUCTURAL or not number)
        return Run(self.arguments, self.advanced(self.move * number if literal else distance), self.dtype)

    def _register_starts(self) -> list[Operand]:
        lowest = 0 if self.move > 0 else self.lanes - 1
        return [self.advanced(int(self.move * (part * self.lanes + lowest))) for part in range(self.count)]

    def _picks(self, component: int) -> list[int]:
        """Where the lanes of one component lie in a register that was read from memory."""
        width = 2 if self.dtype.kind == "c" else 1
        return [lane * width + component for lane in range(self.lanes)][:: self.move or 1]

    def read(self, pure: bool = True) -> Value:
        """`pure` says that the kernel never writes to these entries."""
        if self.lanes * self.count > 1 and abs(self.move) != 1:
            entries = [complexes.components(self.entry(n).read(pure)) for n in range(self.lanes * self.count)]
            return complexes.assembled(
                [Vector.of_scalars(column, self.lanes) for column in zip(*entries, strict=True)]
            )
        builder, width = self.arguments.builder, 2 if self.dtype.kind == "c" else 1
        element = _BYTE if self.dtype.kind == "b" else real_type(self.dtype)
        loads = [
            (f"load {llvm_type(element, self.lanes * width)}, ptr {start}, align 1", start)
            for start in self._register_starts()
        ]
        registers = tuple([builder.pure(*load) if pure else builder.ordered(load[0]) for load in loads])
        whole = Vector(builder, element, self.lanes * width, registers)
        if width == 1 and self.move >= 0:
            return whole.astype(self.dtype)
        return complexes.assembled(
            [whole.shuffled(self._picks(n)).astype(real_type(self.dtype)) for n in range(width)]
        )

    def prefetch(self) -> None:
        """Of a forward run. It may lie outside its array."""
        for entry in range(0, self.lanes * self.count, 64 // self.dtype.itemsize):
            hints = [("i32", "0"), ("i32", "3"), ("i32", "1")]  # for reading, into every cache, data
            self.arguments.builder.call("llvm.prefetch.p0", "void", ("ptr", self.advanced(entry)), *hints)

    def read_where(self, mask: Vector, otherwise: Vector) -> Vector:
        """A forward run of real numbers. Lanes outside `mask` are not touched, and may be out of bounds."""
        otherwise = otherwise.stretched(self.lanes, self.count)
        kind, name = otherwise.type, f"llvm.masked.load.v{self.lanes}f{8 * self.dtype.itemsize}.p0"
        registers = [
            self.arguments.builder.call(
                name, kind, ("ptr", start), ("i32", "1"), (mask.type, lanes), (kind, other), pure=False
            )
            for start, lanes, other in zip(
                self._register_starts(), mask.registers, otherwise.registers, strict=True
            )
        ]
        return replace(otherwise, registers=tuple(registers))

    def write(self, value: Value) -> None:
        parts = complexes.components(complexes.stretched(value, self.lanes, self.count))
        if self.lanes * self.count > 1 and abs(self.move) != 1:
            for number, entry in enumerate(zip(*[part.scalars() for part in parts], strict=True)):
                self.entry(number).write(complexes.assembled(entry))
            return
        whole = _interleaved(
            [part.astype(_BYTE) if part.dtype.kind == "b" else part for part in parts], self.move < 0
        )
        for register, start in zip(whole.registers, self._register_starts(), strict=True):
            self.arguments.builder.effect(f"store {whole.type} {register}, ptr {start}, align 1")


def _interleaved(parts: Sequence[Vector], reverse: bool) -> Vector:
    lanes = parts[0].lanes
    if len(parts) == 1 and not reverse:
        return parts[0]
    if lanes == 1:
        return Vector.of_scalars(parts, len(parts))
    order = range(lanes)[:: -1 if reverse else 1]
    return parts[0].shuffled(
        [lane + component * lanes for lane in order for component in range(len(parts))], parts[-1]
    )


def scratch(arguments: Arguments, dtype: DType, lanes: int, count: int) -> Run:
    """Room on the stack for one value."""
    pointer = arguments.builder.at_entry(f"alloca [{dtype.itemsize * lanes * count} x i8], align 16")
    return Run(arguments, pointer, dtype, 1, lanes, count)


def transposed(rows: Sequence[Value]) -> list[Value]:
    """As many rows as they have lanes, turned into columns."""
    rows, lanes, distance = list(rows), len(rows), 1
    while distance < lanes:
        low = [lanes + lane - distance if lane & distance else lane for lane in range(lanes)]
        high = [lanes + lane if lane & distance else lane + distance for lane in range(lanes)]
        for row in range(lanes):
            if not row & distance:
                pair = rows[row], rows[row + distance]
                rows[row], rows[row + distance] = (
                    complexes.each_component(lambda x, y, picks=picks: x.shuffled(picks, y), *pair)
                    for picks in (low, high)
                )
        distance *= 2
    return rows
