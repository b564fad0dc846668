"""Decides which statements run in a loop over the slices of one index, and in which pass of it.

Slicing starts from one axis of a large tensor, and spreads to the statements that make and read it. What
sums over the index is partial in the loop, and a linear reader can take it as it is. Any other reader waits
for a later pass, which computes the large tensors that it needs again.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tensorcalc.language import build
from tensorcalc.language.expressions import Call, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import padding
from tensorcalc.language.statements import Define, Scatter
from tensorcalc.language.traversal import loads
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.cutting import axis_along, can_slice, index_over, port_of
from tensorcalc.planning.memory.schedules import Schedule, read_by, written_by

#: How far back a slice along another axis is traced, before whole tensors are computed for it.
_DEEPEST = 24


@dataclass(frozen=True, eq=False)
class Version:
    """A statement as it runs in the loop: over a slice of `index`, or whole if that is None."""

    statement: Define | Scatter
    index: Index | None
    #: The loads that read another version. The others read tensors that are complete.
    operands: Mapping[Load, Version]
    #: The first pass in which it can run.
    phase: int
    #: How the results of the slices are joined, if each is only partial.
    combine: str | None = None

    @property
    def axis(self) -> int | None:
        return axis_along(Load(self.statement.target, self.statement.subscripts), self.index)


def _is_plain(statement: Define | Scatter) -> bool:
    """Whether the statement's target is the sum of what its points give."""
    if isinstance(statement, Define):
        return True
    return not statement.base and statement.combine in ("sum", "set") and statement.target.dtype.kind != "b"


def _is_linear(node: Expression, partial: Collection[Tensor]) -> bool:
    """Whether `node` is a sum of terms that each have one factor among the `partial` tensors."""
    varying = [any(load.tensor in partial for load in loads(each)) for each in node.children]
    if isinstance(node, Load):
        return node.tensor in partial and not any(varying) and not padding(node.subscripts)
    if build.is_call(node, "add"):
        return all(_is_linear(term, partial) for term in node.children)
    if isinstance(node, Reduce):
        return node.reduction == "sum" and _is_linear(node.body, partial)
    if not isinstance(node, Call) or varying.count(True) != 1:
        return False
    place = varying.index(True)
    keeps_sums = node.function in ("multiply", "mul_no_nan", "negative", "conj", "real", "imag")
    return (keeps_sums or (node.function, place) == ("divide", 0)) and _is_linear(
        node.children[place], partial
    )


@dataclass
class Spread:
    """The versions that follow from slicing one axis."""

    schedule: Schedule
    #: The tensors that may be computed only once.
    once: Collection[Tensor]
    #: A tensor of at least these many bytes is better computed again than kept.
    large: int
    #: Whether small partial results stay in the loop too, which saves a pass but repeats their readers.
    passes_all: bool
    #: For each target that the loop makes, the version that makes it.
    own: dict[Tensor, Version] = field(default_factory=dict)
    _producers: dict[Tensor, Define | Scatter] = field(default_factory=dict)
    _others: dict[tuple[Tensor, int | None], Version] = field(default_factory=dict)
    _complete_from: dict[Tensor, int] = field(default_factory=dict)

    def is_large(self, tensor: Tensor) -> bool:
        return bytes_of(tensor) >= self.large

    def start(self, seed: Tensor, axis: int) -> None:
        for item in self.schedule.items:
            if isinstance(item, Define | Scatter) and _is_plain(item):
                self._producers[item.target] = item
        indices = self._flood(seed, axis)
        for item in self.schedule.items:
            phase = max([self._complete_from.get(tensor, 0) for tensor in read_by(item)], default=0)
            if isinstance(item, Define | Scatter) and item.target in self._producers:
                target, index = item.target, indices.get(item.target)
                if version := (self._version(item, index, 0) if index else self._passing_on(item)):
                    self.own[target], phase = version, version.phase + 1
                if self.is_large(target) and target not in self.once and not (version and version.combine):
                    self._others[target, None] = self._version(item, None, 0)
            self._complete_from.update(dict.fromkeys(written_by(item), phase))

    def _flood(self, seed: Tensor, axis: int) -> dict[Tensor, Index]:
        """For each statement that the slicing reaches, by its target, the index that is sliced there."""
        readers: dict[Tensor, list[tuple[Define | Scatter, Load]]] = {}
        for statement in self._producers.values():
            for load in statement.loads:
                readers.setdefault(load.tensor, []).append((statement, load))
        indices: dict[Tensor, Index] = {}
        pending = [(self._producers[seed], self._index_of(seed, axis))] if seed in self._producers else []
        for statement, index in pending:
            if statement.target in indices or index is None or not can_slice(statement, index):
                continue
            indices[statement.target] = index
            own = port_of(statement, index).axis
            if own is not None:
                pending += [(each, index_over(load, own)) for each, load in readers.get(statement.target, ())]
            for load in statement.loads:
                along = axis_along(load, index)
                if along is not None and load.tensor in self._producers and self.is_large(load.tensor):
                    pending.append((self._producers[load.tensor], self._index_of(load.tensor, along)))
        return indices

    def _index_of(self, tensor: Tensor, axis: int) -> Index | None:
        return index_over(Load(tensor, self._producers[tensor].subscripts), axis)

    def _version(
        self, statement: Define | Scatter, index: Index | None, depth: int, taken: Collection[Tensor] = ()
    ) -> Version:
        """`taken` are the partial tensors that it reads as they are."""
        operands, phase = {}, 0
        for load in statement.loads:
            tensor = load.tensor
            operand = (
                self.own[tensor] if tensor in taken else self._operand(tensor, axis_along(load, index), depth)
            )
            if operand:
                operands[load] = operand
            phase = max(phase, operand.phase if operand else self._complete_from.get(tensor, 0))
        combine = "sum" if taken else port_of(statement, index).combine if index else None
        return Version(statement, index, operands, phase, combine)

    def _operand(self, tensor: Tensor, axis: int | None, depth: int) -> Version | None:
        own = self.own.get(tensor)
        if own and axis is not None and own.axis == axis:
            return own
        if (tensor, None) not in self._others:
            return None
        if axis is not None and (tensor, axis) not in self._others and depth < _DEEPEST:
            index, statement = self._index_of(tensor, axis), self._producers[tensor]
            if index and can_slice(statement, index):
                self._others[tensor, axis] = self._version(statement, index, depth + 1)
        return self._others.get((tensor, axis), self._others[tensor, None])

    def _passing_on(self, statement: Define | Scatter) -> Version | None:
        partial = {
            tensor: own.phase
            for tensor in statement.reads
            if (own := self.own.get(tensor))
            and own.combine == "sum"
            and (self.passes_all or self.is_large(tensor))
        }
        in_subscripts = any(load.tensor in partial for load in loads(*statement.subscripts))
        if not partial or in_subscripts or not _is_linear(statement.body, partial):
            return None
        version = self._version(statement, None, 0, partial)
        return version if set(partial.values()) == {version.phase} else None
