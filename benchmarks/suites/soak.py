"""Whether memory stays flat over 100,000 calls with ever-new texts and shapes, machine code included."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np

import tensorcalc as tc
from benchmarks.cases import Figure, Probe
from benchmarks.processes import in_fresh_process, peak_resident_bytes
from benchmarks.sizes import scaled

#: By the first fifth of the calls, every cache is full.
GROWTH_LIMIT_MB = 20
FUNCTIONS = ("abs", "-", "abs2", "relu", "floor")


def cases(options: Namespace) -> Iterator[Probe]:
    yield Probe("soak", partial(soak, scaled(100_000, options.scale)))


def soak(calls: int) -> list[Figure]:
    peaks = in_fresh_process(_peaks, calls)
    figures = [Figure(f"peak after {done:,} calls", peak / 1e6, "MB") for done, peak in peaks.items()]
    first, *_, last = peaks.values()
    growth = Figure("growth after the first fifth", (last - first) / 1e6, "MB", GROWTH_LIMIT_MB)
    return [*figures, growth]


def _peaks(calls: int) -> dict[int, int]:
    random, peaks = np.random.default_rng(0), {}
    for number in range(calls):
        rows, inner = random.integers(2, 40, 2)
        A, x = np.ones((rows, inner)), np.ones(inner)
        if number % 50 == 0:
            # Its structure is new, and so is its machine code.
            first, second, third, fourth, fifth = random.choice(FUNCTIONS, 5)
            text = f"y[i] := {first}({second}(x[i]) + {third}({fourth}(x[i] + {number}) - {fifth}(x[i] - 1)))"
            tc.contract(text, x=np.ones(20_000 + number))
        elif number % 10 == 0:
            tc.contract_grad(f"y[i] := A{number}[i,j]*x[j] |> tanh", A, x)
        else:
            assert tc.contract(f"y[i] := A{number}[i,j]*x[j]", A, x)[0] == inner
        if (number + 1) % (calls // 5) == 0:
            peaks[number + 1] = peak_resident_bytes()
    return peaks
