"""The logarithm of a sum of exponentials, and its gradient.

GradBench asks for a maximum and a sum, so no library calls its own `logsumexp`.
"""

from typing import Any

import numpy as np

from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, is_torch, our_gradient, their_gradient
from benchmarks.peers import load_jax

SOURCE = """
top := stop_gradient(max[i](x[i]))
y := top + log(sum[i](exp(x[i] - top)))
"""


def draw(random: np.random.Generator, n: int) -> Inputs:
    return {"x": random.random(n)}


def objective(xp: Any, x: Any) -> Any:
    top = (x.detach() if is_torch(xp) else load_jax().lax.stop_gradient(x)).max()
    return top + xp.log(xp.exp(x - top).sum())


PROBLEM = Problem(
    "lse",
    draw,
    [{"n": 10_000}, {"n": 1_280_000}],
    "n",
    {OURS: [SOURCE], "torch": [objective], "jax": [objective]},
    our_gradient("x"),
    their_gradient("x"),
)
