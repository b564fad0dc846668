"""Binds a statement of any kind."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from tensorcalc.binding.assignments import bind_assignment
from tensorcalc.binding.decompositions import bind_decomposition
from tensorcalc.binding.environment import Environment, Variable
from tensorcalc.binding.loops import bind_loop
from tensorcalc.binding.overflow import check_reach
from tensorcalc.binding.rearrangements import bind_rearrangement
from tensorcalc.binding.values import Typer
from tensorcalc.errors import InputError, Location, ShapeError, TensorCalcError, add_context
from tensorcalc.language.expressions import REAL, Constant
from tensorcalc.language.positions import whole
from tensorcalc.language.syntax import (
    Application,
    Assignment,
    Decomposition,
    For,
    Rearrangement,
    SourceStatement,
    Zeros,
    ZerosLike,
    names_read,
    outlined,
    target_names,
)


def bind_statement(environment: Environment, statement: SourceStatement) -> None:
    """Add the statements for a written one to the environment."""
    variables, block = environment.variables, environment.block
    if environment.missing:
        outlines = [statement.header] if isinstance(statement, For) else outlined(statement)
        read = [name for each in outlines for name in names_read(each)]
        check_assigned(environment, read, statement.location)
    if isinstance(statement, Assignment | Decomposition | Rearrangement):
        if isinstance(statement, Assignment):
            ranges = bind_assignment(environment, statement)
        elif isinstance(statement, Decomposition):
            ranges = bind_decomposition(environment, statement)
        else:
            ranges = bind_rearrangement(environment, statement)
        environment.ranges[id(statement)] = target_names(statement), ranges if target_names(statement) else {}
    elif isinstance(statement, ZerosLike):
        model = variables[statement.model].tensor
        variables[statement.target] = Variable(
            block.full(statement.target, model.shape, 0, model.dtype), is_uniform=True
        )
    elif isinstance(statement, Zeros):
        _bind_zeros(environment, statement)
    elif isinstance(statement, For):
        bind_loop(environment, statement, bind_statement)
    else:
        assert isinstance(statement, Application), "a break is bound with its loop"
        _bind_application(environment, statement)


def check_assigned(environment: Environment, names: Iterable[str], location: Location | None) -> None:
    for name in names:
        if name not in environment.variables and name in environment.missing:
            raise InputError(
                f"{name} has no value: {environment.missing[name]}",
                location,
                f"Assign {name} before the loop.",
            )


def _bind_zeros(environment: Environment, statement: Zeros) -> None:
    check_reach(environment, outline := statement.outlines[0], {})
    shape = [Typer(environment, outline).bound(length) for length in statement.lengths]
    for length in shape:
        if isinstance(length, Constant) and whole(length) < 0:
            raise ShapeError(f"{statement.target} would have the length {length.value}", statement.location)
    zeros = environment.block.full(statement.target, shape, 0, REAL)
    environment.variables[statement.target] = Variable(zeros, weak=True, is_uniform=True)


def _bind_application(environment: Environment, use: Application) -> None:
    for preparation in use.preparations:
        bind_statement(environment, preparation)
    definition = use.definition
    arguments = [replace(environment.variables[name], callers=False) for name in use.names]
    inner = replace(
        environment, variables=dict(zip(definition.parameters, arguments, strict=True)), missing={}, room={}
    )
    try:
        for statement in definition.body:
            bind_statement(inner, statement)
        check_assigned(inner, definition.results, None)
    except TensorCalcError as error:
        add_context(error, f"That is in `{definition.name}`, as it is used here:", use.location)
        raise
    environment.variables.update(
        zip(use.targets, map(inner.variables.__getitem__, definition.results), strict=True)
    )
