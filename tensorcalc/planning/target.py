"""What the planner needs to know about whatever will run a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from tensorcalc.language.sizes import Sizes
from tensorcalc.language.statements import Routine, Statement
from tensorcalc.planning.plan import Plan, Strides, dense_strides

Array: TypeAlias = Any
Runner: TypeAlias = Callable[[Sequence[Array]], list[Array]]


@dataclass(frozen=True)
class Target:
    """As it stands, one that has only whole-array operations, and chooses its own layouts."""

    #: Whether it has kernels, and BLAS on strided views.
    compiles: ClassVar[bool] = False
    #: Whether its arrays lie in this machine's memory, which a plan then has to fit.
    is_local: ClassVar[bool] = False
    #: The most entries in a temporary array of whole-array operations, unless the result itself has more.
    block: ClassVar[int] = 2**18

    def can_compile(self, statement: Statement) -> bool:
        return False

    def will_compile(self, statement: Statement) -> bool:
        return False

    def with_kernels(self, plan: Plan, short_cuts: bool) -> Plan:
        return plan

    def serving(self, routine: Routine) -> Target:
        """This target, or the one that stands in where it cannot run `routine`."""
        return self

    def prepare(self, plan: Plan) -> Callable[[Sizes], Runner]:
        """What gives the plan's runner at a call's sizes. Its outputs share no memory with anything."""
        raise TypeError("this target only plans")

    def strides(self, array: Array) -> Strides:
        """The array API does not show layouts, so C order is assumed."""
        return dense_strides(tuple(array.shape))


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
