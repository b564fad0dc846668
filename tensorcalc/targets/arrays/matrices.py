"""Matrix products on a tape."""

from __future__ import annotations

from functools import partial
from typing import Any

from tensorcalc.language.expressions import DType
from tensorcalc.language.shapes import volume
from tensorcalc.planning.costs import accumulator_type
from tensorcalc.planning.patterns import Pair
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.reductions import by_halving
from tensorcalc.targets.arrays.values import Recorder, Value, lengths

_MOST_BATCH_AXES = 16


def record_product(recorder: Recorder, pair: Pair, left: Value, right: Value) -> Value:
    library, dtype = recorder.library, pair.left.dtype
    rows, inner, columns = volume(pair.rows), volume(pair.inner), volume(pair.columns)
    batch = lengths(pair.batch) if len(pair.batch) <= _MOST_BATCH_AXES else (volume(pair.batch),)
    matrices = (
        recorder.reshaped(left, (*pair.batch, *pair.rows, *pair.inner), (*batch, rows, inner)),
        recorder.reshaped(right, (*pair.batch, *pair.inner, *pair.columns), (*batch, inner, columns)),
    )
    multiply = library.matmul
    if accumulator_type(dtype) != dtype and inner >= 2 * pair.piece:
        multiply = partial(_in_pieces, library, pair.piece, dtype)
    slot = recorder.tape.call(multiply, *matrices)
    if pair.guarded and dtype.kind in "fc":
        slot = recorder.tape.call(partial(_without_zero_times_nan, library, multiply), slot, *matrices)
    axes = (*pair.batch, *pair.rows, *pair.columns)
    if lengths(axes) != (*batch, rows, columns):
        slot = recorder.tape.call(library.reshape(lengths(axes)), slot)
    return Value(slot, axes)


def _in_pieces(library: Library, piece: int, dtype: DType, left: Array, right: Array) -> Array:
    """A product whose long sum is done piece by piece, the pieces being added in double precision."""
    xp, wide = library.xp, library.dtype(accumulator_type(dtype))
    count = left.shape[-1] // piece
    end = count * piece
    lefts = xp.moveaxis(xp.reshape(left[..., :end], (*left.shape[:-1], count, piece)), -2, -3)
    rights = xp.reshape(right[..., :end, :], (*right.shape[:-2], count, piece, right.shape[-1]))
    sums = xp.matmul(lefts, rights)
    if "float64" in library.lacks:
        total = by_halving(xp, xp.moveaxis(sums, -3, 0))
    else:
        total = xp.sum(sums, axis=-3, dtype=wide)
    if end < left.shape[-1]:
        total = total + xp.astype(xp.matmul(left[..., end:], right[..., end:, :]), wide)
    return xp.astype(total, library.dtype(dtype))


def _without_zero_times_nan(
    library: Library, multiply: Array, product: Array, left: Array, right: Array
) -> Array:
    """Mend a plain product where a zero met NaN or infinity, as `mul_no_nan` asks."""
    xp = library.xp
    return library.mended(
        product, xp.any(xp.isnan(product)), partial(_mend, xp, multiply, product, left, right)
    )


def _mend(xp: Any, multiply: Array, product: Array, left: Array, right: Array) -> Array:
    left_finite, right_finite = xp.isfinite(left), xp.isfinite(right)
    finite = multiply(
        xp.where(left_finite, left, xp.zeros_like(left)), xp.where(right_finite, right, xp.zeros_like(right))
    )

    def meet(one: Array, two: Array) -> Array:
        return xp.matmul(xp.astype(one, xp.float32), xp.astype(two, xp.float32)) > 0

    return xp.where(meet(~left_finite, right != 0) | meet(left != 0, ~right_finite), product, finite)
