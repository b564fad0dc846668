"""Transposes a small matrix before a loop whose steps each multiply it with a vector.

Dot products along its rows would each end by adding up the lanes of a register. Along columns, none does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.scans import close, opened, rewrite_scans
from tensorcalc.language.shapes import axis_indices, covers
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Define, Routine, Scan
from tensorcalc.planning.plan import Strides


def with_turned_matrices(routine: Routine, strides: Mapping[Tensor, Strides]) -> Routine:
    """For a routine that becomes one piece of code, where every tensor that it makes is in C order."""

    def change(results: Sequence[Scan], block: Block) -> None:
        loop, turned = opened(results, block), dict[Tensor, Tensor]()
        fixed = set(loop.fixed).intersection(routine.inputs)

        def rule(node: Expression, row: Index, summed: Sequence[Index]) -> Expression | None:
            if not (isinstance(node, Load) and node.tensor in fixed and len(node.subscripts) == 2):
                return None
            tensor, (first, second) = node.tensor, node.subscripts
            is_along_rows = first is row and second in summed and not same(strides[tensor][0], 1)
            if not (is_along_rows and covers(tensor, node.subscripts)):
                return None
            if tensor not in turned:
                entry = axis_indices(tensor.shape)
                turned[tensor] = block.define(tensor.name, entry[::-1], Load(tensor, entry))
            return Load(turned[tensor], (second, first))

        def in_products(node: Expression, row: Index) -> Expression | None:
            if isinstance(node, Reduce) and node.reduction == "sum" and node.free == (row,):
                return rewrite(node, partial(rule, row=row, summed=node.indices))
            return None

        statements = [
            replace(each, body=rewrite(each.body, partial(in_products, row=each.indices[0])))
            if isinstance(each, Define) and len(each.indices) == 1
            else each
            for each in loop.statements
        ]
        if turned:
            close(replace(loop, statements=statements), block)
        else:
            block.statements += results

    return rewrite_scans(routine, change)
