"""Reading a whole program: its inputs, its outputs, and names that mean two things."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tensorcalc.language.expressions import Expression, Load, Size
from tensorcalc.language.syntax import (
    REDUCED_VALUE,
    Assignment,
    Decomposition,
    Source,
    SourceStatement,
    outlined,
    target_names,
)
from tensorcalc.notation.formatting import assigned_scalars, expressions_of, hidden_constants
from tensorcalc.notation.refusals import Refusal, Span, closest, listing
from tensorcalc.notation.scope import Mentions, tensor_name
from tensorcalc.notation.statements import read_statement
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Declaration, Node, Statement, program_tree
from tensorcalc.notation.words import CONSTANTS, unused_name


class _Line(NamedTuple):
    tree: Statement
    statement: SourceStatement
    usage: Mentions


def read_program(text: Text) -> Source:
    trees = program_tree(text)
    given = _take_declaration(trees, 0, "given")
    returned = _take_declaration(trees, -1, "return")
    lines = []
    for tree in trees:
        if isinstance(tree, Declaration):
            place = "first" if tree.keyword == "given" else "last"
            advice = f"Keep one `{tree.keyword}`, and move it there."
            raise Refusal(f"`{tree.keyword}` can only be the {place} line.", tree, advice)
        lines.append(_Line(tree, *read_statement(tree, text)))
    if not lines and not returned:
        advice = "Write one like `C[i,k] := A[i,j] * B[j,k]`."
        raise Refusal("The program has no statement.", given or Span(0, 0), advice)
    _check_indices_against_scalars(lines, text)

    statements = tuple([line.statement for line in lines])
    needed, optional = _find_inputs(lines)
    inputs = tuple(needed)
    kind: Literal["any", "real"] | None = None
    if given:
        kind, inputs = _read_given(given, needed, text)
        optional = []
    elif _prints_in_another_order(lines, inputs):
        if optional:
            cause = "The finalisers leave the order of the inputs unclear."
            raise Refusal(cause, lines[0].tree, f"Begin with `given {', '.join(inputs)}`.")
        kind = "any"
    outputs = _read_return(returned, statements, inputs) if returned else target_names(statements[-1])
    source = Source(statements, inputs, outputs, kind, tuple(optional))
    _check_constants(source, lines, text)
    return source


def _take_declaration(trees: list[Statement | Declaration], place: int, keyword: str) -> Declaration | None:
    tree = trees[place] if trees else None
    if isinstance(tree, Declaration) and tree.keyword == keyword:
        del trees[place]
        return tree
    return None


def _find_inputs(lines: Sequence[_Line]) -> tuple[dict[str, Node], list[str]]:
    """The names read before they are assigned, and those first seen as the target of `=`."""
    needed: dict[str, Node] = {}
    optional = []
    known: set[str] = set()
    for tree, statement, usage in lines:
        target, operator = tree.targets[0], tree.operator.word
        is_plain = not isinstance(statement, Decomposition)
        reads = sorted(usage.reads, key=lambda node: node.start)
        if operator not in (":=", "=") or (is_plain and any(node.word == target.word for node in reads)):
            reads.insert(0, target)
        elif operator == "=" and target.word not in known:
            optional.append(target.word)
        for node in reads:
            if node.word not in known:
                known.add(node.word)
                needed[node.word] = node
        known.update(target_names(statement))
    return needed, optional


def _prints_in_another_order(lines: Sequence[_Line], inputs: tuple[str, ...]) -> bool:
    """Whether finalisers, which print as one `|>`, would then name the inputs in another order."""
    if not any(len(line.tree.pipeline.operators) > 1 or _pipes_back(line.tree) for line in lines):
        return False
    order: dict[str, None] = {}
    for statement in outlined(*[line.statement for line in lines]):
        order[statement.target] = None
        if isinstance(statement, Assignment):
            order |= {name: None for root in expressions_of(statement) for name in _tensor_names(root)}
        else:
            order[statement.model] = None
    wanted = set(inputs)
    return tuple([name for name in order if name in wanted]) != inputs


def _pipes_back(tree: Statement) -> bool:
    return any(operator.word == "<|" for operator in tree.pipeline.operators)


def _tensor_names(node: Expression) -> Iterator[str]:
    if isinstance(node, Load | Size) and node is not REDUCED_VALUE:
        yield node.tensor.name
    for child in node.children:
        yield from _tensor_names(child)


def _read_given(
    given: Declaration, needed: dict[str, Node], text: Text
) -> tuple[Literal["any", "real"], tuple[str, ...]]:
    if given.qualifier and given.qualifier.word != "real":
        advice = "Put commas between the names. The only qualifier is `real`."
        raise Refusal(f"`given {given.qualifier.word}` is not a kind of input.", given.qualifier, advice)
    names: dict[str, None] = {}
    for node in given.names:
        if node.word in names:
            raise Refusal(f"`given` lists {node.word} twice.", node, "List it once.")
        names[tensor_name(node)] = None
    is_real = given.qualifier is not None
    # A program with no inputs can be real too. `given real,` lists an input of that name.
    if not is_real and text.at(text.statement_at(given.start)).split() == ["given", "real"]:
        is_real = "real" not in needed
        names = {} if is_real else names
    missing = [name for name in needed if name not in names]
    if missing:
        meant = closest(missing[0], [name for name in names if name not in needed])
        advice = "Add it there." if len(missing) == 1 else "Add them there."
        advice += f" Or did you mean {meant}?" if meant else ""
        cause = f"The program reads {listing(missing)}, which `given` does not list."
        raise Refusal(cause, needed[missing[0]], advice)
    return "real" if is_real else "any", tuple(names)


def _read_return(
    returned: Declaration, statements: Sequence[SourceStatement], inputs: Sequence[str]
) -> tuple[str, ...]:
    known = dict.fromkeys([*target_names(*statements), *inputs])
    for node in returned.names:
        if node.word not in known:
            meant = closest(node.word, known)
            advice = f"Did you mean {meant}?" if meant else "Assign it before you return it."
            raise Refusal(f"{node.word} is neither assigned nor an input.", node, advice)
    return tuple([node.word for node in returned.names])


def _check_indices_against_scalars(lines: Sequence[_Line], text: Text) -> None:
    if len(lines) < 2:
        return
    holders: dict[str, list[int]] = {}
    for number, (_, statement, usage) in enumerate(lines):
        assigned = assigned_scalars(statement)
        for name in {*assigned, *usage.scalars}:
            holders.setdefault(name, []).append(number)
    for number, (tree, _, usage) in enumerate(lines):
        for name, uses in usage.indices.items():
            other = next((holder for holder in holders.get(name, ()) if holder != number), None)
            if other is None:
                continue
            first = min(uses, key=lambda node: node.start)
            fresh = unused_name(name, {*usage.indices, *holders})
            offers = [text.offer_all([(node, fresh) for node in uses], "an index of its own")]
            if tree.operator.word != ":=" or first.start > tree.operator.start:
                # `2k` needs its `*` before a `$`.
                edits = [(node, f"{'*' * text.code[node.start - 1].isdigit()}${name}") for node in uses]
                offers.insert(0, text.offer_all(edits, f"the value of the scalar {name}"))
            cause = f"{name} is an index here, but a scalar in {text.quote(lines[other].tree)}."
            raise Refusal(cause, first, offers=offers)


def _check_constants(source: Source, lines: Sequence[_Line], text: Text) -> None:
    if not any(line.usage.constants for line in lines):
        return
    hidden = hidden_constants(source)
    for line in lines:
        for name, uses in line.usage.constants.items():
            if name in hidden:
                offers = [text.offer_all([(node, f"${name}") for node in uses], "your scalar")]
                cause = f"`{name}` could be the constant {CONSTANTS[name]}, or your scalar of that name."
                raise Refusal(cause, uses[0], "For the constant, give the scalar another name.", offers)
