"""Calls in a graph that PyTorch records, as for `torch.export`, `make_fx` and `linearize`.

The graph holds the operations that we ran, but not our backward pass. Whoever differentiates it later gets
PyTorch's derivatives of those operations, which differ from ours at kinks, masked NaNs and equal eigenvalues.
"""

from __future__ import annotations

import sys

import torch

from tensorcalc.language.expressions import Call, Constant, Expression, Reduce
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.statements import Opaque, Routine, Scatter
from tensorcalc.language.traversal import walk


def is_recording() -> bool:
    """Whether a graph is being made. It would take what NumPy computes for a constant."""
    tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return tracing is not None and tracing.get_proxy_mode() is not None


def guarded(routine: Routine, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """The outputs, such that the graph's derivatives are either ours or an error."""
    # `aten.copy` has no derivative. Unlike a hook, it survives when the graph is saved or decomposed.
    return outputs if _is_smooth(routine) else [torch.ops.aten.copy(each, each) for each in outputs]


def _is_smooth(routine: Routine) -> bool:
    for each in routine.statements:
        if isinstance(each, Opaque) or (isinstance(each, Scatter) and each.combine not in ("sum", "set")):
            return False
    nodes = walk(*[statement.body for statement in routine.statements])
    return all([_is_smooth_node(node) for node in nodes if node.dtype.kind in "fc"])


def _is_smooth_node(node: Expression) -> bool:
    match node:
        case Reduce(reduction):
            return reduction == "sum"
        case Call("power", (_, Constant(exponent))):
            return exponent.real >= 1
        case Call(function):
            return FUNCTIONS[function].is_smooth
    return True
