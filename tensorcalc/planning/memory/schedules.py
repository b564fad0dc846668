"""A fused routine in which groups of statements may repeat over slices, and its rough costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tensorcalc.forks import cached_property
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Iteration, Routine, Statement, loop_statements
from tensorcalc.planning import rates
from tensorcalc.planning.costs import accumulator_bytes, bytes_of, points

#: What starting one statement on a slice costs, in multiply-adds.
START_UP = rates.PER_SLICED_STATEMENT * rates.MULTIPLY_ADDS_PER_CYCLE

Item: TypeAlias = "Statement | Iteration[Schedule]"


@dataclass(frozen=True)
class Schedule:
    inputs: tuple[Tensor, ...]
    items: tuple[Item, ...]
    outputs: tuple[Tensor, ...]  # distinct, and none is an input

    @classmethod
    def of(cls, routine: Routine) -> Schedule:
        return cls(routine.inputs, routine.statements, routine.outputs)

    def routine(self) -> Routine:
        statements = [
            loop_statements(item.with_bodies(Schedule.routine)) if isinstance(item, Iteration) else [item]
            for item in self.items
        ]
        return Routine(self.inputs, tuple([each for group in statements for each in group]), self.outputs)

    @cached_property
    def work(self) -> int:
        return sum(map(work_of, self.items))

    @cached_property
    def last_reads(self) -> dict[Tensor, int]:
        """For each tensor that an item makes, the number of the last item that needs it."""
        last = {tensor: number for number, item in enumerate(self.items) for tensor in written_by(item)}
        last.update(
            {each: number for number, item in enumerate(self.items) for each in read_by(item) if each in last}
        )
        return last | dict.fromkeys(self.outputs, len(self.items))

    @cached_property
    def held(self) -> Sequence[int]:
        """The bytes in use during each item, but for those inside a repeated body."""
        freed = [0] * (len(self.items) + 1)
        for tensor, number in self.last_reads.items():
            freed[number] += bytes_of(tensor)
        totals, total = [], 0
        for number, item in enumerate(self.items):
            total += sum(map(bytes_of, written_by(item)))
            totals.append(total + (accumulator_bytes(item) if isinstance(item, Iteration) else 0))
            total -= freed[number]
        return totals

    @cached_property
    def needed(self) -> Sequence[int]:
        """The same, with the least that each body can do with: its results."""
        return [
            held + (sum(map(bytes_of, item.bodies[item.chunk].outputs)) if isinstance(item, Iteration) else 0)
            for held, item in zip(self.held, self.items, strict=True)
        ]

    @property
    def peak(self) -> int:
        return max(self.needed, default=0)

    def live_at_peak(self) -> list[Tensor]:
        number = self.needed.index(self.peak)
        made = [tensor for item in self.items[: number + 1] for tensor in written_by(item)]
        return [tensor for tensor in made if self.last_reads[tensor] >= number]


def read_by(item: Item) -> tuple[Tensor, ...]:
    return tuple({port.tensor: None for port in item.reads}) if isinstance(item, Iteration) else item.reads


def written_by(item: Item) -> tuple[Tensor, ...]:
    return tuple([port.tensor for port in item.writes]) if isinstance(item, Iteration) else (item.target,)


def work_of(item: Item) -> int:
    if isinstance(item, Iteration):
        return item.count * item.bodies[item.chunk].work
    return points(item) + START_UP
