"""Jobs whose plain evaluation would build an array far larger than their inputs and results."""

import gc
import weakref

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_close, peak_bytes, sample

MEGABYTE = 1_000_000


def test_the_zeros_of_a_diagonal_are_never_built():
    x = sample(100_000, 4)
    result, peak = peak_bytes(lambda: tc.value_and_grad("y[i,i,k] := x[i,k]; s := y[i,j,k]^2", x=x))
    assert_close(result, (np.sum(x**2), {"x": 2 * x}))
    assert peak < 5 * x.nbytes


def test_a_softmax_is_linear_in_its_input():
    # Recomputing the normaliser for each entry would take 8e10 steps.
    x, cotangent = sample(2, 200_000), sample(2, 200_000, seed=1)
    text = "p[i,k] := exp(x[i,k] - logsumexp[k](x[i,k]))"
    (value, gradients), peak = peak_bytes(lambda: tc.value_and_grad(text, x=x, cotangent=cotangent))
    p = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    expected = p * (cotangent - np.sum(p * cotangent, axis=1, keepdims=True))
    assert_close((value / p, gradients["x"] / p), (np.ones_like(p), expected / p))
    assert peak < 10 * x.nbytes


def test_a_gaussian_kernel_sum_never_holds_the_kernel():
    count = 3000
    x, z, w = sample(count, 2), sample(count, 2, seed=1), sample(count)
    text = "y[i] := exp(-sum[d]((x[i,d] - z[j,d])^2))*w[j]"
    (value, gradients), peak = peak_bytes(lambda: tc.value_and_grad(text, x=x, z=z, w=w))
    assert peak < 8 * count**2

    some = slice(None, None, 333)
    offsets = x[some, None] - z
    rows = np.exp(-np.sum(offsets**2, axis=2))
    assert_close(value[some], rows @ w)
    assert_close(gradients["x"][some], -2 * np.einsum("ij,j,ijd->id", rows, w, offsets))
    offsets = x[:, None] - z[some]
    columns = np.exp(-np.sum(offsets**2, axis=2))
    assert_close(gradients["w"][some], columns.sum(axis=0))
    assert_close(gradients["z"][some], 2 * np.einsum("ij,j,ijd->jd", columns, w[some], offsets))


def test_a_max_plus_product_never_holds_all_its_terms():
    A = sample(250, 250)
    result, peak = peak_bytes(lambda: tc.contract("(max) C[i,k] := A[i,j] + A[j,k]", A=A))
    assert_close(result[::50], np.max(A[::50, :, None] + A, axis=1))
    assert peak < 8 * 250**3 / 2


def test_a_product_inside_an_expression_is_ordered():
    A, B, x = sample(4000, 2), sample(2, 4000), sample(4000)
    result, peak = peak_bytes(lambda: tc.contract("y[i] := A[i,j]*exp(B[j,k])*x[k]", A=A, B=B, x=x))
    assert_close(result, A @ (np.exp(B) @ x))
    assert peak < 2 * MEGABYTE


def test_the_gradient_of_a_long_product_is_linear():
    x = 1 + sample(200_000) / 1000
    gradients, peak = peak_bytes(lambda: tc.contract_grad("(*) s := x[i]", x=x))
    assert_close(gradients["x"], np.prod(x) / x, 1e-9)
    assert peak < 15 * x.nbytes


def test_a_scatter_builds_no_table_of_matches():
    count = 100_000
    I, w = np.random.default_rng(0).integers(count, size=count), sample(count)
    result, peak = peak_bytes(lambda: tc.value_and_grad("h[I[e] in range(n)] := w[e]^2", I=I, w=w, n=count))
    assert_close(result, (np.bincount(I, w**2, count), {"w": 2 * w}))
    assert peak < 15 * w.nbytes


def test_intermediates_are_freed_when_dead():
    X = sample(300, 300) / 10
    text = "\n".join(f"Y{n + 1}[i,k] := Y{n}[i,j]*X[j,k] |> tanh" for n in range(30))
    result, peak = peak_bytes(lambda: tc.contract(text, Y0=X, X=X))
    expected = X
    for _ in range(30):
        expected = np.tanh(expected @ X)
    assert_close(result, expected)
    assert peak < 10 * X.nbytes


def test_caches_hold_no_array():
    x, I = sample(5), np.array([1, 3])
    value, gradients = tc.value_and_grad("y[e] := exp(x[I[e]])", x=x, I=I)
    references = [weakref.ref(array) for array in (x, I, value, gradients["x"])]
    del x, I, value, gradients
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_a_result_that_cannot_fit_is_refused_before_anything_is_allocated():
    with pytest.raises(tc.LimitError, match="GB at once"):
        tc.contract("y[k] := 1 (k in range(10^18))")
