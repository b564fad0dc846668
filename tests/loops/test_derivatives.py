"""Derivatives through loops, against finite differences of NumPy loops, and the memory that they take."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.loops.test_meaning import EULER, LINEAR, linear
from tests.reference import differences
from tests.support import assert_close, peak_bytes, sample

WAVE = """
given u, v, c, n
for t in range(n):
    w[i,j] := 2*u[i,j] - v[i,j] - sin(u[i,j])/50 + c[i,j]*(u[mod(i+1),j] + u[mod(i-1),j] - 2*u[i,j])
    v[i,j] := u[i,j]
    u[i,j] := w[i,j]
total := u[i,j]^2
"""
ROOT = "x := 1\nfor t in range(10^9):\n    x := (x + a/x)/2\n    if abs(x*x - a) < 1e-15: break"


def wave(u, v, c, n):
    for _ in range(n):
        u, v = 2 * u - v - np.sin(u) / 50 + c * (np.roll(u, 1, 0) + np.roll(u, -1, 0) - 2 * u), u
    return (u**2).sum()


def wave_inputs(side, n):
    return {
        "u": sample(side, side),
        "v": sample(side, side),
        "c": 0.3 + sample(side, side, seed=1) / 9,
        "n": n,
    }


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("is_complex", [False, True])
def test_the_gradient_of_a_table(is_complex):
    inputs = {"a": sample(150, 3, complex=is_complex), "b": sample(150, 3, seed=1, complex=is_complex)}
    cotangent = sample(150, 3, seed=2, complex=is_complex)
    gradients = tc.contract_grad(LINEAR, inputs, cotangent=cotangent)
    differences.check_gradients(differences.loss_of(linear, cotangent), inputs, gradients)


@pytest.mark.usefixtures("either_route")
def test_the_hessian():
    inputs = wave_inputs(2, 12)
    hessian = tc.hessian(WAVE, inputs, wrt="c")["c"]["c"]
    assert_close(hessian, differences.hessian(wave, inputs, "c", "c"), 1e-6)


def test_derived_text_is_a_reversed_loop_and_can_be_derived_again():
    text = "for t in range(n): x := x*a\nreturn x"
    for order in range(1, 4):
        text = str(tc.derive(text, wrt="a"))
        assert "reversed(range(" in text
        ones = {name: 1.0 for name in tc.compile(text).inputs if name not in ("x", "a", "n")}
        falling = np.prod(np.arange(7, 7 - order, -1))
        assert_close(tc.contract(text, ones, x=2.0, a=1.1, n=7), 2 * falling * 1.1 ** (7 - order))


def test_derive_sees_that_a_table_of_each_layer_keeps_its_length():
    text = """
        def layer(X):
            for t in range(size(X, 0)): O[t] := tanh(X[t])
            return O
        for l in range(n): x := layer(x)
    """
    x = sample(5)
    slopes = tc.derive(text)(x=x, n=2, dx=np.ones(5))
    assert_close(slopes, (1 - np.tanh(x) ** 2) * (1 - np.tanh(np.tanh(x)) ** 2))


def test_the_gradient_is_that_of_the_steps_that_ran():
    (value, gradients), peak = peak_bytes(lambda: tc.value_and_grad(ROOT, a=2.0))
    assert_close((value, gradients["a"]), (2**0.5, 2**-1.5))
    assert_close(tc.hessian(ROOT, a=2.0, wrt="a")["a"]["a"], -(2**-3.5))
    assert peak < 2e8


def test_the_jacobian_through_definitions():
    inputs = {"y": sample(3), "A": sample(3, 3), "n": 50, "dt": 0.02}
    expected = differences.jacobian(lambda **own: tc.contract(EULER, own), inputs, "A")
    assert_close(tc.jacobian(EULER, inputs, wrt="A")["A"], expected, 1e-6)


def test_a_table_is_not_copied_at_each_step():
    text = "for t in range(1, size(h, 0)): h[t,d] = sin(h[t-1,d])*h[t,d]"
    h = sample(4000, 50)
    tc.contract_grad(text, h=h)
    assert peak_bytes(lambda: tc.contract_grad(text, h=h))[1] < 8 * h.nbytes


@pytest.mark.parametrize("states", [400, 120, 70])
def test_checkpoints_keep_a_memory_limit(states):
    inputs = wave_inputs(48, 1001)
    limit = states * inputs["u"].nbytes

    def run():
        return tc.contract_grad(WAVE, inputs, wrt=["c"], memory_limit=limit)

    run()
    gradients, peak = peak_bytes(run)
    assert peak <= limit
    assert_close(gradients, tc.contract_grad(WAVE, inputs, wrt=["c"]))


def test_a_tape_that_no_machine_holds_is_not_planned():
    shapes = dict.fromkeys("uvc", (256, 256))
    assert tc.explain(WAVE, shapes, n=10**8, grad=True).peak_bytes < 2**34
