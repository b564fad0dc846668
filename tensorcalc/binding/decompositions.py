"""Turns a decomposition of tensors into one of matrices, with statements that merge, choose and split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcalc.binding.assignments import bind_assignment
from tensorcalc.binding.environment import Environment, Variable
from tensorcalc.binding.matrices import common_matrix_type, length_of, merged, position_of
from tensorcalc.binding.overflow import check_reach
from tensorcalc.binding.promotion import working_type
from tensorcalc.binding.ranges import Range
from tensorcalc.binding.values import Typer
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Constant, Expression, Index, Load, Tensor
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS, MatrixFunction
from tensorcalc.language.positions import tidy, whole
from tensorcalc.language.shapes import axis_indices
from tensorcalc.language.syntax import Assignment, Axis, Decomposition, Rearrangement

_Indices = tuple[Index, ...]


def bind_decomposition(environment: Environment, written: Decomposition) -> dict[str, Range]:
    """Add the statements for `written` to the environment. Returns the ranges of its indices."""
    roles, block, row = written.roles, environment.block, MATRIX_FUNCTIONS[written.function]
    sides = [(roles.rows, roles.columns), (roles.rows, roles.further)]
    tensors = [
        _transposed(environment, written, load, (*roles.batch, *one, *two))
        for load, (one, two) in zip(written.arguments, sides, strict=False)
    ]
    rank = len(tensors[0].shape) - len(roles.rows) - len(roles.columns)
    batch = _batch_indices(tensors[0].shape[:rank], written)
    extents = dict(zip((*roles.rows, *roles.columns), tensors[0].shape[rank:], strict=True))
    if row.arity == 2:
        extents.update(zip(roles.further[::-1], tensors[1].shape[::-1], strict=False))
    rows, columns, further = (
        tuple([Index(index.name, extents[index]) for index in group if index in extents])
        for group in roles[1:]
    )
    _check_shapes(environment, written, tensors, rows, columns)
    dtype = common_matrix_type(written.function, [each.dtype for each in tensors], written.location)
    matrices = [
        merged(
            block, build.cast(Load(tensor, (*batch, *side[0], *side[1])), working_type(dtype)), batch, side
        )
        for tensor, side in zip(tensors, [(rows, columns), (rows, further)], strict=False)
    ]
    factors = block.factors(written.function, matrices, [target.tensor.name for target in written.targets])
    if row.has_new_axis:
        further, entries = _kept(environment, written, factors, batch, rows, columns)
    else:
        entries = _entries(row, factors, batch, position_of(rows), position_of(columns), position_of(further))
    bound: dict[Index, _Indices] = {Index(index.name): (index,) for index in (*rows, *columns, *further)}
    bound.update(spread(roles.batch, batch))
    for target, entry in zip(written.targets, entries, strict=True):
        indices = [index for subscript in target.free for index in bound[subscript]]
        own = dtype if entry.dtype.kind == dtype.kind else build.real_type(dtype)
        name = target.tensor.name
        environment.variables[name] = Variable(block.define(name, indices, build.cast(entry, own)))
    return {index.name: Range(build.ZERO, index.extent) for each in bound.values() for index in each}


def _transposed(environment: Environment, written: Decomposition, load: Load, order: _Indices) -> Tensor:
    """The argument with its axes in `order`, after the checks that any statement makes."""
    axes, name = tuple(map(Axis, order)), load.tensor.name
    scratch = replace(environment, variables={name: environment.variables[name]})
    bind_assignment(
        scratch, Assignment(name, axes, ":=", load, location=written.location, locations=written.locations)
    )
    return scratch.variables[name].tensor


def _batch_indices(shape: Sequence[Expression], written: Decomposition) -> _Indices:
    taken = Block([index.name for load in (*written.targets, *written.arguments) for index in load.free])
    return tuple(
        [
            index if index.is_ellipsis else Index(taken.name("b"), index.extent)
            for index in axis_indices(shape)
        ]
    )


def spread(written: _Indices, bound: _Indices) -> dict[Index, _Indices]:
    """The bound indices that each written one stands for: one, or for `...` all that are left."""
    spread, start = {}, 0
    for index in written:
        stop = start + (len(bound) - len(written) + 1 if index.is_ellipsis else 1)
        spread[index], start = bound[start:stop], stop
    return spread


def _check_shapes(
    environment: Environment,
    written: Decomposition,
    tensors: Sequence[Tensor],
    rows: _Indices,
    columns: _Indices,
) -> None:
    def agree(one: Expression, two: Expression, cause: str) -> None:
        if isinstance(one, Constant) and isinstance(two, Constant) and one.value != two.value:
            raise ShapeError(cause.format(whole(one), whole(two)), written.location)
        environment.equal.append((one, two))

    function, (first, *others) = written.function, [load.tensor.name for load in written.arguments]
    if MATRIX_FUNCTIONS[function].is_hermitian:
        for row, column in zip(rows, columns, strict=True):
            cause = (
                f"{function} pairs {row.name} with {column.name}, but in {first} they are {{}} and {{}} long"
            )
            agree(row.extent, column.extent, cause)
    elif MATRIX_FUNCTIONS[function].is_square:
        cause = f"{function} needs a square matrix, but {first} has {{}} rows and {{}} columns"
        agree(length_of(rows), length_of(columns), cause)
    if others and MATRIX_FUNCTIONS[function].is_internal:
        further = build.multiply(
            build.ONE, *tensors[1].shape[len(tensors[1].shape) - len(written.roles.further) :]
        )
        agree(
            length_of(rows),
            further,
            f"{function} needs two matrices of one size, not of {{}} and {{}} columns",
        )
    if others:
        one = tensors[0].shape[: len(tensors[0].shape) - len(columns)]
        two = tensors[1].shape[: len(tensors[1].shape) - len(written.roles.further)]
        if len(one) != len(two):
            raise ShapeError(
                f"`...` covers different numbers of axes of {first} and {others[0]}", written.location
            )
        for index, places in spread((*written.roles.batch, *written.roles.rows), axis_indices(one)).items():
            for place in map(axis_indices(one).index, places):
                cause = f"index {index.name} has two lengths: {first} has {{}}, but {others[0]} has {{}}"
                agree(one[place], two[place], cause)


def _entries(
    row: MatrixFunction, factors: Sequence[Tensor], batch: _Indices, *positions: Expression
) -> list[Expression]:
    """Each factor at these positions of the axes i, j and k."""
    at = dict(zip("ijk", positions, strict=True))
    return [
        Load(factor, (*batch, *[at[axis] for axis in axes]))
        for factor, axes in zip(factors, row.factors.values(), strict=True)
    ]


def kept_count(
    environment: Environment, written: Decomposition | Rearrangement, available: Expression
) -> Expression:
    if not written.count:
        return available
    check_reach(environment, written.outlines[0], {})
    count = Typer(environment, written.outlines[0]).bound(written.count)
    if isinstance(count, Constant) and whole(count) < 0:
        raise InputError(f"{written.selection}={count.value} is negative", written.location)
    return build.call("min", build.call("max", count, 0), available)


def _kept(
    environment: Environment,
    written: Decomposition,
    factors: Sequence[Tensor],
    batch: _Indices,
    rows: _Indices,
    columns: _Indices,
) -> tuple[_Indices, list[Expression]]:
    """The new index, and each factor's entry at it."""
    row = MATRIX_FUNCTIONS[written.function]
    available = factors[0].shape[-1]
    count = kept_count(environment, written, available)
    new = Index(written.roles.further[0].name, count)

    def at(position: Expression) -> list[Expression]:
        return _entries(row, factors, batch, position_of(rows), position_of(columns), position)

    from_the_end = tidy(build.add(new, build.subtract(available, count)))
    first, last = at(new), at(from_the_end)
    if not row.is_hermitian or written.selection == "lowest" or count is available:
        return (new,), first
    if written.selection == "highest":
        return (new,), last
    # Eigenvalues rise, so those of largest magnitude are some of the first, and then some of the last.
    is_low = build.call("less", build.add(first[0], last[0]), 0)
    position = build.where(is_low, new, from_the_end)
    return (new,), at(Load(environment.block.define("kept", (*batch, new), position), (*batch, new)))
