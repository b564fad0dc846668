"""Where a sparse tensor's entries lie, and the two ways to read one that no formula is sampled at."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Boundary, Expression, Index, Load, Tensor
from tensorcalc.language.positions import whole
from tensorcalc.language.shapes import axis_indices


@dataclass(frozen=True, eq=False)
class Pattern:
    """The positions of an input's stored entries."""

    name: str
    shape: tuple[Expression, ...]
    #: It runs over the entries.
    entry: Index
    #: For each axis, the positions along it. They were checked when the call began.
    coordinates: tuple[Tensor, ...]
    #: The axes by which distinct entries are sorted, the slowest first.
    order: tuple[int, ...]
    #: Whether it is a constant with many zeros, which is worth reading by entries only in a large statement.
    is_optional: bool

    def position(self, axis: int) -> Expression:
        return build.cast(Load(self.coordinates[axis], (self.entry,)), INTEGER)

    def subscript(self, axis: int) -> Expression:
        """The boundary changes no position. It says that none needs a check."""
        return Boundary("clamp", self.position(axis))


class OnPattern(NamedTuple):
    """A tensor that is zero off a pattern. It may have dense axes too, as `G[i,j,h] := A[i,j]*w[h]` does."""

    pattern: Pattern
    #: The tensor's axis for each of the pattern's.
    axes: tuple[int, ...]
    #: Its first axis is for the entries, and the others are the tensor's dense ones.
    values: Tensor

    def dense_part(self, subscripts: Sequence[Expression]) -> list[Expression]:
        return [each for axis, each in enumerate(subscripts) if axis not in self.axes]


def made_dense(
    tensor: Tensor, stored: OnPattern, block: Block, rows: tuple[Index, Index] | None = None
) -> Tensor:
    """With `rows`, the first sparse axis is in blocks: one more axis in front counts them."""
    pattern, entry = stored.pattern, list[Expression](axis_indices(tensor.shape))
    others, shape = stored.dense_part(entry), list(tensor.shape)
    for own, axis in enumerate(stored.axes):
        entry[axis] = pattern.subscript(own)
    if rows:
        axis = stored.axes[0]
        entry[axis] = Boundary("pad", build.subtract(pattern.position(0), block_start(rows, shape[axis])))
        shape[axis] = rows[1].extent
        entry, shape = [rows[0], *entry], [rows[0].extent, *shape]
    body = Load(stored.values, (pattern.entry, *others))
    points = (*(rows or ())[:1], *body.free)
    combine = "any" if body.dtype.kind == "b" else "sum"
    return block.scatter(f"{tensor.name}_dense", shape, entry, points, body, combine)


def block_start(rows: tuple[Index, Index], length: Expression) -> Expression:
    """The last block is moved back to end with the axis, so that it has no rows that do not exist."""
    return build.call("min", build.multiply(rows[0], rows[1].extent), build.subtract(length, rows[1].extent))


def looked_up(
    stored: OnPattern, positions: Sequence[Expression], others: Sequence[Expression], block: Block
) -> Expression:
    """The entry at these positions of the pattern's axes, by a binary search. The entries are distinct."""
    pattern, zero = stored.pattern, build.constant(0, stored.values.dtype)
    if not pattern.entry.length:
        return zero

    # Without x64, JAX's integers have 32 bits. Axes too long to share such a key are compared one by one.
    is_short = math.prod(map(whole, pattern.shape)) < 2**31
    groups = [pattern.order] if is_short else [(axis,) for axis in pattern.order]

    def key_of(own: Sequence[Expression], axes: Sequence[int]) -> Expression:
        key: Expression = build.ZERO
        for axis in axes:
            key = build.add(build.multiply(key, pattern.shape[axis]), own[axis])
        return key

    held = list(map(pattern.position, range(len(positions))))
    keys = [block.define("key", [pattern.entry], key_of(held, axes)) for axes in groups]
    wanted = [block.store(key_of(positions, axes), "wanted") for axes in groups]

    def compared(function: str, place: Expression) -> list[Expression]:
        own = [Load(each, (Boundary("clamp", place),)) for each in keys]
        return [build.call(function, *pair) for pair in zip(own, wanted, strict=True)]

    place: Expression = build.ZERO
    step = 1
    while 2 * step < pattern.entry.length:
        step *= 2
    while step:
        further = build.call("min", build.add(place, step), build.subtract(pattern.entry.extent, 1))
        *earlier, is_before = compared("less_equal", further)
        for is_less_equal, is_equal in reversed(list(zip(earlier, compared("equal", further), strict=False))):
            is_before = build.where(is_equal, is_before, is_less_equal)
        place, step = block.store(build.where(is_before, further, place), "place"), step // 2
    found = Load(stored.values, (Boundary("clamp", place), *others))
    return build.where(build.conjunction(compared("equal", place)), found, zero)
