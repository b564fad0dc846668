"""Raises our errors from compiled code.

NaN would not do: integers have none, and a comparison or a mask in a gradient turns it into a number.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from tensorcalc.errors import report
from tensorcalc.language.expressions import DType
from tensorcalc.planning.target import Array

#: Whether it holds, and what makes the error if not. Both are trees of arrays, so `jit` can return them.
Requirement = tuple[Array, jax.tree_util.Partial]

#: From a flag and the leaves of some requirements to that flag, by way of `enforce` on the host.
#: `pure_callback` would raise on only the first of several devices, and leave the others waiting for it.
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
    passed = jax.lax.cond(all_hold, lambda: all_hold, partial(_ENFORCE.bind, all_hold, *leaves, tree=tree))
    # The outputs depend on the callback's result, or it would be dropped as dead code.
    return [jnp.where(passed, output, _spoiled(output.dtype)) for output in outputs]


def _spoiled(dtype: DType) -> Array:
    return np.asarray(np.nan if dtype.kind in "fc" else 0, dtype)


def _lower(context: Any, *operands: Any, tree: Any) -> Any:
    def on_the_host(flag: Array, *leaves: Array) -> tuple[Array]:
        enforce(tree.unflatten(leaves))
        return (flag,)

    types = context.avals_in, context.avals_out
    return mlir.emit_python_callback(
        context, on_the_host, None, list(operands), *types, has_side_effect=False
    )[0]


_ENFORCE.def_abstract_eval(lambda flag, *leaves, tree: flag)
mlir.register_lowering(_ENFORCE, _lower)
