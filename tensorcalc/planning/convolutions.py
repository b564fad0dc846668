"""Lets products read and write at shifted positions, as convolutions do, with no unrolled copy.

Ordering stores `x[c,i+a]` as a tensor with three axes, so that any library can multiply it as a matrix, and
the deriver scatters its gradient back. Our own kernel for products needs neither.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Boundary, Expression, Index, Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.positions import is_padded, linear, tidy, unwrapped
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, covers, size, volume
from tensorcalc.language.simplify import can_inline
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.planning.fusion import reader_counts
from tensorcalc.planning.patterns import (
    as_own_product,
    as_pair,
    has_boundary,
    is_window,
    suits_our_kernel,
    with_factors,
)

#: With so many reads of each entry, a copy costs less than the tests for an edge.
_LEAST_TAPS = 6


def with_convolutions(routine: Routine) -> Routine:
    if not any([(pair := as_pair(each.body)) and suits_our_kernel(pair) for each in routine.statements]):
        return routine
    readers = reader_counts(routine)
    block, formulas = Block.beside(routine), dict[Tensor, Define]()
    extended: dict[Define, Tensor] = {}

    def in_place(load: Expression) -> Expression:
        source = formulas.get(load.tensor) if isinstance(load, Load) else None
        if source and is_window(source.body) and can_inline(source.target, load.children):
            load = window if is_window(window := source.at(load.children)) else load
        return _from_extended(load, block, extended) if isinstance(load, Load) and is_window(load) else load

    for statement in routine.statements:
        body = statement.body
        if isinstance(statement, Scatter) and isinstance(body, Load) and covers(body.tensor, body.subscripts):
            source = formulas.get(body.tensor)
            # A product that is added to a slice is better made apart than in zeros of the whole size.
            is_slice = statement.base and volume(statement.indices) < size(statement.target)
            if source and readers[body.tensor] == 1 and not is_slice:
                body = source.at(body.subscripts)
        pair = as_pair(body)
        if pair and suits_our_kernel(pair) and isinstance(statement, Define | Scatter):
            whole = replace(statement, body=with_factors(body, in_place(pair.left), in_place(pair.right)))
            found = _into_extended(whole, block.within()) if isinstance(whole, Scatter) else [whole]
            if found and as_own_product(found[0]):
                *before, statement = found
                block.statements += before
        if isinstance(statement, Define):
            formulas[statement.target] = statement
        block.statements.append(statement)
    return without_dead_statements(routine.with_statements(block.statements))


def with_edges_written_out(statement: Statement, block: Block) -> Statement:
    """A loop that slides a wide window over boundaries reads a copy that has them. `block` gains that."""
    extended: dict[Define, Tensor] = {}

    def rule(node: Expression) -> Expression | None:
        if not (isinstance(node, Load) and has_boundary(node) and is_window(node)):
            return None
        entries = volume(_extension(node)[0])
        is_reused = volume(node.free) >= _LEAST_TAPS * entries and entries <= 2 * size(node.tensor)
        return _from_extended(node, block, extended) if is_reused else None

    return statement.map(lambda body: rewrite(body, rule)) if isinstance(statement, Define) else statement


def _extension(load: Load) -> tuple[tuple[Index, ...], list[Expression], list[Expression]]:
    """Indices over all the positions that it asks for, its subscripts there, and its own among them."""
    spans = [
        linear(unwrapped(each)).bounds() if isinstance(each, Boundary) else None for each in load.subscripts
    ]
    lengths = zip(spans, load.tensor.shape, strict=True)
    entry = axis_indices([build.integer(span[1] - span[0] + 1) if span else n for span, n in lengths])
    outer: list[Expression] = list(entry)
    inner = list(load.subscripts)
    for axis, (span, subscript) in enumerate(zip(spans, load.subscripts, strict=True)):
        if span and isinstance(subscript, Boundary):
            first = build.integer(span[0])
            outer[axis] = Boundary(subscript.kind, tidy(build.add(entry[axis], first)), (), subscript.fill)
            inner[axis] = tidy(build.subtract(subscript.position, first))
    return entry, outer, inner


def _from_extended(load: Load, block: Block, extended: dict[Define, Tensor]) -> Load:
    """The same entries, from a copy of the tensor that has its boundaries written out."""
    if not has_boundary(load):
        return load
    entry, outer, inner = _extension(load)
    key = Define(load.tensor, entry, Load(load.tensor, tuple(outer)))
    if key not in extended:
        extended[key] = block.define(load.tensor.name, entry, key.body)
    return Load(extended[key], tuple(inner))


def _into_extended(statement: Scatter, block: Block) -> Sequence[Statement]:
    """A scatter with no base and no boundaries, and then what gives the target."""
    target, place = statement.target, Load(statement.target, statement.subscripts)
    if statement.combine != "sum" or not is_window(place):
        return []
    entry, outer, inner = _extension(place)
    edges = [each for each in outer if isinstance(each, Boundary)]
    if not (edges or statement.base):
        return [statement]
    wide = block.scatter(
        target.name, [each.extent for each in entry], inner, statement.indices, statement.body
    )
    if not all(map(is_padded, edges)):
        return [*block.statements, Scatter(target, statement.base, tuple(outer), entry, Load(wide, entry))]
    own, cropped = axis_indices(target.shape), []
    for index, subscript, length in zip(own, outer, wide.lengths, strict=True):
        first = linear(unwrapped(subscript)).offset
        position = tidy(build.subtract(index, build.integer(first)))
        is_inside = first <= 0 and index.length - first <= length
        cropped.append(position if is_inside else Boundary("pad", position))
    before = [Load(statement.base, own)] if statement.base else []
    return [*block.statements, Define(target, own, build.add(*before, Load(wide, tuple(cropped))))]
