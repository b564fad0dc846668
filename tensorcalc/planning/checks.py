"""Finds the positions that are computed or come from arrays, and so must be checked on every call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.build import is_call
from tensorcalc.language.expressions import INTEGER, Expression, Index, Load, Tensor, free_indices
from tensorcalc.language.positions import Linear, allowed_positions, is_step, linear, unwrapped
from tensorcalc.language.shapes import volume
from tensorcalc.language.statements import Scatter, Statement
from tensorcalc.language.traversal import loads
from tensorcalc.limits import FARTHEST


@dataclass(frozen=True, slots=True)
class Check:
    """Refuses the call unless `position + shift` is in `allowed`, for shifts from `lowest` to `highest`."""

    position: Expression
    lowest: int
    highest: int
    #: The first position and the one past the last.
    allowed: tuple[int, int]
    tensor: str = field(compare=False)
    axis: int = field(compare=False)
    #: If not 0, the check is only that `position` times this cannot overflow on the way to the real position.
    #: `allowed` then starts at 0 for an unsigned type, whose largest values have already wrapped.
    scale: int = 0
    #: If set, `position` is 1 wherever `int` is given this, and it is no number that an int64 can hold.
    converted: Expression | None = None
    #: Scalars that hold the least and the greatest value of `position`.
    extremes: tuple[Tensor, ...] = ()

    def holds(self, least: Any, greatest: Any, largest_integer: int) -> Any:
        start, stop = self.allowed
        if self.scale:
            farthest = largest_integer // (2 * self.scale)
            return (least >= max(-farthest, start)) & (greatest <= farthest)
        return (least >= start - self.lowest) & (greatest < stop - self.highest)

    def refusal(self, least: Any, greatest: Any) -> InputError:
        names = {load.tensor.name: None for load in loads(self.position) if not is_step(load)}
        arrays = ", ".join(names) or "a computed subscript"
        if self.converted:
            advice = "Every point is converted, in either branch of a where. Put the where inside the int."
            return InputError(
                f"int got NaN, an infinity or a value beyond 64 bits{f' from {arrays}' * bool(names)}",
                advice=advice,
            )
        if self.scale:
            return InputError(
                f"{arrays} holds a value so large that the position in {self.tensor} would overflow"
            )
        first, last = int(least) + self.lowest, int(greatest) + self.highest
        position = last if self.allowed[0] <= first < self.allowed[1] else first
        allowed = f"range{self.allowed}".replace("(0, ", "(")
        cause = (
            f"{arrays} leads to position {position}, but axis {self.axis} of {self.tensor} has the positions"
        )
        advice = "Positions count from 0. To wrap or hold them, use mod or clamp."
        return InputError(f"{cause} {allowed}", advice=advice)

    def extreme(self, reduction: str) -> Expression:
        """A small integer is widened after the reduction, so that the index array is not copied."""
        if self.converted and reduction == "min":
            return build.ZERO
        if is_call(self.position, "where") and build.is_constant(self.position.arguments[2], 0):
            # In this form, a kernel leaves out the points that the mask does.
            mask, inside, _ = self.position.arguments
            term = build.where(mask, inside, build.identity(reduction, INTEGER))
            if self.allowed[0] - self.lowest <= 0 < self.allowed[1] - self.highest:
                return build.call(reduction, build.reduce(reduction, term.free, term), 0)
        inner = self.position.children[0] if is_call(self.position, "cast") else self.position
        inner = inner if np.can_cast(inner.dtype, INTEGER) and inner.dtype.kind != "b" else self.position
        return build.cast(build.reduce(reduction, inner.free, inner), INTEGER)


def negative_exponent() -> InputError:
    advice = "Make the base a float, for example by writing (1.0*x)^p."
    return InputError("an integer is raised to a negative integer power", advice=advice)


def is_conversion(node: Expression) -> bool:
    """Whether it is the `int` of a float."""
    return is_call(node, "cast") and node.dtype.kind == "i" and node.arguments[0].dtype.kind == "f"


def may_be_refused(node: Expression) -> bool:
    """Whether it is an operation whose operands are checked: `int`, or a power of integers."""
    return is_conversion(node) or (is_call(node, "power") and node.dtype.kind == "i")


def checks_for(statement: Statement) -> Iterator[Check]:
    """The checks that `statement` needs, those of inner index arrays first."""
    if not volume(statement.indices):
        return
    for node in filter(is_conversion, statement.nodes):
        (value,) = node.children
        fits = build.conjunction(
            [build.call("greater_equal", value, -(2.0**63)), build.call("less", value, 2.0**63)]
        )
        yield Check(build.where(fits, build.ZERO, 1), 0, 0, (0, 1), "", 0, converted=value)
    accesses = list(statement.loads)
    if isinstance(statement, Scatter):
        accesses.append(Load(statement.target, statement.subscripts))
    for access in accesses:
        for axis, subscript in enumerate(access.subscripts):
            if isinstance(subscript, Index):
                continue
            allowed = allowed_positions(subscript, access.tensor.lengths[axis])
            form = linear(unwrapped(subscript))
            if form.is_checked:
                continue
            # Indices that no index array depends on only widen the range, and need no loop.
            entangled = free_indices(term for term in form.terms if not isinstance(term, Index))
            loose: dict[Expression, int] = {
                term: n for term, n in form.terms.items() if isinstance(term, Index) and term not in entangled
            }
            rest = Linear({term: n for term, n in form.terms.items() if term not in loose}, 0)
            lowest, highest = Linear(loose, form.offset).bounds()
            # The check below adds `lowest` and `highest` exactly, so a lone term cannot overflow before it.
            is_lone = list(rest.terms.values()) == [1] and (allowed is not None or not (lowest or highest))
            yield from _reach_checks(rest, is_lone, access.tensor.name, axis)
            if allowed is not None:
                yield Check(rest.expression(), lowest, highest, allowed, access.tensor.name, axis)


def _reach_checks(form: Linear, is_lone: bool, tensor: str, axis: int) -> Iterator[Check]:
    scale = sum(map(abs, form.terms.values()))
    for term in filterfalse(is_step, form.terms):
        stored = term.children[0].dtype if is_call(term, "cast") else term.dtype
        if stored == np.uint64 or not (
            is_lone or isinstance(term, Index) or scale * 256**stored.itemsize < 2**31
        ):
            yield Check(term, 0, 0, (0 if stored.kind == "u" else -FARTHEST, FARTHEST), tensor, axis, scale)
