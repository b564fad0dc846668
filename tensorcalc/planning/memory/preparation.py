"""Makes a fused routine ready for slicing, and finds what must not be computed twice."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from tensorcalc.language import build
from tensorcalc.language.expressions import Call, Expression, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.statements import Block, Define, Factor, Routine, Scatter, Statement, axis_indices
from tensorcalc.language.traversal import loads, may_round_differently, walk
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
    target, body = statement.target, statement.body
    if isinstance(statement, Scatter) and statement.base and statement.combine == "sum":
        entry = axis_indices(target.shape)
        terms = block.tensor(target.name, target.shape, target.dtype)
        block.statements.append(replace(statement, target=terms, base=None))
        return Define(target, entry, build.add(Load(statement.base, entry), Load(terms, entry)))
    inner = inner_reductions(body)
    outer = [node for node in walk(body) if isinstance(node, Reduce) and node not in inner]
    if isinstance(statement, Define) and len(outer) == 1 and outer[0] is not body:
        total = block.store(outer[0])
        return statement.map(lambda body: rewrite(body, lambda node: total if node is outer[0] else None))
    return statement


@dataclass(frozen=True, slots=True)
class Pins:
    """A maximum and its mask must see the same bits, and vectors of equal values must stay the same ones."""

    #: The tensors that may be computed only once.
    once: frozenset[Tensor]
    #: Those that may not be sliced either, since another statement computes the same terms.
    whole: frozenset[Tensor]

    @classmethod
    def of(cls, items: tuple[Item, ...]) -> Pins:
        statements = [item for item in items if isinstance(item, Define | Scatter | Factor)]
        contests = {each.target: terms for each in statements if (terms := _contestants(each))}
        once: set[Tensor] = set()
        whole = {statement.target for statement in statements if isinstance(statement, Factor)}
        for statement in statements:
            for node in walk(statement.body):
                if isinstance(node, Call) and FUNCTIONS[node.function].typing == "comparison":
                    read = [load.tensor for load in loads(node)]
                    for winner in [tensor for tensor in read if tensor in contests and len(read) > 1]:
                        once.update(read)
                        if may_round_differently(contests[winner]):
                            whole.update((winner, statement.target))
        # What is exact may be computed again, as long as what it reads is not.
        for statement in reversed(statements):
            if statement.target in once and not may_round_differently(statement.body):
                once.remove(statement.target)
                once.update(statement.reads)
        return cls(frozenset(once | whole), frozenset(whole))


def _contestants(statement: Statement) -> Expression | None:
    if isinstance(statement, Scatter):
        return statement.body if statement.combine in ("max", "min") else None
    body = statement.body
    return body.body if isinstance(body, Reduce) and body.reduction in ("max", "min") else None
