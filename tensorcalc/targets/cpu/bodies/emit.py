"""Writes the LLVM module of a `Compiled` step. It is called like any kernel, with one task.

The first of its arrays is a report of whole numbers: whether all went well, and if not, which refusal
applies, two numbers for it, and the step of each recurrence round it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Tensor
from tensorcalc.language.positions import whole
from tensorcalc.language.shapes import size
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Define, Origin, Scatter
from tensorcalc.language.tables import needs_no_work
from tensorcalc.language.traversal import local_indices
from tensorcalc.planning.checks import Check
from tensorcalc.planning.costs import points
from tensorcalc.planning.plan import (
    Factorisation,
    Plan,
    Pointwise,
    Step,
    Stepped,
    View,
    dense_strides,
    reads_of,
    statements_of,
    takeovers_of,
    writes_of,
)
from tensorcalc.planning.takeovers import first_owners
from tensorcalc.targets.cpu.bodies.function import Draft, Site
from tensorcalc.targets.cpu.bodies.matrices import write_matrix_function
from tensorcalc.targets.cpu.bodies.statements import window_site, write_statement
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector
from tensorcalc.targets.cpu.table import ORIGIN, STEPS_DONE, Counting

_FIRST_STEP = 4
_STEPS_BETWEEN_LOOKS = 1024


class Failure(NamedTuple):
    #: From the numbers in the report to the error.
    refusal: Callable[..., Exception]
    evidence: int
    origins: Sequence[Origin]


@dataclass(frozen=True, slots=True)
class Written:
    module: str
    numbers: Sequence[int]
    #: After the report, what each array is: a tensor of the plan, or that many bytes of scratch memory.
    arrays: Sequence[Tensor | int]
    failures: Sequence[Failure]
    report_length: int


def write_plan(plan: Plan, vector_bytes: int, counting: Counting) -> Written:
    draft = Draft(vector_bytes)
    draft.fix(_lengths(plan))
    writer = _PlanWriter(draft, Site(draft.parameter(0), ()), counting, plan.fuses)
    writer.report(0, draft.integer(1))
    sites = {each: Site(draft.parameter(each), plan.strides[each]) for each in plan.inputs}
    firsts = first_owners(plan)
    for output in plan.outputs:
        if (first := firsts.get(output, output)) not in sites:
            sites[first] = Site(draft.parameter(output), plan.strides[output])
    writer.plan(plan, sites, ())
    depth = max([len(each.origins) for each in writer.failures], default=0)
    return Written(
        draft.module(), draft.arguments.table, draft.parameters[1:], writer.failures, _FIRST_STEP + depth
    )


def _lengths(plan: Plan) -> Iterator[int]:
    for step in plan.steps:
        if isinstance(step, Stepped):
            yield from _lengths(step.recurrence.body)
        for statement in statements_of(step):
            local = local_indices(statement.nodes)
            yield from (index.length for index in (*statement.indices, *local))
            if isinstance(step, Factorisation):
                yield from (length for each in statement.reads for length in each.lengths)


@dataclass(slots=True)
class _PlanWriter:
    draft: Draft
    reported: Site
    counting: Counting
    fuses: bool
    failures: list[Failure] = field(default_factory=list)

    def report(self, place: int, value: Vector) -> None:
        self.draft.run(self.reported, INTEGER, place).write(value)

    def plan(self, plan: Plan, sites: dict[Tensor, Site], steps: Sequence[tuple[Origin, Vector]]) -> None:
        """`steps` has the step of each recurrence round the plan."""
        firsts, given = first_owners(plan), set(sites)
        uses = [*[(*reads_of(step), *writes_of(step)) for step in plan.steps], plan.outputs]
        last_use = {firsts.get(each, each): number for number, used in enumerate(uses) for each in used}
        # Memory that has just been used is still in the cache, so a new tensor takes a dead one's.
        dead: list[Tensor] = []
        for number, step in enumerate(plan.steps):
            if isinstance(step, View):
                sites[step.statements[0].target] = window_site(step.statements[0], self.draft, sites)
                given.update(writes_of(step))
                continue
            for target in writes_of(step):
                base = takeovers_of(step).get(target)
                sites[target] = sites[base] if base else sites.get(target) or self._room(target, dead, sites)
            self._step(step, sites, steps)
            owners = dict.fromkeys([firsts.get(each, each) for each in uses[number]])
            dead += [each for each in owners if last_use[each] == number and each not in given]

    def _room(self, tensor: Tensor, dead: list[Tensor], sites: Mapping[Tensor, Site]) -> Site:
        """A small tensor gets memory of its own, from which LLVM can move it into registers."""
        alike = [each for each in dead if (each.shape, each.dtype) == (tensor.shape, tensor.dtype)]
        if not alike or self.draft.is_small(tensor):
            return self.draft.scratch(tensor)
        dead.remove(alike[-1])
        return sites[alike[-1]]

    def _step(self, step: Step, sites: Mapping[Tensor, Site], steps: Sequence[tuple[Origin, Vector]]) -> None:
        draft = self.draft

        def require(holds: Vector, refusal: Callable[..., Exception], *evidence: Vector) -> None:
            def fail() -> None:
                self.failures.append(Failure(refusal, len(evidence), [origin for origin, _ in steps]))
                for place, value in enumerate(
                    [draft.integer(0), draft.integer(len(self.failures) - 1), *evidence]
                ):
                    self.report(place, value)
                for place, (_, value) in enumerate(steps, _FIRST_STEP):
                    self.report(place, value)
                draft.builder.leave_if("true")

            draft.builder.either(holds.operand, list, fail)

        if isinstance(step, Stepped):
            self._recurrence(step, sites, steps)
        elif isinstance(step, Check):
            least, greatest = (self._number(sites[each]) for each in step.extremes)
            ends = (_Bound(least, draft), _Bound(greatest, draft))
            require(step.holds(*ends, 2**63 - 1), step.refusal, least, greatest)
        elif isinstance(step, Factorisation):
            write_matrix_function(step.statements, draft, sites, require)
        else:
            (statement,) = statements_of(step)
            assert isinstance(statement, Define | Scatter)
            target = statement.target
            if isinstance(statement, Scatter) and statement.base:
                draft.copy(target, sites[statement.base], sites[target])
            elif isinstance(statement, Scatter) or statement.body is build.constant(0, target.dtype):
                draft.clear(target, sites[target])
            if not needs_no_work(statement):
                write_statement(statement, draft, sites)

    def _number(self, site: Site) -> Vector:
        value = self.draft.run(site, INTEGER).read(pure=False)
        assert isinstance(value, Vector)
        return value

    def _recurrence(
        self, step: Stepped, outer: Mapping[Tensor, Site], steps: Sequence[tuple[Origin, Vector]]
    ) -> None:
        draft, builder = self.draft, self.draft.builder
        stepping, body, count = step.recurrence.stepping, step.recurrence.body, step.recurrence.carried
        fixed, results = len(step.operands) - count, step.results[:count]
        # Small values stay out of the caller's memory until the end, so that they can live in registers.
        homes = [draft.scratch(each) if draft.is_small(each) else outer[each] for each in results]
        for initial, home in zip(step.operands[fixed:], homes, strict=True):
            draft.copy(initial, outer[initial], home)
        counter = draft.scratch(body.inputs[0])
        given = dict(
            zip(body.inputs, [counter, *[outer[each] for each in step.operands[:fixed]], *homes], strict=True)
        )
        frame, counting = _frame_of_the_run(builder), None if steps else self.counting
        done = Site(builder.pure(f"getelementptr i64, ptr {frame}, i64 {STEPS_DONE}", frame), ())
        before = self._number(done) if counting == "each step" else None

        def limit() -> Vector:
            return self._number(homes[0]) if stepping.is_limited else draft.integer(whole(stepping.length))

        def some_steps(operands: list[Operand]) -> tuple[Operand, list[Operand]]:
            builder.leave_if_stopped(frame)
            first = Vector(builder, INTEGER, 1, (operands[0],))
            if all([isinstance(each, Pointwise) and _is_scalar(each, draft) for each in body.steps]):
                # Looking for Ctrl-C would be a large part of so short a step.
                run = partial(one_step, first + _STEPS_BETWEEN_LOOKS)
                (taken,) = builder.repeat([("i64", first.operand)], run)
            else:
                (taken,) = one_step(first, operands)[1]
            following = Vector(builder, INTEGER, 1, (taken,))
            if before is not None:
                builder.effect(f"store volatile i64 {(before + following).operand}, ptr {done.pointer}")
            return (following < limit()).operand, [taken]

        def one_step(end: Vector, operands: list[Operand]) -> tuple[Operand, list[Operand]]:
            taken = Vector(builder, INTEGER, 1, (operands[0],))
            number = limit() - 1 - taken if stepping.is_reversed else taken
            draft.run(counter, INTEGER).write(number)
            stacked = [
                (
                    entry,
                    Site(
                        draft.run(
                            outer[stack], stack.dtype, draft.offset([number], outer[stack].strides)
                        ).pointer,
                        dense_strides(entry.lengths),
                    ),
                )
                for entry, stack in zip(body.outputs[count:], step.results[count:], strict=True)
            ]
            # A large entry is computed right where it goes. It is an output, so no later step overwrites it.
            sites = {entry: site for entry, site in stacked if not draft.is_small(entry)} | given
            self.plan(body, sites, [*steps, (stepping.origin, number)])
            for entry, site in stacked:
                draft.copy(entry, sites[entry], site)
            self._hand_on([(each, sites[each]) for each in body.outputs[:count]], homes)
            following = Vector(builder, INTEGER, 1, (builder.ordered(f"add nsw i64 {operands[0]}, 1"),))
            return (following < XP.minimum(limit(), end)).operand, [following.operand]

        around = draft.moving, draft.fusable
        draft.moving = body.inputs[0], -1 if stepping.is_reversed else 1
        draft.fusable = [each for each in body.donated if self.fuses and same(draft.exact(size(each)), 1)]
        builder.either((limit() > 0).operand, lambda: builder.repeat([("i64", "0")], some_steps))
        draft.moving, draft.fusable = around
        if counting == "at the end":
            builder.ordered(f"atomicrmw add ptr {done.pointer}, i64 {limit().operand} monotonic")
        for result, home in zip(results, homes, strict=True):
            draft.copy(result, home, outer[result])

    def _hand_on(self, afters: Sequence[tuple[Tensor, Site]], homes: Sequence[Site]) -> None:
        """Copy the carried values for the next step. One that lies in another's home moves out first."""
        moved = []
        for (tensor, site), home in zip(afters, homes, strict=True):
            is_in_the_way = site.pointer != home.pointer and site.pointer in [each.pointer for each in homes]
            moved.append(self.draft.scratch(tensor) if is_in_the_way else site)
            self.draft.copy(tensor, site, moved[-1])
        for (tensor, _), site, home in zip(afters, moved, homes, strict=True):
            self.draft.copy(tensor, site, home)


def _frame_of_the_run(builder: Builder) -> Operand:
    """A thread runs tiles on a copy of the frame, in which Ctrl-C does not show."""
    origin = builder.word("%state", "ptr", ORIGIN)
    return builder.pure(f"select i1 {builder.pure(f'icmp eq ptr {origin}, null')}, ptr %state, ptr {origin}")


def _is_scalar(step: Pointwise, draft: Draft) -> bool:
    return same(draft.exact(points(step.statements[0])), 1)


class _Bound(NamedTuple):
    """A value in a register that can be compared with formulas in the sizes."""

    value: Vector
    draft: Draft

    def __ge__(self, other: Any) -> Any:
        return self.value >= self.draft.integer(other)

    def __le__(self, other: Any) -> Any:
        return self.value <= self.draft.integer(other)

    def __lt__(self, other: Any) -> Any:
        return self.value < self.draft.integer(other)
