"""Puts an entrywise definition, such as `swish(x) := x*sigmoid(x)`, in place of its use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.errors import Location
from tensorcalc.language.expressions import Call, Expression
from tensorcalc.language.syntax import Assignment, Definition
from tensorcalc.language.traversal import walk, written_size
from tensorcalc.limits import DEEPEST, LARGEST_FORMULA, MOST_EXPANDED
from tensorcalc.notation.operators import negated
from tensorcalc.notation.refusals import Excess, Refusal, counted
from tensorcalc.notation.scope import Formula, Scope
from tensorcalc.notation.tree import Node

_MOST_SHOWN = 3


def put_in_place(use: Node, arguments: Sequence[Expression], scope: Scope) -> Expression:
    name = use.word
    formula = scope.vocabulary.meanings[name]
    if formula is None:
        raise Refusal(
            f"The definition of `{name}` uses itself.", use, "For what repeats, write a `for` loop."
        )
    if not isinstance(formula, Formula):
        cause = f"`{name}` is a `def`, so it must be a whole statement."
        raise Refusal(cause, use, example_of_use(formula))
    if len(arguments) != len(formula.parameters):
        cause = f"`{name}` takes {counted(len(formula.parameters), 'argument')}, not {len(arguments)}."
        raise Refusal(cause, use, f"It is defined here:\n{formula.location.excerpt()}")
    done: dict[Expression, Expression] = dict(zip(formula.parameters, arguments, strict=True))
    for node in walk(formula.body):
        if isinstance(node, Call):
            parts = tuple([done.get(child, child) for child in node.arguments])
            done[node] = negated(parts[0]) if node.function == "negative" else Call(node.function, parts)
    result = done.get(formula.body, formula.body)
    _check_size(result, use, scope)
    scope.usage.formulas[formula.location] = None
    return result


def example_of_use(definition: Definition) -> str:
    call = f"{definition.name}({', '.join(definition.parameters)})"
    return f"Write it like `{', '.join(definition.results)} := {call}`."


def _check_size(expression: Expression, use: Node, scope: Scope) -> None:
    (size, depth), advice = written_size(expression), "Give a part of it a statement of its own."
    if depth > DEEPEST:
        raise Excess(f"Written out, this is nested more than {DEEPEST} deep.", use, advice)
    if size > LARGEST_FORMULA:
        raise Excess(f"Written out, this has more than {LARGEST_FORMULA:,} operations.", use, advice)
    scope.vocabulary.expanded += size
    if scope.vocabulary.expanded > MOST_EXPANDED:
        cause = f"Written out, the program's definitions have more than {MOST_EXPANDED:,} operations."
        raise Excess(cause, use, "Write what repeats as a `for` loop.")


def with_definitions_shown(statement: Assignment, definitions: tuple[Location, ...]) -> Assignment:
    """The statement, such that an error about the whole of it points at these too."""
    assert statement.location
    return replace(statement, location=replace(statement.location, definitions=definitions[:_MOST_SHOWN]))
