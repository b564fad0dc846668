"""The logarithm of the gamma function, and its derivatives."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from tensorcalc.language.algorithms import coefficients
from tensorcalc.language.algorithms.steps import is_odd, is_whole, size_of

#: From here on, Stirling's series takes over.
_LARGE = 8
#: The Bernoulli numbers B₂, B₄ and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
#: How many terms of Hurwitz's sum are added one by one, and how many corrections the rest gets.
_TERMS = {4: 5, 8: 9}
#: The error grows with the order. Up to these, at least half of the digits are left.
_HIGHEST_POLYGAMMA = {4: 200, 8: 1_000_000}


def _positive_lgamma(xp: Any, x: Any) -> Any:
    size, logarithm, is_large = size_of(xp, x), xp.log(x), x >= _LARGE
    # Below 1, lgamma(x) = lgamma(1 + x) - log(x). Either way `y` is exact, and so are the zeros at 1 and 2.
    y = xp.choose(x < 1, x, x - 1)
    above = xp.polynomial(y, coefficients.LGAMMA_ABOVE[size])
    below = xp.polynomial(y, coefficients.LGAMMA_BELOW[size])
    # One division serves both cases.
    quotient = xp.choose(is_large, 1.0, above) / xp.choose(is_large, x, below)
    small = y * xp.choose(x < 1, x - 1, x - 2) * quotient
    series = quotient * xp.polynomial(quotient * quotient, coefficients.LGAMMA_TAIL[size])
    large = (x - 0.5) * (logarithm - 1) + (series + (math.log(2 * math.pi) - 1) / 2)
    return xp.choose(is_large, large, xp.choose(x < 1, small - logarithm, small))


def lgamma(xp: Any, x: Any) -> Any:
    size = xp.abs(x)
    mirrored = _positive_lgamma(xp, size)

    def reflected() -> Any:
        sine = xp.sin(xp.abs(x - xp.round(x)) * math.pi)
        return xp.choose(x == xp.floor(x), math.inf, -xp.log(sine * size * (1 / math.pi)) - mirrored)

    # Closer to 0 the function is even, as far as floats can tell.
    return xp.patched(mirrored, x < -(2.0**-60), reflected)


def digamma(xp: Any, x: Any) -> Any:
    size, z = size_of(xp, x), xp.choose(x < 0, 1 - x, x)
    # Below 1, digamma(z) = digamma(1 + z) - 1/z.
    y, inverse = xp.choose(z < 1, z, z - 1), 1 / z
    above = xp.polynomial(y, coefficients.DIGAMMA_ABOVE[size])
    quotient = above / xp.polynomial(y, coefficients.DIGAMMA_BELOW[size])
    # XLA would join the two pieces of the root if they were subtracted in turn.
    head, rest = coefficients.DIGAMMA_ROOT[size]
    small = (y - head) * quotient - (rest * quotient + xp.choose(z < 1, inverse, 0.0))
    series = xp.polynomial(inverse * inverse, coefficients.DIGAMMA_TAIL[size])
    positive = xp.choose(z < _LARGE, small, xp.log(z) - inverse * (0.5 + inverse * series))

    def reflected() -> Any:
        offset = x - xp.round(x)
        return xp.choose(offset == 0, math.nan, positive - math.pi / xp.tan(offset * math.pi))

    return xp.patched(positive, x < 0, reflected)


def _hurwitz_sum(xp: Any, n: Any, root: Any, x: Any) -> Any:
    """The sum of `(root/(x + k))**(n + 1)` over k = 0, 1, 2 and so on, by Euler and Maclaurin's formula."""
    count = _TERMS[size_of(xp, x)]
    inverse = 1 / (x + count)
    weights = [
        reduce(lambda product, k: product * (n + k), range(1, 2 * j), bernoulli / math.factorial(2 * j))
        for j, bernoulli in enumerate(_BERNOULLI[:count], start=1)
    ]
    series = 1 / n + inverse * (0.5 + inverse * xp.polynomial(inverse * inverse, weights))
    # The series diverges only where the first terms dwarf the rest. It must not cancel an infinite one.
    total = xp.whole_power(root * inverse, n) * root * xp.abs(series)
    for k in reversed(range(count)):
        total = total + xp.whole_power(root / (x + k), n + 1)
    return total


def polygamma(xp: Any, n: Any, x: Any) -> Any:
    """`(-1)**(n + 1) * n! * zeta(n + 1, x)`, or NaN for an order that is not one of 0, 1, 2 and so on."""
    is_valid = is_whole(xp, n, 0, _HIGHEST_POLYGAMMA[size_of(xp, x)])
    order = xp.choose(is_valid & (n > 0), n, 1.0)
    # The factorial goes into each term as its root, since apart the two would overflow and vanish.
    root = xp.exp(_positive_lgamma(xp, order + 1) / (order + 1))
    odd = is_odd(xp, order)
    positive = _hurwitz_sum(xp, order, root, xp.choose(x < 0, 1 - x, xp.abs(x)))

    def reflected() -> Any:
        # Sum over all integers, from the poles on either side, and take away the terms left of `x`.
        left, right = x - xp.floor(x), xp.ceil(x) - x
        one, two = _hurwitz_sum(xp, order, root, left), _hurwitz_sum(xp, order, root, right)
        total = xp.choose(odd, one + two - positive, xp.choose(left == right, 0.0, one - two) + positive)
        # If infinities met, the nearer pole decides.
        total = xp.choose(total != total, xp.choose(odd | (left <= right), one, -two), total)
        return xp.choose(x == xp.floor(x), math.inf, total)

    total = xp.patched(positive, x < 0, reflected)
    signed = xp.choose(is_valid, xp.choose(odd, total, -total), math.nan)
    return xp.patched(signed, n == 0, lambda: digamma(xp, x))
