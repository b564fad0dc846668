"""Which names a loop carries from step to step, and how their types settle."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tensorcalc.binding.environment import Environment, Variable, plain_name
from tensorcalc.binding.promotion import Typed, common_type, extremes
from tensorcalc.binding.steps import Addend, Level, add_up_beyond_integers, unclamped
from tensorcalc.binding.tables import grown, is_within
from tensorcalc.binding.values import Typer
from tensorcalc.errors import Location, ShapeError, TensorCalcError
from tensorcalc.language import build
from tensorcalc.language.expressions import (
    INTEGER,
    Constant,
    DType,
    Expression,
    Index,
    Load,
    Size,
)
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.positions import STEP, is_step, linear, whole
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import axis_indices, is_ellipsis_extent
from tensorcalc.language.statements import Routine, Statement, all_statements, scans_by_call
from tensorcalc.language.syntax import (
    Assignment,
    Break,
    For,
    SourceStatement,
    ZerosLike,
    names_read,
    outlined,
    target_names,
)
from tensorcalc.language.traversal import loads, walk


@dataclass(frozen=True, slots=True)
class Outline:
    """What the text of a body shows."""

    assigned: tuple[str, ...]
    #: Those of them whose value from before the step may still be seen.
    live: tuple[str, ...]
    #: Those of the live ones that keep every step.
    tables: tuple[str, ...]
    #: Those of the live ones that `=` assigns.
    overwritten: tuple[str, ...]
    #: Those that `:=` makes anew.
    replaced: frozenset[str]
    breaks: bool


def outline_of(body: Sequence[SourceStatement]) -> Outline:
    live: set[str] = set()
    replaced: set[str] = set()
    is_reached = True
    for statement in body:
        is_reached &= not isinstance(statement, Break)
        outlines = outlined(statement)
        # An inner loop may take no step, and an update leaves entries as they were.
        is_certain = is_reached and not isinstance(statement, For)
        new = {each.target for each in outlines if is_certain and _replaces(each)}
        seen = {name for each in outlines for name in (*names_read(each), *{each.target} - new)}
        live |= seen - replaced
        replaced |= new
    assigned = tuple(dict.fromkeys(target_names(*body)))
    assignments = [each for each in outlined(*body) if isinstance(each, Assignment)]
    tables = {each.target for each in assignments if each.keeps}
    overwritten = {each.target for each in assignments if each.operator == "="}
    return Outline(
        assigned,
        tuple([name for name in assigned if name in live]),
        tuple([name for name in assigned if name in live and name in tables]),
        tuple([name for name in assigned if name in live and name in overwritten]),
        frozenset([each.target for each in outlined(*body) if _replaces(each)]),
        not is_reached,
    )


def _replaces(statement: Assignment | ZerosLike) -> bool:
    return not isinstance(statement, Assignment) or (statement.operator == ":=" and not statement.keeps)


def carry(inner: Environment, name: str, variable: Variable, outline: Outline) -> Variable:
    """Give the name, within a body, the value that the step before left."""
    old = variable.tensor
    own = inner.block.tensor(plain_name(name), old.shape, old.dtype)
    # `zeros` that are only updated take their type from the first update. The body is then bound again.
    is_blank = variable.is_uniform and variable.weak and bool(old.shape) and name not in outline.replaced
    inner.variables[name] = Variable(own, variable.weak, variable.callers, is_uniform=is_blank)
    return inner.variables[name]


def rising_by(environment: Environment, loop: For, outline: Outline) -> dict[str, Expression]:
    """The counters, as in `k := k + 2`, whose values are known before the run; and what a step adds."""
    rises, assignments = dict[str, Expression](), target_names(*loop.body)
    steady = environment.variables.keys() - {loop.variable, *assignments}
    for statement in [each for each in loop.body if isinstance(each, Assignment)]:
        name, variable = statement.target, environment.variables.get(statement.target)
        if statement.axes or statement.reduced or statement.finaliser or statement.operator in ("*=", "^="):
            continue
        if not (variable and variable.tensor in environment.known and variable.tensor.dtype == INTEGER):
            continue
        if (
            name not in outline.live
            or assignments.count(name) > 1
            or set(names_read(statement)) - {name} - steady
        ):
            continue
        probe = environment.branch()
        probe.known[variable.tensor] = old = Load(variable.tensor)
        with suppress(TensorCalcError):
            if not statement.body.free and (value := Typer(probe, statement).static(statement.body)):
                new = {"+=": build.add(old, value), "-=": build.subtract(old, value)}.get(
                    statement.operator, value
                )
                if new is not old and linear(new).terms == {old: 1}:
                    rises[name] = build.integer(linear(new).offset)
    return rises


def _running_integers(
    outer: Environment, inner: Environment, entering: Mapping[str, Variable], before: Mapping[str, Variable]
) -> dict[str, Sequence[Statement]]:
    """The Python integers that only the loop's run will tell, each with the statements that lead to it."""
    body = tuple(inner.block.statements)
    return {
        name: without_dead_statements(Routine((), body, (after.tensor,))).statements
        for name, variable in ({} if outer.symbolic else entering).items()
        # One that an outer loop carries is that loop's to watch.
        if variable.tensor in outer.known or not outer.levels
        if variable.weak and before[name].tensor not in inner.known
        if (after := inner.variables[name]).weak
        and after.tensor.dtype == INTEGER
        and after.tensor not in inner.known
    }


def _varying(node: Expression, inner: Environment) -> int:
    """How many integers go into it that are not known before the run."""
    own = isinstance(node, Load) and node.tensor not in inner.known and node.tensor.name[0] != STEP
    counts = [_varying(child, inner) for child in node.children if child.dtype == INTEGER]
    return own + (max(counts, default=0) if build.is_call(node, "where", "min", "max") else sum(counts))


def outgrowing_integers(
    outer: Environment, inner: Environment, entering: Mapping[str, Variable], before: Mapping[str, Variable]
) -> list[str]:
    """The Python integers that may double at each step. Written out, they become floats where int64 wraps."""

    def may_double(needed: Sequence[Statement]) -> bool:
        return any(
            _varying(node, inner) > (0 if build.is_call(node, "multiply", "power", "abs2") else 1)
            for statement in all_statements(needed)
            if not _is_safely_modular(statement.body, inner)
            for node in statement.nodes
            if loads(node) and node.dtype == INTEGER
        )

    return [
        name for name, own in _running_integers(outer, inner, entering, before).items() if may_double(own)
    ]


def outgrowing_sums(
    outer: Environment, inner: Environment, entering: Mapping[str, Variable], before: Mapping[str, Variable]
) -> list[str]:
    """The Python integers to which the steps only add, and so much that the total leaves 64 bits."""

    def terms(statements: Sequence[Statement], levels: Sequence[Level]) -> Iterator[Addend]:
        for first, *_ in scans_by_call(statements).values():
            body, length = first.recurrence.body, first.recurrence.stepping.length
            yield from terms(body.statements, [*levels, Level(Load(body.inputs[0]), length)])
        for node in [node for each in statements for node in each.nodes if _varying(node, inner)]:
            added = [each for each in node.children if not _varying(each, inner)]
            yield from [Addend(inner.with_known_scalars(each), levels) for each in added]

    def outgrows(name: str, needed: Sequence[Statement]) -> bool:
        nodes = [node for each in all_statements(needed) for node in each.nodes if _varying(node, inner)]
        is_sum = all([isinstance(node, Load) or build.is_call(node, "add") for node in nodes])
        if not (is_sum and any([before[name].tensor in each.reads for each in needed])):
            return False
        start = Addend(outer.known.get(entering[name].tensor, build.ZERO), outer.levels)
        return add_up_beyond_integers([start, *terms(needed, inner.levels)], len(outer.levels))

    return [
        name for name, own in _running_integers(outer, inner, entering, before).items() if outgrows(name, own)
    ]


def _is_safely_modular(formula: Expression, environment: Environment) -> bool:
    """Whether it is a remainder of something that fits in 64 bits, if what varies is below the modulus."""
    if not build.is_call(formula, "remainder"):
        return False
    dividend, modulus = map(environment.with_known_scalars, formula.arguments)
    if not isinstance(modulus, Constant):
        # As in Euclid's algorithm, which only ever shrinks its numbers.
        return isinstance(dividend, Load)
    below = Index("#residue", build.integer(abs(int(whole(modulus)))))
    ends = extremes(rewrite(dividend, lambda node: below if isinstance(node, Load) else None))
    return ends is not None and max(map(abs, ends)) < 2**63 - 1


def have_one_type(one: Variable, two: Variable, environment: Environment) -> bool:
    is_alike = (one.tensor.dtype, one.weak) == (two.tensor.dtype, two.weak)
    return is_alike and _have_one_shape(one.tensor.shape, two.tensor.shape, environment)


def _have_one_shape(one: Sequence[Expression], two: Sequence[Expression], environment: Environment) -> bool:
    def agree(first: Expression, second: Expression) -> bool:
        if isinstance(first, Constant) and isinstance(second, Constant):
            return whole(first) == whole(second)
        if unclamped(first) is unclamped(second):
            return True
        found, count = {first}, 0
        while count < len(found):
            count = len(found)
            found.update(
                [length for pair in environment.equal if not found.isdisjoint(pair) for length in pair]
            )
        return second in found

    return len(one) == len(two) and all(map(agree, one, two))


def _may_agree(one: Expression, two: Expression) -> bool:
    """Whether two unknown lengths are of the kind that stay as they are, unlike a product or a sum."""
    is_plain = all(
        [
            isinstance(each, Size | Constant | Load) or build.is_call(each, "max", "min")
            for each in walk(one, two)
        ]
    )
    are_numbers = isinstance(one, Constant) and isinstance(two, Constant)
    return one is two or (
        is_plain
        and not are_numbers
        and not any([is_step(each) or is_ellipsis_extent(each) for each in walk(one, two)])
    )


def adapted(
    outer: Environment,
    inner: Environment,
    entering: dict[str, Variable],
    outline: Outline,
    promotes: bool,
    stopping: Location | None,
) -> dict[str, Variable] | None:
    """New values before the loop, with which a step would leave the types as it finds them.

    None if no such values mean the same. With `promotes`, any value may take a wider type. `stopping` is
    where a loop is written that may break off, and so cannot change a shape.
    """
    changes, block = {}, outer.block
    for name in outline.assigned:
        old, new = entering.get(name), inner.variables.get(name)
        if new is None or (old is None and name not in outline.tables):
            # An update may have made the name, and would then find it at the next step.
            if old or (new and name in outline.overwritten and not stopping):
                return None
            continue
        shape, dtype = new.tensor.shape, new.tensor.dtype
        if old is None:
            changes[name] = Variable(block.full(name, shape, 0, dtype), new.weak, is_uniform=True)
            continue
        if old.callers and not new.callers:
            if inner.updates.get(name) is not outer.updates.get(name) and not promotes:
                return None
            old = changes[name] = replace(old, callers=False)
        if _have_one_shape(old.tensor.shape, shape, inner):
            inner.equal += [
                pair for pair in zip(old.tensor.shape, shape, strict=True) if pair[0] is not pair[1]
            ]
        elif name in outline.tables and is_within(old.tensor.shape, shape):
            old = changes[name] = grown(block, old, shape)
        elif (
            outer.symbolic
            and len(shape) == len(old.tensor.shape)
            and all(map(_may_agree, old.tensor.shape, shape))
        ):
            pairs = zip(old.tensor.shape, shape, strict=True)
            inner.assumed += [pair for pair in pairs if not _have_one_shape(pair[:1], pair[1:], inner)]
        elif outer.symbolic and name not in outline.live:
            # Only a loop of no steps would show the old value.
            del inner.variables[name], entering[name]
            inner.missing[name] = "derive cannot write a loop that changes its shape, and may take no step"
            continue
        elif stopping:
            cause = f"this loop changes the shape of {name}, but no shape may depend on where a loop stops"
            raise ShapeError(
                cause, stopping, "Take the steps that change it in a loop of their own, with no `break`."
            )
        else:
            return None
        if (old.tensor.dtype, old.weak) == (dtype, new.weak):
            continue
        is_harmless = (dtype.kind in "fc" or dtype == INTEGER) and (
            old.weak or np.can_cast(old.tensor.dtype, dtype)
        )
        is_blank = old.is_uniform and old.weak and bool(old.tensor.shape)
        if old.is_uniform and is_harmless and (is_blank or np.can_cast(old.tensor.dtype, dtype, "same_kind")):
            changes[name] = converted(outer, old, dtype, new.weak)
        elif promotes:
            both = [Typed(Load(each.tensor), each.tensor.dtype, each.weak) for each in (old, new)]
            wider = common_type(both, counting=False)
            if wider != (old.tensor.dtype, old.weak):
                changes[name] = converted(outer, old, *wider)
            else:
                inner.variables[name] = converted(inner, new, *wider)
        else:
            return None
    return changes


def converted(environment: Environment, variable: Variable, dtype: DType, weak: bool) -> Variable:
    old, entry = variable.tensor, axis_indices(variable.tensor.shape)
    tensor = environment.block.define(old.name, entry, value := build.cast(Load(old, entry), dtype))
    if not entry:
        environment.remember(tensor, value)
    return replace(variable, tensor=tensor, weak=weak)
