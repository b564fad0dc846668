"""The gradient of 10,000 steps of a nonlinear wave equation on 256², within a memory limit."""

import tracemalloc
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import perf_counter

import numpy as np

import tensorcalc as tc
from benchmarks.cases import Figure, Probe
from benchmarks.harness import Method
from benchmarks.sizes import scaled

METHOD = Method(rounds=5, budget=30)

LIMIT = 3e8
SINE_GORDON = """
for t in range(steps):
    around[i,j] := u[mod(i+1),j] + u[mod(i-1),j] + u[i,mod(j+1)] + u[i,mod(j-1)]
    w[i,j] := 2*u[i,j] - v[i,j] + c[i,j]^2*(around[i,j] - 4*u[i,j]) - sin(u[i,j])/1000
    v[i,j] := u[i,j]
    u[i,j] := w[i,j]
total := u[i,j]^2
"""
CUBIC = SINE_GORDON.replace("sin(u[i,j])", "u[i,j]^3")


def _seconds(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def figures(source: str, side: int, steps: int) -> list[Figure]:
    x, y = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    start, speeds = np.exp(-30 * (x**2 + y**2)), 0.5 + np.sin(np.pi * x) * np.cos(np.pi * y) / 10
    inputs = {"u": start, "v": start.copy(), "c": speeds, "steps": steps}
    value = partial(tc.contract, source, inputs)
    gradient = partial(tc.contract_grad, source, inputs, wrt="c", memory_limit=LIMIT)
    ahead, behind = (tc.contract(source, inputs | {"c": speeds * (1 + each)}) for each in (1e-7, -1e-7))
    error = abs((gradient()["c"] * speeds).sum() / ((ahead - behind) / 2e-7) - 1)
    values, gradients = map(
        median, zip(*[(_seconds(value), _seconds(gradient)) for _ in range(5)], strict=True)
    )
    tracemalloc.start()
    gradient()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [
        Figure("value", values, "s"),
        Figure("gradient", gradients, "s"),
        Figure("gradient over value", gradients / values, ""),
        Figure("peak of the gradient", peak / 1e6, "MB"),
        Figure("relative distance from finite differences", error, ""),
    ]


def cases(options: Namespace) -> Iterator[Probe]:
    for name, source in (("sine-Gordon", SINE_GORDON), ("cubic", CUBIC)):
        yield Probe(name, partial(figures, source, scaled(256, options.scale), scaled(10_000, options.scale)))
