"""Splits off the work that depends only on some inputs, so that it can be done once for many calls."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import combinations

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor, free_indices
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.language.traversal import loads
from tensorcalc.language.winners import is_contested
from tensorcalc.planning.fusion import ALWAYS_STORABLE, cost, storing
from tensorcalc.planning.patterns import Pair, as_matrix_product, with_factors
from tensorcalc.planning.regrouping import work_of
from tensorcalc.planning.splitting import split

_MOST_FACTORS = 8


def _fixed_tensors(routine: Routine, constants: Collection[Tensor]) -> set[Tensor]:
    fixed = set(constants)
    for statement in routine.statements:
        if fixed.issuperset(statement.reads):
            fixed.add(statement.target)
    return fixed


def _is_fixed(node: Expression, fixed: Collection[Tensor]) -> bool:
    return bool(read := loads(node)) and all([load.tensor in fixed for load in read])


def with_constants_together(routine: Routine, constants: Collection[Tensor]) -> Routine:
    """Before ordering: multiply constant factors with each other first, wherever that leaves less work."""
    block, fixed = Block.beside(routine), _fixed_tensors(routine, constants)

    def rule(node: Expression) -> Expression | None:
        if not (
            isinstance(node, Reduce) and node.reduction == "sum" and build.is_call(node.body, "multiply")
        ):
            return None
        summed, factors = list(node.indices), list(node.body.arguments)
        while 2 < len(factors) <= _MOST_FACTORS:
            choices = [
                _joined(pair, summed, factors)
                for pair in combinations(range(len(factors)), 2)
                if all([factors[n].free and _is_fixed(factors[n], fixed) for n in pair])
            ]
            work, product, rest, others = min(choices, key=lambda each: each[0], default=(0, node, [], []))
            if not choices or work >= work_of(summed, factors):
                break
            summed, factors = rest, [*others, stored := block.store(product)]
            fixed.add(stored.tensor)
        is_changed = len(factors) < len(node.body.arguments)
        return build.reduce("sum", summed, build.multiply(*factors)) if is_changed else None

    for statement in routine.statements:
        block.statements.append(
            statement if statement.target in fixed else statement.map(partial(rewrite, rule=rule))
        )
    return routine.with_statements(block.statements)


def _joined(
    pair: tuple[int, int], summed: list[Index], factors: list[Expression]
) -> tuple[float, Expression, list[Index], list[Expression]]:
    """The work that is left once the pair is multiplied, their product, and the sums and factors left."""
    own, others = [factors[n] for n in pair], [each for n, each in enumerate(factors) if n not in pair]
    rest = [index for index in summed if index in free_indices(others)]
    product = build.reduce("sum", [index for index in summed if index not in rest], build.multiply(*own))
    stand_in = Load(
        Tensor("#product", tuple([each.extent for each in product.free]), product.dtype), product.free
    )
    is_modest = volume(product.free) <= max(ALWAYS_STORABLE, 4 * sum([volume(each.free) for each in own]))
    return work_of(rest, [*others, stand_in]) if is_modest else float("inf"), product, rest, others


def once_and_each_time(
    routine: Routine, constants: Collection[Tensor], budget: int
) -> tuple[Routine, Routine]:
    """A routine of the constants alone, and one that takes all the inputs and then that one's results."""
    block, fixed = Block.beside(routine), _fixed_tensors(routine, constants)
    for statement in routine.statements:
        if isinstance(statement, Define | Scatter) and statement.target not in fixed:
            first = len(block.statements)
            statement = _with_fixed_parts_stored(statement, fixed, block, budget)
            fixed.update([each.target for each in block.statements[first:]])
        block.statements.append(statement)
    # A constant that is only filled in, or only a view, is made as fast as it is read.
    early = [
        each.target for each in block.statements if each.target in fixed and _is_worth_keeping(each, budget)
    ]
    varying = [tensor for tensor in routine.inputs if tensor not in constants]
    joint = Routine(routine.inputs, tuple(block.statements), (*early, *routine.outputs))
    once, each_time = split(joint, len(early), varying, budget, 2**62)
    made = tuple([tensor for tensor in once.outputs[len(early) :] if tensor not in constants])
    once = without_dead_statements(replace(once, outputs=made))
    return once, replace(each_time, inputs=(*routine.inputs, *made))


def _is_worth_keeping(statement: Statement, budget: int) -> bool:
    return bool(statement.reads) and size(statement.target) <= budget


def _with_fixed_parts_stored(
    statement: Define | Scatter, fixed: Collection[Tensor], block: Block, budget: int
) -> Statement:
    if (pair := as_matrix_product(statement)) and pair.is_dense:
        left, right = [
            _as_matrix(own, other, pair, block) if own.tensor in fixed and volume(own.free) <= budget else own
            for own, other in (pair.loads, pair.loads[::-1])
        ]
        return replace(statement, body=with_factors(statement.body, left, right))

    def is_worth_it(node: Expression) -> bool:
        is_dear = node.dtype.kind in "fc" and not is_contested(node) and cost(node) > 1
        return is_dear and _is_fixed(node, fixed) and volume(node.free) <= budget

    return statement.map(storing(is_worth_it, block))


def _as_matrix(own: Load, other: Load, pair: Pair, block: Block) -> Load:
    """A constant factor is laid out as the matrix that BLAS wants, in the order of the other's sum."""
    units = [index for index in own.free if index.length == 1]
    inner = [index for index in other.free if index in pair.inner]
    kept = [index for index in own.free if index in (*pair.rows, *pair.columns)]
    orders = [(*pair.batch, *kept, *inner), (*pair.batch, *inner, *kept)]
    if tuple([each for each in own.subscripts if each not in units]) in orders:
        return own
    return Load(block.define(own.tensor.name, entry := (*units, *orders[0]), own), entry)
