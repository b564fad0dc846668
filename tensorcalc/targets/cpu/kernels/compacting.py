"""A scattered sum in single precision is added up in double: for a large target, only the rows it hits."""

from __future__ import annotations

from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Expression, Load
from tensorcalc.language.positions import is_padded, linear, tidy, unwrapped
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.statements import Scatter, Statement
from tensorcalc.targets.cpu.kernels.across_tile import SINGLE_TERMS

#: The target has to have this many times more entries than there are points.
_SPARSENESS = 4


def through_own_rows(statement: Statement, block: Block) -> tuple[Scatter, Scatter, Scatter] | None:
    """`E[I[n],d] += g[n,d]` in three steps. None if it does not pay.

    Each row of `E` gets one of its points as its owner. The terms are summed in a row for each owner. Then
    those rows go to `E`, and since all others are zero, that rounds once.
    """
    if not (
        isinstance(statement, Scatter) and statement.combine == "sum" and statement.target.dtype.char in "fF"
    ):
        return None
    target, (pick, *rest) = statement.target, statement.subscripts or (build.ZERO,)
    points, row = pick.free, tuple([index for index in statement.indices if index not in pick.free])
    if not row or tuple(rest) != row or is_padded(pick) or linear(unwrapped(pick)).is_checked:
        return None
    if volume(points) <= SINGLE_TERMS or size(target) < _SPARSENESS * volume(statement.indices):
        return None
    number: Expression = build.ZERO
    for index in points:
        number = build.add(build.multiply(number, index.extent), index)
    owners = block.tensor("owner", target.shape[:1], INTEGER)
    sums = block.tensor("sums", [build.integer(volume(points)), *[each.extent for each in row]], target.dtype)
    return (
        Scatter(owners, None, (pick,), points, number, "max"),
        Scatter(sums, None, (Load(owners, (pick,)), *row), statement.indices, statement.body, "sum"),
        replace(statement, body=Load(sums, (tidy(number), *row))),
    )
