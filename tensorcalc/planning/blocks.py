"""Cuts a statement into blocks where whole-array operations would make a large temporary array."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.rewriting import rewrite, with_own_indices
from tensorcalc.language.shapes import axis_indices, size, volume
from tensorcalc.language.statements import Define, Port, Scatter, Statement, loop_statements
from tensorcalc.language.traversal import walk
from tensorcalc.planning.cutting import (
    axis_along,
    iteration_of,
    over_a_slice,
    piece_of,
    port_of,
    with_base_added_last,
)
from tensorcalc.planning.patterns import (
    as_exclusive_product,
    as_pair,
    copies_its_terms,
    is_search,
    is_strided,
)
from tensorcalc.planning.target import Placing


def widest(statement: Define | Scatter) -> tuple[Index, ...]:
    """The indices of the largest array that whole-array operations make for the statement."""
    return max(_made(statement), key=volume)


def _made(statement: Define | Scatter) -> list[tuple[Index, ...]]:
    body = statement.body
    pair = as_pair(body)
    roots = (pair.left, pair.right) if pair and not pair.guarded else (body, *statement.subscripts)
    # A sum of a view is no wider than its result, but a search or a sum in double precision copies it.
    made = [
        node.body.free if isinstance(node, Reduce) and copies_its_terms(node) else node.free
        for node in walk(*roots)
        if not is_strided(node)
    ]
    # A product that no layout was chosen for may have to copy either factor.
    factors = [pair.left.free, pair.right.free] if pair and not pair.is_plain else []
    return list(dict.fromkeys([statement.indices, *made, *factors]))


def in_blocks(statement: Define | Scatter, placing: Placing, names: Block) -> list[Statement] | None:
    """Statements that stand for this one, and are each narrower or a loop. None if it is narrow enough."""
    most = placing.block
    if all([volume(each) <= most for each in _made(statement)]) or as_exclusive_product(statement.body):
        return None
    if not (placing.cuts_targets and isinstance(statement, Define) and not is_strided(statement.body)):
        most = max(most, size(statement.target))
    if volume(widest(statement)) <= most:
        return None
    statement = statement.map(with_own_indices)
    wide, body = widest(statement), statement.body
    reduced = body.indices if isinstance(statement, Define) and isinstance(body, Reduce) else ()
    outer = (*statement.indices, *reduced)
    index = next((each for each in outer if each in wide and each.length > 1), None)
    if index is None:
        return _with_reductions_stored(statement, names, body.children if reduced else [body])
    chunk = max(1, index.length // -(-volume(wide) // most))
    reads = {load: Port(load.tensor, axis_along(load, index)) for load in statement.loads}
    if is_search(body) and index in body.indices:
        return _search(statement, index, chunk, reads, names)
    if isinstance(statement, Scatter) and statement.combine != "sum":
        return _onto_base(statement, index, chunk, reads, names)
    if isinstance(statement, Scatter) and statement.base:
        # The blocks' sums are joined in double precision, so the base waits until the end.
        return list(with_base_added_last(statement, statement.base, names))
    written = port_of(statement, index)

    def write_body(block: Block, pieces: Mapping[Port, Port], count: int, start: Expression) -> list[Tensor]:
        sources, piece = {load: pieces[port] for load, port in reads.items()}, piece_of(written, count, block)
        block.statements.append(over_a_slice(statement, index, piece, sources, count, start))
        return [piece.tensor]

    return loop_statements(iteration_of(index.length, chunk, reads.values(), [written], write_body))


def _with_reductions_stored(
    statement: Statement, names: Block, roots: Sequence[Expression]
) -> list[Statement]:
    """What is wide lies in an inner reduction, which can be cut once it is a statement of its own."""
    nested = set(walk(*[node.body for node in walk(*roots) if isinstance(node, Reduce)]))
    before, inner = len(names.statements), [node for node in walk(*roots) if isinstance(node, Reduce)]
    stored: dict[Expression, Expression] = {node: names.store(node) for node in inner if node not in nested}
    return [*names.statements[before:], statement.map(lambda body: rewrite(body, stored.get))]


def _onto_base(
    statement: Scatter, index: Index, chunk: int, reads: Mapping[Load, Port], names: Block
) -> list[Statement]:
    target, before = statement.target, len(names.statements)
    entry = axis_indices(target.shape)
    first = Load(statement.base, entry) if statement.base else build.constant(0, target.dtype)
    carried = Port(names.define(target.name, entry, first))

    def write_body(block: Block, pieces: Mapping[Port, Port], count: int, start: Expression) -> list[Tensor]:
        sources, piece = {load: pieces[port] for load, port in reads.items()}, piece_of(carried, count, block)
        scatter = over_a_slice(statement, index, piece, sources, count, start)
        assert isinstance(scatter, Scatter)
        block.statements.append(replace(scatter, base=pieces[carried].tensor))
        return [piece.tensor]

    loop = iteration_of(
        index.length, chunk, [*reads.values(), carried], [Port(target)], write_body, carried=1
    )
    return [*names.statements[before:], *loop_statements(loop)]


def _search(
    statement: Define | Scatter, index: Index, chunk: int, reads: Mapping[Load, Port], names: Block
) -> list[Statement]:
    """An argmax or argmin that carries the best value so far, and its position. The first NaN wins."""
    search, entry, before = statement.body, statement.indices, len(names.statements)
    assert isinstance(search, Reduce)
    extreme, beats = ("max", "greater") if search.reduction == "argmax" else ("min", "less")
    starts = [build.identity(extreme, search.body.dtype), build.ZERO]
    carried = [Port(names.define("best", entry, each)) for each in starts]
    shape = (*statement.target.shape, index.extent)
    terms = Define(names.tensor("terms", shape, search.body.dtype), (*entry, index), search.body)

    def write_body(block: Block, pieces: Mapping[Port, Port], count: int, start: Expression) -> list[Tensor]:
        piece = piece_of(Port(terms.target, len(entry)), count, block)
        sources = {load: pieces[port] for load, port in reads.items()}
        block.statements.append(stored := over_a_slice(terms, index, piece, sources, count, start))
        term, along = Load(piece.tensor, stored.indices), stored.indices[-1:]
        value, place = (block.store(build.reduce(each, along, term)) for each in (extreme, search.reduction))
        best, position = (Load(pieces[port].tensor, entry) for port in carried)
        is_first_nan = build.conjunction(
            [build.call("not_equal", value, value), build.call("equal", best, best)]
        )
        wins = build.call("logical_or", build.call(beats, value, best), is_first_nan)
        pairs = ((value, best), (build.add(place, start), position))
        return [block.define("best", entry, build.where(wins, *pair)) for pair in pairs]

    writes = [Port(names.tensor("best", statement.target.shape, search.body.dtype)), Port(statement.target)]
    loop = iteration_of(index.length, chunk, [*reads.values(), *carried], writes, write_body, carried=2)
    return [*names.statements[before:], *loop_statements(loop)]
