"""Gradients where the plain chain rule gives NaN, or has to choose."""

import itertools

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences
from tests.support import arrays, as_tuple, assert_close, sample

inf, nan = np.inf, np.nan

POINTS = [
    # Ties
    ("(max) s := x[i]", {"x": [3.0, 1.0, 3.0]}, {"x": [0.5, 0, 0.5]}),
    ("(min) y[i] := A[i,j]", {"A": [[1.0, 1.0], [2.0, 1.0]]}, {"A": [[0.5, 0.5], [0, 1]]}),
    ("s := max[i,j](A[i,j])", {"A": [[2.0, 2.0], [2.0, 1.0]]}, {"A": [[1 / 3, 1 / 3], [1 / 3, 0]]}),
    ("s := max(a[i], b[i])", {"a": [1.0, 2.0], "b": [1.0, 3.0]}, {"a": [0.5, 0], "b": [0.5, 1]}),
    ("s := min(a[i], b[i])", {"a": [1.0, 2.0], "b": [1.0, 3.0]}, {"a": [0.5, 1], "b": [0.5, 0]}),
    ("s := max(x[i], x[i])", {"x": [1.0]}, {"x": [1]}),
    ("s := max(x[i], 0)", {"x": [0.0]}, {"x": [0.5]}),
    ("(max) m[I[e] in range(3)] := h[e]", {"I": [0, 0, 1], "h": [4.0, 4.0, 4.0]}, {"h": [0.5, 0.5, 1]}),
    ("(max) y[i] ^= x[i]", {"y": [1.0, 5.0], "x": [1.0, 2.0]}, {"y": [0.5, 1], "x": [0.5, 0]}),
    ("(max) y[i] := x[i+k] (k in range(2))", {"x": [1.0, 1.0, 1.0]}, {"x": [0.5, 1, 0.5]}),
    # Corners
    ("s := abs(x[i])", {"x": [-2.0, 0.0, 2.0]}, {"x": [-1, 0, 1]}),
    ("s := abs(z[i])", {"z": [0j, 3 + 4j]}, {"z": [0, 0.6 + 0.8j]}),
    ("s := relu(x[i])", {"x": [-2.0, 0.0, 2.0]}, {"x": [0, 0, 1]}),
    # The branch not taken
    ("s := where(x[i] > 0, sqrt(x[i]), 0)", {"x": [-1.0, 0.0, 4.0]}, {"x": [0, 0, 0.25]}),
    ("s := where(x[i] == 0, 1, sin(x[i])/x[i])", {"x": [0.0, np.pi]}, {"x": [0, -1 / np.pi]}),
    ("s := where(x[i] < 9, exp(exp(x[i])), x[i])", {"x": [0.0, 1000.0]}, {"x": [np.e, 1]}),
    ("(+) s := where(x[i] == x[i], c*x[i], 0)", {"x": [nan, 2.0], "c": 3.0}, {"x": [0, 3], "c": 2}),
    ("(+) s := where(x[i] < inf, c*x[i], 0)", {"x": [inf, 2.0], "c": 3.0}, {"x": [0, 3], "c": 2}),
    (
        "(+) y[i] := where(x[j] > 0, A[i,j]*log(x[j]), 0)",
        {"x": [0.0, 1.0], "A": [[1.0, 2.0], [3.0, 4.0]]},
        {"x": [0, 6], "A": [[0, 0], [0, 0]]},
    ),
    (
        "y[i] := where(c[i] > 0, sum[j](A[i,j]*x[j]), 0)",
        {"c": [1.0, 0.0], "A": [[1.0, 2.0], [nan, inf]], "x": [5.0, 7.0]},
        {"x": [1, 2], "A": [[5, 7], [0, 0]]},
    ),
    # Roots
    ("s := x[i]^2 |> sqrt", {"x": [0.0, 0.0]}, {"x": [0, 0]}),
    ("s := sqrt(sum[i](x[i]*x[i]))", {"x": [0.0, 0.0]}, {"x": [0, 0]}),
    ("s := abs2(z[i]) |> sqrt", {"z": [0j, 0j]}, {"z": [0, 0]}),
    ("s := sqrt(a^2 + b^2)", {"a": 0.0, "b": 0.0}, {"a": 0, "b": 0}),
    ("s := x[i]^2 |> _^0.5", {"x": [0.0, 0.0]}, {"x": [0, 0]}),
    ("y[i] := A[i,j]^2 |> sqrt", {"A": [[0.0, 0.0], [3.0, 4.0]]}, {"A": [[0, 0], [0.6, 0.8]]}),
    # Products with zeros
    ("(*) s := x[i]", {"x": [0.0, 2.0, 0.0]}, {"x": [0, 0, 0]}),
    ("(*) s := x[i]", {"x": [0.0]}, {"x": [1]}),
    ("(*) s := A[i,j]", {"A": [[2.0, 0.0], [3.0, 4.0]]}, {"A": [[0, 24], [0, 0]]}),
    ("(*) s := z[i]", {"z": [2j, 0j, 3 + 0j]}, {"z": [0, -6j, 0]}),
    ("(*) p[I[e] in range(2)] := x[e]", {"I": [0, 1, 0, 1], "x": [0.0, 2.0, 3.0, 5.0]}, {"x": [3, 5, 0, 2]}),
    ("(*) y[i] *= x[k]", {"y": [0.0, 2.0], "x": [0.0, 3.0]}, {"y": [0, 0], "x": [6, 0]}),
    # Powers of zero
    ("s := x[i]^p[i]", {"x": [0.0] * 3, "p": [0.0, 1.0, 2.5]}, {"x": [0, 1, 0]}),
    ("s := x[i]^p[i]", {"x": [0.0] * 3, "p": [0, 1, 2]}, {"x": [0, 1, 0]}),
    ("s := x[i]^p[i]", {"x": [0.0] * 3, "p": [0.5, 1.0, 2.0]}, {"p": [0, 0, 0]}),
    ("s := x[i]^0 + x[i]^1 + x[i]^2", {"x": [0.0]}, {"x": [1]}),
    ("(+) s := c[k]*x^k", {"c": [5.0, 7.0, 9.0], "x": 0.0}, {"c": [1, 0, 0], "x": 7}),
    # logsumexp
    ("(logsumexp) s := x[i]", {"x": [-inf, 2.0, 2.0]}, {"x": [0, 0.5, 0.5]}),
    ("(logsumexp) s := x[i]", {"x": [-inf, -inf]}, {"x": [0, 0]}),
    ("(logsumexp) s := x[i]", {"x": [1000.0, 1000.0]}, {"x": [0.5, 0.5]}),
    ("y[i] := logsumexp[j](A[i,j])", {"A": [[-inf, -inf], [0.0, -inf]]}, {"A": [[0, 0], [1, 0]]}),
    ("(logsumexp) m[I[e] in range(3)] := h[e]", {"I": [0, 1, 1], "h": [-inf, -inf, 1.0]}, {"h": [0, 0, 1]}),
]
on_each_point = pytest.mark.parametrize(
    ("text", "inputs", "expected"), POINTS, ids=[text for text, _, _ in POINTS]
)


@on_each_point
def test_reverse_mode(text, inputs, expected):
    assert_close(tc.contract_grad(text, **arrays(**inputs), wrt=list(expected)), expected)


@on_each_point
def test_the_printed_derivative(text, inputs, expected):
    inputs = arrays(**inputs)
    derived = tc.derive(text, wrt=list(expected), complex=any(map(np.iscomplexobj, inputs.values())))
    cotangent = np.ones(np.shape(tc.contract(text, **arrays(**inputs))))
    gradients = tc.contract(str(derived), **inputs, **{derived.inputs[-1]: cotangent})
    assert_close(as_tuple(gradients), tuple(expected.values()))


@on_each_point
def test_forward_mode(text, inputs, expected):
    inputs = arrays(**inputs)
    tangents = differences.random_like({name: inputs[name] for name in expected}, np.random.default_rng(0))
    _, tangent = tc.jvp(text, **inputs, tangents=tangents)
    assert_close(np.sum(tangent).real, differences.pairing(expected, tangents))


def test_every_maximum_of_a_product_has_a_winner():
    """A maximum and the test for it must round alike, though one of them could go through BLAS."""
    A, B = sample(200, 67), sample(67, 31)
    gradient = tc.contract_grad("(max) y[i] := sum[j](A[i,j]*B[j,k])", A=A, B=B, wrt="A")["A"]
    assert_close(gradient, B.T[(A @ B).argmax(axis=1)])


def test_every_maximum_of_a_function_has_a_winner():
    A = sample(200, 31).astype(np.float32)
    gradient = tc.contract_grad("(max) y[i] := exp(A[i,j])/3", A=A)["A"]
    assert_close(gradient, np.exp(A) / 3 * (A.max(axis=1, keepdims=True) == A), 1e-6)


@pytest.mark.parametrize(
    "x", [[2.0, 3.0, 5.0, 7.0], [2.0, 0.0, 5.0, 7.0], [0.0, 3.0, 0.0, 7.0], [0.0, 0.0, 0.0, 7.0]]
)
def test_a_product_is_exact_at_every_order(x):
    def derivative(order):
        entries = [
            np.prod(np.delete(x, places)) if len(set(places)) == order else 0
            for places in itertools.product(range(4), repeat=order)
        ]
        return np.reshape(entries, [4] * order)

    text, direction = "(*) s := x[i]", sample(4)
    assert_close(tc.hessian(text, x=np.array(x))["x"]["x"], derivative(2))
    second = tc.derive(tc.derive(text), wrt="x")
    assert_close(tc.jacobian(second, np.array(x), 1.0, direction, wrt="x")["x"], derivative(3) @ direction)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("s := where(x[i] > 0, x[i]*log(x[i]), 0)", [0.0, 2.0], [[0, 0], [0, 0.5]]),
        # The cotangent that reaches the branch or the root is zero here, but its derivative is not.
        ("s := where(x[i] > 0, log(x[i]), 0)^2", [1.0, -1.0], [[2, 0], [0, 0]]),
        ("s := x[i]^2 |> (sqrt(_) - 5)^2", [3.0, 4.0], [[0.72, 0.96], [0.96, 1.28]]),
        ("s := x[i]^2", [0.0, 0.0], [[2, 0], [0, 2]]),
        ("(+) s := x[i]^(i + 1)", [0.0, 0.0], [[0, 0], [0, 2]]),
        ("s := mul_no_nan(x[0], x[1])", [0.0, 0.0], [[0, 1], [1, 0]]),
        ("(logsumexp) s := x[i]", [-inf, 0.0, 0.0], [[0, 0, 0], [0, 0.25, -0.25], [0, -0.25, 0.25]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hessian(text, x, expected):
    assert_close(tc.hessian(text, x=np.array(x))["x"]["x"], expected)


def test_masked_logits_give_nothing_to_their_temperature():
    text, x = "(logsumexp) s := x[i]/T", np.array([-np.inf, 3.0])
    expected = {"x": [0, 0.5], "T": -0.75}
    assert_close(tc.contract_grad(text, x=x, T=2.0), expected)
    assert_close(tc.derive(text)(x=x, T=2.0, ds=1.0), tuple(expected.values()))
    assert_close(tc.contract_grad("(logsumexp) s := log(p[i])", p=np.array([0.0, 2.0])), {"p": [0, 0.5]})


@pytest.mark.parametrize(
    ("reduction", "x"),
    [("max", np.array([0, 0, 3], np.uint8)), ("min", np.array([np.inf, np.inf, 3]))],
)
def test_the_identity_of_a_scatter_takes_no_share_in_a_tie(reduction, x):
    text = f"({reduction}) y[I[i] in range(3)] := x[i]"
    assert_close(tc.contract_grad(text, x=x, I=np.array([0, 0, 1])), {"x": [0.5, 0.5, 1]})


@pytest.mark.parametrize(("dtype", "value"), [(np.float32, 1e6), (np.float64, 1e17), (np.float32, -1e30)])
def test_logsumexp_of_huge_values_has_weights_that_add_up_to_one(dtype, value):
    text, x = "(logsumexp) s := x[i]", np.full(2, value, dtype)
    assert tc.contract_grad(text, x=x)["x"].tolist() == tc.derive(text)(x, dtype(1)).tolist() == [0.5, 0.5]
    assert tc.hessian(text, x=x)["x"]["x"].tolist() == [[0.25, -0.25], [-0.25, 0.25]]


def test_a_result_with_no_cotangent_sends_no_nan_back():
    text = "y[i] := x[i]*w[i]; s := w[i]^2; return s, y"
    _, pullback = tc.vjp(text, x=[1.0, np.inf], w=[2.0, 3.0])
    gradients = pullback((1.0, None))
    assert (gradients["x"].tolist(), gradients["w"].tolist()) == ([0, 0], [4, 6])


def test_the_derived_text_of_a_product_scatter_takes_unsigned_positions():
    text = str(tc.derive("(*) p[I[e] in range(2)] := x[e]", wrt="x"))
    gradient = tc.contract(text, np.array([0, 1, 0, 1], np.uint64), np.array([0.0, 2, 3, 5]), np.ones(2))
    np.testing.assert_array_equal(gradient, [3, 5, 0, 2])
