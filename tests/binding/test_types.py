"""Promotion, widening and accuracy."""

import itertools

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_close, assert_mentions, sample

NUMBERS = ["int8", "uint8", "int32", "int64", "float32", "float64", "complex64", "complex128"]


@pytest.mark.parametrize(("left", "right"), list(itertools.combinations_with_replacement(NUMBERS, 2)))
def test_arrays_promote_as_in_numpy(contract, left, right):
    a, b = np.array([1, 2], left), np.array([3, 5], right)
    results = contract("s[i] := a[i] + b[i]; p[i,j] := a[i]*b[j]; return s, p", a=a, b=b)
    assert_close(results, (a + b, np.outer(a, b)), 0)
    assert [result.dtype for result in results] == [np.result_type(a, b)] * 2


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        # What is weak
        ("y[i] := 2*x[i] + 1", "int8", "int8"),
        ("y[i] := 2.5*x[i] + pi", "float32", "float32"),
        ("y[i] := 2.5*x[i]", "int8", "float64"),
        ("y[i] := im*x[i]", "float32", "complex64"),
        ("y[i] := x[i]/size(x, 0)", "float32", "float32"),
        ("y[i] := x[i]*size(x, 0)", "int8", "int8"),
        ("y[i] := x[i]*sqrt(2)*exp(-1)", "float32", "float32"),
        ("c := 1/sqrt(size(x, 0)); y[i] := c*x[i]", "float32", "float32"),
        ("y[i] := i*x[i]", "float32", "float32"),
        ("y[i] := x[i]*(x[i] > 1)", "float32", "float32"),
        ("y[i] := x[i]*(x[i] > 1)", "int8", "int8"),
        ("y[i] := where(x[i] > 1, x[i], 0.5)", "float32", "float32"),
        ("y[i+_] := x[pad(i, 1, value=-inf)]", "float32", "float32"),
        # What widens
        ("s := x[i]", "int8", "int64"),
        ("s := x[i]", "bool", "int64"),
        ("s := sum[i](x[i])", "int32", "int64"),
        ("(*) s := x[i]", "int8", "int64"),
        ("y[i] := i*x[i]", "int8", "int64"),
        ("y[i+k] := x[i]*x[k]", "int8", "int64"),
        ("y[i] := x[i] + x[i]", "bool", "int64"),
        # What does not
        ("y[i] := x[i]", "bool", "bool"),
        ("y[i,i] := x[i]", "int8", "int8"),
        ("(max) s := x[i]", "int8", "int8"),
        ("s := x[i]*x[i]", "float32", "float32"),
        ("s := x[i]*x[i]", "complex64", "complex64"),
        ("(mean) s := x[i]", "float32", "float32"),
        ("(logsumexp) s := x[i]", "float32", "float32"),
        ("Z := zeros_like(x)", "float32", "float32"),
        # Functions
        ("y[i] := x[i]/x[i]", "int64", "float64"),
        ("y[i] := x[i]^2 // 2", "int32", "int32"),
        ("y[i] := exp(x[i])", "int64", "float64"),
        ("(mean) s := x[i]", "int64", "float64"),
        ("y[i] := abs(x[i]) + abs2(x[i]) + real(x[i]) + imag(x[i])", "complex64", "float32"),
        ("y[i] := x[i] > 1", "float32", "bool"),
        ("(argmax) k := x[i]", "float32", "int64"),
    ],
)
def test_result_type(contract, text, given, expected):
    assert contract(text, x=np.array([1, 2, 3]).astype(given)).dtype == expected


@pytest.mark.parametrize(
    ("scalar", "expected"),
    [
        (2, "float32"),
        (2.0, "float32"),
        (2 + 0j, "complex64"),
        (np.float64(2), "float64"),
        (np.array(2.0), "float64"),
        (np.float32(2), "float32"),
    ],
    ids=repr,
)
def test_only_python_scalars_are_weak(scalar, expected):
    for text in ("y[i] := c*x[i]", "d := c*c/2; y[i] := d*x[i]"):
        result = tc.contract(text, c=scalar, x=np.ones(2, np.float32))
        assert result.dtype == expected
        assert_close(result, [2, 2], 0)


def test_a_weak_scalar_keeps_its_precision(contract):
    assert contract("y[i] := c*x[i]", c=0.1, x=[1.0])[0] == 0.1


def test_integers_widen_as_they_are_read(contract):
    x = np.array([100, 100], np.int8)
    assert contract("s := x[i]*x[i]", x=x) == 20_000
    assert contract("s := abs(x[i] + x[i])", x=x) == 400
    assert contract("(*) s := x[i]", x=x) == 10_000
    assert contract("(mean) s := x[i]", x=x) == 100
    assert_close(contract("y[i] := x[i]*x[i] + i", x=x), [10_000, 10_001])


def test_boolean_products_count(contract):
    adjacency = np.ones((3, 3), bool)
    assert_close(contract("C[i,k] := A[i,j]*A[j,k]", A=adjacency), np.full((3, 3), 3))
    assert_close(contract("y[i] := -x[i]", x=[True, False]), [-1, 0])


def test_half_precision_is_rounded_once():
    a = np.array([2048, 300], np.float16)
    result = tc.contract("y[i] := (a[i] + 1) - a[i] + a[i]*a[i]/a[i] - a[i]", a=a)
    assert result.dtype == np.float16
    assert result.tolist() == [1, 1]

    A = sample(4, 500).astype(np.float16)
    result = tc.contract("G[i,j] := A[i,k]*A[j,k]", A=A)
    assert result.dtype == np.float16
    np.testing.assert_allclose(result, A.astype(float) @ A.astype(float).T, rtol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "y[j] := X[i,j]",
        "y[j] := X[i,j]*ones[i]",
        "y[j] := X[i,j]*ones[i]*ones[i]",
        "y[j] := abs(X[i,j]*1)",
        "s := X[i,0]*ones[i]",
        "(mean) y[j] := X[i,j] |> _*size(X, 0)",
    ],
)
def test_long_single_precision_sums_are_accurate(text):
    # Added one by one, these entries come out wrong in the second digit.
    count = 2_000_000
    inputs = {"X": np.full((count, 2), 0.1, np.float32), "ones": np.ones(count, np.float32)}
    result = tc.contract(text, inputs)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, count * float(np.float32(0.1)), rtol=1e-5)


def test_a_difference_is_never_expanded(contract):
    X = 1e9 + np.arange(120.0).reshape(40, 3)
    assert_close(contract("D[i,j] := (X[i,k] - X[j,k])^2", X=X), ((X[:, None] - X) ** 2).sum(2), 0)
    big = np.full(3, 1e16)
    assert contract("s := w[i]*(a[i] - b[i])", w=[0.25, 0.375, 0.125], a=big + 2, b=big) == 1.5


@pytest.mark.parametrize(
    "text",
    [
        "s := x[i]*x[i]",
        "(min) s := x[i]",
        "(*) s := x[i]",
        "s := max(x[1], 0)",
        "s := min(0, x[1])",
        "s := relu(x[1])",
        "s := 0*x[1]",
        "s := x[1] - x[1]",
    ],
)
def test_nan_propagates(contract, text):
    assert np.isnan(contract(text, x=[0.0, np.nan, 3.0]))


@pytest.mark.parametrize(("given", "expected"), [("float64", "float64"), ("complex128", "complex128")])
def test_updating_an_array_that_the_program_made_promotes_it(contract, given, expected):
    result = contract("y[i] := n[i]; y[0] += c[0]", n=[1, 2], c=np.array([0.5], given))
    assert_close(result, [1.5, 2])
    assert result.dtype == expected


@pytest.mark.parametrize(
    ("target", "value"), [("int64", "float64"), ("float64", "complex128"), ("bool", "int64")]
)
@pytest.mark.parametrize("operator", ["=", "+="])
def test_an_array_of_the_caller_refuses_an_unsafe_cast(target, value, operator):
    y = np.zeros(2, target)
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.contract(f"y[i] {operator} x[i]", y=y, x=np.ones(2, value))
    assert_mentions(caught.value, "y", target)
    assert not y.any()


@pytest.mark.parametrize(
    ("target", "value"), [("float32", "float64"), ("int8", "int64"), ("complex64", "int64")]
)
def test_an_array_of_the_caller_takes_a_cast_of_the_same_kind(target, value):
    y = np.ones(2, target)
    assert tc.contract("y[i] += x[i]*x[j]", y=y, x=np.array([1, 2], value)) is y
    assert_close(y, [4, 7], 0)


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "complex64", "complex128", "int8", "uint64"]
)
@pytest.mark.parametrize("other", ["float32", "float64", "complex128"])
def test_a_gradient_has_the_type_of_its_input(dtype, other):
    gradients = tc.contract_grad("s := x[i]*w[i]", x=np.array([1, 2], dtype), w=np.array([0.5, 1.5], other))
    assert_close(gradients, {"x": [0.5, 1.5], "w": [1, 2]}, 0)
    assert gradients["x"].dtype == (dtype if np.dtype(dtype).kind in "fc" else "float64")
    assert gradients["w"].dtype == other


def test_gradients_of_small_integers_do_not_wrap():
    gradient = tc.contract_grad("s := x[i]^3", x=np.array([100, -100], np.int8))["x"]
    assert_close(gradient, [30_000.0, 30_000.0])


def test_a_fractional_cotangent_of_an_integer_result():
    gradients = tc.contract_grad("y[i] := x[i]*x[i]", x=np.array([1, 2]), cotangent=np.array([0.25, 0.125]))
    assert_close(gradients, {"x": [0.5, 0.5]})


def test_every_derivative_of_single_precision_stays_so():
    text, x = "s := tanh(x[i])/2", sample(3).astype(np.float32)
    found = [
        tc.contract_grad(text, x=x, cotangent=np.float64(1))["x"],
        tc.jvp(text, x=x, tangents={"x": x})[1],
        tc.jacobian(text, x=x)["x"],
        tc.hessian(text, x=x)["x"]["x"],
    ]
    assert [array.dtype for array in found] == [np.float32] * 4


@pytest.mark.parametrize(
    ("text", "n", "expected"),
    [
        ("y[i] := x[i]/n^2", 10**10, 1e-20),
        ("y[i] := x[i]/(1 + n*n)", 10**10, 1e-20),
        ("y[i] := x[i]*2^n", 70, 2.0**70),
        ("y[i] := x[i]*2^n", -2, 0.25),
        ("m := n + 1; c := 2^m; y[i] := x[i]*c", 69, 2.0**70),
        ("m := -2; y[i] := x[i]*n*2^m", 1, 0.25),
        ("m := 10^10; c := m*m; y[i] := x[i]*c/n", 1, 1e20),
        ("c := n + n; y[i] := x[i]*c", 2**62, 2.0**63),
        ("y[i] := x[i]*n", 10**30, 1e30),
        ("y[i] := x[i]*n", -(10**400), -np.inf),
    ],
    ids=lambda value: str(value)[:40],
)
def test_python_integers_do_not_wrap(text, n, expected):
    tc.contract(text, x=np.ones(1), n=3)
    np.testing.assert_allclose(tc.contract(text, x=np.ones(1), n=n), [expected], rtol=1e-15)


def test_a_python_integer_beyond_int64_fits_only_uint64():
    big = 2**63 + 5
    for text, inputs in [("y[i] := x[i] + n", {"n": big}), (f"y[i] := x[i] + {big}", {})]:
        assert tc.contract(text, x=np.array([1], np.uint64), **inputs).tolist() == [big + 1]
        assert tc.contract(text, x=np.array([1]), **inputs).tolist() == [2.0**63]
    with pytest.raises(tc.LimitError, match="2\\^62"):
        tc.contract("s := x[$c]", x=np.ones(2), c=2**64 - 1)


@pytest.mark.parametrize("operator", ["==", "!=", "<", "<=", ">", ">="])
def test_uint64_is_compared_exactly_with_signed_integers(contract, operator):
    u, n = np.array([2**63, 2**64 - 1, 0, 7], np.uint64), np.array([2**63 - 1, -1, -1, 7])
    for left, right in [("u[i]", "n[i]"), ("n[i]", "u[i]")]:
        text = f"{left} {operator} {right}"
        expected = [eval(text, {"u": u.tolist(), "n": n.tolist(), "i": i}) for i in range(4)]
        assert contract(f"y[i] := {text}", u=u, n=n).tolist() == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("max(x[i], b[i] - 1)", [1, 2]),
        ("x[i] + where(b[i], 300, 0)", [301, 2]),
        ("x[i] + 300*b[i]", [301, 2]),
    ],
)
def test_a_weak_integer_that_varies_widens_where_it_may_not_fit(body, expected):
    y = tc.contract(f"y[i] := {body}", x=np.array([1, 2], np.uint8), b=np.array([True, False]))
    assert (y.dtype, y.tolist()) == (np.int64, expected)


def test_float16_is_compared_at_its_own_precision():
    x = np.array([0.1, 0.3], np.float16)
    assert tc.contract("y[i] := x[i] == 0.1", x=x).tolist() == (x == 0.1).tolist() == [True, False]


def test_an_updated_python_scalar_stays_weak_and_known():
    x = np.ones(3, np.float32)
    assert tc.contract("c += 1.5; y[i] := c*x[i]", c=1, x=x).dtype == np.float32
    assert tc.contract("n += m; y[i] := x[i] (i in range(n))", n=1, m=1, x=x).shape == (2,)
    assert tc.contract("n += m; y[i] := x[i] (i in range(n))", n=1, m=2, x=x).shape == (3,)


@pytest.mark.parametrize("function", ["floor", "ceil"])
def test_rounding_an_integer_has_no_gradient(function):
    assert_close(tc.contract_grad(f"s := {function}(x[i])*x[i]", x=np.array([1, 2])), {"x": [1.0, 2.0]})


LATE = 1_700_000_000_000_000_001


@pytest.mark.parametrize("length", [2, 20_000])
@pytest.mark.parametrize(
    ("formula", "scalars", "expected"),
    [
        ("z[i] + (a - b)", {"a": 1700000030.0, "b": 1700000000.0}, 30.5),
        ("a - b + z[i]", {"a": 1700000030.0, "b": 1700000000.0}, 30.5),
        ("z[i] - (a - b)", {"a": LATE, "b": LATE - 2}, -1.5),
        ("z[i] + (1000000001.0 - 1e9)", {}, 1.5),
        ("z[i]*(G*M*m/r^2)", {"G": 6.0e-11, "M": 2e30, "m": 6e24, "r": 1e11}, 3.6e22),
        ("h*c/k*z[i]", {"h": 6e-34, "c": 1e-15, "k": 1e-23}, 3e-26),
        ("z[i]*(a/b)", {"a": 1e40, "b": 1e39}, 5),
        ("2^62 + 2^62 + z[i]", {}, 2.0**63),
    ],
)
def test_scalars_are_joined_before_they_are_rounded(length, formula, scalars, expected):
    y = tc.contract(f"y[i] := {formula}", z=np.full(length, 0.5, np.float32), **scalars)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, expected, rtol=1e-6)


@pytest.mark.parametrize("length", [2, 20_000])
def test_long_integers_are_subtracted_before_they_are_rounded(length):
    T, half = LATE + np.arange(length), np.full(length, 0.5)
    y, gradients = tc.value_and_grad("y[i] := (x[i] + (T[i] - S[i]))^2", x=half, T=T, S=T - 1)
    np.testing.assert_array_equal([y, gradients["x"], gradients["S"]], np.outer([2.25, 3, -3], 2 * half))


@pytest.mark.parametrize(
    ("formula", "term"),
    [
        ("x[i]/2^i", lambda i: 1 / 2**i),
        ("x[i]/(i + 1)^12", lambda i: 1 / (i + 1) ** 12),
        ("x[i]/(1 + 3*i^12)", lambda i: 1 / (1 + 3 * i**12)),
        ("x[i]*log(3^i)", lambda i: i * np.log(3)),
        ("x[i]*2^(1 - i)", lambda i: 2 ** (1 - i)),
        ("x[i]*(-1)^i/(i + 1)", lambda i: (-1) ** i / (i + 1)),
    ],
)
def test_a_power_of_positions_does_not_wrap_among_floats(formula, term):
    np.testing.assert_allclose(tc.contract(f"y[i] := {formula}", x=np.ones(70)), list(map(term, range(70))))
