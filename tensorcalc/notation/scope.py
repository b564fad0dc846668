"""What a name means at a place in a statement, and a record of the names that it uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcalc.errors import Location
from tensorcalc.language.along import ALONG
from tensorcalc.language.expressions import Expression, Index, Load, Tensor
from tensorcalc.language.syntax import Definition
from tensorcalc.notation.refusals import Offer, Refusal, Span, brief, listing
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Node
from tensorcalc.notation.words import read_name

_COEFFICIENT = re.compile(r"0[xX][0-9a-fA-F]+\Z|0[oO][0-7]+\Z|0[bB][01]+\Z|[0-9]+(?:_[0-9]+)*")


@dataclass(slots=True)
class Mentions:
    """Where one statement uses each name. Its readers fill this in."""

    reads: list[Node] = field(default_factory=list)  # of tensors and scalars
    scalars: dict[str, Node] = field(default_factory=dict)
    constants: dict[str, list[Node]] = field(default_factory=dict)
    indices: dict[str, list[Node]] = field(default_factory=dict)
    local_indices: set[str] = field(default_factory=set)
    nodes: dict[Expression, Node] = field(default_factory=dict)
    locations: dict[Expression, Location] = field(default_factory=dict)
    #: Where the entrywise definitions that it uses are written.
    formulas: dict[Location, None] = field(default_factory=dict)


class Formula(NamedTuple):
    """An entrywise definition. In its body, each parameter is a scalar."""

    parameters: tuple[Load, ...]
    body: Expression
    location: Location


@dataclass(slots=True)
class Vocabulary:
    """What a program has defined so far. The name that is being defined stands for None."""

    meanings: dict[str, Formula | Definition | None] = field(default_factory=dict)
    #: The operations and the statements that the uses so far stand for.
    expanded: int = 0
    #: The warnings so far. None where nobody will give them.
    suspicions: list[Refusal] | None = None


class Scope(NamedTuple):
    text: Text
    usage: Mentions
    vocabulary: Vocabulary = Vocabulary()
    counters: frozenset[str] = frozenset()  # the variables of the loops round the statement
    outer: frozenset[str] = frozenset()  # the indices of the statement itself
    local: frozenset[str] = frozenset()  # those of the reductions round this place
    targeted: frozenset[str] = frozenset()  # those of the target
    reduced_value: Expression | None = None  # in a finaliser, what `_` stands for
    index_free: str = ""  # where no index may stand, what this place is called

    def has_index(self, name: str) -> bool:
        return name in self.outer or name in self.usage.local_indices or name in self.counters

    def is_bare(self, subscript: Node) -> bool:
        """Whether it is an index or `...`, and nothing more."""
        return subscript.kind in ("index", "ellipsis") and subscript.word not in self.counters

    def read_position(self, node: Node) -> Expression:
        """A bare name in a subscript."""
        return self.read_scalar(node) if node.word in self.counters else self.read_index(node)

    def read_index(self, node: Node) -> Index:
        if node.word in self.counters:
            advice = "It has one value at each step. For an index, choose another name."
            raise Refusal(f"{node.word} is a loop variable, but only an index can stand here.", node, advice)
        if self.index_free:
            offers = [self.text.offer(node, f"${node.word}", f"if {node.word} is also a scalar")]
            if self.is_only_an_offset(node.word):
                everywhere = [(use, f"${node.word}") for use in (*self.usage.indices[node.word], node)]
                offers.insert(0, self.text.offer_all(everywhere, f"if {node.word} is a scalar throughout"))
            advice = "Use numbers, scalars and `size`. In a subscript, a scalar needs `$`, as in `x[$n+i]`."
            raise Refusal(f"{self.index_free} cannot depend on the index {node.word}.", node, advice, offers)
        if node.word == "end":
            advice = "The last position is `-1`. To count back from it, use a scalar: `x[$n-1-i]`."
            raise Refusal("There is no `end`.", node, advice, self._if_fixed(node, -1))
        if node.word == "_":
            cause = "`_` makes an axis of length 1, so it belongs in a target, alone or as `i+_`."
            raise Refusal(cause, node, "To read such an axis, write `0`.", self._if_fixed(node, 0))
        self.usage.indices.setdefault(node.word, []).append(node)
        return Index(node.word)

    def _if_fixed(self, node: Node, position: int) -> list[Offer]:
        """The offer of `position`, if the name is a whole subscript, or stands like `end` in `x[end-1]`."""
        back = re.match(r"(?: *- *([0-9]{1,18}))?(?= *[],])", self.text.code[node.stop :])
        if not back or not self.text.code[: node.start].rstrip().endswith(("[", ",")):
            return []
        return [self.text.offer(Span(node.start, node.stop + back.end()), str(position - int(back[1] or 0)))]

    def is_only_an_offset(self, name: str) -> bool:
        """Whether an index is likely to be a scalar that lacks its `$`."""
        uses = self.usage.indices.get(name)
        return bool(uses and name not in self.targeted and all(map(self._is_offset, uses)))

    def _is_offset(self, node: Node) -> bool:
        """Whether the name stands like n in `x[n+a]`, where a scalar is as likely as an index."""
        before, after = self.text.code[: node.start].rstrip(), self.text.code[node.stop :].lstrip()
        return before.endswith(("+", "-")) or after.startswith(("+", "-"))

    def read_tensor(self, node: Node) -> Tensor:
        if node.word in self.counters:
            raise Refusal(f"{node.word} is a loop variable, and has no axes.", node, "Rename one of the two.")
        self.usage.reads.append(node)
        return Tensor(tensor_name(node))

    def read_scalar(self, node: Node) -> Load:
        if node.word in self.counters:
            return Load(Tensor(node.word))
        self.usage.scalars.setdefault(node.word, node)
        scalar = Load(self.read_tensor(node))
        self.place(scalar, node)
        return scalar

    def place(self, expression: Expression, node: Node) -> None:
        if expression not in self.usage.locations:
            self.usage.locations[expression] = self.text.locate(node)


def tensor_name(node: Node) -> str:
    if node.word.endswith("'"):
        advice = "For a transpose, swap the indices. Otherwise choose a name with no prime."
        raise Refusal(f"Only an index may end in a prime, and {node.word} is not one.", node, advice)
    if node.word == "_":
        raise Refusal("`_` cannot name a tensor or a scalar.", node, "Choose another name.")
    return node.word


def check_distinct(targets: Sequence[Node]) -> None:
    if len({node.word for node in targets}) < len(targets):
        raise Refusal("Two targets have the same name.", targets[-1], "Give each a name of its own.")


def check_keyword(function: str, keyword: Node, known: Sequence[str], advice: str) -> None:
    """`advice` is for a function that has no keywords at all."""
    if keyword.word not in known:
        advice = f"It takes {listing([f'`{each}=`' for each in known])}." if known else advice
        raise Refusal(f"`{function}` has no keyword `{brief(keyword.word)}`.", keyword, advice)


def read_flag(word: str, value: Node) -> bool:
    if value.kind != "name" or value.word not in ("True", "False"):
        raise Refusal(f"`{word}` is `True` or `False`.", value, f"Write `{word}=True`.")
    return value.word == "True"


def name_of(node: Node, scope: Scope) -> Span:
    """Where the name of a call, a load or a reduction is written."""
    written = scope.text.at(node)
    start = len(written) - len(written.lstrip("( "))
    name = written[start:].replace("[", "(").replace(")", "(").partition("(")[0].rstrip()
    return Span(node.start + start, node.start + start + len(name))


def split_count(node: Node) -> tuple[str, Node | None]:
    """The digits of a number in a subscript, and the index that follows them in `2j`."""
    match = _COEFFICIENT.match(node.word)
    digits = match[0] if match else ""
    rest, start = node.word[len(digits) :], node.start + len(digits)
    if not rest:
        return digits, None
    if "." in rest or rest[0] in "'_" or re.fullmatch(r"[eE][0-9]+", rest):
        advice = "For a multiple of an index, write `2*i`. To round a position, write `x[int(0.5*i)]`."
        raise Refusal("A number in a subscript must be an integer.", node, advice)
    return digits, Node("index", start, node.stop, read_name(rest, start))


def find_indices(roots: Iterable[Node], local_indices: set[str]) -> frozenset[str]:
    """The names in subscripts that no reduction binds. Those that one does go into `local_indices`."""
    outer: set[str] = set()
    stack: list[tuple[Node, frozenset[str]]] = [(root, frozenset()) for root in roots]
    while stack:
        node, local = stack.pop()
        if node.kind == "count":
            node = split_count(node)[1] or node
        if node.kind == "index":
            if node.word not in local:
                outer.add(node.word)
        elif node.children:
            if node.kind == "reduce" and node.word not in ALONG:
                names = {child.word for child in node.children[:-1]}
                local_indices |= names
                local |= names
            stack += [(child, local) for child in node.children]
    return frozenset(outer - {"_"})
