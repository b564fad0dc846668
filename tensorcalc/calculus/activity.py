"""Which tensors vary smoothly with some others, and so get a cotangent."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import lru_cache

from tensorcalc.calculus.chain_rule import active_nodes
from tensorcalc.language.expressions import BOOLEAN, Reduce, Tensor
from tensorcalc.language.flatten import flatten
from tensorcalc.language.statements import Lengthwise, Recurrence, Routine, Scan, Statement, whole_reads


def active_tensors(statements: Iterable[Statement], wrt: Collection[Tensor]) -> set[Tensor]:
    """The statements are flat."""
    active = set(wrt)
    for statement in statements:
        body = statement.body
        if isinstance(statement, Scan):
            places = frozenset(
                [place for place, operand in enumerate(statement.operands) if operand in active]
            )
            if statement.part in _activity(statement.recurrence, places)[1]:
                active.add(statement.target)
            continue
        if isinstance(statement, Lengthwise) and statement.part:
            continue  # the positions that a sort gives
        if isinstance(body, Reduce):
            if body.reduction in ("argmax", "argmin"):
                continue
            body = body.body
        if body in active_nodes(body, active) or not active.isdisjoint(whole_reads(statement)):
            active.add(statement.target)
    return active


def active_inputs(recurrence: Recurrence[Routine], places: frozenset[int]) -> frozenset[Tensor]:
    """The inputs of the body that are active at some step, if the operands at `places` are."""
    return _activity(recurrence, places)[0]


@lru_cache(maxsize=1024)
def _activity(
    recurrence: Recurrence[Routine], places: frozenset[int]
) -> tuple[frozenset[Tensor], frozenset[int]]:
    body = flatten(recurrence.body)
    inputs = {body.inputs[1 + place] for place in places}
    carried = body.inputs[len(body.inputs) - recurrence.carried :]
    while True:
        active = active_tensors(body.statements, inputs)
        reached = {
            own
            for own, after in zip(carried, body.outputs, strict=False)
            if after in active and after.dtype != BOOLEAN
        }
        if reached <= inputs:
            break
        inputs |= reached
    finals = [*carried, *body.outputs[recurrence.carried :]]
    return frozenset(inputs), frozenset([part for part, tensor in enumerate(finals) if tensor in active])
