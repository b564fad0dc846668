"""Finds tensors that equal a transpose of themselves, so that a product computes only half of them.

A tensor times itself is symmetric, and so is a product of such tensors whose symmetries fit together.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.rewriting import substitute
from tensorcalc.language.statements import Define, Routine, Statement
from tensorcalc.language.traversal import walk
from tensorcalc.planning.fusion import reader_counts
from tensorcalc.planning.patterns import as_matrix_product, is_whole, with_factors

#: For each axis, the one that it changes places with.
Swap: TypeAlias = tuple[int, ...]


def symmetries(statements: Iterable[Statement]) -> dict[Tensor, Swap]:
    known: dict[Tensor, Swap] = {}
    for statement in statements:
        if isinstance(statement, Define) and (swap := _symmetry(statement, known)):
            known[statement.target] = swap
    return known


def _symmetry(statement: Define, known: Mapping[Tensor, Swap]) -> Swap | None:
    loads, indices = statement.loads, statement.indices
    if len(indices) < 2 or not 0 < len(loads) <= 2 or not all(map(is_whole, loads)):
        return None
    for images in _images(statement, known):
        renaming = _matching(loads, images)
        moved = [renaming.get(index, index) for index in indices] if renaming else []
        if set(moved) == set(indices) and tuple(moved) != indices:
            return tuple(map(indices.index, moved))
    return None


def _images(statement: Define, known: Mapping[Tensor, Swap]) -> Iterator[Sequence[Load]]:
    """Loads that could stand for the statement's own without changing its value."""
    body, loads = statement.body, statement.loads
    if len(loads) == 1:
        nodes = [node for node in walk(body) if not isinstance(node, Load | Index)]
        if loads[0].tensor in known and not any(map(_uses_indices, nodes)):
            yield [_swapped(loads[0], known)]
        return
    terms = body
    if (
        isinstance(body, Reduce)
        and body.reduction == "sum"
        and set(body.indices).isdisjoint(statement.indices)
    ):
        terms = body.body
    if not (build.is_call(terms, "add", "multiply", "mul_no_nan") and terms.arguments == tuple(loads)):
        return
    left, right = loads
    if left.tensor is right.tensor:
        yield right, left
    if left.tensor in known or right.tensor in known:
        yield _swapped(left, known), _swapped(right, known)


def _uses_indices(node: Expression) -> bool:
    return isinstance(node, Reduce) or any(isinstance(child, Index) for child in node.children)


def _swapped(load: Load, known: Mapping[Tensor, Swap]) -> Load:
    swap = known.get(load.tensor, range(len(load.subscripts)))
    return Load(load.tensor, tuple([load.subscripts[axis] for axis in swap]))


def _matching(loads: Sequence[Load], images: Sequence[Load]) -> dict[Index, Index] | None:
    """The renaming of indices that turns each load into its image, if there is one."""
    renaming: dict[Index, Index] = {}
    for load, image in zip(loads, images, strict=True):
        for old, new in zip(load.free, image.free, strict=True):
            if renaming.setdefault(old, new) is not new:
                return None
    return renaming


def symmetrise_factors(routine: Routine) -> Routine:
    """`P*G + (P*G)ᵀ` as `P*(G + Gᵀ)` where `P` is symmetric, as in the gradient of such a product."""
    known = symmetries(routine.statements)
    if not known:
        return routine
    reads = reader_counts(routine)
    products = {
        statement.target: statement
        for statement in routine.statements
        if isinstance(statement, Define) and reads[statement.target] == 1
        if (pair := as_matrix_product(statement)) and pair.is_dense
    }
    block = Block.beside(routine)
    for statement in routine.statements:
        loads = statement.loads
        is_sum = build.is_call(statement.body, "add") and statement.body.children == tuple(loads)
        if statement.target in known and is_sum and loads[0].tensor is loads[-1].tensor in products:
            one, two = (products[load.tensor].at(load.subscripts) for load in loads)
            if joined := _joined(one, two, known, block):
                statement = Define(statement.target, statement.indices, joined)
        block.statements.append(statement)
    return routine.with_statements(block.statements)


def _joined(
    one: Expression, two: Expression, known: Mapping[Tensor, Swap], block: Block
) -> Expression | None:
    """The sum of two products as one, if they share a factor up to its symmetry."""
    assert isinstance(one, Reduce)
    assert isinstance(two, Reduce)
    for place in (0, 1):
        shared, twin = one.body.children[place], two.body.children[place]
        if not (isinstance(shared, Load) and isinstance(twin, Load) and twin.tensor in known):
            continue
        renaming = _matching([_swapped(twin, known)], [shared]) if is_whole(twin) else None
        if renaming and all(
            new in one.indices if old in two.indices else new is old for old, new in renaming.items()
        ):
            first, second = one.body.children[1 - place], substitute(two.body.children[1 - place], renaming)
            return with_factors(one, shared, block.store(build.add(first, second)))
    return None
