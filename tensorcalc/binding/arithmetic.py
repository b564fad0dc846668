"""Applies functions to typed values, in the type that they promote to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tensorcalc.binding.chains import (
    in_floats,
)
from tensorcalc.binding.environment import Environment
from tensorcalc.binding.promotion import (
    UNSIGNED,
    Typed,
    common_type,
    extremes,
    inexact_type,
    rounded,
    widened_type,
    working_type,
)
from tensorcalc.binding.steps import Varies, bounds, outgrows_integers, over_indices
from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.expressions import (
    BOOLEAN,
    INTEGER,
    REAL,
    Constant,
    DType,
    Expression,
    Index,
)
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.retyping import exactly
from tensorcalc.language.sizes import is_symbolic
from tensorcalc.language.syntax import Assignment
from tensorcalc.language.traversal import loads, walk


@dataclass(slots=True)
class Arithmetic:
    environment: Environment
    statement: Assignment
    #: Whether small integers are read as 64 bits, as they are in a statement that sums.
    widens: bool = False
    #: Small integers are computed in 64 bits, though they promote as what they are.
    exact: bool = False
    #: For each bound index whose range depends on others: the conditions that its points meet.
    masks: dict[Index, tuple[Expression, ...]] = field(default_factory=dict)

    def call(self, function: str, *operands: Typed) -> Typed:
        row = FUNCTIONS[function]
        if function == "where":
            dtype, weak = self._common_type(operands[1:], counting=False)
            branches = [self.convert(operand, self.computed_in(dtype)) for operand in operands[1:]]
            return Typed(build.where(operands[0].value, *branches), dtype, weak)
        if row.typing == "logical":
            self._require_boolean("& | ~ work", operands)
            value = build.call(function, *[build.cast(operand.value, BOOLEAN) for operand in operands])
            return Typed(value, BOOLEAN, all(operand.weak for operand in operands))
        promote = common_type if row.typing == "comparison" else self._common_type
        dtype, weak = promote(operands, counting=row.typing not in ("selection", "comparison"))
        if row.real_only:
            dtype = self._require_real(function.replace("_", " "), dtype)
        if row.typing == "comparison":
            return Typed(self._compare(function, operands, dtype), BOOLEAN, weak)
        if function == "power" and dtype.kind in "iu" and self._is_negative(operands[1], weak):
            dtype = REAL
        if function == "power" and dtype.kind in "iu" and self.masks:
            operands = (operands[0], replace(operands[1], value=self._inside_masks(operands[1].value)))
        if row.typing == "inexact":
            dtype = inexact_type(self.computed_in(dtype))
        result = self._without_overflow(
            lambda common: build.call(function, *[self.convert(operand, common) for operand in operands]),
            dtype,
            weak,
            operands,
        )
        if row.typing == "magnitude":
            return Typed(result.value, build.real_type(result.dtype), weak)
        return result

    def _is_negative(self, exponent: Typed, weak: bool) -> bool:
        """Whether a power of integers is a float: with a minus sign, or as in Python among scalars."""
        known = self.environment.before_the_run(exponent.value) if weak else None
        if known and self.environment.moves(known) and not _is_negated(exponent.value):
            lowest, highest = bounds(known, self.environment.levels)
            if lowest < 0 <= highest:
                raise Varies
            return lowest < 0
        return _is_negated(known if isinstance(known, Constant) else exponent.value)

    def _compare(self, function: str, operands: Sequence[Typed], dtype: DType) -> Expression:
        values = [operand.value for operand in operands]
        if any(each.dtype == UNSIGNED for each in values) and all(each.dtype.kind in "iu" for each in values):
            # No type holds both uint64 and a negative number, so the signs decide first.
            result = build.call(function, *[build.cast(value, UNSIGNED) for value in values])
            for value in values:
                if value.dtype.kind == "i":
                    outcome = build.call(function, *[0 if each is value else 1 for each in values])
                    result = build.where(build.call("less", value, 0), outcome, result)
            return result
        # A small unsigned array may be compared with -1 or 300. A float16 that was stored has been rounded,
        # and equals the formula that it came from only if that is rounded too.
        dtype = widened_type(dtype)
        return build.call(function, *[rounded(self.convert(operand, dtype), dtype) for operand in operands])

    def _without_overflow(
        self, assemble: Callable[[DType], Expression], dtype: DType, weak: bool, operands: Sequence[Typed]
    ) -> Typed:
        """Scalars such as `10^20` become floats where Python would give an integer beyond 64 bits."""
        if weak and dtype == INTEGER and not any(each.value.free for each in operands):
            # A formula in the sizes is made only where it fits.
            rough = assemble(REAL)
            known = self.environment.before_the_run(rough)
            if known and not isinstance(known, Constant):
                formula = self.environment.before_the_run(assemble(dtype))
                if formula and self.environment.moves(known):
                    is_beyond = outgrows_integers(formula, known, self.environment.levels)
                    return Typed(rough, REAL, weak) if is_beyond else Typed(assemble(dtype), dtype, weak)
                known = (
                    None if isinstance(formula, Constant) and is_symbolic(formula.value) else exactly(known)
                )
            if isinstance(known, Constant) and not abs(known.value) < 2**63:
                return Typed(rough, REAL, weak)
        return Typed(assemble(self.computed_in(dtype)), dtype, weak)

    def computed_in(self, dtype: DType) -> DType:
        return widened_type(dtype) if self.exact else dtype

    def convert(self, typed: Typed, dtype: DType) -> Expression:
        """`typed` in the working type of `dtype`."""
        if (value := self._misfit(typed, dtype)) is not None:
            cause = f"the integer {value} does not fit the {dtype} array that it meets"
            raise InputError(cause, self.statement.location, "Convert the array to a wider type first.")
        # `derive` knows no types, so it writes `(m[i]*1.0)^9` as `m[i]^9`, which must not wrap.
        may_grow = typed.weak or (self.environment.is_gradient and _has_power(typed.value))
        meets_floats = may_grow and typed.value.dtype == INTEGER and dtype.kind in "fc"
        return build.cast(in_floats(typed.value) if meets_floats else typed.value, working_type(dtype))

    def _misfit(self, typed: Typed, dtype: DType) -> float | None:
        """A value that a weak integer may take, and that `dtype` cannot hold."""
        if not (typed.weak and dtype.kind in "iu" and dtype != INTEGER):
            return None
        value, limits = self.environment.with_known_scalars(typed.value), np.iinfo(dtype)
        moves = self.environment.moves(value)
        ends = extremes(over_indices(value, self.environment.levels) if moves else value) or ()
        misfit = next((end for end in ends if not limits.min <= end <= limits.max), None)
        if moves and misfit is not None:
            raise Varies
        return misfit

    def _common_type(self, operands: Sequence[Typed], counting: bool) -> tuple[DType, bool]:
        """Weak integers that vary, such as `-b[i]` of booleans, count as int64 where they may not fit."""
        dtype, weak = common_type(operands, counting)
        misfits = [each.value for each in operands if self._misfit(each, dtype) is not None]
        if not all(isinstance(self.environment.before_the_run(each), Constant) for each in misfits):
            return np.result_type(dtype, INTEGER), weak
        return dtype, weak

    def mask_of(self, indices: Sequence[Index]) -> list[Expression]:
        return list(dict.fromkeys([each for index in indices for each in self.masks.get(index, ())]))

    def _inside_masks(self, value: Expression) -> Expression:
        """For an operand that is checked: the points outside the ranges must not be refused."""
        return build.where(build.conjunction(self.mask_of(value.free)), value, 0)

    def _require_boolean(self, what: str, operands: Sequence[Typed]) -> None:
        for operand in operands:
            if operand.dtype != BOOLEAN and not self.environment.symbolic:
                cause = f"{what} on booleans only, but got {operand.dtype}{_origin(operand)}"
                raise InputError(cause, self.statement.location, "Write a comparison, such as (x[i] != 0).")

    def _require_real(self, what: str, dtype: DType) -> DType:
        if dtype.kind == "c" and not self.environment.symbolic:
            cause = f"{what} is not defined for complex numbers, but got {dtype}"
            raise InputError(cause, self.statement.location, "Apply real, imag or abs first.")
        return build.real_type(dtype)


def _has_power(expression: Expression) -> bool:
    return any([build.is_call(node, "power") for node in walk(expression)])


def _is_negated(expression: Expression) -> bool:
    if isinstance(expression, Constant):
        return expression.value.real < 0
    return build.is_call(expression, "negative")


def _origin(typed: Typed) -> str:
    names = dict.fromkeys(load.tensor.name for load in loads(typed.value))
    return f" from {', '.join(names)}" if names else ""
