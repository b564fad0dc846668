"""Windows: the boxes of a table that one step of a recurrence reads and writes.

With its windows cut out first and pasted back afterwards, a statement no longer depends on the step, and
takes the same routes as anywhere else.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.positions import Linear, is_padded, linear, tidy
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, covers, volume
from tensorcalc.language.statements import Define, Opaque, Scatter, Statement


class _Box(NamedTuple):
    #: The box in its table, at the indices `entry`.
    place: Load
    entry: tuple[Index, ...]
    #: What the subscripts of the load become within the box.
    subscripts: tuple[Expression, ...]


def _moves(subscript: Expression) -> bool:
    """Whether it is a run of positions, or a single one, whose start is known only during the run."""
    form = linear(subscript)
    return not form.is_affine and not is_padded(subscript) and (form.is_checked or not subscript.free)


def is_moving_window(statement: Statement) -> bool:
    """Whether all that the statement does is to copy a box out of a tensor or into one, at a moving place."""
    if isinstance(statement, Opaque) or not isinstance(statement.body, Load) or not volume(statement.indices):
        return False
    box, other = statement.body.subscripts, statement.subscripts
    if isinstance(statement, Scatter):
        if statement.combine != "set" or not covers(statement.body.tensor, box):
            return False
        box, other = other, box
    runs = [linear(each) for each in box if each.free]
    own = [[(term, n) for term, n in form.terms.items() if term.free] for form in runs]
    is_box = own == [[(index, 1)] for index in other] and other == statement.indices
    return is_box and any(map(_moves, box)) and all([_moves(each) or linear(each).is_affine for each in box])


def window_strides(statement: Statement, strides: Sequence[int]) -> tuple[int, ...]:
    """Those of a moving window on a tensor with these strides."""
    steps = [
        stride for subscript, stride in zip(statement.body.children, strides, strict=True) if subscript.free
    ]
    return tuple(
        [0 if index.length == 1 else step for index, step in zip(statement.indices, steps, strict=True)]
    )


def _box_of(load: Load) -> _Box | None:
    if not any(map(_moves, load.subscripts)) or not volume(load.free):
        return None
    # The start and the length of each axis. A single position has no length.
    axes: list[tuple[Expression, Expression | None]] = []
    subscripts = []
    for subscript, length in zip(load.subscripts, load.tensor.shape, strict=True):
        if not (_moves(subscript) or linear(subscript).is_affine):
            axes.append((build.ZERO, length))
            subscripts.append(subscript)
        elif not subscript.free:
            axes.append((subscript, None))
        else:
            run = Linear({term: n for term, n in linear(subscript).terms.items() if term.free}, 0)
            lowest, highest = run.bounds()
            subscripts.append(replace(run, offset=-lowest).expression())
            axes.append(
                (tidy(build.subtract(subscript, subscripts[-1])), build.integer(highest - lowest + 1))
            )
    entry = axis_indices([length for _, length in axes if length])
    indices = iter(entry)
    place = [tidy(build.add(start, next(indices))) if length else start for start, length in axes]
    return _Box(Load(load.tensor, tuple(place)), entry, tuple(subscripts))


def with_windows(statements: Sequence[Statement], names: Block) -> list[Statement]:
    block, windows = names.within(), dict[Load, Load]()

    def cut(box: _Box) -> Load:
        if box.place not in windows:
            windows[box.place] = Load(block.define(box.place.tensor.name, box.entry, box.place), box.entry)
        return Load(windows[box.place].tensor, box.subscripts)

    def rule(node: Expression) -> Expression | None:
        return cut(box) if isinstance(node, Load) and (box := _box_of(node)) else None

    for statement in statements:
        if is_moving_window(statement) or isinstance(statement, Opaque):
            block.statements.append(statement)
            continue
        statement = replace(statement, body=rewrite(statement.body, rule))
        base = statement.base if isinstance(statement, Scatter) else None
        if isinstance(statement, Define) or not (base and (box := _box_of(Load(base, statement.subscripts)))):
            block.statements.append(statement)
            continue
        name, body = statement.target.name, statement.body
        fills = box.subscripts == statement.indices and all(
            [one.extent is two.extent for one, two in zip(box.entry, statement.indices, strict=True)]
        )
        if fills and statement.combine != "set":
            body = build.call(REDUCTIONS[statement.combine].combine or "", cut(box), body)
        if fills:
            part = block.define(name, statement.indices, body)
        else:
            part = block.scatter(
                name, cut(box).tensor, box.subscripts, statement.indices, body, statement.combine
            )
        pasted = Scatter(
            statement.target, base, box.place.subscripts, box.entry, Load(part, box.entry), "set"
        )
        block.statements.append(pasted)
    return block.statements
