"""Sums, offsets, scales and small integers at which a careless formula gives a wrong number."""

import array_api_strict
import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_close

TENTH = np.float32(0.1)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("h[I[n] in range(100000)] := w[n]", 0),
        ("h[I[n] in range(100000), c] := w[n] (c in range(3))", (0, 2)),
        ("h[I[n] + k in range(100000)] := w[n] (k in range(2))", 1),
        ("h[m] := 0*w[0] (m in range(500000)); h[clamp(n + I[0] - 2000000)] += w[n]", 0),
        ("h[m] := 0*w[0] (m in range(500000)); h[clamp(n - 2000000)] += w[n]", 0),
        ("h[m] := 0*w[0] (m in range(500000)); h[mod(500000*n)] += w[n]", 0),
    ],
)
def test_single_precision_scatters_may_send_every_point_to_one_entry(text, place):
    inputs = {"I": np.zeros(10**6, int), "w": np.full(10**6, TENTH)}
    h = tc.contract(text, inputs)
    assert h.dtype == np.float32
    assert h[place] == pytest.approx(10**5, rel=2e-6)


def test_the_gradient_of_a_gather_may_come_from_one_entry():
    x, cotangent = np.ones(10**5, np.complex64), np.full(10**6, TENTH, np.complex64)
    dx = tc.contract_grad("y[n] := x[I[n]]", x=x, I=np.full(10**6, 7), cotangent=cotangent)["x"]
    assert dx[7] == pytest.approx(10**5, rel=2e-6)


@pytest.mark.parametrize("length", [3, 20_000])
@pytest.mark.parametrize("dtype", [">f8", ">f4", ">c16", ">i8"])
def test_scalars_in_the_other_byte_order(dtype, length):
    a, x = np.array(2, dtype), np.ones(length, np.dtype(dtype).newbyteorder("="))
    for _ in range(2):
        assert_close(tc.contract("y[i] := a*x[i]", a=a, x=x), 2 * x)
        assert_close(tc.contract_grad("s := x[i]^2", x=x, cotangent=a)["x"], 4.0 * x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("place", [0, -1, -3, -9, -17, -30])
def test_an_infinite_term_where_tiles_overlap(dtype, place):
    w, p = np.ones(20_001, dtype), np.ones(20_001, dtype)
    p[place] = 0
    for text in ("s := w[i]*log(p[i])", "s := log(p[i])*w[i]", "s := 3*w[i]*log(p[i])*w[i]"):
        assert tc.contract(text, w=w, p=p) == -np.inf
    rows = tc.contract("s[r] := w[i]*log(P[r,i])", w=w[:1003], P=np.stack([p[-1003:]] * 21))
    assert (rows == (-np.inf if place else 0)).all()


SOFTMAXES = [
    "p[j] := exp(s[j] - logsumexp[j](s[j]))",
    "L := logsumexp[j](s[j]); p[j] := exp(s[j] - L)",
    "(logsumexp) L := s[j]; z[j] := -L + s[j]; p[j] := exp(z[j])",
    "p[j] := 1/exp(logsumexp[k](s[k]) - s[j])",
    "(logsumexp) L[I[j] in range(2)] := s[j]; p[j] := exp(s[j] - L[I[j]])",
]


@pytest.mark.parametrize("text", SOFTMAXES)
@pytest.mark.parametrize("length", [4, 20_000])
@pytest.mark.parametrize("offset", [np.float32(-1e9), np.float32(3e7), np.float64(1e18)])
def test_a_softmax_at_any_offset(text, length, offset):
    inputs = {"s": np.full(length, offset), "I": np.ones(length, int)}
    cotangent = np.arange(length, dtype=offset.dtype)
    expected = (cotangent - cotangent.mean()) / length
    p, pullback = tc.vjp(text, inputs)
    assert_close(p * length, np.ones(length), 1e-5)
    assert_close(tc.contract(text, inputs) * length, np.ones(length), 1e-5)
    assert_close(pullback(cotangent)["s"], expected, 1e-5)
    assert_close(tc.contract_grad(text, inputs, cotangent=cotangent)["s"], expected, 1e-5)
    assert_close(tc.derive(text, "s")({**inputs, "dp": cotangent}), expected, 1e-5)


def test_a_cross_entropy_at_any_offset(contract):
    s = np.full((2, 4), -1e9, np.float32)
    assert_close(contract("l[n] := logsumexp[k](s[n,k]) - s[n,y[n]]", s=s, y=[0, 3]), np.log([4, 4]), 1e-6)


@pytest.mark.parametrize("reduction", ["max", "min"])
@pytest.mark.parametrize("target", ["y[I[n]]", "y[i]", "y[0]", "y[mod(n)]"])
def test_an_update_splits_a_tie_among_the_old_entry_and_every_term(reduction, target):
    text = f"({reduction}) {target} ^= x[n]"
    inputs = {"y": np.ones(1), "x": np.ones(3), "I": np.zeros(3, int)}
    assert_close(tc.contract_grad(text, inputs), {"y": [1 / 4], "x": [1 / 4] * 3})
    assert_close(tc.derive(text)({**inputs, "dy": np.ones(1)}), ([1 / 4], [1 / 4] * 3))


@pytest.mark.parametrize("size", [np.float32(1e-30), np.float32(1e20), 1e-200, 1e200])
@pytest.mark.parametrize("length", [1, 20_000])
def test_derivatives_whose_squares_would_leave_the_range(size, length):
    a = np.full(length, size)
    gradients = tc.contract_grad("s := atan2(a[i], b[i])", a=a, b=a)
    assert_close(
        (gradients["a"] * a, gradients["b"] * a), (np.full(length, 0.5), np.full(length, -0.5)), 1e-6
    )
    assert_close(tc.contract_grad("s := hypot(a[i], a[i])", a=a)["a"], np.full(length, 2**0.5), 1e-6)


def test_other_derivatives_at_the_ends_of_the_range():
    z = np.array([1e200j])
    for function, sign in (("asin", 1), ("acos", -1)):
        assert_close(tc.contract_grad(f"s := {function}(z[i])", z=z)["z"] * 1e200, [sign])
    x = np.array([3e38], np.float32)
    assert_close(tc.contract_grad("s := 1e10*log10(x[i])", x=x)["x"] * x, [1e10 / np.log(10)], 1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64])
@pytest.mark.parametrize(
    ("factor", "values"),
    [
        ("sign(-b[i])", [-1, 0]),
        ("(-b[i])", [-1, 0]),
        ("min(-b[i], 0)", [-1, 0]),
        ("((b[i] - 2)//2)", [-1, -1]),
        ("(b[i] - 2)^3", [-1, -8]),
        ("sign(a*b[i])", [-1, 0]),
        ("(b[i] % -2)", [-1, 0]),
        ("where(b[i], -1, 1)", [-1, 1]),
        ("(i - 1)", [-1, 0]),
    ],
)
def test_weak_integers_that_may_not_fit_do_not_wrap(dtype, factor, values):
    inputs = {"x": np.array([200, 3], dtype), "b": np.array([True, False]), "a": -3}
    assert tc.contract(f"y[i] := x[i]*{factor}", inputs).tolist() == [200 * values[0], 3 * values[1]]


def test_weak_integers_that_fit_keep_the_type():
    y = tc.contract("y[i] := x[i]*abs(sign(-b[i]))", x=np.array([200, 3], np.uint8), b=[True, False])
    assert (y.dtype, y.tolist()) == (np.uint8, [200, 0])


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("cotangent", [2.0, 2, np.int8(2)])
@pytest.mark.parametrize(
    "text",
    [
        "s := (x[i] - y[i])^2",
        "s := x[i]*x[i]*y[i]",
        "s := sum[j](x[j]*y[j])*y[i]",
        "s := sum[j](where(x[j]/2 > 2, x[j], 0) + y[j])^2",
        "d[i] := x[i]/1 - y[i]; s := d[i]^3",
        "s := abs(x[i] - y[i])*x[i+1]",
        "s := exp(-abs(x[i] - y[i])/100)",
    ],
)
def test_derived_text_does_not_wrap_small_integers(text, cotangent, is_complex):
    x, y = np.array([3, 200, 100], np.uint8), np.array([250, 7, 90], np.uint8)
    expected = tc.contract_grad(text, x=x * 1.0, y=y * 1.0, cotangent=2.0)
    assert_close(tc.derive(text, complex=is_complex)(x, y, cotangent), (expected["x"], expected["y"]))


def test_a_derived_range_with_a_scalar_coefficient():
    assert_close(tc.derive("y[i] := f[$n*i]")(f=np.ones(6), n=3, dy=np.ones(2)), [1, 0, 0, 1, 0, 0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s[j] := x[i,j]", 10**4),
        ("s[j] := a*x[i,j]", 25_000),
        ("s[j] := x[i,j]*x[i,0]", 1000),
        ("s[j] := mean[i](x[i,j])", 0.1),
        ("s[j] := x[0,j]*sum[i](x[i,j] > 0)/2", 5000),
        ("s[I[i] in range(1), j] := x[i,j]", 10**4),
    ],
)
def test_a_device_with_no_double_precision(text, expected):
    device = array_api_strict.Device("no_float64")
    x = array_api_strict.asarray(np.full((10**5, 2), TENTH), device=device)
    inputs = {"x": x, "a": 2.5, "I": np.zeros(10**5, int)}
    s, gradients = tc.value_and_grad(text, inputs)
    assert {each.dtype for each in (s, *gradients.values())} == {array_api_strict.float32}
    assert float(array_api_strict.max(s)) == pytest.approx(expected, rel=3e-6)


@pytest.mark.parametrize("text", ["(max) y[m] := x[m]*u[l]", "D[j,j] := x[j]; (max) y[m] := D[l,m]*u[l]"])
def test_a_derived_maximum_of_single_precision_and_small_integers(text):
    x, u = np.array([0.1, 0.7], np.float32), np.array([3, 3], np.uint8)
    assert_close(tc.derive(text, "x")(x=x, u=u, dy=np.ones(2, np.float32)), [3, 3], 1e-6)


def test_the_derived_logsumexp_of_nothing():
    assert tc.derive("(logsumexp) s := x[i]")(np.ones(0), 1.0).shape == (0,)


def test_a_cotangent_that_is_not_finite_passes_through_solve():
    text, cotangent = "X[j] := solve(A[i,j], b[i])", np.full(2, np.nan)
    assert np.isnan(tc.contract_grad(text, A=np.eye(2), b=np.ones(2), cotangent=cotangent)["b"]).all()


@pytest.mark.parametrize(("length", "side"), [(911, 9), (4000, 8), (8000, 11), (3000, 18)])
def test_a_small_dense_product_with_a_long_sum(length, side):
    A, B = np.full((2, length, side), 0.1, np.float32)
    y = tc.contract("y[j,k] := A[i,j]*B[i,k]", A=A, B=B)
    np.testing.assert_allclose(y, length * float(A[0, 0]) ** 2, rtol=5e-6)


@pytest.mark.parametrize("rows", [1, 40, 300_000])
def test_a_few_rows_of_a_large_single_precision_target(rows):
    random = np.random.default_rng(rows)
    I, g = random.integers(rows, size=(30, 200)), random.random((30, 200, 8), np.float32) + 1
    text, E = "E[I[n,k],d] += g[n,k,d]", np.ones((300_000, 8), np.float32)
    assert "owner" in str(tc.explain(text, E=E, I=I, g=g))
    expected = E.astype(float)
    np.add.at(expected, I, g)
    np.testing.assert_allclose(tc.contract(text, E=E, I=I, g=g), expected, rtol=2e-7)
