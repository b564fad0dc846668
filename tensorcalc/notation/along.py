"""Reading the arguments of `softmax[j](…)`, `cumsum[j](…)`, `stack[c](…)` and their kin."""

from __future__ import annotations

from tensorcalc.language.along import RUNNING, Along
from tensorcalc.language.expressions import ELLIPSIS, Expression, Index
from tensorcalc.notation.refusals import Refusal, brief, listing
from tensorcalc.notation.scope import Scope
from tensorcalc.notation.subscripts import ValueReader
from tensorcalc.notation.tree import Node


def read_along(node: Node, indices: tuple[Index, ...], scope: Scope, read_value: ValueReader) -> Expression:
    name, body = node.word, node.children[-1]
    arguments = body.children if body.kind == "arguments" else (body,)
    formulas = [each for each in arguments if each.kind != "keyword"]
    if (name in RUNNING or name == "stack") and (len(indices) > 1 or indices[0] is ELLIPSIS):
        advice = "Merge the axes in an earlier statement, or apply it once for each index."
        raise Refusal(f"`{name}` needs exactly one index.", node, advice)
    if name != "stack" and len(formulas) > 1:
        raise Refusal(f"`{name}` takes one formula, not {len(formulas)}.", formulas[1], "Remove the others.")
    known = ["reverse"] * (name in RUNNING) + ["decay"] * (name == "cumsum")
    keywords: dict[str, Node] = {}
    for keyword in [each for each in arguments if each.kind == "keyword"]:
        if keyword.word not in known:
            advice = f"It takes {listing([f'`{each}=`' for each in known])}." if known else "Remove it."
            raise Refusal(f"`{name}` has no keyword `{brief(keyword.word)}`.", keyword, advice)
        if keyword.word in keywords:
            raise Refusal(f"`{keyword.word}` is given twice.", keyword, "Keep one of them.")
        keywords[keyword.word] = keyword.children[0]
    reverse = keywords.pop("reverse", None)
    if reverse and (reverse.kind != "name" or reverse.word not in ("True", "False")):
        raise Refusal("`reverse` is `True` or `False`.", reverse, "Write `reverse=True`.")
    values = [read_value(each, scope) for each in (*formulas, *keywords.values())]
    return Along(name, indices, values, reverse is not None and reverse.word == "True").call
