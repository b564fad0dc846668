"""Factorisations and exponentials with their gradients, beside PyTorch and gradients by hand in SciPy."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Race
from benchmarks.harness import Method
from benchmarks.sizes import scaled

METHOD = Method(rounds=5, budget=2.0, pause=0.2)

Arrays = dict[str, Any]


class Problem(NamedTuple):
    #: Its result is a scalar, and its gradient is taken to the first input.
    source: str
    length: int
    draw: Callable[[np.random.Generator, int], Arrays]
    #: From the module and the inputs to the scalar.
    torch: Callable[..., Any]
    #: From the inputs to the scalar and its gradient.
    scipy: Callable[..., tuple[Any, Any]]


def _likelihood_in_torch(torch: Any, p: Any, x: Any, y: Any) -> Any:
    kernel = p[0] * torch.exp(-p[1] * torch.cdist(x, x).square()) + p[2] * torch.eye(len(x), dtype=x.dtype)
    lower = torch.linalg.cholesky(kernel)
    half = torch.linalg.solve_triangular(lower, y[:, None], upper=False)
    return half.square().sum() / 2 + lower.diagonal().log().sum()


def _likelihood_in_scipy(p: Any, x: Any, y: Any) -> tuple[Any, Any]:
    distances = cdist(x, x, "sqeuclidean")
    shape = np.exp(-p[1] * distances)
    kernel = p[0] * shape
    kernel.flat[:: len(x) + 1] += p[2]
    lower = linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve((lower, True), y, check_finite=False)
    value = y @ weights / 2 + np.log(lower.diagonal()).sum()
    triangle = linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0].T

    def slope(change: Any) -> Any:
        trace = 2 * np.vdot(triangle, change) - triangle.diagonal() @ change.diagonal()
        return (trace - weights @ change @ weights) / 2

    noise = (triangle.trace() - weights @ weights) / 2
    return value, np.array([slope(shape), -p[0] * slope(shape * distances), noise])


def _systems_in_numpy(A: Any, b: Any) -> tuple[Any, Any]:
    x = np.linalg.solve(A, b[..., None])
    return np.sum(x**2), -np.linalg.solve(A.mT, 2 * x) * x.mT


def _exponentials_in_scipy(A: Any, W: Any) -> tuple[Any, Any]:
    side = A.shape[-1]
    whole = linalg.expm(np.block([[A.mT, W], [0 * A, A.mT]]))
    return np.sum(whole[:, :side, :side].mT * W), whole[:, :side, side:]


def _lowest_in_scipy(A: Any) -> tuple[Any, Any]:
    values, vectors = linalg.eigh(A, subset_by_index=[0, 0], check_finite=False)
    return values[0], vectors * vectors.T


def _symmetric(random: np.random.Generator, side: int) -> Arrays:
    matrix = random.standard_normal((side, side))
    return {"A": matrix + matrix.T}


PROBLEMS = {
    "Gaussian process": Problem(
        "K[i,j] := p[0]*exp(-p[1]*sum[d]((x[i,d] - x[j,d])^2)) + p[2]*(i == j)\n"
        "a[j] := solve(K[i,j], y[i])\n"
        "loss := (sum[i](y[i]*a[i]) + logdet(K[i,j]))/2",
        1500,
        lambda random, n: {"p": np.array([1.0, 2.0, 0.1]), "x": random.random((n, 3)), "y": random.random(n)},
        _likelihood_in_torch,
        _likelihood_in_scipy,
    ),
    "systems of 4×4": Problem(
        "x[n,j] := solve(A[n,i,j], b[n,i]); loss := x[n,j]^2",
        20_000,
        lambda random, n: {"A": random.random((n, 4, 4)) + 2 * np.eye(4), "b": random.random((n, 4))},
        lambda torch, A, b: torch.linalg.solve(A, b).square().sum(),
        _systems_in_numpy,
    ),
    "exponentials of 3×3": Problem(
        "loss := expm[i,j](A[n,i,j])*W[n,i,j]",
        10_000,
        lambda random, n: {"A": random.standard_normal((n, 3, 3)), "W": random.random((n, 3, 3))},
        lambda torch, A, W: (torch.linalg.matrix_exp(A) * W).sum(),
        _exponentials_in_scipy,
    ),
    "lowest eigenpair": Problem(
        "w[k], U[i,k] := eigh(A[i,j], lowest=1); loss := w[k]",
        1000,
        _symmetric,
        lambda torch, A: torch.linalg.eigvalsh(A)[0],
        _lowest_in_scipy,
    ),
}


def _with_tensorcalc(source: str, **arrays: Any) -> Call:
    def call() -> tuple[Any, Any]:
        value, gradients = tc.value_and_grad(source, arrays, wrt=next(iter(arrays)))
        return value, *gradients.values()

    return call


def _with_torch(loss: Callable[..., Any], **arrays: Any) -> Call:
    torch = import_module("torch")
    first, *others = map(torch.tensor, arrays.values())

    def call() -> tuple[Any, Any]:
        value = loss(torch, first.requires_grad_(), *others)
        return value.detach(), *torch.autograd.grad(value, first)

    return call


def cases(options: Namespace) -> Iterator[Race]:
    for name, problem in PROBLEMS.items():
        contestants = [
            Contestant(OURS, partial(_with_tensorcalc, problem.source), role="ours"),
            Contestant("scipy", partial(partial, problem.scipy)),
            Contestant("torch", partial(_with_torch, problem.torch), ["torch"]),
        ]
        inputs = partial(problem.draw, np.random.default_rng(0), scaled(problem.length, options.scale))
        yield Race(f"{name}, with gradient", inputs, contestants, {"target": 1.0})
