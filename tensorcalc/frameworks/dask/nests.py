"""A statement as a loop that can be cut into blocks, and the small routine that runs one block."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tensorcalc.frameworks.dask.windows import Reach, Spans, Window, axes_of
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Boundary, Expression, Group, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import Linear, padding
from tensorcalc.language.rewriting import with_own_indices
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Define, Routine, Scatter
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.cutting import Visit, in_piece
from tensorcalc.planning.patterns import as_exclusive_product

#: The reductions that give a position, and those that give the value there.
SEARCHES = {"argmax": "max", "argmin": "min"}


@dataclass(frozen=True, slots=True)
class Nest:
    """At each point of `indices`, `term` is combined into the entry `written`."""

    statement: Define | Scatter
    indices: tuple[Index, ...]
    term: Expression
    combine: str
    written: Load
    reads: tuple[Load, ...]
    axes: Mapping[Load, tuple[Reach, ...]]
    #: The indices that a block needs all of, and the construct that is the reason.
    uncut: Mapping[Index, str]


def nest_of(statement: Define | Scatter) -> Nest:
    body = statement.body
    indices, term = statement.indices, with_own_indices(body)
    uncut = {}
    combine = statement.combine if isinstance(statement, Scatter) else "set"
    if exclusive := as_exclusive_product(body):
        # By blocks it would take a time quadratic in the length.
        uncut = dict.fromkeys(exclusive.left_out, "the gradient of a product reduction")
    elif isinstance(statement, Define) and isinstance(term, Reduce):
        indices, combine, term = (*indices, *term.indices), term.reduction, term.body
    for node in walk(term):
        if isinstance(node, Reduce):
            inner = f"a {node.reduction} inside a formula that has too many points to store"
            reason = "the gradient of a product reduction" if as_exclusive_product(node) else inner
            uncut.update(dict.fromkeys(node.indices, reason))
    written = Load(statement.target, statement.subscripts)
    reads = tuple(loads(term, *statement.subscripts))
    axes = {access: axes_of(access) for access in (written, *reads)}
    return Nest(statement, indices, term, combine, written, reads, axes, uncut)


def block_routine(
    nest: Nest, spans: Spans, windows: Mapping[Load, tuple[Window, ...]], owners: Mapping[Load, Load]
) -> tuple[Routine, list[Index]]:
    """The routine of a block, and the indices whose offsets it takes after its windows.

    Loads with one owner share a window. Where the block lies does not show in the routine, so like blocks
    share a plan.
    """
    block = Block()
    local = {
        index: Index(f"{index.name}@{place}", build.integer(stop - start))
        for place, (index, (start, stop)) in enumerate(spans.items())
    }

    def tensor_for(access: Load) -> Tensor:
        shape = [build.integer(each.length) for each in windows[access]]
        return block.tensor(access.tensor.name, shape, access.dtype)

    target = tensor_for(nest.written)
    tensors = {owner: tensor_for(owner) for owner in dict.fromkeys(owners.values())}
    offsets: dict[Index, Tensor] = {}

    def offset_of(index: Index) -> Expression:
        if index not in local:
            return build.ZERO
        if index not in offsets:
            offsets[index] = block.tensor(f"the block of {index.name.partition('#')[0]}", (), INTEGER)
        return Load(offsets[index])

    def access(load: Load, visit: Visit) -> Load:
        fill = padding(load.subscripts)
        subscripts = [
            visit(axis.subscript) if axis.scales is None else _within(axis, own, local, fill and visit(fill))
            for axis, own in zip(nest.axes[load], windows[load], strict=True)
        ]
        return Load(target if load is nest.written else tensors[owners[load]], tuple(subscripts))

    indices = [local.get(index, index) for index in nest.indices]
    term, written = (in_piece(each, local, offset_of, access) for each in (nest.term, nest.written))
    entry, reduced = indices[: len(nest.statement.indices)], indices[len(nest.statement.indices) :]
    outputs = [target]
    if isinstance(nest.statement, Scatter):
        base = _identities(block, target, nest.combine)
        block.statements.append(Scatter(target, base, written.children, tuple(indices), term, nest.combine))
    elif nest.combine in SEARCHES and nest.indices[-1] in local:
        position = build.add(build.reduce(nest.combine, reduced, term), offset_of(nest.indices[-1]))
        block.statements.append(Define(target, tuple(entry), position))
        value = build.cast(term, INTEGER) if term.dtype.kind == "b" else term
        outputs.append(block.define("value", entry, build.reduce(SEARCHES[nest.combine], reduced, value)))
    else:
        block.statements.append(Define(target, tuple(entry), build.reduce(nest.combine, reduced, term)))
    inputs = (*tensors.values(), *offsets.values())
    return Routine(inputs, tuple(block.statements), tuple(outputs)), list(offsets)


def _identities(block: Block, target: Tensor, combine: str) -> Tensor | None:
    if combine in ("sum", "any", "set"):
        return None
    return block.define("start", axis_indices(target.shape), build.identity(combine, target.dtype))


def _within(axis: Reach, window: Window, local: Mapping[Index, Index], fill: Expression | None) -> Expression:
    """An affine subscript, as a position in its window."""
    subscript = axis.subscript
    if isinstance(subscript, Group):
        members = tuple([local.get(index, index) for index in subscript.indices])
        if _fills(members, subscript.indices, window):
            return Group(members)
    terms: dict[Expression, int] = {local.get(index, index): n for index, n in (axis.scales or {}).items()}
    position = Linear(terms, window.origin).expression()
    if not window.overruns:
        return position
    assert isinstance(subscript, Boundary)
    return Boundary(subscript.kind, position, (), fill if subscript.kind == "pad" else None)


def _fills(members: Sequence[Index], originals: Sequence[Index], window: Window) -> bool:
    """Whether a group is still a reshape of its window: only its outermost index may have been cut."""
    lengths = [index.length for index in members]
    return lengths[1:] == [index.length for index in originals[1:]] and math.prod(lengths) == window.length
