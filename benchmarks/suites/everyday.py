"""Formulas from real work, most of which the peers have as built-in functions: values, and with gradients."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cases import Race
from benchmarks.everyday import layers, molecules, numerics
from benchmarks.everyday.races import races
from benchmarks.formulas.races import BRIEF

METHOD = BRIEF


def cases(options: Namespace) -> Iterator[Race]:
    return races((*layers.FORMULAS, *numerics.FORMULAS, *molecules.FORMULAS), options.scale)
