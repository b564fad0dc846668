"""Products given by their index labels: einsum strings and networks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from tensorcalc.errors import InputError, LimitError, Location, ParseError
from tensorcalc.language.expressions import ELLIPSIS, Constant, Expression, Index, Load, Tensor
from tensorcalc.language.syntax import Assignment, Axis, Source
from tensorcalc.limits import MOST_TENSORS
from tensorcalc.notation.operators import joined
from tensorcalc.notation.refusals import LONGEST_OFFER, brief
from tensorcalc.notation.words import is_index_name

_LABEL = re.compile(r"\.\.\.|[^ \t\r\n]")
_ARROW = re.compile(r"- *>")
_EXAMPLE = "An einsum string is like `ij,jk->ik` or `...ij,...j`."


@dataclass(frozen=True, slots=True)
class Labelling:
    """The labels in an einsum string, of which `...` is one, and where they stand."""

    operands: Sequence[Sequence[str]]
    output: Sequence[str]
    places: Sequence[Location]
    result: Location


def einsum_labels(text: str) -> Labelling:
    """The labels that `numpy.einsum` reads in `text`. Any character but `,.->` or a blank is an index."""
    _check_count(text.count(",") + 1)
    arrow = _ARROW.search(text)
    places, start = [], 0
    for operand in text[: arrow.start() if arrow else None].split(","):
        places.append(Location(text, start, start + len(operand)))
        start += len(operand) + 1
    operands = [_read_labels(place) for place in places]
    counts = Counter([label for operand in operands for label in operand])
    result = Location(text, arrow.end() if arrow else 0, len(text))
    if arrow:
        output = [label for label in _read_labels(result) if label != "..." or label in counts]
        for label in output:
            if label not in counts:
                start = text.index(label, result.start)
                advice = "Remove it, or add it to an operand."
                cause = f"The output has the index {label!r}, which no operand has."
                raise ParseError(cause, Location(text, start, start + 1), advice)
    else:
        output = ["..."] * ("..." in counts)
        output += sorted([label for label, count in counts.items() if count == 1 and label != "..."])
    return Labelling(operands, output, places, result)


def advice_on_words(text: str) -> str:
    """What to say of an einsum string that has failed, if it names its axes with words, as einops does."""
    inputs, arrow, result = text.partition("->")
    *operands, output = [part.split() for part in (*inputs.split(","), result)]
    words = {word for operand in operands for word in operand}
    is_named = all(word == "..." or is_index_name(word) for word in words) and words.issuperset(output)
    is_spaced = any(len(part) > 1 for part in (*operands, output))
    if not (arrow and is_named and is_spaced and any(len(word.strip(".")) > 1 for word in words)):
        return ""
    factors = " * ".join([f"x{number}[{','.join(operand)}]" for number, operand in enumerate(operands)])
    line = f"y[{','.join(output)}] := {factors}".replace("[]", "")
    advice = "In an einsum string each letter is an index. To name axes with words, use tensorcalc.contract"
    return f"{advice}:\n    {line}" if len(line) <= LONGEST_OFFER else f"{advice}."


def einsum_source(text: str) -> Source:
    """The product that an einsum string stands for."""
    written = einsum_labels(text)
    labels = dict.fromkeys([label for operand in written.operands for label in operand if label != "..."])
    indices = _name_indices(labels, len(written.operands)) | {"...": ELLIPSIS}
    factors = _factors(written.operands, indices)
    subscripts = tuple([indices[label] for label in written.output])
    locations: dict[Expression, Location] = dict(zip(factors, written.places, strict=True))
    locations[Load(Tensor("y"), subscripts)] = written.result
    return _product(factors, subscripts, Location(text, 0, len(text)), locations)


def broadcast_source(operands: Sequence[Sequence[Hashable]], output: Sequence[Hashable]) -> Source:
    """The product of `x0`, `x1`, …, in which an axis labelled None is read at position 0 alone."""
    labels = dict.fromkeys([label for operand in operands for label in operand if label is not None])
    indices = _name_indices(labels, len(operands))
    factors = _factors(operands, {**indices, None: Constant(0)})
    return _product(factors, tuple([indices[label] for label in output]), None, {})


def network_source(inputs: Sequence[Sequence[Hashable]], output: Sequence[Hashable]) -> Source:
    """The product of `x0`, `x1`, …, whose axes carry the labels in `inputs`."""
    try:
        operands, output = [tuple(labels) for labels in inputs], tuple(output)
        labels = dict.fromkeys([label for operand in operands for label in operand])
        missing = [label for label in output if label not in labels]
    except TypeError:
        advice = 'Give a sequence of hashable labels for each, as in `[("i", "j"), ("j", "k")], ("i", "k")`.'
        raise InputError(
            "These are not the labels of a network's inputs and output.", advice=advice
        ) from None
    _check_count(len(operands))
    if not operands:
        raise InputError("A network needs at least one input.")
    if missing:
        cause = f"The output has the label {brief(repr(missing[0]))}, which no input has."
        raise InputError(cause, advice="Remove it, or add it to an input.")
    indices = _name_indices(labels, len(operands))
    return _product(_factors(operands, indices), tuple([indices[label] for label in output]), None, {})


def _check_count(tensors: int) -> None:
    if tensors > MOST_TENSORS:
        raise LimitError(f"The product has {tensors:,} tensors, and the limit is {MOST_TENSORS:,}.")


def _read_labels(place: Location) -> list[str]:
    labels: list[str] = []
    for match in _LABEL.finditer(place.text, place.start, place.stop):
        label = match[0]
        if label in (",", ".", "-", ">") or (label == "..." and label in labels):
            cause = {
                ",": "An einsum string has one output.",
                ".": "A `.` must be part of `...`.",
                "...": "An operand can have `...` only once.",
            }.get(label, f"A `{label}` must be part of the one `->`.")
            raise ParseError(cause, Location(place.text, *match.span()), _EXAMPLE)
        labels.append(label)
    return labels


def _name_indices(labels: Iterable[Hashable], operand_count: int) -> dict[Hashable, Index]:
    """A distinct index for each label, named after it where that is legal."""
    tensors = {"y", *(f"x{number}" for number in range(operand_count))}
    wishes = {label: _wish(label) for label in labels}
    # Labels that are names already come first, so that 0 never takes the name of "i0".
    own = {label for label, wish in wishes.items() if isinstance(label, str) and wish == label}
    taken = {wishes[label] for label in own}
    indices = {}
    spare = 0
    for label, name in wishes.items():
        if label not in own or (name in tensors and name != "y"):
            while not name or name in taken or name in tensors:
                name, spare = f"i{spare}", spare + 1
            taken.add(name)
        indices[label] = Index(name)
    return indices


def _wish(label: Hashable) -> str:
    if isinstance(label, str):
        return str(label) if is_index_name(label) else f"i{label}" if re.fullmatch("[0-9]+", label) else ""
    return f"i{label}" if type(label) is int and 0 <= label < 2**64 else ""


def _factors(operands: Sequence[Sequence[Hashable]], indices: Mapping[Hashable, Expression]) -> list[Load]:
    return [
        Load(Tensor(f"x{number}"), tuple([indices[label] for label in labels]))
        for number, labels in enumerate(operands)
    ]


def _product(
    factors: Sequence[Load],
    output: tuple[Index, ...],
    location: Location | None,
    locations: dict[Expression, Location],
) -> Source:
    body = joined("multiply", factors)
    kept = set(output)
    reduced = tuple([index for index in body.free if index not in kept])
    statement = Assignment(
        "y", tuple(map(Axis, output)), ":=", body, reduced=reduced, location=location, locations=locations
    )
    return Source((statement,), tuple([factor.tensor.name for factor in factors]), ("y",))
