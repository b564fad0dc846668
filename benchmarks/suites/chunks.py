"""Contractions of Dask arrays on threads, against dask.array.einsum. Building the graph is timed too."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Race
from benchmarks.contractions import index_lists
from benchmarks.harness import Method, fastest
from benchmarks.sizes import scaled

METHOD = Method(rounds=3, budget=4)

TARGET = 1.0

#: By name: the subscripts, and for each index its length and its number of chunks.
CONTRACTIONS = {
    "matrix product": ("ij,jk->ik", dict.fromkeys("ijk", (1500, 3))),
    "many small chunks": ("ij,jk->ik", dict.fromkeys("ijk", (480, 8))),
    "tall product": ("ni,nj->ij", {"n": (100_000, 20), "i": (100, 1), "j": (100, 1)}),
    "matrix times vector": ("ij,j->i", {"i": (6000, 6), "j": (4000, 4)}),
    "batch": ("bij,bjk->bik", {"b": (20_000, 10), **dict.fromkeys("ijk", (16, 1))}),
    "four indices": ("aibj,jcid->abcd", dict.fromkeys("abcdij", (32, 2))),
    "chain of three": ("ij,jk,kl->il", dict.fromkeys("ijkl", (900, 3))),
}
#: Without `optimize`, Dask's blocks are plain loops: at times the faster way, but hopeless beyond this size.
_MOST_PLAIN_POINTS = 5e8


def _inputs(subscripts: str, sizes: Mapping[str, tuple[int, int]], dtype: str) -> dict[str, Any]:
    random, operands = np.random.default_rng(0), []
    for indices in index_lists(subscripts)[:-1]:
        values = random.standard_normal([sizes[index][0] for index in indices]).astype(dtype)
        operands.append((values, [-(-sizes[index][0] // sizes[index][1]) for index in indices]))
    points = np.prod([float(length) for length, _ in sizes.values()])
    return {"subscripts": subscripts, "operands": operands, "points": points}


def _in_memory(operands: list[tuple[np.ndarray, list[int]]]) -> list[Any]:
    import dask.array as da

    return [
        da.from_array(values, chunks).map_blocks(np.ascontiguousarray).persist()
        for values, chunks in operands
    ]


def with_tensorcalc(subscripts: str, operands: list[Any], points: float) -> Call:
    arrays = _in_memory(operands)
    return lambda: tc.einsum(subscripts, *arrays).compute()


def with_dask(subscripts: str, operands: list[Any], points: float) -> Call:
    import dask.array as da

    def call(optimize: bool) -> Any:
        return da.einsum(subscripts, *arrays, optimize=optimize).compute()

    arrays = _in_memory(operands)
    return fastest([partial(call, True), *[partial(call, False)] * int(points <= _MOST_PLAIN_POINTS)])


def cases(options: Namespace) -> Iterator[Race]:
    contestants = [
        Contestant(OURS, with_tensorcalc, needs=["dask"], role="ours"),
        Contestant("dask.array.einsum", with_dask, needs=["dask"]),
    ]
    for dtype in options.dtypes:
        for name, (subscripts, sizes) in CONTRACTIONS.items():
            own = {index: (scaled(length, options.scale), count) for index, (length, count) in sizes.items()}
            yield Race(
                f"{name}, {dtype}", partial(_inputs, subscripts, own, dtype), contestants, {"target": TARGET}
            )
