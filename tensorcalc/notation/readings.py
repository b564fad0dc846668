"""The refusal of a sum with two readings: the user's statement, rewritten each way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.language.build import is_call
from tensorcalc.language.expressions import Expression, Index, Reduce, free_indices
from tensorcalc.language.syntax import Assignment, Axis
from tensorcalc.language.traversal import loads
from tensorcalc.notation.ambiguity import (
    Doubt,
    colliding,
    find_doubts,
    function_of,
    holds_contractions,
    sum_inside,
)
from tensorcalc.notation.formatting import format_expression, format_statement, format_unmarked, index_names
from tensorcalc.notation.operators import joined
from tensorcalc.notation.refusals import LONGEST_OFFER, Offer, Refusal, Span, Spanned, brief, listing
from tensorcalc.notation.scope import Scope
from tensorcalc.notation.words import COMPARISONS, unused_name

_MOST_MIXED = 3
_PLACES = {
    "power": "the power",
    "divide": "the divisor",
    "floor_divide": "the `//`",
    "remainder": "the `%`",
    "logical_and": "the `&`",
    "logical_or": "the `|`",
    "logical_not": "the `~`",
    **dict.fromkeys(COMPARISONS.values(), "the comparison"),
}


def two_readings(statement: Assignment, doubts: Sequence[Doubt], scope: Scope, whole: Spanned) -> Refusal:
    first = doubts[0]
    where: Spanned = scope.usage.nodes.get(first.parent, whole)
    alike = [doubt.index for doubt in doubts if (doubt.parent, doubt.term) == (first.parent, first.term)]
    if first.term is not None:
        written = scope.usage.nodes.get(first.parent)
        if written and written.kind == "sum":
            where = written.children[first.term]
            term = scope.text.quote(where)
        else:
            term = f"`{brief(format_expression(first.parent.children[first.term]))}`, from a definition,"
        cause = f"It is unclear whether {term} counts once, or once for each value of {_names(alike)}."
    elif statement.reduction == "sum":
        cause = f"It is unclear whether the sum over {_names(alike)} goes outside or inside {_place(first)}."
    else:
        cause = (
            f"It is unclear whether the {statement.reduction} runs over {_names(alike)}, "
            f"or there is a sum over {_names(alike)} inside {_place(first)}."
        )
    offers = [Offer(format_statement(reduced_outside(statement)), _outside_comment(statement, doubts))]
    implied = [doubt for doubt in doubts if doubt.index in statement.reduced]
    advice = ""
    if len(implied) < len(doubts):
        offers += _scattered_apart(statement)
        advice = "To count a term once for each entry, add it to the result in a second statement."
    else:
        offers += _summed_inside(statement, implied)
        if len(offers[0].statement) > LONGEST_OFFER:
            advice = "Write the sum where you mean it, as `sum[j](…)`, or begin with `(+)` to sum everything."
        elif first.term is not None and len(doubts) == 1:
            name = first.index.name
            # An index that is written once contracts nothing, so it may be a step's number.
            if len(scope.usage.indices.get(name, ())) == 1:
                advice = f"If {name} is a number that you pass in, write `${name}` instead."
    return Refusal(cause, Span(where.start, where.stop), advice, offers)


def _names(indices: Sequence[Index]) -> str:
    return listing(["`...`" if index.is_ellipsis else index.name for index in indices])


def _place(doubt: Doubt) -> str:
    parent = doubt.parent
    name = parent.reduction if isinstance(parent, Reduce) else function_of(parent)
    return _PLACES.get(name, f"`{name}`")


def _outside_comment(statement: Assignment, doubts: Sequence[Doubt]) -> str:
    if doubts[0].term is not None:
        return f"every term counts for each {_names([doubt.index for doubt in doubts])}"
    return f"the {statement.reduction} comes last, over the whole right side"


def reduced_outside(statement: Assignment) -> Assignment:
    """The same meaning, with the implied indices reduced in so many words."""
    if not statement.reduced:
        return statement
    body = Reduce(statement.reduction, statement.reduced, statement.body)
    return _without_idle_prefix(replace(statement, body=body, reduced=()))


def _without_idle_prefix(statement: Assignment) -> Assignment:
    needed = statement.reduced or statement.scattered or statement.operator == "^="
    return statement if needed else replace(statement, reduction="sum")


def _moved_inside(statement: Assignment, indices: Sequence[Index], contracts: bool) -> Assignment:
    moved, body = set(indices), sum_inside(statement.body, indices, contracts)
    rest = tuple([index for index in statement.reduced if index not in moved])
    return _without_idle_prefix(replace(statement, body=body, reduced=rest))


def _summed_inside(statement: Assignment, doubts: Sequence[Doubt]) -> list[Offer]:
    indices, offers = [doubt.index for doubt in doubts], []
    if are_terms := all(doubt.term is not None for doubt in doubts):
        comment = f"only the terms with {_names(indices)} are summed"
        comment = comment if len(indices) == 1 else "each term is summed over its own indices"
        offers.append(Offer(format_statement(_moved_inside(statement, indices, contracts=False)), comment))
    inside = format_statement(_moved_inside(statement, indices, contracts=True))
    if not are_terms:
        offers.append(Offer(inside, f"the sum over {_names(indices)} comes first"))
    elif inside != offers[0].statement:  # `log(L[i,i]) - c` has a third reading, with a trace
        offers.append(Offer(inside, "each contraction is summed where it stands"))
    if len(indices) == 1 and statement.reduction == "sum":
        # The tag moves the other indices too, so it is offered only where that changes nothing.
        others = [index for index in statement.reduced if index is not indices[0]]
        if not holds_contractions(statement.body, others):
            offers.append(Offer(f"@tensor {format_unmarked(statement)}", "the same as the line above"))
    elif 1 < len(indices) <= _MOST_MIXED:
        for index in indices:
            mixed = reduced_outside(_moved_inside(statement, [index], contracts=not are_terms))
            offers.append(Offer(format_statement(mixed), f"only the sum over {_names([index])} is inside"))
    return offers


def _scattered_apart(statement: Assignment) -> list[Offer]:
    """Scatter the terms that have the scattered indices, then add the others once to every entry."""
    body, scattered = statement.body, set(colliding(statement))
    if not is_call(body, "add") or statement.operator not in (":=", "+=", "-="):
        return []
    varying = [term for term in body.arguments if scattered.intersection(term.free)]
    steady = [term for term in body.arguments if not scattered.intersection(term.free)]
    # A second statement would read what the first has written.
    if not steady or any(load.tensor.name == statement.target for load in loads(*steady)):
        return []
    taken = index_names(statement)
    axes = []
    for axis in statement.axes:
        if scattered.intersection(axis.subscript.free):
            taken.add(name := unused_name("p", taken))
            axis = Axis(Index(name))
        axes.append(Axis(axis.subscript))
    first = _with_terms(statement, varying)
    second = replace(statement, axes=tuple(axes), operator="-=" if statement.operator == "-=" else "+=")
    second = _with_terms(second, steady)
    if (
        find_doubts(first)
        or second.scattered
        or not set(second.body.free) <= set(free_indices(second.subscripts))
    ):
        return []
    return [Offer(f"{format_statement(first)}; {format_statement(second)}", "the other terms count once")]


def _with_terms(statement: Assignment, terms: Sequence[Expression]) -> Assignment:
    body = joined("add", terms)
    body = sum_inside(body, [index for index in statement.reduced if index in body.free], contracts=False)
    bare = replace(statement, body=body, reduced=(), clauses=())
    names = index_names(bare)
    return replace(
        bare, clauses=tuple([clause for clause in statement.clauses if clause.index.name in names])
    )
