"""Infers the range of every index of a statement, in numbers or in `size` expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tensorcalc.binding.scopes import written_name
from tensorcalc.binding.steps import Level, bounds
from tensorcalc.errors import Location, ShapeError
from tensorcalc.language import build
from tensorcalc.language.build import ONE, ZERO
from tensorcalc.language.expressions import Boundary, Constant, Expression, Group, Index, Load, Size
from tensorcalc.language.positions import is_step, linear, tidy, whole
from tensorcalc.language.shapes import is_ellipsis_extent
from tensorcalc.notation import format_expression

#: Stands for "no bound" where a coefficient that is not yet known may be 0. Sums of it stay within the limit.
_FAR = 2**52


def _is_length(value: Expression) -> bool:
    """Whether its form shows that it is not negative."""
    if build.is_call(value, "min", "max"):
        return (any if build.is_call(value, "max") else all)(map(_is_length, value.children))
    if isinstance(value, Constant):
        return whole(value) >= 0
    return isinstance(value, Size) or is_step(value) or is_ellipsis_extent(value)


@dataclass(frozen=True, slots=True)
class Range:
    start: Expression
    stop: Expression

    @property
    def extent(self) -> Expression:
        if self.start is ZERO and _is_length(self.stop):
            return self.stop
        return build.call("max", tidy(build.subtract(self.stop, self.start)), 0)

    def __str__(self) -> str:
        ends = [self.stop] if self.start is ZERO else [self.start, self.stop]
        return f"range({', '.join(map(format_expression, ends))})"


@dataclass(frozen=True, slots=True)
class Affine:
    """`offset + Σ coefficient*index`, where the coefficients and the offset are known before the run."""

    coefficients: Mapping[Index, Expression]
    offset: Expression


@dataclass(frozen=True, slots=True)
class Use:
    """A subscript that may tell something about ranges: its position lies in `allowed`."""

    load: Load
    axis: int
    allowed: Range
    form: Affine | None  # None for a bare index or a group
    location: Location | None

    @property
    def subscript(self) -> Expression:
        return self.load.subscripts[self.axis]

    @property
    def indices(self) -> Sequence[Index]:
        return self.subscript.free if self.form is None else list(self.form.coefficients)

    def __str__(self) -> str:
        return f"axis {self.axis} of {self.load.tensor.name}"


def infer_ranges(
    uses: Sequence[Use], clauses: Mapping[Index, Range], equal: list[tuple[Expression, Expression]]
) -> dict[Index, Range]:
    """The ranges that `clauses` and `uses` settle. Lengths that must agree, if unknown, go to `equal`."""
    ranges = dict(clauses)
    bare: dict[Index, Use] = {}
    for use in uses:
        index = use.subscript
        if isinstance(index, Index) and index not in clauses:
            _agree(index, bare.setdefault(index, use), use, equal)
    found = {index: use.allowed for index, use in bare.items()}
    pending = [use for use in uses if not isinstance(use.subscript, Index)]
    for use in pending:
        if use.form is not None and len(use.indices) == 1 and use.indices[0] not in clauses:
            _narrow(found, use.indices[0], _solve(use, use.indices[0], ranges))
    ranges.update(found)
    while True:
        found = {}
        for use in pending:
            unsettled = [index for index in use.indices if index not in ranges]
            if len(unsettled) == 1:
                _narrow(found, unsettled[0], _solve(use, unsettled[0], ranges))
        if not found:
            return ranges
        ranges.update(found)


def _agree(index: Index, first: Use, other: Use, equal: list[tuple[Expression, Expression]]) -> None:
    one, two = first.allowed.stop, other.allowed.stop
    if one is two:
        return
    if not (isinstance(one, Constant) and isinstance(two, Constant)) or one.value == two.value:
        equal.append((one, two))
        return
    name = written_name(index)
    if name.startswith("…"):
        advice = "`...` must cover the same shape throughout a statement; nothing is stretched to fit."
        name = "`...`"
    elif ONE in (one, two):
        advice = "An axis of length 1 is never stretched: write 0 in place of the index there."
    else:
        shorter = min(whole(one), whole(two))
        advice = f"Check the order of the axes. To cover only a part, add ({name} in range({shorter}))."
    cause = f"index {name} has two lengths: {first} has {one.value}, but {other} has {two.value}"
    raise ShapeError(cause, other.location, advice)


def _narrow(found: dict[Index, Range], index: Index, span: Range | None) -> None:
    if span is not None:
        old = found.get(index, span)
        found[index] = Range(_extreme("max", old.start, span.start), _extreme("min", old.stop, span.stop))


def _extreme(function: str, one: Expression, two: Expression) -> Expression:
    difference = linear(build.subtract(one, two))
    if difference.terms:
        return build.call(function, one, two)
    return one if (difference.offset > 0) == (function == "max") else two


def reach(form: Affine, ranges: Mapping[Index, Range]) -> tuple[Expression, Expression]:
    """The lowest and the highest position of `form`."""
    lowest, highest = [form.offset], [form.offset]
    for index, coefficient in form.coefficients.items():
        first = build.multiply(coefficient, ranges[index].start)
        last = build.multiply(coefficient, build.subtract(ranges[index].stop, 1))
        rising = build.call("greater_equal", coefficient, 0)
        lowest.append(build.where(rising, first, last))
        highest.append(build.where(rising, last, first))
    return tidy(build.add(*lowest)), tidy(build.add(*highest))


def _solve(use: Use, index: Index, ranges: Mapping[Index, Range]) -> Range | None:
    """The largest range of `index` that keeps `use` in bounds, its other indices being settled."""
    if use.form is None:
        assert isinstance(use.subscript, Group)
        others = [ranges[each].extent for each in use.subscript.indices if each in ranges]
        count = build.multiply(ONE, *others)
        if count is ZERO or len(others) + 1 != len(use.subscript.indices):
            return None
        return Range(ZERO, _quotient(use.allowed.stop, count))
    coefficients = dict(use.form.coefficients)
    step = coefficients.pop(index)
    lowest, highest = reach(replace(use.form, coefficients=coefficients), ranges)
    # step*index must lie in [low, high].
    low = tidy(build.subtract(use.allowed.start, lowest))
    high = tidy(build.subtract(build.subtract(use.allowed.stop, 1), highest))
    rising = build.call("greater", step, 0)
    low, high = build.where(rising, low, build.negative(high)), build.where(rising, high, build.negative(low))
    stride = build.call("max", build.call("abs", step), 1)
    start = tidy(build.negative(_quotient(tidy(build.negative(low)), stride)))
    stop = tidy(build.add(_quotient(tidy(high), stride), 1))
    still = build.call("equal", step, 0)
    return Range(build.where(still, -_FAR, start), build.where(still, _FAR, stop))


def _quotient(dividend: Expression, divisor: Expression) -> Expression:
    if divisor is ONE or dividend is ZERO:
        return dividend
    return build.call("floor_divide", dividend, divisor)


def check_use(use: Use, ranges: Mapping[Index, Range], empty: bool, levels: Sequence[Level]) -> None:
    """Refuse a subscript that leaves its axis, or a group that does not fill it.

    `empty` says that the statement has no points, and so reads nothing. `levels` are the loops round it.
    """
    subscript, allowed = use.subscript, use.allowed
    if isinstance(subscript, Group):
        _check_group(use, subscript, ranges)
        return
    if use.form is None and (use.indices[0].is_ellipsis or _are_equal(ranges[use.indices[0]], allowed)):
        return
    if empty and use.indices:
        return
    lowest, highest = reach(use.form or Affine({use.indices[0]: ONE}, ZERO), ranges)
    if levels:
        lowest, highest = Constant(bounds(lowest, levels)[0]), Constant(bounds(highest, levels)[1])
    if not all(isinstance(each, Constant) for each in (lowest, highest, allowed.start, allowed.stop)):
        return
    if whole(allowed.start) <= whole(lowest) and whole(highest) < whole(allowed.stop):
        return
    position = whole(lowest if whole(lowest) < whole(allowed.start) else highest)
    padded = " with its padding" if isinstance(subscript, Boundary) else ""
    cause = f"position {position} is outside {use}, which{padded} has the positions {allowed}"
    settled = ", ".join(f"{written_name(index)} in {ranges[index]}" for index in use.indices)
    advice = (
        f"Here {settled}, and a settled range is never cut to make a read fit. Give a narrower range in "
        "a clause, or say what lies beyond the edge with mod, clamp or pad."
    )
    raise ShapeError(cause, use.location, advice if settled else "")


def _are_equal(one: Range, two: Range) -> bool:
    are_known = isinstance(one.stop, Constant) and isinstance(two.stop, Constant)
    return one == two or (one.start is two.start and are_known and whole(one.stop) == whole(two.stop))


def _check_group(use: Use, group: Group, ranges: Mapping[Index, Range]) -> None:
    count = build.multiply(ONE, *[ranges[index].extent for index in group.indices])
    length = use.allowed.stop
    if isinstance(count, Constant) and isinstance(length, Constant) and count.value != length.value:
        parts = ", ".join(f"{written_name(index)} in {ranges[index]}" for index in group.indices)
        cause = f"{use} has length {length.value}, but the group makes {count.value} positions: {parts}"
        raise ShapeError(cause, use.location, "The lengths in a group must multiply to that of its axis.")
