"""jax.numpy, with NumPy's values where the two differ."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from tensorcalc.runtime.tape import Array


class Namespace:
    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)

    def matmul(self, left: Array, right: Array) -> Array:
        # Unless told otherwise, accelerators multiply float32 matrices with fewer bits.
        return jnp.matmul(left, right, precision=jax.config.jax_default_matmul_precision or "highest")

    def floor_divide(self, left: Array, right: Array) -> Array:
        by_zero = left / right if jnp.issubdtype(left.dtype, jnp.floating) else jnp.zeros_like(left)
        return jnp.where(right == 0, by_zero, jnp.floor_divide(left, right))

    def pow(self, base: Array, exponent: Array) -> Array:
        if not jnp.issubdtype(base.dtype, jnp.integer):
            return jnp.pow(base, exponent)
        # jax.numpy reads only the lowest six bits of an integer exponent.
        result = jnp.ones_like(base)
        for bit in range(jnp.iinfo(exponent.dtype).bits):
            result, base = jnp.where((exponent >> bit) & 1, result * base, result), base * base
        return result
