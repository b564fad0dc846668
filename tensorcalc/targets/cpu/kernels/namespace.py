"""The array API's entrywise functions on registers, so that the table of functions serves kernels too."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tensorcalc.language.algorithms import Toolkit, steps
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.complexes import Complex, Value
from tensorcalc.targets.cpu.kernels.elementary import ELEMENTARY, division
from tensorcalc.targets.cpu.kernels.elementary.complex_functions import OF_COMPLEX_NUMBERS
from tensorcalc.targets.cpu.kernels.elementary.floats import patched, polynomial
from tensorcalc.targets.cpu.kernels.elementary.libraries import from_library, from_numpy
from tensorcalc.targets.cpu.kernels.elementary.powers import whole_power
from tensorcalc.targets.cpu.kernels.vectors import Like, Vector


def _extreme(beats: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    def choose(x: Vector, y: Vector) -> Vector:
        chosen = beats(x, y).select(x, y)
        if x.dtype.kind != "f":
            return chosen
        # That keeps a NaN in y. Setting every bit makes one, and is cheaper than a second choice.
        bits = np.dtype(f"i{x.dtype.itemsize}")
        return (chosen.view(bits) | (x != x).select(Vector.constant(x.builder, -1, bits), 0)).view(x.dtype)

    return choose


def _abs(x: Value) -> Vector:
    return ELEMENTARY["hypot"](x.real, x.imag) if isinstance(x, Complex) else abs(x)


def _sign(x: Value) -> Value:
    if isinstance(x, Complex):
        length = _abs(x)
        return complexes.each_component(lambda part: (length == 0).select(0, part / length), x)
    return (x > 0).select(1, (x < 0).select(-1, (x == 0).select(0, x)))


def _choose(condition: Vector, chosen: Value | float, otherwise: Value | float) -> Value:
    dtype = next(each.dtype for each in (chosen, otherwise) if isinstance(each, Vector | Complex))
    one, two = [
        each if isinstance(each, Vector | Complex) else complexes.constant(condition.builder, each, dtype)
        for each in (chosen, otherwise)
    ]
    return complexes.select(condition, one, two)


def _polynomial(x: Value, coefficients: Sequence[Like]) -> Any:
    return polynomial(x, coefficients) if isinstance(x, Vector) else steps.polynomial(XP, x, coefficients)


def _real_or_complex(name: str, real: Callable[..., Vector]) -> Callable[..., Value]:
    return lambda x, *others: (OF_COMPLEX_NUMBERS[name] if isinstance(x, Complex) else real)(x, *others)


def _in_any_part(test: Callable[[Vector], Vector]) -> Callable[[Value], Vector]:
    return lambda x: reduce(operator.or_, map(test, complexes.components(x)))


def _filled(value: float) -> Callable[[Value], Value]:
    return lambda x: complexes.constant(complexes.components(x)[0].builder, value, x.dtype)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _real_or_complex(name, real) for name, real in ELEMENTARY.items()},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "floor_divide": division.floor_divide,
    "remainder": division.remainder,
    "where": complexes.select,
    "abs": _abs,
    "sign": _sign,
    "sqrt": _real_or_complex("sqrt", lambda x: x.intrinsic("sqrt")),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "round": partial(complexes.each_component, lambda part: part.intrinsic("rint")),
    "copysign": lambda x, y: x.intrinsic("copysign", y),
    "isnan": _in_any_part(lambda part: part != part),
    "isinf": _in_any_part(lambda part: abs(part) == math.inf),
    "isfinite": lambda x: ~_in_any_part(lambda part: ~(abs(part) < math.inf))(x),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "conj": lambda x: Complex(x.real, -x.imag),
    "zeros_like": _filled(0),
    "ones_like": _filled(1),
    "isdtype": np.isdtype,
    "finfo": np.finfo,
    "choose": _choose,
    "patched": patched,
    "polynomial": _polynomial,
    "whole_power": whole_power,
}


class _LaneByLane:
    """Any function that we have not vectorised is the C library's, or for complex numbers NumPy's."""

    def __getattr__(self, name: str) -> Callable[..., Value]:
        return lambda x, *others: (from_numpy if isinstance(x, Complex) else from_library)(name, x, *others)


XP = Toolkit(_LaneByLane(), _FUNCTIONS)
