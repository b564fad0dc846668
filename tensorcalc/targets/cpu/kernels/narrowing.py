"""Narrows a loop to the positions at which a mask lets its terms count."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.expressions import Constant, Expression, Index, Reduce
from tensorcalc.language.masks import idle_value, solved_for, support, unmasked
from tensorcalc.language.positions import linear
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.traversal import local_indices, walk
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.nest import Output
from tensorcalc.targets.cpu.kernels.points import Point
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: A shorter loop is not worth the tests.
LEAST_NARROWED = 64
_FAR = 2**60


class Stretches(NamedTuple):
    """Along one index: where the mask may hold for some point of a tile, and where it holds for all."""

    some_start: Vector
    some_stop: Vector
    all_start: Vector
    all_stop: Vector

    def run_from(self, first: Vector, stop: Vector, step: int, skips: bool) -> tuple[Vector, Vector, Vector]:
        """Whether the tile at `first` is outside the mask, whether inside, and where the next kind begins.

        A last tile that is moved back covers points of the one before. It is on the edge, or else skipped.
        """
        is_past = first >= self.some_stop
        outside_stop = is_past.select(stop, XP.minimum(self.some_start, stop))
        is_outside = first + step <= outside_stop
        is_outside = is_outside | is_past if skips else is_outside
        is_inside = (first >= self.all_start) & (first + step <= self.all_stop)
        meets_inside = (first < self.all_start) & (self.all_start + step <= self.all_stop)
        edge_stop = meets_inside.select(self.all_start, self.some_stop) + (step - 1)
        end = is_outside.select(outside_stop, is_inside.select(self.all_stop, edge_stop))
        length = XP.maximum(end - first, first.like(step)).binary("udiv", step) * step
        return is_outside, is_inside, first + length


def limiting(margins: Sequence[Expression], index: Index, settled: Collection[Index]) -> list[Expression]:
    """The margins that bound `index` by other indices, all of which are `settled`."""

    def is_usable(margin: Expression) -> bool:
        others = [each for each in margin.free if each is not index]
        # The difference of two entries of arrays might wrap, where the comparison that it came from does not.
        entries = [scale for term, scale in linear(margin).terms.items() if not isinstance(term, Index)]
        return (
            bool(others and solved_for(margin, index))
            and all([each in settled or each.length == 1 for each in others])
            and entries in ([], [1], [-1])
            and not any([isinstance(node, Reduce) for node in walk(margin)])
        )

    return list(filter(is_usable, dict.fromkeys(margins)))


def stretches(
    margins: Sequence[Expression], index: Index, points: Sequence[Point], start: Vector, stop: Vector
) -> Stretches:
    starts, stops = [start, start], [stop, stop]
    for margin in margins:
        scale, rest = solved_for(rewrite(margin, partial(_held, margin)), index) or (0, margin)
        distinct = {point.key(rest): point for point in points}.values()
        lanes = [lane for point in distinct for lane in _candidates(point, rest)]
        for side, extreme in enumerate((XP.maximum, XP.minimum)):
            room = reduce(extreme, lanes)
            room = (
                room if abs(scale) == 1 else XP.floor_divide(room, points[0].real(build.integer(abs(scale))))
            )
            if scale > 0:
                starts[side] = XP.maximum(starts[side], -room)
            else:
                stops[side] = XP.minimum(stops[side], room + 1)
    return Stretches(starts[0], stops[0], starts[1], stops[1])


def _held(margin: Expression, node: Expression) -> Expression | None:
    """An entry of an array, held so far from the ends of int64 that nothing made of it wraps."""
    if isinstance(node, Index) or node not in linear(margin).terms:
        return None
    return build.call("min", build.call("max", node, -_FAR), _FAR)


def _candidates(point: Point, rest: Expression) -> list[Vector]:
    """The values among which are the least and the greatest over the lanes."""
    lanes = point.real(rest).scalars()
    return [lanes[0], lanes[-1]] if linear(rest).is_affine else lanes


def mask_of(output: Output) -> list[Expression]:
    """Margins of which none is negative where the output needs its term."""
    margins = support(output.term, _idle(output))
    return margins + (support(output.finaliser, idle_value(output.finaliser)) if output.finaliser else [])


def hidden_indices(outputs: Sequence[Output]) -> set[Index]:
    """Those of inner reductions. Where one reuses an index of the nest, margins on that do not hold."""
    return set(local_indices(walk(*[output.term for output in outputs])))


def _idle(output: Output) -> Constant:
    return build.identity(output.combine, output.term.dtype) if output.combine else idle_value(output.term)


def within(output: Output, margins: Sequence[Expression]) -> Output:
    return replace(output, term=rewrite(output.term, partial(unmasked, known=margins)))


def without(output: Output) -> Output:
    return replace(output, term=_idle(output))
