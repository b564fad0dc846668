"""Gaussian elimination with pivoting, and Cholesky's, of a small matrix whose rows are in registers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: A real or complex vector for each row.
Rows: TypeAlias = list[Any]


class Eliminated(NamedTuple):
    upper: Rows
    right: Rows
    #: Whether rows were exchanged an odd number of times.
    is_odd: Any

    @property
    def pivots(self) -> list[Any]:
        return [entry(row, number) for number, row in enumerate(self.upper)]

    @property
    def determinant(self) -> Any:
        product = reduce(XP.multiply, self.pivots)
        return complexes.select(self.is_odd, -product, product)


def entry(row: Any, column: int) -> Any:
    return complexes.each_component(lambda part: part.scalars()[column], row)


def row_of(entries: Sequence[Any]) -> Any:
    return complexes.each_component(lambda *parts: Vector.of_scalars(parts, len(parts)), *entries)


def number(model: Any, value: float) -> Any:
    """A scalar of the model's type."""
    return complexes.constant(complexes.components(model)[0].builder, value, model.dtype)


def identity(rows: Rows) -> Rows:
    return [row_of([number(rows[0], i == j) for j in range(len(rows))]) for i in range(len(rows))]


def _conjugate(value: Any) -> Any:
    return complexes.Complex(value.real, -value.imag) if value.dtype.kind == "c" else value


def adjoint(rows: Rows) -> Rows:
    return [_conjugate(row_of([entry(row, column) for row in rows])) for column in range(len(rows))]


def size_of(value: Any) -> Any:
    return reduce(XP.add, map(abs, complexes.components(value)))


def eliminated(matrix: Rows, right: Rows | None = None) -> Eliminated:
    rows = [list(each) for each in zip(matrix, *[right] if right else [], strict=True)]
    is_odd = number(matrix[0], 0) != 0
    for column in range(len(rows)):
        for other in range(column + 1, len(rows)):
            swaps = size_of(entry(rows[other][0], column)) > size_of(entry(rows[column][0], column))
            is_odd ^= swaps
            rows[column], rows[other] = (
                [complexes.select(swaps, *pair) for pair in zip(rows[one], rows[two], strict=True)]
                for one, two in ((other, column), (column, other))
            )
        pivot = entry(rows[column][0], column)
        for other in range(column + 1, len(rows)):
            # Below a pivot of 0 all is 0, and the determinant stays 0.
            ratio = complexes.select(pivot == 0, pivot, entry(rows[other][0], column) / pivot)
            rows[other] = [(-ratio).fma(*pair) for pair in zip(rows[column], rows[other], strict=True)]
    return Eliminated([row[0] for row in rows], [row[-1] for row in rows], is_odd)


def substituted(triangle: Rows, right: Rows, is_lower: bool = False) -> Rows:
    """The solution. The other triangle is not read."""
    solution: dict[int, Any] = {}
    for place in sorted(range(len(triangle)), reverse=not is_lower):
        rest = right[place]
        for column, known in solution.items():
            rest = (-entry(triangle[place], column)).fma(known, rest)
        solution[place] = rest / entry(triangle[place], place)
    return [solution[place] for place in range(len(triangle))]


def masked(rows: Rows, is_lower: bool) -> Rows:
    """With zeros in the other triangle."""
    side, zero = len(rows), number(rows[0], 0)
    return [
        row_of([entry(row, j) if i == j or (j < i) == is_lower else zero for j in range(side)])
        for i, row in enumerate(rows)
    ]


def cholesky(matrix: Rows) -> Rows:
    """The lower factor of the Hermitian part. If there is none, it is not finite."""
    rows = [one * 0.5 + two * 0.5 for one, two in zip(matrix, adjoint(matrix), strict=True)]
    for column in range(side := len(rows)):
        root = XP.sqrt(complexes.components(entry(rows[column], column))[0])
        # A root of 0 becomes NaN.
        diagonal = complexes.astype(root * (root / root), rows[0].dtype)
        scaled = rows[column] * (1 / root)
        rows[column] = row_of([diagonal if j == column else entry(scaled, j) for j in range(side)])
        for other in range(column + 1, side):
            rows[other] = (-_conjugate(entry(scaled, other))).fma(scaled, rows[other])
    return masked(adjoint(rows), is_lower=True)


def cofactors(matrix: Rows) -> Rows:
    """Each is the determinant of a minor, so a singular matrix is no special case."""

    def cofactor(i: int, j: int) -> Any:
        others = [n for n in range(len(matrix)) if n != j]
        if not others:
            return number(matrix[0], 1)
        minor = [row_of([entry(row, n) for n in others]) for place, row in enumerate(matrix) if place != i]
        return eliminated(minor).determinant * (-1) ** (i + j)

    return [row_of([cofactor(i, j) for j in range(len(matrix))]) for i in range(len(matrix))]
