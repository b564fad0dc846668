"""How planning time, a product's derivative and peak memory grow with the problem. No peers take part."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from math import inf
from statistics import median
from timeit import repeat, timeit

import numpy as np

import tensorcalc as tc
from benchmarks.cases import Figure, Probe
from benchmarks.formulas.tuned import KERNEL_SUM
from benchmarks.processes import in_fresh_process, peak_resident_bytes
from benchmarks.sizes import scaled

PRODUCT = "(*) s := x[i]"

#: Ten times the size takes 10 times as long if the cost is linear, and 100 times if it is quadratic.
GROWTH_LIMIT = 20
MEMORY_LIMIT_MB = 300


def add_options(group: ArgumentParser) -> None:
    group.add_argument("--points", type=int, default=30_000, help="points in the kernel sum (%(default)s)")


def cases(options: Namespace) -> Iterator[Probe]:
    for kind in PROGRAMS:
        for name, gradient in ((f"{kind}, value", False), (f"{kind}, with gradient", True)):
            yield Probe(name, partial(planning, name, kind, gradient, scaled(3000, options.scale)))
    yield Probe("product derivative", product_derivative)
    yield Probe("kernel sum memory", partial(kernel_sum_memory, options.points))


def _sum(count: int) -> tuple[str, dict[str, np.ndarray]]:
    terms = [f"{n + 2}*x{n}[i]*w[i]" for n in range(count)]
    return f"y[i] := {' + '.join(terms)}", {
        name: np.ones(4) for name in ["w", *[f"x{n}" for n in range(count)]]
    }


def _product(count: int) -> tuple[str, dict[str, np.ndarray]]:
    factors = [f"A{n}[i{n},i{(n + 1) % count}]" for n in range(count)]
    return f"s := {'*'.join(factors)}", {f"A{n}": np.eye(4) for n in range(count)}


def _program(count: int) -> tuple[str, dict[str, np.ndarray]]:
    lines = [f"h{n + 1}[i] := h{n}[i] + tanh(sum[j](W[i,j]*h{n}[j]))/{n + 2}" for n in range(count)]
    return "\n".join(lines), {"h0": np.ones(4), "W": np.eye(4)}


PROGRAMS = {"terms of a sum": _sum, "tensors of a product": _product, "statements": _program}


def planning(name: str, kind: str, gradient: bool, count: int) -> list[Figure]:
    found = {size: in_fresh_process(_first_call, kind, size, gradient) for size in (count // 10, count)}
    seconds, megabytes = ({size: pair[place] for size, pair in found.items()} for place in (0, 1))
    return [*_growth(f"{name}, time", seconds, "s"), *_growth(f"{name}, memory", megabytes, "MB")]


def _first_call(kind: str, count: int, gradient: bool) -> tuple[float, float]:
    """The seconds that it takes, and the megabytes by which it raises the peak."""
    run = tc.value_and_grad if gradient else tc.contract
    # Building the parser and loading the compiler are paid once a process, and would flatter the growth.
    run(*PROGRAMS[kind](3))
    run(*PROGRAMS[kind](20))
    arguments, before = PROGRAMS[kind](count), peak_resident_bytes()
    seconds = timeit(lambda: run(*arguments), setup="gc.enable()", number=1)
    return seconds, (peak_resident_bytes() - before) / 1e6


def product_derivative() -> list[Figure]:
    seconds = {}
    for length in (100_000, 1_000_000):
        # Factors this near 1 keep every partial product far from overflow and from slow subnormal numbers.
        x = np.exp(1e-3 * np.random.default_rng(0).standard_normal(length))
        np.testing.assert_allclose(tc.value_and_grad(PRODUCT, x=x)[1]["x"], x.prod() / x, rtol=1e-8)
        seconds[length] = median(repeat(partial(tc.value_and_grad, PRODUCT, x=x), number=1, repeat=9))
    return _growth("product derivative", seconds, "s")


def _growth(name: str, amounts: dict[int, float], unit: str) -> list[Figure]:
    small, large = amounts.values()
    figures = [Figure(f"{name}: {size:,}", amount, unit) for size, amount in amounts.items()]
    return [*figures, Figure(f"{name}: growth", large / small if small else inf, "×", GROWTH_LIMIT)]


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
