"""Dependent ranges and masks on positions, at sizes where kernels skip points. PyTorch computes them all."""

import random

import numpy as np
import pytest
import torch

import tensorcalc as tc
from tests import generators
from tests.support import assert_close, assert_mentions, sample

#: Ranges of j in terms of i, of the length m of j's axis, and of an array.
RANGES = [
    ("0", "min(i, m)"),
    ("min(i+1, m)", "m"),
    ("max(0, i-{w})", "min(m, i+{w}+1)"),
    ("min(i//3, m)", "min(2*i, m)"),
    ("max(0, m-2*i)", "m"),
    ("0", "L[i]"),
    ("L[i]//2", "L[i]"),
]
MASKS = [
    "j < i",
    "j >= i + {w}",
    "abs(i - j) <= {w}",
    "(j <= i) & (i - j < {w})",
    "3*j > 2*i - {w}",
    "~(i + j < m)",
    "i == j + {w}",
    "(j < i) | (j > i + {w})",
    "j < L[i]",
]
TERMS = ["A[i,j]*q[j]", "exp(-(p[i] - q[j])^2)", "p[i]*q[j]", "sin(A[i,j] + p[i])*(j - i)/100"]
IDLE = {"sum": "0", "max": "-inf", "logsumexp": "-inf", "prod": "1"}


def dense(formula, **inputs):
    n, m = inputs["A"].shape
    names = {"exp": torch.exp, "sin": torch.sin, "m": m, "i": torch.arange(n)[:, None], "j": torch.arange(m)}
    names["min"] = lambda a, b: torch.minimum(torch.as_tensor(a), torch.as_tensor(b))
    names["max"] = lambda a, b: torch.maximum(torch.as_tensor(a), torch.as_tensor(b))
    return eval(formula.replace("^", "**"), names | inputs)


@pytest.mark.parametrize("seed", generators.seeds(16))
def test_large_triangles_and_bands(seed):
    choose = random.Random(seed).choice
    n, m, w = choose([65, 130, 257, 611]), choose([64, 131, 257, 900]), choose([0, 1, 7, 20, 100])
    dtype, reduction, term = (
        choose(["float64", "float64", "float32"]),
        choose([*IDLE, "sum", "sum"]),
        choose(TERMS),
    )
    term = f"1 + ({term})/100" if reduction == "prod" else term
    inputs = {"A": sample(n, m).copy(choose("CF")), "p": sample(n), "q": sample(m, seed=1)}
    inputs = {name: each.astype(dtype) for name, each in inputs.items()}
    lengths = np.random.default_rng(seed).integers(m + 1, size=n)
    target = choose(["i", "i", "", "j", "i,j"])
    if target in ("i", "") and choose([True, False]):
        start, stop = (each.format(w=w) for each in choose(RANGES))
        mask = f"(j >= {start}) & (j < {stop})"
        text = f"{term} (j in range({start}, {stop}))"
    else:
        mask = choose(MASKS).format(w=w)
        text = f"where({mask}, {term}, {IDLE[reduction]})"
    text = f"given A, p, q, L, m; @tullio ({reduction}) y{f'[{target}]' * bool(target)} := {text}"
    text = text.replace(f"({reduction}) ", "") if target == "i,j" else text

    leaves = {
        name: torch.tensor(each, dtype=torch.float64, requires_grad=True) for name, each in inputs.items()
    }
    inside = dense(mask, **leaves, L=torch.tensor(lengths)).expand(n, m)
    expected = torch.where(inside, dense(term, **leaves), float(IDLE[reduction]))
    if target != "i,j":
        rows = {"i": expected, "j": expected.T, "": expected.reshape(-1)}[target]
        expected = getattr(torch, reduction.replace("max", "amax"))(rows, -1)
    cotangent = np.where(expected.isfinite(), sample(*expected.shape, seed=2), 0)
    value, gradients = tc.value_and_grad(
        text, **inputs, L=lengths, m=m, cotangent=cotangent.astype(dtype), wrt=list(inputs)
    )
    tolerance = 1e-11 if dtype == "float64" else 1e-3 if reduction == "prod" else 3e-5
    assert_close(value, expected.detach().numpy(), tolerance)
    assert_close(tc.contract(text, **inputs, L=lengths, m=m), expected.detach().numpy(), tolerance)
    # Rounding to float32 makes ties that the peer does not have.
    if (reduction, dtype) != ("max", "float32"):
        peers = torch.autograd.grad(
            expected, [*leaves.values()], torch.tensor(cotangent), materialize_grads=True
        )
        assert_close(
            tuple(gradients[name] for name in leaves), tuple(each.numpy() for each in peers), tolerance
        )


@pytest.mark.parametrize(
    "text",
    [
        "y[i] := exp(x[i]*x[j]) (j in range(max(0, i-2), min(size(x, 0), i+3)))",
        "(+) y[i] := where(abs(i - j) <= 2, exp(x[i]*x[j]), 0)",
    ],
)
def test_a_band_costs_its_width(text):
    assert tc.explain(text, x=(10**5,), grad=True).flops < 10**8


def test_points_outside_the_range_are_neither_read_nor_checked(contract):
    A = np.where(np.tri(4, k=-1), sample(4, 4), np.nan)
    assert_close(contract("y[i] := A[i,j] (j in range(i))", A=A), np.nansum(A, 1))
    positions = np.where(np.tri(4, k=-1), 1, 99)
    assert_close(contract("y[i] := x[I[i,j]] (j in range(i))", x=[0.0, 2.0], I=positions), 2.0 * np.arange(4))
    x = sample(5)
    assert_close(contract("y[i] := x[j]*x[i-j] (i in range(5), j in range(i+1))", x=x), np.convolve(x, x)[:5])


def test_an_empty_range_gives_the_neutral_value(contract):
    x = np.array([2.0, 5.0, 3.0])
    for prefix, expected in {"*": [1, 2, 10], "max": [-np.inf, 2, 5], "argmax": [-1, 0, 1]}.items():
        assert contract(f"({prefix}) y[i] := x[j] (i in range(3), j in range(i))", x=x).tolist() == expected


def test_ragged_rows(contract):
    text = "y[i] := v[k]*x[column[k]] (k in range(start[i], start[i+1]))"
    inputs = {"v": [1.0, 2.0, 3.0], "x": [10.0, 100.0], "column": [1, 0, 1]}
    assert contract(text, **inputs, start=[0, 1, 1, 3]).tolist() == [100, 0, 320]
    with pytest.raises(tc.InputError) as caught:
        contract(text, **inputs, start=[0, 1, 1, 4])
    assert_mentions(caught.value, 3)


def test_a_range_that_leaves_the_axis_is_refused(contract):
    with pytest.raises((tc.InputError, tc.ShapeError)) as caught:
        contract("y[i] := A[i,j] (j in range(i+2))", A=sample(3, 3))
    assert_mentions(caught.value, "A", 3)


@pytest.mark.parametrize("end", ["min(i, m)", "i//m", "i % m", "max(0, m - i)", "where(i < m, i, m)"])
@pytest.mark.parametrize("setting", ["m := 2*n - 1", "m := sum[k](x[k] > 0)", "m := int(x[2])"])
def test_a_range_may_depend_on_any_integer_scalar(contract, end, setting):
    x = np.array([1.0, 2.0, 3.0, -4.0, -5.0])
    text = f"given x, n; {setting}; y[i] := x[j] (i in range(5), j in range({end}))"
    expected = [x[: eval(end, {"i": i, "m": 3, "where": np.where})].sum() for i in range(5)]
    assert_close(contract(text, x=x, n=2), expected)
    assert_close(
        tc.contract_grad(text, x=x, n=2)["x"], tc.contract(tc.derive(text, wrt="x"), x, 2, np.ones(5))
    )


def test_scalar_widths_that_change_from_call_to_call():
    x = np.arange(1.0, 41)
    for a, b in [(2, 2), (2, 3), (4, 5), (3, 3), (5, 2)]:
        ranges = "(i in range(4), j in range(a*i, b*i))"
        assert tc.contract(f"y[i] := x[j] {ranges}", x=x, a=a, b=b).tolist() == [
            x[a * i : b * i].sum() for i in range(4)
        ]
        assert (
            tc.contract("y[i] := x[$a*i - 2*i] (i in range(4))", x=x, a=a).tolist()
            == x[(a - 2) * np.arange(4)].tolist()
        )
        moving = "y[i] := mean[j](x[j]) (i in range(size(x, 0)), j in range(max(0, i-b), i+1))"
        assert_close(tc.contract(moving, x=x, b=b), [x[max(0, i - b) : i + 1].mean() for i in range(40)])
        blocks = "y[i] := mean[j](x[j]) (i in range((n + b - 1)//b), j in range(i*b, min(n, i*b + b)))"
        assert_close(
            tc.contract(blocks, x=x, b=b, n=38), [x[i : min(38, i + b)].mean() for i in range(0, 38, b)]
        )


def test_a_range_with_points_is_refused_on_an_empty_axis():
    text = "y[i] := x[k] (k in range(p[i], p[i+1]))"
    assert tc.contract(text, x=np.zeros(0), p=[0, 0, 0]).tolist() == [0, 0]
    for last in (1, 5):
        with pytest.raises(tc.InputError):
            tc.contract(text, x=np.zeros(0), p=[0, 0, last])
