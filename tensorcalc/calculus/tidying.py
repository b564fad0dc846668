"""Brings a derived routine closer to what a person would write. Only `derive` uses it."""

from __future__ import annotations

from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.diagonals import on_its_diagonals
from tensorcalc.language.expressions import Call, Expression, Load, Reduce, Size, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.scans import with_recurrences
from tensorcalc.language.simplify import can_inline
from tensorcalc.language.statements import Define, Recurrence, Routine, Scatter, Statement
from tensorcalc.language.tables import with_early_reads
from tensorcalc.language.traversal import walk


def tidied(routine: Routine) -> Routine:
    """Also with diagonals as repeated indices, and tables updated under one name."""

    def in_body(old: Recurrence[Routine]) -> Recurrence[Routine]:
        body = with_early_reads(old.body, old.body.inputs[len(old.body.inputs) - old.carried :])
        return replace(old, body=tidied(body))

    sums: dict[Tensor, Define] = {}
    # A formula that an earlier statement has computed is read from there.
    named: dict[Expression, Load] = {}
    statements: list[Statement] = []
    for statement in with_recurrences(routine, in_body).statements:
        if isinstance(statement, Define | Scatter):
            statement = _with_means(statement, sums)
            statement = statement.map(lambda formula: rewrite(formula, _without_idle_guard))
            statement = statement.map(lambda formula: rewrite(formula, named.get))
        if isinstance(statement, Define) and isinstance(statement.body, Reduce):
            sums[statement.target] = statement
        elif isinstance(statement, Define) and _is_worth_its_name(statement):
            named.setdefault(statement.body, Load(statement.target, statement.indices))
        statements.append(on_its_diagonals(statement))
    return without_dead_statements(routine.with_statements(statements))


def _with_means(statement: Define | Scatter, sums: dict[Tensor, Define]) -> Define | Scatter:
    """A sum that is divided by its number of terms, where writing it in place repeats no work."""

    def rule(node: Expression) -> Expression | None:
        total = node.children[0] if build.is_call(node, "divide") else None
        if not (
            isinstance(total, Load) and total.tensor in sums and set(total.free) == set(statement.indices)
        ):
            return None
        own = sums[total.tensor].at(total.subscripts) if can_inline(total.tensor, total.subscripts) else None
        if not (isinstance(own, Reduce) and own.reduction == "sum") or any(
            i.is_ellipsis for i in own.indices
        ):
            return None
        count = build.reduce("sum", own.indices, build.constant(1, own.dtype))
        return Reduce("mean", own.indices, own.body) if node.children[1] is count else None

    return statement.map(lambda formula: rewrite(formula, rule))


def _without_idle_guard(node: Expression) -> Expression | None:
    """A length, and one over it, are finite and not zero wherever there are entries to compute."""
    if not build.is_call(node, "mul_no_nan"):
        return None
    value, factor = node.children
    if not (build.is_call(factor, "divide") and build.is_constant(factor.children[0], 1)):
        return None
    count = factor.children[1]
    is_count = all(
        [isinstance(each, Size) or build.is_call(each, "cast", "multiply") for each in walk(count)]
    )
    return build.call("divide", value, count) if is_count else None


def _is_worth_its_name(statement: Define) -> bool:
    operations = [each for each in walk(statement.body) if isinstance(each, Call) and each.function != "cast"]
    is_whole = set(statement.body.free) == set(statement.indices) and len(operations) > 1
    return is_whole and statement.body.dtype == statement.target.dtype and statement.body.dtype.kind in "fc"
