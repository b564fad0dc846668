"""Cuts a routine that gives values and gradients into a forward and a backward routine."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from tensorcalc.calculus.log_sums import log_sums
from tensorcalc.language.expressions import Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.statements import Opaque, Routine, Statement, factors_by_call, scans_by_call
from tensorcalc.language.winners import contestants, is_rounded, upstream
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.fusion import is_storable
from tensorcalc.planning.patterns import as_matrix_product, is_window


def split(
    joint: Routine, results: int, cotangents: Collection[Tensor], budget: int, most_bytes: int
) -> tuple[Routine, Routine]:
    """The first `results` outputs of `joint` are values, and the rest gradients.

    The forward routine returns the values, then what the backward one needs of its inputs and intermediates.
    The backward one takes those, then the cotangents. What is too large to store, it computes again:
    a tensor beyond `budget` entries, or all of them if they come to more than `most_bytes`.
    """
    inputs = tuple([tensor for tensor in joint.inputs if tensor not in cotangents])
    forward = without_dead_statements(Routine(inputs, joint.statements, joint.outputs[:results]))
    # The factors of one call come together, so the backward routine takes those that only it needs from here.
    calls, needed_later = factors_by_call(forward.statements), factors_by_call(joint.statements)
    factors = [each.target for call in calls for each in needed_later[call]]
    # So do the results of a recurrence, among which are its tapes.
    computed = {statement.target for statement in forward.statements}
    together = [[each.target for each in own] for own in scans_by_call(joint.statements).values()]
    tapes = [target for targets in together if not computed.isdisjoint(targets) for target in targets]
    forward = replace(
        without_dead_statements(Routine(inputs, joint.statements, (*forward.outputs, *factors, *tapes))),
        outputs=forward.outputs,
    )
    multiplied = {tensor for each in forward.statements if as_matrix_product(each) for tensor in each.reads}
    available = {
        statement.target
        for statement in forward.statements
        if is_storable(statement, budget)
        or isinstance(statement, Opaque)
        # A large product that only loops read, as attention's scores, is made again a tile at a time.
        or (as_matrix_product(statement) and statement.target in multiplied)
    }
    # A window is as quick to read again as its copy is.
    available.difference_update([each.target for each in forward.statements if _is_unrolled(each)])
    # A logsumexp is worked out again from its parts, which hold more digits than it does.
    available.difference_update(log_sums(forward.statements))
    # So is a maximum whose terms are, since they may come out rounded differently.
    definitions = {statement.target: statement for statement in forward.statements}
    for statement in filter(contestants, forward.statements):
        sources = upstream(statement.reads, definitions) - available
        if any([is_rounded(definitions[tensor]) for tensor in sources]):
            available.discard(statement.target)
    backward, needed = _backward(joint, results, available)
    if sum(map(bytes_of, available.intersection(needed))) > most_bytes:
        # All or nothing, since a maximum that is kept may not equal its terms when they are computed again.
        available = set(factors)
        backward, needed = _backward(joint, results, available)
    available.update(inputs)
    saved = tuple({tensor: None for tensor in needed if tensor in available})
    return (
        Routine(inputs, forward.statements, (*forward.outputs, *saved)),
        Routine((*saved, *cotangents), backward.statements, backward.outputs),
    )


def _is_unrolled(statement: Statement) -> bool:
    body = statement.body
    return isinstance(body, Load) and is_window(body) and len(statement.indices) > len(body.subscripts)


def _backward(joint: Routine, results: int, available: Collection[Tensor]) -> tuple[Routine, list[Tensor]]:
    """The statements that the gradients need besides the `available` tensors, and all that they read."""
    remaining = tuple([statement for statement in joint.statements if statement.target not in available])
    backward = without_dead_statements(Routine((), remaining, joint.outputs[results:]))
    return backward, [*[tensor for each in backward.statements for tensor in each.reads], *backward.outputs]
