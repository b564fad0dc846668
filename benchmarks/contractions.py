"""Products of two tensors, `A` and `B`, whose results every contestant must deliver in C order."""

from collections.abc import Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant
from benchmarks.peers import load_pytblis
from benchmarks.ways import Way, with_jax, with_numpy, with_torch


def index_lists(subscripts: str) -> list[str]:
    """The indices of each operand, then those of the result."""
    return subscripts.replace("->", ",").split(",")


def operands(subscripts: str, lengths: Mapping[str, int], dtype: str) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)

    def draw(indices: str) -> np.ndarray:
        shape = [lengths[index] for index in indices]
        values = random.standard_normal(shape)
        if np.dtype(dtype).kind == "c":
            values = values + 1j * random.standard_normal(shape)
        return values.astype(dtype, copy=False)

    left, right, _ = index_lists(subscripts)
    return {"A": draw(left), "B": draw(right)}


def contestants(subscripts: str, other_ways: Sequence[Way] = ()) -> list[Contestant]:
    """Each array library races with the fastest of its `einsum` and the other ways."""

    def einsum(library: ModuleType, A: Any, B: Any) -> Any:
        # Only with `optimize` does NumPy use BLAS, by the same steps as `tensordot`.
        return (
            np.einsum(subscripts, A, B, optimize=True) if library is np else library.einsum(subscripts, A, B)
        )

    ways = [einsum, *other_ways]
    in_c_order = [partial(_in_c_order, way) for way in ways]
    return [
        Contestant(OURS, partial(_with_tensorcalc, subscripts), role="ours"),
        Contestant("numpy", partial(with_numpy, in_c_order)),
        Contestant("torch", partial(with_torch, in_c_order), needs=["torch"]),
        # JAX returns C order by itself.
        Contestant("jax.jit", partial(with_jax, ways), needs=["jax"]),
        Contestant("pytblis", partial(_with_pytblis, subscripts), needs=["pytblis"]),
    ]


def _in_c_order(way: Way, library: ModuleType, A: Any, B: Any) -> Any:
    result = way(library, A, B)
    return np.ascontiguousarray(result) if library is np else result.contiguous()


def _with_tensorcalc(subscripts: str, A: np.ndarray, B: np.ndarray) -> Call:
    return lambda: tc.contract(subscripts, A, B, order="C")


def _with_pytblis(subscripts: str, A: np.ndarray, B: np.ndarray) -> Call:
    contract = load_pytblis().contract
    left, right, result = index_lists(subscripts)
    lengths = dict(zip(left + right, A.shape + B.shape, strict=True))
    shape = [lengths[index] for index in result]
    return lambda: contract(subscripts, A, B, out=np.empty(shape, A.dtype))
