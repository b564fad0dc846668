"""What the elementary functions share: the layout of a float, polynomials, and rare branches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar, cast

import numpy as np

from tensorcalc.language.expressions import DType
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.complexes import Complex, Value
from tensorcalc.targets.cpu.kernels.vectors import Like, Vector, common_shape

#: Constants for floats of each size in bytes. Those of a polynomial start at its lowest power.
Coefficients: TypeAlias = Mapping[int, Sequence[float]]
_Patched = TypeVar("_Patched", Vector, Complex)
#: The first piece is short, so its product with an exponent is exact.
LN2_PIECES: Coefficients = {
    4: (0.693145751953125, 1.428606765330187e-06),
    8: (0.6931471805601177, -1.7239444525614835e-13),
}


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


def polynomial(x: Vector, coefficients: Sequence[Like]) -> Vector:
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


def odd_series(r: Vector, table: Coefficients, square: Vector | None = None) -> Vector:
    """`r + r³*p(r²)`."""
    square = r * r if square is None else square
    return (r * square).fma(polynomial(square, table[r.dtype.itemsize]), r)


def exact_product(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """The rounded product, and what the rounding lost."""
    product = x * y
    return product, x.intrinsic("fma", y, -product)


def exact_sum(large: Vector, small: Vector) -> tuple[Vector, Vector]:
    """The rounded sum, and what the rounding lost. `large` is the larger in size, or else 0."""
    total = large + small
    return total, (large - total) + small


def patched(usual: _Patched, unusual: Vector, rare: Callable[[], Value]) -> _Patched:
    """`usual`, but `rare()` in the `unusual` lanes, computed only if there are any."""
    lanes, count = common_shape([unusual, *complexes.components(usual)])
    whole = complexes.stretched(usual, lanes, count)

    def joined(value: Value) -> Vector:
        # As one vector, both parts of a complex value go through the same branch.
        parts = complexes.components(value)
        return replace(parts[0], registers=sum([part.registers for part in parts], ()))

    both = joined(whole).unless(~(~unusual).all(), lambda: joined(complexes.select(unusual, rare(), whole)))
    return cast("_Patched", complexes.from_registers([whole], both.registers)[0])
