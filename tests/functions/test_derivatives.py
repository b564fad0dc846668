"""Derivatives where the textbook formulas fail: in the tails, at zeros and at infinities."""

from functools import cache

import autograd
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tensorcalc as tc
from tests.functions.exact import EXACT
from tests.functions.routes import ROUTES, evaluate, kernel, small
from tests.reference import interpret

INF = np.inf


@cache
def derivative_text(formula, order):
    """A program for that derivative in `x`. Its inputs other than `x` are cotangents."""
    return tc.derive(derivative_text(formula, order - 1), wrt="x") if order else f"r[i] := {formula}"


def derivative(route, formula, order, x):
    text = derivative_text(formula, order)
    return route(text, **{name: x if name == "x" else np.ones_like(x) for name in tc.Program(text).inputs})[0]


@cache
def by_mpmath(name, x, order):
    with mp.workdps(120):
        return float(mp.diff(EXACT[name], mp.mpf(x), order, h=mp.mpf(2) ** -80 * (abs(x) or 1)))


POINTS = {
    "sinc": [1e-8, -1e-3, 0.1, 0.38, 0.39, -0.6, 0.9, 1, 2.5, -1000.25],
    "log_ndtr": [-1e8, -1e3, -40, -4.01, -3.99, -1, 0, 3, 30],
    "gelu": [-30, -3, 0.1, 2.5],
    "silu": [-600, -3, 0.1, 30],
    "log_sigmoid": [-30, 0.1, 600],
    "erfc": [-3, 0.1, 20],
    "erfinv": [-0.999, 0.3],
    "lgamma": [-3.3, 1e-20, 1, 30, 1e30],
    "asinh": [-1e50, 0.1, 3],
    "acosh": [1 + 1e-12, 1e50],
    "atanh": [-1 + 1e-12, 0.3],
    "cbrt": [-1e-50, 8, 1e50],
    "rsqrt": [1e-50, 1e50],
}


@pytest.mark.parametrize("name", POINTS)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_to_third_order(name, order):
    expected = [by_mpmath(name, x, order) for x in POINTS[name]]
    assert_allclose(derivative(small, f"{name}(x[i])", order, np.array(POINTS[name], float)), expected, 1e-11)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["sinc", "log_ndtr", "lgamma"])
def test_second_derivatives_on_every_route(route, name):
    expected = [by_mpmath(name, x, 2) for x in POINTS[name]]
    assert_allclose(derivative(route, f"{name}(x[i])", 2, np.array(POINTS[name], float)), expected, 1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_derivatives_of_sinc_up_to_the_highest(dtype):
    grid = np.meshgrid([0, 1, 2, 3, 4, 7, 16, 32], [0, 1e-30, *np.arange(-7, 7, 0.37)])
    n, x = [each.ravel().astype(dtype) for each in grid]
    expected = interpret("r[i] := sinc_derivative(n[i], x[i])", n=n.astype(float), x=x.astype(float))
    error = abs(evaluate(small, "sinc_derivative", n, x) - expected) * (n + 1) / np.pi ** n.astype(float)
    assert error.max() < (1e-12 if dtype is np.float64 else 1e-5)
    assert np.isnan(
        evaluate(small, "sinc_derivative", np.array([-1, 0.5, 33], dtype), np.ones(3, dtype))
    ).all()


def test_sinc_at_zero():
    found = [derivative(small, "sinc(x[i])", order, np.zeros(1))[0] for order in range(1, 5)]
    assert_allclose(found, [0, -(np.pi**2) / 3, 0, np.pi**4 / 5], rtol=1e-15)


def test_the_continued_fraction():
    n, x = [each.ravel() for each in np.meshgrid([1.0, 2, 5], [3.9, 4, 5, 30, 1e300, INF])]
    expected = interpret("r[i] := mills_fraction(n[i], x[i])", n=n, x=x)
    assert_allclose(evaluate(small, "mills_fraction", n, x), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "x", "first"),
    [
        ("gelu", [-INF, INF, -1e300, 1e300], [0, 1, 0, 1]),
        ("silu", [-INF, INF, -1e300, 1e300], [0, 1, 0, 1]),
        ("log_sigmoid", [-INF, INF], [1, 0]),
        ("erf", [-INF, INF], [0, 0]),
        ("ndtr", [-INF, INF], [0, 0]),
        ("log_ndtr", [INF, 1e300], [0, 0]),
        ("asinh", [1e200, -1e200], [1e-200, 1e-200]),
    ],
)
def test_far_out(name, x, first):
    for order, expected in enumerate([first, 0, 0], start=1):
        assert_allclose(derivative(small, f"{name}(x[i])", order, np.array(x)), expected, rtol=1e-15)


@pytest.mark.parametrize("route", [kernel, small])
def test_logaddexp_and_xlogy(route):
    x, y = np.array([INF, -INF, INF, -INF, 3, 3]), np.array([INF, -INF, -INF, 0, 3, -INF])
    text = tc.derive("r[i] := logaddexp(x[i], y[i])", wrt=["x", "y"])
    assert_array_equal(
        route(text, x=x, y=y, dr=np.ones(6)), [[0.5, 0.5, 1, 0, 0.5, 1], [0.5, 0.5, 0, 1, 0.5, 0]]
    )
    text = tc.derive("r[i] := xlogy(x[i], y[i])", wrt=["x", "y"])
    x, y = np.array([0, 0, 1e-320]), np.array([1, 0, 1e-320])
    assert_allclose(route(text, x=x, y=y, dr=np.ones(3)), [[0, -INF, np.log(1e-320)], [0, 0, 1]], 1e-15)


def test_second_derivatives_at_a_tie_and_at_zero():
    assert_allclose(
        tc.hessian("s := logaddexp(v[0], v[1])", v=[3.0, 3.0])["v"]["v"], [[0.25, -0.25], [-0.25, 0.25]]
    )
    assert_allclose(tc.hessian("s := xlogy(v[0], v[1])", v=[0.0, 4.0])["v"]["v"], [[0, 0.25], [0.25, 0]])


def test_angle_has_no_slope_at_zero_or_for_real_numbers():
    assert_array_equal(tc.contract_grad("s := angle(x[i])", x=[0.0, -2.0, 3.0])["x"], 0)
    assert_allclose(tc.contract_grad("s := angle(z[i])", z=[0, 2, 1e200j])["z"], [0, 0.5j, -1e-200])


def test_a_cube_root_of_zero_does_not_spoil_other_gradients():
    gradients = tc.contract_grad("r[i] := cbrt(a[i]*x[i])", a=[0.0, 8.0], x=[1.0, 1.0], wrt="x")
    assert_allclose(gradients["x"], [0, 2 / 3])


def test_the_order_of_polygamma():
    n, x = np.array([0, 2, -1, 0.5]), np.full(4, 1.5)
    gradients = tc.contract_grad("r[i] := polygamma(n[i], x[i])", n=n, x=x)
    assert_array_equal(gradients["n"], 0)
    assert_allclose(gradients["x"], [*special.polygamma([1, 3], 1.5), np.nan, np.nan], 1e-14)


def test_under_autograd():
    second = autograd.grad(autograd.grad(lambda x: tc.contract("s := lgamma(x) + erf(x)", x=x)))(0.7)
    assert_allclose(second, by_mpmath("lgamma", 0.7, 2) + by_mpmath("erf", 0.7, 2), 1e-14)
