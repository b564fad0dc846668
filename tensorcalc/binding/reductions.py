"""Reduces typed values over the indices of a statement, whose ranges may be masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tensorcalc.binding.arithmetic import Arithmetic
from tensorcalc.binding.promotion import (
    Typed,
    common_type,
)
from tensorcalc.binding.scopes import written_name
from tensorcalc.errors import ShapeError
from tensorcalc.language import build
from tensorcalc.language.expressions import (
    BOOLEAN,
    INTEGER,
    REAL,
    Expression,
    Index,
    free_indices,
)
from tensorcalc.language.rewriting import substitute


@dataclass(slots=True)
class Reducer(Arithmetic):
    #: For each written index: the bound index, which counts from 0, and the start of its range.
    indices: dict[Index, tuple[Index, Expression]] = field(default_factory=dict)
    #: The indices whose ranges are checked against an axis on every call.
    checked_ranges: set[Index] = field(default_factory=set)

    def reduce(self, reduction: str, written: Sequence[Index], body: Typed) -> Typed:
        reduction, body = self.reducible(reduction, body)
        indices = [self.indices[index][0] for index in written]
        # The gradient of a logsumexp takes a maximum, although the logsumexp of nothing is fine.
        if reduction in ("min", "argmax", "argmin") or (
            reduction == "max" and not self.environment.is_gradient
        ):
            for index, name in zip(indices, written, strict=True):
                if index.extent is build.ZERO and index not in self.masks:
                    cause = f"index {written_name(name)} has an empty range, and so no {reduction}"
                    raise ShapeError(cause, self.statement.location)
        if reduction in ("argmax", "argmin"):
            return Typed(self._winner(reduction, written[0], body.value), INTEGER)
        value = self.reduced("sum" if reduction == "mean" else reduction, indices, body.value)
        if reduction == "mean":
            value = build.call("divide", value, self.reduced("sum", indices, build.constant(1, value.dtype)))
        return Typed(value, body.dtype, body.weak)

    def reducible(self, reduction: str, body: Typed) -> tuple[str, Typed]:
        """The reduction to use on `body`, and `body` in the type that it needs."""
        if reduction in ("max", "min") and body.dtype == BOOLEAN:
            return "any" if reduction == "max" else "all", body
        if reduction in ("any", "all"):
            self._require_boolean(f"{reduction} works", [body])
            return reduction, Typed(build.cast(body.value, BOOLEAN), BOOLEAN)
        dtype, weak = common_type([body], counting=True)
        dtype = self.computed_in(dtype) if self.environment.is_gradient else dtype
        if reduction not in ("sum", "prod", "mean"):
            dtype = self._require_real(reduction, dtype)
        if reduction in ("mean", "logsumexp") and dtype.kind in "iu":
            dtype = REAL
        return reduction, Typed(self.convert(body, dtype), dtype, weak)

    def reduced(self, reduction: str, indices: Sequence[Index], term: Expression) -> Expression:
        masking = free_indices(self.mask_of(indices))
        if masking and reduction == "sum" and len(build.split_coefficient(term)[2]) > 2:
            # Inside the mask, the planner can still choose the order of a long product.
            term = build.reduce("sum", [index for index in indices if index not in masking], term)
            indices = [index for index in indices if index in masking]
        value = build.reduce(reduction, indices, self.masked(reduction, indices, term))
        for index in [each for each in indices if each in self.checked_ranges and each.extent is build.ZERO]:
            # On an empty axis, a range with points is refused when its ends are read. This reads them.
            has_points = substitute(build.conjunction(self.masks[index]), {index: build.ZERO})
            others = [each for each in indices if each in has_points.free]
            value = build.where(
                build.reduce("any", others, has_points), build.constant(1, value.dtype), value
            )
        return value

    def masked(self, reduction: str, indices: Sequence[Index], term: Expression) -> Expression:
        """`term` where `indices` are in their ranges, and elsewhere what does nothing to `reduction`."""
        mask = self.mask_of(indices)
        if not mask:
            return term
        idle = build.identity(reduction.removeprefix("arg"), term.dtype)
        return build.where(build.conjunction(mask), term, idle)

    def _winner(self, search: str, written: Index, term: Expression) -> Expression:
        index, start = self.indices[written]
        if index not in self.masks:
            return build.add(build.reduce(search, [index], term), start)
        if index.extent is build.ZERO:
            return build.integer(-1)
        # If no term beats the points outside the range, its first point wins. A range with none gives -1.
        inside = build.conjunction(self.masks[index])
        first = build.reduce("min", [index], build.where(inside, index, index.extent))
        winner = build.call("max", self.reduced(search, [index], term), first)
        return build.where(build.call("less", first, index.extent), build.add(winner, start), -1)
