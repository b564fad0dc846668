"""Arrays of any library that follows the array API standard, by itself or through array-api-compat."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.interop.framework import Framework, refuse_numpy_target
from tensorcalc.interop.numpy_arrays import as_numpy
from tensorcalc.language.expressions import DType
from tensorcalc.runtime.library import Library
from tensorcalc.runtime.tape import Array

_STANDARD_DTYPES = [np.dtype(code) for code in "?bhiqBHIQefdFD"]


def library_of(value: Array) -> Library | None:
    """The namespace and the device of an array that is not NumPy's; None for any other value."""
    if isinstance(value, np.ndarray | np.generic) or type(value).__module__.partition(".")[0] == "sparse":
        return None
    try:
        import array_api_compat as compat
    except ImportError:
        if hasattr(value, "__array_namespace__"):
            return Library(value.__array_namespace__(), getattr(value, "device", None))
        if hasattr(value, "__cuda_array_interface__"):
            cause = f"a {type(value).__module__} array needs the package array-api-compat"
            raise InputError(cause, advice="Install tensorcalc with the extra array-api.") from None
        return None
    if not compat.is_array_api_obj(value):
        return None
    return Library(compat.array_namespace(value), compat.device(value))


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
        return self.library.xp.asarray(as_numpy(name, value), device=self.library.device)

    def dtype_of(self, name: str, array: Array) -> DType:
        xp = self.library.xp
        for dtype in _STANDARD_DTYPES:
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
