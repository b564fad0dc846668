"""Follows names from line to line: which are inputs, and which mean two things."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tensorcalc.language.syntax import (
    Application,
    Decomposition,
    Rearrangement,
    Source,
    SourceStatement,
    target_names,
)
from tensorcalc.notation.formatting import assigned_scalars, hidden_constants
from tensorcalc.notation.refusals import Refusal
from tensorcalc.notation.scope import Mentions
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Header, Node, Statement
from tensorcalc.notation.words import CONSTANTS, unused_name


class Line(NamedTuple):
    """A statement, or a header without its body."""

    tree: Statement | Header
    statement: SourceStatement
    usage: Mentions


def find_inputs(lines: Sequence[Line]) -> tuple[dict[str, Node], list[str]]:
    """The names read before they are assigned, and those first seen as the target of `=`."""
    needed: dict[str, Node] = {}
    optional = []
    known: set[str] = set()
    for tree, statement, usage in lines:
        reads = sorted(usage.reads, key=lambda node: node.start)
        if isinstance(tree, Statement):
            target, operator = tree.targets[0], tree.operator.word
            is_plain = not isinstance(statement, Decomposition | Rearrangement | Application)
            if operator not in (":=", "=") or (is_plain and any(node.word == target.word for node in reads)):
                reads.insert(0, target)
            elif operator == "=" and target.word not in known:
                optional.append(target.word)
        for node in reads:
            if node.word not in known:
                known.add(node.word)
                needed[node.word] = node
        known.update(target_names(statement))
    return needed, optional


def check_indices_against_scalars(lines: Sequence[Line], inputs: Collection[str], text: Text) -> None:
    """An index may not have the name of a scalar that exists: an input, or one that was assigned earlier."""
    if len(lines) < 2:
        return
    holders: dict[str, list[int]] = {}
    for number, (_, statement, usage) in enumerate(lines):
        for name in {*assigned_scalars(statement), *usage.scalars}:
            holders.setdefault(name, []).append(number)
    for number, (tree, _, usage) in enumerate(lines):
        for name, uses in usage.indices.items():
            others = [each for each in holders.get(name, ())[:2] if each != number]
            if not others or (others[0] > number and name not in inputs):
                continue
            first = min(uses, key=lambda node: node.start)
            fresh = unused_name(name, {*usage.indices, *holders})
            offers = [text.offer_all([(node, fresh) for node in uses], "an index of its own")]
            if isinstance(tree, Header) or tree.operator.word != ":=" or first.start > tree.operator.start:
                # `2k` needs its `*` before a `$`.
                edits = [(node, f"{'*' * text.code[node.start - 1].isdigit()}${name}") for node in uses]
                offers.insert(0, text.offer_all(edits, f"the value of the scalar {name}"))
            cause = f"{name} is an index here, but a scalar in {text.quote(lines[others[0]].tree)}."
            raise Refusal(cause, first, offers=offers)


def check_constants(source: Source, lines: Sequence[Line], text: Text) -> None:
    if not any(line.usage.constants for line in lines):
        return
    hidden = hidden_constants(source)
    for line in lines:
        for name, uses in line.usage.constants.items():
            if name in hidden:
                offers = [text.offer_all([(node, f"${name}") for node in uses], "your scalar")]
                cause = f"`{name}` could be the constant {CONSTANTS[name]}, or your scalar of that name."
                raise Refusal(cause, uses[0], "For the constant, give the scalar another name.", offers)
