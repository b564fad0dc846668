"""Takes two nested loops that fill a table along its diagonals, several rows at a time.

In dynamic programming each cell waits for the one before it, so a costly function runs on one number at a
time. But a row only has to stay a little behind the row above it. So a strip of rows can advance together,
each in a lane of its own. The triangles at both ends of a strip, and the rows left over, keep their order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TypeAlias

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import STEP, linear, tidy, whole
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.scans import Carry, Open, close, opened, rewrite_scans, with_bodies
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Define, Origin, Routine, Scan, Scatter, Stepping, scans_by_call
from tensorcalc.language.tables import unset, versions_of
from tensorcalc.planning.checks import checks_for
from tensorcalc.planning.fusion import is_costly, with_formulas

#: The rows of a strip.
ROWS = 16
_MOST_LAG = 4

_Tables: TypeAlias = Sequence[Tensor]
_Write: TypeAlias = Callable[[Block, Expression, _Tables], _Tables]


@dataclass(frozen=True, slots=True)
class _Cell:
    """One step of the inner loop, which defines scalars and updates single entries of tables."""

    loops: tuple[Open, Open]
    statements: Sequence[Define | Scatter]
    #: The tables as a cell finds them, and as it leaves them.
    before: _Tables
    after: _Tables


def with_wavefronts(routine: Routine) -> Routine:
    def change(results: Sequence[Scan], block: Block) -> None:
        is_nest = any([isinstance(each, Scan) for each in results[0].recurrence.body.statements])
        cell = _cell_of(opened(results, block), block) if is_nest else None
        if cell and (lag := _lag(cell)) is not None and _is_worth_it(cell, lag):
            _write_strips(cell, lag, block)
        else:
            block.statements += results

    return rewrite_scans(with_bodies(routine, with_wavefronts), change)


def _cell_of(outer: Open, block: Block) -> _Cell | None:
    """None unless the outer loop does no more than run the inner one. What they stack goes into tables."""
    calls = list(scans_by_call(outer.statements).values())
    if len(calls) != 1:
        return None
    inner, rows = opened(calls[0], block), [each for each in outer.statements if not isinstance(each, Scan)]
    entries = {each.result: each.entry for each in inner.stacks}
    changing = {*[each.before for each in outer.carries], *[each.target for each in calls[0]]}
    by_ends = {(each.initial, each.result): each for each in inner.carries}
    carries = [by_ends[ends] for each in outer.carries if (ends := (each.before, each.after)) in by_ends]
    if not (
        len(outer.carries) == len(carries) == len(inner.carries)
        and not (outer.stepping.is_limited or inner.stepping.is_limited)
        and all([each.entry in entries and not entries[each.entry].shape for each in outer.stacks])
        and changing.isdisjoint([*inner.fixed, *[tensor for each in rows for tensor in each.reads]])
        and all([isinstance(each, Define) for each in rows])
        and not any([isinstance(node, Reduce) for each in rows for node in each.nodes])
        and all([isinstance(each, Define | Scatter) and not each.indices for each in inner.statements])
        and not any([check for each in (*rows, *inner.statements) for check in checks_for(each)])
    ):
        return None
    formulas: dict[Tensor, Define] = {}
    inlined = partial(with_formulas, formulas=formulas)
    for row in rows:
        if isinstance(row, Define):
            formulas[row.target] = row.map(inlined)
    loads = [load for each in (*rows, *inner.statements) for load in each.loads if load.tensor in formulas]
    if not all([linear(each).is_checked for load in loads for each in load.subscripts]):
        return None
    body, place = block.within(), (Load(outer.step), Load(inner.step))
    body.statements += inner.statements
    before, after = [each.before for each in carries], [each.after for each in carries]
    for stack in outer.stacks:
        entry = entries[stack.entry]
        before.append(body.tensor(entry.name, (outer.stepping.length, inner.stepping.length), entry.dtype))
        after.append(body.scatter(entry.name, before[-1], place, (), Load(entry), "set"))
    plain = [each.map(inlined) for each in body.statements if isinstance(each, Define | Scatter)]
    return _Cell((outer, inner), plain, before, after)


def _lag(cell: _Cell) -> int | None:
    """By how many steps each row has to trail the one before it. None if no such number can be found."""
    versions, steps = versions_of(cell.before, cell.statements), [Load(each.step) for each in cell.loops]
    updates = [Load(each.target, each.subscripts) for each in cell.statements if isinstance(each, Scatter)]
    reads = [load for each in cell.statements for load in each.loads if load.tensor in versions]
    if list(map(versions.get, cell.after)) != list(cell.before) or any(
        [each.tensor not in versions for each in updates]
    ):
        return None
    lag, signs = 0, [-1 if each.stepping.is_reversed else 1 for each in cell.loops]
    for update, other in product(updates, (*updates, *reads)):
        if versions[update.tensor] is not versions[other.tensor]:
            continue
        # The two reach the same entry from cells that are this many steps of each loop apart.
        apart: dict[Expression, int] = {}
        for one, two in zip(map(linear, update.subscripts), map(linear, other.subscripts), strict=True):
            moving = [step for step in steps if step in one.terms]
            if one.terms != two.terms or not one.is_checked or len(one.terms) > 1:
                return None
            if moving and (abs(scale := one.terms[moving[0]]) != 1 or moving[0] in apart):
                return None
            apart.update([(step, (one.offset - two.offset) * scale) for step in moving])
        if len(apart) < 2:
            return None
        down, along = (apart[step] * sign for step, sign in zip(steps, signs, strict=True))
        if down:
            # The cell in the later row has to come in a later wave.
            lag = max(lag, int((along if down < 0 else -along) // abs(down)) + 1)
    return lag if lag <= _MOST_LAG else None


def _is_worth_it(cell: _Cell, lag: int) -> bool:
    """Lanes have to gather their entries one by one, which only a costly function pays for."""
    rows, columns = (whole(each.stepping.length) for each in cell.loops)
    is_dear = any([is_costly(node) for each in cell.statements for node in each.nodes])
    return is_dear and rows >= ROWS and columns >= 2 * max(1, lag) * ROWS


def _write_strips(cell: _Cell, lag: int, block: Block) -> None:
    outer, inner = cell.loops
    rows, columns, ramp = whole(outer.stepping.length), whole(inner.stepping.length), lag * (ROWS - 1)
    loop = partial(_loop, origin=outer.stepping.origin._replace(first=None))

    def row(
        block: Block, number: Expression, tables: _Tables, first: Expression, count: Expression, most: int
    ) -> _Tables:
        def one_cell(body: Block, step: Expression, tables: _Tables) -> _Tables:
            return _instance(cell, body, (number, build.add(first, step)), (), tables)

        return loop(block, tables, most, one_cell, count)

    def strip(block: Block, number: Expression, tables: _Tables) -> _Tables:
        top, lane = build.multiply(ROWS, number), Index("#lane", build.integer(ROWS))

        def behind(place: Expression) -> Expression:
            return build.multiply(-lag, place)

        def ramp_up(body: Block, place: Expression, tables: _Tables) -> _Tables:
            return row(body, build.add(top, place), tables, build.ZERO, build.add(ramp, behind(place)), ramp)

        def wave(body: Block, step: Expression, tables: _Tables) -> _Tables:
            place = (build.add(top, lane), build.add(step, ramp, behind(lane)))
            return _instance(cell, body, place, (lane,), tables)

        def ramp_down(body: Block, place: Expression, tables: _Tables) -> _Tables:
            first = build.add(columns, behind(place))
            return row(body, build.add(top, place), tables, first, build.multiply(lag, place), ramp)

        tables = loop(block, tables, ROWS, ramp_up) if lag else tables
        tables = loop(block, tables, columns - ramp, wave)
        return loop(block, tables, ROWS, ramp_down) if lag else tables

    def left_over(body: Block, number: Expression, tables: _Tables) -> _Tables:
        place = build.add(rows // ROWS * ROWS, number)
        return row(body, place, tables, build.ZERO, build.integer(columns), columns)

    stacks = cell.before[len(outer.carries) :]
    tables: _Tables = [
        *[each.initial for each in outer.carries],
        *[block.define(each.name, axis_indices(each.shape), unset(each.dtype)) for each in stacks],
    ]
    tables = loop(block, tables, rows // ROWS, strip)
    tables = loop(block, tables, rows % ROWS, left_over) if rows % ROWS else tables
    results = [*[each.result for each in outer.carries], *[each.result for each in outer.stacks]]
    names = {table: result for table, result in zip(tables, results, strict=True) if result}
    block.statements[:] = [
        replace(each, target=names.get(each.target, each.target)) for each in block.statements
    ]


def _loop(
    block: Block,
    tables: _Tables,
    most: int,
    write: _Write,
    count: Expression | None = None,
    *,
    origin: Origin,
) -> _Tables:
    """A recurrence that carries the tables, for `count` steps if that is given."""
    body = block.within()
    step = body.tensor(STEP + "wave", (), INTEGER)
    own = [body.tensor(each.name, each.shape, each.dtype) for each in tables]
    carries = list(map(Carry, tables, own, write(body, Load(step), own)))
    if is_limited := count is not None and bool(linear(count).terms):
        limit = body.tensor("steps", (), INTEGER)
        carries.insert(0, Carry(block.define("steps", (), count or build.ZERO), limit, limit))
    stepping = Stepping(build.integer(most), origin, is_limited=is_limited)
    return close(Open(stepping, step, carries, body.statements), block)[is_limited:]


def _instance(
    cell: _Cell, block: Block, place: Sequence[Expression], lanes: tuple[Index, ...], tables: _Tables
) -> _Tables:
    """Write the cell that comes after these numbers of steps of both loops, for each of the `lanes`."""
    values: dict[Tensor, Expression] = {}
    for loop, taken in zip(cell.loops, place, strict=True):
        last = build.subtract(loop.stepping.length, 1)
        values[loop.step] = tidy(build.subtract(last, taken) if loop.stepping.is_reversed else taken)
    renamed = dict(zip(cell.before, tables, strict=True))

    def rule(node: Expression) -> Expression | None:
        if isinstance(node, Load) and node.tensor in renamed:
            return Load(renamed[node.tensor], node.subscripts)
        return values.get(node.tensor) if isinstance(node, Load) else None

    for statement in cell.statements:
        target, body = statement.target, rewrite(statement.body, rule)
        if isinstance(statement, Scatter) and statement.base:
            subscripts = [tidy(rewrite(each, rule)) for each in statement.subscripts]
            base = renamed[statement.base]
            renamed[target] = block.scatter(target.name, base, subscripts, lanes, body, statement.combine)
        else:
            values[target] = Load(block.define(target.name, lanes, body), lanes)
    return [renamed[each] for each in cell.after]
