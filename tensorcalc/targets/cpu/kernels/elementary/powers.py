"""pow and hypot."""

from __future__ import annotations

import math

from tensorcalc.language.expressions import REAL
from tensorcalc.targets.cpu.kernels.elementary.exponentials import exp
from tensorcalc.targets.cpu.kernels.elementary.floats import from_library, layout_of, patched
from tensorcalc.targets.cpu.kernels.elementary.logarithms import log
from tensorcalc.targets.cpu.kernels.vectors import Like, Vector


def power(x: Vector, exponent: Like) -> Vector:
    y = x.like(exponent)
    if x.dtype == REAL:  # no wider type is there to absorb the error of the logarithm
        return from_library("pow", x, y)
    product = y.astype(REAL) * log(x.astype(REAL))
    # The product is NaN for 0**0 and its like. A negative base, even -0.0, gives odd powers a sign.
    unusual = (product != product) | (x.view(layout_of(x).signed) < 0)
    return patched(exp(product).astype(x.dtype), unusual, lambda: from_library("pow", x, y))


def hypot(x: Vector, other: Like) -> Vector:
    y, layout = x.like(other), layout_of(x)
    square = x.fma(x, y * y)
    small = square < 2.0 ** (layout.fraction + 2 - layout.bias)

    def rescaled() -> Vector:
        step = 2.0 ** (layout.bias * 3 // 4)
        scale, back = small.select(x.like(step), 1 / step), small.select(x.like(1 / step), step)
        first, second = x * scale, y * scale
        root = first.fma(first, second * second).intrinsic("sqrt") * back
        return ((abs(x) == math.inf) | (abs(y) == math.inf)).select(math.inf, root)

    return patched(square.intrinsic("sqrt"), small | ~(square < math.inf), rescaled)
