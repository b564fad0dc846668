"""Proves that each member of a batch of results depends only on the same member of some inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tensorcalc.errors import InputError
from tensorcalc.language.expressions import Index, Reduce, Tensor
from tensorcalc.language.statements import (
    Define,
    Factor,
    Lengthwise,
    Routine,
    Scan,
    Scatter,
    Statement,
    whole_reads,
)
from tensorcalc.language.traversal import loads


class _Mixed(NamedTuple):
    """An entry may depend on several members, from the tensor of this name on."""

    name: str


#: An axis whose position `n` depends on no member but `n`. A tensor that depends on none has no mark.
_Mark: TypeAlias = int | _Mixed


def check_independent(routine: Routine, wrt: Sequence[str], batch: int) -> None:
    """Raise unless that holds for the first `batch` axes of the one output. It may refuse too much."""
    (output,) = routine.outputs
    for axis in [axis for axis in range(batch) if output.lengths[axis] > 1]:
        for tensor in [tensor for tensor in routine.inputs if tensor.name in wrt]:
            mark = _followed(routine.statements, {tensor: axis}).get(output, axis)
            if mark == axis:
                continue
            reason = (
                f"{mark.name} may combine or move its positions"
                if isinstance(mark, _Mixed)
                else f"it becomes axis {mark} of the result"
            )
            raise InputError(
                f"batch={batch} needs independent members along axis {axis} of {tensor.name}, but {reason}",
                advice="Each statement has to read that axis with one plain index, and keep the index. "
                "Otherwise leave out batch, for the whole Jacobian.",
            )


def _followed(statements: Iterable[Statement], given: Mapping[Tensor, _Mark]) -> dict[Tensor, _Mark]:
    marks = dict(given)
    loops: dict[object, list[_Mark | None]] = {}
    for statement in statements:
        read = [marks[tensor] for tensor in statement.reads if tensor in marks]
        if not read:
            continue
        mark: _Mark | None
        if isinstance(statement, Scan):
            if statement.call not in loops:
                loops[statement.call] = _through_loop(statement, marks)
            mark = loops[statement.call][statement.part]
        elif any([isinstance(each, _Mixed) for each in read]):
            mark = _joined(read, statement.target)
        elif isinstance(statement, Define | Scatter):
            mark = _through_formula(statement, marks)
        else:
            mark = _joined(read, statement.target)
            if mark not in _untouched_axes(statement):
                mark = _Mixed(statement.target.name)
        if mark is not None:
            marks[statement.target] = mark
    return marks


def _joined(marks: Iterable[_Mark | None], tensor: Tensor) -> _Mark | None:
    """The mark of a tensor whose entries may come from any of these."""
    distinct = list({mark: None for mark in marks if mark is not None})
    mixed = [mark for mark in distinct if isinstance(mark, _Mixed)]
    return [*mixed, _Mixed(tensor.name)][0] if len(distinct) > 1 else next(iter(distinct), None)


def _through_formula(statement: Define | Scatter, marks: Mapping[Tensor, _Mark]) -> _Mark | None:
    found = [marks.get(base) for base in whole_reads(statement)]
    for load in statement.loads:
        if not isinstance(axis := marks.get(load.tensor), int):
            continue
        index = load.subscripts[axis]
        # A reduction may reuse the name of an outer index.
        is_reduced = any(
            isinstance(node, Reduce) and index in node.indices and load in loads(node.body)
            for node in statement.nodes
        )
        if is_reduced or not isinstance(index, Index) or index not in statement.subscripts:
            return _Mixed(statement.target.name)
        found.append(statement.subscripts.index(index))
    return _joined(found, statement.target)


def _untouched_axes(statement: Statement) -> Sequence[int]:
    if isinstance(statement, Lengthwise):
        rank = len(statement.target.shape)
        return [axis for axis in range(rank) if axis != rank + statement.axis]
    return range(len(statement.operands[0].shape) - 2) if isinstance(statement, Factor) else ()


def _through_loop(scan: Scan, marks: Mapping[Tensor, _Mark]) -> list[_Mark | None]:
    """The mark of each result of the recurrence."""
    body, count = scan.recurrence.body, scan.recurrence.carried
    carried = body.inputs[len(body.inputs) - count :]
    given = {
        own: marks[each] for own, each in zip(body.inputs[1:], scan.operands, strict=True) if each in marks
    }
    # A mark only ever goes from none to an axis to mixed, so this ends.
    while True:
        inner, before = _followed(body.statements, given), dict(given)
        for old, new in zip(carried, body.outputs, strict=False):
            if (mark := _joined([given.get(old), inner.get(new)], new)) is not None:
                given[old] = mark
        if given == before:
            break
    if scan.recurrence.stepping.is_limited and carried[0] in given:
        return [_Mixed("the loop's break")] * len(body.outputs)
    stacks = [inner.get(each) for each in body.outputs[count:]]
    return [*map(given.get, carried), *[each + 1 if isinstance(each, int) else each for each in stacks]]
