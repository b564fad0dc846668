"""The whole compiler: text → bind shapes → order products → derive → plan → run. And its caches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal, TypeAlias

import numpy as np

from tensorcalc.binding.bind import Bound, bind
from tensorcalc.binding.environment import InputType
from tensorcalc.binding.usage import Usage, survey
from tensorcalc.calculus.modes import jacobians, with_gradients_of_sum, with_tangents
from tensorcalc.calculus.reverse import cotangents_for, with_gradients
from tensorcalc.forks import LOADING, cached_property
from tensorcalc.language.statements import Routine
from tensorcalc.language.syntax import Source
from tensorcalc.language.verifier import verified
from tensorcalc.notation import parse
from tensorcalc.planning.costs import has_large_loops, peak_bytes
from tensorcalc.planning.direct import Product, as_operations, as_product, plan_directly
from tensorcalc.planning.fusion import storage_budget
from tensorcalc.planning.layouts import lay_out
from tensorcalc.planning.machine import total_memory
from tensorcalc.planning.memory.fitting import plan_for_this_machine, plan_within_limit
from tensorcalc.planning.paths import Optimize, Path
from tensorcalc.planning.plan import Plan, Strides, statements_of
from tensorcalc.planning.planner import fused, lower, order
from tensorcalc.planning.resources import check_feasible, check_shapes
from tensorcalc.planning.splitting import split
from tensorcalc.planning.tiny import Tiny, as_tiny
from tensorcalc.targets.arrays.executor import record_plan
from tensorcalc.targets.arrays.library import NUMPY, Library, is_addressable, keep_in_heap
from tensorcalc.targets.arrays.tape import Array, Runner
from tensorcalc.targets.cpu.machine_code import host
from tensorcalc.targets.cpu.small import direct_runner, tiny_runner

Goal: TypeAlias = Literal["value", "gradient", "value and gradient", "vjp", "jvp", "jacobian", "hessian"]


@dataclass(frozen=True, eq=False)
class Parsed:
    """A program and what follows from its text alone. Caches tell these apart by identity."""

    source: Source

    @cached_property
    def usage(self) -> Usage:
        return survey(self.source)

    @cached_property
    def product(self) -> Product | None:
        return as_product(self.source)


@dataclass(frozen=True, slots=True)
class Options:
    optimize: Optimize = None
    c_order: bool = False
    memory_limit: int | None = None

    @property
    def most_saved(self) -> int:
        """The bytes that a forward pass may keep for a backward one."""
        return (total_memory() if self.memory_limit is None else self.memory_limit) // 4


@dataclass(frozen=True, eq=False)
class Ordered:
    """A program bound to the types of its inputs, with its products ordered."""

    bound: Bound
    routine: Routine  # its outputs are the results, then the caller's updated arrays
    paths: Sequence[Path]

    @property
    def results(self) -> Routine:
        routine = self.routine
        return Routine(routine.inputs, routine.statements, routine.outputs[: len(self.bound.routine.outputs)])


@dataclass(frozen=True, eq=False)
class Job:
    """A routine that is ready to be planned for any layout and library."""

    routine: Routine
    budget: int
    options: Options
    #: After a forward pass that saves intermediates: the job that turns them into gradients.
    backward: Job | None = None
    #: How many outputs, at the end, are such intermediates.
    saved: int = 0

    def __post_init__(self) -> None:
        verified(self.routine, "deriving")

    @cached_property
    def lowered(self) -> Routine:
        return lower(self.routine)


@lru_cache(maxsize=1024)
def parsed(text: str) -> Parsed:
    return Parsed(parse(text))


@lru_cache(maxsize=1024)
def ordered(program: Parsed, types: tuple[tuple[str, InputType], ...], optimize: Optimize) -> Ordered:
    bound = bind(program.source, dict(types))
    routine = verified(bound.routine, "binding")
    updated = [tensor for tensor in bound.updates.values() if tensor not in routine.outputs]
    return Ordered(
        bound, *order(Routine(routine.inputs, routine.statements, (*routine.outputs, *updated)), optimize)
    )


@lru_cache(maxsize=1024)
def job(
    program: Ordered, goal: Goal, wrt: tuple[str, ...], seeded: tuple[bool, ...] | None, options: Options
) -> Job:
    """The work for `goal`. `seeded` says which results get a cotangent; None means all ones."""
    routine = program.routine if goal == "value" else program.results
    inputs = {tensor.name: tensor for tensor in routine.inputs}
    variables = [inputs[name] for name in wrt]
    results = len(routine.outputs)
    if goal == "jvp":
        routine = with_tangents(routine, variables)
    elif goal == "jacobian":
        routine = jacobians(routine, variables)
    elif goal != "value" and seeded is None:
        routine = with_gradients_of_sum(routine, variables)
    elif seeded is not None:
        cotangents = [
            each if given else None for each, given in zip(cotangents_for(routine), seeded, strict=True)
        ]
        routine = with_gradients(routine, variables, cotangents)
    if goal in ("gradient", "hessian"):
        routine = Routine(routine.inputs, routine.statements, routine.outputs[results:])
    if goal == "hessian":
        routine = jacobians(order(routine)[0], variables)
    check_shapes(routine)
    budget = storage_budget(routine)
    if goal == "vjp":
        forward, backward = split(
            order(routine)[0], results, routine.inputs[len(inputs) :], budget, options.most_saved
        )
        return Job(forward, budget, options, Job(backward, budget, options), len(forward.outputs) - results)
    return Job(routine, budget, options)


def planned(work: Job, strides: tuple[Strides, ...], library: Library) -> Plan | Tiny:
    """The plan, sliced if it has to be. One that is too much for this machine is left to `check_feasible`."""
    limit = work.options.memory_limit
    if library is NUMPY and limit is None and (tiny := as_tiny(work.lowered, strides)) and host():
        return tiny
    routine, planner = fused(work.lowered, work.budget), partial(_laid_out, work.options.c_order, library)
    if limit is not None:
        return plan_within_limit(routine, strides, planner, limit, work.saved)
    return plan_for_this_machine(routine, strides, planner) if library is NUMPY else planner(routine, strides)


def _laid_out(c_order: bool, library: Library, routine: Routine, strides: Sequence[Strides]) -> Plan:
    plan = lay_out(verified(routine, "slicing"), strides, c_order, compiles=library is NUMPY)
    if library is NUMPY and has_large_loops(plan):
        with LOADING:
            from tensorcalc.targets.cpu.kernels.scheduling import (
                with_kernels,  # loaded on first need, like llvmlite
            )

        plan = with_kernels(plan)
    statements = [statement for step in plan.steps for statement in statements_of(step)]
    verified(Routine(plan.inputs, tuple(statements), plan.outputs), "laying out")
    return plan


@lru_cache(maxsize=1024)
def runner(work: Job, strides: tuple[Strides, ...], library: Library) -> Runner:
    plan = planned(work, strides, library)
    if isinstance(plan, Tiny):
        return tiny_runner(plan)
    if library is NUMPY:
        check_feasible(plan)
        keep_in_heap(peak_bytes(plan))
    return record_plan(plan, library)


def runner_for(work: Job, arrays: Sequence[Array], library: Library) -> Runner:
    """What gives the outputs of `work`, which share no memory with `arrays` or with each other."""
    return runner(work, tuple([library.strides(array) for array in arrays]), library)


def run(work: Job, arrays: Sequence[Array], library: Library) -> list[Array]:
    return runner_for(work, arrays, library)(arrays)


def small_product_runner(program: Parsed, arrays: Sequence[Array]) -> Runner | None:
    """The short way from text to a run, for a small plain product of NumPy arrays of one floating type."""
    dtypes = {each.dtype.str if type(each) is np.ndarray else None for each in arrays}
    if not program.product or len(dtypes) > 1 or type(arrays[0]) is not np.ndarray:
        return None
    dtype = arrays[0].dtype
    if dtype.char not in "fdFD" or not all(map(is_addressable, arrays)):
        return None
    direct = plan_directly(program.product, [array.shape for array in arrays], dtype)
    if direct is None:
        return None
    tiny = as_operations(direct, [NUMPY.strides(array) for array in arrays], dtype)
    return tiny_runner(tiny) if tiny and host() else direct_runner(direct, len(arrays))
