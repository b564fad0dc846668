"""Walks over expressions, typed or not."""

from __future__ import annotations

from tensorcalc.language.expressions import Call, Expression, Load, Reduce
from tensorcalc.language.functions import FUNCTIONS


def walk(*roots: Expression) -> list[Expression]:
    """Every node once, children before their parents, left to right."""
    order: list[Expression] = []
    seen: set[Expression] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            if node.children:
                stack.append((node, True))
                stack.extend([(child, False) for child in reversed(node.children)])
            else:
                order.append(node)
    return order


def loads(*roots: Expression) -> list[Load]:
    """Every distinct load, those inside subscripts too."""
    return [node for node in walk(*roots) if isinstance(node, Load)]


def may_round_differently(expression: Expression) -> bool:
    """Whether a typed expression does more than the operations whose rounding IEEE 754 fixes."""
    return any(
        isinstance(node, Reduce) or not FUNCTIONS[node.function].is_exact
        for node in walk(expression)
        if isinstance(node, Call) or (isinstance(node, Reduce) and node.reduction in ("sum", "prod"))
        if node.dtype.kind in "fc"
    ) or any(node.dtype.kind == "c" for node in walk(expression))
