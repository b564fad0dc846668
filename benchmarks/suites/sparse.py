"""Sparse inputs against SciPy and torch.sparse, and programs with bound constants."""

import tracemalloc
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Case, Contestant, Figure, Group, Probe, Race
from benchmarks.formulas.formula import normal
from benchmarks.formulas.races import BRIEF
from benchmarks.peers import load_torch
from benchmarks.sizes import scaled

METHOD = BRIEF
VALUE, WITH_GRADIENT = Group("value", 1.5), Group("with gradient", 3.0)

LOSS = "L := sum[i,j](where(A[i,j] != 0, (A[i,j] - sum[k](U[i,k]*V[j,k]))^2, 0))"
CONJUGATE_GRADIENTS = """
x[i] := 0*b[i]; r[i] := b[i]; p[i] := b[i]; old := r[i]^2; goal := 1e-16*old
for step in range(5000):
    q[i] := A[i,j]*p[j]
    a := old/sum[i](p[i]*q[i])
    x[i] := x[i] + a*p[i]
    r[i] := r[i] - a*q[i]
    new := r[i]^2
    if new < goal: break
    p[i] := r[i] + new/old*p[i]
    old := new
return x
"""


def _matrix(side: int, entries: int, is_even: bool) -> Any:
    """Otherwise the lengths of the rows fall as one over their rank."""
    random, weights = np.random.default_rng(0), None if is_even else 1 / np.arange(10, side + 10)
    rows = random.choice(
        side, entries, p=None if weights is None else random.permutation(weights / weights.sum())
    )
    positions = rows.astype(np.int32), random.integers(side, size=entries, dtype=np.int32)
    return sp.coo_array((random.random(entries) + 0.5, positions), (side, side)).tocsr()


def _sampled(A: Any, U: np.ndarray, V: np.ndarray) -> np.ndarray:
    """In pieces that stay in the cache."""
    rows, pieces = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr)), range(0, A.nnz, 2048)
    dots = [
        np.einsum("ek,ek->e", U.take(rows[n : n + 2048], 0), V.take(A.indices[n : n + 2048], 0))
        for n in pieces
    ]
    return np.concatenate(dots)


def _like(A: Any, values: np.ndarray) -> Any:
    return sp.csr_array((values, A.indices, A.indptr), A.shape)


def _product_in_scipy(A: Any, X: np.ndarray, cotangent: Any = None) -> Any:
    return A @ X if cotangent is None else (A @ X, A.T @ cotangent)


def _sampled_in_scipy(A: Any, U: np.ndarray, V: np.ndarray, cotangent: Any = None) -> Any:
    values = A.data * _sampled(A, U, V)
    if cotangent is None:
        return values
    weights = _like(A, A.data * cotangent.data)
    return values, weights @ V, weights.T @ U


def _loss_in_scipy(A: Any, U: np.ndarray, V: np.ndarray, cotangent: Any = None) -> Any:
    errors = _sampled(A, U, V) - A.data
    if cotangent is None:
        return errors @ errors
    weights = _like(A, 2 * cotangent * errors)
    return errors @ errors, weights @ V, weights.T @ U


def _sampled_in_torch(torch: Any, A: Any, U: Any, V: Any) -> Any:
    return torch.sparse.sampled_addmm(A, U, V.T, beta=0).values()


#: The formula, the columns of its dense inputs, and the same in SciPy and in PyTorch.
CASES: dict[str, tuple[str, tuple[int, ...], Callable[..., Any], Callable[..., Any]]] = {
    "times a vector": ("y[i] := A[i,j]*X[j]", (), _product_in_scipy, lambda _, A, X: A @ X),
    "times 64 columns": ("y[i,k] := A[i,j]*X[j,k]", (64,), _product_in_scipy, lambda _, A, X: A @ X),
    "sampled product": (
        "S[i,j] := A[i,j]*U[i,k]*V[j,k]",
        (32,),
        _sampled_in_scipy,
        lambda torch, A, U, V: A.values() * _sampled_in_torch(torch, A, U, V),
    ),
    "factorisation loss": (
        LOSS,
        (32,),
        _loss_in_scipy,
        lambda torch, A, U, V: (_sampled_in_torch(torch, A, U, V) - A.values()).square().sum(),
    ),
}


def _inputs(
    text: str, columns: tuple[int, ...], scale: float, is_even: bool, gradient: bool
) -> dict[str, Any]:
    side, random = scaled(100_000, scale), np.random.default_rng(1)
    inputs = {"A": _matrix(side, 20 * side, is_even)}
    inputs |= normal(random, **dict.fromkeys(tc.compile(text).inputs[1:], (side, *columns)))
    if not gradient:
        return inputs
    result = tc.contract(text, **inputs)
    values = random.standard_normal(result.nnz if sp.issparse(result) else result.shape)
    return inputs | {"cotangent": _like(result, values) if sp.issparse(result) else values}


def _values(result: Any) -> Any:
    return result.data if sp.issparse(result) else result


def _ours(text: str, /, **inputs: Any) -> Call:
    """The gradients go to the dense inputs, as for a fixed graph or fixed ratings."""
    wrt = tc.compile(text).inputs[1:]

    def with_gradients() -> Any:
        value, gradients = tc.value_and_grad(text, **inputs, wrt=wrt)
        return _values(value), *gradients.values()

    return with_gradients if "cotangent" in inputs else lambda: _values(tc.contract(text, **inputs))


def _in_torch(way: Callable[..., Any], /, A: Any, cotangent: Any = None, **arrays: np.ndarray) -> Call:
    torch = load_torch()
    matrix = torch.sparse_csr_tensor(
        *map(torch.from_numpy, (A.indptr, A.indices, A.data)), A.shape, check_invariants=True
    )
    tensors = [torch.from_numpy(array).requires_grad_(cotangent is not None) for array in arrays.values()]

    def with_gradients() -> Any:
        result = way(torch, matrix, *tensors)
        return result, *torch.autograd.grad(result, tensors, torch.from_numpy(_values(cotangent)))

    return partial(way, torch, matrix, *tensors) if cotangent is None else with_gradients


def _pair(
    name: str, inputs: Callable[[], Any], ours: Any, peer: str, theirs: Any, tolerance: float | None = None
) -> Race:
    return Race(
        name,
        inputs,
        [Contestant(OURS, ours, role="ours"), Contestant(peer, theirs)],
        {"target": 1.0},
        tolerance=tolerance,
    )


def _poisson(side: int) -> dict[str, Any]:
    line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return {"A": sp.kronsum(line, line, "csr"), "b": np.random.default_rng(0).standard_normal(side**2)}


def _one_product(g: np.ndarray, t: np.ndarray) -> Call:
    matrix = g.transpose(0, 2, 1, 3).reshape(len(g) ** 2, -1)
    return lambda: (t.reshape(-1, len(matrix)) @ matrix.T).reshape(t.shape)


def _coupling(rows: int) -> dict[str, np.ndarray]:
    """Angular momenta of 3 and 3 coupled to all from 0 to 6. The magnetic numbers add up."""
    inputs = normal(np.random.default_rng(0), C=(7, 7, 49), x=(rows, 7), y=(rows, 7))
    own, total = np.arange(-3, 4), np.concatenate([np.arange(-n, n + 1) for n in range(7)])
    return inputs | {"C": inputs["C"] * (own[:, None, None] + own[:, None] == total)}


def _peak_of_the_loss(side: int) -> list[Figure]:
    inputs = {
        "A": _matrix(side, 10 * side, True),
        **normal(np.random.default_rng(0), U=(side, 16), V=(side, 16)),
    }
    tracemalloc.start()
    tc.value_and_grad(LOSS, **inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    held = sum(each.nbytes for each in (inputs["U"], inputs["V"], inputs["A"].data, inputs["A"].indices))
    return [
        Figure("beyond the inputs", peak / 1e6, "MB"),
        Figure("with them", (peak + held) / 1e6, "MB", 1000),
    ]


def cases(options: Namespace) -> Iterator[Case]:
    for group, gradient in ((VALUE, False), (WITH_GRADIENT, True)):
        for name, (text, columns, scipy, torch) in CASES.items():
            for rows, is_even in (("even", True), ("unequal", False)):
                contestants = [
                    Contestant(OURS, partial(_ours, text), role="ours"),
                    Contestant("scipy", partial(partial, scipy)),
                    Contestant("torch", partial(_in_torch, torch), ["torch"]),
                ]
                inputs = partial(_inputs, text, columns, options.scale, is_even, gradient)
                yield Race(f"{name}, {rows} rows, {group.name}", inputs, contestants, group=group)
    yield _pair(
        "conjugate gradients",
        partial(_poisson, scaled(300, options.scale)),
        partial(partial, tc.contract, CONJUGATE_GRADIENTS),
        "scipy",
        lambda A, b: lambda: cg(A, b, rtol=1e-8)[0],
        tolerance=1e-6,
    )
    side = scaled(53, options.scale)
    yield _pair(
        "bound integrals",
        partial(normal, np.random.default_rng(0), g=(side,) * 4, t=(5, 5, side, side)),
        lambda g, t: partial(tc.compile("R[i,j,a,b] := g[a,c,b,d]*t[i,j,c,d]").bind(g=g), t),
        "one matmul",
        _one_product,
    )
    text = "z[n,k] := C[i,j,k]*x[n,i]*y[n,j]"
    yield _pair(
        "bound coupling coefficients",
        partial(_coupling, scaled(20_000, options.scale)),
        lambda C, x, y: partial(tc.compile(text).bind(C=C), x, y),
        "not bound",
        partial(partial, tc.contract, text),
    )
    yield Probe(
        "loss on 10⁶ × 10⁶, with all gradients", partial(_peak_of_the_loss, scaled(10**6, options.scale))
    )
