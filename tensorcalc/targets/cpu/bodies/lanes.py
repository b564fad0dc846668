"""Chooses the index along which a statement or a reduction puts its lanes, by counting instructions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Call, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import linear, unwrapped
from tensorcalc.language.sizes import same, typical
from tensorcalc.language.statements import Define, Scatter
from tensorcalc.planning.patterns import is_search
from tensorcalc.targets.cpu.bodies.function import Draft, Site

#: The instructions that join the lanes of a register, and that put one entry into a lane.
_ACROSS_LANES = 8
_PER_LANE = 2
_MOST_REGISTERS = 4


class Piece(NamedTuple):
    """A part of an index's range: `passes` times `registers` of `lanes` entries, from `start` on."""

    start: int
    passes: int
    lanes: int
    registers: int


@dataclass(slots=True)
class Lanes:
    draft: Draft
    sites: Mapping[Tensor, Site]
    statement: Define | Scatter
    width: int = field(init=False)
    _own: dict[Reduce, tuple[float, Index | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sizes = [
            build.real_type(each.dtype).itemsize for each in self.statement.nodes if each.dtype.kind in "fc"
        ]
        self.width = self.draft.vector_bytes // max(sizes, default=8)

    def of_statement(self) -> Index | None:
        statement = self.statement
        place = Load(statement.target, statement.subscripts)
        # Lanes must address different entries.
        apart = [index for index in place.free if self._has_a_step(place, index)]

        def cost(index: Index | None) -> float:
            return (self._cost(statement.body, index, set()) + self._access(place, index)) / self._length(
                index
            )

        return min([None, *[each for each in reversed(apart) if each.length > 1]], key=cost)

    def of_reduction(self, node: Reduce) -> Index | None:
        """For a reduction whose value is the same in all the lanes round it."""
        return self._on_its_own(node)[1]

    def pieces(self, index: Index) -> list[Piece]:
        length, start, pieces = self.draft.exact(index.length), 0, []
        is_gathered = any(
            [index in load.free and not self._has_a_step(load, index) for load in self.statement.loads]
        )
        counts = (
            [1]
            if is_gathered
            else [
                _MOST_REGISTERS,
                min(_MOST_REGISTERS - 1, length % (_MOST_REGISTERS * self.width) // self.width)
                if type(length) is int
                else 1,
            ]
        )
        shapes = [
            *[(self.width, count) for count in counts if count],
            (length % self.width if type(length) is int else 1, 1),
        ]
        for lanes, count in shapes:
            if lanes and (passes := (length - start) // (lanes * count)) > 0:
                pieces.append(Piece(start, passes, lanes, count))
                start += passes * lanes * count
        return pieces

    def instructions(self, node: Expression, index: Index | None) -> float:
        """For the whole range of `index`."""
        return self._cost(node, index, set())

    def _length(self, index: Index | None) -> int:
        return max(1, typical(self.draft.exact(index.length))) if index else 1

    def _registers(self, node: Expression, index: Index | None) -> int:
        return -(-self._length(index) // self.width) if index in node.free else 1

    def _has_a_step(self, load: Load, index: Index) -> bool:
        """Whether neighbours along the index lie a fixed distance apart."""
        return all(
            [
                not isinstance(each, Boundary)
                and all([term is index or index not in term.free for term in linear(each).terms])
                and linear(each).is_checked
                for each in load.subscripts
                if index in each.free
            ]
        )

    def _access(self, load: Load, index: Index | None) -> float:
        if index is None or index not in load.free:
            return 1
        forms = [linear(unwrapped(each)) for each in load.subscripts]
        move = sum(
            [
                form.terms.get(index, 0) * stride
                for form, stride in zip(forms, self.sites[load.tensor].strides, strict=True)
            ]
        )
        is_run = (same(move, 1) or same(move, -1)) and all(
            [form.is_checked for form, each in zip(forms, load.subscripts, strict=True) if index in each.free]
        )
        return (
            self._registers(load, index) * (1 if self._has_a_step(load, index) else 4)
            if is_run
            else _PER_LANE * self._length(index)
        )

    def _cost(self, node: Expression, index: Index | None, seen: set[Expression]) -> float:
        if node in seen:
            return 0
        seen.add(node)
        if isinstance(node, Load):
            return self._access(node, index)
        if isinstance(node, Call):
            own = (
                FUNCTIONS[node.function].cost * max(1, len(node.arguments) - 1) * self._registers(node, index)
            )
            return own + sum([self._cost(each, index, seen) for each in node.arguments])
        if isinstance(node, Reduce):
            return self._terms(node, node.indices, index) if index in node.free else self._on_its_own(node)[0]
        return 0

    def _terms(self, node: Reduce, looped: Sequence[Index], index: Index | None) -> float:
        total = self._cost(node.body, index, set()) + self._registers(node.body, index) * (
            1 if node.reduction == "sum" else 3
        )
        for each in looped:
            total *= self._length(each)
        return total

    def _on_its_own(self, node: Reduce) -> tuple[float, Index | None]:
        if node not in self._own:
            choices = [None, *[each for each in node.indices if each.length > 1 and not is_search(node)]]
            self._own[node] = min(
                [
                    (
                        self._terms(node, [each for each in node.indices if each is not own], own)
                        + _ACROSS_LANES * bool(own),
                        own,
                    )
                    for own in choices
                ],
                key=lambda choice: choice[0],
            )
        return self._own[node]
