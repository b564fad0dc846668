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
from tensorcalc.language import vector_rules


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
    #: Whether it is written in a formula, where it gives an entry of its result, and not as a statement.
    gives_entries: bool = False
    #: The array API's name for the triangle that it reads, if it reads no more.
    triangle: str | None = None
    #: What a failure says of the matrix.
    flaw: str | None = None
    #: Whether only derivatives use it.
    is_internal: bool = False
    #: The row whose factors it can work from; or "a triangle", if the matrix is one already.
    reuses: str = ""

    @property
    def has_new_axis(self) -> bool:
        return self.arity == 1 and "k" in "".join(self.factors.values())


def _in_formulas(
    name: str, result: str, evaluate: Callable[..., Sequence[Any]], pullback: str, **more: Any
) -> MatrixFunction:
    example, more = f"{result}[i,j] := {name}(A[i,j])", {"workspace": 3, **more}
    return MatrixFunction(
        name, example, {result: "ij"}, evaluate, pullback, is_square=True, gives_entries=True, **more
    )


#: Each of these keywords of `solve` chooses a row of its own.
FLAGS = ("lower", "upper", "positive")
_SOLVING = "X[j,k] := solve(A[i,j], B[i,k])"
_SINGULAR = "is singular, or so nearly that the result overflows"
_INDEFINITE = "is not positive definite"

# fmt: off
_ROWS = (
    MatrixFunction("svd", "U[i,k], S[k], V[k,j] := svd(A[i,j], keep=D)", {"U": "ik", "S": "k", "V": "kj"},
                   numerics.svd, vector_rules.SVD, thirds=33, workspace=7, real="S", keywords=("keep",),
                   values_alone=numerics.singular_values, phase=vector_rules.SVD_PHASE,
                   residual=vector_rules.SVD_RESIDUAL),
    MatrixFunction("eigh", "w[k], U[i,k] := eigh(A[i,j], keep=D)", {"S": "k", "U": "ik"},
                   numerics.eigh, vector_rules.EIGH, thirds=15, workspace=5, real="S", is_hermitian=True,
                   is_square=True, keywords=("keep", "lowest", "highest"), values_alone=numerics.eigenvalues,
                   phase=vector_rules.EIGH_PHASE, residual=vector_rules.EIGH_RESIDUAL),
    MatrixFunction("qr", "Q[i,k], R[k,j] := qr(A[i,j])", {"Q": "ik", "R": "kj"},
                   numerics.qr, rules.QR, thirds=4, workspace=4),
    MatrixFunction("solve", _SOLVING, {"X": "jk"}, numerics.solve, rules.SOLVE, arity=2, is_square=True,
                   keywords=FLAGS, flaw=_SINGULAR, reuses="factorise"),
    MatrixFunction("solve lower", _SOLVING, {"X": "jk"}, numerics.solve_lower, rules.SOLVE_LOWER, thirds=0,
                   arity=2, is_square=True, triangle="tril", flaw=_SINGULAR, reuses="a triangle"),
    MatrixFunction("solve upper", _SOLVING, {"X": "jk"}, numerics.solve, rules.SOLVE_UPPER, thirds=0, arity=2,
                   is_square=True, triangle="triu", flaw=_SINGULAR, reuses="a triangle"),
    MatrixFunction("solve positive", _SOLVING, {"X": "jk"}, numerics.solve_positive, rules.SOLVE_POSITIVE,
                   workspace=3, arity=2, is_square=True, flaw=_INDEFINITE, reuses="factorise positive"),
    MatrixFunction("logdet", "L := logdet(A[i,j])", {"L": ""},
                   numerics.logdet, rules.LOGDET, real="L", is_square=True, may_be_infinite=True,
                   reuses="factorise"),
    MatrixFunction("slogdet", "sign, L := slogdet(A[i,j])", {"P": "", "L": ""}, numerics.slogdet,
                   rules.LOGDET, real="L", is_square=True, may_be_infinite=True, phase=rules.SLOGDET_PHASE,
                   reuses="factorise"),
    MatrixFunction("det", "D := det(A[i,j])", {"D": ""}, numerics.det, rules.DET, is_square=True,
                   may_be_infinite=True, reuses="factorise"),
    _in_formulas("inv", "X", numerics.inverse, rules.INVERSE, thirds=3, flaw=_SINGULAR, reuses="factorise"),
    _in_formulas("cholesky", "L", numerics.cholesky, rules.CHOLESKY, flaw=_INDEFINITE,
                 reuses="factorise positive"),
    _in_formulas("expm", "X", numerics.expm, rules.EXPM, thirds=30, workspace=12),
    _in_formulas("cofactors", "C", numerics.cofactors, rules.COFACTORS, thirds=4, workspace=8,
                 may_be_infinite=True, is_internal=True, reuses="factorise"),
    MatrixFunction("expm_derivative", "X[j,k] := expm_derivative(A[i,j], B[i,k])", {"X": "jk"},
                   numerics.expm_derivative, rules.EXPM_DERIVATIVE, thirds=90, workspace=26, arity=2,
                   is_square=True, is_internal=True),
    MatrixFunction("watched", "X[j,k] := watched(A[i,j], B[i,k])", {"X": "jk"}, numerics.watched,
                   vector_rules.WATCHED, thirds=0, arity=2, is_square=True, is_internal=True),
    # The planner adds these. What they hold is for targets/cpu/lapack.py to say, and zeros say nothing.
    *[MatrixFunction(name, "", {"F": "ij", "P": "i"}, numerics.no_factors, rules.NOTHING, is_square=True,
                     is_internal=True) for name in ("factorise", "factorise positive")],
    # The planner writes `warn_if` as this.
    MatrixFunction("a warning", "", {"X": "ij"}, numerics.warning, "", thirds=0, is_internal=True),
)
# fmt: on

MATRIX_FUNCTIONS = {row.name: row for row in _ROWS}
#: In a formula, these give an entry of a new matrix, and the others use up their indices.
ENTRY_FUNCTIONS = ("funm", *[row.name for row in _ROWS if row.gives_entries])
DETERMINANTS = ("det", "logdet")
