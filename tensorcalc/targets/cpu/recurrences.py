"""Writes recurrences into a table: as loops of the driver, or as calls of compiled code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorcalc.forks import LOADING
from tensorcalc.language import build
from tensorcalc.language.expressions import BOOLEAN, INTEGER, Index, Tensor
from tensorcalc.language.positions import whole
from tensorcalc.language.scans import named_steps
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.plan import Compiled, Plan, Stepped
from tensorcalc.planning.target import Array
from tensorcalc.targets.cpu import operations
from tensorcalc.targets.cpu.expressions import Memory
from tensorcalc.targets.cpu.machine_code import compiled, host
from tensorcalc.targets.cpu.operations import Strided, copy
from tensorcalc.targets.cpu.table import KERNEL, SLOTS, STEP, SWAP, WORD, Buffer, Counting

#: The C library maps a block of this size afresh each time, and all of its pages then fault again.
_MAPPED_BYTES = 2**25


def write_recurrence(
    step: Stepped, memory: Memory, write_body: Callable[[Plan, Sequence[Buffer]], list[Buffer]], counts: bool
) -> None:
    table, recurrence = memory.table, step.recurrence
    stepping, body, count = recurrence.stepping, recurrence.body, recurrence.carried
    fixed = len(step.operands) - count
    for initial, result in zip(step.operands[fixed:], step.results, strict=False):
        if result in step.takeovers:
            memory.buffers[result] = memory.buffers[initial]
        else:
            memory.allocate(result)
            if bytes_of(result):
                copy(memory.whole(initial), memory.whole(result))
    for stack in step.results[count:]:
        allocate_stack(memory, stack)
    carried, stacks = (
        [memory.buffers[each] for each in part] for part in (step.results[:count], step.results[count:])
    )
    taken, number = (Strided(table, Buffer(SLOTS), INTEGER, {}, WORD * table.new_slot()) for _ in range(2))
    copy(operations.constant(table, 0, INTEGER), taken)
    limit = (
        memory.whole(step.results[0])
        if stepping.is_limited
        else operations.constant(table, whole(stepping.length), INTEGER)
    )
    words = (
        limit.buffer,
        limit.offset,
        taken.offset // WORD,
        number.offset // WORD,
        stepping.is_reversed,
        counts,
    )
    with table.governed_by(STEP, *words), table.within(stepping.origin, number.offset):
        entries = [
            table.view(
                buffer, 0, number.buffer, number.offset, memory.strides[stack][0] * stack.dtype.itemsize
            )
            for stack, buffer in zip(step.results[count:], stacks, strict=True)
        ]
        position = table.view(number.buffer, number.offset, number.buffer, number.offset, 0)
        outputs = write_body(
            body, [position, *[memory.buffers[each] for each in step.operands[:fixed]], *carried]
        )
        for tensor, output, entry in zip(body.outputs[count:], outputs[count:], entries, strict=True):
            if output.home is table.rows and not (output.is_zeroed or output.is_swapped):
                # It is computed right where it goes.
                output.slot, output.home = entry.slot, None
            elif bytes_of(tensor):
                copy(*[Memory(table, body.strides, {tensor: each}).whole(tensor) for each in (output, entry)])
        holders = list(outputs[:count])
        for place, own in enumerate(carried):
            if (holder := holders[place]) is not own:
                table.add(SWAP, own, holder)
                own.is_swapped = holder.is_swapped = True
                holders = [holder if each is own else each for each in holders]


def allocate_stack(memory: Memory, stack: Tensor) -> None:
    """A long tape that each step of an outer loop fills again is allocated once."""
    memory.allocate(stack)
    if memory.table.outer_rows and bytes_of(stack) >= _MAPPED_BYTES:
        memory.buffers[stack].home = memory.table.outer_rows[-1]


def write_compiled(step: Compiled, memory: Memory, counting: Counting) -> None:
    with LOADING:
        from tensorcalc.targets.cpu.bodies.emit import write_plan
    table, machine = memory.table, host()
    assert machine is not None
    written = write_plan(step.plan, machine.vector_bytes, counting)
    for output in step.plan.outputs:
        if output in step.takeovers:
            memory.buffers[output] = memory.buffers[step.takeovers[output]]
        else:
            memory.allocate(output)
    report = operations.empty(table, [Index("#word", build.integer(written.report_length))], INTEGER)
    buffers = [
        report.buffer,
        *[
            memory.buffers[each] if isinstance(each, Tensor) else table.buffer(each)
            for each in written.arrays
        ],
    ]
    table.code.append(code := compiled(written.module, optimises=True))
    table.add(
        KERNEL,
        code.address,
        0,
        len(buffers),
        1,
        *[word for each in buffers for word in (each, 0)],
        *written.numbers,
    )
    if written.failures:
        operations.require(
            Strided(table, report.buffer, BOOLEAN, {}), partial(_reported, written.failures), report
        )


def _reported(failures: Sequence[Any], report: Array) -> Exception:
    refusal, evidence, origins = failures[report[1]]
    error: Exception = refusal(*report[2 : 2 + evidence])
    return named_steps(error, list(zip(origins, report[4:].tolist(), strict=False)))
