"""A fifth twenty relatives of the everyday formulas."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday, alike, complex_normal
from benchmarks.everyday.relatives import convolve
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax

UNIT_COLUMNS = alike(
    "columns of unit length",
    "n[j] := W[i,j]^2 |> sqrt; y[i,j] := g[j]*W[i,j]/n[j]",
    lambda random, rows: normal(random, W=(rows, 610), g=(610,)),
    {"rows": 1700},
    lambda library, W, g: W * (g / library.sqrt((W * W).sum(0))),
    dtype="float32",
)

ENTROPY = Everyday(
    "entropy of a softmax",
    "p[n,k] := softmax[k](x[n,k]); H[n] := -p[n,k]*log(p[n,k])",
    lambda random, rows: normal(random, x=(rows, 37)),
    {"rows": 21_000},
    torch=[lambda _, x: -((p := x.log_softmax(1)).exp() * p).sum(1)],
    jax=[lambda library, x: -(library.exp(p := load_jax().nn.log_softmax(x)) * p).sum(1)],
    dtype="float32",
)

DECODING = Everyday(
    "attention of one query to a long past",
    "O[b,h,d] := softmax[j](sum[e](q[b,h,e]*K[b,h,j,e])/9)*V[b,h,j,d]",
    lambda random, past: normal(random, q=(4, 10, 80), K=(4, 10, past, 80), V=(4, 10, past, 80)),
    {"past": 600},
    torch=[
        lambda torch, q, K, V: torch.nn.functional.scaled_dot_product_attention(
            q[:, :, None], K, V, scale=1 / 9
        )[:, :, 0]
    ],
    jax=[lambda _, q, K, V: (load_jax().nn.softmax(q[:, :, None] @ K.mT / 9) @ V)[:, :, 0]],
    dtype="float32",
)

EXPERTS = alike(
    "dense mixture of experts",
    "y[n,o] := g[n,e]*tanh(sum[i](x[n,i]*W[e,i,o]))",
    lambda random, rows: normal(random, g=(rows, 5), x=(rows, 130), W=(5, 130, 150)),
    {"rows": 1100},
    lambda library, g, x, W: (g.T[:, :, None] * library.tanh(x @ W)).sum(0),
    dtype="float32",
)

ROTARY = alike(
    "rotary positions",
    "y[h,t,d] := a[h,t,d]*cos(p[t]*f[d]) - b[h,t,d]*sin(p[t]*f[d])",
    lambda random, length: normal(random, a=(14, length, 44), p=(length,), f=(44,), b=(14, length, 44)),
    {"length": 1300},
    lambda library, a, p, f, b: a * library.cos(t := p[:, None] * f) - b * library.sin(t),
    dtype="float32",
)

SIGNAL_LAYER = Everyday(
    "strided convolution of signals",
    "y[n,o,t] := x[n,c,3*t+k]*w[o,c,k]",
    lambda random, length: normal(random, x=(9, 30, 3 * length + 4), w=(52, 30, 7)),
    {"length": 1400},
    torch=[lambda torch, x, w: torch.conv1d(x, w, stride=3)],
    jax=[lambda _, x, w: convolve(x, w, (3,), "VALID")],
    dtype="float32",
)

TO_COLOURS = Everyday(
    "3×3 convolution to three colours",
    "y[n,o,i,j] := x[n,c,pad(i+a-1, 1),pad(j+b-1, 1)]*w[o,c,a,b]",
    lambda random, side: normal(random, x=(4, 36, side, side), w=(3, 36, 3, 3)),
    {"side": 90},
    torch=[lambda torch, x, w: torch.conv2d(x, w, padding=1)],
    jax=[lambda _, x, w: convolve(x, w, (1, 1), "SAME")],
    dtype="float32",
)

AUTOCORRELATION = alike(
    "products at a few lags",
    "c[k] := x[n,t]*z[n,t+k] (k in range(12))",
    lambda random, rows: normal(random, x=(rows, 2000), z=(rows, 2011)),
    {"rows": 150},
    lambda library, x, z: library.stack([(x * z[:, k : k + 2000]).sum() for k in range(12)]),
)


def _advection(library: ModuleType, u: Any, c: Any) -> Any:
    return u - c * (library.roll(u, -1, 2) - library.roll(u, 1, 2) + library.roll(u, -1, 0) - u)


ADVECTION = alike(
    "advection in a periodic box",
    "v[i,j,k] := u[i,j,k] - c[i,j,k]*(u[i,j,mod(k+1)] - u[i,j,mod(k-1)] + u[mod(i+1),j,k] - u[i,j,k])",
    lambda random, side: normal(random, u=(side, 70, 100), c=(side, 70, 100)),
    {"side": 80},
    _advection,
)


def _edges(random: np.random.Generator, edges: int) -> Arrays:
    ends = {name: random.integers(12_000, size=edges) for name in "st"}
    return {"w": random.standard_normal(edges), "H": random.standard_normal((12_000, 24))} | ends


SMOOTHNESS = alike(
    "smoothness over a graph",
    "E := w[e]*(H[s[e],d] - H[t[e],d])^2",
    _edges,
    {"edges": 90_000},
    lambda _, w, H, s, t: w @ ((H[s] - H[t]) ** 2).sum(1),
    dtype="float32",
)

INTERPOLATION = alike(
    "interpolation in a table",
    "y[n] := (1 - f[n])*T[I[n]] + f[n]*T[I[n]+1]",
    lambda random, count: normal(random, f=(count,), T=(5001,)) | {"I": random.integers(5000, size=count)},
    {"count": 500_000},
    lambda _, f, T, I: (1 - f) * T[I] + f * T[I + 1],
)

SMALL_NETWORK = alike(
    "tiny network with its loss",
    "s := (y[n] - sum[h](v[h]*tanh(w[h]*x[n] + b[h])))^2",
    lambda random, count: normal(random, y=(count,), v=(10,), w=(10,), x=(count,), b=(10,)),
    {"count": 120},
    lambda library, y, v, w, x, b: ((y - library.tanh(x[:, None] * w + b) @ v) ** 2).sum(),
)

PERIODIC_KERNEL = alike(
    "periodic kernel matrix",
    "K[i,j] := exp(-2*sin(x[i] - z[j])^2/l[0]^2)",
    lambda random, count: normal(random, x=(count,), z=(700,)) | {"l": np.array([1.3])},
    {"count": 900},
    lambda library, x, z, l: library.exp(-2 * library.sin(x[:, None] - z) ** 2 / l[0] ** 2),
)

LATE_INTERACTION = alike(
    "sum of the best matches",
    "s[b] := sum[i](max[j](sum[d](Q[i,d]*D[b,j,d])))",
    lambda random, texts: normal(random, Q=(28, 112), D=(texts, 150, 112)),
    {"texts": 180},
    lambda library, Q, D: library.amax(D @ Q.T, 1).sum(1),
    dtype="float32",
)

TRAIN = alike(
    "entries of a tensor train",
    "T[i,j,k,l] := A[i,a]*B[a,j,b]*C[b,k,c]*D[c,l]",
    lambda random, side: normal(random, A=(side, 14), B=(14, 30, 19), C=(19, 34, 13), D=(13, 26)),
    {"side": 42},
    lambda library, A, B, C, D: library.einsum("ia,ajb,bkc,cl->ijkl", A, B, C, D),
)

DENSITY_FITTING = alike(
    "exchange matrix by density fitting",
    "K[p,q] := B[x,p,r]*C[r,i]*B[x,q,s]*C[s,i]",
    lambda random, fitting: normal(random, B=(fitting, 70, 70), C=(70, 15)),
    {"fitting": 260},
    lambda library, B, C: library.einsum("xpi,xqi->pq", half := B @ C, half),
)

PLAQUETTES = alike(
    "traces of complex 3×3 products",
    "p[n] := U[n,a,b]*V[n,b,c]*conj(W[n,a,c])",
    lambda random, sites: complex_normal(random, **dict.fromkeys("UVW", (sites, 3, 3))),
    {"sites": 30_000},
    lambda _, U, V, W: ((U @ V) * W.conj()).sum((1, 2)),
    lambda _, U, V, W: ((U[..., None] * V[:, None]).sum(2) * W.conj()).sum((1, 2)),
)

SKINNING = alike(
    "skinning of a mesh",
    "y[v,i] := w[v,b]*(R[b,i,j]*x[v,j])",
    lambda random, vertices: normal(random, w=(vertices, 22), R=(22, 3, 4), x=(vertices, 4)),
    {"vertices": 45_000},
    lambda _, w, R, x: ((w @ R.reshape(22, 12)).reshape(-1, 3, 4) * x[:, None]).sum(2),
    dtype="float32",
)

FIELD_INTERACTIONS = alike(
    "factorisation machine",
    "y[n] := (sum[i](x[n,i]*V[i,k])^2 - sum[i](x[n,i]^2*V[i,k]^2))/2",
    lambda random, rows: normal(random, x=(rows, 210), V=(210, 17)),
    {"rows": 5200},
    lambda _, x, V: (((x @ V) ** 2).sum(1) - (x * x) @ (V * V).sum(1)) / 2,
)

QUADRATIC_FORMS = Everyday(
    "batch of 5×5 solves in a quadratic form",
    "M[n,i,j] := A[n,i,j] + 9*(i == j); z[n,j] := solve(M[n,i,j], b[n,i]); s := b[n,j]*z[n,j]",
    lambda random, count: normal(random, A=(count, 5, 5), b=(count, 5)),
    {"count": 9000},
    torch=[lambda torch, A, b: (b * torch.linalg.solve(A + 9 * torch.eye(5), b)).sum()],
    jax=[
        lambda library, A, b: (b * library.linalg.solve(A + 9 * library.eye(5), b[..., None])[..., 0]).sum()
    ],
)

FORMULAS = (
    UNIT_COLUMNS,
    ENTROPY,
    DECODING,
    EXPERTS,
    ROTARY,
    SIGNAL_LAYER,
    TO_COLOURS,
    AUTOCORRELATION,
    ADVECTION,
    SMOOTHNESS,
    INTERPOLATION,
    SMALL_NETWORK,
    PERIODIC_KERNEL,
    LATE_INTERACTION,
    TRAIN,
    DENSITY_FITTING,
    PLAQUETTES,
    SKINNING,
    FIELD_INTERACTIONS,
    QUADRATIC_FORMS,
)
