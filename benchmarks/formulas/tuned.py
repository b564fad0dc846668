"""The formulas on which the loop compiler is tuned. Their Numba loops are in `tuned_numba`."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.formulas import distances
from benchmarks.formulas.formula import Arrays, Formula, in_blocks, normal
from benchmarks.peers import load_jax


def _distances_by_einsum(library: ModuleType, X: Any, Y: Any) -> Any:
    differences = X[:, None] - Y
    return library.einsum("ijk,ijk->ij", differences, differences)


DISTANCES = Formula(
    "distances",
    "D[i,j] := (X[i,k] - Y[j,k])^2",
    "D[i,j]",
    lambda random, points: normal(random, X=(points, 64), Y=(points, 64)),
    {"points": 1024},
    numpy=[in_blocks(_distances_by_einsum, 1)],
    jax=[distances.by_differences],
    torch=[distances.by_differences],
    shortcuts=distances.SHORTCUTS,
)


def _transposed_log(library: ModuleType, X: Any) -> Any:
    return (X * library.log(X.T)).sum()


TRANSPOSED_LOG = Formula(
    "transposed-log",
    "s := X[i,j]*log(X[j,i])",
    "s",
    # The terms are all positive, so that float32 sums in different orders agree.
    lambda random, side: {"X": random.uniform(1, 2, (side, side))},
    {"side": 1000},
    numpy=[_transposed_log, lambda numpy, X: numpy.einsum("ij,ji->", X, numpy.log(X))],
    jax=[_transposed_log],
    torch=[_transposed_log],
)


def _square_matrices(random: np.random.Generator, side: int) -> Arrays:
    return normal(random, A=(side, side), B=(side, side))


def _max_plus(library: ModuleType, A: Any, B: Any) -> Any:
    return library.amax(A[:, :, None] + B, 1)


MAX_PLUS = Formula(
    "max-plus",
    "(max) C[i,j] := A[i,k] + B[k,j]",
    "C[i,j]",
    _square_matrices,
    {"side": 400},
    numpy=[in_blocks(_max_plus, 1)],
    jax=[_max_plus],
    torch=[_max_plus],
)


def _log_space_in_place(numpy: ModuleType, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    terms = A[:, :, None] + B
    peak = terms.max(1)
    terms -= peak[:, None]
    return peak + numpy.log(numpy.exp(terms, out=terms).sum(1))


LOG_SPACE = Formula(
    "log-space",
    "(logsumexp) C[i,j] := A[i,k] + B[k,j]",
    "C[i,j]",
    _square_matrices,
    {"side": 256},
    numpy=[in_blocks(_log_space_in_place, 1)],
    jax=[lambda _, A, B: load_jax().nn.logsumexp(A[:, :, None] + B, 1)],
    torch=[lambda torch, A, B: torch.logsumexp(A[:, :, None] + B, 1)],
)


def _kernel_sum(library: ModuleType, x: Any, z: Any, w: Any) -> Any:
    return (library.exp(-distances.by_differences(library, x, z)) * w).sum(1)


def _kernel_sum_by_coordinate(library: ModuleType, x: Any, z: Any, w: Any) -> Any:
    # An innermost axis of length 3 defeats vectorisers.
    squares = sum((x[:, d, None] - z[:, d]) ** 2 for d in range(x.shape[1]))
    return (library.exp(-squares) * w).sum(1)


KERNEL_SUM = Formula(
    "kernel-sum",
    "y[i] := exp(-sum[d]((x[i,d] - z[j,d])^2))*w[j]",
    "y[i]",
    lambda random, points: normal(random, x=(points, 3), z=(points, 3), w=(points,)),
    {"points": 4096},
    numpy=[in_blocks(_kernel_sum_by_coordinate, 4)],
    jax=[_kernel_sum, _kernel_sum_by_coordinate],
    torch=[_kernel_sum, _kernel_sum_by_coordinate],
)


def _shifted_slices(library: ModuleType, X: Any, K: Any) -> Any:
    height, width = K.shape
    rows, columns = X.shape[0] - height + 1, X.shape[1] - width + 1
    return sum(X[a : a + rows, b : b + columns] * K[a, b] for a in range(height) for b in range(width))


def _windows(numpy: ModuleType, X: np.ndarray, K: np.ndarray) -> np.ndarray:
    return numpy.einsum("ijab,ab->ij", sliding_window_view(X, K.shape), K)


CONVOLUTION = Formula(
    "convolution",
    "Y[i,j] := X[i+a,j+b]*K[a,b]",
    "Y[i,j]",
    lambda random, side: normal(random, X=(side, side), K=(7, 7)),
    {"side": 1000},
    numpy=[_shifted_slices, _windows],
    jax=[
        _shifted_slices,
        lambda _, X, K: load_jax().lax.conv(X[None, None], K[None, None], (1, 1), "VALID")[0, 0],
    ],
    torch=[_shifted_slices, lambda torch, X, K: torch.conv2d(X[None, None], K[None, None])[0, 0]],
)


def _rolled(library: ModuleType, U: Any) -> Any:
    roll = library.roll
    return roll(U, -1, 0) + roll(U, 1, 0) + roll(U, -1, 1) + roll(U, 1, 1) - 4 * U


def _with_halo(library: ModuleType, U: Any) -> Any:
    padded = library.pad(U, 1, mode="wrap")
    return padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * U


LAPLACIAN = Formula(
    "laplacian",
    "L[i,j] := U[mod(i+1),j] + U[mod(i-1),j] + U[i,mod(j+1)] + U[i,mod(j-1)] - 4*U[i,j]",
    "L[i,j]",
    lambda random, side: normal(random, U=(side, side)),
    {"side": 1000},
    numpy=[_rolled, _with_halo],
    jax=[_rolled, _with_halo],
    torch=[_rolled],
)


def _bags(random: np.random.Generator, words: int, bags: int) -> Arrays:
    return {
        "E": random.standard_normal((words, 64)),
        "I": random.integers(words, size=(bags, 32)),
        "w": random.standard_normal((bags, 32)),
    }


def _embedding(library: ModuleType, E: Any, I: Any, w: Any) -> Any:
    return (E[I] * w[:, :, None]).sum(1)


def _embedding_by_products(library: ModuleType, E: Any, I: Any, w: Any) -> Any:
    return (w[:, None] @ E[I])[:, 0]


def _embedding_bag(torch: ModuleType, E: Any, I: Any, w: Any) -> Any:
    return torch.nn.functional.embedding_bag(I, E, mode="sum", per_sample_weights=w)


EMBEDDING = Formula(
    "embedding",
    "Y[n,d] := E[I[n,t],d]*w[n,t]",
    "Y[n,d]",
    _bags,
    {"words": 50_000, "bags": 4096},
    numpy=[in_blocks(_embedding_by_products, 16, split=(1, 2))],
    jax=[_embedding, _embedding_by_products],
    torch=[_embedding, _embedding_bag],
)

FORMULAS = (DISTANCES, TRANSPOSED_LOG, MAX_PLUS, LOG_SPACE, KERNEL_SUM, CONVOLUTION, LAPLACIAN, EMBEDDING)
