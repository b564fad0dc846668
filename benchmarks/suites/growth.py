"""What should cost less than all of its points: triangles, bands, running products and nearest neighbours."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from time import perf_counter
from timeit import repeat
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import Figure, Probe
from benchmarks.processes import in_fresh_process, peak_resident_bytes
from benchmarks.sizes import scaled

#: Terms that are summed over i and j, with the length of those indices.
TERMS = {
    "pair energy": ("q[i]*q[j]/sqrt(1 + sum[c]((X[i,c] - X[j,c])^2))", 4000),
    "kernel sum": ("exp(-(q[i] - q[j])^2)*q[j]", 4000),
    "matrix times a vector": ("A[i,j]*q[j]", 2000),
}
SHAPES = {
    "triangle by a range": "y[i] := {} (j in range(i))",
    "triangle by a mask": "(+) y[i] := where(j < i, {}, 0)",
    "band of 41 by a range": "y[i] := {} (j in range(max(0, i-20), min(size(q, 0), i+21)))",
    "band of 41 by a mask": "(+) y[i] := where(abs(i - j) <= 20, {}, 0)",
}
#: The gradient of each should take ten times as long on ten times the entries.
LINEAR = {
    "cumprod with zeros": "y[i] := cumprod[i](x[i])",
    "cummax with ties": "y[i] := cummax[i](x[i])",
    "product scatter": "(*) y[I[i] in range(size(x, 0)//4)] := x[i]",
}
NEAREST = "D[n,m] := (X[n,c] - X[m,c])^2; d[n,k], I[n,k] := sort(D[n,m], lowest=5); return d"


def _seconds(function: Any, source: str, inputs: Mapping[str, Any]) -> float:
    return min(repeat(partial(function, source, inputs), number=1, repeat=12))


def shares(name: str, scale: float) -> list[Figure]:
    term, length = TERMS[name][0], scaled(TERMS[name][1], scale)
    random = np.random.default_rng(0)
    shapes = {"q": (length,), "X": (length, 3), "A": (length, length)}
    inputs = {each: random.random(shape) for each, shape in shapes.items() if f"{each}[" in term}
    figures = []
    for kind, function in (("value", tc.contract), ("gradient", tc.contract_grad)):
        whole = _seconds(function, f"(+) y[i] := {term}", inputs)
        figures.append(Figure(f"{name}, {kind}: the whole square", whole, "s"))
        for shape, source in SHAPES.items():
            share = _seconds(function, source.format(term), inputs) / whole
            figures.append(Figure(f"{name}, {kind}: {shape}", share, "of it"))
    return figures


def growth(name: str, scale: float) -> list[Figure]:
    figures = []
    for length in (scaled(10**5, scale), scaled(10**6, scale)):
        random = np.random.default_rng(0)
        inputs: dict[str, Any] = {"x": random.integers(-1, 2, length) * 1.0}
        if "I[" in LINEAR[name]:
            inputs["I"] = random.integers(length // 4, size=length)
        figures.append(
            Figure(f"gradient of {name}, {length:,}", _seconds(tc.contract_grad, LINEAR[name], inputs), "s")
        )
    return figures


def nearest(count: int, gradient: bool) -> list[Figure]:
    points, start = np.random.default_rng(0).random((count, 3)), perf_counter()
    (tc.contract_grad if gradient else tc.contract)(NEAREST, X=points)
    name = f"five nearest of {count:,} points, {'gradient' if gradient else 'value'}"
    return [
        Figure(name, perf_counter() - start, "s"),
        Figure(f"{name}: peak of the process", peak_resident_bytes() / 1e6, "MB", 300),
    ]


def cases(options: Namespace) -> Iterator[Probe]:
    yield from (Probe(name, partial(shares, name, options.scale)) for name in TERMS)
    yield from (Probe(name, partial(growth, name, options.scale)) for name in LINEAR)
    for name, gradient in (("nearest, value", False), ("nearest, gradient", True)):
        yield Probe(name, partial(in_fresh_process, nearest, scaled(100_000, options.scale), gradient))
