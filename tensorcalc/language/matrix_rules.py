"""The derivatives of the matrix functions, in the notation.

`@` stands for the indices of the batch, and `dX` is the cotangent of `X`. The matrices are `A` and `B`, and
their factors have the names that matrix_functions.py gives them.
"""


def _is_negligible(value: str, scale: str) -> str:
    """Below 2e-12 of the scale, or in single precision about 64 of its rounding errors."""
    return f"({value} <= 2e-12*{scale}) | ({scale} + {value}/128 == {scale})"


def _reciprocal(value: str) -> str:
    return f"where({_is_negligible(f'abs({value})', 'scale[@]')}, 0, 1/({value}))"


# Between equal values there is no gap to divide by. Their vectors then do not turn into one another, which
# is right for a result that depends only on the subspace that they span.
_GAPS = f"""
scale[@] := max[k](abs(S[@,k]))
by_gap[@,k,l] := {_reciprocal("S[@,l] - S[@,k]")}
"""

#: Complex vectors turn their phase so that their largest entries stay real. This adds that to `dU`.
_PHASE = """
pivot[@,k] := argmax[i](real(U[@,i,k]))
turn[@,k] := imag(sum[i](conj(U[@,i,k])*dU[@,i,k])){}
dU[@,i,k] := dU[@,i,k] - where(i == pivot[@,k], im*turn[@,k]/real(U[@,i,k]), 0)
"""
EIGH_PHASE = _PHASE.format("")
SVD_PHASE = _PHASE.format(" - imag(sum[j](conj(V[@,k,j])*dV[@,k,j]))")

EIGH = f"""{_GAPS}
J[@,k,l] := conj(U[@,i,k])*dU[@,i,l]
P[@,k,l] := by_gap[@,k,l]*(J[@,k,l] - conj(J[@,l,k]))/2 + where(k == l, dS[@,k], 0)
dA[@,i,j] := U[@,i,k]*P[@,k,l]*conj(U[@,j,l])
"""

SVD = f"""{_GAPS}
by_sum[@,k,l] := {_reciprocal("S[@,l] + S[@,k]")}
by_value[@,k] := {_reciprocal("S[@,k]")}
J[@,k,l] := conj(U[@,i,k])*dU[@,i,l]
K[@,k,l] := V[@,k,j]*conj(dV[@,l,j])
J_skew[@,k,l] := (J[@,k,l] - conj(J[@,l,k]))/2
K_skew[@,k,l] := (K[@,k,l] - conj(K[@,l,k]))/2
P[@,k,l] := by_gap[@,k,l]*(J_skew[@,k,l] + K_skew[@,k,l]) + by_sum[@,k,l]*(J_skew[@,k,l] - K_skew[@,k,l])
P[@,k,l] := P[@,k,l] + where(k == l, dS[@,k], 0)
# A vector of the longer side can also leave the span of the others.
tall[@,i,k] := where(size(A,-2) > size(A,-1), (dU[@,i,k] - sum[l](U[@,i,l]*J[@,l,k]))*by_value[@,k], 0)
wide[@,k,j] := where(size(A,-2) < size(A,-1), (dV[@,k,j] - sum[l](conj(K[@,l,k])*V[@,l,j]))*by_value[@,k], 0)
dA[@,i,j] := sum[k,l](U[@,i,k]*P[@,k,l]*V[@,l,j]) + sum[k](tall[@,i,k]*V[@,k,j])
    + sum[k](U[@,i,k]*wide[@,k,j])
"""

# Only the leading square of R decides Q. A zero on its diagonal is replaced, to keep the result finite.
QR = f"""
square[@,k,l] := R[@,k,l] (l in range(size(R,-2)))
scale[@,l] := max[k](abs(stop_gradient(square[@,k,l])))
is_zero[@,k] := {_is_negligible("abs(square[@,k,k])", "scale[@,k]")}
square[@,k,l] := where((k == l) & is_zero[@,l], where(scale[@,l] == 0, 1, scale[@,l]), conj(square[@,k,l]))
J[@,k,l] := conj(Q[@,i,k])*dQ[@,i,l]
T[@,k,l] := J[@,k,l] - sum[j](dR[@,k,j]*conj(R[@,l,j]))
P[@,k,l] := where(k < l, 0, (T[@,k,l] - conj(T[@,l,k]))/where(k == l, 2, 1)) - J[@,k,l]
C[@,i,k] := dQ[@,i,k] + sum[l](Q[@,i,l]*P[@,l,k])
Z[@,i,l] := solve(square[@,k,l], C[@,i,k])
dA[@,i,j] := sum[k](Q[@,i,k]*dR[@,k,j]) + Z[@,i,pad(j)]
"""

SOLVE = """
adjoint[@,j,i] := conj(A[@,i,j])
dB[@,i,k] := solve(adjoint[@,j,i], dX[@,j,k])
dA[@,i,j] := -dB[@,i,k]*conj(X[@,j,k])
return dA, dB
"""

LOGDET = """
identity[@,i,k] := where(i == k, A[@,i,k]^0, 0)
inverse[@,j,k] := solve(A[@,i,j], identity[@,i,k])
dA[@,i,j] := dL[@]*conj(inverse[@,j,i])
"""


# A change that splits equal values is not followed by the factors, and so shows in the residual. Its value
# is zero, but its derivative is not: the vectors carry the residual along as they turn. These give the
# further cotangents of the vectors that come of that, and make second derivatives right at equal values.
EIGH_RESIDUAL = """
residual[@,i,j] := (A[@,i,j] + conj(A[@,j,i]))/2 - sum[k](U[@,i,k]*S[@,k]*conj(U[@,j,k]))
N[@,i,j] := residual[@,i,j] - stop_gradient(residual[@,i,j])
C[@,i,j] := N[@,i,m]*dA[@,m,j]
dU[@,i,k] := (C[@,i,j] - conj(C[@,j,i]))*U[@,j,k]
"""

SVD_RESIDUAL = """
residual[@,i,j] := A[@,i,j] - sum[k](U[@,i,k]*S[@,k]*V[@,k,j])
N[@,i,j] := residual[@,i,j] - stop_gradient(residual[@,i,j])
X[@,i,k] := N[@,i,j]*conj(dA[@,m,j])*U[@,m,k]
Y[@,k,j] := V[@,k,n]*conj(N[@,i,n])*dA[@,i,j]
dU[@,i,k] := (X[@,i,k] - sum[l,m](U[@,i,l]*conj(U[@,m,l])*X[@,m,k])
    - sum[j,m](dA[@,i,j]*conj(N[@,m,j])*U[@,m,k]))
dV[@,k,j] := (sum[l,n](Y[@,k,n]*conj(V[@,l,n])*V[@,l,j]) - Y[@,k,j]
    + sum[i,n](V[@,k,n]*conj(dA[@,i,n])*N[@,i,j]))
return dU, dV
"""
