"""The squared error of a polynomial against the sign function on [-1, 1], and its gradient."""

from typing import Any

import numpy as np

from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, our_gradient, their_gradient

POWERS = """
t[i] := 2*i/(n - 1) - 1  (i in range(n))
y := sum[i]((sign(t[i]) - sum[j](x[j]*t[i]^j))^2)/2
"""
HORNER = """
t[i] := 2*i/(n - 1) - 1  (i in range(n))
p[i] := 0*t[i]
for j in reversed(range(size(x, 0))):
    p[i] := p[i]*t[i] + x[j]
y := sum[i]((sign(t[i]) - p[i])^2)/2
"""


def draw(random: np.random.Generator, n: int, m: int) -> Inputs:
    return {"x": random.random(m), "n": n}


def _points(xp: Any, x: Any, n: int) -> Any:
    return 2 * xp.arange(n, dtype=x.dtype) / (n - 1) - 1


def vandermonde(xp: Any, x: Any, n: int) -> Any:
    t = _points(xp, x, n)
    return ((xp.sign(t) - xp.vander(t, len(x), increasing=True) @ x) ** 2).sum() / 2


def horner(xp: Any, x: Any, n: int) -> Any:
    t = _points(xp, x, n)
    total = xp.zeros_like(t)
    for coefficient in reversed(x.unbind()):
        total = xp.addcmul(coefficient, total, t)
    return ((xp.sign(t) - total) ** 2).sum() / 2


def polyval(xp: Any, x: Any, n: int) -> Any:
    t = _points(xp, x, n)
    return ((xp.sign(t) - xp.polyval(x[::-1], t)) ** 2).sum() / 2


PROBLEM = Problem(
    "llsq",
    draw,
    [{"n": 1024, "m": 128}, {"n": 16_392, "m": 128}],
    "n",
    {OURS: [POWERS, HORNER], "torch": [vandermonde, horner], "jax": [vandermonde, polyval]},
    our_gradient("x"),
    their_gradient("x"),
)
