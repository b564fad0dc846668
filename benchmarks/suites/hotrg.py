"""ln Z and the energy of the Ising model, by 40 steps of HOTRG at D = 16, against the same in PyTorch."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import Any

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Figure, Probe, Race
from benchmarks.harness import Method
from benchmarks.peers import load_torch
from benchmarks.processes import in_fresh_process
from benchmarks.sizes import scaled

METHOD = Method(rounds=5, budget=30)

BETA = 0.4
TARGET = 1.2


def with_tensorcalc(D: int) -> Call:
    from examples.hotrg import LOG_PARTITION, STEPS

    return partial(tc.value_and_grad, LOG_PARTITION, beta=BETA, D=D, steps=STEPS, wrt="beta")


def _isometry_function() -> Any:
    """The leading eigenvectors. Only gaps to dropped values are inverted: PyTorch's own rule gives NaN."""
    torch = load_torch()

    class Isometry(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, matrix: Any, count: int) -> Any:
            values, vectors = torch.linalg.eigh(matrix)
            context.save_for_backward(values, vectors)
            return vectors[:, -count:].contiguous()

        @staticmethod
        def backward(context: Any, cotangent: Any) -> tuple[Any, None]:
            (values, vectors), count = context.saved_tensors, cotangent.shape[1]
            gaps, dropped = values[-count:] - values[:-count, None], vectors[:, :-count]
            by_gaps = torch.where(gaps > 1e-12 * values[-1], 1 / gaps, 0)
            half = dropped @ (by_gaps * (dropped.T @ cotangent)) @ vectors[:, -count:].T
            return (half + half.T) / 2, None

    return Isometry.apply


def with_torch(D: int) -> Call:
    from examples.hotrg import STEPS

    torch, isometry = load_torch(), _isometry_function()

    def call() -> tuple[Any, Any]:
        beta = torch.tensor(BETA, dtype=torch.float64, requires_grad=True)
        W = torch.tensor([[1, 1], [1, -1]]) * torch.stack([beta.cosh(), beta.sinh()]).sqrt()
        T, total = torch.einsum("sx,sa,sy,sb->xayb", W, W, W, W), 0
        for step in range(1, STEPS + 1):
            side = T.shape[1]
            M = torch.einsum("xazb,xcwb,wCyB,zAyB->aAcC", T, T, T, T).reshape(side**2, side**2)
            U = isometry(M, min(D, side**2)).reshape(side, side, -1)
            T = torch.einsum("aAl,xazb,zAyB,bBr->lxry", U, T, T, U)
            norm = torch.linalg.vector_norm(T)
            T, total = T / norm, total + norm.log() / 2**step
        total = total + torch.einsum("xaxa", T).log() / 2**STEPS
        return total, torch.autograd.grad(total, beta)[0]

    return call


def first_call(name: str, D: int) -> float:
    call = {OURS: with_tensorcalc, "torch": with_torch}[name](D)
    start = perf_counter()
    call()
    return perf_counter() - start


def cases(options: Namespace) -> Iterator[Race | Probe]:
    D = scaled(16, options.scale)
    contestants = [
        Contestant(OURS, with_tensorcalc, role="ours"),
        Contestant("torch", with_torch, needs=["torch"]),
    ]
    yield Race(f"ln Z and energy, D={D}", partial(dict, D=D), contestants, {"target": TARGET}, tolerance=1e-8)
    yield Probe(
        "first call",
        lambda: [
            Figure(f"first call, {each.name}", in_fresh_process(first_call, each.name, D), "s")
            for each in contestants
        ],
    )
