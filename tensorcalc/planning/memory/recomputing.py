"""Drops values that wait long for their next use, and computes them again then.

This is dynamic tensor rematerialisation (Kirisame and others, 2021), simulated before the run, so that the
next use of each value is known.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Iteration, with_tensors
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.memory.schedules import Item, Schedule, read_by, work_of, written_by

#: The most times that a schedule may grow in length.
_GROWTH = 12


def with_recomputation(schedule: Schedule, once: Collection[Tensor], limit: int) -> Schedule | None:
    simulation = _Simulation(schedule, once, limit)
    for number, item in enumerate(schedule.items):
        if not simulation.run(number, item):
            return None
    return replace(schedule, items=tuple(simulation.items))


class _Simulation:
    def __init__(self, schedule: Schedule, once: Collection[Tensor], limit: int) -> None:
        self.items: list[Item] = []
        self._schedule, self._limit = schedule, limit
        self._makers = {tensor: item for item in schedule.items for tensor in written_by(item)}
        self._works = {tensor: work_of(item) for tensor, item in self._makers.items()}
        self._fixed = {
            tensor
            for tensor, item in self._makers.items()
            if isinstance(item, Iteration) or tensor in once or tensor in schedule.outputs
        }
        self._uses: dict[Tensor, list[int]] = {tensor: [] for tensor in self._makers}
        for number, item in enumerate(schedule.items):
            for tensor in read_by(item):
                self._uses.setdefault(tensor, []).append(number)
        self._block = Block([tensor.name for tensor in (*schedule.inputs, *self._makers)])
        #: The tensors in memory, each with the copy of it that is.
        self._present: dict[Tensor, Tensor] = {}
        self._made: set[Tensor] = set()
        self._locks: Counter[Tensor] = Counter()

    def run(self, now: int, wanted: Item) -> bool:
        """Run an item, after those that make what it reads and is missing. Returns whether there was room."""
        stack = [wanted]
        self._locks.update(read_by(wanted))
        while stack:
            item = stack[-1]
            missing = [each for each in read_by(item) if each in self._makers and each not in self._present]
            if missing:
                if missing[0] in self._fixed:
                    return False
                stack.append(self._makers[missing[0]])
                self._locks.update(read_by(stack[-1]))
                continue
            if not self._make_room(now, item) or len(self.items) > _GROWTH * len(self._schedule.items):
                return False
            self._emit(stack.pop())
            self._locks.subtract(read_by(item))
        for tensor in [
            each for each in self._present if self._wait(each, now + 1) is None and each not in self._fixed
        ]:
            del self._present[tensor]
        return True

    def _wait(self, tensor: Tensor, now: int) -> int | None:
        uses = self._uses[tensor]
        place = bisect_left(uses, now)
        return uses[place] - now if place < len(uses) else None

    def _make_room(self, now: int, item: Item) -> bool:
        excess = sum(map(bytes_of, (*self._present, *written_by(item)))) - self._limit
        while excess > 0:
            free = [each for each in self._present if not self._locks[each] and each not in self._fixed]
            if not free:
                return False
            dropped = max(free, key=lambda tensor: self._gain(tensor, now))
            excess -= bytes_of(dropped)
            del self._present[dropped]
        return True

    def _gain(self, tensor: Tensor, now: int) -> float:
        """The memory and the time that dropping it frees, for the work of bringing it back."""
        wait = self._wait(tensor, now)
        if wait is None:
            return float("inf")
        chain, seen = [tensor], {tensor}
        for each in chain:
            missing = [
                read
                for read in read_by(self._makers[each])
                if read in self._makers and read not in self._present
            ]
            chain += [read for read in missing if read not in seen]
            seen.update(missing)
        return bytes_of(tensor) * (wait + 1) / sum(map(self._works.__getitem__, chain))

    def _emit(self, item: Item) -> None:
        copies = {tensor: self._present[tensor] for tensor in read_by(item) if tensor in self._present}
        if isinstance(item, Iteration):
            self.items.append(item.reading(copies))
            self._present.update({tensor: tensor for tensor in written_by(item)})
            return
        old = item.target
        new = self._block.tensor(old.name, old.shape, old.dtype) if old in self._made else old
        self.items.append(with_tensors(item, {**copies, old: new}))
        self._present[old] = new
        self._made.add(old)
