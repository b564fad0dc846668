"""Calls of matrix functions that carry a hint of how to do less. Without it, each computes the same."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Factor, Routine


@dataclass(frozen=True)
class Reusing(Factor):
    """After the function's own operands may come the results of `factorise` for the first.

    The function applies to that matrix as the flags turn it.
    """

    is_transposed: bool = False
    is_conjugate: bool = False

    @property
    def call(self) -> tuple[Hashable, tuple[Tensor, ...]]:
        return (self.function, self.is_transposed, self.is_conjugate), self.operands

    @property
    def arguments(self) -> tuple[Tensor, ...]:
        return self.operands[: MATRIX_FUNCTIONS[self.function].arity]


@dataclass(frozen=True)
class Subset(Factor):
    """Of this `eigh`, only `count` values at one end are read, and their vectors."""

    count: int
    is_highest: bool


def without_reuse(routine: Routine) -> Routine:
    """For the deriver, and for the targets that leave factorising to their library."""
    if not any([isinstance(each, Reusing) for each in routine.statements]):
        return routine
    block, matrices = Block.beside(routine), dict[Hashable, Tensor]()
    for each in routine.statements:
        if isinstance(each, Reusing):
            if each.call not in matrices:
                matrices[each.call] = _turned(each, block)
            each = Factor(each.target, each.function, each.part, (matrices[each.call], *each.arguments[1:]))
        block.statements.append(each)
    return without_dead_statements(routine.with_statements(block.statements))


def _turned(statement: Reusing, block: Block) -> Tensor:
    matrix = statement.operands[0]
    if not (statement.is_transposed or statement.is_conjugate):
        return matrix
    *batch, row, column = entry = axis_indices(matrix.shape)
    load = Load(matrix, (*batch, column, row) if statement.is_transposed else entry)
    return block.define(matrix.name, entry, build.call("conj", load) if statement.is_conjugate else load)
