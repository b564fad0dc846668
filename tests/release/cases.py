"""What a program to be recorded is made of, and the inputs that its names stand for by default."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    #: Text, or the arguments of `network`.
    source: str | tuple
    #: The inputs that differ from `INPUTS`.
    inputs: dict
    #: The dtype that the notation's rules give, where it is not the loop interpreter's 64 bits.
    dtype: str | None
    #: The result by NumPy, where the loop interpreter cannot give it.
    by_numpy: Callable | None
    #: The gradients of the result's sum, worked out on paper, at a point where finite differences fail.
    gradients: dict | None
    #: How often `derive` is applied in turn.
    derivatives: int


def case(source, *, dtype=None, by_numpy=None, gradients=None, derivatives=1, **inputs):
    return Case(source, arrays(inputs), dtype, by_numpy, gradients and arrays(gradients), derivatives)


def arrays(values):
    return {name: np.array(value) if isinstance(value, list) else value for name, value in values.items()}


def real(*shape, seed=0):
    """Hundredths between -1 and 1. No two have the same magnitude and none is 0, so there are no ties."""
    random = np.random.default_rng([seed, *shape])
    return random.choice(np.arange(5, 100), shape, replace=False) * random.choice([-1, 1], shape) / 100


def imaginary_too(*shape, seed=0):
    return real(*shape, seed=seed + 100) + 1j * real(*shape, seed=seed + 200)


INPUTS = arrays(
    {
        "a": 1.5,
        "c": 1,
        "n": 3,
        "r": 1,
        "x": [0.62, -0.35, 0.18],
        "u": [-0.47, 0.81, 0.29],
        "p": [0.23, 0.71, 0.44],
        "v": real(2),
        "w": real(2, seed=1),
        "f": real(6),
        "A": real(2, 3),
        "B": real(3, 2),
        "C": real(2, 2),
        "E": real(2, 3, seed=1),
        "M": real(3, 3),
        "T": real(2, 3, 2),
        "F": real(2, 2, 2, 2),
        "z": imaginary_too(3),
        "q": imaginary_too(3, seed=1),
        "Z": imaginary_too(2, 3),
        "H": imaginary_too(3, 3),
        "I": [2, 0, 2],
        "J": [1, 1, 0],
        "K": [[0, 2], [1, 0]],
        "g": [7, -3, 4],
        "m": [True, False, True],
        "o": [True, True, False],
        "P": [[True, False, False], [True, True, True]],
    }
)
