"""Texts that are easy to misread, each with the value that its writer means."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.notation.support import printed, refusal
from tests.support import assert_close

INPUTS = {"x": np.arange(40), "K": np.array([0]), "A": np.array([[[2.0, 1], [1, 3]], [[1, 2], [3, 4]]])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y[i] := x[2i^2] (i in range(4))", [0, 2, 8, 18]),
        ("y[i] := x[(2i)^2] (i in range(4))", [0, 4, 16, 36]),
        ("y[i] := x[2^2i] (i in range(3))", [1, 4, 16]),
        ("mod(a, b) := (a - 1)%b + 1; y[i] := x[mod(i, 3)] (i in range(4))", [3, 1, 2, 3]),
        ("mod(a, b) := a + b; y[i] := x[mod(i - 1)] (i in range(2))", [39, 0]),
        # All four points address entry 0, so they are added up.
        ("y := zeros(2); y[K[0]*i] = x[i] (i in range(4))", [6, 0]),
        ("y[K[0]*i in range(2)] := x[i] (i in range(4))", [6, 0]),
        ("for t in range(2): d[t] := det(A[t,i,j])", [5, -2]),
    ],
)
def test_values(text, expected):
    for spelling in (text, printed(text)):
        program = tc.compile(spelling)
        assert_close(
            1.0 * program(**{name: INPUTS[name] for name in program.inputs}), np.array(expected, float)
        )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("reflect(a) := 2 - a; y[i] := x[reflect(i)]", "could be the boundary, or your definition"),
        ("Y[i,j] := A[i,j] |> funm(B[i,j], exp(_))", "ignores the value"),
        ("y[K[0]*i] = x[i] |> 2*_", "Several points may address one entry"),
        ("F[i,j], P[i] := factorise(A[i,j])", "There is no function `factorise`"),
    ],
)
def test_refusals(text, words):
    assert words in refusal(text)
