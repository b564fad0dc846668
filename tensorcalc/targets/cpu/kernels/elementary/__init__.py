"""exp, log and their kin on real vectors, to within 4 units in the last place, with or without FMA.

A lane's result depends neither on the other lanes nor on how many there are: a rare branch, which any lane
can trigger, changes only the lanes that need it.

The polynomials are minimax for the relative error of the whole function. They were fitted by the Remez
exchange in 45 digits, on the intervals that their comments give, and then rounded. Those of asin, exp2 and
powers were fitted like the ones in `language/algorithms/coefficients.py`.
"""

from __future__ import annotations

from collections.abc import Callable

from tensorcalc.targets.cpu.kernels.elementary.exponentials import cosh, exp, exp2, expm1, sinh, tanh
from tensorcalc.targets.cpu.kernels.elementary.inverses import acos, acosh, asin, asinh, atan, atan2, atanh
from tensorcalc.targets.cpu.kernels.elementary.logarithms import log, log1p, log2, log10
from tensorcalc.targets.cpu.kernels.elementary.powers import cbrt, hypot, power
from tensorcalc.targets.cpu.kernels.elementary.trigonometry import cos, sin, tan
from tensorcalc.targets.cpu.kernels.vectors import Vector

_NAMED_AS_IN_NUMPY: tuple[Callable[..., Vector], ...] = (
    *(exp, exp2, expm1, sinh, cosh, tanh, log, log1p, log2, log10, sin, cos, tan),
    *(asin, acos, atan, atan2, asinh, acosh, atanh, cbrt, hypot),
)
ELEMENTARY = {**{function.__name__: function for function in _NAMED_AS_IN_NUMPY}, "pow": power}
