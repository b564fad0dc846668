"""Which statements a kernel can run, and for which it pays. Asking does not load the loop compiler."""

from __future__ import annotations

from tensorcalc.language import build
from tensorcalc.language.expressions import Load, Reduce
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.statements import Factor, Opaque, Statement
from tensorcalc.language.tables import needs_no_work
from tensorcalc.language.traversal import local_indices
from tensorcalc.language.winners import repeats_a_contest
from tensorcalc.planning.costs import is_large, points
from tensorcalc.planning.patterns import as_exclusive_product, is_search, is_strided
from tensorcalc.planning.windows import is_moving_window

#: Beyond these, compiling takes too long.
_MOST_NODES = 600
_MOST_INDICES = 40
#: A tile's statements run many times, so a kernel pays for far fewer points.
_LEAST_IN_A_TILE = 2**9
#: For each matrix function that has a kernel, the longest side of a matrix.
_LARGEST_MATRIX = {
    **dict.fromkeys(["solve", "solve lower", "solve upper", "inv", "det", "logdet", "slogdet"], 16),
    **dict.fromkeys(["solve positive", "cholesky", "expm", "expm_derivative"], 8),
    "cofactors": 4,
}


def can_compile(statement: Statement) -> bool:
    """Kernels have no float16 or extended precision."""
    nodes = statement.nodes
    if isinstance(statement, Opaque) or len(nodes) > _MOST_NODES or as_exclusive_product(statement.body):
        return False
    for node in (Load(statement.target, statement.subscripts), *nodes):
        if node.dtype.char in "egG":
            return False
        if build.is_call(node, "power") and node.dtype.kind in "iu":
            return False  # it has to be checked for negative exponents
    local = local_indices(nodes)
    return len([index for index in (*statement.indices, *local) if index.length != 1]) <= _MOST_INDICES


def can_inline(statement: Statement) -> bool:
    """Whether the compiler of small bodies can run the statement."""
    if isinstance(statement, Factor):
        matrix, right = statement.operands[0], statement.operands[-1]
        largest = _LARGEST_MATRIX.get(statement.function)
        return (
            largest is not None
            and 0 not in (*matrix.lengths, *right.lengths)
            and matrix.lengths[-1] <= largest
            and right.lengths[-1] <= 2 * largest
        )
    return can_compile(statement) and not repeats_a_contest(statement)


def is_worth_compiling(statement: Statement, is_tile: bool = False) -> bool:
    if is_moving_window(statement) or needs_no_work(statement):
        return False
    if repeats_a_contest(statement):
        return bool(volume(statement.indices))
    is_long = points(statement) >= _LEAST_IN_A_TILE if is_tile else is_large(statement)
    if not (is_long and size(statement.target) and volume(statement.indices)) or points(statement) == 1:
        return False
    if is_search(statement.body) and size(statement.target) == 1:
        return False  # a kernel would have no index to put its lanes along
    # NumPy searches an array, and finds the extremes of integers, as fast as a kernel would.
    body = statement.body.children[0] if build.is_call(statement.body, "cast") else statement.body
    if isinstance(body, Reduce) and is_strided(body.body):
        is_extreme = body.reduction in ("max", "min") and body.dtype.kind in "iu" and not body.free
        if is_extreme or is_search(body):
            return False
    return can_compile(statement)
