"""`sin(πx)/(πx)` and its derivatives, of real and of complex numbers."""

from __future__ import annotations

import math
from typing import Any

from tensorcalc.language.algorithms.steps import HIGHEST_ORDER, is_odd, is_whole, real_part, size_of

_RISING_TERMS = {4: 20, 8: 36}


def _reduced(xp: Any, x: Any) -> tuple[Any, Any]:
    """What is left of `x` without the nearest integer, which is exact, and whether that integer is odd."""
    nearest = xp.round(real_part(xp, x))
    return x - nearest, is_odd(xp, nearest)


def _negated(xp: Any, condition: Any, x: Any) -> Any:
    return xp.choose(condition, -x, x)


def sinc(xp: Any, x: Any) -> Any:
    offset, odd = _reduced(xp, x)
    return xp.choose(x == 0, 1.0, _negated(xp, odd, xp.sin(offset * math.pi)) / (x * math.pi))


def _alternating(xp: Any, first: Any, second: Any, x: Any, weights: list[Any]) -> Any:
    """The sum of `weights[k] * x**k`, whose terms are multiplied by first, second, -first, -second, …"""
    square = -(x * x)
    return first * xp.polynomial(square, weights[::2]) + second * x * xp.polynomial(square, weights[1::2])


def sinc_derivative(xp: Any, n: Any, x: Any) -> Any:
    """The `n`th derivative of sinc.

    With `t = πx`, the derivatives of `sin(t)/t` satisfy `t*f[n] + n*f[n - 1] = sin(t + nπ/2)`. Far from 0,
    that is followed down to `f[0]`. Near 0 those terms cancel, so it is followed upwards, where they shrink.
    """
    n, t = real_part(xp, n), x * math.pi
    is_valid = is_whole(xp, n, 0, HIGHEST_ORDER)
    n = xp.choose(is_valid, n, 0.0)
    offset, odd = _reduced(xp, x)
    sine = xp.sin(offset * math.pi)
    cosine = xp.sin((0.5 - _negated(xp, real_part(xp, offset) < 0, offset)) * math.pi)
    # Each derivative is a quarter of a turn further on.
    is_turned = is_odd(xp, n)
    sine, cosine = xp.choose(is_turned, cosine, sine), xp.choose(is_turned, -sine, cosine)
    falling, rising = [xp.ones_like(n)], [1 / (n + 1)]
    for k in range(HIGHEST_ORDER):
        falling.append(falling[-1] * (n - k))
    for k in range(1, _RISING_TERMS[size_of(xp, x)]):
        rising.append(rising[-1] / (n + (k + 1)))
    inverse = 1 / t
    far = _alternating(xp, sine, cosine, inverse, falling) * inverse
    value = xp.choose(xp.abs(t) < 0.6 * (n + 1), _alternating(xp, cosine, sine, t, rising), far)
    scale = xp.whole_power(xp.ones_like(n) * math.pi, n)
    value = _negated(xp, odd, value * _negated(xp, is_odd(xp, xp.floor(n * 0.5)), scale))
    return xp.choose(is_valid, value, math.nan)
