"""Past a limit there is a short LimitError, and below it no RecursionError and no overflow."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_close

X = np.arange(5.0)
PAST_A_LIMIT = """
import resource
import tensorcalc as tc

tc.contract("y := 1")
resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
axes = [f"i{n}" for n in range(70)]
for call in (
    lambda: tc.compile("y := 1" + " + 1" * 3_000_000),
    lambda: tc.compile("y := 1\\n" * 100_001),
    lambda: tc.compile("y := " + "(" * 4_000_000 + "1" + ")" * 4_000_000),
    lambda: tc.compile("y := " + "-" * 9_000_000 + "1"),
    lambda: tc.compile("y := " + "x[i]^" * 1_000_000 + "1"),
    lambda: tc.compile("y := " + "1" * 9_000_000),
    lambda: tc.compile("i," * 4_000_000 + "i"),
    lambda: tc.network([[0]] * 100_001),
    lambda: tc.contract(f"y[{','.join(axes)}] := {'*'.join(f'x[{i}]' for i in axes)}", x=[1.0]),
    lambda: tc.contract("y[i,j] := i + j (i in range(10^7), j in range(10^7))"),
    lambda: tc.contract("y[i,j,k] := i + j + k (i in range(10^10), j in range(10^10), k in range(0))"),
    lambda: tc.contract("y := sin(i + j) (i in range(10^12), j in range(10^12))"),
):
    try:
        call()
    except tc.LimitError as error:
        print(len(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs limits on resources")
def test_past_each_limit_under_caps_on_memory_and_time():
    finished = subprocess.run(
        [sys.executable, "-c", PAST_A_LIMIT], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    assert [int(length) < 600 for length in finished.stdout.split()] == [True] * PAST_A_LIMIT.count("lambda")


def test_a_message_stays_short_for_an_endless_name():
    with pytest.raises(tc.InputError) as caught:
        tc.contract("y := " + "a" * 100_000)
    assert len(str(caught.value)) < 1000


def test_the_deepest_formula_can_be_derived_twice():
    text, value, slope, curvature = "y := " + "sin(" * 95 + "a" + ")" * 95, 1.0, 1.0, 0.0
    for _ in range(95):
        curvature = np.cos(value) * curvature - np.sin(value) * slope**2
        value, slope = np.sin(value), np.cos(value) * slope
    assert_close(tc.hessian(text, a=1.0)["a"]["a"], curvature)
    assert_close(tc.derive(tc.derive(text), wrt="a")(1.0, 1.0, 1.0), curvature)


def test_a_caller_with_little_stack_left_gets_a_limit_error():
    def nested(depth):
        return nested(depth - 1) if depth else tc.compile("y := " + "cos(" * 90 + "b" + ")" * 90)

    with pytest.raises(tc.LimitError, match="recursion"):
        nested(sys.getrecursionlimit() - 250)


@pytest.mark.parametrize(
    ("text", "n"),
    [
        ("y[i] := x[mod($n*i)] (i in range(5))", 2**61),
        ("y[i] := x[clamp($n*i)] (i in range(5))", 2**62),
        ("y[i] := x[$n*$n*i] (i in range(5))", 2**32),
        ("y[i] := x[i+$n+$n+2]", 2**63 - 1),
        ("y := x[pad(i,$n)]", 2**63 - 1),
        ("(max) y := i*x[0] (i in range(-n-5, n+5))", 2**62),
        ("y := x[mod(i)] (i in range(n^n^n))", 9),
        ("y[$n*i] := x[i]", 2**61),
    ],
)
def test_positions_that_could_overflow_are_refused(text, n):
    with pytest.raises(tc.LimitError, match="2\\^62"):
        tc.contract(text, x=X, n=n)


def test_positions_just_below_that_are_exact():
    result = tc.contract("y[i] := x[mod($n*i+7)] (i in range(3))", x=X, n=2**60 + 1)
    assert result.tolist() == [((2**60 + 1) * i + 7) % 5 for i in range(3)]


@pytest.mark.parametrize(
    ("subscript", "value", "dtype"),
    [
        ("4*I[i]+1", 2**62, "int64"),
        ("I[i]+I[0]+2", 2**63 - 1, "int64"),
        ("clamp(I[i]+1)", 2**63 - 1, "int64"),
        ("pad(I[i]-I[0]-I[0])", -(2**63), "int64"),
        ("I[i]+2", 2**64 - 1, "uint64"),
        ("mod(I[i])", 2**64 - 1, "uint64"),
    ],
)
def test_index_arrays_that_would_overflow_are_refused(subscript, value, dtype):
    with pytest.raises(tc.InputError, match="I holds a value so large"):
        tc.contract(f"y[i] := x[{subscript}]", x=X, I=np.array([value] * 2, dtype))
    with pytest.raises(tc.InputError, match="I holds a value so large"):
        tc.contract(f"x[{subscript}] += 1", x=X.copy(), I=np.array([value] * 2, dtype))


def test_any_signed_position_can_wrap():
    positions = [2**63 - 1, -(2**63)]
    assert tc.contract("y[i] := x[mod(I[i])]", x=X, I=positions).tolist() == [each % 5 for each in positions]
