"""First attempts from attention, hidden Markov models and quantum chemistry: each message leads to a fix."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.notation.support import offers, refusal

x, A = np.array([1.0, 2.0, 4.0]), np.arange(9.0).reshape(3, 3)

# The text, words of the message, and then the statements that it offers.
REFUSALS = [
    ("p[j] := log_softmax(x[j])", "which index", "p[j] := log_softmax[j](x[j])"),
    ("r[i,c] := stack(x[i], 1)", "which index", "r[i,c] := stack[c](x[i], 1)"),
    ("s := delta(i,j)*A[i,j]", "Kronecker", "s := (i == j)*A[i,j]"),
    ("M[i,j] := tril(A[i,j])", "j <= i"),
    ("y[i] := logsumexp_j(A[i,j])", "square brackets", "y[i] := logsumexp[j](A[i,j])"),
    ("y[i] := x[i]/sqrt(x.shape[-1])", "`size`", "y[i] := x[i]/sqrt(size(x, -1))"),
    ("y[i] := x[i]/x.size(0)", "`size`", "y[i] := x[i]/size(x, 0)"),
    ("y[i] := where(i > 0, x[i], float('-inf'))", "`inf`", "y[i] := where(i > 0, x[i], (-inf))"),
    ("s := |x[i]|^2", "abs2"),
    ("y[i] /= x[i]", "*= 1 / x[i]"),
    ("for t in range(3) y[j] := A[i,j]*y[i]", "ends with a colon"),
    (
        "s := A[i,n+a] (i in range(n))",
        "a scalar needs `$`",
        "s := A[i,$n+a] (i in range($n))",
        "s := A[i,n+a] (i in range($n))",
    ),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: case[0])
def test_refused_text(case):
    text, words, *offered = case
    message = refusal(text)
    assert words in message
    assert offers(message) == offered


@pytest.mark.parametrize(
    ("text", "inputs", "words"),
    [
        ("y[i] := A[ij]*x[j]", {"A": A, "x": x}, "Put commas"),
        ("y[h,d] := x[(h,d)]", {"x": x}, "only one of its indices"),
        ("y[t] := y[t-1] + x[t]", {"x": x}, "A recurrence is a loop"),
        ("y[t] := y[t-1] + x[t]", {"x": x, "y": x}, "A recurrence is a loop"),
        ("y[i] := A[i,t]", {"A": A, "t": 1}, "write $t"),
        ("y[i] := max(x[i], -Inf)", {"x": x}, "written inf"),
        ("s := delta[i,j]*A[i,j]", {"A": A}, "(i == j)"),
        ("s := A[i,j]*x[j]", {"A": A, "x": x, "wrt": "A, x"}, "['A', 'x']"),
    ],
)
def test_refused_calls(text, inputs, words):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.contract_grad(text, **inputs)
    assert words in str(caught.value)


def test_a_scalar_position_is_suggested_where_a_sum_is_in_doubt():
    assert "write `$t`" in refusal("y[j] := x[j] + B[j,o[t]]")
    assert "$" not in refusal("y[i] := A[i,j]*x[j] + b[i]")


def test_the_advice_computes_what_was_meant():
    (softmax,) = offers(refusal("p[j] := softmax(x[j])"))
    assert np.allclose(tc.contract(softmax, x=x), np.exp(x) / np.exp(x).sum())
    assert tc.contract("s := (i == j)*A[i,j]", A=A) == np.trace(A)
    assert np.allclose(tc.contract("y[i] *= 1 / x[i]", y=np.ones(3), x=x), 1 / x)
