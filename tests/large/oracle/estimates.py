"""Arrays that carry how far a correct implementation may be from them, and their arithmetic.

Every operation takes the dtype that the package has to compute it in, and adds that dtype's rounding.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

#: What is known of an entry. In sums and products, the highest of the operands' doubts carries over.
#: NONE: it is `value`, finite or infinite. NOT_FINITE: NaN or an infinity, by the order of the operations.
#: NAN: NaN in any order. UNKNOWN: the contract does not say, as after an overflow.
NONE, NOT_FINITE, NAN, UNKNOWN = np.arange(4, dtype=np.int8)

#: Single-precision sums must be blocked, so their bound stops growing at this many terms.
_BLOCK = 64
#: The rounding errors allowed to a function such as exp.
_FUNCTION_ROUNDINGS = 4


@dataclass(frozen=True)
class Estimate:
    value: np.ndarray
    #: What `value` would be if no terms cancelled. Reordering rounds in proportion to this.
    size: np.ndarray
    error: np.ndarray
    doubt: np.ndarray
    #: An infinity may be multiplied into each term of a sum, and so give NaN.
    is_sum: bool = False
    #: Zeros that may stay zero when they meet NaN: those round a diagonal, and those in derivatives.
    has_firm_zeros: bool = False

    @property
    def shape(self):
        return self.value.shape

    @functools.cached_property
    def is_finite(self):
        return bool(np.isfinite(self.value).all())

    @functools.cached_property
    def is_whole(self):
        """Sums and products of small whole numbers are exact, so that they can tie."""
        if self.value.dtype.kind == "c" or self.error.any():
            return False
        return bool((self.size == np.round(self.size)).all() and not (self.value % 1 > 0).any())

    @property
    def magnitude(self):
        return np.abs(self.value) if self.is_finite else _or_zero(np.abs(self.value))

    def moved(self, move):
        """The same entries, rearranged by a function of arrays."""
        parts = (np.asarray(move(part)) for part in (self.value, self.size, self.error, self.doubt))
        return Estimate(*parts, self.is_sum, self.has_firm_zeros)

    def broadcast(self, shape):
        return self if shape == self.shape else self.moved(lambda part: np.broadcast_to(part, shape))

    def negated(self):
        return replace(self, value=-self.value)

    def conjugated(self):
        return replace(self, value=np.conj(self.value)) if self.value.dtype.kind == "c" else self

    def real(self):
        if self.value.dtype.kind != "c":
            return self
        # One part of a complex number that is not finite may well be finite.
        return replace(self, value=self.value.real, doubt=(self.doubt > NONE) * UNKNOWN)

    def unknown_where(self, mask):
        if not np.any(mask):
            return self
        doubt = np.where(mask, UNKNOWN, self.doubt)
        return settled(self.value, self.size, self.error, doubt, np.float64, self, is_sum=self.is_sum)


def _or_zero(array):
    return np.where(np.isfinite(array), array, 0)


def exact(array, error=0.0):
    array = np.asarray(array)
    value = array.astype(complex if array.dtype.kind == "c" else float)
    return settled(value, _or_zero(np.abs(value)), error, np.isnan(value) * NAN, np.float64)


def working_type(dtype):
    """The real type whose rounding an operation of `dtype` has. float16 is computed in float32."""
    return np.dtype(np.float32 if np.dtype(dtype).char in "efF" else np.float64)


def settled(value, size, error, doubt, dtype, *operands, is_sum=False):
    """An estimate in normal form: NaN where in doubt, and no size or error where not finite."""
    value, size, error, doubt = np.broadcast_arrays(value, size, error, doubt)
    largest = 2.0**53 if np.dtype(dtype).kind in "iu" else np.finfo(working_type(dtype)).max / 4
    if not (size.max(initial=0) + error.max(initial=0) < largest and np.isfinite(value).all()) or doubt.any():
        doubt = np.where(size + error < largest, doubt, UNKNOWN)
        if value.dtype.kind == "c":
            # There are several ways to multiply complex numbers, and they disagree on infinities.
            doubt = np.where(doubt == UNKNOWN, UNKNOWN, ((doubt > NONE) | ~np.isfinite(value)) * NOT_FINITE)
        doubt = np.asarray(np.maximum(doubt, np.isnan(value) * NOT_FINITE))
        value = np.where(doubt > NONE, np.nan, value)
        size, error = (np.where(np.isfinite(value), part, 0) for part in (size, error))
    return Estimate(value, size, error, doubt, is_sum, any(each.has_firm_zeros for each in operands))


def rounding(size, count, dtype, *operands):
    """The error of `count` roundings, or of a sum of that many terms. None, if `operands` are all whole."""
    limits = np.finfo(working_type(dtype))
    if operands and np.max(size, initial=0) <= 1 / limits.eps and all(each.is_whole for each in operands):
        return 0.0
    if limits.bits == 32:
        count = np.minimum(count, _BLOCK)
    return count * (float(limits.eps) * size + float(limits.tiny) * (size > 0))


def added(operands, dtype, cancels_exactly=False):
    """`cancels_exactly` is for a difference of plain entries, which is never expanded."""
    if len(operands) == 1:
        return operands[0]
    value = sum(each.value for each in operands)
    size = _or_zero(np.abs(value)) if cancels_exactly else sum(each.size for each in operands)
    error = sum(each.error for each in operands) + rounding(size, len(operands) - 1, dtype, *operands)
    doubt = functools.reduce(np.maximum, [each.doubt for each in operands])
    return settled(value, size, error, doubt, dtype, *operands, is_sum=not cancels_exactly)


def total(terms, grouping, dtype):
    size = grouping.reduce(np.add, terms.size, 0)
    error = grouping.reduce(np.add, terms.error, 0)
    error = error + rounding(size, np.maximum(grouping.count - 1, 0), dtype, terms)
    doubt = NONE if terms.is_finite else grouping.reduce(np.maximum, terms.doubt, NONE)
    return settled(grouping.reduce(np.add, terms.value, 0), size, error, doubt, dtype, terms, is_sum=True)


def _contracted(left, right, axes):
    """The product of two arrays that broadcast together, summed over `axes`, which keep a length of 1."""
    if not axes:
        return left * right
    shape = np.broadcast_shapes(left.shape, right.shape)
    kept = [axis for axis, length in enumerate(shape) if length != 1 and axis not in axes]
    labels = [[axis for axis, length in enumerate(each.shape) if length != 1] for each in (left, right)]
    result = np.einsum(left.squeeze(), labels[0], right.squeeze(), labels[1], kept, optimize=True)
    return np.reshape(result, [1 if axis in axes else length for axis, length in enumerate(shape)])


def multiplied(left, right, dtype, axes=()):
    """The product, summed over `axes`."""
    shape = np.broadcast_shapes(left.shape, right.shape)
    axes = tuple(axis for axis in axes if shape[axis] != 1)
    if 0 in shape:
        return exact(np.zeros([1 if axis in axes else length for axis, length in enumerate(shape)]))
    product = functools.partial(_contracted, axes=axes)
    value, size = product(left.value, right.value), product(left.size, right.size)
    count = math.prod(shape[axis] for axis in axes) + (value.dtype.kind == "c")
    error = rounding(size, count, dtype, left, right)
    if left.error.any():
        error = error + product(left.error, right.magnitude + right.error)
    if right.error.any():
        error = error + product(left.magnitude, right.error)

    doubt = NONE
    for one, other in ((left, right), (right, left)):
        if one.is_finite:
            continue
        may_be_zero = np.abs(other.value) <= other.error
        is_sum = other.is_sum or any(one.shape[axis] == 1 for axis in axes)
        meets_either_sign = product(np.isinf(one.value) * 1.0, (may_be_zero | is_sum) * 1.0) > 0
        doubt = np.maximum(doubt, np.maximum(one.doubt.max(axes, keepdims=True), meets_either_sign))
        if left.has_firm_zeros or right.has_firm_zeros:
            # Whole numbers can cancel to such a zero, if they are summed before they meet the infinity.
            may_be_zero = may_be_zero | (bool(axes) and one.is_whole and other.is_whole)
            doubt = np.where(product(~np.isfinite(one.value) * 1.0, may_be_zero * 1.0) > 0, UNKNOWN, doubt)
    is_sum = bool(axes) or left.is_sum or right.is_sum
    return settled(value, size, error, doubt, dtype, left, right, is_sum=is_sum)


def selected(condition, one, other):
    """A condition is 0 or 1, and has an error where rounding could turn it."""
    holds, is_open = condition.value > 0, condition.error > 0
    value, size, error, doubt = (
        np.where(holds, getattr(one, part), getattr(other, part))
        for part in ("value", "size", "error", "doubt")
    )
    if is_open.any():
        error = np.where(is_open, np.abs(one.value - other.value) + one.error + other.error, error)
    is_sum = one.is_sum or other.is_sum
    return settled(value, size, error, doubt, np.float64, condition, one, other, is_sum=is_sum)


def compared(comparison, left, right):
    slack = 2 * (left.error + right.error)
    is_open = (slack > 0) & (np.abs(left.value - right.value) <= slack)
    for each in (left, right):
        is_open = is_open | (each.doubt == NOT_FINITE) | (each.doubt == UNKNOWN)
    holds = comparison(left.value, right.value) * 1.0
    return settled(holds, holds, is_open * 1.0, NONE, np.float64, left, right)


def applied(function, arguments, dtype, is_exact=False):
    """A function of arrays. Its error is how far it moves when each argument moves by twice its own."""
    values = [each.value for each in arguments]
    value = np.asarray(function(*values))
    value = value * 1.0 if value.dtype.kind not in "fc" else value
    size = _or_zero(np.abs(value))
    error = 0.0 if is_exact else rounding(size, _FUNCTION_ROUNDINGS * (1 + (value.dtype.kind == "c")), dtype)
    doubt = np.isnan(value) * NAN
    for place, argument in enumerate(arguments):
        if not argument.is_finite:
            doubt = np.where((argument.doubt == NOT_FINITE) | (argument.doubt == UNKNOWN), UNKNOWN, doubt)
        if argument.error.any():
            ends = [
                function(*values[:place], argument.value + step * argument.error, *values[place + 1 :])
                for step in (-2, 2)
            ]
            moves = [np.abs(end - value) for end in ends]
            if not np.isfinite(value).all():
                stays = [(end == value) | (np.isnan(end) & np.isnan(value)) for end in ends]
                moves = [np.where(same, 0, move) for same, move in zip(stays, moves, strict=True)]
            error = error + np.maximum(*moves)
    return settled(value, size, error, doubt, dtype, *arguments)


def narrowed(estimate, dtype):
    """The estimate after a cast to the inexact `dtype`, float16 included."""
    limits = np.finfo(dtype)
    if not estimate.error.any() and np.array_equal(estimate.value.astype(dtype), estimate.value, True):
        return estimate
    reach = estimate.size + estimate.error
    step = float(limits.eps) * reach + float(limits.smallest_subnormal) * (reach > 0)
    result = replace(estimate, error=np.asarray(estimate.error + step))
    return result.unknown_where(result.size + result.error > float(limits.max) / 2)


def disagreements(actual, expected):
    """Which entries of an array no correct implementation could give."""
    actual = np.asarray(actual)
    actual = actual.astype(complex if actual.dtype.kind == "c" else float)
    with np.errstate(all="ignore"):
        is_close = (actual == expected.value) | (np.abs(actual - expected.value) <= expected.error)
    return ~np.choose(expected.doubt, [is_close, ~np.isfinite(actual), np.isnan(actual), True])
