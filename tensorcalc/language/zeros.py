"""Drops the work on values that are zero by construction, whatever the inputs hold."""

from __future__ import annotations

from collections.abc import Collection

from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.positions import padding
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Define, Routine, Scatter, Statement


def without_zeros(routine: Routine, known: Collection[Tensor]) -> Routine:
    """`routine` without products that have a factor from the `known` tensors, which hold only zeros."""
    zeros = set(known)

    def rule(node: Expression) -> Expression | None:
        if isinstance(node, Load):
            vanishes = node.tensor in zeros and not padding(node.subscripts)
        else:
            factors = node.children if build.is_call(node, "multiply") else ()
            factors = node.children[:1] if build.is_call(node, "divide") else factors
            vanishes = any([build.is_constant(factor, 0) for factor in factors])
        return build.constant(0, node.dtype) if vanishes else None

    statements: list[Statement] = []
    for statement in routine.statements:
        if statement.target in zeros:
            statement = statement.map(lambda body: build.constant(0, body.dtype))
        elif not zeros.isdisjoint(statement.reads):
            statement = _unless_idle(statement.map(lambda expression: rewrite(expression, rule)), zeros)
            if isinstance(statement, Define) and build.is_constant(statement.body, 0):
                zeros.add(statement.target)
        statements.append(statement)
    return without_dead_statements(routine.with_statements(statements))


def _unless_idle(statement: Statement, zeros: Collection[Tensor]) -> Statement:
    """A scatter that adds zeros is its base."""
    if not (isinstance(statement, Scatter) and build.is_constant(statement.body, 0)):
        return statement
    entry, base = axis_indices(statement.target.shape), statement.base
    if statement.combine in ("sum", "set") and (base is None or base in zeros):
        return Define(statement.target, entry, statement.body)
    return (
        Define(statement.target, entry, Load(base, entry))
        if base and statement.combine == "sum"
        else statement
    )


def without_variations(routine: Routine) -> Routine:
    """For a routine that will not be differentiated again, where a `variation` is no more than zero."""
    known = [each.target for each in routine.statements if build.is_call(each.body, "variation")]
    return without_zeros(routine, known) if known else routine
