"""Texts with a likelier meaning keep their value, and are warned of."""

import warnings

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.pipeline import parsed
from tests.notation.support import offers

A, X, Y = np.array([[1, 2], [3, 4]]), np.array([1, 2]), np.array([1, 2, 4, 8, 16])
INPUTS = {"A": A, "R": A[:1], "x": X, "v": Y, "u": Y - 1}


def value(text):
    program = tc.compile(text)
    return program(**{name: INPUTS[name] for name in program.inputs}).tolist()


@pytest.mark.parametrize(
    ("text", "ours", "likelier"),
    [
        ("@tullio y[i] := A[i,1]", [2, 4], [1, 3]),
        ("@tullio y[i] := v[2i] + v[2i+1]", [3, 12], [6, 24]),
        ("@tullio y[i] := i*x[i]", [0, 2], [1, 4]),
        ("@tullio y[i] := R[i,j]*size(R, 1)", [6], [3]),
        ("@tullio y[i] := (0 - x[i]) % 3", [2, 1], [-1, -2]),
        ("@tensor t = A[1,1]", 4, 5),
        ("@tensor y[i] := A[i,1]*x[1]", [4, 8], [5, 11]),
        ("@tensor y[i] := A[i,j]*x[k]", [9, 21], None),
        ("@tensor s = x[i]*x[i]*x[i]", 9, None),
        ("L := (u[t] - v[t])^2 + (v[t+1] - v[t])^2", 89, 90),
        ("r := (x[i]*A[i,j]*x[j])/(x[i]*x[i])", 10.5, 5.4),
        ("s := mean[n](A[n,j]*x[j] - x[n])", 5, 6.5),
        ("y[i] := 2*sum[k](A[i,k]*x[j]*x[j] + x[k])", [42, 82], [36, 76]),
        ("L := abs(u[t]*v[t] - 3) + (v[t+1] - v[t])^2", 151, 388),
    ],
)
def test_the_value_stays_and_each_offer_is_silent(text, ours, likelier):
    parsed.cache_clear()
    with pytest.warns(tc.TensorCalcWarning) as caught:
        assert value(text) == value(text) == ours
    (warning,) = caught
    assert warning.filename == __file__ and "^^" in str(warning.message)
    expected = [ours] if likelier is None else [likelier, ours]
    assert list(map(value, offers(str(warning.message)))) == expected
    assert value(str(tc.compile(text))) == ours
    tc.derive(text)


@pytest.mark.parametrize(
    "text",
    [
        "y[i] := A[i,1]*i",
        "@tullio y[i] := A[i,j]*x[j] + b[i]",
        "@tullio d[i] := x[i+1] - x[i]",
        "@tullio y[i] := x[i+k]*w[k]",
        "@tullio y[i] := A[i,j]*(j <= i)*(i - j)",
        "@tensor y[i] := A[i,0]*x[0]",
        "@tensor y[i] := A[i,j]*x[j] + b[i]",
        "@tensor r = (x[i]*A[i,j]*x[j])/(x[i]*x[i])",
        "L := (x[t+1] - x[t])^2",
        "L := (x[t+1] - x[t])^2 + x[t]^2 (t in range(4))",
        "s := mean[n](sum[j](A[n,j]*x[j]) - x[n])",
        "s := w[j]*sum[k](A[j,k] - x[k])",
        "y[i] := x[i] |> _/sum[i](w[i])",
        "y[i] := x[i] |> _/sum[k](_*w[k])",
        "chi := (o[i] - e[i])^2/e[i]",
        "s := x[i]*y[i]/(a[i]*b[i]*c[i])",
    ],
)
def test_no_false_alarm(text):
    parsed.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tc.compile(text)
    assert not caught


def test_a_finaliser_that_seems_to_normalise():
    parsed.cache_clear()
    with pytest.warns(tc.TensorCalcWarning, match="`_` is one entry of y"):
        assert value("y[i] := 6*x[i] |> _/sum[i](_*x[i])") == [1 / 3, 1 / 3]
