"""Adds indices to a routine, so that one run does the work of many."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Constant, Expression, Group, Index, Load, Tensor
from tensorcalc.language.positions import STEP, ungroup
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.scans import Open, Stack, close, result_types
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import (
    Define,
    Factor,
    Recurrence,
    Routine,
    Scan,
    Scatter,
    Stepping,
    all_statements,
    indices_of,
    scans_by_call,
    whole_reads,
)


def batch_indices(routine: Routine, shape: Sequence[Expression]) -> tuple[Index, ...]:
    """Indices over `shape` whose names no statement of `routine` uses. No text can spell them."""
    taken = {index.name for each in all_statements(routine.statements) for index in indices_of(each)}
    names = (f"#{number}" for number in range(len(taken) + len(shape)))
    return tuple(
        Index(name, extent) for name, extent in zip((n for n in names if n not in taken), shape, strict=False)
    )


def batched(
    routine: Routine, batch: Sequence[Index], inputs: Mapping[Tensor, Tensor], plain: Collection[int] = ()
) -> Routine:
    """`routine` with `inputs` replaced by tensors with the leading axes `batch`.

    Every output gets them, but for those at the places `plain`, which must not depend on such inputs.
    """
    calls = scans_by_call(routine.statements)
    block = Block([tensor.name for tensor in (*routine.tensors, *inputs.values())])
    widened = dict(inputs)

    def rule(node: Expression) -> Expression | None:
        if isinstance(node, Load) and node.tensor in widened:
            return Load(widened[node.tensor], (*batch, *node.subscripts))
        return None

    def repeated(tensor: Tensor) -> Tensor:
        entry = axis_indices(tensor.shape)
        return widened.get(tensor) or block.define(tensor.name, (*batch, *entry), Load(tensor, entry))

    for statement in routine.statements:
        if not any(tensor in widened for tensor in statement.reads):
            block.statements.append(statement)
            continue
        if isinstance(statement, Scan):
            if results := calls.pop(statement.call, None):
                widened.update(_batched_scan(results, batch, widened, repeated, block))
            continue
        if isinstance(statement, Factor) and _shares_its_matrix(statement, widened, batch):
            widened[statement.target] = _as_columns(statement, widened[statement.operands[1]], batch, block)
            continue
        old = statement.target
        new = statement.map(lambda expression: rewrite(expression, rule))
        target = _widened(old, batch)
        indices = (*batch, *new.indices)
        if isinstance(new, Define):
            block.statements.append(Define(target, indices, new.body))
        elif isinstance(new, Factor):
            block.statements.append(replace(new, target=target, operands=tuple(map(repeated, new.operands))))
        else:
            assert isinstance(new, Scatter), "slices are made after batching"
            base = new.base and repeated(new.base)
            block.statements.append(
                Scatter(target, base, (*batch, *new.subscripts), indices, new.body, new.combine)
            )
        widened[old] = target
    outputs = tuple(
        [each if place in plain else repeated(each) for place, each in enumerate(routine.outputs)]
    )
    return Routine(
        tuple([inputs.get(each, each) for each in routine.inputs]), tuple(block.statements), outputs
    )


def _widened(tensor: Tensor, batch: Sequence[Index]) -> Tensor:
    return Tensor(tensor.name, (*[index.extent for index in batch], *tensor.shape), tensor.dtype)


def _reached(recurrence: Recurrence[Routine], places: Collection[int]) -> tuple[set[Tensor], set[int]]:
    """The inputs of the body and the results that the operands at `places` have any bearing on."""
    body, count = recurrence.body, recurrence.carried
    inputs, carried = {body.inputs[1 + place] for place in places}, body.inputs[len(body.inputs) - count :]
    while True:
        found = set(inputs)
        for each in body.statements:
            own = [place for place, tensor in enumerate(whole_reads(each)) if tensor in found]
            if (
                own and each.part in _reached(each.recurrence, own)[1]
                if isinstance(each, Scan)
                else not found.isdisjoint(each.reads)
            ):
                found.add(each.target)
        more = {before for before, after in zip(carried, body.outputs, strict=False) if after in found}
        if more <= inputs:
            break
        inputs |= more
    finals = [*carried, *body.outputs[count:]]
    decides_steps = recurrence.stepping.is_limited and carried[0] in inputs
    return inputs, {part for part, tensor in enumerate(finals) if tensor in found or decides_steps}


def _shares_its_matrix(statement: Factor, widened: Collection[Tensor], batch: Sequence[Index]) -> bool:
    is_concrete = all([isinstance(each, Constant) for each in _widened(statement.target, batch).shape])
    return statement.function.startswith("solve") and statement.operands[0] not in widened and is_concrete


def _as_columns(solve: Factor, right: Tensor, batch: Sequence[Index], block: Block) -> Tensor:
    """Solves for all the right sides in one call, so that the matrix is factorised once."""
    *others, column = entry = axis_indices(solve.target.shape)
    place = ungroup(Group(group := (*batch, column)), group)
    shape = (*solve.target.shape[:-1], build.multiply(*[each.extent for each in group]))
    columns = block.scatter(
        right.name, shape, (*others, place), (*batch, *entry), Load(right, (*batch, *entry)), "set"
    )
    solution, target = block.tensor(solve.target.name, shape, right.dtype), _widened(solve.target, batch)
    block.statements += [
        replace(solve, target=solution, operands=(solve.operands[0], columns, *solve.operands[2:])),
        Define(target, (*batch, *entry), Load(solution, (*others, place))),
    ]
    return target


def _batched_scan(
    results: Sequence[Scan],
    batch: Sequence[Index],
    widened: Mapping[Tensor, Tensor],
    repeated: Callable[[Tensor], Tensor],
    block: Block,
) -> dict[Tensor, Tensor]:
    """Write the recurrence into `block`. Returns the results that get the batch."""
    recurrence, operands = results[0].call
    body, count = recurrence.body, recurrence.carried
    inputs, parts = _reached(recurrence, [place for place, each in enumerate(operands) if each in widened])
    if recurrence.stepping.is_limited and 0 in parts:
        return _one_by_one(results, batch, widened, block)
    plain = [part for part in range(len(body.outputs)) if part not in parts]
    many = replace(
        recurrence, body=batched(body, batch, {each: _widened(each, batch) for each in inputs}, plain)
    )
    operands = tuple(
        [
            repeated(each) if own in inputs else each
            for own, each in zip(body.inputs[1:], operands, strict=True)
        ]
    )
    made, turned = {}, []
    for old, part in [(each.target, each.part) for each in results]:
        target = old
        if part in parts:
            made[old] = target = _widened(old, batch)
        if part in parts and part >= count:
            # The steps come first in a stack.
            target = block.tensor(old.name, *result_types(many)[part])
            step, *entry = axis_indices(old.shape)
            turned.append(Define(made[old], (*batch, step, *entry), Load(target, (step, *batch, *entry))))
        block.statements.append(Scan(target, part, many, operands))
    block.statements += turned
    return made


def _one_by_one(
    results: Sequence[Scan], batch: Sequence[Index], widened: Mapping[Tensor, Tensor], block: Block
) -> dict[Tensor, Tensor]:
    """Each member of the batch stops at a step of its own, so a further loop takes them in turn."""
    recurrence, operands = results[0].call
    step, inner = block.tensor(f"{STEP}member", (), INTEGER), block.within()
    sources: dict[Tensor, Tensor] = {}
    for each in [each for each in dict.fromkeys(operands) if each in widened]:
        entry = (*batch[1:], *axis_indices(each.shape))
        sources[each] = inner.define(each.name, entry, Load(widened[each], (Load(step), *entry)))
    own = [inner.tensor(each.target.name, each.target.shape, each.target.dtype) for each in results]
    if batch[1:]:
        members = [replace(each, target=target) for each, target in zip(results, own, strict=True)]
        own = list(_one_by_one(members, batch[1:], sources, inner).values())
    else:
        given = tuple([sources.get(each, each) for each in operands])
        inner.statements += [
            Scan(target, each.part, recurrence, given) for each, target in zip(results, own, strict=True)
        ]
    made = {each.target: _widened(each.target, batch) for each in results}
    stepping = Stepping(
        batch[0].extent,
        recurrence.stepping.origin._replace(first=None),
        most_saved=recurrence.stepping.most_saved,
    )
    close(Open(stepping, step, (), inner.statements, list(map(Stack, own, made.values()))), block)
    return made
