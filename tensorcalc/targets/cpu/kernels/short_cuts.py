"""Faster forms of a kernel that are wrong for NaN or infinity. A `Redo` follows, in case there was any."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.expressions import Constant, Index, Load, Reduce
from tensorcalc.language.masks import margins
from tensorcalc.language.shapes import axis_indices, size, volume
from tensorcalc.language.statements import Define, Scatter, Statement
from tensorcalc.language.traversal import walk
from tensorcalc.planning.inversion import as_correlation
from tensorcalc.planning.plan import Pointwise, Redo, Step, all_finite
from tensorcalc.targets.cpu.kernels.across_tile import is_affine
from tensorcalc.targets.cpu.kernels.nest import output_of
from tensorcalc.targets.cpu.support import is_worth_compiling

#: Functions that are finite at finite arguments, short of overflow.
_TAME = (
    "add",
    "negative",
    "multiply",
    "abs",
    "abs2",
    "floor",
    "ceil",
    "round",
    "trunc",
    "sin",
    "cos",
    "tanh",
    "cast",
)


def without_shifted_scatter(step: Step) -> Sequence[Step]:
    statement = step.statements[0] if isinstance(step, Pointwise) else None
    if (
        isinstance(statement, Scatter)
        and is_worth_compiling(statement)
        and (found := as_correlation(statement))
    ):
        return Pointwise((found[0],)), Redo(statement, all_finite(found[1]))
    return (step,)


def with_mask_outside(statement: Statement) -> tuple[Define, Redo] | None:
    """A sum of `where(mask, f, 0)*g` as one of `where(mask, f*g, 0)`, whose loop can be narrowed.

    They are equal if `g` is finite. A glance at small tensors shows that, if it is made of them tamely.
    """
    output = output_of(statement)
    if not (isinstance(statement, Define) and output.combine == "sum" and statement.body.dtype.kind == "f"):
        return None
    body, factors = statement.body, output.term.children if build.is_call(output.term, "multiply") else ()
    masked = next(
        (each for each in factors if build.is_call(each, "where") and build.is_constant(each.children[2], 0)),
        None,
    )
    if not (
        masked and isinstance(body, Reduce) and body.body is output.term and margins(masked.children[0])[0]
    ):
        return None
    others = list(factors)
    others.remove(masked)
    conditions = []
    for node in walk(*others):
        divides = build.is_call(node, "divide", "remainder")
        if isinstance(node, Load) and 32 * size(node.tensor) <= volume(output.indices) and is_affine(node):
            conditions += [all_finite(node.tensor)] if node.dtype.kind in "fc" else []
        elif divides and isinstance(divisor := node.children[1], Constant | Load):
            conditions.append(build.reduce("all", divisor.free, build.call("not_equal", divisor, 0)))
        elif not (
            isinstance(node, Index)
            or build.is_call(node, *_TAME)
            or (isinstance(node, Constant) and abs(node.value) < math.inf)
        ):
            return None
    mask, chosen, zero = masked.children
    total = build.reduce("sum", body.indices, build.where(mask, build.multiply(chosen, *others), zero))
    return replace(statement, body=total), Redo(statement, build.conjunction(dict.fromkeys(conditions)))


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
