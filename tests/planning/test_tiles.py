"""Statements that run together, tile by tile: their values, gradients and memory."""

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc import pipeline
from tests.fuzz import executors
from tests.fuzz.programs import faults
from tests.generators import WITH_ROWS, seeds
from tests.support import assert_close, peak_bytes, sample

ATTENTION = """S[h,i,j] := Q[h,i,d]*K[h,j,d]
P[h,i,j] := softmax[j](where({mask}, S[h,i,j], -inf))
O[h,i,d] := P[h,i,j]*V[h,j,d]"""
MASKS = {
    "j <= i": lambda i, j: j <= i,
    "j >= i": lambda i, j: j >= i,
    "abs(i - j) < 40": lambda i, j: abs(i - j) < 40,
    "M[i,j]": lambda i, j: i // 200 == j // 200,
}


def is_tiled(source, inputs, **options):
    return "tiles of" in str(tc.explain(source, inputs, **options))


def attention_by_hand(mask, Q, K, V, cotangent):
    scores = np.where(mask, Q @ K.mT, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    pulled = cotangent @ V.mT
    slopes = weights * (pulled - (weights * pulled).sum(-1, keepdims=True))
    return weights @ V, {"Q": slopes @ K, "K": slopes.mT @ Q, "V": weights.mT @ cotangent}


def attention_inputs(heads, length):
    return {name: sample(heads, length, 16, seed=number) for number, name in enumerate("QKV")}


@pytest.mark.parametrize("seed", [*seeds(8, family=31), *[WITH_ROWS + each for each in range(6)]])
def test_generated_programs_in_tiles(seed):
    assert not list(faults(seed, [executors.tiles]))


@pytest.mark.parametrize(("heads", "mask"), [*zip([1, 3, 2, 1], MASKS, strict=True)])
def test_attention_under_a_mask(heads, mask):
    source, inputs = ATTENTION.format(mask=mask), attention_inputs(heads, 701)
    allowed, cotangent = MASKS[mask](*np.ogrid[:701, :701]), sample(heads, 701, 16, seed=5)
    expected = attention_by_hand(allowed, **inputs, cotangent=cotangent)
    inputs |= {"M": allowed} if "M" in mask else {}
    assert is_tiled(source, inputs)
    assert_close(tc.contract(source, inputs), expected[0])
    assert_close(tc.value_and_grad(source, inputs, cotangent=cotangent, wrt=tuple("QKV")), expected)


def test_a_mask_does_not_hide_a_nan_from_a_product():
    """Zero times NaN is NaN, so the rows before it get one too."""
    source, inputs = ATTENTION.format(mask="j <= i"), attention_inputs(1, 701)
    inputs["V"][0, 690, 3] = np.nan
    assert is_tiled(source, inputs)
    np.testing.assert_array_equal(np.isnan(tc.contract(source, inputs)), [[np.arange(16) == 3] * 701])


@pytest.mark.parametrize("function", [tc.contract, tc.value_and_grad])
def test_attention_never_stores_its_scores(function, monkeypatch):
    # Each thread has tiles of its own, and how many rows a tile has depends on the cache.
    monkeypatch.setattr("tensorcalc.planning.tiles.tiling.cores", lambda: 2)
    monkeypatch.setattr("tensorcalc.planning.tiles.estimates.own_cache_bytes", lambda: 2**19)
    source, peaks = ATTENTION.format(mask="j <= i"), []
    for length in (3000, 6000):
        inputs = attention_inputs(1, length)
        function(source, inputs)
        peaks.append(peak_bytes(lambda: function(source, inputs))[1])  # noqa: B023
    assert peaks[1] < 2.5 * peaks[0]
    assert peaks[1] < 6000**2 * 8 / 6


def test_new_lengths_share_a_tiled_plan(monkeypatch):
    source, plans, plan = "y[n,k] := softmax[k](x[n,k])", [], pipeline.tiled
    monkeypatch.setattr(pipeline, "tiled", lambda *each: plans.append(plan(*each)) or plans[-1])
    for rows in range(1100, 1130):
        x = sample(rows, 1500)
        assert_close(tc.contract(source, x), np.exp(x) / np.exp(x).sum(1, keepdims=True))
    assert all(plans)
    assert 0 < len(plans) < 12


@pytest.mark.parametrize(("length", "taps"), [(4100, 4000), (7900, 4200), (1100, 1030)])
def test_a_cut_axis_whose_length_is_a_difference_of_sizes(length, taps):
    source = "c[i] := x[i+k]*w[k]; S[i,j] := exp(c[i]*z[j]/taps); y[i,j] := S[i,j]/sum[l](S[i,l])"
    x, w, z = sample(length), sample(taps), sample(2**21 // (length - taps))
    weights = np.exp(np.outer(np.correlate(x, w), z) / taps)
    assert_close(tc.contract(source, x=x, w=w, z=z, taps=taps), weights / weights.sum(1, keepdims=True))


@pytest.mark.parametrize("rows", [6000, 6007])
def test_two_layers_with_a_last_tile_that_is_short(rows):
    source = "h[n,j] := W[j,i]*x[n,i] |> tanh; y[n,k] := V[k,j]*h[n,j]"
    W, x, V, cotangent = sample(300, 20), sample(rows, 20), sample(9, 300), sample(rows, 9)
    hidden = np.tanh(x @ W.T)
    slopes = cotangent @ V * (1 - hidden**2)
    expected = hidden @ V.T, {"W": slopes.T @ x, "x": slopes @ W, "V": cotangent.T @ hidden}
    assert is_tiled(source, {"W": W, "x": x, "V": V}, grad=True)
    assert_close(tc.value_and_grad(source, W, x, V, cotangent=cotangent), expected)
    measured = peak_bytes(lambda: tc.value_and_grad(source, W, x, V, cotangent=cotangent))[1]
    assert measured < hidden.nbytes / 2
    assert measured < 1.2 * tc.explain(source, W, x, V, grad=True).peak_bytes
