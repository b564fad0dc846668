"""Operators and functions, with their first two derivatives."""

import numpy as np
import pytest
from scipy import special

import tensorcalc as tc
from tests.reference import differences
from tests.support import assert_close, sample

ANALYTIC = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
    "exp2": np.exp2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sinc": np.sinc,
}
ON_COMPLEX_NUMBERS = {
    **{f"{name}(x[i])": lambda x, y, function=function: function(x) for name, function in ANALYTIC.items()},
    "abs(x[i] - 0.5)": lambda x, y: np.abs(x - 0.5),
    "arccosh(1 + x[i])": lambda x, y: np.arccosh(1 + x),
    "angle(x[i] - 0.5)*y[i]": lambda x, y: np.angle(x - 0.5) * y,
    "rint(4*x[i])*y[i]": lambda x, y: np.rint(4 * x) * y,
    "sinc(9*x[i] - 4)": lambda x, y: np.sinc(9 * x - 4),
    "abs2(x[i])": lambda x, y: np.abs(x) ** 2,
    "sign(x[i] - 0.5)": lambda x, y: np.sign(x - 0.5),
    "conj(x[i])*y[i]": lambda x, y: np.conj(x) * y,
    "real(x[i])*imag(y[i])": lambda x, y: x.real * y.imag,
    "x[i]/y[i]": lambda x, y: x / y,
    "x[i]^y[i]": lambda x, y: x**y,
    "-x[i]^2 + 2**-y[i]": lambda x, y: -(x**2) + 2**-y,
    "mul_no_nan(x[i], y[i])": lambda x, y: x * y,
    "exp(im*pi*x[i])": lambda x, y: np.exp(1j * np.pi * x),
}
ON_REAL_NUMBERS = {
    "hypot(x[i] - 0.5, y[i])": lambda x, y: np.hypot(x - 0.5, y),
    "atan2(x[i] - 0.5, y[i] - 0.5)": lambda x, y: np.arctan2(x - 0.5, y - 0.5),
    "floor(4*x[i] - 2)*ceil(4*y[i] - 2)": lambda x, y: np.floor(4 * x - 2) * np.ceil(4 * y - 2),
    "max(x[i], y[i])^2": lambda x, y: np.maximum(x, y) ** 2,
    "minimum(x[i], y[i])^2": lambda x, y: np.minimum(x, y) ** 2,
    "relu(x[i] - y[i])^2": lambda x, y: np.maximum(x - y, 0) ** 2,
    "sigmoid(x[i] - y[i])": lambda x, y: 1 / (1 + np.exp(y - x)),
    "softplus(x[i] - y[i])": lambda x, y: np.log1p(np.exp(x - y)),
    "trunc(4*x[i] - 2)*cbrt(y[i] - 0.5)": lambda x, y: np.trunc(4 * x - 2) * np.cbrt(y - 0.5),
    "erf(x[i])*erfc(y[i])": lambda x, y: special.erf(x) * special.erfc(y),
    "erfinv(x[i])*ndtr(y[i])": lambda x, y: special.erfinv(x) * special.ndtr(y),
    "log_ndtr(2 - 9*x[i])": lambda x, y: special.log_ndtr(2 - 9 * x),
    "gammaln(x[i] - 1)*digamma(y[i])": lambda x, y: special.gammaln(x - 1) * special.digamma(y),
    "polygamma(2, x[i])": lambda x, y: special.polygamma(2, x),
    "logaddexp(x[i], y[i]) + xlogy(x[i], y[i])": lambda x, y: np.logaddexp(x, y) + special.xlogy(x, y),
    "gelu(x[i] - y[i])": lambda x, y: (x - y) * special.ndtr(x - y),
    "silu(x[i])*log_sigmoid(y[i])": lambda x, y: x * special.expit(x) * special.log_expit(y),
    "ifelse(x[i] < y[i], x[i]^2, y[i]^3)": lambda x, y: np.where(x < y, x**2, y**3),
    "(-3*x[i]) % y[i]": lambda x, y: (-3 * x) % y,
    "(-3*x[i]) // y[i]": lambda x, y: (-3 * x) // y,
    "x[i]*(0.3 < x[i] <= y[i])": lambda x, y: x * ((x > 0.3) & (x <= y)),
    "arcsin(x[i]) + arctan2(x[i], y[i])": lambda x, y: np.arcsin(x) + np.arctan2(x, y),
}
FORMULAS = ON_COMPLEX_NUMBERS | ON_REAL_NUMBERS
CASES = [(formula, False) for formula in FORMULAS] + [(formula, True) for formula in ON_COMPLEX_NUMBERS]


def points(is_complex):
    x, y = np.array([0.21, 0.43, 0.68, 0.81]), np.array([0.77, 0.57, 0.33, 0.62])
    return {"x": x + 0.3j * y, "y": y - 0.2j * x} if is_complex else {"x": x, "y": y}


@pytest.mark.parametrize(("formula", "is_complex"), CASES)
def test_value(contract, formula, is_complex):
    inputs = points(is_complex)
    result, expected = contract(f"given x, y\nr[i] := {formula}", **inputs), FORMULAS[formula](**inputs)
    assert_close(result, expected)
    assert result.dtype == expected.dtype


@pytest.mark.parametrize(("formula", "is_complex"), CASES)
def test_first_and_second_derivatives(formula, is_complex):
    text, inputs, names = f"given x, y\nr[i] := {formula}", points(is_complex), ["x", "y"]
    random = np.random.default_rng(0)
    cotangent = differences.random_like(FORMULAS[formula](**inputs), random)
    direction = differences.random_like(inputs, random)
    loss = differences.loss_of(FORMULAS[formula], cotangent)
    differences.check_gradients(
        loss, inputs, tc.contract_grad(text, **inputs, cotangent=cotangent, wrt=names)
    )

    derived = tc.derive(text, wrt=names, complex=is_complex or np.iscomplexobj(cotangent))
    products = tc.contract_grad(
        derived, **inputs, dr=cotangent, cotangent=tuple(direction.values()), wrt=names
    )
    differences.check_second_order(loss, inputs, direction, products)


def test_stop_gradient():
    x = sample(3)
    assert_close(tc.value_and_grad("y[i] := x[i]*stop_gradient(x[i])", x=x), (x * x, {"x": x}))


def test_mul_no_nan(contract):
    result = contract(
        "r[i] := mul_no_nan(a[i], b[i])", a=[0.0, np.inf, np.nan, 2.0], b=[np.nan, 0.0, 1.0, 3.0]
    )
    assert_close(result, [0, 0, np.nan, 6])


def test_sigmoid_and_softplus_far_from_zero(contract):
    x = np.array([-800.0, -40.0, 40.0, 800.0])
    small = np.exp(-40)
    np.testing.assert_allclose(contract("y[i] := sigmoid(x[i])", x=x), [0, small, 1, 1], rtol=1e-12)
    np.testing.assert_allclose(contract("y[i] := softplus(x[i])", x=x), [0, small, 40, 800], rtol=1e-12)
    np.testing.assert_allclose(
        tc.contract_grad("s := sigmoid(x[i])", x=x)["x"], [0, small, small, 0], rtol=1e-12
    )


def test_integer_division_rounds_down(contract):
    result = contract("q[i] := a[i] // b[i]; r[i] := a[i] % b[i]; return q, r", a=[7, -7, 7], b=[2, 2, -2])
    assert_close(result, ([3, -4, -4], [1, 1, -1]))


@pytest.mark.parametrize("formula", ["a[i] & b[i]", "a[i] | b[i]", "~a[i] & (b[i] > 0)"])
@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_logic_is_for_booleans_only(formula, dtype):
    with pytest.raises(tc.TensorCalcError):
        tc.contract(f"y[i] := {formula}", a=np.ones(2, dtype), b=np.ones(2, dtype))


@pytest.mark.parametrize(
    "text",
    [
        "y[i] := z[i] < 1",
        "y[i] := max(z[i], 0)",
        "y[i] := relu(z[i])",
        "y[i] := floor(z[i])",
        "(max) s := z[i]",
        "(argmin) s := z[i]",
    ],
)
def test_complex_numbers_have_no_order(text):
    with pytest.raises(tc.TensorCalcError):
        tc.contract(text, z=sample(3, complex=True))


@pytest.mark.parametrize("exponent", [0.5, -0.5, 1.5, -1.5, 2.5, -7.5, 3, -4, 0.25])
def test_constant_powers_agree_with_pow(contract, exponent):
    x = np.array([0.0, 1e-30, 0.3, 1.0, 7.0, 1e30, np.inf, -2.0, np.nan])
    with np.errstate(all="ignore"):
        expected = np.power(x, exponent)
    np.testing.assert_allclose(contract(f"y[i] := x[i]^({exponent})", x=x), expected, rtol=2e-15)
