"""The derivatives of `eigh` and `svd` through the turning of their vectors, written as in matrix_rules.py.

They divide by the gaps between values, and warn where that may spoil them. Sums over all the vectors do not
come here: calculus/spectral differentiates those at any gap.
"""


def is_negligible(value: str, scale: str) -> str:
    """Below 2e-12 of the scale, or in single precision about 64 of its rounding errors."""
    return f"(({value} <= 2e-12*{scale}) | ({scale} + {value}/128 == {scale}))"


def is_significant(value: str, scale: str) -> str:
    """Above the fourth root of the rounding error: 1e-4 of the scale, or 0.02 in single precision."""
    return f"(1 + ({value}/{scale})^4 > 1)"


def _reciprocal(value: str) -> str:
    return f"where({is_negligible(f'abs({value})', 'scale[@]')}, 0, 1/({value}))"


# The values again, written so that their derivatives go straight to A. A cotangent of S then always comes
# from the user's formula, which is what the warnings need to know.
_CHANGE = "change[@,i,j] := variation(A[@,i,j])"
_EIGENVALUES = f"""{_CHANGE}
rise[@,k] := conj(stop_gradient(U[@,i,k]))*(change[@,i,j] + conj(change[@,j,i]))/2*U[@,j,k]
S[@,k] := stop_gradient(S[@,k]) + real(rise[@,k]/sum[i](conj(stop_gradient(U[@,i,k]))*U[@,i,k]))
"""
_SINGULAR_VALUES = f"""{_CHANGE}
left[@,k] := conj(stop_gradient(U[@,i,k]))*U[@,i,k]
lag[@,k] := sum[j](stop_gradient(V[@,k,j])*conj(V[@,k,j])) - left[@,k]
lag[@,k] := variation(lag[@,k])
rise[@,k] := conj(stop_gradient(U[@,i,k]))*change[@,i,j]*conj(V[@,k,j])
S[@,k] := stop_gradient(S[@,k]) + real((rise[@,k] + stop_gradient(S[@,k])*lag[@,k])/left[@,k])
"""

# Between equal values there is no gap to divide by. Their vectors then do not turn into one another, which
# is right for a result that depends only on the subspace that they span.
_GAPS = f"""
scale[@] := max[k](abs(stop_gradient(S[@,k])))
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

EIGH = f"""{_EIGENVALUES}{_GAPS}
J[@,k,l] := conj(U[@,i,k])*dU[@,i,l]
turn[@,k,l] := (J[@,k,l] - conj(J[@,l,k]))/2
# before
P[@,k,l] := by_gap[@,k,l]*turn[@,k,l] + where(k == l, dS[@,k], 0)
# after
dA[@,i,j] := U[@,i,k]*P[@,k,l]*conj(U[@,j,l])
"""

SVD = f"""{_SINGULAR_VALUES}{_GAPS}
by_sum[@,k,l] := {_reciprocal("S[@,l] + S[@,k]")}
by_value[@,k] := {_reciprocal("S[@,k]")}
J[@,k,l] := conj(U[@,i,k])*dU[@,i,l]
K[@,k,l] := V[@,k,j]*conj(dV[@,l,j])
J_skew[@,k,l] := (J[@,k,l] - conj(J[@,l,k]))/2
K_skew[@,k,l] := (K[@,k,l] - conj(K[@,l,k]))/2
turn[@,k,l] := J_skew[@,k,l] + K_skew[@,k,l]
# A vector of the longer side can also leave the span of the others.
tall[@,i,k] := where(size(A,-2) > size(A,-1), dU[@,i,k] - sum[l](U[@,i,l]*J[@,l,k]), 0)
wide[@,k,j] := where(size(A,-2) < size(A,-1), dV[@,k,j] - sum[l](conj(K[@,l,k])*V[@,l,j]), 0)
# before
P[@,k,l] := by_gap[@,k,l]*turn[@,k,l] + by_sum[@,k,l]*(J_skew[@,k,l] - K_skew[@,k,l])
P[@,k,l] := P[@,k,l] + where(k == l, dS[@,k], 0)
# after
dA[@,i,j] := sum[k,l](U[@,i,k]*P[@,k,l]*V[@,l,j]) + sum[k](tall[@,i,k]*by_value[@,k]*V[@,k,j])
    + sum[k](U[@,i,k]*by_value[@,k]*wide[@,k,j])
"""

# `pull` is the size of a vector's cotangent. `apart` is the gap of a pair, relative to the largest value.
# A result that tells equal values apart has no derivative. One that joins values and vectors has one that is
# 0/0 there, and near there its rounding error is divided by the gap: once, or for a second derivative twice.
_BEFORE = f"""
most[@] := max[k](pull[@,k])
weight[@,k] := abs(stop_gradient(dS[@,k]))
heaviest[@] := max[k](weight[@,k])
share[@,k] := where(most[@] > 0, pull[@,k]/most[@], 0) + where(heaviest[@] > 0, weight[@,k]/heaviest[@], 0)
gap[@,k,l] := stop_gradient({{gap}})
is_tied[@,k,l] := {is_negligible("gap[@,k,l]", "scale[@]")}
apart[@,k,l] := where(is_tied[@,k,l], 0, gap[@,k,l]/scale[@])/(share[@,k] + share[@,l])
matters[@,k,l] := {is_significant("(share[@,k] + share[@,l])", "1")}
joins[@] := ({{uses_values}} | (heaviest[@] > 0)) & ({{uses_vectors}} | (most[@] > 0))
is_doubtful[@,k,l] := matters[@,k,l] & joins[@] & (1 + apart[@,k,l]^2 == 1) | is_tied[@,k,l] & (
    {is_significant("({parting})", "most[@]")} | {is_significant("abs(dS[@,k] - dS[@,l])", "heaviest[@]")}
)
# Where the result takes one vector of a pair and not the other, it may just be at a peak as they turn.
is_doubtful[@,k,l] := is_doubtful[@,k,l] | is_tied[@,k,l] & matters[@,k,l]
    & (pull[@,k] > 0) & (pull[@,l] == 0)
is_noise[@,k,l] := pull[@,k] + pull[@,l] + abs(turn[@,k,l])/1024 == pull[@,k] + pull[@,l]
risk[@,k,l] := where(matters[@,k,l] & (1 + apart[@,k,l]^4 == 1), where(
    joins[@] | (most[@] == 0), 1e6, where(is_noise[@,k,l] & ~is_tied[@,k,l], 1e-4/apart[@,k,l], 0)
), 0)
# Rounding errors are not divided by a small gap. They keep their derivatives.
noise[@,k,l] := variation(turn[@,k,l])
turn[@,k,l] := where(is_noise[@,k,l] & ~joins[@] & (1 + apart[@,k,l]^2 == 1), noise[@,k,l], turn[@,k,l])
"""
_AFTER = """
watch[@,l,m] := watched(by_gap[@,k,l], risk[@,k,m])
watch[@,k,l] := variation(watch[@,k,l])
P[@,k,l] := P[@,k,l] + watch[@,k,l]
"""
#: `watched` is 0. Its cotangent is the direction of a second derivative, in the basis of the vectors.
WATCHED = """
direction[@,k,l] := abs(stop_gradient(dX[@,k,l]))
is_doubtful[@,k,l] := direction[@,k,l]*B[@,k,l] > max[m,n](direction[@,m,n])
dA[@,k,l] := warn_if(is_doubtful[@,k,l], where(B[@,k,l] < 0, dX[@,k,l], 0))
"""


def with_warnings(rule: str, uses_values: bool, uses_vectors: bool) -> str:
    """The flags say that a formula reads those, so that even a cotangent of zero may depend on them."""
    pull, gap, parting = "max[i](abs(dU[@,i,k]))", "abs(S[@,l] - S[@,k])", "abs(turn[@,k,l])"
    # A value has no gap to itself, but a singular value has one to its own negative.
    own = "inf"
    if rule is SVD:
        pull, own = f"{pull} + max[j](abs(dV[@,k,j]))", "S[@,k]"
        leaving = "max[i](abs(tall[@,i,k])) + max[j](abs(wide[@,k,j]))"
        twist = "where(by_sum[@,k,l] == 0, abs(J_skew[@,k,l] - K_skew[@,k,l]), 0)"
        parting = f"where(k == l, {leaving}, {parting}) + {twist}"
    before = f"pull[@,k] := stop_gradient({pull})" + _BEFORE.format(
        gap=f"where(k == l, {own}, {gap})",
        parting=parting,
        uses_values=uses_values,
        uses_vectors=uses_vectors,
    )
    warning = "dA[@,i,j] := warn_if(any[k,l](is_doubtful[@,k,l]), dA[@,i,j])"
    return rule.replace("# before", before).replace("# after", _AFTER) + warning


# A change that splits equal values is not followed by the factors, and so shows in the residual. Its value
# is zero, but its derivative is not: the vectors carry the residual along as they turn. These give the
# further cotangents of the vectors that come of that, and make second derivatives right at equal values.
EIGH_RESIDUAL = f"""{_EIGENVALUES}
residual[@,i,j] := (A[@,i,j] + conj(A[@,j,i]))/2 - sum[k](U[@,i,k]*S[@,k]*conj(U[@,j,k]))
N[@,i,j] := variation(residual[@,i,j])
C[@,i,j] := N[@,i,m]*dA[@,m,j]
dU[@,i,k] := (C[@,i,j] - conj(C[@,j,i]))*U[@,j,k]
"""

SVD_RESIDUAL = f"""{_SINGULAR_VALUES}
residual[@,i,j] := A[@,i,j] - sum[k](U[@,i,k]*S[@,k]*V[@,k,j])
N[@,i,j] := variation(residual[@,i,j])
X[@,i,k] := N[@,i,j]*conj(dA[@,m,j])*U[@,m,k]
Y[@,k,j] := V[@,k,n]*conj(N[@,i,n])*dA[@,i,j]
dU[@,i,k] := (X[@,i,k] - sum[l,m](U[@,i,l]*conj(U[@,m,l])*X[@,m,k])
    - sum[j,m](dA[@,i,j]*conj(N[@,m,j])*U[@,m,k]))
dV[@,k,j] := (sum[l,n](Y[@,k,n]*conj(V[@,l,n])*V[@,l,j]) - Y[@,k,j]
    + sum[i,n](V[@,k,n]*conj(dA[@,i,n])*N[@,i,j]))
return dU, dV
"""
