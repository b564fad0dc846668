"""How a change of the matrix looks in its present vectors, written as language/matrix_rules.py is.

An `svd` is the `eigh` of [[0, A], [Aᴴ, 0]], whose values come with both signs. Either way the vectors are the
columns of `Z`. `Z0` is the same, frozen, and `R` is the change applied to it.
"""

_CHANGE = "change[@,i,j] := variation(A[@,i,j])"

# `y` is the diagonal of the matrix in the frozen vectors, and `N` the rest. `x` is the values themselves.
# `K` is `N` with the true vectors on its left. Only a third derivative asks how `x` changes, and close values
# spoil the answer.
_BASIS = """
X[@,k,l] := conj(Z0[@,i,k])*R[@,i,l]
y[@,k] := values[@,k] + real(X[@,k,k])
rise[@,k] := real(sum[i](conj(R[@,i,k])*Z[@,i,k])/sum[i](conj(Z0[@,i,k])*Z[@,i,k]))
scale[@] := max[k](abs(values[@,k]))
is_close[@,k] := any[l]((k != l) & ~(1 + ((values[@,k] - values[@,l])/scale[@])^4 > 1))
rise[@,k] := variation(warn_if(is_close[@,k], rise[@,k]))
x[@,k] := values[@,k] + rise[@,k]
N[@,k,l] := where(k == l, 0, X[@,k,l])
turned[@,i,k] := variation(Z[@,i,k])
lead[@,k,l] := conj(turned[@,i,k])*(R[@,i,l] - Z0[@,i,l]*real(X[@,l,l]))
K[@,k,l] := N[@,k,l] + lead[@,k,l]
"""

EIGH = f"""{_CHANGE}
values[@,k] := stop_gradient(S[@,k])
Z[@,i,k] := U[@,i,k]
Z0[@,i,k] := stop_gradient(U[@,i,k])
R[@,i,k] := (change[@,i,j] + conj(change[@,j,i]))/2*Z0[@,j,k]
{_BASIS}
return x, y, Z, Z0, N, K
"""

# `Y0` is the part of `R` that leaves the span of the frozen vectors, and `Y` the part that leaves that of the
# true ones. `W` is `Y0` as the true vectors see it.
SVD = f"""{_CHANGE}
values[@,m] := concat(stop_gradient(S[@,k]), -stop_gradient(S[@,l]))
left[@,i,m] := concat(U[@,i,k]/sqrt(2), U[@,i,l]/sqrt(2))
right[@,j,m] := concat(conj(V[@,k,j])/sqrt(2), -conj(V[@,l,j])/sqrt(2))
Z[@,m,k] := concat(left[@,i,k], right[@,j,k])
Z0[@,i,k] := stop_gradient(Z[@,i,k])
upper[@,i,k] := change[@,i,j]*stop_gradient(right[@,j,k])
lower[@,j,k] := conj(change[@,i,j])*stop_gradient(left[@,i,k])
R[@,m,k] := concat(upper[@,i,k], lower[@,j,k])
{_BASIS}
Y0[@,i,l] := where(size(A,-2) != size(A,-1), R[@,i,l] - sum[k](Z0[@,i,k]*X[@,k,l]), 0)
Y[@,i,l] := where(size(A,-2) != size(A,-1),
    Y0[@,i,l] - sum[k](turned[@,i,k]*K[@,k,l]) - sum[k](Z0[@,i,k]*lead[@,k,l]), 0)
W[@,i,k] := where(size(A,-2) != size(A,-1), Y0[@,i,k] + sum[j,l](Y0[@,i,l]*conj(Z0[@,j,l])*turned[@,j,k]), 0)
return x, y, Z, Z0, N, K, Y0, Y, W
"""
