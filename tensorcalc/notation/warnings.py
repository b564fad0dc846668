"""The warning for a statement that has a likelier meaning, with a rewrite for each of the two."""

from __future__ import annotations

from dataclasses import replace

from tensorcalc.language.expressions import Expression
from tensorcalc.language.syntax import Assignment
from tensorcalc.notation import suspicions
from tensorcalc.notation.ambiguity import sum_inside
from tensorcalc.notation.formatting import format_statement
from tensorcalc.notation.readings import reduced_outside
from tensorcalc.notation.refusals import Offer, Refusal, Span
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Statement


def suspicion(statement: Assignment, written: Expression, tree: Statement, text: Text) -> Refusal | None:
    """`written` is the right side, before `@tensor` has placed its sums."""
    tag, where = tree.tag.word if tree.tag else "", Span(tree.pipeline.start, tree.pipeline.stop)
    if tag == "@tullio" and (what := suspicions.counted_from_one(statement)):
        if julia := _in_julia(text.at(tree)):
            cause = f"This statement has {what}, which Julia reads differently: positions count from 0 here."
            cause = (
                "This statement has `%`, which rounds down here, and towards zero in Julia."
                if what == "`%`"
                else cause
            )
            offers = [
                Offer(julia, "what Julia computes"),
                Offer(format_statement(reduced_outside(statement)), "what this computes"),
            ]
            return Refusal(cause, where, "`from_julia` translates a statement exactly.", offers)
    elif tag == "@tensor" and suspicions.has_integer_labels(statement):
        offers = [Offer(julia, "with labels, as in Julia") for julia in [_in_julia(text.at(tree))] if julia]
        offers.append(Offer(format_statement(statement), "with positions, which is what this computes"))
        return Refusal(
            "The whole numbers in these subscripts are positions here, and labels in Julia.",
            where,
            "",
            offers,
        )
    elif tag == "@tensor" and (found := suspicions.unpaired(statement, written)):
        how_often = "only once" if found[1] == 1 else "more than twice"
        cause = f"A term has the summed index {found[0].name} {how_often}, and the convention sums pairs."
        advice = "Look for a typing mistake. If two sums are meant, give them different letters."
        return Refusal(cause, where, advice, [Offer(format_statement(statement), "what this computes")])
    elif not (tag or tree.prefix) and suspicions.needs_its_prefix(statement):
        index = suspicions.cut_range(statement)
        cause = "One sum goes round this whole quotient."
        cause = (
            f"All terms share one range of {index.name}, which a shift in one of them cuts."
            if index
            else cause
        )
        apart = replace(statement, body=sum_inside(statement.body, statement.reduced), reduced=())
        comment = "each term over its own range" if index else "the quotient of two sums"
        return Refusal(
            cause,
            where,
            "",
            [
                Offer(format_statement(apart), comment),
                Offer(format_statement(statement), "what this computes"),
            ],
        )
    return None


def _in_julia(statement: str) -> str | None:
    """Its translation. One that Julia would not take was not pasted from there."""
    from tensorcalc.notation.parsing import julia_as_plain_text  # which imports this module

    return julia_as_plain_text(statement)
