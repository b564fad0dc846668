"""The way in: from a string to a `Source`, or to an error that says what to write instead."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from tensorcalc.errors import LimitError, Location, ParseError, TensorCalcError
from tensorcalc.language.expressions import Expression
from tensorcalc.language.syntax import Source
from tensorcalc.limits import MOST_CHARACTERS
from tensorcalc.notation.einsum import einsum_source
from tensorcalc.notation.programs import read_program
from tensorcalc.notation.refusals import LONGEST_OFFER, Excess, Offer, Refusal, Span
from tensorcalc.notation.scope import Mentions, Scope
from tensorcalc.notation.text import Text, clean, join_lines
from tensorcalc.notation.tree import expression_tree
from tensorcalc.notation.values import check_size, read_value

_Result = TypeVar("_Result")

_MOST_REPAIRS = 20


def parse(text: str) -> Source:
    """Read a program in the notation, or an einsum string."""
    if len(text) > MOST_CHARACTERS:
        raise LimitError(f"The text has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}.")
    if "=" in text or ("≔" in text and ("->" not in text or "#" in text)):
        return _read(text, read_program)
    if re.match(r"\s*(?:for +\w+ +in +\w|def +\w+ *\()", text):
        return _read(text, read_program)
    if re.match(r"\s*given\b", text) and re.search(r"[;\r\n] *return\b", text):
        return _read(text, read_program)
    if _is_formula(text) or not text.strip():
        return _read(text, _refuse_formula)
    return einsum_source(text)


def parse_expression(text: str) -> Expression:
    """Read a right side whose bare names are all scalars."""
    return _read(text, _read_expression)


def _read_expression(text: Text) -> Expression:
    tree = expression_tree(text)
    expression = read_value(tree, Scope(text, Mentions()))
    check_size(expression, tree)
    return expression


def _is_formula(text: str) -> bool:
    """Whether a text with no `=` is a formula that lacks its target, rather than an einsum string."""
    if any(0 <= text.find(opener) < text.rfind(closer) for opener, closer in ("[]", "()")):
        return True
    return "->" not in text and re.search(r"[-+*/^#;]|\A\s*(?:given|return) ", text) is not None


def _refuse_formula(text: Text) -> Source:
    formula = " ".join(text.code.split())
    start = len(text.code) - len(text.code.lstrip())
    raise Refusal(
        "This is neither a statement nor an einsum string." if formula else "The program is empty.",
        Span(start, len(text.code.rstrip())),
        "A statement has a target, like `C[i,k] := A[i,j] * B[j,k]`. An einsum string is like `ij,jk->ik`.",
        [] if "\n" in text.code.strip() else [Offer(f"result := {formula}", "summed over every index")],
    )


def _read(text: str, reader: Callable[[Text], _Result]) -> _Result:
    try:
        return reader(join_lines(clean(text, keeps_tabs=True)))
    except Refusal as refusal:
        error = _error(refusal, clean(text))
    raise error


def _error(refusal: Refusal, shown: str) -> TensorCalcError:
    offers: dict[str, str] = {}
    for offer in refusal.offers:
        if statement := _repaired(offer.statement):
            offers.setdefault(statement, offer.comment)
    lines = [refusal.advice] if refusal.advice else []
    if offers:
        lines.append("Write one of these:" if len(offers) > 1 else "You could write:")
        lines += [
            f"    {text}   # {comment}" if comment else f"    {text}" for text, comment in offers.items()
        ]
    location = Location(shown, refusal.where.start, refusal.where.stop) if shown.strip() else None
    kind = LimitError if isinstance(refusal, Excess) else ParseError
    return kind(refusal.cause, location, "\n".join(lines))


def _repaired(statement: str) -> str | None:
    """`statement` once it parses. A further slip is put right too, if there is only one way to."""
    for _ in range(_MOST_REPAIRS):
        if len(statement) > LONGEST_OFFER:
            break
        try:
            read_program(join_lines(clean(statement)))
        except Refusal as refusal:
            if len(refusal.offers) != 1 or refusal.offers[0].comment or ";" in statement:
                break
            statement = refusal.offers[0].statement
        else:
            return statement
    return None
