"""The grammar's view of a program: a tree that remembers where everything was written."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from io import BytesIO
from typing import Any, NamedTuple, TypeAlias

from lark import Lark, Token, UnexpectedInput, UnexpectedToken, __version__

from tensorcalc import caches
from tensorcalc.limits import DEEPEST
from tensorcalc.notation.hints import explain_syntax
from tensorcalc.notation.refusals import too_deep
from tensorcalc.notation.text import Text
from tensorcalc.notation.words import read_name

# The exact limit is applied to expressions. This one only keeps their reader's recursion short.
_DEEPEST_TREE = DEEPEST + 10


class Node(NamedTuple):
    """A use of the grammar's rule or alias `kind`."""

    kind: str
    start: int
    stop: int
    word: str = ""  # its name, digits or sign
    children: tuple[Node, ...] = ()
    operators: tuple[Node, ...] = ()  # in a chain, those between the children
    depth: int = 0
    bracketed: bool = False


class Statement(NamedTuple):
    start: int
    stop: int
    tag: Node | None
    prefix: Node | None
    targets: tuple[Node, ...]
    operator: Node
    pipeline: Node
    clauses: tuple[Node, ...]

    @property
    def is_plain(self) -> bool:
        """Whether it has `:=`, and no tag, prefix, finaliser or clause."""
        return self.operator.word == ":=" and not (
            self.tag or self.prefix or self.clauses or self.pipeline.operators
        )


class Declaration(NamedTuple):
    """A `given` or `return` line."""

    start: int
    stop: int
    keyword: str
    names: tuple[Node, ...]
    qualifier: Node | None = None


class Header(NamedTuple):
    """A `for`, an `if` or a `def` up to its colon, or a `break`."""

    start: int
    stop: int
    keyword: str
    parts: tuple[Node, ...] = ()
    body: tuple[Item, ...] = ()


Item: TypeAlias = Statement | Declaration | Header


def program_tree(text: Text) -> list[Item]:
    """The headers have no bodies yet."""
    lines: list[Item] = _parse(text, "program")
    return lines


def expression_tree(text: Text) -> Node:
    node: Node = _parse(text, "expression")
    return node


def _parse(text: Text, start: str) -> Any:
    try:
        return _parser().parse(text.code, start=start)
    except UnexpectedInput as error:
        at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        offset = len(text.code.rstrip(" ;\n")) if at_end else error.pos_in_stream or 0
    raise explain_syntax(text, offset)


@cache
def _parser() -> Lark:
    grammar = grammar_text("tensorcalc.lark")
    # The tables take long to build, so they are kept. They name `_Builder`, but hold none of its code.
    options: dict[str, Any] = {"parser": "lalr", "start": ["program", "expression"]}
    key = repr((grammar, options, _Builder, __version__, sys.version)).encode()
    if tables := caches.fetch("parser", key):
        return Lark.load(BytesIO(tables))
    parser = Lark(grammar, transformer=_Builder(), **options)
    parser.save(saved := BytesIO())
    caches.store("parser", key, saved.getvalue())
    return parser


def grammar_text(name: str) -> str:
    """Read through this module's loader, which also reads from a zip file."""
    loader: Any = __spec__.loader
    try:
        content = loader.get_data(os.path.join(os.path.dirname(__file__), name))
    except OSError:  # a checkout: only the wheel has the grammar inside the package
        root = __file__ if hasattr(loader, "archive") else os.path.realpath(__file__)
        for _ in range(3):
            root = os.path.dirname(root)
        content = loader.get_data(os.path.join(root, "grammar", name))
    return str(content, "utf-8").replace("\r\n", "\n")


def _leaf(kind: str, token: Token) -> Node:
    start = token.start_pos or 0
    return Node(kind, start, start + len(token), token.value)


def _named(kind: str, token: Token) -> Node:
    start = token.start_pos or 0
    return Node(kind, start, start + len(token), read_name(token.value, start))


def _branch(
    kind: str, start: int, stop: int, word: str, children: Sequence[Node], operators: tuple[Node, ...] = ()
) -> Node:
    depth = 1 + max([child.depth for child in children], default=0)
    node = Node(kind, start, stop, word, tuple(children), operators, depth)
    if depth > _DEEPEST_TREE:
        raise too_deep(node)
    return node


def _chain(kind: str) -> Callable[[object, list[Any]], Node]:
    def build(_: object, parts: list[Any]) -> Node:
        operators = tuple([_leaf("operator", token) for token in parts[1::2]])
        return _branch(kind, parts[0].start, parts[-1].stop, "", parts[::2], operators)

    return build


def _applied(kind: str, parts: list[Any]) -> Node:
    name = _named("name", parts[0])
    return _branch(kind, name.start, parts[-1].end_pos, name.word, parts[1:-1])


class _Builder:
    """One method a rule. Lark calls them as it reduces, so no generic tree is ever built."""

    expression = relation = _chain("comparison")
    disjunction = _chain("or")
    conjunction = _chain("and")
    sum = _chain("sum")
    product = _chain("product")
    pipeline = _chain("pipeline")

    def scaled(self, parts: list[Any]) -> Node:
        for place in range(2, len(parts), 2):
            if parts[place - 1] in ("%", "//") and parts[place].kind == "index":
                parts[place] = parts[place]._replace(kind="name")
        return self.product(parts)

    def program(self, parts: list[Any]) -> list[Any]:
        return parts

    def given(self, parts: list[Any]) -> Declaration:
        keyword = _leaf("keyword", parts[0])
        names = parts[-1].children if len(parts) > 1 else ()
        qualifier = _named("name", parts[1]) if len(parts) == 3 else None
        return Declaration(
            keyword.start, names[-1].stop if names else keyword.stop, "given", names, qualifier
        )

    def returns(self, parts: list[Any]) -> Declaration:
        return Declaration(parts[0].start_pos, parts[1].stop, "return", parts[1].children)

    def loop(self, parts: list[Any]) -> Header:
        return Header(parts[0].start_pos, parts[-1].end_pos, "for", (_named("name", parts[1]), parts[2]))

    def condition(self, parts: list[Any]) -> Header:
        return Header(parts[0].start_pos, parts[-1].end_pos, parts[0].value, (parts[1],))

    function = condition

    def breaks(self, parts: list[Any]) -> Header:
        return Header(parts[0].start_pos, parts[0].end_pos, "break")

    def names(self, parts: list[Any]) -> Node:
        names = [_named("name", token) for token in parts]
        return _branch("names", names[0].start, names[-1].stop, "", names)

    def statement(self, parts: list[Any]) -> Statement:
        marks = {part.type: _leaf("mark", part) for part in parts if not isinstance(part, Node)}
        nodes = [part for part in parts if isinstance(part, Node)]
        tag, prefix, stop = marks.get("TAG"), marks.get("PREFIX"), nodes[-1].stop
        clauses = nodes.pop().children if nodes[-1].kind == "clauses" else ()
        start = (tag or prefix or nodes[0]).start
        return Statement(start, stop, tag, prefix, tuple(nodes[:-1]), marks["ASSIGN"], nodes[-1], clauses)

    def clauses(self, parts: list[Any]) -> Node:
        return _branch("clauses", parts[0].start, parts[-1].end_pos, "", parts[:-1])

    def clause(self, parts: list[Any]) -> Node:
        index = _named("index", parts[0])
        return _branch("clause", index.start, parts[1].stop, index.word, [index, parts[1]])

    def power(self, parts: list[Any]) -> Node:
        return _branch("power", parts[0].start, parts[1].stop, "", parts)

    def unary(self, parts: list[Any]) -> Node:
        return _branch("unary", parts[0].start_pos, parts[1].stop, parts[0].value, parts[1:])

    def number(self, parts: list[Any]) -> Node:
        return _leaf("number", parts[0])

    def count(self, parts: list[Any]) -> Node:
        return _leaf("count", parts[0])

    def ellipsis(self, parts: list[Any]) -> Node:
        return _leaf("ellipsis", parts[0])

    def name(self, parts: list[Any]) -> Node:
        return _named("name", parts[0])

    def index(self, parts: list[Any]) -> Node:
        return _named("index", parts[0])

    def scalar(self, parts: list[Any]) -> Node:
        return _named("scalar", parts[1])._replace(start=parts[0].start_pos)

    def load(self, parts: list[Any]) -> Node:
        return _applied("load", parts)

    def call(self, parts: list[Any]) -> Node:
        return _applied("call", parts)

    def boundary(self, parts: list[Any]) -> Node:
        return _applied("boundary", parts)

    def reduce(self, parts: list[Any]) -> Node:
        head, *arguments, close = parts
        several = _branch("arguments", arguments[0].start, arguments[-1].stop, "", arguments)
        body = several if len(arguments) > 1 else arguments[0]
        return _branch("reduce", head.start, close.end_pos, head.word, [*head.children, body])

    def keyword(self, parts: list[Any]) -> Node:
        name = _named("name", parts[0])
        return _branch("keyword", name.start, parts[1].stop, name.word, parts[1:])

    def sized(self, parts: list[Any]) -> Node:
        return _branch("sized", parts[0].start, parts[1].stop, "", parts)

    def group(self, parts: list[Any]) -> Node:
        return _branch("group", parts[0].start_pos, parts[-1].end_pos, "", parts[1:-1])

    def bracketed(self, parts: list[Any]) -> Node:
        inner: Node = parts[1]
        return inner._replace(start=parts[0].start_pos, stop=parts[2].end_pos, bracketed=True)
