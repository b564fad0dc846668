"""Chooses the statements whose values become Dask arrays. This does not depend on the chunks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from tensorcalc.errors import LimitError
from tensorcalc.language import build
from tensorcalc.language.expressions import BOOLEAN, Constant, Expression, Load, Reduce, Tensor
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.statements import Block, Define, Routine, Scatter, Statement, axis_indices, volume
from tensorcalc.language.traversal import loads, may_round_differently, walk
from tensorcalc.pipeline import Job
from tensorcalc.planning.fusion import fuse, hoist, is_storable


@lru_cache(maxsize=256)
def prepared(job: Job) -> Routine:
    """The job's routine, in which a reduction is inside another only if it is too large to store."""
    routine, budget = job.lowered, job.budget
    _refuse_ties_with_saved_maxima(routine, budget)
    pinned = replace(routine, outputs=(*routine.outputs, *_tied_terms(routine)))
    block = Block.beside(fused := hoist(fuse(pinned, budget), budget))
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


def _is_extreme(statement: Statement) -> bool:
    if isinstance(statement, Scatter):
        return statement.combine in ("max", "min")
    return isinstance(statement.body, Reduce) and statement.body.reduction in ("max", "min")


def _is_tie(node: Expression) -> bool:
    return build.is_call(node, "equal") and all(
        [each.dtype.kind == "f" and not isinstance(each, Constant) for each in node.arguments]
    )


def _definitions(routine: Routine) -> dict[Tensor, Define]:
    return {each.target: each for each in routine.statements if isinstance(each, Define)}


def _rounded_sources(roots: Iterable[Expression], definitions: Mapping[Tensor, Define]) -> list[Define]:
    """The nearest statements, upstream of `roots`, that two executors might round differently."""
    pending, seen, found = [load.tensor for load in loads(*roots)], set(), []
    while pending:
        statement = definitions.get(pending.pop())
        if statement is None or statement.target in seen:
            continue
        seen.add(statement.target)
        if may_round_differently(statement.body):
            found.append(statement)
        else:
            pending += statement.reads
    return found


def _tied_terms(routine: Routine) -> list[Tensor]:
    """The terms that a maximum and its mask must share: blocks that computed them twice might disagree."""
    definitions, statements = _definitions(routine), routine.statements
    terms = _rounded_sources([each.body for each in statements if _is_extreme(each)], definitions)
    ties = filter(_is_tie, walk(*[each.body for each in statements]))
    compared = {each.target for each in _rounded_sources(ties, definitions)}
    return [each.target for each in terms if each.target in compared]


def _refuse_ties_with_saved_maxima(routine: Routine, budget: int) -> None:
    """A pullback is given a maximum, and computes its terms again if they were too many to save."""
    definitions = _definitions(routine)
    for statement in routine.statements:
        counted = statement.body.body if isinstance(statement.body, Reduce) else statement.body
        if not (build.is_call(counted, "cast") and _is_tie(tie := counted.arguments[0])):
            continue
        term, extreme = tie.children
        is_given = isinstance(extreme, Load) and extreme.tensor in routine.inputs
        if is_given and not all(
            [is_storable(each, budget) for each in _rounded_sources([term], definitions)]
        ):
            cause = (
                "on Dask arrays, the pullback of a max or min whose terms are too many to save cannot find "
                "the winners again, since blocks may round the terms differently"
            )
            raise LimitError(cause, advice="Use value_and_grad or contract_grad, with cotangent=.")
