"""Runs a plan once for each slice of an index, and joins the results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tensorcalc import progress
from tensorcalc.language.expressions import INTEGER
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.planning.costs import total_type
from tensorcalc.planning.plan import Plan, Port, Repeat
from tensorcalc.targets.arrays.library import NUMPY, UFUNCS, Library
from tensorcalc.targets.arrays.tape import Array, Runner


@dataclass(frozen=True, slots=True)
class Repeater:
    """Called with the arrays of the step's `reads`, it returns those of its `writes`."""

    step: Repeat[Plan]
    library: Library
    #: By the length of the slice.
    runners: Mapping[int, Runner]

    def __call__(self, *arrays: Array) -> list[Array]:
        step = self.step
        if step.count == 1:
            return self.run_slice(arrays, 0)
        totals: list[Array] = [None] * len(step.writes)
        with progress.bar("slices", step.count) as advance:
            for start in range(0, step.length, step.chunk):
                self._join(totals, self.run_slice(arrays, start), start)
                advance(1)
        return list(map(self._finished, step.writes, totals))

    def run_slice(self, arrays: Sequence[Array], start: int) -> list[Array]:
        library, count = self.library, min(self.step.chunk, self.step.length - start)
        pieces = [
            array if port.axis is None else array[_window(port.axis, start, count)]
            for port, array in zip(self.step.reads, arrays, strict=True)
        ]
        if library is not NUMPY:
            return self.runners[count]([*pieces, library.full((), start, INTEGER)])
        pieces, plan = [*map(np.asarray, pieces), np.array(start, INTEGER)], self.step.bodies[count]
        for tensor, piece in zip(plan.inputs, pieces, strict=True) if start < 2 * self.step.chunk else ():
            if piece.size and library.strides(piece) != plan.strides[tensor]:
                raise AssertionError("a slice does not have the layout that was planned")
        return self.runners[count](pieces)

    def _join(self, totals: list[Array], parts: Sequence[Array], start: int) -> None:
        join = self._joined_in_place if self.library is NUMPY else self._joined
        totals[:] = [join(*each, start) for each in zip(self.step.writes, totals, parts, strict=True)]

    def _joined_in_place(self, port: Port, total: Array, part: Array, start: int) -> Array:
        if port.axis is not None:
            total = np.empty(port.tensor.lengths, port.tensor.dtype) if total is None else total
            total[_window(port.axis, start, part.shape[port.axis])] = part
            return total
        if total is None:
            return np.asarray(part, total_type(self.step, port))
        return UFUNCS[port.combine or ""](total, part, out=total)

    def _joined(self, port: Port, total: Array, part: Array, start: int) -> Array:
        if port.axis is not None:
            return [*(total or ()), part]
        part = self.library.cast(total_type(self.step, port))(part)
        combine = FUNCTIONS[REDUCTIONS[port.combine or ""].combine or ""]
        return part if total is None else combine.evaluate(self.library.xp, total, part)

    def _finished(self, port: Port, total: Array) -> Array:
        if isinstance(total, list):
            return self.library.xp.concat(total, axis=port.axis)
        is_wide = total_type(self.step, port) != port.tensor.dtype
        return self.library.cast(port.tensor.dtype)(total) if is_wide else total


def _window(axis: int, start: int, count: int) -> tuple[object, ...]:
    return *[slice(None)] * axis, slice(start, start + count), ...
