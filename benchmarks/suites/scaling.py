"""How planning time, a product's derivative and peak memory grow with the problem. No peers take part."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from statistics import median
from timeit import repeat, timeit

import numpy as np

import tensorcalc as tc
from benchmarks.cases import Figure, Probe
from benchmarks.formulas.tuned import KERNEL_SUM
from benchmarks.processes import in_fresh_process, peak_resident_bytes

PRODUCT = "(*) s := x[i]"

#: Ten times the size takes 10 times as long if the cost is linear, and 100 times if it is quadratic.
GROWTH_LIMIT = 20
MEMORY_LIMIT_MB = 300


def add_options(group: ArgumentParser) -> None:
    group.add_argument("--points", type=int, default=30_000, help="points in the kernel sum (%(default)s)")


def cases(options: Namespace) -> Iterator[Probe]:
    for name, gradient in (("planning, value", False), ("planning, with gradient", True)):
        yield Probe(name, partial(planning, name, gradient))
    yield Probe("product derivative", product_derivative)
    yield Probe("kernel sum memory", partial(kernel_sum_memory, options.points))


def planning(name: str, gradient: bool) -> list[Figure]:
    seconds = {
        length: median(in_fresh_process(_first_call, length, gradient) for _ in range(3))
        for length in (100, 1000)
    }
    return _growth(name, seconds, "statements")


def _first_call(length: int, gradient: bool) -> float:
    run = tc.value_and_grad if gradient else tc.contract
    random = np.random.default_rng(0)
    inputs = {"h0": random.standard_normal(4), "W": random.standard_normal((4, 4))}
    # Building the parser is paid once a process, and would flatter the growth.
    run(_chain(2), **inputs)
    source = _chain(length)
    return timeit(lambda: run(source, **inputs), setup="gc.enable()", number=1)


def _chain(length: int) -> str:
    return "\n".join(f"h{n + 1}[i] := h{n}[i] + tanh(sum[j](W[i,j]*h{n}[j]))/{n + 2}" for n in range(length))


def product_derivative() -> list[Figure]:
    seconds = {}
    for length in (100_000, 1_000_000):
        # Factors this near 1 keep every partial product far from overflow and from slow subnormal numbers.
        x = np.exp(1e-3 * np.random.default_rng(0).standard_normal(length))
        np.testing.assert_allclose(tc.value_and_grad(PRODUCT, x=x)[1]["x"], x.prod() / x, rtol=1e-8)
        seconds[length] = median(repeat(partial(tc.value_and_grad, PRODUCT, x=x), number=1, repeat=9))
    return _growth("product derivative", seconds, "factors")


def _growth(name: str, seconds: dict[int, float], counted: str) -> list[Figure]:
    small, large = seconds.values()
    times = [Figure(f"{name}: {size:,} {counted}", time, "s") for size, time in seconds.items()]
    return [*times, Figure(f"{name}: growth", large / small, "×", GROWTH_LIMIT)]


def kernel_sum_memory(points: int) -> list[Figure]:
    seconds, peak = in_fresh_process(_kernel_sum, points)
    name = f"kernel sum with gradients, {points:,} points"
    return [
        Figure(f"{name}: first call", seconds, "s"),
        Figure(f"{name}: peak memory of the process", peak / 1e6, "MB", MEMORY_LIMIT_MB),
    ]


def _kernel_sum(points: int) -> tuple[float, int]:
    inputs = KERNEL_SUM.draw(np.random.default_rng(0), points)
    seconds = timeit(lambda: tc.value_and_grad(KERNEL_SUM.source, **inputs), setup="gc.enable()", number=1)
    return seconds, peak_resident_bytes()
