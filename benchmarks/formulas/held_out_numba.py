"""Numba loops for the formulas in `held_out`, in float64. Importing this module imports Numba."""

import numpy as np
from numba import get_num_threads, prange

from benchmarks.peers import parallel_loops


@parallel_loops
def gravity(x: np.ndarray, m: np.ndarray) -> np.ndarray:
    coordinates = np.ascontiguousarray(x.T)
    F = np.empty_like(x)
    for i in prange(len(x)):
        first = second = third = 0.0
        for j in range(len(x)):
            a, b, c = coordinates[0, j] - x[i, 0], coordinates[1, j] - x[i, 1], coordinates[2, j] - x[i, 2]
            square = a * a + b * b + c * c + 0.01
            strength = m[j] / (square * np.sqrt(square))
            first += a * strength
            second += b * strength
            third += c * strength
        F[i, 0], F[i, 1], F[i, 2] = first, second, third
    return F


@parallel_loops
def mixture(c: np.ndarray, X: np.ndarray, M: np.ndarray, P: np.ndarray) -> np.ndarray:
    means, precisions = np.ascontiguousarray(M.T), np.ascontiguousarray(P.T)
    L = np.empty(len(X))
    for n in prange(len(X)):
        terms = c.copy()
        for d in range(X.shape[1]):
            coordinate = X[n, d]
            for k in range(len(c)):
                score = (coordinate - means[d, k]) * precisions[d, k]
                terms[k] -= score * score / 2
        peak, total = terms[0], 0.0
        for term in terms:
            peak = max(peak, term)
        for term in terms:
            total += np.exp(term - peak)
        L[n] = peak + np.log(total)
    return L


@parallel_loops
def additive_attention(Q: np.ndarray, K: np.ndarray, v: np.ndarray) -> np.ndarray:
    S = np.empty((len(Q), len(K)))
    for i in prange(len(Q)):
        for j in range(len(K)):
            total = 0.0
            for h in range(len(v)):
                total += np.tanh(Q[i, h] + K[j, h]) * v[h]
            S[i, j] = total
    return S


@parallel_loops
def total_variation(U: np.ndarray) -> float:
    total = 0.0
    for i in prange(len(U) - 1):
        here, below = U[i], U[i + 1]
        for j in range(len(here) - 1):
            down, across = below[j] - here[j], here[j + 1] - here[j]
            total += np.sqrt(down * down + across * across + 0.01)
    return total


@parallel_loops
def _message_passing(T: np.ndarray, X: np.ndarray, S: np.ndarray, w: np.ndarray, threads: int) -> np.ndarray:
    Y = np.zeros(X.shape)
    # Each thread owns a range of the targets, so no two of them add to one row.
    for thread in prange(threads):
        start, stop = len(X) * thread // threads, len(X) * (thread + 1) // threads
        for e in range(len(T)):
            if start <= T[e] < stop:
                row, message, weight = Y[T[e]], X[S[e]], w[e]
                for f in range(len(row)):
                    row[f] += message[f] * weight
    return Y


def message_passing(T: np.ndarray, X: np.ndarray, S: np.ndarray, w: np.ndarray) -> np.ndarray:
    # Numba cannot cache a function that asks for the thread count itself.
    return _message_passing(T, X, S, w, get_num_threads())
