"""A fourth twenty relatives of the formulas of `everyday`."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cases import Race
from benchmarks.everyday.newcomers import FORMULAS
from benchmarks.everyday.races import races
from benchmarks.formulas.races import BRIEF

METHOD = BRIEF


def cases(options: Namespace) -> Iterator[Race]:
    return races(FORMULAS, options.scale)
