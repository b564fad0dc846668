"""Calls on tiny arrays, where Python's overhead is all: repeated, each met once, and first in a process."""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import sweeps
from benchmarks.cases import OURS, Call, Contestant, Figure, Probe, Race
from benchmarks.formulas.formula import Formula, normal
from benchmarks.harness import Method
from benchmarks.processes import in_fresh_process
from benchmarks.ways import with_jax, with_numpy, with_torch

METHOD = Method(rounds=3, budget=1.5)

FIRST_PRODUCT = """
import numpy, tensorcalc
tensorcalc.contract("C[i,k] := A[i,j]*B[j,k]", A=numpy.ones((3, 3)), B=numpy.ones((3, 3)))
"""
IMPORT_LIMIT_SECONDS = 0.4

DIAGONAL = Formula(
    "diagonal",
    "y[i,i,k] := x[i,k]",
    "y[i,j,k]",
    partial(normal, x=(3, 4)),
    {},
    jax=[
        lambda library, x: library.eye(3)[:, :, None] * x,
        lambda library, x: library.zeros((3, 3, 4)).at[np.diag_indices(3)].set(x),
    ],
    torch=[lambda torch, x: torch.diag_embed(x.T, dim1=0, dim2=1)],
)


def _cube(library: ModuleType, X: Any) -> Any:
    return library.einsum("ij,jk,kl->il", X, X, X)


CUBE = Formula(
    "cube",
    "D[i,l] := X[i,j]*X[j,k]*X[k,l]",
    "D[i,l]",
    partial(normal, X=(3, 3)),
    {},
    numpy=[_cube],
    jax=[_cube],
    torch=[_cube],
)


def cases(options: Namespace) -> Iterator[Race | Probe]:
    yield _repeated("repeated diagonal, with gradient", DIAGONAL, gradient=True, target=1.5)
    yield _repeated("repeated cube, value", CUBE, gradient=False, target=1.0)
    yield _met_once("300 shapes, each once", sweeps.changing_shapes, target=1 / 3)
    yield _met_once("100 products, each once", sweeps.changing_products, target=1 / 10)
    yield Probe("import and first product", partial(import_cost, options.rounds or METHOD.rounds))


def _repeated(name: str, formula: Formula, gradient: bool, target: float) -> Race:
    contestants = [
        Contestant(OURS, partial(formula.with_tensorcalc, gradient), role="ours"),
        Contestant("jax.jit", partial(with_jax, formula.jax, gradient=gradient), needs=["jax"]),
        Contestant("torch", partial(with_torch, formula.torch, gradient=gradient), needs=["torch"]),
    ]
    if not gradient:
        contestants.append(Contestant("numpy.einsum", partial(with_numpy, formula.numpy)))
    return Race(name, partial(formula.inputs, "float64", 1), contestants, {"target": target})


def _met_once(name: str, sweep: sweeps.Sweep, target: float) -> Race:
    def prepare(contract: Callable[[sweeps.Product], np.ndarray]) -> Call:
        return partial(in_fresh_process, sweeps.time_sweep, sweep, contract)

    contestants = [
        Contestant(OURS, partial(prepare, sweeps.by_tensorcalc), role="ours", times_itself=True),
        Contestant("opt_einsum", partial(prepare, sweeps.by_opt_einsum), times_itself=True),
    ]
    return Race(name, dict, contestants, {"target": target})


def import_cost(rounds: int) -> list[Figure]:
    turns = [(_script_seconds("import numpy"), _script_seconds(FIRST_PRODUCT)) for _ in range(rounds)]
    numpy, ours = map(median, zip(*turns, strict=True))
    return [
        Figure("import numpy", numpy, "s"),
        Figure("import tensorcalc and a first product", ours, "s"),
        Figure(
            "import tensorcalc and a first product, beyond numpy", ours - numpy, "s", IMPORT_LIMIT_SECONDS
        ),
    ]


def _script_seconds(script: str) -> float:
    # A plain interpreter, since `in_fresh_process` would already have imported much that these need.
    timed = f"import time\nstart = time.perf_counter()\n{script}\nprint(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", timed]))
