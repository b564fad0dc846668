"""Reading subscripts, and the integer expressions that bound them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

from tensorcalc.language.along import as_along
from tensorcalc.language.build import is_call
from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    BoundaryKind,
    Call,
    Constant,
    Expression,
    Group,
    Load,
    Reduce,
)
from tensorcalc.language.syntax import WHOLE_FUNCTIONS
from tensorcalc.language.traversal import walk
from tensorcalc.notation.operators import compared, multiplied, negated, summed
from tensorcalc.notation.refusals import Excess, Refusal
from tensorcalc.notation.scope import Formula, Scope, split_count
from tensorcalc.notation.tree import Node
from tensorcalc.notation.words import SUGAR, read_number

#: Values hold subscripts, and margins and fills hold values, so the reader of values is passed in.
ValueReader: TypeAlias = Callable[[Node, Scope], Expression]

#: Their results are floats, but whole ones, so as a position they need no `int`.
_ROUNDING = ("floor", "ceil", "round", "trunc")


def read_load(node: Node, scope: Scope, read_value: ValueReader) -> Load:
    if not node.children:
        return scope.read_scalar(node)
    tensor = scope.read_tensor(node)
    subscripts = tuple([read_subscript(child, scope, read_value) for child in node.children])
    check_together(node, subscripts)
    load = Load(tensor, subscripts)
    scope.place(load, node)
    return load


def check_together(node: Node, subscripts: Sequence[Expression]) -> None:
    """Refuse subscripts that are fine alone, but not on one tensor."""
    if subscripts.count(ELLIPSIS) > 1:
        raise Refusal(f"{node.word} has `...` twice.", node, "Name the axes that one of them stands for.")
    pads = [
        subscript for subscript in subscripts if isinstance(subscript, Boundary) and subscript.kind == "pad"
    ]
    if len({_fill(pad) for pad in pads}) > 1:
        cause = f"The pads of {node.word} hold different values, so it is unclear what a corner holds."
        raise Refusal(cause, node, "Give each the same `value=`, or pad one axis in an earlier statement.")


def _fill(pad: Boundary) -> object:
    return pad.fill.value if isinstance(pad.fill, Constant) else pad.fill or 0


def read_subscript(node: Node, scope: Scope, read_value: ValueReader) -> Expression:
    match node.kind:
        case "index":
            return scope.read_position(node)
        case "ellipsis":
            if scope.index_free:
                raise Refusal(f"{scope.index_free} cannot depend on `...`.", node, "Use a scalar.")
            return ELLIPSIS
        case "group":
            for child in node.children:
                if child.kind != "index":
                    advice = "Write a group like `(i,j)`, or the position in full, like `3*i+j`."
                    raise Refusal("A group holds only bare indices.", child, advice)
            return Group(tuple([scope.read_index(child) for child in node.children]))
        case "boundary" if not _is_a_formula(node):
            return _read_boundary(node, scope, read_value)
        case "comparison" if not node.bracketed:
            advice = "To choose entries by a condition, write `where(x[i] > 0, x[i], 0)`."
            raise Refusal("A comparison cannot stand here in a subscript.", node.operators[0], advice)
        case "sized":
            advice = "To give an index a range, end the statement with a clause such as `(i in range(3))`."
            raise Refusal("Only an axis of a target can state its length.", node, advice)
    return read_position(node, scope, read_value)


def read_position(node: Node, scope: Scope, read_value: ValueReader) -> Expression:
    match node.kind:
        case "index":
            return scope.read_position(node)
        case "scalar":
            return scope.read_scalar(node)
        case "load":
            return read_load(node, scope, read_value)
        case "count":
            number, index = _read_count(node, scope)
            return Call("multiply", (number, index)) if index else number
        case "power" if (base := node.children[0]).kind == "count" and not base.bracketed:
            # `2i^2` is `2*i^2`, as on paper and in Julia.
            number, index = _read_count(base, scope)
            power = Call("power", (index or number, read_position(node.children[1], scope, read_value)))
            return Call("multiply", (number, power)) if index else power
        case "group":
            raise Refusal("A group must be a whole subscript.", node, "Write the position in full: `3*i+j`.")
        case "boundary" if not _is_a_formula(node):
            advice = f"Arithmetic can stand only inside it, as in `{node.word}(2*i+1)`."
            raise Refusal(f"`{node.word}` must be the whole subscript.", node, advice)
        case "call" | "reduce" | "boundary" | "name":
            value = read_value(node, scope)
            return Call("int", (value,)) if isinstance(value, Call) and value.function in _ROUNDING else value
    operands = [read_position(child, scope, read_value) for child in node.children]
    match node.kind:
        case "unary":
            return negated(operands[0]) if node.word == "-" else operands[0]
        case "sum":
            return summed(node, operands)
        case "power":
            return Call("power", tuple(operands))
        case "comparison":
            return compared(node, operands)
    if slashes := [(operator, "//") for operator in node.operators if operator.word == "/"]:
        offers = [
            scope.text.offer_all(slashes, "of integers, rounding down"),
            scope.text.offer(node, f"int({scope.text.at(node)})", "of floats, towards zero"),
        ]
        raise Refusal("A position is an integer, but `/` gives a float.", slashes[0][0], offers=offers)
    return multiplied(node, operands)


def _read_count(node: Node, scope: Scope) -> tuple[Constant, Expression | None]:
    """The number, and the index that follows it in `2j`."""
    digits, index = split_count(node)
    number = read_number(digits, node)
    if abs(number) >= 2**63:
        raise Excess("This position does not fit in 64 bits.", node)
    return Constant(number), scope.read_position(index) if index else None


def _is_a_formula(boundary: Node) -> bool:
    """Whether it is `mod(i, n)` or `clamp(i, low, high)`, which do not go by the length of the axis."""
    return len(boundary.children) == SUGAR.get(boundary.word)


def _read_boundary(node: Node, scope: Scope, read_value: ValueReader) -> Boundary:
    own = scope.vocabulary.meanings.get(node.word)
    if isinstance(own, Formula) and len(own.parameters) == len(node.children):
        cause = f"In a subscript, `{node.word}` could be the boundary, or your definition of that name."
        raise Refusal(cause, node, "Give the definition another name.")
    position = read_position(node.children[0], scope, read_value)
    rest = list(node.children[1:])
    if node.word != "pad":
        if rest:
            advice = f"It goes by the axis's own length: write `{node.word}(i)`."
            raise Refusal(f"`{node.word}` takes one argument.", node, advice)
        return Boundary(cast("BoundaryKind", node.word), position)
    keyword = rest.pop() if rest and rest[-1].kind == "keyword" and rest[-1].word == "value" else None
    if len(rest) > 2 or any(argument.kind == "keyword" for argument in rest):
        advice = "Write `pad(i)`, `pad(i, p)` or `pad(i, before, after)`, and then `value=…` if it is not 0."
        raise Refusal("These are not the arguments of `pad`.", node, advice)
    margins = tuple([read_integer(argument, scope, read_value, "A margin") for argument in rest])
    fill = None
    if keyword:
        fill = read_value(keyword.children[0], scope._replace(index_free="A pad's value", reduced_value=None))
    return Boundary("pad", position, margins * 2 if len(margins) == 1 else margins, fill)


def read_integer(
    node: Node, scope: Scope, read_value: ValueReader, role: str, may_vary: bool = False
) -> Expression:
    """A bound, a margin or a length. Unless it `may_vary`, it is known before any array is read."""
    expression = read_value(node, scope._replace(index_free="" if may_vary else role, reduced_value=None))
    parts = walk(expression)
    converted = set(walk(*[part for part in parts if isinstance(part, Load) or is_call(part, "int")]))
    for part in parts:
        where = scope.usage.nodes.get(part, node)
        if not node.start <= where.start < node.stop:
            where = node
        if isinstance(part, Reduce) or as_along(part):
            raise Refusal(f"{role} cannot hold a reduction.", where, "Compute it in an earlier statement.")
        if isinstance(part, Load) and part.subscripts and not may_vary:
            advice = "Pass the number as a scalar input."
            raise Refusal(f"{role} cannot depend on the entries of an array.", where, advice)
        if part not in converted and (
            (isinstance(part, Constant) and not isinstance(part.value, int))
            or (isinstance(part, Call) and part.function not in WHOLE_FUNCTIONS)
        ):
            advice = "Use integers, scalars and `size`, with `+`, `-`, `*`, `//`, `min`, `max` and `int`."
            slashes = [(operator, "//") for operator in where.operators if operator.word == "/"]
            offers = [scope.text.offer_all(slashes, "rounding down")] if slashes else []
            offers.append(scope.text.offer(node, f"int({scope.text.at(node)})", "towards zero"))
            raise Refusal(f"{role} must be an integer expression.", where, advice, offers)
    return expression
