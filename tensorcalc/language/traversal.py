"""Walks over expressions, typed or not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tensorcalc.language.expressions import Call, Expression, Index, Load, Reduce
from tensorcalc.language.functions import FUNCTIONS


def walk(*roots: Expression) -> list[Expression]:
    """Every node once, children before their parents, left to right."""
    order: list[Expression] = []
    seen: set[Expression] = set()
    parents: list[tuple[Expression, Iterator[Expression]]] = []
    siblings: Iterator[Expression] = iter(roots)
    while True:
        for node in siblings:
            if node not in seen:
                seen.add(node)
                if children := node.children:
                    parents.append((node, siblings))
                    siblings = iter(children)
                    break
                order.append(node)
        else:
            if not parents:
                return order
            node, siblings = parents.pop()
            order.append(node)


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


def written_size(root: Expression) -> tuple[int, int]:
    """How many nodes it has if no subtree is shared, and how deep they nest."""
    sizes, depths = dict[Expression, int](), dict[Expression, int]()
    for node in walk(root):
        sizes[node] = 1 + sum([sizes[child] for child in node.children])
        depths[node] = max([depths[child] + 1 for child in node.children], default=0)
    return sizes[root], depths[root]


def local_indices(nodes: Iterable[Expression]) -> list[Index]:
    """The indices of the reductions among these nodes, once for each reduction."""
    return [index for node in nodes if isinstance(node, Reduce) for index in node.indices]
