"""The exponential of a matrix by a Taylor series, scaling and squaring, for any array library.

Each 1 of the identity is kept apart for as long as its entry stays near it. A matrix with one large entry
is scaled down further than the others need, and adding 1 to those would round them away.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

Array: TypeAlias = Any

#: Up to this norm, a series of this degree is exact in double precision, and so is its derivative.
NORM, DEGREE = 0.5, 16
_BLOCK = 4


def exponential(library: Any, matrix: Array) -> Array:
    xp, positions = library.xp, library.positions(matrix.shape[-1])
    identity = xp.astype(positions[:, None] == positions, matrix.dtype)
    norm = xp.max(xp.sum(xp.abs(matrix), axis=-2), axis=-1) / NORM
    counts = xp.ceil(xp.log2(xp.clip(norm, 1.0, xp.finfo(norm.dtype).max / 2)))[..., None, None]
    powers = [identity, matrix * 2.0**-counts]
    for _ in range(_BLOCK - 1):
        powers.append(xp.matmul(powers[-1], powers[1]))
    rest = None
    for first in range(DEGREE - _BLOCK, -1, -_BLOCK):
        terms = [powers[n] / float(math.factorial(first + n)) for n in range(_BLOCK, 0, -1)]
        rest = sum(terms[1:], terms[0] if rest is None else terms[0] + xp.matmul(powers[-1], rest))

    def square(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        rest, kept = state
        moved = xp.where(xp.abs(xp.sum(rest * identity, axis=-2, keepdims=True)) < 0.5, 0 * kept, kept)
        rest, kept = rest + moved * identity, kept - moved
        crossed = (kept + xp.matrix_transpose(kept)) * rest
        return xp.where(step < counts, xp.matmul(rest, rest) + crossed, rest), kept

    rest, kept = library.repeat(xp.max(counts), square, (rest, xp.ones_like(matrix[..., :1, :])))
    return rest + kept * identity


def exponential_derivative(library: Any, matrix: Array, direction: Array) -> Array:
    """The upper right block of the exponential of [[matrix, direction], [0, matrix]]."""
    xp, side = library.xp, matrix.shape[-1]
    # A large direction would add squarings.
    scale = xp.max(xp.abs(direction), axis=(-2, -1), keepdims=True)
    is_usable = (scale > 0) & xp.isfinite(scale)
    unit = xp.where(is_usable, direction / scale / side, xp.zeros_like(direction))
    rows = [xp.concat(pair, axis=-1) for pair in ([matrix, unit], [xp.zeros_like(matrix), matrix])]
    return exponential(library, xp.concat(rows, axis=-2))[..., :side, side:] * side * scale
