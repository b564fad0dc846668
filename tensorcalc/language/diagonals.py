"""A diagonal is `where(i == j, …, 0)`. It moves out through whatever keeps zero, and cancels a sum."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.language import build
from tensorcalc.language.expressions import BOOLEAN, INTEGER, Call, Constant, Expression, Index, Load, Reduce
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import linear
from tensorcalc.language.rewriting import rebuild, substitute
from tensorcalc.language.statements import Define, Opaque, Scatter, Statement


def split_diagonal(expression: Expression) -> tuple[list[Expression], Expression]:
    """The equalities outside which `expression` is zero, and its value where they hold."""
    conditions = []
    while build.is_call(expression, "where"):
        condition, chosen, otherwise = expression.arguments
        if not (build.is_constant(otherwise, 0) and _is_equality(condition)):
            break
        conditions.append(condition)
        expression = chosen
    return conditions, expression


def on_diagonal(conditions: Sequence[Expression], value: Expression) -> Expression:
    for condition in reversed(dict.fromkeys(conditions)):
        value = build.where(condition, value, build.constant(0, value.dtype))
    return value


def _is_equality(condition: Expression) -> bool:
    return (
        build.is_call(condition, "equal")
        and condition.arguments[0].dtype == INTEGER
        and any(isinstance(side, Index) for side in condition.arguments)
        and all(linear(side).is_affine for side in condition.arguments)
    )


def move_diagonals_out(node: Expression) -> Expression | None:
    """A rule for `rewrite`."""
    if isinstance(node, Reduce):
        return _cancel_sum(node) if node.reduction == "sum" else None
    if not isinstance(node, Call):
        return None
    if node.function == "cast" and _is_equality(node.arguments[0]):
        return on_diagonal(node.arguments, build.constant(1, node.dtype))
    if not any([build.is_call(argument, "where") for argument in node.arguments]):
        return None
    arguments = list(node.arguments)
    conditions: list[Expression] = []
    if node.function == "add":
        splits = [split_diagonal(term) for term in arguments]
        conditions = [each for each in splits[0][0] if all(each in own for own, _ in splits)]
        arguments = [
            on_diagonal([each for each in own if each not in conditions], rest) for own, rest in splits
        ]
    for place in _zero_keeping_arguments(node):
        own, arguments[place] = split_diagonal(arguments[place])
        conditions += own
    return on_diagonal(conditions, rebuild(node, arguments)) if conditions else None


def _zero_keeping_arguments(node: Call) -> Sequence[int]:
    last = node.arguments[-1]
    match node.function:
        case "multiply" | "mul_no_nan":
            return range(len(node.arguments))
        case "power":
            return [0] if isinstance(last, Constant) and last.value.real > 0 else []
        case "where":
            return [1] if build.is_constant(last, 0) and not _is_equality(node.arguments[0]) else []
    return [0] if node.function == "divide" or FUNCTIONS[node.function].keeps_zero else []


def _cancel_sum(node: Reduce) -> Expression | None:
    conditions, value = split_diagonal(node.body)
    if build.is_call(value, "add") and not conditions:
        cancelling = [term for term in value.arguments if _solution(split_diagonal(term)[0], node.indices)]
        if not cancelling:
            return None
        others = [term for term in value.arguments if term not in cancelling]
        parts = [*cancelling, build.add(*others)] if others else cancelling
        return build.add(*[_summed(node.indices, part) for part in parts])
    if solution := _solution(conditions, node.indices):
        index, position = solution
        body = substitute(node.body, {index: position})
        return _summed([each for each in node.indices if each is not index], body)
    outer = [each for each in conditions if set(each.free).isdisjoint(node.indices)]
    if not outer:
        return None
    inner = on_diagonal([each for each in conditions if each not in outer], value)
    return on_diagonal(outer, build.reduce("sum", node.indices, inner))


def _summed(indices: Sequence[Index], body: Expression) -> Expression:
    total = build.reduce("sum", indices, body)
    return (isinstance(total, Reduce) and move_diagonals_out(total)) or total


def _solution(conditions: Sequence[Expression], indices: Sequence[Index]) -> tuple[Index, Expression] | None:
    """One of `indices` that a condition pins to a position that always lies in its range."""
    for condition in conditions:
        left, right = condition.children
        for index, position in ((right, left), (left, right)):
            if isinstance(index, Index) and index in indices and _lies_within(position, index):
                return index, position
    return None


def _lies_within(position: Expression, index: Index) -> bool:
    if isinstance(position, Index) and position.extent is index.extent:
        return True
    if index in position.free or not all(isinstance(i.extent, Constant) for i in (index, *position.free)):
        return False
    lowest, highest = linear(position).bounds()
    return lowest >= 0 and highest < index.length


def on_its_diagonals(statement: Statement) -> Statement:
    """The statement with a point only where its body is not zero: `y[i,i] := …`."""
    if isinstance(statement, Opaque) or (isinstance(statement, Scatter) and statement.combine != "sum"):
        return statement
    if isinstance(statement, Define) and statement.body.dtype == BOOLEAN:
        return statement
    indices, subscripts, body = statement.indices, statement.subscripts, statement.body
    while solution := _solution(split_diagonal(body)[0], indices):
        values = dict([solution])
        indices = tuple([index for index in indices if index not in values])
        subscripts = substitute(Load(statement.target, subscripts), values).children
        body = substitute(body, values)
    if body is statement.body:
        return statement
    if isinstance(statement, Define):
        return Scatter(statement.target, None, subscripts, indices, body, "set")
    return Scatter(statement.target, statement.base, subscripts, indices, body)
