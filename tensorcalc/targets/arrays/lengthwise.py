"""Running reductions and sorting, in an array library's own operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorcalc.language.expressions import INTEGER
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.shapes import size
from tensorcalc.language.statements import Factor, Lengthwise
from tensorcalc.planning.costs import accumulator_type
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import Library


def lengthwise(library: Library, first: Lengthwise, parts: Sequence[Factor], *arrays: Array) -> list[Array]:
    xp = library.xp
    if not size(first.target):
        return [library.full(each.target.lengths, 0, each.target.dtype) for each in parts]
    rows = [xp.moveaxis(each, first.axis, -1) for each in arrays]
    if first.function == "sort":
        results = _sorted(library, first, [each.part for each in parts], *rows)
    else:
        total = _running(
            library, first, *[xp.flip(each, axis=-1) if first.is_reversed else each for each in rows]
        )
        results = [xp.flip(total, axis=-1) if first.is_reversed else total]
    return [xp.moveaxis(each, -1, first.axis) for each in results]


def _running(library: Library, statement: Lengthwise, *rows: Array) -> Array:
    xp, function, dtype = library.xp, statement.function, statement.target.dtype
    if function in ("cummax", "cummin"):
        extreme = FUNCTIONS[function[3:]]
        return _scan(xp, lambda one, two: [extreme.evaluate(xp, *one, *two)], rows)[0]
    rows = tuple(map(library.cast(accumulator_type(dtype)), rows))
    if len(rows) == 1:
        total = (xp.cumulative_sum if function == "cumsum" else xp.cumulative_prod)(
            *rows, axis=-1, dtype=rows[0].dtype
        )
    else:
        times = FUNCTIONS["mul_no_nan"].evaluate
        total = _scan(xp, lambda a, b: [times(xp, a[0], b[1]) + b[0], times(xp, a[1], b[1])], rows)[0]
    return library.cast(dtype)(total)


def _scan(xp: Any, join: Callable[..., Sequence[Array]], rows: Sequence[Array]) -> Sequence[Array]:
    """All the partial results of an associative `join`, in linear work: from those of neighbouring pairs."""
    length = rows[0].shape[-1]
    if length == 1:
        return [each * 1 for each in rows]
    pairs, rest = length // 2, (length - 1) // 2
    odd = _scan(xp, join, join([x[..., : 2 * pairs : 2] for x in rows], [x[..., 1::2] for x in rows]))
    even = join([x[..., :rest] for x in odd], [x[..., 2::2] for x in rows]) if rest else []
    results = []
    for number, (given, second) in enumerate(zip(rows, odd, strict=True)):
        first = xp.concat([given[..., :1], even[number]], axis=-1) if rest else given[..., :1]
        woven = xp.reshape(xp.stack([first[..., :pairs], second], axis=-1), (*given.shape[:-1], 2 * pairs))
        results.append(xp.concat([woven, first[..., -1:]], axis=-1) if length % 2 else woven)
    return results


def _sorted(library: Library, statement: Lengthwise, parts: Sequence[int], rows: Array) -> list[Array]:
    xp, count = library.xp, int(statement.target.lengths[statement.axis])
    is_float = statement.operands[0].dtype.kind == "f"

    def keyed(values: Array) -> Array:
        # Turning the keys over, and not the order, keeps ties stable and NaN last.
        return values if not statement.is_reversed else -values if is_float else xp.bitwise_invert(values)

    keys = keyed(rows)
    if xp is np and list(parts) == [0]:
        lowest = np.partition(keys, count - 1)[..., :count] if 2 * count < keys.shape[-1] else keys
        return [keyed(np.sort(lowest)[..., :count])]
    order = _stable_order(keys, count) if xp is np else xp.argsort(keys, axis=-1, stable=True)[..., :count]
    return [
        library.cast(INTEGER)(order) if part else xp.take_along_axis(rows, order, axis=-1) for part in parts
    ]


def _stable_order(keys: Array, count: int) -> Array:
    """NumPy's unstable methods are several times faster, and are right for the rows that have no ties."""
    if 2 * count < keys.shape[-1]:
        # One more than is kept shows a tie at the cut.
        lowest = np.argpartition(keys, count)[..., : count + 1]
        order = np.take_along_axis(lowest, np.argsort(np.take_along_axis(keys, lowest, -1)), -1)
    else:
        order = np.argsort(keys)
    values = np.take_along_axis(keys, order, -1)
    has_ties = ~np.all(values[..., :-1] < values[..., 1:], axis=-1)
    order[has_ties] = np.argsort(keys[has_ties], kind="stable")[..., : order.shape[-1]]
    return order[..., :count]
