"""The values of the matrix functions, by an array library's LAPACK, with the phases that the notation fixes.

`library` is a target's `Library`, whose `xp` follows the array API standard.
"""

from __future__ import annotations

from typing import Any, TypeAlias

Array: TypeAlias = Any


def svd(library: Any, matrix: Array) -> list[Array]:
    left, values, right = library.xp.linalg.svd(matrix, full_matrices=False)
    left, phases = _with_real_pivots(library, left)
    return [left, values, right * library.xp.matrix_transpose(phases)]


def singular_values(library: Any, matrix: Array) -> Array:
    return library.xp.linalg.svdvals(matrix)


def eigh(library: Any, matrix: Array) -> list[Array]:
    xp = library.xp
    values, vectors = xp.linalg.eigh(_hermitian_part(xp, matrix))
    if not library.is_local:  # unlike NumPy, the standard does not promise an order
        order = xp.argsort(values, axis=-1)
        values = xp.take_along_axis(values, order, axis=-1)
        vectors = xp.take_along_axis(vectors, xp.broadcast_to(order[..., None, :], vectors.shape), axis=-1)
    return [values, _with_real_pivots(library, vectors)[0]]


def eigenvalues(library: Any, matrix: Array) -> Array:
    xp = library.xp
    return xp.sort(xp.linalg.eigvalsh(_hermitian_part(xp, matrix)), axis=-1)


def qr(library: Any, matrix: Array) -> list[Array]:
    """LAPACK leaves the diagonal real, so only its signs are to change."""
    xp = library.xp
    left, right = xp.linalg.qr(matrix)
    phases = _phases(xp, xp.linalg.diagonal(right))
    return [left * xp.expand_dims(phases, axis=-2), right * xp.conj(xp.expand_dims(phases, axis=-1))]


def solve(library: Any, matrix: Array, right_side: Array) -> list[Array]:
    return [library.xp.linalg.solve(matrix, right_side)]


def logdet(library: Any, matrix: Array) -> list[Array]:
    return [library.xp.asarray(library.xp.linalg.slogdet(matrix)[1])]


def _hermitian_part(xp: Any, matrix: Array) -> Array:
    return matrix / 2 + xp.conj(xp.matrix_transpose(matrix)) / 2


def _phases(xp: Any, entries: Array) -> Array:
    return xp.where(entries == 0, xp.ones_like(entries), entries / xp.abs(entries))


def _with_real_pivots(library: Any, vectors: Array) -> tuple[Array, Array]:
    """The columns, turned so that the largest entry of each is positive; and the phases that they had."""
    xp, magnitudes = library.xp, library.xp.abs(vectors)
    if not vectors.shape[-2]:
        return vectors, xp.sum(vectors, axis=-2, keepdims=True)
    pivots = xp.argmax(magnitudes, axis=-2, keepdims=True)
    phases = _phases(xp, xp.take_along_axis(vectors, pivots, axis=-2))
    if not xp.isdtype(vectors.dtype, "complex floating"):
        return vectors * phases, phases
    is_pivot = xp.reshape(library.positions(vectors.shape[-2]), (-1, 1)) == pivots
    return xp.where(is_pivot, xp.astype(magnitudes, vectors.dtype), vectors * xp.conj(phases)), phases
