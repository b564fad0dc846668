"""Makes a fused routine ready for slicing, and finds what must not be computed twice."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Load, Reduce, Tensor
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Define, Iteration, Opaque, Routine, Scatter, Statement
from tensorcalc.language.traversal import walk
from tensorcalc.language.winners import contested_tensors, is_rounded, upstream
from tensorcalc.planning.cutting import with_base_added_last
from tensorcalc.planning.memory.schedules import Item, Schedule
from tensorcalc.planning.patterns import as_matrix_product, inner_reductions


def as_schedule(routine: Routine) -> Schedule:
    """The routine with outputs of its own, and with every outer sum alone in a statement."""
    block = Block.beside(routine)
    for statement in routine.statements:
        block.statements.append(_with_sum_apart(statement, block))
    outputs: list[Tensor] = []
    for output in routine.outputs:
        entry = axis_indices(output.shape)
        is_taken = output in routine.inputs or output in outputs
        outputs.append(block.define(output.name, entry, Load(output, entry)) if is_taken else output)
    return Schedule(routine.inputs, tuple(block.statements), tuple(outputs))


def with_operands_stored(routine: Routine, tensors: Collection[Tensor]) -> Routine:
    """The routine in which matrix products read copies of `tensors`."""
    block = Block.beside(routine)

    def rule(node: Expression) -> Expression | None:
        return (
            block.store(node, node.tensor.name) if isinstance(node, Load) and node.tensor in tensors else None
        )

    for statement in routine.statements:
        is_product = as_matrix_product(statement)
        block.statements.append(statement.map(lambda body: rewrite(body, rule)) if is_product else statement)
    return routine.with_statements(block.statements)


def _with_sum_apart(statement: Statement, block: Block) -> Statement:
    """A finaliser or a base has to wait until the sums of all the slices have been added up."""
    body = statement.body
    if isinstance(statement, Scatter) and statement.base and statement.combine == "sum":
        terms, whole = with_base_added_last(statement, statement.base, block)
        block.statements.append(terms)
        return whole
    inner = inner_reductions(body)
    outer = [node for node in walk(body) if isinstance(node, Reduce) and node not in inner]
    if isinstance(statement, Define) and len(outer) == 1 and outer[0] is not body:
        total = block.store(outer[0])
        return statement.map(lambda body: rewrite(body, lambda node: total if node is outer[0] else None))
    return statement


def computed_once(items: Iterable[Item]) -> frozenset[Tensor]:
    """Contested values, recurrences, and factors: computed again, equal values could get other vectors."""
    statements = {item.target: item for item in items if not isinstance(item, Iteration)}
    sources = upstream(contested_tensors(statements.values()), statements)
    rounded = [tensor for tensor in sources if is_rounded(statements[tensor])]
    return frozenset([*rounded, *[tensor for tensor, each in statements.items() if isinstance(each, Opaque)]])
