"""The jobs. Each takes a function like `tc.contract`, makes its inputs, and returns the work to be timed."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks import sweeps
from benchmarks.cases import Call
from benchmarks.formulas.formula import normal
from benchmarks.jobs.contractors import SMALL, Contract
from benchmarks.jobs.tebd import tebd
from benchmarks.sizes import scaled
from examples import dmrg

Job = Callable[[Contract, float], Call]


def ground_state(contract: Contract, scale: float) -> Call:
    return lambda: list(dmrg.dmrg(scaled(32, scale), 4, 64, contract))[-1][0]


def real_time(contract: Contract, scale: float) -> Call:
    return lambda: tebd(scaled(32, scale), 30, 64, contract)


def bond_lengths(contract: Contract, scale: float) -> Call:
    random, W = np.random.default_rng(0), dmrg.heisenberg()
    inputs = [normal(random, L=(D, 5, D), x=(D, 2, 2, D), R=(D, 5, D)) for D in range(30, 60)]
    return lambda: [contract(dmrg.APPLY, W=W, **each) for each in inputs]


def small_shapes(contract: Contract, scale: float) -> Call:
    products = sweeps.changing_shapes(np.random.default_rng(0))
    inputs = [dict(zip("LMWN", each.operands, strict=True)) for each in products]
    return lambda: [contract(SMALL, **each) for each in inputs]


def with_tensorcalc() -> Contract:
    return tc.contract


def timed(job: Job, load: Callable[[], Contract], scale: float) -> tuple[float, Any]:
    """The seconds and the result. Imports come before the clock starts, but nothing is warmed up."""
    work = job(load(), scale)
    start = perf_counter()
    result = work()
    return perf_counter() - start, result
