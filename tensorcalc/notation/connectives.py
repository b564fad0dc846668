"""Python's `and`, `or` and `a if c else b`, rewritten for the user to paste."""

from __future__ import annotations

import re

from tensorcalc.notation.refusals import LONGEST_OFFER, Offer, Span
from tensorcalc.notation.text import Text

CONNECTIVES = ("and", "&&", "or", "||", "if")

#: What ends a formula, unless it is in brackets.
_EDGE = re.compile(r",|[:+*^-]=|(?<![<>=!])=(?!=)|\|>|<\||:|\((?= *[^ (),]+ +in\b)|^ *if\b")


def without_connectives(text: Text, word: Span) -> list[Offer]:
    statement = text.statement_at(word.start)
    if statement.stop - statement.start > LONGEST_OFFER:
        return []
    start, stop, opened = statement.start, statement.stop, []
    for place in range(statement.start, statement.stop):
        if text.code[place] in "([":
            opened.append(place)
        elif text.code[place] in ")]" and (opener := opened.pop()) < word.start < place:
            start, stop = opener + 1, place
            break
    outline = _outline(text.code[start:stop])
    edges = [Span(start + each.start(), start + each.end()) for each in _EDGE.finditer(outline)]
    start = max([start, *[each.stop for each in edges if each.stop <= word.start]])
    stop = min([stop, *[each.start for each in edges if each.start > word.start]])
    formula = text.code[start:stop]
    rewritten = _rewritten(formula.strip())
    return (
        []
        if rewritten == formula.strip()
        else [text.offer(Span(start, stop), formula.replace(formula.strip(), rewritten))]
    )


def _outline(code: str) -> str:
    """`code` with what stands in brackets blotted out, but for the `in` that marks a clause."""
    depth, kept = 0, []
    for character in code:
        depth -= character in ")]"
        kept.append("_" if depth else character)
        depth += character in "(["
    outline = "".join(kept)
    for clause in re.finditer(r"\( *[^ (),]+ +in\b", code):
        if outline[clause.start()] == "(":
            return outline[: clause.start()] + code[clause.start() :]
    return outline


def _split(code: str, pattern: str) -> list[str]:
    cuts = [end for match in re.finditer(pattern, _outline(code)) for end in match.span()]
    return [
        code[start:stop].strip() for start, stop in zip([0, *cuts[1::2]], [*cuts[::2], None], strict=True)
    ]


def _rewritten(code: str) -> str:
    if choice := re.search(r"\bif\b(.*?)\belse\b", _outline(code)):
        parts = code[slice(*choice.span(1))], code[: choice.start()], code[choice.end() :]
        return f"where({', '.join([_rewritten(each.strip()) for each in parts])})"
    for pattern, sign in ((r"\bor\b|\|\|", " | "), (r"\band\b|&&", " & ")):
        if (operands := _split(code, pattern))[1:]:
            return sign.join([_bracketed(_rewritten(each)) for each in operands])
    return code


def _bracketed(code: str) -> str:
    return code if re.fullmatch(r"~?[\w$']*(?:\[_*\])?(?:\(_*\))?", _outline(code)) else f"({code})"
