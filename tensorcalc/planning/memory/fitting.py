"""The plan of a routine within a limit on memory, or the least limit that has one."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.errors import LimitError
from tensorcalc.language.retyping import retyped
from tensorcalc.language.statements import Routine
from tensorcalc.language.verifier import verified
from tensorcalc.planning.costs import bytes_of, is_copy, peak_bytes
from tensorcalc.planning.memory.preparation import as_schedule, with_operands_stored
from tensorcalc.planning.memory.search import fitted
from tensorcalc.planning.plan import Plan, Strides, statements_of
from tensorcalc.planning.products import most_room
from tensorcalc.planning.resources import free_memory, is_possible, most_work, surely_fits
from tensorcalc.planning.steps import lay_out
from tensorcalc.planning.target import Placing

#: The search counts only the routine's own tensors. Copies and temporaries may need the rest of the limit.
_SHARES = (1, 0.6, 0.35, 0.2, 0.1)
_PRECISION = 1.1
#: Whole-array operations hold several temporary arrays at once, and should leave most of the limit free.
_BYTES_PER_BLOCK_ENTRY = 128
_SMALLEST_BLOCK = 2**10


def plan_within_limit(
    routine: Routine, strides: Sequence[Strides], placing: Placing, limit: int, saved: int
) -> Plan:
    """`saved` counts the outputs, at the end, that are kept for a backward pass."""
    plan = lay_out(routine, strides, _for_the_limit(routine, placing, limit))
    if peak_bytes(plan) <= limit or not is_possible(plan):
        return plan
    # The search is greedy, so it can fail at one limit and succeed at a lower one.
    for aim in (limit, limit // 2, limit // 4):
        if sliced := _within(routine, strides, placing, aim):
            return sliced
    raise _too_little(routine, strides, placing, limit, peak_bytes(plan), saved)


def plan_for_this_machine(routine: Routine, strides: Sequence[Strides], placing: Placing) -> Plan:
    """Where slices are needed, they leave some memory to the rest of the process if they can."""
    plan = lay_out(routine, strides, placing)
    if surely_fits(plan):
        return plan
    free, placing = free_memory(routine), replace(placing, is_tight=True)
    if peak_bytes(plan) <= free or not is_possible(plan):
        return plan
    return (
        _within(routine, strides, placing, free * 3 // 4) or _within(routine, strides, placing, free) or plan
    )


def _for_the_limit(routine: Routine, placing: Placing, limit: int) -> Placing:
    """Our kernel for products packs its operands, which should take only a little of the memory."""
    spare = limit - sum(map(bytes_of, routine.outputs))
    return replace(placing, has_room=spare >= 8 * most_room(is_shared=True))


def _within(routine: Routine, strides: Sequence[Strides], placing: Placing, limit: int) -> Plan | None:
    # The search looks at every length, so a sliced plan is for just these sizes.
    routine, strides = retyped(routine, {}, fills_sizes=True), [tuple(map(int, each)) for each in strides]
    spare, placing = limit - sum(map(bytes_of, routine.outputs)), _for_the_limit(routine, placing, limit)
    block = min(placing.block, max(_SMALLEST_BLOCK, spare // _BYTES_PER_BLOCK_ENTRY))
    in_small_blocks = (
        replace(placing, block=block, cuts_targets=True) if placing.block < sys.maxsize else placing
    )
    if plan := _sliced(routine, strides, in_small_blocks, limit):
        return plan
    # An input that BLAS cannot read is copied. As a statement of its own, that copy can be sliced too.
    steps = lay_out(routine, strides, placing).steps
    copied = {each.reads[0] for step in steps for each in statements_of(step) if is_copy(each)}
    explicit = with_operands_stored(routine, copied.intersection(routine.inputs))
    return None if explicit == routine else _sliced(explicit, strides, in_small_blocks, limit)


def _sliced(routine: Routine, strides: Sequence[Strides], placing: Placing, limit: int) -> Plan | None:
    schedule = as_schedule(routine)
    results, seen = sum(map(bytes_of, schedule.outputs)), set()
    for share in _SHARES if limit >= results else ():
        smaller = fitted(schedule, results + int(share * (limit - results)), most_work())
        if smaller is None:
            return None
        if smaller.work not in seen:
            seen.add(smaller.work)
            plan = lay_out(verified(smaller.routine(), "slicing"), strides, placing)
            if peak_bytes(plan) <= limit:
                return plan
    return None


def _too_little(
    routine: Routine, strides: Sequence[Strides], placing: Placing, limit: int, enough: int, saved: int
) -> LimitError:
    """The error for a `limit` that no plan meets, though one meets `enough`."""
    results, enough = int(sum(map(bytes_of, routine.outputs))), int(enough)
    low = max(limit, results, 1)
    while enough > _PRECISION * low + 1:
        middle = math.isqrt(low * enough) if enough < 2**40 * low else low * 2**20
        low, enough = (low, middle) if _within(routine, strides, placing, middle) else (middle + 1, enough)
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
