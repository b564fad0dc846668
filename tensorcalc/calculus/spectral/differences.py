"""Divided differences of a function of the values, accurate at any gap, as tables and as rules.

The rules are written as those of language/matrix_rules.py are. `x` and `y` are two sets of points. At the
first, the function has the values `F` and the derivatives `F1` and `F2`. The rounding errors of `F` and `F1`
are those of numbers as large as `M` and `M1`. At the second, the same tables begin with `G` and `L`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorcalc.calculus.chain_rule import Cotangent, active_nodes, cotangents_of_loads, partial_derivatives
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, DType, Expression, Index, Load, Tensor
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.vector_rules import is_negligible, is_significant

TABLES = ("F", "F1", "F2", "M", "M1")
SECOND_SET = dict(zip(("x", *TABLES), ("y", "G", "G1", "G2", "L", "L1"), strict=True))


class Weight(NamedTuple):
    """A part of the function at `position`: `formula` summed over `summed`, for each value of `indices`."""

    formula: Expression
    #: What stands for the value in it.
    value: Load
    position: Expression
    indices: Sequence[Index]
    summed: Sequence[Index]


def tabulated(
    block: Block, weights: Sequence[Weight], points: Load, names: Sequence[str] = TABLES
) -> dict[str, Tensor]:
    """The tables at `points`, whose subscripts are their axes. Where no weight lies, the function is 0."""
    *outer, last = points.free
    dtype = np.result_type(points.dtype, *[each.formula.dtype for each in weights])
    tables: dict[str, Tensor] = {}
    for weight in weights:
        value = Load(points.tensor, (*outer, weight.position))
        for name, formula in zip(names, _formulas(weight, dtype), strict=False):
            body = rewrite(formula, {weight.value: value}.get)  # type: ignore[arg-type]
            body = build.reduce(
                "sum", weight.summed, build.cast(body, build.real_type(dtype) if "M" in name else dtype)
            )
            if weight.position in weight.indices[:1] and weight.indices[0].extent is last.extent:
                entry = (*outer, weight.indices[0])
                tables[name] = block.define(
                    name, entry, build.add(*[Load(tables[name], entry)] if name in tables else [], body)
                )
            else:
                base = tables.get(name, points.tensor.shape)
                tables[name] = block.scatter(name, base, value.subscripts, (*outer, *weight.indices), body)
    return {"x": points.tensor, **tables}


def _formulas(weight: Weight, dtype: DType) -> list[Expression]:
    slope = _derivative(weight.formula, weight.value)
    errors = [_rounding(each, weight.value, dtype) for each in (weight.formula, slope)]
    return [weight.formula, slope, _derivative(slope, weight.value), *errors]


def _derivative(formula: Expression, value: Load) -> Expression:
    def part(unit: complex) -> Expression:
        seed = Cotangent(build.constant(unit, formula.dtype))
        found = cotangents_of_loads(formula, seed, {value.tensor}).get(value)
        return build.cast(build.call("real", found.value) if found else build.ZERO, formula.dtype)

    return build.add(part(1), build.multiply(1j, part(1j))) if formula.dtype.kind == "c" else part(1)


def _rounding(formula: Expression, value: Load, dtype: DType) -> Expression:
    """A bound on the rounding error: each step's own, times how much the result changes with it."""
    varying, bounds = active_nodes(formula, {value.tensor}), dict[Expression, Expression]()
    for node in varying:
        coarseness = float(np.finfo(node.dtype).eps / np.finfo(dtype).eps) if node.dtype.kind in "fc" else 1
        slopes = partial_derivatives(node, varying.__contains__) if isinstance(node, Call) else []
        carried = [build.call("mul_no_nan", build.call("abs", slope), bounds[each]) for each, slope in slopes]
        bounds[node] = build.add(build.multiply(max(coarseness, 1), build.call("abs", node)), *carried)
    return build.call("stop_gradient", bounds.get(formula) or build.call("abs", formula))


# The quotient of differences loses digits as the points meet, and Hermite's formula from the derivatives at
# both loses them as they part. That one is taken where it explains both the values and the first derivatives
# to within their rounding, so the function sets its own scale. Where tied points disagree, there is no slope.
SLOPES = f"""
gap[@,k,l] := x[@,k] - y[@,l]
rise[@,k,l] := F[@,k] - G[@,l]
smooth[@,k,l] := (F1[@,k] + G1[@,l])/2 - gap[@,k,l]*(F2[@,k] - G2[@,l])/12
misfit[@,k,l] := stop_gradient(abs(smooth[@,k,l]*gap[@,k,l] - rise[@,k,l])
    + abs(gap[@,k,l]*(F1[@,k] - G1[@,l] - gap[@,k,l]*(F2[@,k] + G2[@,l])/2))/64)
is_near[@,k,l] := (M[@,k] + L[@,l] + misfit[@,k,l]/16 == M[@,k] + L[@,l]) & (M[@,k] + L[@,l] < inf)
scale[@] := max[k](abs(stop_gradient(y[@,k])))
height[@] := max[k](stop_gradient(abs(G[@,k]) + scale[@]*abs(G1[@,k])))
is_tied[@,k,l] := {is_negligible("abs(gap[@,k,l])", "scale[@]")}
is_step[@,k,l] := is_tied[@,k,l] & ~(abs(rise[@,k,l]) < 2*abs(gap[@,k,l])*(abs(F1[@,k]) + abs(G1[@,l])))
is_doubtful := any[@,k,l](is_tied[@,k,l] & (~isfinite(F1[@,k]) & isfinite(F[@,k]) | {
    is_significant("(abs(rise[@,k,l]) + scale[@]*abs(F1[@,k] - G1[@,l]))", "height[@]")
}))
D[@,k,l] := where(
    is_near[@,k,l], smooth[@,k,l], where(is_step[@,k,l], 0, rise[@,k,l]/where(gap[@,k,l] == 0, 1, gap[@,k,l]))
)
is_steep[@,k,l] := {is_significant("abs(rise[@,k,l])", "height[@]")}
    & (abs(rise[@,k,l]) > 2*abs(gap[@,k,l])*(abs(F1[@,k]) + abs(G1[@,l])))
spoils_slope := any[@,k,l](is_steep[@,k,l] & (1 + (gap[@,k,l]/scale[@])^2 == 1))
spoils_curvature := any[@,k,l](is_steep[@,k,l] & (1 + (gap[@,k,l]/scale[@])^4 == 1))
return D, is_doubtful, spoils_slope, spoils_curvature
"""

# `A` holds the slopes between x and y, and `B` those within y. Each pair of three points gives a quotient,
# and the widest weighs most. Where the points meet, half the second derivative takes over.
CURVATURES = """
spread[@,k,m,l] := stop_gradient(abs(x[@,k] - y[@,m]) + abs(y[@,m] - y[@,l]) + abs(y[@,l] - x[@,k]))
unit[@,k,m,l] := 1/where(spread[@,k,m,l] == 0, 1, spread[@,k,m,l])
a[@,k,m,l] := (x[@,k] - y[@,m])*unit[@,k,m,l]
b[@,k,m,l] := (y[@,m] - y[@,l])*unit[@,k,m,l]
c[@,k,m,l] := (x[@,k] - y[@,l])*unit[@,k,m,l]
quotient[@,k,m,l] := (
    a[@,k,m,l]*(A[@,k,l] - B[@,m,l]) + b[@,k,m,l]*(A[@,k,m] - A[@,k,l]) + c[@,k,m,l]*(A[@,k,m] - B[@,m,l])
)*(unit[@,k,m,l]/where(spread[@,k,m,l] == 0, 1, a[@,k,m,l]^2 + b[@,k,m,l]^2 + c[@,k,m,l]^2))
smooth[@,k,m,l] := (F2[@,k] + G2[@,m] + G2[@,l])/6
noise[@,k,m,l] := M1[@,k] + L1[@,m] + L1[@,l]
misfit[@,k,m,l] := stop_gradient(abs(smooth[@,k,m,l] - quotient[@,k,m,l])*spread[@,k,m,l])
C[@,k,m,l] := where(
    (noise[@,k,m,l] + misfit[@,k,m,l]/32 == noise[@,k,m,l]) & (noise[@,k,m,l] < inf),
    smooth[@,k,m,l], quotient[@,k,m,l]
)
"""


def mirrored(is_odd: bool) -> str:
    """The tables at the singular values, at their negatives, and at 0. The second set has them at `y`.

    The last point is for the vectors that a matrix lacks if it is not square. They weigh nothing, but they
    continue the function of the smallest value if that is smooth through 0.
    """
    signs = ("-", "", "-", "", "") if is_odd else ("", "-", "", "", "")
    smooth = "(G[@,-1] == 0) & isfinite(G1[@,-1]) & isfinite(G2[@,-1])" + " & (G1[@,-1] == 0)" * (not is_odd)
    lines = [
        f"goes_on[@] := (size(A,-2) == size(A,-1)) | {smooth}",
        "x[@,m] := concat(x[@,k], -x[@,l], y[@,-1])",
    ]
    for name, sign in zip(TABLES, signs, strict=True):
        last = f"where(goes_on[@], {SECOND_SET[name]}[@,-1], 0)"
        lines.append(f"{name}[@,m] := concat({name}[@,k], {sign}{name}[@,l], {last})")
    return "\n".join([*lines, f"return x, {', '.join(TABLES)}"])
