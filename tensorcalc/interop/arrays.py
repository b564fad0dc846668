"""Takes in whatever the caller passes as an array."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tensorcalc.binding.promotion import nearest_float
from tensorcalc.errors import InputError
from tensorcalc.language.expressions import DType
from tensorcalc.runtime.library import NUMPY, Library
from tensorcalc.runtime.tape import Array

_STANDARD_DTYPES = [np.dtype(code) for code in "?bhiqBHIQefdFD"]


def is_foreign(value: object) -> bool:
    """Whether `value` is an array of a library other than NumPy that follows the array API standard."""
    return hasattr(value, "__array_namespace__") and not isinstance(value, np.ndarray | np.generic)


def library_of(values: Mapping[str, object]) -> Library:
    """The one library, other than NumPy, that the values come from."""
    found: dict[Library, str] = {}
    for name, value in values.items():
        if is_foreign(value):
            array: Array = value
            if not hasattr(array, "device"):
                raise InputError(f"{name} is a {type(value).__name__}, which has no values to compute with")
            found.setdefault(Library(array.__array_namespace__(), array.device), name)
    if len(found) > 1:
        places = " and ".join(
            f"{name} is a {each.xp.__name__} array on {each.device}" for each, name in found.items()
        )
        raise InputError(f"the inputs are in different libraries or on different devices: {places}")
    return next(iter(found), NUMPY)


def as_array(name: str, value: object, library: Library) -> Array:
    """`value` as an array of `library`, without a copy where that is possible."""
    if is_foreign(value):
        return value
    array = _as_numpy(name, value)
    return array if library is NUMPY else library.xp.asarray(array, device=library.device)


def dtype_of(name: str, array: Array, library: Library) -> DType:
    if library is NUMPY:
        dtype: DType = array.dtype
        return dtype
    for dtype in _STANDARD_DTYPES:
        if hasattr(library.xp, dtype.name) and array.dtype == getattr(library.xp, dtype.name):
            return dtype
    raise InputError(f"{name} has the dtype {array.dtype}, which is not one of the array API standard's")


def _as_numpy(name: str, value: object) -> Array:
    if type(value) is int and not -(2**63) <= value < 2**64:
        value = nearest_float(value)
    if type(value) is not np.ndarray:
        _refuse_special_arrays(name, value)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        ragged = isinstance(value, list | tuple)
        cause = (
            f"{name} is ragged: its rows differ in length" if ragged else f"{name} is not an array: {error}"
        )
        raise InputError(cause) from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, but {_contents(value, array)}")
    if array.dtype.isnative and not any([step % array.itemsize for step in array.strides]):
        return array
    return array.astype(array.dtype.newbyteorder("="))


def _refuse_special_arrays(name: str, value: object) -> None:
    """These convert to a plain array without complaint, but not to the one that they stand for."""
    kinds = {type(value), *map(type, value if isinstance(value, list | tuple) else ())}
    modules = [each.__module__ for kind in kinds for each in kind.__mro__]
    if any(module.startswith("numpy.ma") and not module.startswith("numpy.matrix") for module in modules):
        raise InputError(
            f"{name} is a masked array", advice=f"Say what the masked entries are: {name}.filled(0)."
        )
    if any(module.startswith("scipy.sparse") for module in modules):
        raise InputError(f"{name} is a sparse array", advice=f"Make it dense first: {name}.toarray().")


def _contents(value: object, array: Array) -> str:
    if not array.ndim and not isinstance(value, np.ndarray):
        return f"it is {'None' if value is None else 'a ' + type(value).__name__}"
    kinds = {"O": "Python objects", "U": "strings", "S": "strings", "T": "strings"}
    return f"it holds {kinds.get(array.dtype.kind, array.dtype)}"
