"""Brackets that are multiplied out, and products that move past gathers and scatters."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_close, sample

NODES, EDGES, WIDTH = 50, 3000, 12
MESSAGES = f"o[t[e] in range({NODES}),k] := w[e]*H[s[e],d]*W[d,k]"


def graph(unused=0):
    s, t = np.random.default_rng(0).integers(unused, NODES, (2, EDGES))
    return {"t": t, "w": sample(EDGES), "H": sample(NODES, WIDTH), "s": s, "W": sample(WIDTH, WIDTH)}


def messages_by_hand(t, w, H, s, W, cotangent):
    value, pulled = np.zeros((NODES, WIDTH)), np.zeros((NODES, WIDTH))
    np.add.at(value, t, w[:, None] * H[s] @ W)
    np.add.at(pulled, s, w[:, None] * cotangent[t] @ W.T)
    return value, {"w": (H[s] @ W * cotangent[t]).sum(1), "H": pulled, "W": (w * H[s].T) @ cotangent[t]}


def test_a_bracket_of_products_is_multiplied_out():
    source = "y[i,j] := V[k,l]*(A[i,k]*B[j,l] - A[j,k]*B[i,l])"
    V, A, B, cotangent = (sample(30, 30, seed=number) for number in range(4))
    odd = cotangent - cotangent.T
    expected = A @ V @ B.T - B @ V.T @ A.T, {"V": A.T @ odd @ B, "A": odd @ B @ V.T, "B": odd.T @ A @ V}
    assert_close(tc.value_and_grad(source, V, A, B, cotangent=cotangent), expected)
    assert tc.explain(source, V, A, B).flops < 10 * 30**3


@pytest.mark.parametrize("gap", ["(X[i,k] - Y[j,k])^2", "(X[i,k] - Y[j,k])*(X[i,k] - Y[j,k])"])
def test_a_difference_of_close_points_stays_exact(gap):
    X, Y = 1e8 + sample(70, 40), 1e8 + sample(80, 40)
    expected = ((X[:, None] - Y) ** 2).sum(2)
    assert_close(tc.contract(f"D[i,j] := {gap}", X, Y), expected)
    assert_close(tc.contract(f"D[i,j] := {gap}; s := D[i,j]", X, Y), expected.sum())


def test_a_product_runs_over_the_nodes_and_not_the_edges():
    inputs, cotangent = graph(), sample(NODES, WIDTH, seed=1)
    actual = tc.value_and_grad(MESSAGES, inputs, cotangent=cotangent, wrt=("w", "H", "W"))
    assert_close(actual, messages_by_hand(**inputs, cotangent=cotangent))
    assert tc.explain(MESSAGES, inputs).flops < EDGES * WIDTH**2


def test_a_nan_in_a_row_that_no_edge_picks_stays_there():
    inputs, cotangent = graph(unused=1), sample(NODES, WIDTH, seed=1)
    inputs["H"][0] = cotangent[0] = np.nan
    actual = tc.value_and_grad(MESSAGES, inputs, cotangent=cotangent, wrt=("w", "H", "W"))
    assert_close(actual, messages_by_hand(**inputs, cotangent=cotangent))


def test_a_row_that_no_edge_reaches_is_zero_beside_an_infinite_weight():
    inputs = graph(unused=1) | {"m": np.ones((EDGES, WIDTH))}
    inputs["W"][0, 0] = np.inf
    source = f"o[t[e] in range({NODES}),k] := m[e,d]*W[d,k]"
    result = tc.contract(source, {name: inputs[name] for name in "tmW"})
    np.testing.assert_array_equal(result[:, 0], [0] + [np.inf] * (NODES - 1))


def test_a_position_out_of_range_is_still_refused():
    inputs = graph()
    inputs["s"][7] = NODES
    with pytest.raises(tc.TensorCalcError, match=str(NODES)):
        tc.contract(MESSAGES, inputs)


@pytest.mark.parametrize(("edge", "mode"), [("pad", "constant"), ("mod", "wrap"), ("clamp", "edge")])
def test_a_separable_window_is_summed_one_axis_at_a_time(edge, mode):
    source = f"y[i,j,c] := x[{edge}(i+a-4),{edge}(j+b-3),c]*u[a]*v[b] (i in range(40), j in range(50))"
    x, u, v, cotangent = sample(40, 50, 3), sample(9), sample(7), sample(40, 50, 3, seed=1)
    numbers = np.pad(np.arange(1, x.size + 1).reshape(x.shape), [(4, 4), (3, 3), (0, 0)], mode)
    places = np.lib.stride_tricks.sliding_window_view(numbers, (9, 7), (0, 1))
    windows, pulled = np.append(0, x)[places], np.zeros(x.size + 1)
    np.add.at(pulled, places, cotangent[..., None, None] * np.outer(u, v))
    weights = np.tensordot(cotangent, windows, 3)
    expected = windows @ v @ u, {"x": pulled[1:].reshape(x.shape), "u": weights @ v, "v": u @ weights}
    assert_close(tc.value_and_grad(source, x, u, v, cotangent=cotangent), expected)
    assert tc.explain(source, x, u, v).flops < 20 * x.size


def test_a_nan_that_no_window_reaches_stays_out_of_the_gradient():
    source = "y[i,c] := X[i+a+c,c,d]*u[a]*w[d]"
    X, u, w = sample(300, 4, 50), sample(60), sample(50)
    X[0, 3, 3] = np.nan
    expected = sum(u @ X[i + c : i + c + 60, c] for i in range(238) for c in range(4))
    assert_close(tc.contract_grad(source, X=X, u=u, w=w, wrt="w")["w"], expected)
    assert tc.explain(source, X=X, u=u, w=w).flops < 3 * X.size
