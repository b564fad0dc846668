"""Kernels for complex numbers, `%` and `//`, against NumPy."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorcalc as tc
from tests.functions.routes import ROUTES, evaluate, kernel
from tests.functions.test_values import program
from tests.fuzz.executors import patched
from tests.targets.test_elementary import WIDER, special_values

ANALYTIC = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan"),
    *("sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
]
every_dtype = pytest.mark.parametrize("dtype", WIDER)


def joined(real, imag):
    return np.stack([real, imag], axis=-1).view(np.result_type(real.dtype, np.complex64))[..., 0]


def spread(random, dtype, size, low=None, high=None):
    info = np.finfo(dtype)
    exponents = random.integers(low or info.minexp - info.nmant, high or info.maxexp, size)
    return np.ldexp(random.choice([-1, 1], size) * random.uniform(1, 2 - info.eps, size), exponents).astype(
        dtype
    )


@cache
def complex_samples(dtype, size=20_000):
    """Parts of every size, in every combination: on the axes, at the branch points, round the unit circle."""
    random, ends = np.random.default_rng(0), special_values(dtype)
    near = spread(random, dtype, size, -np.finfo(dtype).nmant, -1)
    pool = [spread(random, dtype, size), spread(random, dtype, size, -12, 11), 1 + near, near - 1]
    pool = np.concatenate([*pool, random.uniform(-3, 3, size).astype(dtype), random.choice(ends, size)])
    circle = np.exp(1j * random.uniform(-4, 4, size // 10))
    parts = [np.meshgrid(ends, ends), random.choice(pool, (2, size)), (circle.real, circle.imag)]
    return random.permutation(np.concatenate([joined(*np.array(each, dtype)).ravel() for each in parts]))


def complex_errors(name, z, actual):
    """In units of the precision times the exact modulus. Where that is not finite, parts must be NumPy's."""
    info, wide = np.finfo(z.dtype), z.astype(np.result_type(WIDER[z.real.dtype.type], z.dtype))
    with np.errstate(all="ignore"):
        exact, own = getattr(np, name)(wide), getattr(np, name)(z)
        if name == "log1p":  # NumPy's loses the real part near 0
            excess = np.log1p(wide.real * (2 + wide.real) + wide.imag**2) / 2
            exact = np.where(abs(wide) < 0.25, joined(excess, exact.imag), exact)
        scale = np.maximum(abs(exact), info.tiny)
        if name == "exp2":  # the angle is rounded
            scale *= np.maximum(1, abs(wide.imag))
        errors = abs(actual - exact) / scale / info.eps
    pairs = [(actual.real, own.real), (actual.imag, own.imag)]
    same = np.all([(ours == theirs) | (np.isnan(ours) & np.isnan(theirs)) for ours, theirs in pairs], axis=0)
    errors = np.where(same & ~(errors < 1), 0, np.where(np.isnan(errors), np.inf, errors))
    # A zero must have NumPy's sign, since it picks the side of the next branch cut.
    for ours, theirs in pairs:
        errors[(ours == 0) & (theirs == 0) & (np.signbit(ours) != np.signbit(theirs))] = np.inf
    return errors


@pytest.mark.parametrize("name", ANALYTIC)
@every_dtype
def test_functions_of_complex_numbers(name, dtype):
    if np.finfo(WIDER[dtype]).nmant <= np.finfo(dtype).nmant:
        pytest.skip("long double is no wider than double here")
    z = complex_samples(dtype)
    actual = evaluate(kernel, name, z)
    errors = complex_errors(name, z, actual)
    assert errors.max() <= 6, (z[errors.argmax()], actual[errors.argmax()])
    order = np.argsort(abs(z))
    assert_array_equal(evaluate(kernel, name, z[order]).view(dtype), actual[order].view(dtype))


@every_dtype
def test_complex_powers(dtype):
    z, random = complex_samples(dtype), np.random.default_rng(1)
    mild = joined(*random.uniform(-3, 3, (2, len(z))).astype(dtype))
    w = np.choose(random.integers(0, 4, len(z)), [mild, mild.real, mild.real.round(), random.permutation(z)])
    actual = evaluate(kernel, "pow", z, w)
    with np.errstate(all="ignore"):
        expected, growth = z**w, 1 + abs(w * np.log(z))
        close = (
            abs(actual - expected)
            <= 6 * growth * np.maximum(abs(expected), np.finfo(dtype).tiny) * np.finfo(dtype).eps
        )
    assert_array_equal(actual[~close].view(dtype), expected[~close].view(dtype))


@pytest.mark.parametrize("route", ROUTES)
def test_the_new_functions_of_complex_numbers(route):
    z = np.array([0.3 + 0.4j, -2.5 + 1.5j, -3 - 0.01j, 1e-9j, 40.25 - 7j, 0])
    odd = np.array([complex(np.inf, np.nan), complex(1, np.nan), complex(0, -np.inf), 1, -0.0, np.nan])
    names = ["asinh", "acosh", "atanh", "exp2", "sinc", "angle", "round"]
    terms = [
        *[f"{name}(z[i])" for name in names],
        "rsqrt(z[i] + 1)",
        "isnan(w[i])",
        "isinf(w[i])",
        "isfinite(w[i])",
    ]
    wanted = [
        *[getattr(np, name)(z) for name in names],
        (z + 1) ** -0.5,
        np.isnan(odd),
        np.isinf(odd),
        np.isfinite(odd),
    ]
    for term, actual, expected in zip(terms, route(program(terms), z=z, w=odd), wanted, strict=True):
        assert actual.dtype == expected.dtype
        assert_allclose(actual, expected, rtol=1e-13, err_msg=term)


@every_dtype
@pytest.mark.parametrize("has_fma", [True, False])
def test_quotients_and_remainders_are_numpys(dtype, has_fma):
    random, ends, size = np.random.default_rng(0), special_values(dtype), 40_000
    y = np.concatenate([spread(random, dtype, size), spread(random, dtype, size, -5, 5)])
    with np.errstate(all="ignore"):
        # Multiples of the divisor and their neighbours, where a rounded quotient is on the wrong side.
        multiples = y * spread(random, dtype, len(y), -2, np.finfo(dtype).nmant + 3).round()
        near = np.nextafter(multiples, random.permutation(y))
        pairs = [np.meshgrid(ends, ends), (multiples, y), (near, y), (random.permutation(y), y)]
        x, y = np.concatenate([np.reshape(pair, (2, -1)) for pair in pairs], axis=1)
        wanted = np.divmod(x, y)
    with patched(targets__cpu__kernels__elementary__division__has_fma=lambda: has_fma):
        results = kernel(program(["x[i] // y[i]", "x[i] % y[i]"]), x=x, y=y)
    for actual, expected in zip(results, wanted, strict=True):
        assert_array_equal(actual, expected)
        assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@every_dtype
def test_remainders_by_one_divisor_are_numpys(dtype):
    """Such a kernel multiplies by the reciprocal."""
    random, ends = np.random.default_rng(1), special_values(dtype)
    for y in np.concatenate([ends, np.array([0.1, 3, -7.3], dtype), spread(random, dtype, 12, -30, 30)]):
        with np.errstate(all="ignore"):
            halves = y / 2 * spread(random, dtype, 6000, -2, np.finfo(dtype).nmant + 3).round()
            near = [np.nextafter(halves, dtype(end)) for end in (-np.inf, np.inf)]
            x = np.concatenate([ends, halves, *near, spread(random, dtype, 6000)])
            expected = x % y
        actual = tc.contract("r[i] := x[i] % y", x=x, y=np.asarray(y))
        assert_array_equal(actual, expected)
        assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("formula", ["x[i] % 3", "x[i] // 3", "log(im*x[i])", "x[i]^im", "lgamma(x[i])"])
def test_they_are_compiled(formula):
    assert "compiled" in str(tc.explain(f"y[i] := {formula}", x=np.ones(50_000)))


def test_on_a_processor_without_fma():
    x, z = np.linspace(0.1, 9, 50), np.linspace(-2 - 1j, 2 + 3j, 50)
    with patched(
        targets__cpu__kernels__elementary__powers__has_fma=lambda: False,
        targets__cpu__kernels__elementary__complex_functions__has_fma=lambda: False,
    ):
        assert_allclose(kernel(program(["x[i]^x[i]", "log(z[i])"]), x=x, z=z), [x**x, np.log(z)], 1e-15)
