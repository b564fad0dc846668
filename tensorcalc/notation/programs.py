"""Reading a whole program: its inputs, its outputs, and its definitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from tensorcalc.language.expressions import Expression, Load, Size
from tensorcalc.language.syntax import (
    REDUCED_VALUE,
    Assignment,
    Source,
    SourceStatement,
    expressions_of,
    last_targets,
    outlined,
    target_names,
)
from tensorcalc.notation.bodies import Reader, is_definition
from tensorcalc.notation.hints import square_brackets
from tensorcalc.notation.indentation import format_items, nested
from tensorcalc.notation.names import Line, check_constants, check_indices_against_scalars, find_inputs
from tensorcalc.notation.refusals import Refusal, Span, closest, listing
from tensorcalc.notation.scope import Vocabulary, tensor_name
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Declaration, Item, Node, Statement, program_tree


def read_program(text: Text, suspicions: list[Refusal] | None = None) -> Source:
    """The warnings go into `suspicions`."""
    items = nested(program_tree(text), text)
    written = format_items(items, text) if any(map(is_definition, items)) else None
    given = _take_declaration(items, 0, "given")
    returned = _take_declaration(items, -1, "return")
    reader = Reader(text, Vocabulary(suspicions=suspicions))
    statements, lines = reader.statements(items), reader.lines
    if not target_names(*statements) and not returned:
        raise _no_statement(items, given, text)
    needed, optional = find_inputs(lines)
    check_indices_against_scalars(lines, needed, text)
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
    outputs = _read_return(returned, statements, inputs) if returned else last_targets(statements)
    source = Source(statements, inputs, outputs, kind, tuple(optional), written)
    check_constants(source, lines, text)
    return source


def _take_declaration(trees: list[Item], place: int, keyword: str) -> Declaration | None:
    tree = trees[place] if trees else None
    if isinstance(tree, Declaration) and tree.keyword == keyword:
        del trees[place]
        return tree
    return None


def _prints_in_another_order(lines: Sequence[Line], inputs: tuple[str, ...]) -> bool:
    """Whether finalisers, which print as one `|>`, would then name the inputs in another order."""
    trees = [line.tree for line in lines if isinstance(line.tree, Statement)]
    if not any(len(tree.pipeline.operators) > 1 or _pipes_back(tree) for tree in trees):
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


def _no_statement(items: Sequence[Item], given: Declaration | None, text: Text) -> Refusal:
    advice = "Write one like `C[i,k] := A[i,j] * B[j,k]`."
    if items and isinstance(items[0], Statement):
        cause = "The program only defines a function. Subscripts go in square brackets."
        return Refusal(cause, items[0].targets[0], advice, [square_brackets(text, items[0].start)])
    return Refusal("The program has no statement.", given or (items[0] if items else Span(0, 0)), advice)
