"""Relatives of the everyday formulas: other norms, losses, attentions, convolutions, gathers and fits."""

from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday, alike, complex_normal
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax


def convolve(x: Any, w: Any, strides: tuple[int, ...], padding: Any, **options: Any) -> Any:
    return load_jax().lax.conv_general_dilated(x, w, strides, padding, **options)


RMS_NORM = Everyday(
    "RMS norm",
    "(mean) m[b,t] := x[b,t,d]^2; y[b,t,d] := x[b,t,d]/sqrt(m[b,t] + 1e-6)*g[d]",
    lambda random, length: normal(random, x=(8, length, 1024), g=(1024,)),
    {"length": 300},
    torch=[lambda torch, x, g: torch.nn.functional.rms_norm(x, g.shape, g, 1e-6)],
    jax=[lambda _, x, g: x * load_jax().lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * g],
    dtype="float32",
)

BATCH_NORM = Everyday(
    "batch norm",
    """(mean) m[c] := x[n,c,i,j]
    (mean) v[c] := (x[n,c,i,j] - m[c])^2
    y[n,c,i,j] := (x[n,c,i,j] - m[c])/sqrt(v[c] + 1e-5)*g[c] + b[c]""",
    lambda random, side: normal(random, x=(32, 48, side, side), g=(48,), b=(48,)),
    {"side": 40},
    torch=[lambda torch, x, g, b: torch.nn.functional.batch_norm(x, None, None, g, b, True)],
    jax=[
        lambda _, x, g, b: (
            load_jax().nn.standardize(x, (0, 2, 3), epsilon=1e-5) * g[:, None, None] + b[:, None, None]
        )
    ],
    dtype="float32",
)

SOFT_LABELS = Everyday(
    "cross entropy with soft labels",
    "(mean) loss := -sum[k](p[n,k]*log_softmax[k](x[n,k]))",
    lambda random, rows: {"p": random.dirichlet(np.ones(100), rows), **normal(random, x=(rows, 100))},
    {"rows": 20_000},
    torch=[lambda torch, p, x: torch.nn.functional.cross_entropy(x, p)],
    jax=[lambda _, p, x: -(p * load_jax().nn.log_softmax(x)).sum(1).mean()],
    dtype="float32",
)

CROSS_ATTENTION = Everyday(
    "cross attention, heads inside",
    """S[b,h,i,j] := Q[b,i,h,d]*K[b,j,h,d]/sqrt(32)
    O[b,i,h,d] := softmax[j](S[b,h,i,j])*V[b,j,h,d]""",
    lambda random, length: normal(
        random, Q=(4, length, 6, 32), **dict.fromkeys("KV", (4, 2 * length, 6, 32))
    ),
    {"length": 250},
    torch=[
        lambda torch, *arrays: torch.nn.functional.scaled_dot_product_attention(
            *[each.transpose(1, 2) for each in arrays]
        ).transpose(1, 2)
    ],
    jax=[lambda _, *arrays: load_jax().nn.dot_product_attention(*arrays)],
    dtype="float32",
)

GATED_LAYER = Everyday(
    "gated feed-forward layer",
    """a[n,f] := x[n,d]*U[d,f]; b[n,f] := x[n,d]*G[d,f]
    y[n,d] := a[n,f]*sigmoid(a[n,f])*b[n,f]*W[f,d]""",
    lambda random, rows: {
        name: each / 4
        for name, each in normal(random, x=(rows, 192), U=(192, 512), G=(192, 512), W=(512, 192)).items()
    },
    {"rows": 2000},
    torch=[lambda torch, x, U, G, W: (torch.nn.functional.silu(x @ U) * (x @ G)) @ W],
    jax=[lambda _, x, U, G, W: (load_jax().nn.silu(x @ U) * (x @ G)) @ W],
    dtype="float32",
)

STRIDED = Everyday(
    "7×7 convolution of stride 2",
    "y[n,o,i,j] := x[n,c,2*i+a,2*j+b]*w[o,c,a,b]",
    lambda random, side: normal(random, x=(8, 3, side, side), w=(48, 3, 7, 7)),
    {"side": 129},
    torch=[lambda torch, x, w: torch.conv2d(x, w, stride=2)],
    jax=[lambda _, x, w: convolve(x, w, (2, 2), "VALID")],
    dtype="float32",
)

DILATED = Everyday(
    "dilated convolution, channels last",
    "y[n,i,j,o] := x[n,i+2*a,j+2*b,c]*w[a,b,c,o]",
    lambda random, side: normal(random, x=(4, side, side, 40), w=(3, 3, 40, 56)),
    {"side": 60},
    torch=[
        lambda torch, x, w: torch.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), dilation=2).permute(
            0, 2, 3, 1
        )
    ],
    jax=[
        lambda _, x, w: convolve(
            x, w, (1, 1), "VALID", rhs_dilation=(2, 2), dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
    ],
    dtype="float32",
)

VOLUME = Everyday(
    "convolution of a volume",
    "y[o,i,j,k] := x[c,i+p,j+q,k+r]*w[o,c,p,q,r]",
    lambda random, side: normal(random, x=(16, side, side, side), w=(24, 16, 3, 3, 3)),
    {"side": 30},
    torch=[lambda torch, x, w: torch.conv3d(x[None], w)[0]],
    jax=[lambda _, x, w: convolve(x[None], w, (1, 1, 1), "VALID")[0]],
    dtype="float32",
)

DEPTHWISE = Everyday(
    "depthwise convolution",
    "y[n,c,i,j] := x[n,c,pad(i+a-2, 2),pad(j+b-2, 2)]*w[c,a,b]",
    lambda random, side: normal(random, x=(8, 96, side, side), w=(96, 5, 5)),
    {"side": 36},
    torch=[lambda torch, x, w: torch.conv2d(x, w[:, None], padding=2, groups=len(w))],
    jax=[lambda _, x, w: convolve(x, w[:, None], (1, 1), "SAME", feature_group_count=len(w))],
    dtype="float32",
)

POOLING = Everyday(
    "max pooling",
    "(max) y[n,c,i,j] := x[n,c,2*i+a,2*j+b] (a in range(2), b in range(2))",
    lambda random, side: normal(random, x=(16, 32, 2 * side, 2 * side)),
    {"side": 32},
    torch=[lambda torch, x: torch.max_pool2d(x, 2)],
    jax=[lambda _, x: x.reshape(*x.shape[:2], -1, 2, x.shape[3] // 2, 2).max((3, 5))],
    dtype="float32",
)


def _edges(random: np.random.Generator, nodes: int, edges: int) -> Arrays:
    s, t = random.integers(nodes, size=(2, edges))
    return {"H": random.standard_normal((nodes, 48)), "s": s, "W": random.standard_normal((48, 48)), "t": t}


EDGE_SCORES = alike(
    "bilinear scores of edges",
    "y[e] := H[s[e],d]*W[d,k]*H[t[e],k]",
    _edges,
    {"nodes": 8000, "edges": 150_000},
    lambda _, H, s, W, t: ((H @ W)[s] * H[t]).sum(1),
    dtype="float32",
)


def _mesh(random: np.random.Generator, nodes: int) -> Arrays:
    s = np.repeat(np.arange(nodes), 6)
    t = (s + random.integers(1, 50, len(s))) % nodes
    return {"x": random.standard_normal((nodes, 3)), "s": s, "t": t, "rest": random.uniform(1, 2, len(s))}


SPRINGS = alike(
    "energy of springs",
    "E := (sqrt(sum[k]((x[s[e],k] - x[t[e],k])^2)) - rest[e])^2",
    _mesh,
    {"nodes": 50_000},
    lambda library, x, s, t, rest: ((library.sqrt(((x[s] - x[t]) ** 2).sum(1)) - rest) ** 2).sum(),
)

LOGISTIC = alike(
    "logistic regression",
    "z[n] := X[n,d]*w[d]; loss := mean[n](log1p(exp(-y[n]*z[n])))",
    lambda random, rows: normal(random, X=(rows, 12), w=(12,), y=(rows,)),
    {"rows": 400},
    lambda library, X, w, y: library.log1p(library.exp(-y * (X @ w))).mean(),
)

PEAKS = alike(
    "fit of five peaks",
    "s := (y[n] - sum[k](a[k]*exp(-(x[n] - m[k])^2/(2*w[k]^2))))^2",
    lambda random, count: (
        normal(random, y=(count,), a=(5,), x=(count,), m=(5,)) | {"w": random.uniform(0.5, 1, 5)}
    ),
    {"count": 2000},
    lambda library, y, a, x, m, w: ((y - library.exp(-((x[:, None] - m) ** 2) / (2 * w**2)) @ a) ** 2).sum(),
)

STRUCTURE_FACTOR = alike(
    "structure factor",
    "F[q] := f[n]*exp(im*sum[k](Q[q,k]*R[n,k]))",
    lambda random, count: complex_normal(random, f=(count,)) | normal(random, Q=(600, 3), R=(count, 3)),
    {"count": 1500},
    lambda library, f, Q, R: library.exp(1j * (Q @ R.T)) @ f,
)


def _commutator(library: ModuleType, A: Any, B: Any) -> Any:
    return A @ B - B @ A


COMMUTATORS = alike(
    "batch of commutators",
    "C[n,i,j] := A[n,i,k]*B[n,k,j] - B[n,i,k]*A[n,k,j]",
    lambda random, count: normal(random, **dict.fromkeys("AB", (count, 24, 24))),
    {"count": 600},
    _commutator,
)

FOCK = alike(
    "Fock matrix",
    "F[p,q] := h[p,q] + sum[r,s](D[r,s]*(2*g[p,q,r,s] - g[p,r,q,s]))",
    lambda random, side: normal(random, h=(side, side), D=(side, side), g=(side,) * 4),
    {"side": 46},
    lambda library, h, D, g: (
        h + 2 * library.einsum("rs,pqrs->pq", D, g) - library.einsum("rs,prqs->pq", D, g)
    ),
    lambda _, h, D, g: h + (D * (2 * g - g.swapaxes(1, 2))).sum((2, 3)),
)


def _ginzburg_landau(library: ModuleType, u: Any) -> Any:
    slopes = sum((library.roll(u, -1, axis) - u) ** 2 for axis in range(3))
    return (slopes / 2 + (u * u - 1) ** 2).sum()


GINZBURG_LANDAU = alike(
    "energy of a periodic field",
    """E := ((u[mod(i+1),j,k] - u[i,j,k])^2 + (u[i,mod(j+1),k] - u[i,j,k])^2
        + (u[i,j,mod(k+1)] - u[i,j,k])^2)/2 + (u[i,j,k]^2 - 1)^2""",
    lambda random, side: normal(random, u=(side,) * 3),
    {"side": 96},
    _ginzburg_landau,
)


def _matern(distances: Any, library: ModuleType, X: Any, Y: Any, v: Any) -> Any:
    r = distances(library, X, Y)
    return ((1 + r) * library.exp(-r)) @ v


MATERN = Everyday(
    "Matérn kernel times vectors",
    "r[i,j] := (X[i,k] - Y[j,k])^2 |> sqrt; y[i,c] := (1 + r[i,j])*exp(-r[i,j])*v[j,c]",
    lambda random, points: normal(random, X=(points, 8), Y=(1500, 8), v=(1500, 10)),
    {"points": 2500},
    torch=[partial(_matern, lambda torch, X, Y: torch.cdist(X, Y))],
    jax=[partial(_matern, lambda library, X, Y: library.sqrt(((X[:, None] - Y) ** 2).sum(-1)))],
)


def _positive_matrices(random: np.random.Generator, count: int) -> Arrays:
    roots = random.standard_normal((count, 6, 9))
    return {"S": roots @ roots.mT}


DETERMINANTS = Everyday(
    "batch of 6×6 log-determinants",
    "L[n] := logdet(S[n,i,j])",
    _positive_matrices,
    {"count": 8000},
    torch=[lambda torch, S: torch.logdet(S)],
    jax=[lambda library, S: library.linalg.slogdet(S)[1]],
)

FORMULAS = (
    RMS_NORM,
    BATCH_NORM,
    SOFT_LABELS,
    CROSS_ATTENTION,
    GATED_LAYER,
    STRIDED,
    DILATED,
    VOLUME,
    DEPTHWISE,
    POOLING,
    EDGE_SCORES,
    SPRINGS,
    LOGISTIC,
    PEAKS,
    STRUCTURE_FACTOR,
    COMMUTATORS,
    FOCK,
    GINZBURG_LANDAU,
    MATERN,
    DETERMINANTS,
)
