"""Which stretch of an axis a subscript reaches from one block of a loop, and the subscript within that."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, cast

from tensorcalc.language.expressions import Boundary, Expression, Index, Load
from tensorcalc.language.positions import linear, unwrapped

#: The start and the stop of each index that is cut into blocks.
Spans: TypeAlias = Mapping[Index, tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Reach:
    """A subscript, and the length of the axis under it."""

    subscript: Expression
    length: int
    #: The coefficient of each index. None if the subscript may reach any position.
    scales: Mapping[Index, int] | None
    offset: int

    def reach(self, index: Index, length: int) -> int:
        """How far the position moves while `index` takes `length` values."""
        return abs((self.scales or {}).get(index, 0)) * (length - 1)


class Window(NamedTuple):
    """The positions from `start`, which go round the end of the axis under `mod`."""

    start: int
    length: int
    #: The position in the window at the block's first point.
    origin: int = 0
    #: Whether positions fall outside the window, so that the boundary still has to act.
    overruns: bool = False


def axes_of(access: Load) -> tuple[Reach, ...]:
    axes = []
    for subscript, length in zip(access.subscripts, access.tensor.lengths, strict=True):
        form = linear(unwrapped(subscript))
        scales = cast("dict[Index, int]", form.terms) if form.is_affine and length else None
        axes.append(Reach(subscript, length, scales, form.offset))
    return tuple(axes)


def window(axis: Reach, spans: Spans) -> Window:
    if axis.scales is None:
        return Window(0, axis.length)
    origin, below, above = axis.offset, 0, 0
    for index, scale in axis.scales.items():
        start, stop = spans.get(index) or (0, index.length)
        reach = scale * (stop - start - 1)
        origin, below, above = origin + scale * start, below + min(reach, 0), above + max(reach, 0)
    lowest, highest = origin + below, origin + above
    if isinstance(axis.subscript, Boundary) and axis.subscript.kind == "mod":
        if highest - lowest >= axis.length:
            return Window(0, axis.length, origin % axis.length, overruns=True)
        return Window(lowest % axis.length, highest - lowest + 1, -below)
    if isinstance(axis.subscript, Boundary) and axis.subscript.kind == "reflect":
        last = axis.length - 1
        if (lowest < 0 and highest > last) or max(-lowest, highest - last) > last:
            return Window(0, axis.length, origin, overruns=True)
        # The window holds the edge that the block goes over, and the mirror images of what lies beyond it.
        first = 0 if lowest < 0 else min(lowest, 2 * last - highest)
        stop = axis.length if highest > last else max(highest, -lowest) + 1
        return Window(first, stop - first, origin - first, lowest < 0 or highest > last)
    # A block that lies wholly beyond an edge still gets the edge, which `clamp` reads.
    first, last = (min(max(each, 0), axis.length - 1) for each in (lowest, highest))
    return Window(first, last - first + 1, origin - first, (first, last) != (lowest, highest))


def region_of(windows: tuple[Window, ...]) -> tuple[tuple[int, int], ...]:
    return tuple([(each.start, each.start + each.length) for each in windows])


def entries(windows: tuple[Window, ...]) -> int:
    return math.prod([each.length for each in windows])
