"""Twenty more relatives of the everyday formulas."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday, alike, complex_normal
from benchmarks.everyday.relatives import convolve
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax

GROUP_NORM = Everyday(
    "group norm",
    """(mean) m[n,g] := x[n,g,c,p]; (mean) v[n,g] := (x[n,g,c,p] - m[n,g])^2
    y[n,g,c,p] := (x[n,g,c,p] - m[n,g])/sqrt(v[n,g] + 1e-5)*w[g,c]""",
    lambda random, pixels: normal(random, x=(12, 8, 10, pixels), w=(8, 10)),
    {"pixels": 2500},
    torch=[
        lambda torch, x, w: torch.nn.functional.group_norm(x.flatten(1, 2), len(w), w.ravel()).view(x.shape)
    ],
    jax=[lambda _, x, w: load_jax().nn.standardize(x, (2, 3), epsilon=1e-5) * w[:, :, None]],
    dtype="float32",
)


def _cosines(library: ModuleType, X: Any, Y: Any) -> Any:
    X, Y = (each / library.sqrt((each * each).sum(1))[:, None] for each in (X, Y))
    return X @ Y.T


COSINES = alike(
    "cosine similarities",
    "C[i,j] := sum[k](X[i,k]*Y[j,k])/sqrt(sum[k](X[i,k]^2))/sqrt(sum[k](Y[j,k]^2))",
    lambda random, rows: normal(random, X=(rows, 96), Y=(900, 96)),
    {"rows": 1300},
    _cosines,
    dtype="float32",
)

CONTRASTIVE = Everyday(
    "contrastive loss",
    "S[i,j] := A[i,k]*B[j,k]/7; loss := mean[i](logsumexp[j](S[i,j]) - S[i,i])",
    lambda random, rows: normal(random, A=(rows, 80), B=(rows, 80)),
    {"rows": 1500},
    torch=[lambda torch, A, B: torch.nn.functional.cross_entropy(A @ B.T / 7, torch.arange(len(A)))],
    jax=[lambda library, A, B: -library.diag(load_jax().nn.log_softmax(A @ B.T / 7)).mean()],
    dtype="float32",
)

BIASED_ATTENTION = Everyday(
    "attention with a bias, short rows",
    """S[b,h,i,j] := sum[d](Q[b,h,i,d]*K[b,h,j,d])/sqrt(24) + B[h,i,j]
    O[b,h,i,d] := softmax[j](S[b,h,i,j])*V[b,h,j,d]""",
    lambda random, windows: normal(
        random, Q=(windows, 4, 49, 24), K=(windows, 4, 49, 24), B=(4, 49, 49), V=(windows, 4, 49, 24)
    ),
    {"windows": 120},
    torch=[lambda torch, Q, K, B, V: torch.nn.functional.scaled_dot_product_attention(Q, K, V, B[None])],
    jax=[lambda _, Q, K, B, V: load_jax().nn.softmax(Q @ K.mT / 24**0.5 + B) @ V],
    dtype="float32",
)

PERCEPTRON = Everyday(
    "small perceptron with its loss",
    """h[n,j] := tanh(sum[i](x[n,i]*U[i,j]) + b[j]); z[n,k] := h[n,j]*V[j,k]
    (mean) loss := (z[n,k] - y[n,k])^2""",
    lambda random, rows: normal(random, x=(rows, 20), U=(20, 50), b=(50,), V=(50, 4), y=(rows, 4)),
    {"rows": 128},
    torch=[lambda torch, x, U, b, V, y: torch.nn.functional.mse_loss(torch.addmm(b, x, U).tanh() @ V, y)],
    jax=[lambda library, x, U, b, V, y: ((library.tanh(x @ U + b) @ V - y) ** 2).mean()],
)

GROUPED = Everyday(
    "grouped convolution",
    "y[n,g,o,i,j] := x[n,g,c,i+a,j+b]*w[g,o,c,a,b]",
    lambda random, side: normal(random, x=(6, 8, 12, side, side), w=(8, 12, 12, 3, 3)),
    {"side": 42},
    torch=[
        lambda torch, x, w: torch.conv2d(x.flatten(1, 2), w.flatten(0, 1), groups=8).unflatten(1, (8, 12))
    ],
    jax=[
        lambda _, x, w: convolve(
            x.reshape(6, 96, *x.shape[3:]), w.reshape(96, 12, 3, 3), (1, 1), "VALID", feature_group_count=8
        ).reshape(6, 8, 12, x.shape[3] - 2, -1)
    ],
    dtype="float32",
)

FILTER_BANK = Everyday(
    "bank of long filters, stride 16",
    "y[n,o,t] := x[n,16*t+k]*w[o,k]",
    lambda random, frames: normal(random, x=(5, 16 * frames + 184), w=(40, 200)),
    {"frames": 3000},
    torch=[lambda torch, x, w: torch.conv1d(x[:, None], w[:, None], stride=16)],
    jax=[lambda _, x, w: convolve(x[:, None], w[:, None], (16,), "VALID")],
    dtype="float32",
)

CONVOLUTION_BLOCK = Everyday(
    "convolution, bias and relu",
    "y[n,o,i,j] := max(0, sum[c,a,b](x[n,c,pad(i+a-2, 2),pad(j+b-2, 2)]*w[o,c,a,b]) + s[o])",
    lambda random, side: normal(random, x=(10, 20, side, side), w=(36, 20, 5, 5), s=(36,)),
    {"side": 30},
    torch=[lambda torch, x, w, s: torch.conv2d(x, w, s, padding=2).relu()],
    jax=[lambda _, x, w, s: load_jax().nn.relu(convolve(x, w, (1, 1), "SAME") + s[:, None, None])],
)

AVERAGE_POOLING = Everyday(
    "overlapping average pooling",
    "(mean) y[n,c,i,j] := x[n,c,2*i+a,2*j+b] (a in range(3), b in range(3))",
    lambda random, side: normal(random, x=(12, 40, 2 * side + 1, 2 * side + 1)),
    {"side": 27},
    torch=[lambda torch, x: torch.nn.functional.avg_pool2d(x, 3, 2)],
    jax=[
        lambda _, x: (
            load_jax().lax.reduce_window(x, 0.0, load_jax().lax.add, (1, 1, 3, 3), (1, 1, 2, 2), "VALID") / 9
        )
    ],
    dtype="float32",
)


def _ratings(random: np.random.Generator, ratings: int) -> Arrays:
    return {
        "r": random.standard_normal(ratings),
        "U": random.standard_normal((6000, 20)),
        "u": random.integers(6000, size=ratings),
        "V": random.standard_normal((2500, 20)),
        "v": random.integers(2500, size=ratings),
    }


FACTORISATION = alike(
    "loss of a matrix factorisation",
    "loss := (r[e] - sum[k](U[u[e],k]*V[v[e],k]))^2",
    _ratings,
    {"ratings": 200_000},
    lambda _, r, U, u, V, v: ((r - (U[u] * V[v]).sum(1)) ** 2).sum(),
)


def _neighbours(random: np.random.Generator, atoms: int) -> Arrays:
    others = (np.arange(atoms)[:, None] + random.integers(1, 200, (atoms, 24))) % atoms
    return {"x": random.standard_normal((atoms, 3)), "N": others}


def _morse(library: ModuleType, x: Any, N: Any) -> Any:
    distances = library.sqrt(((x[:, None] - x[N]) ** 2).sum(-1))
    return ((1 - library.exp(1 - distances)) ** 2).sum()


MORSE = alike(
    "Morse energy over lists of neighbours",
    "r[i,n] := (x[i,k] - x[N[i,n],k])^2 |> sqrt; E := (1 - exp(1 - r[i,n]))^2",
    _neighbours,
    {"atoms": 9000},
    _morse,
)


def _diffusion(_: ModuleType, c: Any, u: Any) -> Any:
    here, own = u[1:-1, 1:-1], c[1:-1, 1:-1]
    across = own * (u[1:-1, 2:] - here) - c[1:-1, :-2] * (here - u[1:-1, :-2])
    return across + own * (u[2:, 1:-1] - here) - c[:-2, 1:-1] * (here - u[:-2, 1:-1])


DIFFUSION = alike(
    "diffusion with varying coefficients",
    """y[i,j] := c[i+1,j+1]*(u[i+1,j+2] - u[i+1,j+1]) - c[i+1,j]*(u[i+1,j+1] - u[i+1,j])
        + c[i+1,j+1]*(u[i+2,j+1] - u[i+1,j+1]) - c[i,j+1]*(u[i+1,j+1] - u[i,j+1])""",
    lambda random, side: normal(random, c=(side, side), u=(side, side)),
    {"side": 700},
    _diffusion,
    dtype="float32",
)

OSCILLATORS = alike(
    "coupled oscillators",
    "v[i] := w[i] + sum[j](K[i,j]*sin(t[j] - t[i]))",
    lambda random, count: normal(random, w=(count,), K=(count, count), t=(count,)),
    {"count": 40},
    lambda library, w, K, t: w + (K * library.sin(t - t[:, None])).sum(1),
)

POISSON = alike(
    "Poisson regression",
    "z[n] := X[n,d]*w[d]/6; loss := exp(z[n]) - y[n]*z[n]",
    lambda random, rows: normal(random, X=(rows, 36), w=(36,), y=(rows,)),
    {"rows": 60_000},
    lambda library, X, w, y: (library.exp(z := X @ w / 6) - y * z).sum(),
)

TUCKER = alike(
    "Tucker reconstruction's error",
    "loss := (T[i,j,k] - sum[a,b,c](G[a,b,c]*A[i,a]*B[j,b]*C[k,c]))^2",
    lambda random, side: normal(random, T=(side, 110, 90), G=(9, 11, 7), A=(side, 9), B=(110, 11), C=(90, 7)),
    {"side": 130},
    lambda library, T, G, A, B, C: ((T - B @ library.einsum("ia,abc->ibc", A, G) @ C.T) ** 2).sum(),
)


def _second_order_energy(library: ModuleType, g: Any, o: Any, v: Any) -> Any:
    gaps = o[:, None] - v
    return (g * (2 * g - g.swapaxes(1, 3)) / (gaps[:, :, None, None] + gaps)).sum()


SECOND_ORDER = alike(
    "MP2 energy",
    "E := g[i,a,j,b]*(2*g[i,a,j,b] - g[i,b,j,a])/(o[i] + o[j] - v[a] - v[b])",
    lambda random, virtual: (
        normal(random, g=(14, virtual, 14, virtual))
        | {"o": -random.uniform(1, 2, 14), "v": random.uniform(1, 2, virtual)}
    ),
    {"virtual": 85},
    _second_order_energy,
)

GATE = alike(
    "gate on two qubits of twenty",
    "y[l,p,m,q,r] := U[p,q,a,b]*x[l,a,m,b,r]",
    lambda random, left: complex_normal(random, U=(2, 2, 2, 2), x=(left, 2, 32, 2, 64)),
    {"left": 128},
    lambda library, U, x: library.einsum("pqab,lambr->lpmqr", U, x),
)

ROTATIONS = alike(
    "rigid motions of many bodies",
    "y[b,n,i] := sum[j](R[b,i,j]*x[b,n,j]) + t[b,i]",
    lambda random, bodies: normal(random, R=(bodies, 3, 3), x=(bodies, 14, 3), t=(bodies, 3)),
    {"bodies": 12_000},
    lambda _, R, x, t: x @ R.mT + t[:, None],
    lambda _, R, x, t: (R[:, None] * x[:, :, None]).sum(-1) + t[:, None],
    dtype="float32",
)

QUADRATIC_FORMS = alike(
    "Mahalanobis distances to ten classes",
    "d[n,c,i] := x[n,i] - m[c,i]; q[n,c] := d[n,c,i]*P[c,i,j]*d[n,c,j]",
    lambda random, rows: normal(random, x=(rows, 30), m=(10, 30), P=(10, 30, 30)),
    {"rows": 5000},
    lambda _, x, m, P: ((d := x - m[:, None]) @ P * d).sum(-1).T,
)

DIVERGENCES = alike(
    "pairwise divergences",
    "D[i,j] := p[i,k]*log(2*p[i,k]/(p[i,k] + q[j,k]))",
    lambda random, rows: {"p": random.dirichlet(np.ones(50), rows), "q": random.dirichlet(np.ones(50), 200)},
    {"rows": 300},
    lambda library, p, q: (p[:, None] * library.log(2 * p[:, None] / (p[:, None] + q))).sum(-1),
)

FORMULAS = (
    GROUP_NORM,
    COSINES,
    CONTRASTIVE,
    BIASED_ATTENTION,
    PERCEPTRON,
    GROUPED,
    FILTER_BANK,
    CONVOLUTION_BLOCK,
    AVERAGE_POOLING,
    FACTORISATION,
    MORSE,
    DIFFUSION,
    OSCILLATORS,
    POISSON,
    TUCKER,
    SECOND_ORDER,
    GATE,
    ROTATIONS,
    QUADRATIC_FORMS,
    DIVERGENCES,
)
