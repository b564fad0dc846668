"""What a call asks of the library that its arrays belong to. The base class is NumPy."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorcalc import pipeline
from tensorcalc.errors import InputError
from tensorcalc.frameworks.numpy import as_numpy, check_writable
from tensorcalc.language.expressions import DType, Number
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array, Runner, Target
from tensorcalc.targets.arrays.library import NUMPY, Library
from tensorcalc.targets.cpu.target import CPU

_PYTHON_SCALARS = (bool, int, float, complex)
#: For the array types whose calls are remembered as NumPy's are: what tells two calls apart, or None.
KEYS: dict[type, Callable[[Array], Hashable]] = {}


@dataclass(frozen=True)
class Framework:
    """One library and device. Two are equal if their arrays can meet in a call."""

    library: Library = NUMPY
    #: Whether `runner` takes jobs whose lengths are formulas in the current sizes.
    takes_formulas: ClassVar[bool] = True

    @property
    def target(self) -> Target:
        """What runs the plans."""
        return CPU if self.library.is_local else self.library

    def __str__(self) -> str:
        return "a NumPy array"

    def joined(self, other: Framework) -> Framework | None:
        """The framework of a call with arrays of both; None if there is none."""
        return self if other == self else None

    def adopt(self, name: str, value: object) -> Array:
        """One of the framework's arrays, or anything that NumPy takes, as an array to run on."""
        return as_numpy(name, value)

    def shape(self, array: Array) -> tuple[int, ...]:
        """Of a length that the library leaves open while it traces, the value in its example."""
        return tuple(array.shape)

    def dtype_of(self, name: str, array: Array) -> DType:
        dtype: DType = array.dtype
        return dtype

    def is_weak(self, value: object) -> bool:
        """Whether the value, as it was passed, yields to other types as a Python number does."""
        return type(value) in _PYTHON_SCALARS

    def number(self, name: str, array: Array, dtype: DType) -> Number:
        """The value of a scalar that has to be known before the run."""
        value: Number = {"f": float, "c": complex, "b": bool}.get(dtype.kind, int)(array)
        return value

    def cast(self, array: Array, dtype: DType) -> Array:
        with np.errstate(all="ignore"):
            return self.library.cast(dtype)(array)

    def real(self, array: Array) -> Array:
        return self.library.xp.real(array)

    def runner(self, job: Job, arrays: Sequence[Array]) -> Runner:
        """What runs `job` on these arrays, in such a way that the framework can differentiate it."""
        return pipeline.runner_for(job, arrays, self.target)

    def own_copy(self, array: Array) -> Array:
        """For a constant: what no later change to `array` reaches, and no gradient flows through."""
        return array.copy("K") if isinstance(array, np.ndarray) else self.library.copy(array)

    def in_local_memory(self, arrays: Sequence[Array]) -> Sequence[Array] | None:
        """NumPy's views of the arrays, if a call on them runs at once, on our kernels."""
        return arrays if self is PLAIN else None

    def from_local_memory(self, array: Array) -> Array:
        return array

    def before_update(self, array: Array) -> Array:
        """What to read in place of an array that the call will then write to."""
        return array

    def is_writable(self, name: str, value: object) -> bool:
        """Whether to write an update into `value`, or only return it. Raises if neither would be right."""
        return check_writable(name, value)

    def may_overlap(self, one: Array, two: Array) -> bool:
        return one is two or (isinstance(one, np.ndarray) and np.shares_memory(one, two))

    def write(self, target: Array, new: Array) -> Array:
        """The array that now holds `new`: `target`, unless that is immutable."""
        target[...] = new
        return target


def refuse_numpy_target(name: str, value: object) -> bool:
    """`Framework.is_writable` for a value that is not the framework's own."""
    if check_writable(name, value):
        raise InputError(f"{name} is a NumPy array, and cannot be updated from another library's arrays")
    return False


PLAIN = Framework()
