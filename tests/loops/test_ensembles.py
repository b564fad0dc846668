"""Loops over many independent members, against the same steps in NumPy."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences
from tests.support import assert_close, sample

STEPS = 130


def horner(x, c):
    p = 0 * x
    for each in c[::-1]:
        p = p * x + each
    return p


def oscillators(x, c):
    q, p, t = x, np.cos(x), 0
    for each in c:
        q, p, t = p, -q * 0.99 + each * np.sin(t), t + 0.1
    return q, p, t


def by_position(x, c):
    y = np.zeros(len(x) - 2)
    for each in c:
        y = y / 2 + each * np.arange(len(y)) + x[2:] - x[::-1][:-2]
    return y


def short_vectors(x, c):
    v = x[:, None] + np.arange(3)
    for each in c:
        v = v / np.sqrt((abs(v) ** 2).sum(1, keepdims=True)) + each
        v[:, 1] += x
    return v


def with_times(x, c):
    times = np.cumsum(c)
    for each in times:
        x = np.tanh(x + each)
    return x, times


def observed(x, c):
    total, energies = 2.0, []
    for each in c:
        x = x / 2 + each * x * x
        energies.append((x * x).sum())
        total = 0.9 * total - each * x.sum()
    return np.array(total), np.array(energies)


def counted(x, c):
    total = 0.0
    for each in c:
        x = x / 2 + each
        total += 1 + x.sum()
    return np.array(total)


def squared_totals(x, c):
    total = 0.0
    for each in c:
        x = x / 2 + each
        total = total / 2 + x.sum() ** 2
    return np.array(total)


def neighbours(x, c):
    for each in c:
        x = (x + np.roll(x, -1)) / 2 + each
    return x


def mean_field(x, c):
    for each in c:
        x = x - each * x.mean() / 9
    return x


def one_leader(x, c):
    for each in c:
        x = x / 2 + each * x[7] / 9
    return x


def mirrored(x, c):
    for each in c:
        x = x / 2 + each * x[::-1] / 9
    return x


LOOP = "for k in range(size(c, 0)):\n"
APART = {
    horner: "p[i] := 0*x[i]\nfor k in reversed(range(size(c, 0))): p[i] := p[i]*x[i] + c[k]",
    oscillators: f"""q[i] := x[i]; p[i] := cos(x[i]); t := 0.0\n{LOOP}
        f[i] := -q[i]*0.99 + c[k]*sin(t); q[i] := p[i]; p[i] := f[i]; t := t + 0.1\nreturn q, p, t""",
    by_position: f"""n := size(x, 0)\ny[i] := 0*x[i+2]  (i in range(n-2))\n{LOOP}
        y[i] := y[i]/2 + c[k]*i + x[i+2] - x[$n-1-i]""",
    short_vectors: f"""v[i,d] := x[i] + d  (d in range(3))\n{LOOP}
        r[i] := sqrt(sum[d](abs2(v[i,d]))); v[i,d] := v[i,d]/r[i] + c[k]; v[i,1] += x[i]\nreturn v""",
    with_times: f"""t := 0.0\n{LOOP}
        t := t + c[k]; times[k] := t; x[i] := tanh(x[i] + t)\nreturn x, times""",
    observed: f"""total := 2.0\n{LOOP}
        x[i] := x[i]/2 + c[k]*x[i]^2; E[k] := x[i]^2; total := 0.9*total - c[k]*sum[i](x[i])
return total, E""",
}
COUPLED = {
    counted: f"total := 0.0\n{LOOP}    x[i] := x[i]/2 + c[k]; total := 1 + total + sum[i](x[i])",
    squared_totals: f"total := 0.0\n{LOOP}    x[i] := x[i]/2 + c[k]; total := total/2 + sum[i](x[i])^2",
    neighbours: f"{LOOP}    x[i] := (x[i] + x[mod(i+1)])/2 + c[k]",
    mean_field: f"{LOOP}    m := mean[i](x[i]); x[i] := x[i] - c[k]*m/9",
    one_leader: f"{LOOP}    x[i] := x[i]/2 + c[k]*x[7]/9",
    mirrored: f"n := size(x, 0)\n{LOOP}    x[i] := x[i]/2 + c[k]*x[$n-1-i]/9",
}


def inputs(members):
    return {"x": np.tanh(sample(2 * members))[::-2], "c": sample(STEPS, seed=1) / 3}


def is_tiled(text, given, **options):
    return "tiles" in str(tc.explain(text, given, **options))


@pytest.mark.parametrize("members", [4096, 4097, 4300])
@pytest.mark.parametrize("loops", APART)
def test_members_that_never_meet_run_in_tiles(loops, members):
    given = inputs(members)
    assert is_tiled(APART[loops], given)
    found, expected = tc.contract(APART[loops], given), loops(**given)
    for pair in zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]:
        assert_close(*pair, 1e-10)


@pytest.mark.parametrize("loops", COUPLED)
def test_members_that_meet_stay_together(loops):
    given = inputs(4300)
    assert not is_tiled(COUPLED[loops], given)
    assert_close(tc.contract(COUPLED[loops], given), loops(**given), 1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("complex128", 1e-10)])
def test_other_types(dtype, tolerance):
    given = {
        name: (each * (0.9 + 0.1j if dtype[0] == "c" else 0.9)).astype(dtype)
        for name, each in inputs(4300).items()
    }
    assert is_tiled(APART[horner], given)
    assert_close(tc.contract(APART[horner], given), horner(**given), tolerance)


def test_gradients_are_those_of_a_polynomial():
    given, weights = inputs(4300), sample(4300, seed=2)
    x, c = given.values()
    assert str(tc.explain(APART[horner], given, grad=True, wrt="c")).count("tiles of") == 2
    assert_close(
        tc.contract_grad(APART[horner], given, wrt="c")["c"],
        np.vander(x, STEPS, increasing=True).sum(0),
        1e-10,
    )
    slopes = tc.contract_grad(APART[horner], given, cotangent=weights)
    assert_close(slopes["x"], weights * np.polyval(np.polyder(c[::-1]), x), 1e-10)
    assert_close(slopes["c"], weights @ np.vander(x, STEPS, increasing=True), 1e-10)


@pytest.mark.parametrize("loops", [oscillators, by_position, observed])
def test_gradients_agree_with_differences(loops):
    given, text = inputs(4300), APART[loops]
    values = loops(**given)
    cotangent = (
        tuple([sample(*np.shape(each)) for each in values])
        if isinstance(values, tuple)
        else sample(len(values))
    )
    differences.check_gradients(
        differences.loss_of(loops, cotangent), given, tc.contract_grad(text, given, cotangent=cotangent)
    )


def test_the_bar_counts_the_steps_of_all_tiles(capsys):
    tc.contract(APART[horner], inputs(4096), progress=True)
    assert "steps: 100%" in capsys.readouterr().err
