"""Functions of entries, distances, products and linear algebra."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday, alike, complex_normal
from benchmarks.formulas import distances
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax
from benchmarks.ways import Way

SHORT_VECTORS = alike(
    "functions of short vectors",
    "y[i] := tanh(a[i])*exp(-b[i]^2) + sin(a[i])",
    partial(normal, a=(1000,), b=(1000,)),
    {},
    lambda library, a, b: library.tanh(a) * library.exp(-(b**2)) + library.sin(a),
)

FEW_POINTS = alike(
    "distances among few points",
    "y[i,j] := (X[i,k] - X[j,k])^2 |> sqrt(_ + 1)",
    partial(normal, X=(50, 3)),
    {},
    lambda library, X: library.sqrt(distances.by_differences(library, X, X) + 1),
)

ROSENBROCK = alike(
    "Rosenbrock's function",
    "(+) s := 100*(x[i+1] - x[i]^2)^2 + (1 - x[i])^2",
    partial(normal, x=(100,)),
    {},
    lambda library, x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
)

COMPLEX_LOGARITHM = alike(
    "complex logarithm",
    "y[i,j] := log(z[i] - u[j])*sqrt(z[i])",
    lambda random, side: complex_normal(random, z=(side,), u=(side,)),
    {"side": 700},
    lambda library, z, u: library.log(z[:, None] - u) * library.sqrt(z)[:, None],
)

POWER = alike(
    "fractional power",
    "y[i,j] := (a[i] + b[j])^1.7",
    lambda random, side: {name: random.uniform(0.5, 2, side) for name in "ab"},
    {"side": 1000},
    lambda library, a, b: (a[:, None] + b) ** 1.7,
)

KHATRI_RAO = alike(
    "tensor times Khatri-Rao product",
    "y[i,r] := T[i,j,k]*B[j,r]*D[k,r]",
    lambda random, side: normal(random, T=(side,) * 3, B=(side, 16), D=(side, 16)),
    {"side": 200},
    lambda library, T, B, D: library.einsum("ijk,jr,kr->ir", T, B, D),
    lambda library, T, B, D: T.reshape(len(T), -1) @ (B[:, None] * D).reshape(-1, 16),
)


def _antisymmetrised(library: ModuleType, V: Any, A: Any, B: Any) -> Any:
    half = A @ V @ B.T
    return half - half.T


ANTISYMMETRISED = alike(
    "antisymmetrised product",
    "y[i,j] := V[k,l]*(A[i,k]*B[j,l] - A[j,k]*B[i,l])",
    lambda random, side: normal(random, **dict.fromkeys("VAB", (side, side))),
    {"side": 100},
    _antisymmetrised,
)


def _solve(library: ModuleType, A: Any, b: Any) -> Any:
    return library.linalg.solve(A, b[..., None])[..., 0]


def _solve_in_jax(library: ModuleType, A: Any, b: Any) -> Any:
    """The backward solves wait for the forward ones: two batches at once can deadlock JAX on two cores."""
    jax = load_jax()
    in_turn = jax.custom_vjp(lambda x: x)
    in_turn.defvjp(lambda x: (x, x), lambda x, seed: (library.where(library.isnan(x), x, seed),))
    return in_turn(_solve(library, A, b))


SMALL_SYSTEMS = Everyday(
    "batch of 4×4 systems",
    "x[n,j] := solve(A[n,i,j], b[n,i])",
    lambda random, count: {
        "A": random.uniform(-1, 1, (count, 4, 4)) + 4 * np.eye(4),
        **normal(random, b=(count, 4)),
    },
    {"count": 20_000},
    torch=[_solve],
    jax=[_solve_in_jax],
)


def _covariance(random: np.random.Generator, side: int) -> Arrays:
    points = random.standard_normal(side)
    return {"K": np.exp(-((points[:, None] - points) ** 2)) + np.eye(side), "y": np.sin(points)}


def _likelihood(solve_lower: Callable[[Any, Any], Any], library: ModuleType, K: Any, y: Any) -> Any:
    L = library.linalg.cholesky(K)
    return (solve_lower(L, y[:, None]) ** 2).sum() + 2 * library.log(L.diagonal()).sum()


def _likelihood_in_torch(torch: ModuleType, K: Any, y: Any) -> Any:
    return _likelihood(partial(torch.linalg.solve_triangular, upper=False), torch, K, y)


def _likelihood_in_jax(library: ModuleType, K: Any, y: Any) -> Any:
    return _likelihood(partial(load_jax().scipy.linalg.solve_triangular, lower=True), library, K, y)


def _likelihood_in_scipy(numpy: ModuleType, K: np.ndarray, y: np.ndarray) -> Any:
    from scipy.linalg import cho_factor, cho_solve

    factor = cho_factor(K, check_finite=False)
    return y @ cho_solve(factor, y, check_finite=False) + 2 * numpy.log(factor[0].diagonal()).sum()


LIKELIHOOD = Everyday(
    "solve and logdet",
    "x[j] := solve(K[i,j], y[i]); L := logdet(K[i,j]); s := sum[i](y[i]*x[i]) + L",
    _covariance,
    {"side": 1500},
    torch=[_likelihood_in_torch],
    jax=[_likelihood_in_jax],
    others={"scipy": [_likelihood_in_scipy]},
)


def _exact_distances(torch: ModuleType, X: Any, Y: Any) -> Any:
    return torch.cdist(X, Y, compute_mode="donot_use_mm_for_euclid_dist")


def _distances_by_rows(library: ModuleType, X: Any, Y: Any) -> Any:
    """A row at a time, and again for the gradient. All the differences together would take 3 GB."""
    jax = load_jax()
    return jax.lax.map(jax.checkpoint(lambda x: ((x - Y) ** 2).sum(1)), X)


DISTANCES = Everyday(
    "squared distances",
    "D[i,j] := (X[i,k] - Y[j,k])^2",
    lambda random, points: normal(random, X=(points, 784), Y=(points, 784)),
    {"points": 1000},
    torch=[lambda torch, X, Y: _exact_distances(torch, X, Y) ** 2],
    jax=[_distances_by_rows],
    dtype="float32",
    shortcuts=distances.SHORTCUTS,
)


def _nearest(squares: Way, library: ModuleType, X: Any, C: Any) -> Any:
    return library.sqrt(library.amin(squares(library, X, C), 1))


NEAREST_CENTRE = Everyday(
    "nearest centre",
    "(min) y[n] := sum[k]((X[n,k] - C[m,k])^2) |> sqrt",
    lambda random, points: normal(random, X=(points, 16), C=(100, 16)),
    {"points": 20_000},
    torch=[lambda torch, X, C: _exact_distances(torch, X, C).min(1).values],
    jax=[partial(_nearest, distances.by_differences)],
    shortcuts=[partial(_nearest, way) for way in distances.SHORTCUTS],
)


def _ten_nearest(distances: Any) -> Any:
    return distances.topk(10, largest=False).values


NEIGHBOURS = Everyday(
    "ten nearest neighbours",
    "D[i,j] := (X[i,k] - Y[j,k])^2; near[i,r] := sort(D[i,j], lowest=10); y[i,r] := sqrt(near[i,r])",
    lambda random, points: normal(random, X=(points, 3), Y=(points, 3)),
    {"points": 10_000},
    torch=[
        lambda torch, X, Y: _ten_nearest(torch.cdist(X, Y)),
        lambda torch, X, Y: _ten_nearest(_exact_distances(torch, X, Y)),
    ],
    jax=[],
)

FORMULAS = (
    SHORT_VECTORS,
    FEW_POINTS,
    ROSENBROCK,
    COMPLEX_LOGARITHM,
    POWER,
    KHATRI_RAO,
    ANTISYMMETRISED,
    SMALL_SYSTEMS,
    LIKELIHOOD,
    DISTANCES,
    NEAREST_CENTRE,
    NEIGHBOURS,
)
