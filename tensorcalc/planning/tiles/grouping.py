"""Finds the statements that can run together over tiles of one index."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from tensorcalc.language.expressions import Expression, Index, Load, Tensor
from tensorcalc.language.statements import Define, Port, Routine, Scatter, Statement
from tensorcalc.planning.cutting import axis_along, can_slice, index_over, over_a_slice, port_of
from tensorcalc.planning.patterns import as_matrix_product


@dataclass(frozen=True, slots=True)
class TiledGroup:
    """The statements of a routine in three parts, of which the middle one runs in tiles."""

    before: Sequence[Statement]
    #: Each with its index that is cut.
    inside: Mapping[Define | Scatter, Index]
    after: Sequence[Statement]
    reads: Sequence[Port]
    writes: Sequence[Port]

    @property
    def length(self) -> int:
        return next(iter(self.inside.values())).length

    @property
    def routine(self) -> Routine:
        """The middle part by itself, uncut."""
        inputs, outputs = (tuple({port.tensor: None for port in each}) for each in (self.reads, self.writes))
        return Routine(inputs, tuple(self.inside), outputs)

    @property
    def axes(self) -> dict[Tensor, int]:
        """For each tensor of which a tile has only a piece."""
        made = [port_of(*each) for each in self.inside.items()]
        whole = {port.tensor for port in self.reads if port.axis is None}
        return {t: axis for t, axis, _ in (*self.reads, *made) if axis is not None and t not in whole}


def ports_read(statement: Define | Scatter, index: Index | None) -> list[Port]:
    """One for each load, and then one for the base."""
    bases = (
        [Load(statement.base, statement.subscripts)]
        if isinstance(statement, Scatter) and statement.base
        else []
    )
    return [Port(load.tensor, axis_along(load, index)) for load in (*statement.loads, *bases)]


def in_a_tile(
    statement: Define | Scatter,
    index: Index | None,
    target: Port,
    pieces: Mapping[Port, Port],
    count: int,
    start: Expression,
) -> Define | Scatter:
    """The statement for `count` values of `index`, on the pieces of what it reads."""
    sources = [pieces[port] for port in ports_read(statement, index)]
    loads = dict(zip(statement.loads, sources, strict=False))
    own = over_a_slice(statement, index, target, loads, count, start)
    return (
        replace(own, base=sources[-1].tensor) if isinstance(own, Scatter) and sources[len(loads) :] else own
    )


def group_along(
    routine: Routine, seed: Port, large: Collection[Tensor], barred: Collection[Tensor]
) -> TiledGroup:
    """Nothing is computed twice, so whatever needs a result of all the tiles comes after them."""
    indices = _flood(routine.statements, seed, large, barred)
    before: list[Statement] = []
    after: list[Statement] = []
    inside: dict[Define | Scatter, Index] = {}
    made: dict[Tensor, Port] = {}
    late: set[Tensor] = set()

    def lines_up(statement: Define | Scatter, index: Index) -> bool:
        return all([made.get(port.tensor, port) == port for port in ports_read(statement, index)])

    for statement in routine.statements:
        index, is_late = indices.get(statement.target), not late.isdisjoint(statement.reads)
        if index and not is_late and isinstance(statement, Define | Scatter) and lines_up(statement, index):
            inside[statement], made[statement.target] = index, port_of(statement, index)
            continue
        if is_late or not made.keys().isdisjoint(statement.reads):
            late.add(statement.target)
        (after if statement.target in late else before).append(statement)
    needed = {*routine.outputs, *[tensor for statement in after for tensor in statement.reads]}
    reads = {port: None for each in inside.items() for port in ports_read(*each) if port.tensor not in made}
    return TiledGroup(
        before, inside, after, list(reads), [port for port in made.values() if port.tensor in needed]
    )


def _flood(
    statements: Sequence[Statement], seed: Port, large: Collection[Tensor], barred: Collection[Tensor]
) -> dict[Tensor, Index]:
    """For each statement that the cut reaches, by its target, the index that is cut there."""
    uses: defaultdict[Tensor, list[tuple[Define | Scatter, Load]]] = defaultdict(list)
    for each in statements:
        if isinstance(each, Define | Scatter) and each.target not in barred:
            bases = [Load(each.base, each.subscripts)] if isinstance(each, Scatter) and each.base else []
            for load in (Load(each.target, each.subscripts), *each.loads, *bases):
                uses[load.tensor].append((each, load))
    indices: dict[Tensor, Index] = {}
    pending, seen = [seed], {seed}
    for tensor, axis, _ in pending:
        for statement, load in uses[tensor] if axis is not None else ():
            index = index_over(load, axis or 0)
            if index and statement.target not in indices and _can_tile(statement, index):
                indices[statement.target] = index
                shared = [port for port in ports_read(statement, index) if port.tensor in large]
                pending += (new := [p for p in (port_of(statement, index), *shared) if p not in seen])
                seen.update(new)
    return indices


def _can_tile(statement: Define | Scatter, index: Index) -> bool:
    if not can_slice(statement, index) or any([each.dtype.char in "egG" for each in statement.nodes]):
        return False
    if (pair := as_matrix_product(statement)) and pair.is_dense and statement.target.dtype.kind == "c":
        return False  # only BLAS has these, and its threads would be in the way of ours
    if isinstance(statement, Define) or port_of(statement, index).axis is not None:
        return True
    return not statement.base and statement.combine == "sum" and statement.target.dtype.kind != "b"
