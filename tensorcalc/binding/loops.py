"""Binds a `for`. Steps that can share a body become a recurrence, and any other step is written out.

The steps are first bound together, with their number left open. If that fails, be it with an error or because
a shape depends on the step, the longest run that does work is found by bisection. So an error is always met
in a single step, and can name it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

from tensorcalc.binding.carrying import (
    Outline,
    adapted,
    carry,
    converted,
    have_one_type,
    outgrowing_integers,
    outgrowing_sums,
    outline_of,
    rising_by,
)
from tensorcalc.binding.environment import Environment, Variable
from tensorcalc.binding.overflow import check_reach
from tensorcalc.binding.ranges import Range
from tensorcalc.binding.steps import Level, Varies, at_step, bounds, depends_on_steps, highest, longer
from tensorcalc.binding.tables import grown, with_room
from tensorcalc.binding.values import Typer
from tensorcalc.errors import InputError, LimitError, TensorCalcError, add_context
from tensorcalc.language import build
from tensorcalc.language.build import ONE, ZERO
from tensorcalc.language.expressions import (
    BOOLEAN,
    ELLIPSIS,
    INTEGER,
    REAL,
    Constant,
    Expression,
    Load,
    Tensor,
)
from tensorcalc.language.positions import STEP, tidy, whole
from tensorcalc.language.scans import Carry, Open, close, copy_to
from tensorcalc.language.sizes import present
from tensorcalc.language.statements import Origin, Stepping
from tensorcalc.language.syntax import Assignment, Break, For, SourceStatement, names_read, outlined
from tensorcalc.language.traversal import loads
from tensorcalc.limits import MOST_UNROLLED
from tensorcalc.notation import format_expression

Bind: TypeAlias = Callable[[Environment, SourceStatement], None]
#: Types that have not settled after this many single steps are taken never to.
_PATIENCE = 100
_LONGEST_PERIOD = 6
#: Each attempt at a body may find that the values before the loop have to be adapted once more.
_MOST_ATTEMPTS = 8


@dataclass(frozen=True, slots=True)
class _Steps:
    """The values of a loop variable."""

    first: Expression
    stride: Expression
    count: Expression

    def at(self, number: Expression | int) -> Expression:
        return tidy(build.add(self.first, build.multiply(self.stride, number)))


def bind_loop(environment: Environment, loop: For, bind: Bind) -> None:
    steps, variables = _steps_of(environment, loop), environment.variables
    hidden, room = variables.pop(loop.variable, None), environment.room
    binder = _LoopBinder(loop, outline_of(loop.body), bind, f"#stopped {loop.variable}")
    most = highest(steps.count, environment.levels, environment.symbolic)
    if not (isinstance(most, Constant) and whole(most) <= 0):
        _reserve(environment, loop, binder.outline)
        if binder.outline.breaks:
            variables[binder.stopped] = Variable(
                environment.block.full("stopped", (), False, BOOLEAN), is_uniform=True
            )
        binder.bind_all(environment, steps)
    for name in binder.outline.assigned:
        if name not in variables and name not in environment.missing:
            environment.missing[name] = (
                f"only the loop over {loop.variable} assigns it, and that takes no step"
            )
    for name in (loop.variable, binder.stopped):
        variables.pop(name, None)
    variables.update({loop.variable: hidden} if hidden else {})
    environment.room = room


def _steps_of(environment: Environment, loop: For) -> _Steps:
    check_reach(environment, loop.header, {})
    typer = Typer(environment, loop.header)
    ends = [typer.moving_bound(each) for each in loop.bounds[:2]]
    start, stop = ends if ends[1:] else (ZERO, ends[0])
    stride = typer.bound(loop.bounds[2]) if loop.bounds[2:] else ONE
    if stride is ZERO:
        raise InputError("the step of a range cannot be 0", loop.location)
    stride = build.integer(int(whole(stride))) if isinstance(stride, Constant) else stride
    rises = build.call("greater", stride, 0)
    distance = build.where(rises, tidy(build.subtract(stop, start)), tidy(build.subtract(start, stop)))
    width = build.call("abs", stride)
    count = (
        distance if width is ONE else build.call("floor_divide", tidy(build.add(distance, width, -1)), width)
    )
    steps = _Steps(start, stride, count)
    return (
        _Steps(steps.at(build.subtract(count, 1)), build.negative(stride), count)
        if loop.is_reversed
        else steps
    )


def _counter(name: str, value: Expression) -> Variable:
    return Variable(Tensor(name, (), INTEGER), weak=True, formula=value)


def _reserve(environment: Environment, loop: For, outline: Outline) -> None:
    """Give each table its full length before the first step, along the axes where that is known by then."""
    room = {name: dict(lengths) for name, lengths in environment.room.items()}

    def visit(outer: Environment, loop: For) -> None:
        steps, inner = _steps_of(outer, loop), outer.branch()
        most = highest(steps.count, outer.levels, outer.symbolic)
        if isinstance(most, Constant) and whole(most) <= 0:
            return
        step = _new_step(inner, loop.variable, steps.count)
        inner.variables[loop.variable] = _counter(loop.variable, steps.at(step))
        for statement in loop.body:
            # A mistake here is met again when the statement is bound.
            with suppress(TensorCalcError, Varies):
                if isinstance(statement, For) and is_known(inner, names_read(statement.header)):
                    visit(inner, statement)
                elif (
                    isinstance(statement, Assignment) and statement.keeps and statement.target in outline.live
                ):
                    measure(inner, statement)

    def is_known(inner: Environment, names: Sequence[str]) -> bool:
        return all([name in inner.variables and name not in outline.assigned for name in names])

    def measure(inner: Environment, statement: Assignment) -> None:
        lengths, subscripts = room.setdefault(statement.target, {}), statement.subscripts
        for place, subscript in enumerate(subscripts):
            names = [load.tensor.name for load in loads(subscript)]
            if (
                names
                and not subscript.free
                and is_known(inner, names)
                and (position := Typer(inner, statement).static(subscript))
            ):
                axis = place - len(subscripts) if ELLIPSIS in subscripts[:place] else place
                length = tidy(build.add(highest(position, inner.levels, inner.symbolic), 1))
                lengths[axis] = longer(lengths.get(axis, ZERO), length)

    if outline.tables:
        visit(environment, loop)
    environment.room = {**room}
    for name in outline.tables:
        old = environment.variables.get(name)
        if old and (shape := with_room(old.tensor.shape, room.get(name, {}))) != old.tensor.shape:
            environment.variables[name] = replace(grown(environment.block, old, shape), callers=False)


def _new_step(environment: Environment, name: str, count: Expression) -> Load:
    step = Load(environment.block.tensor(STEP + name, (), INTEGER))
    environment.known[step.tensor], environment.levels = step, (*environment.levels, Level(step, count))
    return step


def _after(count: Expression, step: Load, value: Expression, initial: Expression | None) -> Expression | None:
    """What a scalar that each step sets to `value` is in the end, if the loop may take no step."""
    if at_step(value, step, build.integer(-1)) is initial:
        return at_step(value, step, build.subtract(Range(ZERO, count).extent, 1))
    runs, last = build.call("greater", count, 0), at_step(value, step, build.subtract(count, 1))
    return last if build.is_constant(runs, True) else initial and build.where(runs, last, initial)


@dataclass(frozen=True, slots=True)
class _LoopBinder:
    loop: For
    outline: Outline
    bind: Bind
    #: The name of the boolean that says whether the loop has been broken off.
    stopped: str

    def bind_all(self, environment: Environment, steps: _Steps) -> None:
        if not isinstance(steps.count, Constant):
            if self._recur(environment, steps):
                return
            if not environment.symbolic:
                raise Varies
            cause = "derive cannot write a loop whose shapes may change, unless its range is in numbers"
            raise InputError(cause, self.loop.location, "Use contract_grad, which knows the shapes.")
        done, singles, history = 0, 0, list[dict[str, Variable]]()
        while (left := whole(steps.count) - done) > 0:
            history = [*history[-_LONGEST_PERIOD:], dict(environment.variables)]
            run = replace(steps, first=steps.at(build.integer(done)))
            taken = self._longest_run(environment, run, left, 1)
            if not taken and (period := self._period(history, environment)) > 1:
                taken = self._longest_run(environment, run, left // period, period) * period
            if not taken:
                self._count_single(environment, left if singles >= _PATIENCE else 1)
                self._single(environment, run.first)
            done, singles = done + (taken or 1), 0 if taken else singles + 1

    def _period(self, history: Sequence[dict[str, Variable]], environment: Environment) -> int:
        """After how many steps the types have come round again, as those of a transposed matrix do; or 0."""
        now = history[-1]
        names = [name for name in self.outline.live if name in now]
        for period, earlier in enumerate(reversed(history[:-1]), 1):
            if all(
                each in earlier and have_one_type(earlier[each], now[each], environment) for each in names
            ):
                return 0 if self.outline.breaks else period
        return 0

    def _count_single(self, environment: Environment, expected: int) -> None:
        length = len(outlined(*self.loop.body))
        if environment.unrolled[0] + expected * length > MOST_UNROLLED:
            cause = (
                "the shapes or the types of this loop change from step to step, "
                f"so each is planned on its own, and that comes to more than {MOST_UNROLLED:,} statements"
            )
            advice = "Keep the shapes fixed, and mask what a step does not use: where(j < t, …, 0)."
            raise LimitError(cause, self.loop.location, advice)
        environment.unrolled[0] += length

    def _longest_run(self, environment: Environment, run: _Steps, most: int, period: int) -> int:
        """Bind up to `most` passes, of `period` steps each, that can share a body. Returns how many."""

        def works(count: int, keeps: bool) -> bool:
            trial, counted = environment if keeps else environment.branch(), environment.unrolled[0]
            with suppress(TensorCalcError, Varies):
                if self._recur(trial, replace(run, count=build.integer(count)), period):
                    environment.unrolled[0] = environment.unrolled[0] if keeps else counted
                    return True
            environment.unrolled[0] = counted
            return False

        if most < 2 or works(most, keeps=True):
            return most if most >= 2 else 0
        if environment.symbolic or most == 2 or not works(2, keeps=False):
            return 0
        good, bad = 2, int(most)
        while bad - good > 1:
            # A run mostly ends near one end of the loop or the other.
            middle = bad - 1 if bad == most else min((good + bad) // 2, 8 * good)
            good, bad = (middle, bad) if works(middle, keeps=False) else (good, middle)
        return good if works(good, keeps=True) else 0

    def _single(self, environment: Environment, value: Expression) -> None:
        try:
            if self.outline.breaks:
                self._recur(environment, _Steps(value, ZERO, ONE), must=True)
            else:
                self._step(environment, value, self.loop.body)
        except TensorCalcError as error:
            if not depends_on_steps(value):
                shown = present(whole(value)) if isinstance(value, Constant) else format_expression(value)
                add_context(error, f"That is at the step {self.loop.variable} = {shown}.")
            raise

    def _step(
        self, environment: Environment, value: Expression, statements: Sequence[SourceStatement]
    ) -> None:
        environment.variables[self.loop.variable] = _counter(self.loop.variable, value)
        for place, statement in enumerate(statements):
            if not isinstance(statement, Break):
                self.bind(environment, statement)
                continue
            if environment.symbolic:
                advice = "Use contract_grad, which follows the steps that ran."
                raise InputError(
                    "derive cannot write the gradient of a loop with `break`", statement.location, advice
                )
            self.bind(environment, replace(statement.outlines[0], target=self.stopped))
            stopped = environment.variables[self.stopped]
            if stopped.tensor.dtype != BOOLEAN:
                cause = f"the condition must be a boolean, but it is {stopped.tensor.dtype}"
                raise InputError(cause, statement.location, "Write a comparison, such as `if x != 0: break`.")
            environment.variables[self.stopped] = Variable(stopped.tensor)
            if rest := tuple(statements[place + 1 :]):
                # What follows is a loop of its own, of one step or of none.
                remainder = replace(self, loop=replace(self.loop, body=rest), outline=outline_of(rest))
                remainder._recur(environment, _Steps(value, ZERO, ONE), must=True, may_stop=True)
            return

    def _recur(
        self,
        environment: Environment,
        steps: _Steps,
        period: int = 1,
        must: bool = False,
        may_stop: bool = False,
    ) -> bool:
        """Bind the steps as one recurrence, unless a type changes. Nothing is added if that fails.

        A step that `must` be one is promoted to the types that it leaves, as it may not run.
        """
        outline, levels, symbolic = self.outline, environment.levels, environment.symbolic
        is_moving = depends_on_steps(steps.count)
        is_stoppable = self.stopped in environment.variables
        # A later run of steps is skipped if an earlier one broke off.
        may_stop |= is_stoppable and not environment.variables[self.stopped].is_uniform
        surely_runs = not may_stop and (symbolic or not is_moving or bounds(steps.count, levels)[0] > 0)
        may_be_empty = not surely_runs or (symbolic and not isinstance(steps.count, Constant))
        names = [*[self.stopped] * is_stoppable, *outline.assigned]
        outer = environment.branch()
        for _ in range(_MOST_ATTEMPTS):
            inner = outer.branch()
            step = _new_step(inner, self.loop.variable, steps.count)
            entering = {
                name: outer.variables[name]
                for name in names
                if name in outer.variables and (name in outline.live or name == self.stopped or may_be_empty)
            }
            before = {name: carry(inner, name, variable, outline) for name, variable in entering.items()}
            for name, rise in rising_by(outer, self.loop, outline).items():
                moved = build.multiply(rise, period, step)
                inner.known[before[name].tensor] = tidy(build.add(outer.known[entering[name].tensor], moved))
            for offset in range(period):
                self._step(
                    inner, steps.at(tidy(build.add(build.multiply(period, step), offset))), self.loop.body
                )
            outgrowing = outgrowing_integers(outer, inner, entering, before)
            if not is_stoppable:
                # Steps that are written out keep a known integer exact for as long as it fits.
                if any([entering[name].tensor in outer.known for name in outgrowing]):
                    return False
                outgrowing += outgrowing_sums(outer, inner, entering, before)
            if outgrowing and (floats := self._as_floats(outer, steps, outgrowing)):
                outer.variables.update(floats)
                continue
            if symbolic:
                # Lengths that have to agree in a second step are those that stay as they are.
                again = inner.branch()
                if any(
                    [inner.variables[name].tensor.shape != each.tensor.shape for name, each in before.items()]
                ):
                    self._step(again, steps.at(step), self.loop.body)
                inner.equal += again.equal
            changes = adapted(
                outer, inner, entering, outline, must or symbolic, self.loop.location if must else None
            )
            if changes is None:
                return False
            if not changes:
                break
            outer.variables.update(changes)
        else:
            return False
        environment.block.reserve(inner.block)
        environment.block.statements += outer.block.statements
        environment.equal += inner.equal
        environment.assumed += inner.assumed
        self._close(environment, outer, inner, step, steps, period, entering, before, surely_runs)
        return True

    def _as_floats(self, outer: Environment, steps: _Steps, names: Sequence[str]) -> dict[str, Variable]:
        """These are floats from the start, unless they serve as positions."""
        floats = {name: converted(outer, outer.variables[name], REAL, True) for name in names}
        trial = outer.branch()
        trial.variables.update(floats)
        step = _new_step(trial, self.loop.variable, steps.count)
        for name in {*self.outline.live, self.stopped}.intersection(trial.variables):
            carry(trial, name, trial.variables[name], self.outline)
        with suppress(TensorCalcError):
            self._step(trial, steps.at(step), self.loop.body)
            return floats
        return {}

    def _close(
        self,
        environment: Environment,
        outer: Environment,
        inner: Environment,
        step: Load,
        steps: _Steps,
        period: int,
        entering: dict[str, Variable],
        before: dict[str, Variable],
        surely_runs: bool,
    ) -> None:
        block, variables, body = environment.block, environment.variables, environment.block.within()
        body.statements = inner.block.statements
        names = [
            name
            for name in (self.stopped, *self.outline.assigned)
            if name in entering or (surely_runs and name in inner.variables)
        ]
        carries = []
        for name in names:
            after = inner.variables[name].tensor
            if name not in entering:
                # No step reads it, so any value will do to begin with.
                initial = block.full(name, after.shape, 0, after.dtype)
                carries.append(Carry(initial, body.tensor(name, after.shape, after.dtype), after))
                continue
            own = before[name].tensor
            if after.shape != own.shape:
                body.statements.append(copy_to(copy := body.tensor(name, own.shape, own.dtype), after))
                after = copy
            carries.append(Carry(entering[name].tensor, own, after))
        is_stoppable = self.stopped in names
        if is_limited := is_stoppable or depends_on_steps(steps.count):
            count = (
                build.where(Load(entering[self.stopped].tensor), ZERO, steps.count)
                if is_stoppable
                else steps.count
            )
            limit = following = body.tensor("steps", (), INTEGER)
            if self.outline.breaks:
                lowered = build.where(
                    Load(inner.variables[self.stopped].tensor), build.add(step, 1), Load(limit)
                )
                following = body.define("steps", (), lowered)
            carries.insert(0, Carry(block.define("steps", (), count), limit, following))
        is_plain = isinstance(steps.first, Constant) and isinstance(steps.stride, Constant) and period == 1
        origin = Origin(
            self.loop.location,
            self.loop.variable,
            whole(steps.first) if is_plain else None,
            whole(steps.stride) if is_plain else 1,
        )
        stepping = Stepping(
            highest(steps.count, environment.levels, environment.symbolic), origin, is_limited=is_limited
        )
        results = close(Open(stepping, step.tensor, carries, body.statements), block)
        for name, result in zip(names, results[is_limited:], strict=True):
            last = inner.variables[name]
            variables[name] = Variable(result, last.weak, last.callers)
            if inner.updates.get(name) is not environment.updates.get(name):
                environment.updates[name] = result
            if surely_runs and not is_stoppable and (known := inner.known.get(last.tensor)):
                if name in entering and environment.symbolic:
                    known = _after(steps.count, step, known, outer.known.get(entering[name].tensor))
                else:
                    known = at_step(known, step, build.subtract(steps.count, 1))
                environment.known.update({result: known} if known else {})
        for name in self.outline.assigned:
            if name not in names:
                variables.pop(name, None)
                why = "may stop before it does" if is_stoppable else "may take no step"
                environment.missing[name] = inner.missing.get(
                    name, f"only the loop over {self.loop.variable} assigns it, and that {why}"
                )
