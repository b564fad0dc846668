"""Further recurrences, to show how far the gains carry over."""

from typing import Any

import numpy as np

from benchmarks.formulas.formula import Arrays, normal
from benchmarks.recurrences.recurrence import Recurrence, scan

LORENZ_STEPS, GRADIENT_STEPS = 1000, 40


def _elman_inputs(random: np.random.Generator, steps: int) -> Arrays:
    weights = normal(random, W=(48, 12), U=(48, 48), c=(48,))
    return normal(random, x=(steps, 12)) | {name: each / 8 for name, each in weights.items()}


def _elman(jnp: Any, x: Any, W: Any, U: Any, c: Any) -> Any:
    return scan(lambda h, projected: (jnp.tanh(projected + U @ h),) * 2, jnp.zeros_like(c), x @ W.T + c)[1]


def _elman_built_in(torch: Any, x: Any, W: Any, U: Any, c: Any) -> Any:
    zeros = torch.zeros_like(c)
    options = (True, 1, 0.0, x.requires_grad, False, False)
    return torch.rnn_tanh(x[:, None], zeros[None, None], [W, U, c, zeros], *options)[0][:, 0]


def _lorenz(jnp: Any, y: Any, F: Any) -> Any:
    def slope(y: Any) -> Any:
        return (jnp.roll(y, -1) - jnp.roll(y, 2)) * jnp.roll(y, 1) - y + F

    def step(y: Any, _: None) -> Any:
        a = slope(y)
        b = slope(y + 0.001 * a)
        c = slope(y + 0.001 * b)
        return y + 0.002 / 6 * (a + 2 * b + 2 * c + slope(y + 0.002 * c)), None

    return scan(step, y, length=LORENZ_STEPS)[0]


def _garch(jnp: Any, r: Any, p: Any) -> Any:
    variances = scan(lambda s, square: (p[0] + p[1] * square + p[2] * s, s), jnp.ones(()), r**2)[1]
    return -(jnp.log(variances) + r**2 / variances).sum() / 2


def _tridiagonal_inputs(random: np.random.Generator, rows: int) -> Arrays:
    drawn = {name: random.uniform(-1, 1, (rows, 24)) for name in "abcd"}
    return drawn | {"b": drawn["b"] + 4}


def _thomas(jnp: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def eliminate(last: Any, row: Any) -> Any:
        pivot = row[1] - row[0] * last[0]
        return ((row[2] / pivot, (row[3] - row[0] * last[1]) / pivot),) * 2

    zeros = jnp.zeros_like(a[0])
    rows = scan(eliminate, (zeros, zeros), (a, b, c, d))[1]
    return scan(lambda x, row: (row[1] - row[0] * x,) * 2, zeros, rows, reverse=True)[1]


def _system(random: np.random.Generator, side: int) -> Arrays:
    root = random.standard_normal((side, side))
    return {"A": root @ root.T / side + np.eye(side) / 5} | normal(random, b=(side,))


def _conjugate_gradients(jnp: Any, A: Any, b: Any) -> Any:
    def step(state: Any, _: None) -> Any:
        x, r, p, old = state
        q = A @ p
        length = old / (p @ q)
        r -= length * q
        return (x + length * p, r, r + r @ r / old * p, r @ r), None

    return scan(step, (jnp.zeros_like(b), b, b, b @ b), length=GRADIENT_STEPS)[0][0]


RECURRENCES = (
    Recurrence(
        "Elman network",
        """
        given x, W, U, c
        h := zeros(size(U, 0))
        for t in range(size(x, 0)):
            h[i] := tanh(sum[j](W[i,j]*x[t,j]) + sum[j](U[i,j]*h[j]) + c[i])
            y[t,i] := h[i]
        """,
        _elman_inputs,
        {"steps": 3000},
        [_elman],
        ["elman"],
        [_elman_built_in],
    ),
    Recurrence(
        "Lorenz 96 by Runge-Kutta",
        f"""
        given y, F
        def slope(y, F):
            f[i] := (y[mod(i+1)] - y[mod(i-2)])*y[mod(i-1)] - y[i] + F[i]
            return f
        for step in range({LORENZ_STEPS}):
            a := slope(y, F); z[i] := y[i] + 0.001*a[i]
            b := slope(z, F); z[i] := y[i] + 0.001*b[i]
            c := slope(z, F); z[i] := y[i] + 0.002*c[i]
            d := slope(z, F)
            y[i] := y[i] + 0.002/6*(a[i] + 2*b[i] + 2*c[i] + d[i])
        """,
        lambda random, sites: {"y": random.standard_normal(sites), "F": np.full(sites, 8.0)},
        {"sites": 400},
        [_lorenz],
        ["lorenz"],
    ),
    Recurrence(
        "GARCH likelihood",
        """
        given r, p
        s := 1; L := 0
        for t in range(size(r, 0)):
            L -= (log(s) + r[t]^2/s)/2
            s := p[0] + p[1]*r[t]^2 + p[2]*s
        return L
        """,
        lambda random, steps: normal(random, r=(steps,)) | {"p": np.array([0.1, 0.1, 0.8])},
        {"steps": 100_000},
        [_garch],
        ["garch"],
        wrt=["p"],
    ),
    Recurrence(
        "tridiagonal systems",
        """
        given a, b, c, d
        e[0,k] := c[0,k]/b[0,k]; f[0,k] := d[0,k]/b[0,k]
        for t in range(1, size(a, 0)):
            pivot[k] := b[t,k] - a[t,k]*e[t-1,k]
            e[t,k] := c[t,k]/pivot[k]
            f[t,k] := (d[t,k] - a[t,k]*f[t-1,k])/pivot[k]
        for t in reversed(range(size(a, 0) - 1)):
            f[t,k] -= e[t,k]*f[t+1,k]
        """,
        _tridiagonal_inputs,
        {"rows": 5000},
        [_thomas],
        ["thomas"],
    ),
    Recurrence(
        "conjugate gradients",
        f"""
        given A, b
        x := zeros(size(b, 0)); r[i] := b[i]; p[i] := b[i]; old := r[i]^2
        for step in range({GRADIENT_STEPS}):
            q[i] := A[i,j]*p[j]
            length := old/sum[i](p[i]*q[i])
            x[i] += length*p[i]
            r[i] -= length*q[i]
            new := r[i]^2
            p[i] := r[i] + new/old*p[i]
            old := new
        return x
        """,
        _system,
        {"side": 700},
        [_conjugate_gradients],
        ["conjugate_gradients"],
    ),
)
