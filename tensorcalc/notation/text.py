"""Cleaning up pasted text, and finding where its statements end."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from tensorcalc.errors import Location
from tensorcalc.limits import DEEPEST, MOST_STATEMENTS
from tensorcalc.notation.refusals import Excess, Offer, Refusal, Span, Spanned, brief, too_deep

_SPELLINGS = {
    "": "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060\u00ad",
    " ": "\t\u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))),
    "\n": "\r\v\f\x85\u2028\u2029",
    "-": "−–‐‑",
    "*": "×·⋅∙∗",
    "'": "′’‘ʼ",
    "''": "″",
    "'''": "‴",
    "...": "…",
    ":=": "≔",
    "<=": "≤",
    ">=": "≥",
    "!=": "≠",
    " in ": "∈",
}
_PLAIN = {ord(sign): plain for plain, signs in _SPELLINGS.items() for sign in signs}

_COMMENT = re.compile(r"#.*")
_STRUCTURE = re.compile(r"[][()]|\n[ \n]*")
_GOES_ON = re.compile(r"[-+*/^%&|<>=]|[!:]=|\( *[^ (),]+ +in\b")
_STATEMENT = re.compile(r"[^;\n ][^;\n]*")
_DEEP_CHAIN = re.compile(
    rf"(?:[-+~] *+){{{2 * DEEPEST}}}|(?:\^[-+~ ]*+[\w.$]++(?:\[[^]]*+\])? *+){{{2 * DEEPEST}}}"
)
_OPENERS = {")": "(", "]": "["}


def clean(text: str, keeps_tabs: bool = False) -> str:
    """`text` with one spelling for each sign, blank and line end."""
    spellings = {**_PLAIN, ord("\t"): "\t"} if keeps_tabs else _PLAIN
    return text.replace("\r\n", "\n").translate(spellings).replace("**", "^")


@dataclass(frozen=True, slots=True)
class Text:
    """A program as errors show it and as the grammar reads it. An offset means the same in both."""

    shown: str
    code: str  # comments are blank, and so is every line end that does not end a statement
    tabbed: str  # as shown, but with its tabs

    def locate(self, where: Spanned) -> Location:
        return Location(self.shown, where.start, where.stop)

    def at(self, where: Spanned) -> str:
        return self.code[where.start : where.stop]

    def quote(self, where: Spanned) -> str:
        return f"`{brief(self.at(where))}`"

    def statement_at(self, offset: int) -> Span:
        start = max(self.code.rfind(separator, 0, offset) for separator in ";\n") + 1
        stops = [self.code.find(separator, offset) for separator in ";\n"]
        return Span(start, min([stop for stop in stops if stop >= 0], default=len(self.code)))

    def indentation(self, offset: int) -> str:
        """That of the line on which the statement at `offset` begins."""
        start = self.code.rfind("\n", 0, offset) + 1
        line = self.tabbed[start:offset]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def unused(self, name: str) -> str:
        """`name`, lengthened until no statement has it."""
        taken = set(re.findall(r"[^\W\d]\w*", unicodedata.normalize("NFKC", self.code)))
        while name in taken:
            name += "_"
        return name

    def unused_index(self) -> str:
        return min(map(self.unused, "ijklmnpq"), key=len)

    def offer(self, where: Spanned, replacement: str, comment: str = "") -> Offer:
        """The user's own statement with one part replaced."""
        return self.offer_all([(where, replacement)], comment)

    def offer_all(self, edits: Iterable[tuple[Spanned, str]], comment: str = "") -> Offer:
        """The user's own statement with several parts replaced."""
        ordered = sorted(edits, key=lambda edit: edit[0].start)
        position, stop = self.statement_at(ordered[0][0].start)
        pieces = []
        for where, replacement in ordered:
            pieces += [self.code[position : where.start], replacement]
            position = where.stop
        return Offer(" ".join("".join([*pieces, self.code[position:stop]]).split()), comment)


def join_lines(tabbed: str) -> Text:
    """Blank out comments and the ends of lines that go on. Brackets must match."""
    shown = tabbed.replace("\t", " ")
    code = _COMMENT.sub(lambda comment: " " * len(comment[0]), shown)
    opened: list[int] = []
    pieces: list[str] = []
    copied = line_start = 0
    for match in _STRUCTURE.finditer(code):
        sign, (start, stop) = match[0], match.span()
        if sign in "([":
            opened.append(start)
            if len(opened) > DEEPEST:
                raise too_deep(Span(start, stop))
        elif sign in _OPENERS:
            if not opened:
                raise Refusal(f"This `{sign}` closes nothing.", Span(start, stop), "Remove it, or open it.")
            opener = code[opened.pop()]
            if opener != _OPENERS[sign]:
                advice = f"Close the `{opener}` first, with `{')' if opener == '(' else ']'}`."
                raise Refusal(f"This `{sign}` does not match the open `{opener}`.", Span(start, stop), advice)
        else:
            line = code[line_start:start].rstrip(" ")
            if opened or line.endswith(tuple("+-*/^%&|<>=")) or _GOES_ON.match(code, stop):
                pieces += [code[copied:start], " " * len(sign)]
                copied = stop
            line_start = stop
    if opened:
        start = opened[-1]
        advice = f"Add the missing `{')' if code[start] == '(' else ']'}`."
        raise Refusal(f"This `{code[start]}` is never closed.", Span(start, start + 1), advice)
    return _within_limits(Text(shown, "".join([*pieces, code[copied:]]), tabbed))


def _within_limits(text: Text) -> Text:
    """The grammar would find these too, but only after it had read them all."""
    if chain := _DEEP_CHAIN.search(text.code):
        raise too_deep(Span(*chain.span()))
    if excess := next(islice(_STATEMENT.finditer(text.code), MOST_STATEMENTS, None), None):
        cause = f"The program has more than {MOST_STATEMENTS:,} statements."
        raise Excess(cause, Span(*excess.span()), "Write what repeats as a `for` loop.")
    return text
