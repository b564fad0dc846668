"""Arrays of any library that follows the array API standard, by itself or through array-api-compat."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.forks import LOADING
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.framework import Framework, refuse_numpy_target
from tensorcalc.frameworks.numpy import as_numpy
from tensorcalc.language.expressions import DType
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.arrays.library import Library

STANDARD_DTYPES = [np.dtype(code) for code in "?bhiqBHIQefdFD"]


def library_of(value: Array) -> Library | None:
    """The namespace and the device of an array that is not NumPy's; None for any other value."""
    if isinstance(value, np.ndarray | np.generic) or type(value).__module__.partition(".")[0] == "sparse":
        return None
    with LOADING:
        import array_api_compat as compat

    if not compat.is_array_api_obj(value):
        return None
    return on_its_device(Library(compat.array_namespace(value), compat.device(value)))


@lru_cache(maxsize=64)
def on_its_device(library: Library) -> Library:
    """The library, knowing which dtypes its device lacks."""
    if not hasattr(library.xp, "__array_namespace_info__"):
        return library
    present = library.xp.__array_namespace_info__().dtypes(device=library.device)
    return replace(library, lacks=frozenset({"float64", "complex128", "int64"}.difference(present)))


def in_available_type(array: Array, library: Library) -> Array:
    with np.errstate(over="ignore"):
        return array.astype(library.available(array.dtype), copy=False)


def narrowings(library: Library) -> list[tuple[DType, DType]]:
    """From double precision to single, if the device has no double."""
    return [pair for pair in transforms.TO_SINGLE if pair[0].name in library.lacks]


@dataclass(frozen=True)
class ArrayApi(Framework):
    def __str__(self) -> str:
        return (
            f"a {self.library.xp.__name__.removeprefix('array_api_compat.')} array on {self.library.device}"
        )

    def owns(self, value: object) -> bool:
        return library_of(value) is not None

    def adopt(self, name: str, value: object) -> Array:
        if self.owns(value):
            return value
        array = in_available_type(as_numpy(name, value), self.library)
        # A lazy library would otherwise read the caller's memory after the call.
        return self.library.xp.asarray(array, device=self.library.device, copy=True)

    def runner(self, job: Job, arrays: Sequence[Array]) -> Runner:
        return super().runner(transforms.in_dtypes(job, *narrowings(self.library)), arrays)

    def dtype_of(self, name: str, array: Array) -> DType:
        xp = self.library.xp
        for dtype in STANDARD_DTYPES:
            if hasattr(xp, dtype.name) and array.dtype == getattr(xp, dtype.name):
                return dtype
        raise InputError(f"{name} has the dtype {array.dtype}, which is not one of the array API standard's")

    def is_writable(self, name: str, value: object) -> bool:
        return self.owns(value) or refuse_numpy_target(name, value)

    def may_overlap(self, one: Array, two: Array) -> bool:
        return one is two

    def write(self, target: Array, new: Array) -> Array:
        # Some libraries' arrays are immutable, and then the new value is only returned.
        with suppress(TypeError):
            return super().write(target, new)
        return new
