"""Cuts a nest into blocks: for the cache, for threads, and so that it can be interrupted."""

from __future__ import annotations

import math

from tensorcalc.language.expressions import Index
from tensorcalc.language.positions import linear
from tensorcalc.language.shapes import size
from tensorcalc.language.sizes import typical
from tensorcalc.planning import rates
from tensorcalc.planning.machine import cores
from tensorcalc.targets.cpu.kernels.estimates import Workload, is_contiguous
from tensorcalc.targets.cpu.kernels.narrowing import limiting, mask_of
from tensorcalc.targets.cpu.kernels.nest import Blocking, Tiling, rough

#: A thread that is awake is worth this many times less work.
_AWAKE = 25
#: A kernel looks for an interruption after this many passes of its innermost loop.
_LONGEST_LOOP = 2**20
_TRANSPOSED_BLOCK = 64
_SHORTEST_ROW = 384
#: Threads that write closer together than this fight over cache lines.
_PRIVATE_BYTES = 256
# Fixed for the process, not read from the threads in use, so that their number never changes a result.
_CORES = cores()


def choose_blocking(
    work: Workload, tiling: Tiling, cycles: float, is_back_to_back: bool, is_tile: bool
) -> Blocking:
    """`is_back_to_back` says that the threads will still be awake from the kernel before."""
    sizes = {} if tiling.panels or _is_banded(work, tiling) else _for_the_cache(work, tiling)
    innermost = tiling.loops[-1]
    longest = _LONGEST_LOOP * tiling.step(innermost)
    if sizes.get(innermost, tiling.lengths[innermost]) > longest:
        sizes[innermost] = longest
    if is_tile:
        return Blocking(sizes, ())
    cycles = cycles if is_back_to_back else max(cycles, _streaming_cycles(work, tiling))
    # The estimate is for typical sizes. Whether threads pay at all is worth deciding by the real ones.
    least_cycles = rates.PARALLEL_CYCLES / (_AWAKE if is_back_to_back else 1)
    least_points = least_cycles / cycles * math.prod(tiling.rough.values())
    is_parallel = _CORES > 1 and math.prod(tiling.lengths.values()) >= least_points
    cycles = max(cycles, least_cycles)
    wanted = task_count(cycles, is_back_to_back) if is_parallel else 1
    # Each task fills whole panels, so it should use all of them.
    outer = tiling.loops[: tiling.loops.index(tiling.vector) + 1] if tiling.panels else tiling.loops
    apart = [index for index in outer if all(output.tells_apart(index) for output in work.outputs)]
    shared = {index: sizes[index] for index in apart if index in sizes}
    tasks = math.prod([rough(tiling.lengths[index] // block) for index, block in shared.items()])
    for index in apart:
        if tasks < wanted and index not in shared:
            moves = [abs(access.moves[index]) * access.load.dtype.itemsize for access in work.writes]
            least = 1 if index is tiling.loops[0] else -(-_PRIVATE_BYTES // max(1, min(moves)))
            count, least = -(-wanted // tasks), _rounded(least, tiling.step(index))
            if tiling.lengths[index] < count * least:
                count = int(tiling.lengths[index] // least)
            if count > 1:
                shared[index] = _evenly(index, tiling, count)
                tasks *= count
    if (
        2 * tasks < wanted
        and not tiling.panels
        and (private := _with_private_copies(work, tiling, sizes, cycles, wanted, tasks))
    ):
        return private
    return Blocking({**sizes, **shared}, tuple([index for index in tiling.loops if index in shared]))


def task_count(cycles: float, is_back_to_back: bool) -> int:
    least_cycles = rates.PARALLEL_CYCLES / (_AWAKE if is_back_to_back else 1)
    # With one task each, a thread finds its own part of the arrays in its own cache at the next step.
    most = _CORES if is_back_to_back and cycles < 4 * rates.PARALLEL_CYCLES else 8 * _CORES
    return min(most, int(cycles // (least_cycles / 4))) if cycles >= least_cycles else 1


def _streaming_cycles(work: Workload, tiling: Tiling) -> float:
    """The least time in which one core can pass over the entries, however little it computes."""
    touched = {
        access.load.tensor: math.prod([tiling.rough.get(index, 1) for index in access.indices])
        for access in (*work.reads, *work.writes)
    }
    entries = [min(count, rough(size(tensor))) * tensor.dtype.itemsize for tensor, count in touched.items()]
    return sum(entries) / rates.STREAMED_BYTES_PER_CYCLE


def _is_banded(work: Workload, tiling: Tiling) -> bool:
    """Whether a mask bounds an index on both sides. Most blocks would then be empty."""
    margins = mask_of(work.outputs[0])
    return any(
        len({linear(each).terms[index] > 0 for each in limiting(margins, index, tiling.loops)}) == 2
        for index in tiling.loops
    )


def _rounded(length: int, step: int) -> int:
    return -(-length // step) * step


def _evenly(index: Index, tiling: Tiling, count: int) -> int:
    """The length of a block, if there are to be about `count`."""
    return _rounded(-(-tiling.lengths[index] // count), tiling.step(index))


def _for_the_cache(work: Workload, tiling: Tiling) -> dict[Index, int]:
    vector, loops = tiling.vector, tiling.loops
    sizes: dict[Index, int] = {}
    for access in (*work.reads, *work.writes):
        if vector not in access.indices:
            continue
        across = [index for index in loops if access.moves.get(index) == 1]
        if across and not is_contiguous(access, vector) and access.rough_bytes > rates.OWN_CACHE_BYTES:
            sizes.update(dict.fromkeys([vector, across[0]], _TRANSPOSED_BLOCK))
        # An array that an outer loop reads again and again should stay in the cache meanwhile.
        reusing = [index for index in loops[: loops.index(vector)] if index not in access.indices]
        if reusing and tiling.rough[reusing[-1]] >= 4 * tiling.step(reusing[-1]):
            outside = loops[: loops.index(reusing[-1])]
            inside = [i for i in tiling.rough if i not in outside and i in access.indices]
            total = math.prod([tiling.rough[index] for index in inside]) * access.repeats * len(work.outputs)
            share = rates.OWN_CACHE_BYTES / (total * access.load.dtype.itemsize)
            cut = next(index for index in loops if index in inside)
            # Short pieces of rows would use only a few of the cache's sets.
            if cut is vector and share * tiling.rough[cut] * access.load.dtype.itemsize < _SHORTEST_ROW:
                cut = max([index for index in loops if index in inside], key=tiling.rough.__getitem__)
            sizes[cut] = min(sizes.get(cut, tiling.rough[cut]), int(share * tiling.rough[cut]))
    sizes = {index: _rounded(max(block, 1), tiling.step(index)) for index, block in sizes.items()}
    return {
        index: _evenly(index, tiling, -(-tiling.lengths[index] // block))
        for index, block in sizes.items()
        if block < tiling.rough[index]
    }


def _with_private_copies(
    work: Workload, tiling: Tiling, sizes: dict[Index, int], cycles: float, wanted: int, tasks: int
) -> Blocking | None:
    """Share out an index along which points collide, if copies of the targets cost little beside the work."""
    for index in sorted(
        tiling.loops, key=lambda index: tiling.rough[index] < 4 * _CORES * tiling.step(index)
    ):
        colliding = [output for output in work.outputs if not output.tells_apart(index)]
        entries = 1 + sum(rough(size(output.place.tensor)) for output in colliding)
        parts = min(wanted, max(_CORES, int(cycles // (256 * entries))), int(cycles // (16 * entries)))
        block = _evenly(index, tiling, max(parts, 1))
        if index in sizes and entries * tiling.rough[index] < 2**20 * rough(sizes[index]):
            block = min(block, sizes[index], key=typical)
        is_cut = parts > tasks and 3 * rough(block) <= 2 * tiling.rough[index]
        if is_cut and colliding and all(output.combine for output in colliding):
            return Blocking({**sizes, index: block}, (index,), private=True)
    return None
