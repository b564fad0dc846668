"""Formulas like those of `tuned`. Numba's are in `held_out_numba`."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.formulas.formula import Arrays, Formula, in_blocks, normal
from benchmarks.peers import load_jax


def _gravity(library: ModuleType, x: Any, m: Any) -> Any:
    offsets = x - x[:, None]
    squares = (offsets**2).sum(-1) + 0.01
    return (offsets * (m / (squares * library.sqrt(squares)))[:, :, None]).sum(1)


def _gravity_by_coordinate(library: ModuleType, x: Any, m: Any, pulled: Any = None) -> Any:
    pulled = x if pulled is None else pulled
    offsets = [x[:, d] - pulled[:, d, None] for d in range(3)]
    squares = sum(offset**2 for offset in offsets) + 0.01
    strengths = m / (squares * library.sqrt(squares))
    return library.stack([(offset * strengths).sum(1) for offset in offsets], 1)


GRAVITY = Formula(
    "gravity",
    "F[i,d] := sum[j]((x[j,d] - x[i,d])*m[j]/(sum[e]((x[j,e] - x[i,e])^2) + 0.01)^1.5)",
    "F[i,d]",
    lambda random, bodies: {"x": random.standard_normal((bodies, 3)), "m": random.uniform(1, 2, bodies)},
    {"bodies": 2048},
    numpy=[lambda numpy, x, m: in_blocks(_gravity_by_coordinate, 8, split=(2,))(numpy, x, m, x)],
    jax=[_gravity, _gravity_by_coordinate],
    torch=[_gravity, _gravity_by_coordinate],
)


def _log_densities(c: Any, X: Any, M: Any, P: Any) -> Any:
    return c - (((X[:, None] - M) * P) ** 2).sum(-1) / 2


def _mixture_by_einsum(numpy: ModuleType, c: Any, X: Any, M: Any, P: Any) -> np.ndarray:
    scores = (X[:, None] - M) * P
    terms = c - numpy.einsum("nkd,nkd->nk", scores, scores) / 2
    peak = terms.max(1)
    return peak + numpy.log(numpy.exp(terms - peak[:, None]).sum(1))


MIXTURE = Formula(
    "mixture",
    "(logsumexp) L[n] := c[k] - sum[d](((X[n,d] - M[k,d])*P[k,d])^2)/2",
    "L[n]",
    lambda random, points: normal(random, c=(32,), X=(points, 24), M=(32, 24), P=(32, 24)),
    {"points": 20_000},
    numpy=[in_blocks(_mixture_by_einsum, 64, split=(1,))],
    jax=[lambda _, *arrays: load_jax().nn.logsumexp(_log_densities(*arrays), 1)],
    torch=[lambda torch, *arrays: torch.logsumexp(_log_densities(*arrays), 1)],
)


def _attention(library: ModuleType, Q: Any, K: Any, v: Any) -> Any:
    return (library.tanh(Q[:, None] + K) * v).sum(-1)


def _attention_by_product(library: ModuleType, Q: Any, K: Any, v: Any) -> Any:
    return library.tanh(Q[:, None] + K) @ v


ADDITIVE_ATTENTION = Formula(
    "additive-attention",
    "S[i,j] := tanh(Q[i,h] + K[j,h])*v[h]",
    "S[i,j]",
    lambda random, tokens: normal(random, Q=(tokens, 128), K=(tokens, 128), v=(128,)),
    {"tokens": 256},
    numpy=[in_blocks(_attention_by_product, 1)],
    jax=[_attention, _attention_by_product],
    torch=[_attention],
)


def _total_variation(library: ModuleType, U: Any) -> Any:
    corner = U[:-1, :-1]
    return library.sqrt((U[1:, :-1] - corner) ** 2 + (U[:-1, 1:] - corner) ** 2 + 0.01).sum()


TOTAL_VARIATION = Formula(
    "total-variation",
    "(+) s := sqrt((U[i+1,j] - U[i,j])^2 + (U[i,j+1] - U[i,j])^2 + 0.01)",
    "s",
    lambda random, side: normal(random, U=(side, side)),
    {"side": 1500},
    numpy=[_total_variation],
    jax=[_total_variation],
    torch=[_total_variation],
)


def _graph(random: np.random.Generator, nodes: int, edges: int) -> Arrays:
    return {
        "T": random.integers(nodes, size=edges),
        "X": random.standard_normal((nodes, 32)),
        "S": random.integers(nodes, size=edges),
        "w": random.standard_normal(edges),
    }


def _messages_by_bincount(numpy: ModuleType, T: Any, X: Any, S: Any, w: Any) -> np.ndarray:
    return numpy.stack([numpy.bincount(T, feature[S] * w, len(X)) for feature in X.T.copy()], 1)


MESSAGE_PASSING = Formula(
    "message-passing",
    "Y[T[e] in range(size(X, 0)),f] := X[S[e],f]*w[e]",
    "Y[n,f]",
    _graph,
    {"nodes": 20_000, "edges": 200_000},
    numpy=[_messages_by_bincount],
    jax=[lambda library, T, X, S, w: library.zeros_like(X).at[T].add(X[S] * w[:, None])],
    torch=[lambda torch, T, X, S, w: torch.zeros_like(X).index_add(0, T, X[S] * w[:, None])],
)

FORMULAS = (GRAVITY, MIXTURE, ADDITIVE_ATTENTION, TOTAL_VARIATION, MESSAGE_PASSING)
