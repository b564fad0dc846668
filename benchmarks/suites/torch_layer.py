"""The Gaussian kernel sum on PyTorch's tensors, forward and `.backward()`, against torch.compile."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Race
from benchmarks.formulas.tuned import KERNEL_SUM
from benchmarks.harness import fastest
from benchmarks.peers import load_torch, load_torch_compiler

TARGET = 3.0


def _training_step(layer: Callable[..., Any], arrays: dict[str, np.ndarray]) -> Call:
    tensors = [load_torch().from_numpy(array).requires_grad_() for array in arrays.values()]

    def step() -> tuple[Any, list[Any]]:
        for tensor in tensors:
            tensor.grad = None
        loss = (layer(*tensors) ** 2).sum()
        loss.backward()
        return loss, [tensor.grad for tensor in tensors]

    return step


def _with_tensorcalc(**arrays: np.ndarray) -> Call:
    return _training_step(tc.compile(KERNEL_SUM.source), arrays)


def _with_compiler(**arrays: np.ndarray) -> Call:
    compiler = load_torch_compiler()
    return fastest([_training_step(partial(compiler(way), load_torch()), arrays) for way in KERNEL_SUM.torch])


def cases(options: Namespace) -> Iterator[Race]:
    contestants = [
        Contestant(OURS, _with_tensorcalc, needs=["torch"], role="ours"),
        Contestant("torch.compile", _with_compiler, needs=["torch"]),
    ]
    for dtype in ("float64", "float32"):
        inputs = partial(KERNEL_SUM.inputs, dtype, options.scale)
        yield Race(f"kernel sum, {dtype}", inputs, contestants, {"target": TARGET})
