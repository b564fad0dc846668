"""The parts of a sum or a product that keep a type of their own when they meet floating-point arrays.

In `z[i] + (t1 - t0)` with a float32 `z`, rounding the two times first could lose their difference.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from tensorcalc.binding.promotion import Typed, working_type
from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, REAL, DType, Expression


@dataclass(frozen=True, slots=True)
class Part:
    leaves: Sequence[Typed]
    #: The part's formula, for the type that the whole sum or product turns out to have.
    at: Callable[[DType], Expression]


def joined(function: str, parts: Sequence[Part]) -> Part:
    leaves = [leaf for part in parts for leaf in part.leaves]
    return Part(leaves, lambda dtype: build.call(function, *[part.at(dtype) for part in parts]))


def with_own_type(
    function: str,
    parts: Sequence[Part],
    belongs: Callable[[Typed], bool],
    evaluate: Callable[[Part, DType], Expression],
) -> list[Part]:
    """`parts`, with those at the start that belong together joined first, as Python would join them."""
    leading = list(takewhile(lambda part: all(map(belongs, part.leaves)), parts))
    if len(leading) < 2:
        return list(parts)
    group = joined(function, leading)

    def at(dtype: DType) -> Expression:
        # Integers need no such care, since they wrap to the same result in any order.
        return (
            build.cast(evaluate(group, dtype), working_type(dtype)) if dtype.kind in "fc" else group.at(dtype)
        )

    return [Part(group.leaves, at), *parts[len(leading) :]]


def is_weak_scalar(leaf: Typed) -> bool:
    return leaf.weak and not leaf.value.free


def is_long_integer(leaf: Typed) -> bool:
    """Whether it may have more digits than a float. Positions do not."""
    return leaf.dtype == INTEGER and not (leaf.weak and leaf.value.free)


def as_scalars(part: Part, dtype: DType) -> Expression:
    inexact = [leaf.dtype for leaf in part.leaves if leaf.dtype.kind in "fc"]
    return part.at(np.result_type(*inexact or [dtype]))


def in_floats(value: Expression) -> Expression:
    """An integer made of positions, with its powers and products in floats, where `2^i` does not wrap."""

    def grows(node: Expression) -> bool:
        if build.is_call(node, "add", "negative"):
            return any(map(grows, node.arguments))
        return bool(node.free) and build.is_call(node, "power", "multiply", "abs2")

    if not (grows(value) and build.is_call(value, "add", "negative", "power", "multiply", "abs2")):
        return value
    return build.call(value.function, *[build.cast(in_floats(each), REAL) for each in value.arguments])
