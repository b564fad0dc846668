"""The array API's entrywise functions on registers, so that the table of functions serves kernels too."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.complexes import Complex, Value
from tensorcalc.targets.cpu.kernels.elementary import ELEMENTARY
from tensorcalc.targets.cpu.kernels.elementary.floats import from_library
from tensorcalc.targets.cpu.kernels.vectors import Vector


def _extreme(beats: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    def choose(x: Vector, y: Vector) -> Vector:
        chosen = beats(x, y).select(x, y)
        if x.dtype.kind != "f":
            return chosen
        # That keeps a NaN in y. Setting every bit makes one, and is cheaper than a second choice.
        bits = np.dtype(f"i{x.dtype.itemsize}")
        return (chosen.view(bits) | (x != x).select(Vector.constant(x.builder, -1, bits), 0)).view(x.dtype)

    return choose


def _divmod(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """Python's quotient and remainder of integers; as in NumPy, 0 and 0 for a divisor of 0."""
    if x.dtype.kind == "u":
        divisor = (y == 0).select(1, y)
        return (y == 0).select(0, x.binary("udiv", divisor)), x.binary("urem", divisor)
    # The processor traps on a divisor of 0, and on the lowest integer divided by -1.
    trapping = (y == 0) | (y == -1)
    divisor = trapping.select(1, y)
    quotient, remainder = x.binary("sdiv", divisor), x.binary("srem", divisor)
    rounded_up = (remainder != 0) & ((remainder ^ divisor) < 0)
    quotient = trapping.select(x * y, rounded_up.select(quotient - 1, quotient))
    return quotient, rounded_up.select(remainder + divisor, remainder)


def _abs(x: Value) -> Vector:
    return ELEMENTARY["hypot"](x.real, x.imag) if isinstance(x, Complex) else abs(x)


def _sign(x: Value) -> Value:
    if isinstance(x, Complex):
        length = _abs(x)
        return complexes.each_component(lambda part: (length == 0).select(0, part / length), x)
    return (x > 0).select(1, (x < 0).select(-1, (x == 0).select(0, x)))


def _exp(x: Value) -> Value:
    if isinstance(x, Vector):
        return ELEMENTARY["exp"](x)
    length, angle = ELEMENTARY["exp"](x.real), x.imag
    imag = (angle == 0).select(angle, length * ELEMENTARY["sin"](angle))
    return Complex(length * ELEMENTARY["cos"](angle), imag)


def _filled(value: float) -> Callable[[Value], Value]:
    return lambda x: complexes.constant(complexes.components(x)[0].builder, value, x.dtype)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ELEMENTARY,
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
    "floor_divide": lambda x, y: _divmod(x, y)[0],
    "remainder": lambda x, y: _divmod(x, y)[1],
    "where": complexes.select,
    "abs": _abs,
    "sign": _sign,
    "exp": _exp,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "conj": lambda x: Complex(x.real, -x.imag),
    "zeros_like": _filled(0),
    "ones_like": _filled(1),
    "isdtype": np.isdtype,
}


class _Registers:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Any function that we have not vectorised is the C library's, called for each lane."""
        return _FUNCTIONS.get(name) or partial(from_library, name)


XP = _Registers()
