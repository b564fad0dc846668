"""Writing statements and programs as text that reads back the same."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from tensorcalc.language.expressions import Call, Constant, Expression, Index, Load, Reduce
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.language.syntax import (
    REDUCED_VALUE,
    Application,
    Assignment,
    Axis,
    Break,
    Decomposition,
    For,
    Rearrangement,
    Source,
    SourceStatement,
    Zeros,
    ZerosLike,
    expressions_of,
    last_targets,
    names_read,
    outlined,
)
from tensorcalc.language.traversal import walk
from tensorcalc.notation.ambiguity import find_doubts
from tensorcalc.notation.suspicions import needs_its_prefix
from tensorcalc.notation.words import CONSTANTS, unused_name
from tensorcalc.notation.writer import Writer

WIDEST_LINE = 100


def format_expression(expression: Expression) -> str:
    return Writer(frozenset(_index_names(walk(expression)))).write(expression)


def format_statement(statement: SourceStatement, counters: frozenset[str] = frozenset()) -> str:
    return _format(statement, frozenset(assigned_scalars(statement)), (), counters)


def format_unmarked(statement: Assignment) -> str:
    """The statement without the prefix or tag that its meaning may need."""
    return _write(
        statement, Writer(frozenset(index_names(statement)), frozenset(assigned_scalars(statement)))
    )


def format_source(source: Source) -> str:
    if source.written:
        return source.written
    lines = []
    if source.given:
        inputs = ", ".join(source.inputs)
        # Alone, `real` would read as the qualifier.
        listed = f"real {inputs}" if source.given == "real" else "real," if inputs == "real" else inputs
        lines.append(f"given {listed}".rstrip())
    lines += _lines(source.statements, hidden_constants(source), _scalar_inputs(source), frozenset())
    if source.given or source.outputs != last_targets(source.statements):
        lines.append(f"return {', '.join(source.outputs)}")
    return "\n".join(lines)


def _scalar_inputs(source: Source) -> Counter[str]:
    """For each scalar input, the number of statements that have it."""
    inputs = set(source.inputs)
    return Counter(
        [name for statement in outlined(*source.statements) for name in _scalars(statement) & inputs]
    )


def _lines(
    statements: Iterable[SourceStatement],
    hidden: frozenset[str],
    scalars: Counter[str],
    counters: frozenset[str],
) -> list[str]:
    """An index may not be named after a scalar that exists: an input, or one assigned earlier."""
    lines = []
    for statement in statements:
        if isinstance(statement, For):
            body = _lines(statement.body, hidden, scalars, counters | {statement.variable})
            lines += [_format(statement, hidden, ()), *[f"    {line}" for line in body]]
            continue
        own = _scalars(statement)
        clashing = {
            name for name in index_names(statement) if scalars[name] > (name in own) or name in counters
        }
        line = _format(statement, hidden, clashing, counters)
        lines += _broken(line) if isinstance(statement, Assignment) else [line]
        scalars.update(2 * assigned_scalars(statement))
    return lines


def _broken(line: str) -> list[str]:
    """A long sum has a term to a line. A line that begins with a sign goes on with the one before."""
    if len(line) <= WIDEST_LINE:
        return [line]
    starts, depth = [0], 0
    for sign in re.finditer(r"[][()]|(?<= )[-+] ", line):
        depth += (sign[0] in "[(") - (sign[0] in "])")
        starts += [sign.start()] * (len(sign[0]) > 1 and not depth)
    first, *others = [line[start:stop].rstrip() for start, stop in pairwise([*starts, len(line)])]
    return [first, *[f"    {each}" for each in others]]


def index_names(statement: SourceStatement) -> set[str]:
    """The names of all the statement's indices, local ones too."""
    return _index_names(_nodes(statement))


def _nodes(statement: SourceStatement) -> list[Expression]:
    return walk(*[root for each in _assignments(statement) for root in expressions_of(each)])


def hidden_constants(source: Source) -> frozenset[str]:
    """The constants whose names could mean a scalar: one that is assigned, or given and read no other way."""
    unread = CONSTANTS.keys() & source.inputs if source.given else set()
    hidden = set()
    for statement in outlined(*source.statements):
        hidden |= CONSTANTS.keys() & assigned_scalars(statement)
        if unread:
            unread -= {*names_read(statement), *[statement.target] * isinstance(statement, Assignment)}
    return frozenset(hidden | unread)


def _index_names(nodes: Iterable[Expression]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, Index):
            names.add(node.name)
        elif isinstance(node, Reduce):
            names.update([index.name for index in node.indices])
    return names


def assigned_scalars(statement: SourceStatement) -> list[str]:
    return [each.target for each in _assignments(statement) if not each.axes and each.target[0] != "#"]


def _assignments(statement: SourceStatement) -> list[Assignment]:
    return [each for each in outlined(statement) if isinstance(each, Assignment)]


def _scalars(statement: SourceStatement) -> set[str]:
    nodes = _nodes(statement)
    read = [node.tensor.name for node in nodes if isinstance(node, Load) and not node.subscripts]
    return {*read, *assigned_scalars(statement)}


def _format(
    statement: SourceStatement,
    hidden: frozenset[str],
    clashing: Iterable[str],
    counters: frozenset[str] = frozenset(),
) -> str:
    """One line. For a loop, that is its header."""
    if isinstance(statement, For):
        steps = f"range({', '.join(map(Writer(frozenset(), hidden).write, statement.bounds))})"
        return f"for {statement.variable} in {f'reversed({steps})' if statement.is_reversed else steps}:"
    if isinstance(statement, Zeros):
        lengths = ", ".join(map(Writer(frozenset(), hidden).write, statement.lengths))
        return f"{statement.target} := zeros({lengths})"
    if isinstance(statement, Application):
        arguments = [
            each if isinstance(each, str) else format_expression(each.body) for each in statement.arguments
        ]
        return f"{', '.join(statement.targets)} := {statement.definition.name}({', '.join(arguments)})"
    if isinstance(statement, ZerosLike):
        return f"{statement.target} := zeros_like({statement.model})"
    idle = []
    if isinstance(statement, Assignment):
        used = set(statement.body.free)
        idle = [index for index in statement.reduced if index not in used]
        statement = _told_from_local_indices(statement, idle) if idle else statement
    names = index_names(statement)
    renamed = {}
    for name in sorted(clashing):
        renamed[name] = unused_name(name, names)
        names.add(renamed[name])
    writer = Writer(frozenset(names - renamed.keys()), hidden, renamed, counters=counters)
    if isinstance(statement, Break):
        return f"if {writer.write(statement.condition)}: break"
    if isinstance(statement, Decomposition | Rearrangement):
        return _write_decomposition(statement, writer)
    return _marks(statement, bool(idle)) + _write(statement, writer)


def _write_decomposition(statement: Decomposition | Rearrangement, writer: Writer) -> str:
    targets = [writer.write(load) if load.subscripts else load.tensor.name for load in statement.targets]
    arguments = [writer.write(load) for load in statement.arguments]
    arguments += [f"{statement.selection}={writer.write(statement.count)}"] if statement.count else []
    function, *flags = statement.function.split()
    arguments += [f"{flag}=True" for flag in flags]
    return f"{', '.join(targets)} := {function}({', '.join(arguments)})"


def _told_from_local_indices(statement: Assignment, idle: list[Index]) -> Assignment:
    """Give an index that only a clause mentions a clause of its own, if a local index shares its name."""
    local = _index_names(walk(*filter(None, (statement.body, statement.finaliser))))
    taken = index_names(statement)
    clauses = list(statement.clauses)
    for clause in statement.clauses:
        if clause.index in idle and clause.index.name in local:
            taken.add(name := unused_name(clause.index.name, taken))
            clauses.append(replace(clause, index=Index(name)))
    return replace(statement, clauses=tuple(clauses))


def _marks(statement: Assignment, has_idle_index: bool) -> str:
    doubtful = bool(find_doubts(statement))
    if statement.reduction != "sum":
        return f"{'@tullio ' * doubtful}({REDUCTIONS[statement.reduction].prefix}) "
    combines = statement.operator == "*=" and (statement.reduced or statement.scattered)
    return "(+) " if doubtful or has_idle_index or combines or needs_its_prefix(statement) else ""


def _write(statement: Assignment, writer: Writer) -> str:
    text = statement.target
    if statement.axes:
        text += f"[{','.join([_write_axis(axis, writer) for axis in statement.axes])}]"
    text += f" {statement.operator} {writer.write(statement.body)}"
    finaliser = statement.finaliser
    if finaliser is not None:
        is_named = (
            isinstance(finaliser, Call)
            and finaliser.arguments == (REDUCED_VALUE,)
            and not FUNCTIONS[finaliser.function].operator
        )
        text += f" |> {writer.write(finaliser).removesuffix('(_)' if is_named else '')}"
    ranges = []
    for clause in statement.clauses:
        start = "" if _is_number(clause.start, 0) else f"{writer.write(clause.start)}, "
        ranges.append(f"{writer.subscript(clause.index)} in range({start}{writer.write(clause.stop)})")
    return f"{text} ({', '.join(ranges)})" if ranges else text


def _write_axis(axis: Axis, writer: Writer) -> str:
    if _is_number(axis.subscript, 0) and _is_number(axis.length, 1):
        return "_"
    text = writer.subscript(axis.subscript)
    if axis.from_first:
        return f"{text}+_"
    return text if axis.length is None else f"{text} in range({writer.bound(axis.length)})"


def _is_number(expression: Expression | None, number: int) -> bool:
    return isinstance(expression, Constant) and type(expression.value) is int and expression.value == number
