"""Reading a run of lines, with the loops, the breaks and the definitions among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tensorcalc.language.expressions import ELLIPSIS, Load, Tensor
from tensorcalc.language.syntax import (
    Application,
    Assignment,
    Break,
    Definition,
    For,
    Source,
    SourceStatement,
    expressions_of,
    outlined,
    target_names,
)
from tensorcalc.language.traversal import loads
from tensorcalc.limits import DEEPEST_DEFINITION, DEEPEST_LOOP, MOST_STATEMENTS
from tensorcalc.notation.clauses import read_bound
from tensorcalc.notation.formatting import assigned_scalars
from tensorcalc.notation.hints import square_brackets
from tensorcalc.notation.indentation import too_many_loops
from tensorcalc.notation.names import Line, check_constants, check_indices_against_scalars, find_inputs
from tensorcalc.notation.refusals import Excess, Refusal, listing
from tensorcalc.notation.scope import Formula, Mentions, Scope, Vocabulary, find_indices, tensor_name
from tensorcalc.notation.seeds import with_seeds_kept
from tensorcalc.notation.statements import read_statement
from tensorcalc.notation.text import Text
from tensorcalc.notation.tree import Declaration, Header, Item, Node, Statement
from tensorcalc.notation.values import check_size, read_value
from tensorcalc.notation.words import CONSTANTS


def is_definition(item: Item) -> bool:
    if isinstance(item, Statement):
        return any(target.kind == "call" for target in item.targets)
    return item.keyword == "def"


@dataclass(slots=True)
class Reader:
    """Reads a program, or the body of a `def`."""

    text: Text
    vocabulary: Vocabulary
    may_define: bool = True
    lines: list[Line] = field(default_factory=list)
    #: What the lines so far come to when the definitions are written out.
    length: int = 0
    loop_depth: int = 0
    depth: int = 0

    def statements(
        self, items: Sequence[Item], counters: frozenset[str] = frozenset()
    ) -> tuple[SourceStatement, ...]:
        statements: list[SourceStatement] = []
        for item in items:
            scope = Scope(self.text, Mentions(), self.vocabulary, counters)
            if isinstance(item, Declaration):
                place = "first" if item.keyword == "given" else "last"
                advice = f"Keep one `{item.keyword}`, and move it there, outside any loop."
                raise Refusal(f"`{item.keyword}` can only be the {place} line.", item, advice)
            if is_definition(item):
                self._define(item, scope)
            elif isinstance(item, Header) and item.keyword == "for":
                statements.append(self._loop(item, scope))
            else:
                statements.append(
                    _read_break(item, scope) if isinstance(item, Header) else read_statement(item, scope)
                )
                self._note(Line(item, statements[-1], scope.usage), len(counters))
        return with_seeds_kept(statements)

    def _note(self, line: Line, loops: int) -> None:
        self.lines.append(line)
        self.length += 1
        if isinstance(line.statement, Application):
            used = line.statement.definition
            self.length, self.depth = self.length + used.length, max(self.depth, used.depth)
            loops += used.loop_depth
        self.loop_depth = max(self.loop_depth, loops)
        if loops > DEEPEST_LOOP:
            raise too_many_loops(line.tree)
        if self.length > MOST_STATEMENTS:
            cause = f"With its definitions written out, this has more than {MOST_STATEMENTS:,} statements."
            raise Excess(cause, line.tree, "Write what repeats as a `for` loop.")

    def _loop(self, header: Header, scope: Scope) -> For:
        variable, call = header.parts
        name = "_" if variable.word == "_" else tensor_name(variable)
        if name in CONSTANTS or (name in scope.counters and name != "_"):
            what = "a constant" if name in CONSTANTS else "the variable of an outer loop"
            raise Refusal(f"{name} is already {what}.", variable, "Choose another name.")
        is_reversed = call.word == "reversed" and len(call.children) == 1
        steps = call.children[0] if is_reversed else call
        if steps.kind != "call" or steps.word != "range" or not 1 <= len(steps.children) <= 3:
            advice = "Write `range(…)` with one to three arguments, as in Python, or `reversed(range(…))`."
            raise Refusal("A loop runs over a `range`.", call, advice)
        bounds = tuple([read_bound(child, scope, "A range") for child in steps.children])
        # No text can spell this name, so `_` keeps its other meanings.
        name = name if name != "_" else self.text.unused(f"_{len(scope.counters)}")
        loop = For(name, bounds, is_reversed, (), self.text.locate(header), scope.usage.locations)
        self._note(Line(header, loop, scope.usage), len(scope.counters) + 1)
        return replace(loop, body=self.statements(header.body, scope.counters | {name}))

    def _define(self, item: Statement | Header, scope: Scope) -> None:
        head = item.targets[0] if isinstance(item, Statement) else item.parts[0]
        meanings, name = self.vocabulary.meanings, tensor_name(head)
        if scope.counters or not self.may_define:
            advice = "Move it before the loop or the `def`. A tensor's subscripts go in square brackets."
            raise Refusal("A definition cannot stand inside a body.", head, advice)
        if name in meanings:
            raise Refusal(f"`{name}` is defined twice.", head, "Give each definition a name of its own.")
        meanings[name] = None
        if isinstance(item, Statement):
            meanings[name] = _read_formula(item, _parameters(head, self.text), scope)
        else:
            meanings[name] = _read_definition(item, _parameters(head, self.text), scope)


def _read_break(header: Header, scope: Scope) -> Break:
    is_break = [each.keyword for each in header.body if isinstance(each, Header)] == ["break"]
    if header.keyword == "break" or not is_break or len(header.body) > 1:
        advice = "To choose between values, write `where(condition, a, b)`."
        raise Refusal("`if` and `break` stand only together, as `if condition: break`.", header, advice)
    if not scope.counters:
        raise Refusal("This `break` is in no loop.", header, "Indent it like the rest of the loop's body.")
    (node,) = header.parts
    outer = find_indices([node], scope.usage.local_indices) - scope.counters
    condition = read_value(node, scope._replace(outer=outer))
    check_size(condition, node)
    if condition.free:
        names = ",".join([index.name for index in condition.free])
        advice = f"Say how to join its entries, with `all[{names}](…)` or `any[{names}](…)`."
        raise Refusal(f"The condition must be a scalar, but it depends on {names}.", node, advice)
    return Break(condition, scope.text.locate(header), scope.usage.locations)


def _parameters(head: Node, text: Text) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for node in head.children:
        if node.kind != "name":
            advice = "A definition looks like `f(x, y) := …`. Subscripts go in square brackets."
            raise Refusal("A parameter is a bare name.", node, advice, [square_brackets(text, head.start)])
        if node.word in names or node.word in CONSTANTS:
            what = "a constant" if node.word in CONSTANTS else "a parameter"
            raise Refusal(f"{node.word} is already {what}.", node, "Choose another name.")
        names[tensor_name(node)] = None
    return tuple(names)


def _read_formula(tree: Statement, parameters: tuple[str, ...], scope: Scope) -> Formula:
    head, node, text = tree.targets[0], tree.pipeline.children[0], scope.text
    offers = [square_brackets(text, tree.start)]
    if not tree.is_plain or tree.targets[1:] or find_indices([node], local := set[str]()) or local:
        cause = (
            f"`{head.word}(…)` begins an entrywise definition, which has `:=` and a formula with no indices."
        )
        advice = "For whole tensors, write a `def`. Subscripts go in square brackets."
        raise Refusal(cause, tree, advice, offers)
    body = read_value(node, scope)
    check_size(body, node)
    for read in scope.usage.reads:
        if read.word not in parameters:
            raise Refusal(_unseen(head.word, read.word), read, "Pass it in as one more.", offers)
        if read.kind == "load" or read.word not in scope.usage.scalars:
            advice = "For whole tensors, write a `def`."
            raise Refusal(f"`{head.word}` works entry by entry, so {read.word} has no axes.", read, advice)
    return Formula(tuple([Load(Tensor(name)) for name in parameters]), body, text.locate(tree))


def _unseen(definition: str, name: str) -> str:
    return f"`{definition}` sees only its parameters, and {name} is not one of them."


def _read_definition(header: Header, parameters: tuple[str, ...], scope: Scope) -> Definition:
    name, text, (*items, returned) = header.parts[0].word, scope.text, header.body
    if not (isinstance(returned, Declaration) and returned.keyword == "return"):
        raise Refusal(f"`{name}` does not end with `return`.", header, "End it with a line like `return y`.")
    reader = Reader(text, scope.vocabulary, may_define=False)
    body, results = reader.statements(items), tuple([node.word for node in returned.names])
    if reader.depth >= DEEPEST_DEFINITION:
        raise Excess(f"Definitions use one another more than {DEEPEST_DEFINITION} deep.", header)
    known = {*parameters, *target_names(*body)}
    unseen = [node for read, node in find_inputs(reader.lines)[0].items() if read not in parameters]
    for node in [*unseen, *[node for node in returned.names if node.word not in known]]:
        raise Refusal(
            _unseen(name, node.word), node, f"Its parameters are {listing(parameters or ['none'])}."
        )
    ranks = tuple([_rank(parameter, body) for parameter in parameters])
    for line in reader.lines:
        for parameter, rank in zip(parameters, ranks, strict=True):
            if not rank and (uses := line.usage.indices.get(parameter)):
                offers = [text.offer_all([(node, f"${parameter}") for node in uses], "the parameter")]
                cause = f"{parameter} is an index here, but also a parameter of `{name}`."
                raise Refusal(cause, uses[0], f"For the parameter, write `${parameter}`.", offers)
    check_indices_against_scalars(reader.lines, parameters, text)
    check_constants(Source(body, parameters, results), reader.lines, text)
    scalars = {each for each, rank in zip(parameters, ranks, strict=True) if rank == 0}
    for statement in outlined(*body):
        scalars = scalars - {statement.target} | set(assigned_scalars(statement))
    are_scalars = tuple([each in scalars for each in results])
    extent = reader.length, reader.loop_depth, reader.depth + 1
    return Definition(name, parameters, body, results, ranks, are_scalars, *extent)


def _rank(name: str, body: Sequence[SourceStatement]) -> int | None:
    """The number of subscripts with which the name is first read, if that shows."""
    for statement in body:
        if isinstance(statement, Application) and name in statement.arguments:
            return statement.definition.ranks[statement.arguments.index(name)]
        if (
            isinstance(statement, For)
            and (rank := _rank(name, (statement.header, *statement.body))) is not None
        ):
            return rank
        for each in outlined(statement):
            read = loads(*expressions_of(each)) if isinstance(each, Assignment) else []
            if isinstance(each, Assignment) and each.operator != ":=":
                read.append(Load(Tensor(each.target), each.subscripts))
            for load in read:
                if load.tensor.name == name:
                    return None if ELLIPSIS in load.subscripts else len(load.subscripts)
            if each.target == name:
                return None
    return None
