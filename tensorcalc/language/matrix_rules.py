"""The derivatives of the matrix functions other than `eigh` and `svd`, in the notation.

`@` stands for the indices of the batch, and `dX` is the cotangent of `X`. The matrices are `A` and `B`, and
their factors have the names that matrix_functions.py gives them.
"""

from tensorcalc.language.vector_rules import is_negligible

# Only the leading square of R decides Q. A zero on its diagonal is replaced, to keep the result finite.
QR = f"""
square[@,k,l] := R[@,k,l] (l in range(size(R,-2)))
scale[@,l] := max[k](abs(stop_gradient(square[@,k,l])))
is_zero[@,k] := {is_negligible("abs(square[@,k,k])", "scale[@,k]")}
square[@,k,l] := where((k == l) & is_zero[@,l], where(scale[@,l] == 0, 1, scale[@,l]), conj(square[@,k,l]))
J[@,k,l] := conj(Q[@,i,k])*dQ[@,i,l]
T[@,k,l] := J[@,k,l] - sum[j](dR[@,k,j]*conj(R[@,l,j]))
P[@,k,l] := where(k < l, 0, (T[@,k,l] - conj(T[@,l,k]))/where(k == l, 2, 1)) - J[@,k,l]
C[@,i,k] := dQ[@,i,k] + sum[l](Q[@,i,l]*P[@,l,k])
Z[@,i,l] := solve(square[@,k,l], C[@,i,k])
dA[@,i,j] := sum[k](Q[@,i,k]*dR[@,k,j]) + Z[@,i,pad(j)]
"""

_SOLVE = """
adjoint[@,j,i] := conj(A[@,i,j])
dB[@,i,k] := solve(adjoint[@,j,i], dX[@,j,k]{})
dA[@,i,j] := where({}, -sum[k](dB[@,i,k]*conj(X[@,j,k])), 0)
return dA, dB
"""
SOLVE = _SOLVE.format("", "True")
SOLVE_LOWER = _SOLVE.format(", upper=True", "j <= i")
SOLVE_UPPER = _SOLVE.format(", lower=True", "j >= i")

SOLVE_POSITIVE = """
dB[@,j,k] := solve(A[@,i,j], dX[@,i,k], positive=True)
dA[@,i,j] := -(sum[k](dB[@,i,k]*conj(X[@,j,k])) + sum[k](X[@,i,k]*conj(dB[@,j,k])))/2
return dA, dB
"""

CHOLESKY = """
adjoint[@,j,i] := conj(L[@,i,j])
P[@,k,l] := where(k < l, 0, sum[i](adjoint[@,k,i]*dL[@,i,l])/where(k == l, 2, 1))
half[@,i,l] := solve(adjoint[@,k,i], P[@,k,l], upper=True)
half[@,l,i] := conj(half[@,i,l])
whole[@,j,i] := solve(adjoint[@,l,j], half[@,l,i], upper=True)
dA[@,i,j] := (whole[@,i,j] + conj(whole[@,j,i]))/2
"""

NOTHING = "dA[@,i,j] := where(False, A[@,i,j], 0)"

INVERSE = "dA[@,i,j] := -conj(X[@,k,i])*dX[@,k,l]*conj(X[@,j,l])"

LOGDET = """
adjoint[@,j,i] := conj(A[@,i,j])
dA[@,i,j] := dL[@]*inv[i,j](adjoint[@,i,j])
"""
#: The sign of a complex determinant turns with the imaginary part of its logarithm.
SLOGDET_PHASE = "dL[@] := dL[@] + im*imag(conj(P[@])*dP[@])"

DET = "dA[@,i,j] := dD[@]*conj(cofactors[i,j](A[@,i,j]))"

# Nothing here divides, so it holds for singular matrices too.
COFACTORS = """
U[@,i,k], S[@,k], V[@,k,j] := svd(A[@,i,j])
phase[@] := det[i,j](sum[k](U[@,i,k]*V[@,k,j]))
others[@,k,l] := prod[m](where(m == l, 1, where(m == k, 1, S[@,m])))
    (k in range(size(S,-1)), l in range(size(S,-1)))
G[@,k,l] := U[@,i,k]*dC[@,i,j]*V[@,l,j]
trace[@,l] := sum[k](where(k == l, 0, others[@,k,l]*G[@,k,k]))
P[@,l,k] := conj(phase[@])*where(k == l, trace[@,l], -others[@,k,l]*G[@,k,l])
dA[@,i,j] := U[@,i,k]*P[@,k,l]*V[@,l,j]
"""

EXPM = """
adjoint[@,j,i] := conj(A[@,i,j])
dA[@,j,k] := expm_derivative(adjoint[@,i,j], dX[@,i,k])
"""

# The derivative along B is the upper right block of the exponential of [[A, B], [0, A]].
EXPM_DERIVATIVE = """
adjoint[@,j,i] := conj(A[@,i,j])
dB[@,j,k] := expm_derivative(adjoint[@,i,j], dX[@,i,k])
blocks[@,s,i,t,j] := where(s == t, adjoint[@,i,j], where(s > t, conj(B[@,j,i]), 0))
    (s in range(2), t in range(2))
corner[@,s,i,u,k] := where(s < u, dX[@,i,k], 0) (s in range(2), u in range(2))
whole[@,t,j,u,k] := expm_derivative(blocks[@,s,i,t,j], corner[@,s,i,u,k])
dA[@,j,k] := whole[@,t,j,t,k]
return dA, dB
"""
