"""Writes out the steps of recurrences, so that each becomes layers of the graph like any other statement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tensorcalc.errors import InputError, LimitError
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Constant, Expression, Load, Tensor
from tensorcalc.language.positions import whole
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.scans import breaks_off, copy_to, rewrite_scans
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Opaque, Routine, Scan
from tensorcalc.limits import MOST_UNROLLED

_ONE_CHUNK = "With one chunk for each input, the whole loop runs in one task."


def unrolled(routine: Routine) -> Routine:
    """The routine without recurrences. Each round writes out the outermost."""
    #: What each step put on a stack.
    stacks: dict[Tensor, Mapping[int, Tensor]] = {}

    def read_directly(node: Expression) -> Expression | None:
        if isinstance(node, Load) and node.tensor in stacks and isinstance(node.subscripts[0], Constant):
            entry = stacks[node.tensor].get(whole(node.subscripts[0]))
            return Load(entry, node.subscripts[1:]) if entry in made else None
        return None

    while any([isinstance(statement, Scan) for statement in routine.statements]):
        bodies = {statement.target: statement.body for statement in routine.statements}
        routine = simplify(rewrite_scans(routine, partial(_write_out, bodies=bodies, stacks=stacks)))
        made = set(routine.tensors)
        statements = [
            each if isinstance(each, Opaque) else replace(each, body=rewrite(each.body, read_directly))
            for each in routine.statements
        ]
        routine = simplify(routine.with_statements(statements))
        # The name of a tensor that is gone may be given to another in the next round.
        made = set(routine.tensors)
        stacks = {
            stack: {number: entry for number, entry in entries.items() if entry in made}
            for stack, entries in stacks.items()
            if stack in made
        }
    return routine


def _write_out(
    results: Sequence[Scan],
    block: Block,
    bodies: Mapping[Tensor, Expression],
    stacks: dict[Tensor, Mapping[int, Tensor]],
) -> None:
    recurrence, operands = results[0].call
    stepping, body, count = recurrence.stepping, recurrence.body, recurrence.carried
    fixed, carried = operands[: len(operands) - count], operands[len(operands) - count :]
    length = bodies.get(carried[0]) if stepping.is_limited else stepping.length
    if breaks_off(recurrence) or not isinstance(length, Constant):
        cause = "a loop with `break` cannot run on Dask's chunks, whose graph is fixed beforehand"
        raise InputError(cause, stepping.origin.location, _ONE_CHUNK)
    if len(block.statements) + whole(length) * len(body.statements) > MOST_UNROLLED:
        cause = f"written out as Dask's graph, this loop has more than {MOST_UNROLLED:,} statements"
        raise LimitError(cause, stepping.origin.location, _ONE_CHUNK)
    entries: dict[int, Sequence[Tensor]] = {}
    for number in range(whole(length))[:: -1 if stepping.is_reversed else 1]:
        step = block.full(body.inputs[0].name, (), number, INTEGER)
        entries[number] = block.include(body, dict(zip(body.inputs, (step, *fixed, *carried), strict=True)))
        carried = tuple(entries[number][:count])
    for target, part in [(each.target, each.part) for each in results]:
        last = carried[part] if part < count else block.full(target.name, target.shape, 0, target.dtype)
        for number, outputs in entries.items() if part >= count else ():
            entry = axis_indices(outputs[part].shape)
            last = block.scatter(
                target.name, last, (build.integer(number), *entry), entry, Load(outputs[part], entry), "set"
            )
            stacks[last] = (
                {each: own[part] for each, own in entries.items()}
                if number == next(reversed(entries))
                else {}
            )
        block.statements.append(copy_to(target, last))
