"""Runs a job whose inputs are one chunk each: as one task, or if its plan is sliced, as many."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter

import numpy as np
from dask.base import get_scheduler

from tensorcalc import pipeline
from tensorcalc.frameworks.dask import slice_tasks, tasks
from tensorcalc.frameworks.dask.layers import Chunked, Key, Layer, picked, whole
from tensorcalc.frameworks.dask.slice_tasks import View
from tensorcalc.frameworks.dask.tasks import Work, for_workers, packed_job
from tensorcalc.language.expressions import INTEGER, REAL, Tensor
from tensorcalc.pipeline import Job
from tensorcalc.planning.plan import Plan, Port, Repeat, dense_strides
from tensorcalc.targets.arrays.library import NUMPY
from tensorcalc.targets.arrays.tape import Array

#: On all but large clusters the number of tasks is this one, so the bits do not depend on the scheduler.
_LEAST_TASKS = 64
_TASKS_PER_THREAD = 4

_Value = tuple[Key, View]


def by_slices(job: Job, inputs: Sequence[Array]) -> list[Array]:
    sources, plan = list(map(Chunked.of, inputs)), _sliced_plan(job)
    wanted = max(_LEAST_TASKS, _TASKS_PER_THREAD * _threads()) if plan else 1
    layer = Layer(sources, job.routine, job.budget, for_workers(job.options), plan, wanted)
    reads = [layer.chunk(source, [0] * len(source.cuts)) for source in sources]
    if plan:
        values = [(key, View(each, plan.strides[each])) for key, each in zip(reads, plan.inputs, strict=True)]
        outputs = _Spreader(layer).plan(plan, values, wanted)
        key = layer.add("results", slice_tasks.listed, reads=outputs)
    else:
        regions = tuple([(whole(tensor.lengths),) for tensor in job.routine.inputs])
        work = Work(packed_job(job.routine, job.budget, job.options), regions)
        key = layer.add("job", tasks.run_all, work, reads=reads)
    together = layer.finish([key], (), REAL)
    return [picked(together, n, each.lengths, each.dtype).array for n, each in enumerate(job.routine.outputs)]


@lru_cache(maxsize=256)
def _sliced_plan(job: Job) -> Plan | None:
    plan = pipeline.planned(job, tuple([dense_strides(each.lengths) for each in job.routine.inputs]), NUMPY)
    return plan if isinstance(plan, Plan) and _is_sliced(plan) else None


def _is_sliced(plan: Plan) -> bool:
    """In a sliced plan every step is a loop, though some run only once."""
    return bool(plan.steps) and all([isinstance(step, Repeat) for step in plan.steps])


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
    packed: dict[int, bytes] = field(default_factory=dict)

    def plan(self, plan: Plan, inputs: Sequence[_Value], wanted: int) -> list[Key]:
        """The outputs of a sliced plan, each of whose loops becomes about `wanted` tasks."""
        values = dict(zip(plan.inputs, inputs, strict=True))
        for step in plan.steps:
            assert isinstance(step, Repeat)
            reads = [values[port.tensor] for port in step.reads]
            goes_deeper = step.count < wanted and all(map(_is_sliced, step.bodies.values()))
            results = (self._flattened if goes_deeper else self._batches)(step, reads, wanted)
            for port, parts in zip(step.writes, zip(*results, strict=True), strict=True):
                values[port.tensor] = self._joined(port, parts), View(port.tensor, plan.strides[port.tensor])
        return [values[output][0] for output in plan.outputs]

    def _batches(self, step: Repeat[Plan], reads: Sequence[_Value], wanted: int) -> list[list[Key]]:
        if id(step) not in self.packed:
            self.packed[id(step)] = pickle.dumps(step)
        starts, count = range(0, step.length, step.chunk), min(step.count, wanted)
        keys, views = [key for key, _ in reads], [view for _, view in reads]
        results = []
        for first, stop in pairwise([step.count * number // count for number in range(count + 1)]):
            arguments = (self.packed[id(step)], starts[first:stop], views)
            kind = "slices" if step.count > 1 else "steps"
            key = self.layer.add(kind, slice_tasks.run_slices, *arguments, reads=keys)
            results.append(
                [self.layer.add("pick", itemgetter(n), reads=[key]) for n in range(len(step.writes))]
            )
        return results

    def _flattened(self, step: Repeat[Plan], reads: Sequence[_Value], wanted: int) -> list[list[Key]]:
        results = []
        for start in range(0, step.length, step.chunk):
            stop = min(start + step.chunk, step.length)
            pieces = [
                (
                    key,
                    view
                    if port.axis is None
                    else replace(view, slices=(*view.slices, (port.axis, start, stop))),
                )
                for port, (key, view) in zip(step.reads, reads, strict=True)
            ]
            position = (
                self.layer.add("start", np.array, start, INTEGER),
                View(Tensor("start", (), INTEGER), ()),
            )
            results.append(
                self.plan(step.bodies[stop - start], [*pieces, position], -(-wanted // step.count))
            )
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
