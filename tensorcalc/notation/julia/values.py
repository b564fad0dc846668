"""Julia's arithmetic and functions, in our notation."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tensorcalc.notation.julia.syntax import Part, Pasted, kind_of, operands_of, span_of, word_of
from tensorcalc.notation.refusals import Excess, counted

_LONGEST = 100_000
_CONSTANTS = {"pi": "pi", "π": "pi", "im": "im", "ℯ": "exp(1)", "Inf": "inf", "Inf32": "inf"}
_CONSTANTS |= {"true": "1", "false": "0"}
_ALIKE = """exp exp2 expm1 log log1p log2 log10 sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh
acosh atanh sinc abs abs2 sign floor ceil trunc round isnan isinf isfinite conj real imag angle erf erfc
erfinv digamma relu sigmoid softplus"""
#: By name and number of arguments. Julia's `%` and `÷` round towards zero, and Python's round down.
_FUNCTIONS = {
    **{(name, 1): f"{name}({{0}})" for name in _ALIKE.split()},
    **{(name, 2): f"{name}({{0}}, {{1}})" for name in ("max", "min", "hypot", "logaddexp", "xlogy")},
    **{
        (name, 1): "{0}" for name in ("identity", "complex", "Complex", "tensorscalar", "scalar", "transpose")
    },
    **{(name, 1): "sigmoid({0})" for name in ("σ", "logistic")},
    **{(name, 2): "({0} + {1}*im)" for name in ("complex", "Complex", "ComplexF64")},
    ("adjoint", 1): "conj({0})",
    ("atan", 2): "atan2({0}, {1})",
    ("log", 2): "(log({1})/log({0}))",
    ("exp10", 1): "(10.0^{0})",
    ("loggamma", 1): "lgamma({0})",
    ("cis", 1): "exp(im*{0})",
    ("cispi", 1): "exp(im*pi*{0})",
    ("sinpi", 1): "sin(pi*{0})",
    ("cospi", 1): "cos(pi*{0})",
    ("sech", 1): "(1/cosh({0}))",
    ("inv", 1): "(1/{0})",
    ("iszero", 1): "({0} == 0)",
    ("float", 1): "(1.0*{0})",
    ("Float32", 1): "float32({0})",
    ("Float64", 1): "float64({0})",
    ("Int", 1): "int({0})",
    ("ifelse", 3): "where({0}, {1}, {2})",
    ("clamp", 3): "clip({0}, {1}, {2})",
    ("muladd", 3): "({0}*{1} + {2})",
    ("mod", 2): "({0} % {1})",
    ("mod1", 2): "(({0} - 1) % {1} + 1)",
    ("fld", 2): "({0} // {1})",
    ("cld", 2): "(-(-{0} // {1}))",
    ("rem", 2): "where({0} < 0, -(-{0} % abs({1})), {0} % abs({1}))",
    ("div", 2): "(sign({0})*sign({1})*(abs({0}) // abs({1})))",
}
_OPERATORS = {"%": "rem", "÷": "div"}


@dataclass(frozen=True, slots=True)
class ValueWriter:
    """Each text that it gives can stand as an operand. The formatter drops the idle brackets later."""

    pasted: Pasted
    #: What a macro does in its own way: names, subscripts and more. None leaves the part to this class.
    special: Callable[[Part], str | None]

    def write(self, part: Part) -> str:
        text = self.special(part) or self._common(part)
        if len(text) > _LONGEST:
            raise Excess(f"The translation of this has more than {_LONGEST:,} characters.", span_of(part))
        return text

    def _common(self, part: Part) -> str:
        parts = part.children
        match kind_of(part):
            case "number":
                return _number(parts[0])
            case "name" if word_of(part) in _CONSTANTS:
                return _CONSTANTS[word_of(part)]
            case "name" | "field":
                return f"${self.pasted.name(part)}"
            case "bracketed" | "outside":
                return self.write(parts[0])
            case "multiple":
                return f"({_number(parts[0])}*{self.write(parts[1])})"
            case "prefixed" if (sign := parts[0].lstrip(".")) != "|":
                return {"!": "(~{})", "√": "sqrt({})"}.get(sign, f"({sign}{{}})").format(self.write(parts[1]))
            case "power" | "rational":
                sign = "^" if kind_of(part) == "power" else "/"
                return f"({sign.join(map(self.write, parts))})"
            case "sum" | "product" | "comparison" | "both" | "either":
                return self._chain(parts)
            case "choice":
                return f"where({', '.join(map(self.write, parts))})"
            case "prime":
                return f"conj({self.write(parts[0])})"
            case "forward" | "backward":
                argument, function = parts if kind_of(part) == "forward" else parts[::-1]
                return self.applied(function, [self.write(argument)])
            case "call" | "broadcast":
                function, *arguments = operands_of(part)
                if word_of(function) == "size" and len(arguments) == 2:
                    return self.length(*arguments)
                if (
                    word_of(function) in ("floor", "ceil", "round", "trunc")
                    and len(arguments) == 2
                    and word_of(arguments[0]).startswith("Int")
                ):
                    return f"int({self.applied(function, [self.write(arguments[1])])})"
                self._template(function, len(arguments))  # the function is named before any of its arguments
                return self.applied(function, list(map(self.write, arguments)))
        raise self.pasted.refusal(part)

    def _chain(self, parts: Sequence[Part]) -> str:
        text = self.write(parts[0])
        for token, operand in zip(parts[1::2], parts[2::2], strict=True):
            sign, right = token.lstrip("."), self.write(operand)
            if sign in _OPERATORS:
                text = _FUNCTIONS[_OPERATORS[sign], 2].format(f"({text})", right)
            elif sign[0] in "&|":  # these bind in another order in Julia
                text = f"(({text}) {sign[0]} {right})"
            else:
                text = f"{text} {sign} {right}"
            if len(text) > _LONGEST:
                break
        return f"({text})"

    def _template(self, function: Part, count: int) -> str:
        name = word_of(function)
        if name in ("max", "min") and count > 2:
            return f"{name}({', '.join([f'{{{n}}}' for n in range(count)])})"
        if (name, count) not in _FUNCTIONS:
            advice = "Compute it first and pass it in, or write it out as a formula."
            reason = f"no such function of {counted(count, 'argument')} is known"
            raise self.pasted.refusal(function, reason, advice)
        return _FUNCTIONS[name, count]

    def applied(self, function: Part, arguments: Sequence[str]) -> str:
        return self._template(function, len(arguments)).format(*arguments)

    def length(self, array: Part, axis: Part) -> str:
        if kind_of(axis) != "number" or not re.fullmatch("[1-9][0-9]?", axis.children[0]):
            raise self.pasted.refusal(axis, "an axis has to be a number from 1 on")
        return f"size({self.pasted.name(array)}, {int(axis.children[0]) - 1})"


def _number(token: str) -> str:
    """`2f0` is single precision. A plain number adapts to arrays of that, so it needs only to be a float."""
    return token.replace("f", "e") if not token.isdecimal() else token.lstrip("0") or "0"
