"""Fits values to JAX's types, which have 32 bits at most unless x64 is switched on."""

from __future__ import annotations

import jax
import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.language.expressions import DType
from tensorcalc.planning.target import Array


def canonical(dtype: DType) -> DType:
    own: DType = jax.dtypes.canonicalize_dtype(dtype)
    return own


def fitted(what: str, array: Array, dtype: DType) -> Array:
    """A NumPy array in JAX's version of `dtype`. An integer that would wrap is refused."""
    own = canonical(dtype)
    if array.dtype == own:
        return array
    if own.kind in "iu" and own.itemsize < array.dtype.itemsize:
        wide, narrow = np.iinfo(array.dtype), np.iinfo(own)
        # The extremes are the identities of max and min, and stay so.
        array = np.where(array == wide.min, narrow.min, np.where(array == wide.max, narrow.max, array))
        if (outside := array[(array < narrow.min) | (array > narrow.max)]).size:
            raise does_not_fit(what, own, outside[0])
    with np.errstate(over="ignore"):
        return array.astype(own)


def does_not_fit(what: str, dtype: DType, value: Array) -> InputError:
    cause = f"{what} holds {value}, which does not fit JAX's {dtype}"
    return InputError(cause, advice="Use floats, or switch on jax_enable_x64.")
