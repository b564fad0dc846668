"""Turns the versions of a slicing into loops, with the statements round them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.statements import Iteration, Port
from tensorcalc.planning.costs import bytes_of, points
from tensorcalc.planning.cutting import axis_along, iteration_of, over_a_slice, piece_of
from tensorcalc.planning.memory.schedules import START_UP, Item, Schedule, read_by, work_of, written_by
from tensorcalc.planning.memory.versions import Spread, Version


@dataclass(frozen=True)
class Sweep:
    """One loop over the slices."""

    #: In the order that they run, each with the versions that it reads.
    versions: Mapping[Version, Mapping[Load, Version]]
    #: Those whose targets are needed after the loop.
    results: Sequence[Version]

    @property
    def reads(self) -> list[Port]:
        return [
            Port(load.tensor, axis_along(load, version.index))
            for version, operands in self.versions.items()
            for load in version.statement.loads
            if load not in operands
        ]

    @property
    def writes(self) -> list[Port]:
        return [Port(version.statement.target, version.axis, version.combine) for version in self.results]


@dataclass(frozen=True)
class Slicing:
    schedule: Schedule
    outside: Sequence[Item]
    passes: Sequence[Sweep]
    length: int

    @classmethod
    def of(cls, spread: Spread, length: int) -> Slicing | None:
        """What the outputs need of the versions. None if that computes a pinned tensor twice."""
        schedule, needed, outside = spread.schedule, set(spread.schedule.outputs), []
        wanted: dict[int, dict[Version, Mapping[Load, Version]]] = {}
        results: dict[int, list[Version]] = {}
        places = {tensor: place for place, item in enumerate(schedule.items) for tensor in written_by(item)}
        for item in reversed(schedule.items):
            if needed.isdisjoint(written_by(item)):
                continue
            version = spread.own.get(written_by(item)[0])
            if version is None:
                outside.append(item)
                needed.update(read_by(item))
            else:
                results.setdefault(version.phase, []).append(version)
                needed.update(_demand(spread, version, wanted.setdefault(version.phase, {})))
        computed = Counter([version.statement.target for each in wanted.values() for version in each])
        if any(computed[tensor] > 1 for tensor in spread.once):
            return None
        passes = [
            Sweep(
                dict(sorted(wanted[n].items(), key=lambda each: places[each[0].statement.target])),
                results[n][::-1],
            )
            for n in sorted(wanted)
        ]
        return cls(schedule, outside[::-1], passes, length)

    @property
    def versions(self) -> list[Version]:
        return [version for each in self.passes for version in each.versions]

    @property
    def crossing(self) -> list[Tensor]:
        """The tensors that go into a loop or come out of one, and so can never be sliced further."""
        return [port.tensor for each in self.passes for port in (*each.reads, *each.writes)]

    def work(self, chunk: int) -> int:
        count = -(-self.length // chunk)
        inside = [
            points(each.statement) * (1 if each.index else count) + count * START_UP for each in self.versions
        ]
        return sum(inside) + sum(map(work_of, self.outside))

    def sizes(self, chunk: int) -> Iterable[float]:
        """The bytes of every tensor that is stored."""
        stored = [tensor for item in self.outside for tensor in written_by(item)]
        stored += [each.statement.target for own in self.passes for each in own.results]
        yield from map(bytes_of, stored)
        for target, is_whole in dict.fromkeys(
            [(each.statement.target, each.axis is None) for each in self.versions]
        ):
            yield bytes_of(target) * (1 if is_whole else chunk / self.length)

    def scheduled(self, chunk: int) -> Schedule:
        loops = [_loop(each, self.length, chunk) for each in self.passes]
        return replace(self.schedule, items=_in_order([*self.outside, *loops], self.schedule))


def _demand(spread: Spread, result: Version, found: dict[Version, Mapping[Load, Version]]) -> list[Tensor]:
    """Add what `result` needs in its pass to `found`. Returns the complete tensors that this reads."""
    complete, pending = [], [result]
    while pending:
        version = pending.pop()
        if version not in found:
            found[version] = {
                load: operand
                for load, operand in version.operands.items()
                if operand.phase == result.phase
                or (spread.is_large(load.tensor) and load.tensor not in spread.once)
            }
            complete += [load.tensor for load in version.statement.loads if load not in found[version]]
            pending += found[version].values()
    return complete


def _in_order(items: Sequence[Item], original: Schedule) -> tuple[Item, ...]:
    """The items as near to their original order as what each reads allows."""
    places = {tensor: place for place, item in enumerate(original.items) for tensor in written_by(item)}
    makers = {tensor: number for number, item in enumerate(items) for tensor in written_by(item)}
    done: dict[int, Item] = {}
    pending = sorted(
        range(len(items)), key=lambda number: -min(map(places.__getitem__, written_by(items[number])))
    )
    while pending:
        missing = [
            makers[each]
            for each in read_by(items[pending[-1]])
            if each in makers and makers[each] not in done
        ]
        if missing:
            pending += reversed(missing)
        else:
            done.setdefault(pending[-1], items[pending[-1]])
            pending.pop()
    return tuple(done.values())


def _loop(one_pass: Sweep, length: int, chunk: int) -> Iteration[Schedule]:
    def write_body(block: Block, pieces: Mapping[Port, Port], count: int, start: Expression) -> list[Tensor]:
        made: dict[Version, Port] = {}
        for version, operands in one_pass.versions.items():
            statement, index = version.statement, version.index
            sources = {
                load: made[operands[load]]
                if load in operands
                else pieces[Port(load.tensor, axis_along(load, index))]
                for load in statement.loads
            }
            made[version] = piece_of(Port(statement.target, version.axis), count, block)
            block.statements.append(over_a_slice(statement, index, made[version], sources, count, start))
        return [made[version].tensor for version in one_pass.results]

    return iteration_of(length, chunk, one_pass.reads, one_pass.writes, write_body).with_bodies(Schedule.of)
