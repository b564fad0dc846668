"""Estimates, in cycles, of what a tiling of a nest costs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tensorcalc.forks import cached_property
from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Call, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.sizes import same, typical
from tensorcalc.language.statements import Scatter
from tensorcalc.planning import rates
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.patterns import is_strided
from tensorcalc.planning.plan import Strides, index_strides
from tensorcalc.targets.cpu.kernels.access import is_gathered
from tensorcalc.targets.cpu.kernels.across_tile import SHORT, is_affine, outer_nodes
from tensorcalc.targets.cpu.kernels.nest import Output, Tiling, rough
from tensorcalc.targets.cpu.machine_code import Machine

CONFLICTING_STRIDE = 1024
#: Arithmetic, in additions, from which on a body holds a function such as exp.
COSTLY = 16
_LONG_COLUMN = 256


@dataclass(frozen=True)
class Access:
    load: Load
    indices: frozenset[Index]  # of the nest
    repeats: int  # by inner reductions
    #: In entries, for a step of each index.
    exact_moves: Mapping[Index, int]
    #: The indices of the nest for each value of which an inner reduction reads it anew.
    within: frozenset[Index] = frozenset()
    #: Whether it is a piece of a large array, and so may be in no cache however small it is.
    is_far: bool = False

    @cached_property
    def moves(self) -> dict[Index, int]:
        return {index: typical(move) for index, move in self.exact_moves.items()}

    @cached_property
    def rough_bytes(self) -> int:
        return rough(bytes_of(self.load.tensor))

    @cached_property
    def packing_cost(self) -> float:
        entries = rough(volume(self.load.free))
        uncached = max(0, entries * self.load.dtype.itemsize - rates.SHARED_CACHE_BYTES)
        return rates.PER_PACKED_ENTRY * entries + rates.PER_COPIED_BYTE * uncached + 10_000


@dataclass(frozen=True, slots=True)
class Workload:
    """What a nest does, whatever its schedule."""

    outputs: Sequence[Output]
    #: Arithmetic, in additions, by the indices of the nest that it depends on.
    arithmetic: Mapping[frozenset[Index], float]
    #: The same, but with the body of a long inner reduction counted once, as it is written.
    code: Mapping[frozenset[Index], float]
    reads: Sequence[Access]
    writes: Sequence[Access]  # one an output

    @classmethod
    def of(
        cls, outputs: Sequence[Output], strides: Mapping[Tensor, Strides], far: Collection[Tensor] = ()
    ) -> Workload:
        arithmetic: Counter[frozenset[Index]] = Counter()
        reads: list[Access] = []
        seen: set[tuple[Expression, frozenset[Index], int]] = set()

        spared: Counter[frozenset[Index]] = Counter()

        def visit(
            root: Expression, scope: frozenset[Index], local: Sequence[Index], within: frozenset[Index]
        ) -> None:
            for node in outer_nodes(root):
                indices = scope.intersection(node.free)
                repeats = rough(volume(local)) if set(local) & set(node.free) else 1
                if (node, indices, repeats) in seen:
                    continue
                seen.add((node, indices, repeats))
                if isinstance(node, Load) and node.tensor in strides:
                    again = within if repeats > SHORT else frozenset()
                    reads.append(
                        Access(
                            node, indices, repeats, index_strides(node, strides), again, node.tensor in far
                        )
                    )
                elif isinstance(node, Reduce):
                    arithmetic[indices] += (terms := repeats * rough(volume(node.indices)))
                    spared[indices] += (terms - 1) * (terms > SHORT)
                    visit(
                        node.body, scope.difference(node.indices), [*local, *node.indices], within | indices
                    )
                elif isinstance(node, Call):
                    width = 3 if node.dtype.kind == "c" else 1
                    cost = width * FUNCTIONS[node.function].cost * max(1, len(node.arguments) - 1)
                    arithmetic[indices] += repeats * cost
                    spared[indices] += (repeats - 1) * cost * (repeats > SHORT)

        for output in outputs:
            arithmetic[frozenset(output.indices)] += {None: 0, "max": 3, "min": 3}.get(output.combine, 1)
            if (
                output.combine == "sum"
                and build.is_call(output.term, "multiply", "abs2")
                and output is outputs[0]
            ):
                arithmetic[frozenset(output.indices)] -= 1  # fused with the last multiplication
            for root in output.expressions[1:]:
                visit(root, frozenset(output.indices), (), frozenset())
        writes = [
            Access(
                each.place,
                frozenset(each.indices) & set(each.place.free),
                1,
                index_strides(each.place, strides),
                is_far=each.place.tensor in far,
            )
            for each in outputs
        ]
        return cls(outputs, arithmetic, arithmetic - spared, reads, writes)


def executions(tiling: Tiling, indices: frozenset[Index], within: frozenset[Index] = frozenset()) -> float:
    """How many registers' worth of something that depends on `indices` is computed."""
    registers = tiling.registers if tiling.vector in indices else 1
    return float(registers * tiling.passes[tiling.level(indices | within)] * tiling.copies_along(indices))


def is_contiguous(access: Access, vector: Index) -> bool:
    return abs(access.moves.get(vector, 0)) <= 1 and not is_gathered(access.load, vector)


def is_square(access: Access, tiling: Tiling) -> bool:
    """Whether the access is contiguous across whole vectors' worth of copies, and so can be transposed."""
    wide = [index for index, copies in tiling.copies.items() if copies % tiling.lanes == 0]
    return (
        tiling.lanes != 3 and any([access.moves.get(index) == 1 for index in wide]) and is_affine(access.load)
    )


def estimate(work: Workload, tiling: Tiling, machine: Machine) -> tuple[float, list[Load]]:
    """The cycles that the nest takes, and the loads that are better packed first."""
    everything = frozenset(tiling.loops)
    passes = tiling.passes[-1]
    cycles = sum([cost * executions(tiling, indices) for indices, cost in work.arithmetic.items()])
    # A costly function is a long chain of dependent operations, which only other registers can overlap.
    chains = [(i, cost) for i, cost in work.code.items() if cost >= COSTLY and tiling.vector in i]
    cycles += (
        sum([min(cost, 2 * COSTLY) * executions(tiling, indices) for indices, cost in chains])
        / tiling.registers
    )
    # An inner reduction waits for each term, unless it has other totals to work on.
    inner = [each for each in work.reads if each.within]
    if inner:
        totals = math.prod([tiling.step(index) for index in inner[0].within]) / tiling.lanes
        waits = executions(tiling, inner[0].within) * inner[0].repeats * rates.LATENCY / max(1, totals)
        cycles += waits
    packed = []
    for access in work.reads:
        count = executions(tiling, access.indices, access.within) * access.repeats
        if access.load in tiling.panels:
            cycles += 0.8 * count + _filling_cost(access, tiling)
            continue
        # What is read again and again along the vector axis mostly comes from the second cache.
        plain = 1.4 if tiling.vector in access.indices and not access.indices.issuperset(everything) else 1
        direct = count * plain * _access_cost(access, tiling) + _cache_misses(access, tiling)
        packing = count * plain + access.packing_cost
        if packing < direct and _can_pack(access, tiling, count):
            packed.append(access.load)
            direct = packing
        edges = [
            each
            for each in access.load.subscripts
            if isinstance(each, Boundary) and tiling.vector in each.free
        ]
        # One tile of each row lies across the edge, and all of its registers are then read the slow way.
        at_edge = min(1, tiling.step(tiling.vector) / tiling.rough[tiling.vector])
        per_edge = rates.PER_EDGE_TEST / tiling.registers + rates.PER_EDGE_READ * at_edge
        cycles += direct + per_edge * len(edges) * count + _picking_cost(access, tiling, count)
    live = 0
    for output, access in zip(work.outputs, work.writes, strict=True):
        level, count = tiling.level(access.indices), executions(tiling, access.indices)
        revisits = isinstance(output.statement, Scatter) or not access.indices.issuperset(
            tiling.loops[:level]
        )
        if tiling.vector not in access.indices:
            cycles += count * (tiling.registers + 6)
        elif revisits and not isinstance(output.statement, Scatter):
            # Single precision is converted, and added to twice as many registers' worth of memory.
            cycles += (
                count * (8 if output.combine == "sum" and output.term.dtype.char in "fF" else 3)
                + rates.PER_PACKED_ENTRY * rough(size(access.load.tensor))
                + _cache_misses(access, tiling)
            )
        else:
            cost = 1 if is_contiguous(access, tiling.vector) else rates.PER_LANE * tiling.lanes
            cycles += count * cost * (3 if revisits else 1.5) + _cache_misses(access, tiling)
            cycles += _filling_cost(access, tiling) if tiling.panels else 0
            cycles += _picking_cost(access, tiling, count) * is_gathered(access.load, tiling.vector)
        if level < len(tiling.loops):
            entries = tiling.copies_along(access.indices)
            live += entries * tiling.registers * (2 if output.term.dtype.kind == "c" else 1)
    is_reducing = bool(live)
    # What the innermost loop does not change is kept in registers too, or else read from the stack each time.
    held = sum(
        tiling.copies_along(access.indices) * (tiling.registers if tiling.vector in access.indices else 1)
        for access in work.reads
        if tiling.loops[-1] not in access.indices and access.repeats == 1
    )
    room = machine.registers * 3 // 4
    # A running sum of several loads, and the next load, each take a row of registers.
    live = live or (2 * tiling.registers if len(work.reads) > 2 else 0)
    spills = 3 * max(0, live - room) + min(held, max(0, live + held - room))
    entries_of_innermost = tiling.passes[-2]
    # Where a larger tile gains nothing, a smaller one compiles faster and reads fewer streams.
    bulk = 1 + 0.004 * tiling.registers + (0 if tiling.panels else 0.015) * tiling.copies_along(everything)
    return bulk * max(
        cycles + passes * (1 + spills), passes * rates.LATENCY * is_reducing
    ) + 6 * entries_of_innermost, packed


def _picking_cost(access: Access, tiling: Tiling, count: float) -> float:
    """A row that an index array picks is found anew for each tile across it, as is the one to prefetch."""
    if is_gathered(access.load, tiling.vector):
        is_far = access.rough_bytes > rates.OWN_CACHE_BYTES
        return rates.PER_FAR_ENTRY * count * tiling.lanes * is_far
    is_row = tiling.vector in access.indices and is_contiguous(access, tiling.vector)
    is_picked = is_row and is_gathered(access.load, tiling.loops[-1])
    return rates.PER_PICKED_ROW * count / tiling.registers if is_picked else 0


def _filling_cost(access: Access, tiling: Tiling) -> float:
    """A step that takes only part of a cache line pays for all of it."""
    registers = math.prod([tiling.rough[index] for index in access.indices]) / tiling.lanes
    waste = max(1, rates.CACHE_LINE / (tiling.step(tiling.vector) * access.load.dtype.itemsize))
    return rates.PER_PANEL_REGISTER * registers * (waste if is_contiguous(access, tiling.vector) else 2)


def _access_cost(access: Access, tiling: Tiling) -> float:
    if tiling.vector not in access.indices:
        # A long walk down a column meets a new line of the cache at each step.
        step = abs(access.moves.get(tiling.loops[-1], 0)) * access.load.dtype.itemsize
        return 1.6 if step >= CONFLICTING_STRIDE and tiling.rough[tiling.loops[-1]] >= _LONG_COLUMN else 0.8
    if is_contiguous(access, tiling.vector):
        return 2 if _evicts_itself(access, tiling) else 1
    return 3 if is_square(access, tiling) else rates.PER_LANE * tiling.lanes


def _evicts_itself(access: Access, tiling: Tiling) -> bool:
    """Whether the innermost loop walks down a column whose entries compete for a few sets of the cache."""
    innermost = tiling.loops[-1]
    step = access.moves.get(innermost, 0) * access.load.dtype.itemsize
    return step != 0 and step % CONFLICTING_STRIDE == 0 and tiling.rough[innermost] > 16


def _can_pack(access: Access, tiling: Tiling, count: float) -> bool:
    is_reused = count * tiling.lanes >= 4 * rough(volume(access.load.free))
    # Indices that were merged rely on the layout that the array has now.
    is_unmerged = all([same(tiling.lengths.get(i, i.length), i.length) for i in access.load.free])
    return is_reused and is_strided(access.load) and is_unmerged


def _cache_misses(access: Access, tiling: Tiling) -> float:
    """The cost of jumping through an array that is too large for the cache, where no prefetcher follows."""
    moving = [index for index in tiling.loops if access.moves.get(index)]
    tensor = access.load.tensor
    if (
        not moving
        or (access.rough_bytes <= rates.OWN_CACHE_BYTES and not access.is_far)
        or not access.indices.issuperset(tiling.loops)
    ):
        return 0
    itemsize, innermost = tensor.dtype.itemsize, moving[-1]
    nearest = min(moving, key=lambda index: abs(access.moves[index]))
    if innermost is nearest or abs(access.moves[innermost]) * itemsize <= 4 * rates.CACHE_LINE:
        return 0
    run = tiling.step(nearest) * abs(access.moves[nearest]) * itemsize
    touches = (
        math.prod([tiling.rough[index] for index in moving])
        / tiling.step(nearest)
        * max(1, run / rates.CACHE_LINE)
    )
    return touches * (3 if tiling.rough[innermost] <= 32 or is_square(access, tiling) else 12)
