"""Makes matrices of formulas, and binds the matrix functions that stand in a formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tensorcalc.binding.environment import Environment
from tensorcalc.binding.promotion import Typed, common_type, working_type
from tensorcalc.errors import InputError, Location, ShapeError
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import REAL, Constant, DType, Expression, Group, Index, Load, Tensor
from tensorcalc.language.matrix_functions import DETERMINANTS
from tensorcalc.language.positions import whole
from tensorcalc.language.rewriting import fresh_index

_Indices = Sequence[Index]


def common_matrix_type(function: str, dtypes: Sequence[DType], location: Location | None) -> DType:
    dtype = np.result_type(*[each if each.kind in "fc" else REAL for each in dtypes])
    if dtype.char in "gG":
        raise InputError(f"{function} runs on LAPACK, which has no {dtype}", location)
    return dtype


def length_of(indices: _Indices) -> Expression:
    return indices[0].extent if len(indices) == 1 else build.multiply(build.ONE, *[i.extent for i in indices])


def position_of(indices: _Indices) -> Expression:
    return Group(tuple(indices)) if len(indices) > 1 else indices[0] if indices else build.ZERO


def merged(block: Block, entry: Expression, batch: _Indices, sides: tuple[_Indices, _Indices]) -> Tensor:
    """A batch of matrices with that entry. Errors call it by the tensor that it is made from."""
    indices = (*batch, *sides[0], *sides[1])
    source = entry.children[0] if build.is_call(entry, "cast") else entry
    name = source.tensor.name if isinstance(source, Load) else "matrix"
    if len(sides[0]) == len(sides[1]) == 1:
        return block.define(name, indices, entry)
    shape = [*[index.extent for index in batch], *map(length_of, sides)]
    return block.scatter(name, shape, (*batch, *map(position_of, sides)), indices, entry, "set")


def in_a_formula(
    environment: Environment,
    function: str,
    indices: _Indices,
    entry: Typed,
    weight: Callable[[Typed], Typed],
    taken: _Indices,
    location: Location | None,
) -> Typed:
    """`indices` are the rows and then the columns. `weight` is what `funm` makes of an eigenvalue."""
    block, rows, columns = environment.block, indices[: len(indices) // 2], indices[len(indices) // 2 :]
    one, two = length_of(rows), length_of(columns)
    if isinstance(one, Constant) and isinstance(two, Constant) and one.value != two.value:
        cause = f"{function} needs a square matrix, but this has {whole(one)} rows and {whole(two)} columns"
        raise ShapeError(cause, location)
    environment.equal.append((one, two))
    batch = [index for index in entry.value.free if index not in indices]
    matrix = merged(block, entry.value, batch, (rows, columns))
    row, column, real = position_of(rows), position_of(columns), build.real_type(entry.dtype)
    if function != "funm":
        (result,) = block.factors(function, [matrix], [function])
        value = Load(result, tuple(batch) if function in DETERMINANTS else (*batch, row, column))
        return Typed(value, real if function == "logdet" else entry.dtype, entry.weak)
    values, vectors = block.factors("eigh", [matrix], ["eigenvalues", "eigenvectors"])
    k = fresh_index(Index("k", values.shape[-1]), [*batch, *indices, *taken])
    scale = weight(Typed(Load(values, (*batch, k)), real, entry.weak))
    dtype, weak = common_type([entry, scale], counting=True)
    left, right = (Load(vectors, (*batch, each, k)) for each in (row, column))
    factors = [
        build.cast(each, working_type(dtype)) for each in (left, scale.value, build.call("conj", right))
    ]
    return Typed(block.store(build.reduce("sum", [k], build.multiply(*factors)), "funm"), dtype, weak)
