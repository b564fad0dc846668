"""Sorting, joining and stacking."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import tensorcalc as tc
from tests.rows.test_along import WHOLE_ROUTES
from tests.support import assert_close, peak_bytes, sample

NEAREST = "D[n,m] := (X[n,c] - X[m,c])^2; d[n,k], I[n,k] := sort(D[n,m], lowest=5)"


def stable_order(x, is_falling):
    def key(place):
        return (True, 0) if x[place] != x[place] else (False, -x[place] if is_falling else x[place])

    return sorted(range(len(x)), key=key)


def with_ties(length, dtype="float64"):
    choices = (
        [0.0, -0.0, 1, 2, -np.inf, np.inf, np.nan] if "float" in dtype else [0, 1, 2, np.iinfo(dtype).min]
    )
    return np.random.default_rng(length).choice(np.array(choices, dtype), length)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8"])
@pytest.mark.parametrize("length", [1, 7, 50, 1003])
def test_sorting_is_stable_with_nan_last(contract, dtype, length):
    x = with_ties(length, dtype)
    for option, count in [
        ("", length),
        *[(f", {end}={n}", n) for end in ("lowest", "highest") for n in (3, 40, 900)],
    ]:
        values, order = contract(f"v[k], I[k] := sort(x[i]{option}); return v, I", x=x)
        assert order.tolist() == stable_order(x.tolist(), "highest" in option)[:count]
        np.testing.assert_array_equal(values, x[order], strict=True)
        np.testing.assert_array_equal(contract(f"v[k] := sort(x[i]{option})", x=x), values, strict=True)


@pytest.mark.parametrize("route", WHOLE_ROUTES)
def test_every_library_sorts_alike(route):
    x = with_ties(30)
    for end in ("lowest", "highest"):
        assert (
            route(f"I[k] := argsort(x[i], {end}=28)", x=x)[0].tolist()
            == stable_order(x, end == "highest")[:28]
        )


def test_the_nearest_points_are_found_without_storing_the_distances():
    X = sample(6000, 3)
    distances, neighbours = KDTree(X).query(X, 5)
    (squares, order), peak = peak_bytes(lambda: tc.contract(f"{NEAREST}; return d, I", X=X))
    assert_close((squares, order), (distances**2, neighbours))
    gradients, gradient_peak = peak_bytes(lambda: tc.contract_grad(f"{NEAREST}; return d", X=X))
    gaps = 2 * (X[:, None] - X[neighbours])
    expected = gaps.sum(1)
    np.subtract.at(expected, neighbours, gaps)
    assert_close(gradients["X"], expected)
    assert max(peak, gradient_peak) < 8 * len(X) ** 2 / 5
    assert tc.explain(f"{NEAREST}; return d, I", X=(100_000, 3)).peak_bytes < 200e6


def test_joining_and_stacking(contract):
    a, b, x = sample(3, 2), sample(3, 4), sample(3)
    assert_close(contract("z[n,k] := concat(a[n,i], 1, b[n,j])", a=a, b=b), np.c_[a, np.ones(3), b])
    assert_close(contract("z[k,n] := concat(a[n,i], e[n,j])", a=a, e=np.zeros((3, 0))), a.T)
    assert_close(contract("r[n,c] := stack[c](x[n], x[n]^2, 1)", x=x), np.c_[x, x**2, np.ones(3)])
    with pytest.raises(tc.ShapeError, match="index n has two lengths"):
        contract("z[n,k] := concat(a[n,i], b[n,j])", a=a, b=b.T)


def test_a_number_joins_small_integers_that_it_fits():
    counts = np.array([2, 3], np.uint8)
    joined = tc.contract("p[k] := concat(0, c[i])", c=counts)
    np.testing.assert_array_equal(joined, np.array([0, 2, 3], np.uint8), strict=True)
    with pytest.raises(tc.InputError, match="300"):
        tc.contract("p[k] := concat(300, c[i])", c=counts)


def test_a_shifted_argument_is_told_to_stand_alone():
    with pytest.raises(tc.ShapeError, match="argument of sort in a statement of its own"):
        tc.contract("y[k] := sort(x[i+1])", x=sample(3))
