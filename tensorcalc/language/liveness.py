"""Drops the statements, and the parts of recurrences, that no output needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from tensorcalc.language.expressions import Constant, Load, Size
from tensorcalc.language.statements import Recurrence, Routine, Scan, Statement, scans_by_call
from tensorcalc.language.traversal import local_indices, walk


def without_dead_statements(routine: Routine) -> Routine:
    needed = {output.name for output in routine.outputs}
    calls = scans_by_call(routine.statements)
    live: list[Statement] = []
    for statement in reversed(routine.statements):
        kept: Sequence[Statement] = [statement] if statement.target.name in needed else []
        if isinstance(statement, Scan):
            # Only at a call's first statement is it known which of its results are used.
            together = calls[statement.call]
            kept = _pruned(
                [each for each in together if each.target.name in needed and statement is together[0]]
            )
        for each in reversed(kept):
            live.append(each)
            needed.update([tensor.name for tensor in each.reads])
            needed.update(_measured(each))
    return routine.with_statements(reversed(live))


def _pruned(results: Sequence[Scan]) -> Sequence[Scan]:
    if not results:
        return results
    old = results[0].recurrence
    new, places, parts = _for_parts(old, frozenset([each.part for each in results]))
    operands = tuple([results[0].operands[place] for place in places])
    return (
        results
        if new is old
        else [Scan(each.target, parts.index(each.part), new, operands) for each in results]
    )


@lru_cache(maxsize=1024)
def _for_parts(
    recurrence: Recurrence[Routine], wanted: frozenset[int]
) -> tuple[Recurrence[Routine], list[int], list[int]]:
    """The recurrence with no more than these results need, and which operands and results it still has."""
    body, first = recurrence.body, len(recurrence.body.inputs) - recurrence.carried
    parts = sorted({*wanted, *[0] * recurrence.stepping.is_limited})
    while True:
        live = without_dead_statements(replace(body, outputs=tuple([body.outputs[part] for part in parts])))
        read = {*live.outputs, *[tensor for statement in live.statements for tensor in statement.reads]}
        carried = {part for part, tensor in enumerate(body.inputs[first:]) if tensor in read}
        if carried.issubset(parts):
            break
        parts = sorted(carried.union(parts))
    places = [place for place in range(1, first) if body.inputs[place] in read]
    places += [first + part for part in parts if part < recurrence.carried]
    pruned = replace(live, inputs=(body.inputs[0], *[body.inputs[place] for place in places]))
    if pruned != body:
        recurrence = Recurrence(
            recurrence.stepping, pruned, sum([part < recurrence.carried for part in parts])
        )
    return recurrence, [place - 1 for place in places], parts


def _measured(statement: Statement) -> list[str]:
    """The tensors whose unknown shapes the statement refers to."""
    nodes = statement.nodes
    local = local_indices(nodes)
    extents = [*statement.target.shape, *[index.extent for index in (*statement.indices, *local)]]
    inner = []
    if isinstance(statement, Scan):
        extents.append(statement.recurrence.stepping.length)
        inner = _measured_outside(statement.recurrence)
    unknown = walk(*[extent for extent in extents if not isinstance(extent, Constant)])
    sizes = [node.tensor.name for node in nodes if isinstance(node, Size)]
    return inner + sizes + [node.tensor.name for node in unknown if isinstance(node, Size | Load)]


@lru_cache(maxsize=1024)
def _measured_outside(recurrence: Recurrence[Routine]) -> list[str]:
    own = {tensor.name for tensor in recurrence.body.tensors}
    return [name for each in recurrence.body.statements for name in _measured(each) if name not in own]
