"""A program as typeset mathematics, with its sums explicit."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from tensorcalc.language import build
from tensorcalc.language.along import as_along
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
    Tensor,
)
from tensorcalc.language.syntax import (
    REDUCED_VALUE,
    Application,
    Assignment,
    Break,
    Decomposition,
    Definition,
    For,
    Rearrangement,
    Source,
    SourceStatement,
    Zeros,
    ZerosLike,
)
from tensorcalc.notation.formatting import WIDEST_LINE, format_statement

# How tightly each form binds. A sum sign reaches over a product, but not over a `+`.
_OR, _AND, _RELATION, _SUM, _SIGN, _PRODUCT, _POWER, _ATOM = range(8)

_INFIX = {
    "logical_or": (r"\lor", _OR),
    "logical_and": (r"\land", _AND),
    "remainder": (r"\bmod", _SUM),
    "equal": ("=", _RELATION),
    "not_equal": (r"\ne", _RELATION),
    "less": (r"\lt", _RELATION),
    "less_equal": (r"\le", _RELATION),
    "greater": (r"\gt", _RELATION),
    "greater_equal": (r"\ge", _RELATION),
}
_FENCES = {
    "sqrt": (r"\sqrt{", "}"),
    "conj": (r"\overline{", "}"),
    "abs": (r"\left|", r"\right|"),
    "floor": (r"\left\lfloor ", r"\right\rfloor"),
    "ceil": (r"\left\lceil ", r"\right\rceil"),
}
_SIGNS = {
    "sum": r"\sum",
    "prod": r"\prod",
    "max": r"\max",
    "min": r"\min",
    "any": r"\bigvee",
    "all": r"\bigwedge",
}
_OPERATORS = {
    ":=": "=",
    "=": r"\leftarrow",
    "+=": r"\mathrel{+}=",
    "-=": r"\mathrel{-}=",
    "*=": r"\mathrel{\times}=",
}
_NUMBERS: dict[Number, str] = {math.pi: r"\pi", math.inf: r"\infty", 1j: r"\mathrm{i}"}

#: After another factor these need a dot, or `3*2^n` would look like 32 to the n, and `2*(1/3)` like 2⅓.
_NUMERAL = re.compile(r"(?:\{|\\frac)*[0-9]")

_Piece = tuple[str, int]


def latex(source: Source) -> str:
    definitions = [line for each in _definitions(source.statements).values() for line in _definition(each)]
    lines = " \\\\\n".join([*definitions, *_lines(source.statements)])
    return f"$$\\begin{{aligned}}\n{lines}\n\\end{{aligned}}$$"


def _definitions(statements: Sequence[SourceStatement]) -> dict[str, Definition]:
    """Each `def` that is used, after those that it uses."""
    found: dict[str, Definition] = {}
    pending = list(statements[::-1])
    while pending:
        statement = pending.pop()
        if isinstance(statement, For):
            pending += statement.body[::-1]
        elif isinstance(statement, Application) and (own := statement.definition).name not in found:
            found[own.name] = own
            pending += own.body[::-1]
    return dict(sorted(found.items(), key=lambda item: item[1].depth))


def _definition(definition: Definition) -> list[str]:
    parameters, results = (
        ", ".join(map(_name, names)) for names in (definition.parameters, definition.results)
    )
    body = _indented([*_lines(definition.body), rf"&\textbf{{return }} {results}"])
    return [rf"&\textbf{{def }} {_word(definition.name)}\left({parameters}\right):", *body]


def _indented(lines: Sequence[str]) -> list[str]:
    return [r"&\quad " + line.replace("&", "", 1) for line in lines]


def _lines(statements: Sequence[SourceStatement]) -> list[str]:
    lines = []
    for statement in statements:
        if not isinstance(statement, For):
            lines.append(_statement(statement))
            continue
        bounds = ", ".join(map(_Writer(statement.header).text, statement.bounds))
        steps = rf"{_word('range')}\left({bounds}\right)"
        steps = rf"{_word('reversed')}\left({steps}\right)" if statement.is_reversed else steps
        lines += [
            rf"&\textbf{{for }} {_name(statement.variable)} \in {steps}:",
            *_indented(_lines(statement.body)),
        ]
    return lines


def _name(name: str) -> str:
    """A name is an identifier, perhaps with primes, so `_` is the only character that LaTeX would act on."""
    if name == "...":
        return r"\ldots"
    stem = name.rstrip("'")
    text = stem if len(stem) == 1 and stem != "_" else r"\mathit{" + stem.replace("_", r"\_") + "}"
    return text + name[len(stem) :]


def _word(name: str) -> str:
    return r"\operatorname{" + name.replace("_", r"\_") + "}"


def _statement(
    statement: Assignment | ZerosLike | Zeros | Decomposition | Rearrangement | Break | Application,
) -> str:
    if isinstance(statement, Break):
        return rf"&\textbf{{if }} {_Writer(statement.outlines[0]).right_side()}: \textbf{{break}}"
    if isinstance(statement, Zeros):
        lengths = ", ".join(map(_Writer(statement.outlines[0]).text, statement.lengths))
        return rf"{_name(statement.target)} &= {_word('zeros')}\left({lengths}\right)"
    if isinstance(statement, Application):
        arguments = [
            _name(each) if isinstance(each, str) else _Writer(each).right_side()
            for each in statement.arguments
        ]
        targets = ", ".join(map(_name, statement.targets))
        return rf"{targets} &= {_word(statement.definition.name)}\left({', '.join(arguments)}\right)"
    if isinstance(statement, ZerosLike):
        return rf"{_name(statement.target)} &= {_word('zeros_like')}({_name(statement.model)})"
    if isinstance(statement, Decomposition | Rearrangement):
        return _decomposition(statement)
    writer = _Writer(statement)
    target = writer.text(Load(Tensor(statement.target), statement.subscripts))
    operator = _OPERATORS.get(statement.operator, r"\leftarrow")
    right = writer.right_side(statement.operator != "^=" and len(format_statement(statement)) > WIDEST_LINE)
    notes = [
        f"{writer.text(each.start)} \\le {_name(each.index.name)} \\lt {writer.text(each.stop)}"
        for each in statement.clauses
    ]
    if statement.operator == "^=":
        right = rf"{_word(statement.reduction)}\left({target}, {right}\right)"
    return f"{target} &{operator} {right}" + (rf" \qquad \left({', '.join(notes)}\right)" if notes else "")


def _decomposition(statement: Decomposition | Rearrangement) -> str:
    text = _Writer(statement.outlines[0]).text
    arguments = [*map(text, statement.arguments)]
    arguments += [f"{_word(statement.selection or '')} = {text(statement.count)}"] if statement.count else []
    targets = ", ".join(map(text, statement.targets))
    function, *flags = map(_word, statement.function.split())
    return rf"{targets} &= {function}\left({', '.join([*arguments, *flags])}\right)"


class _Writer:
    def __init__(self, statement: Assignment) -> None:
        self._statement = statement
        self._reduced_value: _Piece | None = None
        self._pieces: dict[Expression, _Piece] = {}

    def right_side(self, may_break: bool = False) -> str:
        statement = self._statement
        # Points that meet in one entry of the target are reduced too.
        indices = (*statement.scattered, *statement.reduced)
        value = self._reduction(statement.reduction, indices, statement.body)
        if statement.finaliser is None:
            if may_break and not indices and build.is_call(statement.body, "add"):
                return " \\\\\n&\\qquad {}".join(self._terms(statement.body.children))
            return value[0]
        # The pieces so far may hold the `_` of a `funm`.
        self._reduced_value, self._pieces = value, {}
        return self.text(statement.finaliser)

    def text(self, node: Expression, tightness: int = _OR) -> str:
        text, own = self._piece(node)
        return text if own >= tightness else rf"\left({text}\right)"

    def _list(self, nodes: Sequence[Expression]) -> str:
        return ", ".join(map(self.text, nodes))

    def _reduction(self, reduction: str, indices: Sequence[Index], body: Expression) -> _Piece:
        if not indices:
            return self._piece(body)
        sign = _SIGNS.get(reduction, rf"\operatorname*{{{reduction}}}")
        return f"{sign}_{{{self._list(indices)}}} {self.text(body, _SIGN)}", _SIGN

    def _piece(self, node: Expression) -> _Piece:
        if node not in self._pieces:
            self._pieces[node] = self._new_piece(node)
        return self._pieces[node]

    def _new_piece(self, node: Expression) -> _Piece:
        match node:
            case Load() if node is REDUCED_VALUE and self._reduced_value:
                return self._reduced_value
            case Load(tensor, subscripts):
                return _name(tensor.name) + (f"_{{{self._list(subscripts)}}}" if subscripts else ""), _ATOM
            case Constant(value):
                return _number(value)
            case Index(name):
                return _name(name), _ATOM
            case Size(tensor, axis):
                return f"{_word('size')}({_name(tensor.name)}, {axis})", _ATOM
            case Group(indices):
                return f"({self._list(indices)})", _ATOM
            case Boundary(kind):
                return f"{_word(kind)}({self._list(node.children)})", _ATOM
            case Reduce(reduction, indices, body):
                return self._reduction(reduction, indices, body)
        if along := as_along(node):
            # In the function of a `funm`, `_` is an eigenvalue, and not the value of a finaliser.
            later = _Writer(self._statement) if along.function == "funm" else self
            arguments = ", ".join([self.text(along.values[0]), *map(later.text, along.values[1:])])
            arguments += rf", {_word('reverse')}" * along.is_reversed
            return rf"{_word(along.function)}_{{{self._list(along.indices)}}}\left({arguments}\right)", _ATOM
        assert isinstance(node, Call)
        return self._call(node.function, node.arguments)

    def _terms(self, terms: Sequence[Expression]) -> list[str]:
        later = [
            f"- {self.text(term.arguments[0], _SIGN)}"
            if build.is_call(term, "negative")
            else f"+ {self.text(term, _SIGN)}"
            for term in terms[1:]
        ]
        # Brackets show that a sum sign ends before the next term.
        return [self.text(terms[0], _PRODUCT if self._piece(terms[0])[1] == _SIGN else _SUM), *later]

    def _call(self, function: str, arguments: Sequence[Expression]) -> _Piece:
        first, last = arguments[0], arguments[-1]
        if function in _INFIX:
            symbol, own = _INFIX[function]
            return f"{self.text(first, own + 1)} {symbol} {self.text(last, own + 1)}", own - (own == _SUM)
        if function in _FENCES:
            return self.text(first).join(_FENCES[function]), _ATOM
        match function:
            case "add":
                return " ".join(self._terms(arguments)), _SUM
            case "multiply":
                factors = [self.text(first, _SUM if _is_negative(first) else _PRODUCT)]
                for factor in arguments[1:]:
                    text = self.text(factor, _PRODUCT)
                    factors.append((r"\cdot " if _NUMERAL.match(text) else r"\, ") + text)
                return " ".join(factors), _SUM if _is_negative(first) else _PRODUCT
            case "negative":
                return f"-{self.text(first, _SIGN)}", _SUM
            case "logical_not":
                return rf"\lnot {self.text(first, _ATOM)}", _PRODUCT
            case "divide":
                return rf"\frac{{{self.text(first)}}}{{{self.text(last)}}}", _PRODUCT
            case "floor_divide":
                return self._call("divide", arguments)[0].join(_FENCES["floor"]), _ATOM
            case "power":
                return f"{{{self.text(first, _ATOM)}}}^{{{self.text(last)}}}", _POWER
            case "abs2":
                return f"{self._call('abs', arguments)[0]}^{{2}}", _POWER
        return rf"{_word(function)}\left({self._list(arguments)}\right)", _ATOM


def _is_negative(node: Expression) -> bool:
    return build.is_call(node, "negative") or (isinstance(node, Constant) and _number(node.value)[1] == _SUM)


def _number(value: Number) -> _Piece:
    if isinstance(value, bool):
        return rf"\mathrm{{{value}}}", _ATOM
    if value.real < 0 or value.imag < 0:
        return f"-{_number(-value)[0]}", _SUM
    if value in _NUMBERS:
        return _NUMBERS[value], _ATOM
    if isinstance(value, complex):
        return _number(value.imag)[0].removesuffix(".0") + r"\mathrm{i}", _PRODUCT
    digits, _, exponent = repr(value).partition("e")
    return (rf"{digits} \cdot 10^{{{int(exponent)}}}", _PRODUCT) if exponent else (digits, _ATOM)
