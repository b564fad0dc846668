"""All that we use of JAX beyond `jax.extend` and its rules for primitives. The tests fail if one changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.buffer_callback import buffer_callback as buffer_callback
from jax.interpreters import mlir

from tensorcalc.planning.target import Array


def is_exporting(context: Any) -> bool:
    return bool(context.module_context.lowering_parameters.for_export)


def is_on_one_processor(context: Any) -> bool:
    """Whether the code that is being lowered will run in this process, on the CPU, and not sharded."""
    module = context.module_context
    is_whole = getattr(module.axis_context, "num_devices", None) == 1
    return is_whole and tuple(module.platforms) == ("cpu",) and not is_exporting(context)


def call_on_each_device(context: Any, function: Callable[..., Any], *operands: Any) -> Any:
    """`pure_callback` would raise on only the first of several devices, and leave the others waiting."""
    types = context.avals_in, context.avals_out
    return mlir.emit_python_callback(context, function, None, list(operands), *types, has_side_effect=False)[
        0
    ]


def varying_axes(array: Array) -> frozenset[Any]:
    """Under `shard_map`, the axes of the mesh along which the devices hold different values."""
    kind = jax.typeof(array)
    return frozenset(kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma)
