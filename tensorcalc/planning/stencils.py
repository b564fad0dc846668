"""Joins the scatters that a stencil's gradient is made of into one pass over the target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Call, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.positions import linear, tidy, unwrapped
from tensorcalc.language.rewriting import rebuild, substitute
from tensorcalc.language.scans import with_bodies
from tensorcalc.language.shapes import axis_indices, size, volume
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.language.traversal import walk
from tensorcalc.language.winners import is_contested
from tensorcalc.planning.costs import is_large
from tensorcalc.planning.fusion import reader_counts, with_shared_terms_stored

#: A longer statement would compile slowly, and read more rows at once than a core can follow.
_MOST_NODES = 300
#: What a division costs, in the table of functions.
_COSTLY = FUNCTIONS["divide"].cost


class _Shift(NamedTuple):
    """A subscript such as `i + 1`."""

    along: Index
    offset: int
    wraps: bool


def with_shifts_gathered(routine: Routine) -> Routine:
    """`y[i+1] += f(i)` and then `y[i] += g(i)`, as `y[i] := f(i-1) + g(i)`, each where it has a point."""
    routine = with_bodies(routine, with_shifts_gathered)
    shifts = {each.target: _shifts(each) for each in routine.statements if isinstance(each, Scatter)}
    bases = {each.base for each in routine.statements if isinstance(each, Scatter) and shifts[each.target]}
    if not any(bases):
        return routine
    # In one pass, a costly term that several of the parts hold would be computed at each of their shifts.
    parts = [each for each in routine.statements if each.target in bases or shifts.get(each.target)]
    routine = with_shared_terms_stored(routine, list(filter(_is_entrywise, parts)), _COSTLY)
    readers = reader_counts(routine)
    sums: dict[Tensor | None, Define] = {}
    statements: list[Statement] = []
    for statement in routine.statements:
        is_continued = statement.target in bases and readers[statement.target] == 1
        own = shifts.get(statement.target)
        if own and isinstance(statement, Scatter) and (is_continued or statement.base in sums):
            statement = _joined(statement, own, sums.get(statement.base)) or statement
        if is_continued and isinstance(statement, Define) and _is_entrywise(statement):
            sums[statement.target] = statement
        statements.append(statement)
    return without_dead_statements(routine.with_statements(statements))


def _is_entrywise(statement: Statement) -> bool:
    is_plain = not any([isinstance(node, Reduce) or is_contested(node) for node in statement.nodes])
    return is_plain and isinstance(statement, Define | Scatter)


def _shifts(statement: Scatter) -> list[_Shift]:
    """One for each axis, if it is a large sum that covers most of the target with one term for each entry."""
    shifts = []
    for subscript, length in zip(statement.subscripts, statement.target.lengths, strict=True):
        form, kind = linear(unwrapped(subscript)), getattr(subscript, "kind", "pad")
        index = next(iter(form.terms), None)
        if not (isinstance(index, Index) and form.terms == {index: 1}):
            return []
        if kind != "pad" and (kind != "mod" or index.length != length):
            return []
        shifts.append(_Shift(index, form.offset, kind == "mod"))
    is_plain = (
        statement.combine == "sum" and statement.target.dtype.char in "fdFD" and _is_entrywise(statement)
    )
    if not is_plain or Counter([each.along for each in shifts]) != Counter(statement.indices):
        return []
    return shifts if is_large(statement) and 2 * volume(statement.indices) >= size(statement.target) else []


def _joined(statement: Scatter, shifts: Sequence[_Shift], before: Define | None) -> Define | None:
    entry = axis_indices(statement.target.shape)
    positions: dict[Index, Expression] = {}
    conditions = []
    for own, (index, offset, wraps) in zip(entry, shifts, strict=True):
        positions[index] = position = tidy(build.subtract(own, build.integer(offset)))
        if not wraps:
            conditions += [build.call("greater_equal", position, 0)] * (offset > 0)
            conditions += [build.call("less", position, index.extent)] * (index.length + offset < own.length)
    periodic = [each.along for each in shifts if each.wraps and each.offset]
    if not (term := _moved(statement.body, positions, periodic)):
        return None
    if conditions:
        term = build.where(build.conjunction(conditions), term, build.constant(0, term.dtype))
    start = [before.at(entry)] if before else [Load(statement.base, entry)] if statement.base else []
    body = build.add(*start, term)
    return Define(statement.target, entry, body) if len(walk(body)) <= _MOST_NODES else None


def _moved(
    node: Expression, positions: Mapping[Index, Expression], periodic: Collection[Index]
) -> Expression | None:
    """`node` at other positions, where a mask may drop it. None if those could raise an error."""
    done: dict[Expression, Expression | None] = {}
    for each in walk(node):
        children = [done[child] for child in each.children]
        if not each.free:
            done[each] = each
        elif isinstance(each, Load):
            axes = zip(each.subscripts, each.tensor.lengths, strict=True)
            subscripts = [_moved_subscript(*axis, positions, periodic) for axis in axes]
            done[each] = Load(each.tensor, tuple(filter(None, subscripts))) if all(subscripts) else None
        else:
            is_plain = isinstance(each, Call) and each.dtype.kind not in "iu" and all(children)
            done[each] = rebuild(each, list(filter(None, children))) if is_plain else None
    return done[node]


def _moved_subscript(
    old: Expression, length: int, positions: Mapping[Index, Expression], periodic: Collection[Index]
) -> Expression | None:
    """Beyond the ends it wraps round, and so stays in its array."""
    if not old.free:
        return old
    boundary = old if isinstance(old, Boundary) else Boundary("mod", unwrapped(old))
    if not linear(boundary.position).is_affine:
        return None
    if any([index in periodic and (boundary.kind != "mod" or index.length != length) for index in old.free]):
        return None
    position = tidy(substitute(boundary.position, positions))
    lowest, highest = linear(position).bounds()
    if lowest >= 0 and highest < length and not boundary.fill:
        return position
    return Boundary(boundary.kind, position, (), boundary.fill)
