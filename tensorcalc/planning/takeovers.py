"""Decides where a result takes over the memory of a tensor that is read for the last time."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from tensorcalc.language.expressions import Load, Reduce, Tensor
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.language.tables import sees_its_own_update, updated_by
from tensorcalc.language.traversal import loads
from tensorcalc.planning.patterns import in_subscripts
from tensorcalc.planning.plan import (
    Compiled,
    InPlace,
    Overwriting,
    Plan,
    Pointwise,
    Step,
    Stepped,
    Strides,
    View,
    reads_of,
    takeovers_of,
    writes_of,
)


def with_takeovers(plan: Plan) -> Plan:
    """The plan with its recurrences running in place where they can, and the scatters in and after them."""
    if not plan.is_repeated and not any([isinstance(step, Stepped | Compiled) for step in plan.steps]):
        return plan
    last_read = {tensor: number for number, step in enumerate(plan.steps) for tensor in reads_of(step)}
    views = [each for step in plan.steps if isinstance(step, View) for each in writes_of(step)]
    kept = {*set(plan.inputs).difference(plan.donated), *plan.outputs, *views}
    steps = [
        _taking(
            step, [each for each in reads_of(step) if last_read[each] == number and each not in kept], plan
        )
        for number, step in enumerate(plan.steps)
    ]
    return replace(plan, steps=tuple(steps))


def _taking(step: Step, dying: Collection[Tensor], plan: Plan) -> Step:
    def can_take(target: Tensor, base: Tensor | None) -> bool:
        return base is not None and base in dying and all(map(same, plan.strides[base], plan.strides[target]))

    if isinstance(step, Compiled):
        inner = with_takeovers(replace(step.plan, donated=tuple(dying)))
        firsts = first_owners(inner)
        return Compiled(
            inner, {each: firsts[each] for each in inner.outputs if firsts.get(each) in inner.inputs}
        )
    if isinstance(step, Stepped):
        initial = step.operands[len(step.operands) - step.recurrence.carried :]
        pairs = zip(step.results, initial, strict=False)
        taken = {new: old for new, old in pairs if can_take(new, old) and step.operands.count(old) == 1}
        return replace(step, takeovers=taken)
    if type(step) is Pointwise and isinstance(statement := step.statements[0], Scatter):
        # In place, many terms that meet in one entry would not be added in double precision.
        is_single_sum = statement.combine == "sum" and statement.target.dtype.char in "fF"
        if is_single_sum and not plan.is_inlined and not set(statement.indices) <= set(statement.subscripts):
            return step
        is_free = can_take(statement.target, statement.base) and not sees_its_own_update(statement)
        return InPlace(step.statements) if is_free else step
    if type(step) is Pointwise and plan.is_inlined:
        operand = entrywise_operand(step.statements[0], dying, plan.strides)
        return Overwriting(step.statements, operand.tensor) if operand else step
    return step


def entrywise_operand(
    statement: Statement, dying: Collection[Tensor], strides: Mapping[Tensor, Strides]
) -> Load | None:
    """An operand that the result can replace, which leaves one array less for the cache to hold."""
    target = statement.target
    if not isinstance(statement, Define) or target.dtype.kind not in "fc":
        return None
    reduced = loads(*[node for node in statement.nodes if isinstance(node, Reduce)])
    for tensor in dying:
        own = Load(tensor, statement.indices)
        if (
            (tensor.shape, tensor.dtype) == (target.shape, target.dtype)
            and {load for load in statement.loads if load.tensor is tensor} == {own}
            and own not in (*in_subscripts(statement), *reduced)
            and all(map(same, strides[tensor], strides[target]))
        ):
            return own
    return None


def first_owners(plan: Plan) -> dict[Tensor, Tensor]:
    """For each tensor that takes over memory, the one that had it first."""
    firsts: dict[Tensor, Tensor] = {}
    for step in plan.steps:
        firsts.update({target: firsts.get(base, base) for target, base in takeovers_of(step).items()})
    return firsts


def with_late_results(body: Routine) -> Routine:
    """A result made of the body's inputs alone comes last, since it may then overwrite one of them."""
    read = {tensor for statement in body.statements for tensor in statement.reads}
    untouched = set(body.inputs).difference(map(updated_by, body.statements))

    def lateness(statement: Statement) -> float:
        can_wait = isinstance(statement, Define) and statement.target not in read and statement.reads
        # The fewer its operands, the less choice it has of one to overwrite.
        return 1 / len(statement.reads) if can_wait and untouched.issuperset(statement.reads) else 0

    return body.with_statements(sorted(body.statements, key=lateness))
