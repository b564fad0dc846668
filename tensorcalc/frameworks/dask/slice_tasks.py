"""What a worker runs of a sliced plan: some of the slices of one loop."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tensorcalc.frameworks.dask.tasks import checked
from tensorcalc.language.expressions import Tensor
from tensorcalc.planning.costs import total_type
from tensorcalc.planning.plan import Strides, axes_in_memory
from tensorcalc.targets.arrays.executor import record_plan
from tensorcalc.targets.arrays.library import NUMPY, UFUNCS
from tensorcalc.targets.arrays.repeating import Repeater
from tensorcalc.targets.arrays.tape import Array


@dataclass(frozen=True, slots=True)
class View:
    """A tensor as it was laid out in the plan, and the slices of it that outer loops have taken."""

    tensor: Tensor
    strides: Strides
    #: An axis, a start and a stop.
    slices: tuple[tuple[int, int, int], ...] = ()

    def of(self, block: Array) -> Array:
        array = checked(block, self.tensor.lengths, self.tensor.dtype)
        # A block may lose its layout on the way between workers.
        if array.size and NUMPY.strides(array) != self.strides:
            order = axes_in_memory(self.tensor, self.strides)
            order += tuple([axis for axis in range(array.ndim) if axis not in order])
            array = array.transpose(order).copy().transpose(np.argsort(order))
        for axis, start, stop in self.slices:
            array = array[(*[slice(None)] * axis, slice(start, stop), ...)]
        return array


@lru_cache(maxsize=256)
def _repeater(packed: bytes) -> Repeater:
    step = pickle.loads(packed)
    return Repeater(step, NUMPY, {count: record_plan(body, NUMPY) for count, body in step.bodies.items()})


def run_slices(packed: bytes, starts: range, views: Sequence[View], *blocks: Array) -> list[Array]:
    """What the slices at `starts` of a pickled `Repeat` give together, for each of its `writes`."""
    repeater = _repeater(packed)
    step, arrays = repeater.step, [view.of(block) for view, block in zip(views, blocks, strict=True)]
    results: list[list[Array]] = [[] for _ in step.writes]
    for start in starts:
        for port, own, part in zip(step.writes, results, repeater.run_slice(arrays, start), strict=True):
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
