"""Binds a written program to the types of its inputs, or to unknown shapes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from tensorcalc.binding.environment import ANY, Environment, InputType, Variable
from tensorcalc.binding.ranges import Range
from tensorcalc.binding.statements import bind_statement, check_assigned
from tensorcalc.binding.usage import Usage
from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import (
    BOOLEAN,
    COMPLEX,
    ELLIPSIS,
    INTEGER,
    REAL,
    Constant,
    Expression,
    Index,
    Load,
    Size,
    Tensor,
)
from tensorcalc.language.positions import whole
from tensorcalc.language.shapes import unknown_shape
from tensorcalc.language.sizes import solved, substituted, symbol
from tensorcalc.language.statements import Routine
from tensorcalc.language.syntax import (
    Assignment,
    Source,
    SourceStatement,
    outlined,
    target_names,
)
from tensorcalc.language.traversal import loads


@dataclass(frozen=True, slots=True, eq=False)
class Bound:
    routine: Routine
    #: The final version of each of the caller's arrays that the program updates.
    updates: Mapping[str, Tensor]
    #: For each written statement, the names that it assigns and the range of each index.
    ranges: tuple[tuple[Sequence[str], Mapping[str, Range]], ...]
    #: By their places, the results that are only the values at the entries of the sparse input named.
    sparse_results: Mapping[int, str] = field(default_factory=dict)
    #: The sparse inputs whose entries have to be in order, with no two at one position.
    distinct: frozenset[str] = frozenset()
    #: For `explain`.
    notes: tuple[str, ...] = ()


def bind(source: Source, types: Mapping[str, InputType]) -> Bound:
    """The program for inputs of these types. An optional target is updated if it is among them."""
    symbols = map(symbol, count())
    lengths: dict[str, Sequence[Expression]] = {
        name: [build.integer(next(symbols) if n == ANY else n) for n in kind.shape]
        + [build.integer(next(symbols)) for _ in range(kind.is_size)]
        for name, kind in types.items()
    }
    # Lengths that turn out to agree get one formula, so that later passes can see that they do.
    environment = _typed_environment(source, types, lengths)
    bound = _bind_statements(environment, source, shares_lengths=True)
    if not (same := solved([(whole(one), whole(two)) for one, two in environment.equal])):
        return bound
    lengths |= {tensor.name: list(tensor.shape) for tensor in bound.routine.inputs if tensor.shape}
    lengths = {
        name: [build.integer(substituted(whole(n), same)) for n in each] for name, each in lengths.items()
    }
    return _bind_statements(_typed_environment(source, types, lengths), source)


def _typed_environment(
    source: Source, types: Mapping[str, InputType], lengths: Mapping[str, Sequence[Expression]]
) -> Environment:
    environment = Environment(Block(types), False, source.given == "real", _is_gradient(source))
    for name, kind in types.items():
        if source.given == "real" and kind.dtype.kind == "c":
            advice = "If it came from derive, derive it with complex=True."
            raise InputError(f"{name} is complex, but the program says `given real`", advice=advice)
        tensor = Tensor(name, tuple(lengths[name][: len(kind.shape)]), kind.dtype)
        environment.variables[name] = Variable(tensor, kind.weak, callers=True)
        if kind.is_size:
            environment.known[tensor] = lengths[name][0]
        elif kind.value is not None:
            environment.known[tensor] = build.constant(kind.value, kind.dtype)
    return environment


def _is_gradient(source: Source) -> bool:
    """Whether the program is `given …, dM` and returns only `dT` for inputs `T`, with any trailing `_`."""
    gradients = {f"d{name}".rstrip("_") for name in source.inputs}
    takes_cotangent = bool(source.given and source.inputs) and source.inputs[-1].startswith("d")
    return takes_cotangent and all(name.rstrip("_") in gradients for name in source.outputs)


def bind_tensors(source: Source, inputs: Sequence[Tensor]) -> Routine:
    """The program for inputs that are already bound, to lengths that are known or not."""
    symbolic = not all([isinstance(length, Constant) for tensor in inputs for length in tensor.shape])
    variables = {tensor.name: Variable(tensor) for tensor in inputs}
    return _bind_statements(Environment(Block(variables), symbolic, variables=variables), source).routine


def bind_symbolically(
    source: Source, usage: Usage, complex: bool, reserved: Collection[str]
) -> tuple[Routine, list[tuple[Expression, Expression]]]:
    """The program for inputs of any shape, taken to be real or complex. No tensor gets a `reserved` name.

    With it come the pairs of lengths that have to agree for its loops to keep their shapes.
    """
    shapes = {name: unknown_shape(name, usage.subscripts.get(name, (ELLIPSIS,))) for name in source.inputs}
    # The first pass finds the lengths that must agree, so that the second can give them one spelling.
    environment = _symbolic_environment(shapes, usage, complex)
    _bind_statements(environment, source)
    same = _representatives(environment.equal, shapes)
    shapes = {name: tuple(same.get(length, length) for length in shape) for name, shape in shapes.items()}
    environment = _symbolic_environment(shapes, usage, complex)
    environment.block = Block([*shapes, *reserved])
    return _bind_statements(environment, source).routine, environment.assumed


def _symbolic_environment(
    shapes: Mapping[str, tuple[Expression, ...]], usage: Usage, complex: bool
) -> Environment:
    environment = Environment(Block(shapes), symbolic=True)
    for name, shape in shapes.items():
        dtype = COMPLEX if complex else REAL
        if name in usage.booleans:
            dtype = BOOLEAN
        elif name not in usage.values:
            dtype = INTEGER
        tensor = Tensor(name, shape, dtype)
        environment.variables[name] = Variable(tensor, callers=True)
        if not shape:
            environment.known[tensor] = Load(tensor)
    return environment


def _representatives(
    pairs: list[tuple[Expression, Expression]], inputs: Collection[str]
) -> dict[Expression, Expression]:
    """One spelling for lengths that agree: an input's, which every statement can refer to."""
    parents: dict[Expression, Expression] = {}

    def root(length: Expression) -> Expression:
        path = []
        while length in parents:
            path.append(length)
            length = parents[length]
        parents.update(dict.fromkeys(path, length))
        return length

    for one, two in pairs:
        if isinstance(one, Size) and isinstance(two, Size) and root(one) is not root(two):
            first, second = root(one), root(two)
            if isinstance(first, Size) and first.tensor.name not in inputs:
                first, second = second, first
            parents[second] = first
    return {length: root(length) for length in list(parents)}


def _with_shared_lengths(
    environment: Environment, statement: SourceStatement, unread: set[str]
) -> dict[str, Tensor]:
    """Inputs that are first read here, with the formulas of the axes that they meet. This spares most
    programs their second binding.
    """
    variables, lengths, changed = environment.variables, dict[Expression, Expression](), {}
    written = outlined(statement)[0]
    read = loads(written.body, written.finaliser or written.body) if isinstance(written, Assignment) else []
    for load in sorted(read, key=lambda load: load.tensor.name in unread):
        variable = variables.get(name := load.tensor.name)
        if variable and len(load.subscripts) == len(variable.tensor.shape):
            pairs = zip(load.subscripts, variable.tensor.shape, strict=True)
            met = [
                (lengths.setdefault(each, own) if isinstance(each, Index) else own, own)
                for each, own in pairs
            ]
            if name in unread and met:
                shape = tuple([other if whole(other) == whole(own) else own for other, own in met])
                changed[name] = Tensor(name, shape, variable.tensor.dtype)
                variables[name] = replace(variable, tensor=changed[name])
        unread.discard(name)
    return changed


def _bind_statements(environment: Environment, source: Source, shares_lengths: bool = False) -> Bound:
    variables, block = environment.variables, environment.block
    inputs = {name: variable.tensor for name, variable in variables.items()}
    unread = set(inputs if shares_lengths else ())
    for statement in source.statements:
        if unread:
            inputs.update(_with_shared_lengths(environment, statement, unread))
        before = len(block.statements)
        bind_statement(environment, statement)
        unread -= {
            *target_names(statement),
            *[each.name for new in block.statements[before:] for each in new.reads],
        }
    check_assigned(environment, source.outputs, source.statements[-1].location if source.statements else None)
    outputs = tuple([variables[name].tensor for name in source.outputs])
    return Bound(
        Routine(tuple(inputs.values()), tuple(block.statements), outputs),
        environment.updates,
        tuple(environment.ranges.values()),
    )
