"""Functions that take only a few of the standard's, with some care for the ends of their range."""

from __future__ import annotations

import math
from typing import Any

from tensorcalc.language.algorithms.steps import at_most, is_complex, size_of


def angle(xp: Any, x: Any) -> Any:
    return xp.atan2(xp.imag(x), xp.real(x)) if is_complex(xp, x) else xp.atan2(xp.zeros_like(x), x)


def cbrt(xp: Any, x: Any) -> Any:
    size = xp.abs(x)
    # A third is not a float, so the power is off by many ulps. A step of Newton's method mends that.
    rough = xp.pow(size, xp.full_like(x, 1 / 3))
    root = rough + (size / (rough * rough) - rough) / 3
    return xp.choose((size == 0) | (size == math.inf), x, xp.copysign(root, x))


def exp2(xp: Any, x: Any) -> Any:
    return xp.exp(x * math.log(2)) if is_complex(xp, x) else xp.pow(xp.full_like(x, 2), x)


def logaddexp(xp: Any, x: Any, y: Any) -> Any:
    # The difference of equal infinities is NaN.
    gap = xp.choose(x == y, 0.0, xp.abs(x - y))
    return xp.choose(x > y, x, y) + xp.log1p(xp.exp(-gap))


def silu(xp: Any, x: Any) -> Any:
    small = xp.exp(-xp.abs(x))

    def far_left() -> Any:
        # The exponential may be subnormal here, and would bring too few digits to the product.
        size = at_most(xp, -x, 1e5)
        root = xp.exp(size * -0.5)
        return -(size * root) * root

    usual = xp.choose(x < 0, x * small, x) / (1 + small)
    return xp.patched(usual, x < (-87 if size_of(xp, x) == 4 else -708), far_left)
