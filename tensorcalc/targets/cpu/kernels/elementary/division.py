"""`//` and `%`, with exactly NumPy's results."""

from __future__ import annotations

import math

from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.elementary.floats import bits_of, flipped, layout_of, patched
from tensorcalc.targets.cpu.kernels.elementary.libraries import from_numpy
from tensorcalc.targets.cpu.kernels.vectors import Vector
from tensorcalc.targets.cpu.machine_code import has_fma


def floor_divide(x: Vector, y: Vector) -> Value:
    return _of_floats("floor_divide", x, y) if x.dtype.kind == "f" else _of_integers(x, y)[0]


def remainder(x: Vector, y: Vector) -> Value:
    return _of_floats("remainder", x, y) if x.dtype.kind == "f" else _of_integers(x, y)[1]


def _of_floats(name: str, x: Vector, y: Vector) -> Value:
    if not has_fma():
        return from_numpy(name, x, y)
    if name == "remainder" and y.lanes == 1 < x.lanes:
        return _by_reciprocal(x, y)
    quotient = (x / y).intrinsic("floor")
    rest = (-quotient).intrinsic("fma", y, x)
    # The division may have rounded up to an integer, as 1/0.1 does. The rest then has the wrong sign.
    is_over = flipped(rest, bits_of(y)) < 0
    if name == "remainder":
        usual = is_over.select(rest + y, rest).intrinsic("copysign", y)
    else:
        usual = is_over.select(quotient - 1, quotient)
    # NumPy's own quotient is exact only up to here.
    is_usual = (abs(quotient) < 2.0 ** (layout_of(x).fraction - 2)) & (abs(y) < math.inf)
    return patched(usual, ~is_usual, lambda: from_numpy(name, x, y))


def _by_reciprocal(x: Vector, y: Vector) -> Value:
    """The remainder, for a divisor that all lanes share.

    Any multiple within three quarters of `y` leaves an exact rest. One that is near `y/2` might not.
    """
    nearest = x.fma(y.like(1) / y, x.like(-0.25)).intrinsic("rint")
    rest = (-nearest).intrinsic("fma", y, x)
    usual = (flipped(rest, bits_of(y)) < 0).select(rest + y, rest).intrinsic("copysign", y)
    limit = 2.0 ** (layout_of(x).fraction - 4)
    is_usual = abs(nearest) < ((abs(y) < limit) & (abs(y) > 1 / limit)).select(y.like(limit), 0)
    return patched(usual, ~is_usual, lambda: from_numpy("remainder", x, y))


def _of_integers(x: Vector, y: Vector) -> tuple[Vector, Vector]:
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
