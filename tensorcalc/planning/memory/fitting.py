"""The plan of a routine within a limit on memory, or the least limit that has one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TypeAlias

from tensorcalc.errors import LimitError
from tensorcalc.language.expressions import INTEGER, Tensor
from tensorcalc.language.statements import Routine
from tensorcalc.planning.costs import bytes_of, peak_bytes
from tensorcalc.planning.memory.preparation import as_schedule
from tensorcalc.planning.memory.schedules import Schedule
from tensorcalc.planning.memory.search import fitted
from tensorcalc.planning.plan import Plan, Port, Repeat, Strides, dense_strides
from tensorcalc.planning.resources import free_memory, is_possible, most_work

#: From a fused routine and the strides of its inputs to its plan.
Planner: TypeAlias = Callable[[Routine, Sequence[Strides]], Plan]

#: The search counts only the routine's own tensors. Copies and temporaries may need the rest of the limit.
_SHARES = (1, 0.6, 0.35, 0.2, 0.1)
_PRECISION = 1.1


def plan_within_limit(routine: Routine, strides: Sequence[Strides], planner: Planner, limit: int) -> Plan:
    plan = planner(routine, strides)
    if peak_bytes(plan) <= limit or not is_possible(plan):
        return plan
    if sliced := _within(routine, strides, planner, limit):
        return sliced
    raise _too_little(routine, strides, planner, limit, peak_bytes(plan))


def plan_for_this_machine(routine: Routine, strides: Sequence[Strides], planner: Planner) -> Plan:
    """Where slices are needed, they leave some memory to the rest of the process if they can."""
    plan, free = planner(routine, strides), free_memory(routine)
    if peak_bytes(plan) <= free or not is_possible(plan):
        return plan
    return (
        _within(routine, strides, planner, free * 3 // 4) or _within(routine, strides, planner, free) or plan
    )


def _within(routine: Routine, strides: Sequence[Strides], planner: Planner, limit: int) -> Plan | None:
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
    routine: Routine, strides: Sequence[Strides], planner: Planner, limit: int, enough: int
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
    return LimitError(
        cause, advice=f"The results alone take {results:,}. explain shows the size of each step."
    )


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
