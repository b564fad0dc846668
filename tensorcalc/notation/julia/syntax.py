"""Julia's text as a tree, and its names as ours."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from lark import Lark, Tree, UnexpectedInput

from tensorcalc.limits import DEEPEST
from tensorcalc.notation.refusals import Refusal, Span, brief, too_deep
from tensorcalc.notation.text import clean
from tensorcalc.notation.tree import grammar_text

#: A tree, or one of its tokens.
Part: TypeAlias = Any

#: Julia takes `′` for a letter, and `'` for the adjoint. This letter keeps the two apart.
PRIME = "ʹ"
_COMMENT = re.compile(r"#=.*?=#|#[^\n]*", re.DOTALL)
_STRUCTURE = re.compile(r"[][()\n;]|\b(?:begin|end)\b")
_SPELT_OUT = str.maketrans(
    {PRIME: "_prime", "+": "_plus_", **dict.fromkeys("-−", "_minus_"), **dict.fromkeys(".,[(", "_")}
    | dict.fromkeys("])$", "")
)
_INNER_MACRO = re.compile(r"(@(?!tullio|tensor|einsum|einsimd|vielsum|vielsimd)\w+)")
_WORD = re.compile(r"@?\w+!?|->|\S")


def shown(text: str) -> str:
    return clean(text.replace("′", PRIME).replace("″", 2 * PRIME))


def julia_tree(text: str) -> Part:
    """Of a text as it is `shown`."""
    code = _with_lines_joined(_COMMENT.sub(lambda comment: " " * len(comment[0]), text))
    try:
        return _parser().parse(code)
    except UnexpectedInput as error:
        is_at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
        word = None if is_at_end else _WORD.search(text, error.pos_in_stream or 0)
    if "@" not in code:
        advice = "Begin with `@tullio`, `@tensor`, `@tensoropt` or `@einsum`: they sum in different ways."
        raise Refusal("This statement has no macro.", Span(0, len(text.rstrip())), advice)
    if inner := _INNER_MACRO.search(code):
        raise Refusal(f"`{brief(inner[1])}` cannot be translated from Julia here.", Span(*inner.span(1)))
    if word is None:
        raise Refusal("The statement stops short.", Span(len(text.rstrip()) - 1, len(text.rstrip())))
    raise Refusal(f"`{brief(word[0])}` cannot be translated from Julia here.", Span(*word.span()))


def _with_lines_joined(code: str) -> str:
    """With every sign in its place. Inside square brackets, `;`, `begin` and `end` get other spellings."""
    signs, opened = list(code), list[str]()
    for match in _STRUCTURE.finditer(code):
        sign, start, inside = match[0], match.start(), opened[-1] if opened else ""
        if sign in ("begin", "end", ";") and "[" in opened:
            signs[start] = "¦" if sign == ";" else "_"
        elif sign in ("(", "[", "begin"):
            opened.append(sign)
        elif sign in (")", "]", "end"):
            del opened[-1:]
        elif sign == "\n" and (
            inside in ("(", "[")
            or code[max(0, start - 200) : start].rstrip().endswith(tuple("+-*/^%&|<>=?:,÷"))
        ):
            signs[start] = " "
        if len(opened) > DEEPEST:
            raise too_deep(Span(*match.span()))
    return "".join(signs)


@cache
def _parser() -> Lark:
    return Lark(grammar_text("julia.lark"), parser="lalr", propagate_positions=True)


def kind_of(part: Part) -> str:
    return str(part.data) if isinstance(part, Tree) else ""


def span_of(part: Part) -> Span:
    place = part.meta if isinstance(part, Tree) else part
    return Span(place.start_pos, place.end_pos)


def word_of(part: Part) -> str:
    """The name that it is, without a module in front; or nothing."""
    if kind_of(part) == "field" and word_of(part.children[0]) in ("Base", "NNlib", "TensorOperations"):
        return str(part.children[1][1:])
    return str(part.children[0]) if kind_of(part) == "name" else ""


def operands_of(part: Part) -> list[Part]:
    return [each for each in part.children if isinstance(each, Tree)]


def function_of(array: Part) -> str:
    """That of an array written `f(A)`, `f.(A)` or `A'`; or nothing. An entrywise one ends in a dot."""
    if kind_of(array) == "prime":
        return "adjoint"
    parts = operands_of(array)
    name = word_of(parts[0]) if kind_of(array) in ("call", "broadcast") and len(parts) == 2 else ""
    return name + "." * bool(name and (kind_of(array) == "broadcast" or name in ("conj", "real", "imag")))


def unbracketed(part: Part) -> Part:
    while kind_of(part) == "bracketed":
        part = part.children[0]
    return part


@dataclass(slots=True)
class Pasted:
    """The text, and the names that its variables have got."""

    text: str
    originals: dict[str, str] = field(default_factory=dict)

    def at(self, part: Part) -> str:
        return self.text[slice(*span_of(part))]

    def refusal(self, part: Part, reason: str = "", advice: str = "") -> Refusal:
        cause = f"`{brief(self.at(part))}` cannot be translated from Julia{f': {reason}' * bool(reason)}."
        return Refusal(cause, span_of(part), advice)

    def name(self, part: Part) -> str:
        """For an array or a number. `env.C`, `A[n+1]` and `f(A)` are inputs: `env_C`, `A_n_plus_1`, `f_A`."""
        written = "".join(self.at(part).split())
        name = unicodedata.normalize("NFKC", written).translate(_SPELT_OUT)
        name += "_" * (name in ("for", "inf", "_"))
        if not name.isidentifier():
            raise self.refusal(part, "an input needs a name", "Compute it first, and give it a plain one.")
        if self.originals.setdefault(name, written) != written:
            raise self.refusal(
                part, f"it would get the same name as `{self.originals[name]}`", "Rename one of them."
            )
        return name


def index_name(written: str, taken: dict[str, str]) -> str:
    """`taken` has our name for each spelling so far. An index is never seen from outside, so any will do."""
    if (key := written.replace(PRIME, "'")) not in taken:
        stem = unicodedata.normalize("NFKC", key.rstrip("'"))
        name = f"{'o' if stem[0] == '-' else 'i'}{stem.lstrip('-')}" if stem.lstrip("-").isdecimal() else stem
        name = name if name.isidentifier() and name not in ("for", "_", "inf", "pi", "im", "π") else "k"
        primes = key[len(key.rstrip("'")) :]
        while name + primes in taken.values():
            name += "_"
        taken[key] = name + primes
    return taken[key]
