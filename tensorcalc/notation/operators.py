"""Signs, sums and products, which values and subscripts read alike.

Each has one form for what prints alike, so that printed text reads back the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tensorcalc.language.expressions import Call, Constant, Expression
from tensorcalc.limits import DEEPEST
from tensorcalc.notation.refusals import Spanned, too_deep
from tensorcalc.notation.tree import Node
from tensorcalc.notation.words import COMPARISONS, QUOTIENTS, signed_magnitude


def negated(operand: Expression) -> Expression:
    """`-operand`. A minus belongs to the number that it stands before."""
    number = signed_magnitude(operand)
    if number is None or number[0]:
        return Call("negative", (operand,))
    value = number[1]
    return Constant(complex(0, -value.imag) if isinstance(value, complex) else -value)


def summed(node: Node, operands: Sequence[Expression]) -> Expression:
    terms = [operands[0]]
    for operator, term in zip(node.operators, operands[1:], strict=True):
        if operator.word == "-":
            term = Call("negative", (term,))
        elif (number := signed_magnitude(term)) and number[0]:
            term = Call("negative", (Constant(number[1]),))
        terms.append(term)
    return Call("add", tuple(terms))


def multiplied(node: Node, operands: Sequence[Expression]) -> Expression:
    if sum(operator.word != "*" for operator in node.operators) > DEEPEST:
        raise too_deep(node)
    factors = [operands[0]]
    for operator, operand in zip(node.operators, operands[1:], strict=True):
        if operator.word == "*":
            factors.append(operand)
        else:
            factors = [Call(QUOTIENTS[operator.word], (joined("multiply", factors), operand))]
    return joined("multiply", factors)


def joined(function: str, operands: Sequence[Expression]) -> Expression:
    """The sum or product of one or more operands."""
    return operands[0] if len(operands) == 1 else Call(function, tuple(operands))


def nested(function: str, operands: Sequence[Expression], where: Spanned) -> Expression:
    """A function of two arguments applied to more, from the left."""
    if len(operands) > DEEPEST + 1:
        raise too_deep(where)
    result = operands[0]
    for operand in operands[1:]:
        result = Call(function, (result, operand))
    return result


def compared(node: Node, operands: Sequence[Expression]) -> Expression:
    pairs = zip(node.operators, pairwise(operands), strict=True)
    return nested("logical_and", [Call(COMPARISONS[operator.word], pair) for operator, pair in pairs], node)
