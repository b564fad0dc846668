"""Race formulas against NumPy, JAX, PyTorch's compiler and Numba."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.cases import OURS, Call, Contestant, Group, Race
from benchmarks.formulas.formula import Formula
from benchmarks.harness import Method
from benchmarks.ways import with_jax, with_numpy, with_torch

#: There are many races, and their means even out the noise of short turns.
BRIEF = Method(rounds=3, budget=0.9, pause=0.15)

VALUE_TARGET = 1.5
VALUE_FLOOR = 0.9
#: Exact differences may cost something against a shortcut.
SHORTCUT_FLOOR = 0.7
GRADIENT_TARGET = 4.0


def races(formulas: Sequence[Formula], numba_module: str, dtype: str, scale: float) -> Iterator[Race]:
    """`numba_module` has a function for each formula, of the same name but with underscores for hyphens."""
    for kind, gradient in (("value", False), ("with gradient", True)):
        group = Group(f"{dtype}, {kind}", GRADIENT_TARGET if gradient else VALUE_TARGET)
        for formula in formulas:
            targets = {} if gradient else {"floor": SHORTCUT_FLOOR if formula.shortcuts else VALUE_FLOOR}
            contestants = _contestants(formula, numba_module, gradient) + _shortcuts(formula, gradient)
            inputs = partial(formula.inputs, dtype, scale)
            yield Race(f"{formula.name}, {group.name}", inputs, contestants, targets, group)


def _contestants(formula: Formula, numba_module: str, gradient: bool) -> list[Contestant]:
    with_compiler = partial(with_torch, formula.torch, gradient=gradient, compiled=True)
    differentiating = [
        Contestant(OURS, partial(formula.with_tensorcalc, gradient), role="ours"),
        Contestant("jax.jit", partial(with_jax, formula.jax, gradient=gradient), needs=["jax"]),
        Contestant("torch.compile", with_compiler, needs=["torch"]),
    ]
    if gradient:
        return differentiating
    return [
        *differentiating,
        Contestant("numpy", partial(with_numpy, formula.numpy)),
        Contestant("numba", partial(_with_numba, numba_module, formula.name), needs=["numba"]),
    ]


def _shortcuts(formula: Formula, gradient: bool) -> list[Contestant]:
    if not (ways := formula.shortcuts):
        return []
    with_compiler = partial(with_torch, ways, gradient=gradient, compiled=True)
    differentiating = [
        Contestant("jax.jit, matmul", partial(with_jax, ways, gradient=gradient), ["jax"], exact=False),
        Contestant("torch.compile, matmul", with_compiler, ["torch"], exact=False),
    ]
    if gradient:
        return differentiating
    return [*differentiating, Contestant("numpy, matmul", partial(with_numpy, ways), exact=False)]


def _with_numba(module: str, name: str, /, **arrays: np.ndarray) -> Call:
    return partial(getattr(import_module(module), name.replace("-", "_")), *arrays.values())
