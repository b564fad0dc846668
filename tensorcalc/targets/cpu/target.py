"""The processor as a target: kernels, NumPy's loops and BLAS, run by one native driver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tensorcalc.forks import LOADING
from tensorcalc.language.kinds import by_kind
from tensorcalc.language.sizes import Sizes, at_sizes, current_sizes
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.planning.plan import Plan, Pointwise, Strides
from tensorcalc.planning.steps import lay_out
from tensorcalc.planning.target import Array, Layout, Placing, Runner, Target, strides_of
from tensorcalc.targets.arrays.library import NUMPY
from tensorcalc.targets.cpu.assembly import assemble
from tensorcalc.targets.cpu.driver import Executable
from tensorcalc.targets.cpu.machine_code import host as processor
from tensorcalc.targets.cpu.support import can_compile, can_inline, is_worth_compiling
from tensorcalc.targets.cpu.threads import Host

_TIGHT_BLOCK = 2**10


@dataclass(frozen=True)
class Cpu(Target):
    compiles: ClassVar[bool] = True
    is_local: ClassVar[bool] = True
    host: Host | None = None

    @property
    def shares_threads(self) -> bool:
        return self.host is not None

    @property
    def register_bytes(self) -> int:
        return machine.vector_bytes if (machine := processor()) else super().register_bytes

    def can_compile(self, statement: Statement) -> bool:
        return can_compile(statement)

    def will_compile(self, statement: Statement, is_tile: bool = False) -> bool:
        return is_worth_compiling(statement, is_tile)

    def can_inline(self, statement: Statement) -> bool:
        return can_inline(statement)

    def with_kernels(self, plan: Plan, short_cuts: bool) -> Plan:
        if not any(
            [
                isinstance(each, Pointwise) and is_worth_compiling(each.statements[0], plan.is_tile)
                for each in plan.steps
            ]
        ):
            return plan
        with LOADING:
            from tensorcalc.targets.cpu.kernels.scheduling import with_kernels

        return with_kernels(plan, short_cuts)

    def layout(self, array: Array, sizes: list[int]) -> Layout:
        if array.flags.c_contiguous:
            return None
        layout, past, strides = [], 1, strides_in(array)
        for axis in sorted(range(array.ndim), key=lambda axis: abs(strides[axis])):
            step, sign = abs(strides[axis]), 1 if strides[axis] > 0 else -1
            unit = "past" if step == past else "entries" if step < 2 else "next"
            layout.append((axis, sign if step else 0, unit))
            sizes += [step] * (unit == "next")
            past = step * array.shape[axis] or past
        return tuple(layout)

    def serving(self, routine: Routine) -> Target:
        is_extended = any([tensor.dtype.char in "gG" for tensor in routine.tensors])
        return NUMPY if is_extended or processor() is None else self

    def prepare(self, plan: Plan) -> Callable[[Sizes], Runner]:
        redo = partial(_carefully, self, _TIGHT_BLOCK if plan.is_tight else self.block)
        return Executable(plan, *assemble(plan, redo, self.host), self.host)


CPU = Cpu()


def strides_in(array: Array) -> Strides:
    size = array.itemsize
    return tuple([0 if n == 1 else step // size for n, step in zip(array.shape, array.strides, strict=True)])


def is_addressable(array: Array) -> bool:
    """Whether native code can read a NumPy array: it is aligned, in this byte order, and of whole entries."""
    flags = array.flags
    is_whole = flags.forc or not any([step % array.itemsize for step in array.strides])
    return bool(array.dtype.isnative and flags.aligned and is_whole)


def _carefully(target: Cpu, block: int, statement: Define | Scatter) -> Callable[..., None]:
    """Computes the statement with no short cut. Few runs need that, so it is planned only when one does."""

    @by_kind
    def prepared(layouts: tuple[Layout, ...], first_size: int) -> Callable[[Sizes], Runner]:
        routine = Routine(statement.reads, (statement,), (statement.target,))
        strides = strides_of(routine.inputs, layouts, first_size)
        return target.prepare(lay_out(routine, strides, Placing(target, block, short_cuts=False)))

    def redo(out: Array, *arrays: Array) -> None:
        sizes = list(current_sizes())
        first_size, layouts = len(sizes), tuple([CPU.layout(array, sizes) for array in arrays])
        with at_sizes(tuple(sizes)):
            (out[...],) = prepared(layouts, first_size)(tuple(sizes))(arrays)

    return redo
