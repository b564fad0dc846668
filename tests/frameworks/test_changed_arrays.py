"""A NumPy array beside a framework's arrays counts as it was at the call, whenever it comes to be read."""

import autograd
import autograd.numpy as anp
import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import tensorcalc as tc
from tests.support import assert_close, peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch")

W = np.float32([1, 2, 3])
ONES = np.ones(3, np.float32)
CUBE = "y[i] := w[i]^3"
#: A function of `w` and of a NumPy array, that array, and at `W` the result and the gradient of its sum.
CALLS = {
    "factor": (lambda w, b: tc.contract("y[i] := w[i]*b[i]", w=w, b=b), 2 * ONES, [2, 4, 6], [2, 2, 2]),
    "scalar": (lambda w, b: tc.contract("y[i] := w[i]*b", w=w, b=b), np.float32(2), [2, 4, 6], [2, 2, 2]),
    "read-only view": (
        lambda w, b: tc.contract("y[i] := w[i]*b[i]", w=w, b=np.broadcast_to(b, 3)),
        np.float32([2]),
        [2, 4, 6],
        [2, 2, 2],
    ),
    "buffer": (
        lambda w, b: tc.contract("y[i] := w[i]*b[i]", w=w, b=memoryview(b)),
        2 * ONES,
        [2, 4, 6],
        [2, 2, 2],
    ),
    "gather": (
        lambda w, b: tc.contract("y[n] := w[b[n]]", w=w, b=b),
        np.int32([2, 2, 1]),
        [3, 3, 2],
        [0, 1, 2],
    ),
    "scatter": (
        lambda w, b: tc.contract("t[b[n] in range(3)] := w[n]; y[i] := i*t[i]", w=w, b=b),
        np.int32([2, 2, 1]),
        [0, 3, 6],
        [2, 2, 1],
    ),
    "mask": (lambda w, b: tc.contract("y[i] := where(b[i], w[i], 0)", w=w, b=b), W > 1, [0, 2, 3], [0, 1, 1]),
    "einsum": (lambda w, b: tc.einsum("i,i->i", w, b), 2 * ONES, [2, 4, 6], [2, 2, 2]),
    "cotangent": (lambda w, b: tc.contract_grad(CUBE, w=w, cotangent=b)["w"], ONES, [3, 12, 27], [6, 12, 18]),
    "tangent": (lambda w, b: tc.jvp(CUBE, w=w, tangents={"w": b})[1], ONES, [3, 12, 27], [6, 12, 18]),
    "pullback": (lambda w, b: tc.vjp(CUBE, w=w)[1](b)["w"], ONES, [3, 12, 27], [6, 12, 18]),
    "input of a pullback": (
        lambda w, b: changing(b, tc.vjp("y[i] := w[i]^2*b[i]", w=w, b=b)[1])(ONES)["w"],
        2 * ONES,
        [4, 8, 12],
        [4, 4, 4],
    ),
    "input of a NumPy pullback": (
        lambda w, b: changing(b, tc.vjp("y[i] := b[i]^2", b=b)[1])(w)["b"],
        2 * ONES,
        [4, 8, 12],
        [4, 4, 4],
    ),
}


def changing(array, result):
    array[...] = 0
    return result


def in_torch(function):
    w = torch.tensor(W, requires_grad=True)
    y = function(w)
    return y.detach(), torch.autograd.grad(y.sum(), w)[0]


def in_torch_func(function):
    y, pullback = torch.func.vjp(torch.func.vmap(function), torch.tensor(W)[None])
    return y[0], pullback(torch.ones(1, 3))[0][0]


def in_jax(function):
    y, pullback = jax.vjp(function, jnp.array(W))
    return y, pullback(jnp.ones_like(y))[0]


def in_autograd(function):
    pullback, y = autograd.make_vjp(function)(W)
    return y, pullback(ONES)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "differentiate",
    [in_torch, in_torch_func, in_jax, lambda function: in_jax(jax.jit(function)), in_autograd],
)
def test_before_the_backward_pass(differentiate, call):
    function, array, *expected = CALLS[call]
    b = np.array(array)
    assert_close(differentiate(lambda w: changing(b, function(w, b))), tuple(expected))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("chunk", [2, 3])
def test_before_dask_computes(chunk, call):
    function, array, expected, _ = CALLS[call]
    b = np.array(array)
    assert_close(changing(b, function(da.from_array(W, chunk), b)).compute(scheduler="sync"), expected)


def test_before_a_recorded_graph_runs():
    b = 2 * ONES
    with torch.no_grad():
        graph = make_fx(lambda w: tc.contract("s := w[i]*b[i]", w=w, b=b))(torch.ones(3))
    assert changing(b, graph)(torch.tensor(W)) == 12


def test_a_cotangent_of_autograd_s_own_before_a_second_backward_pass():
    def gradient(w):
        v = ONES.copy()
        return changing(v, autograd.make_vjp(lambda w: tc.contract(CUBE, w=w))(w)[0](v))

    assert_close(in_autograd(gradient), ([3, 12, 27], [6, 12, 18]))


@pytest.mark.parametrize("differentiate", [in_torch, in_jax, in_autograd])
def test_a_buffer_that_is_filled_again_for_each_call(differentiate):
    def function(w):
        b, total = np.empty(3, np.float32), 0
        for value in (1, 1, 5, 0.0, -0.0):
            b[:] = value
            total = total + tc.contract("y[i] := w[i]*where(1/b[i] > 0, b[i] + 1, 100)", w=w, b=b)
        return total

    assert_close(differentiate(function), (111 * W, [111] * 3))


def test_a_loop_keeps_one_copy_of_a_matrix():
    A = np.eye(400)

    def loss(x):
        for _ in range(20):
            x = tc.contract("y[i] := A[i,j]*x[j]", A=A, x=x)
        return anp.sum(x)

    gradient, peak = peak_bytes(lambda: autograd.grad(loss)(np.ones(400)))
    assert_close(gradient, np.ones(400))
    assert peak < 3 * A.nbytes


@pytest.mark.parametrize("differentiate", [in_jax, in_autograd])
def test_a_broadcast_array_is_not_written_out(differentiate):
    b = np.broadcast_to(2 * ONES, (10**7, 3))
    results, peak = peak_bytes(lambda: differentiate(lambda w: tc.contract("y[i] := w[i]*b[7,i]", w=w, b=b)))
    assert_close(results, (2 * W, 2 * ONES))
    assert peak < b.nbytes / 4
