"""`logsumexp` as a shift and a sum, which its value and its derivative share."""

from __future__ import annotations

import math

from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Reduce
from tensorcalc.language.statements import Block


def shifted_terms(node: Reduce, block: Block, is_derived: bool = False) -> tuple[Expression, Expression]:
    """A shift that keeps the exponentials in range, and the exponential of a term after it."""
    peak = block.store(build.reduce("max", node.indices, node.body), "peak")
    finite = build.where(build.call("less", build.call("abs", peak), math.inf), peak, 0)
    shift = block.store(build.call("stop_gradient", finite) if is_derived else finite, "shift")
    return shift, build.call("exp", build.subtract(node.body, shift))
