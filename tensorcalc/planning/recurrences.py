"""Chooses the statements and the recurrences that are small enough to share one piece of machine code."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Protocol

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Load, Tensor
from tensorcalc.language.positions import whole
from tensorcalc.language.scans import result_types
from tensorcalc.language.shapes import size
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import (
    Define,
    Factor,
    Recurrence,
    Routine,
    Scan,
    Scatter,
    Statement,
    all_statements,
    factors_by_call,
    scans_by_call,
)
from tensorcalc.language.tables import sees_its_own_update, with_early_reads
from tensorcalc.planning import costs, rates
from tensorcalc.planning.checks import Check, checks_for
from tensorcalc.planning.machine import cores
from tensorcalc.planning.plan import (
    Factorisation,
    Plan,
    Pointwise,
    Step,
    Stepped,
    Strides,
    View,
    dense_strides,
)
from tensorcalc.planning.sharing import with_shared_work
from tensorcalc.planning.takeovers import with_late_results, with_takeovers
from tensorcalc.planning.target import Placing
from tensorcalc.planning.turning import with_turned_matrices
from tensorcalc.planning.windows import is_moving_window, window_strides

#: Beyond this, BLAS, tiles and threads gain more than one piece of code saves.
MOST_INLINED_POINTS = 2**15
#: For so few statements the driver is quicker than compiling, but a loop is mostly run again and again.
LEAST_INLINED_RUNS = 128
#: Beyond this many statements, compiling takes too long.
_MOST_INLINED = 400
#: Work that is this many times less than the rest of its step.
_NEGLIGIBLE = 20
#: More steps than this make no difference to a plan.
_MANY_STEPS = 2**10
#: LAPACK spends more on being called than on a matrix with so short a side.
_LONGEST_BATCHED_SIDE = 8


class BodyPlanner(Protocol):
    def __call__(self, routine: Routine, input_strides: Sequence[Strides], *, carried: int) -> Plan: ...


def rough_steps(recurrence: Recurrence[Routine]) -> int:
    steps = whole(recurrence.stepping.length)
    return _MANY_STEPS if steps >= _MANY_STEPS // 8 else max(1, typical(steps))


def _runs(statement: Statement) -> int:
    """Roughly how many statements are run for it."""
    if not isinstance(statement, Scan):
        return 1
    inner = [each for each in statement.recurrence.body.statements if not isinstance(each, Scan)]
    calls = [own[0] for own in scans_by_call(statement.recurrence.body.statements).values()]
    return rough_steps(statement.recurrence) * (len(inner) + sum(map(_runs, calls)))


def _is_batch_of_small_matrices(statement: Statement, placing: Placing) -> bool:
    if type(statement) is not Factor or not placing.target.can_inline(statement):
        return False
    *batch, _, side = (matrices := statement.operands[0]).lengths
    return (
        matrices.dtype.char in "fdFD"
        and side <= _LONGEST_BATCHED_SIDE
        and math.prod(batch) >= LEAST_INLINED_RUNS
    )


def _is_inlined(statement: Statement, placing: Placing) -> bool:
    if _is_batch_of_small_matrices(statement, placing):
        return True
    if not (placing.repeats or isinstance(statement, Scan)) or not placing.target.compiles:
        return False
    # A body has a few statements at least, and a tile is one of many.
    if _runs(statement) * max(1, 4 * placing.repeats) < LEAST_INLINED_RUNS and not placing.is_cut:
        return False
    plain = [each for each in all_statements([statement]) if not isinstance(each, Scan)]
    return (
        len(plain) <= _MOST_INLINED
        and all(
            placing.target.can_inline(each)
            and (size(each.operands[-1]) if isinstance(each, Factor) else costs.points(each))
            <= MOST_INLINED_POINTS
            for each in plain
        )
        and not any([each.dtype.char in "egG" for each in (*statement.reads, statement.target)])
    )


def _dwarfed(body: Routine, small: Collection[Tensor]) -> list[Tensor]:
    """The small statements, if beside the large ones their time is not worth the time to compile them."""
    plain = [each for each in body.statements if isinstance(each, Define | Scatter)]
    own, large = ([each for each in plain if (each.target in small) == wanted] for wanted in (True, False))
    if not (own and large):
        return []
    uncompiled = sum(
        [
            len(each.nodes)
            * (rates.PER_OPERATION + typical(costs.points(each)) * (not is_moving_window(each)))
            // 2
            for each in own
        ]
    )
    rest = sum([typical(costs.points(each)) for each in large]) // (rates.MULTIPLY_ADDS_PER_CYCLE * cores())
    return [each.target for each in own] if _NEGLIGIBLE * uncompiled < rest else []


def grouped(routine: Routine, placing: Placing) -> Iterator[Routine | list[Statement]]:
    """The statements in runs. A run that is to be one piece of machine code comes as a routine."""
    calls = dict[object, Sequence[Statement]](
        [*factors_by_call(routine.statements).items(), *scans_by_call(routine.statements).items()]
    )
    if not (placing.repeats or calls):
        yield list(routine.statements)
        return
    units: list[Sequence[Statement]] = [
        calls.pop(each.call, []) if isinstance(each, Factor | Scan) else [each] for each in routine.statements
    ]
    small = {unit[0].target for unit in units if unit and _is_inlined(unit[0], placing)}
    small.difference_update(_dwarfed(routine, small))
    runs = [
        (is_inlined, [statement for unit in group for statement in unit])
        for is_inlined, group in groupby(filter(None, units), lambda unit: unit[0].target in small)
    ]
    for number, (is_inlined, statements) in enumerate(runs):
        made = [statement.target for statement in statements]
        read = dict.fromkeys(
            [tensor for statement in statements for tensor in statement.reads if tensor not in made]
        )
        later = {
            *routine.outputs,
            *[tensor for _, others in runs[number + 1 :] for each in others for tensor in each.reads],
        }
        yield (
            Routine(tuple(read), tuple(statements), tuple([each for each in made if each in later]))
            if is_inlined
            else statements
        )


def stepped(
    results: Sequence[Scan], strides: dict[Tensor, Strides], names: Block, plan_body: BodyPlanner
) -> Stepped:
    """The step for one call of a recurrence. The strides of its results are added to `strides`."""
    recurrence, operands = results[0].call
    targets = {each.part: each.target for each in results}
    made = [
        targets.get(part) or names.tensor("unused", *kind)
        for part, kind in enumerate(result_types(recurrence))
    ]
    strides.update({each: dense_strides(each.lengths) for each in made})
    fixed = operands[: len(operands) - recurrence.carried]
    seen = [(), *[strides[each] for each in (*fixed, *made[: recurrence.carried])]]
    body = plan_body(recurrence.body, seen, carried=recurrence.carried)
    return Stepped(Recurrence(recurrence.stepping, body, recurrence.carried), operands, tuple(made))


def inlined_plan(routine: Routine, strides: dict[Tensor, Strides], fixed: Collection[Tensor]) -> Plan:
    """A step for each statement, and all that it makes in C order. Its strides are added to `strides`.

    No step changes the `fixed` tensors, so a window on one of them is not copied.
    """
    routine = with_turned_matrices(with_shared_work(routine), strides)
    own, block = {each: strides[each] for each in routine.inputs}, Block.beside(routine)
    factors, scans = factors_by_call(routine.statements), scans_by_call(routine.statements)
    steps: list[Step] = []
    checked: set[Check] = set()

    def add(statement: Statement) -> None:
        own[statement.target] = dense_strides(statement.target.lengths)
        steps.append(Pointwise((statement,)))

    for statement in routine.statements:
        if isinstance(statement, Scan):
            steps += (
                [stepped(scans.pop(statement.call), own, block, _inlined_body)]
                if statement.call in scans
                else []
            )
            continue
        if isinstance(statement, Factor):
            own[statement.target] = dense_strides(statement.target.lengths)
            steps += [Factorisation(tuple(factors.pop(statement.call)))] if statement.call in factors else []
            continue
        for check in [each for each in checks_for(statement) if each not in checked]:
            checked.add(check)
            extremes = [block.define(name, (), check.extreme(name)) for name in ("min", "max")]
            for each in block.statements[-2:]:
                add(each)
            steps.append(replace(check, extremes=tuple(extremes)))
        if isinstance(statement, Scatter) and sees_its_own_update(statement):
            # All that it writes is worked out first, so that it can still be written in place.
            statement = replace(statement, body=block.store(statement.body))
            add(block.statements[-1])
        source = statement.body
        is_view = (
            isinstance(statement, Define)
            and is_moving_window(statement)
            and statement.target not in routine.outputs
        )
        if is_view and isinstance(source, Load) and source.tensor in fixed:
            own[statement.target] = window_strides(statement, own[source.tensor])
            steps.append(View((statement,)))
        else:
            add(statement)
    strides.update({each: own[each] for each in routine.outputs if each not in routine.inputs})
    return Plan(
        routine.inputs, tuple(steps), routine.outputs, own, is_tight=True, is_repeated=True, is_inlined=True
    )


def _inlined_body(routine: Routine, input_strides: Sequence[Strides], *, carried: int) -> Plan:
    """Here an output may be any tensor, since each is copied to where it goes."""
    donated = routine.inputs[len(routine.inputs) - carried :]
    strides = dict(zip(routine.inputs, input_strides, strict=True))
    plan = inlined_plan(
        with_early_reads(with_late_results(routine), donated),
        strides,
        set(routine.inputs).difference(donated),
    )
    return with_takeovers(replace(plan, donated=donated))
