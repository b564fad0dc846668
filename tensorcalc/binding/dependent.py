"""Ranges that depend on other indices, as in `(j in range(i))`.

Such an index runs over a fixed range that holds all of its points, and a mask picks them out. The fixed range
slides with the other indices where that makes it shorter: a band needs only its width.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from graphlib import TopologicalSorter
from itertools import product
from typing import TypeAlias

from tensorcalc.binding.ranges import Range
from tensorcalc.binding.scopes import written_name
from tensorcalc.binding.steps import Varies
from tensorcalc.binding.values import Typer
from tensorcalc.errors import ShapeError
from tensorcalc.language import build
from tensorcalc.language.expressions import Call, Constant, Expression, Index, Load
from tensorcalc.language.masks import always_holds
from tensorcalc.language.positions import linear, tidy, whole
from tensorcalc.language.syntax import Clause

_Ends: TypeAlias = tuple[Expression, Expression]
#: None for a number that is not known before the run.
_Test: TypeAlias = Callable[[Expression], Expression | None]


def bind_dependent(
    typer: Typer, clauses: Sequence[Clause], axes: Mapping[Index, Expression]
) -> dict[Index, Range]:
    """Give the typer these indices and their masks. `axes` has the length of an axis that each subscripts."""
    by_index, spans = {clause.index: clause for clause in clauses}, {}
    for index in TopologicalSorter({each.index: each.needs for each in clauses}).static_order():
        if clause := by_index.get(index):
            spans[index] = Range(tidy(typer.position(clause.start)), tidy(typer.position(clause.stop)))
            _bind(typer, index, spans[index], axes.get(index))
    return spans


def _bind(typer: Typer, written: Index, span: Range, axis: Expression | None) -> None:
    # `range(max(0, i-2), min(n, i+3))` has two starts and two stops, and a point has to respect them all.
    starts, stops = _operands("max", span.start), _operands("min", span.stop)
    is_known = typer.environment.before_the_run
    first, last = _tightest("max", starts, 0, is_known), _tightest("min", stops, 1, is_known)
    fixed = Range(first, last) if first and last else None
    if band := _band(starts, stops, fixed, is_known):
        fixed = band
        starts, stops = [s for s in starts if s is not band.start], [s for s in stops if s is not band.stop]
    elif fixed is None:
        if axis is None:
            name = written_name(written)
            cause = f"the range of {name} depends on an array, and no axis says how far {name} may go"
            raise ShapeError(cause, typer.statement.location, "Give it a limit, as in range(min(n[i], 100)).")
        fixed = Range(first or build.ZERO, last or axis)
        checked = _within_axis(typer, written_name(written), span, fixed, axis)
        starts, stops = starts if first else [checked.start], stops if last else [checked.stop]
    if typer.environment.moves(fixed.extent):
        raise Varies
    index = Index(typer.indices[written][0].name, fixed.extent)
    typer.checked_ranges.update([index] * (not band and not (first and last)))
    value = tidy(build.add(index, fixed.start))
    conditions = [build.call("greater_equal", value, each) for each in starts]
    conditions += [build.call("less", value, each) for each in stops]
    outer = [
        each
        for other in build.add(span.start, span.stop, fixed.start).free
        for each in typer.masks.get(other, ())
    ]
    typer.indices[written] = index, fixed.start
    typer.masks[index] = tuple(
        dict.fromkeys([*outer, *[each for each in conditions if not always_holds(each)]])
    )


def _operands(function: str, end: Expression) -> list[Expression]:
    form = linear(end)
    for term, scale in form.terms.items():
        if build.is_call(term, function) and term.free and scale == 1:
            rest = build.subtract(end, term)
            return [
                each for part in term.arguments for each in _operands(function, tidy(build.add(part, rest)))
            ]
    return [end]


def _band(
    starts: Sequence[Expression], stops: Sequence[Expression], fixed: Range | None, is_known: _Test
) -> Range | None:
    """A start and a stop that move together, unless the `fixed` range is known to be as short."""
    for start, stop in product(starts, stops):
        band = Range(start, stop)
        if start.free and not band.extent.free and is_known(band.extent):
            are_numbers = fixed and isinstance(fixed.extent, Constant) and isinstance(band.extent, Constant)
            if not (fixed and are_numbers and whole(fixed.extent) <= whole(band.extent)):
                return band
    return None


def _tightest(
    function: str, candidates: Sequence[Expression], side: int, is_known: _Test
) -> Expression | None:
    known = [ends[side] for each in candidates if (ends := _ends(each, is_known))]
    return tidy(reduce(lambda one, two: build.call(function, one, two), known)) if known else None


def _ends(number: Expression, is_known: _Test) -> _Ends | None:
    """Bounds on an integer at any values of its indices. None if it reads an array, or is too involved."""
    if not number.free:
        return (number, number) if is_known(number) else None
    if isinstance(number, Index):
        return build.ZERO, tidy(build.subtract(number.extent, 1))
    if not isinstance(number, Call):
        return None
    if number.function == "cast" and number.arguments[0].dtype.kind == "b":
        return build.ZERO, build.ONE
    operands = number.arguments[number.function == "where" :]
    parts = [ends for each in operands if (ends := _ends(each, is_known))]
    if number.function == "remainder" and not operands[1].free and is_known(operands[1]):
        return build.call("min", 0, build.add(operands[1], 1)), build.call(
            "max", 0, build.add(operands[1], -1)
        )
    if len(parts) < len(operands):
        return None
    lows, highs = zip(*parts, strict=True)
    match number.function:
        case "add" | "min" | "max" as function:
            return tidy(build.call(function, *lows)), tidy(build.call(function, *highs))
        case "negative":
            return build.negative(highs[0]), build.negative(lows[0])
        case "multiply" if isinstance(operands[0], Constant) and len(operands) == 2:
            # The sign of a product is outside it.
            return build.multiply(*lows), build.multiply(*highs)
        case "multiply" | "floor_divide" as function if function == "multiply" or not operands[1].free:
            return _extremes(
                [build.call(function, *corner) for corner in product(*map(dict.fromkeys, parts))]
            )
        case "abs":
            return build.ZERO, build.call("max", build.negative(lows[0]), highs[0])
        case "where":
            return _extremes([*lows, *highs])
    return None


def _extremes(values: Sequence[Expression]) -> _Ends:
    least, greatest = (reduce(lambda a, b: build.call(each, a, b), values) for each in ("min", "max"))
    return least, greatest


def _within_axis(typer: Typer, name: str, span: Range, fixed: Range, axis: Expression) -> Range:
    """The range, with its ends read through a gather, which refuses any that lie beyond the axis."""
    block, index = typer.environment.block, Index(name, build.ONE if axis is build.ZERO else axis)
    positions = block.define(f"range_of_{name}", [index], index)
    has_points = build.call("less", span.start, span.stop)
    has_points = build.conjunction(
        [*[each for i in has_points.free for each in typer.masks.get(i, ())], has_points]
    )

    def checked(position: Expression) -> Expression:
        # An empty axis has no place for the ranges without points, so they get one that no other can reach.
        position = (
            build.where(build.call("equal", position, 0), -1, position) if axis is build.ZERO else position
        )
        return Load(positions, (build.where(has_points, position, 0),))

    start = build.where(has_points, checked(span.start), fixed.stop)
    stop = build.where(has_points, build.add(checked(tidy(build.subtract(span.stop, 1))), 1), fixed.start)
    return Range(block.store(start, "start"), block.store(stop, "stop"))
