"""The processor as a target: kernels, NumPy's loops and BLAS, run by one native driver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from tensorcalc.forks import LOADING
from tensorcalc.language.sizes import Sizes, by_kind, current_sizes
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.planning.layouts import lay_out
from tensorcalc.planning.plan import Plan, Pointwise, Strides
from tensorcalc.planning.target import Array, Placing, Runner, Target
from tensorcalc.targets.arrays.library import NUMPY
from tensorcalc.targets.cpu.assembly import assemble
from tensorcalc.targets.cpu.driver import Executable
from tensorcalc.targets.cpu.machine_code import host
from tensorcalc.targets.cpu.support import can_compile, is_worth_compiling


@dataclass(frozen=True)
class Cpu(Target):
    compiles: ClassVar[bool] = True
    is_local: ClassVar[bool] = True

    def can_compile(self, statement: Statement) -> bool:
        return can_compile(statement)

    def will_compile(self, statement: Statement) -> bool:
        return is_worth_compiling(statement)

    def with_kernels(self, plan: Plan, short_cuts: bool) -> Plan:
        if not any(
            [isinstance(each, Pointwise) and is_worth_compiling(each.statements[0]) for each in plan.steps]
        ):
            return plan
        with LOADING:
            from tensorcalc.targets.cpu.kernels.scheduling import with_kernels

        return with_kernels(plan, short_cuts)

    def strides(self, array: Array) -> Strides:
        size = array.itemsize
        return tuple(
            [0 if n == 1 else step // size for n, step in zip(array.shape, array.strides, strict=True)]
        )

    def serving(self, routine: Routine) -> Target:
        is_extended = any([tensor.dtype.char in "gG" for tensor in routine.tensors])
        return NUMPY if is_extended or host() is None else self

    def prepare(self, plan: Plan) -> Callable[[Sizes], Runner]:
        return Executable(plan, *assemble(plan, _carefully)).at


CPU = Cpu()


def is_addressable(array: Array) -> bool:
    """Whether native code can read a NumPy array: it is aligned, in this byte order, and of whole entries."""
    flags = array.flags
    is_whole = flags.forc or not any([step % array.itemsize for step in array.strides])
    return bool(array.dtype.isnative and flags.aligned and is_whole)


def _carefully(statement: Define | Scatter) -> Callable[..., None]:
    """Computes the statement with no short cut. Few runs need that, so it is planned only when one does."""

    @by_kind
    def prepared(strides: tuple[Strides, ...]) -> Callable[[Sizes], Runner]:
        routine = Routine(statement.reads, (statement,), (statement.target,))
        return CPU.prepare(lay_out(routine, strides, Placing(CPU, CPU.block, short_cuts=False)))

    def redo(out: Array, *arrays: Array) -> None:
        (out[...],) = prepared(tuple(map(CPU.strides, arrays)))(current_sizes())(arrays)

    return redo
