"""Stand-ins for `tc.contract` that do the jobs' contractions with another library, on NumPy's arrays."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import opt_einsum

from benchmarks.jobs import tebd
from benchmarks.peers import load_torch
from examples import dmrg

Contract = Callable[..., np.ndarray]

#: The product of `benchmarks.sweeps.changing_shapes`.
SMALL = "y[c,v,d] := L[a,w,b]*M[a,s,c]*W[w,s,t,v]*N[b,t,d]"

_TENSOR = re.compile(r"(conj\()?(\w+)\[([\w,]*)\]")


def _apply(dot: Callable, L: Any, x: Any, W: Any, R: Any) -> Any:
    once = dot(dot(L, x, 1), W, ([1, 2], [0, 3]))  # A t b u S
    return dot(dot(once, W, ([3, 1], [0, 3])), R, ([3, 1], [1, 2]))


def _grow_left(dot: Callable, L: Any, M: Any, W: Any) -> Any:
    ket = dot(dot(L, M, 1), W, ([1, 2], [0, 3]))  # A b v S
    return dot(M, ket, ([0, 1], [0, 3])).swapaxes(1, 2)


def _grow_right(dot: Callable, R: Any, M: Any, W: Any) -> Any:
    ket = dot(W, dot(M, R, ([2], [2])), ([1, 3], [3, 1]))  # w S a B
    return dot(M, ket, ([1, 2], [1, 3]))


def _gate(dot: Callable, M: Any, N: Any, G: Any) -> Any:
    return dot(dot(M, N, 1), G, ([1, 2], [2, 3])).swapaxes(1, 2).swapaxes(2, 3)


def _small(dot: Callable, L: Any, M: Any, W: Any, N: Any) -> Any:
    return dot(dot(dot(L, M, ([0], [0])), W, ([0, 2], [0, 1])), N, ([0, 2], [0, 1]))


#: Each product as calls of `tensordot`, in the order that a physicist would choose.
_BY_TENSORDOT = {
    dmrg.JOIN: lambda dot, M, N: dot(M, N, 1),
    dmrg.APPLY: _apply,
    dmrg.GROW_LEFT: _grow_left,
    dmrg.GROW_RIGHT: _grow_right,
    tebd.GATE: _gate,
    tebd.PROJECT: lambda dot, x, V: dot(x, V.conj(), ([2, 3], [1, 2])),
    tebd.DENSITY: lambda dot, M: dot(M, M.conj(), ([0, 2], [0, 2])),
    SMALL: _small,
}


def with_tensordot() -> Contract:
    return lambda source, **arrays: _BY_TENSORDOT[source](np.tensordot, **arrays)


def with_torch() -> Contract:
    """By `tensordot` too, since `torch.einsum` searches for an order at every call."""
    torch = load_torch()

    def contract(source: str, **arrays: np.ndarray) -> np.ndarray:
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return _BY_TENSORDOT[source](torch.tensordot, **tensors).numpy()

    return contract


def with_opt_einsum() -> Contract:
    """An expression is built once for each set of shapes."""
    expression = cache(opt_einsum.contract_expression)

    def contract(source: str, **arrays: np.ndarray) -> np.ndarray:
        subscripts, factors = _as_einsum(source)
        operands = [arrays[name].conj() if conjugated else arrays[name] for conjugated, name in factors]
        return expression(subscripts, *[each.shape for each in operands])(*operands)

    return contract


@cache
def _as_einsum(source: str) -> tuple[str, list[tuple[bool, str]]]:
    (_, _, result), *factors = _TENSOR.findall(source)
    terms = ",".join(indices.replace(",", "") for _, _, indices in factors)
    return f"{terms}->{result.replace(',', '')}", [(bool(conj), name) for conj, name, _ in factors]
