"""Binds `sort`, `argsort` and `concat`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorcalc.binding.assignments import bind_assignment
from tensorcalc.binding.decompositions import kept_count, spread
from tensorcalc.binding.environment import Environment, Variable
from tensorcalc.binding.promotion import Typed, common_type, working_type
from tensorcalc.binding.ranges import Range
from tensorcalc.binding.values import Typer
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import BOOLEAN, INTEGER, Constant, Expression, Index, Load
from tensorcalc.language.positions import tidy
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.syntax import Assignment, Axis, Rearrangement

#: For each written index the bound ones: one, or any number for `...`.
_Bound = Mapping[Index, tuple[Index, ...]]


def bind_rearrangement(environment: Environment, written: Rearrangement) -> dict[str, Range]:
    """Add the statements for `written` to the environment. Returns the ranges of its indices."""
    bound = (_concat if written.function == "concat" else _sort)(environment, written)
    return {index.name: Range(build.ZERO, index.extent) for each in bound.values() for index in each}


def _argument(environment: Environment, written: Rearrangement, value: Expression) -> tuple[Typed, _Bound]:
    """The value as a tensor that has an axis for each of its indices."""
    name = value.tensor.name if isinstance(value, Load) else "t"
    scratch = replace(environment, variables=dict(environment.variables))
    axes = tuple(map(Axis, value.free))
    own = Assignment(name, axes, ":=", value, location=written.location, locations=written.locations)
    try:
        bind_assignment(scratch, own)
    except ShapeError as error:
        # What it offers would replace the statement with its argument.
        if f"\n    {name}[" not in str(error).rpartition("^\n")[2]:
            raise
        advice = f"Compute the argument of {written.function} in a statement of its own."
        raise ShapeError(str(error).partition("\n")[0], written.location, advice) from None
    variable = scratch.variables[name]
    names = Block([index.name for each in (*written.targets, *written.arguments) for index in each.free])
    bound = {
        index: tuple(
            [
                each
                if each.is_ellipsis
                else Index(names.name("b") if index.is_ellipsis else index.name, each.extent)
                for each in own
            ]
        )
        for index, own in spread(value.free, axis_indices(variable.tensor.shape)).items()
    }
    entry = tuple([each for own in bound.values() for each in own])
    return Typed(Load(variable.tensor, entry), variable.tensor.dtype, variable.weak), bound


def _entry(indices: Sequence[Index], bound: _Bound) -> tuple[Index, ...]:
    return tuple([each for index in indices for each in bound[index]])


def _sort(environment: Environment, written: Rearrangement) -> _Bound:
    block, (value,) = environment.block, written.arguments
    shared = set(written.targets[0].free) - {written.new}
    keys, bound = _argument(environment, written, value)
    if keys.dtype.kind == "c" and not environment.symbolic:
        cause = f"{written.function} is not defined for complex numbers, but got {keys.dtype}"
        raise InputError(cause, written.location, "Apply real, imag or abs first.")
    (old,) = _entry([index for index in value.free if index not in shared], bound)
    new = Index(written.new.name, kept_count(environment, written, old.extent))
    dtype = INTEGER if keys.dtype == BOOLEAN else build.real_type(working_type(keys.dtype))
    values, order = block.sorted(build.cast(keys.value, dtype), old, new, written.selection == "highest")
    own = build.cast(values, build.real_type(keys.dtype))
    bound = {**bound, written.new: (new,)}
    for target, result in zip(
        written.targets, [order] if written.function == "argsort" else [own, order], strict=False
    ):
        name = target.tensor.name
        environment.variables[name] = Variable(block.define(name, _entry(target.free, bound), result))
    return bound


def _concat(environment: Environment, written: Rearrangement) -> _Bound:
    """An argument is repeated along an index that it lacks. One with no index of its own is 1 long."""
    (target,), block = written.targets, environment.block
    pieces = [_argument(environment, written, value) for value in written.arguments]
    bound: dict[Index, tuple[Index, ...]] = {}
    for index in target.free:
        for number, (_, own) in enumerate(pieces if index is not written.new else ()):
            if index in own:
                _agree(environment, written, number, index, bound.setdefault(index, own[index]), own[index])
    dtype, _ = common_type([typed for typed, _ in pieces], counting=False)
    along = [_entry([index for index in own if index not in bound], own) for _, own in pieces]
    lengths = [own[0].extent if own else build.ONE for own in along]
    new = Index(written.new.name, tidy(build.add(build.ZERO, *lengths)))
    entry = _entry(target.free, joined := {**bound, written.new: (new,)})
    total = block.full(target.tensor.name, [index.extent for index in entry], 0, dtype)
    for number, ((typed, own), joining) in enumerate(zip(pieces, along, strict=True)):
        assert isinstance(typed.value, Load)
        piece = build.cast(Load(typed.value.tensor, _entry(list(own), {**own, **bound})), dtype)
        if (
            typed.weak
            and dtype.kind in "iu"
            and dtype != INTEGER
            and isinstance(written.arguments[number], Constant | Load)
            and not own
        ):
            typer = Typer(environment, written.outlines[0])
            piece = typer.convert(typer.value(written.arguments[number]), dtype)
        elif typed.weak and dtype.kind in "iu" and dtype != INTEGER:
            advice = "Convert the arrays to a wider type first."
            raise InputError(
                f"concat cannot join a formula of plain integers to arrays of {dtype}",
                written.location,
                advice,
            )
        position = tidy(build.add(build.ZERO, *joining, *lengths[:number]))
        subscripts = [position if each is new else each for each in entry]
        indices = [*[each for each in entry if each is not new], *joining]
        total = block.scatter(target.tensor.name, total, subscripts, indices, piece, "set")
    environment.variables[target.tensor.name] = Variable(total)
    return joined


def _agree(
    environment: Environment,
    written: Rearrangement,
    number: int,
    index: Index,
    first: Sequence[Index],
    other: Sequence[Index],
) -> None:
    shapes = [[each.extent for each in own] for own in (first, other)]
    numbers = [[each.value for each in shape if isinstance(each, Constant)] for shape in shapes]
    if numbers[0] != numbers[1] and (not environment.symbolic or all(numbers)):
        one, two = (" × ".join(map(str, each)) or "no axis" for each in numbers)
        cause = f"index {index.name} has two lengths: {one} at first, but {two} in argument {number + 1}"
        raise ShapeError(cause, written.location)
    environment.equal += [(one, two) for one, two in zip(*shapes, strict=False) if one is not two]
