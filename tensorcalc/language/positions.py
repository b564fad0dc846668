"""Arithmetic on subscripts: linear forms, bounds, and boundaries as plain positions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

from tensorcalc.language import build
from tensorcalc.language.expressions import (
    INTEGER,
    Boundary,
    Call,
    Constant,
    Expression,
    Group,
    Index,
    Load,
    Number,
)
from tensorcalc.limits import FARTHEST


@dataclass(frozen=True, slots=True)
class Linear:
    """`offset + Σ coefficient*term`. A term is an index, or anything that is not linear."""

    terms: dict[Expression, int]
    offset: int

    @property
    def is_affine(self) -> bool:
        """Whether it depends on indices alone."""
        return all([isinstance(term, Index) for term in self.terms])

    @property
    def is_checked(self) -> bool:
        """Whether it depends on indices and loops' steps alone, and so was checked when it was bound."""
        return all([isinstance(term, Index) or is_step(term) for term in self.terms])

    def expression(self) -> Expression:
        # Positive terms first, so that `n - i` does not print as `-i + n`.
        ordered = sorted(self.terms.items(), key=lambda item: item[1] < 0)
        parts = [build.multiply(build.integer(scale), term) for term, scale in ordered]
        if ordered and ordered[0][1] < 0 < self.offset:
            return build.add(build.integer(self.offset), *parts)
        return build.add(*parts, build.integer(self.offset))

    def bounds(self) -> tuple[int, int]:
        """The lowest and highest value of an affine form whose indices have known, non-empty ranges."""
        reaches = [scale * (cast("Index", term).length - 1) for term, scale in self.terms.items()]
        return (
            self.offset + sum([reach for reach in reaches if reach < 0]),
            self.offset + sum([reach for reach in reaches if reach > 0]),
        )


#: What the name of a loop's step begins with. No text can spell it.
STEP = "@"
#: It starts the name of a sparse input's rows: the row of each entry, rising, and then where each row starts.
SORTED = "sorted."


def is_step(expression: Expression) -> bool:
    return isinstance(expression, Load) and expression.tensor.name[0] == STEP


def whole(expression: Expression) -> int:
    """The value of an integer constant."""
    return cast("int", cast("Constant", expression).value)


def linear(position: Expression) -> Linear:
    """The linear form of an int64 expression or a group."""
    form = _linear(position)
    # A coefficient may be 0 only at the present sizes, so that is not for the cache to remember.
    if all(form.terms.values()):
        return form
    return Linear({term: scale for term, scale in form.terms.items() if scale}, form.offset)


@lru_cache(maxsize=4096)
def _linear(position: Expression) -> Linear:
    match position:
        case Index():
            return Linear({position: 1}, 0)
        case Constant():
            return Linear({}, whole(position))
        case Group(indices):
            return _linear(ungroup(position, indices))
        case Call("add", terms):
            return _combine((1, term) for term in terms)
        case Call("negative", (term,)):
            return _combine([(-1, term)])
        case Call("multiply", (Constant() as scale, *rest)):
            return _combine([(whole(scale), build.multiply(*rest))])
    return Linear({position: 1}, 0)


def _combine(parts: Iterable[tuple[int, Expression]]) -> Linear:
    terms: dict[Expression, int] = {}
    offset = 0
    for scale, part in parts:
        form = _linear(part)
        offset += scale * form.offset
        for term, coefficient in form.terms.items():
            terms[term] = terms.get(term, 0) + scale * coefficient
    return Linear(terms, offset)


def tidy(position: Expression) -> Expression:
    """A position with its like terms collected."""
    if isinstance(position, Call) and position.dtype == INTEGER:
        return linear(position).expression()
    return position


def ungroup(group: Group, parts: Sequence[Expression]) -> Expression:
    """The position that `group` addresses when its indices have the values `parts`."""
    position = parts[0]
    for index, part in zip(group.indices[1:], parts[1:], strict=True):
        position = build.add(build.multiply(position, index.extent), part)
    return tidy(position)


def unwrapped(subscript: Expression) -> Expression:
    """The position that a subscript asks for, before any boundary acts on it."""
    if isinstance(subscript, Group):
        return ungroup(subscript, subscript.indices)
    return subscript.position if isinstance(subscript, Boundary) else subscript


def resolved(subscript: Expression, length: Expression) -> Expression:
    """The position that a subscript reaches. In padding, it is the nearest edge."""
    position = unwrapped(subscript)
    if not isinstance(subscript, Boundary):
        return position
    if subscript.kind == "mod":
        return build.call("remainder", position, length)
    last = tidy(build.subtract(length, 1))
    if subscript.kind == "reflect":
        period = build.call("max", tidy(build.multiply(2, last)), 1)
        return build.subtract(
            last, build.call("abs", build.subtract(build.call("remainder", position, period), last))
        )
    return build.call("min", build.call("max", position, 0), last)


def neighbour(load: Load, index: Index, step: int, fill: Number) -> Load:
    """The entry that is `step` further along `index`, or `fill` beyond the ends."""
    moved = Boundary("pad", build.add(index, step), (), build.constant(fill, load.dtype) if fill else None)
    return Load(load.tensor, tuple([moved if each is index else each for each in load.subscripts]))


def is_padded(subscript: Expression) -> bool:
    return isinstance(subscript, Boundary) and subscript.kind == "pad"


def inside(subscripts: Sequence[Expression], lengths: Sequence[Expression]) -> Expression:
    """Whether the point lies in the array, and not in its padding."""
    return build.conjunction(
        condition
        for subscript, length in zip(subscripts, lengths, strict=True)
        if is_padded(subscript)
        for condition in (
            build.call("greater_equal", unwrapped(subscript), 0),
            build.call("less", unwrapped(subscript), length),
        )
    )


def padding(subscripts: Sequence[Expression]) -> Expression | None:
    """What a load gives in its padding; None for zero."""
    return next((each.fill for each in subscripts if isinstance(each, Boundary) and each.fill), None)


def without_fill(subscripts: Sequence[Expression]) -> tuple[Expression, ...]:
    return tuple(
        Boundary(each.kind, each.position, each.margins) if isinstance(each, Boundary) else each
        for each in subscripts
    )


def allowed_positions(subscript: Expression, length: int) -> tuple[int, int] | None:
    """The first position that a subscript may ask for, and the one past the last; None if it takes any."""
    if not isinstance(subscript, Boundary):
        return 0, length
    if not subscript.margins:
        return None
    before, after = subscript.margins
    return -whole(before), length + whole(after)


def still_checked(old: Expression, new: Expression, length: Expression) -> Expression:
    """The subscript `new`, which a pass has made from `old`, in a form that does not lose its check.

    Affine subscripts are checked when they are bound, and all others on every call. So one that only becomes
    affine later, as `I[i]` does with `I[i] := i + 2`, is disguised unless it provably stays in its range.
    """
    if new is old or isinstance(old, Index) or linear(unwrapped(old)).is_checked:
        return new
    position = unwrapped(new)
    if not (linear(position).is_checked and isinstance(length, Constant)):
        return new
    if linear(position).is_affine:
        lowest, highest = linear(position).bounds()
        start, stop = allowed_positions(new, whole(length)) or (-FARTHEST, FARTHEST)
        if start <= lowest <= highest < stop:
            return new
    hidden = disguised(position)
    return Boundary(new.kind, hidden, new.margins, new.fill) if isinstance(new, Boundary) else hidden


def disguised(position: Expression) -> Expression:
    """The same position in a form that is not affine, and so is checked on every call."""
    return Call("max", (position, position), INTEGER)
