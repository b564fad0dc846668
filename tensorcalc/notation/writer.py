"""Writing expressions with as few brackets as read back the same."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TypeAlias

from tensorcalc.language.along import Along, as_along
from tensorcalc.language.expressions import (
    Boundary,
    Call,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Number,
    Reduce,
    Size,
)
from tensorcalc.language.sizes import is_symbolic
from tensorcalc.notation.words import COMPARISONS, CONSTANTS, LARGEST_INTEGER, QUOTIENTS, signed_magnitude


class _Level(IntEnum):
    """How tightly a piece of text holds together."""

    COMPARISON = 0
    OR = 1
    AND = 2
    SUM = 3
    PRODUCT = 4
    UNARY = 5
    POWER = 6
    ATOM = 7


_Piece: TypeAlias = tuple[str, _Level]

# For each operator: its sign, its own level, and the least that its left and right operands need.
_BINARY = {
    **{name: (sign, _Level.COMPARISON, _Level.SUM, _Level.SUM) for sign, name in COMPARISONS.items()},
    **{name: (sign, _Level.PRODUCT, _Level.PRODUCT, _Level.UNARY) for sign, name in QUOTIENTS.items()},
    "logical_or": ("|", _Level.OR, _Level.OR, _Level.AND),
    "logical_and": ("&", _Level.AND, _Level.AND, _Level.SUM),
    "power": ("^", _Level.POWER, _Level.ATOM, _Level.UNARY),
}
#: The operations that the grammar of subscripts has.
_IN_POSITIONS = {"add", "multiply", "negative", "floor_divide", "remainder", "power", "cast"}
_IN_POSITIONS.update(COMPARISONS.values())


@dataclass(frozen=True, slots=True)
class Writer:
    """Writes the expressions of one statement."""

    indices: frozenset[str]  # as they are written
    hidden: frozenset[str] = frozenset()  # the constants whose names a scalar has taken
    renamed: Mapping[str, str] = field(default_factory=dict)
    space: str = " "
    in_position: bool = False  # where a bare name would be an index
    counters: frozenset[str] = frozenset()  # the loop variables, which need no `$`

    def write(self, node: Expression, least: int = _Level.COMPARISON) -> str:
        text, level = self._piece(node)
        return text if level >= least else f"({text})"

    def subscript(self, node: Expression) -> str:
        if isinstance(node, Index):
            return self.renamed.get(node.name, node.name)
        return replace(self, space="", in_position=True).write(node)

    def bound(self, node: Expression) -> str:
        """A margin, a fill or a length: a value, though it stands in a subscript."""
        return replace(self, space="", in_position=False).write(node)

    def _piece(self, node: Expression) -> _Piece:
        match node:
            case Load(tensor, ()):
                name = tensor.name
                marked = self.in_position or name in self.indices or name in CONSTANTS
                return f"${name}" if marked and name not in self.counters else name, _Level.ATOM
            case Load(tensor, subscripts):
                return f"{tensor.name}[{self._subscripts(subscripts)}]", _Level.ATOM
            case Index():
                return self.subscript(node), _Level.ATOM
            case Call(function) if self.in_position and function not in _IN_POSITIONS:
                # Only the arguments of a function are values, in which everything can be said.
                text, level = replace(self, in_position=False)._piece(node)
                return text if level == _Level.ATOM else f"int({text})", _Level.ATOM
            case Call(function) if self.in_position and function in COMPARISONS.values():
                return f"({self._call(node)[0]})", _Level.ATOM
            case Call():
                return self._along(along) if (along := as_along(node)) else self._call(node)
            case Constant():
                return self._constant(node)
            case Reduce(_, (), body):
                return self._piece(body)
            case Reduce(reduction, indices, body):
                term = replace(self, in_position=False).write(body)
                return f"{reduction}[{self._subscripts(indices)}]({term})", _Level.ATOM
            case Size(tensor, axis):
                return f"size({tensor.name},{self.space}{axis})", _Level.ATOM
            case Group(indices):
                return f"({self._subscripts(indices)}{',' * (len(indices) == 1)})", _Level.ATOM
            case Boundary(kind, position, margins, fill):
                parts = [self.subscript(position), *map(self.bound, dict.fromkeys(margins))]
                parts += [] if fill is None else [f"value={self.bound(fill)}"]
                return f"{kind}({','.join(parts)})", _Level.ATOM
        raise TypeError(f"{node!r} has no notation")

    def _subscripts(self, subscripts: Sequence[Expression]) -> str:
        return ",".join([self.subscript(subscript) for subscript in subscripts])

    def _spaced(self, sign: str) -> str:
        return sign if sign == "^" else f"{self.space}{sign}{self.space}"

    def _along(self, along: Along) -> _Piece:
        parts = [self.write(value) for value in along.values]
        if along.function == "cumsum" and len(parts) == 2:
            parts[1] = f"decay={parts[1]}"
        arguments = f",{self.space}".join(parts + ["reverse=True"] * along.is_reversed)
        return f"{along.function}[{self._subscripts(along.indices)}]({arguments})", _Level.ATOM

    def _call(self, node: Call) -> _Piece:
        function, arguments = node.function, node.arguments
        if function in ("add", "multiply", "cast") and len(arguments) == 1:
            return self._piece(arguments[0])
        if function == "add":
            terms = [self.write(arguments[0], _Level.PRODUCT), *map(self._later_term, arguments[1:])]
            return "".join(terms), _Level.SUM
        if function == "multiply":
            # A quotient may lead a product, but a product within one keeps its brackets.
            first = arguments[0]
            leads = not (isinstance(first, Call) and first.function == "multiply")
            factors = [self.write(first, _Level.PRODUCT if leads else _Level.UNARY)]
            factors += [self.write(factor, _Level.UNARY) for factor in arguments[1:]]
            return self._spaced("*").join(factors), _Level.PRODUCT
        if function in ("negative", "logical_not"):
            operand = self.write(arguments[0], _Level.UNARY)
            sign = "-" if function == "negative" else "~"
            return f"{sign}({operand})" if operand.startswith("-") else sign + operand, _Level.UNARY
        if function in _BINARY:
            sign, level, left, right = _BINARY[function]
            operands = self.write(arguments[0], left), self.write(arguments[1], right)
            return self._spaced(sign).join(operands), level
        return f"{function}({f',{self.space}'.join([self.write(part) for part in arguments])})", _Level.ATOM

    def _later_term(self, term: Expression) -> str:
        if isinstance(term, Call) and term.function == "negative":
            return self._spaced("-") + self.write(term.arguments[0], _Level.PRODUCT)
        if (number := signed_magnitude(term)) and number[0]:
            return self._spaced("-") + self.write(Constant(number[1]), _Level.PRODUCT)
        return self._spaced("+") + self.write(term, _Level.PRODUCT)

    def _is_free(self, name: str) -> bool:
        return name not in self.indices and name not in self.hidden

    def _constant(self, node: Constant) -> _Piece:
        if is_symbolic(node.value):
            return self._piece(Constant(int(node.value.real)))
        value = node.value
        if isinstance(value, bool):
            if self.in_position:
                return str(int(value)), _Level.ATOM
            if self._is_free(str(value)):
                return str(value), _Level.ATOM
            return self._piece(Call("equal" if value else "not_equal", (Constant(0), Constant(0))))
        if number := signed_magnitude(node):
            text, level = self._magnitude(number[1])
            return (f"-{text}", min(level, _Level.UNARY)) if number[0] else (text, level)
        if isinstance(value, complex):
            imaginary: Expression = Constant(complex(0, value.imag))
            if not math.isfinite(value.imag):
                imaginary = Call("multiply", (Constant(value.imag), Constant(1j)))
            return self._piece(Call("add", (Constant(value.real), imaginary)))
        # NaN has no literal.
        return self._piece(Call("add", (Constant(math.inf), Constant(-math.inf))))

    def _magnitude(self, value: Number) -> _Piece:
        if isinstance(value, complex):
            if value == 1j:
                return "im" if self._is_free("im") else "1j", _Level.ATOM
            digits = repr(value.imag).removesuffix(".0")
            if "j" in self.indices or "j" in self.counters:
                return f"{digits}{self._spaced('*')}{self._magnitude(1j)[0]}", _Level.PRODUCT
            return f"{digits}j", _Level.ATOM
        if isinstance(value, int):
            if value <= LARGEST_INTEGER:
                return str(value), _Level.ATOM
            value = float(value) if value.bit_length() < 1024 else math.inf
        if value == math.inf and not self._is_free("inf"):
            return f"1e308{self._spaced('*')}10", _Level.PRODUCT
        return "pi" if value == math.pi and self._is_free("pi") else repr(float(value)), _Level.ATOM
