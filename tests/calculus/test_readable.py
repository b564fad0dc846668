"""Derived programs read like the textbook's, and give its values."""

import numpy as np
import pytest
from scipy.special import softmax

import tensorcalc as tc
from tests.support import assert_close, sample

x, g = sample(3, 4), sample(3, 4, seed=1)
p, c, s = softmax(x, 1), x - x.mean(1, keepdims=True), np.sqrt(x.var(1, keepdims=True) + 1e-5)
NORM = (
    "m[n] := mean[d](x[n,d]); v[n] := mean[d]((x[n,d] - m[n])^2); y[n,d] := (x[n,d] - m[n])/sqrt(v[n] + 1e-5)"
)


@pytest.mark.parametrize(
    ("text", "cotangent", "expected", "whole", "most"),
    [
        ("y[n,i] := softmax[i](x[n,i])", g, p * (g - (p * g).sum(1, keepdims=True)), "softmax[", 3),
        ("y[n] := logsumexp[i](x[n,i])", g[:, 0], g[:, :1] * p, "softmax[", 2),
        (
            NORM,
            g,
            (g - g.mean(1, keepdims=True) - c * (g * c).mean(1, keepdims=True) / s**2) / s,
            "mean[",
            11,
        ),
    ],
    ids=["softmax", "logsumexp", "layer norm"],
)
def test_functions_stay_whole_and_unguarded(text, cotangent, expected, whole, most):
    derived = tc.derive(text)
    assert_close(derived(x, cotangent), expected)
    assert whole in str(derived) and "mul_no_nan" not in str(derived) and "where" not in str(derived)
    assert len(str(derived).splitlines()) <= most + 2


@pytest.mark.parametrize(
    "text",
    [
        "y[n,i] := softmax[i](log(x[n,i]))",
        "y[n,i] := log_softmax[i](log(x[n,i]))",
        "y[n] := logsumexp[i](log(x[n,i]))",
        "p[n,i] := softmax[i](log(x[n,i] - 0.5)); y[n,i] := where(n == 2, p[n,i]^2, 0)",
        "y[n] := sqrt(sum[i](x[n,i]^2))",
        "v[n] := sum[i](x[n,i] - 1); y[n] := sqrt(v[n] + 3)*x[n,0]",
    ],
)
def test_the_guards_that_matter_stay(text):
    x = np.array([[0.0, 0, 0], [0, 1, 2], [1, 2, 4]])
    cotangent = sample(*tc.contract(text, x).shape)
    expected = tc.contract_grad(text, x, cotangent=cotangent)["x"]
    np.testing.assert_allclose(tc.derive(text)(x, cotangent), expected, atol=1e-14)


def test_a_long_sum_has_a_term_to_a_line():
    derived = tc.derive("M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]")
    lines = str(derived).splitlines()
    assert [line[:6] for line in lines[2:-1]] == ["    + "] * 3 and max(map(len, lines)) < 100
    assert tc.compile(str(derived)) == derived and derived._repr_latex_().count("&\\qquad") == 3


def test_it_does_inside_a_loop_too():
    terms = " - ".join(f"{n}*weights[i]*x[i]^{n}" for n in range(2, 9))
    program = tc.compile(f"for t in range(2):\n    x[i] := {terms}\n    x[i] := x[i] + 1")
    assert "\n        - 3 * weights" in str(program) and tc.compile(str(program)) == program
