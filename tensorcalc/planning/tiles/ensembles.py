"""Runs all the steps of a recurrence on one tile of its members, and then goes on to the next tile.

The members of an ensemble never meet: each follows its own orbit, or its own Newton's method. A tile's state
then stays in the nearest cache from the first step to the last, and threads wait for each other only once.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Index, Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.scans import Carry, Open, close, opened, rewrite_scans
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Define, Port, Routine, Scan, Scatter, loop_statements
from tensorcalc.language.winners import may_have_contests
from tensorcalc.planning import rates
from tensorcalc.planning.checks import checks_for
from tensorcalc.planning.costs import bytes_of, points
from tensorcalc.planning.cutting import can_slice, index_over, piece_of
from tensorcalc.planning.machine import cores
from tensorcalc.planning.recurrences import MOST_INLINED_POINTS, rough_steps
from tensorcalc.planning.target import Target
from tensorcalc.planning.tiles.grouping import in_a_tile, ports_read
from tensorcalc.planning.tiles.tiling import loop_over_tiles

#: The numbers of members that a tile may have. All that a step makes of them has to fit the next.
_CHUNKS = (512, 256, 128)
_TILE_BYTES = 2**16
_LEAST_MEMBERS = 4 * _CHUNKS[0]
#: A tile's state is copied in and out, which fewer steps do not make up for.
_LEAST_STEPS = 8
#: Each tile repeats the statements that have no members, so those have to be small.
_MOST_REPEATED_POINTS = 16

#: Each statement of a body, with its index that runs over the members if it has one.
_Cuts = Mapping[Define | Scatter, Index | None]


def with_ensembles_in_tiles(routine: Routine, target: Target) -> Routine:
    """The routine is fused."""
    tiled = list[bool]()

    def change(results: Sequence[Scan], block: Block) -> None:
        own = block.within()
        tiled.append(_write_tiles(results, own, target))
        block.statements += own.statements if tiled[-1] else results

    changed = rewrite_scans(routine, change)
    return without_dead_statements(changed) if any(tiled) and not may_have_contests(routine) else routine


def _write_tiles(results: Sequence[Scan], block: Block, target: Target) -> bool:
    recurrence = results[0].recurrence
    states, entries = (
        recurrence.body.outputs[part] for part in (slice(recurrence.carried), slice(recurrence.carried, None))
    )
    long = [
        each.shape[n] for each in states for n, length in enumerate(each.lengths) if length >= _LEAST_MEMBERS
    ]
    # A stack would be written a tile at a time, and then copied, which costs more than tiles save.
    if not long or recurrence.stepping.is_limited or any([long[0] in each.shape for each in entries]):
        return False
    loop = opened(results, block)
    axes = {each: each.shape.index(long[0]) for each in _changing(loop) if long[0] in each.shape}
    if not (cuts := _cuts(loop, axes, target)) or not (chunk := _chunk(cuts, axes)):
        return False
    work = sum([typical(points(each)) for each in cuts]) * rough_steps(recurrence)
    writes = [
        Port(each.result, axes[each.before]) for each in loop.carries if each.result and each.before in axes
    ]
    if work < rates.PARALLEL_CYCLES or rough_steps(recurrence) < _LEAST_STEPS or not writes:
        return False
    own = {loop.step, *_changing(loop)}
    reads = [port for pair in cuts.items() for port in ports_read(*pair) if port.tensor not in own]
    reads += [Port(each.initial, axes.get(each.before)) for each in loop.carries]
    length = writes[0].tensor.lengths[writes[0].axis or 0]
    write_body = partial(_write_steps, loop, cuts, axes)
    block.statements += loop_statements(
        loop_over_tiles(length, chunk, reads, writes, write_body, 8 * cores())
    )
    # What has no members, such as the time, comes from a loop of its own.
    block.statements += [each for each in results if each.target not in [port.tensor for port in writes]]
    return True


def _changing(loop: Open) -> list[Tensor]:
    return [*[each.before for each in loop.carries], *[each.target for each in loop.statements]]


def _cuts(loop: Open, axes: Mapping[Tensor, int], target: Target) -> _Cuts | None:
    """None if a member reads what another has computed, or if a step can be refused."""
    cuts: dict[Define | Scatter, Index | None] = {}
    for each in loop.statements:
        if not (isinstance(each, Define | Scatter) and target.can_inline(each)) or any(checks_for(each)):
            return None
        index = None
        if each.target in axes:
            index = index_over(Load(each.target, each.subscripts), axes[each.target])
            if not (index and can_slice(each, index)):
                return None
        elif points(each) > _MOST_REPEATED_POINTS:
            return None
        if any([axes.get(port.tensor, port.axis) != port.axis for port in ports_read(each, index)]):
            return None
        cuts[each] = index
    return cuts if {each.after for each in loop.carries}.issubset(_changing(loop)) else None


def _chunk(cuts: _Cuts, axes: Mapping[Tensor, int]) -> int | None:
    """None if a member alone is so much work that kernels and BLAS are better at it."""
    each_holds = sum([typical(bytes_of(each)) / typical(each.lengths[axis]) for each, axis in axes.items()])
    each_does = max(
        [typical(points(each)) / typical(index.length) for each, index in cuts.items() if index],
        default=math.inf,
    )
    return next(
        (n for n in _CHUNKS if n * each_holds <= _TILE_BYTES and n * each_does <= MOST_INLINED_POINTS), None
    )


def _write_steps(
    loop: Open,
    cuts: _Cuts,
    axes: Mapping[Tensor, int],
    block: Block,
    pieces: Mapping[Port, Port],
    count: int,
    start: Expression,
) -> list[Tensor]:
    """The recurrence for `count` members."""
    known = {**pieces, Port(loop.step): Port(loop.step)}
    block.reserve(Block([loop.step.name]))
    for tensor in _changing(loop):
        port = Port(tensor, axes.get(tensor))
        known[port] = piece_of(port, count, block)
    statements = [
        in_a_tile(each, index, known[Port(each.target, axes.get(each.target))], known, count, start)
        for each, index in cuts.items()
    ]
    carries = [
        Carry(*[known[Port(tensor, axes.get(each.before))].tensor for tensor in each[:3] if tensor])
        for each in loop.carries
    ]
    last = close(Open(loop.stepping, loop.step, carries, statements), block)
    return [
        tensor for tensor, each in zip(last, loop.carries, strict=True) if each.result and each.before in axes
    ]
