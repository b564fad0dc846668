"""Products of large symmetric matrices, which NumPy drives since each step takes far longer than that."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from tensorcalc.language.expressions import DType
from tensorcalc.planning.routes import LEAST_HALVED_SIDE
from tensorcalc.planning.target import Array

_CONFLICTING_ROW_BYTES = 2048
_MOST_ROWS_IN_BANDS = 512


def needs_bands(rows: int, dtype: DType, is_hosted: bool) -> bool:
    """For a matrix times its transpose, NumPy computes one triangle and mirrors it column by column.

    Where a column's entries compete for the same sets of the cache, that costs all that was saved.
    A host library would compute both triangles.
    """
    is_conflicting = rows <= _MOST_ROWS_IN_BANDS and not rows * dtype.itemsize % _CONFLICTING_ROW_BYTES
    return rows >= LEAST_HALVED_SIDE and (is_hosted or is_conflicting)


def in_bands(matmul: Callable[..., object], row_axes: int, left: Array, right: Array, out: Array) -> None:
    rows = math.prod(out.shape[:row_axes])
    left, right, out = left.reshape(rows, -1), right.reshape(-1, rows), out.reshape(rows, rows)
    for start, stop in pairwise([rows * band // 4 for band in range(5)]):
        matmul(left[start:stop], right[:, :stop], out[start:stop, :stop])
        out[:start, start:stop] = out[start:stop, :start].T


def by_half_the_rows(
    matmul: Callable[..., object],
    row_swap: tuple[int, ...],
    column_swap: tuple[int, ...],
    left: Array,
    right: Array,
    out: Array,
) -> None:
    """A product in which each row is another one, with the axes of its columns exchanged."""
    computed, mirrored = _halves(out.shape[: len(row_swap)], row_swap)
    whole = out.reshape(-1, *out.shape[len(row_swap) :])
    left = left.reshape(len(whole), -1)
    picked = left[computed] if left.strides[0] > left.strides[1] else left.T.take(computed, axis=1).T
    half = np.empty((len(computed), *whole.shape[1:]), out.dtype)
    matmul(picked, right.reshape(left.shape[1], -1), half.reshape(len(half), -1))
    del picked
    whole[mirrored] = half.transpose(0, *[axis + 1 for axis in column_swap])
    whole[computed] = half


@lru_cache(maxsize=64)
def _halves(lengths: tuple[int, ...], swap: tuple[int, ...]) -> tuple[Array, Array]:
    """The rows to compute, and the row that mirrors each."""
    rows = np.arange(math.prod(lengths))
    partners = rows.reshape(lengths).transpose(swap).ravel()
    return rows[partners <= rows], partners[partners <= rows]
