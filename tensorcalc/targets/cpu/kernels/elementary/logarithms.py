"""Logarithms, from `x = 2**exponent * (1 + f)` with `1 + f` between 1/√2 and √2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.targets.cpu.kernels.elementary.floats import (
    LN2_PIECES,
    Coefficients,
    bits_of,
    exact_product,
    exact_sum,
    layout_of,
    polynomial,
)
from tensorcalc.targets.cpu.kernels.vectors import Vector

# (log(1 + f) - f)/f². In single precision this is faster than a division.
_DIRECT = (-0.4999999, 0.3333395, -0.25001755, 0.19962078, -0.16570534, 0.14917949, -0.14307268, 0.08734545)
# (log(1 + f)/s - 2)/s² in powers of s², where s = f/(2 + f).
_QUOTIENT = (
    0.6666666666658754,
    0.4000000005211223,
    0.28571417155364204,
    0.22223369928758657,
    0.18123697030616676,
    0.16819193963309362,
)
# One degree more, for functions that round again afterwards.
_FINE_QUOTIENT = (
    0.6666666666666734,
    0.3999999999941659,
    0.28571428741966726,
    0.2222219861602134,
    0.18183562118464197,
    0.1531410652541,
    0.14795395039235842,
)
# (log(1 + f)/s - 2 - 2s²/3)/s⁴ in powers of s², for powers.
_FINEST_QUOTIENT: Coefficients = {
    4: (0.40000153, 0.28547063, 0.23420146),
    8: (
        0.3999999999999998,
        0.28571428571445234,
        0.22222222217510043,
        0.1818181887327342,
        0.15384556683621148,
        0.13336324195354693,
        0.1167468796428481,
        0.11990052672458247,
    ),
}
# As the sum of two floats.
_TWO_THIRDS: Coefficients = {4: (2 / 3, -1.9868216e-08), 8: (2 / 3, 3.700743415417188e-17)}
# The first piece is short, so its product with an exponent is exact. Both are positive, for infinite ones.
_LOG10_OF_2: Coefficients = {
    4: (0.301025390625, 4.605039066518657e-06),
    8: (0.30102999566383914, 1.42050232272661e-13),
}


def _split_normal(x: Vector) -> tuple[Vector, Vector]:
    """The exponent and `f` of a positive normal number. For other bits, `f` is still in its interval."""
    layout = layout_of(x)
    one, unit = layout.bias << layout.fraction, 1 << layout.fraction
    lowest = one - unit + int((math.sqrt(2) - 1) * unit)
    if x.dtype.itemsize == 4:
        shifted = x.view(layout.signed) - lowest
        exponent = (shifted >> layout.fraction).astype(x.dtype)
    else:
        # AVX2 can neither shift nor convert a signed 64-bit integer, so it goes into the low bits of 2**52.
        shifted = bits_of(x) + (one - lowest)
        placed = (shifted >> layout.fraction) | (one + layout.fraction * unit)
        exponent = placed.view(x.dtype) - (unit + layout.bias)
    return exponent, ((shifted & (unit - 1)) + lowest).view(x.dtype) - 1


def _split(x: Vector) -> tuple[Vector, Vector]:
    """The exponent and `f`. Where the logarithm is infinite or NaN, so is the exponent."""
    layout, count = layout_of(x), len(x.registers)
    unit = 1 << layout.fraction
    # The sum wraps around for infinity and NaN, so one comparison finds all that is not positive and normal.
    normal = x.view(layout.signed) + unit > 2 * unit - 1

    def joined(exponent: Vector, f: Vector) -> Vector:
        return replace(x, registers=exponent.registers + f.registers)

    def rare() -> Vector:
        exponent, f = _split_normal(normal.select(x, x * unit))
        exponent = normal.select(exponent, exponent - layout.fraction)
        special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
        return joined(((x > 0) & (x < math.inf)).select(exponent, special), f)

    both = joined(*_split_normal(x)).unless(~normal.all(), rare).registers
    return replace(x, registers=both[:count]), replace(x, registers=both[count:])


def _with_tail(head: Vector, f: Vector, quotient: Sequence[float] = _FINE_QUOTIENT) -> Vector:
    """`head + (log(1 + f) - f)`. The tail is small, so its rounding errors count for little."""
    if f.dtype.itemsize == 4:
        return (f * f).fma(polynomial(f, _DIRECT), head)
    s = f / (f + 2)
    square = s * s
    return s.fma(square.fma(polynomial(square, quotient), -f), head)


def log(x: Vector) -> Vector:
    exponent, f = _split(x)
    return _with_tail(exponent.fma(math.log(2), f), f, _QUOTIENT)


def log2(x: Vector) -> Vector:
    exponent, f = _split(x)
    return _with_tail(f, f).fma(1 / math.log(2), exponent)


def log10(x: Vector) -> Vector:
    # Only the last addition has a rounding error that counts, so powers of ten give integers.
    exponent, f = _split(x)
    high, low = _LOG10_OF_2[x.dtype.itemsize]
    return exponent.fma(high, _with_tail(f, f).fma(math.log10(math.e), exponent * low))


def log_of_sum(head: Vector, rest: Vector) -> Vector:
    """`log(head + rest)`, where `rest` is what rounding that sum lost."""
    exponent, f = _split(head)
    return exponent.fma(math.log(2), _with_tail(f, f) + (rest == 0).select(0, rest / head))


def log1p(x: Vector) -> Vector:
    rounded = x + 1
    kept = rounded - 1
    return log_of_sum(rounded, (kept == x).select(0, x - kept)).intrinsic("copysign", x)


def log_in_two_parts(x: Vector) -> tuple[Vector, Vector]:
    """Two floats whose sum is the logarithm with about ten more bits, or NaN where that is not finite."""
    (exponent, f), size = _split(x), x.dtype.itemsize
    two_thirds, (high, low) = _TWO_THIRDS[size], LN2_PIECES[size]
    # Each `_rest` is what rounding took from its namesake, in 2s + 2s³/3 + s⁵*p(s²) with s = f/(2 + f).
    inverse = 1 / (f + 2)
    s = f * inverse
    s_rest = (-s).intrinsic("fma", f, s.fma(-2, f)) * inverse
    square, square_rest = exact_product(s, s)
    cube, cube_rest = exact_product(square, s)
    third, third_rest = exact_product(cube, x.like(two_thirds[0]))
    higher = cube * square.fma(polynomial(square, _FINEST_QUOTIENT[size]), two_thirds[1])
    rest = square_rest.fma(s, cube_rest).fma(two_thirds[0], third_rest)
    rest = s_rest.fma(square.fma(square.fma(2, 2), 2), exponent.fma(low, rest))
    head, first = exact_sum(exponent * high, s + s)
    head, second = exact_sum(head, third)
    return exact_sum(head, higher + (rest + (first + second)))
