"""What a worker runs of a sliced plan: some of the slices of one loop."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tensorcalc.frameworks.dask.tasks import checked
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Iteration, Routine
from tensorcalc.planning.costs import total_type
from tensorcalc.planning.plan import Plan, Strides, axes_in_memory
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.arrays.library import NUMPY, UFUNCS
from tensorcalc.targets.arrays.loops import run_step
from tensorcalc.targets.cpu.target import CPU, strides_in


@dataclass(frozen=True, slots=True)
class SlicedTensor:
    """A tensor as it was laid out in the plan, and the slices of it that outer loops have taken."""

    tensor: Tensor
    strides: Strides
    #: An axis, a start and a stop.
    slices: tuple[tuple[int, int, int], ...] = ()

    def sliced(self, axis: int | None, start: int, stop: int) -> SlicedTensor:
        return self if axis is None else replace(self, slices=(*self.slices, (axis, start, stop)))

    def of(self, block: Array) -> Array:
        array = checked(block, self.tensor.lengths, self.tensor.dtype)
        # A block may lose its layout on the way between workers.
        if array.size and strides_in(array) != self.strides:
            order = axes_in_memory(self.tensor, self.strides)
            order += tuple([axis for axis in range(array.ndim) if axis not in order])
            array = array.transpose(order).copy().transpose(np.argsort(order))
        for axis, start, stop in self.slices:
            array = array[(*[slice(None)] * axis, slice(start, stop), ...)]
        return array


@lru_cache(maxsize=256)
def _unpacked(packed: bytes) -> Iteration[Runner]:
    loop: Iteration[Plan] = pickle.loads(packed)
    target = CPU.serving(Routine(tuple(loop.bodies[loop.chunk].strides), (), ()))
    return loop.with_bodies(lambda body: target.prepare(body)(()))


def run_slices(packed: bytes, starts: range, views: Sequence[SlicedTensor], *blocks: Array) -> list[Array]:
    """What the slices at `starts` of a pickled loop give together, for each of its `writes`."""
    step, arrays = _unpacked(packed), [view.of(block) for view, block in zip(views, blocks, strict=True)]
    results: list[list[Array]] = [[] for _ in step.writes]
    for start in starts:
        for port, own, part in zip(step.writes, results, run_step(step, NUMPY, arrays, start), strict=True):
            if port.axis is not None or len(starts) == 1:
                own.append(np.asarray(part))
            elif not own:
                own.append(np.asarray(part, total_type(step, port)))
            else:
                with np.errstate(all="ignore"):
                    UFUNCS[port.combine or ""](own[0], part, out=own[0])
    with np.errstate(all="ignore"):
        return [
            side_by_side(port.axis, *own).astype(port.tensor.dtype, copy=False)
            for port, own in zip(step.writes, results, strict=True)
        ]


def side_by_side(axis: int | None, *parts: Array) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def listed(*blocks: Array) -> list[Array]:
    return list(blocks)
