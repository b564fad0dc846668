"""Every way that an entrywise formula can run. Each takes a text and vectors, and returns NumPy's arrays."""

import dask.array
import jax
import numpy as np
import torch

import tensorcalc as tc
from tensorcalc.planning.costs import LEAST_COMPILED_POINTS
from tests.fuzz.executors import patched
from tests.support import as_tuple, from_strict, to_strict


def _length(inputs):
    return len(next(iter(inputs.values())))


def kernel(text, **inputs):
    length = _length(inputs)
    longer = {name: np.resize(each, max(length, LEAST_COMPILED_POINTS)) for name, each in inputs.items()}
    return [result[:length] for result in as_tuple(tc.contract(text, **longer))]


def small(text, **inputs):
    step = LEAST_COMPILED_POINTS // 2
    pieces = [
        as_tuple(tc.contract(text, **{name: each[start : start + step] for name, each in inputs.items()}))
        for start in range(0, _length(inputs), step)
    ]
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def array_api(text, **inputs):
    return list(as_tuple(from_strict(tc.contract(text, **to_strict(inputs)))))


def torch_operations(text, **inputs):
    with patched(frameworks__torch__running__has_memory=lambda tensor: False):
        results = tc.contract(text, **{name: torch.tensor(each) for name, each in inputs.items()})
    return [result.numpy() for result in as_tuple(results)]


def jax_compiled(text, **inputs):
    with jax.enable_x64():
        return list(map(np.asarray, as_tuple(jax.jit(lambda inputs: tc.contract(text, **inputs))(inputs))))


def dask_blocks(text, **inputs):
    chunked = {name: dask.array.from_array(each, len(each) // 2 + 1) for name, each in inputs.items()}
    return list(dask.compute(*as_tuple(tc.contract(text, **chunked)), scheduler="synchronous"))


ROUTES = [kernel, small, array_api, torch_operations, jax_compiled]


def evaluate(route, name, *arguments):
    inputs = dict(zip("xy", arguments, strict=False))
    return route(f"r[i] := {name}({', '.join(f'{each}[i]' for each in inputs)})", **inputs)[0]
