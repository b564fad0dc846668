"""A plan: the steps that run a routine, and where everything lies in memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeAlias

from tensorcalc.language import build, verifier
from tensorcalc.language.expressions import Expression, Index, Load, Tensor
from tensorcalc.language.positions import linear, unwrapped
from tensorcalc.language.rewriting import substitute
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.statements import Define, Factor, Iteration, Recurrence, Routine, Scatter, Statement
from tensorcalc.language.traversal import loads
from tensorcalc.planning.checks import Check
from tensorcalc.planning.patterns import ExclusiveProduct, Pair

#: The subscript of a private copy of a target. In a kernel, it is the number of the task.
PART = "#part"
#: The distance, in entries, between neighbours along each axis.
Strides: TypeAlias = tuple[int, ...]
#: Indices as they lie in memory, outermost first.
Order: TypeAlias = tuple[Index, ...]


@dataclass(frozen=True, slots=True)
class Pointwise:
    """Statements that run point by point. None reads the target of another."""

    statements: tuple[Statement, ...]
    is_compiled: ClassVar[bool] = False

    @property
    def takeovers(self) -> Mapping[Tensor, Tensor]:
        """The targets that take over another tensor's memory, each with that tensor."""
        return {}


@dataclass(frozen=True, slots=True)
class InPlace(Pointwise):
    """A scatter that overwrites its base."""

    @property
    def takeovers(self) -> Mapping[Tensor, Tensor]:
        return {each.target: each.base for each in self.statements if isinstance(each, Scatter) and each.base}


@dataclass(frozen=True, slots=True)
class Overwriting(Pointwise):
    """A statement that replaces an operand entry by entry, within one piece of machine code."""

    operand: Tensor

    @property
    def takeovers(self) -> Mapping[Tensor, Tensor]:
        return {self.statements[0].target: self.operand}


@dataclass(frozen=True, slots=True)
class View(Pointwise):
    """A window on a fixed operand of a recurrence, which takes no memory of its own."""


@dataclass(frozen=True, slots=True)
class Stepped:
    """A recurrence. What it carries and what it stacks lie in C order."""

    recurrence: Recurrence[Plan]
    operands: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    takeovers: Mapping[Tensor, Tensor] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Compiled:
    """Small statements and recurrences that run as one piece of machine code."""

    plan: Plan
    takeovers: Mapping[Tensor, Tensor] = field(default_factory=dict)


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
        if not pair.rows or [index.extent for index in pair.rows] != [index.extent for index in pair.columns]:
            return False
        return substitute(pair.right, dict(zip(pair.columns, pair.rows, strict=True))) is pair.left


class Parts(NamedTuple):
    """Into how many each side of a product is cut, and whether threads share those out."""

    rows: int = 1
    terms: int = 1
    columns: int = 1
    is_shared: bool = False


@dataclass(frozen=True, slots=True)
class NeededRange:
    """A product needs only the values of `index` from one of these scalars up to the other."""

    index: Index
    first: Tensor
    stop: Tensor


@dataclass(frozen=True, slots=True)
class OwnProduct:
    """A product by our own kernel, which takes any layout and shares our threads.

    If the terms are cut, the target's first axis has a sum for each part.
    """

    statement: Define | Scatter
    #: Its right operand is packed. Each group has its fastest index last.
    pair: Pair
    packs_left: bool = False
    parts: Parts = field(default_factory=Parts)
    reach: NeededRange | None = None

    @property
    def adds(self) -> bool:
        """Whether the target starts as zeros, since its entries do not each get one sum."""
        return isinstance(self.statement, Scatter) and self.statement.combine == "sum"


@dataclass(frozen=True, slots=True)
class OthersProduct:
    """An exclusive product, as prefix products times suffix products."""

    statement: Define
    product: ExclusiveProduct


@dataclass(frozen=True, slots=True)
class Redo:
    """Unless `is_right` holds, the step that made the target took a wrong short cut: run `statement`."""

    statement: Define | Scatter
    is_right: Expression


@dataclass(frozen=True, slots=True)
class Factorisation:
    """What is needed of one call of LAPACK, a running reduction or a sort. It lies in C order."""

    statements: tuple[Factor, ...]


def all_finite(tensor: Tensor) -> Expression:
    """True only if every entry is finite. BLAS finds the sum of their squares in one pass."""
    entry = axis_indices(tensor.shape)
    squares = build.reduce("sum", entry, build.multiply(Load(tensor, entry), Load(tensor, entry)))
    return build.call("less", build.call("abs", squares), math.inf)


Step: TypeAlias = """
    Pointwise | MatrixProduct | OwnProduct | Factorisation | OthersProduct | Check | Redo
    | Iteration[Plan] | Stepped | Compiled
"""


@dataclass(frozen=True, slots=True)
class Plan:
    inputs: tuple[Tensor, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Tensor, ...]  # distinct, and none is an input unless it is donated
    strides: Mapping[Tensor, Strides]
    #: Whether memory is so short that an output is allocated when it is written, and not before the run.
    is_tight: bool = False
    #: The inputs that it may overwrite.
    donated: tuple[Tensor, ...] = ()
    #: Whether it runs within a recurrence.
    is_repeated: bool = False
    #: Whether all its steps become one piece of machine code.
    is_inlined: bool = False
    #: Whether that code may round the `a*h + b` of a carried scalar once, which halves the wait for it.
    fuses: bool = False
    #: Whether one thread runs all of it, while others run other tiles.
    is_tile: bool = False


def statements_of(step: Step) -> tuple[Statement, ...]:
    if isinstance(step, Check | Redo | Iteration | Stepped | Compiled):
        return ()
    return step.statements if isinstance(step, Pointwise | Factorisation) else (step.statement,)


def takeovers_of(step: Step) -> Mapping[Tensor, Tensor]:
    return step.takeovers if isinstance(step, Pointwise | Stepped | Compiled) else {}


def writes_of(step: Step) -> tuple[Tensor, ...]:
    if isinstance(step, Stepped | Compiled):
        return step.results if isinstance(step, Stepped) else step.plan.outputs
    if isinstance(step, Iteration):
        return tuple([port.tensor for port in step.writes])
    return tuple([statement.target for statement in statements_of(step)])


def reads_of(step: Step) -> tuple[Tensor, ...]:
    if isinstance(step, Stepped | Compiled):
        return tuple(dict.fromkeys(step.operands)) if isinstance(step, Stepped) else step.plan.inputs
    if isinstance(step, Iteration):
        return tuple({port.tensor: None for port in step.reads})
    if isinstance(step, Redo):
        return step.statement.target, *step.statement.reads, *[load.tensor for load in loads(step.is_right)]
    if isinstance(step, Check):
        return step.extremes
    if isinstance(step, OwnProduct) and step.reach:
        return *step.statement.reads, step.reach.first, step.reach.stop
    return tuple({tensor: None for statement in statements_of(step) for tensor in statement.reads})


def verified_plan(plan: Plan) -> Plan:
    """The plan, whose statements the verifier has seen if it is on. Those in a loop's body it saw before."""
    if verifier.IS_ON:
        looped = [each for step in plan.steps if not statements_of(step) for each in writes_of(step)]
        statements = [statement for step in plan.steps for statement in statements_of(step)]
        verifier.verified(Routine((*plan.inputs, *looped), tuple(statements), plan.outputs), "laying out")
    return plan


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
            stride *= lengths[axis] or 1
    return tuple(strides)


def index_strides(load: Load, strides: Mapping[Tensor, Strides]) -> dict[Index, int]:
    """How far the load moves in memory with each step of an index, through its affine subscripts."""
    moves: dict[Index, int] = {}
    for subscript, stride in zip(load.subscripts, strides[load.tensor], strict=True):
        terms = {subscript: 1} if isinstance(subscript, Index) else linear(unwrapped(subscript)).terms
        for term, scale in terms.items():
            if isinstance(term, Index):
                moves[term] = moves.get(term, 0) + scale * stride
    return moves


def outermost_first(indices: Sequence[Index], moves: Mapping[Index, int]) -> Order:
    return tuple(sorted(indices, key=lambda index: -abs(moves.get(index, 0))))
