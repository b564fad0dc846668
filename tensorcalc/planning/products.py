"""Arranges a product for our own kernel: which operand is packed, how the result lies, and the tasks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tensorcalc.language.expressions import Index, Load, Tensor
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.sizes import same, typical
from tensorcalc.language.statements import Define, Scatter
from tensorcalc.planning import rates
from tensorcalc.planning.machine import cores, own_cache_bytes
from tensorcalc.planning.patterns import Pair, tells_apart
from tensorcalc.planning.plan import (
    Order,
    OwnProduct,
    Parts,
    Strides,
    dense_strides,
    index_strides,
    outermost_first,
)
from tensorcalc.planning.target import Placing

TILE_ROWS = 6
#: Estimates are for registers of this many bytes, and tiles of four of them.
_REGISTER = 64
_FEW_STEPS = 4
#: In cycles for each entry: to move it with its neighbours, in a square that is transposed, and by itself.
_IN_A_RUN, _IN_A_SQUARE, _ALONE = 0.15, 0.4, 2.0
#: In single precision, the sums of so many terms are joined in double.
_LONGEST_SINGLE_SUM = 2**15
#: Beyond one task for each core, more are worth this share of the work, since cores are held up unevenly.
#: It is low, since a pass over an operand beyond the cache costs several times what is estimated.
_FOR_BALANCE = 0.003
_MOST_TABLE_BYTES = 2**18


@dataclass(frozen=True, slots=True)
class _Arrangement:
    step: OwnProduct
    #: Of the target.
    strides: Strides
    #: In cycles: the arithmetic, and one pass over each array.
    costs: tuple[float, float, float, float]


def panel_bytes() -> int:
    """With fewer, the other operand would be read again too often. They then stay in the shared cache."""
    return max(3 * 2**18, own_cache_bytes() * 2 // 5)


def most_room(is_shared: bool) -> int:
    """The bytes that the threads take for their panels and their tables of offsets."""
    return (panel_bytes() + _MOST_TABLE_BYTES) * (cores() if is_shared else 1)


def arranged(
    statement: Define | Scatter, pair: Pair, strides: Mapping[Tensor, Strides], pull: float, placing: Placing
) -> tuple[OwnProduct, Strides]:
    """The step, and the target's strides. `pull` is the cost, for each entry, of any but C order."""
    target, rank = statement.target, len(statement.subscripts)

    def cost(each: _Arrangement) -> float:
        is_as_written = all(map(same, each.strides, dense_strides(target.lengths)))
        return sum(each.costs) + (0 if is_as_written else pull * typical(size(target)))

    choices: list[_Arrangement] = []
    read = {load.tensor: strides[load.tensor] for load in pair.loads}
    for turned in (pair, Pair(pair.right, pair.left, pair.batch, pair.columns, pair.inner, pair.rows, False)):
        moves = index_strides(turned.loads[1], strides)
        own = [n for n, each in enumerate(statement.subscripts) if each in turned.columns]
        # The columns go innermost: as they are written, or as the packed operand has them.
        by_operand = sorted(own, key=lambda n: -abs(moves[statement.subscripts[n].free[0]]))
        others = [n for n in range(rank) if n not in own]
        for axes in dict.fromkeys([tuple(range(rank)), (*others, *own), (*others, *by_operand)]):
            trial = {**read, target: dense_strides(target.lengths, axes)}
            choices += _in_layout(statement, turned, trial, placing.target.register_bytes)
    best = min(choices, key=cost)
    return replace(best.step, parts=_parts(best, not placing.is_tile)), best.strides


def _in_layout(
    statement: Define | Scatter, pair: Pair, strides: Mapping[Tensor, Strides], register: int
) -> Iterator[_Arrangement]:
    place, entry = Load(statement.target, statement.subscripts), statement.target.dtype.itemsize
    out, left, right = (index_strides(each, strides) for each in (place, *pair.loads))
    columns, batch, lanes = outermost_first(pair.columns, out), pair.batch, _REGISTER // entry
    rows = outermost_first(pair.rows, left)
    if not all([tells_apart(place, index) for index in rows]):
        # Rows that overlap have to stay with one thread, so the others become a batch.
        batch += tuple([index for index in rows if tells_apart(place, index)])
        rows = tuple([index for index in rows if index not in batch])
    count, height, depth, width = (typical(volume(each)) for each in (batch, rows, pair.inner, columns))
    # A tile has whole rows and registers, and a narrow one waits for its loads.
    own_lanes = register // entry
    padded = _filled(height, volume(rows), TILE_ROWS) * max(
        _filled(width, volume(columns), own_lanes), 1.5 * own_lanes
    )
    arithmetic = count * padded * depth / (2 * lanes)
    storing = _per_entry(_share_in_runs(columns, out, lanes), 0) * (1 + depth / 384)
    for terms in dict.fromkeys([outermost_first(pair.inner, each) for each in (left, right)]):
        packing = _per_entry(_share_in_runs(columns, right, lanes), _share_in_runs(terms, right, lanes))
        is_far = abs(left[terms[-1]]) * entry > 2 * rates.CACHE_LINE
        reading = _IN_A_RUN if not is_far else _IN_A_SQUARE if abs(left[rows[-1]]) <= 2 else _ALONE
        own = Pair(pair.left, pair.right, batch, rows, terms, columns, False)
        step = OwnProduct(statement, own, packs_left=is_far and width > 8 * lanes)
        passes = (
            count * height * width * storing,
            count * height * depth * reading,
            count * depth * width * packing,
        )
        yield _Arrangement(step, strides[statement.target], (arithmetic, *passes))


def _filled(usual: int, length: int, step: int) -> float:
    """The `usual` length, and the share of it that is wasted in the last of some whole steps."""
    if length > _FEW_STEPS * step:
        return usual + step / 2
    steps = int(-(-length // step))
    return usual * steps * step / (steps * step if length == steps * step else (steps - 0.5) * step)


def _share_in_runs(order: Order, moves: Mapping[Index, int], lanes: int) -> float:
    """Of the registers along `order`, the share whose entries are neighbours."""
    run = 1
    for index in reversed(order):
        if not same(moves[index], run):
            return 0 if run < lanes else 1 if run % lanes == 0 else 1 - lanes / typical(run) / 2
        run *= index.length
    return 1


def _per_entry(across: float, down: float) -> float:
    return across * _IN_A_RUN + (1 - across) * (down * _IN_A_SQUARE + (1 - down) * _ALONE)


def _parts(arrangement: _Arrangement, is_shared: bool) -> Parts:
    """Halve the side that costs least to halve, until there are enough tasks."""
    step, (_, storing, reading, packing) = arrangement.step, arrangement.costs
    pair, target = step.pair, step.statement.target
    place, total = Load(target, step.statement.subscripts), sum(arrangement.costs)
    count, height, depth, width = (
        typical(volume(each)) for each in (pair.batch, pair.rows, pair.inner, pair.columns)
    )
    wanted = min(8 * cores(), 4 * total / rates.PARALLEL_CYCLES)
    wanted = wanted if is_shared and cores() > 1 and total >= rates.PARALLEL_CYCLES / 2 else 1
    is_single = target.dtype.itemsize == 4
    parts = [1, max(1, depth // _LONGEST_SINGLE_SUM) if is_single else 1, 1]
    most = [
        height / (4 * TILE_ROWS) * all([tells_apart(place, index) for index in pair.rows]),
        depth / 256,
        width * target.dtype.itemsize / (4 * _REGISTER) * all([tells_apart(place, i) for i in pair.columns]),
    ]
    while (tasks := count * parts[0] * parts[1] * parts[2]) < wanted:
        # Each part of the rows packs again, and each part of the sum has a result of its own.
        prices = [packing * parts[0], (storing + 2 * typical(size(target))) * parts[1], reading * parts[2]]
        side = min([n for n in range(3) if 2 * parts[n] <= most[n]], key=prices.__getitem__, default=None)
        is_even = tasks % cores() == 0 or tasks >= 4 * cores()
        if side is None or (is_even and prices[side] > _FOR_BALANCE * total):
            break
        parts[side] *= 2
    return Parts(parts[0], parts[1], parts[2], wanted > 1)
