"""Arrays of Python objects, which only NumPy can multiply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import einsum  # bound now, since a caller may put ours in its place

from tensorcalc.errors import InputError, callers_code
from tensorcalc.interface.einsum.errors import InputTypeError
from tensorcalc.planning.paths import Optimize
from tensorcalc.planning.target import Array


def as_objects(operand: Any, refusal: InputError) -> Array:
    """An operand that was refused as an array of numbers, if it is an array of objects."""
    try:
        array = np.asanyarray(operand)
    except (ValueError, TypeError, RuntimeError):
        raise refusal from None
    # A sparse array would become a single object.
    if np.ma.isMaskedArray(array) or array.shape != getattr(operand, "shape", array.shape):
        raise refusal
    if array.dtype.kind != "O" or operand is None:
        raise refusal if array.dtype.kind in "biufc" else InputTypeError(str(refusal))
    return np.asarray(array)


def object_product(
    text: str, operands: Sequence[Array], out: Array, order: Any, optimize: Optimize | bool
) -> Any:
    """What NumPy gives, in memory of its own. An error of the objects' arithmetic passes unchanged."""
    search: Any = optimize if optimize in (False, "optimal") else True
    if isinstance(optimize, tuple):
        search = ["einsum_path", *optimize]
    scratch = None if out is None else np.zeros(out.shape, object)
    with callers_code():
        result = einsum(text, *operands, out=scratch, dtype=object, order=order, optimize=search)
    return result.copy(order) if len(operands) == 1 and type(result) is np.ndarray else result
