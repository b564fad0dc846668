"""Rewriting and substitution in typed expressions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from tensorcalc.language import build
from tensorcalc.language.expressions import (
    Boundary,
    Call,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
    Tensor,
    free_indices,
)
from tensorcalc.language.positions import still_checked, tidy, ungroup, unwrapped
from tensorcalc.language.traversal import walk


def rebuild(node: Expression, children: Sequence[Expression]) -> Expression:
    """`node` with other children."""
    if tuple(children) == node.children:
        return node
    match node:
        case Call("cast"):
            return build.cast(children[0], node.dtype)
        case Call(function):
            return build.call(function, *children)
        case Load(tensor):
            changes = zip(node.children, map(tidy, children), tensor.shape, strict=False)
            return Load(tensor, tuple([still_checked(*change) for change in changes]))
        case Reduce(reduction, indices):
            return build.reduce(reduction, indices, children[0])
        case Boundary(kind, _, margins, fill):
            new_margins = tuple(children[1 : 1 + len(margins)])
            return Boundary(kind, tidy(children[0]), new_margins, fill and children[-1])
    assert isinstance(node, Group)
    pairs = zip(children, node.indices, strict=True)
    parts = [new for new, old in pairs if isinstance(new, Index) and new.extent is old.extent]
    return Group(tuple(parts)) if len(parts) == len(children) else ungroup(node, children)


def rewrite(expression: Expression, rule: Callable[[Expression], Expression | None]) -> Expression:
    """Apply `rule` to every node, children first. A rule that gives None leaves its node."""
    done: dict[Expression, Expression] = {}
    for node in walk(expression):
        new = rebuild(node, [done[child] for child in node.children]) if node.children else node
        done[node] = rule(new) or new
    return done[expression]


def substitute(expression: Expression, values: Mapping[Index, Expression]) -> Expression:
    """Replace free indices, all at once. A local index that would capture a value is renamed."""
    values = {index: value for index, value in values.items() if index is not value}
    done: dict[Expression, Expression] = {}

    def visit(node: Expression) -> Expression:
        if isinstance(node, Index):
            # A group stays one only as a whole subscript.
            return unwrapped(values.get(node, node))
        if values.keys().isdisjoint(node.free):
            return node
        if node not in done:
            if isinstance(node, Reduce):
                done[node] = _substitute_under(node, values)
            elif isinstance(node, Load):
                subscripts = [values.get(s, s) if isinstance(s, Index) else visit(s) for s in node.subscripts]
                done[node] = rebuild(node, subscripts)
            else:
                done[node] = rebuild(node, [visit(child) for child in node.children])
        return done[node]

    return visit(expression)


def _substitute_under(node: Reduce, values: Mapping[Index, Expression]) -> Expression:
    inner = {index: values[index] for index in node.free if index in values}
    arriving = free_indices(inner.values())
    taken = [*arriving, *node.body.free, *node.indices]
    indices = []
    for index in node.indices:
        renamed = index
        if index in arriving:
            inner[index] = renamed = fresh_index(index, taken)
            taken.append(renamed)
        indices.append(renamed)
    return build.reduce(node.reduction, indices, substitute(node.body, inner))


def fresh_index(model: Index, taken: Collection[Index]) -> Index:
    """An index with the range of `model`, and a name like its name that is not `taken`."""
    names = {index.name for index in taken}
    name = model.name
    while name in names:
        name += "'"
    return Index(name, model.extent)


def fresh_indices(models: Sequence[Index], taken: Collection[Index]) -> tuple[Index, ...]:
    made: list[Index] = []
    for model in models:
        made.append(fresh_index(model, [*taken, *made]))
    return tuple(made)


def with_own_indices(expression: Expression) -> Expression:
    """The expression with no index that two scopes share. The new names cannot be written in a program."""
    count = 0

    def rule(node: Expression) -> Expression | None:
        nonlocal count
        if not isinstance(node, Reduce):
            return None
        count += 1
        own = {index: Index(f"{index.name}#{count}", index.extent) for index in node.indices}
        return Reduce(node.reduction, tuple(own.values()), substitute(node.body, own))

    return rewrite(expression, rule)


def replace_tensors(expression: Expression, tensors: Mapping[Tensor, Tensor]) -> Expression:
    def rule(node: Expression) -> Expression | None:
        if isinstance(node, Load) and node.tensor in tensors:
            return Load(tensors[node.tensor], node.subscripts)
        return None

    return rewrite(expression, rule)
