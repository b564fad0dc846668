"""Names and numbers: which are legal, and what they stand for."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Container, Iterable

from tensorcalc.language.expressions import Constant, Expression, Number
from tensorcalc.language.functions import ALIASES, FUNCTIONS
from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.notation.refusals import Excess, Refusal, Span, Spanned, brief
from tensorcalc.notation.text import clean

CONSTANTS: dict[str, Number] = {
    "pi": math.pi,
    "π": math.pi,
    "im": 1j,
    "inf": math.inf,
    "True": True,
    "False": False,
}

#: Names for what other operations say, with how many arguments they take.
SUGAR = {"power": 2, "pow": 2, "square": 1, "negative": 1, "mod": 2, "clip": 3, "clamp": 3}
CALLABLE = (*(name for name, row in FUNCTIONS.items() if not row.operator), *ALIASES, *SUGAR, "size")
BOUNDARIES = ("mod", "clamp", "reflect", "pad")
#: The matrix functions that a program can name. Those that only the planner writes have no example.
MATRIX_EXAMPLES = {name: row.example for name, row in MATRIX_FUNCTIONS.items() if row.example}
#: Each with an example.
REARRANGEMENTS = {
    "sort": "v[n,k], I[n,k] := sort(D[n,m], lowest=5)",
    "argsort": "I[n,k] := argsort(D[n,m])",
    "concat": "z[n,k] := concat(a[n,i], b[n,j])",
}

COMPARISONS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
QUOTIENTS = {"/": "divide", "//": "floor_divide", "%": "remainder"}

LARGEST_INTEGER = 2**64 - 1
_LONGEST_NUMBER = 400


def read_name(written: str, start: int) -> str:
    """A name in the form that Python compares, with its primes."""
    name = written
    if not written.isascii():
        stem = written.rstrip("'")
        for offset, character in enumerate(stem):
            normal = unicodedata.normalize("NFKC", character)
            if not (("a" if offset else "") + character).isidentifier() or clean(normal) != normal:
                raise stray_character(character, start + offset)
        name = unicodedata.normalize("NFKC", stem) + written[len(stem) :]
    if name == "for":
        advice = "A loop begins `for t in range(n):`. To give an index a range, end with `(i in range(n))`."
        raise Refusal("`for` is reserved.", Span(start, start + len(written)), advice)
    return name


def stray_character(character: str, start: int) -> Refusal:
    advice = "Remove it."
    if character in "⁰¹²³⁴⁵⁶⁷⁸⁹⁻":
        advice = "Write a power with `^`, as in `x[i]^2`."
    elif character in "₀₁₂₃₄₅₆₇₈₉":
        advice = "Write a subscript in square brackets, as in `x[0]`."
    elif character in _SIGNS:
        advice = f"Write `{_SIGNS[character]}`."
    shown = f"`{character}`" if character.isprintable() else f"U+{ord(character):04X}"
    return Refusal(f"The character {shown} has no meaning here.", Span(start, start + 1), advice)


_SIGNS = {"÷": "/` or `//", "√": "sqrt(…)", "∑": "sum[j](…)", "∏": "prod[j](…)", "∞": "inf", "—": "-"}


#: Functions of other libraries that would pass for a slip.
_LOOKALIKES = {
    *("arcosh", "arcsine", "arccot", "arcsind", "arccosd", "arctand", "erfcx", "erfcinv", "erfi", "ndtri"),
    *("gamma", "dgamma", "igamma", "igammac", "rgamma", "beta", "mood", "cummean", "float16", "glu"),
    *("exp1", "iv", "logaddexp2", "logsubexp", "rq", "rrelu", "sd", "sgn"),
}


def slip_for(name: str, known: Iterable[str]) -> str | None:
    """The word that `name` misspells. A letter added to a short word, as in `sinc`, makes another one."""
    name = name[:100].lower()
    if name in _LOOKALIKES:
        return None
    swapped = [name[:n] + name[n + 1] + name[n] + name[n + 2 :] for n in range(len(name) - 1)]
    for word in known:
        if name == word or word in swapped or word == re.sub(r"([a-z])\1", r"\1", name):
            return word
        if name in _shortened(word)[1:-1] or (
            len(word) > 5 and {name, *_shortened(name)} & {word, *_shortened(word)}
        ):
            return word
    return None


def _shortened(word: str) -> list[str]:
    return [word[:n] + word[n + 1 :] for n in range(len(word))]


def is_tensor_like(name: str) -> bool:
    """Whether `name` is spelled like `x`, `A` or `W1`, as no function of a library is."""
    return name not in "ΣΠΓ" and (len(name) == 1 or (name[0].isupper() and len(name) <= 2))


def is_index_name(name: str) -> bool:
    """Whether `name`, written as a subscript, reads back as the index of that name."""
    stem = name.rstrip("'")
    return (
        stem.isidentifier()
        and name not in ("_", "for", "end")
        and (stem.isascii() or clean(unicodedata.normalize("NFKC", stem)) == stem)
    )


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "'"
    return name


def read_number(written: str, where: Spanned) -> Number:
    """The value of a literal, as in Python, but for leading zeros, which are harmless."""
    if len(written) > _LONGEST_NUMBER:
        raise Excess(f"This number has more than {_LONGEST_NUMBER} digits.", where, "Use an exponent.")
    lower = written.lower()
    value: Number
    try:
        if lower[:2] in ("0x", "0o", "0b"):
            value = int(lower, 0)
        elif lower.endswith("j"):
            value = complex(0, float(lower[:-1]))
        else:
            value = float(lower) if "." in lower or "e" in lower else int(lower)
    except ValueError:
        raise Refusal(f"`{brief(written)}` is not a number.", where, "Write numbers as in Python.") from None
    if isinstance(value, int) and value > LARGEST_INTEGER:
        raise Excess("This integer does not fit in 64 bits.", where, "Write it as a float, like `1e20`.")
    if abs(value) == math.inf:
        raise Excess("This number is too large for a float.", where, "Infinity is `inf`.")
    return value


def signed_magnitude(expression: Expression) -> tuple[bool, Number] | None:
    """Whether a real or imaginary constant is written with a minus, and the number that follows."""
    if not isinstance(expression, Constant) or isinstance(expression.value, bool):
        return None
    value = expression.value
    if isinstance(value, int):
        return value < 0, abs(value)
    if isinstance(value, complex):
        if value.real != 0 or not math.isfinite(value.imag):
            return None
        return math.copysign(1, value.imag) < 0, complex(0, abs(value.imag))
    return None if math.isnan(value) else (math.copysign(1, value) < 0, abs(value))
