"""The types of expressions: NumPy 2's promotion, with weak scalars, and float16 computed in float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.expressions import BOOLEAN, COMPLEX, INTEGER, REAL, DType, Expression, Number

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
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        value = float(value)
    dtype = {bool: BOOLEAN, int: INTEGER, float: REAL, complex: COMPLEX}[type(value)]
    return Typed(build.constant(value, dtype), dtype, weak=True)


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
    return dtype, not strong


def inexact_type(dtype: DType) -> DType:
    """What NumPy's `exp` returns for `dtype`."""
    return np.result_type(dtype, _HALF)


def widened_type(dtype: DType) -> DType:
    """An integer type made 64 bits wide: signed where that holds every value, so differences do not wrap."""
    return INTEGER if dtype.kind in "iu" and dtype.itemsize < 8 else dtype
