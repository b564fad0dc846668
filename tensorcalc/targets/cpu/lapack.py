"""Large matrices by SciPy's LAPACK, one at a time: with a factorisation at hand, or for a few eigenvalues.

LAPACK reads a matrix in C order as its transpose, so that is what `factorise` factorises. Each short cut may
decline, for any flaw in the matrix. The plain route then gives the result or the error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.language.matrix_numerics import with_real_pivots
from tensorcalc.language.reusing import Reusing, Subset
from tensorcalc.language.statements import Factor
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import NUMPY

#: The first pivot says what the factors are. From 1 on, they are LU's, and the pivots count from 1.
_NOTHING, _CHOLESKY, _OF_HERMITIAN_PART = 0, -1, -2
#: LAPACK's code for the conjugate transpose.
_ADJOINT = 2
#: For a tridiagonal form, this is quicker than LAPACK's own choice.
_REFLECTORS_AT_ONCE = 16
#: The side of a block that stays in the cache while it is transposed.
_BLOCK = 128


def short_cut(statements: Sequence[Factor], operands: Sequence[Array], outs: Sequence[Array]) -> bool:
    """Whether it has filled `outs`."""
    first = statements[0]
    run = _ROUTINES[first.function]
    for place in np.ndindex(operands[0].shape[:-2]):
        own = {each.part: out[(*place, ...)] for each, out in zip(statements, outs, strict=True)}
        with np.errstate(all="ignore"):
            if not run(first, own, *[each[place] for each in operands]):
                return False
    return True


def _lapack(name: str, matrix: Array) -> Any:
    return linalg.get_lapack_funcs(name, dtype=matrix.dtype)


def _is_finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())


def _kind(pivots: Array) -> int:
    return int(pivots[0].real)


def _write_with_adjoint(matrix: Array, out: Array) -> None:
    """Twice the Hermitian part. Only its upper triangle is sure to be written."""
    for start in range(0, len(matrix), _BLOCK):
        rows, columns = slice(start, start + _BLOCK), slice(start, None)
        np.add(matrix[rows, columns], matrix[columns, rows].T.conj(), out=out[rows, columns])


def _factorise(call: Reusing, outs: dict[int, Array], matrix: Array, *earlier: Array) -> bool:
    """It never fails: where there are no factors, their users find out why."""
    factors, pivots, is_positive = outs[0], outs[1], call.function == "factorise positive"
    if earlier and _kind(earlier[1]) == _CHOLESKY:
        factors[...], pivots[...] = earlier
        return True
    factors[...], pivots[...] = matrix, _NOTHING
    is_hermitian = not earlier and linalg.ishermitian(factors)
    if is_positive and not is_hermitian:
        _write_with_adjoint(matrix.T / 2, factors.T)
    if is_positive or is_hermitian:
        _, flaw = _lapack("potrf", matrix)(factors.T, lower=False, clean=False, overwrite_a=True)
        flaw = flaw or not _is_finite(factors.diagonal())
        # Rounding can make a singular matrix look definite, where elimination would find an exact zero.
        least = 16 * len(matrix) * np.finfo(matrix.dtype).eps * matrix.diagonal().real
        is_regular = not flaw and is_hermitian and (factors.diagonal().real ** 2 > least).all()
        if is_positive or is_regular:
            pivots[0] = _CHOLESKY if is_regular else _NOTHING if flaw else _OF_HERMITIAN_PART
            return True
        factors[...] = matrix
    _, swaps, flaw = _lapack("getrf", matrix)(factors.T, overwrite_a=True)
    if not flaw and _is_finite(factors):
        pivots[...] = swaps + 1
    return True


def _swaps(pivots: Array) -> Array:
    return pivots.real.astype(np.int32) - 1


def _solve(call: Reusing, outs: dict[int, Array], matrix: Array, right: Array, *hints: Array) -> bool:
    is_conjugate, transposes = call.is_conjugate, int(not call.is_transposed)
    if triangle := MATRIX_FUNCTIONS[call.function].triangle:
        # An infinite entry elsewhere shows in the result.
        if not _is_finite(matrix.diagonal()):
            return False
        is_lower = (triangle == "tril") == call.is_transposed
        steps = [partial(_lapack("trtrs", matrix), matrix.T, lower=is_lower, trans=transposes)]
    elif (kind := _kind(hints[1])) == _NOTHING:
        return False
    elif kind > 0:
        steps = [partial(_lapack("getrs", matrix), hints[0].T, _swaps(hints[1]), trans=transposes)]
    else:
        # The transpose of a Hermitian matrix is its conjugate.
        is_conjugate = is_conjugate != transposes
        steps = [partial(_lapack("trtrs", matrix), hints[0].T, trans=each) for each in (_ADJOINT, 0)]
    solution = right.conj() if is_conjugate else right
    for step in steps:
        solution, flaw = step(solution)
        if flaw:
            return False
    outs[0][...] = solution.conj() if is_conjugate else solution
    return _is_finite(solution)


def _cholesky(call: Reusing, outs: dict[int, Array], matrix: Array, factors: Array, pivots: Array) -> bool:
    outs[0][...] = np.tril(factors.conj() if call.is_transposed != call.is_conjugate else factors)
    return _kind(pivots) != _NOTHING


def _inverse(call: Reusing, outs: dict[int, Array], matrix: Array, factors: Array, pivots: Array) -> bool:
    if _kind(pivots) == _NOTHING:
        return False
    out, side = outs[0], len(matrix)
    out[...] = factors
    if _kind(pivots) > 0:
        _lapack("getri", matrix)(out.T, _swaps(pivots), lwork=_BLOCK * side, overwrite_lu=True)
    else:
        _lapack("potri", matrix)(out.T, lower=False, overwrite_c=True)
        for start in range(0, side, _BLOCK):
            own, rest = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
            out[own, own] = np.tril(out[own, own]) + np.tril(out[own, own], -1).T.conj()
            out[own, rest] = out[rest, own].T.conj()
    if call.is_transposed and _kind(pivots) > 0:
        out[...] = out.T
    # The transpose of a Hermitian matrix is its conjugate.
    if call.is_conjugate != (call.is_transposed and _kind(pivots) < 0) and out.dtype.kind == "c":
        np.conjugate(out, out=out)
    return _is_finite(out if _kind(pivots) > 0 else out.diagonal())


def _sign_and_logarithm(call: Reusing, factors: Array, pivots: Array) -> tuple[Any, Any]:
    diagonal = factors.diagonal().astype(np.result_type(factors.dtype, np.float64))
    logarithm = np.log(np.abs(diagonal)).sum()
    if _kind(pivots) < 0:
        return 1, 2 * logarithm
    swapped = np.count_nonzero(_swaps(pivots) != np.arange(len(pivots)))
    sign = (-1) ** swapped * np.prod(diagonal / np.abs(diagonal))
    return np.conj(sign) if call.is_conjugate else sign, logarithm


def _determinant(call: Reusing, outs: dict[int, Array], matrix: Array, factors: Array, pivots: Array) -> bool:
    if _kind(pivots) == _NOTHING:
        return False
    sign, logarithm = _sign_and_logarithm(call, factors, pivots)
    values = {"L": logarithm, "P": sign, "D": sign * np.exp(logarithm)}
    for part, out in outs.items():
        out[...] = values[list(MATRIX_FUNCTIONS[call.function].factors)[part]]
    return True


def _cofactors(call: Reusing, outs: dict[int, Array], matrix: Array, factors: Array, pivots: Array) -> bool:
    if not _inverse(call, outs, matrix, factors, pivots):
        return False
    sign, logarithm = _sign_and_logarithm(call, factors, pivots)
    outs[0][...] = sign * np.exp(logarithm) * outs[0].T
    return bool(np.exp(logarithm) >= np.finfo(np.float64).smallest_normal) and _is_finite(outs[0])


def _exponential(call: Factor, outs: dict[int, Array], matrix: Array, *direction: Array) -> bool:
    if not all(map(_is_finite, (matrix, *direction))):
        return False
    outs[0][...] = linalg.expm_frechet(matrix, *direction)[1] if direction else linalg.expm(matrix)
    return _is_finite(outs[0])


def _eigenpairs(call: Subset, outs: dict[int, Array], matrix: Array) -> bool:
    side, is_complex = len(matrix), matrix.dtype.kind == "c"
    first, doubled = side - call.count if call.is_highest else 0, np.zeros(matrix.shape, matrix.dtype)
    # LAPACK reads the transpose, which is the conjugate.
    _write_with_adjoint(matrix.conj(), doubled)
    reflectors, diagonal, beside, factors, _ = _lapack("hetrd" if is_complex else "sytrd", matrix)(
        doubled.T, lower=True, lwork=_REFLECTORS_AT_ONCE * side, overwrite_a=True
    )
    # Bisection squares the entries, so they are brought near 1.
    scale = np.abs(np.concatenate([diagonal, beside])).max()
    if not np.finfo(scale).smallest_normal ** 0.5 < scale < np.inf:
        return False
    try:
        values, vectors = linalg.eigh_tridiagonal(
            diagonal / scale, beside / scale, select="i", select_range=(first, first + call.count - 1)
        )
    except linalg.LinAlgError:
        return False
    found = {0: values * (scale / 2)}
    if 1 in outs:
        found[1] = with_real_pivots(NUMPY, _reflected(reflectors, factors, vectors))[0]
    for part, out in outs.items():
        out[..., first : first + call.count] = found[part]
    return True


def _reflected(reflectors: Array, factors: Array, vectors: Array) -> Array:
    """A tridiagonal form's vectors, in the basis of the matrix. The reflectors begin in its second row."""
    side = len(reflectors)
    # Read from one entry further on, each column ends with the top of the next. So nothing has to be copied.
    reflectors[0] = 0
    moved = reflectors.T.ravel()[1 : 1 - side].reshape(side - 1, side).T
    reflect = _lapack("unmqr" if reflectors.dtype.kind == "c" else "ormqr", reflectors)
    return np.roll(reflect("L", "N", moved, factors, np.roll(vectors, -1, 0), vectors.shape[1])[0], 1, 0)


_ROUTINES: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(["factorise", "factorise positive"], _factorise),
    **dict.fromkeys(["solve", "solve lower", "solve upper", "solve positive"], _solve),
    **dict.fromkeys(["det", "logdet", "slogdet"], _determinant),
    **dict.fromkeys(["expm", "expm_derivative"], _exponential),
    "cholesky": _cholesky,
    "eigh": _eigenpairs,
    "inv": _inverse,
    "cofactors": _cofactors,
}
