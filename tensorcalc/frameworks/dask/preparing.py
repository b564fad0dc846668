"""Chooses the statements whose values become Dask arrays. This does not depend on the chunks."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from tensorcalc.frameworks.dask.unrolling import unrolled
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import BOOLEAN, Constant, Expression, Load, Reduce
from tensorcalc.language.reusing import without_reuse
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, volume
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.pipeline import Job
from tensorcalc.planning.fusion import fuse, hoist
from tensorcalc.planning.planner import lower


@lru_cache(maxsize=256)
def prepared(job: Job) -> Routine:
    """The job's routine, in which a reduction is inside another only if it is too large to store."""
    routine, budget = without_reuse(lower(unrolled(job.routine))), job.budget
    # Blocks are planned apart, and may round differently, so a contested value is always an array.
    block = Block.beside(fused := hoist(fuse(routine, budget, repeats_contests=False), budget))
    for statement in fused.statements:
        statement = _with_reductions_stored(statement, block, budget)
        block.statements.append(_mergeable(statement, block) if isinstance(statement, Scatter) else statement)
    return routine.with_statements(block.statements)


def _with_reductions_stored(statement: Statement, block: Block, budget: int) -> Statement:
    """Only a statement's outermost reduction can be cut into blocks."""

    def rule(node: Expression) -> Expression | None:
        return block.store(node) if isinstance(node, Reduce) and volume(node.free) <= budget else None

    body = statement.body
    if isinstance(statement, Define) and isinstance(body, Reduce):
        return replace(statement, body=Reduce(body.reduction, body.indices, rewrite(body.body, rule)))
    return statement.map(lambda expression: rewrite(expression, rule))


def _mergeable(statement: Scatter, block: Block) -> Statement:
    """The scatter as its base, if it has one, combined with what each block scatters onto the identity."""
    target, base = statement.target, statement.base
    entry = axis_indices(target.shape)
    if base is None and statement.combine not in ("sum", "any", "set"):
        return replace(statement, base=block.define("zeros", entry, build.constant(0, target.dtype)))
    if base is None or statement.combine != "set":
        return statement
    points = (target.shape, statement.subscripts, statement.indices)
    values = block.scatter(target.name, *points, statement.body, "set")
    is_set = block.scatter(target.name, *points, Constant(True, BOOLEAN), "set")
    return Define(target, entry, build.where(Load(is_set, entry), Load(values, entry), Load(base, entry)))
