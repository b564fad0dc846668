"""Runs all the steps of a recurrence on one tile of its members, and then goes on to the next tile.

The members of an ensemble never meet: each follows its own orbit, or its own Newton's method. A tile's state
then stays in the nearest cache from the first step to the last, and threads wait for each other only once.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.scans import Carry, Open, Stack, close, opened, rewrite_scans
from tensorcalc.language.shapes import axis_indices, size
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Port, Routine, Scan, loop_statements
from tensorcalc.language.winners import may_have_contests
from tensorcalc.planning import rates
from tensorcalc.planning.costs import bytes_of, points
from tensorcalc.planning.cutting import piece_of
from tensorcalc.planning.machine import cores
from tensorcalc.planning.recurrences import MOST_INLINED_POINTS, rough_steps
from tensorcalc.planning.target import Target
from tensorcalc.planning.tiles.grouping import in_a_tile, ports_read
from tensorcalc.planning.tiles.members import Members, changing, members_of
from tensorcalc.planning.tiles.tiling import loop_over_tiles

#: The numbers of members that a tile may have. All that a step makes of them has to fit the next.
_CHUNKS = (512, 256, 128)
_TILE_BYTES = 2**16
_LEAST_MEMBERS = 4 * _CHUNKS[0]
#: A tile's state is copied in and out, which fewer steps do not make up for.
_LEAST_STEPS = 8
#: Each tile repeats the statements that have no members, so those have to be small. So do its shares of sums.
_MOST_REPEATED_POINTS = 16
_LARGEST_SUM = 2**16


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
        recurrence.body.outputs[: recurrence.carried],
        recurrence.body.outputs[recurrence.carried :],
    )
    long = [(each, axis) for each in states for axis, n in enumerate(each.lengths) if n >= _LEAST_MEMBERS]
    if not long or recurrence.stepping.is_limited or rough_steps(recurrence) < _LEAST_STEPS:
        return False
    state, axis = max(long, key=lambda pair: typical(pair[0].lengths[pair[1]]))
    # A stack would be written a tile at a time, and then copied, which costs more than tiles save.
    if any([state.shape[axis] in each.shape for each in entries]):
        return False
    loop = opened(results, block)
    members = members_of(loop, state.shape[axis])
    if not (members and all(map(target.can_inline, loop.statements)) and (chunk := _chunk(members))):
        return False
    work = sum([typical(points(each)) for each in loop.statements]) * rough_steps(recurrence)
    writes = list(_writes(loop, members).values())
    if (
        work < rates.PARALLEL_CYCLES
        or not writes
        or any([each.combine and size(each.tensor) > _LARGEST_SUM for each in writes])
    ):
        return False
    own = {loop.step, *changing(loop)}
    reads = [
        port for pair in members.statements.items() for port in ports_read(*pair) if port.tensor not in own
    ]
    reads += [Port(each.initial, members.axes.get(each.before)) for each in loop.carries]
    write_body = partial(_write_steps, loop, members)
    tiles = loop_over_tiles(state.lengths[axis], chunk, reads, writes, write_body, 8 * cores())
    # What has no members, such as the time, comes from a loop of its own.
    others = [each for each in results if each.target not in [port.tensor for port in writes]]
    block.statements += [*loop_statements(tiles), *others]
    return True


def _writes(loop: Open, members: Members) -> dict[int, Port]:
    """The results that come from the tiles, by their places among those of the recurrence."""
    pairs = [
        *[(each.result, each.after) for each in loop.carries],
        *[(each.result, each.entry) for each in loop.stacks],
    ]
    ports = {place: members.port(result, like) for place, (result, like) in enumerate(pairs) if result}
    return {place: port for place, port in ports.items() if port != Port(port.tensor)}


def _chunk(members: Members) -> int | None:
    """None if a member alone is so much work that kernels and BLAS are better at it."""
    statements = members.statements.items()
    if any([points(each) > _MOST_REPEATED_POINTS for each, index in statements if not index]):
        return None
    holds = sum(
        [typical(bytes_of(each)) / typical(each.lengths[axis]) for each, axis in members.axes.items()]
    )
    does = max(
        [typical(points(each)) / typical(index.length) for each, index in statements if index],
        default=math.inf,
    )
    return next((n for n in _CHUNKS if n * holds <= _TILE_BYTES and n * does <= MOST_INLINED_POINTS), None)


def _write_steps(
    loop: Open, members: Members, block: Block, pieces: Mapping[Port, Port], count: int, start: Expression
) -> list[Tensor]:
    """The recurrence for `count` members."""
    block.reserve(Block([loop.step.name]))
    ports = {each: Port(each, members.axes.get(each)) for each in changing(loop)}
    known = {
        **pieces,
        Port(loop.step): Port(loop.step),
        **{port: piece_of(port, count, block) for port in ports.values()},
    }
    statements = [
        in_a_tile(each, index, known[ports[each.target]], known, count, start)
        for each, index in members.statements.items()
    ]
    carries = []
    for each in loop.carries:
        initial = known[Port(each.initial, members.axes.get(each.before))].tensor
        if each.before in members.shared:
            # The first tile's share of a running sum starts with all of it.
            entry = axis_indices(initial.shape)
            initial = block.define(
                initial.name,
                entry,
                build.where(
                    build.call("equal", start, 0), Load(initial, entry), build.constant(0, initial.dtype)
                ),
            )
        carries.append(Carry(initial, known[ports[each.before]].tensor, known[ports[each.after]].tensor))
    stacks = {
        len(carries) + n: Stack(known[ports[each.entry]].tensor)
        for n, each in enumerate(loop.stacks)
        if each.entry in members.shared
    }
    results = close(Open(loop.stepping, loop.step, carries, statements, list(stacks.values())), block)
    by_place = dict(zip([*range(len(carries)), *stacks], results, strict=True))
    return [by_place[place] for place in _writes(loop, members)]
