"""The recurrences that the compiler was tuned on."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax
from benchmarks.recurrences.recurrence import Recurrence, scan

WAVE_STEPS, SINKHORN_STEPS = 500, 100


def logsumexp(*arguments: Any, **options: Any) -> Any:
    return load_jax().nn.logsumexp(*arguments, **options)


def _hidden_markov(random: np.random.Generator, steps: int) -> Arrays:
    return normal(random, start=(16,), E=(steps, 16), A=(16, 16))


def _forward(jnp: Any, start: Any, E: Any, A: Any) -> Any:
    return logsumexp(scan(lambda a, e: (logsumexp(a[:, None] + A, axis=0) + e, None), start + E[0], E[1:])[0])


def _best_score(jnp: Any, start: Any, E: Any, A: Any) -> Any:
    return scan(lambda a, e: ((a[:, None] + A).max(0) + e, None), start + E[0], E[1:])[0].max()


def _viterbi(jnp: Any, start: Any, E: Any, A: Any) -> Any:
    def step(a: Any, e: Any) -> Any:
        scores = a[:, None] + A
        return scores.max(0) + e, scores.argmax(0)

    last, back = scan(step, start + E[0], E[1:])
    first, rest = scan(lambda state, row: (row[state], state), last.argmax(), back, reverse=True)
    return jnp.concatenate([first[None], rest])


def _linear(jnp: Any, b: Any, a: Any) -> Any:
    def step(h: Any, pair: Any) -> Any:
        h = pair[0] * h + pair[1]
        return h, h

    return scan(step, jnp.zeros_like(b[0]), (a, b))[1]


def _running_sum(jnp: Any, b: Any) -> Any:
    return scan(lambda h, x: (h + x, h + x), jnp.zeros_like(b[0]), b)[1]


def _linear_inputs(random: np.random.Generator, steps: int, width: int) -> Arrays:
    return {"b": random.standard_normal((steps, width)), "a": random.uniform(0.5, 1, (steps, width))}


def _gru_inputs(random: np.random.Generator, steps: int) -> Arrays:
    weights = normal(random, W=(3, 128, 128), U=(3, 128, 128), c=(3, 128), e=(3, 128))
    return normal(random, x=(steps, 32, 128)) | {name: each / 12 for name, each in weights.items()}


def _gru_scan(jnp: Any, x: Any, W: Any, U: Any, c: Any, e: Any) -> Any:
    sigmoid, hidden = load_jax().nn.sigmoid, U.reshape(-1, U.shape[-1]).T

    def step(h: Any, projected: Any) -> Any:
        (xr, xz, xn), (hr, hz, hn) = (
            jnp.split(each, 3, axis=1) for each in (projected, h @ hidden + e.ravel())
        )
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        h = (1 - z) * jnp.tanh(xn + r * hn) + z * h
        return h, h

    return scan(step, jnp.zeros_like(x[0]), x @ W.reshape(-1, W.shape[-1]).T + c.ravel())[1]


def _gru_built_in(torch: Any, x: Any, W: Any, U: Any, c: Any, e: Any) -> Any:
    weights = [W.flatten(0, 1), U.flatten(0, 1), c.flatten(), e.flatten()]
    return torch.gru(x, torch.zeros_like(x[:1]), weights, True, 1, 0.0, x.requires_grad, False, False)[0]


def _kalman_inputs(random: np.random.Generator, steps: int) -> Arrays:
    drawn = normal(random, F=(6, 6), H=(3, 6), y=(steps, 3))
    return {"F": drawn["F"] / 4, "Q": np.eye(6) / 2, "H": drawn["H"], "R": np.eye(3), "y": drawn["y"]}


def _kalman(jnp: Any, F: Any, Q: Any, H: Any, R: Any, y: Any) -> Any:
    def step(state: Any, observed: Any) -> Any:
        m, P, total = state
        m, P = F @ m, F @ P @ F.T + Q
        r, G = observed - H @ m, H @ P
        S = G @ H.T + R
        solved = jnp.linalg.solve(S, jnp.column_stack([r, G]))
        total -= (r @ solved[:, 0] + jnp.linalg.slogdet(S)[1]) / 2
        return (m + G.T @ solved[:, 0], P - G.T @ solved[:, 1:], total), None

    return scan(step, (jnp.zeros(len(F)), Q, 0.0), y)[0][2]


def _soft_min(jnp: Any, *terms: Any) -> Any:
    return -logsumexp(-jnp.stack(terms), axis=0)


def _warping_by_diagonals(jnp: Any, C: Any) -> Any:
    """The usual way on JAX: the entries of one antidiagonal do not depend on each other."""
    (n, m), far = C.shape, 1e30
    skewed = jnp.pad(C, ((0, 0), (0, n)), constant_values=far).ravel()[: n * (n + m - 1)].reshape(n, -1).T

    def step(state: Any, costs: Any) -> Any:
        older, old = state
        new = jnp.minimum(costs + _soft_min(jnp, older[:-1], old[:-1], old[1:]), far)
        return (old, jnp.concatenate([jnp.full(1, far), new])), None

    return scan(step, (jnp.full(n + 1, far).at[0].set(0), jnp.full(n + 1, far)), skewed)[0][1][-1]


def _wave_inputs(random: np.random.Generator, side: int) -> Arrays:
    start = random.standard_normal((side, side))
    return {"u": start, "v": start.copy(), "c": random.uniform(0.3, 0.6, (side, side))}


def _wave(jnp: Any, u: Any, v: Any, c: Any, by_padding: bool) -> Any:
    def step(state: Any, _: None) -> Any:
        u, v = state
        if by_padding:
            wide = jnp.pad(u, 1, "wrap")
            around = wide[2:, 1:-1] + wide[:-2, 1:-1] + wide[1:-1, 2:] + wide[1:-1, :-2]
        else:
            around = sum(jnp.roll(u, shift, axis) for axis in (0, 1) for shift in (-1, 1))
        return (2 * u - v + c**2 * (around - 4 * u), u), None

    return scan(step, (u, v), length=WAVE_STEPS)[0][0]


def _sinkhorn(jnp: Any, C: Any) -> Any:
    K = -C / 0.1

    def step(state: Any, _: None) -> Any:
        f = -logsumexp(K + state[1], axis=1)
        return (f, -logsumexp(K + f[:, None], axis=0)), None

    # Without it, the gradient saves two matrices at each step.
    f, g = scan(load_jax().checkpoint(step), (jnp.zeros(len(C)),) * 2, length=SINKHORN_STEPS)[0]
    return f.sum() + g.sum()


_LINEAR = """
h[0,d] := b[0,d]
for t in range(1, size(b, 0)):
    h[t,d] := {}h[t-1,d] + b[t,d]
"""
_VITERBI = """
a[j] := start[j] + E[0,j]
for t in range(1, size(E, 0)):
    back[t,j] := argmax[i](a[i] + A[i,j])
    a[j] := max[i](a[i] + A[i,j]) + E[t,j]
"""

RECURRENCES = (
    Recurrence(
        "forward algorithm",
        """
        a[j] := start[j] + E[0,j]
        for t in range(1, size(E, 0)):
            a[j] := logsumexp[i](a[i] + A[i,j]) + E[t,j]
        L := logsumexp[j](a[j])
        """,
        _hidden_markov,
        {"steps": 2000},
        [_forward],
        ["forward"],
    ),
    Recurrence(
        "Viterbi's path",
        _VITERBI
        + """last := size(E, 0) - 1
path[$last] := argmax[j](a[j])
for t in reversed(range(last)):
    path[t] := back[t+1,path[t+1]]
""",
        _hidden_markov,
        {"steps": 2000},
        [_viterbi],
        ["viterbi"],
        goals=["value"],
    ),
    Recurrence(
        "Viterbi's score",
        _VITERBI + "best := max[j](a[j])",
        _hidden_markov,
        {"steps": 2000},
        [_best_score],
        [],
        goals=["with gradient"],
    ),
    *[
        Recurrence(
            f"linear recurrence, {steps} of {width}",
            _LINEAR.format("a[t,d]*"),
            partial(_linear_inputs, width=width),
            {"steps": steps},
            [_linear],
            ["linear" if width > 1 else "linear_of_one"],
        )
        for steps, width in ((4096, 256), (10**6, 1))
    ],
    *[
        Recurrence(
            f"cumsum, {steps} of {width}",
            _LINEAR.format(""),
            lambda random, steps, width=width: normal(random, b=(steps, width)),
            {"steps": steps},
            [_running_sum, lambda jnp, b: jnp.cumsum(b, 0)],
            ["running_sum" if width > 1 else "running_sum_of_one"],
            [lambda torch, b: torch.cumsum(b, 0)],
        )
        for steps, width in ((4096, 256), (10**6, 1))
    ],
    Recurrence(
        "GRU",
        """
        given x, W, U, c, e
        h := zeros(size(x, 1), size(U, 1))
        for t in range(size(x, 0)):
            p[b,g,i] := sum[j](W[g,i,j]*x[t,b,j]) + c[g,i]
            q[b,g,i] := sum[j](U[g,i,j]*h[b,j]) + e[g,i]
            r[b,i] := sigmoid(p[b,0,i] + q[b,0,i])
            z[b,i] := sigmoid(p[b,1,i] + q[b,1,i])
            h[b,i] := (1 - z[b,i])*tanh(p[b,2,i] + r[b,i]*q[b,2,i]) + z[b,i]*h[b,i]
            y[t,b,i] := h[b,i]
        """,
        _gru_inputs,
        {"steps": 200},
        [_gru_scan],
        ["gru"],
        [_gru_built_in],
        "float32",
    ),
    Recurrence(
        "Kalman filter",
        """
        given F, Q, H, R, y
        m := zeros(size(F, 0)); P[i,j] := Q[i,j]; L := 0
        for t in range(size(y, 0)):
            m[i] := F[i,j]*m[j]
            P[i,j] := sum[k,l](F[i,k]*P[k,l]*F[j,l]) + Q[i,j]
            r[a] := y[t,a] - sum[i](H[a,i]*m[i])
            G[a,j] := H[a,i]*P[i,j]
            S[a,b] := sum[j](G[a,j]*H[b,j]) + R[a,b]
            w[b] := solve(S[a,b], r[a])
            K[b,j] := solve(S[a,b], G[a,j])
            spread := logdet(S[a,b])
            L -= (sum[a](r[a]*w[a]) + spread)/2
            m[i] += G[a,i]*w[a]
            P[i,j] -= G[a,i]*K[a,j]
        return L
        """,
        _kalman_inputs,
        {"steps": 2000},
        [_kalman],
        ["kalman"],
    ),
    Recurrence(
        "soft time warping",
        """
        softened(a, b, c, least) := least - log(exp(least - a) + exp(least - b) + exp(least - c))
        soft_min(a, b, c) := softened(a, b, c, stop_gradient(min(a, b, c)))
        D[i,j] := where((i == 0) & (j == 0), 0, inf)  (i in range(size(C, 0) + 1), j in range(size(C, 1) + 1))
        for i in range(size(C, 0)):
            for j in range(size(C, 1)):
                D[i+1,j+1] = C[i,j] + soft_min(D[i,j], D[i,j+1], D[i+1,j])
        cost := D[-1,-1]
        """,
        lambda random, side: {"C": random.uniform(0, 4, (side, side))},
        {"side": 1000},
        [_warping_by_diagonals],
        ["warping"],
    ),
    Recurrence(
        "wave equation",
        f"""
        given u, v, c
        for t in range({WAVE_STEPS}):
            around[i,j] := u[mod(i+1),j] + u[mod(i-1),j] + u[i,mod(j+1)] + u[i,mod(j-1)]
            w[i,j] := 2*u[i,j] - v[i,j] + c[i,j]^2*(around[i,j] - 4*u[i,j])
            v[i,j] := u[i,j]
            u[i,j] := w[i,j]
        """,
        _wave_inputs,
        {"side": 256},
        [partial(_wave, by_padding=each) for each in (False, True)],
        ["wave", "wave_in_parallel"],
        wrt=["c"],
    ),
    Recurrence(
        "Sinkhorn",
        f"""
        g := zeros(size(C, 1))
        for step in range({SINKHORN_STEPS}):
            f[i] := -logsumexp[j](g[j] - C[i,j]/0.1)
            g[j] := -logsumexp[i](f[i] - C[i,j]/0.1)
        total := sum[i](f[i]) + sum[j](g[j])
        """,
        lambda random, side: {"C": random.uniform(0, 1, (side, side))},
        {"side": 1000},
        [_sinkhorn],
        ["sinkhorn"],
    ),
)
