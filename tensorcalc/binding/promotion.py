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
    Index,
    Number,
    Reduce,
    Tensor,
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


def sum_type(tensor: Tensor) -> DType:
    """The type in which the cotangents of a tensor are added up."""
    return working_type(gradient_type(tensor.dtype))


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


def extremes(value: Expression) -> tuple[float, float] | None:
    """Bounds on an integer made of constants, booleans and positions. None if it reads another number."""
    if isinstance(value, Constant):
        return value.value.real, value.value.real
    if value.dtype == BOOLEAN:
        return 0, 1
    if isinstance(value, Index):
        return (0, max(0, value.length - 1)) if isinstance(value.extent, Constant) else None
    if not isinstance(value, Call | Reduce):
        return None
    operands = value.children[1:] if build.is_call(value, "where") else value.children
    spans = [span for operand in operands if (span := extremes(operand))]
    if len(spans) < len(operands):
        return None
    (low, high), ends = spans[0], [end for span in spans for end in span]
    match value.function if isinstance(value, Call) else value.reduction:
        case "add":
            return sum(ends[::2]), sum(ends[1::2])
        case "multiply" | "mul_no_nan":
            for span in spans[1:]:
                corners = [one and two and one * two for one in (low, high) for two in span]
                low, high = min(corners), max(corners)
            return low, high
        case "negative":
            return -high, -low
        case "sign":
            return np.sign(low), np.sign(high)
        case "abs":
            return 0, max(-low, high)
        case "abs2":
            return 0, max(low * low, high * high)
        case "relu":
            return max(0, low), max(0, high)
        case "max":
            return max(ends[::2]), max(ends[1::2])
        case "min":
            return min(ends[::2]), min(ends[1::2])
        case "remainder":
            return min(0, ends[2]), max(0, ends[3])
        case "floor_divide":
            return (0, high) if min(ends) >= 0 else (-max(-low, high), max(-low, high))
        case "power" if high >= -low and ends[3] < 64:
            greatest = high ** int(ends[3])
            return (0 if low >= 0 else -greatest), max(1, greatest)
        case "cast" | "where" | "stop_gradient":
            return min(ends), max(ends)
    # Sums and other powers stay below 64 bits, as they would in int64, and keep their terms' sign.
    return (0 if low >= 0 else -(2**63)), 2**63 - 1
