"""The types of expressions: NumPy 2's promotion, with weak scalars, and float16 computed in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.expressions import (
    BOOLEAN,
    COMPLEX,
    INTEGER,
    REAL,
    Call,
    Constant,
    DType,
    Expression,
    Number,
)

UNSIGNED = np.dtype(np.uint64)
_HALF = np.dtype(np.float16)
_SINGLE = np.dtype(np.float32)
_WEAK_SAMPLES: dict[str, Number] = {"b": False, "i": 0, "u": 0, "f": 0.0, "c": 0j}


@dataclass(frozen=True, slots=True)
class Typed:
    """A typed expression, and the type that it has by NumPy's rules, which may be narrower."""

    value: Expression
    dtype: DType
    weak: bool = False


def number(value: Number) -> Typed:
    if isinstance(value, int) and 2**63 <= value < 2**64:
        return Typed(build.constant(value, UNSIGNED), UNSIGNED, weak=True)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        value = nearest_float(value)
    dtype = {bool: BOOLEAN, int: INTEGER, float: REAL, complex: COMPLEX}[type(value)]
    return Typed(build.constant(value, dtype), dtype, weak=True)


def nearest_float(value: int) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def working_type(dtype: DType) -> DType:
    """The type in which values of `dtype` are computed."""
    return _SINGLE if dtype == _HALF else dtype


def gradient_type(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else REAL


def common_type(operands: Sequence[Typed], counting: bool) -> tuple[DType, bool]:
    """The promoted type, and whether it is weak. When `counting`, booleans are the weak 0 and 1."""
    strong = list({each.dtype: None for each in operands if not each.weak and each.dtype != BOOLEAN})
    if len(strong) == 1 and all([each.dtype == strong[0] for each in operands]):
        return strong[0], False
    samples = {each.dtype.kind: _WEAK_SAMPLES[each.dtype.kind] for each in operands if each.weak}
    dtype = np.result_type(*strong, *samples.values(), 0 if counting else False)
    # A weak integer beyond int64 fits uint64, and is a float for any other integer type.
    if dtype.kind in "iu" and dtype != UNSIGNED and any([each.dtype == UNSIGNED for each in operands]):
        dtype = REAL
    return dtype, not strong


def inexact_type(dtype: DType) -> DType:
    """What NumPy's `exp` returns for `dtype`."""
    return np.result_type(dtype, _HALF)


def widened_type(dtype: DType) -> DType:
    """An integer type made 64 bits wide: signed where that holds every value, so differences do not wrap."""
    return INTEGER if dtype.kind in "iu" and dtype.itemsize < 8 else dtype


def rounded(value: Expression, dtype: DType) -> Expression:
    """`value`, which has the working type of `dtype`, at the precision of `dtype` itself."""
    if dtype != _HALF:
        return value
    if isinstance(value, Constant):
        with np.errstate(over="ignore"):
            return build.constant(float(np.float16(value.value.real)), _SINGLE)
    return build.cast(build.cast(value, _HALF), _SINGLE)


def extremes(value: Expression) -> tuple[int, int] | None:
    """The lowest and the highest value of an integer made of constants and booleans; None for any other."""
    if isinstance(value, Constant):
        return int(value.value.real), int(value.value.real)
    if value.dtype == BOOLEAN:
        return 0, 1
    if not (isinstance(value, Call) and value.function in ("add", "multiply", "negative", "cast", "where")):
        return None
    operands = value.arguments[1:] if value.function == "where" else value.arguments
    spans = [span for operand in operands if (span := extremes(operand))]
    if len(spans) < len(operands):
        return None
    low, high = spans[0]
    for span in spans[1:]:
        if value.function == "add":
            ends = [low + span[0], high + span[1]]
        elif value.function == "multiply":
            ends = [one * two for one in (low, high) for two in span]
        else:
            ends = [low, high, *span]
        low, high = min(ends), max(ends)
    return (-high, -low) if value.function == "negative" else (low, high)
