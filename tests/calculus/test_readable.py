"""Derived programs read like the textbook's, and give its values."""

from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

import tensorcalc as tc
from tests.reference import differences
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
            "root[n] := sqrt(",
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


def test_solve_keeps_its_vectors_and_reads_its_transpose_in_place():
    assert str(tc.derive("x[j] := solve(A[i,j], b[i])")).splitlines()[1:-1] == [
        "x[j] := solve(A[i,j], b[i])",
        "db[i] := solve(A[i,j], dx[j])",
        "dA[i,j] := -db[i] * x[j]",
    ]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("P[n,c] := softmax[c](x[n,c])", "dx[n,c] := P[n,c] * (dP[n,c] - average[n])"),
        ("y[n,t] := cumsum[t](x[n,t])", "dx[n,t] := cumsum[t](dy[n,t], reverse=True)"),
        ("y[n,d] := x[n,d]/sqrt(mean[e](x[n,e]^2) + 1e-6)", "t[n] := mean[e](x[n,e]^2)"),
        ("H := -x[i]*log(x[i])", "dx[i] := -dH * log(x[i]) - x[i] * dH / x[i]"),
        ("y[i] := exp(-x[i]/3)", "y[i] := exp(-x[i] / 3)"),
    ],
)
def test_a_line_reads_as_a_person_would_write_it(text, line):
    assert line in str(tc.derive(text)).splitlines()


@pytest.mark.parametrize(
    "text",
    [
        "y[b,c] := solve(A[b,r,c], x[b,r], lower=True); s := y[b,c]^3 + y[b,0]*y[b,c]",
        "y[...,r] := solve(A[...,r,c], x[...,c]); s := sin(y[...,r])",
        "B[b,j,i] := A[b,i,j]; A[b,i,j] *= 2; y[b,j] := solve(B[b,i,j], x[b,i])\ns := y[b,j]*A[b,j,j]",
        "for t in range(2): x[b,c] := solve(A[b,r,c], x[b,r])\ns := x[b,c]^2",
        "s := expm[i,j](A[b,j,i]/4)*x[b,i]*cos(j)",
        "s := x[b,k']*softmax[k](A[b,k,k']*x[b,k])*A[b,k',k]",
        "y[b,i] := x[b,i]/sqrt(mean[j](A[b,i,j]^2) + 0.1); s := mean[b,i](y[b,i]/sqrt(sum[j](y[b,j]^2)))",
    ],
)
def test_tidying_keeps_the_gradient(text):
    inputs = {"A": sample(2, 3, 3) + 4 * np.eye(3), "x": sample(2, 3, seed=1)}
    gradients = tc.contract(str(tc.derive(text, wrt=["A", "x"])), **inputs, ds=1.0)
    for name, gradient in zip(inputs, gradients, strict=True):
        expected = differences.gradient(partial(tc.contract, text), inputs, name)
        assert_close(gradient, expected, 1e-6)


@pytest.mark.parametrize(
    "text", ["s := -x[i]*log(x[i])", "s := -mean[i](log(1 - sigmoid(x[i])))", "s := sin(x[i]/sqrt(x[i] + 1))"]
)
def test_tidying_keeps_what_is_not_finite(text):
    x = np.array([0, 1, -1, 50, 1e250, np.inf, -np.inf, np.nan])
    np.testing.assert_allclose(tc.derive(text)(x, 1.0), tc.contract_grad(text, x)["x"], rtol=1e-12)
