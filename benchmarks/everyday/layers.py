"""Layers of neural networks, in float32. For most, the peers have a built-in."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.peers import load_jax

LAYER_NORM = Everyday(
    "layer norm",
    """(mean) centre[n] := x[n,d]
    (mean) variance[n] := (x[n,d] - centre[n])^2
    y[n,d] := (x[n,d] - centre[n])/sqrt(variance[n] + 1e-5)*g[d] + b[d]""",
    lambda random, rows: normal(random, x=(rows, 768), g=(768,), b=(768,)),
    {"rows": 4096},
    torch=[lambda torch, x, g, b: torch.nn.functional.layer_norm(x, g.shape, g, b, 1e-5)],
    jax=[lambda _, x, g, b: load_jax().nn.standardize(x, epsilon=1e-5) * g + b],
    dtype="float32",
)


def _cross_entropy(library: ModuleType, x: Any, labels: Any) -> Any:
    return (load_jax().nn.logsumexp(x, 1) - library.take_along_axis(x, labels[:, None], 1)[:, 0]).mean()


CROSS_ENTROPY = Everyday(
    "cross entropy",
    "(mean) loss := logsumexp[k](x[n,k]) - x[n,labels[n]]",
    lambda random, rows: normal(random, x=(rows, 5000)) | {"labels": random.integers(5000, size=rows)},
    {"rows": 1024},
    torch=[lambda torch, x, labels: torch.nn.functional.cross_entropy(x, labels)],
    jax=[_cross_entropy],
    dtype="float32",
)


def _attention_in_torch(torch: ModuleType, *arrays: Any) -> Any:
    # Only with four axes does it use its fused kernel.
    return torch.nn.functional.scaled_dot_product_attention(*[each[None] for each in arrays], is_causal=True)[
        0
    ]


def _attention_in_jax(library: ModuleType, *arrays: Any) -> Any:
    return load_jax().nn.dot_product_attention(*[each[:, :, None] for each in arrays], is_causal=True)[
        :, :, 0
    ]


def _attention_by_softmax(library: ModuleType, Q: Any, K: Any, V: Any) -> Any:
    scores = library.where(library.tri(Q.shape[1], dtype=bool), Q @ K.mT / 8, -library.inf)
    return load_jax().nn.softmax(scores) @ V


ATTENTION = Everyday(
    "causal attention",
    """S[h,i,j] := where(j <= i, sum[d](Q[h,i,d]*K[h,j,d])/8, -inf)
    P[h,i,j] := exp(S[h,i,j] - logsumexp[j](S[h,i,j]))
    O[h,i,d] := P[h,i,j]*V[h,j,d]""",
    lambda random, length: normal(random, **dict.fromkeys("QKV", (8, length, 64))),
    {"length": 1024},
    torch=[_attention_in_torch],
    jax=[_attention_in_jax, _attention_by_softmax],
    dtype="float32",
)

CONVOLUTION = Everyday(
    "3×3 convolution",
    "y[n,o,i,j] := x[n,c,pad(i+a-1, 1),pad(j+b-1, 1)]*w[o,c,a,b]",
    lambda random, side: normal(random, x=(16, 64, side, side), w=(64, 64, 3, 3)),
    {"side": 28},
    torch=[lambda torch, x, w: torch.conv2d(x, w, padding=1)],
    jax=[lambda _, x, w: load_jax().lax.conv(x, w, (1, 1), "SAME")],
    dtype="float32",
)

CONVOLUTION_IN_TIME = Everyday(
    "convolution in time",
    "y[n,o,t] := x[n,c,t+k]*w[o,c,k]",
    lambda random, length: normal(random, x=(8, 128, length), w=(128, 128, 5)),
    {"length": 1000},
    torch=[lambda torch, x, w: torch.conv1d(x, w)],
    jax=[lambda _, x, w: load_jax().lax.conv(x, w, (1,), "VALID")],
    dtype="float32",
)


def _transposed_convolution(library: ModuleType, x: Any, w: Any) -> Any:
    axes = ("NCHW", "OIHW", "NCHW")
    return load_jax().lax.conv_transpose(x, w, (2, 2), "VALID", dimension_numbers=axes, transpose_kernel=True)


TRANSPOSED_CONVOLUTION = Everyday(
    "transposed convolution",
    "y[n,o,2*i+a,2*j+b] := x[n,c,i,j]*w[c,o,a,b]",
    lambda random, side: normal(random, x=(16, 64, side, side), w=(64, 64, 4, 4)),
    {"side": 16},
    torch=[lambda torch, x, w: torch.conv_transpose2d(x, w, stride=2)],
    jax=[_transposed_convolution],
    dtype="float32",
)


def _graph(random: np.random.Generator, nodes: int, edges: int) -> Arrays:
    t, s = random.integers(nodes, size=(2, edges))
    return {"t": t, **normal(random, w=(edges,), H=(nodes, 64)), "s": s, **normal(random, W=(64, 64))}


def _by_index_add(torch: ModuleType, t: Any, w: Any, H: Any, s: Any, W: Any) -> Any:
    return torch.zeros_like(H).index_add_(0, t, w[:, None] * (H @ W).index_select(0, s))


def _by_sparse_matrix(form: str) -> Any:
    def way(numpy: ModuleType, t: Any, w: Any, H: Any, s: Any, W: Any) -> Any:
        from scipy.sparse import coo_array

        return coo_array((w, (t, s)), (len(H), len(H))).asformat(form) @ (H @ W)

    return way


GRAPH_CONVOLUTION = Everyday(
    "graph convolution",
    "o[t[e] in range(size(H, 0)),k] := w[e]*H[s[e],d]*W[d,k]",
    _graph,
    {"nodes": 20_000, "edges": 400_000},
    torch=[_by_index_add],
    jax=[lambda _, t, w, H, s, W: load_jax().ops.segment_sum(w[:, None] * (H @ W)[s], t, len(H))],
    dtype="float32",
    others={"scipy": [_by_sparse_matrix("coo"), _by_sparse_matrix("csr")]},
)

FORMULAS = (
    LAYER_NORM,
    CROSS_ENTROPY,
    ATTENTION,
    CONVOLUTION,
    CONVOLUTION_IN_TIME,
    TRANSPOSED_CONVOLUTION,
    GRAPH_CONVOLUTION,
)
