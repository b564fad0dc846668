"""Walks over expressions, typed or not."""

from __future__ import annotations

from tensorcalc.language.expressions import Expression, Load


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
