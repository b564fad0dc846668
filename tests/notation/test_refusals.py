"""Each refusal names its cause, points at it, and offers only what parses."""

import pytest

from tensorcalc.errors import LimitError
from tests.notation.support import offers, printed, refusal

# The text, words of the message, and then the statements that it offers.
REFUSALS = [
    ("A[i,j]*B[j,k]", "neither", "result := A[i,j]*B[j,k]"),
    ("# x = 1", "no statement"),
    ("y[i] := ", "stops short"),
    ("y[i] := x[i] +;", "stops short"),
    ("s := 1\nx[i]", "assigns nothing"),
    ("s := (x[i]", "never closed"),
    ("s := x[i)", "does not match"),
    ("s := x)", "closes nothing"),
    ("y[i] == x[i]", "target", "y[i] := x[i]"),
    ("a := b := c", "one assignment"),
    ("s := x[i] for i in range(3)", "reserved"),
    ("for := 1", "reserved"),
    ("s := x²", "^2"),
    ("s := x[i]²", "^2"),
    ("s := 2x", "missing", "s := 2 * x"),
    ("s := A[i][j]", "one pair", "s := A[i,j]"),
    ("s := A[i,:]", "slices"),
    ("s := A @ B", "matrix product"),
    ("s := A'[i,j]", "prime"),
    ("s := a[i] .* np.exp(b[i])", "dot", "s := a[i] * exp(b[i])"),
    ("s := a && b", "&&", "s := a & b"),
    ("s := a if c else b", "where", "s := where(c, a, b)"),
    ("s := p and q | r", "`&`", "s := p & (q | r)"),
    ("s := !a", "~"),
    ("s := x[end]", "end", "s := x[-1]"),
    ("C(i,k) := A(i,j)*exp(b)", "square brackets", "C[i,k] := A[i,j]*exp(b)"),
    ("C[i] := A(i,j)*B(j)", "square brackets", "C[i] := A[i,j]*B[j]"),
    ("s := sqtr(x)", "Did you mean `sqrt`?"),
    ("s := add(a, b)", "no function"),
    ("s := exp(a, b)", "1 argument"),
    ("s := exp(x=a)", "keyword"),
    ("s := size(A)", "size(A, 0)"),
    ("s := mod(a)", "a % b"),
    ("y[i] := max(A[i,j])", "which indices", "y[i] := max[j](A[i,j])"),
    ("y[i] := sum[j] A[i,j]", "round brackets"),
    ("s := summ[j](x[j])", "Did you mean `sum`?"),
    ("s := sum[j+1](x[j])", "bare indices"),
    ("s := sum[j,j](x[j])", "twice"),
    ("s := argmax[i,j](A[i,j])", "exactly one"),
    ("s := sum[k](x[k]) * k", "local", "s := sum[k](x[k]) * $k"),
    ("s := a < b & c < d", "comes first", "s := (a < b) & (c < d)", "s := a < (b & c) < d"),
    ("y[j] := 2j*x[j]", "imaginary", "y[j] := 2*j*x[j]", "y[j] := 2*im*x[j]"),
    ("y[j] := x[j]/2j", "imaginary", "y[j] := x[j]/(2*j)", "y[j] := x[j]/(2*im)"),
    ("(argmax) k := x[i]; s := w[k]", "scalar", "s := w[$k]", "s := w[k']"),
    ("y[n] := x[2n]; s := n", "scalar", "y[n'] := x[2n']"),
    ("im := imag(z); s := 2*im", "constant", "s := 2*$im"),
    ("given pi; s := pi", "constant", "s := $pi"),
    ("s := _", "finaliser"),
    ("_ := 1", "cannot name"),
    ("y[i*i] := x[i]", "computed positions", "y[i*i in range(length)] := x[i]"),
    ("s := x[i/2]*w[i]", "gives a float", "s := x[i//2]*w[i]", "s := x[int(i/2)]*w[i]"),
    ("s := x[1.5]", "integer"),
    ("s := x[1e3]", "integer"),
    ("s := x[mod(i)+1]", "whole subscript"),
    ("s := x[reflect(i, 3)]", "one argument"),
    ("s := x[pad(i, 1, 2, 3)]", "pad(i, p)"),
    ("s := x[pad(i, i)]", "index i", "s := x[pad(i, $i)]"),
    ("s := x[pad(i, 1, value=v[i])]", "index i", "s := x[pad(i, 1, value=v[$i])]"),
    ("s := x[pad(i, 1), pad(j, 1, value=1)]", "corner"),
    ("s := x[(i,j+1)]", "bare indices"),
    ("s := x[...,...]", "twice"),
    ("s := x[_,i]", "length 1", "s := x[0,i]"),
    ("s := x[i in range(2)]", "clause"),
    ("s := x[i] (i in 0:2)", "Julia", "s := x[i] (i in range(0, 3))", "s := x[i] (i in range(0, 2))"),
    ("s := x[i] (i in range(0, 4, 2))", "step", "s := x[(2*i)] (i in range((4 + 1)//2))"),
    ("s := x[i] (i in axes(x, 1))", "`range`"),
    (
        "s := x[i] (i in range(n/2))",
        "integer",
        "s := x[i] (i in range(n//2))",
        "s := x[i] (i in range(int(n/2)))",
    ),
    ("s := x[i] (i in range(n[0]))", "entries"),
    ("y[i] := x[i,j] (i in range(j))", "axis of the target", "y[i] := x[i,j] (i in range($j))"),
    ("s := x[i,j] (i in range(j), j in range(i))", "depends on itself"),
    ("s := x[i] (i in range(i))", "depends on itself"),
    ("s := sum[j](sum[i](x[i,j])) (j in range(i))", "reduced outside"),
    ("s := x[i,j] (j in range(sum[k](x[i,k])))", "reduction"),
    ("y[i,j] := cumsum[i,j](x[i,j])", "exactly one index"),
    ("y[i] := cumsum[i](x[i], 2)", "one formula"),
    ("y[i] := cummax[i](x[i], decay=2)", "no keyword `decay`"),
    ("y[i] := cumsum[i](x[i], reverse=1)", "`True` or `False`"),
    ("s := sum[i](x[i], 2)", "one formula"),
    ("y[i] := 2*sort(x[i])", "whole statement"),
    ("v[i,j] := sort(x[i,j])", "one new index"),
    ("v[k] := sort(x[i,j])", "i and j"),
    ("v[k], I[l] := sort(x[i])", "same indices"),
    ("v[k] := sort(x[i], lowest=1, highest=1)", "one keyword"),
    ("v[k], w[k] := concat(x[i], y[j])", "at most 1 target"),
    ("v[k] += concat(x[i], y[j])", "takes `:=`"),
    ("s := x[i] (i in range(1), i in range(2))", "two ranges"),
    ("s := x[i] (k in range(2))", "never used", "(+) s := x[i] (k in range(2))"),
    ("s := x[i], i in range(2)", "in brackets"),
    ("y[mod(i)] := x[i]", "is new"),
    ("y[I[i]] := x[i]", "length", "y[I[i] in range(length)] := x[i]"),
    ("y[i+_] += x[i]", "new array", "y[i] += x[i]", "y[i+_] := x[i]"),
    ("y[i in range(3)] -= x[i]", "new array", "y[i] -= x[i]"),
    ("y[i] = y[i-1]", "recurrence", "y_old[...] := y[...]; y[i] = y_old[i-1]"),
    ("y[i+1] += y[i]", "recurrence", "y_old[...] := y[...]; y[i+1] += y_old[i]"),
    ("y[i] = y[mod(i+k)]", "recurrence", "y_old[...] := y[...]; y[i] = y_old[mod(i+k)]"),
    ("y[i] *= A[i,j]", "multiplies or sums", "(*) y[i] *= A[i,j]", "(+) y[i] *= A[i,j]"),
    ("y[I[i]] *= x[i]", "multiplies or sums", "(*) y[I[i]] *= x[i]", "(+) y[I[i]] *= x[i]"),
    ("y[i] ^= x[i]", "prefix", "(max) y[i] ^= x[i]", "(min) y[i] ^= x[i]"),
    ("y[i] += x[i] |> exp", "before or after"),
    ("y[i+k] := x[i]*w[k] |> exp", "before or after"),
    ("y[i] := A[i,j] |> _*w[j]", "target's indices"),
    ("s := x[i] |> 2*c", "ignores"),
    ("s := x[i] |> sqtr", "Did you mean `sqrt`?"),
    ("y[i] := x[i] |> _*b[i] |> sum[i](_*c[i])", "hide"),
    ("s := exp <| x |> abs", "first", "s := x |> abs |> exp", "s := x |> exp |> abs"),
    ("(argmax) s := A[i,j]", "exactly one"),
    ("(argmin) s := A[...]", "exactly one"),
    ("(argmax) y[I[e] in range(2)] := A[e,j]", "several points"),
    ("(maxx) s := x[i]", "Did you mean `max`?"),
    ("@einsum s := x[i]", "no tag", "s := x[i]"),
    ("@tensor (max) s := x[i]", "only sums"),
    ("@tensor y[I[e]] += x[e] + 1", "scatters", "(+) y[I[e]] += x[e] + 1"),
    ("Z[i] := zeros_like(A)", "bare names", "Z := zeros_like(A)"),
    ("L := 1 + slogdet(K[i,j])", "whole statement"),
    ("a, b := x", "one target"),
    ("given a; s := a*b", "does not list"),
    ("given a, a; s := a", "twice"),
    ("given complex a; s := a", "`real`"),
    ("s := a; given a", "first line"),
    ("return s; s := a", "last line"),
    ("s := a; return t", "neither assigned"),
    ("s := a; return s[i]", "bare names"),
]


@pytest.mark.parametrize("case", REFUSALS, ids=[case[0] for case in REFUSALS])
def test_refusals(case):
    text, words, *offered = case
    message = refusal(text)
    assert words in message
    assert "^\n" in message + "\n"
    assert offers(message) == offered
    assert all(map(printed, offered))


@pytest.mark.parametrize(
    "text",
    [
        "M[i,j] = M[j,i] + M[i,j]",
        "y[i] = y[$n-1-i]",
        "y[i] = y[I[i]]",
        "y[i+1] += y[1+i]",
        "y[i] = y[i] / sum[i](y[i+1])",
        "y[i] := y[i+1]",
        "A[a,A] := mean[a]*pi[A]",
        "y[k] := $k*x[k]",
        "y[mod(i)] += x[i] + 1",
        "s := x[pad(i,1),pad(j,1,value=0.0)]",
    ],
)
def test_near_misses_are_accepted(text):
    assert printed(text).replace(" ", "") == text.replace(" ", "")


def test_1j_is_imaginary_even_beside_an_index_j():
    assert printed("y[j] := 1j*x[j]") == "y[j] := im * x[j]"


@pytest.mark.parametrize("text", ["", "  \n"])
def test_an_empty_text(text):
    assert "empty" in refusal(text)


def test_the_caret_stands_under_the_cause():
    assert "  line 2: s := t + sqr(t)\n                   ^^^^^^\n" in refusal("t := 1\ns := t + sqr(t)")


@pytest.mark.parametrize(
    "right_side",
    [
        "(" * 5000 + "x" + ")" * 5000,
        "exp(" * 101 + "x" + ")" * 101,
        "-" * 5000 + "x",
        "x^" * 5000 + "x",
        "x/" * 5000 + "x",
        "x<" * 5000 + "x",
        "x&" * 5000 + "x",
        "max(" + "x," * 5000 + "x)",
        "x[" + "-" * 105 + "i]",
        "x" + " |> exp" * 5000,
        "x" + " |> _*_" * 60,
        "a<(" * 40 + "x" + ")<b" * 40,
        "9" * 5000,
        "9" * 30,
        "1e999",
        "x[" + "9" * 19 + "]",
    ],
    ids=lambda text: text[:12],
)
def test_limits(right_side):
    assert len(refusal(f"s := {right_side}", LimitError)) < 500
