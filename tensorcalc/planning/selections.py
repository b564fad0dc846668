"""Computes the argument of `sort(…, lowest=c)` a few rows at a time, where it is too large to store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.rewriting import with_own_indices
from tensorcalc.language.shapes import size
from tensorcalc.language.statements import (
    Define,
    Factor,
    Iteration,
    Lengthwise,
    Port,
    Routine,
    Statement,
    factors_by_call,
    loop_statements,
)
from tensorcalc.planning.cutting import axis_along, iteration_of, over_a_slice, piece_of

#: A block has about this many entries, which stay in the cache between being computed and being searched.
_BLOCK = 2**18
#: A matrix product needs this many rows to run at its speed, and gets them while the block stays this small.
_PRODUCT_ROWS = 64
_LARGEST_BLOCK = 2**22


def with_selections_in_blocks(routine: Routine, budget: int) -> Routine:
    """For a fused routine. Tensors of more than `budget` entries count as too large."""
    large = {
        each.target: each
        for each in routine.statements
        if isinstance(each, Define) and size(each.target) > budget
    }
    calls, statements = factors_by_call(routine.statements), list[Statement]()
    for statement in routine.statements:
        if not (isinstance(statement, Lengthwise) and _is_cut(statement, large)):
            statements.append(statement)
        elif parts := calls.pop(statement.call, None):
            statements += loop_statements(_in_blocks(statement, parts, large, budget))
    changed = routine.with_statements(statements)
    return routine if changed is routine else without_dead_statements(changed)


def _is_cut(statement: Lengthwise, large: Mapping[Tensor, Define]) -> bool:
    keys = statement.operands[0]
    if statement.function != "sort" or keys not in large:
        return False
    return 2 * size(statement.target) <= size(keys) and size(keys) > keys.lengths[statement.axis]


def _in_blocks(
    first: Lengthwise, parts: Sequence[Factor], large: Mapping[Tensor, Define], budget: int
) -> Iteration[Routine]:
    (keys,) = first.operands
    rank = len(keys.shape)
    axis = max([n for n in range(rank) if n != rank + first.axis], key=lambda n: keys.lengths[n])
    length = keys.lengths[axis]
    row = size(keys) // length
    inside: dict[Port, Define] = {}
    reads: list[Port] = []

    def visit(port: Port) -> None:
        """The large tensors that are read along the cut axis are computed in the block too."""
        if port.axis is None or port.tensor not in large:
            reads.append(port)
        elif port not in inside:
            statement = large[port.tensor].map(with_own_indices)
            for load in statement.loads:
                visit(Port(load.tensor, axis_along(load, statement.indices[port.axis])))
            inside[port] = statement

    def write_body(block: Block, given: Mapping[Port, Port], count: int, start: Expression) -> list[Tensor]:
        pieces = dict(given)
        for port, statement in inside.items():
            index, pieces[port] = statement.indices[port.axis or 0], piece_of(port, count, block)
            sources = {load: pieces[Port(load.tensor, axis_along(load, index))] for load in statement.loads}
            block.statements.append(over_a_slice(statement, index, pieces[port], sources, count, start))
        results = [piece_of(port, count, block).tensor for port in writes]
        operands = (pieces[Port(keys, axis)].tensor,)
        block.statements += [
            replace(part, target=result, operands=operands)
            for part, result in zip(parts, results, strict=True)
        ]
        return results

    visit(Port(keys, axis))
    writes = [Port(each.target, axis) for each in parts]
    chunk = min(length, max(1, _BLOCK // row, min(_PRODUCT_ROWS, _LARGEST_BLOCK // row)))
    loop = iteration_of(length, chunk, reads, writes, write_body)
    return loop if chunk > 1 else loop.with_bodies(lambda body: with_selections_in_blocks(body, budget))
