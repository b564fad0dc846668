"""Chooses the groups that run in tiles, and writes their loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Tensor
from tensorcalc.language.positions import STEP
from tensorcalc.language.sizes import Sizes, decided, typical
from tensorcalc.language.statements import Iteration, Port, Routine, loop_statements
from tensorcalc.language.verifier import verified
from tensorcalc.planning.convolutions import with_convolutions
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.cutting import iteration_of, piece_of, port_of
from tensorcalc.planning.machine import cores, own_cache_bytes
from tensorcalc.planning.patterns import as_matrix_product
from tensorcalc.planning.plan import Strides
from tensorcalc.planning.planner import fused
from tensorcalc.planning.routes import is_worth_halving
from tensorcalc.planning.symmetry import symmetries
from tensorcalc.planning.target import Target
from tensorcalc.planning.tiles.estimates import as_a_whole, in_tiles, rough_bytes
from tensorcalc.planning.tiles.grouping import TiledGroup, group_along, in_a_tile
from tensorcalc.planning.tiles.keeping import with_costly_terms_kept

#: The estimates are rough, so tiles have to promise this share of the time; or the next, if they save memory.
_WORTH, _BEARABLE = 0.9, 1.25
#: Planning stays quick, however many large tensors there are. Each seed visits every statement.
_MOST_SEEDS, _MOST_VISITS = 12, 2000
_LEAST_BYTES = 2**20
_ANY_SIZE = 2**62
_SHORT_AXIS = 63


def tiled(routine: Routine, strides: Mapping[Tensor, Strides], budget: int, target: Target) -> Routine | None:
    """The lowered routine, fused, with loops over tiles. None if no group gains by them."""
    return _Tiler(budget, target).tiled(routine, strides, is_shared=True)


@dataclass(frozen=True, slots=True)
class _Tiler:
    budget: int
    target: Target
    #: How many loops over tiles may yet stand within one another.
    depth: int = 3

    def tiled(self, routine: Routine, strides: Mapping[Tensor, Strides], is_shared: bool) -> Routine | None:
        """`is_shared` says that threads are still to be had."""
        if not (self.depth and _large(routine)):
            return None
        routine = plain = with_convolutions(routine)
        tried: set[Tensor] = set()
        for _ in range(min(_MOST_SEEDS, 1 + _MOST_VISITS // len(routine.statements))):
            large = _large(routine)
            seed = max([each for each in large if each not in tried], key=rough_bytes, default=None)
            if not seed:
                break
            tried.add(seed)
            groups = list(_groups(routine, seed, large, strides))
            if not groups:
                continue
            group = max(groups, key=lambda each: _gain(each, strides))
            whole, inner = (fused(group.routine, each, self.target) for each in (self.budget, _ANY_SIZE))
            cycles, chunk = in_tiles(inner, group, strides, cores() if is_shared else 1)
            spared = [each.target for each in whole.statements if each.target not in whole.outputs]
            is_too_large = any([rough_bytes(each) > 8 * typical(self.budget) for each in spared])
            # Within a tile, every thread holds such tensors at once.
            share = _BEARABLE if is_too_large or (spared and not is_shared) else _WORTH
            if cycles < share * as_a_whole(whole):
                loop = loop_statements(self._loop(group, chunk, strides, is_shared))
                routine = routine.with_statements([*group.before, *loop, *group.after])
            else:
                tried.update([tensor for each in groups for tensor in each.axes])
        return None if routine is plain else fused(verified(routine, "tiling"), self.budget, self.target)

    def _loop(
        self, group: TiledGroup, wish: int, strides: Mapping[Tensor, Strides], is_shared: bool
    ) -> Iteration[Routine]:
        length, chunk = group.length, _chunk(group.length, wish)

        def write_body(
            block: Block, pieces: Mapping[Port, Port], count: int, start: Expression
        ) -> list[Tensor]:
            known = dict(pieces)
            for statement, index in group.inside.items():
                port = port_of(statement, index)
                known[port] = piece_of(port, count, block)
                block.statements.append(in_a_tile(statement, index, known[port], known, count, start))
            return [known[port].tensor for port in group.writes]

        most_tasks = _most_tasks(group) if is_shared else 1
        loop = loop_over_tiles(length, chunk, group.reads, group.writes, write_body, most_tasks)

        def planned(body: Routine) -> Routine:
            pairs = zip(body.inputs, loop.reads, strict=False)
            known = {piece: strides[port.tensor] for piece, port in pairs if port.tensor in strides}
            inner = replace(self, depth=self.depth - 1)
            again = inner.tiled(body, known, is_shared and loop.tasks == 1) if chunk == 1 else None
            return again or verified(with_costly_terms_kept(fused(body, self.budget, self.target)), "keeping")

        return loop.with_bodies(planned)


def loop_over_tiles(
    length: int,
    chunk: int,
    reads: Sequence[Port],
    writes: Sequence[Port],
    write_body: Callable[[Block, Mapping[Port, Port], int, Expression], Sequence[Tensor]],
    most_tasks: int,
) -> Iteration[Routine]:
    # A last tile of length 1 must not have a formula for its length.
    length = int(length) if length % chunk == 1 else length
    loop = iteration_of(length, chunk, reads, writes, write_body, start_name=f"{STEP}start")
    return replace(loop, tasks=decided(_tasks, [length // chunk, most_tasks]) if most_tasks > 1 else 1)


def _large(routine: Routine) -> list[Tensor]:
    """The tensors that do not stay in the cache from one statement to the next that uses them."""
    least = max(_LEAST_BYTES, own_cache_bytes())
    uses = Counter([tensor for each in routine.statements for tensor in (each.target, *each.reads)])
    return [each for each, count in uses.items() if count > 1 and bytes_of(each) >= least]


def _groups(
    routine: Routine, seed: Tensor, large: list[Tensor], strides: Mapping[Tensor, Strides]
) -> Iterator[TiledGroup]:
    # As a whole, a product that equals a transpose of itself takes half the work.
    swaps = symmetries(routine.statements)
    pairs = {each.target: as_matrix_product(each) for each in routine.statements if each.target in swaps}
    halved = [target for target, pair in pairs.items() if pair and is_worth_halving(pair)]
    for axis, length in enumerate(seed.lengths):
        group = group_along(routine, Port(seed, axis), large, halved) if length > 1 else None
        if group and len(group.inside) > 1 and group.writes:
            yield group
            # A statement is better left out if each tile would go through more of it than its own piece.
            share, axes = in_tiles(group.routine, group, strides).chunk / max(1, typical(length)), group.axes
            barred = []
            for each in group.inside:
                tensors = (each.target, *each.reads)
                if sum([rough_bytes(t) * (-4 * share if t in axes else 1) for t in tensors]) > 0:
                    barred.append(each.target)
            smaller = group_along(routine, Port(seed, axis), large, halved + barred) if barred else None
            if smaller and len(smaller.inside) > 1 and smaller.writes:
                yield smaller


def _gain(group: TiledGroup, strides: Mapping[Tensor, Strides]) -> float:
    return as_a_whole(group.routine) - in_tiles(group.routine, group, strides).cycles


def _chunk(length: int, wish: int) -> int:
    """A short axis is cut evenly if it can be. A long one's plan serves other lengths too."""
    # The wish is for a typical length, which for a difference of sizes can be far from this one.
    if length > max(_SHORT_AXIS, wish):
        return wish
    near = sorted(range(wish * 2 // 3 + 1, wish * 3 // 2 + 1), key=lambda each: abs(each - wish))
    return next((each for each in near if length % each == 0 and each < length), min(wish, int(length) - 1))


def _most_tasks(group: TiledGroup) -> int:
    """Each task has totals of its own, which should be small beside the data."""
    totals = sum([rough_bytes(port.tensor) for port in group.writes if port.combine])
    data = sum([rough_bytes(port.tensor) for port in (*group.reads, *group.writes) if port.axis is not None])
    return cores() * max(1, min(16, data // (16 * cores() * totals + 1)))


def _tasks(numbers: Sizes) -> int:
    """1 if the tiles are too few to keep the cores busy. The work within each is then shared."""
    count, most = numbers
    if cores() == 1 or count < 0.8 * cores() * -(-count // cores()):
        return 1
    return min(most, count if count < cores() else cores() << (count // cores()).bit_length() - 1)
