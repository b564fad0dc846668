"""Whole algorithms with loops, against lax.scan, PyTorch's built-ins and Numba."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cases import Race
from benchmarks.formulas.races import BRIEF
from benchmarks.recurrences import tuned
from benchmarks.recurrences.recurrence import races

METHOD = BRIEF


def cases(options: Namespace) -> Iterator[Race]:
    return races(tuned.RECURRENCES, "benchmarks.recurrences.tuned_numba", options.scale)
