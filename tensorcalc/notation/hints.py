"""What to say when the grammar stops: mostly, habits from Julia, NumPy and paper."""

from __future__ import annotations

import re

from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.notation.connectives import CONNECTIVES, without_connectives
from tensorcalc.notation.juxtaposition import NEARBY, missing_operator
from tensorcalc.notation.refusals import Offer, Refusal, Span, brief
from tensorcalc.notation.text import Text
from tensorcalc.notation.words import is_tensor_like, stray_character

_SHAPE = "A statement looks like `C[i,k] := A[i,j] * B[j,k]`."
_WHERE = "Write `where(condition, a, b)`."
_FOR = "A loop begins with a line like `for t in range(n):`. An index needs none: end with `(i in range(n))`."
_DEF = "Write `def f(x, A):` with plain names, then its statements, and last `return y`."
_EXTREMES = "The larger of two values is `max(a, b)`, and the largest along an axis is `max[j](A[i,j])`."
_FLOAT = "Write its exponent with `e`. It takes the precision of the arrays that it meets."
_ONE_PAIR = "All of a tensor's subscripts go in one pair of brackets."
_ONLY_NAMES = "Only the name of a tensor takes subscripts."
_LIBRARY = r"\b(?:np|numpy|jnp|torch|math|Base)\."

RECURRENCE = (
    "No statement sees its own results. A recurrence is a loop, as in "
    "`h[0] := x[0]; for t in range(1, size(x, 0)): h[t] := h[t-1] + x[t]`."
)

# A pattern that covers the place where parsing stopped, the cause, the advice, and the repair if any.
_HABITS: tuple[tuple[str, str, str, str | None], ...] = (
    (r"\bfor +\w+(?= +in\b)", "`for` is reserved.", _FOR, None),
    (
        r"\b(?:while|else|elif|continue)\b(?! *[-+*^:]?=|\[)[^:]*:?",
        "The only loop is `for`, and the only test is `if condition: break`.",
        "For `while`, write `for` with `break`. To choose between values, write `where(condition, a, b)`.",
        None,
    ),
    (r"\bfor\b", "`for` is reserved.", _FOR, None),
    (r"&&|\band\b", "There is no `{}`.", "Write `&`, and bracket comparisons: `(a < b) & (b < c)`.", None),
    (r"\|\||\bor\b", "There is no `{}`.", "Write `|`, and bracket comparisons: `(a < b) | (b < c)`.", None),
    (r"!(?!=)|\bnot +\S", "Negation is written `~`.", "Write `~c`, or `~(a < b)`.", None),
    (r"~=", "There is no `~=`.", "Write `!=`.", "!="),
    (r"\bif\b|\?", "There is no `{}`.", f"{_WHERE} The only `if` is `if condition: break`.", None),
    (rf"{_LIBRARY}(?=(?:max|min)\()", "Names are written without `{}`.", _EXTREMES, None),
    (rf"{_LIBRARY}(?=(?!size)\w+\(|pi\b|inf\b)", "Names are written without `{}`.", "", ""),
    (rf"{_LIBRARY}(?=\w)", "Names are written without `{}`.", "", None),
    (r"(?<![\w.])(\d+\.?\d*|\.\d+)f([-+]?\d+)", "`{}` is a number as Julia writes it.", _FLOAT, r"\1e\2"),
    (r"\.(?:%|//)", "There is no `{}`.", "Here `%` and `//` are Python's, which round down.", None),
    (r"\.(?!\.)([-+*/^&|<>(]|[:=!]?=)", "Everything works entry by entry, so `{}` needs no dot.", "", r"\1"),
    (r"\b(\w+)\.shape\[(-?\d+)\]", "The length of an axis is written with `size`.", "", r"size(\1, \2)"),
    (r"\b(\w+)\.size\((-?\d+)\)", "The length of an axis is written with `size`.", "", r"size(\1, \2)"),
    (r"""\bfloat\(['"](-?inf)['"]\)""", "Infinity is written `inf`.", "", r"(\1)"),
    (r"\.\.\.[^][]*\] *\[", _ONE_PAIR, "", None),
    (r"\] *\[", _ONE_PAIR, "", ","),
    (r"\b((?:arg)?sort)\((\w+)\)\[(\w+)\]", _ONLY_NAMES, "", r"\1(\2[\3])"),
    (r"\)\[", _ONLY_NAMES, "Put them on the arguments, as in `exp(x[i])`.", None),
    (r"(?<=[\w\])]) *@", "There is no `@`.", "A matrix product is `A[i,j] * B[j,k]`.", None),
    (r"\]'|\.[TH]\b", "There is no transpose.", "Swap the indices, and use `conj` to conjugate.", None),
    (r"(?<!/)/=", "There is no `/=`.", "Multiply by the reciprocal: `y[i] *= 1 / x[i]`.", None),
    (r"(?://|[%&|])=", "There is no `{}`.", "The updates are `=`, `+=`, `-=`, `*=` and `^=`.", None),
    (r": +=", "`:=` is written without a space.", "", ":="),
    (r"\\ *$", "A line goes on without a backslash.", "End it with an operator, or use brackets.", None),
    (r"[{}]", "There are no curly brackets.", "Subscripts go in square ones: `A[i,j]`.", None),
    (r"\$\(", "`$` takes a name.", "Assign the scalar in a statement of its own, then write `$n`.", None),
)

_OPEN_HEADER = re.compile(r" *(for|def|if) +[\w(][^;\n]*")
_COLON_RANGE = re.compile(r"\bin +([^,:]+?) *:(?!=) *((?:[^,():]|\([^()]*\))+)")
_ROUND_SUBSCRIPTS = re.compile(r"\b([^\W\d]\w*)\(( *[^\W\d]\w?'*(?: *, *[^\W\d]\w?'*)* *)\)")
_WORD = re.compile(r"[\w.]+'*|[:+*^<>=!-]=|\|>|<\||[^ ]")


def explain_syntax(text: Text, offset: int) -> Refusal:
    """The refusal for a text that the grammar followed as far as `offset`."""
    statement = text.statement_at(offset)
    if header := _OPEN_HEADER.match(text.code, statement.start, statement.stop):
        where = Span(header.start(1), header.end())
        if not re.search(r": *(?:break)? *\Z|\) *:", header[0]) and not re.match(
            r"if.*[^=<>!]=(?!=)", text.at(where)
        ):
            advice = {"for": _FOR, "def": _DEF, "if": "Write `if condition: break`."}[header[1]]
            return Refusal(f"This is not the form of `{header[1]}`, which ends with a colon.", where, advice)
    first, last = max(statement.start, offset - NEARBY), min(statement.stop, offset + NEARBY)
    for pattern, cause, advice, repair in _HABITS:
        for match in re.compile(pattern).finditer(text.code, first, last):
            if match.start() <= offset < match.end():
                where = Span(*match.span())
                offers = [] if repair is None else [text.offer(where, match.expand(repair))]
                if match[0] in CONNECTIVES:
                    offers = without_connectives(text, where)
                return Refusal(cause.replace("{}", match[0]), where, advice, offers)
    for match in _COLON_RANGE.finditer(text.code, first, last):
        if match.start() <= offset < match.end():
            return _colon_range(text, match)
    word = _WORD.search(text.code, offset, statement.stop)
    if word is None:
        return _unfinished(text, statement)
    return _unexpected(text, statement, Span(*word.span()))


def square_brackets(text: Text, offset: int) -> Offer:
    """The statement at `offset`, with every `A(i,j)` written `A[i,j]`."""

    def repair(match: re.Match[str]) -> str:
        return f"{match[1]}[{match[2]}]" if is_tensor_like(match[1]) else match[0]

    statement = text.at(text.statement_at(offset))
    return Offer(_tidy(_ROUND_SUBSCRIPTS.sub(repair, statement)), "if these are tensors, and not functions")


def _tidy(statement: str) -> str:
    return " ".join(statement.split())


def _colon_range(text: Text, match: re.Match[str]) -> Refusal:
    def closed(found: re.Match[str]) -> str:
        high = found[2].strip()
        beyond = str(int(high) + 1) if re.fullmatch("[0-9]{1,18}", high) else f"{high} + 1"
        return f"in range({found[1]}, {beyond})"

    where = Span(match.start(1), match.end(2))
    statement = _tidy(text.at(text.statement_at(where.start)))
    offers = [
        Offer(_COLON_RANGE.sub(closed, statement), "the same numbers as in Julia"),
        Offer(_COLON_RANGE.sub(r"in range(\1, \2)", statement), "without the end, as in Python"),
    ]
    if all(found[1] == "1" for found in _COLON_RANGE.finditer(statement)):
        offers.insert(0, Offer(_COLON_RANGE.sub(r"in range(\2)", statement), "the same entries as in Julia"))
    advice = "Use `range`, which leaves out its end. Positions count from 0."
    return Refusal(f"Julia and Python read {text.quote(where)} differently.", where, advice, offers)


def _unfinished(text: Text, statement: Span) -> Refusal:
    written = text.at(statement).rstrip()
    end = statement.start + len(written)
    where = Span(max(statement.start, end - 1), end)
    if written.strip() == "return":
        return Refusal("`return` lists nothing.", where, "List the results, as in `return a, b`.")
    if written.strip() == "end":
        return Refusal("A loop needs no `end`.", where, "Its body is the indented lines, as in Python.")
    if "=" not in written:
        return Refusal("This statement assigns nothing.", where, _SHAPE)
    return Refusal("The statement stops short.", where, "Finish it, or remove the last sign.")


def _unexpected(text: Text, statement: Span, where: Span) -> Refusal:
    word, before = text.at(where), text.code[statement.start : where.start].strip()
    in_subscript = before.count("[") > before.count("]")
    if word in '"`\\' or not word[0].isprintable() or not (word[0].isascii() or word[0].isidentifier()):
        return stray_character(word[0], where.start)
    if re.search(rf"\b(?:{'|'.join(REDUCTIONS)})\[[^][]*\]\Z", before[-NEARBY:]) and re.match(r"[\w$]", word):
        return Refusal("A reduction needs round brackets.", where, "Write it like `sum[j](A[i,j] * x[j])`.")
    if word == ":" and in_subscript:
        advice = "Give the axis an index. For a part of it, end with a clause such as `(i in range(2))`."
        return Refusal("There are no slices.", where, advice)
    if re.match(r"(?:return|given) +\w", before):
        advice = "List bare names, with commas between them. Compute a result before you return it."
        return Refusal(f"`{brief(word)}` cannot stand in this list.", where, advice)
    if "=" not in before and not in_subscript:
        if word == "(" and re.search(r"\w\Z", before[-1:]):
            offers = [square_brackets(text, where.start)]
            return Refusal("Subscripts go in square brackets.", where, _SHAPE, offers)
        offers = [text.offer(where, ":=")] if word in ("==", ":") else []
        return Refusal(f"Expected a target and `:=`, but found `{brief(word)}`.", where, _SHAPE, offers)
    if word in ("=", ":=", "+=", "-=", "*="):
        advice = "Put each statement on its own line, or end it with `;`. To compare, write `==`."
        return Refusal(f"A statement has only one assignment, so `{word}` cannot stand here.", where, advice)
    if word in ("|>", "<|"):
        advice = "Inside brackets, call the function instead: `sqrt(sum[j](…))`."
        return Refusal("A finaliser applies to the whole right side.", where, advice)
    if word == "|" and not in_subscript:
        advice = "It means *or*. For a magnitude, write `abs(x[i])`, or `abs2(x[i])` for its square."
        return Refusal("`|` cannot stand here.", where, advice)
    if word == "in" or (
        word == "," and re.match(r", *[\w']+ +in\b", text.code[where.start : statement.stop])
    ):
        advice = "Ranges go in brackets at the end of the statement: `(i in range(3), j in range(1, n))`."
        return Refusal("A range cannot stand here.", where, advice)
    if re.search(r"\bin\Z", before[-3:]):
        return Refusal("Expected `range(…)`.", where, "Write `range(stop)` or `range(start, stop)`.")
    if re.match(r"[\w($]", word) and re.match(r"[\w\])'.]", before[-1:]):
        return missing_operator(text, where, in_subscript)
    if in_subscript:
        advice = "A subscript is an integer formula, like `2*i+k-$n`, `i//2` or `int(u[i]/h)`."
        return Refusal(f"`{brief(word)}` cannot stand here in a subscript.", where, advice)
    return Refusal(f"`{brief(word)}` cannot stand here.", where, _SHAPE)
