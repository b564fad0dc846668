"""Scatters, with whole-array operations."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Index, Load
from tensorcalc.language.positions import inside, linear, resolved
from tensorcalc.language.shapes import axis_indices, size, volume
from tensorcalc.language.statements import Scatter
from tensorcalc.planning.costs import accumulator_type
from tensorcalc.planning.plan import Strides, axes_in_memory
from tensorcalc.targets.arrays.expressions import record_expression
from tensorcalc.targets.arrays.tape import Slot
from tensorcalc.targets.arrays.values import Recorder, Stored, proper


def record_scatter(recorder: Recorder, statement: Scatter, strides: Strides, in_place: bool) -> Stored:
    library, tape, target = recorder.library, recorder.tape, statement.target
    axes, entries = axes_in_memory(target, strides), size(target)
    shape = tuple([target.lengths[axis] for axis in axes])
    position = _flat_position(statement, strides)
    if statement.base is None and (order := _filling_order(statement, position)):
        value = record_expression(recorder, statement.body, order)
        return Stored(tape.call(library.copy, recorder.reshaped(value, order, shape)), axes)
    # Many terms may meet in one entry, and are then added one by one.
    dtype = accumulator_type(target.dtype) if statement.combine == "sum" and not in_place else target.dtype
    if statement.base is None:
        flat = tape.call(partial(library.full, (entries,), 0, dtype))
    else:
        entry = axis_indices(target.shape)
        order = tuple([entry[axis] for axis in axes])
        base = record_expression(recorder, build.cast(Load(statement.base, entry), dtype), order)
        flat = recorder.reshaped(base, order, (entries,))
        flat = flat if in_place else tape.call(library.copy, flat)
    points = replace(statement, subscripts=(position,), body=build.cast(statement.body, dtype))
    if volume(points.indices):
        flat = _record_points(points, recorder, flat)
    if dtype != target.dtype:
        flat = tape.call(library.cast(target.dtype), flat)
    return Stored(tape.call(library.reshape(shape), flat), axes)


def _flat_position(statement: Scatter, strides: Strides) -> Expression:
    """The entry that each point addresses, counted in memory; in the padding, one past the end."""
    shape, subscripts = statement.target.shape, statement.subscripts
    parts = [
        build.multiply(resolved(*axis), stride)
        for *axis, stride in zip(subscripts, shape, strides, strict=True)
    ]
    return build.where(inside(subscripts, shape), build.add(*parts, build.ZERO), size(statement.target))


def _filling_order(statement: Scatter, position: Expression) -> tuple[Index, ...] | None:
    """If the points fill the target in row-major order of their indices, as with a group: that order."""
    form = linear(position)
    order = tuple(sorted(proper(statement.indices), key=lambda index: -form.terms.get(index, 0)))
    fills = form.is_affine and not form.offset and volume(order) == size(statement.target)
    in_order = all(form.terms.get(index) == volume(order[place + 1 :]) for place, index in enumerate(order))
    return order if fills and in_order else None


def _record_points(points: Scatter, recorder: Recorder, flat: Slot) -> Slot:
    order, count = proper(points.indices), volume(points.indices)
    positions, values = (
        recorder.reshaped(record_expression(recorder, expression, order), order, (count,))
        for expression in (points.subscripts[0], points.body)
    )
    return recorder.tape.call(
        partial(recorder.library.scatter, combine=points.combine), flat, positions, values
    )
