"""Turns one written statement into definitions and scatters."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorcalc.binding.along import finite_or_zero
from tensorcalc.binding.dependent import bind_dependent
from tensorcalc.binding.environment import Environment, Variable, plain_name
from tensorcalc.binding.overflow import check_reach
from tensorcalc.binding.promotion import Typed, common_type
from tensorcalc.binding.ranges import Range
from tensorcalc.binding.scopes import written_name
from tensorcalc.binding.shapes import settle
from tensorcalc.binding.tables import make_room
from tensorcalc.binding.values import Typer
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.language import build
from tensorcalc.language.along import RUNNING, as_along
from tensorcalc.language.blocks import Block, embed_diagonals
from tensorcalc.language.expressions import (
    INTEGER,
    Constant,
    DType,
    Expression,
    Index,
    Load,
    Reduce,
    Tensor,
    free_indices,
)
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.rewriting import fresh_index
from tensorcalc.language.shapes import axis_indices, covers
from tensorcalc.language.syntax import Assignment, Axis
from tensorcalc.language.traversal import loads

_WIDENING = ("sum", "prod", "mean", "logsumexp")


@dataclass(frozen=True, slots=True)
class _Target:
    name: str
    shape: tuple[Expression, ...]
    subscripts: tuple[Expression, ...]
    indices: tuple[Index, ...]

    @property
    def is_covered(self) -> bool:
        return covers(Tensor(self.name, self.shape), self.subscripts)


def bind_assignment(environment: Environment, written: Assignment) -> dict[str, Range]:
    """Add the statements for `written` to the environment. Returns the ranges of its indices."""
    if written.keeps:
        make_room(environment, written)
        axes = tuple([axis if axis.from_first else Axis(axis.subscript) for axis in written.axes])
        written = replace(written, operator="=", axes=axes)
    old = environment.variables.get(written.target) if written.operator != ":=" else None
    check_reach(environment, written, {})
    settled = settle(environment, written, updating=old is not None)
    statement = settled.statement
    check_reach(environment, statement, settled.ranges)
    indices = _bound_indices(settled.ranges)
    # `s := (x[i] - y[i])^2` widens uint8, so its derivative `2*ds*(x[i] - y[i])` must not wrap either.
    exact = environment.real or environment.is_gradient
    exact = exact and any(each.tensor.dtype.kind in "fc" for each in _read(environment, statement))
    # All statements of a gradient promote alike, or a maximum would not equal the term that it came from.
    widens = not exact if environment.is_gradient else _widens(statement)
    typer = Typer(environment, statement, widens, exact, indices=indices)
    dependent = [clause for clause in statement.clauses if clause.needs]
    ranges = {**settled.ranges, **bind_dependent(typer, dependent, settled.axes)}
    subscripts = tuple(
        indices[axis.subscript.free[0]][0] if axis.from_first else typer.subscript(axis.subscript, length)
        for axis, length in zip(statement.axes, settled.shape, strict=True)
    )
    spanning = tuple([indices[index][0] for index in free_indices(statement.subscripts)])
    target = _Target(plain_name(statement.target), settled.shape, subscripts, spanning)
    if old is None:
        variable = _create(typer, target)
    else:
        old = _taking_integers(typer, old)
        tensor = _update(typer, target, old)
        weak = old.weak and _reads_only_weak(typer) and _right_side(typer).weak
        variable = Variable(tensor, weak, old.callers)
        if old.callers:
            environment.updates[statement.target] = variable.tensor
    environment.variables[statement.target] = variable
    return {indices[index][0].name: span for index, span in ranges.items()}


def _taking_integers(typer: Typer, old: Variable) -> Variable:
    """`zeros` are weak floats, but become int64 if their first values come from arrays of integers."""
    if not (old.weak and old.is_uniform and old.tensor.shape and not typer.environment.symbolic):
        return old
    value = typer.value(typer.statement.body) if typer.statement.scattered else _right_side(typer)
    if value.weak or value.dtype.kind not in "iu" or not np.can_cast(value.dtype, INTEGER):
        return old
    return Variable(typer.environment.block.full(old.tensor.name, old.tensor.shape, 0, INTEGER))


def _bound_indices(ranges: Mapping[Index, Range]) -> dict[Index, tuple[Index, Expression]]:
    """Local indices get their written names back, with a prime where they would hide an outer one."""
    names = {written_name(index) for index in ranges}
    prefix = "e"
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    bound: dict[Index, tuple[Index, Expression]] = {}
    outer = {index.name for index in ranges if "#" not in index.name}
    for index, span in ranges.items():
        made = Index(written_name(index).replace("…", prefix), span.extent)
        if "#" in index.name and written_name(index) in outer:
            made = fresh_index(made, [made, *[Index(name) for name in names]])
        bound[index] = (made, span.start)
    return bound


def _widens(statement: Assignment) -> bool:
    if statement.reduction in _WIDENING and (statement.reduced or statement.scattered):
        return True
    pending = [statement.body, *([statement.finaliser] if statement.finaliser else [])]
    seen = set()
    while pending:
        node = pending.pop()
        if isinstance(node, Index) or (isinstance(node, Reduce) and node.reduction in _WIDENING):
            return True
        if along := as_along(node):
            if RUNNING.get(along.function) in _WIDENING:
                return True
            pending += along.values
        elif not isinstance(node, Load) and node not in seen:
            seen.add(node)
            pending += node.children
    return False


def _read(environment: Environment, statement: Assignment) -> list[Variable]:
    return [each for load in loads(statement.body) if (each := environment.variables.get(load.tensor.name))]


def _reads_only_weak(typer: Typer) -> bool:
    return all(each.weak for each in _read(typer.environment, typer.statement))


def _collides(typer: Typer, target: _Target) -> bool:
    """Whether two points may address one entry, as they also do when a scalar coefficient is 0."""
    collides = bool(typer.statement.scattered)
    if not collides and len(free_indices(target.subscripts)) < len(target.indices):
        cause = f"an index of {target.name} is multiplied by 0, so all of its points address one entry"
        raise ShapeError(cause, typer.statement.location, "Write a fixed position instead.")
    return collides


def _right_side(typer: Typer) -> Typed:
    """The reduced and finalised value at one point of the target."""
    statement = typer.statement
    value = typer.value(statement.body)
    if statement.reduced:
        value = typer.reduce(statement.reduction, statement.reduced, value)
    if statement.finaliser:
        typer.reduced_value = value
        value = typer.value(statement.finaliser)
    return value


def _create(typer: Typer, target: _Target) -> Variable:
    environment = typer.environment
    block = environment.block
    if _collides(typer, target):
        combined = _combined(typer, target)
        body = build.cast(combined.value, combined.dtype)
        return Variable(block.define(target.name, axis_indices(target.shape), body))
    value = _right_side(typer)
    body = build.cast(value.value, typer.computed_in(value.dtype) if environment.is_gradient else value.dtype)
    is_uniform = isinstance(body, Constant)
    if not target.is_covered:
        tensor = block.scatter(target.name, target.shape, target.subscripts, target.indices, body, "set")
        return Variable(tensor, is_uniform=is_uniform)
    tensor = block.define(target.name, *embed_diagonals(target.subscripts, body))
    if target.shape:
        return Variable(tensor, is_uniform=is_uniform)
    environment.remember(tensor, body)
    return Variable(tensor, value.weak and _reads_only_weak(typer), is_uniform=is_uniform)


def _combined(typer: Typer, target: _Target) -> Typed:
    """The right side with colliding points combined, at the `axis_indices` of the target."""
    block, statement = typer.environment.block, typer.statement
    reduction, terms = typer.reducible(statement.reduction, typer.value(statement.body))
    reduced = [typer.indices[index][0] for index in statement.reduced]
    entry = axis_indices(target.shape)
    dtype = terms.value.dtype

    def scatter(combine: str, body: Expression) -> Load:
        base: Tensor | Sequence[Expression] = target.shape
        indices = [*target.indices, *reduced]
        if combine == "sum":
            indices, body = list(target.indices), typer.reduced("sum", reduced, body)
        else:
            body = typer.masked(combine, reduced, body)
            base = block.define("t", entry, build.identity(combine, dtype))
        return Load(block.scatter(target.name, base, target.subscripts, indices, body, combine), entry)

    value: Expression
    if reduction == "mean":
        count = build.cast(build.call("max", scatter("sum", build.ONE), 1), dtype)
        value = build.call("divide", scatter("sum", terms.value), count)
    elif reduction == "logsumexp":
        peak = scatter("max", build.call("stop_gradient", terms.value))
        shift = block.define("t", entry, finite_or_zero(peak))
        total = scatter("sum", build.call("exp", build.subtract(terms.value, Load(shift, target.subscripts))))
        logarithm = build.where(build.call("equal", total, 0), -math.inf, build.call("log", total))
        value = build.add(logarithm, Load(shift, entry))
    else:
        value = scatter(reduction, terms.value)
    return replace(terms, value=value)


def _update(typer: Typer, target: _Target, old: Variable) -> Tensor:
    block, statement = typer.environment.block, typer.statement
    entry = axis_indices(target.shape)
    adds = statement.operator in ("+=", "-=") and statement.reduction == "sum"
    collides = _collides(typer, target)
    if (
        statement.operator == "^="
        and statement.reduction in ("max", "min")
        and (collides or statement.reduced)
    ):
        reduction, term = typer.reducible(statement.reduction, typer.value(statement.body))
        value, dtype = _updated_entry(typer, old, target.subscripts, term if collides else _right_side(typer))
        if reduction == statement.reduction:
            # The old entry and every term enter one contest, so that a tie is split evenly among them all.
            indices = (*target.indices, *[typer.indices[index][0] for index in statement.reduced])
            base, body = _as_type(block, old.tensor, target, value.dtype), typer.convert(term, value.dtype)
            body = typer.masked(reduction, indices, body)
            winners = block.scatter(target.name, base, target.subscripts, indices, body, reduction)
            return _as_type(block, winners, target, dtype)
    dense = target.is_covered and len(target.indices) == len(target.shape)
    if dense:
        value, dtype = _updated_entry(typer, old, target.subscripts, _right_side(typer))
        tensor = block.define(target.name, target.indices, build.cast(value, dtype))
        if not target.shape:
            typer.environment.remember(tensor, build.cast(value, dtype))
        return tensor
    if collides and not adds:
        combined = _combined(typer, target)
        value, dtype = _updated_entry(typer, old, entry, combined)
        hits = block.scatter(target.name, target.shape, target.subscripts, target.indices, build.ONE)
        addressed = build.call("greater", Load(hits, entry), 0)
        kept = build.cast(Load(old.tensor, entry), dtype)
        return block.define(target.name, entry, build.where(addressed, build.cast(value, dtype), kept))
    right = _right_side(typer)
    value, dtype = _updated_entry(typer, old, target.subscripts, right)
    if not adds:
        base = _as_type(block, old.tensor, target, dtype)
        return block.scatter(
            target.name, base, target.subscripts, target.indices, build.cast(value, dtype), "set"
        )
    # Many terms may meet in one entry, so they are added in the wider type and rounded once.
    terms = build.cast(right.value, value.dtype)
    terms = build.negative(terms) if statement.operator == "-=" else terms
    base = _as_type(block, old.tensor, target, value.dtype)
    total = block.scatter(target.name, base, target.subscripts, target.indices, terms)
    return _as_type(block, total, target, dtype)


def _as_type(block: Block, tensor: Tensor, target: _Target, dtype: DType) -> Tensor:
    if tensor.dtype == dtype and tensor.shape == target.shape:
        return tensor
    entry = axis_indices(target.shape)
    return block.define(target.name, entry, build.cast(Load(tensor, entry), dtype))


def _updated_entry(
    typer: Typer, old: Variable, subscripts: Sequence[Expression], right: Typed
) -> tuple[Expression, DType]:
    """The new value of an addressed entry, and the dtype of the updated array."""
    statement = typer.statement
    before = Typed(Load(old.tensor, tuple(subscripts)), old.tensor.dtype, old.weak)
    match statement.operator:
        case "=":
            dtype, weak = common_type([before, right], counting=False)
            after = Typed(typer.convert(right, dtype), dtype, weak)
        case "-=":
            dtype, weak = common_type([before, right], counting=True)
            after = Typed(build.subtract(typer.convert(before, dtype), typer.convert(right, dtype)), dtype)
        case "^=":
            after = typer.call(REDUCTIONS[statement.reduction].combine or "", before, right)
        case operator:
            after = typer.call("add" if operator == "+=" else "multiply", before, right)
    if not old.callers or old.weak or typer.environment.symbolic:
        return after.value, after.dtype
    _check_cast(typer, after, old.tensor.dtype)
    return after.value, old.tensor.dtype


def _check_cast(typer: Typer, value: Typed, dtype: DType) -> None:
    statement = typer.statement
    if np.can_cast(value.dtype, dtype, "same_kind"):
        return
    # Unsigned inputs are widened to int64 for a sum, which is no reason to refuse the result.
    unsigned = all(
        each.weak or each.tensor.dtype.kind in "ub" for each in _read(typer.environment, statement)
    )
    if not (dtype.kind == "u" and value.dtype.kind == "i" and unsigned and typer.widens):
        cause = f"{statement.target} holds {dtype}, so it cannot be updated with {value.dtype}"
        raise InputError(
            cause, statement.location, f"Pass an array of {value.dtype}, or make a new one with :=."
        )
