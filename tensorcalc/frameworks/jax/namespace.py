"""jax.numpy, with NumPy's values where the two differ."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from tensorcalc.planning.target import Array


class Namespace:
    def __getattr__(self, name: str) -> Any:
        return getattr(jnp if hasattr(jnp, name) else jax.scipy.special, name)

    def matmul(self, left: Array, right: Array) -> Array:
        # Unless told otherwise, accelerators multiply float32 matrices with fewer bits.
        return jnp.matmul(left, right, precision=jax.config.jax_default_matmul_precision or "highest")

    # On the CPU, XLA hands large reductions, and the arithmetic before them, to a library whose maxima and
    # minima drop NaN.

    def max(self, array: Array, axis: tuple[int, ...]) -> Array:
        return _extreme(jnp.maximum, -jnp.inf, array, axis) if _is_float(array) else jnp.max(array, axis)

    def min(self, array: Array, axis: tuple[int, ...]) -> Array:
        return _extreme(jnp.minimum, jnp.inf, array, axis) if _is_float(array) else jnp.min(array, axis)

    def maximum(self, left: Array, right: Array) -> Array:
        return _with_nan_of(left, right, jnp.maximum(left, right))

    def minimum(self, left: Array, right: Array) -> Array:
        return _with_nan_of(left, right, jnp.minimum(left, right))

    def floor_divide(self, left: Array, right: Array) -> Array:
        by_zero = left / right if _is_float(left) else jnp.zeros_like(left)
        return jnp.where(right == 0, by_zero, jnp.floor_divide(left, right))

    def log1p(self, array: Array) -> Array:
        # XLA's is off by a hundred ulps near -0.4.
        own = jnp.log1p(array)
        return jnp.where(array < -0.25, jnp.log(1 + array), own) if _is_float(array) else own

    def atanh(self, array: Array) -> Array:
        if not _is_float(array):
            return jnp.atanh(array)
        size = jnp.abs(array)
        return jnp.copysign(jnp.log1p(2 * size / (1 - size)) / 2, array)

    def pow(self, base: Array, exponent: Array) -> Array:
        if not jnp.issubdtype(base.dtype, jnp.integer):
            return jnp.pow(base, exponent)
        # jax.numpy reads only the lowest six bits of an integer exponent.
        result = jnp.ones_like(base)
        for bit in range(jnp.iinfo(exponent.dtype).bits):
            result, base = jnp.where((exponent >> bit) & 1, result * base, result), base * base
        return result


def _is_float(array: Array) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def _extreme(choose: Callable[..., Array], start: float, array: Array, axis: tuple[int, ...]) -> Array:
    """One reduction finds both the extreme and any NaN. With two, XLA would store all the terms."""

    def join(one: tuple[Array, Array], two: tuple[Array, Array]) -> tuple[Array, Array]:
        return choose(one[0], two[0]), one[1] | two[1]

    starts = (jnp.array(start, array.dtype), False)
    extreme, has_nan = jax.lax.reduce((array, jnp.isnan(array)), starts, join, axis)
    return jnp.where(has_nan, jnp.nan, extreme)


def _with_nan_of(left: Array, right: Array, result: Array) -> Array:
    """Adds -0.0, which changes nothing, or NaN. With `where`, XLA would store all the terms of a sum."""
    return result + -0.0 / (1 + jnp.abs(left) + jnp.abs(right)) if _is_float(result) else result
