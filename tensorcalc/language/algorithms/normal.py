"""The error function and the normal distribution. Every tail is `exp(-x²)` times one rational function."""

from __future__ import annotations

import math
from typing import Any

from tensorcalc.language.algorithms import coefficients
from tensorcalc.language.algorithms.steps import HIGHEST_ORDER, at_most, is_whole, size_of

_ROOT_OF_HALF = math.sqrt(0.5)
#: From here on, even `x*exp(-x²/2)` rounds to zero.
_VANISHED = {4: 15.5, 8: 40.0}
#: A number below those bounds that is a multiple of one over this has an exact square.
_GRID = {4: 2.0**8, 8: 2.0**20}
_FRACTION_DEPTH = {4: 12, 8: 32}


def _scaled_erfc(xp: Any, x: Any) -> Any:
    """`exp(x²)*erfc(x)`, for an `x` that is neither negative nor huge."""
    size = size_of(xp, x)
    above = xp.polynomial(x, coefficients.SCALED_ERFC_ABOVE[size])
    return above / xp.polynomial(x, coefficients.SCALED_ERFC_BELOW[size])


def _times_gaussian(xp: Any, factor: Any, x: Any, rate: float) -> Any:
    """`factor*exp(-rate*x²)`. Rounding `x²` would cost hundreds of ulps, so it is split in two."""
    size = size_of(xp, x)
    head = xp.round(x * _GRID[size]) * (1 / _GRID[size])
    rest = (head - x) * (head + x)
    series = [rate**n / math.factorial(n) for n in range(1, 5 if size == 4 else 4)]
    return (factor + factor * rest * xp.polynomial(rest, series)) * xp.exp(head * head * -rate)


def erf(xp: Any, x: Any) -> Any:
    size = at_most(xp, xp.abs(x), 6.0)
    square = size * size
    near = size + size * xp.polynomial(square, coefficients.ERF[size_of(xp, x)])
    return xp.copysign(xp.choose(size < 1, near, 1 - _scaled_erfc(xp, size) * xp.exp(-square)), x)


def erfc(xp: Any, x: Any) -> Any:
    size = at_most(xp, xp.abs(x), _VANISHED[size_of(xp, x)] * _ROOT_OF_HALF)
    tail = _times_gaussian(xp, _scaled_erfc(xp, size), size, 1.0)
    return xp.choose(x < 0, 2 - tail, tail)


def erfinv(xp: Any, x: Any) -> Any:
    size = size_of(xp, x)
    w = -xp.log((1 - x) * (1 + x))

    def near_one() -> Any:
        distance = xp.sqrt(w) - coefficients.ERFINV_TAIL_CENTRE[size]
        return xp.choose(w == math.inf, w, xp.polynomial(distance, coefficients.ERFINV_TAIL[size]))

    return x * xp.patched(xp.polynomial(w - 3, coefficients.ERFINV[size]), w > 6, near_one)


def _scaled_tail(xp: Any, x: Any) -> Any:
    """`exp(x²/2)*ndtr(-x)`."""
    return _scaled_erfc(xp, x * _ROOT_OF_HALF) * 0.5


def ndtr(xp: Any, x: Any) -> Any:
    size = at_most(xp, xp.abs(x), _VANISHED[size_of(xp, x)])
    tail = _times_gaussian(xp, _scaled_tail(xp, size), size, 0.5)
    return xp.choose(x < 0, tail, 1 - tail)


def gelu(xp: Any, x: Any) -> Any:
    size = at_most(xp, xp.abs(x), _VANISHED[size_of(xp, x)])
    # `x` goes in before the exponential, which may be subnormal.
    tail = _times_gaussian(xp, size * _scaled_tail(xp, size), size, 0.5)
    return xp.copysign(xp.choose(x < 0, tail, x - tail), x)


def log_ndtr(xp: Any, x: Any) -> Any:
    precision = size_of(xp, x)
    # Beyond this bound the logarithm of the scaled tail is lost beside the square.
    scaled = _scaled_tail(xp, at_most(xp, xp.abs(x), 1e5 if precision == 4 else 1e10))
    # On the left the tail is not used. It could be subnormal there, which is slow.
    tail = _times_gaussian(xp, scaled, xp.choose(x < 0, 0.0, at_most(xp, x, _VANISHED[precision])), 0.5)
    logarithm = xp.log1p(xp.choose(x < 0, scaled - 1, -tail))
    return xp.choose(x < 0, logarithm - x * 0.5 * x, logarithm)


def mills_fraction(xp: Any, n: Any, x: Any) -> Any:
    """The continued fraction `n/(x + (n + 1)/(x + (n + 2)/(x + …)))`, for `x >= 4`.

    The slope of `log_ndtr` at `-x` is `x + mills_fraction(1, x)`. In that form no higher derivative cancels.
    """
    depth, inverse = _FRACTION_DEPTH[size_of(xp, x)], 1 / x
    square = inverse * inverse
    # The part that is cut off is close to a fraction whose numerators are all the same.
    above, below = 1.0, 0.5 + xp.sqrt(0.25 + (n + (depth + 0.5)) * square)
    for level in range(depth - 1, 0, -1):
        above, below = below, below + (n + level) * square * above
    is_valid = is_whole(xp, n, 1, HIGHEST_ORDER) & (x >= 4)
    return xp.choose(is_valid, n * inverse * (above / below), math.nan)
