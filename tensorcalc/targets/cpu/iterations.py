"""Writes loops over the pieces of an index: slices, which take turns, and tiles, which threads share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.expressions import BOOLEAN, INTEGER, Index
from tensorcalc.language.shapes import axis_indices, size
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Iteration, Port
from tensorcalc.planning.costs import total_type
from tensorcalc.planning.plan import Plan
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import UFUNCS
from tensorcalc.targets.cpu import operations
from tensorcalc.targets.cpu.expressions import Evaluation, Memory
from tensorcalc.targets.cpu.operations import Strided, apply, converted, copy, in_python, spread
from tensorcalc.targets.cpu.table import REPEAT, SHARE, SKIP_IF, SLOTS, WORD, Buffer

#: The word of the frame that is true when no bar is shown, counted from the slots.
_QUIET = -11


def advance_the_bar(*_: Array) -> None:
    """Stands for the function that the run has for this."""


def write_iteration(
    loop: Iteration[Plan],
    memory: Memory,
    write_body: Callable[[Plan, Sequence[Buffer]], list[Buffer]],
    counts: bool,
) -> None:
    """`counts` says that its steps advance the progress bar."""
    table = memory.table
    for port in loop.writes:
        memory.allocate(port.tensor)
    for first, port in zip(loop.reads[::-1], loop.writes[::-1][: loop.carried], strict=False):
        copy(memory.whole(first.tensor), memory.whole(port.tensor))
    tasks = Index("#task", build.integer(max(1, loop.tasks)))
    joined = {port: memory.whole(port.tensor) for port in loop.writes if port.combine and size(port.tensor)}
    totals = {
        port: result
        if tasks.length == 1 and total_type(loop, port) == result.dtype
        else operations.empty(table, [tasks, *result.steps], total_type(loop, port))
        for port, result in joined.items()
    }
    writer = _StepWriter(loop, memory, write_body, counts and not loop.tasks)
    position, task, is_anothers = (
        Strided(table, Buffer(SLOTS), dtype, {}, WORD * table.new_slot())
        for dtype in (INTEGER, INTEGER, BOOLEAN)
    )

    def run_of_steps() -> None:
        """A task takes every so-manyth step, which also evens out the work under a triangular mask."""
        own = {port: _of_task(total, tasks, task) for port, total in totals.items()}
        for port, total in own.items():
            copy(Evaluation(memory).value(build.identity(port.combine or "", total.dtype)), total)
        apply(np.multiply, task, operations.constant(table, loop.chunk, INTEGER), out=position)
        words = position.offset // WORD, tasks.length * loop.chunk, loop.length - loop.chunk + 1
        with table.governed_by(REPEAT, *words):
            writer.write(loop.bodies[loop.chunk], position, own)
        if rest := loop.length % loop.chunk:
            # The short last step falls to the task whose turn it is.
            last = operations.constant(table, loop.length - rest, INTEGER)
            apply(np.not_equal, position, last, out=is_anothers)
            with table.governed_by(SKIP_IF, is_anothers.buffer, is_anothers.offset):
                writer.write(loop.bodies[rest], position, own)

    copy(operations.constant(table, 0, INTEGER), task)
    if tasks.length == 1:
        run_of_steps()
    else:
        with table.governed_by(SHARE, task.offset // WORD, tasks.length):
            run_of_steps()
    for port, total in totals.items():
        if total is not joined[port]:
            copy(
                operations.reduced(port.combine or "", [tasks], total) if tasks.length > 1 else total,
                joined[port],
            )


def _of_task(totals: Strided, tasks: Index, task: Strided) -> Strided:
    steps = dict(totals.steps)
    if tasks not in steps:
        return totals
    buffer = totals.table.view(totals.buffer, 0, task.buffer, task.offset, steps.pop(tasks))
    return replace(totals, buffer=buffer, steps=steps)


@dataclass(frozen=True, slots=True)
class _StepWriter:
    loop: Iteration[Plan]
    memory: Memory
    write_body: Callable[[Plan, Sequence[Buffer]], list[Buffer]]
    counts: bool

    def write(self, body: Plan, position: Strided, totals: dict[Port, Strided]) -> None:
        loop, memory, table = self.loop, self.memory, self.memory.table

        def piece(port: Port) -> Buffer:
            stride = 0 if port.axis is None else memory.strides[port.tensor][port.axis]
            step = stride * port.tensor.dtype.itemsize
            return table.view(memory.buffers[port.tensor], 0, position.buffer, position.offset, step)

        carried = loop.writes[len(loop.writes) - loop.carried :]
        inputs = [*map(piece, (*loop.reads[: len(loop.reads) - loop.carried], *carried))]
        start = table.view(position.buffer, position.offset, position.buffer, position.offset, 0)
        places = [piece(port) if port.axis is not None else None for port in loop.writes]
        outputs = self.write_body(body, [*inputs, start])
        for port, tensor, output, place in zip(loop.writes, body.outputs, outputs, places, strict=True):
            pairs = zip(tensor.lengths, body.strides[tensor], memory.strides[port.tensor], strict=True)
            lies_alike = all([length == 1 or same(one, two) for length, one, two in pairs])
            if (
                place
                and lies_alike
                and output.home is table.rows
                and not (output.is_zeroed or output.is_swapped)
            ):
                # It is computed right where it goes.
                output.slot, output.home = place.slot, None
            elif size(tensor):
                whole = totals.get(port) or memory.whole(port.tensor)
                part = Memory(table, body.strides, {tensor: output}).as_written(tensor)
                _join(port, part, replace(whole, buffer=place) if place else whole)
        if self.counts:
            with table.governed_by(SKIP_IF, Buffer(SLOTS), WORD * _QUIET):
                in_python(advance_the_bar, position)


def _join(port: Port, part: Strided, total: Strided) -> None:
    """Put what one step gave into the result of the whole loop."""
    steps = spread(total, axis_indices(port.tensor.shape)).steps.values()
    own = [(index, step) for index, step in zip(part.steps, steps, strict=True) if index.length != 1]
    place = total.viewed(dict(sorted(own, key=lambda each: -each[1])))
    part = spread(part, place.steps)
    if port.combine:
        apply(UFUNCS[port.combine], place, converted(part, total.dtype), out=place)
    else:
        copy(part, place)
