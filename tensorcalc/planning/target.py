"""What the planner needs to know about whatever will run a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, TypeAlias

from tensorcalc.language.expressions import Tensor
from tensorcalc.language.sizes import Sizes, symbol
from tensorcalc.language.statements import Routine, Statement
from tensorcalc.planning.plan import Plan, Strides, dense_strides
from tensorcalc.planning.rates import VECTOR_BYTES

Array: TypeAlias = Any
#: None for C order. Otherwise the axes from the innermost, each with its step. That is a number of entries,
#: or a sign before "past" the axes so far, or before the "next" of the sizes.
Layout: TypeAlias = tuple[tuple[int, int, str], ...] | None
Runner: TypeAlias = Callable[[Sequence[Array]], list[Array]]


@dataclass(frozen=True)
class Target:
    """As it stands, one that has only whole-array operations, and chooses its own layouts."""

    #: Whether it has kernels and BLAS on strided views, and fills in a plan's sizes for each call.
    compiles: ClassVar[bool] = False
    #: Whether its arrays lie in this machine's memory, which a plan then has to fit.
    is_local: ClassVar[bool] = False
    #: The most entries in a temporary array of whole-array operations, unless the result itself has more.
    block: ClassVar[int] = 2**18

    @property
    def register_bytes(self) -> int:
        return VECTOR_BYTES

    @property
    def shares_threads(self) -> bool:
        """Whether it runs on another library's threads, which those of BLAS would be in the way of."""
        return False

    def can_compile(self, statement: Statement) -> bool:
        return False

    def will_compile(self, statement: Statement, is_tile: bool = False) -> bool:
        return False

    def can_inline(self, statement: Statement) -> bool:
        """Whether the statement, if it is small, can share one piece of machine code with others."""
        return False

    def with_kernels(self, plan: Plan, short_cuts: bool) -> Plan:
        return plan

    def serving(self, routine: Routine) -> Target:
        """This target, or the one that stands in where it cannot run `routine`."""
        return self

    def prepare(self, plan: Plan) -> Callable[[Sizes], Runner]:
        """What gives the plan's runner at a call's sizes. Its outputs share no memory with anything."""
        raise TypeError("this target only plans")

    def layout(self, array: Array, sizes: list[int]) -> Layout:
        """Any step that the lengths do not determine is added to `sizes`. The array API shows no layouts."""
        return None


@dataclass(frozen=True)
class Placing:
    """How to turn a fused routine into a plan."""

    target: Target
    block: int
    #: Whether the outputs have to be C-contiguous.
    c_order: bool = False
    #: Whether to take routes that are wrong for NaN or infinity, with a `Redo` after them.
    short_cuts: bool = True
    is_tight: bool = False
    #: Whether a statement is cut into blocks even if its temporary arrays are no larger than its target.
    cuts_targets: bool = False
    #: In the body of a recurrence: roughly how often it runs in all.
    repeats: int = 0
    #: Whether no maximum in the whole routine needs a value to round alike wherever it is computed.
    is_uncontested: bool = True
    #: Whether our threads are at work in the routine, so that those of BLAS would be in their way.
    has_threads: bool = False
    #: Whether a large product runs on BLAS anyway. Its threads are then the ones to keep busy.
    has_blas: bool = False
    #: Whether there is memory for what our own kernel for products packs.
    has_room: bool = True
    #: Whether it is the body of a loop over tiles, and whether one thread then runs all of it.
    is_cut: bool = False
    is_tile: bool = False


def strides_of(tensors: Sequence[Tensor], layouts: Sequence[Layout], first_size: int) -> list[Strides]:
    """The strides that the layouts stand for. Their own sizes follow the first `first_size`."""
    symbols, result = map(symbol, count(first_size)), []
    for tensor, layout in zip(tensors, layouts, strict=True):
        strides, past = [0] * len(tensor.shape), 1
        for axis, scale, unit in layout or ():
            step = next(symbols) if unit == "next" else past if unit == "past" else 1
            strides[axis], past = scale * step, step * tensor.lengths[axis] if scale else past
        result.append(dense_strides(tensor.lengths) if layout is None else tuple(strides))
    return result
