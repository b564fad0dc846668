"""Chooses where the indices of a loop are cut into blocks, and its target into chunks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from tensorcalc.frameworks.dask.layers import Chunked, Cuts, longest
from tensorcalc.frameworks.dask.nests import Nest
from tensorcalc.frameworks.dask.windows import Reach
from tensorcalc.language.expressions import Index, Reduce, Tensor
from tensorcalc.language.statements import Scatter


def common_cuts(positions: Iterable[int], length: int) -> Cuts:
    return (0, *sorted({position for position in positions if 0 < position < length}), length)


def index_cuts(
    nest: Nest, arrays: Mapping[Tensor, Chunked], model: Chunked | None, most_bytes: int
) -> dict[Index, Cuts]:
    """The cuts of each index that has any. `model` is an array whose chunks suit the target."""
    read = [
        pair for load in nest.reads for pair in zip(nest.axes[load], arrays[load.tensor].cuts, strict=True)
    ]
    written = list(zip(nest.axes[nest.written], model.cuts, strict=True)) if model else []
    if isinstance(nest.statement.body, Reduce):
        written = []  # cutting a product's result further only makes it slower
    cuts = {index: _cuts_of(index, read, written) for index in nest.indices if index not in nest.uncut}
    most_bytes = max([most_bytes, *[arrays[load.tensor].chunk_bytes for load in nest.reads]])
    _shrink(cuts, nest.axes[nest.written], most_bytes // nest.written.dtype.itemsize)
    return {index: own for index, own in cuts.items() if len(own) > 2}


def _cuts_of(index: Index, read: Sequence[tuple[Reach, Cuts]], written: Sequence[tuple[Reach, Cuts]]) -> Cuts:
    """Those of all the axes that it reads as they are. Shifts follow one axis: more would make slivers."""
    cuts = common_cuts([cut for axis, own in read if axis.subscript is index for cut in own], index.length)
    if len(cuts) > 2:
        return cuts
    for axis, own in [*read, *written]:
        if axis.scales and axis.reach(index, index.length) >= longest(own):
            return _crossings(index, axis.scales[index], axis.offset, own)
    return cuts


def _crossings(index: Index, scale: int, offset: int, cuts: Cuts) -> Cuts:
    """Where `offset + scale*index` enters another chunk."""
    firsts = [-((offset - cut) // scale) if scale > 0 else (cut - offset) // scale + 1 for cut in cuts[1:-1]]
    return common_cuts(firsts, index.length)


def _shrink(cuts: dict[Index, Cuts], axes: Sequence[Reach], most_entries: int) -> None:
    """Halve blocks until what one of them writes is small enough: an outer product's could be huge."""
    while True:
        lengths = {index: longest(own) for index, own in cuts.items()}
        reaches = [{index: axis.reach(index, n) for index, n in lengths.items()} for axis in axes]
        widths = [
            min(axis.length, 1 + sum(own.values())) if axis.scales and axis.scales.keys() & cuts else 1
            for axis, own in zip(axes, reaches, strict=True)
        ]
        if math.prod(widths) <= max(most_entries, 1) or not all(lengths.values()):
            return
        widest = reaches[widths.index(max(widths))]
        index = max(widest, key=widest.__getitem__)
        middles = [(a + b) // 2 for a, b in pairwise(cuts[index]) if 2 * (b - a) > lengths[index]]
        cuts[index] = common_cuts([*cuts[index], *middles], index.length)


def target_cuts(nest: Nest, cuts: Mapping[Index, Cuts], model: Chunked | None) -> tuple[Cuts, ...]:
    if model and isinstance(nest.statement, Scatter):
        return model.cuts
    return tuple([_following(axis, cuts) for axis in nest.axes[nest.written]])


def _following(axis: Reach, cuts: Mapping[Index, Cuts]) -> Cuts:
    """Chunks that follow the blocks of the index that moves furthest along the axis."""
    scales = {index: scale for index, scale in (axis.scales or {}).items() if index in cuts}
    if not scales:
        return (0, axis.length)
    index = max(scales, key=lambda each: axis.reach(each, each.length))
    scale = scales[index]
    return common_cuts([axis.offset + scale * cut + (scale < 0) for cut in cuts[index][1:-1]], axis.length)
