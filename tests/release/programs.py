"""The programs that the next record will hold, by topic. A plain string is a case with default inputs."""

import numpy as np

from tests.release.cases import INPUTS, case, real

inf, nan = np.inf, np.nan


def _as(dtype, name):
    return INPUTS[name].astype(dtype)


PRODUCTS = [
    case("y[i,k] := A[i,j]*B[j,k]", derivatives=2),
    "y[k,i] := A[i,j]*B[j,k]",
    "y[j,i] := A[i,j]",
    "y[i] := x[i]",
    "s := A[i,j]",
    "s := M[i,i]",
    "y[i] := M[i,i]",
    "y[i,j] := x[i]*v[j]",
    case("s := x[i]*M[i,j]*x[j]", derivatives=2),
    "y[i,l] := C[i,j]*C[j,k]*C[k,l]",
    "y[b,i] := T[b,j,i]*A[b,j]",
    "y[j] := T[i,j,i]",
    "s := x[i]*u[i]*p[i]",
    "y[a,A,c,C] := F[x,a,z,b]*F[x,c,w,b]*F[w,C,y,B]*F[z,A,y,B]",
    "y[i] := 2*a*A[i,j]*x[j]/3",
]

TEXT = [
    "h[i] := A[i,j]*x[j]; s := h[i]^2",
    "h[i] := A[i,j]*x[j]\ns := h[i]^2\n",
    "# a comment; with := signs\ny[i] := 2*x[i]  # another",
    "y[i] := (x[i]\n  * u[i]\n)",
    "y[i] := x[i] +\n  u[i]",
    "y[i] := x[i]\n  - u[i]",
    "y[i] := x[i]  # first\n\n  * u[i]",
    "y[i] := A[i,\n j]^2\n |> sqrt",
    "y[i] := f[i+k]\n  (k in range(3))",
    case("s := x[i]; y[i] := x[i]/s; return y, s", derivatives=2),
    "s := x[i]*u[i]; t := s^2; return s",
    "s := x[i]; t := x[i]^2; return (t, s)",
    "y[i] := 2*x[i]; return y, x",
    "given x, A\ny[i] := A[i,j]*x[j]",
    "given real x, A; y[i] := A[i,j]*x[j]",
    "given u, x; y[i] := 3*x[i]",
    "y[i,i'] := A[i,j]*A[i',j]",
    "y[i'',i] := A[i,i']*B[i',i'']",
    case("ψ[α] := Γ[α,β]*größe[β]", Γ=real(2, 3), größe=real(3)),
    case("y[i] := ﬁ[i]*µ + ℌ[i]", fi=real(3), μ=0.5, H=real(3, seed=1)),
    "y[A] := A[A,a]*x[a]",
    case(
        "y[j] := mean[j]*pi[j] + exp[j]*exp(sum[j])",
        mean=real(2),
        pi=real(2, seed=1),
        exp=real(2),
        sum=real(2),
    ),
    case("y[i] := order[i]*progress + optimize", order=real(2), progress=0.5, optimize=2.0),
    case("y[i] := given[i] + real[i]", given=real(2), real=real(2, seed=1)),
    case("y[if] := def[if]*reversed + break[if]", reversed=2.0, **{"def": real(2), "break": real(2)}),
    case("softmax[i] := erf[i]*int + stack[i]", erf=real(2), int=2.0, stack=real(2, seed=1)),
    "x[i] := x[i]^2; x[i] := x[i] + 1",
    case("y[i] := x[i]*dx[i]*dy[i]", dx=real(3), dy=real(3, seed=1), derivatives=2),
    case("t[i] := t2[i]^2; y := sin(t[i])*t2[i]", t2=real(3)),
]

PASTED = [
    "h[i] := A[i,j]*x[j]\r\ns := h[i]^2\r\n",
    "\ufeffy[i] := 2*x[i]",
    "y[i]\t:=\tx[i]\t+ 1",
    "y[i]\u00a0:=\u00a0x[i]\u2009*\u202fu[i]",
    "\n\n    h[i] := x[i]^2\n\n        s := h[i]*u[i]\n  ",
    "s := x[i]*u[i];",
    "y[i] := −x[i] − u[i]",
    "y[i] := x[i] × u[i] · p[i]",
    "y[i] ≔ x[i]/2",
    "y[i] := f[i+k] (k ∈ range(4))",
    "y[i,i′] := A[i,j]*A[i′,j]",
    "y[i,i’] := A[i,j]*A[i',j]",
    "y[i] := x[i]**2 + 2**u[i]",
    "y[…] := T[…,k]",
    "y[i] := where((x[i] ≤ u[i]) & (x[i] ≠ 0) | (p[i] ≥ 0.4), x[i], p[i])",
    "y [ i ] := A [ i , j ] * x [ j ]",
    "y[i]:=A[i,j,]*x[j\u200b]",
]

OPERATORS = [
    "y[i] := x[i] + u[i]*p[i] - x[i]/p[i]",
    "y[i] := x[i] - u[i] - p[i]",
    "y[i] := x[i]/u[i]/p[i]*2",
    "y[i] := x[i] - (u[i] - p[i])/(p[i]*a)",
    "y[i] := -x[i]^2 + (-x[i])^2*3 + +u[i]",
    case("y[i] := p[i]^u[i]^2", derivatives=2),
    "y[i] := (p[i]^u[i])^2 + 2^-x[i] + p[i]^-1.5",
    "y[i] := x[i] // p[i] + u[i] // 0.25",
    "y[i] := x[i] % p[i] + u[i] % -0.25",
    case("y[i] := g[i] // 2*10 + g[i] % -3", g=[7, -5, 1]),
    "y[i] := g[i]/2",
    "y[i] := g[i]^2 - 2^I[i]",
    "y[i] := x[i] < u[i]",
    case(
        "y[i] := (g[i] <= 4) + 2*(g[i] >= 4) + 4*(g[i] == 7) + 8*(g[i] != -3) + 16*(g[i] > 4)",
        gradients={"g": [0.0, 0, 0]},
    ),
    "y[i] := 0 < x[i] < 0.5",
    "y[i] := m[i] & ~o[i] | ~m[i] & o[i]",
    "y[i] := ~(m[i] | False) & True",
    "y[i] := ((x[i] > 0) & (u[i] > 0))*p[i]",
    "y[i] := 1e-2*x[i] + .5 + 2. + 1_000 + 0x10 + 0b11 + 0o7 + 1E1",
    "y[i] := pi*x[i] + π",
    "y[i] := min(x[i], inf) + max(u[i], -inf)",
    "y[i] := x[i]*im + 2j + 0.5J",
    "y[j] := 1j*x[j] + 2*j",
    "y[i] := a*x[i] + i",
    "y[i] := $a*x[i] + $n",
    "y[c] := x[c]*$c",
    "y[i,j] := (i == j) + M[i,j]",
    "s := a^2 + sin(a)",
    "s := 1 + 2*3",
    "y[i] := x[i]/sqrt(size(A, 0)) + size(A, -1)",
    "s := x[i]; y[i] := u[i] - s",
]

_OF_ANY_SIGN = "exp expm1 log1p sin cos tan asin acos atan sinh cosh tanh abs abs2 sigmoid softplus"
FUNCTIONS = [
    *[f"y[i] := {name}(x[i])" for name in _OF_ANY_SIGN.split()],
    *[f"y[i] := {name}(p[i])" for name in ("log", "log2", "log10", "sqrt")],
    *[f"y[i] := {name}(3*x[i])*u[i]" for name in ("sign", "floor", "ceil", "relu")],
    *[f"y[i] := {name}(x[i], u[i])" for name in ("atan2", "max", "min", "mul_no_nan")],
    "y[i] := arcsin(x[i]) + 2*arccos(x[i]) + 4*arctan(x[i]) + 8*arctan2(x[i], u[i])",
    "y[i] := absolute(x[i]) + 2*fabs(u[i]) + 4*maximum(x[i], u[i]) + 8*minimum(x[i], p[i])",
    "y[i] := power(p[i], x[i]) + 2*pow(x[i], 3) + 4*square(u[i]) + 8*negative(x[i])",
    "y[i] := max(x[i], u[i], p[i]) - 2*min(x[i], u[i], 0.1)",
    "y[i] := where(x[i] > u[i], x[i]^2, u[i])",
    "y[i] := ifelse(m[i], x[i], 2)",
    case("s := tanh(x[i])*exp(u[i]) + log(p[i])*sigmoid(x[i])", derivatives=2),
    case("s := sin(x[i])*x[i]", derivatives=3),
    case("y[i] := x[i]*stop_gradient(x[i])", gradients={"x": INPUTS["x"]}),
]

COMPLEX = [
    case("y[i] := Z[i,j]*z[j]", derivatives=2),
    "s := conj(z[i])*H[i,j]*z[j]",
    "y[i] := conjugate(z[i])/q[i]",
    "y[i] := real(z[i]) + 2*imag(z[i]*q[i])",
    case("s := abs2(z[i])*abs(q[i])", derivatives=2),
    "y[i] := sign(z[i])",
    case("y[i] := exp(z[i])*log(q[i])", derivatives=2),
    "y[i] := sqrt(z[i]) + tanh(q[i])*sin(z[i])",
    "y[i] := z[i]^q[i] + z[i]^3",
    case("y[i] := A[i,j]*z[j]", derivatives=2),
    "y[i] := exp(im*x[i])*z[i]",
    "y[k] := x[t]*exp(-2*pi*im*k*t/3) (k in range(3))",
    "(*) s := z[i]",
    "(mean) y[j] := Z[i,j]",
    "y[I[e] in range(3)] := z[e]*q[J[e]]",
    "y[i] := where(real(z[i]) > 0, z[i], conj(q[i]))",
]

REDUCTIONS = [
    "y[i] := exp(A[i,j])",
    *[f"({name}) y[i] := A[i,j]*x[j]" for name in ("+", "*", "max", "min", "mean", "logsumexp")],
    *[f"({name}) y[i] := A[i,j]" for name in ("argmax", "argmin")],
    *[f"({name}) y[i] := P[i,j]" for name in "&|"],
    *[
        f"y[i] := {name}[j](A[i,j] + x[j])*v[i]"
        for name in ("sum", "prod", "max", "min", "mean", "logsumexp")
    ],
    "y[i] := argmax[j](A[i,j]) + 10*argmin[j](A[i,j])",
    "y[i] := any[j](P[i,j]) & ~all[j](P[i,j])",
    "(argmax) s := g[i]",
    case("s := argmax[i](g[i]) + 10*argmin[i](g[i])", g=[1, 5, 5, 1], gradients={"g": [0.0] * 4}),
    "(argmin) s := f[k+2] (k in range(-1, 3))",
    "(max) s := A[i,j]",
    "(min) y[i,j] := A[i,k] + B[k,j]",
    "s := sum[i,j](A[i,j]^2)",
    "s := max[i](min[j](A[i,j]) + v[i])",
    case("y[i,k] := exp(A[i,k] - logsumexp[k](A[i,k]))", derivatives=2),
    "y[i] := x[i]/sum[i](x[i]^2)",
    "y[i] := sum[...](T[...,i]^2)",
    "y[i] := max[k](f[i+k]) (k in range(3))",
    case("(*) s := x[i]", derivatives=2),
    "y[i] := A[i,j]^2 |> sqrt",
    "y[i] := exp(A[i,j]) |> log(_)/2",
    "y[i] := A[i,j]*x[j] |> _ + v[i]",
    "y[i] := sqrt <| A[i,j]^2",
    "y[i] := A[i,j]*x[j] |> _*_ + v[i] |> tanh",
    "y[i] := tanh <| sqrt <| A[i,j]^2",
    "(max) y[i] := A[i,j] |> exp",
]

READINGS = [
    "y[i] := sum[j](A[i,j]*x[j]) + v[i]",
    "y[i] := sum[j](A[i,j]*x[j] + v[i])",
    "(+) y[i] := A[i,j]*x[j] + v[i]",
    "@tullio y[i] := A[i,j]*x[j] + v[i]",
    "@tensor y[i] := A[i,j]*x[j] + v[i]",
    "(+) y[i] := tanh(A[i,j]*x[j])",
    "@tullio y[i] := relu(A[i,j]*x[j])",
    "@tensor y[i] := tanh(A[i,j]*x[j])",
    "@tensor y[i] := A[i,j]*x[j] - C[i,k]*v[k]",
    "@tensor s := (C[i,j] - sum[k](A[i,k]*B[k,j]))^2",
    "@tullio (max) y[i] := A[i,j] + v[i]",
    "y[i] := A[i,j]*x[j] + E[i,j]",
    "s := (x[i] - a)^2",
    "s := p[i]*(x[i] - a)",
    "y[i,j] := abs(A[i,k] - E[j,k])",
    "s := ((x[i] - u[i])/p[i])^2",
    "y[i] := exp(-sum[d]((A[i,d] - E[j,d])^2))*w[j]",
    "s := sum[i](log(1 + exp(-x[i]*u[i])))",
    "y[i,j] := C[k,l]*(C[i,k]*A[j,l] - C[j,k]*A[i,l]) (l in range(2))",
]

SUBSCRIPTS = [
    case("y[i,i] := x[i]^2", derivatives=2),
    "y[i,k,i] := A[i,k]",
    "y[i] := A[i,0] - 2*A[i,-1]",
    "y[i] := A[i,$c]",
    case("y[i] := A[i,$c]", c=-2),
    "s := A[1,2]*x[-3]",
    "y[i] := f[i+1] - f[i]",
    case("y[i] := f[i+k]*w[k]", derivatives=2),
    "y[i] := f[2*i+k]*w[k]",
    "y[j] := f[2j]",
    "y[j] := f[2j+1]*x[j]",
    "y[i] := x[$n-1-i]",
    case("y[i] := f[$n*i+$c]", derivatives=0),
    "y[i] := f[$n*i] (i in range(2))",
    "l := size(f, 0); y[i] := f[$l-1-i]*f[i]",
    "y[i,j] := M[i+k,j+l]*C[k,l]",
    "y[i] := x[mod(i+1)] - x[i]",
    "y[i] := x[mod(2*i-k)]*w[k] (i in range(3))",
    "y[i] := x[clamp(i-1)]*x[clamp(i+2)]*x[i]",
    "y[i] := x[pad(i+k-1, 1)]*w[k]",
    "y[i] := x[pad(i+k, 0, 2)]*w[k]",
    "y[i+_] := x[pad(i+k, 2, 0)]*w[k]",
    "y[i] := x[pad(i-1)] + 2*x[pad(i+2)] + u[i]",
    "(max) y[i] := x[pad(i+k-1, 1, value=-inf)] (k in range(3))",
    "y[i] := x[pad(i+1, value=2.5)]*u[i]",
    "y[i] := x[pad(i+k-$r, $r)] (k in range(2*r + 1))",
    case("y[i] := x[I[i]]^2", derivatives=2),
    "y[e] := f[I[e]+k]*w[k]",
    "y[e] := M[I[e],J[e]]",
    "y[i,d] := B[K[i,t],d]*C[i,t]",
    "y[e] := x[I[J[e]]]",
    "y[e] := x[mod(g[e])] + x[clamp(g[e])] + x[pad(g[e])]",
    "(argmax) k[i] := A[i,j]; y[i] := x[k[i]]",
    "y[(i,j)] := A[i,j]",
    "y[(j,i),k] := T[i,j,k]",
    "y[i,j] := f[(i,j)] (j in range(2))",
    "y[i] := f[(i,j)]*x[j]",
    "y[(i,k),(j,l)] := C[i,j]*M[k,l] (k in range(2), l in range(2))",
    "y[...] := T[...,i]*v[i]",
    "y[i,...] := T[...,i]",
    "y[...,i] := T[i,...,0]*x[...]",
    "y[...] := x[...,i]^2",
    "s := A[...]*E[...]",
    "y[_,j] := A[i,j]",
    "y[i,_] := A[i,j]^2",
    "y[i+_] := f[i-1] + f[i+1]",
    "y[i+_] := f[i-k]*x[k]",
    "y[i+_] := x[-i]",
    "y[i+_] := x[-1-i]",
]

RANGES = [
    "y[i] := f[i+k] (k in range(3))",
    "y[i+_] := f[i+k]*k (k in range(-r, r+1))",
    "y[i] := f[i] (i in range(4))",
    "s := f[i]*i (i in range(2, 5))",
    "y[i] := f[i] (i in range(size(f, 0)//2))",
    "y[i] := f[i] (i in range(min(n, size(v, 0))))",
    "s := f[i] (i in range(max(c, 2), where(n > 2, 5, 3)))",
    "y[i,j] := i + 10*j (i in range(2), j in range(n))",
    "s := x[-k] (k in range(-2, 0))",
    "s := M[i+$c,i+$c] (i in range(size(M, 0) - c))",
    "y[i] := f[i+j+k]*v[j]*w[k] (j in range(2))",
    case("y[i] := A[i,j]*x[j]", A=np.zeros((2, 0)), x=np.zeros(0), dtype="float64"),
    case("y[i,j] := x[i]*v[j]", x=np.zeros(0)),
    case("(*) s := x[i] (i in range(0))", dtype="float64"),
    "y[i] := v[i+k]*f[k]",
    case("y[i,k] := A[i,j]*B[j,k]", A=real(1, 1), B=real(1, 2)),
]

TARGETS = [
    case("y[i+k] := x[i]*w[k]", derivatives=2),
    "y[2*i] := x[i]",
    "y[2*i+1 in range(8)] := x[i]",
    "y[I[e] in range(4)] := x[e]",
    "y[I[e] in range(n)] := 1",
    "y[I[e] in range(size(B, 0)), d] := B[J[e],d]*x[e]",
    "y[I[e] in range(3), J[e] in range(2)] := x[e]",
    "y[I[e]+k in range(4)] := x[e]*w[k]",
    "(*) y[I[e] in range(3)] := x[e]",
    "(mean) y[I[e] in range(3)] := x[e]",
    case("(max) y[I[e] in range(3)] := x[e]", gradients={"x": [1.0, 1, 0]}),
    case("(min) y[I[e] in range(3)] := x[e]", gradients={"x": [0.0, 1, 1]}),
    "(logsumexp) y[J[e] in range(2)] := x[e]",
    "(|) y[I[e] in range(3)] := o[e]",
    "(&) y[I[e] in range(3)] := o[e]",
    "y[i] = A[i,j]*x[j]",
    "y[i] = A[i,j]^2 |> sqrt",
    "given v, A, x; v[i] = A[i,j]*x[j]",
    case("y[i] = 2*x[i] (i in range(2))", y=real(3), derivatives=0),
    "x[i] = x[i]*u[i]",
    "v[i] += A[i,j]*x[j]",
    "x[i] -= u[i]^2",
    case("x[i] *= u[i]", derivatives=2),
    "(*) v[i] *= A[i,j]",
    "(+) v[i] *= A[i,j]",
    "@tullio v[i] *= A[i,j]",
    "(max) v[i] ^= A[i,j]",
    "(min) v[i] ^= A[i,j]",
    "(&) m[i] ^= o[i]",
    "(|) m[i] ^= x[i] < 0",
    "M[i,j] += M[j,i]",
    "M[i,i] += a",
    "given A, v; A[i,-1] = v[i]",
    "u[I[e]] += x[e]",
    "given u, I, x; u[I[e]] = x[e]",
    "(max) u[I[e]] ^= x[e]",
    "x[mod(i+1)] += f[i]",
    "x[clamp(i-1)] += f[i]",
    "x[pad(i-1)] += f[i]",
    "Y := zeros_like(A); Y[i,0] = v[i]; Y[i,j] += x[j]",
    "t[i] := f[i]; f[i+1] = t[i] (i in range(5))",
    "t[i] := g[i]; t[i] += x[i]",
    "x[i] *= 2; u[i] += x[i]; return x, u",
]

TYPES = [
    case("y[i] := A[i,j]*x[j]", A=_as("f4", "A"), x=_as("f4", "x"), dtype="float32"),
    case("y[i] := A[i,j]*x[j]", A=_as("f4", "A")),
    case("y[i] := 2.5*x[i] + a + i + size(x, 0)", x=_as("f4", "x"), dtype="float32"),
    case("y[i] := a*x[i]", a=np.float64(1.5), x=_as("f4", "x")),
    case("y[i] := a*x[i]", a=np.array(1.5, "f4"), x=_as("f4", "x"), dtype="float32"),
    case("t := sqrt(a)/n; y[i] := t*x[i]", x=_as("f4", "x"), dtype="float32"),
    case("(logsumexp) y[i] := A[i,j]", A=_as("f4", "A"), dtype="float32"),
    case("y[i] := x[i]*m[i]", x=_as("f4", "x"), dtype="float32", derivatives=0),
    case("y[i] := x[i]*g[i]", x=_as("f4", "x")),
    case("y[i] := x[i]*im", x=_as("f4", "x"), dtype="complex64"),
    case("y[i] := Z[i,j]*x[j]", Z=_as("c8", "Z"), x=_as("f4", "x"), dtype="complex64"),
    case("y[i] := abs(z[i])", z=_as("c8", "z"), dtype="float32"),
    case("y[i] := z[i]*x[i]", z=_as("c8", "z")),
    case("y[i] := A[i,j]*x[j]", A=_as("f2", "A"), x=_as("f2", "x"), dtype="float16"),
    case("s := x[i]", x=np.array([2048, 1, 1, 1, 1], "f2"), dtype="float16"),
    case("x[i] += u[i]", x=_as("f4", "x"), dtype="float32"),
    "y[i] := K[i,j]*K[j,k]*K[k,l]",
    case("s := g[i]*g[i]", g=np.array([100, 100, -100], "i1"), derivatives=0),
    case("(*) s := g[i]", g=np.array([100, 100, -100], "i1"), derivatives=0),
    case("s := g[i]", g=np.array([200, 200], "u1"), derivatives=0),
    case("y[i] := g[i] + 1", g=_as("i1", "g"), dtype="int8", derivatives=0),
    case("y[i] := g[i]*i", g=np.array([100, 100, 100], "i1"), derivatives=0),
    case("y[i] := g[i] + I[i]", g=_as("i2", "g"), I=_as("i4", "I"), dtype="int32", derivatives=0),
    case("(max) s := g[i]", g=_as("i2", "g"), dtype="int16", derivatives=0),
    case("y[e] := x[I[e]]", I=_as("u1", "I")),
    case("s := g[i]", g=[2**62, 1, -3], derivatives=0, gradients={"g": [1.0, 1, 1]}),
    "(mean) s := g[i]",
    "y[i] := exp(g[i]/10)",
    "s := m[i]",
    "y[i] := m[i] + o[i] - 2*m[i]*o[i]",
    "y[i] := P[i,j]*m[j]",
    "y[i] := m[i]",
    case("y[i] := x[i]*u[i]", x=(1, 2, 3), u=(0.5, 1.5, 2.5)),
]

AWKWARD_POINTS = [
    case("(max) s := x[i]", x=[3.0, 1, 3], gradients={"x": [0.5, 0, 0.5]}),
    case("s := min[i](x[i])", x=[1.0, 1, 1, 1], gradients={"x": [0.25] * 4}),
    case("y[i] := max(x[i], u[i])", x=[1.0, 2], u=[1.0, 3], gradients={"x": [0.5, 0], "u": [0.5, 1]}),
    case("y[i] := abs(x[i]) + relu(x[i])", x=[0.0, -1, 1], gradients={"x": [0.0, -1, 2]}),
    case("s := where(p[i] > 0, p[i]*log(p[i]), 0)", p=[0.0, 1], gradients={"p": [0.0, 1]}),
    case("y[i] := where(x[i] > 0, sqrt(x[i]), x[i])", x=[-1.0, 4], gradients={"x": [1, 0.25]}),
    case("y[i] := A[i,j]^2 |> sqrt", A=[[0.0, 0], [3, 4]], gradients={"A": [[0, 0], [0.6, 0.8]]}),
    case("(*) s := x[i]", x=[5.0, 0, 7], derivatives=2),
    case("(*) s := x[i]", x=[0.0, 0, 7], derivatives=2),
    case("(*) s := A[...]", A=[[2.0, 0], [3, 4]], derivatives=0),
    case("y[i] := x[i]^p[i]", x=[0.0, 0], p=[1.0, 2], gradients={"x": [1.0, 0], "p": [0.0, 0]}),
    case("y[i] := x[i]^0", x=[0.0, 2], gradients={"x": [0.0, 0]}),
    case("(logsumexp) y[i] := A[i,j]", A=[[-inf, 0], [-inf, -inf]], gradients={"A": [[0.0, 1], [0, 0]]}),
    case("(logsumexp) s := x[i]", x=[1000.0, 1000], gradients={"x": [0.5, 0.5]}),
    case("y[i] := sigmoid(x[i]) + softplus(x[i])", x=[-800.0, 800], gradients={"x": [0.0, 1]}),
    case("s := (x[i] - u[i])^2", x=[1e8 + 1], u=[1e8], gradients={"x": [2.0], "u": [-2.0]}),
    case("y[i] := mul_no_nan(x[i], u[i])", x=[0.0, 0, 2], u=[nan, inf, 3], gradients={}, derivatives=0),
    case("(max) y[i] := A[i,j]", A=[[1, nan], [2, 3]], gradients={}, derivatives=0),
    case("y[i] := min(x[i], 1) + 1/u[i]", x=[nan, 0, 0], u=[1.0, 0, inf], gradients={}, derivatives=0),
]


def _phases(columns):
    """The phase of the largest entry of each column."""
    largest = np.take_along_axis(columns, np.abs(columns).argmax(-2, keepdims=True), -2)
    return largest / np.abs(largest)


def _svd(matrix, keep=None):
    U, S, V = np.linalg.svd(matrix, full_matrices=False)
    return (U / _phases(U))[..., :keep], S[..., :keep], (V * _phases(U).mT)[..., :keep, :]


def _eigh(matrix, choose=np.argsort):
    values, vectors = np.linalg.eigh((matrix + matrix.conj().T) / 2)
    kept = np.sort(choose(values))
    return values[kept], (vectors / _phases(vectors))[:, kept]


def _qr(matrix):
    Q, R = np.linalg.qr(matrix)
    phases = np.sign(np.diagonal(R))
    return Q * phases, R / phases[:, None]


def _reshaped(factors, *shapes):
    return tuple(factor.reshape(shape) for factor, shape in zip(factors, shapes, strict=True))


LINEAR_ALGEBRA = [
    case("U[i,k], S[k], V[k,j] := svd(A[i,j])", by_numpy=lambda A: _svd(A)),
    case("U[i,k], S[k], V[k,j] := svd(Z[i,j])", by_numpy=lambda Z: _svd(Z)),
    case(
        "U[j,k], S[k], V[k,i] := svd(A[i,j], keep=5); return S", by_numpy=lambda A: _svd(A)[1], derivatives=2
    ),
    case(
        "U[i,j,k], S[k], V[k,l] := svd(T[i,j,l], keep=c)",
        by_numpy=lambda T, c: _reshaped(_svd(T.reshape(6, 2), c), (2, 3, 1), 1, (1, 2)),
    ),
    case("U[b,i,k], S[b,k], V[b,k,j] := svd(T[b,i,j]); return S", by_numpy=lambda T: _svd(T)[1]),
    case("w[k], U[i,k] := eigh(M[i,j])", by_numpy=lambda M: _eigh(M)),
    case("w[k], U[i,k] := eigh(H[i,j])", by_numpy=lambda H: _eigh(H)),
    case(
        "w[k], U[i,j,k] := eigh(F[i,j,l,m], keep=2)",
        by_numpy=lambda F: _reshaped(_eigh(F.reshape(4, 4), lambda w: np.argsort(-abs(w))[:2]), 2, (2, 2, 2)),
    ),
    case(
        "w[k], U[i,k] := eigh(M[i,j], lowest=c); return w",
        by_numpy=lambda M, c: _eigh(M)[0][:c],
        derivatives=2,
    ),
    case("w[k], U[i,k] := eigh(M[i,j], highest=2); return U", by_numpy=lambda M: _eigh(M)[1][:, 1:]),
    case(
        "w[k], U[i,k] := eigh(M[i,j]); s := w[k]^2",
        M=np.diag([1.0, 1, 2]),
        by_numpy=lambda M: np.sum((M + M.T) ** 2) / 4,
    ),
    case("Q[i,k], R[k,j] := qr(B[i,j])", by_numpy=lambda B: _qr(B)),
    case("Q[i,k], R[k,j] := qr(Z[i,j])", by_numpy=lambda Z: _qr(Z)),
    case(
        "Q[i,j,k], R[k,l] := qr(T[i,j,l])",
        by_numpy=lambda T: _reshaped(_qr(T.reshape(6, 2)), (2, 3, 2), (2, 2)),
    ),
    case("X[j,k] := solve(M[i,j], B[i,k])", by_numpy=lambda M, B: np.linalg.solve(M, B), derivatives=2),
    case("X[j] := solve(H[j',j], z[j'])", by_numpy=lambda H, z: np.linalg.solve(H, z)),
    case(
        "X[b,j] := solve(T[b,i,j], C[b,i])",
        T=real(2, 2, 2),
        by_numpy=lambda T, C: np.linalg.solve(T, C[..., None])[..., 0],
    ),
    case("L := logdet(M[i,j])", by_numpy=lambda M: np.linalg.slogdet(M)[1], derivatives=2),
    case("L := logdet(H[i,j])", by_numpy=lambda H: np.linalg.slogdet(H)[1]),
    case("L[...] := logdet(F[...,i,j])", by_numpy=lambda F: np.linalg.slogdet(F)[1]),
    case("L := logdet(F[i,j,k,l])", by_numpy=lambda F: np.linalg.slogdet(F.reshape(4, 4))[1]),
    case(
        "L := logdet(C[i,j])", C=_as("f4", "C"), by_numpy=lambda C: np.linalg.slogdet(C)[1], dtype="float32"
    ),
]


def _einsum(source, *operands, spelled=None, derivatives=1):
    """`spelled` is the same product in the letters that NumPy takes."""
    inputs = {
        f"x{place}": INPUTS[each] if isinstance(each, str) else each for place, each in enumerate(operands)
    }

    def by_numpy(**arrays):
        return np.einsum(spelled or source, *[arrays[name] for name in inputs])

    return case(source, by_numpy=by_numpy, derivatives=derivatives, **inputs)


EINSUM_STRINGS = [
    _einsum("ij,jk->ik", "A", "B", derivatives=2),
    _einsum("ij,jk", "A", "B"),
    _einsum("ba", "A"),
    _einsum("aB", "A"),
    _einsum("ii", "M"),
    _einsum("ii->i", "M"),
    _einsum("ij->", "A"),
    _einsum("i,j->ji", "x", "v"),
    _einsum("i,i,i->i", "x", "u", "z"),
    _einsum(",i->i", np.array(2.5), "x"),
    _einsum(" i j , j -> i ", "A", "x"),
    _einsum("...ij,...j->...i", "T", "C"),
    _einsum("i...i", "T"),
    _einsum("ij,jk,kl,li->", "A", "M", "B", "C"),
    _einsum("αβ,βγ->γα", "A", "B", spelled="ab,bc->ca"),
    _einsum("01,12->02", "A", "B", spelled="ab,bc->ac"),
    _einsum("×·,·→->×→", "A", "B", spelled="ab,bc->ac"),
    case("i->ii", x0=real(2), by_numpy=lambda x0: np.diag(x0)),
]

NETWORKS = [
    _einsum(([[0, 1], [1, 2]], [0, 2]), "A", "B", spelled="ab,bc->ac", derivatives=2),
    _einsum(([["left", "bond"], ["bond"]], ["left"]), "Z", "z", spelled="ab,b->a"),
    _einsum(
        ([[("row", 0), ("row", 1)], [("row", 1), None], [None, ("row", 0)]],), *"AMB", spelled="ab,bc,ca"
    ),
    _einsum(([["x0", "for"], ["for", "a b"], ["for"]], ["a b", "x0"]), *"ABx", spelled="ab,bc,b->ca"),
    _einsum(([[-1, 5, -1], []], [5]), "T", np.array(0.5), spelled="aba,->b"),
    _einsum(
        ([[site, (site + 1) % 12] for site in range(12)],),
        *[real(2, 2, seed=site) for site in range(12)],
        spelled="ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl,la",
    ),
]

#: These make large arrays of their own from small inputs, and so run as compiled loops and on BLAS.
LARGE = [
    case("(mean) y[k] := sin(x[k]*t/100)^2 (t in range(7001))", derivatives=0),
    case("h[t] := cos(a*t) (t in range(20011)); (logsumexp) s := h[t+1] - h[t]", derivatives=0),
    case(
        "G[i,j] := sin(a*i + j*j) (i in range(41), j in range(41)); s := G[i,j]*G[j,k]*G[k,i]", derivatives=0
    ),
    case("L[t] := t*t % 3 (t in range(20011)); y[L[t] in range(3)] := u[L[t]]*cos(t)", derivatives=0),
]

TOPICS = {
    "products": PRODUCTS,
    "text": TEXT,
    "pasted": PASTED,
    "operators": OPERATORS,
    "functions": FUNCTIONS,
    "complex": COMPLEX,
    "reductions": REDUCTIONS,
    "readings": READINGS,
    "subscripts": SUBSCRIPTS,
    "ranges": RANGES,
    "targets": TARGETS,
    "types": TYPES,
    "awkward-points": AWKWARD_POINTS,
    "linear-algebra": LINEAR_ALGEBRA,
    "einsum-strings": EINSUM_STRINGS,
    "networks": NETWORKS,
    "large": LARGE,
}
