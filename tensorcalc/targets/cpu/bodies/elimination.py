"""`solve` and `logdet` of a small matrix, by Gaussian elimination with pivoting, on rows in registers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Factor
from tensorcalc.planning.costs import accumulator_type
from tensorcalc.targets.arrays.factorisations import failure, not_finite
from tensorcalc.targets.cpu.bodies.function import Draft, Site
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import Run
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector


def write_elimination(
    factor: Factor,
    draft: Draft,
    sites: Mapping[Tensor, Site],
    require: Callable[[Vector, Callable[[], Exception]], None],
) -> None:
    matrix, target = factor.operands[0], factor.target
    names, wide = (factor.function, matrix.name), accumulator_type(matrix.dtype)

    def one_matrix(batch: list[Vector]) -> None:
        def rows_of(tensor: Tensor) -> list[Run]:
            site, (height, width) = sites[tensor], map(int, tensor.lengths[-2:])
            starts = [draft.offset([*batch, draft.integer(row)], site.strides) for row in range(height)]
            return [draft.run(site, tensor.dtype, start, site.strides[-1], (width, 1)) for start in starts]

        # Single precision is eliminated in double, as NumPy does.
        sides = [
            [complexes.astype(row.read(pure=False), wide) for row in rows_of(each)]
            for each in factor.operands
        ]
        require(_are_finite(sides[0]), partial(not_finite, *names))
        rows = _triangular([list(each) for each in zip(*sides, strict=True)])
        if factor.function == "logdet":
            pivots = Vector.of_scalars([XP.abs(_entry(row[0], n)) for n, row in enumerate(rows)], len(rows))
            total = reduce(XP.add, XP.log(pivots).scalars())
            draft.run(sites[target], target.dtype, draft.offset(batch, sites[target].strides)).write(
                total.astype(target.dtype)
            )
            return
        solution = [complexes.astype(row, target.dtype) for row in _substituted(rows)]
        require(_are_finite(solution) | ~_are_finite(sides[1]), partial(failure, *names))
        for run, row in zip(rows_of(target), solution, strict=True):
            run.write(row)

    draft.for_each(matrix.lengths[:-2], one_matrix)


def _are_finite(rows: Sequence[Value]) -> Vector:
    finite: Vector = reduce(
        XP.logical_and, [abs(part) < math.inf for row in rows for part in complexes.components(row)]
    )
    return finite.all()


def _entry(row: Value, column: int) -> Any:
    return complexes.each_component(lambda part: part.scalars()[column], row)


def _triangular(rows: list[list[Any]]) -> list[list[Any]]:
    """Each row is that of the matrix, and that of the right side if there is one."""
    for column in range(len(rows)):
        for other in range(column + 1, len(rows)):
            own, rival = (
                sum(map(abs, complexes.components(_entry(rows[n][0], column)))) for n in (column, other)
            )
            swaps: Any = rival > own
            rows[column], rows[other] = (
                [complexes.select(swaps, *pair) for pair in zip(rows[one], rows[two], strict=True)]
                for one, two in ((other, column), (column, other))
            )
        pivot = _entry(rows[column][0], column)
        for other in range(column + 1, len(rows)):
            # Below a pivot of 0 all is 0, and the determinant stays 0.
            ratio = complexes.select(pivot == 0, pivot, _entry(rows[other][0], column) / pivot)
            rows[other] = [(-ratio).fma(*pair) for pair in zip(rows[column], rows[other], strict=True)]
    return rows


def _substituted(rows: Sequence[Sequence[Any]]) -> list[Value]:
    solution: dict[int, Any] = {}
    for number, (left, right) in reversed(list(enumerate(rows))):
        for column, known in solution.items():
            right = (-_entry(left, column)).fma(known, right)
        solution[number] = right / _entry(left, number)
    return [solution[number] for number in range(len(rows))]
