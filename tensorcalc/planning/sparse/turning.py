"""Turns a dense tensor so that each stored entry picks a row of neighbours, and not a column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, size, volume
from tensorcalc.language.statements import Define, Scatter
from tensorcalc.planning.sparse.patterns import OnPattern
from tensorcalc.planning.sparse.sampling import Sample


def _turns(subscripts: Sequence[Expression], sample: Sample) -> list[int]:
    """An order of the axes with those that entries pick in front, if rows of neighbours repay a copy."""
    axes = sorted(
        range(len(subscripts)),
        key=lambda n: set(subscripts[n].free).isdisjoint([*sample.values, sample.pattern.entry]),
    )
    return (
        axes
        if axes != sorted(axes) and subscripts[axes[-1]].free and volume(subscripts[axes[-1]].free) >= 8
        else []
    )


def with_rows_first(
    term: Expression, sample: Sample, stored: Mapping[Tensor, OnPattern], block: Block
) -> Expression:
    def rule(node: Expression) -> Expression | None:
        if not (isinstance(node, Load) and node.subscripts == node.free and node.tensor not in stored):
            return None
        picked = [index for index in node.free if index in sample.values]
        if (
            not picked
            or 2 * volume(picked) > sample.pattern.entry.length
            or not (axes := _turns(node.free, sample))
        ):
            return None
        order = tuple([node.free[axis] for axis in axes])
        return Load(block.define(node.tensor.name, order, node), order)

    return rewrite(term, rule)


def add_by_rows(scatter: Scatter, sample: Sample, block: Block) -> None:
    target, axes = scatter.target, [] if scatter.base else _turns(scatter.subscripts, sample)
    if not axes or 2 * size(target) > volume(scatter.indices):
        block.statements.append(scatter)
        return
    entry = axis_indices(target.shape)
    shape, subscripts, order = (
        [each[axis] for axis in axes] for each in (target.shape, scatter.subscripts, entry)
    )
    turned = block.scatter(target.name, shape, subscripts, scatter.indices, scatter.body)
    block.statements.append(Define(target, entry, Load(turned, tuple(order))))
