"""Cuts a routine that gives values and gradients into a forward and a backward routine."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from tensorcalc.calculus.simplify import without_dead_statements
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Factor, Routine, factors_by_call
from tensorcalc.planning.fusion import is_storable
from tensorcalc.planning.patterns import as_matrix_product


def split(
    joint: Routine, results: int, cotangents: Collection[Tensor], budget: int
) -> tuple[Routine, Routine]:
    """The first `results` outputs of `joint` are values, and the rest gradients.

    The forward routine returns the values, then what the backward one needs of its inputs and intermediates.
    The backward one takes those, then the cotangents. What is too large to store, it computes again.
    """
    inputs = tuple([tensor for tensor in joint.inputs if tensor not in cotangents])
    forward = without_dead_statements(Routine(inputs, joint.statements, joint.outputs[:results]))
    # The factors of one call come together, so the backward routine takes those that only it needs from here.
    calls, needed_later = factors_by_call(forward.statements), factors_by_call(joint.statements)
    factors = [each.target for call in calls for each in needed_later[call]]
    forward = replace(
        without_dead_statements(Routine(inputs, joint.statements, (*forward.outputs, *factors))),
        outputs=forward.outputs,
    )
    available = {
        statement.target
        for statement in forward.statements
        if is_storable(statement, budget) or as_matrix_product(statement) or isinstance(statement, Factor)
    }
    remaining = tuple([statement for statement in joint.statements if statement.target not in available])
    backward = without_dead_statements(Routine((), remaining, joint.outputs[results:]))
    needed = [*[tensor for statement in backward.statements for tensor in statement.reads], *backward.outputs]
    available.update(inputs)
    saved = tuple({tensor: None for tensor in needed if tensor in available})
    return (
        Routine(inputs, forward.statements, (*forward.outputs, *saved)),
        Routine((*saved, *cotangents), backward.statements, backward.outputs),
    )
