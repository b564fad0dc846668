"""Steps that the algorithms share. Kernels have their own `choose`, `patched`, `polynomial` and power."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

#: A family of derivatives such as `sinc_derivative(n, x)` has enough terms for `n` up to this.
HIGHEST_ORDER = 32


def size_of(xp: Any, x: Any) -> int:
    """The bytes in a real number of this precision."""
    return int(xp.finfo(x.dtype).bits) // 8


def is_complex(xp: Any, x: Any) -> bool:
    return bool(xp.isdtype(x.dtype, "complex floating"))


def real_part(xp: Any, x: Any) -> Any:
    return xp.real(x) if is_complex(xp, x) else x


def is_odd(xp: Any, whole: Any) -> Any:
    half = whole * 0.5
    return half != xp.floor(half)


def is_whole(xp: Any, n: Any, least: float, most: float) -> Any:
    return (n >= least) & (n <= most) & (n == xp.floor(n))


def at_most(xp: Any, x: Any, bound: float) -> Any:
    """Keeps NaN."""
    return xp.choose(x > bound, bound, x)


def choose(xp: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`where`, in which one of the two may be a Python number."""
    if type(chosen) in (int, float):
        chosen = xp.full_like(otherwise, chosen)
    elif type(otherwise) in (int, float):
        otherwise = xp.full_like(chosen, otherwise)
    return xp.where(condition, chosen, otherwise)


def patched(xp: Any, usual: Any, unusual: Any, rare: Callable[[], Any]) -> Any:
    """`usual`, but `rare()` in the `unusual` entries. A kernel skips `rare` where there are none."""
    return xp.where(unusual, rare(), usual)


def polynomial(xp: Any, x: Any, coefficients: Sequence[Any]) -> Any:
    """By Horner's rule. There are at least two coefficients, and they start at the lowest power."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total


def whole_power(xp: Any, base: Any, exponent: Any) -> Any:
    """For an exponent that is finite, whole and not negative."""
    return xp.pow(base, exponent)
