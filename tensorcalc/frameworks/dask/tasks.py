"""What the workers run. Nothing here changes a block, since other tasks may be reading it."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import islice
from typing import TypeAlias

import numpy as np

from tensorcalc import pipeline
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.frameworks.numpy import as_numpy
from tensorcalc.language import build
from tensorcalc.language.expressions import DType
from tensorcalc.language.statements import Routine
from tensorcalc.pipeline import Job, Options
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import UFUNCS
from tensorcalc.targets.cpu.target import CPU

Shape: TypeAlias = tuple[int, ...]
#: A start and a stop on each axis.
Region: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(frozen=True, slots=True)
class Work:
    """A job, and where the task's arguments lie in each of its inputs. Its last inputs are `offsets`."""

    job: bytes
    regions: tuple[tuple[Region, ...], ...]
    offsets: tuple[int, ...] = ()


def for_workers(options: Options) -> Options:
    return replace(options, optimize=None, c_order=False)


def packed_job(routine: Routine, budget: int, options: Options) -> bytes:
    """As bytes, a job is pickled once for all of its tasks, and is the key to a worker's plans."""
    return pickle.dumps((routine, budget, for_workers(options)))


@lru_cache(maxsize=1024)
def _unpacked_job(packed: bytes) -> Job:
    return Job(*pickle.loads(packed))


def run_all(work: Work, *blocks: Array) -> list[Array]:
    job, remaining = _unpacked_job(work.job), iter(blocks)
    arrays = [
        _assembled(tensor.lengths, tensor.dtype, regions, list(islice(remaining, len(regions))))
        for tensor, regions in zip(job.routine.inputs, work.regions, strict=False)
    ]
    arrays += [np.array(offset, np.int64) for offset in work.offsets]
    return [np.asarray(output) for output in pipeline.run(job, arrays, CPU)]


def run_one(work: Work, *blocks: Array) -> Array:
    return run_all(work, *blocks)[0]


def shape_of(region: Region) -> Shape:
    return tuple([stop - start for start, stop in region])


def _view(array: Array, region: Region) -> Array:
    return array[(*[slice(*each) for each in region], ...)]


def checked(block: Array, shape: Shape, dtype: DType) -> Array:
    """Dask takes an array's word for its chunks' shapes and dtype, and a kernel would read on regardless."""
    array = as_numpy("a chunk of a Dask array", block)
    if array.shape != shape:
        cause = f"a chunk of a Dask array has the shape {array.shape}, but the array declares {shape}"
        raise ShapeError(cause, advice="Give the right chunks where the array is made.")
    if array.dtype != dtype and not np.can_cast(array.dtype, dtype):
        cause = f"a chunk of a Dask array holds {array.dtype}, but the array declares {dtype}"
        raise InputError(cause, advice="Give the right dtype where the array is made.")
    return array.astype(dtype, copy=False)


def _assembled(shape: Shape, dtype: DType, regions: Sequence[Region], blocks: Sequence[Array]) -> Array:
    if len(blocks) == 1:
        return checked(blocks[0], shape, dtype)
    array = np.empty(shape, dtype)
    for region, block in zip(regions, blocks, strict=True):
        _view(array, region)[...] = checked(block, shape_of(region), dtype)
    return array


def cut(shape: Shape, dtype: DType, region: Region, block: Array) -> Array:
    """Part of a block. A small part is copied, so that it does not keep the rest in memory."""
    array = checked(block, shape, dtype)
    part = _view(array, region)
    return part.copy() if 2 * part.size <= array.size else part


def merge(combine: str, shape: Shape, dtype: DType, regions: Sequence[Region], *blocks: Array) -> Array:
    """The blocks, each at its region, combined by a reduction. What none covers holds the identity."""
    parts = [checked(block, shape_of(region), dtype) for block, region in zip(blocks, regions, strict=True)]
    # Only one block sets an entry, and the others leave it zero.
    combine = "sum" if combine == "set" else combine
    combiner = UFUNCS[combine]
    with np.errstate(all="ignore"):
        if len(parts) > 1 and parts[0].shape == parts[1].shape == shape:
            total, done = np.empty_like(parts[0]), 2
            combiner(parts[0], parts[1], out=total)
        else:
            total, done = np.full(shape, build.identity(combine, dtype).value, dtype), 0
        for part, region in zip(parts[done:], regions[done:], strict=True):
            view = _view(total, region)
            combiner(view, part, out=view)
    return total


def best(reduction: str, *candidates: Sequence[Array]) -> Sequence[Array]:
    """Of pairs of positions and their values, those that win `argmax` or `argmin`: the first, or a NaN."""

    def better(first: Sequence[Array], second: Sequence[Array]) -> Sequence[Array]:
        holds = first[1] >= second[1] if reduction == "argmax" else first[1] <= second[1]
        holds |= first[1] != first[1]
        return [np.where(holds, *pair) for pair in zip(first, second, strict=True)]

    return reduce(better, candidates)
