"""The plan of a routine within a limit on memory, or the least limit that has one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeAlias

from tensorcalc.errors import LimitError
from tensorcalc.language.expressions import INTEGER, Tensor
from tensorcalc.language.statements import Routine
from tensorcalc.planning.costs import bytes_of, is_copy, peak_bytes
from tensorcalc.planning.memory.preparation import as_schedule, with_operands_stored
from tensorcalc.planning.memory.schedules import Schedule
from tensorcalc.planning.memory.search import fitted
from tensorcalc.planning.plan import BLOCK, Plan, Port, Repeat, Strides, dense_strides, statements_of
from tensorcalc.planning.resources import free_memory, is_possible, most_work

#: From a fused routine and the strides of its inputs to its plan.
Planner: TypeAlias = Callable[[Routine, Sequence[Strides]], Plan]

#: The search counts only the routine's own tensors. Copies and temporaries may need the rest of the limit.
_SHARES = (1, 0.6, 0.35, 0.2, 0.1)
_PRECISION = 1.1
#: Whole-array operations hold several temporary arrays at once, and should leave most of the limit free.
_BYTES_PER_BLOCK_ENTRY = 128
_SMALLEST_BLOCK = 2**10


def plan_within_limit(
    routine: Routine, strides: Sequence[Strides], planner: Planner, limit: int, saved: int
) -> Plan:
    """`saved` counts the outputs, at the end, that are kept for a backward pass."""
    plan = planner(routine, strides)
    if peak_bytes(plan) <= limit or not is_possible(plan):
        return plan
    if sliced := _within(routine, strides, planner, limit):
        return sliced
    raise _too_little(routine, strides, planner, limit, peak_bytes(plan), saved)


def plan_for_this_machine(routine: Routine, strides: Sequence[Strides], planner: Planner) -> Plan:
    """Where slices are needed, they leave some memory to the rest of the process if they can."""
    plan, free = planner(routine, strides), free_memory(routine)
    if peak_bytes(plan) <= free or not is_possible(plan):
        return plan
    return (
        _within(routine, strides, planner, free * 3 // 4) or _within(routine, strides, planner, free) or plan
    )


def _within(routine: Routine, strides: Sequence[Strides], planner: Planner, limit: int) -> Plan | None:
    block = min(BLOCK, max(_SMALLEST_BLOCK, limit // _BYTES_PER_BLOCK_ENTRY))

    def in_small_blocks(routine: Routine, strides: Sequence[Strides]) -> Plan:
        return replace(planner(routine, strides), block=block)

    if plan := _sliced(routine, strides, in_small_blocks, limit):
        return plan
    # An input that BLAS cannot read is copied. As a statement of its own, that copy can be sliced too.
    steps = planner(routine, strides).steps
    copied = {each.reads[0] for step in steps for each in statements_of(step) if is_copy(each)}
    explicit = with_operands_stored(routine, copied.intersection(routine.inputs))
    return None if explicit == routine else _sliced(explicit, strides, in_small_blocks, limit)


def _sliced(routine: Routine, strides: Sequence[Strides], planner: Planner, limit: int) -> Plan | None:
    schedule = as_schedule(routine)
    results, seen = sum(map(bytes_of, schedule.outputs)), set()
    for share in _SHARES if limit >= results else ():
        smaller = fitted(schedule, results + int(share * (limit - results)), most_work())
        if smaller is None:
            return None
        if smaller.work not in seen:
            seen.add(smaller.work)
            plan = _planned(smaller, strides, planner)
            if peak_bytes(plan) <= limit:
                return plan
    return None


def _too_little(
    routine: Routine, strides: Sequence[Strides], planner: Planner, limit: int, enough: int, saved: int
) -> LimitError:
    """The error for a `limit` that no plan meets, though one meets `enough`."""
    results = sum(map(bytes_of, routine.outputs))
    low = max(limit, results, 1)
    while enough > _PRECISION * low + 1:
        middle = math.isqrt(low * enough) if enough < 2**40 * low else low * 2**20
        low, enough = (low, middle) if _within(routine, strides, planner, middle) else (middle + 1, enough)
    cause = (
        f"memory_limit is {limit:,}, but the least that slicing and recomputation reach is {enough:,} bytes"
    )
    kept = sum(map(bytes_of, routine.outputs[len(routine.outputs) - saved :]))
    advice = f"The results alone take {results - kept:,}."
    if kept:
        advice += (
            f" The pullback keeps {kept:,} more, since it answers for the inputs as they were;"
            " value_and_grad needs no such copies."
        )
    return LimitError(cause, advice=f"{advice} explain shows the size of each step.")


def _planned(schedule: Schedule, input_strides: Sequence[Strides], planner: Planner) -> Plan:
    statements = tuple([item for item in schedule.items if not isinstance(item, Repeat)])
    if len(statements) == len(schedule.items):
        return planner(Routine(schedule.inputs, statements, schedule.outputs), input_strides)
    strides = dict(zip(schedule.inputs, input_strides, strict=True))
    steps = []
    for loop in _as_loops(schedule):
        bodies = {
            count: _planned(body, [*map(_seen_from_body(strides, count), loop.reads), ()], planner)
            for count, body in loop.bodies.items()
        }
        first = bodies[loop.chunk]
        for port, output in zip(loop.writes, first.outputs, strict=True):
            strides[port.tensor] = (
                first.strides[output] if port.axis is None else dense_strides(port.tensor.lengths)
            )
        steps.append(Repeat(loop.length, loop.chunk, loop.reads, loop.writes, bodies))
    return Plan(schedule.inputs, tuple(steps), schedule.outputs, strides)


def _seen_from_body(strides: dict[Tensor, Strides], count: int) -> Callable[[Port], Strides]:
    return lambda port: tuple(
        [
            0 if axis == port.axis and count == 1 else stride
            for axis, stride in enumerate(strides[port.tensor])
        ]
    )


def _as_loops(schedule: Schedule) -> list[Repeat[Schedule]]:
    """The items, with each run of plain statements as a loop that runs once."""
    loops: list[Repeat[Schedule]] = []
    end = 0
    for _, group in groupby(schedule.items, key=lambda item: isinstance(item, Repeat)):
        items = tuple(group)
        end += len(items)
        loops += [item for item in items if isinstance(item, Repeat)]
        if statements := [item for item in items if not isinstance(item, Repeat)]:
            made = dict.fromkeys([statement.target for statement in statements])
            read = {
                tensor: None for statement in statements for tensor in statement.reads if tensor not in made
            }
            results = tuple([tensor for tensor in made if schedule.last_reads[tensor] >= end])
            body = Schedule((*read, Tensor("#start", (), INTEGER)), items, results)
            loops.append(Repeat(1, 1, tuple(map(Port, read)), tuple(map(Port, results)), {1: body}))
    return loops
