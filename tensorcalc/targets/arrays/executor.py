"""Records a whole plan on a tape."""

from __future__ import annotations

from functools import partial
from operator import itemgetter

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.forks import LOADING
from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Load, Tensor
from tensorcalc.language.statements import Scatter, Statement, size
from tensorcalc.language.traversal import loads
from tensorcalc.planning.plan import (
    BLOCK,
    Check,
    Factorisation,
    MatrixProduct,
    OthersProduct,
    Plan,
    Pointwise,
    ReachCheck,
    Redo,
    Repeat,
    Step,
    axes_in_memory,
    statements_of,
)
from tensorcalc.targets.arrays.blocks import Arrays, deferred, record_expression
from tensorcalc.targets.arrays.factorisations import record_factorisation
from tensorcalc.targets.arrays.library import Library, sum_of_squares
from tensorcalc.targets.arrays.matrices import record_product
from tensorcalc.targets.arrays.reductions import record_exclusive_product
from tensorcalc.targets.arrays.repeating import Repeater
from tensorcalc.targets.arrays.scatters import record_scatter
from tensorcalc.targets.arrays.tape import Array, Runner, Slot, Tape
from tensorcalc.targets.arrays.values import Recorder, Stored


def record_plan(plan: Plan, library: Library) -> Runner:
    """A function from the plan's inputs to its outputs."""
    tape = Tape(len(plan.inputs))
    tensors = {
        tensor: Stored(slot, tuple(range(len(tensor.shape)))) for slot, tensor in enumerate(plan.inputs)
    }
    recorder = Recorder(library, tape, tensors, library.block * plan.block // BLOCK)
    for step in plan.steps:
        if isinstance(step, Pointwise) and step.is_compiled:
            with LOADING:
                from tensorcalc.targets.cpu.launching import record_kernel  # loads the loop compiler

            tensors.update(record_kernel(recorder, plan, step))
            continue
        if isinstance(step, Repeat):
            tensors.update(_record_repeat(recorder, step))
            continue
        if isinstance(step, Factorisation):
            tensors.update(record_factorisation(recorder, step))
            continue
        if isinstance(step, Redo):
            tensors[step.statement.target] = _record_redo(recorder, plan, step)
        if isinstance(step, Check):
            _record_check(recorder, step)
        for statement in statements_of(step):
            tensors[statement.target] = _record_statement(recorder, plan, step, statement)
    # NaN and infinity are values like any other, and a branch that is not taken may well hold them.
    return np.errstate(all="ignore")(tape.finish([_as_written(recorder, output) for output in plan.outputs]))


def _record_statement(recorder: Recorder, plan: Plan, step: Step, statement: Statement) -> Stored:
    library, tape, target = recorder.library, recorder.tape, statement.target
    axes = axes_in_memory(target, plan.strides[target])
    if not size(target):
        shape = tuple([target.lengths[axis] for axis in axes])
        return Stored(tape.call(partial(library.full, shape, 0, target.dtype)), axes)
    if isinstance(statement, Scatter):
        return record_scatter(recorder, statement, plan.strides[target])
    order = tuple([statement.indices[axis] for axis in axes])
    if isinstance(step, MatrixProduct):
        factors = [record_expression(recorder, factor, ()) for factor in (step.pair.left, step.pair.right)]
        product = record_product(recorder, step.pair, factors[0], factors[1], step.is_symmetric, step.mirror)
        return Stored(tape.call(library.pack, product.slot), axes)
    if isinstance(step, OthersProduct):
        value = record_exclusive_product(
            recorder, step.product, record_expression(recorder, step.product.factor, ())
        )
    else:
        value = record_expression(recorder, statement.body, order)
    value = recorder.spread(value, order)
    return Stored(tape.call(library.pack if value.fresh else library.copy, value.slot), axes)


def _record_repeat(recorder: Recorder, step: Repeat[Plan]) -> dict[Tensor, Stored]:
    library, tape = recorder.library, recorder.tape
    repeater = Repeater(
        step, library, {count: record_plan(body, library) for count, body in step.bodies.items()}
    )
    results = tape.call(repeater, *[_as_written(recorder, port.tensor) for port in step.reads])
    return {
        port.tensor: Stored(tape.call(itemgetter(place), results), tuple(range(len(port.tensor.shape))))
        for place, port in enumerate(step.writes)
    }


def _record_redo(recorder: Recorder, plan: Plan, step: Redo) -> Stored:
    statement = step.statement
    first_try = recorder.tensors[statement.target]

    def work(arrays: Arrays, result: Array, factor: Array) -> Array:
        if (
            np.isfinite(sum_of_squares(factor)) or np.isfinite(factor).all()
        ):  # only plans with kernels have this step, so it is never traced
            return result
        return arrays.run(lambda inner: record_scatter(inner, statement, plan.strides[statement.target]).slot)

    read = [Load(tensor) for tensor in statement.reads]
    return Stored(
        deferred(recorder, read, work, first_try.slot, recorder.tensors[step.finite].slot), first_try.axes
    )


def _as_written(recorder: Recorder, tensor: Tensor) -> Slot:
    """The tensor with all of its axes, in their own order."""
    stored, library = recorder.tensors[tensor], recorder.library
    slot, axes = stored.slot, sorted(stored.axes)
    if tuple(axes) != stored.axes:
        slot = recorder.tape.call(library.permute(tuple(map(stored.axes.index, axes))), slot)
    return (
        slot if len(axes) == len(tensor.shape) else recorder.tape.call(library.reshape(tensor.lengths), slot)
    )


def _record_check(recorder: Recorder, check: Check) -> None:
    free = check.position.free
    extremes = [
        record_expression(recorder, build.reduce(each, free, check.position), ()) for each in ("min", "max")
    ]
    recorder.tape.call(partial(_verify, recorder.library, check), *[value.slot for value in extremes])


def _verify(library: Library, check: Check, lowest: Array, highest: Array) -> None:
    if isinstance(check, ReachCheck):
        farthest = library.xp.iinfo(library.dtype(INTEGER)).max // (2 * check.scale)
        holds = (lowest >= max(-farthest, check.allowed.start)) & (highest <= farthest)
        library.require(holds, partial(_far_position, check))
        return
    holds = (lowest >= check.allowed.start - check.lowest) & (highest < check.allowed.stop - check.highest)
    library.require(holds, partial(_bad_position, check), lowest, highest)


def _index_arrays(check: Check) -> str:
    return ", ".join({load.tensor.name: None for load in loads(check.position)})


def _far_position(check: Check) -> InputError:
    cause = (
        f"{_index_arrays(check)} holds a value so large that the position in {check.tensor} would overflow"
    )
    return InputError(cause)


def _bad_position(check: Check, lowest: Array, highest: Array) -> InputError:
    first, last = int(lowest) + check.lowest, int(highest) + check.highest
    position = last if first in check.allowed else first
    allowed = f"range({check.allowed.start}, {check.allowed.stop})".replace("(0, ", "(")
    axis = f"axis {check.axis} of {check.tensor}"
    cause = f"{_index_arrays(check)} leads to position {position}, but {axis} has the positions {allowed}"
    return InputError(cause, advice="Positions count from 0. To wrap or hold them, use mod or clamp.")
