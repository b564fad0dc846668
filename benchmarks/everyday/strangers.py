"""A third twenty relatives of the everyday formulas."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday, alike, complex_normal
from benchmarks.everyday.relatives import convolve
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax

RESIDUAL_NORM = Everyday(
    "residual and layer norm, short rows",
    """z[b,t,d] := x[b,t,d] + r[b,t,d]; (mean) m[b,t] := z[b,t,d]; (mean) v[b,t] := (z[b,t,d] - m[b,t])^2
    y[b,t,d] := (z[b,t,d] - m[b,t])/sqrt(v[b,t] + 1e-5)*g[d]""",
    lambda random, length: normal(random, x=(24, length, 96), r=(24, length, 96), g=(96,)),
    {"length": 500},
    torch=[lambda torch, x, r, g: torch.nn.functional.layer_norm(x + r, g.shape, g)],
    jax=[lambda _, x, r, g: load_jax().nn.standardize(x + r, epsilon=1e-5) * g],
    dtype="float32",
)

PIXEL_SOFTMAX = Everyday(
    "softmax over the channels of images",
    "p[n,c,i,j] := softmax[c](x[n,c,i,j])",
    lambda random, side: normal(random, x=(6, 21, side, side)),
    {"side": 110},
    torch=[lambda _, x: x.softmax(1)],
    jax=[lambda _, x: load_jax().nn.softmax(x, 1)],
    dtype="float32",
)

BINARY_LOSS = Everyday(
    "binary cross entropy of logits",
    "(mean) loss := softplus(z[n,k]) - y[n,k]*z[n,k]",
    lambda random, rows: normal(random, z=(rows, 300)) | {"y": random.random((rows, 300))},
    {"rows": 3000},
    torch=[lambda torch, z, y: torch.nn.functional.binary_cross_entropy_with_logits(z, y)],
    jax=[lambda _, z, y: (load_jax().nn.softplus(z) - y * z).mean()],
    dtype="float32",
)

SHARED_KEYS = Everyday(
    "attention with keys shared by the heads",
    "S[h,i,j] := Q[h,i,d]*K[j,d]/sqrt(48); O[h,i,d] := softmax[j](S[h,i,j])*V[j,d]",
    lambda random, length: normal(random, Q=(6, length, 48), K=(length, 48), V=(length, 48)),
    {"length": 700},
    torch=[
        lambda torch, Q, K, V: torch.nn.functional.scaled_dot_product_attention(
            Q[None], K[None, None], V[None, None], enable_gqa=True
        )[0]
    ],
    jax=[lambda _, Q, K, V: load_jax().nn.softmax(Q @ K.T / 48**0.5) @ V],
)

LOW_RANK_LAYER = alike(
    "layer with a correction of low rank",
    "y[n,o] := x[n,i]*(W[i,o] + sum[r](A[i,r]*B[r,o]))",
    lambda random, rows: normal(random, x=(rows, 320), W=(320, 280), A=(320, 8), B=(8, 280)),
    {"rows": 900},
    lambda _, x, W, A, B: x @ (W + A @ B),
    lambda _, x, W, A, B: x @ W + x @ A @ B,
    dtype="float32",
)

POINTWISE = Everyday(
    "1×1 convolution and gelu",
    "y[n,o,i,j] := x[n,c,i,j]*w[o,c] |> gelu",
    lambda random, side: normal(random, x=(10, 48, side, side), w=(144, 48)),
    {"side": 34},
    torch=[lambda torch, x, w: torch.nn.functional.gelu(torch.conv2d(x, w[:, :, None, None]))],
    jax=[lambda library, x, w: load_jax().nn.gelu(library.einsum("ncij,oc->noij", x, w), False)],
    dtype="float32",
)

CAUSAL_CONVOLUTION = Everyday(
    "causal dilated convolution",
    "y[n,t,o] := x[n,pad(t+8*k-16),c]*w[k,c,o] (t in range(size(x,1)))",
    lambda random, length: normal(random, x=(3, length, 56), w=(3, 56, 72)),
    {"length": 4000},
    torch=[lambda torch, x, w: torch.conv1d(x.mT, w.permute(2, 1, 0), padding=16, dilation=8).mT[:, :-16]],
    jax=[
        lambda _, x, w: convolve(
            x, w, (1,), [(16, 0)], rhs_dilation=(8,), dimension_numbers=("NWC", "WIO", "NWC")
        )
    ],
    dtype="float32",
)

DOWNSAMPLING = Everyday(
    "4×4 convolution of stride 2, padded",
    "y[n,o,i,j] := x[n,c,pad(2*i+a-1, 1),pad(2*j+b-1, 1)]*w[o,c,a,b]",
    lambda random, side: normal(random, x=(12, 40, 2 * side, 2 * side), w=(80, 40, 4, 4)),
    {"side": 14},
    torch=[lambda torch, x, w: torch.conv2d(x, w, stride=2, padding=1)],
    jax=[lambda _, x, w: convolve(x, w, (2, 2), [(1, 1)] * 2)],
    dtype="float32",
)


def _blur(_: ModuleType, x: Any, w: Any) -> Any:
    rows = sum(w[k] * x[k : len(x) - len(w) + 1 + k] for k in range(len(w)))
    return sum(w[k] * rows[:, k : x.shape[1] - len(w) + 1 + k] for k in range(len(w)))


BLUR = alike(
    "separable blur of a colour image",
    "y[i,j,c] := x[i+a,j+b,c]*w[a]*w[b]",
    lambda random, side: normal(random, x=(side, side, 3), w=(9,)),
    {"side": 600},
    _blur,
    dtype="float32",
)


def _curl(library: ModuleType, u: Any, v: Any) -> Any:
    roll = library.roll
    return ((roll(v, -1, 0) - roll(v, 1, 0) - roll(u, -1, 1) + roll(u, 1, 1)) ** 2).mean()


ENSTROPHY = alike(
    "enstrophy of a periodic flow",
    "(mean) e := (-u[i,mod(j+1)] + u[i,mod(j-1)] + v[mod(i+1),j] - v[mod(i-1),j])^2",
    lambda random, side: normal(random, u=(side, side), v=(side, side)),
    {"side": 640},
    _curl,
)


def _triangles(random: np.random.Generator, faces: int) -> Arrays:
    corners = (np.arange(faces)[:, None] // 2 + [0, 1, 200]) % (faces // 2)
    return {"u": random.standard_normal(faces // 2), "T": corners, "K": random.standard_normal((faces, 3, 3))}


FINITE_ELEMENTS = alike(
    "energy of finite elements",
    "E := u[T[e,a]]*K[e,a,b]*u[T[e,b]]",
    _triangles,
    {"faces": 120_000},
    lambda _, u, T, K: ((own := u[T])[:, :, None] * K * own[:, None]).sum(),
)


def _tokens(random: np.random.Generator, length: int) -> Arrays:
    return {
        "E": random.standard_normal((8000, 160)),
        "I": random.integers(8000, size=(16, length)),
        "P": random.standard_normal((length, 160)),
    }


EMBEDDINGS = alike(
    "embeddings of tokens and positions",
    "y[b,t,d] := 12*E[I[b,t],d] + P[t,d]",
    _tokens,
    {"length": 400},
    lambda _, E, I, P: 12 * E[I] + P,
    dtype="float32",
)

DAMPED = alike(
    "fit of a damped oscillation",
    "s := (y[n] - p[0]*exp(-p[1]^2*t[n]^2)*cos(p[2]*t[n] + p[3]))^2",
    lambda random, count: normal(random, y=(count,), p=(4,), t=(count,)),
    {"count": 300},
    lambda library, y, p, t: (
        (y - p[0] * library.exp(-(p[1] ** 2) * t**2) * library.cos(p[2] * t + p[3])) ** 2
    ).sum(),
)


def _chamfer(library: ModuleType, X: Any, Y: Any) -> Any:
    squares = sum((X[:, None, k] - Y[:, k]) ** 2 for k in range(3))
    return library.amin(squares, 1).mean() + library.amin(squares, 0).mean()


CHAMFER = alike(
    "chamfer distance",
    "D[i,j] := (X[i,k] - Y[j,k])^2; s := mean[i](min[j](D[i,j])) + mean[j](min[i](D[i,j]))",
    lambda random, points: normal(random, X=(points, 3), Y=(1800, 3)),
    {"points": 2200},
    _chamfer,
)

TRANSFER = alike(
    "step of a complex transfer matrix",
    "F[b,c] := E[a,d]*A[a,s,b]*conj(A[d,s,c])",
    lambda random, bond: complex_normal(random, E=(bond, bond), A=(bond, 3, bond)),
    {"bond": 90},
    lambda library, E, A: library.tensordot(library.tensordot(E, A, ([0], [0])), A.conj(), ([0, 1], [0, 1])),
)

LADDER = alike(
    "ring term of coupled cluster",
    "R[i,j,a,b] := t[i,k,a,c]*g[k,b,c,j] - t[j,k,a,c]*g[k,b,c,i]",
    lambda random, virtual: normal(random, t=(10, 10, virtual, virtual), g=(10, virtual, virtual, 10)),
    {"virtual": 44},
    lambda library, t, g: (R := library.einsum("ikac,kbcj->ijab", t, g)) - R.swapaxes(0, 1),
)

COVARIANCES = alike(
    "weighted covariances",
    "C[k,i,j] := r[n,k]*(x[n,i] - m[k,i])*(x[n,j] - m[k,j])",
    lambda random, rows: normal(random, r=(rows, 6), x=(rows, 18), m=(6, 18)),
    {"rows": 12_000},
    lambda _, r, x, m: (r.T[:, :, None] * (d := x - m[:, None])).mT @ d,
)

RADIAL_BASIS = alike(
    "filters from a radial basis",
    "y[e,f] := exp(-(r[e] - c[k])^2)*W[k,f]",
    lambda random, edges: normal(random, r=(edges,), c=(20,), W=(20, 64)),
    {"edges": 30_000},
    lambda library, r, c, W: library.exp(-((r[:, None] - c) ** 2)) @ W,
    dtype="float32",
)

PAIR_UPDATE = alike(
    "triangular update of pairs",
    "z[i,j,c] := sigmoid(g[i,j,c])*sum[k](a[i,k,c]*b[j,k,c])",
    lambda random, side: normal(random, **dict.fromkeys("gab", (side, side, 32))),
    {"side": 100},
    lambda library, g, a, b: library.einsum("ikc,jkc->ijc", a, b) / (1 + library.exp(-g)),
    dtype="float32",
)

GREEN = alike(
    "Green's function from poles",
    "G[w,p] := c[p,k]^2/(x[w] - e[k] + 0.05*im)",
    lambda random, points: normal(random, c=(24, 400), x=(points,), e=(400,)),
    {"points": 1500},
    lambda _, c, x, e: (1 / (x[:, None] - e + 0.05j)) @ (c * c + 0j).T,
)

FORMULAS = (
    RESIDUAL_NORM,
    PIXEL_SOFTMAX,
    BINARY_LOSS,
    SHARED_KEYS,
    LOW_RANK_LAYER,
    POINTWISE,
    CAUSAL_CONVOLUTION,
    DOWNSAMPLING,
    BLUR,
    ENSTROPHY,
    FINITE_ELEMENTS,
    EMBEDDINGS,
    DAMPED,
    CHAMFER,
    TRANSFER,
    LADDER,
    COVARIANCES,
    RADIAL_BASIS,
    PAIR_UPDATE,
    GREEN,
)
