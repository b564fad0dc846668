"""Writes tasks into a layer of a Dask graph: parts of chunks, trees, and the array that they make."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, product
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from dask.array.core import Array as GraphArray
from dask.highlevelgraph import HighLevelGraph

from tensorcalc.frameworks.dask import tasks
from tensorcalc.frameworks.dask.tasks import Region, Shape, shape_of
from tensorcalc.frameworks.dask.tokens import token
from tensorcalc.language.expressions import DType

Key: TypeAlias = tuple[Any, ...]
#: Where an axis is cut, with 0 and its length.
Cuts: TypeAlias = tuple[int, ...]

#: A node of a tree holds all of its operands at once, so it takes many only if they are small.
_SMALL_BYTES = 2**20
_MANY, _FEW = 16, 4


@dataclass(frozen=True, slots=True)
class Chunked:
    """A Dask array, with its chunks as positions."""

    array: Any
    cuts: tuple[Cuts, ...]

    @classmethod
    def of(cls, array: GraphArray) -> Chunked:
        return cls(array, tuple([(0, *accumulate(map(int, lengths))) for lengths in array.chunks]))

    @property
    def chunk_bytes(self) -> int:
        return int(self.array.dtype.itemsize) * math.prod(map(longest, self.cuts))


@dataclass(frozen=True, slots=True)
class Overlap:
    """What a window shares with the chunk at `place`."""

    place: tuple[int, ...]
    in_chunk: Region
    in_window: Region


def longest(cuts: Cuts) -> int:
    return max([stop - start for start, stop in pairwise(cuts)])


def whole(shape: Shape) -> Region:
    return tuple([(0, length) for length in shape])


def places(cuts: Sequence[Cuts]) -> Iterator[tuple[int, ...]]:
    return product(*[range(len(each) - 1) for each in cuts])


def region_at(cuts: Sequence[Cuts], place: Sequence[int]) -> Region:
    return tuple([(each[number], each[number + 1]) for each, number in zip(cuts, place, strict=True)])


def _stretches(cuts: Cuts, start: int, stop: int) -> Iterator[tuple[int, tuple[int, int], tuple[int, int]]]:
    """The chunks along one axis of a window. Past the end of the axis, it goes on from the start."""
    position = start
    while position < stop:
        wrapped = position % cuts[-1]
        number = bisect_right(cuts, wrapped) - 1
        length, first = min(cuts[number + 1] - wrapped, stop - position), wrapped - cuts[number]
        yield number, (first, first + length), (position - start, position - start + length)
        position += length


def overlaps(cuts: Sequence[Cuts], window: Region) -> list[Overlap]:
    axes = [_stretches(each, *span) for each, span in zip(cuts, window, strict=True)]
    return [Overlap(*(zip(*parts, strict=True) if parts else ((), (), ()))) for parts in product(*axes)]


class Layer:
    """Tasks being written. Dask groups them by their kind, for its scheduling and its dashboard."""

    def __init__(self, sources: Iterable[Chunked], *work: object) -> None:
        """`sources` and `work` must be all that the tasks depend on, since they decide the keys."""
        self._token = token([(each.array.name, each.array.dtype, each.cuts) for each in sources], *work)
        self.name = f"tensorcalc-{self._token}"
        self._tasks: dict[Key, Any] = {}
        self._parts: dict[tuple[Key, Region], Key] = {}
        self._sources: dict[str, GraphArray] = {}

    def add(self, kind: str, function: Callable[..., Any], *arguments: Any, reads: Iterable[Key] = ()) -> Key:
        """A task that calls `function` with `arguments`, and then the results of the tasks that it reads."""
        key = (f"tensorcalc-{kind}-{self._token}", len(self._tasks))
        # Dask's `clone` and `bind` find keys in a tuple, but not in a `Task`. `partial` hides what is no key.
        self._tasks[key] = (partial(function, *arguments), *reads)
        return key

    def part(self, key: Key, shape: Shape, dtype: DType, region: Region) -> Key:
        """A region of a block. It is a task of its own, so that no more than it travels between workers."""
        if shape_of(region) == shape:
            return key
        if (key, region) not in self._parts:
            self._parts[key, region] = self.add("part", tasks.cut, shape, dtype, region, reads=[key])
        return self._parts[key, region]

    def chunk(self, source: Chunked, place: Sequence[int]) -> Key:
        self._sources[source.array.name] = source.array
        return (source.array.name, *place)

    def window(self, source: Chunked, window: Region) -> tuple[list[Key], tuple[Region, ...]]:
        """The blocks that fill a window of an array, and where each lies in it."""
        found, dtype = overlaps(source.cuts, window), source.array.dtype.newbyteorder("=")
        keys = []
        for each in found:
            shape = shape_of(region_at(source.cuts, each.place))
            keys.append(self.part(self.chunk(source, each.place), shape, dtype, each.in_chunk))
        return keys, tuple([each.in_window for each in found])

    def merged(self, combine: str, shape: Shape, dtype: DType, parts: Sequence[tuple[Key, Region]]) -> Key:
        """A block that combines `parts`, by a tree: memory and rounding grow only with its depth."""
        if len(parts) == 1 and shape_of(parts[0][1]) == shape:
            return parts[0][0]

        def join(group: Sequence[tuple[Key, Region]]) -> tuple[Key, Region]:
            keys, regions = [key for key, _ in group], tuple([region for _, region in group])
            return self.add("merge", tasks.merge, combine, shape, dtype, regions, reads=keys), whole(shape)

        key: Key = tree(parts, join, math.prod(shape) * dtype.itemsize)[0]
        return key

    def finish(self, blocks: Sequence[Key], cuts: Sequence[Cuts], dtype: DType) -> Chunked:
        """The array whose chunks, in C order, are `blocks`."""
        read = {key for task in self._tasks.values() for key in task[1:]}
        renamed: dict[Key, Key] = {}
        for place, block in zip(places(cuts), blocks, strict=True):
            key = (self.name, *place)
            if block in self._tasks and block not in read:
                self._tasks[key], renamed[block] = self._tasks.pop(block), key
            else:
                self._tasks[key] = renamed.get(block, block)
        graph = HighLevelGraph.from_collections(self.name, self._tasks, list(self._sources.values()))
        chunks = tuple([tuple([stop - start for start, stop in pairwise(each)]) for each in cuts])
        meta = np.empty((0,) * len(cuts), dtype)
        return Chunked(GraphArray(graph, self.name, chunks, meta=meta), tuple(cuts))


def tree(leaves: Sequence[Any], join: Callable[[Sequence[Any]], Any], node_bytes: int) -> Any:
    """`join` applied to neighbours, level by level, until one is left."""
    width = _MANY if node_bytes <= _SMALL_BYTES else _FEW
    while len(leaves) > width:
        groups = [leaves[start : start + width] for start in range(0, len(leaves), width)]
        leaves = [join(group) if len(group) > 1 else group[0] for group in groups]
    return join(leaves)


def picked(lists: Chunked, number: int, axes: Sequence[int], shape: Shape, dtype: DType) -> Chunked:
    """One of the arrays whose blocks were computed together, as lists. Only its `axes` are cut."""
    layer = Layer([lists], number, shape, dtype)
    blocks = [
        layer.add("pick", itemgetter(number), reads=[layer.chunk(lists, place)])
        for place in places(lists.cuts)
    ]
    cuts = dict(zip(axes, lists.cuts, strict=True))
    return layer.finish(blocks, [cuts.get(*each) for each in enumerate(whole(shape))], dtype)
