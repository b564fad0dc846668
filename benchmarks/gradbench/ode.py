"""Runge-Kutta steps up to time 2 for y[0]' = x[0], y[i]' = x[i]*y[i-1], and the last entry's gradient.

A step reaches four entries further, so that gradient is zero unless there are at least `n/4` steps.
So it is zero at every size of GradBench's published results, and the tests check it at another.
"""

from typing import Any

import numpy as np

from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, is_torch, our_gradient, their_gradient
from benchmarks.peers import Function, load_jax

SOURCE = """
def slope(x, y):
    f[i] := x[i]*y[pad(i-1, value=1)]
    return f

h := 2/steps
y := zeros_like(x)
for step in range(steps):
    k1 := slope(x, y)
    y1[i] := y[i] + h/2*k1[i]
    k2 := slope(x, y1)
    y2[i] := y[i] + h/2*k2[i]
    k3 := slope(x, y2)
    y3[i] := y[i] + h*k3[i]
    k4 := slope(x, y3)
    y[i] := y[i] + h/6*(k1[i] + 2*k2[i] + 2*k3[i] + k4[i])
"""


def draw(random: np.random.Generator, n: int, steps: int) -> Inputs:
    return {"x": random.random(n), "steps": steps}


def objective(xp: Any, x: Any, steps: int) -> Any:
    h, one = 2 / steps, xp.ones_like(x[:1])

    def slope(y: Any) -> Any:
        return x * xp.concatenate([one, y[:-1]])

    def step(number: Any, y: Any) -> Any:
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    y = xp.zeros_like(x)
    if not is_torch(xp):
        return load_jax().lax.fori_loop(0, steps, step, y)
    for number in range(steps):
        y = step(number, y)
    return y


def _of_last(whole: Function) -> Function:
    return their_gradient("x")(lambda xp, **inputs: whole(xp, **inputs)[-1])


PROBLEM = Problem(
    "ode",
    draw,
    [{"n": 1000, "steps": 100}, {"n": 100_000, "steps": 10}],
    "n",
    {OURS: [SOURCE], "torch": [objective], "jax": [objective]},
    lambda source: our_gradient("x")(f"{source}last := y[-1]"),
    _of_last,
)
