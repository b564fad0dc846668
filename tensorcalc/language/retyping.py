"""The same routine for other types: with numbers in place of formulas in the sizes, or in other dtypes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.expressions import Constant, DType, Expression, Group, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import whole
from tensorcalc.language.rewriting import fresh_index, rebuild, rewrite
from tensorcalc.language.scans import with_recurrences
from tensorcalc.language.sizes import is_symbolic
from tensorcalc.language.statements import Opaque, Recurrence, Routine, with_tensors
from tensorcalc.language.traversal import walk


def exactly(expression: Expression) -> Expression:
    """The expression with the current sizes filled in."""
    return rewrite(expression, lambda node: _filled(node) if isinstance(node, Constant) else None)


def _filled(node: Expression) -> Expression:
    return build.integer(int(whole(node))) if isinstance(node, Constant) and is_symbolic(node.value) else node


def retyped(routine: Routine, dtypes: Mapping[DType, DType], fills_sizes: bool) -> Routine:
    """The routine with `dtypes` replaced, and if asked, with the current sizes filled in."""
    length = _filled if fills_sizes else lambda node: node
    tensors = {
        each: Tensor(each.name, tuple(map(length, each.shape)), dtypes.get(each.dtype, each.dtype))
        for each in routine.tensors
    }

    def indices(old: Iterable[Index]) -> tuple[Index, ...]:
        # Indices of one name may differ in their formulas alone, and have to stay apart.
        return tuple(
            [renamed.setdefault(index, _apart(index, length(index.extent), renamed)) for index in old]
        )

    def visit(root: Expression) -> Expression:
        done: dict[Expression, Expression] = {}
        for node in walk(root):
            children = [done[child] for child in node.children]
            if isinstance(node, Index):
                new: Expression = indices([node])[0]
            elif isinstance(node, Group):
                new = Group(indices(node.indices))
            elif isinstance(node, Load):
                new = Load(tensors.get(node.tensor, node.tensor), tuple(children))
            elif isinstance(node, Reduce):
                new = build.reduce(node.reduction, indices(node.indices), children[0])
            elif build.is_call(node, "cast"):
                new = build.cast(children[0], dtypes.get(node.dtype, node.dtype))
            else:
                new = rebuild(node, children) if children else length(node)
            done[node] = build.cast(new, dtypes[new.dtype]) if new.dtype in dtypes else new
        return done[root]

    def recurrence_of(old: Recurrence[Routine]) -> Recurrence[Routine]:
        stepping = replace(old.stepping, length=length(old.stepping.length))
        if fills_sizes and (first := stepping.origin.first) is not None:
            stepping = replace(stepping, origin=stepping.origin._replace(first=int(first)))
        return Recurrence(stepping, retyped(old.body, dtypes, fills_sizes), old.carried)

    statements = []
    for statement in with_recurrences(routine, recurrence_of).statements:
        renamed: dict[Index, Index] = {}
        new = with_tensors(statement.map(visit), tensors)
        statements.append(new if isinstance(new, Opaque) else replace(new, indices=indices(new.indices)))
    inputs, outputs = (tuple(map(tensors.__getitem__, each)) for each in (routine.inputs, routine.outputs))
    return Routine(inputs, tuple(statements), outputs)


def _apart(index: Index, extent: Expression, renamed: Mapping[Index, Index]) -> Index:
    new = Index(index.name, extent)
    return fresh_index(new, renamed.values()) if new in renamed.values() else new
