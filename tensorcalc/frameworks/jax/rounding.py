"""Makes XLA give a term the same bits wherever it is computed, as a maximum and its mask need.

XLA copies a term into each loop that reads it. It then contracts a product and a sum to one instruction,
joins constants, or divides by a reciprocal, in some of the copies and not in others. Barriers do not help,
since it drops them before it fuses.
"""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from tensorcalc.frameworks.jax.namespace import Namespace
from tensorcalc.language.expressions import Call, Constant, Expression, Reduce
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.statements import Routine, Scatter, all_statements
from tensorcalc.language.traversal import walk
from tensorcalc.planning.target import Array


def compares_floats(routine: Routine) -> bool:
    return bool(_comparisons(routine))


def has_contest(routine: Routine) -> bool:
    """Whether floats are compared with each other, and not only with constants."""
    return any([not any([isinstance(side, Constant) for side in sides]) for sides in _comparisons(routine)])


def _comparisons(routine: Routine) -> list[Sequence[Expression]]:
    """The sides of each comparison of floats. Those of a maximum or a minimum are its terms."""
    found: list[Sequence[Expression]] = [
        [each.body]
        for each in all_statements(routine.statements)
        if isinstance(each, Scatter) and each.combine in ("max", "min")
    ]
    for node in walk(*[statement.body for statement in all_statements(routine.statements)]):
        is_extreme = isinstance(node, Reduce) and node.reduction in ("max", "min")
        if is_extreme or (isinstance(node, Call) and FUNCTIONS[node.function].typing == "comparison"):
            found.append(node.children)
    return [sides for sides in found if sides[0].dtype.kind == "f"]


def in_memory(array: Array) -> Array:
    """The same values, through a branch. XLA cannot fuse across that, and so computes them once."""
    if array.dtype.kind not in "fc" or not array.size:
        return array
    first = array.ravel()[0]
    always = (first == first) | jnp.isnan(first)
    return jax.lax.cond(always, lambda: array, lambda: jnp.full_like(array, jnp.nan))


class RoundingNamespace(Namespace):
    """Rounds after each operation, as NumPy does."""

    def add(self, left: Array, right: Array) -> Array:
        return _opaque(left) + _opaque(right)

    def subtract(self, left: Array, right: Array) -> Array:
        return _opaque(left) - _opaque(right)

    def multiply(self, left: Array, right: Array) -> Array:
        if not jnp.iscomplexobj(left):
            return _opaque(left) * _opaque(right)
        real = self.subtract(left.real * right.real, left.imag * right.imag)
        return jax.lax.complex(real, self.add(left.real * right.imag, left.imag * right.real))

    def divide(self, left: Array, right: Array) -> Array:
        # A divisor that depends on the dividend is neither a constant nor a broadcast.
        return _opaque(left) / jnp.where(jnp.isnan(left) | jnp.isnan(right), jnp.nan, right)


def _opaque(array: Array) -> Array:
    """The same values, through a selection that hides their origin."""
    return jnp.where(jnp.isnan(array), jnp.nan, array) if jnp.issubdtype(array.dtype, jnp.floating) else array
