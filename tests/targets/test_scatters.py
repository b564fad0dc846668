"""Scatters into targets too large for the cache, whose points are sorted into buckets."""

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.targets.cpu.kernels import buckets
from tests.support import forget_plans, sample

ROWS, POINTS = 3001, 9000


@pytest.fixture(autouse=True)
def _in_a_small_cache(monkeypatch):
    sorts, kernel = [], buckets.Buckets
    monkeypatch.setattr(buckets, "own_cache_bytes", lambda: 2**15)
    monkeypatch.setattr(buckets, "Buckets", lambda *each: sorts.append(each) or kernel(*each))
    forget_plans()
    yield
    forget_plans()
    assert sorts


@pytest.mark.parametrize(
    "positions",
    [
        np.random.default_rng(0).integers(ROWS, size=POINTS),
        np.random.default_rng(0).integers(ROWS, size=POINTS).astype(np.uint16),
        np.full(POINTS, ROWS - 1),
        np.arange(POINTS)[::-1] // 3,
    ],
    ids=["spread", "narrow", "one row", "falling"],
)
@pytest.mark.parametrize(("prefix", "ufunc", "start"), [("", np.add, 0.0), ("(max)", np.maximum, -np.inf)])
def test_each_entry_gets_its_terms_in_order(positions, prefix, ufunc, start):
    terms, expected = sample(POINTS, 13), np.full((ROWS, 13), start)
    ufunc.at(expected, positions, terms)
    result = tc.contract(f"{prefix} o[t[e] in range({ROWS}),k] := m[e,k]", t=positions, m=terms)
    np.testing.assert_array_equal(result, expected)


def test_an_update_at_wrapped_positions():
    positions = np.random.default_rng(0).integers(-2 * ROWS, 2 * ROWS, POINTS)
    terms, target, expected = sample(POINTS, 13), sample(ROWS, 13), sample(ROWS, 13)
    np.add.at(expected, positions % ROWS, terms)
    tc.contract("o[mod(t[e]),k] += m[e,k]", o=target, t=positions, m=terms)
    np.testing.assert_allclose(target, expected, rtol=0, atol=1e-14)
