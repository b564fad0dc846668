"""Takes in whatever the caller passes as a NumPy array."""

from __future__ import annotations

import numpy as np

from tensorcalc.binding.promotion import nearest_float
from tensorcalc.errors import InputError, callers_code
from tensorcalc.planning.target import Array
from tensorcalc.targets.cpu.target import is_addressable


def as_numpy(name: str, value: object) -> Array:
    """`value` as a plain array of numbers, without a copy where that is possible."""
    if type(value) is int and not -(2**63) <= value < 2**64:
        value = nearest_float(value)
    if type(value) is not np.ndarray:
        _refuse_special_arrays(name, [value, *(value if isinstance(value, list | tuple) else ())])
    try:
        with callers_code():
            array = np.asanyarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        if isinstance(value, list | tuple) and isinstance(error, ValueError):
            raise InputError(f"{name} is ragged: its rows differ in length") from None
        raise InputError(f"{name} is not an array: {error}") from None
    if type(value) is not np.ndarray:
        _refuse_special_arrays(name, [array, *_nested_rows(value, array.ndim)])
        array = np.asarray(array)
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, but {_contents(value, array)}")
    return array if is_addressable(array) else array.astype(array.dtype.newbyteorder("="))


def _nested_rows(value: object, axes: int) -> list[object]:
    """What nested lists hold, down to their rows."""
    found, level = [], [value]
    for _ in range(axes - 1):
        level = [item for each in level if isinstance(each, list | tuple) for item in each]
        found += level
    return found


def _refuse_special_arrays(name: str, values: list[object]) -> None:
    """These convert to a plain array without complaint, but not to the one that they stand for."""
    modules = [each.__module__ for kind in set(map(type, values)) for each in kind.__mro__]
    if any(module.startswith("numpy.ma") and not module.startswith("numpy.matrix") for module in modules):
        raise InputError(
            f"{name} is a masked array", advice=f"Say what the masked entries are: {name}.filled(0)."
        )
    if any(module.startswith(("scipy.sparse", "sparse.")) for module in modules):
        advice = "Make it dense. Only SciPy's and PyTorch's may be sparse: as inputs, and in their patterns."
        raise InputError(f"{name} is a sparse array", advice=advice)


def _contents(value: object, array: Array) -> str:
    if not array.ndim and not isinstance(value, np.ndarray):
        return f"it is {'None' if value is None else 'a ' + type(value).__name__}"
    kinds = {"O": "Python objects", "U": "strings", "S": "strings", "T": "strings"}
    return f"it holds {kinds.get(array.dtype.kind, array.dtype)}"


def check_writable(name: str, value: object) -> bool:
    """Whether `value` is an array to write into. For a list or a scalar, the new value is only returned."""
    if not isinstance(value, np.ndarray):
        if hasattr(value, "__array__") and not isinstance(value, np.generic):
            cause = f"{name} is updated, but a {type(value).__name__} cannot be written to"
            raise InputError(cause, advice="Pass a NumPy array, or make a new array with :=.")
        return False
    if not value.flags.writeable:
        raise InputError(
            f"{name} is updated, but it is read-only", advice="Pass a copy, or make a new array with :=."
        )
    refuse_broadcast(name, value.shape, value.strides)
    return True


def refuse_broadcast(name: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
    if all(shape) and any(step == 0 and length > 1 for step, length in zip(strides, shape, strict=True)):
        raise InputError(
            f"{name} is updated, but it is broadcast: its entries share memory", advice="Pass a copy."
        )
