"""What the executor asks of an array library, beyond calling the standard's functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from operator import itemgetter, methodcaller
from typing import Any, ClassVar

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.language.expressions import DType, Number
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.planning.plan import BLOCK, Strides, dense_strides
from tensorcalc.targets.arrays.tape import Array, Slot, Tape

Unary = Callable[[Array], Array]


@dataclass(frozen=True)
class Library:
    """Any namespace that follows the array API standard, on one device. Nothing here mutates an array."""

    xp: Any
    #: The standard asks only that devices can be compared, and not that they can be hashed.
    device: Any = field(default=None, hash=False)
    #: The most entries in a temporary array, unless the result itself has more.
    block: ClassVar[int] = BLOCK

    #: The names of the standard's dtypes that the device does not have, such as float64 on Apple's.
    lacks: frozenset[str] = frozenset()

    def available(self, dtype: DType) -> DType:
        """`dtype`, or single precision on a device that has no double."""
        if dtype.name not in self.lacks:
            return dtype
        if dtype.char not in "dD":
            raise InputError(f"the program needs {dtype}, which the device {self.device} does not have")
        return np.dtype({"d": "f", "D": "F"}[dtype.char])

    def dtype(self, dtype: DType) -> Any:
        return getattr(self.xp, self.available(dtype).name)

    def strides(self, array: Array) -> Strides:
        """The standard does not show layouts, so C order is assumed."""
        return dense_strides(tuple(array.shape))

    def constant(self, tape: Tape, value: Number, dtype: DType) -> Slot:
        # Made on each run, so that a cached tape holds no array.
        own = self.dtype(dtype)
        return tape.call(
            lambda: self.xp.asarray(np.asarray(value, dtype).item(), dtype=own, device=self.device)
        )

    def full(self, shape: tuple[int, ...], value: Number, dtype: DType) -> Array:
        return self.xp.full(
            shape, np.asarray(value, dtype).item(), dtype=self.dtype(dtype), device=self.device
        )

    def positions(self, length: int) -> Array:
        return self.xp.arange(length, dtype=self.dtype(np.dtype(np.int64)), device=self.device)

    def cast(self, dtype: DType) -> Unary:
        own = self.dtype(dtype)
        return lambda array: self.xp.astype(array, own)

    def reshape(self, shape: tuple[int, ...]) -> Unary:
        return lambda array: self.xp.reshape(array, shape)

    def permute(self, axes: tuple[int, ...]) -> Unary:
        return lambda array: self.xp.permute_dims(array, axes)

    def sliced(self, key: tuple[int | slice, ...]) -> Unary:
        return itemgetter(key)

    @property
    def matmul(self) -> Callable[[Array, Array], Array]:
        function: Callable[[Array, Array], Array] = self.xp.matmul
        return function

    def entrywise(self, function: Callable[..., Array]) -> Callable[..., Array]:
        """`function`, made to walk and lay out its result in C order if the library lets it be told."""
        return function

    def symmetric_product(self, left: Array, right: Array) -> Array:
        """The product of a matrix and its own transpose."""
        return self.matmul(left, right)

    def copy(self, array: Array) -> Array:
        return self.xp.asarray(array, copy=True)

    def pack(self, array: Array) -> Array:
        """`array` in C order, for a library that lets layouts be chosen."""
        return array

    def require(self, holds: Array, refusal: Callable[..., Exception], *evidence: Array) -> None:
        """Raise `refusal(*evidence)` unless the scalar `holds` is true. A tracing library does so later."""
        if not holds:
            raise refusal(*evidence)

    def may_hold_nan(self, array: Array) -> Array:
        return self.xp.any(self.xp.isnan(array))

    def mended(self, array: Array, is_flawed: Array, mend: Callable[[], Array]) -> Array:
        """`array`, or `mend()` if the scalar `is_flawed` is true."""
        return mend() if is_flawed else array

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


_CONFLICTING_ROW_BYTES = 2048
_MOST_ROWS_IN_BANDS = 512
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
    """NumPy, through its methods, which cost less than its functions."""

    def dtype(self, dtype: DType) -> Any:
        return dtype

    def strides(self, array: Array) -> Strides:
        size = array.itemsize
        return tuple(
            [0 if n == 1 else stride // size for n, stride in zip(array.shape, array.strides, strict=True)]
        )

    def constant(self, tape: Tape, value: Number, dtype: DType) -> Slot:
        with np.errstate(all="ignore"):
            return tape.constant(dtype.type(value))

    def cast(self, dtype: DType) -> Unary:
        return methodcaller("astype", dtype)

    def reshape(self, shape: tuple[int, ...]) -> Unary:
        return methodcaller("reshape", shape)

    def permute(self, axes: tuple[int, ...]) -> Unary:
        return methodcaller("transpose", axes)

    def entrywise(self, function: Callable[..., Array]) -> Callable[..., Array]:
        return partial(function, order="C") if isinstance(function, np.ufunc) else function

    def symmetric_product(self, left: Array, right: Array) -> Array:
        # NumPy computes one triangle, and mirrors it column by column. Where a column's entries compete for
        # the same sets of the cache, that costs all that was saved, unless the matrix is large.
        rows = len(left)
        if rows * left.itemsize % _CONFLICTING_ROW_BYTES or rows > _MOST_ROWS_IN_BANDS:
            return np.matmul(left, right)
        product = np.empty((rows, rows), left.dtype)
        for start, stop in pairwise(range(0, rows + 1, rows // 4)):
            np.matmul(left[start:stop], right[:, :stop], out=product[start:stop, :stop])
            product[:start, start:stop] = product[start:stop, :start].T
        return product

    def may_hold_nan(self, array: Array) -> Array:
        return np.isnan(sum_of_squares(array))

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


def sum_of_squares(array: Array) -> Array:
    """The fastest look at every entry of a NumPy array: BLAS makes one pass, and no temporary."""
    flat = array.ravel("K")
    return np.vdot(flat, flat)


def is_addressable(array: Array) -> bool:
    """Whether compiled code can read a NumPy array as it is: in this byte order, and by whole entries."""
    return array.dtype.isnative and not any([step % array.itemsize for step in array.strides])


#: glibc adapts to blocks of less than 32 MiB.
_LARGEST_HEAP_BLOCK = 31 * 2**20


def keep_in_heap(size: int) -> None:
    """Have the allocator keep `size` bytes from one run to the next, as page faults can double a run's time.

    glibc gives back to the system whatever is free beyond twice the largest block that it has seen freed.
    This block is never touched, so it takes no memory.
    """
    np.empty(min(size, _LARGEST_HEAP_BLOCK), np.uint8)
