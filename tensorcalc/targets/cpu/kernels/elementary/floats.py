"""What the elementary functions share: the layout of a float, polynomials, and the way out to libm."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tensorcalc.language.expressions import DType
from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.vectors import Vector, llvm_type

#: Constants for floats of each size in bytes. Those of a polynomial start at its lowest power.
Coefficients: TypeAlias = Mapping[int, Sequence[float]]


@dataclass(frozen=True, slots=True)
class Format:
    fraction: int  # the number of bits below the exponent
    bias: int
    signed: DType
    unsigned: DType

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, which is then in the low bits of the sum."""
        return 1.5 * 2.0**self.fraction


_LAYOUTS = {
    4: Format(23, 127, np.dtype(np.int32), np.dtype(np.uint32)),
    8: Format(52, 1023, np.dtype(np.int64), np.dtype(np.uint64)),
}


def layout_of(x: Vector) -> Format:
    return _LAYOUTS[x.dtype.itemsize]


def bits_of(x: Vector) -> Vector:
    return x.view(layout_of(x).unsigned)


def at_least(x: Vector, bound: float) -> Vector:
    """Keeps NaN, and is one instruction on x86, unlike `llvm.maximum`."""
    return (x < bound).select(bound, x)


def at_most(x: Vector, bound: float) -> Vector:
    return (x > bound).select(bound, x)


def flipped(x: Vector, bits: Vector) -> Vector:
    """`x`, negated where the top one of `bits` is set."""
    return (bits_of(x) ^ (bits & 1 << (8 * x.dtype.itemsize - 1))).view(x.dtype)


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's rule; if long, in x² over pairs of terms, which halves the chain of dependencies."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    if len(terms) > 7:
        pairs = [terms[n : n + 2] for n in range(0, len(terms), 2)]
        terms, x = [x.fma(pair[1], pair[0]) if pair[1:] else pair[0] for pair in pairs], x * x
    total = terms.pop()
    for term in reversed(terms):
        total = total.fma(x, term)
    return total


def minus_multiple(x: Vector, count: Vector, pieces: Sequence[float]) -> Vector:
    """`x - count*sum(pieces)`. All but the last piece are short, so products are exact without FMA."""
    for piece in pieces:
        x = count.fma(-piece, x)
    return x


def patched(usual: Vector, unusual: Vector, rare: Callable[[], Vector]) -> Vector:
    """`usual`, but `rare()` in the `unusual` lanes, computed only if there are any."""
    return usual.unless(~(~unusual).all(), lambda: unusual.select(rare(), usual))


def from_library(name: str, *arguments: Vector) -> Vector:
    """A function of libm, in a loop over the lanes, which compiles faster than a call for each."""
    builder, dtype = arguments[0].builder, arguments[0].dtype
    lanes, count = max([each.lanes for each in arguments]), max([len(each.registers) for each in arguments])
    if lanes * count == 1:
        return arguments[0].library_call(name, *arguments[1:])
    scalar, kind = llvm_type(dtype), llvm_type(dtype, lanes)
    columns = tuple([each.stretched(lanes, count).registers for each in arguments])

    def address(buffer: Operand, element: str, index: Operand | int) -> Operand:
        return builder.ordered(f"getelementptr {element}, ptr {buffer}, i64 {index}")

    def load(buffer: Operand, element: str, index: Operand | int) -> Operand:
        return builder.ordered(f"load {element}, ptr {address(buffer, element, index)}, align 4")

    def write() -> Vector:
        buffers = [builder.at_entry(f"alloca [{lanes * count} x {scalar}]") for _ in columns]
        for buffer, registers in zip(buffers, columns, strict=True):
            for n, register in enumerate(registers):
                builder.effect(f"store {kind} {register}, ptr {address(buffer, scalar, n * lanes)}, align 4")

        def call(index: Operand, _: list[Operand]) -> list[Operand]:
            first, *others = [Vector(builder, dtype, 1, (load(each, scalar, index),)) for each in buffers]
            result = first.library_call(name, *others).operand
            builder.effect(f"store {scalar} {result}, ptr {address(buffers[0], scalar, index)}")
            return []

        builder.loop("0", str(lanes * count), "1", [], call)
        results = [load(address(buffers[0], scalar, n * lanes), kind, 0) for n in range(count)]
        return Vector(builder, dtype, lanes, tuple(results))

    return builder.once((name, kind, columns), [register for each in columns for register in each], write)
