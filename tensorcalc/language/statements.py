"""A bound program: typed statements in which every tensor is assigned once.

The same forms hold shapes in numbers (bound to arrays) and in `size` expressions (for `derive`). In the
latter, `...` is one axis, whose extent is the untyped load that it was read from.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

from tensorcalc.errors import Location
from tensorcalc.forks import cached_property
from tensorcalc.language import build
from tensorcalc.language.expressions import (
    INTEGER,
    Constant,
    DType,
    Expression,
    Index,
    Load,
    Number,
    Reduce,
    Size,
    Tensor,
    free_indices,
)
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.rewriting import fresh_index, replace_tensors, substitute
from tensorcalc.language.traversal import walk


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
    local = [index for node in walk(statement.body) if isinstance(node, Reduce) for index in node.indices]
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


class Block:
    """Statements being written, and the names that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.statements: list[Statement] = []
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    @classmethod
    def beside(cls, routine: Routine) -> Block:
        """An empty block whose new names do not clash with those of `routine`."""
        return cls(tensor.name for tensor in routine.tensors)

    def within(self) -> Block:
        """An empty block that draws on the same names, for the body of a recurrence."""
        inner = Block()
        inner._taken, inner._counts = self._taken, self._counts
        return inner

    def apart(self) -> Block:
        """An empty block for a trial, whose names stay free here until `reserve` is given them."""
        return Block(self._taken)

    def reserve(self, other: Block) -> None:
        self._taken |= other._taken

    def name(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._counts[wish] = self._counts.get(wish, 1) + 1
            name = f"{wish}{'_' * wish[-1].isdigit()}{self._counts[wish]}"
        self._taken.add(name)
        return name

    def tensor(self, wish: str, shape: Sequence[Expression], dtype: DType) -> Tensor:
        return Tensor(self.name(wish), tuple(shape), dtype)

    def define(self, wish: str, indices: Sequence[Index], body: Expression) -> Tensor:
        target = self.tensor(wish, [index.extent for index in indices], body.dtype)
        self.statements.append(Define(target, tuple(indices), body))
        return target

    def full(self, wish: str, shape: Sequence[Expression], value: Number, dtype: DType) -> Tensor:
        return self.define(wish, axis_indices(shape), build.constant(value, dtype))

    def store(self, body: Expression, wish: str = "t") -> Load:
        """Give `body` a statement of its own, and read it back."""
        return Load(self.define(wish, body.free, body), body.free)

    def scatter(
        self,
        wish: str,
        base: Tensor | Sequence[Expression],
        subscripts: Sequence[Expression],
        indices: Sequence[Index],
        body: Expression,
        combine: str = "sum",
    ) -> Tensor:
        """Add a `Scatter` onto `base`, which is a tensor, or the shape of the zeros to start from."""
        start, shape = (base, base.shape) if isinstance(base, Tensor) else (None, base)
        target = self.tensor(wish, shape, body.dtype)
        self.statements.append(Scatter(target, start, tuple(subscripts), tuple(indices), body, combine))
        return target

    def factors(self, function: str, operands: Sequence[Tensor], wishes: Sequence[str]) -> list[Tensor]:
        types = zip(wishes, factor_types(function, operands), strict=True)
        targets = [self.tensor(wish, shape, dtype) for wish, (shape, dtype) in types]
        self.statements += [
            Factor(each, function, part, tuple(operands)) for part, each in enumerate(targets)
        ]
        return targets

    def running(
        self,
        function: str,
        values: Sequence[Expression],
        index: Index,
        is_reversed: bool,
        names: tuple[str, str] = ("t", "running"),
    ) -> Load:
        """Add a running reduction of `values` along `index`, and read it back."""
        entry = free_indices([*values, index])
        operands = tuple([self.define(names[0], entry, value) for value in values])
        target = self.tensor(names[1], operands[0].shape, operands[0].dtype)
        axis = entry.index(index) - len(entry)
        self.statements.append(Lengthwise(target, function, 0, operands, axis, is_reversed))
        return Load(target, entry)

    def sorted(self, keys: Expression, old: Index, new: Index, is_reversed: bool) -> tuple[Load, Load]:
        """Add a sort along `old`, and read its values and their positions back along `new`."""
        operand, axis = self.store(keys, "key").tensor, keys.free.index(old) - len(keys.free)
        entry = tuple([new if index is old else index for index in keys.free])
        shape = [index.extent for index in entry]
        targets = self.tensor("sorted", shape, keys.dtype), self.tensor("order", shape, INTEGER)
        self.statements += [
            Lengthwise(each, "sort", part, (operand,), axis, is_reversed) for part, each in enumerate(targets)
        ]
        return Load(targets[0], entry), Load(targets[1], entry)

    def include(self, routine: Routine, inputs: Mapping[Tensor, Tensor] | None = None) -> list[Tensor]:
        """Add `routine`, with `inputs` replaced and with new names for its targets. Returns its outputs."""
        renamed = dict(inputs or {})
        for statement in routine.statements:
            old = statement.target
            renamed[old] = self.tensor(old.name, old.shape, old.dtype)
            self.statements.append(with_tensors(statement, renamed))
        return [renamed.get(output, output) for output in routine.outputs]


def is_ellipsis_extent(extent: Expression) -> bool:
    return isinstance(extent, Load) and extent.dtype is None


def axis_indices(shape: Sequence[Expression]) -> tuple[Index, ...]:
    """One index for each axis of `shape`."""
    letters = "ijklmnpq"
    return tuple(
        Index("..." if is_ellipsis_extent(extent) else letters[axis % 8] + str(axis // 8 or ""), extent)
        for axis, extent in enumerate(shape)
    )


def ellipsis_place(subscripts: Sequence[Expression]) -> int | None:
    places = (n for n, each in enumerate(subscripts) if isinstance(each, Index) and each.is_ellipsis)
    return next(places, None)


def lines_up(tensor: Tensor, subscripts: Sequence[Expression]) -> bool:
    """Whether there is a subscript for each entry of the shape. With `...` in either, there may not be."""
    place = next((n for n, extent in enumerate(tensor.shape) if is_ellipsis_extent(extent)), None)
    return len(subscripts) == len(tensor.shape) and place == ellipsis_place(subscripts)


def axis_lengths(tensor: Tensor, subscripts: Sequence[Expression]) -> tuple[Expression, ...]:
    """The length of the axis under each subscript."""
    return tensor.shape if lines_up(tensor, subscripts) else unknown_shape(tensor.name, subscripts)


def unknown_shape(name: str, subscripts: Sequence[Expression]) -> tuple[Expression, ...]:
    """The shape, in `size` expressions, of a tensor that is known only by these subscripts."""
    tensor, count, place = Tensor(name), len(subscripts), ellipsis_place(subscripts)
    if place is None:
        return tuple(Size(tensor, axis) for axis in range(count))
    pattern = tuple(Index("...") if axis == place else Constant(0) for axis in range(count))
    after = [Size(tensor, axis - count) for axis in range(place + 1, count)]
    return (*[Size(tensor, axis) for axis in range(place)], Load(tensor, pattern), *after)


def covers(tensor: Tensor, subscripts: Sequence[Expression]) -> bool:
    """Whether each subscript is a bare index over its whole axis. Indices may repeat."""
    return lines_up(tensor, subscripts) and all(
        isinstance(subscript, Index) and (subscript.extent is length or subscript.is_ellipsis)
        for subscript, length in zip(subscripts, tensor.shape, strict=True)
    )


def embed_diagonals(subscripts: Sequence[Expression], body: Expression) -> tuple[list[Index], Expression]:
    """For bare subscripts that may repeat: distinct indices, and a body that is zero off the diagonals."""
    indices: list[Index] = []
    for subscript in subscripts:
        (index,) = subscript.free
        if index in indices:
            twin = fresh_index(index, [*free_indices(subscripts), *indices])
            body = build.where(build.call("equal", index, twin), body, build.constant(0, body.dtype))
            index = twin
        indices.append(index)
    return indices, body


def volume(indices: Iterable[Index]) -> int:
    """The number of points that `indices` span."""
    return _volume(tuple(indices))


@lru_cache(maxsize=4096)
def _volume(indices: tuple[Index, ...]) -> int:
    return math.prod([index.length for index in indices])


@lru_cache(maxsize=4096)
def size(tensor: Tensor) -> int:
    return math.prod(tensor.lengths)
