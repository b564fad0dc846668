"""`solve` takes a vector as a matrix of one column. For `derive`, this makes it a vector again."""

from __future__ import annotations

from dataclasses import replace

from tensorcalc.language.blocks import Block
from tensorcalc.language.build import ONE, ZERO
from tensorcalc.language.expressions import Load, Tensor
from tensorcalc.language.shapes import axis_indices, covers
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Define, Factor, Routine, Scatter


def with_columns_as_vectors(routine: Routine) -> Routine:
    """The result can be printed, but not run. Each column becomes a view of its vector."""
    columns: set[Tensor | None] = set()
    for each in reversed(routine.statements):
        if isinstance(each, Factor) and each.function.startswith("solve") and each.target.shape[-1] is ONE:
            columns.update([each.target, each.operands[1]])
        elif isinstance(each, Scatter) and each.target in columns:
            columns.add(each.base)
    if not columns:
        return routine
    block = Block.beside(routine)

    def vector_of(column: Tensor) -> Tensor:
        entry = axis_indices(column.shape[:-1])
        return block.define(column.name, entry, Load(column, (*entry, ZERO)))

    for each in routine.statements:
        if each.target not in columns:
            block.statements.append(each)
            continue
        entry = axis_indices(each.target.shape)
        vector = block.tensor(each.target.name, each.target.shape[:-1], each.target.dtype)
        if isinstance(each, Factor) and each.function.startswith("solve"):
            operands = each.operands[0], vector_of(each.operands[1])
            block.statements.append(replace(each, target=vector, operands=operands))
        elif not (isinstance(each, Scatter) and each.subscripts[-1] is ZERO):
            block.statements.append(each)
            continue
        elif not each.base and each.subscripts[:-1] == each.indices and covers(vector, each.indices):
            block.statements.append(Define(vector, each.indices, each.body))
        else:
            base = each.base and vector_of(each.base)
            block.statements.append(replace(each, target=vector, base=base, subscripts=each.subscripts[:-1]))
        block.statements.append(Define(each.target, entry, Load(vector, entry[:-1])))
    return simplify(routine.with_statements(block.statements))
