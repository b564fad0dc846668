"""Which formulas cannot be zero or negative. The root of one has a finite slope, and needs no guard."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tensorcalc.language import build
from tensorcalc.language.expressions import Constant, Expression, Load, Reduce, Size, Tensor
from tensorcalc.language.positions import is_padded
from tensorcalc.language.statements import Define, Statement
from tensorcalc.language.traversal import walk

#: A smaller number may be zero in half precision.
_LEAST_POSITIVE = 1e-7


def never_negative(statements: Iterable[Statement]) -> set[Tensor]:
    found: set[Tensor] = set()
    for each in statements:
        if isinstance(each, Define) and each.body in _never_negative_parts(each.body, found):
            found.add(each.target)
    return found


def is_positive(formula: Expression, known: Collection[Tensor]) -> bool:
    """Whether it is like `variance + 1e-5`. The `known` tensors are never negative."""
    terms = formula.children if build.is_call(formula, "add") else ()
    has_floor = any([isinstance(each, Constant) and each.value.real >= _LEAST_POSITIVE for each in terms])
    return has_floor and formula in _never_negative_parts(formula, known)


def _never_negative_parts(formula: Expression, known: Collection[Tensor]) -> set[Expression]:
    found: set[Expression] = set()
    for node in walk(formula):
        if isinstance(node, Size) or (node.dtype.kind == "f" and _keeps_its_sign(node, found, known)):
            found.add(node)
    return found


def _keeps_its_sign(node: Expression, found: set[Expression], known: Collection[Tensor]) -> bool:
    if isinstance(node, Constant):
        return bool(node.value.real >= 0)
    if isinstance(node, Load):
        return node.tensor in known and not any(map(is_padded, node.subscripts))
    if build.is_call(node, "power"):
        return build.is_constant(node.children[1], 2)
    is_sum = isinstance(node, Reduce) and node.reduction == "sum"
    is_closed = is_sum or build.is_call(node, "add", "multiply", "divide", "cast")
    return build.is_call(node, "abs", "abs2", "exp") or (is_closed and found.issuperset(node.children))
