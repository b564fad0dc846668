"""What a group of statements costs one core, in cycles: as a whole, and in tiles of each length."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tensorcalc.language.expressions import Call, Load, Reduce, Tensor
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Routine, Statement
from tensorcalc.planning.costs import points
from tensorcalc.planning.fusion import own_cost
from tensorcalc.planning.machine import own_cache_bytes
from tensorcalc.planning.patterns import as_own_product
from tensorcalc.planning.plan import Strides
from tensorcalc.planning.reaches import is_mask
from tensorcalc.planning.tiles.grouping import TiledGroup

#: For a byte in a core's own cache, for one beyond it, and more for one on a page that is new.
_NEAR, _FAR, _NEW = 1 / 24, 1 / 6, 1 / 5
#: The C library keeps so much freed memory from one call to the next.
_KEPT_BYTES = 2**25
#: For starting a loop, and a product.
_PER_LOOP, _PER_PRODUCT = 400, 3000
#: A piece that lies in runs of this length takes twice as long to read as a whole array.
_SHORT_RUN = 512
#: Tiles of more than a few rows stay below this, so that memory grows only with the length of a row.
_LARGEST_PIECE, _FEW_ROWS = 2**20, 64


class TileLength(NamedTuple):
    cycles: float
    chunk: int


def rough_bytes(tensor: Tensor) -> int:
    return max(1, typical(size(tensor))) * tensor.dtype.itemsize


def _arithmetic(statements: Sequence[Statement]) -> float:
    """Statements that compute the same terms share a pass, so each term counts once."""
    products = [each for each in statements if as_own_product(each)]
    others = [each for each in statements if not as_own_product(each)]
    total = sum([typical(points(each)) * each.target.dtype.itemsize / 4 for each in products]) / 32
    for node in {node: None for each in others for node in each.nodes}:
        if isinstance(node, Call | Reduce):
            cost = own_cost(node) if isinstance(node, Call) else 1
            count = typical(volume((*node.free, *(node.indices if isinstance(node, Reduce) else ()))))
            total += cost * count * max(4, node.dtype.itemsize) / 80
    return total


def _touched(statement: Statement) -> dict[Tensor, float]:
    """The bytes that it moves of each tensor. What is written is fetched first."""
    loads = [*statement.loads, *[Load(each) for each in statement.reads if not statement.loads]]
    touched: dict[Tensor, float] = {}
    for load in loads:
        entries = min(typical(volume(load.free)), typical(size(load.tensor)))
        touched[load.tensor] = max(touched.get(load.tensor, 0), entries * load.dtype.itemsize)
    touched[statement.target] = 1.5 * rough_bytes(statement.target)
    # A product computes while it waits.
    return {tensor: count / 2 for tensor, count in touched.items()} if as_own_product(statement) else touched


def _rate(held: float) -> float:
    """For a byte, among so many that are in use. They spill into the shared cache, and then beyond it."""
    return _NEAR + (_FAR - _NEAR) * min(1, math.log2(max(1, 1.5 * held / own_cache_bytes())) / 3.5)


def as_a_whole(routine: Routine) -> float:
    moved = [
        each * _rate(3 * each) for statement in routine.statements for each in _touched(statement).values()
    ]
    held = [rough_bytes(each.target) for each in routine.statements if each.target not in routine.outputs]
    return _arithmetic(routine.statements) + sum(moved) + _NEW * sum(held) * (sum(held) >= _KEPT_BYTES)


def in_tiles(
    routine: Routine, group: TiledGroup, strides: Mapping[Tensor, Strides], threads: int = 1
) -> TileLength:
    """The best length of a tile. `routine` is the group's, as it will be fused."""
    axes, length = _cut_axes(routine, group), max(2, typical(group.length))
    moved = [pair for statement in routine.statements for pair in _touched(statement).items()]
    cut, whole = (
        sum([count for tensor, count in moved if (tensor in axes) == side]) for side in (True, False)
    )
    whole += 3 * sum([rough_bytes(port.tensor) for port in group.writes if port.combine])
    tensors = sorted({tensor: None for tensor, _ in moved}, key=rough_bytes, reverse=True)
    pieces = [rough_bytes(each) / length for each in tensors if each in axes][:4] or [0]
    shared = sum([rough_bytes(each) for each in tensors if each not in axes][:2])
    starts = sum([_PER_PRODUCT if as_own_product(each) else _PER_LOOP for each in routine.statements])
    has_products, arithmetic = any(map(as_own_product, routine.statements)), _arithmetic(routine.statements)
    # Under a mask, a tile's products leave out what none of its rows needs.
    spared = any([is_mask(node) for each in routine.statements for node in each.nodes]) / 2
    ends = [each for each in (*routine.inputs, *routine.outputs) if each in axes]
    # Unless it is one stretch of the result, a piece is made apart and then copied.
    copied = sum([rough_bytes(t) for t in routine.outputs if math.prod(t.lengths[: axes.get(t, 0)]) != 1])

    def choices() -> Iterator[TileLength]:
        for chunk in [2**power for power in range(length.bit_length() - 1)]:
            if chunk > _FEW_ROWS and chunk * pieces[0] > max(_LARGEST_PIECE, own_cache_bytes()):
                return
            # A piece that is still too large is cut again, along another axis.
            is_cut_again = chunk == 1 and sum([each != 1 for each in tensors[0].lengths]) > 2
            rate = _rate(
                min(chunk * sum(pieces), own_cache_bytes()) if is_cut_again else chunk * sum(pieces) + shared
            )
            crossing = sum(
                [rough_bytes(t) * (_FAR * _slowness(t, axes[t], chunk, strides) - rate) for t in ends]
            )
            crossing += _FAR * copied
            # A product with few rows leaves registers idle, and packs its other operand for little use.
            idle = (
                arithmetic * (48 / tensors[0].dtype.itemsize / chunk - spared * (1 - chunk / length))
                if has_products and not is_cut_again
                else 0
            )
            again = length / chunk * (whole * max(rate, _rate(shared)) + starts)
            # At the end, the cores wait for half a tile on average.
            waiting = min(0.5, (threads - 1) * chunk / length) * (length >= _FEW_ROWS)
            yield TileLength((arithmetic + idle + cut * rate + crossing + again) * (1 + waiting), chunk)

    return min(choices())


def _cut_axes(routine: Routine, group: TiledGroup) -> dict[Tensor, int]:
    """Fusing stores costly terms in new tensors, and a tile has only a piece of those too."""
    axes, cut = group.axes, set(group.inside.values())
    old = {each.target for each in group.inside}
    for statement in [each for each in routine.statements if each.target not in old]:
        if places := [axis for axis, index in enumerate(statement.indices) if index in cut]:
            axes[statement.target] = places[0]
    return axes


def _slowness(tensor: Tensor, axis: int, chunk: int, strides: Mapping[Tensor, Strides]) -> float:
    """Of a tensor whose layout is not yet chosen, the axes will most likely lie as they are written."""
    lengths = [typical(each) for each in tensor.lengths]
    step = abs(typical(strides[tensor][axis])) if tensor in strides else math.prod(lengths[axis + 1 :])
    is_outermost = step * lengths[axis] >= math.prod(lengths)
    return 1 if is_outermost else 1 + _SHORT_RUN / max(1, chunk * step * tensor.dtype.itemsize)
