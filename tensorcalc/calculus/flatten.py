"""Gives every reduction a statement of its own."""

from __future__ import annotations

from tensorcalc.language.expressions import Expression, Reduce
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.statements import Block, Define, Routine


def flatten(routine: Routine) -> Routine:
    """Afterwards a reduction is only ever the whole body of a definition."""
    block = Block.beside(routine)

    def hoisted(expression: Expression) -> Expression:
        return rewrite(expression, lambda node: block.store(node) if isinstance(node, Reduce) else None)

    for statement in routine.statements:
        body = statement.body
        if isinstance(statement, Define) and isinstance(body, Reduce):
            inner = hoisted(body.body)
            if inner is not body.body:
                statement = Define(
                    statement.target, statement.indices, Reduce(body.reduction, body.indices, inner)
                )
        else:
            statement = statement.map(hoisted)
        block.statements.append(statement)
    return routine.with_statements(block.statements)
