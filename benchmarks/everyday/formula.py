"""An everyday formula, with its inputs and its peers' code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

import tensorcalc as tc
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.sizes import scaled
from benchmarks.ways import Way


@dataclass(frozen=True)
class Everyday:
    name: str
    source: str
    #: From a random generator and the lengths to the inputs, in the order that the ways take them.
    draw: Callable[..., Arrays]
    #: The lengths that follow `--scale`.
    lengths: Mapping[str, int]
    torch: Sequence[Way]
    jax: Sequence[Way]
    dtype: str = "float64"
    #: Ways through a matrix product that can lose accuracy, for both libraries.
    shortcuts: Sequence[Way] = ()
    #: Further peers for the value, by the module that they need. These ways are given NumPy.
    others: Mapping[str, Sequence[Way]] = field(default_factory=dict)

    def inputs(self, scale: float, gradient: bool) -> Arrays:
        random = np.random.default_rng(0)
        drawn = self.draw(random, **{name: scaled(length, scale) for name, length in self.lengths.items()})
        arrays = {
            name: each.astype(self.dtype) if each.dtype.kind == "f" else each for name, each in drawn.items()
        }
        if not gradient:
            return arrays
        result = tc.contract(self.source, **arrays)
        real, imaginary = random.standard_normal((2, *result.shape))
        cotangent = real + 1j * imaginary if np.iscomplexobj(result) else real
        return arrays | {"cotangent": np.asarray(cotangent, result.dtype)}


def alike(
    name: str,
    source: str,
    draw: Callable[..., Arrays],
    lengths: Mapping[str, int],
    *ways: Way,
    dtype: str = "float64",
) -> Everyday:
    """A formula that is written in the same way in both libraries."""
    return Everyday(name, source, draw, lengths, torch=ways, jax=ways, dtype=dtype)


def complex_normal(random: np.random.Generator, **shapes: tuple[int, ...]) -> Arrays:
    real, imaginary = normal(random, **shapes), normal(random, **shapes)
    return {name: real[name] + 1j * imaginary[name] for name in shapes}
