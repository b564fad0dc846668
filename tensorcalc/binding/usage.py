"""How a written program uses its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcalc.errors import Location
from tensorcalc.language.build import is_call
from tensorcalc.language.expressions import Boundary, Call, Expression, Group, Index, Load, Reduce, Tensor
from tensorcalc.language.syntax import (
    WHOLE_FUNCTIONS,
    Application,
    Assignment,
    For,
    Source,
    SourceStatement,
    ZerosLike,
    outlined,
    tells_ranges,
)
from tensorcalc.language.traversal import loads, walk


@dataclass(slots=True)
class Usage:
    #: Inputs whose entries flow into a result, as against those that only give positions or sizes.
    values: set[str] = field(default_factory=set)
    #: Those of `values` that are used as something other than a condition.
    numbers: set[str] = field(default_factory=set)
    #: Inputs that can only be boolean.
    booleans: set[str] = field(default_factory=set)
    #: Scalar inputs that ranges or positions may depend on.
    static: set[str] = field(default_factory=set)
    #: For each product or power of scalars alone, the inputs in it. Python integers may outgrow int64 there.
    growing: set[frozenset[str]] = field(default_factory=set)
    #: The subscripts with which each input is first read.
    subscripts: dict[str, tuple[Expression, ...]] = field(default_factory=dict)
    #: Where each input is first read.
    locations: dict[str, Location | None] = field(default_factory=dict)
    #: Indices that are used as values, and where.
    positions: dict[str, Location | None] = field(default_factory=dict)


def survey(source: Source) -> Usage:
    usage = Usage()
    names = _Names({}, {}, {name: name for name in (*source.inputs, *source.optional_targets)})
    _survey_all(source.statements, usage, names)
    returned = {names.inputs[name] for name in source.outputs if names.is_input(name)}
    usage.values |= returned
    usage.numbers |= returned
    return usage


class _Names(NamedTuple):
    #: For each name that no longer is the caller's: the scalar inputs that it was computed from.
    replaced: dict[str, set[str]]
    #: For each of the caller's scalars that has been updated: the same.
    updated: dict[str, set[str]]
    #: The input that each name stands for at first. In a definition, it has another name.
    inputs: dict[str, str]

    def is_input(self, name: str) -> bool:
        return name in self.inputs and name not in self.replaced

    def origins(self, name: str) -> set[str]:
        own = {self.inputs[name]} if name in self.inputs else set()
        return self.replaced.get(name, self.updated.get(name, own))


def _survey_all(statements: Sequence[SourceStatement], usage: Usage, names: _Names) -> None:
    for statement in statements:
        if isinstance(statement, For):
            _survey_loop(statement, usage, names)
        elif isinstance(statement, Application):
            _survey_application(statement, usage, names)
        else:
            for each in outlined(statement):
                scalars = _survey_statement(each, usage, names) if isinstance(each, Assignment) else set()
                if isinstance(each, ZerosLike) or (each.operator == ":=" and not each.keeps):
                    names.replaced[each.target] = scalars
                elif each.target in names.replaced:
                    names.replaced[each.target] = names.replaced[each.target] | scalars
                elif scalars:
                    names.updated[each.target] = names.updated.get(each.target, set()) | scalars


def _survey_loop(loop: For, usage: Usage, names: _Names) -> None:
    _survey_statement(loop.header, usage, names)
    hidden, before = names.replaced.get(loop.variable), None
    names.replaced[loop.variable] = set()
    # A scalar may take several steps to reach a position.
    while before != (state := (dict(names.replaced), dict(names.updated))):
        before = state
        _survey_all(loop.body, usage, names)
        for name, origins in before[0].items():
            names.replaced[name] = names.replaced[name] | origins
    del names.replaced[loop.variable]
    if hidden is not None:
        names.replaced[loop.variable] = hidden


def _survey_application(use: Application, usage: Usage, names: _Names) -> None:
    _survey_all(use.preparations, usage, names)
    inner = _Names({}, {}, {})
    for parameter, name in zip(use.definition.parameters, use.names, strict=True):
        if names.is_input(name):
            inner.inputs[parameter], inner.updated[parameter] = names.inputs[name], names.origins(name)
        else:
            inner.replaced[parameter] = names.origins(name)
    _survey_all(use.definition.body, usage, inner)
    for target, result in zip(use.targets, use.definition.results, strict=True):
        names.replaced[target] = inner.origins(result)
        if inner.is_input(result):
            usage.values.add(inner.inputs[result])
            usage.numbers.add(inner.inputs[result])


def _survey_statement(statement: Assignment, usage: Usage, names: _Names) -> set[str]:
    """Record one statement. Returns the scalar inputs that it depends on, if it could be known early."""
    target = Load(Tensor(statement.target), statement.subscripts)
    values = [statement.body, *([statement.finaliser] if statement.finaliser else [])]
    bounds = [end for clause in statement.clauses for end in (clause.start, clause.stop)]
    positions = [end for end in bounds if end.free]
    bounds += [axis.length for axis in statement.axes if axis.length]
    if statement.operator == ":=" and not statement.keeps:
        positions += statement.subscripts
    else:
        values.insert(0, target)
    for load in loads(*values, *bounds, *positions):
        if names.is_input(load.tensor.name):
            usage.subscripts.setdefault(names.inputs[load.tensor.name], load.subscripts)
            usage.locations.setdefault(names.inputs[load.tensor.name], statement.locate(load))
    role = "boolean" if statement.reduction in ("any", "all") else "number"
    for node, kind in _value_uses(values, role, positions, bounds):
        if isinstance(node, Index):
            usage.positions.setdefault(node.name, statement.location)
        elif isinstance(node, Load) and names.is_input(node.tensor.name):
            usage.values.add(name := names.inputs[node.tensor.name])
            if kind != "condition":
                (usage.booleans if kind == "boolean" else usage.numbers).add(name)

    def origins(expressions: list[Expression]) -> set[str]:
        read = [load.tensor.name for load in loads(*expressions) if not load.subscripts]
        return {origin for name in read for origin in names.origins(name)}

    usage.static |= origins(bounds)
    for node in walk(*values):
        grows = is_call(node, "multiply", "power") and not node.free
        if grows and not any(load.subscripts for load in loads(node)):
            usage.growing.add(frozenset(origins([node])))
    reads_arrays = any(load.subscripts for load in loads(*values))
    return set() if reads_arrays or statement.axes else origins(values)


def _value_uses(
    roots: list[Expression], role: str, positions: list[Expression], bounds: list[Expression]
) -> Iterator[tuple[Expression, str]]:
    """The leaves that are used as values, each with its role. The scalars of positions go to `bounds`."""
    pending = [(root, role) for root in roots]
    seen = set()

    def add_position(node: Expression) -> None:
        """What is under `int` or in a condition is a value, though it stands in a subscript."""
        if is_call(node, "where"):
            pending.append((node.arguments[0], "condition"))
        if is_call(node, *WHOLE_FUNCTIONS) and not tells_ranges(node):
            for argument in node.arguments[node.function == "where" :]:
                add_position(argument)
        elif isinstance(node, Call | Reduce) and not tells_ranges(node):
            pending.append((node, "number"))
        elif isinstance(node, Load) and node.subscripts:
            for subscript in node.subscripts:
                add_position(subscript)
        elif isinstance(node, Boundary):
            bounds.extend(node.margins)
            pending.extend([(node.fill, "number")] if node.fill else [])
            add_position(node.position)
        else:
            bounds.append(node)

    for position in positions:
        add_position(position)
    while pending:
        item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        match item[0]:
            case Load(_, subscripts):
                yield item
                for subscript in subscripts:
                    add_position(subscript)
            case Group():
                pass
            case Call("where", (condition, *branches)):
                pending += [(condition, "condition"), *[(branch, "number") for branch in branches]]
            case Call(function, arguments):
                role = "boolean" if function.startswith("logical_") else "number"
                pending += [(argument, role) for argument in arguments]
            case Reduce(reduction, _, body):
                pending.append((body, "boolean" if reduction in ("any", "all") else "number"))
            case _:
                yield item
