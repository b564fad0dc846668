"""Functions of complex numbers, from those of real ones.

Each formula says in which lanes it holds: those of moderate size, where no square overflows or vanishes.
NumPy computes the others, so infinities and NaN give what it gives. On a branch cut the sign of a zero part
picks the side. asin and acos use Kahan's formulas, in the roots of `1 - z` and `1 + z`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from tensorcalc.targets.cpu.kernels.complexes import Complex, Value
from tensorcalc.targets.cpu.kernels.elementary import exponentials, inverses
from tensorcalc.targets.cpu.kernels.elementary.floats import exact_product, layout_of, patched
from tensorcalc.targets.cpu.kernels.elementary.libraries import from_numpy
from tensorcalc.targets.cpu.kernels.elementary.logarithms import log1p, log_of_sum
from tensorcalc.targets.cpu.kernels.elementary.trigonometry import sine_and_cosine
from tensorcalc.targets.cpu.kernels.vectors import Vector
from tensorcalc.targets.cpu.machine_code import has_fma

#: A value, and the lanes in which it is right.
Attempt: TypeAlias = tuple[Complex, Vector]


def _square_length(z: Complex) -> tuple[Vector, Vector]:
    """`|z|²`, and whether that is moderate."""
    square, layout = z.real.fma(z.real, z.imag * z.imag), layout_of(z.real)
    bound = 2.0 ** (layout.bias - layout.fraction - 2)
    return square, (square > 1 / bound) & (square < bound)


def _is_tame(x: Vector, share: float = 1) -> Vector:
    """Whether `exp(|x|/share)` is well short of overflow."""
    return abs(x) < (layout_of(x).bias - 2) * math.log(2) * share


def _swapped(z: Complex) -> Complex:
    return Complex(z.imag, z.real)


def _mirrored(function: Callable[[Complex], Attempt], z: Complex) -> Attempt:
    """sin from sinh, and so on: for an odd function, swapping the parts does what multiplying by i does."""
    value, holds = function(_swapped(z))
    return _swapped(value), holds


def _exp(z: Complex) -> Attempt:
    length, (sine, cosine, holds) = exponentials.exp(z.real), sine_and_cosine(z.imag)
    return Complex(length * cosine, length * sine), holds & ((z.real < 0) | _is_tame(z.real))


def _exp2(z: Complex) -> Attempt:
    length, (sine, cosine, holds) = exponentials.exp2(z.real), sine_and_cosine(z.imag * math.log(2))
    return Complex(length * cosine, length * sine), holds & (length < math.inf)


def _expm1(z: Complex) -> Attempt:
    (sine, cosine, holds), half = sine_and_cosine(z.imag), sine_and_cosine(z.imag * 0.5)[0]
    real = exponentials.expm1(z.real).fma(cosine, half * half * -2)
    return Complex(real, exponentials.exp(z.real) * sine), holds & ((z.real < 0) | _is_tame(z.real))


def _sinh(z: Complex) -> Attempt:
    (odd, even), (sine, cosine, holds) = exponentials.sinh_and_cosh(z.real), sine_and_cosine(z.imag)
    return Complex(odd * cosine, even * sine), holds & _is_tame(z.real)


def _cosh(z: Complex) -> Attempt:
    (odd, even), (sine, cosine, holds) = exponentials.sinh_and_cosh(z.real), sine_and_cosine(z.imag)
    return Complex(even * cosine, odd * sine), holds & _is_tame(z.real)


def _tanh(z: Complex) -> Attempt:
    (odd, even), (sine, cosine, holds) = exponentials.sinh_and_cosh(z.real), sine_and_cosine(z.imag)
    below = odd.fma(odd, cosine * cosine)
    return Complex(odd * even / below, sine * cosine / below), holds & _is_tame(z.real, 0.5)


def _logarithm(z: Complex, excess: Vector) -> Attempt:
    """`excess` is `|z|² - 1`, which near the unit circle has digits that `|z|²` has lost."""
    square, holds = _square_length(z)
    is_near = (square > 0.5) & (square < 2)
    head = is_near.select(excess + 1, square)
    real = log_of_sum(head, is_near.select(excess - (head - 1), 0)) * 0.5
    return Complex(real, inverses.atan2(z.imag, z.real)), holds


def _log(z: Complex, scale: float = 1) -> Attempt:
    is_steep = abs(z.imag) > abs(z.real)
    large, small = is_steep.select(z.imag, z.real), is_steep.select(z.real, z.imag)
    if has_fma():
        (first, error), (second, other) = exact_product(large, large), exact_product(small, small)
        excess = (first - 1 + second) + (error + other)
    else:
        excess = (large - 1) * (large + 1) + small * small
    value, holds = _logarithm(z, excess)
    return value if scale == 1 else value * scale, holds


def _log1p(z: Complex) -> Attempt:
    return _logarithm(z + 1, z.real.fma(z.real + 2, z.imag * z.imag))


def _power(z: Complex, w: Complex) -> Attempt:
    logarithm, holds = _log(z)
    value, is_tame = _exp(w * logarithm)
    # NumPy multiplies small whole powers out, which keeps i² exact.
    is_whole = (w.imag == 0) & (w.real == w.real.intrinsic("floor")) & (abs(w.real) < 100)
    return value, holds & is_tame & ~is_whole


def _sqrt(z: Complex) -> Attempt:
    square, holds = _square_length(z)
    large = ((square.intrinsic("sqrt") + abs(z.real)) * 0.5).intrinsic("sqrt")
    small, is_left = abs(z.imag) / (large + large), z.real < 0
    imag = is_left.select(large, small).intrinsic("copysign", z.imag)
    return Complex(is_left.select(small, large), imag), holds


def _roots(z: Complex) -> tuple[Complex, Complex, Vector, Vector]:
    """The roots of `1 - z` and `1 + z`, the imaginary part of `asin(z)`, and where they are right."""
    (minus, one), (plus, two) = _sqrt(1 - z), _sqrt(z + 1)
    return minus, plus, inverses.asinh(minus.real * plus.imag - minus.imag * plus.real), one & two


def _asin(z: Complex) -> Attempt:
    minus, plus, imag, holds = _roots(z)
    return Complex(inverses.atan2(z.real, minus.real * plus.real - minus.imag * plus.imag), imag), holds


def _acos(z: Complex) -> Attempt:
    minus, plus, imag, holds = _roots(z)
    return Complex(inverses.atan2(minus.real, plus.real) * 2, -imag), holds


def _acosh(z: Complex) -> Attempt:
    value, holds = _acos(z)
    return Complex(abs(value.imag), value.real.intrinsic("copysign", z.imag)), holds


def _atanh(z: Complex) -> Attempt:
    x, y = abs(z.real), z.imag
    square, holds = _square_length(Complex(1 - x, y))
    real = (log1p(x * 4 / square) * 0.25).intrinsic("copysign", z.real)
    return Complex(real, inverses.atan2(y + y, (1 - x).fma(1 + x, -(y * y))) * 0.5), holds


def _or_numpy(name: str, formula: Callable[..., Attempt], *arguments: Complex) -> Value:
    value, holds = formula(*arguments)
    return patched(value, ~holds, lambda: from_numpy(name, *arguments))


_FORMULAS: dict[str, Callable[..., Attempt]] = {
    "exp": _exp,
    "exp2": _exp2,
    "expm1": _expm1,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": partial(_mirrored, _sinh),
    "cos": lambda z: _cosh(Complex(-z.imag, z.real)),
    "tan": partial(_mirrored, _tanh),
    "log": _log,
    "log2": partial(_log, scale=1 / math.log(2)),
    "log10": partial(_log, scale=math.log10(math.e)),
    "log1p": _log1p,
    "pow": _power,
    "sqrt": _sqrt,
    "asin": _asin,
    "acos": _acos,
    "atan": partial(_mirrored, _atanh),
    "asinh": partial(_mirrored, _asin),
    "acosh": _acosh,
    "atanh": _atanh,
}
OF_COMPLEX_NUMBERS = {name: partial(_or_numpy, name, formula) for name, formula in _FORMULAS.items()}
