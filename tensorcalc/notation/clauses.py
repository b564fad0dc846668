"""Reading the ranges at the end of a statement, which may depend on its other indices."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from tensorcalc.language.expressions import Constant, Expression, Index, Reduce
from tensorcalc.language.syntax import Clause
from tensorcalc.notation.refusals import Refusal, listing
from tensorcalc.notation.restrictions import without_step
from tensorcalc.notation.scope import Scope
from tensorcalc.notation.subscripts import read_integer
from tensorcalc.notation.tree import Node
from tensorcalc.notation.values import check_size, read_value


def read_bound(node: Node, scope: Scope, role: str) -> Expression:
    bound = read_integer(node, scope, read_value, role)
    check_size(bound, node)
    return bound


def read_clauses(nodes: Sequence[Node], scope: Scope) -> tuple[Clause, ...]:
    clauses: dict[Index, Clause] = {}
    indices = [scope.read_index(node.children[0]) for node in nodes]
    for node, index in zip(nodes, indices, strict=True):
        call = node.children[1]
        if index in clauses:
            raise Refusal(f"The index {index.name} is given two ranges.", node, "Keep one of them.")
        if call.word != "range" or not call.children:
            advice = "Write `range(stop)` or `range(start, stop)`. The length of an axis is `size(A, 0)`."
            raise Refusal("A clause needs a `range`.", call, advice)
        if len(call.children) > 2:
            advice = f"Put the step in the subscripts instead, as in `x[2*{index.name}]`."
            raise Refusal("A range has no step.", call.children[2], advice, without_step(node, scope))
        bounds = [_read_end(child, index, scope) for child in call.children]
        clauses[index] = Clause(index, bounds[0] if len(bounds) == 2 else Constant(0), bounds[-1])
    try:
        TopologicalSorter({index: clause.needs for index, clause in clauses.items()}).prepare()
    except CycleError as error:
        circle = error.args[1]
        where = next(node for node in nodes if node.word == circle[0].name)
        advice = "For a scalar of the same name, write `$` before it."
        raise Refusal(f"The range of {circle[0].name} depends on itself.", where, advice) from None
    return tuple(clauses.values())


def _read_end(node: Node, index: Index, scope: Scope) -> Expression:
    if not _mentions_an_index(node, scope):
        return read_bound(node, scope, "A range")
    if index.name in scope.targeted:
        try:
            read_bound(node, scope, f"{index.name} is an axis of the target, so its range")
        except Refusal as refusal:
            refusal.advice = f"To set only a triangle, write `where(j < i, …, 0)`. {refusal.advice}"
            raise
    inner = scope._replace(local=frozenset(scope.usage.local_indices))
    end = read_integer(node, inner, read_value, "A range", may_vary=True)
    check_size(end, node)
    return end


def _mentions_an_index(node: Node, scope: Scope) -> bool:
    if node.kind in ("name", "index"):
        is_scalar = node.word in scope.counters or scope.is_only_an_offset(node.word)
        return scope.has_index(node.word) and not is_scalar
    children = node.children[1:] if (node.kind, node.word) == ("call", "size") else node.children
    return any([_mentions_an_index(child, scope) for child in children])


def needed_indices(
    nodes: Sequence[Node],
    clauses: Sequence[Clause],
    whole: Expression,
    known: Collection[Index],
    local_names: Collection[str],
) -> list[Index]:
    """The indices that only the ranges of the reductions in `whole` bring into it, besides the `known`."""
    needs = {clause.index: clause.needs for clause in clauses if clause.needs}
    if not needs:
        return []
    found = _with_needs(_free(whole, needs, {}), needs)
    for index in found:
        if index.name in local_names and index not in known:
            dependent = next(each for each in needs if index in needs[each])
            where = next(node for node in nodes if node.word == dependent.name)
            cause = (
                f"The range of {dependent.name} depends on {index.name}, "
                f"but {dependent.name} is reduced outside the reduction over {index.name}."
            )
            advice = f"Reduce {listing([index.name, dependent.name])} together, or {index.name} outermost."
            raise Refusal(cause, where, advice)
    return [index for index in found if index not in known]


def _with_needs(indices: Sequence[Index], needs: Mapping[Index, Sequence[Index]]) -> list[Index]:
    found = list(indices)
    for index in found:
        found += [each for each in needs.get(index, ()) if each not in found]
    return found


def _free(
    node: Expression, needs: Mapping[Index, Sequence[Index]], done: dict[Expression, list[Index]]
) -> list[Index]:
    """The free indices, with those that the ranges of the node's reductions depend on."""
    if node not in done:
        local = node.indices if isinstance(node, Reduce) else ()
        inner = [*node.free, *[index for child in node.children for index in _free(child, needs, done)]]
        inner += [each for index in local for each in needs.get(index, ())]
        done[node] = [index for index in dict.fromkeys(inner) if index not in local]
    return done[node]
