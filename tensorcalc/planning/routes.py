"""Whether a product of two tensors runs on BLAS, after copies; on our own kernel; or as a compiled loop."""

from __future__ import annotations

from collections.abc import Collection

from tensorcalc.language.expressions import Tensor
from tensorcalc.language.shapes import volume
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Loop, Statement
from tensorcalc.planning import costs, rates
from tensorcalc.planning.patterns import Pair, as_matrix_product
from tensorcalc.planning.target import Placing, Target

_LEAST_BATCH = 128
#: The loop keeps a tile in registers, but does not block a long sum for the cache as BLAS does.
_SHORT_SUM = 192
#: With shorter sides, picking rows and mirroring them costs what half of the product would.
LEAST_HALVED_SIDE = 128
#: Each call of BLAS packs its operands again, which these many multiply-adds make up for.
LEAST_LOOPED_POINTS = 2**19
LEAST_LOOPED_SIDE = 16
#: BLAS takes the matrices of a batch one after another, and shares only large ones among threads.
_LEAST_OWN_BATCH_POINTS = 2**23
_LEAST_SHARED_POINTS = 2**17
_LEAST_HEAVY_SIDE = 512


def is_worth_a_call(rows: int, inner: int, columns: int) -> bool:
    """Whether BLAS runs at its speed on one of many matrices of this size."""
    return rows * inner * columns >= LEAST_LOOPED_POINTS and rows >= LEAST_LOOPED_SIDE <= columns


def is_worth_halving(pair: Pair) -> bool:
    """Whether to compute only half the rows of a product whose other rows are their mirror images."""
    return not pair.batch and pair.has_sides_of(LEAST_HALVED_SIDE)


def wants_threads(statement: Statement, target: Target) -> bool:
    """Whether it is a loop, a convolution or tiles that our threads will share."""
    if isinstance(statement, Loop):
        return statement.iteration.tasks > 1
    is_ours = target.shares_threads or not as_matrix_product(statement)
    return is_ours and costs.points(statement) >= _LEAST_SHARED_POINTS and target.will_compile(statement)


def needs_blas(statement: Statement, swaps: Collection[Tensor], target: Target) -> bool:
    """Whether it is a product that BLAS does so much faster that its copies and its threads are worth it."""
    pair = as_matrix_product(statement)
    if not pair or pair.batch:
        return False
    # A host's BLAS gains a tenth at best, and one heavy product would take all the others there.
    is_heavy = pair.has_sides_of(_LEAST_HEAVY_SIDE) and not target.shares_threads
    return is_heavy or (statement.target in swaps and is_worth_halving(pair))


def prefers_our_kernel(pair: Pair, copied: int, is_halved: bool, placing: Placing) -> bool:
    """It is a little slower than BLAS, so it needs a reason: copies, a batch, or threads."""
    if placing.has_blas or not placing.has_room or (is_halved and volume(pair.rows) >= LEAST_HALVED_SIDE):
        return False
    is_batch = bool(pair.batch) and pair.points >= _LEAST_OWN_BATCH_POINTS
    return placing.has_threads or is_batch or copied >= costs.LEAST_COMPILED_COPY


def prefers_a_loop(pair: Pair, copied: int, is_symmetric: bool, placing: Placing) -> bool:
    """`copied` counts the entries that would be transposed for BLAS, before and after it."""
    batch, rows, inner, columns = map(volume, (pair.batch, pair.rows, pair.inner, pair.columns))
    points, dtype = pair.points, pair.left.dtype
    if dtype.kind in "iu":
        return points >= costs.LEAST_COMPILED_POINTS  # BLAS has no integers
    if dtype.char in "gG":
        return False  # kernels have no extended precision
    is_thin = 1 in (rows, columns)
    if is_thin and batch > 1 and _LEAST_SHARED_POINTS * 4 <= points < batch * LEAST_LOOPED_POINTS:
        return True  # BLAS would read one matrix after another, with one thread
    if is_thin and placing.has_threads and not placing.has_blas:
        return points >= costs.LEAST_COMPILED_POINTS  # BLAS would wake its own threads for one pass
    # BLAS and one general copy serve all shapes, so a kernel has to save much time, or scarce memory.
    if not placing.is_tight and copied < costs.LEAST_COMPILED_COPY and batch < _LEAST_BATCH:
        return False
    if points < costs.LEAST_COMPILED_POINTS:
        return False
    is_short = inner <= _SHORT_SUM or not pair.is_dense
    points, batch, inner, copied = map(typical, (points, batch, inner, copied))
    is_complex = dtype.kind == "c"
    arithmetic = points * dtype.itemsize / rates.VECTOR_BYTES * (2 if is_complex else 1)
    blas = arithmetic * (0.6 if is_symmetric else 1) * (1 + 8 / inner) + batch * rates.PER_BLAS_CALL
    slowness = (1.5 if is_complex else 1.2) * (1 if is_short else 3)
    copied_bytes = copied * dtype.itemsize
    copying = rates.PER_COPIED_BYTE * max(copied_bytes / 3, copied_bytes - rates.SHARED_CACHE_BYTES)
    return arithmetic * slowness < blas + copying
