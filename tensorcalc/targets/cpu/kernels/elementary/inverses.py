"""The inverses of the trigonometric and the hyperbolic functions."""

from __future__ import annotations

import math

from tensorcalc.targets.cpu.kernels.elementary.floats import (
    Coefficients,
    bits_of,
    flipped,
    layout_of,
    odd_series,
    patched,
)
from tensorcalc.targets.cpu.kernels.elementary.libraries import from_library
from tensorcalc.targets.cpu.kernels.elementary.logarithms import log, log1p
from tensorcalc.targets.cpu.kernels.vectors import Vector

# In powers of r²: (asin(r)/r - 1)/r² for |r| <= 1/2, and (atan(r)/r - 1)/r² for |r| <= tan(π/8).
_ASIN: Coefficients = {
    4: (0.16666754, 0.074952446, 0.045476623, 0.024150303, 0.042213645),
    8: (
        0.16666666666665383,
        0.07500000000342531,
        0.04464285682405172,
        0.03038195930438266,
        0.02237175421527917,
        0.017359760256143157,
        0.013884707856386479,
        0.012172554740631752,
        0.006513991433633266,
        0.01956534816121378,
        -0.01628073511953248,
        0.03194990512461069,
    ),
}
_ATAN: Coefficients = {
    4: (-0.3333295, 0.19977711, -0.13877694, 0.0805377),
    8: (
        -0.33333333333330156,
        0.19999999999089357,
        -0.14285714195278976,
        0.11111106654028097,
        -0.09090782419622788,
        0.07690068379591257,
        -0.06641121779082745,
        0.056925417829728465,
        -0.04359102861893493,
        0.02125993442393632,
    ),
}


def _folded_asin(x: Vector) -> tuple[Vector, Vector]:
    """Whether `|x| > 1/2`; and `acos(|x|)/2` if so, or else `asin(|x|)`."""
    is_outer, square = abs(x) > 0.5, abs(x).fma(-0.5, 0.5)
    r = is_outer.select(square.intrinsic("sqrt"), abs(x))
    return is_outer, odd_series(r, _ASIN, is_outer.select(square, x * x))


def asin(x: Vector) -> Vector:
    is_outer, angle = _folded_asin(x)
    return flipped(is_outer.select(angle.fma(-2, math.pi / 2), angle), bits_of(x))


def acos(x: Vector) -> Vector:
    is_outer, angle = _folded_asin(x)
    signed = flipped(angle, bits_of(x))
    return is_outer.select(signed.fma(2, (x < 0).select(math.pi, x.like(0))), math.pi / 2 - signed)


def atan(x: Vector) -> Vector:
    size = abs(x)
    middle, steep = size > math.sqrt(2) - 1, size > math.sqrt(2) + 1
    above = steep.select(-1, middle.select(size - 1, size))
    below = steep.select(size, middle.select(size + 1, 1))
    turn = steep.select(math.pi / 2, middle.select(x.like(math.pi / 4), 0))
    return flipped(turn + odd_series(above / below, _ATAN), bits_of(x))


def atan2(y: Vector, x: Vector) -> Vector:
    layout, is_steep = layout_of(x), abs(y) > abs(x)
    small, large = is_steep.select(abs(x), abs(y)), is_steep.select(abs(y), abs(x))
    middle = small > large * (math.sqrt(2) - 1)
    above, below = middle.select(small - large, small), middle.select(small + large, large)
    angle = odd_series(above / (large == 0).select(1, below), _ATAN) + middle.select(math.pi / 4, x.like(0))
    angle = is_steep.select(math.pi / 2 - angle, angle)
    usual = (x.view(layout.signed) < 0).select(math.pi - angle, angle).intrinsic("copysign", y)
    # At the ends of the range the sum overflows, or the test for the middle is too coarse.
    is_extreme = (large > 2.0 ** (layout.bias - 1)) | ((large < 2.0 ** (3 - layout.bias)) & (large > 0))
    return patched(usual, is_extreme, lambda: from_library("atan2", y, x))


def _or_far_out(usual: Vector, x: Vector) -> Vector:
    """Where the square of `x` would overflow, asinh and acosh are both `log(2x)`."""
    return patched(usual, x > 2.0 ** (layout_of(x).bias // 2 - 1), lambda: log(x) + math.log(2))


def asinh(x: Vector) -> Vector:
    size, square = abs(x), x * x
    usual = log1p(size + square / ((square + 1).intrinsic("sqrt") + 1))
    return flipped(_or_far_out(usual, size), bits_of(x))


def acosh(x: Vector) -> Vector:
    excess = (x < 1).select(math.nan, x - 1)
    return _or_far_out(log1p(excess + excess.fma(excess, excess + excess).intrinsic("sqrt")), x)


def atanh(x: Vector) -> Vector:
    size = abs(x)
    return flipped(log1p((size > 1).select(math.nan, size + size) / (1 - size)) * 0.5, bits_of(x))
