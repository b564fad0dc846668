"""Turns typed expressions into untyped ones that bind to the same values again."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    Call,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
    Size,
    Tensor,
)
from tensorcalc.language.positions import linear
from tensorcalc.language.shapes import axis_lengths
from tensorcalc.language.statements import Statement, indices_of
from tensorcalc.language.syntax import Assignment, Clause, SourceStatement
from tensorcalc.language.traversal import walk


@dataclass(slots=True)
class Spelling:
    """The names of a program that is being written, and its statements so far."""

    names: Mapping[str, str]
    scalars: Collection[str]
    inputs: Collection[str]
    spare_names: Block
    statements: list[SourceStatement] = field(default_factory=list)
    offsets: dict[Expression, Load] = field(default_factory=dict)

    def name(self, tensor: Tensor) -> str:
        return self.names.get(tensor.name, tensor.name)

    def whole_number(self, node: Expression) -> Expression:
        return self.without_indices().whole_number(node)

    def without_indices(self) -> Speller:
        return Speller(self, {}, (), build.ZERO)

    def scope(
        self, statement: Statement, outer: Sequence[Index], body: Expression, target: Load | None
    ) -> Speller:
        """The scope of a statement. `target` is given if its subscripts count for ranges."""
        values = set(_outside_subscripts(body))
        written: dict[Index, Index] = {}
        for index in indices_of(statement):
            name = "..." if index.is_ellipsis else index.name
            while not index.is_ellipsis and (
                name in self.scalars
                or Index(name) in written.values()
                or (name in self.inputs and index in values)
            ):
                name += "'"
            written[index] = Index(name)
        sources = [body, target] if target else [body, *statement.subscripts]
        vague = [index for index in outer if not _has_evident_range(index, sources)]
        for node in walk(body):
            if isinstance(node, Reduce):
                vague += [
                    i for i in node.indices if not i.is_ellipsis and not _has_evident_range(i, [node.body])
                ]
        dots = [index for index in vague if index.is_ellipsis]
        return Speller(
            self, written, [index for index in vague if not index.is_ellipsis], _spanning(dots, body)
        )


def _outside_subscripts(root: Expression) -> Iterator[Expression]:
    pending, seen = [root], set()
    while pending:
        node = pending.pop()
        if node not in seen and not isinstance(node, Load):
            seen.add(node)
            pending += node.children
            yield node


def _has_evident_range(index: Index, roots: Sequence[Expression]) -> bool:
    """Whether the loads under `roots` give `index` its range, with no clause."""
    evident = False
    pending, seen = list(roots), set()
    while pending:
        node = pending.pop()
        if node in seen or index not in node.free:
            continue
        seen.add(node)
        pending += node.children
        if isinstance(node, Load):
            for subscript, length in zip(
                node.subscripts, axis_lengths(node.tensor, node.subscripts), strict=True
            ):
                if subscript is index and not index.is_ellipsis and length is not index.extent:
                    return False
                form = linear(subscript)
                if form.is_affine and form.terms.get(index, 0) < 0 and form.offset <= 0:
                    return False
                evident |= subscript is index
    return evident


def _spanning(dots: Sequence[Index], body: Expression) -> Expression:
    """`body`, made to mention a tensor that shows which axes `...` covers, since no clause can."""
    for index in dots:
        witness = index.extent
        assert isinstance(witness, Load)
        place = witness.subscripts.index(ELLIPSIS)
        count = len(witness.subscripts)
        axes = [Size(witness.tensor, axis if axis < place else axis - count) for axis in range(count)]
        subscripts = tuple(index if axis == place else Index(f"_{axis}", axes[axis]) for axis in range(count))
        tensor = Tensor(witness.tensor.name, tuple(each.extent for each in subscripts), body.dtype)
        # x^0 is 1 for every x, NaN included.
        one: Expression = Call("power", (Load(tensor, subscripts), build.ZERO), body.dtype)
        if count > 1:
            one = Reduce("prod", subscripts[:place] + subscripts[place + 1 :], one)
        body = Call("where", (Call("equal", (one, build.ONE)), body, build.ZERO), body.dtype)
    return body


@dataclass(slots=True)
class Speller:
    spelling: Spelling
    written: dict[Index, Index]
    needing_clauses: Sequence[Index]
    body: Expression
    _done: dict[Expression, Expression] = field(default_factory=dict)

    def index(self, index: Index) -> Index:
        return self.written.get(index, Index(index.name))

    def clauses(self) -> tuple[Clause, ...]:
        indices = dict.fromkeys(self.needing_clauses)
        return tuple(Clause(self.index(index), Constant(0), self.bound(index.extent)) for index in indices)

    def bound(self, extent: Expression) -> Expression:
        # A range that ends below its start is empty anyway.
        if build.is_call(extent, "max") and build.is_constant(extent.arguments[1], 0):
            extent = extent.arguments[0]
        return self.whole_number(extent)

    def whole_number(self, node: Expression) -> Expression:
        """A scalar that is also used as a value may be typed as complex, but here it is an integer."""
        if build.is_call(node, "cast", "real"):
            return self.whole_number(node.arguments[0])
        if isinstance(node, Call) and node.function != "int":
            return Call(node.function, tuple(map(self.whole_number, node.arguments)))
        return self.value(node)

    def value(self, node: Expression) -> Expression:
        if node not in self._done:
            self._done[node] = self._value(node)
        return self._done[node]

    def _value(self, node: Expression) -> Expression:
        if sum(index.is_ellipsis for index in node.free) > 1:
            cause = "derive cannot write a formula that depends on two different `...` at once"
            raise InputError(cause, advice="Name those axes, or use contract_grad, which knows the shapes.")
        match node:
            case Constant(value):
                return Constant(value)
            case Index():
                return self.index(node)
            case Size(tensor, axis):
                return Size(Tensor(self.spelling.name(tensor)), axis)
            case Load(tensor, subscripts):
                return Load(Tensor(self.spelling.name(tensor)), tuple(map(self.subscript, subscripts)))
            case Reduce(reduction, indices, body):
                dots = [index for index in indices if index.is_ellipsis and index not in body.free]
                return Reduce(reduction, tuple(map(self.index, indices)), self.value(_spanning(dots, body)))
            case Call("cast", (argument,)):
                return self.value(argument)
            case Call("negative", (Call("multiply" | "divide" as function, (first, *rest)),)):
                # The sign goes on the first factor, which spares a bracket.
                return Call(function, (self.value(Call("negative", (first,))), *map(self.value, rest)))
        assert isinstance(node, Call)
        return Call(node.function, tuple([self._operand(node, argument) for argument in node.arguments]))

    def _operand(self, node: Call, argument: Expression) -> Expression:
        if (
            node.function == "add"
            and argument is not node.arguments[0]
            and build.is_call(argument, "negative")
        ):
            return Call("negative", (self.value(argument.arguments[0]),))
        return self.value(argument)

    def subscript(self, node: Expression) -> Expression:
        match node:
            case Group(indices):
                return Group(tuple(map(self.index, indices)))
            case Boundary(kind, position, margins, fill):
                return Boundary(
                    kind,
                    self.subscript(position),
                    tuple(map(self.whole_number, margins)),
                    fill and self.value(fill),
                )
            case Call("cast" | "real", (argument,)):
                return self.subscript(argument)
            case Call("add" | "multiply" | "negative" as function, arguments):
                return Call(function, tuple(map(self.subscript, arguments)))
            case Index() | Constant() | Load():
                return self.value(node)
        if node.free or any([isinstance(each, Load) and each.subscripts for each in walk(node)]):
            return self.whole_number(node)
        # An offset with a name keeps the subscript short.
        spelling = self.spelling
        if node not in spelling.offsets:
            spelling.offsets[node] = Load(Tensor(spelling.spare_names.name("n")))
            spelling.statements.append(
                Assignment(spelling.offsets[node].tensor.name, (), ":=", self.whole_number(node))
            )
        return spelling.offsets[node]
