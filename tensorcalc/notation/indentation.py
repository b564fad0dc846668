"""Finds the body of each header: the rest of its line, or else the indented lines that follow."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from tensorcalc.limits import DEEPEST_LOOP
from tensorcalc.notation.refusals import Excess, Refusal, Spanned
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Declaration, Header, Item


def nested(items: Sequence[Item], text: Text) -> list[Item]:
    """The items outside any body, with each header's body in it."""
    pending, outermost = deque(items), []
    while pending:
        outermost.append(_with_body(pending, text, 0))
    return outermost


def too_many_loops(where: Spanned) -> Excess:
    return Excess(
        f"Loops are nested more than {DEEPEST_LOOP} deep.", where, "Let indices do the work of some."
    )


def _with_body(pending: deque[Item], text: Text, depth: int) -> Item:
    header = pending.popleft()
    if not isinstance(header, Header) or header.keyword == "break":
        return header
    # A `def` and an `if` may come on top of the loops.
    if depth > DEEPEST_LOOP + 1:
        raise too_many_loops(header)
    outer, body = text.indentation(header.start), list[Item]()

    def is_deeper(than: str) -> bool:
        return bool(pending) and _compared(pending[0], than, text) > 0

    line_end = (text.code + "\n").index("\n", header.start)
    if pending and pending[0].start < line_end:
        while pending and pending[0].start < line_end:
            body.append(_with_body(pending, text, depth + 1))
        if is_deeper(outer):
            cause = (
                f"This line is indented, but the body of the `{header.keyword}` is the rest of its own line."
            )
            raise Refusal(cause, pending[0], "Put the whole body on indented lines, or take this one out.")
        return header._replace(body=tuple(body))
    if not is_deeper(outer):
        advice = "Indent the lines that belong to it, or put them after the colon."
        raise Refusal(f"This `{header.keyword}` has no body.", header, advice)
    level = text.indentation(pending[0].start)
    while is_deeper(outer):
        if _compared(pending[0], level, text):
            advice = (
                f"Line it up with the body of the `{header.keyword}`, or with the `{header.keyword}` itself."
            )
            raise Refusal("The indentation of this line fits no level.", pending[0], advice)
        body.append(_with_body(pending, text, depth + 1))
    return header._replace(body=tuple(body))


def _compared(item: Item, level: str, text: Text) -> int:
    """How much further in than `level` the item's line is."""
    own = text.indentation(item.start)
    if not (own.startswith(level) or level.startswith(own)):
        advice = "Indent with spaces alone, or with tabs alone."
        raise Refusal("Tabs and spaces are mixed, so it is unclear how deep this line is.", item, advice)
    return len(own) - len(level)


def format_items(items: Sequence[Item], text: Text, indentation: str = "") -> str:
    """The items as they were written, one on a line, without comments."""
    lines = []
    for item in items:
        written = text.at(item)
        if isinstance(item, Declaration):
            written = text.code[item.start : text.statement_at(item.start).stop]
        lines.append(indentation + " ".join(written.split()))
        if isinstance(item, Header) and item.keyword == "if":
            lines[-1] += " break"
        elif isinstance(item, Header) and item.body:
            lines.append(format_items(item.body, text, indentation + "    "))
    return "\n".join(lines)
