"""Shows `torch.compile` a call as one node. It runs that on fake tensors, and so finds our operator.

A node takes only tensors and constants, and gives only tensors. So a program goes in as its text, and a
dict of gradients comes out as a tuple.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from tensorcalc.interface import functions
from tensorcalc.interface.constants import Fixed
from tensorcalc.interface.einsum.function import einsum
from tensorcalc.interface.program import Program, evaluated

_NAMES = ("contract", "contract_grad", "value_and_grad", "jvp", "jacobian", "hessian")
_FUNCTIONS = {"einsum": einsum, **{name: getattr(functions, name) for name in _NAMES}}
#: The keys of the dicts in the latest node's result. PyTorch compiles under a lock.
_keys: list[str] = []


def _without_dicts(result: Any) -> Any:
    if isinstance(result, dict):
        _keys[:] = result
        result = tuple(result.values())
    return tuple(map(_without_dicts, result)) if isinstance(result, tuple) else result


def _node(name: str, /, *inputs: Any, **keywords: Any) -> Any:
    return _without_dicts(_FUNCTIONS[name](*inputs, **keywords))


def _latest_keys() -> str:
    return " ".join(_keys)


torch.compiler.allow_in_graph(_node)
torch.compiler.assume_constant_result(_latest_keys)


def _has_tensor(value: Any) -> bool:
    if isinstance(value, (dict, tuple, list)):
        return any([_has_tensor(part) for part in (value.values() if isinstance(value, dict) else value)])
    return isinstance(value, torch.Tensor)


def _with_copies(name: str, fixed: Fixed, given: list[Any], keywords: dict[str, Any]) -> Any:
    """The arguments with the bound inputs among them. None: an eager call has to run or refuse it."""
    free = [each for each in fixed.source.inputs if each not in fixed.copies]
    is_mapping, wrt = given and isinstance(given[0], dict), keywords.get("wrt")
    varied = [wrt] if isinstance(wrt, str) else wrt or keywords.get("tangents") or ()
    names = [*fixed.copies, *keywords, *(given[0] if is_mapping else free[: len(given)])]
    if (
        len(given) > len(free)
        or len(set(names)) < len(names)
        or any([each in fixed.copies for each in varied])
    ):
        return None
    # The node would differentiate to the bound inputs too, if it were not told which to take.
    if not fixed.is_traceable or (wrt is None and name not in ("contract", "jvp")):
        return None
    if is_mapping:
        return given, {**keywords, **fixed.copies}
    return [], {**dict(zip(free[: len(given)], given, strict=True)), **keywords, **fixed.copies}


def _traced(name: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if not _has_tensor([inputs, keywords]):
        return _beside_the_graph(name, inputs, keywords)
    source, *given = inputs
    if isinstance(source, Program):
        if isinstance(source._parsed, Fixed):
            if (arguments := _with_copies(name, source._parsed, given, keywords)) is None:
                return _beside_the_graph(name, inputs, keywords)
            given, keywords = arguments
        source = source._parsed.written
    result = _node(name, source, *given, **keywords)
    if name in ("contract", "einsum", "jvp"):
        return result
    keys = _latest_keys().split()
    if name == "value_and_grad":
        return result[0], dict(zip(keys, result[1], strict=True))
    blocks = [dict(zip(keys, row, strict=True)) for row in result] if name == "hessian" else result
    return dict(zip(keys, blocks, strict=True))


_beside_the_graph = torch.compiler.disable(
    lambda name, inputs, keywords: _FUNCTIONS[name](*inputs, **keywords)
)


def _substitute(function: Callable[..., Any], name: str) -> None:
    torch.compiler.substitute_in_graph(function)(lambda *inputs, **keywords: _traced(name, inputs, keywords))


for _name, _function in _FUNCTIONS.items():
    _substitute(_function, _name)
torch.compiler.substitute_in_graph(evaluated)(
    lambda program, inputs, keywords: _traced("contract", (program, *inputs), keywords)
)
