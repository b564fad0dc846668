"""Numba loops for the formulas in `tuned`. Importing this module imports Numba."""

import numpy as np
from numba import prange

from benchmarks.peers import parallel_loops


@parallel_loops
def distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(Y.T)
    D = np.empty((len(X), len(Y)), X.dtype)
    for i in prange(len(X)):
        row = D[i]
        row[:] = 0
        for k in range(X.shape[1]):
            coordinate = X[i, k]
            for j in range(len(Y)):
                difference = coordinate - columns[k, j]
                row[j] += difference * difference
    return D


@parallel_loops
def _transposed_log(X: np.ndarray) -> float:
    # Tiles keep the transposed reads in the cache.
    tile, side = 32, len(X)
    total = 0.0
    for band in prange((side + tile - 1) // tile):
        for left in range(0, side, tile):
            for i in range(band * tile, min(band * tile + tile, side)):
                for j in range(left, min(left + tile, side)):
                    total += X[i, j] * np.log(X[j, i])
    return total


def transposed_log(X: np.ndarray) -> np.floating:
    return X.dtype.type(_transposed_log(X))


@parallel_loops
def max_plus(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    C = np.empty((len(A), B.shape[1]), A.dtype)
    for i in prange(len(A)):
        row = C[i]
        for j in range(len(row)):
            row[j] = A[i, 0] + B[0, j]
        for k in range(1, len(B)):
            left = A[i, k]
            for j in range(len(row)):
                row[j] = max(row[j], left + B[k, j])
    return C


@parallel_loops
def log_space(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    C = max_plus(A, B)
    columns = np.ascontiguousarray(B.T)
    for i in prange(len(A)):
        for j in range(len(columns)):
            peak, total = C[i, j], A.dtype.type(0)
            for k in range(len(B)):
                total += np.exp(A[i, k] + columns[j, k] - peak)
            C[i, j] = peak + np.log(total)
    return C


@parallel_loops
def kernel_sum(x: np.ndarray, z: np.ndarray, w: np.ndarray) -> np.ndarray:
    coordinates = np.ascontiguousarray(z.T)
    y = np.empty(len(x), x.dtype)
    for i in prange(len(x)):
        total = x.dtype.type(0)
        for j in range(len(z)):
            square = x.dtype.type(0)
            # A constant length lets the compiler unroll this loop.
            for d in range(3):
                difference = x[i, d] - coordinates[d, j]
                square += difference * difference
            total += np.exp(-square) * w[j]
        y[i] = total
    return y


@parallel_loops
def convolution(X: np.ndarray, K: np.ndarray) -> np.ndarray:
    height, width = K.shape
    Y = np.empty((X.shape[0] - height + 1, X.shape[1] - width + 1), X.dtype)
    for i in prange(len(Y)):
        row = Y[i]
        row[:] = 0
        for a in range(height):
            for b in range(width):
                # Reading a slice from 0 spares the test for negative positions, which stops vectorisation.
                weight, shifted = K[a, b], X[i + a, b:]
                for j in range(len(row)):
                    row[j] += shifted[j] * weight
    return Y


@parallel_loops
def laplacian(U: np.ndarray) -> np.ndarray:
    rows, columns = U.shape
    four = U.dtype.type(4)
    L = np.empty_like(U)
    for i in prange(rows):
        above, here, below, row = U[(i + rows - 1) % rows], U[i], U[(i + 1) % rows], L[i]
        for j in range(columns - 2):
            row[j + 1] = below[j + 1] + above[j + 1] + here[j + 2] + here[j] - four * here[j + 1]
        for j in (0, columns - 1):
            row[j] = below[j] + above[j] + here[(j + 1) % columns] + here[j - 1] - four * here[j]
    return L


@parallel_loops
def embedding(E: np.ndarray, I: np.ndarray, w: np.ndarray) -> np.ndarray:
    Y = np.empty((len(I), E.shape[1]), E.dtype)
    for n in prange(len(I)):
        row = Y[n]
        row[:] = 0
        for t in range(I.shape[1]):
            weight, word = w[n, t], E[I[n, t]]
            for d in range(len(row)):
                row[d] += word[d] * weight
    return Y
