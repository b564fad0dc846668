"""How much longer each formula of `loops` takes the first time, in one fresh process a round (default: 1)."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from statistics import median
from timeit import repeat

from benchmarks.cases import Figure, Probe
from benchmarks.formulas.tuned import FORMULAS
from benchmarks.processes import in_fresh_process

VALUE_LIMIT_SECONDS = 0.3
GRADIENT_LIMIT_SECONDS = 1.0


def cases(options: Namespace) -> Iterator[Probe]:
    for kind, gradient in (("value", False), ("with gradient", True)):
        for place, formula in enumerate(FORMULAS):
            name = f"{formula.name}, {kind}"
            yield Probe(name, partial(first_call, name, place, gradient, options.scale, options.rounds or 1))


def first_call(name: str, place: int, gradient: bool, scale: float, rounds: int) -> list[Figure]:
    seconds = median(in_fresh_process(_first_minus_second, place, gradient, scale) for _ in range(rounds))
    limit = GRADIENT_LIMIT_SECONDS if gradient else VALUE_LIMIT_SECONDS
    return [Figure(f"{name}: first call minus second", seconds, "s", limit)]


def _first_minus_second(place: int, gradient: bool, scale: float) -> float:
    # A formula holds lambdas, which cannot be sent to another process, so its place is sent.
    formula = FORMULAS[place]
    call = formula.with_tensorcalc(gradient, **formula.inputs("float64", scale))
    first, second = repeat(call, setup="gc.enable()", number=1, repeat=2)
    return first - second
