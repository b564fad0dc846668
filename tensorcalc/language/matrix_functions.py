"""The table of matrix functions: how each is written, shaped, evaluated and differentiated.

The axes of a factor are letters. `i` is the rows of the matrix `A`, and `j` its columns. `k` is a new axis
between two factors, as long as the shorter side of `A`, or else the columns of a second matrix `B[i,k]`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorcalc.language import matrix_numerics as numerics
from tensorcalc.language import matrix_rules as rules


@dataclass(frozen=True, slots=True)
class MatrixFunction:
    name: str
    example: str
    #: The axes of each factor, by the name that it has in the rules.
    factors: Mapping[str, str]
    #: From an array library and the matrices to all the factors.
    evaluate: Callable[..., Sequence[Any]]
    #: From the factors' cotangents to those of the matrices.
    pullback: str
    #: For an n×n matrix, roughly: the multiply-adds in thirds of n³, and the working memory in matrices.
    thirds: int = 1
    workspace: int = 1
    arity: int = 1
    is_square: bool = False
    #: Whether its rows and columns must agree index by index, and its values rise from the lowest.
    is_hermitian: bool = False
    #: Whether a matrix may have an infinite result. For any other function, that is a failure.
    may_be_infinite: bool = False
    #: The factors that are real even for a complex matrix.
    real: str = ""
    keywords: tuple[str, ...] = ()
    #: Gives the values `S` for less, where no other factor is used.
    values_alone: Callable[..., Any] | None = None
    #: For factors that are vectors, the rules that keep their phases and follow equal values apart.
    phase: str | None = None
    residual: str | None = None

    @property
    def has_new_axis(self) -> bool:
        return self.arity == 1 and "k" in "".join(self.factors.values())


# fmt: off
_ROWS = (
    MatrixFunction("svd", "U[i,k], S[k], V[k,j] := svd(A[i,j], keep=D)", {"U": "ik", "S": "k", "V": "kj"},
                   numerics.svd, rules.SVD, thirds=33, workspace=7, real="S", keywords=("keep",),
                   values_alone=numerics.singular_values, phase=rules.SVD_PHASE, residual=rules.SVD_RESIDUAL),
    MatrixFunction("eigh", "w[k], U[i,k] := eigh(A[i,j], keep=D)", {"S": "k", "U": "ik"},
                   numerics.eigh, rules.EIGH, thirds=15, workspace=5, real="S", is_hermitian=True,
                   is_square=True, keywords=("keep", "lowest", "highest"), values_alone=numerics.eigenvalues,
                   phase=rules.EIGH_PHASE, residual=rules.EIGH_RESIDUAL),
    MatrixFunction("qr", "Q[i,k], R[k,j] := qr(A[i,j])", {"Q": "ik", "R": "kj"},
                   numerics.qr, rules.QR, thirds=4, workspace=4),
    MatrixFunction("solve", "X[j,k] := solve(A[i,j], B[i,k])", {"X": "jk"},
                   numerics.solve, rules.SOLVE, arity=2, is_square=True),
    MatrixFunction("logdet", "L := logdet(A[i,j])", {"L": ""},
                   numerics.logdet, rules.LOGDET, real="L", is_square=True, may_be_infinite=True),
)
# fmt: on

MATRIX_FUNCTIONS = {row.name: row for row in _ROWS}
