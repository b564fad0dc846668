"""sin, cos and tan. The first two share their polynomials, so both cost little more than one."""

from __future__ import annotations

import math

from tensorcalc.targets.cpu.kernels.elementary.floats import (
    Coefficients,
    bits_of,
    flipped,
    layout_of,
    minus_multiple,
    odd_series,
    patched,
    polynomial,
)
from tensorcalc.targets.cpu.kernels.elementary.libraries import from_library
from tensorcalc.targets.cpu.kernels.vectors import Vector

# Pieces of 11 and of 37 bits. Up to the limit they suffice even next to a multiple of π/2.
_QUARTER_TURN: Coefficients = {
    4: (1.5703125, 0.0004837512969970703, 7.549533620476723e-08, 2.5633440682570896e-12),
    8: (1.5707963267923333, 2.5633441515839558e-12, 1.0562999066987428e-23),
}
_LIMIT = {4: 12_000, 8: 100_000}
# In powers of r²: (sin(r)/r - 1)/r² and (cos(r) - 1)/r² for |r| <= 1.002 π/4.
_SIN: Coefficients = {
    4: (-0.16666654, 0.008332151, -0.00019513986),
    8: (
        -0.1666666666666663,
        0.00833333333332189,
        -0.0001984126982940015,
        2.7557313553576957e-06,
        -2.5050736832355672e-08,
        1.589557930219751e-10,
    ),
}
_COS: Coefficients = {
    4: (-0.49999884, 0.04165569, -0.0013590655),
    8: (
        -0.499999999999994,
        0.04166666666648425,
        -0.001388888887029703,
        2.4801578544978027e-05,
        -2.755522574200451e-07,
        2.062965209686015e-09,
    ),
}
# One degree more, for tan, which adds up the errors of both polynomials and doubles that of r.
_FINE_COS: Coefficients = {
    4: (-0.5, 0.04166662, -0.0013886663, 2.4381881e-05),
    8: (
        -0.5,
        0.04166666666666646,
        -0.0013888888888861453,
        2.4801587283810635e-05,
        -2.7557313043200586e-07,
        2.0875572659750866e-09,
        -1.1352810069774061e-11,
    ),
}


def _reduced(x: Vector, cosine_table: Coefficients = _COS) -> tuple[Vector, Vector, Vector, Vector]:
    """For `|x| = n*π/2 + r`: sin(r), cos(r), whether `n` is odd, and `n` modulo 4 in the top two bits."""
    layout, size = layout_of(x), x.dtype.itemsize
    rounded = abs(x).fma(2 / math.pi, layout.rounder)
    r = minus_multiple(abs(x), rounded - layout.rounder, _QUARTER_TURN[size])
    square, n = r * r, rounded.view(layout.signed)
    cosine = square.fma(polynomial(square, cosine_table[size]), 1)
    return odd_series(r, _SIN), cosine, (n << (8 * size - 1)) < 0, bits_of(rounded) << (8 * size - 2)


def _or_library(name: str, x: Vector, usual: Vector) -> Vector:
    return patched(usual, abs(x) > _LIMIT[x.dtype.itemsize], lambda: from_library(name, x))


def sine_and_cosine(x: Vector) -> tuple[Vector, Vector, Vector]:
    """Both, and the lanes in which `x` is small enough for them to be right."""
    sine, cosine, odd, quadrant = _reduced(x)
    return (
        flipped(odd.select(cosine, sine), quadrant ^ bits_of(x)),
        flipped(odd.select(-sine, cosine), quadrant),
        abs(x) <= _LIMIT[x.dtype.itemsize],
    )


def sin(x: Vector) -> Vector:
    return _or_library("sin", x, sine_and_cosine(x)[0])


def cos(x: Vector) -> Vector:
    return _or_library("cos", x, sine_and_cosine(x)[1])


def tan(x: Vector) -> Vector:
    sine, cosine, odd, _ = _reduced(x, _FINE_COS)
    return _or_library("tan", x, flipped(odd.select(-cosine, sine) / odd.select(sine, cosine), bits_of(x)))
