"""What to say of two things side by side, which may be a product, a call, a number or a condition."""

from __future__ import annotations

import re

from tensorcalc.notation.refusals import Offer, Refusal, Span
from tensorcalc.notation.text import Text
from tensorcalc.notation.words import is_tensor_like

#: How many characters round a slip are searched for its cause.
NEARBY = 200
_NAME = r"[^\W\d]\w*'*"
_NUMBER = r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_INNERMOST = re.compile(r"\([^][()]*\)|\[[^][()]*\]")
#: What follows the digits in `1d0`, `1.0f`, `10L`, `3i` and `1e`.
_SUFFIX = re.compile(r"[dDqQ][-+]?\d|(?:[defiuDEFLUM]|[uU]?[lL]{1,2}|[fiu]\d+)(?![\w'\[(])")
_FACTOR = re.compile(rf"{_NAME}(?:\[[^][]*\]|\([^()]*\))?(?:\^-?[\w.]+)?(?! *[\w\[(^$])")
_CONDITION = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)")
_COMPARISON = re.compile(r"[<>]|[=!]=")
_PLAIN_SUM = re.compile(r" *((?:\(\+\) *)?\w[^=]*[:+-]=)(.*)")


def missing_operator(text: Text, where: Span, in_subscript: bool) -> Refusal:
    """The refusal of the word at `where`, which follows a value."""
    statement = text.statement_at(where.start)
    written = text.code[statement.start : where.start].rstrip()
    gap = Span(statement.start + len(written), where.start)
    before, after = written[-NEARBY:], text.code[where.start : statement.stop]
    if not in_subscript and (refusal := trailing_condition(text, where.start)):
        return refusal
    advice = "A product needs its `*`, and a new statement needs a new line or a `;`."
    offers = []
    if in_subscript:
        if re.search(r"[\[,] *[^\W\d]'*\Z", before) and re.match(r"[^\W\d]'*(?![\w\[(])", after):
            offers = [text.offer(gap, ",")]
    elif _ends_with_factor(before) and _begins_with_factor(after, before, is_attached=gap.start == gap.stop):
        offers = [text.offer(gap, " * ")]
        if re.search(r"[/%^][-+~ ]*[\w.$']*\Z", flattened(written)):
            advice = "A product needs its `*`, and after a `/` or a `^` it may need brackets."
            number, factor = re.search(rf"{_NUMBER}\Z", before), _FACTOR.match(after)
            offers = []
            if number and factor and gap.start == gap.stop:
                both = Span(gap.start - len(number[0]), gap.stop + factor.end())
                offers = [
                    text.offer(both, f"({number[0]}*{factor[0]})", "multiplying first, as Julia reads it"),
                    text.offer(gap, "*", "multiplying last"),
                ]
                # `sin^2x` is neither.
                offers = [] if re.search(r"\w\w\^ *[\d.]*\Z", before) else offers
    return Refusal(f"An operator or a comma is missing before {text.quote(where)}.", where, advice, offers)


def trailing_condition(text: Text, start: int) -> Refusal | None:
    """The refusal of a bracket such as `(j < i)` at `start`, if there is one."""
    statement = text.statement_at(start)
    bracket = _CONDITION.match(text.code, start, min(statement.stop, start + NEARBY))
    if not bracket or not _COMPARISON.search(flattened(bracket[1])):
        return None
    offers = []
    # A zero leaves a term out only of a sum. With several terms, or functions, it is unclear where it goes.
    parts = _PLAIN_SUM.fullmatch(text.code, statement.start, start)
    is_last = not text.code[bracket.end() : statement.stop].strip()
    if parts and is_last and not re.search(r"[(|]|\S *[-+]", re.sub(r"\[[^][]*\]", "", parts[2])):
        line = f"{parts[1]} where({bracket[1]}, {parts[2].strip()}, 0)"
        offers = [Offer(" ".join(line.split()), "only the terms that meet the condition")]
    advice = "Choose the terms with `where(condition, a, b)`: b is 0 for a sum, and -inf for a maximum."
    return Refusal("A condition cannot follow a formula.", Span(*bracket.span()), advice, offers)


def flattened(code: str) -> str:
    """`code` without what stands in closed brackets, and with each number as 1."""
    count = 1
    while count:
        code, count = _INNERMOST.subn("_", code)
    return re.sub(_NUMBER, "1", code)


def _ends_with_factor(before: str) -> bool:
    """Whether it ends with a value, and not with a word such as `sin`, `cumsum[j]` or `(float)`."""
    if word := re.search(rf"(?<![\w.$])({_NAME})(?:\[[^][]*\])?\Z|(?<![\w\]])\( *({_NAME}) *\)\Z", before):
        name = word[1] or word[2]
        return name == "pi" or is_tensor_like(name.rstrip("'"))
    return True


def _begins_with_factor(after: str, before: str, is_attached: bool) -> bool:
    """Whether it begins with a value, and not with a word such as `mod`, or with the rest of a number."""
    if is_attached and re.search(rf"{_NUMBER}\Z", before):
        return not _SUFFIX.match(after) and re.match(rf"[($]|{_NAME}", after) is not None
    word = re.match(rf"[($]|{_NAME}[\[(]|({_NAME})", after)
    return word is not None and (
        not word[1] or word[1] in ("pi", "im") or is_tensor_like(word[1].rstrip("'"))
    )
