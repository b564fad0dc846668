"""A scatter by sorted rows, as a sparse matrix has them, runs row by row.

A row's total then stays in registers, and each row belongs to one thread, so none needs a copy of the target.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Index, Load, Tensor
from tensorcalc.language.positions import SORTED
from tensorcalc.language.rewriting import fresh_index, rewrite
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Scatter, Statement
from tensorcalc.planning.plan import Strides
from tensorcalc.targets.cpu.kernels.estimates import Workload, estimate
from tensorcalc.targets.cpu.kernels.nest import Segments, Tiling, output_of
from tensorcalc.targets.cpu.kernels.tiling import tilings
from tensorcalc.targets.cpu.machine_code import Machine


def segments_of(statement: Statement) -> Segments | None:
    """With one task. The rows are known by their name and their length: no piece or copy has both."""
    if not isinstance(statement, Scatter) or statement.combine != "sum":
        return None
    for subscript, length in zip(statement.subscripts, statement.target.shape, strict=True):
        position = (
            subscript.position
            if isinstance(subscript, Boundary) and subscript.kind == "clamp"
            else build.ZERO
        )
        rows = position.children[0] if build.is_call(position, "cast") else position
        if isinstance(rows, Load) and rows.tensor.name.startswith(SORTED) and rows.subscripts == rows.free:
            row = fresh_index(Index("row", length), output_of(statement).indices)
            if len(rows.free) == 1 and same(rows.tensor.lengths[0], rows.free[0].length + row.length + 1):
                return Segments(rows.free[0], row, rows.tensor, position, 1) if row.length > 1 else None
    return None


def by_rows(statement: Statement, segments: Segments) -> Scatter:
    """The statement with an index for the row. It is right only for the entries of that row."""
    assert isinstance(statement, Scatter)

    def with_rows(root: Expression) -> Expression:
        # A clamp onto a shorter axis has to stay.
        return rewrite(root, lambda node: _with_row(node, segments) if isinstance(node, Load) else None)

    return replace(statement.map(with_rows), indices=(segments.row, *statement.indices))


def _with_row(load: Load, segments: Segments) -> Load:
    own = Boundary("clamp", segments.position)
    axes = zip(load.subscripts, load.tensor.shape, strict=True)
    return Load(
        load.tensor,
        tuple([segments.row if each is own and n is segments.row.extent else each for each, n in axes]),
    )


def tiling_by_rows(
    statement: Statement, segments: Segments, strides: Mapping[Tensor, Strides], machine: Machine
) -> Tiling:
    work = Workload.of([output_of(by_rows(statement, segments))], strides)
    lengths = {index: index.length for index in work.outputs[0].indices}

    def suits(tiling: Tiling) -> bool:
        is_plain = not tiling.panels and all([same(tiling.lengths[index], n) for index, n in lengths.items()])
        is_inner = (
            tiling.loops[-1] is segments.entry is not tiling.vector and tiling.step(segments.entry) == 1
        )
        return (
            is_plain and is_inner and tiling.starts_with(segments.row) and tiling.vector is not segments.row
        )

    others = [index for index in lengths if index not in (segments.row, segments.entry)]
    one_by_one = Tiling((segments.row, *others, segments.entry), segments.row, 1, 1, {}, lengths)
    return min(
        filter(suits, tilings(work, machine)),
        key=lambda each: estimate(work, each, machine)[0],
        default=one_by_one,
    )
