"""A formula, its inputs, and the calls of tensorcalc that compute it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

import tensorcalc as tc
from benchmarks.cases import Call
from benchmarks.sizes import scaled
from benchmarks.ways import Way

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Formula:
    name: str
    source: str
    #: The result with its indices, as a further statement would read it.
    result: str
    #: From a random generator and the lengths to the inputs, in order of first appearance.
    draw: Callable[..., Arrays]
    #: The lengths that follow `--scale`.
    lengths: Mapping[str, int]
    numpy: Sequence[Way] = ()
    jax: Sequence[Way] = ()
    torch: Sequence[Way] = ()
    #: Ways through a matrix product that can lose accuracy, for any of the three libraries.
    shortcuts: Sequence[Way] = ()

    def inputs(self, dtype: str, scale: float) -> Arrays:
        lengths = {name: scaled(length, scale) for name, length in self.lengths.items()}
        drawn = self.draw(np.random.default_rng(0), **lengths)
        return {name: each.astype(dtype) if each.dtype.kind == "f" else each for name, each in drawn.items()}

    def with_tensorcalc(self, gradient: bool, /, **arrays: np.ndarray) -> Call:
        source = f"{self.source}; loss := {self.result}^2" if gradient else self.source
        run = tc.value_and_grad if gradient else tc.contract
        return lambda: run(source, **arrays)


def normal(random: np.random.Generator, **shapes: tuple[int, ...]) -> Arrays:
    return {name: random.standard_normal(shape) for name, shape in shapes.items()}


def in_blocks(way: Way, rows: int, split: Sequence[int] = (0,)) -> Way:
    """Compute `rows` rows at a time, cutting the inputs at the places `split`.

    NumPy fuses nothing, so this is how its users keep the temporaries in the cache.
    """

    def blocked(library: ModuleType, *arrays: np.ndarray) -> np.ndarray:
        def block(start: int) -> list[np.ndarray]:
            return [each[start : start + rows] if n in split else each for n, each in enumerate(arrays)]

        starts = range(0, len(arrays[split[0]]), rows)
        return np.concatenate([way(library, *block(start)) for start in starts])

    return blocked
