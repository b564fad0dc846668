"""Eight evals of GradBench, objectives and derivatives, against PyTorch and JAX."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.cases import Race
from benchmarks.formulas.races import BRIEF
from benchmarks.gradbench import ba, gmm, ht, kmeans, llsq, lse, lstm, ode
from benchmarks.gradbench.problem import races

METHOD = BRIEF
PROBLEMS = [module.PROBLEM for module in (gmm, kmeans, llsq, lse, ba, ht, lstm, ode)]


def cases(options: Namespace) -> Iterator[Race]:
    return races(PROBLEMS, options.scale)
