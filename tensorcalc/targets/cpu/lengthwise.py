"""Writes running reductions and sorting into the driver's table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tensorcalc.forks import LOADING
from tensorcalc.language import build
from tensorcalc.language.along import RUNNING
from tensorcalc.language.expressions import INTEGER, Load
from tensorcalc.language.shapes import axis_indices, size
from tensorcalc.language.statements import Factor, Lengthwise
from tensorcalc.planning.costs import accumulator_type
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.lengthwise import lengthwise
from tensorcalc.targets.arrays.library import NUMPY
from tensorcalc.targets.cpu import operations
from tensorcalc.targets.cpu.expressions import Memory
from tensorcalc.targets.cpu.operations import spread
from tensorcalc.targets.cpu.table import KERNEL, Buffer

#: Insertion keeps so many values sorted in any row, and `_MOST_INSERTED` in one that is so many times longer.
_FEW = 8
_MOST_INSERTED = 64


def write_lengthwise(first: Lengthwise, parts: Sequence[Factor], memory: Memory) -> None:
    """The targets have their memory already."""
    if not size(first.target):
        return
    if first.function == "bucket":
        _write_counting(first, memory)
        return
    if first.function != "sort":
        _write_running(first, memory)
        return
    count, length = (each.lengths[first.axis] for each in (first.target, *first.operands))
    if count <= _FEW or (count <= _MOST_INSERTED and _FEW * count <= length):
        _write_insertion(first, parts, memory)
    else:
        tensors = (*first.operands, *[each.target for each in parts])
        operations.in_python(partial(_sort, first, parts), *map(memory.as_written, tensors))


def _sort(first: Lengthwise, parts: Sequence[Factor], keys: Array, *outs: Array) -> None:
    for out, result in zip(outs, lengthwise(NUMPY, first, parts, keys), strict=True):
        out[...] = result


def _write_counting(statement: Lengthwise, memory: Memory) -> None:
    with LOADING:
        from tensorcalc.targets.cpu.kernels.buckets import sorting_kernel

    order, (keys,) = statement.target, statement.operands
    memory.table.code.append(code := sorting_kernel())
    places: list[int | Buffer] = [memory.buffers[order], 0, memory.buffers[keys], 0]
    memory.table.add(KERNEL, code.address, 0, 2, 1, *places, size(keys), size(order) - size(keys) - 1)


def _write_running(statement: Lengthwise, memory: Memory) -> None:
    entry, reduction = axis_indices(statement.target.shape), RUNNING[statement.function]
    index, dtype = entry[statement.axis], statement.target.dtype
    arrays = [memory.whole(each) for each in (*statement.operands, statement.target)]
    if statement.is_reversed and index.length != 1:
        arrays = [
            each.viewed({**each.steps, index: -each.steps[index]}, each.steps[index] * (index.length - 1))
            for each in arrays
        ]
    start = build.identity(reduction, accumulator_type(dtype) if reduction in ("sum", "prod") else dtype)
    totals = operations.filled(memory.table, [each for each in entry if each is not index], start)
    operations.own(f"running {reduction}", [totals, *arrays])


def _write_insertion(first: Lengthwise, parts: Sequence[Factor], memory: Memory) -> None:
    (keys,), table, entry = first.operands, memory.table, axis_indices(first.target.shape)
    old, new = axis_indices(keys.shape)[first.axis], entry[first.axis]
    given = {each.part: memory.located(Load(each.target, entry))[0] for each in parts}
    values, order = (
        given.get(part) or operations.empty(table, entry, dtype)
        for part, dtype in enumerate((keys.dtype, INTEGER))
    )
    count = operations.filled(table, (), build.integer(new.length))
    arrays = [spread(memory.whole(keys), axis_indices(keys.shape)), values, order, count]
    loops = [
        [each.length, *[array.steps.get(each, 0) for array in arrays]] for each in entry if each is not new
    ]
    row = [old.length, arrays[0].steps[old], values.steps.get(new, 0), order.steps.get(new, 0), 0]
    operations.own("highest" if first.is_reversed else "lowest", arrays, [*loops, row])
