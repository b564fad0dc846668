"""Five more recurrences, against the same peers as `recurrences`."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cases import Race
from benchmarks.formulas.races import BRIEF
from benchmarks.recurrences import held_out
from benchmarks.recurrences.recurrence import races

METHOD = BRIEF


def cases(options: Namespace) -> Iterator[Race]:
    return races(held_out.RECURRENCES, "benchmarks.recurrences.held_out_numba", options.scale)
