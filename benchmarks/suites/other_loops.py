"""Five more formulas like those of `loops`. In float64."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cases import Race
from benchmarks.formulas.held_out import FORMULAS
from benchmarks.formulas.races import BRIEF, races

METHOD = BRIEF


def cases(options: Namespace) -> Iterator[Race]:
    return races(FORMULAS, "benchmarks.formulas.held_out_numba", "float64", options.scale)
