"""Ranges as they stand on paper, such as `sum[i<j](…)`, rewritten for the user to paste."""

from __future__ import annotations

import re

from tensorcalc.language.along import ALONG
from tensorcalc.notation.refusals import Offer, Refusal
from tensorcalc.notation.scope import Scope, find_indices
from tensorcalc.notation.tree import Node

#: The term that leaves each reduction as it is.
_IDLE = {"sum": "0", "prod": "1", "any": "False", "all": "True", "min": "inf", "argmin": "inf"}
_IDLE |= dict.fromkeys(("max", "argmax", "logsumexp"), "-inf")
_OPENED = rf"\b(?:{'|'.join(_IDLE)}|mean)\["


def restricted_reduction(node: Node, scope: Scope) -> Refusal | None:
    """The refusal of a reduction with a condition or a range in its square brackets."""
    *heads, body = node.children
    kinds = {head.kind for head in heads} - {"index"}
    if kinds == {"comparison"}:
        idle = _IDLE.get(node.word, "-inf" if "softmax" in node.word else None)
        advice = "End the statement with a range such as `(j in range(i))`"
        advice += f", or choose the terms: `{node.word}[j](where(j < i, x[j], {idle}))`." if idle else "."
        offers = (
            [] if node.word in ALONG or body.kind == "arguments" else _restricted(node, heads, body, scope)
        )
    elif kinds == {"sized"}:
        advice = "For a range, end the statement with a clause: `(j in range(3))`."
        names = [head.children[0] if head.kind == "sized" else head for head in heads]
        ranges = {each.children[0].word: scope.text.at(each.children[1]) for each in heads if each.children}
        are_bare = all([each.kind == "index" for each in names]) and node.word not in ALONG
        offers = _with_clauses(node, [each.word for each in names], ranges, scope) if are_bare else []
    else:
        return None
    where = next(head for head in heads if head.kind != "index")
    return Refusal(f"`{node.word}` takes bare indices in its square brackets.", where, advice, offers)


def _restricted(node: Node, heads: list[Node], body: Node, scope: Scope) -> list[Offer]:
    text, statement = scope.text, scope.text.statement_at(node.start)
    outside = text.code[statement.start : node.start] + text.code[node.stop : statement.stop]
    conditions = [head for head in heads if head.kind == "comparison"]
    # A name that subscripts nothing in the term is a scalar, or an index from outside.
    inside = find_indices([body, *[head for head in heads if head.kind == "index"]], set())
    names = [name for head in heads for name in re.findall(r"(?<![\w$])[^\W\d]\w*'*", text.at(head))]
    candidates = [name for name in dict.fromkeys(names) if name in inside - scope.targeted - scope.local]
    listed = {head.word for head in heads}
    # In `q[i]*sum[j<i](q[j]*A[i,j])`, i is the outer index.
    own = [each for each in candidates if each in listed or not _is_subscript(each, _unreduced(outside))]
    # A prefix may be meant for one of two indices.
    if not own or (own[1:] and re.match(r" *(?:@\w+ *)?\(", outside)):
        return []
    first, *others = heads[0].children or [heads[0]]
    signs = [each.word for each in heads[0].operators]
    if len(heads) == 1 and own == [first.word] and first.kind == "index" and signs in (["<"], ["<="]):
        stop = text.at(others[0]) + "+1" * (signs == ["<="])
        return _with_clauses(node, own, {first.word: f"range({stop})"}, scope)
    # A mask does not keep a subscript such as `i-j` from trimming the ranges.
    subscripts = [part for each in re.findall(r"\[([^][]*)\]", text.at(body)) for part in each.split(",")]
    if node.word not in _IDLE or any(
        re.search(r"[-+*]", each) and _is_subscript(name, f"[{each}") for each in subscripts for name in own
    ):
        return []
    mask = " & ".join([("({})" if conditions[1:] else "{}").format(text.at(each)) for each in conditions])
    return [
        text.offer(node, f"{node.word}[{','.join(own)}](where({mask}, {text.at(body)}, {_IDLE[node.word]}))")
    ]


def _unreduced(code: str) -> str:
    """`code` without its reductions, whose indices are their own."""
    while opener := re.search(rf"{_OPENED}[^][]*\]\(", code):
        depth, stop = 1, opener.end()
        while depth and stop < len(code):
            depth, stop = depth + {"(": 1, ")": -1}.get(code[stop], 0), stop + 1
        code = code[: opener.start()] + code[stop:]
    return code


def _is_subscript(name: str, code: str) -> bool:
    return re.search(rf"\[[^]]*(?<![\w$]){re.escape(name)}(?![\w'])", code) is not None


def _with_clauses(node: Node, listed: list[str], ranges: dict[str, str], scope: Scope) -> list[Offer]:
    """A clause holds for every index of its name, so an index that is also used elsewhere is renamed."""
    text, statement = scope.text, scope.text.statement_at(node.start)
    outside = text.code[statement.start : node.start] + text.code[node.stop : statement.stop]
    reduction = f"{node.word}[{','.join(listed)}]({text.at(node.children[-1])})"
    clauses = ", ".join([f"{index} in {span}" for index, span in ranges.items()])
    for index in ranges:
        if _is_subscript(index, outside):
            fresh = index + "'" * (1 + max(map(len, re.findall("'+", text.at(statement))), default=0))
            name = re.compile(rf"(?<![^\W\d])(?<!\$){re.escape(index)}(?![\w'\[(])")
            reduction, clauses = name.sub(fresh, reduction), name.sub(fresh, clauses)
    line = text.offer(node, reduction).statement
    has_clauses = re.search(r"\( *[^ (),]+ +in\b", text.code[node.stop : statement.stop])
    return [Offer(f"{line[:-1].rstrip(', ')}, {clauses})" if has_clauses else f"{line} ({clauses})")]


def without_step(clause: Node, scope: Scope) -> list[Offer]:
    """`(n in range(1, m, 2))` as a count, with `1 + 2*n` in place of n."""
    text, (index, call) = scope.text, clause.children
    start, stop, step = map(text.at, call.children[:3])
    statement = text.statement_at(index.start)
    # An update writes to the positions themselves, and its target would have to change too.
    # So would a search, which gives the index.
    if not re.fullmatch(r"(?!.*\barg(?:max|min)\b).*:=.*", text.at(statement)) or not re.fullmatch(
        r"[0-9]{1,9} [1-9][0-9]{0,8}", f"{start} {step}"
    ):
        return []
    position, extra = f"({start} + {step}*{index.word})".replace("(0 + ", "("), int(step) - 1 - int(start)
    length = f"{stop} + {extra}".replace("+ -", "- ") if extra else stop
    edits = [(call, f"range(({length})//{step})")]
    for use in scope.usage.indices[index.word]:
        # As an axis of the target, and in the square brackets of a reduction, the count itself is wanted.
        before, after = text.code[statement.start : use.start], text.code[use.stop : statement.stop]
        is_axis = ":=" not in before and re.search(r"[\[,] *\Z", before) and re.match(r" *[\],]", after)
        if (
            use is not index
            and not (is_axis and before.count("[") == 1)
            and not re.search(rf"{_OPENED}[^][]*\Z", before)
        ):
            edits.append((use, "*" * before[-1].isdigit() + position))
    return [text.offer_all(edits, f"{index.word} counts the steps")]
