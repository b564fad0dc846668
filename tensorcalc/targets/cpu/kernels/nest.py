"""A nest of loops: what it computes, and how it is scheduled."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import ClassVar

from tensorcalc.forks import cached_property
from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.rewriting import fresh_indices, rewrite, substitute
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Scatter, Statement
from tensorcalc.language.traversal import walk
from tensorcalc.planning.patterns import inner_reductions, tells_apart
from tensorcalc.planning.plan import InPlace


@dataclass(frozen=True, slots=True)
class Output:
    """One statement as a nest sees it: `term` is combined into `place` for every value of `indices`."""

    statement: Statement
    place: Load
    indices: tuple[Index, ...]  # without those of length 1
    term: Expression
    combine: str | None  # None: each entry has one term
    #: The stored value, in terms of `total`, if that is not the total itself.
    finaliser: Expression | None = None

    @property
    def total(self) -> Load:
        return Load(Tensor("#total", (), self.term.dtype))

    @property
    def reduced(self) -> tuple[Index, ...]:
        return tuple([index for index in self.indices if index not in self.place.free])

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return self.place, self.term, *([self.finaliser] if self.finaliser else [])

    def tells_apart(self, index: Index) -> bool:
        return tells_apart(self.place, index)


def output_of(statement: Statement) -> Output:
    place = Load(statement.target, statement.subscripts)
    indices, body = statement.indices, statement.body
    if isinstance(statement, Scatter):
        combine = None if statement.combine == "set" else statement.combine
        if isinstance(body, Reduce) and body.reduction == combine:
            indices, body = _opened(body, indices)
        return Output(statement, place, _proper(indices), body, combine)
    inner = inner_reductions(body)
    outer = [node for node in walk(body) if isinstance(node, Reduce) and node not in inner]
    if len(outer) != 1 or not REDUCTIONS[outer[0].reduction].combine:
        return Output(statement, place, _proper(indices), body, None)
    (main,) = outer
    indices, term = _opened(main, indices)
    output = Output(statement, place, _proper(indices), term, main.reduction)
    finaliser = None if body is main else rewrite(body, lambda node: output.total if node is main else None)
    return Output(statement, place, output.indices, term, main.reduction, finaliser)


def _opened(reduction: Reduce, outer: Sequence[Index]) -> tuple[tuple[Index, ...], Expression]:
    """All the indices, and the term, with no local index hiding an outer one."""
    local = (
        fresh_indices(reduction.indices, outer) if set(outer) & set(reduction.indices) else reduction.indices
    )
    values = [build.ZERO if index.length == 1 else index for index in local]
    return (*outer, *local), substitute(reduction.body, dict(zip(reduction.indices, values, strict=True)))


def _proper(indices: Sequence[Index]) -> tuple[Index, ...]:
    return tuple([index for index in indices if index.length != 1])


def rough(count: int) -> int:
    """A typical value of a positive number. A difference of sizes may have none that is positive."""
    return max(1, typical(count))


@dataclass(frozen=True)
class Tiling:
    """The loops, and the tile of points that one pass of the innermost loop works on."""

    loops: tuple[Index, ...]  # outermost first
    vector: Index
    lanes: int
    registers: int  # along `vector`
    #: Copies of the body along other indices. An index that has no loop is unrolled whole.
    copies: Mapping[Index, int]
    #: An index may stand for outer ones too, if all arrays are contiguous across them. Those have length 1.
    lengths: Mapping[Index, int]
    #: Loads that are copied into the cache at each step along `vector`. Each depends on a loop inside that.
    panels: tuple[Load, ...] = ()

    @cached_property
    def rough(self) -> dict[Index, int]:
        """The lengths, for estimates."""
        return {index: rough(length) for index, length in self.lengths.items()}

    @cached_property
    def passes(self) -> list[int]:
        """Roughly how often the inside of the first so many loops runs."""
        return [*accumulate([-(-self.rough[each] // self.step(each)) for each in self.loops], mul, initial=1)]

    def step(self, index: Index) -> int:
        return self.lanes * self.registers if index is self.vector else self.copies.get(index, 1)

    def copies_along(self, indices: Collection[Index]) -> int:
        return math.prod([count for index, count in self.copies.items() if index in indices])

    def starts_with(self, index: Index) -> bool:
        return self.loops[0] is index and self.step(index) == 1

    def level(self, indices: Collection[Index]) -> int:
        """The number of loops that must be open before `indices` all have values."""
        level = len(self.loops)
        while level and self.loops[level - 1] not in indices:
            level -= 1
        return level


@dataclass(frozen=True, slots=True)
class Buckets:
    """Stretches of an index, no two of which address the same entry."""

    index: Index
    #: After an entry for each value of the index, it holds where each stretch starts, and the last one stops.
    order: Tensor
    count: int


@dataclass(frozen=True, slots=True)
class Segments:
    """The entries of a sparse matrix, row by row."""

    entry: Index
    row: Index
    #: The row of each entry, and then where each row starts, and the last one stops.
    rows: Tensor
    #: An entry's row, as the statement reads it.
    position: Expression
    #: They have about the same number of entries, however unequal the rows are.
    tasks: int


@dataclass(frozen=True, slots=True)
class Blocking:
    """Outer loops over blocks of the indices' ranges."""

    sizes: Mapping[Index, int]
    #: Each combination of blocks of these indices is a task for some thread. Other blocks are taken in turn.
    shared: tuple[Index, ...]
    #: Tasks may address the same entries, so each writes to a private copy.
    private: bool = False
    #: If there are any, they are the tasks.
    buckets: Buckets | None = None
    segments: Segments | None = None


@dataclass(frozen=True, slots=True)
class Kernel(InPlace):
    """A loop that is compiled. A scatter without a base starts from the identity of its reduction."""

    tiling: Tiling
    blocking: Blocking
    cycles: float  # an estimate, for one thread
    #: Whether it may assume that no term of its maximum or minimum is NaN.
    without_nan: bool = False
    #: An operand that its one statement reads for the last time, and overwrites entry by entry.
    overwritten: Load | None = None
    #: One access to each array that is a step's or a tile's own part of a large array, and so is in no cache.
    streamed: tuple[Load, ...] = ()
    is_compiled: ClassVar[bool] = True

    @property
    def takeovers(self) -> Mapping[Tensor, Tensor]:
        if self.overwritten:
            return {self.statements[0].target: self.overwritten.tensor}
        return InPlace(self.statements).takeovers


def block_count(index: Index, tiling: Tiling, blocking: Blocking) -> int:
    """A remainder shorter than one tile joins the last block, so that a tile never leaves its block."""
    return (tiling.lengths[index] - tiling.step(index)) // blocking.sizes[index] + 1
