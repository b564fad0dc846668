"""Matrices with chosen spectra, and derivatives by finite differences in 90 digits."""

import mpmath
import numpy as np
from mpmath import mp

from tests.support import sample

GAPS = [1, 1e-3, 1e-6, 1e-9, 1e-12, 0]
DTYPES = ["float64", "complex128", "float32", "complex64"]


def with_values(values, shape, dtype, hermitian=False):
    is_complex = "complex" in dtype
    left, right = (
        np.linalg.qr(sample(n, len(values), seed=n + side, complex=is_complex))[0]
        for side, n in enumerate(shape)
    )
    return (left * values @ (left if hermitian else right).conj().T).astype(dtype)


def slope_and_curvature(loss, A, first, second):
    """The derivative of `loss` along `first`, and that of this along `second`."""
    with mp.workdps(90):
        A, first, second = (mp.matrix(each.tolist()) for each in (A, first, second))
        step = mp.mpf(10) ** -26
        values = {
            (a, b): mp.re(loss(A + a * step * first + b * step * second)) for a in (1, -1) for b in (1, -1)
        }
        slope = sum(a * value for (a, _), value in values.items()) / (4 * step)
        return float(slope), float(sum(a * b * value for (a, b), value in values.items()) / (4 * step**2))


def eigh(A):
    values, vectors = mpmath.eigh((A + A.H) / 2)
    return list(values), vectors


def svd(A):
    left, values, right = mpmath.svd(A, full_matrices=False)
    return left, list(values), right


def between(left, weights, right):
    return left * mp.diag(list(weights)) * right


def funm(A, function):
    values, vectors = eigh(A)
    return between(vectors, map(function, values), vectors.H)


def probe(M):
    """As `PROBE` in the notation. It is not linear, and weighs each entry differently."""
    return sum(
        abs(M[i, j] - mp.sin(i + 2 * j + 1)) ** 2 * (1 + i) for i in range(M.rows) for j in range(M.cols)
    )


PROBE = "\nloss := abs2(F[i,j] - sin(i + 2*j + 1))*(1 + i)"
