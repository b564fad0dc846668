"""exp, exp2, expm1 and the hyperbolic functions."""

from __future__ import annotations

import math

from tensorcalc.targets.cpu.kernels.elementary.floats import (
    LN2_PIECES,
    Coefficients,
    at_least,
    at_most,
    bits_of,
    exact_sum,
    flipped,
    layout_of,
    minus_multiple,
    patched,
    polynomial,
)
from tensorcalc.targets.cpu.kernels.elementary.libraries import from_library
from tensorcalc.targets.cpu.kernels.vectors import Vector

_LN2 = math.log(2)
# (exp(r) - 1)/r, for |r| <= log(2)/2.
_EXP: Coefficients = {
    4: (0.9999997, 0.49999148, 0.16667639, 0.041897997, 0.0082902),
    8: (
        1.0000000000000056,
        0.49999999999997974,
        0.16666666666564506,
        0.04166666666821164,
        0.008333333382987723,
        0.0013888888526967973,
        0.000198411730286526,
        2.480190219103913e-05,
        2.7639212252679772e-06,
        2.749139541754377e-07,
    ),
}
# (exp(r) - 1 - r)/r², on the same interval.
_EXPM1: Coefficients = {
    4: (0.49999997, 0.16666543, 0.0416672, 0.008366523, 0.0013882577),
    8: (
        0.5000000000000006,
        0.16666666666666588,
        0.04166666666657673,
        0.008333333333389616,
        0.0013888888931578006,
        0.000198412697189402,
        2.4801505255156946e-05,
        2.755740756915078e-06,
        2.762604602606371e-07,
        2.5053772090566974e-08,
    ),
}
# (2**r - 1)/r, for |r| <= 1/2.
_EXP2: Coefficients = {
    4: (0.6931472, 0.24022648, 0.05550331, 0.009618392, 0.0013399356, 0.00015365692),
    8: (
        0.6931471805599453,
        0.2402265069591013,
        0.05550410866482008,
        0.009618129107594044,
        0.0013333558146776288,
        0.00015403530457192694,
        1.5252733491740711e-05,
        1.3215435247111643e-06,
        1.0178200087618352e-07,
        7.073788669871834e-09,
        4.434700390637107e-10,
    ),
}


def _reduced(x: Vector, offset: int) -> tuple[Vector, Vector]:
    """`r` and the bits of `2**(n + offset)`, where `x = n*log(2) + r`. A step below normal, they are 0."""
    layout = layout_of(x)
    rounder = layout.rounder + layout.bias + offset
    rounded = x.fma(1 / _LN2, rounder)
    r = minus_multiple(x, rounded - rounder, LN2_PIECES[x.dtype.itemsize])
    return r, bits_of(rounded) << layout.fraction


def exp(x: Vector) -> Vector:
    # The power of two is too large by `room` bits and the polynomial as much too small. So both are normal
    # where their product underflows gradually, and below that the power is an exact zero, which is fast.
    layout = layout_of(x)
    room = layout.fraction + 1
    x = at_least(x, -(layout.bias + room) * _LN2)
    r, power = _reduced(x, room)
    small = r.fma(polynomial(r, [each / 2**room for each in _EXP[x.dtype.itemsize]]), 2.0**-room)

    def near_overflow() -> Vector:
        half = (power - ((room + 1) << layout.fraction)).view(x.dtype)
        return (x > (layout.bias + 1.25) * _LN2).select(math.inf, small * 2.0 ** (room + 1) * half)

    return patched(small * power.view(x.dtype), x > (layout.bias - room) * _LN2, near_overflow)


def exp2(x: Vector) -> Vector:
    layout = layout_of(x)

    def in_parts(x: Vector) -> tuple[Vector, Vector]:
        """`2**r` and `n`, where `x = n + r`."""
        n = x.intrinsic("rint")
        return (x - n).fma(polynomial(x - n, _EXP2[x.dtype.itemsize]), 1), n

    def power(n: Vector) -> Vector:
        return (bits_of(n + (layout.rounder + layout.bias)) << layout.fraction).view(x.dtype)

    def in_two_steps() -> Vector:
        # Each half of the power is a normal number, though their product is not.
        fraction, n = in_parts(at_most(at_least(x, 4 - 2 * layout.bias), layout.bias + 2))
        half = (n * 0.5).intrinsic("floor")
        return fraction * power(half) * power(n - half)

    fraction, n = in_parts(x)
    return patched(fraction * power(n), abs(x) > layout.bias - 2, in_two_steps)


def exp_of_sum(head: Vector, rest: Vector) -> Vector:
    """`exp(head + rest)` for a tiny `rest` and a normal result. Only the last rounding counts for much."""
    layout, (high, low) = layout_of(head), LN2_PIECES[head.dtype.itemsize]
    rounded = head.fma(1 / _LN2, layout.rounder + layout.bias)
    n = rounded - (layout.rounder + layout.bias)
    r, lost = exact_sum(n.fma(-high, head), n.fma(-low, rest))
    total, more = exact_sum(r.like(1), r)
    small = (r * r).fma(polynomial(r, _EXPM1[r.dtype.itemsize]), lost.fma(total, more))
    return (total + small) * (bits_of(rounded) << layout.fraction).view(r.dtype)


def _scaled_expm1(x: Vector, offset: int) -> Vector:
    """`expm1(x) * 2**offset`, where `exp(x) * 2**offset` is well within the normal range."""
    r, bits = _reduced(x, offset)
    power = bits.view(x.dtype)
    return power.fma((r * r).fma(polynomial(r, _EXPM1[x.dtype.itemsize]), r), power - 2.0**offset)


def expm1(x: Vector) -> Vector:
    layout = layout_of(x)
    bounded = at_most(at_least(x, -40), (layout.bias + 1.25) * _LN2)
    # Halving keeps the largest power of two finite, but would lose a subnormal's last bit.
    return (abs(x) < 2.0**-60).select(x, _scaled_expm1(bounded, -1) * 2)


def tanh(x: Vector) -> Vector:
    grown = _scaled_expm1(at_most(abs(x + x), 40), 0)
    return flipped(grown / (grown + 2), bits_of(x))


def _is_large(x: Vector) -> Vector:
    return abs(x) > (layout_of(x).bias - 2) * _LN2


def sinh_and_cosh(x: Vector) -> tuple[Vector, Vector]:
    """Both from one exponential, for an `x` that is not large."""
    grown = _scaled_expm1(abs(x), 0)
    fraction = grown / (grown + 1)
    return flipped((grown + fraction) * 0.5, bits_of(x)), (grown * 0.5).fma(fraction, 1)


def sinh(x: Vector) -> Vector:
    return patched(sinh_and_cosh(x)[0], _is_large(x), lambda: from_library("sinh", x))


def cosh(x: Vector) -> Vector:
    half = _scaled_expm1(abs(x), -1) + 0.5
    return patched(half + 0.25 / half, _is_large(x), lambda: from_library("cosh", x))
