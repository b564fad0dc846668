"""A statement of `@tullio` or `@einsum`: subscripts are positions from 1, and one reduction goes round all.

Our index `i` is Julia's less one, so a bare subscript stays as it is, and `x[2i]` becomes `x[2*i+1]`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcalc.notation.julia.syntax import (
    Part,
    Pasted,
    function_of,
    index_name,
    kind_of,
    operands_of,
    unbracketed,
    word_of,
)
from tensorcalc.notation.julia.values import ValueWriter

#: Our name for each, and the formula that joins two values.
REDUCTIONS = {
    "+": ("sum", "({} + {})"),
    "*": ("prod", "({}*{})"),
    "max": ("max", "max({}, {})"),
    "min": ("min", "min({}, {})"),
    "&": ("all", "({} & {})"),
    "|": ("any", "({} | {})"),
    "logaddexp": ("logsumexp", "logaddexp({}, {})"),
}
#: The reductions that go with each of Tullio's updates.
_UPDATES = {"+=": ["+"], "-=": ["+"], "*=": ["*"], "^=": ["max", "min", "&", "|"]}
#: The coefficient of each term of a position. The empty text stands for 1.
_Terms = dict[str, int]


class Settings(NamedTuple):
    """The macro's other arguments."""

    is_einsum: bool
    reduction: str | None
    ranges: Sequence[Part]
    options: Mapping[str, Part]


def _written(terms: _Terms) -> str:
    ordered = [(text, terms[text]) for text in sorted(terms, key=lambda text: not text) if terms[text]]
    pieces = [
        f"{n:+}*{text}" if text and abs(n) != 1 else f"{n:+}".removesuffix("1" * bool(text)) + text
        for text, n in ordered
    ]
    return "".join(pieces).removeprefix("+") or "0"


def _plus(one: _Terms, two: _Terms, scale: int = 1) -> _Terms:
    return {text: one.get(text, 0) + scale * two.get(text, 0) for text in {**one, **two}}


@dataclass(slots=True)
class Loops:
    """Translates one statement."""

    pasted: Pasted
    settings: Settings
    names: dict[str, str] = field(default_factory=dict)
    #: What Julia's index exceeds ours by. One that only has a range keeps Julia's numbers.
    origins: dict[str, int] = field(default_factory=dict)
    #: The indices whose ranges need not start at the first position.
    shifted: set[str] = field(default_factory=set)
    ranks: dict[str, int] = field(default_factory=dict)
    #: The formulas of the variables of a `begin … end`, and of a finaliser's `_`.
    variables: dict[str, str] = field(default_factory=dict)

    def statement(self, target: Part, operator: str, right: Part, result: str) -> str:
        is_tullio = not self.settings.is_einsum
        reduction = self.settings.reduction or ("*" if operator == "*=" and is_tullio else "+")
        if is_tullio and reduction not in _UPDATES.get(operator, [reduction]):
            raise self.pasted.refusal(target, f"`{operator}` does not go with the reduction `{reduction}`")
        self._find_indices(target, right)
        stages: list[Part] = []
        while kind_of(right) in ("forward", "backward") and is_tullio:
            right, stage = right.children if kind_of(right) == "forward" else right.children[::-1]
            stages.insert(0, stage)
        value, clauses = self._value(right), ", ".join(map(self._clause, self.settings.ranges))
        place, kept = self._target(target, operator, result)
        operator = ":=" if operator == "=" and "[" not in place else operator
        reduced, (ours, join) = [name for name in self.origins if name not in kept], REDUCTIONS[reduction]
        prefix = f"({reduction}) " if operator == "^=" or (operator == "*=" and reduction == "*") else "(+) "
        if reduced and (reduction != "+" or stages or "init" in self.settings.options or operator == "*="):
            value = f"{ours}[{','.join(reduced)}]({value})"
        if start := self.settings.options.get("init"):
            if operator not in (":=", "=") or not reduced:
                raise self.pasted.refusal(
                    start, "`init=` needs a reduction, and a result that is not updated"
                )
            value = join.format(self._value(start), value)
        if stages and operator not in (":=", "="):
            value, operator, prefix = join.format(place, value), "=", "(+) "
        for stage in stages:
            self.variables["_"] = value
            has_place = "_" in map(word_of, stage.iter_subtrees())
            value = self._value(stage) if has_place else self._writer.applied(stage, [value])
        return f"{prefix}{place} {operator} {value}{f' ({clauses})' * bool(clauses)}"

    @property
    def _writer(self) -> ValueWriter:
        return ValueWriter(self.pasted, self._special)

    def _value(self, part: Part) -> str:
        return self._writer.write(part)

    def _find_indices(self, *parts: Part) -> None:
        """Every bare name in a subscript is one."""
        assigned = {word_of(each.children[0]) for part in parts for each in part.find_data("assignment")}
        bare: set[str] = set()

        def visit(part: Part, is_subscript: bool) -> None:
            kind, operands = kind_of(part), operands_of(part)
            if is_subscript and (word := self._word(part)) and word not in ("_", "_nd", "_egin", *assigned):
                self.origins[index_name(word, self.names)] = 1
            elif kind == "load":
                visit(operands[0], False)
                bare.update(map(self._word, operands[1:]))
                self.ranks["".join(self.pasted.at(operands[0]).split())] = len(operands) - 1
                for each in operands[1:]:
                    visit(each, True)
            elif kind != "outside":
                is_call = kind in ("call", "broadcast")
                if not (is_call and word_of(operands[0]) in ("size", "length")):
                    for each in operands[is_call:]:
                        visit(each, is_subscript)

        for part in parts:
            visit(part, False)
        for member in self.settings.ranges:
            if not (word := self._word(member.children[0])):
                raise self.pasted.refusal(member.children[0], "only an index can have a range")
            self.origins[index_name(word, self.names)] = int(word in bare)

    def _word(self, part: Part) -> str:
        """A name, with its primes."""
        inner = self._word(part.children[0]) if kind_of(part) == "prime" else ""
        return f"{inner}'" if inner else word_of(part).replace("ʹ", "'") if kind_of(part) == "name" else ""

    def _index(self, part: Part) -> str | None:
        return self.names.get(self._word(part))

    def _special(self, part: Part) -> str | None:
        operands = operands_of(part)
        if word_of(part) in self.variables:
            return self.variables[word_of(part)]
        if index := self._index(part):
            return f"({index} + 1)" if self.origins[index] else index
        match kind_of(part):
            case "outside":
                return ValueWriter(
                    self.pasted,
                    lambda each: self._special(each) if kind_of(each) in ("load", "call") else None,
                ).write(operands[0])
            case "load":
                return self._load(*self._flat(part))
            case "field" if any(part.find_data("load")):
                raise self.pasted.refusal(
                    part, "the entries of an array have no fields", "Pass that field as an array."
                )
            case "call" if word_of(operands[0]) == "length" and len(operands) == 2:
                return self._count(operands[1])
            case "block":
                for each in operands[:-1]:
                    if (
                        kind_of(each) != "assignment"
                        or each.children[1] != "="
                        or not word_of(each.children[0])
                    ):
                        raise self.pasted.refusal(each, "a block may only give names to values")
                    self.variables[word_of(each.children[0])] = self._value(each.children[2])
                return self._value(operands[-1])
        return None

    def _count(self, array: Part) -> str:
        if not (rank := self.ranks.get("".join(self.pasted.at(array).split()))):
            raise self.pasted.refusal(
                array, "its number of axes is not known", "Write `size(…, 1)` or `axes(…, 1)`."
            )
        return f"({'*'.join([f'size({self.pasted.name(array)}, {axis})' for axis in range(rank)])})"

    def _flat(self, load: Part) -> tuple[Part, list[Part]]:
        """The array and its subscripts. An array of arrays, `A[i][j]`, is one with both axes."""
        array, *subscripts = operands_of(load)
        if load.children[2::2] != [","] * len(load.children[2::2]):
            raise self.pasted.refusal(load, "only `@tensor` takes subscripts without commas")
        array, outer = self._flat(array) if kind_of(array) == "load" else (unbracketed(array), [])
        return array, [*outer, *subscripts]

    def _load(self, array: Part, subscripts: Sequence[Part]) -> str:
        parts = operands_of(array)
        function = function_of(array)
        if function in ("adjoint", "transpose") and len(subscripts) == 2:
            return ("conj({})" if function == "adjoint" else "{}").format(
                self._load(parts[-1], subscripts[::-1])
            )
        if function.endswith("."):
            return self._writer.applied(parts[0], [self._load(parts[1], subscripts)])
        if word_of(array) in self.variables:
            raise self.pasted.refusal(array, "a block's variable has to be a number")
        if any(map(self._index, [each for inner in parts for each in inner.iter_subtrees()])):
            raise self.pasted.refusal(array, "which array this is depends on an index")
        name = self.pasted.name(array)
        written = [self._subscript(each, f"size({name}, {axis})") for axis, each in enumerate(subscripts)]
        return f"{name}[{','.join(written)}]" if written else f"${name}"

    def _subscript(self, part: Part, length: str) -> str:
        function, *arguments = operands_of(part) if kind_of(part) == "call" else [None]
        name = word_of(function)
        if (name in ("mod", "clamp") and len(arguments) == 1) or (name == "pad" and arguments):
            fill = self.settings.options.get("pad") if name == "pad" else None
            own = [self._position(arguments[0], length), *map(self._value, arguments[1:])]
            self.shifted.update(self._terms(arguments[0], length) if name == "pad" else ())
            return f"{name}({', '.join([*own, *([f'value={self._value(fill)}'] if fill else [])])})"
        text = self._position(part, length)
        if text.startswith("-") and text[1:].isdecimal():
            raise self.pasted.refusal(part, "positions start at 1")
        # Only here does a negative number count from the end, and Julia's never does.
        return (
            f"max({text}, {text})"
            if "$" in text and not self._terms(part, length).keys() & self.origins.keys()
            else text
        )

    def _position(self, part: Part, length: str) -> str:
        terms = _plus(self._terms(part, length), {"": -1})
        text = _written(terms)
        self.shifted.update(terms if text not in self.origins else ())
        return text

    def _terms(self, part: Part, length: str) -> _Terms:
        """Julia's position. `length` is what `end` stands for."""
        part, word = unbracketed(part), word_of(unbracketed(part))
        kind, operands, signs = kind_of(part), operands_of(part), part.children[1::2]
        if word in ("_nd", "_egin"):
            return {length if word == "_nd" else "": 1}
        if word not in self.variables and (index := self._index(part)):
            return {index: 1, "": self.origins[index]}
        if kind == "number" and part.children[0].isdecimal() and len(part.children[0]) < 19:
            return {"": int(part.children[0])}
        if kind == "symbol" and part.children[1:] and self.settings.is_einsum:
            return {f"${self.pasted.name(part.children[1])}": 1}
        if kind == "symbol" or kind == "range" or word == "_":
            raise self.pasted.refusal(part, "a subscript has to be one position", "Give the axis an index.")
        if (kind == "sum" and set(signs) <= {"+", "-"}) or (
            kind == "prefixed" and part.children[0] in ("+", "-")
        ):
            total: _Terms = {}
            for sign, each in zip(
                ["+", *signs] if kind == "sum" else part.children[:1], operands, strict=True
            ):
                total = _plus(total, self._terms(each, length), int(f"{sign}1"))
            return total
        if (kind == "product" and set(signs) == {"*"}) or (
            kind == "multiple" and part.children[0].isdecimal()
        ):
            total = {"": int(part.children[0][:18]) if kind == "multiple" else 1}
            for each in operands:
                own = self._terms(each, length)
                scale, other = (total, own) if set(total) == {""} else (own, total)
                total = (
                    _plus({}, other, scale[""])
                    if set(scale) == {""}
                    else {f"({_written(total)})*({_written(own)})": 1}
                )
            self.shifted.update([name for each in operands for name in self._terms(each, length)])
            return total
        self.variables |= {"_nd": length, "_egin": "1"}
        value = self._value(part)
        return {value if kind in ("load", "outside") and value[0] != "(" else f"int({value})": 1}

    def _clause(self, member: Part) -> str:
        index, span = self.names[self._word(member.children[0])], unbracketed(member.children[1])
        function, *arguments = operands_of(span) if kind_of(span) == "call" else [None]
        name, start = word_of(function), "1"
        if kind_of(span) == "range" and len(operands_of(span)) == 2:
            start, stop = map(self._value, operands_of(span))
        elif name == "axes" and len(arguments) == 2:
            stop = self._writer.length(*arguments)
        elif name in ("eachindex", "OneTo") and len(arguments) == 1:
            stop = self._count(*arguments) if name == "eachindex" else self._value(*arguments)
        else:
            raise self.pasted.refusal(span, "a range has to be `first:last`, `axes(A, 1)` or `eachindex(x)`")
        self.shifted.update([index] * (start != "1"))
        if not self.origins[index]:
            return f"{index} in range({start}, {_moved(stop, 1)})"
        return f"{index} in range({_moved(start, -1)}, {stop})"

    def _target(self, target: Part, operator: str, result: str) -> tuple[str, set[str]]:
        """With the indices that it keeps."""
        array, subscripts = self._flat(target) if kind_of(target) == "load" else (target, [])
        name = result if word_of(array) == "_" else self.pasted.name(array)
        words = [self._index(each) for each in subscripts]
        kept = {own for each in target.iter_subtrees() if each is not array and (own := self._index(each))}
        axes = []
        for axis, (part, index) in enumerate(zip(subscripts, words, strict=True)):
            spelled = "".join(self.pasted.at(part).split())
            if spelled == "_" or (spelled == "1" and operator == ":="):
                axes.append("_" if operator == ":=" else "0")
            elif spelled.endswith("+_") and operator == ":=" and (own := self._index(operands_of(part)[0])):
                axes.append(f"{own}+_")
            elif index and operator == ":=":
                # With OffsetArrays, Julia gives these entries under other numbers. Without, it refuses.
                axes.append(f"{index}+_" if index in self.shifted and words.count(index) == 1 else index)
            else:
                terms = [text for text in self._terms(part, "0") if text]
                is_scatter = len(self.origins.keys() & terms) > 1 or any(
                    [text not in self.origins and text[0] != "$" for text in terms if text != "0"]
                )
                if operator == ":=" or (operator == "=" and is_scatter):
                    advice = "Pass zeros of the right shape, and add to them with `+=`."
                    reason = "in Julia the last write to an entry wins, and the positions set the shape"
                    raise self.pasted.refusal(part, reason, advice)
                axes.append(self._subscript(part, f"size({name}, {axis})"))
        is_diagonal = any([words.count(each) > 1 for each in words if each])
        if (fill := self.settings.options.get("pad")) and operator == ":=" and is_diagonal:
            raise self.pasted.refusal(fill, "`pad=` would also fill the entries off the diagonal")
        return f"{name}[{','.join(axes)}]" if axes else name, kept


def _moved(bound: str, step: int) -> str:
    digits = bound.strip("()")
    is_number = digits.removeprefix("-").isdecimal() and len(digits) < 19
    return str(int(digits) + step) if is_number else f"{bound} {step:+}"
