"""Sorts the points of a large scatter by the part of the target that they go to.

A bucket's rows then stay in the cache, and belong to one thread, so that none needs a copy of the target.
The sort is stable, so each entry gets its terms in the order in which they are written.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, REAL, Expression, Index, Load
from tensorcalc.language.positions import linear, resolved, unwrapped
from tensorcalc.language.rewriting import substitute
from tensorcalc.language.shapes import volume
from tensorcalc.language.statements import Define, Lengthwise, Scatter, Statement
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.machine import cores, own_cache_bytes
from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.nest import Buckets, output_of, rough
from tensorcalc.targets.cpu.kernels.offsets import OffsetWriter
from tensorcalc.targets.cpu.kernels.vectors import Vector
from tensorcalc.targets.cpu.machine_code import Code, compiled

#: Sorting a point costs as much as scattering a few entries, so each has to have this many.
_LEAST_ROW = 12
_LEAST_POINTS = 2**12
#: The sort writes to all the buckets at once, and should find each in the cache.
_MOST_BUCKETS = 512


def in_buckets(statement: Statement, block: Block) -> tuple[Define, Lengthwise, Scatter, Buckets] | None:
    """The bucket of each point, their order, and the scatter in that order. None if it does not pay."""
    if not isinstance(statement, Scatter) or bytes_of(statement.target) < own_cache_bytes():
        return None
    output, axes = output_of(statement), zip(statement.subscripts, statement.target.shape, strict=True)
    for pick, length in [pair for pair in axes if not linear(unwrapped(pair[0])).is_checked]:
        if len(pick.free) != 1 or (index := pick.free[0]).length < _LEAST_POINTS:
            continue
        if volume([each for each in output.indices if each is not index]) < _LEAST_ROW:
            continue
        wanted = max(8 * cores(), 8 * rough(bytes_of(statement.target)) // own_cache_bytes())
        count = min(wanted, _MOST_BUCKETS)
        position = build.cast(resolved(pick, length), REAL)
        share = build.call("divide", build.multiply(position, count), build.cast(length, REAL))
        keys = Define(block.tensor("bucket", [index.extent], INTEGER), (index,), build.cast(share, INTEGER))
        order = block.tensor("order", [build.integer(index.length + count + 1)], INTEGER)
        moved: dict[Index, Expression] = {index: Load(order, (index,))}
        in_order = replace(
            statement,
            subscripts=tuple([substitute(each, moved) for each in statement.subscripts]),
            body=substitute(statement.body, moved),
        )
        sort = Lengthwise(order, "bucket", 0, (keys.target,), -1, False)
        return keys, sort, in_order, Buckets(index, order, count)
    return None


@cache
def sorting_kernel() -> Code:
    """A counting sort. It writes the order of the points, and then where each bucket starts in that.

    Its numbers are the count of points and that of buckets. Its arrays are the result and the keys.
    """
    writer = OffsetWriter(INTEGER, 1)
    points, buckets = (writer.word("%numbers", number) for number in range(2))
    order, keys = (
        writer.builder.ordered(f"load ptr, ptr {writer.place('%arrays', number)}") for number in range(2)
    )
    starts = writer.place(order, points)

    def take_a_place(point: Vector) -> Vector:
        """The counter of a bucket stands one further on, so that it ends as the start of the next."""
        key = XP.minimum(XP.maximum(writer.word(keys, point), point.like(0)), buckets - 1)
        writer.write(writer.place(starts, key + 1), (place := writer.word(starts, key + 1)) + 1)
        return place

    def add_up(bucket: Operand, carried: list[Operand]) -> list[Operand]:
        count, before = writer.word(starts, writer.integer(bucket)), writer.integer(carried[0])
        writer.write(writer.place(starts, writer.integer(bucket)), before)
        return [(before + count).operand]

    writer.each(0, buckets + 1, 1, lambda bucket: writer.write(writer.place(starts, bucket), bucket.like(0)))
    writer.each(0, points, 1, take_a_place)
    writer.builder.loop("1", (buckets + 1).operand, "1", [("i64", "0")], add_up)
    writer.each(0, points, 1, lambda point: writer.write(writer.place(order, take_a_place(point)), point))
    return compiled(writer.builder.module())
