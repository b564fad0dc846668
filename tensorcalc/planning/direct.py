"""Orders a small plain product straight from its labels.

People who sweep over a matrix product state meet new shapes on nearly every call. For a product this small,
binding and planning in general would take many times longer than running it in any layout.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tensorcalc.language import build
from tensorcalc.language.expressions import ELLIPSIS, DType, Expression, Index, Load
from tensorcalc.language.syntax import Assignment, Source
from tensorcalc.planning.paths import find_path
from tensorcalc.planning.plan import Strides, dense_strides
from tensorcalc.planning.tiny import SCRATCH, Operation, Place, Tiny, is_tiny

Labels: TypeAlias = tuple[int, ...]

_MOST_FACTORS = 8
#: Beyond this many multiply-adds, layouts and symmetry are worth planning for.
MOST_POINTS = 2**21
#: A longer sum in single precision has to be cut into pieces.
_LONGEST_SUM = 256


@dataclass(frozen=True, slots=True)
class Product:
    """A program that is one product: for each factor, the number of its input and its indices' labels."""

    factors: tuple[tuple[int, Labels], ...]
    output: Labels
    labels: int


class Contraction(NamedTuple):
    """One or two values multiplied and summed. The factors are numbered first, then each result in turn."""

    operands: tuple[int, ...]
    kept: Labels
    summed: Labels


@dataclass(frozen=True, slots=True)
class Direct:
    product: Product
    lengths: Sequence[int]  # by label
    contractions: Sequence[Contraction]

    def shape(self, labels: Sequence[int]) -> tuple[int, ...]:
        return tuple([self.lengths[label] for label in labels])

    def volume(self, labels: Sequence[int]) -> int:
        return math.prod(self.shape(labels))


def as_product(source: Source) -> Product | None:
    """The program as a product, if it is no more than one, with no diagonals."""
    statement = source.statements[0] if len(source.statements) == 1 else None
    if not isinstance(statement, Assignment) or source.given or source.outputs != (statement.target,):
        return None
    if statement.operator != ":=" or statement.reduction != "sum" or statement.finaliser or statement.clauses:
        return None
    loads = [
        each for each in statement.body.children if isinstance(each, Load) and _are_bare(each.subscripts)
    ]
    if not (
        build.is_call(statement.body, "multiply")
        and len(statement.body.children) == len(loads) <= _MOST_FACTORS
    ):
        return None
    labels: dict[Expression, int] = {index: label for label, index in enumerate(statement.body.free)}
    if not _are_bare(statement.subscripts) or any(
        axis.length or axis.subscript not in labels for axis in statement.axes
    ):
        return None
    factors = [
        (source.inputs.index(load.tensor.name), tuple([labels[i] for i in load.subscripts])) for load in loads
    ]
    return Product(tuple(factors), tuple([labels[index] for index in statement.subscripts]), len(labels))


def _are_bare(subscripts: Sequence[Expression]) -> bool:
    is_plain = all([isinstance(each, Index) and each is not ELLIPSIS for each in subscripts])
    return is_plain and len(set(subscripts)) == len(subscripts)


def plan_directly(product: Product, shapes: Sequence[tuple[int, ...]], dtype: DType) -> Direct | None:
    """None if the product is not small, or if the shapes do not fit: the general path then says why."""
    lengths = [0] * product.labels
    for number, labels in product.factors:
        if len(labels) != len(shapes[number]) or math.prod(shapes[number]) > MOST_POINTS:
            return None
        for label, length in zip(labels, shapes[number], strict=True):
            if not length or lengths[label] not in (0, length):
                return None
            lengths[label] = length
    direct = Direct(product, lengths, _contractions(product, lengths))
    sums = [direct.volume(each.summed) for each in direct.contractions]
    points = sum(
        [terms * direct.volume(each.kept) for terms, each in zip(sums, direct.contractions, strict=True)]
    )
    return direct if points <= MOST_POINTS and (dtype.char in "dD" or max(sums) <= _LONGEST_SUM) else None


def _contractions(product: Product, lengths: Sequence[int]) -> list[Contraction]:
    values = [labels for _, labels in product.factors]
    counts = Counter([*product.output, *[label for labels in values for label in labels]])
    contractions: list[Contraction] = []

    def contract(*operands: int) -> int:
        joined = [label for operand in operands for label in values[operand]]
        counts.subtract(joined)
        kept = tuple({label: None for label in joined if counts[label]})
        summed = tuple({label: None for label in joined if not counts[label]})
        counts.update(kept)
        if len(operands) == 1 and not summed:
            return operands[0]
        contractions.append(Contraction(operands, kept, summed))
        values.append(kept)
        return len(values) - 1

    pending = [contract(number) for number in range(len(values))]
    for step in find_path([frozenset(values[n]) for n in pending], frozenset(product.output), lengths, None):
        result, *others = [pending.pop(position) for position in sorted(step, reverse=True)][::-1]
        for other in others:
            result = contract(result, other)
        pending.append(result)
    return contractions


def as_operations(direct: Direct, strides: Sequence[Strides], dtype: DType) -> Tiny | None:
    product, contractions = direct.product, direct.contractions
    entries = [direct.volume(each.kept) for each in contractions]
    points = [count * direct.volume(each.summed) for count, each in zip(entries, contractions, strict=True)]
    if not is_tiny(points, sum(entries[:-1]), dtype):
        return None
    places = [
        Place(number, 0, dict(zip(labels, strides[number], strict=True)))
        for number, labels in product.factors
    ]
    operations = []
    for number, (operands, kept, summed) in enumerate(contractions):
        is_last = number == len(contractions) - 1
        kept = product.output if is_last else kept
        home = (len(strides), 0) if is_last else (SCRATCH, 1 + sum(entries[:number]))
        places.append(Place(*home, dict(zip(kept, dense_strides(direct.shape(kept)), strict=True))))
        groups: list[dict[Hashable, int]] = [
            {label: direct.lengths[label] for label in labels} for labels in (kept, summed)
        ]
        operations.append(
            Operation(places[-1], [places[operand] for operand in operands], groups[0], groups[1])
        )
    return Tiny(operations, [direct.shape(product.output)], dtype)
