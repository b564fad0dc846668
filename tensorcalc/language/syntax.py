"""A program as it was written: untyped, with no shapes, and with the implied indices listed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from tensorcalc.errors import Location
from tensorcalc.language.expressions import (
    Boundary,
    Call,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Tensor,
    free_indices,
)
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.traversal import walk

Operator: TypeAlias = Literal[":=", "=", "+=", "-=", "*=", "^="]

#: The `_` of a finaliser.
REDUCED_VALUE = Load(Tensor("_"))


@dataclass(frozen=True, slots=True)
class Axis:
    """One subscript of a target. `_` is position 0 of an axis of length 1."""

    subscript: Expression
    length: Expression | None = None  # from `… in range(length)`
    from_first: bool = False  # `i+_`: the subscript is the bare index


@dataclass(frozen=True, slots=True)
class Clause:
    """`index in range(start, stop)`. It binds local indices of that name too."""

    index: Index
    start: Expression
    stop: Expression


@dataclass(frozen=True, slots=True)
class Assignment:
    """`(reduction) target[axes] operator body |> finaliser (clauses)`.

    `body` is reduced over `reduced`, and points that address one entry combine, both by `reduction`:
    a key of `functions.REDUCTIONS`. An in-place reduction may reuse, and so hide, an outer index.
    A chain of finalisers is one expression in `REDUCED_VALUE`.
    """

    target: str
    axes: tuple[Axis, ...]
    operator: Operator
    body: Expression
    reduction: str = "sum"
    reduced: tuple[Index, ...] = ()
    finaliser: Expression | None = None
    clauses: tuple[Clause, ...] = ()
    location: Location | None = field(default=None, compare=False)
    #: Where each load, and the target (as a load), is first written.
    locations: Mapping[Expression, Location] = field(default_factory=dict, compare=False)

    @property
    def subscripts(self) -> tuple[Expression, ...]:
        return tuple([axis.subscript for axis in self.axes])

    @property
    def scattered(self) -> tuple[Index, ...]:
        """The target's indices along which two points may address one entry."""
        held = {index for subscript in self.subscripts for index in _told_apart(subscript)}
        return tuple([index for index in free_indices(self.subscripts) if index not in held])

    def locate(self, expression: Expression) -> Location | None:
        return self.locations.get(expression, self.location)


@dataclass(frozen=True, slots=True)
class ZerosLike:
    """`target := zeros_like(model)`."""

    target: str
    model: str
    location: Location | None = field(default=None, compare=False)


class Roles(NamedTuple):
    """The indices of a decomposition. Each group is in the order of the argument that has it."""

    batch: tuple[Index, ...]
    rows: tuple[Index, ...]
    columns: tuple[Index, ...]
    #: The new index between two factors, or those that tell apart the right sides of `solve`.
    further: tuple[Index, ...]


@dataclass(frozen=True, slots=True)
class Decomposition:
    """`targets := function(arguments, selection=count)`, all with distinct, bare indices."""

    function: str
    targets: tuple[Load, ...]
    arguments: tuple[Load, ...]
    selection: str | None = None  # "keep", "lowest" or "highest"
    count: Expression | None = None
    location: Location | None = field(default=None, compare=False)
    locations: Mapping[Expression, Location] = field(default_factory=dict, compare=False)

    @property
    def roles(self) -> Roles:
        own, others = self.arguments[0].free, (*self.arguments[1:], *self.targets)
        batch = tuple([index for index in own if all(index in load.free for load in others)])
        rest = tuple([index for index in own if index not in batch])
        # The rows are the indices shared with a second matrix, or with a factor. Or else, the first half.
        factors = zip(self.targets, MATRIX_FUNCTIONS[self.function].factors.values(), strict=True)
        with_rows = [*self.arguments[1:], *[target for target, axes in factors if "i" in axes]]
        left = with_rows[0].free if with_rows else rest[: len(rest) // 2]
        sides = self.arguments[1:] or (self.targets if with_rows else ())
        return Roles(
            batch,
            tuple([index for index in rest if index in left]),
            tuple([index for index in rest if index not in left]),
            tuple([index for index in free_indices(sides) if index not in own]),
        )

    @property
    def target_indices(self) -> list[tuple[Index, ...]]:
        """The indices that each target has to have, in any order."""
        batch, rows, columns, further = self.roles
        groups, factors = {"i": rows, "j": columns}, MATRIX_FUNCTIONS[self.function].factors
        return [(*batch, *groups.get(axes.strip("k"), ()), *further) for axes in factors.values()]

    @property
    def outlines(self) -> tuple[Assignment, ...]:
        """For each target, an assignment that reads the same names. What it would compute means nothing."""
        body = Call("add", self.arguments)
        clauses = (Clause(self.roles.further[0], Constant(0), self.count),) if self.count else ()
        return tuple(
            Assignment(
                target.tensor.name,
                tuple(map(Axis, target.subscripts)),
                ":=",
                body,
                clauses=clauses,
                location=self.location,
                locations=self.locations,
            )
            for target in self.targets
        )


SourceStatement: TypeAlias = Assignment | ZerosLike | Decomposition


def outlined(*statements: SourceStatement) -> list[Assignment | ZerosLike]:
    """The statements with one target each, for those who ask only which names are read and assigned."""
    return [
        each
        for statement in statements
        for each in (statement.outlines if isinstance(statement, Decomposition) else [statement])
    ]


def target_names(*statements: SourceStatement) -> tuple[str, ...]:
    return tuple([each.target for each in outlined(*statements)])


@dataclass(frozen=True, slots=True)
class Source:
    """A whole program."""

    statements: tuple[SourceStatement, ...]
    inputs: tuple[str, ...]  # as `given` lists them, or else in order of first appearance
    outputs: tuple[str, ...]
    given: Literal["any", "real"] | None = None
    #: Names first seen as the target of `=`: updated if passed by keyword, and otherwise made new.
    optional_targets: tuple[str, ...] = ()


def _told_apart(subscript: Expression) -> tuple[Index, ...]:
    """The indices whose values can be read back from the position."""
    if isinstance(subscript, Group):
        return subscript.indices
    if isinstance(subscript, Boundary):
        return _told_apart(subscript.position) if subscript.kind == "pad" else ()
    gathered = any(isinstance(node, Load) and node.free for node in walk(subscript))
    return subscript.free if len(subscript.free) == 1 and not gathered else ()
