"""Turns each statement of a job into a Dask array, with a task for each block of its loop."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import dask
from dask.utils import parse_bytes

from tensorcalc.errors import LimitError
from tensorcalc.frameworks.dask import tasks
from tensorcalc.frameworks.dask.layers import (
    Chunked,
    Cuts,
    Key,
    Layer,
    longest,
    overlaps,
    picked,
    places,
    region_at,
    tree,
    whole,
)
from tensorcalc.frameworks.dask.nests import SEARCHES, Nest, block_routine, nest_of
from tensorcalc.frameworks.dask.partitions import common_cuts, index_cuts, target_cuts
from tensorcalc.frameworks.dask.preparing import prepared
from tensorcalc.frameworks.dask.tasks import Region, Work, for_workers, packed_job, shape_of
from tensorcalc.frameworks.dask.windows import Spans, Window, entries, region_of, window
from tensorcalc.language import build
from tensorcalc.language.expressions import Index, Load, Tensor
from tensorcalc.language.shapes import volume
from tensorcalc.language.statements import (
    Define,
    Factor,
    Lengthwise,
    Routine,
    Scatter,
    Statement,
    factors_by_call,
)
from tensorcalc.pipeline import Job, Options
from tensorcalc.planning.fusion import storage_budget
from tensorcalc.planning.target import Array


@dataclass(frozen=True, slots=True)
class _Scene:
    arrays: Mapping[Tensor, Chunked]
    inputs: tuple[Tensor, ...]
    options: Options
    #: The largest block that is made by joining chunks, or by an outer product.
    most_bytes: int

    def packed(self, routine: Routine) -> bytes:
        return packed_job(routine, storage_budget(routine), self.options)

    def layer(self, statement: Statement, *choices: object) -> Layer:
        sources = [self.arrays[tensor] for tensor in statement.reads]
        return Layer(sources, statement, for_workers(self.options), *choices)


def by_blocks(job: Job, inputs: Sequence[Array]) -> list[Array]:
    routine = prepared(job)
    arrays = {tensor: Chunked.of(array) for tensor, array in zip(routine.inputs, inputs, strict=True)}
    scene = _Scene(arrays, routine.inputs, job.options, parse_bytes(dask.config.get("array.chunk-size")))
    calls = factors_by_call(routine.statements)
    for statement in routine.statements:
        if isinstance(statement, Define | Scatter):
            arrays[statement.target] = _loop(nest_of(statement), scene)
        elif isinstance(statement, Factor) and statement.target not in arrays:
            arrays.update(_factors(calls[statement.call], scene))
    return [arrays[output].array for output in routine.outputs]


def _model(statement: Define | Scatter, scene: _Scene) -> Chunked | None:
    """An array whose chunks suit the target: an update keeps its base's, and a gradient gets its input's."""
    if isinstance(statement, Scatter) and statement.base:
        return scene.arrays[statement.base]
    alike = [scene.arrays[tensor] for tensor in scene.inputs if tensor.shape == statement.target.shape]
    return next((each for each in alike if each.array.npartitions > 1), None)


def _loop(nest: Nest, scene: _Scene) -> Chunked:
    statement, dtype = nest.statement, nest.written.dtype
    model = _model(statement, scene)
    cuts = index_cuts(nest, scene.arrays, model, scene.most_bytes) if volume(nest.indices) else {}
    chunks = target_cuts(nest, cuts, model)
    layer = scene.layer(statement, cuts, chunks)
    is_search = nest.combine in SEARCHES and nest.indices[-1] in cuts
    parts: defaultdict[tuple[int, ...], list[tuple[Key, Region]]] = defaultdict(list)
    jobs: dict[object, tuple[bytes, list[Index]]] = {}
    for place in places(list(cuts.values())) if volume(nest.indices) else ():
        spans = dict(zip(cuts, region_at(list(cuts.values()), place), strict=True))
        windows = {load: tuple([window(axis, spans) for axis in axes]) for load, axes in nest.axes.items()}
        for load, own in windows.items():
            own_cuts = chunks if load is nest.written else scene.arrays[load.tensor].cuts
            _refuse_large_join(nest, load, own, own_cuts, scene.most_bytes)
        work, reads = _block(nest, spans, windows, scene, layer, jobs)
        key = layer.add("block", tasks.run_all if is_search else tasks.run_one, work, reads=reads)
        region = region_of(windows[nest.written])
        for each in overlaps(chunks, region):
            parts[each.place].append(
                (layer.part(key, shape_of(region), dtype, each.in_window), each.in_chunk)
            )
    blocks = []
    for place in places(chunks):
        shape = shape_of(region_at(chunks, place))
        if is_search:
            blocks.append(_winners(layer, nest.combine, [key for key, _ in parts[place]], math.prod(shape)))
            continue
        base = statement.base if isinstance(statement, Scatter) else None
        start = [(layer.chunk(scene.arrays[base], place), whole(shape))] if base else []
        combine = "set" if nest.combine in SEARCHES else nest.combine
        blocks.append(layer.merged(combine, shape, dtype, [*start, *parts[place]]))
    return layer.finish(blocks, chunks, dtype)


def _block(
    nest: Nest,
    spans: Spans,
    windows: Mapping[Load, tuple[Window, ...]],
    scene: _Scene,
    layer: Layer,
    jobs: dict[object, tuple[bytes, list[Index]]],
) -> tuple[Work, list[Key]]:
    """The work of one block, and the tasks that it reads. `jobs` remembers the kinds of block so far."""
    firsts: dict[tuple[Tensor, Region], Load] = {}
    owners = {load: firsts.setdefault((load.tensor, region_of(windows[load])), load) for load in nest.reads}
    kind = (
        shape_of(tuple(spans.values())),
        *[each[1:] for own in windows.values() for each in own],
        *owners.values(),
    )
    if kind not in jobs:
        routine, counted = block_routine(nest, spans, windows, owners)
        jobs[kind] = scene.packed(routine), counted
    packed, counted = jobs[kind]
    operands = [layer.window(scene.arrays[tensor], region) for tensor, region in firsts]
    offsets = tuple([spans[index][0] for index in counted])
    work = Work(packed, tuple([regions for _, regions in operands]), offsets)
    return work, [key for keys, _ in operands for key in keys]


def _winners(layer: Layer, reduction: str, candidates: Sequence[Key], count: int) -> Key:
    best = tree(candidates, lambda group: layer.add("merge", tasks.best, reduction, reads=group), 16 * count)
    return layer.add("pick", itemgetter(0), reads=[best])


def _refuse_large_join(
    nest: Nest, access: Load, windows: tuple[Window, ...], cuts: Sequence[Cuts], most_bytes: int
) -> None:
    """Some constructs need all of an axis. Its chunks are joined only while the block stays small."""
    size = entries(windows) * access.dtype.itemsize
    if size <= most_bytes:
        return
    for number, (axis, own) in enumerate(zip(nest.axes[access], cuts, strict=True)):
        if axis.scales is None:
            reasons = ["a scatter by an index array" if access is nest.written else "a gather"]
        else:
            reasons = [
                why for index, why in nest.uncut.items() if axis.reach(index, index.length) >= longest(own)
            ]
        if reasons and longest(own) < axis.length:
            raise _too_large(reasons[0], access.tensor, number, size)


def _too_large(construct: str, tensor: Tensor, axis: int, size: int) -> LimitError:
    cause = (
        f"{construct} needs all of axis {axis} of {tensor.name} at once, but that axis, of length "
        f"{tensor.lengths[axis]}, is in several Dask chunks, which joined would make a block of {size} bytes"
    )
    advice = (
        f"Rechunk that axis into one chunk, as by .rechunk({{{axis}: -1}}), in each input that it comes "
        "from; or raise Dask's setting array.chunk-size."
    )
    return LimitError(cause, advice=advice)


def _factors(statements: Sequence[Factor], scene: _Scene) -> dict[Tensor, Chunked]:
    """Each task takes whole matrices or whole rows, so only the batch is cut."""
    first, layer = statements[0], scene.layer(statements[0], statements)
    operands, rank = first.reads, len(first.operands[0].shape)
    uncut = [rank + first.axis] if isinstance(first, Lengthwise) else [rank - 2, rank - 1]
    batch = {
        axis: common_cuts([cut for tensor in operands for cut in scene.arrays[tensor].cuts[axis]], length)
        for axis, length in enumerate(operands[0].lengths)
        if axis not in uncut
    }
    for tensor in operands:
        size = math.prod(
            [*map(longest, batch.values()), *[tensor.lengths[n] for n in uncut], tensor.dtype.itemsize]
        )
        for axis in uncut:
            if size > scene.most_bytes and longest(scene.arrays[tensor].cuts[axis]) < tensor.lengths[axis]:
                raise _too_large(first.function, tensor, axis, size)
    results, cuts = [], list(batch.values())
    for place in places(cuts):
        spans = dict(zip(batch, region_at(cuts, place), strict=True))
        windows = [
            layer.window(
                scene.arrays[each],
                tuple([spans.get(n, (0, length)) for n, length in enumerate(each.lengths)]),
            )
            for each in operands
        ]
        work = Work(scene.packed(_factor_routine(statements, spans)), tuple([own for _, own in windows]))
        results.append(
            layer.add("block", tasks.run_all, work, reads=[k for keys, _ in windows for k in keys])
        )
    together = layer.finish(results, cuts, operands[0].dtype)
    return {
        each.target: picked(together, number, list(batch), each.target.lengths, each.target.dtype)
        for number, each in enumerate(statements)
    }


def _factor_routine(statements: Sequence[Factor], spans: Mapping[int, tuple[int, int]]) -> Routine:
    def cut(tensor: Tensor) -> Tensor:
        lengths = {axis: build.integer(stop - start) for axis, (start, stop) in spans.items()}
        return Tensor(
            tensor.name, tuple([lengths.get(*each) for each in enumerate(tensor.shape)]), tensor.dtype
        )

    own = [
        replace(each, target=cut(each.target), operands=tuple(map(cut, each.operands))) for each in statements
    ]
    return Routine(own[0].reads, tuple(own), tuple([each.target for each in own]))
