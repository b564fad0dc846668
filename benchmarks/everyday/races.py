"""Race everyday formulas against PyTorch and JAX: values, and with the gradient of a random cotangent."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Group, Race
from benchmarks.everyday.formula import Everyday
from benchmarks.formulas.races import SHORTCUT_FLOOR, VALUE_FLOOR
from benchmarks.ways import with_jax, with_jax_pullback, with_numpy, with_torch, with_torch_pullback

VALUE, WITH_GRADIENT = Group("value", 1.5), Group("with gradient", 2.0)


def races(formulas: Sequence[Everyday], scale: float) -> Iterator[Race]:
    for group, gradient in ((VALUE, False), (WITH_GRADIENT, True)):
        for formula in formulas:
            inputs = partial(formula.inputs, scale, gradient)
            floor = {"floor": SHORTCUT_FLOOR if formula.shortcuts else VALUE_FLOOR}
            yield Race(f"{formula.name}, {group.name}", inputs, _contestants(formula, gradient), floor, group)


def _contestants(formula: Everyday, gradient: bool) -> list[Contestant]:
    torch, jax = (with_torch_pullback, with_jax_pullback) if gradient else (with_torch, with_jax)
    contestants = [
        Contestant(OURS, partial(with_tensorcalc, formula.source), role="ours"),
        Contestant("torch", partial(torch, formula.torch), ["torch"]),
    ]
    if formula.jax:
        contestants.append(Contestant("jax.jit", partial(jax, formula.jax), ["jax"]))
    if formula.shortcuts:
        contestants += [
            Contestant("torch, matmul", partial(torch, formula.shortcuts), ["torch"], exact=False),
            Contestant("jax.jit, matmul", partial(jax, formula.shortcuts), ["jax"], exact=False),
        ]
    if not gradient:
        contestants += [
            Contestant(name, partial(with_numpy, ways), [name]) for name, ways in formula.others.items()
        ]
    return contestants


def with_tensorcalc(source: str, /, **arrays: np.ndarray) -> Call:
    if "cotangent" not in arrays:
        return partial(tc.contract, source, **arrays)
    floats = [name for name, array in arrays.items() if array.dtype.kind in "fc" and name != "cotangent"]
    return partial(tc.value_and_grad, source, **arrays, wrt=tuple(floats))
