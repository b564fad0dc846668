"""Numba loops for the recurrences in `held_out`. Importing this module imports Numba."""

import numpy as np

from benchmarks.peers import serial_loops
from benchmarks.recurrences.held_out import GRADIENT_STEPS, LORENZ_STEPS


@serial_loops
def elman(x: np.ndarray, W: np.ndarray, U: np.ndarray, c: np.ndarray) -> np.ndarray:
    y, h = x @ W.T + c, np.zeros_like(c)
    for t in range(len(x)):
        y[t] = h = np.tanh(y[t] + U @ h)
    return y


@serial_loops
def _slope(wide: np.ndarray, F: np.ndarray, f: np.ndarray) -> None:
    """`wide` holds the state from its third entry on, and has room for the neighbours round the ring."""
    wide[0], wide[1], wide[-1] = wide[-3], wide[-2], wide[2]
    for i in range(len(f)):
        f[i] = (wide[i + 3] - wide[i]) * wide[i + 1] - wide[i + 2] + F[i]


@serial_loops
def lorenz(y: np.ndarray, F: np.ndarray) -> np.ndarray:
    y, wide, k = y.copy(), np.empty(len(y) + 3), np.zeros((4, len(y)))
    for _ in range(LORENZ_STEPS):
        for stage, reach in enumerate((0.0, 0.001, 0.001, 0.002)):
            last = k[max(0, stage - 1)]
            for i in range(len(y)):
                wide[i + 2] = y[i] + reach * last[i]
            _slope(wide, F, k[stage])
        for i in range(len(y)):
            y[i] += 0.002 / 6 * (k[0, i] + 2 * k[1, i] + 2 * k[2, i] + k[3, i])
    return y


@serial_loops
def garch(r: np.ndarray, p: np.ndarray) -> float:
    s, total = 1.0, 0.0
    for t in range(len(r)):
        total -= (np.log(s) + r[t] ** 2 / s) / 2
        s = p[0] + p[1] * r[t] ** 2 + p[2] * s
    return total


@serial_loops
def thomas(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    e, f = np.empty_like(a), np.empty_like(a)
    e[0], f[0] = c[0] / b[0], d[0] / b[0]
    for t in range(1, len(a)):
        for k in range(a.shape[1]):
            pivot = b[t, k] - a[t, k] * e[t - 1, k]
            e[t, k] = c[t, k] / pivot
            f[t, k] = (d[t, k] - a[t, k] * f[t - 1, k]) / pivot
    for t in range(len(a) - 2, -1, -1):
        for k in range(a.shape[1]):
            f[t, k] -= e[t, k] * f[t + 1, k]
    return f


@serial_loops
def conjugate_gradients(A: np.ndarray, b: np.ndarray) -> np.ndarray:
    x, r, p, old = np.zeros_like(b), b.copy(), b.copy(), b @ b
    for _ in range(GRADIENT_STEPS):
        q = A @ p
        length = old / (p @ q)
        x += length * p
        r -= length * q
        new = r @ r
        p, old = r + new / old * p, new
    return x
