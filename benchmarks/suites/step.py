"""The four-tensor renormalisation step with every axis of length chi: its value, and with its gradient."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import opt_einsum

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Race
from benchmarks.peers import load_jax, load_torch

STEP = "M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]"
SUBSCRIPTS = "xazb,xcwb,wCyB,zAyB->aAcC"

#: By chi: the targets with matrix products alone, and with generated kernels too.
VALUE_TARGETS = {3: (1.0, 3.0), 16: (1.0, 1.2), 32: (1.15, 1.3)}
GRADIENT_TARGETS = {3: (1.0, 3.0), 16: (1.2, 1.5), 32: (1.4, 1.6)}


def cases(options: Namespace) -> Iterator[Race]:
    for kind, contestants, targets in (
        ("value", VALUE, VALUE_TARGETS),
        ("with gradient", WITH_GRADIENT, GRADIENT_TARGETS),
    ):
        for chi, (on_blas, final) in targets.items():
            columns = {"target on BLAS alone": on_blas, "final target": final}
            yield Race(f"chi={chi}, {kind}", partial(inputs, chi), contestants, columns)


def inputs(chi: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    shape = (chi,) * 4
    return {"T": random.standard_normal(shape) / chi, "cotangent": random.standard_normal(shape)}


def tensorcalc_value(T: np.ndarray, cotangent: np.ndarray) -> Call:
    return lambda: tc.contract(STEP, T=T)


def tensorcalc_gradient(T: np.ndarray, cotangent: np.ndarray) -> Call:
    return lambda: tc.value_and_grad(STEP, T=T, cotangent=cotangent)


def opt_einsum_value(T: np.ndarray, cotangent: np.ndarray) -> Call:
    expression = opt_einsum.contract_expression(SUBSCRIPTS, *[T.shape] * 4)
    return lambda: expression(T, T, T, T, backend="numpy")


def opt_einsum_gradient(T: np.ndarray, cotangent: np.ndarray) -> Call:
    expression = opt_einsum.contract_expression(SUBSCRIPTS, *[T.shape] * 4)
    return _through_autograd(partial(expression, backend="torch"), T, cotangent)


def torch_value(T: np.ndarray, cotangent: np.ndarray) -> Call:
    torch = load_torch()
    tensor = torch.from_numpy(T)
    return lambda: torch.einsum(SUBSCRIPTS, tensor, tensor, tensor, tensor)


def torch_gradient(T: np.ndarray, cotangent: np.ndarray) -> Call:
    return _through_autograd(partial(load_torch().einsum, SUBSCRIPTS), T, cotangent)


def _through_autograd(product: Callable[..., Any], T: np.ndarray, cotangent: np.ndarray) -> Call:
    torch = load_torch()
    tensor, seed = torch.from_numpy(T).requires_grad_(), torch.from_numpy(cotangent)

    def call() -> tuple[Any, Any]:
        value = product(tensor, tensor, tensor, tensor)
        return value, torch.autograd.grad(value, tensor, seed)

    return call


def jax_value(T: np.ndarray, cotangent: np.ndarray) -> Call:
    jax = load_jax()
    compiled = jax.jit(lambda T: jax.numpy.einsum(SUBSCRIPTS, T, T, T, T))
    tensor = jax.device_put(T)
    return lambda: compiled(tensor).block_until_ready()


def jax_gradient(T: np.ndarray, cotangent: np.ndarray) -> Call:
    jax = load_jax()

    @jax.jit
    def compiled(T: Any, cotangent: Any) -> tuple[Any, Any]:
        value, pullback = jax.vjp(lambda T: jax.numpy.einsum(SUBSCRIPTS, T, T, T, T), T)
        return value, pullback(cotangent)[0]

    tensor, seed = jax.device_put((T, cotangent))

    def call() -> tuple[Any, Any]:
        value, gradient = compiled(tensor, seed)
        # The methods cost less than jax.block_until_ready, which shows in the smallest case.
        return value.block_until_ready(), gradient.block_until_ready()

    return call


VALUE = (
    Contestant(OURS, tensorcalc_value, role="ours"),
    Contestant("opt_einsum", opt_einsum_value),
    Contestant("torch.einsum", torch_value, needs=["torch"]),
    Contestant("jax.jit", jax_value, needs=["jax"]),
)
WITH_GRADIENT = (
    Contestant(OURS, tensorcalc_gradient, role="ours"),
    Contestant("opt_einsum", opt_einsum_gradient, needs=["torch"]),
    Contestant("torch.einsum", torch_gradient, needs=["torch"]),
    Contestant("jax.jit", jax_gradient, needs=["jax"]),
)
