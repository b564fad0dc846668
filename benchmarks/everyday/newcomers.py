"""A fourth twenty relatives of the everyday formulas."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday, alike, complex_normal
from benchmarks.everyday.relatives import convolve
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax

INSTANCE_NORM = Everyday(
    "instance norm",
    """(mean) m[n,c] := x[n,c,t]; (mean) v[n,c] := (x[n,c,t] - m[n,c])^2
    y[n,c,t] := (x[n,c,t] - m[n,c])/sqrt(v[n,c] + 1e-5)*g[c] + b[c]""",
    lambda random, length: normal(random, x=(14, 50, length), g=(50,), b=(50,)),
    {"length": 1900},
    torch=[lambda torch, x, g, b: torch.nn.functional.instance_norm(x, weight=g, bias=b)],
    jax=[lambda _, x, g, b: load_jax().nn.standardize(x, epsilon=1e-5) * g[:, None] + b[:, None]],
    dtype="float32",
)

DISTILLATION = Everyday(
    "divergence of two softmaxes",
    """a[n,k] := x[n,k] - logsumexp[j](x[n,j]); b[n,k] := z[n,k] - logsumexp[j](z[n,j])
    s := exp(a[n,k])*(a[n,k] - b[n,k])""",
    lambda random, rows: normal(random, x=(rows, 900), z=(rows, 900)),
    {"rows": 700},
    torch=[lambda _, x, z: ((a := x.log_softmax(1)).exp() * (a - z.log_softmax(1))).sum()],
    jax=[
        lambda library, x, z: (
            library.exp(a := load_jax().nn.log_softmax(x)) * (a - load_jax().nn.log_softmax(z))
        ).sum()
    ],
    dtype="float32",
)

ADDITIVE_SCORES = alike(
    "additive attention scores",
    "S[b,i,j] := v[d]*tanh(Q[b,i,d] + K[b,j,d])",
    lambda random, length: normal(random, v=(72,), Q=(5, length, 72), K=(5, 90, 72)),
    {"length": 110},
    lambda library, v, Q, K: library.tanh(Q[:, :, None] + K[:, None]) @ v,
    dtype="float32",
)

LINEAR_ATTENTION = alike(
    "linear attention",
    "O[h,i,e] := exp(Q[h,i,d])*exp(K[h,j,d])*V[h,j,e]",
    lambda random, length: normal(random, **dict.fromkeys("QKV", (6, length, 40))),
    {"length": 2600},
    lambda library, Q, K, V: library.exp(Q) @ (library.exp(K).mT @ V),
    dtype="float32",
)

EXCITATION = alike(
    "squeeze and excitation",
    """(mean) m[n,c] := x[n,c,i,j]; g[n,c] := m[n,d]*W[d,c] |> tanh
    y[n,c,i,j] := x[n,c,i,j]*g[n,c]""",
    lambda random, side: normal(random, x=(20, 88, side, side), W=(88, 88)),
    {"side": 26},
    lambda library, x, W: x * library.tanh(x.mean((2, 3)) @ W)[:, :, None, None],
    dtype="float32",
)

WIDE_FILTERS = Everyday(
    "5×5 convolution of few channels",
    "y[n,o,i,j] := x[n,c,i+a,j+b]*w[o,c,a,b]",
    lambda random, side: normal(random, x=(48, 6, side, side), w=(16, 6, 5, 5)),
    {"side": 36},
    torch=[lambda torch, x, w: torch.conv2d(x, w)],
    jax=[lambda _, x, w: convolve(x, w, (1, 1), "VALID")],
    dtype="float32",
)

PATCHES = Everyday(
    "embedding of patches",
    "y[n,o,i,j] := x[n,c,8*i+a,8*j+b]*w[o,c,a,b]",
    lambda random, side: normal(random, x=(18, 3, 8 * side, 8 * side), w=(176, 3, 8, 8)),
    {"side": 14},
    torch=[lambda torch, x, w: torch.conv2d(x, w, stride=8)],
    jax=[lambda _, x, w: convolve(x, w, (8, 8), "VALID")],
    dtype="float32",
)

TEMPLATE = Everyday(
    "matching of a template",
    "y[i,j] := x[i+a,j+b]*w[a,b]",
    lambda random, side: normal(random, x=(side, side), w=(11, 11)),
    {"side": 380},
    torch=[lambda torch, x, w: torch.conv2d(x[None, None], w[None, None])[0, 0]],
    jax=[lambda _, x, w: convolve(x[None, None], w[None, None], (1, 1), "VALID")[0, 0]],
)


def _reaction(_: ModuleType, u: Any, v: Any) -> Any:
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return 0.2 * around - u[1:-1, 1:-1] * v[1:-1, 1:-1] ** 2


REACTION = alike(
    "reaction and diffusion",
    "r[i,j] := 0.2*(u[i+2,j+1] + u[i,j+1] + u[i+1,j+2] + u[i+1,j]) - u[i+1,j+1]*v[i+1,j+1]^2",
    lambda random, side: normal(random, u=(side, side), v=(side, side)),
    {"side": 850},
    _reaction,
)


def _bonds(random: np.random.Generator, count: int) -> Arrays:
    first = random.integers(9000, size=count)
    return {"X": random.standard_normal((9003, 3)), "p": first, "q": first + 1, "r": first + 3}


def _angles(library: ModuleType, X: Any, p: Any, q: Any, r: Any) -> Any:
    a, b = X[p] - X[q], X[r] - X[q]
    return (((a * b).sum(1) / library.sqrt((a * a).sum(1) * (b * b).sum(1)) + 0.3) ** 2).sum()


ANGLES = alike(
    "energy of bond angles",
    """a[e,k] := X[p[e],k] - X[q[e],k]; b[e,k] := X[r[e],k] - X[q[e],k]
    E := (sum[k](a[e,k]*b[e,k])/sqrt(sum[k](a[e,k]^2)*sum[k](b[e,k]^2)) + 0.3)^2""",
    _bonds,
    {"count": 70_000},
    _angles,
)

BAGS = Everyday(
    "weighted bags of words",
    "y[n,d] := w[n,k]*E[I[n,k],d]",
    lambda random, rows: (
        normal(random, w=(rows, 30), E=(15_000, 100)) | {"I": random.integers(15_000, size=(rows, 30))}
    ),
    {"rows": 1500},
    torch=[
        lambda torch, w, E, I: torch.nn.functional.embedding_bag(I, E, mode="sum", per_sample_weights=w),
    ],
    jax=[lambda _, w, E, I: (w[:, :, None] * E[I]).sum(1)],
    dtype="float32",
)

HILL = alike(
    "fit of a saturation curve",
    "s := sum[n](log(1 + (y[n] - p[0]*x[n]^2/(p[1]^2 + x[n]^2))^2))",
    lambda random, count: normal(random, y=(count,), p=(2,), x=(count,)),
    {"count": 750},
    lambda library, y, p, x: library.log(1 + (y - p[0] * x**2 / (p[1] ** 2 + x**2)) ** 2).sum(),
)

MIXTURE = Everyday(
    "likelihood of a diagonal mixture",
    "s := sum[n](logsumexp[k](c[k] - sum[d](((x[n,d] - m[k,d])*q[k,d])^2)))",
    lambda random, rows: normal(random, c=(12,), x=(rows, 7), m=(12, 7), q=(12, 7)),
    {"rows": 25_000},
    torch=[lambda _, c, x, m, q: (c - (((x[:, None] - m) * q) ** 2).sum(2)).logsumexp(1).sum()],
    jax=[lambda _, c, x, m, q: load_jax().nn.logsumexp(c - (((x[:, None] - m) * q) ** 2).sum(2), 1).sum()],
)

HINGES = alike(
    "pairwise ranking loss",
    "s := sum[b,i,j](relu(1 - p[b,i] + q[b,j])^2)",
    lambda random, count: normal(random, p=(60, count), q=(60, 170)),
    {"count": 130},
    lambda _, p, q: ((1 - p[:, :, None] + q[:, None]).clip(0) ** 2).sum(),
    dtype="float32",
)

CANONICAL = alike(
    "error of a canonical decomposition",
    "s := (T[i,j,k] - sum[r](A[i,r]*B[j,r]*C[k,r]))^2",
    lambda random, side: normal(random, T=(side, 90, 140), A=(side, 11), B=(90, 11), C=(140, 11)),
    {"side": 120},
    lambda _, T, A, B, C: ((T - (A[:, None] * B) @ C.T) ** 2).sum(),
)

ROTATED_INTEGRALS = alike(
    "four-index transformation",
    "h[p,q,r,s] := g[a,b,c,d]*C[a,p]*C[b,q]*C[c,r]*C[d,s]",
    lambda random, basis: normal(random, g=(basis,) * 4, C=(basis, 22)),
    {"basis": 38},
    lambda library, g, C: library.einsum("abcd,ap,bq,cr,ds->pqrs", g, C, C, C, C),
)

REDUCED_DENSITY = alike(
    "reduced density matrix",
    "R[s,t] := v[a,s,b]*conj(v[a,t,b])",
    lambda random, left: complex_normal(random, v=(left, 8, 512)),
    {"left": 96},
    lambda library, v: library.einsum("asb,atb->st", v, v.conj()),
)

SANDWICHES = alike(
    "batch of small congruences",
    "P[n,i,l] := J[n,i,j]*S[n,j,k]*J[n,l,k]",
    lambda random, count: normal(random, J=(count, 2, 3), S=(count, 3, 3)),
    {"count": 60_000},
    lambda _, J, S: J @ S @ J.mT,
    lambda _, J, S: ((J[..., None] * S[:, None]).sum(2)[:, :, None] * J[:, None]).sum(3),
    dtype="float32",
)

FOURIER_FEATURES = alike(
    "random Fourier features",
    "y[n] := cos(sum[d](x[n,d]*W[d,f]) + b[f])*a[f]",
    lambda random, rows: normal(random, x=(rows, 26), W=(26, 420), b=(420,), a=(420,)),
    {"rows": 3300},
    lambda library, x, W, b, a: library.cos(x @ W + b) @ a,
)

DIFFRACTION = alike(
    "field of point sources",
    "r[i,j] := (X[i,k] - Y[j,k])^2 |> sqrt; u[i] := exp(5*im*r[i,j])/r[i,j]*q[j]",
    lambda random, points: normal(random, X=(points, 3), Y=(650, 3), q=(650,)),
    {"points": 1100},
    lambda library, X, Y, q: (
        library.exp(5j * (r := library.sqrt(sum((X[:, None, k] - Y[:, k]) ** 2 for k in range(3))))) / r * q
    ).sum(1),
)

FORMULAS = (
    INSTANCE_NORM,
    DISTILLATION,
    ADDITIVE_SCORES,
    LINEAR_ATTENTION,
    EXCITATION,
    WIDE_FILTERS,
    PATCHES,
    TEMPLATE,
    REACTION,
    ANGLES,
    BAGS,
    HILL,
    MIXTURE,
    HINGES,
    CANONICAL,
    ROTATED_INTEGRALS,
    REDUCED_DENSITY,
    SANDWICHES,
    FOURIER_FEATURES,
    DIFFRACTION,
)
