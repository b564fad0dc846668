"""What the executor asks of an array library, beyond calling the standard's functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from operator import itemgetter, methodcaller
from typing import Any, ClassVar

import numpy as np

from tensorcalc import progress
from tensorcalc.errors import InputError, TensorCalcError, report
from tensorcalc.language.algorithms import NUMPY_TOOLKIT, Toolkit
from tensorcalc.language.expressions import INTEGER, DType, Number, Tensor
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.language.positions import whole
from tensorcalc.language.scans import named_steps
from tensorcalc.language.sizes import Sizes
from tensorcalc.language.statements import Stepping
from tensorcalc.planning.plan import Plan
from tensorcalc.planning.target import Array, Runner, Target

Unary = Callable[[Array], Array]
#: From the number of a step and the carried values to what the body returns.
StepRunner = Callable[[Array, list[Array]], list[Array]]


@dataclass(frozen=True)
class Library(Target):
    """A namespace of the array API standard, on one device. Only what a plan owns is ever overwritten."""

    xp: Any
    #: The standard asks only that devices can be compared, and not that they can be hashed.
    device: Any = field(default=None, hash=False)

    #: The names of the standard's dtypes that the device does not have, such as float64 on Apple's.
    lacks: frozenset[str] = frozenset()

    def prepare(self, plan: Plan) -> Callable[[Sizes], Runner]:
        from tensorcalc.targets.arrays.executor import record_plan  # which imports this module

        run = record_plan(plan, self)
        return lambda sizes: run

    def available(self, dtype: DType) -> DType:
        """`dtype`, or single precision on a device that has no double."""
        if dtype.name not in self.lacks:
            return dtype
        if dtype.char not in "dD":
            raise InputError(f"the program needs {dtype}, which the device {self.device} does not have")
        return np.dtype({"d": "f", "D": "F"}[dtype.char])

    def dtype(self, dtype: DType) -> Any:
        return getattr(self.xp, self.available(dtype).name)

    def function(self, name: str) -> Any:
        return getattr(Toolkit(self.xp), name)

    def full(self, shape: tuple[int, ...], value: Number, dtype: DType) -> Array:
        return self.xp.full(
            shape, np.asarray(value, dtype).item(), dtype=self.dtype(dtype), device=self.device
        )

    def positions(self, length: int) -> Array:
        return self.xp.arange(length, dtype=self.dtype(INTEGER), device=self.device)

    def cast(self, dtype: DType) -> Unary:
        own = self.dtype(dtype)
        return lambda array: self.xp.astype(array, own)

    def reshape(self, shape: tuple[int, ...]) -> Unary:
        return lambda array: self.xp.reshape(array, shape)

    def permute(self, axes: tuple[int, ...]) -> Unary:
        return lambda array: self.xp.permute_dims(array, axes)

    def sliced(self, key: tuple[int | slice, ...]) -> Unary:
        return itemgetter(key)

    def matmul(self, left: Array, right: Array) -> Array:
        return self.xp.matmul(left, right)

    def copy(self, array: Array) -> Array:
        return self.xp.asarray(array, copy=True)

    def pack(self, array: Array) -> Array:
        """`array` in C order, for a library that lets layouts be chosen."""
        return array

    def require(self, holds: Array, refusal: Callable[..., Exception], *evidence: Array) -> None:
        """Raise `refusal(*evidence)` unless the scalar `holds` is true. A tracing library does so later."""
        if not holds:
            report(refusal(*evidence))

    def repeat(self, count: Array, step: Callable[[Array, Any], Any], state: Any) -> Any:
        """Apply `step` to each number below the scalar `count`, and to what it last returned."""
        for number in range(int(count)):
            state = step(number, state)
        return state

    def mended(self, array: Array, is_flawed: Array, mend: Callable[[], Array]) -> Array:
        """`array`, or `mend()` if the scalar `is_flawed` is true."""
        return mend() if is_flawed else array

    def cut(self, shape: tuple[int, ...], array: Array, *starts: Array) -> Array:
        """A copy of the box of that shape that begins at `starts`."""
        return self.copy(array[_box(shape, starts)])

    def paste(self, array: Array, part: Array, *starts: Array) -> Array:
        """`array` with `part` in the box that begins at `starts`. `array` may be overwritten."""
        array[_box(part.shape, starts)] = part
        return array

    def recur(
        self, stepping: Stepping, body: StepRunner, carried: list[Array], stacks: Sequence[Tensor]
    ) -> list[Array]:
        """The results of a recurrence."""
        count, taken = len(carried), 0
        results = [
            self.xp.empty(each.lengths, dtype=self.dtype(each.dtype), device=self.device) for each in stacks
        ]
        with progress.bar("steps", whole(stepping.length)) as advance:
            while taken < (limit := int(carried[0]) if stepping.is_limited else whole(stepping.length)):
                number = limit - 1 - taken if stepping.is_reversed else taken
                try:
                    outputs = body(self.full((), number, INTEGER), carried)
                except TensorCalcError as error:
                    raise named_steps(error, [(stepping.origin, number)]) from None
                for stack, entry in zip(results, outputs[count:], strict=True):
                    stack[number, ...] = entry
                carried, taken = outputs[:count], taken + 1
                advance(1)
        return [*carried, *results]

    def gather(self, array: Array, *positions: Array) -> Array:
        """`array[positions]`, where the positions broadcast together and address the leading axes."""
        xp, count = self.xp, len(positions)
        flat = positions[0]
        for length, position in zip(array.shape[1:count], positions[1:], strict=True):
            flat = flat * length + position
        rest = array.shape[count:]
        rows = xp.reshape(array, (int(np.prod(array.shape[:count])), *rest))
        return xp.reshape(xp.take(rows, xp.reshape(flat, (-1,)), axis=0), (*flat.shape, *rest))

    def scatter(self, target: Array, positions: Array, values: Array, combine: str) -> Array:
        """`target` with `values` combined in at `positions`; all are vectors. `target` may be overwritten.

        A position equal to the target's length is dropped. The standard has no scatter, so this sorts.
        """
        xp, count = self.xp, positions.shape[0]
        order = xp.argsort(positions)
        positions, values = xp.take(positions, order), xp.take(values, order)
        function = None if combine == "set" else FUNCTIONS[REDUCTIONS[combine].combine or ""]
        # A scan by doubling leaves each run's total at its end. Differences of running sums would cancel.
        step = 1
        while function and step < count:
            joined = function.evaluate(xp, values[step:], values[: count - step])
            same = positions[step:] == positions[: count - step]
            values = xp.concat([values[:step], xp.where(same, joined, values[step:])])
            step *= 2
        entries = self.positions(target.shape[0])
        ends = xp.searchsorted(positions, entries, side="right") - 1
        ends = xp.maximum(ends, xp.zeros_like(ends))
        totals = xp.take(values, ends)
        updated = function.evaluate(xp, target, totals) if function else totals
        return xp.where(xp.take(positions, ends) == entries, updated, target)


def _box(shape: Sequence[int], starts: Sequence[Array]) -> tuple[slice, ...]:
    return tuple(
        [slice(int(start), int(start) + length) for start, length in zip(starts, shape, strict=True)]
    )


UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}


@dataclass(frozen=True)
class NumPyLibrary(Library):
    """NumPy's own operations, for extended precision and for where no machine code can run."""

    is_local: ClassVar[bool] = True

    def dtype(self, dtype: DType) -> Any:
        return dtype

    def function(self, name: str) -> Any:
        return getattr(NUMPY_TOOLKIT, name, None) or getattr(import_module("scipy.special"), name)

    def cast(self, dtype: DType) -> Unary:
        return methodcaller("astype", dtype)

    def copy(self, array: Array) -> Array:
        return np.array(array, order="C")

    def pack(self, array: Array) -> Array:
        return np.asarray(array, order="C")

    def gather(self, array: Array, *positions: Array) -> Array:
        return array[positions]

    def scatter(self, target: Array, positions: Array, values: Array, combine: str) -> Array:
        kept = positions < target.shape[0]
        if not kept.all():
            positions, values = positions[kept], values[kept]
        if combine == "set":
            target[positions] = values
        else:
            UFUNCS[combine].at(target, positions, values)
        return target


NUMPY = NumPyLibrary(np)
