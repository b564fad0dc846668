"""Decompositions of stacks of matrices, with the contract's phases, and their derivatives.

NumPy gives the factors. Each derivative is the textbook's first-order change, written as a traced formula
that is linear in the matrix: only its links are kept, and its value is replaced by the factor's.
"""

from dataclasses import dataclass

import numpy as np

from tests.large.oracle import estimates, functions, tracing


@dataclass(frozen=True)
class _Stack:
    """A traced array of shape (batch, rows, columns), with the operators of matrices."""

    array: tracing.Traced
    dtype: np.dtype

    @property
    def value(self):
        return self.array.estimate.value

    @property
    def H(self):
        return _Stack(tracing.conjugated(self.moved(lambda a: a.mT).array), self.dtype)

    @property
    def real(self):
        real_type = np.finfo(self.dtype).dtype
        return _Stack(functions.evaluate("real", [self.array], real_type), self.dtype)

    def moved(self, move):
        return _Stack(tracing.rearranged(self.array, move), self.dtype)

    def known(self, value, error=0.0):
        return _Stack(tracing.constant(value, self.dtype, error), self.dtype)

    def standing_for(self, factor):
        """The known `factor`, changing as this formula does."""
        dtype = self.dtype if factor.value.dtype.kind == "c" else np.finfo(self.dtype).dtype
        return _Stack(
            tracing.traced(factor.array.estimate, dtype, [tracing.entrywise(self.array)]), self.dtype
        )

    def __add__(self, other):
        return _Stack(tracing.added([self.array, other.array], self.dtype), self.dtype)

    def __sub__(self, other):
        return self + _Stack(tracing.negated(other.array), self.dtype)

    def __mul__(self, other):
        return _Stack(tracing.multiplied(self.array, other.array, self.dtype), self.dtype)

    def __matmul__(self, other):
        left, right = self.moved(lambda a: a[..., None]), other.moved(lambda a: a[:, None])
        product = tracing.multiplied(left.array, right.array, self.dtype, [2])
        return _Stack(product, self.dtype).moved(lambda a: a[:, :, 0])


def decomposed(function, operands, dtype, selection, count):
    """Each factor as a traced stack of matrices. Values are one row, and `logdet` one entry."""
    stacks = [_Stack(operand, dtype) for operand in operands]
    options = (selection, count) if function in ("svd", "eigh") else ()
    return [factor.array for factor in _FUNCTIONS[function](*stacks, *options)]


def _largest(matrices):
    return np.abs(matrices).max((1, 2), keepdims=True, initial=0)


def _backward_error(A):
    """LAPACK decomposes a matrix that is this close to the given one, in norm."""
    side = max(A.value.shape[1:])
    norm = np.linalg.norm(A.value, 2, axis=(1, 2), keepdims=True)
    return estimates.rounding(norm, 4, A.dtype) * np.sqrt(side) + side * _largest(A.array.estimate.error)


def _inverse_gaps(values):
    """For a row of values, the matrix of 1/(values[j] - values[i]), with 0 on its diagonal."""
    return np.where(np.eye(values.shape[2]) > 0, 0, 1 / (values - values.mT))


def _diagonal(P):
    return P.moved(lambda a: a.diagonal(axis1=1, axis2=2)[:, None])


def _turned(U, slack):
    """The phases that make each column's largest entry positive, where that is, and each column's error."""
    pivots = np.abs(U).argmax(1, keepdims=True)
    peaks = np.take_along_axis(U, pivots, 1)
    has_rival = (np.abs(U) >= np.abs(peaks) - 2 * slack).sum(1, keepdims=True) > 1
    return np.conj(np.sign(peaks)), pivots, np.where(has_rival, np.inf, slack * (1 + 1 / np.abs(peaks)))


def _keeping_pivots_real(dU, U, pivots):
    if dU.dtype.kind != "c":
        return dU
    at_pivots = dU.moved(lambda a: np.take_along_axis(a, pivots, 1))
    inverse = 1 / np.take_along_axis(U.value, pivots, 1)
    return dU - U * (at_pivots - at_pivots.real) * U.known(inverse)


def _kept(factor, places, axis):
    return factor.moved(lambda a: np.take_along_axis(a, places if axis == 2 else places.mT, axis))


def _eigh(M, selection, count):
    A = (M + M.H) * M.known([[[0.5]]])
    # A product with no entries is real, but the vectors of an empty batch have the type of the matrices.
    values, vectors = np.linalg.eigh(A.value.astype(np.result_type(A.value, M.value)))
    values, shift = values[:, None], _backward_error(M)
    gaps = _inverse_gaps(values)
    slack = shift * (1 + _largest(gaps))
    phases, pivots, error = _turned(vectors, slack)
    U = A.known(vectors * phases, error)
    # A vector's phase cancels in the change of its value, so a doubt about it must not count there.
    plain = A.known(vectors * phases, slack)
    P = plain.H @ A @ plain
    dU = _keeping_pivots_real(plain @ (P * A.known(gaps, np.abs(gaps) * slack)), plain, pivots)
    dU = dU * A.known(np.ones_like(values), error)

    ranks = {"keep": -np.abs(values), "highest": -values}.get(selection, values)
    places = np.sort(np.argsort(ranks, 2)[..., : count or None], 2)
    w = _diagonal(P).real.standing_for(A.known(values, shift))
    return _kept(w, places, 2), _kept(dU.standing_for(U), places, 2)


def _svd(A, selection, count):
    left, values, right = np.linalg.svd(A.value, full_matrices=False)
    values, shift = values[:, None], _backward_error(A)
    slack = shift * (_largest(_inverse_gaps(values)) + _largest(1 / values))
    phases, pivots, error = _turned(left, slack)
    left, right = left * phases, right * np.conj(phases).mT
    U, Vh, S = A.known(left, slack), A.known(right, slack), A.known(values, shift)
    inverse, gaps = A.known(1 / values, slack / values), _inverse_gaps(values**2)

    AV = A @ Vh.H
    P = U.H @ AV
    dS = _diagonal(P).real
    within = (P * S + S.H * P.H) * A.known(gaps, 2 * np.abs(gaps) * slack)
    dU = _keeping_pivots_real(U @ within + (AV - U @ P) * inverse, U, pivots)
    dU = dU * A.known(np.ones_like(values), error)
    dVh = (dU.H @ A.known(A.value, shift) + U.H @ A - dS.H * Vh) * inverse.H

    places = np.arange(values.shape[2])[None, None, : count or None]
    return (
        _kept(dU.standing_for(A.known(left, error)), places, 2),
        _kept(dS.standing_for(S), places, 2),
        _kept(dVh.standing_for(A.known(right, error.mT)), places, 1),
    )


def _inverse(A, matrices):
    """The inverse of square `matrices` that come from `A`, and its relative error."""
    inverse = np.linalg.inv(matrices)
    norm = np.linalg.norm(inverse, 2, axis=(1, 2), keepdims=True)
    slack = _backward_error(A) * norm
    return A.known(inverse, slack * norm), slack


def _qr(A):
    left, right = np.linalg.qr(A.value)
    phases = np.sign(right.diagonal(axis1=1, axis2=2))[:, None]
    left, right, side = left * phases, right * np.conj(phases).mT, left.shape[2]
    inverse, slack = _inverse(A, right[..., :side])
    Q = A.known(left, slack)
    R = A.known(right, np.triu(slack * _largest(right) * np.sqrt(side) * np.ones(right.shape)))

    scaled = A.moved(lambda a: a[..., :side]) @ inverse
    C = Q.H @ scaled
    lower = C * A.known(np.tri(side, k=-1)[None] + np.eye(side) / 2)
    dQ = Q @ (lower - lower.H - C) + scaled
    return dQ.standing_for(Q), (dQ.H @ A.known(A.value) + Q.H @ A).standing_for(R)


def _solve(A, B):
    inverse, slack = _inverse(A, A.value)
    solution = np.linalg.solve(A.value, B.value)
    inherited = np.abs(inverse.value) @ B.array.estimate.error
    X = A.known(solution, slack * np.linalg.norm(solution, axis=1, keepdims=True) + inherited)
    return [(inverse @ (B - A @ X)).standing_for(X)]


def _logdet(A):
    inverse, slack = _inverse(A, A.value)
    side = A.value.shape[1]
    value = np.linalg.slogdet(A.value).logabsdet[:, None, None]
    trace = _diagonal(inverse @ A) @ A.known(np.ones((1, side, 1)))
    return [
        trace.real.standing_for(
            A.known(value, side * slack + estimates.rounding(np.abs(value), side, A.dtype))
        )
    ]


_FUNCTIONS = {"eigh": _eigh, "svd": _svd, "qr": _qr, "solve": _solve, "logdet": _logdet}
