"""exp, log and their kin on real vectors, to within 4 units in the last place, with or without FMA.

A lane's result depends neither on the other lanes nor on how many there are: a rare branch, which any lane
can trigger, changes only the lanes that need it.

The polynomials are minimax for the relative error of the whole function. They were fitted by the Remez
exchange in 45 digits, on the intervals that their comments give, and then rounded.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tensorcalc.targets.cpu.kernels.elementary.exponentials import cosh, exp, expm1, sinh, tanh
from tensorcalc.targets.cpu.kernels.elementary.floats import from_library
from tensorcalc.targets.cpu.kernels.elementary.logarithms import log, log1p, log2, log10
from tensorcalc.targets.cpu.kernels.elementary.powers import hypot, power
from tensorcalc.targets.cpu.kernels.elementary.trigonometry import atan, cos, sin, tan
from tensorcalc.targets.cpu.kernels.vectors import Vector

ELEMENTARY: dict[str, Callable[..., Vector]] = {
    "exp": exp,
    "expm1": expm1,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "log": log,
    "log1p": log1p,
    "log2": log2,
    "log10": log10,
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "atan": atan,
    "pow": power,
    "hypot": hypot,
    **{name: partial(from_library, name) for name in ("asin", "acos", "atan2")},
}
