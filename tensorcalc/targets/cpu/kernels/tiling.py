"""Chooses the order of the loops, the vector axis and the register tile."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tensorcalc.language import build
from tensorcalc.language.build import real_type
from tensorcalc.language.expressions import Index, Load, Reduce
from tensorcalc.language.shapes import volume
from tensorcalc.language.sizes import same
from tensorcalc.language.traversal import local_indices, walk
from tensorcalc.planning import rates
from tensorcalc.targets.cpu.kernels.across_tile import SHORT, is_affine, outer_nodes
from tensorcalc.targets.cpu.kernels.estimates import COSTLY, Access, Workload, estimate, is_contiguous
from tensorcalc.targets.cpu.kernels.nest import Tiling, rough
from tensorcalc.targets.cpu.kernels.panels import room_for_panels
from tensorcalc.targets.cpu.machine_code import Machine

#: The most copies of the body that unrolling short indices may make.
MOST_COPIES = 8
#: Bodies with more arithmetic than this, in additions, get the smallest tiles: large ones compile slowly.
_VERY_COSTLY = 120
_PLAIN = 4


@dataclass(frozen=True, slots=True)
class Choice:
    cycles: float
    tiling: Tiling
    packed: Sequence[Load]


def choose_tiling(work: Workload, machine: Machine, outermost: Index | None = None) -> Choice:
    """If any tiling can, it takes the values of `outermost` one by one, outside all other loops."""
    choices = [
        Choice(cycles, tiling, packed)
        for tiling in tilings(work, machine)
        for cycles, packed in [estimate(work, tiling, machine)]
    ]
    fitting = [each for each in choices if outermost and each.tiling.starts_with(outermost)]
    return min(fitting or choices, key=lambda choice: choice.cycles)


def tilings(work: Workload, machine: Machine) -> Iterator[Tiling]:
    outputs, accesses = work.outputs, [*work.writes, *work.reads]
    lengths = _merged_lengths(work)
    common = [
        index
        for index, length in lengths.items()
        if length > 1 and all(index in each.indices for each in outputs)
    ]
    if not common:
        only = Index("#only", build.ONE)
        yield Tiling((only,), only, 1, 1, {}, {**lengths, only: 1})
        return
    private = {index: int(length) for index, length in lengths.items() if length > 1 and index not in common}
    ranked = sorted(accesses, key=lambda access: -access.rough_bytes)
    # Outermost first, in the largest array that tells two indices apart.
    common.sort(key=lambda index: [-abs(access.moves.get(index, 0)) for access in ranked])
    nearest = [_nearest(access, common) for access in ranked]
    vectors = list(
        dict.fromkeys(
            [index for index in [*nearest, max(common, key=lambda index: rough(lengths[index]))] if index]
        )
    )[:4]
    nodes = walk(*[each for output in outputs for each in output.expressions])
    widths = [real_type(node.dtype).itemsize for node in nodes if node.dtype.kind in "fc"]
    widest = machine.vector_bytes // max(widths or [output.term.dtype.itemsize for output in outputs])
    for vector in vectors:
        lanes = next(n for n in (32, 16, 8, 4, 2, 1) if n <= widest and n <= lengths[vector])
        if lengths[vector] == 3 < widest and all(vector in each.indices for each in work.writes):
            lanes = 3  # a row of a 3×3 matrix, or a point in space, in one register
        short, copies = dict(private), 1
        for index in reversed(common):
            if index is not vector and lengths[index] <= SHORT and copies * lengths[index] <= MOST_COPIES:
                short[index], copies = int(lengths[index]), copies * int(lengths[index])
        others = [index for index in common if index is not vector and index not in short]
        yield from _with_panels(work, machine, Tiling((vector, *others), vector, lanes, 1, short, lengths))
        for loops in _orders(work, vector, others):
            for registers, unrolled in _tiles(work, machine, vector, lanes, others, copies):
                if lanes * registers <= lengths[vector] and all(n <= lengths[i] for i, n in unrolled.items()):
                    yield Tiling(loops, vector, lanes, registers, {**unrolled, **short}, lengths)


def _with_panels(work: Workload, machine: Machine, plain: Tiling) -> Iterator[Tiling]:
    """Where the lanes run along a batch that every operand has: tiles over two other indices, from panels."""
    vector, lengths, target = plain.vector, plain.lengths, work.writes[0]
    kept = [index for index in plain.loops[1:] if index in target.indices]
    reduced = [index for index in plain.loops[1:] if index not in kept]
    reads = [access for access in work.reads if access.indices]
    if len(work.outputs) > 1 or len(kept) < 2 or not reduced or plain.copies or plain.lanes < 2:
        return
    if not all(
        vector in each.indices and is_affine(each.load) and each.repeats == 1 for each in (target, *reads)
    ):
        return
    panels = tuple([each.load for each in reads if 0 < len(each.indices.intersection(kept)) < len(kept)])
    # The largest panel is walked once, by the outermost loop; the others are read again and again.
    kept.sort(
        key=lambda index: -max([rough(volume(load.free)) for load in panels if index in load.free], default=0)
    )
    room = machine.registers // (2 if target.load.dtype.kind == "c" else 1)
    for registers in (1, 2):
        for first in range(1, 7):
            # The totals, a row of one operand, and an entry of the other, all stay in registers.
            copies = {
                kept[-2]: first,
                kept[-1]: min(int(min(6, lengths[kept[-1]])), -(-((room - 1) // (first + 1)) // registers)),
            }
            tiling = Tiling(
                (vector, *kept, *reduced), vector, plain.lanes, registers, copies, lengths, panels
            )
            fits = all(0 < tiling.step(index) <= lengths[index] for index in tiling.loops)
            if panels and fits and rough(room_for_panels(tiling)) <= 2 * rates.OWN_CACHE_BYTES:
                yield tiling


def _nearest(access: Access, indices: Sequence[Index]) -> Index | None:
    moving = [index for index in indices if access.moves.get(index)]
    return min(moving, key=lambda index: abs(access.moves[index]), default=None)


def _orders(work: Workload, vector: Index, others: Sequence[Index]) -> list[tuple[Index, ...]]:
    """For each output, its reduced indices innermost; and the vector axis innermost."""
    accesses = [*work.writes, *work.reads]
    most = max(access.rough_bytes for access in accesses)
    large = [access for access in accesses if access.rough_bytes > max(rates.OWN_CACHE_BYTES, most / 8)]
    orders = []
    for access in work.writes:
        kept = [index for index in others if index in access.indices]
        reduced = [index for index in others if index not in access.indices]
        # A loop that leaves a large array where it is goes inside, so that the array is read only once.
        reusing = [index for index in kept if any(index not in each.indices for each in large)]
        reusing = reusing if len(large) <= 2 and all(vector in each.indices for each in large) else []
        moving = sorted(
            [index for index in kept if index not in reusing],
            key=lambda index: -min([abs(each.moves.get(index, 0)) or most for each in large or [access]]),
        )
        if vector in access.indices:
            orders.append((*moving, vector, *reusing, *reduced))
        orders.append((*moving, *reusing, *reduced, vector))
    return list(dict.fromkeys([*orders, (*others, vector)]))


def _tiles(
    work: Workload, machine: Machine, vector: Index, lanes: int, others: Sequence[Index], copies: int
) -> Iterator[tuple[int, Mapping[Index, int]]]:
    """Numbers of registers along the vector axis, with copies along one other index."""
    in_lanes = [access for access in (*work.reads, *work.writes) if vector in access.indices]
    load = (
        sum(min(cost, _VERY_COSTLY + 1) for indices, cost in work.code.items() if vector in indices) * copies
    )
    room = 1 if load > _VERY_COSTLY else 4 if load > COSTLY else machine.registers // 2
    for registers in (8, 4, 2, 1):
        if registers > room or (
            registers > 2
            and not all(is_contiguous(each, vector) for each in in_lanes)
            and registers * lanes > 16
        ):
            continue
        yield registers, {}
        for index in others:
            counts = {min(count, room // registers) for count in (2, 3 if index.length == 3 else 4, room)}
            if load <= _PLAIN and registers == 2 and len(others) > 1:
                # So short a body needs few registers besides its totals.
                counts.add(machine.registers * 3 // 4 // registers)
            crosses = any(
                each.moves.get(index) == 1
                and not is_contiguous(each, vector)
                and each.indices.issuperset(others)
                for each in work.reads
            )
            if (
                crosses
                and lanes != 3
                and registers * lanes <= (16 if load > COSTLY else 8)
                and load <= _VERY_COSTLY
            ):
                counts.add(lanes)
            yield from ((registers, {index: count}) for count in sorted(counts) if count > 1)


def _merged_lengths(work: Workload) -> dict[Index, int]:
    """The length of each index, after a short one has taken over those that continue it in every array."""
    indices = list(dict.fromkeys([index for output in work.outputs for index in output.indices]))
    lengths = {index: index.length for index in indices}
    accesses = [*work.reads, *work.writes]
    nodes = walk(*[each for output in work.outputs for each in output.expressions])
    fixed = {index for access in accesses if not is_affine(access.load) for index in access.load.free}
    fixed.update(local_indices(nodes))
    # So is an index that counts as a number, outside all subscripts.
    roots = [each for output in work.outputs for each in output.expressions]
    roots += [node.body for node in nodes if isinstance(node, Reduce)]
    fixed.update([node for root in roots for node in outer_nodes(root) if isinstance(node, Index)])
    free = [
        index
        for index in indices
        if index not in fixed and all(index in each.indices for each in work.outputs)
    ]
    for inner in free:
        while 1 < lengths[inner] < 256:
            continuing = (
                outer
                for outer in free
                if outer is not inner
                and lengths[outer] > 1
                and all(
                    same(each.exact_moves.get(outer, 0), each.exact_moves.get(inner, 0) * lengths[inner])
                    for each in accesses
                )
                and all(each.tells_apart(outer) == each.tells_apart(inner) for each in work.outputs)
            )
            if (outer := next(continuing, None)) is None:
                break
            lengths[inner], lengths[outer] = lengths[inner] * lengths[outer], 1
    return lengths
