"""Carries the few rows of a table that a step works on, in place of the table.

In `h[t+1,d] = a[t+1,d]*h[t,d]`, a row enters at one end of a short window and leaves at the other. So the old
table is only read and the new one only written, each row once. The new table needs no zeros to start from, a
cotangent is not copied, and the value that the next step waits for stays in a register.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Constant, Expression, Index, Load, Tensor
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.positions import linear, tidy, whole
from tensorcalc.language.rewriting import rewrite, substitute
from tensorcalc.language.scans import Carry, Open, close, opened, rewrite_scans
from tensorcalc.language.shapes import axis_indices, covers, size, volume
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Define, Routine, Scan, Scatter, Statement, whole_reads
from tensorcalc.language.tables import unset, versions_of

_WIDEST_WINDOW = 4


@dataclass(frozen=True, slots=True)
class _Window:
    """Every access to the table is at `slope*step + offset` along one axis."""

    axis: int
    slope: int
    #: The offsets, from the row that leaves to the one that enters.
    offsets: Sequence[int]


def with_rolled_tables(routine: Routine) -> Routine:
    """Only the outermost recurrences are changed, since each run of one goes over its whole table."""
    rolled = rewrite_scans(routine, _roll_all)
    return routine if rolled is routine else simplify(_seen_through(simplify(rolled)))


def _roll_all(results: Sequence[Scan], block: Block) -> None:
    loop, after, count = opened(results, block), block.within(), len(block.statements)
    for carry in () if loop.stepping.is_limited else loop.carries:
        if window := _window_of(loop, carry):
            loop = _rolled(loop, carry, window, block, after)
    if len(block.statements) == count:
        block.statements += results
    else:
        close(loop, block)
        block.statements += after.statements


def _window_of(loop: Open, carry: Carry) -> _Window | None:
    versions, table = versions_of([carry.before], loop.statements), carry.before
    updates = [each for each in loop.statements if not versions.keys().isdisjoint(whole_reads(each))]
    outputs = [each for each in loop.body.outputs if each in versions]
    if outputs != [carry.after] or not updates or not all([isinstance(each, Scatter) for each in updates]):
        return None
    places = [load for each in loop.statements for load in each.loads if load.tensor in versions]
    places += [Load(table, each.subscripts) for each in updates]
    for axis, length in enumerate(table.lengths):
        forms = [linear(place.subscripts[axis]) for place in places]
        slope = forms[0].terms.get(Load(loop.step), 0)
        if slope not in (1, -1) or not all([form.terms == {Load(loop.step): slope} for form in forms]):
            continue
        first = forms[0].offset
        distances = [form.offset - first for form in forms]
        # Each step copies a row, so it has to use a good part of one.
        is_used = any([2 * volume(each.indices) * length >= size(table) for each in updates])
        if is_used and max(distances) - min(distances) < _WIDEST_WINDOW:
            offsets = [first + each for each in range(min(distances), max(distances) + 1)]
            return _Window(axis, slope, offsets[:: slope * (-1 if loop.stepping.is_reversed else 1)])
    return None


def _rolled(loop: Open, carry: Carry, window: _Window, before: Block, after: Block) -> Open:
    table, axis, body = carry.initial, window.axis, before.within()
    entry = axis_indices(table.shape)
    others, steps = (*entry[:axis], *entry[axis + 1 :]), whole(loop.stepping.length)
    first, last = (steps - 1, 0) if loop.stepping.is_reversed else (0, steps - 1)

    def place(step: Expression | int, offset: int) -> tuple[Expression, ...]:
        position = (
            build.multiply(window.slope, step)
            if isinstance(step, Expression)
            else build.integer(window.slope * step)
        )
        return (*others[:axis], tidy(build.add(position, build.integer(offset))), *others[axis:])

    def number(subscripts: Sequence[Expression]) -> int:
        return window.offsets.index(linear(subscripts[axis]).offset)

    def in_row(subscripts: Sequence[Expression]) -> tuple[Expression, ...]:
        return (*subscripts[:axis], *subscripts[axis + 1 :])

    def rule(node: Expression) -> Expression | None:
        if isinstance(node, Load) and node.tensor in rows:
            return Load(rows[node.tensor][number(node.subscripts)], in_row(node.subscripts))
        return None

    initial = [
        before.define(table.name, others, Load(table, place(first, each))) for each in window.offsets[:-1]
    ]
    carried = [body.tensor(table.name, each.shape, each.dtype) for each in initial]
    ends = [window.slope * step + window.offsets[-1] for step in (first, last)]
    known = {each.target: each for each in before.statements}
    arriving = Load(table, place(Load(loop.step), window.offsets[-1]))
    is_blank = _is_zero(table, axis, min(ends), max(ends), known)
    rows = {
        carry.before: [
            *carried,
            body.define(table.name, others, build.constant(0, table.dtype) if is_blank else arriving),
        ]
    }
    for statement in loop.statements:
        base = statement.base if isinstance(statement, Scatter) else None
        if isinstance(statement, Scatter) and base in rows:
            rows[statement.target] = own = list(rows[base])
            row = number(statement.subscripts)
            own[row] = _updated_row(
                own[row],
                statement,
                rewrite(Load(table, in_row(statement.subscripts)), rule).children,
                rewrite(statement.body, rule),
                body,
            )
        else:
            body.statements.append(statement.map(lambda root: rewrite(root, rule)))
    leaving, *staying = rows[carry.after]
    finals = [after.tensor(table.name, each.shape, each.dtype) for each in initial]
    carries = [
        *[each for each in loop.carries if each is not carry],
        *map(Carry, initial, carried, staying, finals),
    ]
    if carry.result:
        blank, written = (
            before.define(table.name, entry, unset(table.dtype)),
            body.tensor(table.name, table.shape, table.dtype),
        )
        filled = body.scatter(
            table.name,
            written,
            place(Load(loop.step), window.offsets[0]),
            others,
            Load(leaving, others),
            "set",
        )
        carries.append(
            Carry(blank, written, filled, total := after.tensor(table.name, table.shape, table.dtype))
        )
        # The loop itself writes one row at each step. The others are set before and after it.
        reached = [window.slope * step + offset for step in (first, last) for offset in window.offsets]
        for start, stop in ((0, min(reached)), (max(reached) + 1, table.lengths[axis])):
            if stop > start:
                run = Index("#row", build.integer(stop - start))
                part = (*others[:axis], tidy(build.add(run, build.integer(start))), *others[axis:])
                total = after.scatter(
                    table.name, total, part, Load(table, part).free, Load(table, part), "set"
                )
        for final, offset in zip(finals, window.offsets[1:], strict=True):
            total = after.scatter(table.name, total, place(last, offset), others, Load(final, others), "set")
        after.statements.append(Define(carry.result, entry, Load(total, entry)))
    return replace(loop, carries=carries, statements=body.statements)


def _updated_row(
    row: Tensor, update: Scatter, subscripts: tuple[Expression, ...], value: Expression, body: Block
) -> Tensor:
    if not (covers(row, subscripts) and len(set(subscripts)) == len(subscripts) == len(update.indices)):
        return body.scatter(row.name, row, subscripts, update.indices, value, update.combine)
    place = Load(row, subscripts)
    return body.define(
        row.name,
        place.free,
        value
        if update.combine == "set"
        else build.call(REDUCTIONS[update.combine].combine or "", place, value),
    )


def _span(subscript: Expression) -> tuple[int, int] | None:
    form = linear(subscript)
    return form.bounds() if form.is_affine and volume(subscript.free) else None


def _is_zero(
    tensor: Tensor, axis: int, lowest: int, highest: int, definitions: Mapping[Tensor, Statement]
) -> bool:
    """Whether these rows are known to hold zeros."""
    statement = definitions.get(tensor)
    if not isinstance(statement, Scatter):
        return isinstance(statement, Define) and statement.body is build.constant(0, tensor.dtype)
    span = _span(statement.subscripts[axis])
    is_apart = span is not None and (span[1] < lowest or highest < span[0])
    return is_apart and (
        statement.base is None or _is_zero(statement.base, axis, lowest, highest, definitions)
    )


def _seen_through(routine: Routine) -> Routine:
    """A load of a few rows reads them from where they were set. The table may then not be needed at all."""
    scatters: dict[Tensor, Scatter] = {}

    def rule(node: Expression) -> Expression | None:
        scatter = scatters.get(node.tensor) if isinstance(node, Load) else None
        if (
            scatter is None
            or not isinstance(node, Load)
            or not all(spans := list(map(_span, node.subscripts)))
        ):
            return None
        pairs = [
            (one, two) for one, two in zip(spans, map(_span, scatter.subscripts), strict=True) if one and two
        ]
        if any([one[1] < two[0] or two[1] < one[0] for one, two in pairs]):
            earlier = Load(scatter.base, node.subscripts) if scatter.base else build.constant(0, node.dtype)
            return rule(earlier) or earlier
        # Each axis of the box is a single position, or runs along an index of its own.
        runs = [
            (each.free[0], position, linear(each))
            for each, position in zip(scatter.subscripts, node.subscripts, strict=True)
            if each.free
        ]
        is_box = len(pairs) == len(spans) and len(runs) == len(scatter.indices) == len(
            {index for index, _, _ in runs}
        )
        if not (is_box and scatter.combine == "set" and isinstance(scatter.body, Load | Constant)):
            return None
        if not all([form.terms == {index: 1} for index, _, form in runs]) or not all(
            [two[0] <= one[0] and one[1] <= two[1] for one, two in pairs]
        ):
            return None
        value = substitute(
            scatter.body,
            {
                index: tidy(build.subtract(position, build.integer(form.offset)))
                for index, position, form in runs
            },
        )
        return rule(value) or value

    statements = []
    for statement in routine.statements:
        statements.append(statement := statement.map(lambda root: rewrite(root, rule)))
        scatters.update({statement.target: statement} if isinstance(statement, Scatter) else {})
    return routine.with_statements(statements)
