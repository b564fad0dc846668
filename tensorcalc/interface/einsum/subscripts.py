"""NumPy's subscripts, and the plain product that they stand for at given shapes."""

from __future__ import annotations

import operator
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from tensorcalc.binding.values import count_axes
from tensorcalc.errors import InputError, Location, ParseError, ShapeError
from tensorcalc.interface.einsum.errors import InputIndexError, InputTypeError
from tensorcalc.notation.einsum import Labelling, advice_on_words, einsum_labels

Shape: TypeAlias = tuple[int, ...]
#: A letter, or the place of an axis under `...`, counted from the last.
Label: TypeAlias = str | int

#: In this order, sorting the letters sorts the numbers, as an implicit output needs.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_STRAY = re.compile(r"[^A-Za-z,.\-> ]")


@dataclass(frozen=True, slots=True)
class Broadcast:
    """A product in which all axes of one label have one length. An axis that is stretched has no label."""

    operands: tuple[tuple[Label | None, ...], ...]
    output: tuple[Label, ...]
    lengths: dict[Label, int]

    @property
    def shape(self) -> Shape:
        return tuple([self.lengths[label] for label in self.output])

    @property
    def summed_lengths(self) -> list[int]:
        return [length for label, length in self.lengths.items() if label not in self.output]


def as_text(first: object, others: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and the operands, also of the form `operand, sublist, …, [output sublist]`."""
    if isinstance(first, str | bytes):
        return first.decode("latin-1") if isinstance(first, bytes) else str(first), others
    if not others:
        raise InputError("einsum needs subscripts and then operands, or else a sublist after each operand")
    text = ",".join(map(_spelled, others[::2]))
    if len(others) % 2:
        return text, (first, *others[1::2])
    return f"{text}->{_spelled(others[-1])}", (first, *others[1:-1:2])


def _spelled(sublist: Any) -> str:
    try:
        return "".join([_letter(label) for label in sublist])
    except TypeError:
        raise InputTypeError(f"a sublist must hold integers and Ellipsis, unlike {sublist!r:.60}") from None


def _letter(label: Any) -> str:
    if label is Ellipsis:
        return "..."
    if type(label) is bool or not 0 <= operator.index(label) < len(_LETTERS):
        cause = f"a label in a sublist must be an integer in range({len(_LETTERS)}), not {label!r}"
        kind = InputTypeError if type(label) is bool else InputIndexError
        raise kind(cause, advice="tensorcalc.network takes any labels.")
    letter: str = _LETTERS[label]
    return letter


@lru_cache(maxsize=1024)
def _labelling(text: str) -> Labelling:
    if stray := _STRAY.search(text):
        advice = advice_on_words(text) or "tensorcalc.contract takes any character as an index."
        raise ParseError(
            f"The index {stray[0]!r} is not an ASCII letter.", Location(text, *stray.span()), advice
        )
    labelling = einsum_labels(text)
    for label in labelling.output:
        if labelling.output.count(label) > 1:
            advice = advice_on_words(text) or "To write a diagonal, use tensorcalc.contract."
            raise ParseError(f"The output has the index {label!r} twice.", labelling.result, advice)
    return labelling


def broadcast(text: str, shapes: Sequence[Shape], sums_ellipsis: bool) -> Broadcast:
    written = _labelling(text)
    if len(shapes) != len(written.operands):
        cause = f"the subscripts name {len(written.operands)} operands, but the call passes {len(shapes)}"
        raise InputError(cause, Location(text, 0, len(text)))
    operands = [_labels_of(written, number, shape) for number, shape in enumerate(shapes)]
    lengths = _lengths(operands, shapes, written.places)
    rank = sum([isinstance(label, int) for label in lengths])
    if rank and "..." not in written.output and not sums_ellipsis:
        cause = f"`...` stands for {count_axes(rank)}, but the output has no `...`"
        raise ShapeError(cause, written.result, "Add `...` to keep those axes, or name them to sum them.")
    unstretched = [
        tuple([label if lengths[label] == length else None for label, length in zip(*pair, strict=True)])
        for pair in zip(operands, shapes, strict=True)
    ]
    return Broadcast(tuple(unstretched), _expanded(written.output, rank), lengths)


def _expanded(labels: Sequence[str], rank: int) -> tuple[Label, ...]:
    parts: list[Sequence[Label]] = [range(rank)[::-1] if label == "..." else [label] for label in labels]
    return tuple([label for part in parts for label in part])


def _labels_of(written: Labelling, number: int, shape: Shape) -> tuple[Label, ...]:
    """The label of each axis of one operand."""
    labels, place = written.operands[number], written.places[number]
    named = len(labels) - ("..." in labels)
    if len(shape) < named or (len(shape) > named and "..." not in labels):
        cause = f"x{number} has the shape {shape}, but its subscripts name {count_axes(named)}"
        advice = "Write `...` for the other axes." if len(shape) > named else advice_on_words(place.text)
        raise ShapeError(cause, place, advice)
    expanded = _expanded(labels, len(shape) - named)
    seen: dict[Label, int] = {}
    for label, length in zip(expanded, shape, strict=True):
        # A diagonal is taken before broadcasting, so here not even 1 is stretched.
        if seen.setdefault(label, length) != length:
            cause = f"x{number} has no diagonal along {label!r}, of lengths {seen[label]} and {length}"
            raise ShapeError(cause, place)
    return expanded


def _lengths(
    operands: Sequence[Sequence[Label]], shapes: Sequence[Shape], places: Sequence[Location]
) -> dict[Label, int]:
    lengths: dict[Label, int] = {}
    owners: dict[Label, int] = {}
    for number, (labels, shape) in enumerate(zip(operands, shapes, strict=True)):
        for label, length in zip(labels, shape, strict=True):
            if lengths.get(label, 1) == 1:
                lengths[label], owners[label] = length, number
            elif length not in (1, lengths[label]):
                what = f"index {label}" if isinstance(label, str) else f"axis {-1 - label} of `...`"
                cause = (
                    f"{what} has the length {lengths[label]} in x{owners[label]}, but {length} in x{number}"
                )
                raise ShapeError(cause, places[number], "Only an axis of length 1 is stretched.")
    return lengths
