"""Replaces what only the deriver needs with plain arithmetic."""

from __future__ import annotations

import math

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Constant, Expression, Index, Load, Reduce, free_indices
from tensorcalc.language.positions import linear
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.statements import Block, Define, Routine, Scatter
from tensorcalc.language.traversal import walk

#: Higher powers lose too many digits by repeated multiplication.
_HIGHEST_MULTIPLIED_POWER = 8


def lower_reductions(routine: Routine) -> Routine:
    """Remove `stop_gradient`, and write `logsumexp` as a maximum and a sum."""
    block = Block.beside(routine)

    def rule(node: Expression) -> Expression | None:
        if build.is_call(node, "stop_gradient"):
            return node.arguments[0]
        if not (isinstance(node, Reduce) and node.reduction == "logsumexp"):
            return None
        peak = block.store(build.reduce("max", node.indices, node.body), "peak")
        shift = block.store(
            build.where(build.call("less", build.call("abs", peak), math.inf), peak, 0), "shift"
        )
        total = build.reduce("sum", node.indices, build.call("exp", build.subtract(node.body, shift)))
        return build.add(build.call("log", total), shift)

    for statement in routine.statements:
        lowered = statement.map(lambda expression: rewrite(expression, rule))
        block.statements.append(lowered)
    return routine.with_statements(block.statements)


def lower_rotations(routine: Routine) -> Routine:
    """`y[mod(i+c)] += x[i]` as `y[i] += x[mod(i-c)]`, which can be fused with its neighbours."""
    return routine.with_statements(
        [(isinstance(each, Scatter) and _as_gather(each)) or each for each in routine.statements]
    )


def _as_gather(statement: Scatter) -> Define | None:
    shifts: dict[Expression, int] = {}
    for subscript, length in zip(statement.subscripts, statement.target.shape, strict=True):
        form = linear(
            subscript.position if isinstance(subscript, Boundary) and subscript.kind == "mod" else subscript
        )
        index = next(iter(form.terms), None)
        if not (isinstance(index, Index) and form.terms == {index: 1} and index.extent is length):
            return None
        shifts[index] = form.offset
    if statement.combine != "sum" or not len(shifts) == len(statement.subscripts) == len(statement.indices):
        return None

    def is_moved(subscript: Expression, length: Expression) -> bool:
        return isinstance(subscript, Index) and bool(shifts.get(subscript)) and subscript.extent is length

    def rule(node: Expression) -> Expression | None:
        if not isinstance(node, Load):
            return None
        subscripts = [
            Boundary("mod", build.add(each, -shifts[each])) if is_moved(each, length) else each
            for each, length in zip(node.subscripts, node.tensor.shape, strict=True)
        ]
        return Load(node.tensor, tuple(subscripts))

    # A shifted index may stand only as a whole subscript, over a whole axis.
    for node in walk(statement.body):
        lengths = node.tensor.shape if isinstance(node, Load) else [node] * len(node.children)
        hides = isinstance(node, Reduce) and any(shifts.get(index) for index in node.indices)
        if hides or any(
            shifts.get(child) and not is_moved(child, n)
            for child, n in zip(node.children, lengths, strict=True)
        ):
            return None
    if shifts.get(statement.body):
        return None
    indices = free_indices(shifts)
    before = [Load(statement.base, indices)] if statement.base else []
    return Define(statement.target, indices, build.add(*before, rewrite(statement.body, rule)))


def lower_powers(node: Expression) -> Expression | None:
    """A rule for `rewrite`: small constant powers become products and roots."""
    if not (build.is_call(node, "power") and isinstance(node.arguments[1], Constant)):
        return None
    base, exponent = node.arguments[0], node.arguments[1].value
    if isinstance(exponent, complex) or not abs(exponent) <= _HIGHEST_MULTIPLIED_POWER:
        return None
    if abs(exponent) == 0.5:
        power = build.call("sqrt", base)
    elif exponent == int(exponent):
        power = _whole_power(base, abs(int(exponent)))
    else:
        return None
    return power if exponent > 0 else build.call("divide", 1, power)


def _whole_power(base: Expression, exponent: int) -> Expression:
    if exponent == 1:
        return base
    half = _whole_power(base, exponent // 2)
    square = build.multiply(half, half) if base.dtype.kind == "c" else build.call("abs2", half)
    return build.multiply(square, base) if exponent % 2 else square
