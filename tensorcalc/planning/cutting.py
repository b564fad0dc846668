"""The one way to cut an index: slices under a limit on memory, blocks of a wide statement, Dask's chunks.

In a piece, a shorter index counts from the piece's start. A load that can be given just its own part of a
tensor uses that index as it is. Any other use adds the start back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import INTEGER, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.positions import tidy
from tensorcalc.language.rewriting import fresh_index, rebuild
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Define, Iteration, Port, Routine, Scatter, piece_shape
from tensorcalc.language.traversal import walk
from tensorcalc.planning.patterns import as_exclusive_product

Visit: TypeAlias = Callable[[Expression], Expression]


def in_piece(
    root: Expression,
    pieces: Mapping[Index, Index],
    start_of: Callable[[Index], Expression],
    access: Callable[[Load, Visit], Load],
) -> Expression:
    """`root` within a piece. `access` says what a load reads there, given the way to move a subscript."""
    done: dict[Expression, Expression] = {}

    def visit(node: Expression) -> Expression:
        if isinstance(node, Index):
            return build.add(pieces[node], start_of(node)) if node in pieces else node
        if node not in done:
            if isinstance(node, Load):
                done[node] = access(node, visit)
            elif isinstance(node, Reduce):
                indices = [pieces.get(index, index) for index in node.indices]
                done[node] = build.reduce(node.reduction, indices, visit(node.body))
            else:
                done[node] = rebuild(node, [visit(child) for child in node.children])
        return done[node]

    return visit(root)


def axis_along(load: Load, index: Index | None) -> int | None:
    """The first axis that `index` runs over by itself, from end to end."""
    for axis, subscript in enumerate(load.subscripts):
        if subscript is index and index.extent is load.tensor.shape[axis]:
            return axis
    return None


def index_over(load: Load, axis: int) -> Index | None:
    index = load.subscripts[axis]
    return index if isinstance(index, Index) and axis_along(load, index) == axis else None


def port_of(statement: Define | Scatter, index: Index) -> Port:
    """The target's axis that is cut; or else how the results of the pieces are joined."""
    axis, body = axis_along(Load(statement.target, statement.subscripts), index), statement.body
    combine = body.reduction if isinstance(body, Reduce) and index in body.indices else "sum"
    return Port(statement.target, axis, combine if axis is None else None)


def can_slice(statement: Define | Scatter, index: Index) -> bool:
    body = statement.body
    binders = [node for node in statement.nodes if isinstance(node, Reduce) and index in node.indices]
    if product := as_exclusive_product(body):
        return index not in (*product.along, *product.left_out)
    if index in statement.indices:
        return not binders
    return (
        isinstance(statement, Define) and binders == [body] and bool(REDUCTIONS[binders[0].reduction].combine)
    )


def over_a_slice(
    statement: Define | Scatter,
    index: Index | None,
    target: Port,
    sources: Mapping[Load, Port],
    count: int,
    start: Expression,
) -> Define | Scatter:
    """The statement for `count` values of `index`, on the pieces `target` and `sources`, with no base."""
    written = Load(statement.target, statement.subscripts)
    nodes = walk(written, statement.body)
    local = [each for node in nodes if isinstance(node, Reduce) for each in node.indices]
    taken = [*statement.indices, *local, *[node for node in nodes if isinstance(node, Index)]]
    pieces = {index: fresh_index(Index(index.name, build.integer(count)), taken)} if index else {}

    def moved(root: Expression, ports: Mapping[Load, Port]) -> Expression:
        def access(load: Load, visit: Visit) -> Load:
            port, subscripts = ports[load], enumerate(load.subscripts)
            own = [pieces[index] if index and n == port.axis else tidy(visit(each)) for n, each in subscripts]
            return Load(port.tensor, tuple(own))

        return in_piece(root, pieces, lambda _: start, access)

    indices = tuple([pieces.get(each, each) for each in statement.indices])
    body = moved(statement.body, sources)
    if isinstance(statement, Define):
        return Define(target.tensor, indices, body)
    subscripts = moved(written, {**sources, written: target}).children
    return Scatter(target.tensor, None, subscripts, indices, body, statement.combine)


def iteration_of(
    length: int,
    chunk: int,
    reads: Iterable[Port],
    writes: Iterable[Port],
    write_body: Callable[[Block, Mapping[Port, Port], int, Expression], Sequence[Tensor]],
    carried: int = 0,
    start_name: str = "start",
) -> Iteration[Routine]:
    """A loop whose bodies `write_body` writes, from the pieces of `reads`, their length and their start."""
    reads, bodies = tuple(dict.fromkeys(reads)), {}
    for count in dict.fromkeys([chunk, length % chunk or chunk]):
        block = Block()
        pieces = {port: piece_of(port, count, block) for port in reads}
        start = block.tensor(start_name, (), INTEGER)
        outputs = write_body(block, pieces, count, Load(start))
        inputs = (*[piece.tensor for piece in pieces.values()], start)
        bodies[count] = Routine(inputs, tuple(block.statements), tuple(outputs))
    return Iteration(length, chunk, reads, tuple(writes), bodies, carried)


def piece_of(port: Port, count: int, block: Block) -> Port:
    return port._replace(tensor=block.tensor(port.tensor.name, piece_shape(port, count), port.tensor.dtype))


def with_base_added_last(statement: Scatter, base: Tensor, names: Block) -> tuple[Scatter, Define]:
    """A scattered sum that starts from zeros, and so can be cut, and then the statement that adds `base`."""
    target, entry = statement.target, axis_indices(base.shape)
    terms = names.tensor(target.name, target.shape, target.dtype)
    total = Define(target, entry, build.add(Load(base, entry), Load(terms, entry)))
    return replace(statement, target=terms, base=None), total
