"""The warning for a statement that has a likelier meaning, with a rewrite for each of the two."""

from __future__ import annotations

from dataclasses import replace

from tensorcalc.language.expressions import Expression
from tensorcalc.language.syntax import Assignment
from tensorcalc.notation import suspicions
from tensorcalc.notation.ambiguity import sum_inside, term_inside_a_sum
from tensorcalc.notation.formatting import format_expression, format_statement
from tensorcalc.notation.readings import reduced_outside
from tensorcalc.notation.refusals import Offer, Refusal, Span, brief
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Statement


def suspicion(statement: Assignment, written: Expression, tree: Statement, text: Text) -> Refusal | None:
    """`written` is the right side, before `@tensor` has placed its sums."""
    tag, where = tree.tag.word if tree.tag else "", Span(tree.pipeline.start, tree.pipeline.stop)
    if index := suspicions.hidden_from_finaliser(statement):
        cause = (
            f"`_` is one entry of {statement.target}, and is the same for each value of this {index.name}."
        )
        advice = "Reduce over the entries in a second statement, or give the reduction's index another name."
        return Refusal(cause, where, advice)
    if tag == "@tullio" and (what := suspicions.counted_from_one(statement)):
        if julia := _in_julia(text.at(tree)):
            cause = f"This statement has {what}, which Julia reads differently: positions count from 0 here."
            if what == "`%`":
                cause = "This statement has `%`, which rounds down here, and towards zero in Julia."
            offers = [Offer(julia, "what Julia computes"), _as_it_is(reduced_outside(statement))]
            return Refusal(cause, where, "`from_julia` translates a statement exactly.", offers)
    elif tag == "@tensor" and suspicions.has_integer_labels(statement):
        cause = "The whole numbers in these subscripts are positions here, and labels in Julia."
        offers = [Offer(julia, "with labels, as in Julia")] if (julia := _in_julia(text.at(tree))) else []
        offers.append(Offer(format_statement(statement), "with positions, which is what this computes"))
        return Refusal(cause, where, offers=offers)
    elif tag == "@tensor" and (found := suspicions.unpaired(statement, written)):
        how_often = "only once" if found[1] == 1 else "more than twice"
        cause = f"A term has the summed index {found[0].name} {how_often}, and the convention sums pairs."
        advice = "Look for a typing mistake. If two sums are meant, give them different letters."
        return Refusal(cause, where, advice, [_as_it_is(statement)])
    elif not (tag or tree.prefix) and suspicions.needs_its_prefix(statement):
        return _one_sum_round_all(statement, where)
    return None


def _as_it_is(statement: Assignment) -> Offer:
    return Offer(format_statement(statement), "what this computes")


def _one_sum_round_all(statement: Assignment, where: Span) -> Refusal:
    body = sum_inside(statement.body, statement.reduced, contracts=False)
    if index := suspicions.cut_range(statement):
        cause = f"All terms share one range of {index.name}, which a shift in one of them cuts."
        comment = "each term over its own range"
    elif (doubt := term_inside_a_sum(statement)) and doubt.term is not None:
        term = brief(format_expression(doubt.parent.children[doubt.term]))
        cause = f"`{term}` counts once for each value of {doubt.index.name}, whose sum goes round everything."
        comment = "each term is summed over its own indices"
    else:
        cause, comment = "One sum goes round this whole quotient.", "the quotient of two sums"
        body = sum_inside(statement.body, statement.reduced)
    apart = Offer(format_statement(replace(statement, body=body, reduced=())), comment)
    return Refusal(cause, where, offers=[apart, _as_it_is(statement)])


def _in_julia(statement: str) -> str | None:
    """Its translation. One that Julia would not take was not pasted from there."""
    from tensorcalc.notation.parsing import julia_as_plain_text  # which imports this module

    return julia_as_plain_text(statement)
