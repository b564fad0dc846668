"""What is wrong with a loop or a definition is named, with a caret, and with the step where there is one."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_mentions, has_caret, sample

X = sample(20)


def refusal(text, **inputs):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.contract(text, **inputs)
    assert has_caret(caught.value), caught.value
    return caught.value


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("s := 0\nfor t in range(3):\ns += 1", "no body"),
        ("s := 0\nfor t in range(3):\n    s += 1\n  s += 2", "fits no level"),
        ("s := 0\nfor t in range(3):\n    s += 1\n      s += 2", "fits no level"),
        ("s := 0\nfor t in range(3):\n\ts += 1\n        s += 2", "Tabs and spaces"),
        ("s := 0\nfor t in range(3): s += 1\n    s += 2", "indented"),
        ("s := 0\nfor t in range(3)\n    s += 1", ":"),
        ("s := 0\nfor t in steps(3): s += 1", "`range`"),
        ("s := 0\nfor t in range(0, 3, 0): s += 1", "step"),
        ("s := 0\nfor t in range(2.5): s += 1", "range"),
        ("s := 0\nfor t in range(3):\n    for t in range(2): s += 1", "outer loop"),
        ("s := 0\nfor t in range(3): t := 1", "loop"),
        ("s := 0\nfor t in range(3):\n    s += 1\n    return s", "`return`"),
        ("s := 0\nif s > 1: break", "no loop"),
        ("s := 0\nfor t in range(3):\n    if s > 1: s += 1", "where"),
        ("x[i] := i (i in range(3))\nfor t in range(3):\n    if x[i] > 1: break", "scalar"),
        ("s := 0\nfor t in range(3):\n    s += 1\n    if s: break", "boolean"),
        ("s := 0\nwhile s < 3: s += 1", "for"),
        ("f(x) := f(x) + 1\ns := f(2)", "uses itself"),
        ("f(x) := x + c\ns := f(2)", "c"),
        ("f(x) := x\nf(x) := 2*x\ns := f(2)", "twice"),
        ("f(x, y) := x*y\ns := f(2)", "2 arguments"),
        ("s := f(2)\nf(x) := x", "f"),
        ("def f(x):\n    y := 2*x\ns := f(2)", "`return`"),
        ("def f(x):\n    y := 2*x\n    return y\ns := 1 + f(2)", "whole statement"),
        ("def f(x):\n    y := 2*x\n    return y\ns, r := f(2)", "1 result"),
        ("def f(x):\n    y := f(x)\n    return y\ns := f(2)", "itself"),
        ("for t in range(2):\n    f(x) := x\n    s := f(t)", "inside a body"),
    ],
)
def test_bad_text(text, words):
    assert words in str(refusal(text))


@pytest.mark.parametrize("steps", ["range(21)", "reversed(range(21))", "range(0, 10^9, 4)"])
def test_a_position_outside_the_axis_names_the_step_before_anything_runs(steps):
    y = np.zeros(3)
    assert_mentions(refusal(f"for t in {steps}: y[0] += x[t]", x=X, y=y), "x", "t = 20")
    assert not y.any()


def test_a_loop_variable_does_not_count_from_the_end():
    assert_mentions(refusal("s := 0\nfor t in range(5): s += x[t-1]", x=X), "x", "t = 0")


def test_the_steps_of_nested_loops_are_all_named():
    error = refusal("s := 0\nfor t in range(9):\n    for k in range(7): s += x[2*t+k]", x=X)
    assert_mentions(error, "t = 7", "k = 6")


@pytest.mark.parametrize("steps", [30, 3000])
def test_a_stored_position_outside_the_axis_names_the_step_and_changes_nothing(steps):
    positions, y = np.zeros(steps, int), np.zeros(20)
    positions[17] = 99
    assert_mentions(refusal("for t in range(size(I, 0)): y[I[t]] += 1", I=positions, y=y), 99, "t = 17")
    assert not y.any()


def test_shapes_that_do_not_fit_at_a_late_step():
    text = "for t in range(30):\n    x[i] := x[i+1] - x[i]\n    s := x[2]"
    assert_mentions(refusal(text, x=X), "t = 17")


def test_a_name_that_no_step_assigned():
    assert_mentions(refusal("for t in range(n): y := t\nz := y + 1", n=0), "y")


def test_no_shape_depends_on_a_break():
    refusal("for t in range(9):\n    x[i] := x[i+1] - x[i]\n    if sum[i](x[i]) > 0: break", x=X)


def test_an_error_in_a_definition_points_at_the_use_too():
    text = "def dot(a, b):\n    s := a[i]*b[i]\n    return s\nr := dot(x, y)"
    message = str(refusal(text, x=X, y=X[1:]))
    assert "s := a[i]*b[i]" in message
    assert "r := dot(x, y)" in message


@pytest.mark.parametrize("start", ["", "h[0] = 1\n"])
def test_a_recurrence_without_for_is_offered_the_loop(start):
    assert "for t in range(" in str(refusal(start + "h[t] := h[t-1] + x[t]", x=X))


def _doubling(head, count):
    return "\n".join([head.format(this=level + 1, last=level) for level in range(count)])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("".join(f"{' ' * n}for t{n} in range(2):\n" for n in range(200)) + " " * 200 + "s := 1", 8),
        (
            "f0(x) := x + 1\n" + _doubling("f{this}(x) := f{last}(x)*f{last}(x + 1)", 60) + "\ns := f60(1)",
            "10,000",
        ),
        (
            "def f0(x):\n y := x + 1\n return y\n"
            + _doubling("def f{this}(x):\n y := f{last}(x)\n y := f{last}(y)\n return y", 30)
            + "\ns := f30(1)",
            "statements",
        ),
        (
            "def f0(x):\n y := x + 1\n return y\n"
            + _doubling("def f{this}(x):\n y := f{last}(x)\n return y", 100)
            + "\ns := f100(1)",
            32,
        ),
        ("y := zeros(1)\nfor t in range(10^9): y[i] := y[pad(i)] + 1 (i in range(t + 2))", "20,000"),
    ],
    ids=["loops", "formula", "statements", "definitions", "written out"],
)
def test_limits(text, limit):
    assert_mentions(refusal(text), limit)


def test_derive_refuses_a_break_by_name():
    with pytest.raises(tc.TensorCalcError, match="break"):
        tc.derive("for t in range(9):\n    x := sin(x)\n    if x < 0.5: break")
