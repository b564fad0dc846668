"""Gradients with many contributions, which take one pass; and kernels at and between the edges of a row."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.generators import seeds, with_layout
from tests.support import assert_close, sample

EDGES = {"mod": "wrap", "pad": "constant", "clamp": "edge"}


def passes_over(name, source, inputs):
    """How many steps write the gradient to `name`, or a part of it."""
    rows = str(tc.explain(source, inputs, grad=True, wrt=name)).splitlines()
    return sum(f"  d{name}" in row for row in rows)


@pytest.mark.parametrize("seed", seeds(12, family=33))
def test_a_function_of_shifted_entries(seed):
    """The positions that each load reads are listed by NumPy, and the gradient is added up there."""
    random, edge = np.random.default_rng(seed), ["", "", "mod", "mod", "pad", "clamp"][seed % 6]
    shape = random.integers(
        *[(20_000, 30_000), (140, 200), ([14, 14, 130], [20, 20, 150])][seed % 3], seed % 3 + 1
    )
    U, letters = with_layout(sample(*shape), random.choice(["contiguous", "reversed"])), "ijk"[: len(shape)]
    kept = shape if edge else shape - 4
    numbers = np.arange(1, U.size + 1).reshape(shape)
    numbers = np.pad(numbers, 2, EDGES[edge]) if edge else numbers
    loads, places = [], []
    for offsets in random.integers(5, size=(3, len(shape))):
        own = [
            f"{edge}({i} + {n} - 2)" if edge else f"{i} + {n}" for i, n in zip(letters, offsets, strict=True)
        ]
        loads.append(f"U[{','.join(own)}]")
        places.append(numbers[tuple(map(slice, offsets, offsets + kept))])
    ranges = ", ".join([f"{i} in range({n})" for i, n in zip(letters, kept, strict=True)])
    source = f"y[{','.join(letters)}] := sqrt(1 + ({loads[0]} - {loads[1]})^2 + {loads[2]}^2) ({ranges})"
    print(source, shape)
    a, b, c = (np.append(0, U)[each] for each in places)
    value, cotangent, gradient = np.sqrt(1 + (a - b) ** 2 + c**2), sample(*kept), np.zeros(U.size + 1)
    for place, slope in zip(places, (a - b, b - a, c), strict=True):
        np.add.at(gradient, place, cotangent * slope / value)
    expected = value, {"U": gradient[1:].reshape(shape)}
    assert_close(tc.value_and_grad(source, U=U, cotangent=cotangent), expected)


@pytest.mark.parametrize(
    "source",
    [
        "s := sqrt((U[i+1,j] - U[i,j])^2 + (U[i,j+1] - U[i,j])^2 + 0.01)",
        "s := cos(U[mod(i+1),j] - U[i,j]) + cos(U[i,mod(j-1)] - U[i,j])",
    ],
)
def test_the_gradient_of_a_stencil_is_one_pass(source):
    assert passes_over("U", source, {"U": (300, 400)}) == 1


def test_a_nan_reaches_only_its_neighbours():
    U = sample(200, 300)
    U[0, 0] = U[-1, -1] = np.nan
    gradient = tc.contract_grad("s := sqrt((U[i+1,j] - U[i,j])^2 + (U[i,j+1] - U[i,j])^2 + 1)", U)["U"]
    assert np.argwhere(np.isnan(gradient)).tolist() == [[0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("edge", EDGES)
def test_a_wide_window_over_the_edges(edge, dtype):
    source = f"y[c,i,j] := x[c,{edge}(i+a-2),{edge}(j+b-1)]*w[c,a,b] (i in range(21), j in range(38))"
    x, w, cotangent = (sample(*each).astype(dtype) for each in [(30, 21, 38), (30, 5, 3), (30, 21, 38)])
    numbers = np.pad(np.arange(1, x.size + 1).reshape(x.shape), [(0, 0), (2, 2), (1, 1)], EDGES[edge])
    places = np.lib.stride_tricks.sliding_window_view(numbers, (5, 3), (1, 2))
    windows, gradient = np.append(0, x)[places], np.zeros(x.size + 1)
    np.add.at(gradient, places, np.einsum("cij,cab->cijab", cotangent, w))
    gradients = {"x": gradient[1:].reshape(x.shape), "w": np.einsum("cijab,cij->cab", windows, cotangent)}
    expected = np.einsum("cijab,cab->cij", windows, w), gradients
    assert_close(tc.value_and_grad(source, x, w, cotangent=cotangent), expected, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_gradient_of_three_gathers_is_one_scatter(dtype):
    source = "s := x[p[e],k]*x[q[e],k]*sin(x[r[e],k])"
    x, (p, q, r) = sample(500, 3).astype(dtype), np.random.default_rng(0).integers(500, size=(3, 7001))
    inputs, expected = {"x": x, "p": p, "q": q.astype(np.int16), "r": r}, np.zeros(x.shape)
    for place, slope in ((p, x[q] * np.sin(x[r])), (q, x[p] * np.sin(x[r])), (r, x[p] * x[q] * np.cos(x[r]))):
        np.add.at(expected, place, slope)
    assert_close(tc.contract_grad(source, inputs, wrt="x")["x"], expected, 100 * np.finfo(dtype).eps)
    assert str(tc.explain(source, inputs, grad=True, wrt="x")).count("+=") == 1
    r[-1] = 500
    with pytest.raises(tc.TensorCalcError, match="r leads to position 500"):
        tc.contract_grad(source, inputs, wrt="x")
