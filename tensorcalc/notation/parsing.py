"""The way in: from a string to a `Source`, or to an error that says what to write instead."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from tensorcalc.errors import (
    LimitError,
    Location,
    ParseError,
    TensorCalcError,
    TensorCalcWarning,
    add_context,
    report,
)
from tensorcalc.language.expressions import Expression
from tensorcalc.language.syntax import Source
from tensorcalc.limits import MOST_CHARACTERS
from tensorcalc.notation.einsum import einsum_source
from tensorcalc.notation.formatting import format_source
from tensorcalc.notation.julia.macros import translated
from tensorcalc.notation.julia.syntax import shown
from tensorcalc.notation.programs import read_program
from tensorcalc.notation.refusals import LONGEST_OFFER, Excess, Offer, Refusal, Span
from tensorcalc.notation.scope import Mentions, Scope
from tensorcalc.notation.text import Text, clean, join_lines
from tensorcalc.notation.tree import expression_tree
from tensorcalc.notation.values import check_size, read_value

_Result = TypeVar("_Result")

_MOST_REPAIRS = 20
_MOST_WARNINGS = 10
#: Another macro, a module, `begin`, `1:3` or `A[a b; c]`. After a macro: an option, `2f0`, `end`, `?` or `÷`.
_ONLY_JULIA = re.compile(
    r"@(?:tensoropt|einsum|einsimd|vielsum|vielsimd)|\w\.@|\bbegin\b|(?:\bin|∈) *1:|\[[-\w' ,]+;[-\w' ,]+]"
    r"|@.*(?:\s(?:threads|avx|grad|nograd|fastmath|tensor|verbose|pad|init|order|opt) *=|\df-?\d|\bend\b)"
    r"|@.*(?:[?÷]|\d:[\w(])|@tensor\b.*\[[^]]*(?:;|:|\w +-?\w)"
)


def parse(text: str) -> Source:
    """Read a program in the notation, or an einsum string. Warn of what has a likelier meaning."""
    _check_length(text)
    if not _is_program(text):
        return _read(text, _refuse_formula) if _is_formula(text) or not text.strip() else einsum_source(text)
    suspicions: list[Refusal] = []
    source = _read(text, lambda joined: read_program(joined, suspicions))
    for each in list({each.where: each for each in suspicions}.values())[:_MOST_WARNINGS]:
        report(TensorCalcWarning(str(_error(each, clean(text)))))
    return source


def parse_julia(text: str) -> Source:
    """Read statements of Julia's macros, with the meaning that they have there."""
    _check_length(text)
    try:
        plain = translated(shown(text))
    except Refusal as refusal:
        error = _error(refusal, shown(text))
    else:
        try:
            return _read(plain, read_program, offers_translation=False)
        except TensorCalcError as refused:
            add_context(refused, "That is the translation of:", Location(shown(text), 0, len(text)))
            raise
    raise error


def julia_as_plain_text(text: str) -> str | None:
    """On one line. None if it has no translation."""
    try:
        return _as_plain_text(translated(shown(text)))
    except Refusal:
        return None


def _as_plain_text(text: str) -> str | None:
    try:
        lines = format_source(read_program(join_lines(clean(text))))
        return re.sub(r"\n +(?=[-+] )", " ", lines).replace("\n", "; ")
    except Refusal:
        return None


def _check_length(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise LimitError(f"The text has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}.")


def _is_program(text: str) -> bool:
    if "=" in text or ("≔" in text and ("->" not in text or "#" in text)):
        return True
    is_given = re.match(r"\s*given\b", text) and re.search(r"[;\r\n] *return\b", text)
    return bool(is_given or re.match(r"\s*(?:for +\w+ +in +\w|def +\w+ *\()", text))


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


def _read(text: str, reader: Callable[[Text], _Result], offers_translation: bool = True) -> _Result:
    try:
        return reader(join_lines(clean(text, keeps_tabs=True)))
    except Refusal as refusal:
        is_julia = offers_translation and not isinstance(refusal, Excess)
        error = _error(_with_translation(refusal, text) if is_julia else refusal, clean(text))
    raise error


def _with_translation(refusal: Refusal, text: str) -> Refusal:
    """For text that is plainly Julia, the offer is what it computes there."""
    code = re.sub("#.*", "", text)
    if len(text) > LONGEST_OFFER or not _ONLY_JULIA.search(code):
        return refusal
    macros = [""] if "@" in code else ["@tullio ", "@tensor "]
    plain = next(filter(None, [julia_as_plain_text(macro + text.strip()) for macro in macros]), None)
    # Without a macro, the positions may count from 0 after all.
    others = [] if "@" in code else refusal.offers
    if plain is None or plain in [_as_plain_text(each.statement) for each in others]:
        return refusal
    advice = "This looks like Julia, whose positions start at 1. `from_julia` translates its macros."
    return Refusal(refusal.cause, refusal.where, advice, [Offer(plain, "what Julia computes"), *others])


def _error(refusal: Refusal, text: str) -> TensorCalcError:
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
    location = Location(text, refusal.where.start, refusal.where.stop) if text.strip() else None
    kind = LimitError if isinstance(refusal, Excess) else ParseError
    return kind(refusal.cause, location, "\n".join(lines))


def _repaired(statement: str) -> str | None:
    """`statement` once it parses. A further slip is put right too, if there is only one way to."""
    for _ in range(_MOST_REPAIRS):
        if len(statement) > LONGEST_OFFER:
            break
        suspicions: list[Refusal] = []
        try:
            read_program(join_lines(clean(statement)), suspicions)
        except Refusal as refusal:
            if len(refusal.offers) != 1 or refusal.offers[0].comment or ";" in statement:
                break
            statement = refusal.offers[0].statement
        else:
            if not suspicions:
                return statement
            # The last offer of a warning is what the statement computes.
            is_alone = ";" not in statement and "\n" not in statement
            return suspicions[0].offers[-1].statement if is_alone and suspicions[0].offers else statement
    return None
