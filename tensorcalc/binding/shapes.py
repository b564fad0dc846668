"""Checks one statement against the shapes of its tensors, and settles its indices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tensorcalc.binding.environment import Environment
from tensorcalc.binding.ranges import Affine, Range, Use, check_use, infer_ranges, reach
from tensorcalc.binding.scopes import separate_scopes, written_name
from tensorcalc.binding.steps import Level, Varies, depends_on_steps, highest, longer, simplified, steady
from tensorcalc.binding.values import Typer, count_axes
from tensorcalc.errors import ShapeError
from tensorcalc.language import build
from tensorcalc.language.along import as_along
from tensorcalc.language.build import ONE, ZERO
from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    Call,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
    Size,
    Tensor,
)
from tensorcalc.language.positions import tidy, whole
from tensorcalc.language.shapes import axis_lengths, is_ellipsis_extent
from tensorcalc.language.syntax import REDUCED_VALUE, Assignment, Axis, Clause, tells_ranges
from tensorcalc.language.traversal import loads, local_indices, walk
from tensorcalc.notation import format_statement
from tensorcalc.notation.einsum import advice_on_words
from tensorcalc.notation.hints import RECURRENCE


@dataclass(frozen=True, slots=True)
class Settled:
    statement: Assignment  # with its scopes separated
    ranges: Mapping[Index, Range]  # those that depend on other indices are `range(1)` here
    shape: tuple[Expression, ...]  # of the target
    #: For the indices whose ranges depend on others: the length of an axis that each subscripts, if any does.
    axes: Mapping[Index, Expression]


class _Inferred(NamedTuple):
    typer: Typer
    loads: Sequence[Load]
    uses: Sequence[Use]
    ranges: Mapping[Index, Range]
    clauses: Mapping[Index, Range]
    axes: Mapping[Index, Expression]


def _infer(
    environment: Environment, written: Assignment, updating: bool, old: Tensor | None = None
) -> _Inferred:
    """The ranges of the indices. The axes of `old` serve those of a new target that have no other."""
    statement = written
    nodes = _nodes(statement, updating)
    rank = _check_ranks(environment, statement, nodes)
    if any(node is ELLIPSIS or isinstance(node, Reduce) for node in (*nodes, *statement.reduced)):
        statement = separate_scopes(statement, None if environment.symbolic else rank)
        nodes = _nodes(statement, updating)
    typer = Typer(environment, statement)
    local = local_indices(nodes)
    used = [node for node in nodes if isinstance(node, Index)]
    indices = list(dict.fromkeys([*used, *statement.reduced, *local]))
    stated = {
        clause.index.name: Range(typer.moving_bound(clause.start), typer.moving_bound(clause.stop))
        for clause in statement.clauses
        if not clause.needs
    }
    clauses = {index: stated[written_name(index)] for index in indices if written_name(index) in stated}
    dependent = {clause.index: Range(ZERO, ONE) for clause in statement.clauses if clause.needs}
    clauses |= dependent
    loads = [node for node in nodes if isinstance(node, Load) and node.subscripts]
    uses = [use for load in loads for use in _uses(typer, load, _lengths(environment, load))]
    axes = {use.subscript: use.allowed.stop for use in uses[::-1] if isinstance(use.subscript, Index)}
    for use in uses:
        if isinstance(use.subscript, Group) and not dependent.keys().isdisjoint(use.indices):
            cause = "a group cannot hold an index whose range depends on other indices"
            raise ShapeError(cause, use.location, "Write the position in full, like 3*i+j.")
    uses = [use for use in uses if dependent.keys().isdisjoint(use.subscript.free)]
    uses += filter(None, [_use_by_stack(statement, node) for node in nodes])
    ranges = infer_ranges(uses, clauses, environment.equal)
    if not updating and any(index not in ranges for index in indices):
        # A stated length gives a range only to an index that has no other.
        lengths = [axis.length and typer.bound(axis.length) for axis in statement.axes]
        for place, (axis, length) in enumerate(zip(statement.axes, old.shape if old else (), strict=False)):
            lengths[place] = lengths[place] or (length if isinstance(axis.subscript, Index) else None)
        target = _uses(typer, Load(Tensor(statement.target), statement.subscripts), lengths)
        ranges = infer_ranges([*uses, *target], ranges, environment.equal)
    for index in indices:
        if index not in ranges:
            raise _no_range(written, index)
    if environment.levels and not environment.symbolic:
        ranges = {
            index: _of_one_length(span, index in clauses, environment) for index, span in ranges.items()
        }
    return _Inferred(typer, loads, uses, ranges, clauses, axes)


def _use_by_stack(statement: Assignment, node: Expression) -> Use | None:
    along = as_along(node)
    if not along or along.function != "stack":
        return None
    if any([clause.needs and clause.index in along.indices for clause in statement.clauses]):
        cause = "the index of a stack cannot have a range that depends on other indices"
        raise ShapeError(cause, statement.location, "Make the stack in an earlier statement.")
    allowed = Range(ZERO, build.integer(len(along.values)))
    return Use(Load(Tensor("the stack"), along.indices), 0, allowed, None, statement.location)


def _of_one_length(span: Range, is_stated: bool, environment: Environment) -> Range:
    """The range, if it is as long at every step. One that a clause states may slide."""
    start, levels = simplified(span.start, environment.levels), environment.levels
    start = start if is_stated else steady(start, levels)
    length = steady(tidy(build.subtract(simplified(span.stop, levels), start)), levels)
    return Range(start, tidy(build.add(start, length)))


def needed_shape(environment: Environment, written: Assignment, old: Tensor | None) -> tuple[Expression, ...]:
    """For a target that keeps every step: what its axes need, and no less than those of `old` have."""
    typer, _, uses, ranges, clauses, _ = _infer(environment, written, False, old)
    axes, shape = typer.statement.axes, []
    if old and len(old.shape) != len(axes):
        return old.shape  # the update will say what is wrong
    agreed = {use.subscript for use in uses}.difference(clauses)
    for place, axis in enumerate(axes):
        if old and axis.subscript in agreed:
            shape.append(old.shape[place])
            continue
        is_bare = isinstance(axis.subscript, Index) and not axis.length and not axis.from_first
        length = ranges[axis.subscript.free[0]].stop if is_bare else _new_length(typer, axis, ranges)
        length = highest(length, environment.levels, environment.symbolic)
        shape.append(longer(old.shape[place] if old else ZERO, length))
    return tuple(shape)


def settle(environment: Environment, written: Assignment, updating: bool) -> Settled:
    typer, loads, uses, ranges, clauses, axes = _infer(environment, written, updating)
    statement, levels = typer.statement, () if environment.symbolic else environment.levels
    _check_starts(written, statement, uses, ranges, clauses, updating)
    for use in uses:
        check_use(use, ranges, _is_empty(statement, use.indices, ranges), levels)
    for load in loads:
        _check_boundaries(typer, load, ranges)
    if updating:
        shape = _lengths(environment, Load(Tensor(statement.target), statement.subscripts))
        _check_stated_lengths(typer, shape)
    else:
        shape = _new_shape(typer, ranges, levels)
    if levels and _slides(statement, ranges, uses, updating):
        raise Varies
    return Settled(statement, ranges, shape, axes)


def _slides(
    statement: Assignment, ranges: Mapping[Index, Range], uses: Sequence[Use], updating: bool
) -> bool:
    """Whether some steps may be refused, for where a new axis starts or for a 0 in the target's scale."""
    if not updating:
        return any(
            Axis(index) in statement.axes and depends_on_steps(span.start) for index, span in ranges.items()
        )
    forms = [use.form for use in uses if use.form and use.load.tensor.name == statement.target]
    return any(depends_on_steps(each) for form in forms for each in form.coefficients.values())


def _nodes(statement: Assignment, updating: bool) -> list[Expression]:
    target = [Load(Tensor(statement.target), statement.subscripts)] if updating else statement.subscripts
    finaliser = [statement.finaliser] if statement.finaliser else []
    ends = [end for clause in statement.clauses if clause.needs for end in (clause.start, clause.stop)]
    return walk(*target, statement.body, *finaliser, *ends)


def _lengths(environment: Environment, load: Load) -> tuple[Expression, ...]:
    return axis_lengths(environment.variables[load.tensor.name].tensor, load.subscripts)


def _check_ranks(environment: Environment, statement: Assignment, nodes: Sequence[Expression]) -> int:
    """Refuse a wrong number of subscripts, and return the number of axes that `...` covers."""
    first: tuple[str, int] | None = None
    for load in nodes:
        if not isinstance(load, Load) or (load is REDUCED_VALUE and "_" not in environment.variables):
            continue
        name, count = load.tensor.name, len(load.subscripts)
        shape = environment.variables[name].tensor.shape
        dots = ELLIPSIS in load.subscripts
        if environment.symbolic and (dots or any(map(is_ellipsis_extent, shape))):
            first = first or (name, 0)
            continue
        covered = len(shape) - count + dots
        if covered < 0 or (covered and not dots):
            known = all(isinstance(length, Constant) for length in shape)
            described = f" (shape {tuple(map(whole, shape))})" if known and shape else ""
            written = f"{count - dots} subscript{'s' * (count - dots != 1)}"
            cause = f"{name} has {count_axes(len(shape))}{described}, but is written with {written}"
            advice = "Write one subscript for each axis; `...` stands for any number of them."
            if words := statement.location and advice_on_words(statement.location.text):
                cause = f"{name} has {count_axes(len(shape))}{described}, but its letters name {count - dots}"
                advice = words
            elif not count:
                advice = f"A bare name is a scalar, or the position of an index. {advice}"
            elif _is_run_together(load, len(shape)):
                advice = "Put commas between the indices: `A[ij]` has one index, called ij."
            raise ShapeError(cause, statement.locate(load), advice)
        if dots:
            first = first or (name, covered)
            if first[1] != covered:
                cause = f"`...` covers {count_axes(first[1])} of {first[0]}, but {covered} of {name}"
                advice = "It must cover the same shape throughout a statement."
                raise ShapeError(cause, statement.locate(load), advice)
    if first is None and (ELLIPSIS in nodes or ELLIPSIS in statement.reduced):
        raise ShapeError("no tensor on the right says which axes `...` covers", statement.location)
    return first[1] if first else 0


def _is_run_together(load: Load, rank: int) -> bool:
    """Whether the subscripts are written like `A[ij]`, with a letter for each axis."""
    first, *others = load.subscripts
    return not others and isinstance(first, Index) and first.name.isalpha() and len(first.name) == rank


def _uses(typer: Typer, load: Load, lengths: Sequence[Expression | None]) -> list[Use]:
    uses = []
    location = typer.statement.locate(load)
    for axis, (subscript, length) in enumerate(zip(load.subscripts, lengths, strict=True)):
        if length is None:
            continue
        allowed = Range(ZERO, length)
        if isinstance(subscript, Index | Group):
            uses.append(Use(load, axis, allowed, None, location))
            continue
        if isinstance(subscript, Boundary):
            if not subscript.margins:
                continue
            before, after = map(typer.bound, subscript.margins)
            if any(isinstance(margin, Constant) and whole(margin) < 0 for margin in (before, after)):
                raise ShapeError(f"the padding of {load.tensor.name} is negative", location)
            allowed = Range(tidy(build.negative(before)), tidy(build.add(length, after)))
            subscript = subscript.position
        elif typer.is_fixed(subscript):
            allowed = Range(build.negative(length), length)
        if form := _form(typer, subscript):
            uses.append(Use(load, axis, allowed, form, location))
    return uses


def _form(typer: Typer, position: Expression) -> Affine | None:
    """The affine form of a written position; None if it is computed, or reads the contents of an array."""
    return _affine(typer, position) if tells_ranges(position) else None


def _affine(typer: Typer, node: Expression) -> Affine | None:
    if isinstance(node, Index):
        return Affine({node: ONE}, ZERO)
    if not node.free:
        offset = typer.static(node, may_be_boolean=True)
        return Affine({}, offset) if offset else None
    assert isinstance(node, Call)
    parts = [part for argument in node.arguments if (part := _affine(typer, argument))]
    if len(parts) != len(node.arguments):
        return None
    if node.function != "add":
        varying = next((part for part in parts if part.coefficients), parts[0])
        scale = [part.offset for part in parts if part is not varying] or [build.integer(-1)]
        scaled = {index: build.multiply(*scale, each) for index, each in varying.coefficients.items()}
        parts = [Affine(scaled, build.multiply(*scale, varying.offset))]
    coefficients: dict[Index, Expression] = {}
    for part in parts:
        for index, coefficient in part.coefficients.items():
            coefficients[index] = build.add(coefficients.get(index, ZERO), coefficient)
    kept = {index: each for index, each in coefficients.items() if each is not ZERO}
    return Affine(kept, tidy(build.add(*[part.offset for part in parts])))


def _is_empty(statement: Assignment, indices: Sequence[Index], ranges: Mapping[Index, Range]) -> bool:
    outer = [index for subscript in statement.subscripts for index in subscript.free]
    return any(ranges[index].extent is ZERO for index in (*indices, *outer))


def _no_range(written: Assignment, index: Index) -> ShapeError:
    name = written_name(index)
    advice = (
        "An index takes its range from the axes that it subscripts. Boundaries, computed positions and "
        f"other indices' ranges tell nothing. State it in a clause after the statement: ({name} in range(n))."
    )
    groups = [node for node in walk(written.body) if isinstance(node, Group)]
    if any(Index(name) in group.indices for group in groups):
        advice = (
            "A group can work out the length of only one of its indices. State the others in a clause after "
            f"the statement: ({name} in range(n))."
        )
    elif lines := _ranges_of_axes(written, Index(name)):
        advice = "\n".join([advice, "You could write:", *lines])
    return ShapeError(f"index {name} has no range", written.location, advice)


def _ranges_of_axes(written: Assignment, index: Index) -> list[str]:
    """Offers to give an axis of the target the length of one that is read, best one that it moves along."""
    axes: dict[Expression, Size] = {}
    for load in loads(written.body) if Axis(index) in written.axes else ():
        for axis, subscript in enumerate(() if ELLIPSIS in load.subscripts else load.subscripts):
            if index in subscript.free or (subscript.free and Axis(subscript) not in written.axes):
                axes.setdefault(subscript, Size(load.tensor, axis))
    lines = []
    for length in dict.fromkeys([its for each, its in axes.items() if index in each.free] or axes.values()):
        offer = replace(written, clauses=(*written.clauses, Clause(index, Constant(0), length)))
        lines.append(f"    {format_statement(offer)}   # as long as that axis of {length.tensor.name}")
    return lines[:3]


def _check_starts(
    written: Assignment,
    statement: Assignment,
    uses: Sequence[Use],
    ranges: Mapping[Index, Range],
    clauses: Mapping[Index, Range],
    updating: bool,
) -> None:
    """Refuse ranges that a reader would expect to start somewhere else."""
    shifted = {axis.subscript for axis in statement.axes if axis.from_first}
    for use in uses:
        if _counts_down_from_zero(use) and not any(i in clauses or i in shifted for i in use.indices):
            name, first = use.load.tensor.name, written_name(use.indices[0])
            cause = f"{use} is read at negative positions, and only a fixed position counts from the end"
            advice = (
                f"Give the range in a clause, such as ({first} in range(-n, 0)), or write {first}+_ in the "
                f"target. To read backwards, write {name}[$n-1-{first}] after n := size({name}, {use.axis})."
            )
            raise ShapeError(cause, use.location, advice)
    moved = {
        index: span
        for index, span in ranges.items()
        if span.start is not ZERO and isinstance(span.start, Constant) and span.extent is not ZERO
    }
    axes = {index: span for index, span in moved.items() if not updating and Axis(index) in statement.axes}
    for index, span in moved.items():
        if index in axes or (whole(span.start) < 0 and index not in clauses and index not in shifted):
            raise _bad_start(written, index, span, axes, index in clauses)


def _counts_down_from_zero(use: Use) -> bool:
    """Whether the subscript is written like `-i` or `-1-i`."""
    if use.form is None or not use.indices or isinstance(use.subscript, Boundary):
        return False
    if any(isinstance(node, Load | Size) for node in walk(use.subscript)):
        return False
    return whole(use.form.offset) <= 0 and all(whole(each) < 0 for each in use.form.coefficients.values())


def _bad_start(
    written: Assignment, index: Index, span: Range, moved_axes: Mapping[Index, Range], stated: bool
) -> ShapeError:
    name, is_axis = written_name(index), index in moved_axes
    start = whole(span.start)
    offers = []
    if not stated and start < 0 and isinstance(span.stop, Constant):
        stop = Constant(whole(span.stop))
        firsts = [0] if whole(stop) > 0 else []
        for first in firsts if is_axis else [*firsts, start]:
            clause = Clause(Index(name), Constant(first), stop)
            offers.append((replace(written, clauses=(*written.clauses, clause)), f"start at {first}"))
    if is_axis:
        moved = list(map(Axis, moved_axes))
        axes = tuple(replace(axis, from_first=True) if axis in moved else axis for axis in written.axes)
        starts = sorted([f"{written_name(each)} = {whole(its.start)}" for each, its in moved_axes.items()])
        offers.append((replace(written, axes=axes), f"entry 0 is {', '.join(starts)}"))
    reason = "a new array starts at 0" if is_axis else "a range below 0 must be asked for"
    lines = [f"    {format_statement(offer)}   # {comment}" for offer, comment in offers]
    advice = "\n".join(["Say which is meant:", *lines]) if offers else f"Add a clause for {name}."
    reads = [node for node in walk(written.body) if isinstance(node, Load)]
    if is_axis and any(load.tensor.name == written.target for load in reads):
        advice = f"The right side reads the earlier {written.target}. {RECURRENCE}\n{advice}"
    return ShapeError(f"index {name} would run over {span}, but {reason}", written.location, advice)


def _check_boundaries(typer: Typer, load: Load, ranges: Mapping[Index, Range]) -> None:
    lengths = _lengths(typer.environment, load)
    for axis, (subscript, length) in enumerate(zip(load.subscripts, lengths, strict=True)):
        if not isinstance(subscript, Boundary) or subscript.kind == "pad":
            continue
        if length is ZERO and not _is_empty(typer.statement, load.free, ranges):
            cause = f"axis {axis} of {load.tensor.name} is empty, so {subscript.kind} has nothing to reach"
            raise ShapeError(cause, typer.statement.locate(load))


def _check_stated_lengths(typer: Typer, shape: Sequence[Expression]) -> None:
    statement = typer.statement
    for number, (axis, length) in enumerate(zip(statement.axes, shape, strict=True)):
        stated = axis.length and typer.bound(axis.length)
        if isinstance(stated, Constant) and isinstance(length, Constant) and stated.value != length.value:
            cause = f"axis {number} of {statement.target} has length {length.value}, not {stated.value}"
            raise ShapeError(cause, statement.location)


def _new_shape(
    typer: Typer, ranges: Mapping[Index, Range], levels: Sequence[Level]
) -> tuple[Expression, ...]:
    statement = typer.statement
    shape = tuple([_new_length(typer, axis, ranges) for axis in statement.axes])
    shape = tuple([steady(length, levels) for length in shape]) if levels else shape
    if any(not isinstance(axis.subscript, Index) or axis.length for axis in statement.axes):
        lengths = [None if axis.from_first else n for axis, n in zip(statement.axes, shape, strict=True)]
        for use in _uses(typer, Load(Tensor(statement.target), statement.subscripts), lengths):
            check_use(use, ranges, _is_empty(statement, (), ranges), levels)
    return shape


def _new_length(typer: Typer, axis: Axis, ranges: Mapping[Index, Range]) -> Expression:
    subscript, statement = axis.subscript, typer.statement
    if axis.length:
        return Range(ZERO, typer.bound(axis.length)).extent
    if isinstance(subscript, Index | Group):
        parts = subscript.indices if isinstance(subscript, Group) else [subscript]
        extents = [ranges[index].extent for index in parts]
        return extents[0] if len(extents) == 1 else build.multiply(*extents)
    form = None if isinstance(subscript, Boundary) else _form(typer, subscript)
    if form is None:
        cause = f"{statement.target} is a new array, and an axis of it has no stated length"
        if isinstance(subscript, Boundary):
            advice = f"{subscript.kind} needs an array that exists: pass {statement.target} by keyword."
        else:
            advice = f"Write the subscript as `… in range(n)`, or pass {statement.target} by keyword."
        raise ShapeError(cause, statement.location, advice)
    length = Range(ZERO, tidy(build.add(reach(form, ranges)[1], 1))).extent
    if any(ranges[index].extent is ZERO for index in form.coefficients):
        return ZERO
    return length
