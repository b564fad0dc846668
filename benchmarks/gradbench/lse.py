"""The logarithm of a sum of exponentials, and its gradient."""

from typing import Any

import numpy as np

from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, is_torch, our_gradient, their_gradient
from benchmarks.peers import load_jax

SOURCE = "y := logsumexp[i](x[i])"


def draw(random: np.random.Generator, n: int) -> Inputs:
    return {"x": random.random(n)}


def objective(xp: Any, x: Any) -> Any:
    return xp.logsumexp(x, 0) if is_torch(xp) else load_jax().nn.logsumexp(x)


PROBLEM = Problem(
    "lse",
    draw,
    [{"n": 10_000}, {"n": 1_280_000}],
    "n",
    {OURS: [SOURCE], "torch": [objective], "jax": [objective]},
    our_gradient("x"),
    their_gradient("x"),
)
