"""Calls between PyTorch's own layers, and under jax.jit."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Race
from benchmarks.formulas.formula import Arrays, normal
from benchmarks.formulas.tuned import KERNEL_SUM
from benchmarks.peers import load_jax, load_torch
from benchmarks.sizes import scaled

BLOCK = """
def normed(x):
    (mean) centre[b,t] := x[b,t,d]
    (mean) variance[b,t] := (x[b,t,d] - centre[b,t])^2
    y[b,t,d] := (x[b,t,d] - centre[b,t])/sqrt(variance[b,t] + 1e-5)
    return y
a := normed(x)
z[b,t,p,h,e] := a[b,t,d]*A[d,p,h,e]
S[b,h,t,s] := where(s <= t, sum[e](z[b,t,0,h,e]*z[b,s,1,h,e])/sqrt(size(A, 3)), -inf)
o[b,t,h,e] := softmax[s](S[b,h,t,s])*z[b,s,2,h,e]
r[b,t,d] := x[b,t,d] + sum[h,e](o[b,t,h,e]*M[h,e,d])
n := normed(r)
u[b,t,f] := n[b,t,d]*U[d,f] |> gelu
y[b,t,d] := r[b,t,d] + sum[f](u[b,t,f]*D[f,d])
"""


def _block(x: Any, A: Any, M: Any, U: Any, D: Any) -> Any:
    functional = sys.modules["torch"].nn.functional
    z = (functional.layer_norm(x, x.shape[2:]) @ A.flatten(1)).unflatten(2, A.shape[1:])
    o = functional.scaled_dot_product_attention(*z.permute(2, 0, 3, 1, 4), is_causal=True)
    r = x + o.transpose(1, 2).flatten(2) @ M.flatten(0, 1)
    return r + functional.gelu(functional.layer_norm(r, r.shape[2:]) @ U) @ D


def _product(A: Any, B: Any) -> Any:
    return sys.modules["torch"].einsum("ij,jk->ik", A, B)


def _layers(linear: Callable[..., Any], x: Any, *weights: Any) -> Any:
    for W in weights:
        x = linear(x, W).tanh()
    return x


def _training(function: Callable[..., Any], /, **arrays: np.ndarray) -> Call:
    """Forward and backward."""
    torch = load_torch()
    tensors = [torch.from_numpy(array).requires_grad_() for array in arrays.values()]
    cotangent = torch.ones_like(function(*tensors))

    def step() -> Any:
        result = function(*tensors)
        return result, torch.autograd.grad(result, tensors, cotangent)

    return step


def _at_new_lengths(
    is_planned: bool, function: Callable[..., Any], /, x: np.ndarray, **arrays: np.ndarray
) -> Call:
    """Ten steps of training. A length comes round again only after all in the upper half have."""
    torch, longest = load_torch(), x.shape[1]
    weights = [torch.from_numpy(array).requires_grad_() for array in arrays.values()]
    lengths = cycle(np.random.default_rng(0).permutation(range(longest // 2 + 1, longest + 1)).tolist())

    def step(length: int) -> Any:
        loss = function(torch.from_numpy(x[:, :length].copy()), *weights).square().mean()
        return loss, torch.autograd.grad(loss, weights)

    for _ in range(is_planned * (longest - longest // 2)):
        step(next(lengths))
    return lambda: [step(next(lengths)) for _ in range(10)]


def _singles(**shapes: tuple[int, ...]) -> Arrays:
    return {
        name: (each / 16).astype("float32")
        for name, each in normal(np.random.default_rng(0), **shapes).items()
    }


def _in_torch(
    name: str, inputs: Callable[[], Arrays], run: Any, ours: Any, theirs: Any, target: float
) -> Race:
    contestants = [
        Contestant(OURS, partial(run, ours), ["torch"], role="ours"),
        Contestant("torch", partial(run, theirs), ["torch"]),
    ]
    return Race(name, inputs, contestants, {"target": target}, tolerance=2e-3)


def _under_jit(**arrays: np.ndarray) -> Call:
    jax, program = load_jax(), tc.compile(KERNEL_SUM.source)
    compiled, inputs = jax.jit(jax.grad(lambda own: program(own).sum())), jax.device_put(arrays)
    return lambda: [np.asarray(gradients[name]) for gradients in [compiled(inputs)] for name in arrays]


def _on_numpy(**arrays: np.ndarray) -> Call:
    return partial(tc.contract_grad, KERNEL_SUM.source, **arrays, wrt=tuple(arrays))


def cases(options: Namespace) -> Iterator[Race]:
    rows, length = scaled(2048, options.scale), scaled(256, options.scale)
    yield _in_torch(
        "four linear layers",
        partial(_singles, x=(rows, 256), **dict.fromkeys("ABCD", (256, 256))),
        _training,
        partial(_layers, tc.compile("y[n,o] := x[n,i]*W[o,i]")),
        partial(_layers, lambda x, W: x @ W.T),
        0.95,
    )
    yield _in_torch(
        "16×16 product",
        partial(_singles, A=(16, 16), B=(16, 16)),
        _training,
        partial(tc.contract, "C[i,k] := A[i,j]*B[j,k]"),
        _product,
        0.7,
    )
    shapes = {
        "x": (4, length, 256),
        "A": (256, 3, 4, 64),
        "M": (4, 64, 256),
        "U": (256, 1024),
        "D": (1024, 256),
    }
    for name, is_planned in (("new lengths", False), ("lengths met before", True)):
        run, inputs = partial(_at_new_lengths, is_planned), partial(_singles, **shapes)
        yield _in_torch(f"transformer block, {name}", inputs, run, tc.compile(BLOCK), _block, 1.2)
    contestants = [
        Contestant(OURS, _under_jit, ["jax"], role="ours"),
        Contestant("tensorcalc on NumPy arrays", _on_numpy),
    ]
    inputs = partial(KERNEL_SUM.inputs, "float64", options.scale)
    yield Race("kernel sum's gradient under jax.jit", inputs, contestants, {"target": 0.9})
