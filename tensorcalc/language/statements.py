"""A bound program: typed statements in which every tensor is assigned once."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

from tensorcalc.errors import Location
from tensorcalc.forks import cached_property
from tensorcalc.language import build
from tensorcalc.language.expressions import (
    DType,
    Expression,
    Index,
    Load,
    Tensor,
)
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.rewriting import replace_tensors, substitute
from tensorcalc.language.traversal import local_indices, walk


@dataclass(frozen=True)
class Define:
    """`target[indices] := body`, with distinct indices that cover the target."""

    target: Tensor
    indices: tuple[Index, ...]
    body: Expression

    @property
    def subscripts(self) -> tuple[Expression, ...]:
        return self.indices

    @cached_property
    def nodes(self) -> Sequence[Expression]:
        return walk(self.body)

    @cached_property
    def loads(self) -> list[Load]:
        return [node for node in self.nodes if isinstance(node, Load)]

    @cached_property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple({load.tensor: None for load in self.loads})

    def at(self, subscripts: Sequence[Expression]) -> Expression:
        """The formula for one entry."""
        return substitute(self.body, dict(zip(self.indices, subscripts, strict=True)))

    def map(self, change: Callable[[Expression], Expression]) -> Define:
        body = change(self.body)
        return self if body is self.body else Define(self.target, self.indices, body)


@dataclass(frozen=True)
class Scatter:
    """A copy of `base` (zeros if None) into which `body` is combined, for every value of `indices`.

    `combine` is a reduction with an identity, or "set" where no two points address one entry.
    """

    target: Tensor
    base: Tensor | None
    subscripts: tuple[Expression, ...]
    indices: tuple[Index, ...]
    body: Expression
    combine: str = "sum"

    @cached_property
    def nodes(self) -> Sequence[Expression]:
        return walk(self.body, *self.subscripts)

    @cached_property
    def loads(self) -> list[Load]:
        return [node for node in self.nodes if isinstance(node, Load)]

    @cached_property
    def reads(self) -> tuple[Tensor, ...]:
        base = [self.base] if self.base else []
        return tuple(dict.fromkeys([*base, *[load.tensor for load in self.loads]]))

    def map(self, change: Callable[[Expression], Expression]) -> Scatter:
        body, subscripts = change(self.body), change(Load(self.target, self.subscripts)).children
        if body is self.body and subscripts == self.subscripts:
            return self
        return replace(self, body=body, subscripts=subscripts)


class Opaque:
    """A statement that reads whole tensors, and has no formula for a pass to look into."""

    indices: ClassVar[tuple[Index, ...]] = ()
    subscripts: ClassVar[tuple[Expression, ...]] = ()
    nodes: ClassVar[Sequence[Expression]] = ()
    loads: ClassVar[Sequence[Load]] = ()
    body: ClassVar[Expression] = build.ONE
    operands: tuple[Tensor, ...]

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys(self.operands))

    def map(self, change: Callable[[Expression], Expression]) -> Self:
        return self


@dataclass(frozen=True)
class Factor(Opaque):
    """Result number `part` of a matrix function, on the last two axes of `operands`.

    The factors of one call are computed together.
    """

    target: Tensor
    function: str
    part: int
    operands: tuple[Tensor, ...]

    @property
    def call(self) -> tuple[Hashable, tuple[Tensor, ...]]:
        return self.function, self.operands


@dataclass(frozen=True)
class Lengthwise(Factor):
    """A function of each whole row along one axis: a running reduction, `sort`, or for `derive` a softmax.

    `cumsum` may have a second operand, by which it multiplies the total so far before it adds a term. `sort`
    has two parts, the values and their positions, and keeps as many as the target has room for.
    """

    #: Counted from the end, so that a batch may be put in front.
    axis: int
    #: A running reduction then starts at the far end, and a sort at the highest value.
    is_reversed: bool

    @property
    def call(self) -> tuple[Hashable, tuple[Tensor, ...]]:
        return (self.function, self.axis, self.is_reversed, self.target.shape[self.axis]), self.operands


class Port(NamedTuple):
    """A tensor that goes into a loop, or comes out of one."""

    tensor: Tensor
    #: The axis of which each step has its own piece. If None, each has all of the tensor.
    axis: int | None = None
    #: For a result without such an axis: the reduction that joins those of the steps.
    combine: str | None = None


Body = TypeVar("Body")
_Other = TypeVar("_Other")


@dataclass(frozen=True, eq=False)
class Iteration(Generic[Body]):
    """A body that runs for each `chunk` of the `length` positions of an index.

    It takes its pieces of `reads`, and then the position at which its chunk starts. It returns `writes`.
    The last `carried` of the writes become the last `carried` of the reads for the next step, and the loop
    gives what the final step returned for them. With nothing carried, the steps are independent.
    """

    length: int
    chunk: int
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    #: By the length of the chunk, since the last may be shorter.
    bodies: Mapping[int, Body]
    carried: int = 0
    #: For tiles: into how many runs of steps it is cut for threads. Other loops have 0.
    tasks: int = 0

    @property
    def count(self) -> int:
        return -(-self.length // self.chunk)

    def reading(self, tensors: Mapping[Tensor, Tensor]) -> Iteration[Body]:
        reads = [port._replace(tensor=tensors.get(port.tensor, port.tensor)) for port in self.reads]
        return replace(self, reads=tuple(reads))

    def with_bodies(self, change: Callable[[Body], _Other]) -> Iteration[_Other]:
        bodies = {count: change(body) for count, body in self.bodies.items()}
        return Iteration(self.length, self.chunk, self.reads, self.writes, bodies, self.carried, self.tasks)


@dataclass(frozen=True)
class Loop(Opaque):
    """Result number `part` of a loop. The results of one loop are computed together."""

    target: Tensor
    part: int
    iteration: Iteration[Routine]

    @property
    def operands(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple([port.tensor for port in self.iteration.reads])

    @property
    def call(self) -> tuple[int, tuple[Tensor, ...]]:
        return id(self.iteration.bodies), self.operands


class Origin(NamedTuple):
    """The `for` that a recurrence came from, for messages."""

    location: Location | None
    variable: str
    #: The variable's value at step 0, unless that depends on other loops; and what each step adds to it.
    first: int | None
    stride: int


@dataclass(frozen=True)
class Stepping:
    """Which steps a recurrence takes. They count from 0."""

    length: Expression
    origin: Origin
    is_reversed: bool = False
    #: Whether the first carried value says how many of the steps run. A step may lower it, to break off.
    is_limited: bool = False
    #: The bytes that a gradient may keep of all its steps; None for any number.
    most_saved: int | None = None
    #: Whether a gradient keeps only the carried values, and runs the whole body again.
    recomputes: bool = False


@dataclass(frozen=True, eq=False)
class Recurrence(Generic[Body]):
    """A body that takes the step's number, the fixed operands and the `carried` ones.

    It returns the carried values for the next step, and then values to stack. The results are the last
    carried values, and the stacks: each has a leading axis of steps. For a step that did not run, it holds
    anything.
    """

    stepping: Stepping
    body: Body
    carried: int


@dataclass(frozen=True)
class Scan(Opaque):
    """Result number `part` of a recurrence. The results of one call are computed together."""

    target: Tensor
    part: int
    recurrence: Recurrence[Routine]
    operands: tuple[Tensor, ...]

    @property
    def call(self) -> tuple[Recurrence[Routine], tuple[Tensor, ...]]:
        return self.recurrence, self.operands


Statement: TypeAlias = Define | Scatter | Factor | Loop | Scan


def scans_by_call(statements: Iterable[Statement]) -> dict[object, list[Scan]]:
    calls: dict[object, list[Scan]] = {}
    for statement in statements:
        if isinstance(statement, Scan):
            calls.setdefault(statement.call, []).append(statement)
    return calls


def all_statements(statements: Iterable[Statement]) -> list[Statement]:
    """Those in the bodies of recurrences too."""
    found = list(statements)
    for recurrence in {each.recurrence: None for each in found if isinstance(each, Scan)}:
        found += all_statements(recurrence.body.statements)
    return found


def loop_statements(iteration: Iteration[Routine]) -> list[Statement]:
    return [Loop(port.tensor, part, iteration) for part, port in enumerate(iteration.writes)]


def piece_shape(port: Port, count: int) -> tuple[Expression, ...]:
    """The shape that a step of `count` positions sees."""
    return tuple(
        [build.integer(count) if n == port.axis else each for n, each in enumerate(port.tensor.shape)]
    )


def indices_of(statement: Statement) -> list[Index]:
    """The statement's indices, local ones too."""
    local = local_indices(walk(statement.body))
    return list(dict.fromkeys([*statement.indices, *local]))


def whole_reads(statement: Statement) -> tuple[Tensor, ...]:
    """The tensors that a statement takes as they are, and not through a load."""
    if isinstance(statement, Opaque):
        return statement.operands
    return (statement.base,) if isinstance(statement, Scatter) and statement.base else ()


def with_tensors(statement: Statement, tensors: Mapping[Tensor, Tensor]) -> Statement:
    """The statement with `tensors` replaced, wherever it reads or assigns them."""
    target = tensors.get(statement.target, statement.target)
    if isinstance(statement, Loop):
        return Loop(target, statement.part, statement.iteration.reading(tensors))
    if isinstance(statement, Factor | Scan):
        return replace(
            statement, target=target, operands=tuple([tensors.get(each, each) for each in statement.operands])
        )
    statement = statement.map(lambda expression: replace_tensors(expression, tensors))
    if isinstance(statement, Scatter) and statement.base and statement.base in tensors:
        statement = replace(statement, base=tensors[statement.base])
    return replace(statement, target=target)


def factors_by_call(statements: Iterable[Statement]) -> dict[Hashable, list[Factor]]:
    calls: dict[Hashable, list[Factor]] = {}
    for statement in statements:
        if isinstance(statement, Factor):
            calls.setdefault(statement.call, []).append(statement)
    return calls


def factor_types(function: str, operands: Sequence[Tensor]) -> list[tuple[tuple[Expression, ...], DType]]:
    """The shape and the dtype of each factor."""
    *batch, rows, columns = operands[0].shape
    row, dtype = MATRIX_FUNCTIONS[function], operands[0].dtype
    inner = rows if row.is_square else build.call("min", rows, columns)
    extents = {"i": rows, "j": columns, "k": inner if row.arity == 1 else operands[1].shape[-1]}
    return [
        ((*batch, *[extents[axis] for axis in axes]), build.real_type(dtype) if name in row.real else dtype)
        for name, axes in row.factors.items()
    ]


@dataclass(frozen=True)
class Routine:
    inputs: tuple[Tensor, ...]
    statements: tuple[Statement, ...]
    outputs: tuple[Tensor, ...]
    #: The passes that made it what it is, and so would do nothing to it. A changed routine has none.
    settled: set[object] = field(default_factory=set, init=False, compare=False, repr=False)

    def with_statements(self, statements: Iterable[Statement]) -> Routine:
        statements = tuple(statements)
        is_same = len(statements) == len(self.statements) and all(
            map(operator.is_, statements, self.statements)
        )
        return self if is_same else Routine(self.inputs, statements, self.outputs)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.inputs, *[statement.target for statement in self.statements])
