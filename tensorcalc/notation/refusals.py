"""How the stages of the parser say no."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple, Protocol

from tensorcalc.limits import DEEPEST

LONGEST_OFFER = 2000


class Spanned(Protocol):
    @property
    def start(self) -> int: ...

    @property
    def stop(self) -> int: ...


class Span(NamedTuple):
    start: int
    stop: int


class Offer(NamedTuple):
    """A statement that the user could write instead."""

    statement: str
    comment: str = ""


class Refusal(Exception):
    """A `ParseError` in the making: its offers have yet to be checked, and `parse` shows those that pass."""

    def __init__(self, cause: str, where: Spanned, advice: str = "", offers: Sequence[Offer] = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.where = where
        self.advice = advice
        self.offers = offers


class Excess(Refusal):
    """A `LimitError` in the making."""


def too_deep(where: Spanned) -> Excess:
    return Excess(f"This is nested more than {DEEPEST} deep.", where, "Split it into several statements.")


def brief(text: str, longest: int = 60) -> str:
    """`text` on one line, cut short enough to quote."""
    text = " ".join(text.split())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def listing(names: Sequence[str]) -> str:
    """`a`, `a and b`, `a, b and c`; a long list is cut short."""
    shown = [brief(name) for name in names[:5]]
    if len(names) > 5:
        shown[4] = f"{len(names) - 4} more"
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name[:100].lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
