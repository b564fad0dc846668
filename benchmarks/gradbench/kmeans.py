"""The cost of k-means, and Newton's step for it: the gradient over the Hessian, which is diagonal."""

from functools import partial
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, is_torch, transforms
from benchmarks.peers import Function

SOURCE = "cost := sum[i](min[j](sum[a]((P[i,a] - C[j,a])^2)))"
EXPANDED = "cost := sum[i,a](P[i,a]^2) + sum[i](min[j](sum[a](C[j,a]^2) - 2*sum[a](P[i,a]*C[j,a])))"
ASSIGNED = """
nearest[i] := argmin[j](sum[a]((P[i,a] - C[j,a])^2))
cost := (P[i,a] - C[nearest[i],a])^2
"""


def draw(random: np.random.Generator, k: int, n: int, d: int) -> Inputs:
    points = random.random((max(n, k), d))
    # So no cluster is empty.
    return {"P": points, "C": points[-k:].copy()}


def direct(xp: Any, P: Any, C: Any) -> Any:
    return ((P[:, None] - C) ** 2).sum(2).min(1).sum()


def expanded(xp: Any, P: Any, C: Any) -> Any:
    scores = (C * C).sum(1) - 2 * P @ C.T
    return (P * P).sum() + (scores.min(1).values if is_torch(xp) else scores.min(1)).sum()


def assigned(xp: Any, P: Any, C: Any) -> Any:
    fixed = C.detach() if is_torch(xp) else C
    nearest = ((fixed * fixed).sum(1) - 2 * P @ fixed.T).argmin(1)
    return ((P - C[nearest]) ** 2).sum()


def our_step(source: str) -> Function:
    gradient = tc.derive(source, wrt="C")

    def step(P: np.ndarray, C: np.ndarray) -> Any:
        slope, curvature = tc.jvp(gradient, P=P, C=C, dcost=1.0, tangents={"C": np.ones_like(C)})
        return slope / curvature

    return step


def their_step(objective: Function) -> Function:
    def step(xp: Any, P: Any, C: Any) -> Any:
        gradient = transforms(xp).grad(partial(objective, xp, P))
        if is_torch(xp):
            # The Hessian is symmetric, so a second backward pass serves.
            slope, pullback = xp.func.vjp(gradient, C)
            return slope / pullback(xp.ones_like(C))[0]
        slope, curvature = transforms(xp).jvp(gradient, (C,), (xp.ones_like(C),))
        return slope / curvature

    return step


PROBLEM = Problem(
    "kmeans",
    draw,
    [{"k": 100, "n": 10_000, "d": 8}, {"k": 1000, "n": 10_000, "d": 16}],
    "n",
    {OURS: [SOURCE, EXPANDED, ASSIGNED], "torch": [expanded, assigned], "jax": [direct, expanded, assigned]},
    our_step,
    their_step,
)
