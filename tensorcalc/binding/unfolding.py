"""Lays a routine out for writing: recurrences opened, and tensors grouped by the names they can share."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.scans import Open, copy_to, opened
from tensorcalc.language.shapes import axis_indices, ellipsis_place
from tensorcalc.language.statements import Define, Scan, Scatter, Statement, scans_by_call
from tensorcalc.language.traversal import loads


@dataclass(frozen=True, slots=True)
class Repetition:
    """A `for`, whose body hands its values on by their names."""

    step: Tensor
    count: Expression
    is_reversed: bool
    body: Sequence[Entry]


Entry: TypeAlias = Statement | Repetition


def statements_in(entries: Sequence[Entry]) -> Iterator[Statement]:
    for entry in entries:
        yield from statements_in(entry.body) if isinstance(entry, Repetition) else [entry]


def base_and_rest(statement: Statement) -> tuple[Tensor | None, Expression]:
    """The tensor that the statement can be written as an update of, and what it adds or writes."""
    body = statement.body
    if isinstance(statement, Scatter):
        return statement.base, body
    if build.is_call(body, "add") and isinstance(first := body.arguments[0], Load):
        accumulates = first.tensor.name.rstrip("0123456789_") == statement.target.name.rstrip("0123456789_")
        if (
            accumulates
            and first.subscripts == statement.indices
            and first.tensor.shape == statement.target.shape
        ):
            return first.tensor, build.add(*body.arguments[1:])
    return None, body


@dataclass(slots=True)
class Unfolding:
    names: Block
    #: For each tensor that goes by the name of an earlier one, that one.
    earlier: dict[Tensor, Tensor] = field(default_factory=dict)
    #: The targets of the statements that are written as updates.
    updated: set[Tensor] = field(default_factory=set)
    #: The zeros that tapes start from, and the steps of the loops.
    tapes: set[Tensor] = field(default_factory=set)
    steps: dict[Tensor, set[Tensor]] = field(default_factory=dict)  # each with those of the loops round it
    _open: list[Tensor] = field(default_factory=list)

    def first(self, tensor: Tensor) -> Tensor:
        while tensor in self.earlier:
            tensor = self.earlier[tensor]
        return tensor

    def entries(self, statements: Sequence[Statement], kept: Collection[Tensor]) -> list[Entry]:
        """No tensor that is `kept` loses its name to another."""
        calls = scans_by_call(statements)
        last_reader = {tensor: getattr(each, "call", each) for each in statements for tensor in each.reads}
        entries: list[Entry] = []
        for statement in statements:
            dying = [
                each
                for each in statement.reads
                if each not in kept and last_reader[each] == getattr(statement, "call", statement)
            ]
            if isinstance(statement, Scan):
                if results := calls.pop(statement.call, None):
                    entries += self._loop(
                        opened(results, self.names),
                        [each for each in dying if statement.operands.count(each) == 1],
                    )
                continue
            base, rest = base_and_rest(statement)
            if (
                base
                and base in dying
                and all(load.tensor is not base for load in loads(rest, *statement.subscripts))
            ):
                self.earlier[statement.target] = base
                self.updated.add(statement.target)
            entries.append(statement)
        return entries

    def _copy(self, source: Tensor, earlier: Tensor | None = None) -> Define:
        copy = copy_to(self.names.tensor((earlier or source).name, source.shape, source.dtype), source)
        self.earlier.update({copy.target: earlier} if earlier else {})
        return copy

    def _loop(self, loop: Open, dying: Collection[Tensor]) -> list[Entry]:
        stepping, carries, before = loop.stepping, loop.carries[loop.stepping.is_limited :], list[Entry]()
        count = Load(loop.carries[0].initial) if stepping.is_limited else stepping.length
        self.steps.setdefault(loop.step, set()).update(self._open)
        for each in carries:
            first = each.initial
            if first not in dying:
                before.append(
                    copy := copy_to(self.names.tensor(each.before.name, first.shape, first.dtype), first)
                )
                first = copy.target
            self.earlier.update({tensor: first for tensor in (each.before, each.result) if tensor})
        statements = list(loop.statements)
        for entry, result in [(each.entry, each.result) for each in loop.stacks if each.result]:
            self.tapes.add(zeros := self.names.tensor(result.name, result.shape, result.dtype))
            before.append(Define(zeros, axis_indices(zeros.shape), build.constant(0, zeros.dtype)))
            indices = axis_indices(entry.shape)
            place = next((n + 1 for n, each in enumerate(statements) if each.target is entry), 0)
            statements.insert(
                place,
                Scatter(result, zeros, (Load(loop.step), *indices), indices, Load(entry, indices), "set"),
            )
        self._open.append(loop.step)
        body = self.entries(statements, {*loop.fixed, *[each.after for each in carries]})
        self._open.pop()
        # A new value goes by the old one's name from the start, if nothing needs the old one after that.
        flat, waiting = list(statements_in(body)), dict[Tensor, Tensor]()
        afters = [each.after for each in carries]
        for each in carries:
            own, first = self.first(each.before), self.first(each.after)
            made = next((n for n, statement in enumerate(flat) if statement.target is first), None)
            if first is own:
                continue
            is_taken = any([self.first(after) is own for after in afters])
            if made is not None and not is_taken and self._can_replace(own, flat[made:], body):
                self.earlier[first] = own
            else:
                waiting[own] = each.after
        while waiting:
            sources = [self.first(each) for each in waiting.values()]
            free = next((own for own in waiting if own not in sources), None)
            if free is None:
                body.append(copy := self._copy(waiting[own := next(iter(waiting))]))
                waiting[own] = copy.target
            else:
                body.append(self._copy(waiting.pop(free), free))
        return [*before, Repetition(loop.step, count, stepping.is_reversed, body)]

    def _can_replace(self, old: Tensor, statements: Sequence[Statement], body: Sequence[Entry]) -> bool:
        """Whether the first of the statements may take the name of `old`, which the rest cannot then read."""
        # A statement that takes two lines would lose the old value in its first.
        is_one_line = isinstance(statements[0], Define) and ellipsis_place(statements[0].indices) is None
        is_outermost = any([statements[0] is entry for entry in body])
        touched = [
            each for statement in statements[is_one_line:] for each in (*statement.reads, statement.target)
        ]
        return is_outermost and all([self.first(each) is not old for each in touched])
