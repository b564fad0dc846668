"""Takes recurrences apart, and puts them together.

In a routine, a body is closed: it sees only its own inputs. A pass that moves statements into a body or out
of it opens the body first. It then reads the tensors round it directly, and shares its names with them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensorcalc.errors import TensorCalcError, add_context
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import DType, Expression, Load, Tensor
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.sizes import present
from tensorcalc.language.statements import (
    Define,
    Origin,
    Recurrence,
    Routine,
    Scan,
    Statement,
    Stepping,
    scans_by_call,
)


class Carry(NamedTuple):
    initial: Tensor
    #: As a step finds it, and as it leaves it.
    before: Tensor
    after: Tensor
    result: Tensor | None = None


class Stack(NamedTuple):
    entry: Tensor
    result: Tensor | None = None


@dataclass(frozen=True)
class Open:
    """A recurrence whose body reads the tensors round it."""

    stepping: Stepping
    step: Tensor
    carries: Sequence[Carry]
    statements: Sequence[Statement]
    stacks: Sequence[Stack] = ()

    @property
    def body(self) -> Routine:
        outputs = (*[each.after for each in self.carries], *[each.entry for each in self.stacks])
        carried = [each.before for each in self.carries]
        own = {self.step, *carried, *[statement.target for statement in self.statements]}
        read = [*[tensor for statement in self.statements for tensor in statement.reads], *outputs]
        fixed = [tensor for tensor in dict.fromkeys(read) if tensor not in own]
        return Routine((self.step, *fixed, *carried), tuple(self.statements), outputs)

    @property
    def fixed(self) -> tuple[Tensor, ...]:
        inputs = self.body.inputs
        return inputs[1 : len(inputs) - len(self.carries)]


def result_types(recurrence: Recurrence[Routine]) -> list[tuple[tuple[Expression, ...], DType]]:
    return [
        (each.shape if part < recurrence.carried else (recurrence.stepping.length, *each.shape), each.dtype)
        for part, each in enumerate(recurrence.body.outputs)
    ]


def breaks_off(recurrence: Recurrence[Any]) -> bool:
    body = recurrence.body
    return recurrence.stepping.is_limited and body.outputs[0] is not body.inputs[-recurrence.carried]


def opened(results: Sequence[Scan], block: Block) -> Open:
    """The recurrence of one call's `results`, with names that are new in `block`."""
    (recurrence, operands), inner = results[0].call, block.within()
    (step, *inputs), count = recurrence.body.inputs, recurrence.carried
    first = len(inputs) - count
    # A step keeps its name, since the ranges in a derived program may refer to it.
    fresh = inner.tensor(step.name, (), step.dtype)
    own = fresh if step in operands else step
    before = [inner.tensor(each.name, each.shape, each.dtype) for each in inputs[first:]]
    outputs = inner.include(
        recurrence.body, dict(zip((step, *inputs), (own, *operands[:first], *before), strict=True))
    )
    targets = {each.part: each.target for each in results}
    carries = [Carry(operands[first + n], before[n], outputs[n], targets.get(n)) for n in range(count)]
    stacks = [Stack(outputs[n], targets.get(n)) for n in range(count, len(outputs))]
    return Open(recurrence.stepping, own, carries, inner.statements, stacks)


def close(loop: Open, block: Block) -> list[Tensor]:
    """Add the recurrence to `block`. Returns its results, the last carried values first."""
    body, count = loop.body, len(loop.carries)
    recurrence = Recurrence(loop.stepping, body, count)
    operands = (*body.inputs[1 : len(body.inputs) - count], *[each.initial for each in loop.carries])
    wishes = [(each.result, each.before.name) for each in loop.carries]
    wishes += [(each.result, f"{each.entry.name}_at") for each in loop.stacks]
    results = [
        result or block.tensor(wish, *kind)
        for (result, wish), kind in zip(wishes, result_types(recurrence), strict=True)
    ]
    block.statements += [Scan(target, part, recurrence, operands) for part, target in enumerate(results)]
    return results


def copy_to(target: Tensor, source: Tensor) -> Define:
    entry = axis_indices(target.shape)
    return Define(target, entry, Load(source, entry))


def rewrite_scans(routine: Routine, change: Callable[[Sequence[Scan], Block], object]) -> Routine:
    """The routine with what `change` writes in place of each call of a recurrence."""
    if not (calls := scans_by_call(routine.statements)):
        return routine
    block = Block.beside(routine)
    for statement in routine.statements:
        if not isinstance(statement, Scan):
            block.statements.append(statement)
        elif results := calls.pop(statement.call, None):
            change(results, block)
    return routine.with_statements(block.statements)


def with_recurrences(
    routine: Routine, change: Callable[[Recurrence[Routine]], Recurrence[Routine]]
) -> Routine:
    found = {each.recurrence: None for each in routine.statements if isinstance(each, Scan)}
    changed = {old: new for old in found if (new := change(old)) is not old}
    if not changed:
        return routine
    return routine.with_statements(
        replace(each, recurrence=changed[each.recurrence])
        if isinstance(each, Scan) and each.recurrence in changed
        else each
        for each in routine.statements
    )


def with_bodies(routine: Routine, change: Callable[[Routine], Routine]) -> Routine:
    """The routine with a pass applied to the bodies of its own recurrences."""

    def changed(old: Recurrence[Routine]) -> Recurrence[Routine]:
        body = change(old.body)
        return old if body is old.body else replace(old, body=body)

    return with_recurrences(routine, changed)


def without_idle_carries(routine: Routine) -> Routine:
    """A value that every step hands on as it found it is a fixed operand."""

    def change(results: Sequence[Scan], block: Block) -> None:
        recurrence = results[0].recurrence
        body, first = recurrence.body, len(recurrence.body.inputs) - recurrence.carried
        parts = range(recurrence.stepping.is_limited, recurrence.carried)
        idle = [part for part in parts if body.outputs[part] is body.inputs[first + part]]
        if not idle:
            block.statements += results
            return
        kept = [part for part in range(len(body.outputs)) if part not in idle]
        places = [*range(first), *[first + part for part in (*idle, *kept) if part < recurrence.carried]]
        inputs, outputs = [body.inputs[place] for place in places], [body.outputs[part] for part in kept]
        new = Recurrence(
            recurrence.stepping,
            Routine(tuple(inputs), body.statements, tuple(outputs)),
            recurrence.carried - len(idle),
        )
        operands = tuple([results[0].operands[place - 1] for place in places[1:]])
        for each in results:
            block.statements.append(
                copy_to(each.target, each.operands[first + each.part - 1])
                if each.part in idle
                else Scan(each.target, kept.index(each.part), new, operands)
            )

    return rewrite_scans(routine, change)


def named_steps(error: Exception, steps: Sequence[tuple[Origin, int]]) -> Exception:
    """The error, which now says at which of these steps of recurrences, outermost first, it arose."""
    for (location, variable, first, stride), number in (
        reversed(steps) if isinstance(error, TensorCalcError) else ()
    ):
        step = "in" if first is None else f"at the step {variable} = {present(first) + stride * number} of"
        add_context(error, f"That is {step} this loop:", location)  # type: ignore[arg-type]
    return error
