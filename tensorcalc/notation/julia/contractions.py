"""A statement of `@tensor`: its subscripts are labels, and each product is summed where it stands."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcalc.notation.julia.syntax import (
    Part,
    Pasted,
    function_of,
    index_name,
    kind_of,
    operands_of,
    span_of,
    unbracketed,
    word_of,
)
from tensorcalc.notation.julia.values import ValueWriter

_LABEL = re.compile(r"'[^']'|-?[0-9]+['ʹ]*|[^\W\d][^\s,;()'+*:\[\]-]*'*")


class _Open(NamedTuple):
    text: str
    #: Those that are not yet summed.
    labels: Sequence[str]


def contraction(pasted: Pasted, target: Part | None, operator: str, right: Part, result: str) -> str:
    """`result` is the name for a statement that has no target."""
    # A number may have the name of a label.
    numbers = {
        f" {word}": word
        for word in map(word_of, right.iter_subtrees_topdown())
        if word and _is_number(right, word)
    }
    writer = _Contraction(pasted, numbers)
    value = writer.of(right, is_whole=True)
    if target is None or kind_of(target) != "load":
        name, labels = result if target is None else pasted.name(target), []
        operator = ":=" if operator == "=" else operator
    elif pasted.at(target).replace(" ", "").endswith("[:]"):
        ranks = {name: int(key) for key, name in writer.names.items() if re.fullmatch("-[0-9]{1,9}", key)}
        name = pasted.name(target.children[0])
        labels = sorted(ranks.keys() & value.labels, key=lambda label: -ranks[label])
    else:
        name, labels = pasted.name(target.children[0]), writer.labels(target)
    if operator not in (":=", "=", "+=", "-="):
        raise pasted.refusal(target, f"`@tensor` has no `{operator}`")
    if Counter(labels) != Counter(value.labels):
        left, wanted = ", ".join(value.labels) or "no label", ", ".join(labels) or "none"
        raise pasted.refusal(right, f"it leaves {left} open, and the left side has {wanted}")
    return f"{name}{f'''[{','.join(labels)}]''' * bool(labels)} {operator} {value.text}"


def _is_number(part: Part, word: str) -> bool:
    return kind_of(part) != "load" and (
        word_of(part) == word or any([_is_number(each, word) for each in operands_of(part)])
    )


@dataclass(slots=True)
class _Contraction:
    pasted: Pasted
    names: dict[str, str] = field(default_factory=dict)

    def labels(self, load: Part) -> list[str]:
        written = self.pasted.text[span_of(load.children[0]).stop + 1 : span_of(load).stop - 1]
        if _LABEL.sub("", written).strip(" \n,;()") or re.search(r"\w-", written):
            raise self.pasted.refusal(load, "under `@tensor`, a subscript is a name or a whole number")
        return [
            index_name(each.strip("'") + "_" if each[0] == "'" else each, self.names)
            for each in _LABEL.findall(written)
        ]

    def of(self, part: Part, is_whole: bool = False) -> _Open:
        part, parts = unbracketed(part), operands_of(unbracketed(part))
        match kind_of(part):
            case "load":
                return self._summed(part, self._load(parts[0], self.labels(part)), is_whole)
            case "product" if set(part.children[1::2]) <= {"*", "/"}:
                return self._summed(part, self._product(["*", *part.children[1::2]], parts), is_whole)
            case "sum" | "prefixed" | "multiple":
                return self._entrywise(part, parts)
            case "call" if word_of(parts[0]) == "conj":
                return self._entrywise(part, parts[1:])
        return _Open(self._number(part), ())

    def _product(self, signs: Sequence[str], operands: Sequence[Part]) -> _Open:
        text, labels = "", list[str]()
        for sign, each in zip(signs, operands, strict=True):
            factor = self.of(each) if sign == "*" else _Open(self._number(each), ())
            text += sign + factor.text
            labels += factor.labels
        return _Open(f"({text[1:]})", labels)

    def _entrywise(self, part: Part, operands: Sequence[Part]) -> _Open:
        terms = {id(each): self.of(each) for each in operands}
        labels = [sorted(each.labels) for each in terms.values()] or [[]]
        if labels.count(labels[0]) < len(labels):
            raise self.pasted.refusal(part, "its terms leave different labels open")
        writer = ValueWriter(self.pasted, lambda each: terms[id(each)].text if id(each) in terms else None)
        return _Open(writer.write(part), labels[0])

    def _number(self, part: Part) -> str:
        def closed(each: Part) -> str | None:
            if kind_of(each) == "call" and [word_of(one) for one in operands_of(each)[:-1]] == ["norm"]:
                return f"sqrt(sum[...](abs2({self.pasted.name(each.children[-1])}[...])))"
            is_tensor = kind_of(each) == "load" or (
                each is not part
                and kind_of(each) in ("product", "sum")
                and any(each.find_data("load"))
                and "%" not in each.children
            )
            if not is_tensor or (kind_of(each) == "product" and not set(each.children[1::2]) <= {"*", "/"}):
                return None
            if (own := self.of(each)).labels:
                raise self.pasted.refusal(each, f"a number has to stand here, but {own.labels[0]} is open")
            return own.text

        return ValueWriter(self.pasted, closed).write(part)

    def _load(self, array: Part, labels: Sequence[str]) -> _Open:
        array, parts = unbracketed(array), operands_of(unbracketed(array))
        function = function_of(array)
        if function in ("adjoint", "transpose") and len(labels) == 2:
            inner = self._load(parts[-1], labels[::-1]).text
            return _Open(f"conj({inner})" if function == "adjoint" else inner, labels)
        if function in ("adjoint", "transpose"):
            raise self.pasted.refusal(array, "only a matrix has an adjoint or a transpose", "Use `conj`.")
        if function.endswith("."):
            inner = self._load(parts[1], labels).text
            return _Open(ValueWriter(self.pasted, lambda _: None).applied(parts[0], [inner]), labels)
        name = self.pasted.name(array)
        return _Open(f"{name}[{','.join(labels)}]" if labels else f"${name}", labels)

    def _summed(self, part: Part, product: _Open, is_whole: bool) -> _Open:
        counts = Counter(product.labels)
        if thrice := [label for label, count in counts.items() if count > 2]:
            raise self.pasted.refusal(
                part, f"`@tensor` does not allow {thrice[0]} more than twice in a product"
            )
        paired, left = ([label for label, count in counts.items() if count == n] for n in (2, 1))
        is_implied = not paired or (is_whole and not re.search(r"sum\[|[-+/]", product.text))
        return _Open(product.text if is_implied else f"sum[{','.join(paired)}]({product.text})", left)
