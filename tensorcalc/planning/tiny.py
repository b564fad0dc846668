"""Tiny sums of products, as a list of operations that one native call runs.

On arrays this small a call of NumPy costs more than its arithmetic, and layouts do not matter.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.diagonals import on_its_diagonals
from tensorcalc.language.expressions import Constant, DType, Expression, Index, Load, Number, Reduce, Tensor
from tensorcalc.language.positions import linear
from tensorcalc.language.statements import Define, Factor, Routine, Scatter, Statement, axis_indices, size
from tensorcalc.planning.plan import Strides, dense_strides

#: The array number of intermediates, which lie on the stack. Entry 0 there holds 1.
SCRATCH = -1
SCRATCH_ENTRIES = 4096
#: Beyond this many multiply-adds an operation, on average, BLAS makes up for the cost of calling it.
POINTS_PER_OPERATION = 2048


class Place(NamedTuple):
    """Entries of an array: the inputs are numbered first, then the outputs."""

    array: int
    offset: int
    moves: Mapping[Hashable, int]
    conjugated: bool = False


class Operation(NamedTuple):
    """`target[kept] = scale * Σ factors`, over `summed`; with `adds`, `+=`. Both map indices to lengths."""

    target: Place
    factors: Sequence[Place]  # two at most
    kept: Mapping[Hashable, int]
    summed: Mapping[Hashable, int]
    scale: Number = 1
    adds: bool = False

    @property
    def points(self) -> int:
        return math.prod(self.kept.values()) * math.prod(self.summed.values())


@dataclass(frozen=True, slots=True)
class Tiny:
    operations: Sequence[Operation]
    shapes: Sequence[tuple[int, ...]]  # of the outputs, which are in C order
    dtype: DType


def is_tiny(points: Sequence[int], scratch: int, dtype: DType) -> bool:
    """A lone operation is one call of NumPy anyway, and then no compiler has to be loaded."""
    fits = dtype.char in "fdFD" and scratch < SCRATCH_ENTRIES and min(points, default=0) > 0
    return fits and len(points) > 1 and sum(points) <= POINTS_PER_OPERATION * min(len(points), 64)


class _NotAProductError(Exception):
    pass


def as_tiny(routine: Routine, strides: Sequence[Strides]) -> Tiny | None:
    """A flat routine as operations, if it is tiny and holds nothing but sums of products of one type."""
    tensors, outputs = routine.tensors, routine.outputs
    dtype = outputs[0].dtype if outputs else None
    if dtype is None or any(each.dtype != dtype or size(each) > SCRATCH_ENTRIES for each in tensors):
        return None
    homes = {
        tensor: (number, 0, own)
        for number, (tensor, own) in enumerate(zip(routine.inputs, strides, strict=True))
    }
    statements = list(map(on_its_diagonals, routine.statements))
    for number, output in enumerate(outputs, len(strides)):
        if output in homes:
            entry, copy = axis_indices(output.shape), Tensor(f"#{number}", output.shape, dtype)
            statements.append(Define(copy, entry, Load(output, entry)))
            output = copy
        homes[output] = (number, 0, dense_strides(output.lengths))
    scratch = 1
    for tensor in tensors:
        if tensor not in homes:
            homes[tensor] = (SCRATCH, scratch, dense_strides(tensor.lengths))
            scratch += size(tensor)
    try:
        operations = [operation for statement in statements for operation in _operations(statement, homes)]
    except _NotAProductError:
        return None
    if not is_tiny([operation.points for operation in operations], scratch, dtype):
        return None
    return Tiny(operations, [output.lengths for output in outputs], dtype)


_Homes = Mapping[Tensor, tuple[int, int, Strides]]


def _operations(statement: Statement, homes: _Homes) -> Iterator[Operation]:
    if isinstance(statement, Factor):
        raise _NotAProductError
    target, body = statement.target, statement.body
    adds = isinstance(statement, Scatter)
    if isinstance(statement, Scatter):
        if statement.combine != "sum" and (statement.base or statement.combine != "set"):
            raise _NotAProductError
        entry = axis_indices(target.shape)
        start = Load(statement.base, entry) if statement.base else build.constant(0, target.dtype)
        yield from _operations(Define(target, entry, start), homes)
    place = _place(Load(target, statement.subscripts), homes)
    summed = body.indices if isinstance(body, Reduce) and body.reduction == "sum" else ()
    if not set(summed).isdisjoint(statement.indices):
        raise _NotAProductError
    terms = body.children if summed or build.is_call(body, "add") else (body,)
    for number, term in enumerate(terms):
        constants, negated, factors = build.split_coefficient(term)
        if (
            len(factors) == 1
            and build.is_call(factors[0], "power")
            and build.is_constant(factors[0].arguments[1], 2)
        ):
            factors = [factors[0].arguments[0]] * 2
        if len(factors) > 2:
            raise _NotAProductError
        scale = math.prod([each.value for each in constants if isinstance(each, Constant)]) * (
            -1 if negated else 1
        )
        places = [_place(factor, homes) for factor in factors]
        yield Operation(
            place, places, _lengths(statement.indices), _lengths(summed), scale, adds or number > 0
        )


def _lengths(indices: Sequence[Index]) -> dict[Hashable, int]:
    return {index: index.length for index in indices}


def _place(factor: Expression, homes: _Homes) -> Place:
    load = factor.children[0] if build.is_call(factor, "conj") else factor
    if not isinstance(load, Load):
        raise _NotAProductError
    array, offset, strides = homes[load.tensor]
    moves: dict[Hashable, int] = {}
    for subscript, stride in zip(load.subscripts, strides, strict=True):
        form = linear(subscript)
        if not form.is_affine:
            raise _NotAProductError
        offset += form.offset * stride
        for index, scale in form.terms.items():
            moves[index] = moves.get(index, 0) + scale * stride
    return Place(array, offset, moves, load is not factor)
