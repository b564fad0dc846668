"""How a written program uses its inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorcalc.errors import Location
from tensorcalc.language.build import is_call
from tensorcalc.language.expressions import Boundary, Call, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.syntax import Assignment, Source, ZerosLike, outlined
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
    # For each name that no longer is the caller's: the scalar inputs that it was computed from.
    replaced: dict[str, set[str]] = {}
    # For each of the caller's scalars that has been updated: the same.
    updated: dict[str, set[str]] = {}
    for statement in outlined(*source.statements):
        scalars: set[str] = set()
        if isinstance(statement, Assignment):
            scalars = _survey_statement(statement, usage, replaced, updated)
        if isinstance(statement, ZerosLike) or statement.operator == ":=":
            replaced[statement.target] = scalars
        elif statement.target in replaced:
            replaced[statement.target] |= scalars
        elif scalars:
            updated.setdefault(statement.target, set()).update(scalars)
    returned = {name for name in source.outputs if name not in replaced}
    usage.values |= returned
    usage.numbers |= returned
    return usage


def _survey_statement(
    statement: Assignment, usage: Usage, replaced: dict[str, set[str]], updated: dict[str, set[str]]
) -> set[str]:
    """Record one statement. Returns the scalar inputs that it depends on, if it could be known early."""
    target = Load(Tensor(statement.target), statement.subscripts)
    values = [statement.body, *([statement.finaliser] if statement.finaliser else [])]
    bounds = [bound for clause in statement.clauses for bound in (clause.start, clause.stop)]
    bounds += [axis.length for axis in statement.axes if axis.length]
    if statement.operator == ":=":
        bounds += statement.subscripts
    else:
        values.insert(0, target)
    for load in loads(*values, *bounds):
        if load.tensor.name not in replaced:
            usage.subscripts.setdefault(load.tensor.name, load.subscripts)
            usage.locations.setdefault(load.tensor.name, statement.locate(load))
    role = "boolean" if statement.reduction in ("any", "all") else "number"
    for node, kind in _value_uses(values, role, bounds):
        if isinstance(node, Index):
            usage.positions.setdefault(node.name, statement.location)
        elif isinstance(node, Load) and node.tensor.name not in replaced:
            usage.values.add(node.tensor.name)
            if kind != "condition":
                (usage.booleans if kind == "boolean" else usage.numbers).add(node.tensor.name)

    def origins(expressions: list[Expression]) -> set[str]:
        names = [load.tensor.name for load in loads(*expressions) if not load.subscripts]
        return {origin for name in names for origin in replaced.get(name, updated.get(name, {name}))}

    usage.static |= origins(bounds)
    for node in walk(*values):
        grows = is_call(node, "multiply", "power") and not node.free
        if grows and not any(load.subscripts for load in loads(node)):
            usage.growing.add(frozenset(origins([node])))
    reads_arrays = any(load.subscripts for load in loads(*values))
    return set() if reads_arrays or statement.axes else origins(values)


def _value_uses(
    roots: list[Expression], role: str, bounds: list[Expression]
) -> Iterator[tuple[Expression, str]]:
    """The leaves that are used as values, each with its role. Positions met on the way go to `bounds`."""
    pending = [(root, role) for root in roots]
    seen = set()
    while pending:
        item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        match item[0]:
            case Load(_, subscripts):
                yield item
                for subscript in subscripts:
                    if isinstance(subscript, Boundary):
                        bounds += [subscript.position, *subscript.margins]
                        pending += [(subscript.fill, "number")] if subscript.fill else []
                    else:
                        bounds.append(subscript)
            case Call("where", (condition, *branches)):
                pending += [(condition, "condition"), *[(branch, "number") for branch in branches]]
            case Call(function, arguments):
                role = "boolean" if FUNCTIONS[function].typing == "logical" else "number"
                pending += [(argument, role) for argument in arguments]
            case Reduce(reduction, _, body):
                pending.append((body, "boolean" if reduction in ("any", "all") else "number"))
            case _:
                yield item
