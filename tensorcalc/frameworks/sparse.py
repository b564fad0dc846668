"""A sparse array as its stored values and their positions, checked. The caller's array is never changed."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.planning.target import Array


@dataclass(frozen=True, eq=False)
class SparseArray:
    shape: tuple[int, ...]
    values: Array
    #: For each axis, a NumPy array of positions. That of the `major` axis goes on with where each row starts.
    coordinates: tuple[Array, ...]
    #: The axis by which the entries are sorted, if they are known to be.
    major: int | None
    #: From other values at the same positions to an array in the caller's format.
    rebuild: Callable[[SparseArray, Array], Any] | None
    #: Whether the entries are known to be in order, with no two at one position.
    is_distinct: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def positions(self) -> tuple[Array, ...]:
        return tuple([each[: len(self.values)] for each in self.coordinates])

    def with_values(self, values: Array) -> Any:
        assert self.rebuild
        return self.rebuild(self, values)

    def copied(self) -> SparseArray:
        """With positions of its own."""
        return replace(self, coordinates=tuple([each.copy() for each in self.coordinates]))

    def distinct(self) -> SparseArray:
        """The same array with its entries in order, and those at one position added up."""
        if self.is_distinct:
            return self
        positions = self.positions
        axes = sorted(range(self.ndim), key=lambda axis: axis != self.major)
        rises = positions[axes[-1]][1:] > positions[axes[-1]][:-1]
        for own in [positions[axis] for axis in axes[-2::-1]]:
            rises = (own[1:] > own[:-1]) | (
                rises if self.ndim == 2 and self.major is not None else rises & (own[1:] == own[:-1])
            )
        if rises.all():
            return replace(self, is_distinct=True)
        order = np.lexsort([positions[axis] for axis in reversed(axes)])
        positions = tuple([each[order] for each in positions])
        is_first = np.append(True, np.any([each[1:] != each[:-1] for each in positions], axis=0))
        if isinstance(self.values, np.ndarray):
            values = np.add.reduceat(self.values[order], np.flatnonzero(is_first), dtype=self.values.dtype)
        else:
            places = sys.modules["torch"].as_tensor(np.cumsum(is_first) - 1, device=self.values.device)
            values = self.values.new_zeros(int(is_first.sum())).index_add(0, places, self.values[order])
        coordinates = _with_starts([each[is_first] for each in positions], self.major, self.shape)
        return replace(self, values=values, coordinates=coordinates, is_distinct=True)


def is_sparse(value: object) -> bool:
    torch, scipy = sys.modules.get("torch"), sys.modules.get("scipy.sparse")
    if torch and isinstance(value, torch.Tensor):
        return str(value.layout).startswith("torch.sparse")
    return isinstance(value, SparseArray) or bool(scipy and scipy.issparse(value))


def entries_of(name: str, value: Any) -> SparseArray:
    if isinstance(value, SparseArray):
        return value
    if hasattr(value, "layout"):
        from tensorcalc.frameworks.torch.sparse import entries_of_tensor

        return entries_of_tensor(name, value)
    rebuild = _in_format(type(value), getattr(value, "blocksize", None))
    if value.format in ("csr", "csc") and value.ndim == 2:
        return compressed(
            name, value.shape, value.data, value.indices, value.indptr, int(value.format == "csc"), rebuild
        )
    if value.format in ("csr", "bsr"):  # SciPy would trust their positions while it converts them
        rows, columns = np.floor_divide((1, *value.shape)[-2:], getattr(value, "blocksize", 1)).tolist()
        compressed(name, (rows, columns), value.data, value.indices, value.indptr, 0, None)
    try:
        own = value if value.format == "coo" else value.tocoo()
    except ValueError as error:
        raise _damaged(name, str(error)) from None
    return listed(name, own.shape, own.data, own.coords, rebuild)


def listed(name: str, shape: Sequence[int], values: Array, coordinates: Array, rebuild: Any) -> SparseArray:
    dtype = _index_type(coordinates)
    checked = [
        _positions(name, each, len(values), length, dtype)
        for each, length in zip(coordinates, shape, strict=True)
    ]
    return SparseArray(tuple(shape), values, tuple(checked), None, rebuild)


def compressed(
    name: str, shape: Sequence[int], values: Array, minor: Array, starts: Array, major: int, rebuild: Any
) -> SparseArray:
    dtype = _index_type([minor, starts])
    if starts.shape != (shape[major] + 1,) or starts[0] or starts[-1] > min(len(values), len(minor)):
        raise _damaged(name, "its pointers do not match its shape and its entries")
    count = int(starts[-1])
    rows = _rows_of(name, starts, dtype)
    coordinates = [rows, _positions(name, minor[:count], count, shape[1 - major], dtype)]
    return SparseArray(tuple(shape), values[:count], tuple(coordinates[:: 1 - 2 * major]), major, rebuild)


def of_nonzeros(array: Array, major: int) -> SparseArray:
    """For a constant. Nothing is ever given back in its pattern."""
    coordinates = [each.astype(np.int32) for each in np.nonzero(np.moveaxis(array, major, 0))]
    coordinates.insert(major, coordinates.pop(0))
    values = array[tuple(coordinates)]
    return SparseArray(array.shape, values, _with_starts(coordinates, major, array.shape), major, None, True)


def _with_starts(positions: Sequence[Array], major: int | None, shape: Sequence[int]) -> tuple[Array, ...]:
    return tuple(
        [
            np.append(each, np.searchsorted(each, np.arange(shape[axis] + 1)).astype(each.dtype))
            if axis == major
            else each
            for axis, each in enumerate(positions)
        ]
    )


def _index_type(arrays: Sequence[Array]) -> Any:
    return np.int32 if all([each.dtype == np.int32 for each in arrays]) else np.int64


def _positions(name: str, array: Array, count: int, length: int, dtype: Any) -> Array:
    if array.shape != (count,) or array.dtype.kind not in "iu":
        raise _damaged(name, "it does not have one whole position on each axis for each value")
    array = np.require(array, dtype, ["C", "A"])
    # As an unsigned number, a negative position is a very large one.
    if count and int(array.view(f"u{array.itemsize}").max()) >= min(length, np.iinfo(dtype).max + 1):
        bad = array[(array < 0) | (array >= length)][0]
        raise _damaged(name, f"it has the position {bad} on an axis of length {length}")
    return array


#: By the identity of a caller's pointers, for as long as those live.
_rows: dict[int, Array] = {}


def _rows_of(name: str, starts: Array, dtype: Any) -> Array:
    """The row of each entry, and then `starts`. Writing it out takes longer than a product with a vector."""
    known = _rows.get(id(starts))
    if (
        known is not None
        and known.dtype == dtype
        and len(known) == starts[-1] + len(starts)
        and np.array_equal(known[-len(starts) :], starts)
    ):
        return known
    if starts.dtype.kind not in "iu" or (starts[1:] < starts[:-1]).any():
        raise _damaged(name, "its pointers do not rise")
    if known is None:
        weakref.finalize(starts, _rows.pop, id(starts), None)
    own = starts.astype(dtype)
    rows = _rows[id(starts)] = np.append(np.repeat(np.arange(len(own) - 1, dtype=dtype), np.diff(own)), own)
    return rows


def _damaged(name: str, fault: str) -> InputError:
    return InputError(f"{name} is a damaged sparse array: {fault}")


def _in_format(kind: Any, blocksize: tuple[int, int] | None) -> Callable[[SparseArray, Array], Any]:
    def rebuild(entries: SparseArray, values: Array) -> Any:
        scipy, values, positions = sys.modules["scipy.sparse"], np.asarray(values), entries.positions
        if (major := entries.major) is not None:
            starts = entries.coordinates[major][len(values) :]
            return kind((values, positions[1 - major].copy(), starts.copy()), entries.shape)
        own = scipy.coo_array((values, tuple([each.copy() for each in positions])), entries.shape)
        return kind(own.tobsr(blocksize) if blocksize else own)

    return rebuild
