"""A matrix function of each small matrix in a batch: reads it, checks it, and writes the results."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from tensorcalc.language.expressions import Tensor
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.statements import Factor
from tensorcalc.planning.costs import accumulator_type
from tensorcalc.targets.arrays.factorisations import failure, not_finite
from tensorcalc.targets.cpu.bodies import elimination
from tensorcalc.targets.cpu.bodies.elimination import Rows, eliminated, substituted
from tensorcalc.targets.cpu.bodies.exponential import exponential
from tensorcalc.targets.cpu.bodies.function import Draft, Site
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.memory import Run
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector


def write_matrix_function(
    parts: Sequence[Factor],
    draft: Draft,
    sites: Mapping[Tensor, Site],
    require: Callable[[Vector, Callable[[], Exception]], None],
) -> None:
    (function, operands), row = (parts[0].function, parts[0].operands), MATRIX_FUNCTIONS[parts[0].function]
    names, wide = (function, operands[0].name), accumulator_type(operands[0].dtype)

    def one_matrix(batch: list[Vector]) -> None:
        def rows_of(tensor: Tensor) -> list[Run]:
            site = sites[tensor]
            if len(tensor.shape) == len(batch):
                return [draft.run(site, tensor.dtype, draft.offset(batch, site.strides))]
            height, width = map(int, tensor.lengths[-2:])
            starts = [draft.offset([*batch, draft.integer(row)], site.strides) for row in range(height)]
            return [draft.run(site, tensor.dtype, start, site.strides[-1], (width, 1)) for start in starts]

        # Single precision is computed in double, as NumPy does.
        sides = [[complexes.astype(run.read(pure=False), wide) for run in rows_of(each)] for each in operands]
        if row.triangle:
            sides[0] = elimination.masked(sides[0], is_lower=row.triangle == "tril")
        require(_are_finite(sides[0]), partial(not_finite, *names))
        results = _results(function, draft, *sides)
        for part in parts:
            rows = [complexes.astype(each, part.target.dtype) for each in results[part.part]]
            if not row.may_be_infinite:
                require(_are_finite(rows) | ~_are_finite(sides[-1]), partial(failure, *names))
            for run, each in zip(rows_of(part.target), rows, strict=True):
                run.write(each)

    draft.for_each(operands[0].lengths[:-2], one_matrix)


def _results(function: str, draft: Draft, matrix: Rows, right: Rows | None = None) -> list[Rows]:
    match function:
        case "expm" | "expm_derivative":
            return [exponential(draft, matrix, right)]
        case "cholesky":
            return [elimination.cholesky(matrix)]
        case "cofactors":
            return [elimination.cofactors(matrix)]
        case "solve lower" | "solve upper" if right:
            return [substituted(matrix, right, is_lower=function == "solve lower")]
        case "solve positive" if right:
            lower = elimination.cholesky(matrix)
            return [substituted(elimination.adjoint(lower), substituted(lower, right, is_lower=True))]
        case "solve" | "inv":
            return [substituted(*eliminated(matrix, right or elimination.identity(matrix))[:2])]
    reduced = eliminated(matrix)
    magnitudes = XP.abs(elimination.row_of(reduced.pivots))
    logarithm = reduce(XP.add, XP.log(magnitudes).scalars())
    phases = [
        complexes.select(size == 0, pivot, pivot / complexes.astype(size, pivot.dtype))
        for pivot, size in zip(reduced.pivots, magnitudes.scalars(), strict=True)
    ]
    sign = reduce(XP.multiply, phases)
    sign = complexes.select(reduced.is_odd, -sign, sign)
    if function != "det":
        return [[logarithm]] if function == "logdet" else [[sign], [logarithm]]
    # With pivots of very different sizes, their product can leave the range of numbers on its way.
    is_tame = (abs(XP.log(magnitudes)) < 700 / len(matrix)).all()
    return [[complexes.select(is_tame, reduced.determinant, sign * XP.exp(logarithm))]]


def _are_finite(rows: Rows) -> Vector:
    finite: Vector = reduce(
        XP.logical_and, [abs(part) < math.inf for row in rows for part in complexes.components(row)]
    )
    return finite.all()
