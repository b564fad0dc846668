"""Jobs made from jobs, for frameworks that differentiate and batch a call after it has been made.

Each result is a job like any other, so these compose to any order. Inputs and outputs go by position.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from tensorcalc.calculus.batching import batch_indices, batched
from tensorcalc.calculus.modes import with_tangents
from tensorcalc.calculus.reverse import cotangents_for, with_gradients
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import DType, Tensor
from tensorcalc.language.kinds import by_kind
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.retyping import retyped
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Define, Factor, Routine
from tensorcalc.language.zeros import without_variations, without_zeros
from tensorcalc.pipeline import Job
from tensorcalc.planning.factorising import factorised_once
from tensorcalc.planning.fusion import storage_budget
from tensorcalc.planning.planner import reordered
from tensorcalc.planning.splitting import split

Places = tuple[int, ...]

#: It may stand for another type of 16 bits, which is then computed in float32.
HALF = np.dtype(np.float16)
#: Changes for `in_dtypes`.
FROM_HALF = (HALF, np.dtype(np.float32))
TO_SINGLE = ((np.dtype("d"), np.dtype("f")), (np.dtype("D"), np.dtype("F")))


@dataclass(frozen=True, eq=False)
class Saving:
    """A job whose outputs are those of another, and then the intermediates that its gradients need.

    They are outputs, not kept on the side, since a second derivative has to flow through them.
    """

    job: Job
    #: The outputs that `pullback` may read.
    kept: Places
    #: The inputs that it was made for, and the routine with their gradients that it was cut from.
    wrt: Places = ()
    joint: Routine | None = None


@dataclass(frozen=True, eq=False)
class Pullback:
    """A job from some of another's inputs and outputs, then the cotangents, to the gradients."""

    job: Job
    #: Places among the other job's inputs followed by its outputs.
    reads: Places


def _derived(job: Job, routine: Routine) -> Job:
    return Job(routine, job.budget, replace(job.options, c_order=False))


def _with_gradients(job: Job, wrt: Places, seeded: Places) -> Routine:
    routine = reordered(job.routine)
    cotangents = [each if place in seeded else None for place, each in enumerate(cotangents_for(routine))]
    joint = with_gradients(routine, [routine.inputs[place] for place in wrt], cotangents)
    return factorised_once(reordered(joint))


def inexact_places(tensors: tuple[Tensor, ...]) -> Places:
    return tuple([place for place, tensor in enumerate(tensors) if tensor.dtype.kind in "fc"])


@by_kind
def saving(job: Job, wrt: Places, is_lean: bool = False) -> Saving:
    """A lean one keeps only decompositions. Unlike other intermediates, they are the same at all sizes."""
    if not wrt:
        return _with_factors(job)
    joint, count = _with_gradients(job, wrt, inexact_places(job.routine.outputs)), len(job.routine.outputs)
    most_saved = -1 if is_lean else job.options.most_saved
    forward, _ = split(joint, count, joint.inputs[len(job.routine.inputs) :], job.budget, most_saved)
    results, needed = forward.outputs[:count], set(forward.outputs[count:]).difference(forward.inputs)
    outputs = (
        *results,
        *[each for each in forward.outputs[count:] if each in needed and each not in results],
    )
    kept = tuple([place for place, tensor in enumerate(outputs) if tensor in needed])
    return Saving(_extended(job, replace(forward, outputs=outputs)), kept, wrt, joint)


def _extended(job: Job, routine: Routine) -> Job:
    """The job with a routine whose further outputs are saved intermediates."""
    added = len(routine.outputs) - len(job.routine.outputs)
    return replace(job, routine=routine, backward=None, saved=job.saved + added)


def _with_factors(job: Job) -> Saving:
    """A tangent may still be asked for. Computed again, the vectors of equal values could be other ones."""
    if not any([isinstance(statement, Factor) for statement in job.routine.statements]):
        return Saving(job, ())
    routine = without_variations(job.routine)
    factors = [statement.target for statement in routine.statements if isinstance(statement, Factor)]
    outputs = (*routine.outputs, *[tensor for tensor in factors if tensor not in routine.outputs])
    kept = tuple([outputs.index(tensor) for tensor in factors])
    return Saving(_extended(job, replace(job.routine, outputs=outputs)), kept)


@by_kind
def pullback(forward: Saving, wrt: Places, seeded: Places, takes_all: bool = False) -> Pullback:
    """The gradients to the inputs at `wrt`, from cotangents of the outputs at `seeded`."""
    job, inputs = forward.job, len(forward.job.routine.inputs)
    if not (joint := _as_it_was_cut(forward, wrt, seeded)):
        joint = _with_gradients(job, wrt, seeded)
    outputs = len(job.routine.outputs)
    places = {joint.outputs[place]: inputs + place for place in forward.kept}
    places.update({tensor: place for place, tensor in enumerate(joint.inputs[:inputs])})
    remaining = tuple([statement for statement in joint.statements if statement.target not in places])
    backward = without_dead_statements(Routine((), remaining, joint.outputs[outputs:]))
    needed = {*[tensor for statement in backward.statements for tensor in statement.reads], *backward.outputs}
    read = [tensor for tensor in places if tensor in needed or takes_all]
    routine = replace(backward, inputs=(*read, *joint.inputs[inputs:]))
    return Pullback(_derived(job, routine), tuple([places[tensor] for tensor in read]))


def _as_it_was_cut(forward: Saving, wrt: Places, seeded: Places) -> Routine | None:
    """Derived afresh, a loop could want other tapes than those that were kept, and would run again."""
    joint, routine = forward.joint, forward.job.routine
    if not joint:
        return None
    results = len(joint.outputs) - len(forward.wrt)
    if max(seeded) >= results or not set(wrt) <= set(forward.wrt):
        return None
    cotangents = dict(
        zip(inexact_places(routine.outputs[:results]), joint.inputs[len(routine.inputs) :], strict=True)
    )
    gradients = [joint.outputs[results + forward.wrt.index(place)] for place in wrt]
    absent = [tensor for place, tensor in cotangents.items() if place not in seeded]
    zeros = [Define(each, axis_indices(each.shape), build.constant(0, each.dtype)) for each in absent]
    inputs = (*routine.inputs, *map(cotangents.__getitem__, seeded))
    cut = Routine(inputs, (*zeros, *joint.statements), (*routine.outputs, *gradients))
    return without_zeros(cut, absent) if absent else cut


@by_kind
def pushforward(forward: Saving, wrt: Places, count: int) -> Job:
    """From the inputs, the kept outputs and tangents of the inputs at `wrt`, to those of `count` outputs."""
    routine = reordered(forward.job.routine)
    both, inputs = with_tangents(routine, [routine.inputs[place] for place in wrt]), len(routine.inputs)
    known, block = dict.fromkeys(routine.inputs), Block.beside(both)
    for tensor in [both.outputs[place] for place in forward.kept]:
        known[block.tensor(tensor.name, tensor.shape, tensor.dtype) if tensor in known else tensor] = None
    remaining = tuple([statement for statement in both.statements if statement.target not in known])
    tangents = both.outputs[len(routine.outputs) :][:count]
    pushed = Routine((*known, *both.inputs[inputs:]), remaining, tangents)
    return _derived(forward.job, without_dead_statements(pushed))


@by_kind
def mapped(job: Job, places: Places, length: int) -> Job:
    """The job with a leading axis of `length` on the inputs at `places`, and on every output."""
    routine, extent = job.routine, build.integer(length)
    chosen = [routine.inputs[place] for place in places]
    inputs = {tensor: Tensor(tensor.name, (extent, *tensor.shape), tensor.dtype) for tensor in chosen}
    many = batched(routine, batch_indices(routine, [extent]), inputs)
    return Job(many, max(job.budget, storage_budget(many)), job.options, saved=job.saved)


@by_kind
def in_c_order(job: Job) -> Job:
    return replace(job, options=replace(job.options, c_order=True))


def half_results(job: Job) -> Places:
    """The outputs to round to 16 bits again. Not saved ones: a maximum must equal one of its terms."""
    results = job.routine.outputs[: len(job.routine.outputs) - job.saved]
    return tuple([place for place, tensor in enumerate(results) if tensor.dtype == HALF])


@by_kind
def in_dtypes(job: Job, *changes: tuple[DType, DType]) -> Job:
    """The job with the second dtype of each pair wherever it has the first."""
    if not changes:
        return job
    return replace(job, routine=retyped(job.routine, dict(changes), fills_sizes=False), backward=None)
