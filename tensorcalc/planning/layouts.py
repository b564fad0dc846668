"""Chooses how each tensor lies in memory, so that few transposes are copied."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from tensorcalc.language.expressions import Index, Load, Tensor
from tensorcalc.language.positions import linear, unwrapped
from tensorcalc.language.shapes import covers, volume
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Define, Routine, Scatter
from tensorcalc.planning.costs import is_copy
from tensorcalc.planning.patterns import Pair, as_matrix_product
from tensorcalc.planning.plan import (
    Order,
    Strides,
    axes_in_memory,
    dense_strides,
    index_strides,
    outermost_first,
)
from tensorcalc.planning.target import Placing

_BATCH, _KEPT, _SUMMED = range(3)
_SHORT_AXIS, _FEW_COLUMNS = 4, 16


class MatrixOperand(NamedTuple):
    load: Load
    #: Its indices that the product keeps, but for the batch.
    kept: Order
    needs_copy: bool


def is_matrix(moves: Mapping[Index, int], kept: Order, summed: Order) -> bool:
    """Whether BLAS can read these two groups as the axes of a matrix, without a copy."""
    for group in (kept, summed):
        if any([not same(moves[outer], moves[inner] * inner.length) for outer, inner in pairwise(group)]):
            return False
    if not (kept and summed):
        return all([moves[group[-1]] > 0 for group in (kept, summed) if group])
    one, two = moves[kept[-1]], moves[summed[-1]]
    return (one == 1 and two >= volume(kept)) or (two == 1 and one >= volume(summed))


def as_written(statement: Define) -> Order:
    return tuple([index for index in statement.indices if index.length != 1])


class Layouts:
    """The strides that are chosen so far, and what the readers of the other tensors would prefer."""

    def __init__(self, routine: Routine, input_strides: Sequence[Strides], placing: Placing) -> None:
        self.strides = dict(zip(routine.inputs, input_strides, strict=True))
        self.in_c_order = _in_c_order(routine, placing)
        #: For each tensor: the first matrix product that reads it, and the load.
        self.consumers = _consumers(routine, placing)
        #: Transposed copies that earlier products made, which later ones may read too.
        self.copies: dict[Tensor, list[Tensor]] = {}
        self._picked = _picked_first(routine)
        self._is_tile, self._outputs = placing.is_tile, routine.outputs

    def place(self, statement: Define, order: Order) -> None:
        axes = tuple(map(statement.indices.index, order))
        self.strides[statement.target] = dense_strides(statement.target.lengths, axes)

    def place_loop(self, statement: Define | Scatter) -> None:
        """For a statement that runs point by point."""
        if isinstance(statement, Define):
            self.place(statement, self._loop_order(statement))
        else:
            self.strides[statement.target] = dense_strides(statement.target.lengths, self._axes_of(statement))

    def _is_within_a_tile(self, tensor: Tensor) -> bool:
        return self._is_tile and tensor not in self._outputs

    def _axes_of(self, scatter: Scatter) -> tuple[int, ...] | None:
        target = scatter.target
        if target in self.in_c_order:
            return None
        if scatter.base:
            return axes_in_memory(target, self.strides[scatter.base])
        if not self._is_within_a_tile(target) or covers(target, scatter.subscripts):
            return None
        if not all([linear(unwrapped(each)).is_affine for each in scatter.subscripts]):
            return None
        # A table that is filled a few columns at a time keeps each column together.
        return tuple(sorted(range(len(target.shape)), key=lambda axis: target.lengths[axis] > _FEW_COLUMNS))

    def _loop_order(self, statement: Define) -> Order:
        """Follow the data that the loop reads, unless a matrix product needs something else."""
        order, target = as_written(statement), statement.target
        if target in self.in_c_order or len(order) < 2:
            return order
        if target in self._picked and target not in self.consumers:
            return tuple(
                [each for axis in self._picked[target] if (each := statement.indices[axis]) in order]
            )
        for load in statement.loads:
            moves = index_strides(load, self.strides)
            if all([moves.get(index) for index in order]):
                order = outermost_first(order, moves)
                break
        if target in self.consumers and (self.consumers[target][0].is_dense or not self._is_tile):
            return self._for_its_product(statement, order)
        if self._is_within_a_tile(target):
            # A short axis, as of a point's coordinates, would leave most of a register empty.
            return tuple(sorted(order, key=lambda index: index.length > _SHORT_AXIS))
        return order

    def _for_its_product(self, statement: Define, order: Order) -> Order:
        """The nearest order that is a matrix, with its sum in the order that suits the other factor."""
        (pair, load), roles = self.consumers[statement.target], self.roles(statement)
        own = dict(zip(load.free, statement.indices, strict=True))
        batch, kept, summed = ([i for i in order if roles[i] == role] for role in (_BATCH, _KEPT, _SUMMED))
        other, others_kept = (pair.right, pair.columns) if load is pair.left else (pair.left, pair.rows)
        if isinstance(other, Load) and other.tensor in self.strides:
            for version in self.versions(other):
                inner = outermost_first(pair.inner, index_strides(version, self.strides))
                if not self.operand(version, others_kept, inner).needs_copy:
                    summed = [own[index] for index in inner]
        return (*batch, *kept, *summed) if roles[order[-1]] != _KEPT else (*batch, *summed, *kept)

    def roles(self, statement: Define) -> dict[Index, int]:
        """What the product that reads the target does with each of its indices."""
        pair, load = self.consumers[statement.target]
        return {
            index: _SUMMED if subscript in pair.inner else _BATCH if subscript in pair.batch else _KEPT
            for index, subscript in zip(statement.indices, load.subscripts, strict=True)
        }

    def suits(self, statement: Define, order: Order) -> bool:
        """Whether the target's reader, or else the caller, can use it in this layout as it is."""
        if statement.target in self.in_c_order or statement.target not in self.consumers:
            return order == as_written(statement)
        roles = self.roles(statement)
        moves = dict(zip(order, dense_strides(tuple([index.length for index in order])), strict=True))
        kept, summed = (tuple([i for i in order if roles[i] == role]) for role in (_KEPT, _SUMMED))
        return is_matrix(moves, kept, summed)

    def versions(self, load: Load) -> list[Load]:
        return [load, *[Load(copy, load.subscripts) for copy in self.copies.get(load.tensor, ())]]

    def operand(self, load: Load, kept: Order, inner: Order) -> MatrixOperand:
        """The latest version of `load` that is a matrix over `inner`, or else what a copy starts from."""
        for version in reversed(self.versions(load)):
            moves = index_strides(version, self.strides)
            order = outermost_first(kept, moves)
            if is_matrix(moves, order, inner):
                return MatrixOperand(version, order, needs_copy=False)
        return MatrixOperand(load, order, needs_copy=True)


def _in_c_order(routine: Routine, placing: Placing) -> set[Tensor]:
    # A tile's result that is a copy anyway may as well lie as it is written, and so in the whole result.
    copies = {each.target for each in routine.statements if placing.is_cut and is_copy(each)}
    results = [each for each in routine.outputs if placing.c_order or each in copies]
    # Rows that an index array picks should be runs of neighbours.
    read = [load for each in routine.statements for load in each.loads if len(load.subscripts) > 1]
    return {*results, *[load.tensor for load in read if not linear(unwrapped(load.subscripts[0])).is_checked]}


def _picked_first(routine: Routine) -> dict[Tensor, list[int]]:
    """For a tensor that an index array picks from: that axis, and the others in the reader's order."""
    found: dict[Tensor, list[int]] = {}
    for reader in routine.statements:
        for load in reader.loads:
            picks = [bool(each.free) and not linear(unwrapped(each)).is_checked for each in load.subscripts]
            if any(picks):
                places = [
                    reader.subscripts.index(each) if each in reader.subscripts else len(reader.subscripts)
                    for each in load.subscripts
                ]
                found.setdefault(
                    load.tensor, sorted(range(len(picks)), key=lambda n: (not picks[n], places[n]))
                )
    return found


def _consumers(routine: Routine, placing: Placing) -> dict[Tensor, tuple[Pair, Load]]:
    consumers: dict[Tensor, tuple[Pair, Load]] = {}
    for pair in filter(None, map(as_matrix_product, routine.statements)):
        if pair.batch and not (pair.rows or pair.columns) and placing.target.compiles:
            continue  # a loop takes dot products in any layout, so they should not turn their operands
        for load in pair.loads:
            if covers(load.tensor, load.subscripts):
                consumers.setdefault(load.tensor, (pair, load))
    return consumers
