"""Turn code written for an array library into the call that is timed.

A *way* is a function of a library (`numpy`, `jax.numpy` or `torch`) and of a race's arrays. Which way of
writing a formula is fastest depends on the machine, so a library may be given several, and races with its
best. With `gradient`, a call returns the sum of the result's squares and its gradient to each float input.
With a `cotangent`, it returns the result itself, and the gradients that the cotangent gives.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import Call
from benchmarks.harness import fastest
from benchmarks.peers import load_jax, load_torch, load_torch_compiler

Way = Callable[..., Any]


def with_numpy(ways: Sequence[Way], /, **arrays: np.ndarray) -> Call:
    return fastest([partial(way, np, *arrays.values()) for way in ways])


def with_jax(ways: Sequence[Way], /, *, gradient: bool = False, **arrays: np.ndarray) -> Call:
    jax = load_jax()
    tensors = jax.device_put(list(arrays.values()))
    floats = [place for place, array in enumerate(arrays.values()) if array.dtype.kind == "f"]

    def value(way: Way) -> Call:
        compiled = jax.jit(partial(way, jax.numpy))
        return lambda: compiled(*tensors).block_until_ready()

    def value_and_gradients(way: Way) -> Call:
        compiled = jax.jit(jax.value_and_grad(partial(_sum_of_squares(way), jax.numpy), floats))

        def call() -> tuple[Any, Any]:
            loss, gradients = compiled(*tensors)
            # The methods cost less than jax.block_until_ready, which shows in small cases.
            return loss.block_until_ready(), [each.block_until_ready() for each in gradients]

        return call

    return fastest([(value_and_gradients if gradient else value)(way) for way in ways])


def with_torch(
    ways: Sequence[Way], /, *, gradient: bool = False, compiled: bool = False, **arrays: np.ndarray
) -> Call:
    torch = load_torch()
    tensors = [torch.from_numpy(array) for array in arrays.values()]
    functions = [_sum_of_squares(way) for way in ways] if gradient else ways
    if compiled:
        functions = list(map(load_torch_compiler(), functions))
    calls = [partial(function, torch, *tensors) for function in functions]
    if not gradient:
        return fastest(calls)
    floats = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]

    def value_and_gradients(forward: Call) -> tuple[Any, Any]:
        loss = forward()
        return loss, torch.autograd.grad(loss, floats)

    return fastest([partial(value_and_gradients, forward) for forward in calls])


def with_jax_pullback(
    ways: Sequence[Way], /, *, cotangent: np.ndarray, wrt: Sequence[str] = (), **arrays: np.ndarray
) -> Call:
    jax = load_jax()
    floats = wrt or [name for name, array in arrays.items() if array.dtype.kind in "fc"]
    tensors, seed = jax.device_put((arrays, cotangent))

    def both(way: Way, tensors: dict[str, Any], seed: Any) -> tuple[Any, list[Any]]:
        def forward(*variables: Any) -> Any:
            given = tensors | dict(zip(floats, variables, strict=True))
            return way(jax.numpy, *[given[name] for name in arrays])

        result, pullback = jax.vjp(forward, *[tensors[name] for name in floats])
        # JAX's complex gradients are the conjugates of ours and PyTorch's.
        return result, [each.conj() for each in pullback(seed.conj())]

    def call(compiled: Callable[..., Any]) -> tuple[Any, list[Any]]:
        result, gradients = compiled(tensors, seed)
        return result.block_until_ready(), [each.block_until_ready() for each in gradients]

    return fastest([partial(call, jax.jit(partial(both, way))) for way in ways])


def with_torch_pullback(ways: Sequence[Way], /, *, cotangent: np.ndarray, **arrays: np.ndarray) -> Call:
    torch = load_torch()
    tensors, seed = [torch.from_numpy(array) for array in arrays.values()], torch.from_numpy(cotangent)
    floats = [each.requires_grad_() for each in tensors if each.is_floating_point() or each.is_complex()]

    def call(way: Way) -> tuple[Any, Any]:
        result = way(torch, *tensors)
        return result, torch.autograd.grad(result, floats, seed)

    return fastest([partial(call, way) for way in ways])


def _sum_of_squares(way: Way) -> Way:
    return lambda library, *arrays: (way(library, *arrays) ** 2).sum()
