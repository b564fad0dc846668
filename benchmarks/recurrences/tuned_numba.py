"""Numba loops for the recurrences in `tuned`. Importing this module imports Numba."""

import numpy as np
from numba import prange

from benchmarks.peers import parallel_loops, serial_loops
from benchmarks.recurrences.tuned import SINKHORN_STEPS, WAVE_STEPS


@serial_loops
def forward(start: np.ndarray, E: np.ndarray, A: np.ndarray) -> float:
    a, peak, total = start + E[0], np.empty_like(start), np.empty_like(start)
    for t in range(1, len(E)):
        peak[:], total[:] = -1e300, 0
        for i in range(len(a)):
            for j in range(len(a)):
                peak[j] = max(peak[j], a[i] + A[i, j])
        for i in range(len(a)):
            for j in range(len(a)):
                total[j] += np.exp(a[i] + A[i, j] - peak[j])
        for j in range(len(a)):
            a[j] = np.log(total[j]) + peak[j] + E[t, j]
    return np.log(np.exp(a - a.max()).sum()) + a.max()


@serial_loops
def viterbi(start: np.ndarray, E: np.ndarray, A: np.ndarray) -> np.ndarray:
    a, best, back = start + E[0], np.empty_like(start), np.empty(E.shape, np.int64)
    for t in range(1, len(E)):
        for j in range(len(a)):
            top, winner = a[0] + A[0, j], 0
            for i in range(1, len(a)):
                if a[i] + A[i, j] > top:
                    top, winner = a[i] + A[i, j], i
            best[j], back[t, j] = top + E[t, j], winner
        a, best = best, a
    path = np.empty(len(E), np.int64)
    path[-1] = a.argmax()
    for t in range(len(E) - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


@serial_loops
def linear(b: np.ndarray, a: np.ndarray) -> np.ndarray:
    h = np.empty_like(b)
    h[0] = b[0]
    for t in range(1, len(b)):
        for d in range(b.shape[1]):
            h[t, d] = a[t, d] * h[t - 1, d] + b[t, d]
    return h


@serial_loops
def linear_of_one(b: np.ndarray, a: np.ndarray) -> np.ndarray:
    h, state = np.empty_like(b), 0.0
    for t in range(len(b)):
        h[t, 0] = state = a[t, 0] * state + b[t, 0]
    return h


@serial_loops
def running_sum(b: np.ndarray) -> np.ndarray:
    h = np.empty_like(b)
    h[0] = b[0]
    for t in range(1, len(b)):
        for d in range(b.shape[1]):
            h[t, d] = h[t - 1, d] + b[t, d]
    return h


@serial_loops
def running_sum_of_one(b: np.ndarray) -> np.ndarray:
    h, state = np.empty_like(b), 0.0
    for t in range(len(b)):
        h[t, 0] = state = state + b[t, 0]
    return h


@serial_loops
def gru(x: np.ndarray, W: np.ndarray, U: np.ndarray, c: np.ndarray, e: np.ndarray) -> np.ndarray:
    steps, batch, width = x.shape
    p = (x.reshape(-1, width) @ W.reshape(-1, width).T).reshape(steps, batch, 3, width)
    y, h, one = np.empty_like(x), np.zeros_like(x[0]), np.float32(1)
    for t in range(steps):
        q = (h @ U.reshape(-1, width).T).reshape(batch, 3, width)
        for b in range(batch):
            for i in range(width):
                r = one / (one + np.exp(-(p[t, b, 0, i] + c[0, i] + q[b, 0, i] + e[0, i])))
                z = one / (one + np.exp(-(p[t, b, 1, i] + c[1, i] + q[b, 1, i] + e[1, i])))
                n = np.tanh(p[t, b, 2, i] + c[2, i] + r * (q[b, 2, i] + e[2, i]))
                y[t, b, i] = h[b, i] = (one - z) * n + z * h[b, i]
    return y


@serial_loops
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """For matrices this small, plain loops beat BLAS."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            for k in range(len(right)):
                total += left[i, k] * right[k, j]
            out[i, j] = total


@serial_loops
def kalman(F: np.ndarray, Q: np.ndarray, H: np.ndarray, R: np.ndarray, y: np.ndarray) -> float:
    """By a Cholesky factor, with nothing allocated in the loop."""
    seen, n = H.shape
    m, P, total = np.zeros((n, 1)), Q.copy(), 0.0
    ahead, half, G, S, r = (
        np.empty((n, 1)),
        np.empty((n, n)),
        np.empty((seen, n)),
        np.empty((seen, seen)),
        np.empty((seen, 1)),
    )
    turned_F, turned_H = F.T.copy(), H.T.copy()
    for t in range(len(y)):
        _multiply(F, m, ahead)
        _multiply(F, P, half)
        _multiply(half, turned_F, P)
        for i in range(n):
            m[i, 0] = ahead[i, 0]
            for j in range(n):
                P[i, j] += Q[i, j]
        _multiply(H, m, r)
        _multiply(H, P, G)
        _multiply(G, turned_H, S)
        for a in range(seen):
            r[a, 0] = y[t, a] - r[a, 0]
            for b in range(a + 1):
                entry = S[a, b] + R[a, b]
                for k in range(b):
                    entry -= S[a, k] * S[b, k]
                S[a, b] = np.sqrt(entry) if a == b else entry / S[b, b]
            for k in range(a):
                r[a, 0] -= S[a, k] * r[k, 0]
                for j in range(n):
                    G[a, j] -= S[a, k] * G[k, j]
            r[a, 0] /= S[a, a]
            total -= r[a, 0] ** 2 / 2 + np.log(S[a, a])
            for j in range(n):
                G[a, j] /= S[a, a]
            for i in range(n):
                m[i, 0] += G[a, i] * r[a, 0]
                for j in range(n):
                    P[i, j] -= G[a, i] * G[a, j]
    return total


@serial_loops
def warping(C: np.ndarray) -> float:
    D = np.full((C.shape[0] + 1, C.shape[1] + 1), 1e30)
    D[0, 0] = 0
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            a, b, c = D[i, j], D[i, j + 1], D[i + 1, j]
            least = min(a, b, c)
            D[i + 1, j + 1] = (
                C[i, j] + least - np.log(np.exp(least - a) + np.exp(least - b) + np.exp(least - c))
            )
    return D[-1, -1]


@serial_loops
def _wave_row(u: np.ndarray, v: np.ndarray, c: np.ndarray, i: int) -> None:
    """The new values take the place of those in `v`."""
    n = len(u)
    here, above, below, old, speed = u[i], u[i - 1], u[(i + 1) % n], v[i], c[i]
    for k in range(n - 2):
        j = np.uint64(k + 1)
        around = above[j] + below[j] + here[k] + here[k + 2]
        old[j] = 2 * here[j] - old[j] + speed[j] ** 2 * (around - 4 * here[j])
    for k in (0, n - 1):
        around = above[k] + below[k] + here[k - 1] + here[(k + 1) % n]
        old[k] = 2 * here[k] - old[k] + speed[k] ** 2 * (around - 4 * here[k])


@serial_loops
def wave(u: np.ndarray, v: np.ndarray, c: np.ndarray) -> np.ndarray:
    u, v = u.copy(), v.copy()
    for _ in range(WAVE_STEPS):
        for i in range(len(u)):
            _wave_row(u, v, c, i)
        u, v = v, u
    return u


@parallel_loops
def wave_in_parallel(u: np.ndarray, v: np.ndarray, c: np.ndarray) -> np.ndarray:
    u, v = u.copy(), v.copy()
    for _ in range(WAVE_STEPS):
        for i in prange(len(u)):
            _wave_row(u, v, c, np.int64(i))
        u, v = v, u
    return u


@parallel_loops
def _balance(K: np.ndarray, other: np.ndarray, own: np.ndarray) -> None:
    for i in prange(len(own)):
        peak, total = -1e300, 0.0
        for j in range(len(other)):
            peak = max(peak, K[i, j] + other[j])
        for j in range(len(other)):
            total += np.exp(K[i, j] + other[j] - peak)
        own[i] = -np.log(total) - peak


def sinkhorn(C: np.ndarray) -> float:
    K, f, g = -C / 0.1, np.zeros(len(C)), np.zeros(len(C))
    turned = np.ascontiguousarray(K.T)
    for _ in range(SINKHORN_STEPS):
        _balance(K, g, f)
        _balance(turned, f, g)
    return f.sum() + g.sum()
