"""Gives every local index an identity of its own, and spells `...` out as indices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    Call,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
)
from tensorcalc.language.syntax import Assignment, Axis, Clause

_Scope = Mapping[Index, tuple[Index, ...]]


def written_name(index: Index) -> str:
    """The name that an index has in the text. The axes of `...` are `…0`, `…1` and so on."""
    return index.name.partition("#")[0]


def separate_scopes(statement: Assignment, ellipsis_rank: int | None) -> Assignment:
    """Rename local indices apart, and replace `...` by `ellipsis_rank` indices unless that is None.

    A range that depends on other indices gets a clause for each index that it binds.
    """
    locations = dict(statement.locations)
    reductions = 0
    dependent = {clause.index: clause for clause in statement.clauses if clause.needs}
    clauses = [each for each in statement.clauses if not each.needs or each.index in statement.reduced]

    def spell(index: Index, suffix: str) -> tuple[Index, ...]:
        if index is ELLIPSIS and ellipsis_rank is not None:
            return tuple(Index(f"…{axis}{suffix}") for axis in range(ellipsis_rank))
        return (Index(index.name + suffix),)

    def visit_all(nodes: Sequence[Expression], scope: _Scope) -> tuple[Expression, ...]:
        result: list[Expression] = []
        for node in nodes:
            result += scope.get(node, (node,)) if isinstance(node, Index) else (visit(node, scope),)
        return tuple(result)

    def indices(nodes: Sequence[Index], scope: _Scope) -> tuple[Index, ...]:
        return tuple(each for node in nodes for each in scope.get(node, (node,)))

    def visit(node: Expression, scope: _Scope) -> Expression:
        nonlocal reductions
        match node:
            case Index():
                return scope.get(node, (node,))[0]
            case Load(tensor, subscripts):
                load = Load(tensor, visit_all(subscripts, scope))
                if node in statement.locations:
                    locations.setdefault(load, statement.locations[node])
                return load
            case Call(function, arguments):
                return Call(function, visit_all(arguments, scope))
            case Group(parts):
                return Group(indices(parts, scope))
            case Boundary(kind, position, margins, fill):
                return Boundary(kind, visit(position, scope), margins, fill and visit(fill, scope))
            case Reduce(reduction, local, body):
                reductions += 1
                inner = {**scope, **{index: spell(index, f"#{reductions}") for index in local}}
                for clause in [dependent[index] for index in local if index in dependent]:
                    ends = visit(clause.start, inner), visit(clause.stop, inner)
                    clauses.append(Clause(inner[clause.index][0], *ends))
                return Reduce(reduction, indices(local, inner), visit(body, inner))
        return node

    outer = {ELLIPSIS: spell(ELLIPSIS, "")}
    axes: list[Axis] = []
    for axis in statement.axes:
        axes += [replace(axis, subscript=each) for each in visit_all([axis.subscript], outer)]
    return replace(
        statement,
        axes=tuple(axes),
        body=visit(statement.body, outer),
        reduced=indices(statement.reduced, outer),
        finaliser=statement.finaliser and visit(statement.finaliser, outer),
        clauses=tuple(clauses),
        locations=locations,
    )
