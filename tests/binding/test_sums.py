"""What is summed, the other reductions, and the statements that have two readings."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import interpret
from tests.support import assert_close, offered_rewrites, sample

W, x, b = sample(3, 4), sample(4), sample(3)
X, Y = sample(3, 2), sample(4, 2)
T = sample(2, 3, 4)
DIFFERENCES = X[:, None] - Y


def logsumexp(array, axis=None):
    return np.log(np.exp(array).sum(axis))


def inputs_of(text):
    known = {"W": W, "x": x, "b": b, "X": X, "Y": Y, "T": T, "f": x[::-1], "mu": 0.25}
    return {name: known[name] for name in tc.compile(text).inputs}


ONE_READING = {
    "y[i] := exp(W[i,j])": np.exp(W).sum(1),
    "s := (x[i] - mu)^2": np.sum((x - 0.25) ** 2),
    "s := f[i]*(x[i] - mu)": x[::-1] @ (x - 0.25),
    "D[i,j] := abs(X[i,k] - Y[j,k])": np.abs(DIFFERENCES).sum(2),
    "(+) y[i] := W[i,j]*x[j] + b[i]": W @ x + 4 * b,
    "@tullio y[i] := relu(W[i,j]*x[j])": np.maximum(W * x, 0).sum(1),
    "@tensor y[i] := W[i,j]*x[j] + b[i]": W @ x + b,
    "@tensor y[i] := tanh(W[i,j]*x[j] + b[i])": np.tanh(W @ x + b),
    "y[i] := sum[j](W[i,j]*x[j]) + b[i]": W @ x + b,
    "y[i] := W[i,j]*exp(Y[j,k])*X[0,k]": W @ np.exp(Y) @ X[0],
    "y[i] := sum[k](b[i]) (k in range(5))": 5 * b,
    "y[i] := prod[k](b[i]) (k in range(3))": b**3,
    "s := max[i](sum[j](W[i,j]*x[j]))": np.max(W @ x),
    "s := mean[i](min[j](W[i,j]) - prod[j](W[i,j]))": np.mean(W.min(1) - W.prod(1)),
    "y[j] := logsumexp[i,k](T[i,j,k])": logsumexp(T, (0, 2)),
    "p[i,k] := exp(W[i,k] - logsumexp[k](W[i,k]))": np.exp(W) / np.exp(W).sum(1, keepdims=True),
    "y[i] := b[i]*sum[i](x[i])": b * x.sum(),
    "y[i] := sum[...](T[i,...])": T.sum((1, 2)),
    "y[i] := argmax[j](W[i,j]) - argmin[j](W[i,j])": W.argmax(1) - W.argmin(1),
    "y[i] := any[j](W[i,j] > 0.5) & ~all[j](W[i,j] > -0.5)": (W > 0.5).any(1) & ~(W > -0.5).all(1),
    "(*) y[j] := T[i,j,k]": T.prod((0, 2)),
    "(max) y[j] := T[i,j,k]": T.max((0, 2)),
    "(min) s := T[i,j,k]": T.min(),
    "(mean) y[j] := T[i,j,k]": T.mean((0, 2)),
    "(logsumexp) y[j] := T[i,j,k]": logsumexp(T, (0, 2)),
    "(argmax) y[k,i] := T[i,j,k]": T.argmax(1).T,
    "(argmin) y[i,j] := T[i,j,k]": T.argmin(2),
    "(&) y[i] := W[i,j] > -0.8": (W > -0.8).all(1),
    "(|) y[i] := W[i,j] > 0.8": (W > 0.8).any(1),
    "y[i] := W[i,j]^2 |> sqrt |> log(_)/2": np.log(np.linalg.norm(W, axis=1)) / 2,
    "y[i] := sqrt <| W[i,j]^2": np.linalg.norm(W, axis=1),
    "y[i] := W[i,j]*x[j] |> _*_ + b[i]": (W @ x) ** 2 + b,
    "D[i,i] := W[i,j] |> exp": np.diag(np.exp(W.sum(1))),
    "(mean) s := x[i] |> _*size(x, 0)*size(W, -1)": 4 * x.sum(),
}


@pytest.mark.parametrize("text", ONE_READING)
def test_value(contract, text):
    assert_close(contract(text, **inputs_of(text)), ONE_READING[text])


@pytest.mark.parametrize("text", ONE_READING)
def test_the_interpreter_reads_it_the_same_way(text):
    assert_close(interpret(text, **inputs_of(text)), ONE_READING[text])


SQUARE = sample(3, 3)

# The sum round the whole right side, and the sum inside.
TWO_READINGS = {
    "y[i] := W[i,j]*x[j] + b[i]": ({"W": W, "x": x, "b": b}, W @ x + 4 * b, W @ x + b),
    "s := x[i] - 1": ({"x": x}, x.sum() - 4, x.sum() - 1),
    "y[i] := b[i]*(W[i,j] + 2)": ({"W": W, "b": b}, b * (W + 2).sum(1), b * (W.sum(1) + 2)),
    "y[i] := relu(W[i,j]*x[j])": ({"W": W, "x": x}, np.maximum(W * x, 0).sum(1), np.maximum(W @ x, 0)),
    "y[i] := tanh(W[i,j]*x[j] + b[i])": (
        {"W": W, "x": x, "b": b},
        np.tanh(W * x + b[:, None]).sum(1),
        np.tanh(W @ x + b),
    ),
    "s := (W[i,j] - X[i,r]*Y[j,r])^2": (
        {"W": W, "X": X, "Y": Y},
        np.sum((W[:, :, None] - X[:, None] * Y) ** 2),
        np.sum((W - X @ Y.T) ** 2),
    ),
    "K[i,j] := exp(-(X[i,d] - Y[j,d])^2)": (
        {"X": X, "Y": Y},
        np.exp(-(DIFFERENCES**2)).sum(2),
        np.exp(-(DIFFERENCES**2).sum(2)),
    ),
    "s := 1/(x[k]*x[k])": ({"x": x}, np.sum(1 / x**2), 1 / (x @ x)),
    "s := log(1 + exp(-y[n]*f[n]))": (
        {"y": x, "f": x[::-1]},
        np.log1p(np.exp(-x * x[::-1])).sum(),
        np.log1p(np.exp(-x @ x[::-1])),
    ),
    "s := exp(S[i,i])": ({"S": SQUARE}, np.exp(SQUARE.diagonal()).sum(), np.exp(SQUARE.trace())),
    "y[i] := W[i,j]*x[j] + b[i] |> sin": ({"W": W, "x": x, "b": b}, np.sin(W @ x + 4 * b), np.sin(W @ x + b)),
    "y[i] := x[i+k]^2 + 1 (k in range(2))": (
        {"x": x},
        x[:-1] ** 2 + x[1:] ** 2 + 2,
        x[:-1] ** 2 + x[1:] ** 2 + 1,
    ),
}


@pytest.mark.parametrize("text", TWO_READINGS)
def test_a_refusal_offers_both_readings(text):
    inputs, outside, inside = TWO_READINGS[text]
    assert not np.allclose(outside, inside)
    with pytest.raises(tc.ParseError) as caught:
        tc.contract(text, **inputs)
    first, second, *tagged = offered_rewrites(caught.value)
    assert_close(tc.contract(first, **inputs), outside)
    assert_close(tc.contract(second, **inputs), inside)
    for rewrite in tagged:
        assert_close(tc.contract(rewrite, **inputs), inside if rewrite.startswith("@tensor") else outside)
    assert_close(tc.contract(f"(+) {text}", **inputs), outside)
    assert_close(tc.contract(f"@tullio {text}", **inputs), outside)
    assert_close(tc.contract(f"@tensor {text}", **inputs), inside)


def test_the_first_winner_is_chosen(contract):
    assert contract("(argmax) k := x[i]", x=[1.0, 5.0, 5.0, 1.0]) == 1
    assert contract("(argmin) k := x[i]", x=[5, 1, 1, 5]) == 1


def test_a_winner_is_a_value_of_the_index(contract):
    assert contract("(argmax) k := x[i] (i in range(2, 5))", x=[9.0, 0.0, 1.0, 3.0, 2.0]) == 3
    assert contract("k := argmin[i](x[i+2]) (i in range(-2, 2))", x=[5.0, 0.0, 1.0, 3.0]) == -1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s := x[i]", 0.0),
        ("(*) s := x[i]", 1.0),
        ("(logsumexp) s := x[i]", -np.inf),
        ("(&) s := x[i] > 0", True),
        ("(|) s := x[i] > 0", False),
        ("s := x[i] |> _ + 2", 2.0),
        ("y[i] := exp(x[i])", np.zeros(0)),
    ],
)
def test_an_empty_range_gives_the_identity(contract, text, expected):
    assert_close(contract(text, x=np.zeros(0)), expected, 0)


@pytest.mark.parametrize(
    "text", ["(max) s := x[i]", "(min) s := x[i]", "s := max[i](x[i])", "(argmax) s := x[i]"]
)
def test_an_empty_range_has_no_extreme(contract, text):
    with pytest.raises(tc.ShapeError):
        contract(text, x=np.zeros(0))


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([1000.0, 1000.0], 1000 + np.log(2)),
        ([-1000.0, -1000.0], -1000 + np.log(2)),
        ([-np.inf, 3.0], 3.0),
        ([-np.inf, -np.inf], -np.inf),
        ([np.inf, 3.0], np.inf),
        ([np.nan, 3.0], np.nan),
    ],
)
def test_logsumexp_at_the_extremes(contract, entries, expected):
    assert_close(contract("(logsumexp) s := x[i]", x=entries), expected)
    assert_close(contract("(logsumexp) s[I[i] in range(1)] := x[i]", x=entries, I=[0, 0]), [expected])
