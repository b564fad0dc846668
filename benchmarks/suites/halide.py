"""The stencils and fused reductions of `loops` and `other_loops`, against Halide."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.cases import OURS, Call, Contestant, Group, Race
from benchmarks.formulas.held_out import GRAVITY, TOTAL_VARIATION
from benchmarks.formulas.races import BRIEF, VALUE_FLOOR
from benchmarks.formulas.tuned import CONVOLUTION, DISTANCES, LAPLACIAN

METHOD = BRIEF
#: Halide 21 crashes on the gradient of gravity, and now and then on the value of the kernel sum.
_DIFFERENTIATED = (CONVOLUTION, LAPLACIAN, TOTAL_VARIATION, DISTANCES)


def cases(options: Namespace) -> Iterator[Race]:
    for group, gradient in ((Group("value"), False), (Group("with gradient"), True)):
        for formula in _DIFFERENTIATED if gradient else (*_DIFFERENTIATED, GRAVITY):
            contestants = [
                Contestant(OURS, partial(formula.with_tensorcalc, gradient), role="ours"),
                Contestant("halide", partial(_with_halide, formula.name, gradient), ["halide"]),
            ]
            inputs = partial(formula.inputs, "float64", options.scale)
            yield Race(f"{formula.name}, {group.name}", inputs, contestants, {"floor": VALUE_FLOOR}, group)


def _with_halide(name: str, gradient: bool, /, **arrays: np.ndarray) -> Call:
    return import_module("benchmarks.formulas.in_halide").prepared(name, gradient, **arrays)
