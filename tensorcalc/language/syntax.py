"""A program as it was written: untyped, with no shapes, and with the implied indices listed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from tensorcalc.errors import Location
from tensorcalc.language.build import is_call
from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    Call,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
    Size,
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

    @property
    def needs(self) -> tuple[Index, ...]:
        """The indices that the range depends on."""
        return free_indices([self.start, self.stop])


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
    #: Whether it is a `:=` with a loop variable in its target, which keeps what the name held elsewhere.
    keeps: bool = False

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


@dataclass(frozen=True, slots=True)
class Zeros:
    """`target := zeros(lengths)`."""

    target: str
    lengths: tuple[Expression, ...]
    location: Location | None = field(default=None, compare=False)
    locations: Mapping[Expression, Location] = field(default_factory=dict, compare=False)

    @property
    def outlines(self) -> tuple[Assignment, ...]:
        return (_reading(self, self.target, self.lengths),)


class Roles(NamedTuple):
    """The indices of a decomposition. Each group is in the order of the argument that has it."""

    batch: tuple[Index, ...]
    rows: tuple[Index, ...]
    columns: tuple[Index, ...]
    #: The new index between two factors, or those that tell apart the right sides of `solve`.
    further: tuple[Index, ...]


@dataclass(frozen=True, slots=True)
class Decomposition:
    """`targets := function(arguments, selection=count)`, all with distinct, bare indices.

    The function of `solve(A, b, lower=True)` is "solve lower".
    """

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
        return _outlines(self, self.roles.further)


@dataclass(frozen=True, slots=True)
class Rearrangement:
    """`targets := function(arguments, selection=count)` for `sort`, `argsort` and `concat`.

    The targets' index `new` takes the place of the index that an argument does not share with them.
    """

    function: str
    targets: tuple[Load, ...]
    arguments: tuple[Expression, ...]
    new: Index
    selection: str | None = None  # "lowest" or "highest"
    count: Expression | None = None
    location: Location | None = field(default=None, compare=False)
    locations: Mapping[Expression, Location] = field(default_factory=dict, compare=False)

    @property
    def outlines(self) -> tuple[Assignment, ...]:
        return _outlines(self, [self.new])


def _outlines(statement: Decomposition | Rearrangement, new: Sequence[Index]) -> tuple[Assignment, ...]:
    """For each target, an assignment that reads the same names. What it would compute means nothing."""
    clauses = (Clause(new[0], Constant(0), statement.count),) if statement.count else ()
    model = replace(_reading(statement, "", ()), body=Call("add", statement.arguments), clauses=clauses)
    return tuple(
        replace(model, target=target.tensor.name, axes=tuple(map(Axis, target.subscripts)))
        for target in statement.targets
    )


def _reading(
    statement: Zeros | Decomposition | Rearrangement | For | Break, target: str, lengths: Sequence[Expression]
) -> Assignment:
    """An assignment of zeros that stands for the statement, and has its places in the text."""
    axes, places = tuple([Axis(Constant(0), length) for length in lengths]), statement.locations
    return Assignment(target, axes, ":=", Constant(0), location=statement.location, locations=places)


@dataclass(frozen=True, slots=True)
class For:
    """`for variable in range(bounds): body`. In the body, the variable is a load with no subscripts."""

    variable: str
    bounds: tuple[Expression, ...]  # as `range` takes them
    is_reversed: bool
    body: tuple[SourceStatement, ...]
    location: Location | None = field(default=None, compare=False)
    locations: Mapping[Expression, Location] = field(default_factory=dict, compare=False)

    @property
    def header(self) -> Assignment:
        """An assignment that reads what the header does, to a name that no text can spell."""
        return _reading(self, "#for", self.bounds)

    @property
    def outlines(self) -> tuple[Assignment | ZerosLike, ...]:
        return self.header, *outlined(*self.body)


@dataclass(frozen=True, slots=True)
class Break:
    """`if condition: break`."""

    condition: Expression
    location: Location | None = field(default=None, compare=False)
    locations: Mapping[Expression, Location] = field(default_factory=dict, compare=False)

    @property
    def outlines(self) -> tuple[Assignment, ...]:
        return (replace(_reading(self, "#if", ()), body=self.condition),)


@dataclass(frozen=True, slots=True)
class Definition:
    """`def name(parameters): body; return results`. Its names are its own."""

    name: str
    parameters: tuple[str, ...]
    body: tuple[SourceStatement, ...]
    results: tuple[str, ...]
    #: For each parameter, the number of subscripts that it is first read with, unless `...` is among them.
    ranks: tuple[int | None, ...]
    #: Which of the results are scalars.
    scalars: tuple[bool, ...]
    #: When written out: its statements, and how deep its loops and its uses of definitions nest.
    length: int
    loop_depth: int
    depth: int


@dataclass(frozen=True, slots=True)
class Application:
    """`targets := definition(arguments)`. An argument is a name, or else is assigned to one first."""

    definition: Definition
    targets: tuple[str, ...]
    arguments: tuple[str | Assignment, ...]
    location: Location | None = field(default=None, compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each argument."""
        return tuple([each if isinstance(each, str) else each.target for each in self.arguments])

    @property
    def preparations(self) -> list[Assignment]:
        return [each for each in self.arguments if not isinstance(each, str)]

    @property
    def outlines(self) -> tuple[Assignment, ...]:
        body = Call("add", tuple([Load(Tensor(name), (ELLIPSIS,)) for name in self.names]))
        results = [
            Assignment(target, () if is_scalar else (Axis(ELLIPSIS),), ":=", body, location=self.location)
            for target, is_scalar in zip(self.targets, self.definition.scalars, strict=True)
        ]
        return *self.preparations, *results


SourceStatement: TypeAlias = (
    Assignment | ZerosLike | Zeros | Decomposition | Rearrangement | For | Break | Application
)


def outlined(*statements: SourceStatement) -> list[Assignment | ZerosLike]:
    """The statements with one target each, for those who ask only which names are read and assigned.

    The names that begin with `#` stand for headers, conditions and arguments.
    """
    return [
        each
        for statement in statements
        for each in ([statement] if isinstance(statement, Assignment | ZerosLike) else statement.outlines)
    ]


def target_names(*statements: SourceStatement) -> tuple[str, ...]:
    return tuple([each.target for each in outlined(*statements) if each.target[0] != "#"])


def last_targets(statements: Sequence[SourceStatement]) -> tuple[str, ...]:
    """What a program returns unless it says otherwise."""
    last = next((each for each in reversed(statements) if target_names(each)), None)
    return last_targets(last.body) if isinstance(last, For) else target_names(last) if last else ()


def expressions_of(statement: Assignment) -> list[Expression]:
    """Every expression of the statement, in the order written."""
    parts = [part for axis in statement.axes for part in (axis.subscript, axis.length)]
    parts += [statement.body, statement.finaliser]
    parts += [part for clause in statement.clauses for part in (clause.index, clause.start, clause.stop)]
    return [part for part in parts if part is not None]


def names_read(statement: Assignment | ZerosLike) -> list[str]:
    """The names that have to exist before the statement, and its loop variables."""
    if isinstance(statement, ZerosLike):
        return [statement.model]
    nodes = [node for node in walk(*expressions_of(statement)) if node is not REDUCED_VALUE]
    names = [node.tensor.name for node in nodes if isinstance(node, Load | Size)]
    return names if statement.operator in (":=", "=") else [statement.target, *names]


@dataclass(frozen=True, slots=True)
class Source:
    """A whole program."""

    statements: tuple[SourceStatement, ...]
    inputs: tuple[str, ...]  # as `given` lists them, or else in order of first appearance
    outputs: tuple[str, ...]
    given: Literal["any", "real"] | None = None
    #: Names first seen as the target of `=`: updated if passed by keyword, and otherwise made new.
    optional_targets: tuple[str, ...] = ()
    #: Of a program with definitions, its lines as they were written. The statements have theirs put in place.
    written: str | None = field(default=None, compare=False)


def _told_apart(subscript: Expression) -> tuple[Index, ...]:
    """The indices whose values can be read back from the position."""
    if isinstance(subscript, Group):
        return subscript.indices
    if isinstance(subscript, Boundary):
        return _told_apart(subscript.position) if subscript.kind == "pad" else ()
    # A coefficient that is computed during the run, as in `K[0]*i`, may turn out to be 0.
    products = [node for node in walk(subscript) if node.free and is_call(node, "multiply")]
    is_steady = is_affine(subscript) and all(map(tells_ranges, products))
    return subscript.free if len(subscript.free) == 1 and is_steady else ()


def is_affine(position: Expression) -> bool:
    """Whether a written position is a sum of indices with coefficients, and of terms that have no index."""
    if isinstance(position, Index) or not position.free:
        return True
    if not is_call(position, "add", "negative", "multiply"):
        return False
    varying = [argument for argument in position.arguments if argument.free]
    return (position.function == "add" or len(varying) == 1) and all(map(is_affine, varying))


def tells_ranges(position: Expression) -> bool:
    """Whether a written position is affine, and made of nothing but indices, whole scalars and sizes."""
    return is_affine(position) and not any(
        isinstance(node, Reduce)
        or (isinstance(node, Load) and node.subscripts)
        or (isinstance(node, Call) and node.function not in WHOLE_FUNCTIONS)
        for node in walk(position)
    )


#: The functions that give integers for integers, and are known before the run if their arguments are.
WHOLE_FUNCTIONS = {
    *("add", "negative", "multiply", "floor_divide", "remainder", "power", "abs", "min", "max", "where"),
    *("logical_and", "logical_or", "logical_not"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
}
