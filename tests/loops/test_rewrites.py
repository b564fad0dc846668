"""Loops that almost meet the conditions of a rewrite, against the same steps in NumPy."""

import math

import array_api_strict
import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences
from tests.support import assert_close, sample


def test_a_sum_over_all_members_chooses_a_position():
    start = "s := 0.0\nfor k in range(size(c, 0)):\n    x[i] := 0.99*x[i] + c[k]; "
    writes = start + "s := 0.5*s + sum[i](x[i]); H[clamp(where(s > 0, 1, 0))] += x[i]\nreturn H"
    reads = start + "H[d] := H[d] + (d + 1)*sum[i](x[i]); s += H[clamp(where(H[0] > 0, 1, 0))]\nreturn s"
    given = {"x": np.linspace(-3, 3, 4300), "c": np.sin(np.arange(130)) / 9}
    x, s, written, H, read = given["x"], 0, np.zeros(2), np.zeros(2), 0
    for each in given["c"]:
        x = 0.99 * x + each
        s, H = s / 2 + x.sum(), H + x.sum() * np.array([1, 2])
        written[int(s > 0)] += x.sum()
        read += H[int(H[0] > 0)]
    assert_close(tc.contract(writes, given, H=np.zeros(2)), written, 1e-9)
    assert_close(tc.contract(reads, given, H=np.zeros(2)), np.array(read), 1e-9)


@pytest.mark.usefixtures("either_route")
def test_an_inner_loop_says_where_to_read_the_table_that_it_found():
    text = """
        y := 0.0
        for t in range(20):
            old[i] := D[i]; p := 0
            for k in range(10):
                p := where(D[k] > D[$p], k, $p); D[k] = sin(D[k] + t)
            y += old[$p]
        return y
    """
    D, y = sample(10), 0
    found = tc.contract(text, D=D.copy())
    for t in range(20):
        old, p = D.copy(), 0
        for k in range(10):
            p = k if D[k] > D[p] else p
            D[k] = np.sin(D[k] + t)
        y += old[p]
    assert_close(found, np.array(y), 1e-9)


def test_a_loop_of_no_steps_reads_no_row_beyond_the_last():
    text = "for i in range(6):\n    for j in range(i + 1, 6): y[d] := y[d]/2 + exp(sin(A[i+1,d]))"
    A, y = sample(6, 5), sample(5)
    found = tc.contract(text, A=array_api_strict.asarray(A), y=array_api_strict.asarray(y))
    for i, _ in zip(*np.triu_indices(6, 1), strict=True):
        y = y / 2 + np.exp(np.sin(A[i + 1]))
    assert_close(np.from_dlpack(found), y, 1e-9)


def test_an_inner_loop_has_the_name_and_the_length_of_a_stretch_between_checkpoints(monkeypatch):
    monkeypatch.setattr(
        "tensorcalc.calculus.recurrences.stretch_for", lambda steps, *_: 4 if steps > 4 else None
    )
    text = """
        for t in range(400):
            h[i] := tanh(h[i] + b[i])
            for step in range(4): h[i] := 0.9*h[i] + 0.1*tanh(sum[j](W[i,j]*h[j]))
        L := h[i]^2
    """

    def loops(h, b, W):
        for _ in range(400):
            h = np.tanh(h + b)
            for _ in range(4):
                h = 0.9 * h + 0.1 * np.tanh(W @ h)
        return np.array(h @ h)

    given = {"h": sample(16), "b": sample(16, seed=1) / 9, "W": sample(16, 16) / 9}
    assert "@stretch" in str(tc.explain(text, given, grad=True, memory_limit=250_000))
    differences.check_gradients(
        differences.loss_of(loops, np.array(1.0)), given, tc.contract_grad(text, given, memory_limit=250_000)
    )


@pytest.mark.parametrize(
    ("loop", "total"),
    [
        ("for t in range(100000): s += t^3", sum(t**3 for t in range(100000))),
        ("for t in range(70000): s += t^3", sum(t**3 for t in range(70000))),
        ("for t in range(30): s -= t*10^17", -435 * 10**17),
        ("for t in range(30):\n    for u in range(30): s += 10^17", 900 * 10**17),
        ("for t in range(62): s += 2^t", 2**62 - 1),
        ("for t in range(100000): s := (s + t^3) % 1001", sum(t**3 for t in range(100000)) % 1001),
    ],
)
def test_a_sum_of_python_integers_is_exact_or_else_a_float(loop, total):
    found = tc.contract(f"s := 0\n{loop}").item()
    assert found == (total if abs(total) < 2**63 else pytest.approx(total, rel=1e-10))


def test_a_new_table_has_no_length_for_the_step_to_wrap_round():
    with pytest.raises(tc.ShapeError, match="mod needs an array that exists"):
        tc.contract("for t in range(9): V[i,mod(t)] = y[i]", y=sample(2))


def test_a_python_integer_is_watched_after_a_loop_has_carried_it():
    nested = "s := 1\nfor t in range(1, 25):\n    for u in range(2): s := s*t"
    assert_close(tc.contract(nested), np.float64(math.factorial(24) ** 2))
    in_turn = "s := 0\nfor t in range(200): s += t*t\nfor u in range(90): s := 3*s"
    assert_close(tc.contract(in_turn), np.float64(sum(t * t for t in range(200)) * 3**90))
