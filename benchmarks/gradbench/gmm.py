"""The log posterior of a mixture of Gaussians with a Wishart prior, and its gradient.

The factor of each precision matrix has the diagonal `exp(q)`, and the columns of `lower` below it.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, is_torch, our_gradient, their_gradient
from benchmarks.peers import Function, load_jax

_TEXT = """
Q[k,a,b] := where(a > b, lower[k,place[a,b]], where(a == b, exp(q[k,a]), 0))
z[n,k,a] := {}
fit[n] := logsumexp[k](alpha[k] + sum[a](q[k,a]) - sum[a](z[n,k,a]^2)/2)
prior := gamma^2/2*sum[k,a,b](Q[k,a,b]^2) - m*sum[k,a](q[k,a])
L := constant + sum[n](fit[n]) - size(x, 0)*logsumexp[k](alpha[k]) - prior
"""
CENTRED = _TEXT.format("Q[k,a,b]*(x[n,b] - mu[k,b])")
EXPANDED = _TEXT.format("sum[b](Q[k,a,b]*x[n,b]) - sum[b](Q[k,a,b]*mu[k,b])")


def draw(random: np.random.Generator, d: int, k: int, n: int, gamma: float = 1.0, m: float = 0.0) -> Inputs:
    columns, rows = np.triu_indices(d, 1)
    place = np.zeros((d, d), int)
    place[rows, columns] = np.arange(len(rows))
    freedom = d + m + 1
    log_gamma = d * (d - 1) / 4 * math.log(math.pi) + sum(math.lgamma((freedom - j) / 2) for j in range(d))
    wishart = freedom * d * math.log(gamma / math.sqrt(2)) - log_gamma
    return {
        "alpha": random.standard_normal(k),
        "mu": random.random((k, d)),
        "q": random.standard_normal((k, d)),
        "lower": random.standard_normal((k, len(rows))),
        "place": place,
        "x": random.standard_normal((n, d)),
        "gamma": np.array(gamma),
        "m": np.array(m),
        "constant": np.array(k * wishart - n * d / 2 * math.log(2 * math.pi)),
    }


def centred(factors: Any, x: Any, mu: Any) -> Any:
    return factors @ (x.T - mu[:, :, None])


def expanded(factors: Any, x: Any, mu: Any) -> Any:
    """One large product in place of one for each component."""
    return (factors.reshape(-1, x.shape[1]) @ x.T).reshape(*mu.shape, -1) - factors @ mu[:, :, None]


def objective(
    whitened: Function,
    xp: Any,
    alpha: Any,
    mu: Any,
    q: Any,
    lower: Any,
    place: Any,
    x: Any,
    gamma: Any,
    m: Any,
    constant: Any,
) -> Any:
    logsumexp = xp.logsumexp if is_torch(xp) else load_jax().nn.logsumexp
    factors = xp.tril(lower[:, place], -1) + xp.exp(q)[:, :, None] * xp.eye(len(place), dtype=q.dtype)
    z = whitened(factors, x, mu)
    fit = logsumexp((alpha + q.sum(1))[:, None] - (z * z).sum(1) / 2, 0)
    prior = gamma**2 / 2 * (factors * factors).sum() - m * q.sum()
    return constant + fit.sum() - len(x) * logsumexp(alpha, 0) - prior


_WAYS = [partial(objective, centred), partial(objective, expanded)]
_WRT = "alpha", "mu", "q", "lower"
PROBLEM = Problem(
    "gmm",
    draw,
    [{"d": 10, "k": 25, "n": 1000}, {"d": 64, "k": 100, "n": 1000}],
    "n",
    {OURS: [CENTRED, EXPANDED], "torch": _WAYS, "jax": _WAYS},
    our_gradient(*_WRT),
    their_gradient(*_WRT),
)
