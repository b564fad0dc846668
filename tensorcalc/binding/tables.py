"""Makes room in a table: a target with a loop variable in its subscripts, which keeps every step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorcalc.binding.environment import Environment, Variable
from tensorcalc.binding.shapes import needed_shape
from tensorcalc.binding.steps import longer
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import BOOLEAN, Constant, Expression, Load
from tensorcalc.language.positions import whole
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.syntax import Assignment


def make_room(environment: Environment, written: Assignment) -> None:
    """Have the target exist, with all the entries that the statement addresses at the steps being bound."""
    name, old = written.target, environment.variables.get(written.target)
    shape = with_room(
        needed_shape(environment, written, old.tensor if old else None), environment.room.get(name, {})
    )
    if old is None:
        # Booleans give way to any type that is written into them.
        old = Variable(environment.block.full(name, shape, False, BOOLEAN), is_uniform=True)
    environment.variables[name] = replace(grown(environment.block, old, shape), callers=False)


def with_room(shape: Sequence[Expression], lengths: Mapping[int, Expression]) -> tuple[Expression, ...]:
    """`shape`, with no axis shorter than in `lengths`. A negative axis counts from the end."""
    needed = {axis % len(shape): n for axis, n in lengths.items() if -len(shape) <= axis < len(shape)}
    return tuple([longer(length, needed.get(axis, build.ZERO)) for axis, length in enumerate(shape)])


def grown(block: Block, variable: Variable, shape: Sequence[Expression]) -> Variable:
    """The variable in a shape that is no smaller, with zeros in the new entries."""
    old = variable.tensor
    if tuple(shape) == old.shape:
        return variable
    entry = axis_indices(old.shape)
    return replace(variable, tensor=block.scatter(old.name, shape, entry, entry, Load(old, entry), "set"))


def is_within(shape: Sequence[Expression], larger: Sequence[Expression]) -> bool:
    return len(shape) == len(larger) and all(
        whole(one) <= whole(two)
        if isinstance(one, Constant) and isinstance(two, Constant)
        else longer(two, one) is two
        for one, two in zip(shape, larger, strict=True)
    )
