"""A recurrence, and its races against `lax.scan`, PyTorch's built-in and Numba."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Group, Race
from benchmarks.formulas.formula import Arrays
from benchmarks.formulas.races import VALUE_FLOOR
from benchmarks.harness import fastest
from benchmarks.peers import load_jax
from benchmarks.sizes import scaled
from benchmarks.ways import Way, with_jax, with_jax_pullback, with_torch, with_torch_pullback


@dataclass(frozen=True)
class Recurrence:
    name: str
    source: str
    #: From a random generator and the lengths to the inputs, in the order that the ways take them.
    draw: Callable[..., Arrays]
    lengths: Mapping[str, int]
    jax: Sequence[Way]
    #: The names of its Numba functions.
    numba: Sequence[str]
    torch: Sequence[Way] = ()
    dtype: str = "float64"
    #: The inputs to differentiate to; by default, all that hold floats.
    wrt: Sequence[str] = ()
    goals: Sequence[str] = ("value", "with gradient")

    def inputs(self, scale: float, gradient: bool) -> Arrays:
        random = np.random.default_rng(0)
        drawn = self.draw(random, **{name: scaled(length, scale) for name, length in self.lengths.items()})
        arrays = {
            name: each.astype(self.dtype) if each.dtype.kind == "f" else each for name, each in drawn.items()
        }
        if not gradient:
            return arrays
        result = tc.contract(self.source, **arrays)
        return arrays | {"cotangent": np.asarray(random.standard_normal(result.shape), result.dtype)}


def races(recurrences: Sequence[Recurrence], numba_module: str, scale: float) -> Iterator[Race]:
    for group in (Group("value", 2.0), Group("with gradient", 3.0)):
        for each in [each for each in recurrences if group.name in each.goals]:
            gradient = group.name != "value"
            torch, jax = (with_torch_pullback, with_jax_pullback) if gradient else (with_torch, with_jax)
            contestants = [
                Contestant(OURS, partial(_with_tensorcalc, each), role="ours"),
                Contestant("lax.scan", partial(_to_some, each.wrt, jax, each.jax), ["jax"]),
            ]
            if each.torch:
                contestants.append(Contestant("torch", partial(torch, each.torch), ["torch"]))
            if not gradient:
                contestants.append(
                    Contestant("numba", partial(_with_numba, numba_module, each.numba), ["numba"])
                )
            inputs = partial(each.inputs, scale, gradient)
            yield Race(f"{each.name}, {group.name}", inputs, contestants, {"floor": VALUE_FLOOR}, group)


def scan(step: Callable[..., Any], first: Any, items: Any = None, **options: Any) -> Any:
    return load_jax().lax.scan(step, first, items, **options)


def _with_tensorcalc(recurrence: Recurrence, /, **arrays: np.ndarray) -> Call:
    if "cotangent" not in arrays:
        return partial(tc.contract, recurrence.source, **arrays)
    floats = [name for name, array in arrays.items() if array.dtype.kind == "f" and name != "cotangent"]
    return partial(tc.value_and_grad, recurrence.source, **arrays, wrt=tuple(recurrence.wrt or floats))


def _to_some(
    wrt: Sequence[str], prepare: Callable[..., Call], ways: Sequence[Way], /, **arrays: np.ndarray
) -> Call:
    return prepare(ways, **arrays, **({"wrt": wrt} if wrt and "cotangent" in arrays else {}))


def _with_numba(module: str, names: Sequence[str], /, **arrays: np.ndarray) -> Call:
    return fastest([partial(getattr(import_module(module), name), *arrays.values()) for name in names])
