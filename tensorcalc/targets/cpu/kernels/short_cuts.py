"""Faster forms of a kernel that are wrong for NaN or infinity. A `Redo` follows, in case there was any."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorcalc.language import build
from tensorcalc.language.expressions import Load, Reduce
from tensorcalc.language.statements import Define, Scatter, Statement, axis_indices, size, volume
from tensorcalc.planning.inversion import as_correlation
from tensorcalc.planning.plan import Pointwise, Redo, Step, all_finite
from tensorcalc.targets.cpu.kernels.across_tile import is_affine
from tensorcalc.targets.cpu.kernels.nest import output_of
from tensorcalc.targets.cpu.support import is_worth_compiling


def without_shifted_scatter(step: Step) -> Sequence[Step]:
    statement = step.statements[0] if isinstance(step, Pointwise) else None
    if (
        isinstance(statement, Scatter)
        and is_worth_compiling(statement)
        and (found := as_correlation(statement))
    ):
        return Pointwise((found[0],)), Redo(statement, all_finite(found[1]))
    return (step,)


def redo_for_nan(statement: Statement) -> Redo | None:
    """For a maximum or minimum of a sum of much reused tensors, whose kernel may then assume no NaN.

    Passing NaN on doubles the cost of such a loop, and a glance at the tensors shows if there can be any.
    """
    output = output_of(statement)
    if (
        not isinstance(statement, Define)
        or output.combine not in ("max", "min")
        or output.term.dtype.kind != "f"
    ):
        return None
    if (
        not build.is_call(output.term, "add")
        or sum([isinstance(node, Reduce) for node in statement.nodes]) > 1
    ):
        return None
    least, greatest = [], []
    for term in output.term.arguments:
        sign, load = (-1, term.children[0]) if build.is_call(term, "negative") else (1, term)
        if not (
            isinstance(load, Load) and is_affine(load) and 32 * size(load.tensor) <= volume(output.indices)
        ):
            return None
        entry = axis_indices(load.tensor.shape)
        ends = [
            build.multiply(sign, build.reduce(each, entry, Load(load.tensor, entry)))
            for each in ("min", "max")
        ]
        least.append(ends[::sign][0])
        greatest.append(ends[::sign][1])
    # A term is NaN only if a tensor holds one, or if infinities of both signs meet.
    low, high = build.add(*least), build.add(*greatest)
    one_sided = build.call(
        "logical_or", build.call("greater", low, -math.inf), build.call("less", high, math.inf)
    )
    return Redo(statement, build.conjunction([build.call("less_equal", low, high), one_sided]))
