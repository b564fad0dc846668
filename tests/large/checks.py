"""What must hold of any answer: its entries, its memory, and the refusal of a limit."""

import gc
import itertools
import re

import numpy as np

from tests.large.oracle.estimates import NONE, NOT_FINITE, UNKNOWN, disagreements
from tests.support import peak_bytes

#: Python's own objects and NumPy's buffers, which a `memory_limit` does not cover.
_UNCOUNTED_BYTES = 400_000
#: Room for a good many temporary arrays of the result's size.
_BYTES_PER_ENTRY = 128


class Fault(Exception):
    """The package did something that the contract does not allow."""


def require(holds, complaint):
    if not holds:
        raise Fault(complaint)


def check_entries(what, actual, expected, dtype):
    """`expected` is an estimate. A `dtype` of None allows any."""
    require(actual.shape == expected.shape, f"{what} has the shape {actual.shape}, not {expected.shape}")
    own = actual.dtype.newbyteorder("=")
    require(dtype is None or own == dtype, f"{what} has the dtype {own}, not {dtype}")
    wrong = np.argwhere(disagreements(actual, expected))
    if len(wrong):
        place = tuple(wrong[0].tolist())
        right = f"{expected.value[place]} ± {expected.error[place]:.2g}"
        right = "NaN or an infinity" if expected.doubt[place] == NOT_FINITE else right
        count = f"{len(wrong)} of {actual.size} entries"
        raise Fault(f"{what} is wrong in {count}: {place} is {actual[place]}, not {right}")


def is_tight(expected):
    """Whether an error of 1% would show in most entries. A bound that is too wide lets everything pass."""
    is_certain = expected.doubt == NONE
    scale = np.mean(expected.magnitude[is_certain]) if is_certain.any() else 0
    is_narrow = expected.error <= 0.01 * np.maximum(expected.magnitude, scale)
    return bool(np.mean(is_narrow & (expected.doubt != UNKNOWN)) > 0.5)


def check_new_arrays(arrays, inputs, order):
    pairs = [*itertools.combinations(arrays, 2), *itertools.product(arrays, inputs)]
    require(not any(np.may_share_memory(*pair) for pair in pairs), "a result is not in memory of its own")
    require(all(each.ndim or isinstance(each, np.generic) for each in arrays), "a scalar is a 0-d array")
    require(not order or all(each.flags.c_contiguous for each in arrays), "a result is not in C order")


def allocation_of(array):
    """The bytes of an array's whole allocation, with any gaps between its entries."""
    while getattr(array, "base", None) is not None:
        array = array.base
    return np.asarray(array).tobytes()


def check_peak(function, limit, inputs):
    arrays = [each for each in inputs if isinstance(each, np.ndarray)]
    converted = sum(each.nbytes for each in arrays if not (each.dtype.isnative and each.flags.aligned))
    allowed, thresholds = limit + converted + _UNCOUNTED_BYTES, gc.get_threshold()
    if peak_bytes(function)[1] > allowed:
        # That may have been Python's own garbage, or one of its large tables growing. So look again,
        # and collect young objects often.
        gc.set_threshold(100, 10, 10**6)
        try:
            _, peak = peak_bytes(function)
        finally:
            gc.set_threshold(*thresholds)
        require(peak <= allowed, f"the call held {peak:,} bytes")


def limit_named_by(error, limit, entries):
    """A small limit may be refused, by an error that names a larger one.

    `entries` counts those of the result if the work is one statement. That can be done a few points at a
    time, so the memory that it needs must not grow with its inputs.
    """
    named = re.search(r"reach is ([\d,]+) bytes", str(error))
    require(limit is not None and named, f"a LimitError with no limit to blame: {error}")
    least = int(named[1].replace(",", ""))
    require(least > limit, f"the limit that is named is no larger than the one given: {error}")
    if entries is not None:
        enough = _UNCOUNTED_BYTES + _BYTES_PER_ENTRY * entries
        require(least <= enough, f"{enough:,} bytes should be enough: {error}")
    return least
