"""Gives every reduction, and the parts of a very deep formula, statements of their own."""

from __future__ import annotations

from dataclasses import replace

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Expression, Reduce
from tensorcalc.language.rewriting import rebuild, rewrite
from tensorcalc.language.statements import Define, Routine
from tensorcalc.language.traversal import walk

#: A derivative is up to three times as deep as its formula, and repeats the formula at each level.
_DEEPEST_DERIVED = 24


def shallow(routine: Routine) -> Routine:
    """The routine with its deep formulas in pieces, so that derivatives of any order stay shallow too."""
    block = Block.beside(routine)

    def in_pieces(root: Expression) -> Expression:
        nodes = walk(root)
        if len(nodes) <= _DEEPEST_DERIVED:
            return root
        done: dict[Expression, tuple[Expression, int]] = {}
        for node in nodes:
            new = rebuild(node, [done[child][0] for child in node.children])
            depth = max([done[child][1] + 1 for child in node.children], default=0)
            is_cut = (
                depth >= _DEEPEST_DERIVED
                and node is not root
                and isinstance(new, Call)
                and new.dtype.kind in "fc"
            )
            done[node] = (block.store(new), 1) if is_cut else (new, depth)
        return done[root][0]

    for statement in routine.statements:
        block.statements.append(statement.map(in_pieces))
    return routine.with_statements(block.statements)


def flatten(routine: Routine) -> Routine:
    """Afterwards a reduction is only ever the whole body of a definition."""
    block = Block.beside(routine)

    def hoisted(expression: Expression) -> Expression:
        return rewrite(expression, lambda node: block.store(node) if isinstance(node, Reduce) else None)

    for statement in routine.statements:
        body = statement.body
        if not (isinstance(statement, Define) and isinstance(body, Reduce)):
            has_reductions = any([isinstance(node, Reduce) for node in statement.nodes])
            statement = statement.map(hoisted) if has_reductions else statement
        elif any([isinstance(node, Reduce) and node is not body for node in statement.nodes]):
            statement = replace(statement, body=Reduce(body.reduction, body.indices, hoisted(body.body)))
        block.statements.append(statement)
    return routine.with_statements(block.statements)
