"""Eight formulas that need fused loops, in float64 and float32: their values, and with their gradients."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cases import Race
from benchmarks.formulas.races import BRIEF, races
from benchmarks.formulas.tuned import FORMULAS

METHOD = BRIEF


def cases(options: Namespace) -> Iterator[Race]:
    for dtype in ("float64", "float32"):
        yield from races(FORMULAS, "benchmarks.formulas.tuned_numba", dtype, options.scale)
