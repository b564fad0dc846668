"""Reductions and exclusive products over the axes of whole arrays."""

from __future__ import annotations

from functools import partial
from typing import Any

from tensorcalc.language.expressions import INTEGER, DType, Index
from tensorcalc.language.shapes import volume
from tensorcalc.planning.costs import SHORT_SUM, accumulator_type
from tensorcalc.planning.patterns import ExclusiveProduct
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.values import Recorder, Value, lengths, proper


def record_reduction(
    recorder: Recorder, reduction: str, indices: tuple[Index, ...], terms: Value, dtype: DType
) -> Value:
    library, xp = recorder.library, recorder.library.xp
    reduced = proper(indices)
    kept = tuple([index for index in terms.axes if index not in reduced])
    if reduction in ("argmax", "argmin"):
        rows = recorder.reshaped(terms, (*kept, *reduced), (*lengths(kept), volume(reduced)))
        winners = recorder.tape.call(partial(getattr(xp, reduction), axis=-1), rows)
        return Value(recorder.tape.call(library.cast(INTEGER), winners), kept)
    if not reduced:
        return terms
    is_long_sum = reduction == "sum" and volume(reduced) > SHORT_SUM
    if is_long_sum and "float64" in library.lacks:
        rows = recorder.reshaped(terms, (*reduced, *kept), (volume(reduced), *lengths(kept)))
        return Value(recorder.tape.call(partial(by_halving, xp), rows), kept)
    terms = recorder.spread(terms, (*terms.axes, *[index for index in reduced if index not in terms.axes]))
    options: dict[str, Any] = {"axis": tuple([terms.axes.index(index) for index in reduced])}
    wide = accumulator_type(dtype) if is_long_sum else dtype
    if reduction in ("sum", "prod"):
        options["dtype"] = library.dtype(wide)
    slot = recorder.tape.call(partial(getattr(xp, reduction), **options), terms.slot)
    return Value(slot if wide == dtype else recorder.tape.call(library.cast(dtype), slot), kept)


def by_halving(xp: Any, rows: Array) -> Array:
    """The sum along the first axis, pairwise."""
    while (count := rows.shape[0]) > 1:
        half = count // 2
        rows = xp.concat([rows[:half, ...] + rows[half : 2 * half, ...], rows[2 * half - 1 :, ...][1:, ...]])
    return rows[0, ...]


def record_exclusive_product(recorder: Recorder, product: ExclusiveProduct, factors: Value) -> Value:
    library, along = recorder.library, proper(product.along)
    kept = tuple([index for index in factors.axes if index not in along])
    rows = recorder.reshaped(factors, (*kept, *along), (*lengths(kept), volume(along)))
    slot = recorder.tape.call(partial(_products_of_others, library.xp), rows)
    axes = (*kept, *proper(product.left_out))
    return Value(recorder.tape.call(library.reshape(lengths(axes)), slot), axes)


def _products_of_others(xp: Any, rows: Array) -> Array:
    def before(array: Array) -> Array:
        return xp.cumulative_prod(array, axis=-1, dtype=array.dtype, include_initial=True)[..., :-1]

    return before(rows) * xp.flip(before(xp.flip(rows, axis=-1)), axis=-1)
