"""Reading subscripts, and the integer expressions that bound them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, cast

from tensorcalc.language.expressions import (
    ELLIPSIS,
    Boundary,
    Call,
    Constant,
    Expression,
    Group,
    Load,
    Reduce,
)
from tensorcalc.language.traversal import walk
from tensorcalc.notation.operators import multiplied, negated, summed
from tensorcalc.notation.refusals import Excess, Refusal
from tensorcalc.notation.scope import Scope, split_count
from tensorcalc.notation.tree import Node
from tensorcalc.notation.words import BOUNDARIES, COMPARISONS, read_number

#: Values hold subscripts, and margins and fills hold values, so the reader of values is passed in.
ValueReader: TypeAlias = Callable[[Node, Scope], Expression]

_INTEGER_FUNCTIONS = {
    *("add", "negative", "multiply", "floor_divide", "remainder", "power", "abs", "min", "max", "where"),
    *("logical_and", "logical_or", "logical_not", *COMPARISONS.values()),
}
_USE_AN_ARRAY = (
    "Pass the positions as an index array of integers, and read `x[I[i]]`. "
    "An earlier statement can compute them from integers, but not from floats: even `floor` gives a float."
)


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
        case "call" if node.word in BOUNDARIES:
            return _read_boundary(node, scope, read_value)
        case "sized":
            advice = "To give an index a range, end the statement with a clause such as `(i in range(3))`."
            raise Refusal("Only an axis of a target can state its length.", node, advice)
    return _read_position(node, scope, read_value)


def _read_position(node: Node, scope: Scope, read_value: ValueReader) -> Expression:
    match node.kind:
        case "index":
            return scope.read_position(node)
        case "scalar":
            return scope.read_scalar(node)
        case "load":
            return read_load(node, scope, read_value)
        case "count":
            digits, index = split_count(node)
            number = read_number(digits, node)
            if abs(number) >= 2**63:
                raise Excess("This position does not fit in 64 bits.", node)
            return (
                Call("multiply", (Constant(number), scope.read_position(index)))
                if index
                else Constant(number)
            )
        case "group":
            raise Refusal("A group must be a whole subscript.", node, "Write the position in full: `3*i+j`.")
        case "call":
            raise _misplaced_call(node, scope)
    operands = [_read_position(child, scope, read_value) for child in node.children]
    if node.kind == "unary":
        return negated(operands[0]) if node.word == "-" else operands[0]
    if node.kind == "sum":
        return summed(node, operands)
    for operator in node.operators:
        if operator.word == "%":
            raise Refusal("A subscript cannot hold `%`.", operator, "To wrap round the axis, write `mod(…)`.")
        if operator.word != "*":
            advice = f"To repeat entries, merge axes in the target: `y[(i,k)] := x[i]`. {_USE_AN_ARRAY}"
            raise Refusal("A subscript cannot divide.", operator, advice)
    if sum(map(_varies, operands)) > 1:
        cause = f"{scope.text.quote(node)} is not affine: a coefficient must be an integer or a `$` scalar."
        raise Refusal(cause, node, f"For a scalar n, write `$n`. {_USE_AN_ARRAY}")
    return multiplied(node, operands)


def _varies(factor: Expression) -> bool:
    return bool(factor.free) or any(isinstance(part, Load) and part.subscripts for part in walk(factor))


def _misplaced_call(node: Node, scope: Scope) -> Refusal:
    if node.word in BOUNDARIES:
        advice = f"Arithmetic can stand only inside it, as in `{node.word}(2*i+1)`."
        return Refusal(f"`{node.word}` must be the whole subscript.", node, advice)
    if node.word == "size":
        name = scope.text.unused("n")
        offer = scope.text.offer(node, f"${name}")
        offer = offer._replace(
            statement=f"{name} := {' '.join(scope.text.at(node).split())}; {offer.statement}"
        )
        return Refusal("A subscript cannot call `size`.", node, "Name the length first.", [offer])
    advice = f"Only `mod`, `clamp` and `pad` can stand there. {_USE_AN_ARRAY}"
    return Refusal(f"A subscript cannot call `{node.word}`.", node, advice)


def _read_boundary(node: Node, scope: Scope, read_value: ValueReader) -> Boundary:
    position = _read_position(node.children[0], scope, read_value)
    rest = list(node.children[1:])
    if node.word != "pad":
        if rest:
            advice = f"It goes by the axis's own length: write `{node.word}(i)`."
            raise Refusal(f"`{node.word}` takes one argument.", node, advice)
        return Boundary(cast("Literal['mod', 'clamp']", node.word), position)
    keyword = rest.pop() if rest and rest[-1].kind == "keyword" and rest[-1].word == "value" else None
    if len(rest) > 2 or any(argument.kind == "keyword" for argument in rest):
        advice = "Write `pad(i)`, `pad(i, p)` or `pad(i, before, after)`, and then `value=…` if it is not 0."
        raise Refusal("These are not the arguments of `pad`.", node, advice)
    margins = tuple([read_integer(argument, scope, read_value, "A margin") for argument in rest])
    fill = None
    if keyword:
        fill = read_value(keyword.children[0], scope._replace(index_free="A pad's value", reduced_value=None))
    return Boundary("pad", position, margins * 2 if len(margins) == 1 else margins, fill)


def read_integer(node: Node, scope: Scope, read_value: ValueReader, role: str) -> Expression:
    """A bound, a margin or a length: known before any array's entries are read."""
    expression = read_value(node, scope._replace(index_free=role, reduced_value=None))
    for part in walk(expression):
        where = scope.usage.nodes.get(part, node)
        if not node.start <= where.start < node.stop:
            where = node
        if isinstance(part, Reduce) or (isinstance(part, Load) and part.subscripts):
            advice = "Pass the number as a scalar input."
            raise Refusal(f"{role} cannot depend on the entries of an array.", where, advice)
        if (isinstance(part, Constant) and not isinstance(part.value, int)) or (
            isinstance(part, Call) and part.function not in _INTEGER_FUNCTIONS
        ):
            advice = "Use integers, scalars and `size`, with `+`, `-`, `*`, `//`, `min`, `max` and `where`."
            slashes = [(operator, "//") for operator in where.operators if operator.word == "/"]
            offers = [scope.text.offer_all(slashes, "rounding down")] if slashes else []
            raise Refusal(f"{role} must be an integer expression.", where, advice, offers)
    return expression
