"""A plan: the steps that run a routine, and where everything lies in memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

from tensorcalc.language.expressions import Expression, Index, Tensor
from tensorcalc.language.rewriting import substitute
from tensorcalc.language.statements import Define, Factor, Scatter, Statement
from tensorcalc.language.traversal import loads
from tensorcalc.planning.patterns import ExclusiveProduct, Pair

#: The distance, in entries, between neighbours along each axis.
Strides: TypeAlias = tuple[int, ...]
BLOCK = 2**18
Body = TypeVar("Body")


@dataclass(frozen=True, slots=True)
class Pointwise:
    """Statements that run point by point. None reads the target of another."""

    statements: tuple[Statement, ...]
    is_compiled: ClassVar[bool] = False

    @property
    def in_place(self) -> tuple[Tensor, ...]:
        """The tensors whose memory a target takes over."""
        return ()


@dataclass(frozen=True, slots=True)
class MatrixProduct:
    """The target lies in memory as `pair` lists its indices: batch, rows, columns."""

    statement: Define
    pair: Pair
    #: The target is unchanged if each row index and each column index changes places with its partner here.
    #: Only one row of each such pair is computed.
    mirror: Mapping[Index, Index] | None = None

    @property
    def is_symmetric(self) -> bool:
        """Whether it is a matrix times its own transpose, of which BLAS computes only half."""
        pair = self.pair
        if not pair.rows or [index.length for index in pair.rows] != [index.length for index in pair.columns]:
            return False
        return substitute(pair.right, dict(zip(pair.columns, pair.rows, strict=True))) is pair.left


@dataclass(frozen=True, slots=True)
class OthersProduct:
    """An exclusive product, as prefix products times suffix products."""

    statement: Define
    product: ExclusiveProduct


@dataclass(frozen=True, slots=True)
class Check:
    """Refuses the call unless `position + shift` is in `allowed`, for shifts from `lowest` to `highest`."""

    position: Expression
    lowest: int
    highest: int
    allowed: range
    tensor: str
    axis: int


@dataclass(frozen=True, slots=True)
class ReachCheck(Check):
    """Refuses the call if `position`, times `scale`, could overflow on the way to the actual position.

    `allowed` starts at 0 if `position` was unsigned, since the largest such values have already wrapped.
    """

    scale: int


@dataclass(frozen=True, slots=True)
class Redo:
    """If `finite` is not, the earlier step that made the target took a wrong short cut: run `statement`."""

    statement: Scatter
    finite: Tensor


@dataclass(frozen=True, slots=True)
class Factorisation:
    """The factors that are needed of one call of LAPACK. They are in C order."""

    statements: tuple[Factor, ...]


class Port(NamedTuple):
    """A tensor that goes into a loop over slices, or comes out of one."""

    tensor: Tensor
    #: The axis of which each slice has its own piece. If None, each has all of the tensor.
    axis: int | None = None
    #: For a result without such an axis: the reduction that joins those of the slices.
    combine: str | None = None


@dataclass(frozen=True, slots=True)
class Repeat(Generic[Body]):
    """A body that runs for each `chunk` of the `length` positions of an index. The runs are independent.

    It takes its pieces of `reads` and then the position at which the slice starts, and returns `writes`.
    """

    length: int
    chunk: int
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    #: By the length of the slice, since the last may be shorter.
    bodies: Mapping[int, Body]

    @property
    def count(self) -> int:
        return -(-self.length // self.chunk)


Step: TypeAlias = "Pointwise | MatrixProduct | Factorisation | OthersProduct | Check | Redo | Repeat[Plan]"


@dataclass(frozen=True, slots=True)
class Plan:
    inputs: tuple[Tensor, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Tensor, ...]  # distinct, and none is an input
    strides: Mapping[Tensor, Strides]
    #: The most entries in a temporary array of whole-array operations, unless the result itself has more.
    block: int = BLOCK


def statements_of(step: Step) -> tuple[Statement, ...]:
    if isinstance(step, Check | Redo | Repeat):
        return ()
    return step.statements if isinstance(step, Pointwise | Factorisation) else (step.statement,)


def writes_of(step: Step) -> tuple[Tensor, ...]:
    if isinstance(step, Repeat):
        return tuple([port.tensor for port in step.writes])
    return tuple([statement.target for statement in statements_of(step)])


def reads_of(step: Step) -> tuple[Tensor, ...]:
    if isinstance(step, Repeat):
        return tuple({port.tensor: None for port in step.reads})
    if isinstance(step, Redo):
        return step.statement.target, *step.statement.reads
    if isinstance(step, Check):
        return tuple({load.tensor: None for load in loads(step.position)})
    return tuple({tensor: None for statement in statements_of(step) for tensor in statement.reads})


def axes_in_memory(tensor: Tensor, strides: Strides) -> tuple[int, ...]:
    """The axes whose length is not 1, outermost first."""
    axes = [axis for axis, length in enumerate(tensor.lengths) if length != 1]
    return tuple(sorted(axes, key=lambda axis: -abs(strides[axis])))


def dense_strides(lengths: tuple[int, ...], axes: tuple[int, ...] | None = None) -> Strides:
    """The strides of a gapless array whose `axes` lie outermost first; by default, in C order."""
    strides = [0] * len(lengths)
    stride = 1
    for axis in reversed(range(len(lengths)) if axes is None else axes):
        if lengths[axis] != 1:
            strides[axis] = stride
            stride *= max(lengths[axis], 1)
    return tuple(strides)
