"""Prepares a body's small statements for one piece of machine code, in which storing costs little."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Expression, Load, Reduce, Tensor
from tensorcalc.language.rewriting import rebuild, rewrite
from tensorcalc.language.statements import Define, Opaque, Routine, Statement, whole_reads
from tensorcalc.language.winners import is_contested
from tensorcalc.planning.fusion import cost
from tensorcalc.planning.patterns import as_pair

#: Work that is worth a store and a load within the cache.
_DEAR = 16


def with_shared_work(routine: Routine) -> Routine:
    """A costly part of several statements gets a statement of its own."""
    counts = Counter[Expression](
        [node for statement in routine.statements for node in statement.nodes if isinstance(node, Call)]
    )
    block, stored = Block.beside(routine), dict[Expression, Expression]()

    def visit(node: Expression, outer: int, done: dict[Expression, Expression]) -> Expression:
        """`outer` statements have the stored part that this is in."""
        if not isinstance(node, Call | Reduce) or is_contested(node):
            return node
        if node in stored or node in done:
            return stored.get(node) or done[node]
        if counts[node] > outer and node.dtype.kind in "fc" and cost(node) >= _DEAR:
            value = rebuild(node, [visit(child, counts[node], {}) for child in node.children])
            stored[node] = block.store(value) if cost(value) >= _DEAR // 4 else value
            return stored[node]
        done[node] = rebuild(node, [visit(child, outer, done) for child in node.children])
        return done[node]

    for statement in routine.statements:
        if not isinstance(statement, Opaque):
            statement = replace(statement, body=visit(statement.body, 1, {}))
        block.statements.append(statement)
    return routine.with_statements(block.statements)


def with_products_in_order(routine: Routine) -> Routine:
    """Each product gets its axes in the order of its first reader's loops, since small code reads in rows."""
    fixed = {
        *routine.outputs,
        *[tensor for statement in routine.statements for tensor in whole_reads(statement)],
    }
    products = {
        each.target: each
        for each in routine.statements
        if isinstance(each, Define) and as_pair(each.body) and each.target not in fixed
    }
    turned: dict[Tensor, tuple[Tensor, list[int]]] = {}
    for reader in [each for each in routine.statements if not as_pair(each.body)]:
        for load in [each for each in reader.loads if each.tensor in products and each.tensor not in turned]:
            places = [
                reader.indices.index(each) if each in reader.indices else -1 for each in load.subscripts
            ]
            axes, old = sorted(range(len(places)), key=places.__getitem__), load.tensor
            turned[old] = Tensor(old.name, tuple([old.shape[axis] for axis in axes]), old.dtype), axes

    def rule(node: Expression) -> Expression | None:
        if isinstance(node, Load) and node.tensor in turned:
            tensor, axes = turned[node.tensor]
            return Load(tensor, tuple([node.subscripts[axis] for axis in axes]))
        return None

    def changed(statement: Statement) -> Statement:
        statement = statement.map(lambda root: rewrite(root, rule))
        if statement.target not in turned:
            return statement
        tensor, axes = turned[statement.target]
        return Define(tensor, tuple([statement.indices[axis] for axis in axes]), statement.body)

    return routine.with_statements(map(changed, routine.statements)) if turned else routine
