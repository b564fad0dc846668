"""Runs a job whose inputs are one chunk each: as one task, or if its plan is sliced, as many."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise
from operator import itemgetter
from typing import TypeGuard

import numpy as np
from dask.base import get_scheduler

from tensorcalc import pipeline
from tensorcalc.frameworks.dask import slice_tasks, tasks
from tensorcalc.frameworks.dask.layers import Chunked, Key, Layer, picked, whole
from tensorcalc.frameworks.dask.slice_tasks import SlicedTensor
from tensorcalc.frameworks.dask.tasks import Work, for_workers, packed_job
from tensorcalc.language.expressions import INTEGER, REAL, Tensor
from tensorcalc.language.statements import Iteration, Port, Scan
from tensorcalc.pipeline import Job
from tensorcalc.planning.plan import Plan, Step, dense_strides, reads_of, writes_of
from tensorcalc.planning.target import Array
from tensorcalc.targets.cpu.target import CPU

#: On all but large clusters the number of tasks is this one, so the bits do not depend on the scheduler.
_LEAST_TASKS = 64
_TASKS_PER_THREAD = 4

_START = Tensor("#start", (), INTEGER)
_Value = tuple[Key, SlicedTensor]


def by_slices(job: Job, inputs: Sequence[Array]) -> list[Array]:
    sources, plan = list(map(Chunked.of, inputs)), _sliced_plan(job)
    wanted = max(_LEAST_TASKS, _TASKS_PER_THREAD * _threads()) if plan else 1
    layer = Layer(sources, job.routine, job.budget, for_workers(job.options), plan, wanted)
    reads = [layer.chunk(source, [0] * len(source.cuts)) for source in sources]
    if plan:
        values = [
            (key, SlicedTensor(each, plan.strides[each]))
            for key, each in zip(reads, plan.inputs, strict=True)
        ]
        outputs = _Spreader(layer).plan(plan, values, wanted)
        key = layer.add("results", slice_tasks.listed, reads=outputs)
    else:
        regions = tuple([(whole(tensor.lengths),) for tensor in job.routine.inputs])
        work = Work(packed_job(job.routine, job.budget, job.options), regions)
        key = layer.add("job", tasks.run_all, work, reads=reads)
    together = layer.finish([key], (), REAL)
    return [
        picked(together, n, (), each.lengths, each.dtype).array for n, each in enumerate(job.routine.outputs)
    ]


@lru_cache(maxsize=256)
def _sliced_plan(job: Job) -> Plan | None:
    if any([isinstance(statement, Scan) for statement in job.routine.statements]):
        return None  # it overwrites what it carries, which other tasks may hold
    strides = tuple([dense_strides(each.lengths) for each in job.routine.inputs])
    plan = pipeline.planned(job, strides, CPU.serving(job.routine))
    return plan if _is_sliced(plan) else None


def _is_sliced(plan: Plan) -> bool:
    return any(map(_is_spread, plan.steps))


def _is_spread(step: Step) -> TypeGuard[Iteration[Plan]]:
    """Whether it is a loop whose steps can be tasks of their own."""
    return isinstance(step, Iteration) and not step.carried


def _as_loops(plan: Plan) -> Iterator[Iteration[Plan]]:
    """The plan's loops, with each run of other steps as a loop that runs once."""
    end = 0
    for is_spread, group in groupby(plan.steps, _is_spread):
        steps = tuple(group)
        end += len(steps)
        if is_spread:
            yield from filter(_is_spread, steps)
            continue
        made = [tensor for step in steps for tensor in writes_of(step)]
        read = dict.fromkeys([tensor for step in steps for tensor in reads_of(step) if tensor not in made])
        needed = {*plan.outputs, *[tensor for step in plan.steps[end:] for tensor in reads_of(step)]}
        results = tuple([tensor for tensor in made if tensor in needed])
        body = Plan((*read, _START), steps, results, {**plan.strides, _START: ()})
        yield Iteration(1, 1, tuple(map(Port, read)), tuple(map(Port, results)), {1: body})


def _threads() -> int:
    """How many tasks the workers of the current client can run at once; 0 without a client."""
    client = getattr(get_scheduler(), "__self__", None)
    if not hasattr(client, "nthreads") or getattr(client, "asynchronous", True):
        return 0
    return sum(client.nthreads().values())  # type: ignore[union-attr]


@dataclass(frozen=True)
class _Spreader:
    layer: Layer
    #: Each loop as bytes, by its identity: an inner one comes up in every slice of the outer.
    packed: dict[int, tuple[Iteration[Plan], bytes]] = field(default_factory=dict)

    def plan(self, plan: Plan, inputs: Sequence[_Value], wanted: int) -> list[Key]:
        """The outputs of a sliced plan, each of whose loops becomes about `wanted` tasks."""
        values = dict(zip(plan.inputs, inputs, strict=True))
        for step in _as_loops(plan):
            reads = [values[port.tensor] for port in step.reads]
            goes_deeper = 1 < step.count < wanted and all(map(_is_sliced, step.bodies.values()))
            results = (self._flattened if goes_deeper else self._batches)(step, reads, wanted)
            for port, parts in zip(step.writes, zip(*results, strict=True), strict=True):
                view = SlicedTensor(port.tensor, plan.strides[port.tensor])
                values[port.tensor] = self._joined(port, parts), view
        return [values[output][0] for output in plan.outputs]

    def _batches(self, step: Iteration[Plan], reads: Sequence[_Value], wanted: int) -> list[list[Key]]:
        packed = self.packed.get(id(step), (step, b""))[1] or pickle.dumps(step)
        self.packed[id(step)] = step, packed
        starts, count = range(0, step.length, step.chunk), min(step.count, wanted)
        keys, views = [key for key, _ in reads], [view for _, view in reads]
        results = []
        for first, stop in pairwise([step.count * number // count for number in range(count + 1)]):
            arguments = (packed, starts[first:stop], views)
            kind = "slices" if step.count > 1 else "steps"
            key = self.layer.add(kind, slice_tasks.run_slices, *arguments, reads=keys)
            results.append(
                [self.layer.add("pick", itemgetter(n), reads=[key]) for n in range(len(step.writes))]
            )
        return results

    def _flattened(self, step: Iteration[Plan], reads: Sequence[_Value], wanted: int) -> list[list[Key]]:
        results = []
        for start in range(0, step.length, step.chunk):
            stop = min(start + step.chunk, step.length)
            pieces = [
                (key, view.sliced(port.axis, start, stop))
                for port, (key, view) in zip(step.reads, reads, strict=True)
            ]
            pieces.append((self.layer.add("start", np.array, start, INTEGER), SlicedTensor(_START, ())))
            results.append(self.plan(step.bodies[stop - start], pieces, -(-wanted // step.count)))
        return results

    def _joined(self, port: Port, parts: Sequence[Key]) -> Key:
        if len(parts) == 1:
            return parts[0]
        if port.axis is not None:
            return self.layer.add("join", slice_tasks.side_by_side, port.axis, reads=parts)
        shape = port.tensor.lengths
        return self.layer.merged(
            port.combine or "", shape, port.tensor.dtype, [(key, whole(shape)) for key in parts]
        )
