"""What loops and definitions compute, against NumPy and closed forms."""

import pickle

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_close, sample

LINEAR = "h[0,d] := b[0,d]\nfor t in range(1, size(b, 0)):\n    h[t,d] := a[t,d]*h[t-1,d] + b[t,d]"
WARPING = """
D[i,j] := where((i == 0) & (j == 0), 0, inf)  (i in range(size(C, 0) + 1), j in range(size(C, 1) + 1))
for i in range(size(C, 0)):
    for j in range(size(C, 1)):
        D[i+1,j+1] = C[i,j] + min(D[i,j], D[i,j+1], D[i+1,j])
cost := D[-1,-1]
"""
EULER = """
swish(x) := x*sigmoid(x)
def slope(y, A):
    f[i] := swish(sum[j](A[i,j]*y[j]))
    return f
for step in range(n):
    k := slope(y, A)
    y[i] := y[i] + dt*k[i]
"""


def linear(a, b):
    h = b.copy()
    for t in range(1, len(b)):
        h[t] += a[t] * h[t - 1]
    return h


def warping(C):
    """The cost, and which entries lie on the best path."""
    D = np.pad(C, (1, 0), constant_values=np.inf)
    D[0, 0] = 0
    for i, j in np.ndindex(C.shape):
        D[i + 1, j + 1] += min(D[i, j], D[i, j + 1], D[i + 1, j])
    path, (i, j) = np.zeros_like(C), C.shape
    while i:
        path[i - 1, j - 1] = 1
        i, j = min([(i - 1, j - 1), (i - 1, j), (i, j - 1)], key=lambda place: D[place])
    return D[-1, -1], path


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (300, 1), (40, 37), (5, 0)])
def test_a_table_is_filled_row_by_row(contract, shape):
    a, b = sample(*shape), sample(*shape, seed=1)
    assert_close(contract(LINEAR, a=a, b=b), linear(a, b))


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (41, 53), (70, 33)])
def test_nested_loops_update_a_table_in_place(shape):
    C = sample(*shape) + 1
    cost, gradients = tc.value_and_grad(WARPING, C=C)
    assert_close((tc.contract(WARPING, C=C), cost, gradients["C"]), (warping(C)[0], *warping(C)))


@pytest.mark.usefixtures("either_route")
def test_definitions_in_a_loop(contract):
    A, start = sample(4, 4), sample(4)
    y = start.copy()
    for _ in range(20):
        y += 0.1 * (A @ y) / (1 + np.exp(-A @ y))
    assert_close(contract(EULER, y=start, A=A, n=20, dt=0.1), y)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s := 0\nfor t in range(2, 11, 4): s := 10*s + t", 270),
        ("s := 0\nfor t in range(3, 0, -1): s := 10*s + t", 321),
        ("s := 0\nfor t in reversed(range(1, 8, 3)): s := 10*s + t", 741),
        ("s := 7\nfor t in range(0): s := 1", 7),
        ("s := 0\nfor _ in range(3):\n  for _ in range(4): s += 1", 12),
        ("s := 0\nfor t in range(5):\n  for k in range(t): s += 1", 10),
        ("s := 1\nfor t in range(200): s := s/2 + 1", 2.0),
        ("s := 0\nfor t in range(3): s += 1; s *= 2", 14),
        ("s := 0\r\nfor t in range(3):\r\n\ts += 1\r\n\r\n# a comment\r\n\ts *= 2", 14),
        ("s := 0\nfor t in range(3):\n\u00a0\u00a0s += 1\n  s *= 2", 14),
        ("s := 0\nfor t in range(3):\n    s += (1 +\n  t)", 6),
        ("for t in range(2, 4): y[t] := t", [0, 0, 2, 3]),
        ("y[i] := 9 (i in range(4))\nfor t in range(2): y[t] := t", [0, 1, 9, 9]),
        ("for t in range(3):\n  for k in range(t + 1): y[t,k] := 1", np.tri(3)),
        ("y := zeros(2, 3)\nfor t in range(2): y[t,t] += 1.5", 1.5 * np.eye(2, 3)),
        ("y[i] := i^3 (i in range(6))\nfor t in range(3): y[i] := y[i+1] - y[i]", [6, 6, 6]),
        ("s := 0\nfor t in range(10^15):\n  s += t\n  if s > 100: break", 105),
        ("s := 0\nfor t in range(9):\n  if t == 4: break\n  s += t", 6),
        ("s := 0\nfor t in range(3):\n  for k in range(99):\n    if k > t: break\n    s += 1", 6),
        ("F[0] := 1\nF[1] := 1\nfor t in range(2, 6): F[t] := F[t-1] + F[t-2]", [1, 1, 2, 3, 5, 8]),
        ("F := zeros(4); F[0] := 1\nfor t in range(1, 3): F[t] := 2*F[t-1]\nF[0] := 7", [7, 2, 4, 0]),
        (
            "for t in range(4): F[t] := 2\ns := F[3]; F[0] := s\nfor t in range(1, 2): F[t] := 5",
            [2, 5],
        ),
        (
            "D[0,j] := j (j in range(3)); D[i,0] := i (i in range(2))\n"
            "for t in range(1, 3): D[1,t] := D[0,t]^2",
            [[0, 1, 2], [1, 1, 4]],
        ),
        (
            "f := 1; s := 1\nfor t in range(1, 99):\n  f *= t; s += 9.0^t/f\n  if 9.0^t < f/1e15: break",
            np.exp(9),
        ),
        ("k := 1; x[i] := i (i in range(99))\nfor t in range(9):\n  k := 2*k\n  if x[$k] > 20: break", 32),
        ("s := 1\nfor t in range(10^5): s := 16807*s % 2147483647", pow(16807, 10**5, 2**31 - 1)),
        ("n := 5; s := 0\nfor t in range(n): s += 1/2^t", 1.9375),
        ("s := 0.0\nfor t in range(10^12):\n  s += t*t*t + 1/2^t\n  if s > 4: break", 10.75),
        ("sin(x) := 2*x\ns := sin(4)", 8),
        ("def f(x):\n  x += 1\n  return x\nx := 1\ny := f(x)\ns := 10*x + y", 12),
        ("f(x) := x + 1\ns := sum[x](f(x)) (x in range(3))", 6),
        ("s := sum[t](t) (t in range(4))\nt := 2\ns *= t", 12),
    ],
)
@pytest.mark.usefixtures("either_route")
def test_small_programs(text, expected):
    assert_close(tc.contract(text), expected)


def test_types_are_promoted_along_the_way():
    text = "for t in range(n):\n    a := b; b := c; c := c + z"
    kinds = [tc.contract(text + "\nreturn a", n=n, b=2, c=3, z=1j).dtype.kind for n in (1, 2, 3, 500)]
    assert kinds == ["i", "i", "c", "c"]


def test_a_table_of_zeros_takes_the_precision_of_its_updates():
    x = sample(200).astype("float32")
    assert tc.contract("y := zeros(200)\nfor t in range(200): y[t] = x[t]", x=x).dtype == "float32"


@pytest.mark.usefixtures("either_route")
def test_the_inputs_stay_as_they_were():
    x = sample(300)
    given = x.copy()
    assert_close(tc.contract("for t in range(300): x[i] := x[i] + 1", x=given), x + 300)
    np.testing.assert_array_equal(given, x)


def test_a_program_with_loops_and_definitions_prints_and_pickles():
    program, inputs = tc.compile(EULER), {"y": sample(4), "A": sample(4, 4), "n": 3, "dt": 0.1}
    for copy in (tc.compile(str(program)), pickle.loads(pickle.dumps(program))):
        assert_close(copy(**inputs), program(**inputs))


def test_the_plan_does_not_grow_with_the_steps():
    def lines(steps):
        return len(str(tc.explain(EULER, y=(4,), A=(4, 4), n=steps, dt=0.1)).splitlines())

    assert lines(10**3) == lines(10**12)


def test_a_loop_is_drawn_and_typeset():
    assert "digraph" in str(tc.graph(EULER))
    assert "for" in tc.compile(EULER)._repr_latex_()


@pytest.mark.usefixtures("either_route")
def test_a_likelihood_that_is_summed_after_its_loop():
    r, variance, total = sample(300), 1.0, 0.0
    for each in r:
        total -= np.log(variance) + each**2 / variance
        variance = 0.1 + 0.1 * each**2 + 0.8 * variance
    text = """
        s := 1; L := 0
        for t in range(size(r, 0)):
            L -= log(s) + r[t]^2/s
            s := 0.1 + 0.1*r[t]^2 + 0.8*s
        return L, s
    """
    assert_close(tc.contract(text, r=r), (total, variance))


@pytest.mark.usefixtures("either_route", "compile_every_loop")
@pytest.mark.parametrize("shape", [(3, 37), (11, 100), (7, 64)])
@pytest.mark.parametrize(
    ("read", "options"),
    [
        ("x[mod(i+1),mod(j-2)]", {"mode": "wrap"}),
        ("x[clamp(i+1),clamp(j-2)]", {"mode": "edge"}),
        ("x[pad(i+1),pad(j-2)]", {}),
        ("x[pad(i+1, value=3),pad(j-2, value=3)]", {"constant_values": 3}),
    ],
)
def test_stencils_that_overwrite_the_older_of_two_states(shape, read, options):
    text = f"for t in range(9): w[i,j] := x[i,j]/2 + {read}/3 - y[i,j]; y[i,j] := x[i,j]; x[i,j] := w[i,j]"
    x, y = inputs = sample(*shape), sample(*shape, seed=1)
    for _ in range(9):
        x, y = x / 2 + np.pad(x, 2, **options)[3:-1, :-4] / 3 - y, x
    assert_close(tc.contract(text, x=inputs[0], y=inputs[1]), x)
