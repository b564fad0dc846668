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


def _traced(name: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if not _has_tensor([inputs, keywords]):
        return _beside_the_graph(name, inputs, keywords)
    source, *given = inputs
    if isinstance(source, Program) and isinstance(fixed := source._parsed, Fixed):
        free = [each for each in fixed.source.inputs if each not in fixed.copies]
        wrt = keywords.get("wrt")
        named = [
            *keywords,
            *([wrt] if isinstance(wrt, str) else wrt or ()),
            *(keywords.get("tangents") or ()),
        ]
        named += given[0] if given and isinstance(given[0], dict) else []
        is_misused = len(given) > len(free) or any([each in fixed.copies for each in named])
        is_misused = is_misused or any([each in keywords for each in free[: len(given)]])
        if is_misused or not fixed.is_traceable or (wrt is None and name not in ("contract", "jvp")):
            return _beside_the_graph(name, inputs, keywords)
        if not (given and isinstance(given[0], dict)):
            given, keywords = [], {**dict(zip(free[: len(given)], given, strict=True)), **keywords}
        keywords = {**keywords, **fixed.copies}
    result = _node(
        name, source._parsed.written if isinstance(source, Program) else source, *given, **keywords
    )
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
