"""Takes in Dask arrays, and hands back lazy ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from tensorcalc.errors import InputError, ShapeError
from tensorcalc.frameworks.dask.blockwise import by_blocks
from tensorcalc.frameworks.dask.query_planning import as_configured, as_graph
from tensorcalc.frameworks.dask.slices import by_slices
from tensorcalc.frameworks.framework import Framework, refuse_numpy_target
from tensorcalc.frameworks.numpy import as_numpy
from tensorcalc.language.expressions import DType, Number
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array, Runner


@dataclass(frozen=True)
class Dask(Framework):
    """Other inputs stay NumPy arrays until the graph is built, so that scalars can still set ranges."""

    takes_formulas: ClassVar[bool] = False

    def __str__(self) -> str:
        return "a Dask array"

    def adopt(self, name: str, value: Any) -> Array:
        if not isinstance(value, da.Array):
            return as_numpy(name, value)
        if any(map(math.isnan, value.shape)):
            raise ShapeError(
                f"{name} has chunks of unknown size", advice=f"Call {name}.compute_chunk_sizes() first."
            )
        if value.dtype.kind not in "biufc":
            raise InputError(f"{name} must hold numbers, but it holds {value.dtype}")
        kind = type(meta_from_array(value))
        if kind not in (np.ndarray, np.memmap) and not issubclass(kind, np.generic):
            cause = f"the chunks of {name} are of the type {kind.__name__}, and not plain NumPy arrays"
            raise InputError(cause, advice=f"Convert them with {name}.map_blocks.")
        return value

    def dtype_of(self, name: str, array: Array) -> DType:
        dtype: DType = array.dtype
        return dtype if dtype.isnative else dtype.newbyteorder("=")

    def number(self, name: str, array: Array, dtype: DType) -> Number:
        if isinstance(array, da.Array):
            cause = f"{name} sets a range or a position, so it cannot be a lazy Dask array"
            raise InputError(cause, advice=f"Pass {name}.compute().")
        return super().number(name, array, dtype)

    def runner(self, job: Job, arrays: Sequence[Array]) -> Runner:
        return partial(_lazy_outputs, job)

    def is_writable(self, name: str, value: object) -> bool:
        return not isinstance(value, da.Array) and refuse_numpy_target(name, value)


def _lazy_outputs(job: Job, arrays: Sequence[Array]) -> list[Array]:
    # `from_array` makes a copy, so the caller may change a NumPy array before the result is computed.
    lazy = [as_graph(each if isinstance(each, da.Array) else da.from_array(each, -1)) for each in arrays]
    is_chunked = any([each.npartitions > 1 for each in lazy])
    return list(map(as_configured, by_blocks(job, lazy) if is_chunked else by_slices(job, lazy)))


def framework_for(array: da.Array) -> Framework:
    return Dask()
