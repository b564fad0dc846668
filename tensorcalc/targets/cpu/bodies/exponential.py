"""The exponential of a small matrix in registers, by the method of language/exponential.py."""

from __future__ import annotations

from functools import reduce
from typing import Any

from tensorcalc.language.exponential import DEGREE
from tensorcalc.language.expressions import INTEGER
from tensorcalc.targets.cpu.bodies.elimination import Rows, entry, identity, row_of, size_of
from tensorcalc.targets.cpu.bodies.function import Draft
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: Of a number in double precision.
_FRACTION_BITS, _BIAS = 52, 1023


def exponential(draft: Draft, matrix: Rows, direction: Rows | None = None) -> Rows:
    """With a direction, its derivative. Every matrix is then followed by the rows of its own derivative."""
    side, unit = len(matrix), identity(matrix)

    def times_plus(left: Rows, right: Rows, start: Rows) -> Rows:
        rows = _times_plus(left, right[:side], start)
        return rows[:side] + _times_plus(left[:side], right[side:], rows[side:]) if direction else rows

    norm = reduce(XP.maximum, reduce(XP.add, map(size_of, matrix)).scalars())
    # So many halvings bring the norm below a half.
    count = XP.maximum((norm.view(INTEGER) >> _FRACTION_BITS) - (_BIAS - 2), draft.integer(1))
    first, second = (
        ((_BIAS - part) << _FRACTION_BITS).view(norm.dtype) for part in (count >> 1, count - (count >> 1))
    )
    small = [row * first * second for row in (*matrix, *(direction or ()))]
    zeros = [row * 0 for row in unit] * (len(small) // side)
    square = times_plus(small, small, zeros)

    def two_terms(step: Vector, rest: Rows) -> Rows:
        even = (DEGREE - 2 * step).astype(norm.dtype)
        lower, both = 1 / (even - 1), 1 / (even * (even - 1))
        higher = times_plus(square, rest, square)
        return [one * lower + two * both for one, two in zip(small, higher, strict=True)]

    def squared(_: Vector, state: Rows) -> Rows:
        *rest, kept = state
        diagonal = row_of([entry(rest[n], n) for n in range(side)])
        moved = (size_of(diagonal) < 0.5).select(0, kept)
        rest[:side], kept = [row + one * moved for row, one in zip(rest, unit, strict=False)], kept - moved
        crossed = [row * (kept + entry(kept, n % side)) for n, row in enumerate(rest)]
        return [*times_plus(rest, rest, crossed), kept]

    series = draft.repeat(DEGREE // 2, zeros, two_terms)
    *rest, kept = draft.loop(count, [*series, norm.like(1).stretched(side, 1)], squared)
    return rest[side:] or [XP.add(row, one * kept) for row, one in zip(rest, unit, strict=True)]


def _times_plus(left: Rows, right: Rows, start: Rows) -> Rows:
    def one_row(row: Any, total: Any) -> Any:
        for column, other in enumerate(right):
            total = entry(row, column).fma(other, total)
        return total

    return [one_row(*pair) for pair in zip(left, start, strict=True)]
