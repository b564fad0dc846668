"""Softmax and running reductions at the points where they are awkward."""

import jax
import numpy as np
import pytest
import torch
from scipy import special

import tensorcalc as tc
from tests.functions.routes import ROUTES, dask_blocks, kernel, small
from tests.support import assert_close, sample

inf, nan = np.inf, np.nan
#: Both routes cut or lengthen a vector, which suits only entrywise formulas.
WHOLE_ROUTES = [each for each in [*ROUTES, dask_blocks] if each not in (kernel, small)]
RUNNING = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "cummax": np.maximum,
    "cummin": np.minimum,
    "logcumsumexp": np.logaddexp,
}


@pytest.mark.parametrize("rows", [1, 5000])
@pytest.mark.parametrize("offset", [-1e9, 1e9, -3e38])
def test_softmax_is_right_at_any_offset(contract, rows, offset):
    x = np.full((rows, 4), offset, np.float32)
    for function, expected in (("softmax", 0.25), ("log_softmax", np.log(0.25))):
        result = contract(f"p[i,j] := {function}[j](x[i,j])", x=x)
        assert result.dtype == np.float32
        assert_close(result, np.full(x.shape, expected), 2e-7)


@pytest.mark.parametrize("copies", [1, 3000])
def test_a_row_that_is_all_masked_gives_zeros_and_no_gradient(copies):
    x = np.tile([[-inf, -inf, -inf], [0.0, -inf, np.log(3)]], (copies, 1))
    weights = np.tile([1.0, 2.0, 3.0], (2 * copies, 1))
    p, gradients = tc.value_and_grad("p[i,j] := softmax[j](x[i,j])", x=x, cotangent=weights)
    assert_close(p, np.tile([[0, 0, 0], [0.25, 0, 0.75]], (copies, 1)))
    assert_close(gradients["x"], np.tile([[0, 0, 0], [-0.375, 0, 0.375]], (copies, 1)))
    logs, gradients = tc.value_and_grad("p[i,j] := log_softmax[j](x[i,j])", x=x, cotangent=weights)
    assert_close(logs, np.tile([[-inf] * 3, [np.log(0.25), -inf, np.log(0.75)]], (copies, 1)))
    assert_close(gradients["x"][0], np.zeros(3))


@pytest.mark.parametrize("function", RUNNING)
@pytest.mark.parametrize("route", WHOLE_ROUTES)
def test_running_reductions_carry_infinities_and_nan(function, route):
    for x in ([-inf, -inf, 1, 0, -2, inf, 3, nan, 1], [2, 0, inf, inf, 1], [-800, 800, -800, 800.5]):
        with np.errstate(all="ignore"):
            expected = RUNNING[function].accumulate(np.array(x, float))
            assert_close(route(f"y[i] := {function}[i](x[i])", x=np.array(x, float))[0], expected)


@pytest.mark.parametrize("function", RUNNING)
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_running_reductions_along_each_axis_of_a_large_array(function, dtype):
    x = (1 + sample(13, 21, 37) * (3 if dtype == "int64" else 0.3)).astype(dtype)
    for axis, index in enumerate("ijk"):
        forward = tc.contract(f"y[i,j,k] := {function}[{index}](x[i,j,k])", x=x)
        backward = tc.contract(f"y[i,j,k] := {function}[{index}](x[i,j,k], reverse=True)", x=np.flip(x, axis))
        expected = RUNNING[function].accumulate(x * 1.0 if function == "logcumsumexp" else x, axis)
        assert forward.dtype == expected.dtype
        assert_close(
            (forward, np.flip(backward, axis)), (expected, expected), 1e-6 if "32" in dtype else 1e-13
        )


def test_a_long_sum_in_float32_keeps_its_digits():
    y = tc.contract("y[i] := cumsum[i](x[i])", x=np.full(10**6, 0.1, np.float32))
    np.testing.assert_allclose(y, np.arange(1, 10**6 + 1) * float(np.float32(0.1)), rtol=1e-7)


@pytest.mark.parametrize("x", [[2, 0, 3, 4], [0, 2, 0, 5], [2, 3, 0, 0], [0, 0, 0, 0]])
def test_derivatives_of_products_with_zeros(x):
    x, w = np.array(x, float), np.array([1.0, 2.0, 3.0, 4.0])
    texts = {
        "s := w[i]*cumprod[i](x[i])": lambda x: w[0] * x[0] + x[0] * x[1] * (2 + x[2] * (3 + 4 * x[3])),
        "(*) y[(i+1)//2 % 2 in range(2)] := x[i]; s := y[k]*w[k] (k in range(2))": (
            lambda x: x[0] * x[3] + 2 * x[1] * x[2]
        ),
    }
    for text, polynomial in texts.items():
        expected = (
            torch.func.grad(polynomial)(torch.tensor(x)),
            torch.autograd.functional.hessian(polynomial, torch.tensor(x)),
        )
        assert_close(tc.contract_grad(text, x=x, w=w)["x"], expected[0].numpy())
        assert_close(tc.hessian(text, x=x, w=w, wrt="x")["x"]["x"], expected[1].numpy())


def test_ties_of_a_running_maximum_share_as_those_of_a_maximum():
    x, w = np.array([1.0, 1.0, 0.0, 1.0, 3.0, 3.0]), sample(6)
    expected = sum(
        np.pad(each * (x[: n + 1] == x[: n + 1].max()) / np.sum(x[: n + 1] == x[: n + 1].max()), (0, 5 - n))
        for n, each in enumerate(w)
    )
    assert_close(tc.contract_grad("y[i] := cummax[i](x[i])", x=x, cotangent=w)["x"], expected)
    assert_close(tc.contract_grad("y[i] := cummin[i](-x[i])", x=x, cotangent=w)["x"], -expected)


@pytest.mark.parametrize(
    "text",
    [
        *[f"y[i] := {function}[i](x[i])" for function in RUNNING],
        "(*) y[i*i % 1000 in range(1000)] := x[i]",
    ],
)
def test_the_work_of_a_gradient_is_linear(text):
    small, large = (tc.explain(text, x=(length,), grad=True).flops for length in (10**4, 10**6))
    assert large < 200 * small


def test_they_stand_in_loops_and_under_an_ellipsis():
    text = """
    for t in range(3):
        p[...,i] := softmax[i](cumsum[i](p[...,i])*t)
        p[...,k] := sort(p[...,i]*w[i])
    """
    p, w = sample(2, 3, 4), sample(4)

    def peer(p):
        for t in range(3):
            p = torch.sort(torch.softmax(p.cumsum(-1) * t, -1) * torch.tensor(w)).values
        return p

    value, gradients = tc.value_and_grad(text, p=p, w=w, cotangent=p)
    expected, pullback = torch.func.vjp(peer, torch.tensor(p))
    assert_close((value, gradients["p"]), (expected.numpy(), pullback(torch.tensor(p))[0].numpy()))


def test_they_are_mapped_by_jax_and_torch():
    x, text = sample(3, 5), "y[i] := logcumsumexp[i](x[i]); v[k] := sort(y[i]*x[i], highest=2)"
    expected = -np.sort(-np.logaddexp.accumulate(x, 1) * x)[:, :2]
    assert_close(torch.vmap(lambda x: tc.contract(text, x=x))(torch.tensor(x)).numpy(), expected)
    with jax.enable_x64():
        assert_close(jax.vmap(lambda x: tc.contract(text, x=x))(x), expected)


def test_a_definition_may_have_the_name_of_a_function():
    x = sample(3)
    assert_close(tc.contract("gelu(u) := 2*u; y[i] := gelu(x[i])", x=x), 2 * x)
    text = "def softmax(v):\n    p[i] := exp(v[i])\n    return p\ny := softmax(x)"
    assert_close(tc.contract(text, x=x), np.exp(x))
    assert_close(tc.contract("y[i] := softmax[i]*cumsum[i]", softmax=x, cumsum=x), x * x)
    assert_close(tc.contract("y[i] := softmax[i](softmax[i])", softmax=x), special.softmax(x))
