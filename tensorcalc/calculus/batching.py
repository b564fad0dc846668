"""Adds indices to a routine, so that one run does the work of many."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.statements import Block, Define, Factor, Routine, Scatter, Statement, axis_indices
from tensorcalc.language.traversal import walk


def batch_indices(routine: Routine, shape: Sequence[Expression]) -> tuple[Index, ...]:
    """Indices over `shape` whose names no statement of `routine` uses. No text can spell them."""
    nodes = walk(*[statement.body for statement in routine.statements])
    binders: list[Statement | Reduce] = [
        *routine.statements,
        *[node for node in nodes if isinstance(node, Reduce)],
    ]
    taken = {index.name for binder in binders for index in binder.indices}
    names = (f"#{number}" for number in range(len(taken) + len(shape)))
    return tuple(
        Index(name, extent) for name, extent in zip((n for n in names if n not in taken), shape, strict=False)
    )


def batched(routine: Routine, batch: Sequence[Index], inputs: Mapping[Tensor, Tensor]) -> Routine:
    """`routine` with `inputs` replaced by tensors with the leading axes `batch`. Every output gets them."""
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
        old = statement.target
        new = statement.map(lambda expression: rewrite(expression, rule))
        target = Tensor(old.name, (*[index.extent for index in batch], *old.shape), old.dtype)
        indices = (*batch, *new.indices)
        if isinstance(new, Define):
            block.statements.append(Define(target, indices, new.body))
        elif isinstance(new, Factor):
            block.statements.append(replace(new, target=target, operands=tuple(map(repeated, new.operands))))
        else:
            assert isinstance(new, Scatter), "loops are made after batching"
            base = new.base and repeated(new.base)
            block.statements.append(
                Scatter(target, base, (*batch, *new.subscripts), indices, new.body, new.combine)
            )
        widened[old] = target
    outputs = tuple([repeated(output) for output in routine.outputs])
    return Routine(
        tuple([inputs.get(each, each) for each in routine.inputs]), tuple(block.statements), outputs
    )
