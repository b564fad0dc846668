"""Raises our errors from compiled code.

NaN would not do: integers have none, and a comparison or a mask in a gradient turns it into a number.
Exported code cannot call Python. There every result is spoiled, with a warning for those that have no NaN.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from tensorcalc.errors import TensorCalcWarning, report
from tensorcalc.frameworks.jax import internals
from tensorcalc.language.expressions import DType
from tensorcalc.planning.target import Array

#: Whether it holds, and what makes the error if not. Both are trees of arrays, so `jit` can return them.
Requirement = tuple[Array, jax.tree_util.Partial]

#: From a flag and the leaves of some requirements to whether the results stand, by `enforce` on the host.
_ENFORCE = Primitive("tensorcalc_enforce")


def enforce(requirements: Sequence[Requirement]) -> None:
    for holds, refusal in requirements:
        if not holds:
            report(refusal())


def guarded(outputs: list[Array], requirements: Sequence[Requirement]) -> list[Array]:
    """The outputs, such that computing any of them raises if a requirement fails."""
    if not requirements:
        return outputs
    all_hold = jnp.stack([holds for holds, _ in requirements]).all()
    leaves, tree = jax.tree.flatten(requirements)
    have_nan = all([jnp.issubdtype(output.dtype, jnp.inexact) for output in outputs])
    failed = partial(_ENFORCE.bind, all_hold, *leaves, tree=tree, have_nan=have_nan)
    passed = jax.lax.cond(all_hold, lambda: all_hold, failed)
    # The outputs depend on the callback's result, or it would be dropped as dead code.
    return [jnp.where(passed, output, _spoiled(output.dtype)) for output in outputs]


def _spoiled(dtype: DType) -> Array:
    return np.asarray(np.nan if dtype.kind in "fc" else 0, dtype)


def _lower(context: Any, *operands: Any, tree: Any, have_nan: bool) -> Any:
    def on_the_host(flag: Array, *leaves: Array) -> tuple[Array]:
        enforce(tree.unflatten(leaves))
        return (np.ones_like(flag),)  # it was only a warning

    if not internals.is_exporting(context):
        return internals.call_on_each_device(context, on_the_host, *operands)
    if not have_nan:
        cause = "exported code cannot raise errors: after a bad position or matrix, whole numbers will be 0"
        warnings.warn(TensorCalcWarning(f"{cause}, where floats are NaN"), stacklevel=1)
    return operands[:1]


_ENFORCE.def_abstract_eval(lambda flag, *leaves, **_: flag)
mlir.register_lowering(_ENFORCE, _lower)
