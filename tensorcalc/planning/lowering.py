"""Replaces what only the deriver needs with plain arithmetic."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tensorcalc.calculus.log_sums import shifted_terms, with_shifts_cancelled
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.diagonals import on_its_diagonals
from tensorcalc.language.expressions import (
    BOOLEAN,
    REAL,
    Call,
    Constant,
    Expression,
    Load,
    Reduce,
    Tensor,
    free_indices,
)
from tensorcalc.language.positions import is_padded
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, covers
from tensorcalc.language.statements import Define, Routine, Scatter
from tensorcalc.language.traversal import walk
from tensorcalc.planning.patterns import as_matrix_product

#: Higher powers lose too many digits by repeated multiplication.
_HIGHEST_MULTIPLIED_POWER = 8
_LOWEST = build.integer(-(2**63))


def lower_reductions(routine: Routine) -> Routine:
    """Remove `stop_gradient`, write `logsumexp` as a maximum and a sum, and make a call of `warn_if`."""
    block = Block.beside(routine)

    def rule(node: Expression) -> Expression | None:
        if build.is_call(node, "stop_gradient"):
            return node.arguments[0]
        if _is_guard(node):
            return node.children[1]
        if build.is_call(node, "variation"):
            return build.constant(0, node.dtype)
        if build.is_call(node, "warn_if"):
            doubt, value = node.arguments
            flag = build.reduce("any", doubt.free, build.cast(doubt, BOOLEAN))
            flags = block.define(
                "doubt",
                axis_indices([build.ONE] * 2),
                build.cast(flag, build.real_type(value.dtype) if value.dtype.kind in "fc" else REAL),
            )
            # The call gives 0. Reading that keeps it from being dropped.
            (zero,) = block.factors("a warning", [flags], ["warned"])
            return build.add(value, build.cast(Load(zero, (build.ZERO, build.ZERO)), value.dtype))
        if not (isinstance(node, Reduce) and node.reduction == "logsumexp"):
            return None
        shift, term = shifted_terms(node, block)
        return build.add(build.call("log", build.reduce("sum", node.indices, term)), shift)

    for statement in routine.statements:
        if any(map(_is_placeholder, statement.nodes)):
            statement = statement.map(lambda expression: rewrite(expression, rule))
        block.statements.append(statement)
    return with_shifts_cancelled(routine.with_statements(block.statements))


def _is_placeholder(node: Expression) -> bool:
    is_log_sum = isinstance(node, Reduce) and node.reduction == "logsumexp"
    return is_log_sum or _is_guard(node) or build.is_call(node, "stop_gradient", "variation", "warn_if")


def guarded(value: Expression, position: Expression) -> Expression:
    """The value, in a branch that is always taken: a zero in its cotangent then wins over NaN upstream."""
    return build.where(build.call("greater_equal", position, _LOWEST), value, build.constant(0, value.dtype))


def _is_guard(node: Expression) -> bool:
    condition = node.children[0] if build.is_call(node, "where") else node
    return (
        condition is not node
        and build.is_call(condition, "greater_equal")
        and condition.children[1] is _LOWEST
    )


def lower_scattered_maxima(routine: Routine) -> Routine:
    """Reduce the indices that a scattered maximum does not address by. Only the deriver needed them apart."""
    statements = []
    for statement in routine.statements:
        if isinstance(statement, Scatter) and statement.base and statement.combine in ("max", "min"):
            addressing = free_indices(statement.subscripts)
            others = [index for index in statement.indices if index not in addressing]
            body = build.reduce(statement.combine, others, statement.body)
            if addressing == statement.subscripts and covers(statement.target, addressing):
                body = build.call(statement.combine, Load(statement.base, addressing), body)
                statement = Define(statement.target, addressing, body)
            elif others:
                statement = replace(statement, indices=addressing, body=body)
        statements.append(statement)
    return routine.with_statements(statements)


def inline_scalings(routine: Routine) -> Routine:
    """Read `c*x[i]` where it is used. The factor then moves out of sums, and saves a pass over memory."""
    scalings: dict[Tensor, Define] = {}

    def rule(node: Expression) -> Expression | None:
        if not (isinstance(node, Load) and node.tensor in scalings):
            return None
        # The scaled tensor has the same shape, so it wraps and is checked alike. Only padding differs.
        return None if any(map(is_padded, node.subscripts)) else scalings[node.tensor].at(node.subscripts)

    statements = []
    for statement in routine.statements:
        if any([tensor in scalings for tensor in statement.reads]):
            statement = statement.map(lambda expression: rewrite(expression, rule))
        constants, _, factors = build.split_coefficient(statement.body)
        scaled = factors[0] if constants and len(factors) == 1 and statement.body.dtype.kind in "fc" else None
        is_whole = isinstance(scaled, Load) and scaled.tensor.shape == statement.target.shape
        if isinstance(statement, Define) and scaled and is_whole and scaled.children == statement.indices:
            scalings[statement.target] = statement
        statements.append(statement)
    return routine.with_statements(statements)


def without_broadcasts(routine: Routine) -> Routine:
    """Store `d[n,k] := f(n)` as a vector. A product that sums over k can then sum its other factor first."""
    block = Block.beside(routine)
    read = {load.tensor for each in routine.statements for load in each.loads if as_matrix_product(each)}
    for statement in routine.statements:
        body = statement.body
        is_wide = isinstance(statement, Define) and 0 < len(body.free) < len(statement.indices)
        if is_wide and statement.target in read and isinstance(body, Call):
            statement = statement.map(block.store)
        block.statements.append(statement)
    return routine.with_statements(block.statements)


def on_diagonals_alone(routine: Routine) -> Routine:
    return routine.with_statements(map(on_its_diagonals, routine.statements))


def lower_powers(routine: Routine) -> Routine:
    """Small constant powers become products and roots."""
    return routine.with_statements(
        each.map(lambda root: rewrite(_with_one_reciprocal(root), _multiplied_out))
        if any([build.is_call(n, "power") for n in each.nodes])
        else each
        for each in routine.statements
    )


def _as_reciprocal_power(node: Expression) -> tuple[Expression, Expression, int] | None:
    """The node as `factor*(1/base)^exponent`, for a real base and a whole exponent."""
    is_quotient = build.is_call(node, "divide")
    power = node.children[1] if is_quotient else node
    if not (build.is_call(power, "power") and power.dtype.kind == "f"):
        return None
    base, exponent = power.arguments
    value = exponent.value.real * (1 if is_quotient else -1) if isinstance(exponent, Constant) else 0
    factor = node.children[0] if is_quotient else build.constant(1, node.dtype)
    # With any other dividend, the power could overflow where the quotient does not.
    is_plain = isinstance(factor, Constant) and 2**-8 < abs(factor.value) < 2**8
    return (
        (factor, base, int(value))
        if is_plain and 0 < value <= _HIGHEST_MULTIPLIED_POWER and value % 1 == 0
        else None
    )


def _with_one_reciprocal(root: Expression) -> Expression:
    """`a/r^7 - b/r^4` takes one division, which is by far the slowest part of it."""
    bases = Counter([found[1] for node in walk(root) if (found := _as_reciprocal_power(node))])

    def rule(node: Expression) -> Expression | None:
        if not (found := _as_reciprocal_power(node)) or bases[found[1]] < 2:
            return None
        return build.multiply(found[0], _whole_power(build.call("divide", 1, found[1]), found[2]))

    return rewrite(root, rule) if any([count > 1 for count in bases.values()]) else root


def _multiplied_out(node: Expression) -> Expression | None:
    if not (build.is_call(node, "power") and isinstance(node.arguments[1], Constant)):
        return None
    base, exponent = node.arguments[0], node.arguments[1].value
    if isinstance(exponent, complex) or not abs(exponent) <= _HIGHEST_MULTIPLIED_POWER:
        return None
    whole, fraction = divmod(abs(exponent), 1)
    if fraction not in (0, 0.5):
        return None
    factors = [_whole_power(base, int(whole))] if whole else []
    power = build.multiply(*factors, *[build.call("sqrt", base)] * bool(fraction))
    return power if exponent > 0 else build.call("divide", 1, power)


def _whole_power(base: Expression, exponent: int) -> Expression:
    if exponent == 1:
        return base
    half = _whole_power(base, exponent // 2)
    square = build.multiply(half, half) if base.dtype.kind == "c" else build.call("abs2", half)
    return build.multiply(square, base) if exponent % 2 else square
