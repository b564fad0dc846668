"""Complex values in registers, as a real and an imaginary vector."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tensorcalc.language.build import real_type
from tensorcalc.language.expressions import DType, Number
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand, Typed
from tensorcalc.targets.cpu.kernels.vectors import Like, Vector


@dataclass(frozen=True, slots=True, eq=False)
class Complex:
    """A real operand of `+`, `-` or `*` leaves the signs of zeros alone, which branch cuts depend on."""

    real: Vector
    imag: Vector

    @property
    def dtype(self) -> DType:
        return np.result_type(self.real.dtype, np.complex64)

    def __add__(self, other: Complex | Like) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.real + other, self.imag)
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex | Like) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.real - other, self.imag)
        return Complex(self.real - other.real, self.imag - other.imag)

    def __rsub__(self, other: float) -> Complex:
        return -self + other

    def __rtruediv__(self, other: float) -> Complex:
        return Complex(self.real.like(other), self.real.like(0)) / self

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: Complex | Like) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.real * other, self.imag * other)
        return Complex(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def fma(self, factor: Complex, term: Complex) -> Complex:
        return Complex(
            self.real.fma(factor.real, (-self.imag).fma(factor.imag, term.real)),
            self.real.fma(factor.imag, self.imag.fma(factor.real, term.imag)),
        )

    def __truediv__(self, other: Complex) -> Complex:
        # Smith's method: dividing through by the larger part avoids squaring it.
        flat = abs(other.real) >= abs(other.imag)
        large, small = flat.select(other.real, other.imag), flat.select(other.imag, other.real)
        first, second = flat.select(self.real, self.imag), flat.select(self.imag, self.real)
        ratio = (small == 0).select(small, small / large)
        scale = large + small * ratio
        imag = (second - first * ratio) / scale
        return Complex((first + second * ratio) / scale, flat.select(imag, -imag))

    def __eq__(self, other: Complex | float) -> Vector:  # type: ignore[override]
        if isinstance(other, Complex):
            return (self.real == other.real) & (self.imag == other.imag)
        return (self.real == other) & (self.imag == 0)

    def __ne__(self, other: Complex | float) -> Vector:  # type: ignore[override]
        return ~(self == other)


Value: TypeAlias = Vector | Complex


def components(value: Value) -> tuple[Vector, ...]:
    return (value.real, value.imag) if isinstance(value, Complex) else (value,)


def assembled(parts: Sequence[Vector]) -> Value:
    return Complex(*parts) if len(parts) == 2 else parts[0]


def each_component(change: Callable[..., Vector], *values: Value) -> Value:
    return assembled([change(*row) for row in zip(*map(components, values), strict=True)])


def constant(builder: Builder, value: Number, dtype: DType) -> Value:
    parts = (value.real, value.imag) if dtype.kind == "c" else (value.real,)
    return assembled([Vector.constant(builder, part, real_type(dtype)) for part in parts])


def select(condition: Vector, chosen: Value, otherwise: Value) -> Value:
    return each_component(condition.select, chosen, otherwise)


def stretched(value: Value, lanes: int, count: int) -> Value:
    return each_component(lambda part: part.stretched(lanes, count), value)


def astype(value: Value, dtype: DType) -> Value:
    if dtype.kind == "b":
        return value != 0
    parts = [part.astype(real_type(dtype)) for part in components(value)]
    if dtype.kind == "c" and len(parts) == 1:
        parts.append(parts[0].like(0))
    return assembled(parts)


def registers(values: Sequence[Value]) -> list[Typed]:
    """The values as a flat list, to be carried through a loop or a branch."""
    return [
        (part.type, register) for value in values for part in components(value) for register in part.registers
    ]


def from_registers(models: Sequence[Value], operands: Sequence[Operand]) -> list[Value]:
    """The inverse of `registers`, for values that are shaped like `models`."""
    remaining: Iterator[Operand] = iter(operands)

    def refilled(part: Vector) -> Vector:
        return replace(part, registers=tuple([next(remaining) for _ in part.registers]))

    return [each_component(refilled, model) for model in models]


def operands(values: Sequence[Value], models: Sequence[Value]) -> list[Operand]:
    """The registers of `values`, stretched to the shapes of `models`."""
    shaped = [
        each_component(lambda part, shape: part.stretched(shape.lanes, len(shape.registers)), value, model)
        for value, model in zip(values, models, strict=True)
    ]
    return [register for _, register in registers(shaped)]
