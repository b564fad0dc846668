"""Shapes and subscripts of bound tensors.

A shape is in numbers once it is bound to arrays, and in `size` expressions for `derive`. In the latter,
`...` is one axis, whose extent is the untyped load that it was read from.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from tensorcalc.language.expressions import (
    Constant,
    Expression,
    Index,
    Load,
    Size,
    Tensor,
)


def is_ellipsis_extent(extent: Expression) -> bool:
    return isinstance(extent, Load) and extent.dtype is None


def axis_indices(shape: Sequence[Expression]) -> tuple[Index, ...]:
    """One index for each axis of `shape`."""
    letters = "ijklmnpq"
    return tuple(
        Index("..." if is_ellipsis_extent(extent) else letters[axis % 8] + str(axis // 8 or ""), extent)
        for axis, extent in enumerate(shape)
    )


def ellipsis_place(subscripts: Sequence[Expression]) -> int | None:
    places = (n for n, each in enumerate(subscripts) if isinstance(each, Index) and each.is_ellipsis)
    return next(places, None)


def lines_up(tensor: Tensor, subscripts: Sequence[Expression]) -> bool:
    """Whether there is a subscript for each entry of the shape. With `...` in either, there may not be."""
    place = next((n for n, extent in enumerate(tensor.shape) if is_ellipsis_extent(extent)), None)
    return len(subscripts) == len(tensor.shape) and place == ellipsis_place(subscripts)


def axis_lengths(tensor: Tensor, subscripts: Sequence[Expression]) -> tuple[Expression, ...]:
    """The length of the axis under each subscript."""
    return tensor.shape if lines_up(tensor, subscripts) else unknown_shape(tensor.name, subscripts)


def unknown_shape(name: str, subscripts: Sequence[Expression]) -> tuple[Expression, ...]:
    """The shape, in `size` expressions, of a tensor that is known only by these subscripts."""
    tensor, count, place = Tensor(name), len(subscripts), ellipsis_place(subscripts)
    if place is None:
        return tuple(Size(tensor, axis) for axis in range(count))
    pattern = tuple(Index("...") if axis == place else Constant(0) for axis in range(count))
    after = [Size(tensor, axis - count) for axis in range(place + 1, count)]
    return (*[Size(tensor, axis) for axis in range(place)], Load(tensor, pattern), *after)


def covers(tensor: Tensor, subscripts: Sequence[Expression]) -> bool:
    """Whether each subscript is a bare index over its whole axis. Indices may repeat."""
    return lines_up(tensor, subscripts) and all(
        isinstance(subscript, Index) and (subscript.extent is length or subscript.is_ellipsis)
        for subscript, length in zip(subscripts, tensor.shape, strict=True)
    )


def volume(indices: Iterable[Index]) -> int:
    """The number of points that `indices` span."""
    return _volume(tuple(indices))


@lru_cache(maxsize=4096)
def _volume(indices: tuple[Index, ...]) -> int:
    return math.prod([index.length for index in indices])


@lru_cache(maxsize=4096)
def size(tensor: Tensor) -> int:
    return math.prod(tensor.lengths)
