"""The special functions and their kin on every route, against mpmath, SciPy and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tensorcalc as tc
from tests.functions import exact
from tests.functions.routes import ROUTES, dask_blocks, evaluate, jax_compiled, kernel, small
from tests.fuzz.executors import patched
from tests.reference import interpret
from tests.reference.functions import FUNCTIONS
from tests.support import assert_mentions

SIZE = 25
LENGTH = 520
#: In ulps, as `exact.errors` counts them. The others are within 5.
BOUNDS = dict.fromkeys(["erfc", "ndtr", "log_ndtr", "gelu", "lgamma", "digamma", "polygamma"], 10)
BINARY = ["polygamma", "logaddexp", "xlogy"]
UNARY = [name for name in exact.EXACT if name not in BINARY]
EXACTLY = ["round", "trunc", "isnan", "isinf", "isfinite", "angle"]
KEEPING_THE_SIGN_OF_ZERO = ("erf", "erfinv", "gelu", "silu", "cbrt", "asinh", "atanh", "round", "trunc")
ENDS = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, 0.5, -0.5, 2.5, -1.5, -1e30])


def program(terms):
    """One statement for each term. Run together, they share the cost of planning."""
    statements = [f"r{n}[i] := {term}" for n, term in enumerate(terms)]
    return "\n".join([*statements, f"return {', '.join(f'r{n}' for n in range(len(terms)))}"])


def by_the_interpreter(text, **inputs):
    with np.errstate(all="ignore"):
        return interpret(text, **inputs)


def awkward_arguments(name):
    if name == "polygamma":
        # SciPy adds one term for each integer from x up to 0.
        return np.meshgrid([0, 1, 2, 3, -1, 0.5, np.nan, np.inf], ENDS.clip(-9, None))
    return np.meshgrid(ENDS, ENDS) if name in BINARY else [ENDS]


def check_awkward_points(name, actual, dtype):
    arguments = [each.ravel() for each in awkward_arguments(name)]
    with np.errstate(all="ignore"):
        expected = np.array([FUNCTIONS[name](*map(float, row)) for row in zip(*arguments, strict=True)])
        expected = expected.astype(bool if name.startswith("is") else dtype)
    actual, eps, is_zero = actual[: len(expected)], np.finfo(dtype).eps, arguments[0] == 0
    assert actual.dtype == expected.dtype
    # NumPy's sinc is not quite 0 at the integers, and -0.5 is beside a zero of digamma.
    slack = 2 * eps * (name in ("sinc", "digamma", "polygamma"))
    assert_allclose(actual, expected, rtol=20 * eps, atol=slack, err_msg=name)
    if name in KEEPING_THE_SIGN_OF_ZERO:
        assert_array_equal(np.signbit(actual[is_zero]), np.signbit(arguments[0][is_zero]), name)


@pytest.mark.parametrize("route", [*ROUTES, dask_blocks])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_whole_range_with_zeros_poles_infinities_and_nan(route, dtype):
    names, inputs, terms, first = [*exact.EXACT, *EXACTLY], {}, [], len(ENDS) ** 2
    for name in names:
        awkward = awkward_arguments(name)
        samples = exact.arguments(name, dtype, SIZE)
        for n, (head, rest) in enumerate(zip(awkward, samples, strict=True)):
            assert first + len(rest) <= LENGTH
            inputs[f"{name}{n}"] = np.resize(np.append(np.resize(head, first).astype(dtype), rest), LENGTH)
        terms.append(f"{name}({', '.join(f'{name}{n}[i]' for n in range(len(samples)))})")
    for name, result in zip(names, route(program(terms), **inputs), strict=True):
        check_awkward_points(name, result, dtype)
        if name in exact.EXACT:
            samples = exact.arguments(name, dtype, SIZE)
            errors = exact.errors(name, result[first:][: len(samples[0])], SIZE, route is jax_compiled)
            assert errors.max() <= BOUNDS.get(name, 5), (name, [x[errors.argmax()] for x in samples])


def test_constants_are_folded_to_the_same_values():
    terms = [f"{name}({x})" for name in UNARY + EXACTLY for x in (0.3, -2.5, 7.0)]
    terms += ["polygamma(2, -2.25)", "polygamma(-1, 2)", "logaddexp(1, 2)", "xlogy(0, 0)", "round(7)"]
    text = program([f"x[i]*{term}" for term in terms])
    assert_allclose(small(text, x=np.ones(1)), by_the_interpreter(text, x=np.ones(1)), 1e-14, 1e-16)


def test_in_the_body_of_a_loop():
    terms = [f"{name}(s)" for name in UNARY if name != "acosh"] + ["acosh(2 + s)", "polygamma(t % 3, s - 2)"]
    terms += [
        "logaddexp(s, x[t])",
        "(9*s) % x[t]",
        "abs(s)^x[t]",
        "imag(asin(s + im*x[t])^s)",
        "real(log(0*im*s - 1))",
    ]
    step, x, s = f"0.5 + 0.4*sin(({' + '.join(terms)})/1000)", np.linspace(0.1, 0.9, 20), 0.5
    for t in range(len(x)):
        s = by_the_interpreter(f"r := {step.replace('x[t]', 'x')}", s=s, t=t, x=x[t])
    with patched(planning__recurrences__LEAST_INLINED_RUNS=0):
        assert_allclose(tc.contract(f"s := 0.5\nfor t in range(size(x, 0)): s := {step}", x=x), s, rtol=1e-13)


@pytest.mark.parametrize("name", ["lgamma", "digamma", "polygamma", "erfinv", "silu"])
def test_a_lane_depends_on_no_other(name):
    arguments = exact.arguments(name, np.float64, SIZE)
    order = np.argsort(arguments[-1])
    assert_array_equal(
        evaluate(kernel, name, *[x[order] for x in arguments]), evaluate(kernel, name, *arguments)[order]
    )


@pytest.mark.parametrize("route", [kernel, small])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16"])
def test_other_types_follow_numpy(route, dtype):
    x = np.array([0, 1, 2, 5]).astype(dtype)
    names = ["erf", "lgamma", "asinh", "round", "trunc", "isnan", "isfinite"]
    *results, exponential, floor = route(program([f"{name}(x[i])" for name in (*names, "exp", "floor")]), x=x)
    for name, result in zip(names, results, strict=True):
        model = floor if name in ("round", "trunc") else x > 0 if name.startswith("is") else exponential
        assert result.dtype == model.dtype
        expected = by_the_interpreter(f"r[i] := {name}(x[i])", x=x.astype(float))
        assert_allclose(result, expected, rtol=4 * np.finfo(exponential.dtype).eps)


def test_extended_precision_is_exact_or_refused():
    x = np.array([0.3, 0.9], np.longdouble)
    for name, expected in {
        "asinh": np.arcsinh(x),
        "cbrt": np.cbrt(x),
        "exp2": np.exp2(x),
        "rsqrt": x**-0.5,
        "silu": x / (1 + np.exp(-x)),
        "log_sigmoid": -np.logaddexp(0, -x),
    }.items():
        assert_allclose(evaluate(small, name, x), expected, rtol=4 * np.finfo(x.dtype).eps)
    for name in ("erf", "erfc", "erfinv", "ndtr", "log_ndtr", "gelu", "lgamma", "digamma", "sinc"):
        with pytest.raises(tc.TensorCalcError) as caught:
            evaluate(small, name, x)
        assert_mentions(caught.value, name, "precision")


def test_small_statements_on_any_layout():
    A = np.random.default_rng(0).uniform(0.5, 3, (7, 22))[::-1, ::2]
    assert_allclose(tc.contract("B[j,i] := erfc(A[i,j])", A=A), special.erfc(A.T), 1e-13)
    result = tc.contract("B[n,j] := polygamma(n, A[0,j]) (n in range(3))", A=A)
    assert_allclose(result, special.polygamma(np.arange(3)[:, None], A[0]), 1e-13)
    assert tc.contract("y[i] := erf(x[i])", x=np.ones(0)).shape == (0,)
