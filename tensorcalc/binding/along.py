"""Writes the functions along an index in typed formulas and statements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, free_indices
from tensorcalc.language.positions import neighbour
from tensorcalc.language.rewriting import fresh_indices, substitute


def stacked(index: Expression, values: Sequence[Expression], first: int = 0) -> Expression:
    """The value that `index` picks. Halving the list keeps a long one shallow."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    is_early = build.call("less", index, first + half)
    return build.where(
        is_early, stacked(index, values[:half], first), stacked(index, values[half:], first + half)
    )


def finite_or_zero(peak: Expression) -> Expression:
    """The shift for terms whose maximum is `peak`."""
    return build.where(build.call("less", build.call("abs", peak), math.inf), peak, 0)


def softmax(block: Block, scores: Expression, indices: Sequence[Index], is_log: bool) -> Expression:
    """The largest score is taken off before anything is rounded, so the offset does not matter."""
    scores = scores if isinstance(scores, Load) else block.store(scores, "score")

    def over_the_row(reduction: str, term: Expression, name: str) -> Expression:
        local = fresh_indices(indices, free_indices([*indices, term]))
        term = substitute(term, dict(zip(indices, local, strict=True)))
        return block.store(build.reduce(reduction, local, term), name)

    peak = over_the_row("max", scores, "peak")
    shifted = build.subtract(scores, block.store(build.call("stop_gradient", finite_or_zero(peak)), "shift"))
    weight = build.call("exp", shifted) if is_log else block.store(build.call("exp", shifted), "weight")
    total = over_the_row("sum", weight, "total")
    is_empty = build.call("equal", total, 0)
    divisor = build.where(is_empty, 1, total)
    if is_log:
        return build.where(
            is_empty, -math.inf, build.subtract(shifted, block.store(build.call("log", divisor)))
        )
    return build.multiply(weight, block.store(build.call("divide", 1, divisor), "scale"))


def is_one_axis(indices: Sequence[Index]) -> bool:
    return len(indices) == 1 and not indices[0].is_ellipsis


def whole_softmax(block: Block, function: str, scores: Expression, index: Index) -> Load:
    """As one statement, which can be differentiated and printed, but not run."""
    return block.running(
        function, [scores], index, False, ("score", "p" if function == "softmax" else "log_p")
    )


def running(
    block: Block, function: str, values: Sequence[Expression], index: Index, is_reversed: bool
) -> Expression:
    if function == "logcumsumexp":
        return _running_log_sum(block, values[0], index, is_reversed)
    return block.running(function, values, index, is_reversed)


def _running_log_sum(block: Block, term: Expression, index: Index, is_reversed: bool) -> Expression:
    """A sum of exponentials relative to the largest term so far, which decays whenever that rises."""
    entry = free_indices([term, index])
    term = Load(block.define("term", entry, term), entry)
    peak = block.running("cummax", [build.call("stop_gradient", term)], index, is_reversed)
    before = neighbour(peak, index, 1 if is_reversed else -1, -math.inf)

    def relative(value: Expression) -> Expression:
        # Equal infinities have no difference. The branch is inside, so that the peak keeps its gradient.
        is_level = build.call("logical_and", build.call("equal", value, peak), is_infinite)
        return build.call("exp", build.where(is_level, 0, build.subtract(value, peak)))

    is_infinite = build.call("equal", build.call("abs", peak), math.inf)
    total = block.running("cumsum", [relative(term), relative(before)], index, is_reversed)
    return build.add(build.call("log", total), peak)
