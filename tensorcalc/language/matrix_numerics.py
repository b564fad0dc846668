"""The values of the matrix functions, by an array library's LAPACK, with the phases that the notation fixes.

`library` is a target's `Library`, whose `xp` follows the array API standard.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from tensorcalc.errors import TensorCalcWarning
from tensorcalc.language.exponential import exponential, exponential_derivative

Array: TypeAlias = Any


def svd(library: Any, matrix: Array) -> list[Array]:
    left, values, right = library.xp.linalg.svd(matrix, full_matrices=False)
    left, phases = with_real_pivots(library, left)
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
    return [values, with_real_pivots(library, vectors)[0]]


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


def solve_lower(library: Any, matrix: Array, right_side: Array) -> list[Array]:
    """Back to front it is an upper triangle, in which elimination exchanges no rows, and only substitutes."""
    flip = library.xp.flip
    return [flip(solve(library, flip(matrix, axis=(-2, -1)), flip(right_side, axis=-2))[0], axis=-2)]


def solve_positive(library: Any, matrix: Array, right_side: Array) -> list[Array]:
    xp, (lower,) = library.xp, cholesky(library, matrix)
    return solve(library, xp.conj(xp.matrix_transpose(lower)), *solve_lower(library, lower, right_side))


def cholesky(library: Any, matrix: Array) -> list[Array]:
    return [library.xp.linalg.cholesky(_hermitian_part(library.xp, matrix))]


def inverse(library: Any, matrix: Array) -> list[Array]:
    return [library.xp.linalg.inv(matrix)]


def slogdet(library: Any, matrix: Array) -> list[Array]:
    return list(map(library.xp.asarray, library.xp.linalg.slogdet(matrix)))


def logdet(library: Any, matrix: Array) -> list[Array]:
    return slogdet(library, matrix)[1:]


def det(library: Any, matrix: Array) -> list[Array]:
    return [library.xp.asarray(library.xp.linalg.det(matrix))]


def cofactors(library: Any, matrix: Array) -> list[Array]:
    """The determinant times the transposed inverse is accurate however near to singular a matrix is."""
    xp, positions = library.xp, library.positions(matrix.shape[-1])
    is_diagonal = positions[:, None] == positions
    determinant = det(library, matrix)[0][..., None, None]
    is_regular = xp.isfinite(determinant) & (xp.abs(determinant) >= xp.finfo(matrix.dtype).smallest_normal)
    regular = xp.where(is_regular, matrix, xp.astype(is_diagonal, matrix.dtype))
    quick = determinant * xp.matrix_transpose(xp.linalg.inv(regular))
    is_right = is_regular & xp.isfinite(quick)

    def by_singular_values() -> Array:
        left, values, right = xp.linalg.svd(matrix)
        others = xp.prod(
            xp.where(is_diagonal, xp.ones_like(values[..., None]), values[..., None, :]), axis=-1
        )
        phase = det(library, xp.matmul(left, right))[0][..., None, None]
        return xp.where(is_right, quick, phase * xp.conj(xp.matmul(left * others[..., None, :], right)))

    return [library.mended(quick, ~xp.all(is_right), by_singular_values)]


def expm(library: Any, matrix: Array) -> list[Array]:
    return [exponential(library, matrix)]


def expm_derivative(library: Any, matrix: Array, direction: Array) -> list[Array]:
    return [exponential_derivative(library, matrix, direction)]


def no_factors(library: Any, matrix: Array) -> list[Array]:
    return [library.xp.zeros_like(matrix), library.xp.zeros_like(matrix[..., 0])]


def watched(library: Any, matrix: Array, risk: Array) -> list[Array]:
    return [library.xp.zeros_like(matrix)]


def warning(library: Any, flags: Array) -> list[Array]:
    library.require(library.xp.all(flags == 0), _doubt)
    return [library.xp.zeros_like(flags)]


def _doubt() -> TensorCalcWarning:
    return TensorCalcWarning(
        "This derivative may be wrong, or may not exist: eigh or svd met values that are equal, or nearly.\n"
        "Derivatives are right at any gap for funm, and for sums over k like U[i,k]*f(w[k])*conj(U[j,k]), "
        "if keep, lowest or highest does not part equal values."
    )


def _hermitian_part(xp: Any, matrix: Array) -> Array:
    return matrix / 2 + xp.conj(xp.matrix_transpose(matrix)) / 2


def _phases(xp: Any, entries: Array) -> Array:
    return xp.where(entries == 0, xp.ones_like(entries), entries / xp.abs(entries))


def with_real_pivots(library: Any, vectors: Array) -> tuple[Array, Array]:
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
