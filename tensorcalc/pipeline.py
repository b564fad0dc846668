"""The whole compiler: text → bind shapes → order products → derive → plan → run. And its caches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from tensorcalc.binding.bind import Bound, bind
from tensorcalc.binding.environment import InputType
from tensorcalc.binding.usage import Usage, survey
from tensorcalc.calculus.checkpoints import with_tape_limit
from tensorcalc.calculus.independence import check_independent
from tensorcalc.calculus.modes import jacobians, with_gradients_of_sum, with_tangents
from tensorcalc.calculus.reverse import cotangents_for, with_gradients
from tensorcalc.forks import cached_property
from tensorcalc.language.kinds import by_kind
from tensorcalc.language.retyping import retyped
from tensorcalc.language.sizes import Sizes, at_sizes, current_sizes, symbol
from tensorcalc.language.statements import Routine
from tensorcalc.language.syntax import Source
from tensorcalc.language.verifier import verified
from tensorcalc.language.winners import with_contests_marked
from tensorcalc.language.zeros import without_zeros
from tensorcalc.notation import format_source, parse
from tensorcalc.planning.constants import once_and_each_time, with_constants_together
from tensorcalc.planning.factorising import factorised_once
from tensorcalc.planning.fusion import storage_budget
from tensorcalc.planning.machine import total_memory
from tensorcalc.planning.memory.fitting import plan_for_this_machine, plan_within_limit
from tensorcalc.planning.paths import Optimize, Path
from tensorcalc.planning.plan import Plan, Strides, dense_strides
from tensorcalc.planning.planner import fused, lower, order, reordered, with_small_terms_shared
from tensorcalc.planning.resources import check_feasible, check_shapes, fits
from tensorcalc.planning.sparse.lowering import with_stored_entries
from tensorcalc.planning.splitting import split
from tensorcalc.planning.stencils import with_shifts_gathered
from tensorcalc.planning.steps import lay_out
from tensorcalc.planning.target import Array, Layout, Placing, Runner, Target, strides_of
from tensorcalc.planning.tiles.ensembles import with_ensembles_in_tiles
from tensorcalc.planning.tiles.keeping import with_costly_terms_kept_in_cache
from tensorcalc.planning.tiles.tiling import tiled

#: A lean vjp keeps no intermediates for its backward pass.
Goal: TypeAlias = Literal[
    "value", "gradient", "value and gradient", "vjp", "lean vjp", "jvp", "jacobian", "hessian"
]
Types: TypeAlias = tuple[tuple[str, InputType], ...]


@dataclass(frozen=True, eq=False)
class Parsed:
    """A program and what follows from its text alone. Caches tell these apart by identity."""

    source: Source
    #: Its text, unless it is an einsum, which seldom needs one.
    written: str | None = None

    @cached_property
    def text(self) -> str:
        return format_source(self.source) if self.written is None else self.written

    @cached_property
    def usage(self) -> Usage:
        return survey(self.source)


@dataclass(frozen=True, slots=True)
class Options:
    optimize: Optimize = None
    c_order: bool = False
    memory_limit: int | None = None

    @property
    def most_saved(self) -> int:
        """The bytes that a forward pass may keep for a backward one."""
        return (total_memory() if self.memory_limit is None else self.memory_limit) // 4

    @property
    def most_taped(self) -> int:
        """The bytes that the gradients of loops may save, before they resort to checkpoints."""
        return self.most_saved if self.memory_limit is None else 2 * self.memory_limit // 3


@dataclass(frozen=True, eq=False)
class Ordered:
    """A program bound to the types of its inputs, with its products ordered."""

    program: Parsed
    types: Types
    bound: Bound
    routine: Routine  # its outputs are the results, then the caller's updated arrays
    paths: Sequence[Path]

    @property
    def results(self) -> Routine:
        routine = self.routine
        return Routine(routine.inputs, routine.statements, routine.outputs[: len(self.bound.routine.outputs)])


class Lineage(NamedTuple):
    """How a job was made, so that another process can make it again."""

    program: Ordered
    goal: Goal
    wrt: tuple[str, ...]
    seeded: tuple[bool, ...] | None
    #: For the backward pass of a vjp: the places of the inputs that are zero.
    zeros: tuple[int, ...] | None = None
    #: The places of the inputs whose work has been split off.
    constants: tuple[int, ...] = ()
    #: For a Jacobian: how many leading axes are a batch.
    batch: int = 0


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
    lineage: Lineage | None = None

    def __post_init__(self) -> None:
        verified(self.routine, "deriving")

    @property
    def lowered(self) -> Routine:
        return _lowered(self)


@by_kind
def _lowered(work: Job) -> Routine:
    return lower(work.routine)


@lru_cache(maxsize=1024)
def parsed(text: str) -> Parsed:
    return Parsed(parse(text), text)


@by_kind
def bound_to(program: Parsed, types: Types) -> Bound:
    bound = bind(program.source, dict(types))
    return with_stored_entries(bound, dict(types)) if any([kind.storage for _, kind in types]) else bound


@by_kind
def ordered(program: Parsed, types: Types, optimize: Optimize) -> Ordered:
    bound = bound_to(program, types)
    routine = verified(bound.routine, "binding")
    updated = [tensor for tensor in bound.updates.values() if tensor not in routine.outputs]
    routine = Routine(routine.inputs, routine.statements, (*routine.outputs, *updated))
    constants = [tensor for tensor, (_, kind) in zip(routine.inputs, types, strict=False) if kind.is_constant]
    if constants and optimize is None:
        routine = with_constants_together(routine, constants)
    return Ordered(program, types, bound, *order(routine, optimize))


@by_kind
def job(
    program: Ordered,
    goal: Goal,
    wrt: tuple[str, ...],
    seeded: tuple[bool, ...] | None,
    options: Options,
    batch: int = 0,
) -> Job:
    """The work for `goal`. `seeded` says which results get a cotangent; None means all ones."""
    routine = program.routine if goal == "value" else program.results
    routine = with_tape_limit(routine, options.most_taped // (3 if goal == "hessian" else 1))
    inputs = {tensor.name: tensor for tensor in routine.inputs}
    variables = [inputs[name] for name in wrt]
    results = len(routine.outputs)
    if goal == "jvp":
        routine = with_tangents(routine, variables)
    elif goal == "jacobian":
        check_independent(program.bound.routine, wrt, batch)
        routine = jacobians(routine, variables, batch)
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
        routine = jacobians(reordered(routine), variables)
    check_shapes(routine)
    budget, lineage = storage_budget(routine), Lineage(program, goal, wrt, seeded, batch=batch)
    if goal in ("vjp", "lean vjp"):
        most_saved = options.most_saved if goal == "vjp" else 0
        forward, backward = split(
            factorised_once(reordered(routine)), results, routine.inputs[len(inputs) :], budget, most_saved
        )
        back = Job(backward, budget, options, lineage=lineage._replace(zeros=()))
        return Job(forward, budget, options, back, len(forward.outputs) - results, lineage)
    return Job(routine, budget, options, lineage=lineage)


@by_kind
def with_zero_inputs(work: Job, places: tuple[int, ...]) -> Job:
    """The job without the terms that those inputs are factors of, so that they cannot make a NaN."""
    routine = without_zeros(work.routine, [work.routine.inputs[n] for n in places])
    return replace(work, routine=routine, lineage=work.lineage and work.lineage._replace(zeros=places))


@by_kind
def folded(work: Job, places: tuple[int, ...], is_derivable: bool) -> tuple[Job, Job]:
    """The job for the inputs at `places` alone, and the one that takes its results after all the inputs.

    Lowering finds more to do once, but it drops what a later derivative needs, such as `stop_gradient`.
    """
    routine = with_contests_marked(factorised_once(reordered(work.routine))) if is_derivable else work.lowered
    once, each_time = once_and_each_time(routine, [routine.inputs[place] for place in places], work.budget)
    lineage = work.lineage and work.lineage._replace(constants=places)
    return Job(once, work.budget, Options(c_order=True)), replace(work, routine=each_time, lineage=lineage)


@lru_cache(maxsize=1024)
def exact(work: Job, sizes: Sizes) -> Job:
    """The job for just these sizes, for a library that compiles or schedules by shapes of its own."""
    with at_sizes(sizes):
        routine = retyped(work.routine, {}, fills_sizes=True) if sizes else work.routine
        return replace(work, routine=routine, budget=int(work.budget), backward=None)


def planned(work: Job, strides: Sequence[Strides], target: Target) -> Plan:
    """The plan, sliced if it has to be. One that is too much for this machine is left to `check_feasible`."""
    limit, placing = work.options.memory_limit, Placing(target, target.block, work.options.c_order)
    if limit is None and target.compiles:
        known = dict(zip(work.lowered.inputs, strides, strict=True))
        in_tiles = tiled(work.lowered, known, work.budget, target)
        plain = in_tiles or fused_for(work, target)
        routine = verified(with_shifts_gathered(plain), "with_shifts_gathered")
        routine = verified(with_ensembles_in_tiles(routine, target), "with_ensembles_in_tiles")
        if (in_tiles or routine is not plain) and fits(plan := lay_out(routine, strides, placing), routine):
            return plan
    routine = fused_for(work, target)
    if limit is not None:
        return plan_within_limit(routine, strides, replace(placing, is_tight=True), limit, work.saved)
    return (plan_for_this_machine if target.is_local else lay_out)(routine, strides, placing)


@by_kind
def fused_for(work: Job, target: Target) -> Routine:
    routine = fused(work.lowered, work.budget, target)
    if not target.compiles or work.options.memory_limit is not None:
        return routine
    return verified(with_costly_terms_kept_in_cache(with_small_terms_shared(routine)), "keeping")


def plan_for(work: Job, layouts: Sequence[Layout], first_size: int, target: Target) -> tuple[Plan, Target]:
    """The plan that runs for these layouts, and what runs it."""
    serving = target.serving(work.routine)
    if serving.compiles:
        return planned(work, strides_of(work.routine.inputs, layouts, first_size), serving), serving
    work = exact(work, tuple([int(symbol(place)) for place in range(first_size)]))
    return planned(work, [dense_strides(each.lengths) for each in work.routine.inputs], serving), serving


@by_kind
def prepared(
    work: Job, layouts: tuple[Layout, ...], first_size: int, target: Target
) -> Callable[[Sizes], Runner]:
    plan, serving = plan_for(work, layouts, first_size, target)
    if serving.is_local:
        check_feasible(plan)
    return serving.prepare(plan)


def runner_for(work: Job, arrays: Sequence[Array], target: Target) -> Runner:
    """What gives the outputs of `work` at the current sizes. They share no memory with anything."""
    sizes = list(current_sizes())
    first_size, layouts = len(sizes), tuple([target.layout(array, sizes) for array in arrays])
    return _runner(work, layouts, first_size, target, tuple(sizes))


def prepared_for(
    work: Job, arrays: Sequence[Array], target: Target
) -> tuple[Callable[[Sizes], Runner], Sizes]:
    """What makes that runner, and the sizes to give it."""
    sizes = list(current_sizes())
    first_size, layouts = len(sizes), tuple([target.layout(array, sizes) for array in arrays])
    with at_sizes(tuple(sizes)):
        return prepared(work, layouts, first_size, target), tuple(sizes)


@lru_cache(maxsize=1024)
def _runner(work: Job, layouts: tuple[Layout, ...], first_size: int, target: Target, sizes: Sizes) -> Runner:
    with at_sizes(sizes):
        return prepared(work, layouts, first_size, target)(sizes)


def run(work: Job, arrays: Sequence[Array], target: Target) -> list[Array]:
    return runner_for(work, arrays, target)(arrays)
