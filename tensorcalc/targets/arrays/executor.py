"""Records a whole plan on a tape."""

from __future__ import annotations

from functools import partial
from operator import itemgetter

import numpy as np

from tensorcalc.language.expressions import INTEGER, Tensor
from tensorcalc.language.shapes import size
from tensorcalc.language.statements import Define, Iteration, Scatter, Statement
from tensorcalc.planning.checks import Check
from tensorcalc.planning.plan import (
    Factorisation,
    InPlace,
    MatrixProduct,
    OthersProduct,
    Plan,
    Step,
    Stepped,
    axes_in_memory,
    statements_of,
    writes_of,
)
from tensorcalc.planning.target import Array, Runner
from tensorcalc.planning.windows import is_moving_window
from tensorcalc.targets.arrays.expressions import record_expression
from tensorcalc.targets.arrays.factorisations import record_factorisation
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.loops import run_loop
from tensorcalc.targets.arrays.matrices import record_product
from tensorcalc.targets.arrays.recurrences import record_window, run_recurrence
from tensorcalc.targets.arrays.reductions import record_exclusive_product
from tensorcalc.targets.arrays.scatters import record_scatter
from tensorcalc.targets.arrays.tape import Tape
from tensorcalc.targets.arrays.values import Recorder, Stored


def record_plan(plan: Plan, library: Library) -> Runner:
    """A function from the plan's inputs to its outputs."""
    tape = Tape(len(plan.inputs))
    tensors = {
        tensor: Stored(slot, tuple(range(len(tensor.shape)))) for slot, tensor in enumerate(plan.inputs)
    }
    recorder = Recorder(library, tape, tensors)
    for step in plan.steps:
        if isinstance(step, Iteration | Stepped):
            tensors.update(_record_loop(recorder, step))
        elif isinstance(step, Factorisation):
            tensors.update(record_factorisation(recorder, step))
        elif isinstance(step, Check):
            tape.call(partial(_verify, library, step), *[tensors[each].slot for each in step.extremes])
        else:
            (statement,) = statements_of(step)
            tensors[statement.target] = _record_statement(recorder, plan, step, statement)
    # NaN and infinity are values like any other, and a branch that is not taken may well hold them.
    return np.errstate(all="ignore")(tape.finish([recorder.as_written(output) for output in plan.outputs]))


def _record_statement(recorder: Recorder, plan: Plan, step: Step, statement: Statement) -> Stored:
    library, tape, target = recorder.library, recorder.tape, statement.target
    axes = axes_in_memory(target, plan.strides[target])
    if not size(target):
        shape = tuple([target.lengths[axis] for axis in axes])
        return Stored(tape.call(partial(library.full, shape, 0, target.dtype)), axes)
    if isinstance(statement, Define | Scatter) and is_moving_window(statement):
        return record_window(recorder, statement, isinstance(step, InPlace))
    if isinstance(statement, Scatter):
        return record_scatter(recorder, statement, plan.strides[target], isinstance(step, InPlace))
    order = tuple([statement.indices[axis] for axis in axes])
    if isinstance(step, MatrixProduct):
        factors = [record_expression(recorder, factor, ()) for factor in (step.pair.left, step.pair.right)]
        product = record_product(recorder, step.pair, factors[0], factors[1])
        return Stored(tape.call(library.pack, product.slot), axes)
    if isinstance(step, OthersProduct):
        value = record_exclusive_product(
            recorder, step.product, record_expression(recorder, step.product.factor, ())
        )
    else:
        value = record_expression(recorder, statement.body, order)
    value = recorder.spread(value, order)
    return Stored(tape.call(library.pack if value.fresh else library.copy, value.slot), axes)


def _record_loop(recorder: Recorder, step: Iteration[Plan] | Stepped) -> dict[Tensor, Stored]:
    library, tape = recorder.library, recorder.tape
    if isinstance(step, Stepped):
        run, read = (
            partial(run_recurrence, step, record_plan(step.recurrence.body, library), library),
            step.operands,
        )
    else:
        run = partial(run_loop, step.with_bodies(lambda body: record_plan(body, library)), library)
        read = tuple([port.tensor for port in step.reads])
    results = tape.call(run, *map(recorder.as_written, read))
    return {
        tensor: Stored(tape.call(itemgetter(place), results), tuple(range(len(tensor.shape))))
        for place, tensor in enumerate(writes_of(step))
    }


def _verify(library: Library, check: Check, least: Array, greatest: Array) -> None:
    holds = check.holds(least, greatest, library.xp.iinfo(library.dtype(INTEGER)).max)
    library.require(holds, partial(Check.refusal, check), least, greatest)
