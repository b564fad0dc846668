"""Turns the versions of a slicing into loops, with the statements round them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.rewriting import fresh_index, rebuild, substitute
from tensorcalc.language.statements import Block, Define, Scatter
from tensorcalc.language.traversal import walk
from tensorcalc.planning.costs import bytes_of, points
from tensorcalc.planning.memory.schedules import START_UP, Item, Schedule, read_by, work_of, written_by
from tensorcalc.planning.memory.versions import Spread, Version, axis_along
from tensorcalc.planning.plan import Port, Repeat


@dataclass(frozen=True)
class Pass:
    """One loop over the slices."""

    #: In the order that they run, each with the versions that it reads.
    versions: Mapping[Version, Mapping[Load, Version]]
    #: Those whose targets are needed after the loop.
    results: Sequence[Version]


@dataclass(frozen=True)
class Slicing:
    schedule: Schedule
    outside: Sequence[Item]
    passes: Sequence[Pass]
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
        if any(computed[tensor] > 1 for tensor in spread.pins.once):
            return None
        passes = [
            Pass(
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
        read = [
            load.tensor
            for each in self.passes
            for version, operands in each.versions.items()
            for load in version.statement.loads
            if load not in operands
        ]
        return [*read, *[version.statement.target for each in self.passes for version in each.results]]

    def work(self, chunk: int) -> int:
        count = -(-self.length // chunk)
        inside = [
            points(each.statement) * (1 if each.index else count) + count * START_UP for each in self.versions
        ]
        return sum(inside) + sum(map(work_of, self.outside))

    def sizes(self, chunk: int) -> Iterable[float]:
        """The bytes of every tensor that is stored."""
        stored = [tensor for item in self.outside for tensor in written_by(item)]
        yield from map(
            bytes_of, [*stored, *[each.statement.target for own in self.passes for each in own.results]]
        )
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
                or (spread.is_large(load.tensor) and load.tensor not in spread.pins.once)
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


def _loop(one_pass: Pass, length: int, chunk: int) -> Repeat[Schedule]:
    reads = {
        Port(load.tensor, axis_along(load, version.index)): None
        for version, operands in one_pass.versions.items()
        for load in version.statement.loads
        if load not in operands
    }
    writes = [Port(version.statement.target, version.axis, version.combine) for version in one_pass.results]
    bodies = {
        count: _body(one_pass, list(reads), count)
        for count in dict.fromkeys([chunk, length % chunk])
        if count
    }
    return Repeat(length, chunk, tuple(reads), tuple(writes), bodies)


def _body(one_pass: Pass, reads: Sequence[Port], count: int) -> Schedule:
    block, extent = Block(), build.integer(count)

    def piece(tensor: Tensor, axis: int | None) -> Tensor:
        shape = [extent if place == axis else length for place, length in enumerate(tensor.shape)]
        return block.tensor(tensor.name, shape, tensor.dtype)

    inputs = {port: piece(port.tensor, port.axis) for port in reads}
    start = block.tensor("start", (), INTEGER)
    made: dict[Version, Tensor] = {}
    for version, operands in one_pass.versions.items():
        sources = {}
        for load in version.statement.loads:
            operand = operands.get(load)
            axis = operand.axis if operand else axis_along(load, version.index)
            sources[load] = (made[operand] if operand else inputs[Port(load.tensor, axis)], axis)
        made[version] = piece(version.statement.target, version.axis)
        block.statements.append(_over_a_slice(version, made[version], sources, extent, Load(start)))
    return Schedule(
        (*inputs.values(), start), tuple(block.statements), tuple(map(made.__getitem__, one_pass.results))
    )


def _over_a_slice(
    version: Version,
    target: Tensor,
    sources: Mapping[Load, tuple[Tensor, int | None]],
    extent: Expression,
    start: Expression,
) -> Define | Scatter:
    """The statement with its index counting from the slice's start, which other uses of it add back."""
    statement, index = version.statement, version.index
    written = Load(statement.target, statement.subscripts)
    nodes = walk(written, statement.body)
    local = [each for node in nodes if isinstance(node, Reduce) for each in node.indices]
    taken = [*statement.indices, *local, *[node for node in nodes if isinstance(node, Index)]]
    piece = fresh_index(Index(index.name if index else "i", extent), taken)

    def moved(root: Expression, tensors: Mapping[Load, tuple[Tensor, int | None]]) -> Expression:
        done: dict[Expression, Expression] = {}
        for node in walk(root):
            children = [done[child] for child in node.children]
            if isinstance(node, Load):
                tensor, axis = tensors[node]
                done[node] = Load(
                    tensor, tuple([piece if n == axis else each for n, each in enumerate(children)])
                )
            else:
                done[node] = rebuild(node, children)
        return substitute(done[root], {index: build.add(piece, start)}) if index else done[root]

    def renamed(indices: Sequence[Index]) -> tuple[Index, ...]:
        return tuple([piece if each is index else each for each in indices])

    body = statement.body
    if isinstance(body, Reduce):
        body = build.reduce(body.reduction, renamed(body.indices), moved(body.body, sources))
    else:
        body = moved(body, sources)
    if isinstance(statement, Define):
        return Define(target, renamed(statement.indices), body)
    subscripts = moved(written, {**sources, written: (target, version.axis)}).children
    return Scatter(target, None, subscripts, renamed(statement.indices), body, statement.combine)
