"""Reading the arguments of `softmax[j](…)`, `cumsum[j](…)`, `stack[c](…)` and their kin."""

from __future__ import annotations

from tensorcalc.language.along import RUNNING, Along
from tensorcalc.language.expressions import ELLIPSIS, Expression, Index
from tensorcalc.notation.refusals import Refusal
from tensorcalc.notation.scope import Scope, check_keyword, read_flag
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
        check_keyword(name, keyword, known, "Remove it.")
        if keyword.word in keywords:
            raise Refusal(f"`{keyword.word}` is given twice.", keyword, "Keep one of them.")
        keywords[keyword.word] = keyword.children[0]
    is_reversed = "reverse" in keywords and read_flag("reverse", keywords.pop("reverse"))
    values = [read_value(each, scope) for each in (*formulas, *keywords.values())]
    return Along(name, indices, values, is_reversed).call
