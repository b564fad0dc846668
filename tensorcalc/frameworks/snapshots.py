"""Copies of the NumPy arrays that are passed beside a framework's own.

A backward pass or a compiled function reads its inputs after the call, when the caller may have changed them.
"""

from __future__ import annotations

from weakref import WeakValueDictionary

import numpy as np

from tensorcalc.planning.target import Array

#: The copies still in use. A loop that passes one matrix at each step should not keep a copy for each.
_copies: WeakValueDictionary[object, Array] = WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """The array's present values, in memory that nothing may write to."""
    # A broadcast axis is not written out, since it could be of any length.
    distinct = array[(*[slice(None) if stride else slice(1) for stride in array.strides], ...)]
    key = (distinct.ctypes.data, distinct.shape, distinct.strides, distinct.dtype)
    copy = _copies.get(key)
    if copy is None or not np.array_equal(_bits(copy), _bits(distinct)):
        copy = _copies[key] = distinct.copy("K")
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)


def _bits(array: Array) -> Array:
    """As numbers, -0.0 would equal 0.0, and NaN would not equal itself."""
    return array.view(f"{'u' if array.itemsize <= 8 else 'V'}{array.itemsize}")
