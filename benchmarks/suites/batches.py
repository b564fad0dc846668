"""Many products of small matrices, with results in C order."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from benchmarks.cases import Race
from benchmarks.contractions import contestants, operands
from benchmarks.harness import Method
from benchmarks.sizes import scaled

METHOD = Method(rounds=3, budget=1.5)

TARGET = 2.0


def _batch_last(library: ModuleType, A: Any, B: Any) -> Any:
    return library.moveaxis(library.moveaxis(A, 2, 0) @ B.mT, 0, 2)


def _batch_first(library: ModuleType, A: Any, B: Any) -> Any:
    return A @ B


def _term_by_term(library: ModuleType, A: Any, B: Any) -> Any:
    # For matrices this small, a compiler's fused loop beats a call of BLAS for each.
    return sum(A[:, :, j, None] * B[:, None, j] for j in range(A.shape[2]))


#: By name: the subscripts, the size of the batch, the other lengths, and the peers' ways besides einsum.
BATCHES = {
    "20x30x40": ("ijb,bkj->ikb", 500, {"i": 20, "j": 30, "k": 40}, [_batch_last]),
    "3x3x3": ("bij,bjk->bik", 100_000, {"i": 3, "j": 3, "k": 3}, [_batch_first, _term_by_term]),
}


def cases(options: Namespace) -> Iterator[Race]:
    for dtype in options.dtypes:
        for name, (subscripts, count, lengths, ways) in BATCHES.items():
            inputs = partial(operands, subscripts, {"b": scaled(count, options.scale), **lengths}, dtype)
            yield Race(f"{name}, {dtype}", inputs, contestants(subscripts, ways), {"target": TARGET})
