"""Chooses slicings and recomputation until a schedule's tensors fit in a limit."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Iteration
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.memory.preparation import computed_once
from tensorcalc.planning.memory.recomputing import with_recomputation
from tensorcalc.planning.memory.schedules import Item, Schedule, written_by
from tensorcalc.planning.memory.slicing import Slicing
from tensorcalc.planning.memory.versions import Spread

#: Slices of less than this would spend all their time in Python.
_SMALLEST_SLICED_BYTES = 2**11
_MOST_SEEDS = 3
_DEEPEST = 48
#: Recomputation is preferred to a slicing that does not yet fit, up to this many times the work.
_BEARABLE = 2


def fitted(schedule: Schedule, limit: int, most_work: float, depth: int = 0) -> Schedule | None:
    """A schedule that holds at most `limit` bytes at once, in its bodies too; None if none was found."""
    if sum(map(bytes_of, schedule.outputs)) > limit or depth > _DEEPEST:
        return None
    while schedule.peak > limit:
        smaller = _smaller(schedule, limit)
        if smaller is None or smaller.work > most_work:
            return None
        schedule = smaller
    items: list[Item] = []
    for item, held in zip(schedule.items, schedule.held, strict=True):
        if isinstance(item, Iteration):
            bodies = {}
            for count, body in item.bodies.items():
                if (own := fitted(body, limit - held, most_work / item.count, depth + 1)) is None:
                    return None
                bodies[count] = own
            item = replace(item, bodies=bodies)
        items.append(item)
    return replace(schedule, items=tuple(items))


def _smaller(schedule: Schedule, limit: int) -> Schedule | None:
    once = computed_once(schedule.items)
    best = max(_slicings(schedule, once, limit), key=lambda each: each[0], default=None)
    sliced = best[1].scheduled(best[2]) if best else None
    recomputed = with_recomputation(schedule, once, limit)
    if not (recomputed and recomputed.peak <= limit):
        return sliced
    if sliced and sliced.peak <= limit:
        return min(sliced, recomputed, key=lambda each: each.work)
    return sliced if sliced and recomputed.work > _BEARABLE * schedule.work else recomputed


def _slicings(
    schedule: Schedule, once: Collection[Tensor], limit: int
) -> Iterator[tuple[float, Slicing, int]]:
    """Ways to slice the largest tensors at the peak: the merit of each, and the length of its slices."""
    kept = {*schedule.inputs, *schedule.outputs}
    kept.update([each for item in schedule.items if isinstance(item, Iteration) for each in written_by(item)])
    live = schedule.live_at_peak()
    seeds = [tensor for tensor in live if tensor not in kept and bytes_of(tensor) >= _SMALLEST_SLICED_BYTES]
    before = _bulk([bytes_of(tensor) for item in schedule.items for tensor in written_by(item)])
    tried = set()
    for seed in sorted(seeds, key=bytes_of, reverse=True)[:_MOST_SEEDS]:
        large = max(1, min(limit // 32, bytes_of(seed) // 2))
        for axis, length in enumerate(seed.lengths):
            for passes_all in (False, True) if length > 1 and (seed, axis) not in tried else ():
                spread = Spread(schedule, once, large, passes_all)
                spread.start(seed, axis)
                tried.update([(tensor, version.axis) for tensor, version in spread.own.items()])
                slicing = Slicing.of(spread, length) if seed in spread.own else None
                if slicing is None or any(
                    each not in kept and 2 * bytes_of(each) > limit for each in slicing.crossing
                ):
                    continue
                chunk = _chunk(slicing, live, limit)
                gain = math.log(before / _bulk(slicing.sizes(chunk)))
                if gain > 0:
                    overhead = math.log(max(1, slicing.work(chunk) / schedule.work))
                    merit = min(gain, 2 * math.log(schedule.peak / limit) + 1) / (overhead + 0.02)
                    yield merit, slicing, chunk


def _bulk(sizes: Iterable[float]) -> float:
    """A smooth stand-in for the peak, which also falls when only some of the largest tensors shrink."""
    return sum([float(size) ** 2 for size in sizes])


def _chunk(slicing: Slicing, live: list[Tensor], limit: int) -> int:
    """The longest slices that could fit, of equal length if they can be."""
    length, outputs = slicing.length, slicing.schedule.outputs
    sliced = {version.statement.target for version in slicing.versions if version.axis is not None}
    shrinking = sum([bytes_of(tensor) for tensor in live if tensor in sliced])
    complete = {version.statement.target for each in slicing.passes for version in each.results}
    room = max(limit // 8, limit - 2 * sum(map(bytes_of, {*outputs, *complete})))
    most = max(1, min(length // 2, length * room // (2 * max(1, shrinking))))
    return next((count for count in range(most, most // 2, -1) if length % count == 0), most)
