"""The gradient as text: its names, its signature, and how it reads."""

import re

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.language.expressions import Call, Constant, Load, Size
from tensorcalc.language.syntax import ZerosLike
from tensorcalc.language.traversal import walk
from tensorcalc.notation import parse
from tests.cases import TULLIO_GRADIENT_CASES
from tests.generators import generate, seeds
from tests.reference import differences
from tests.support import STEP, assert_close, inexact_names, reference_loss, sample

MATMUL = "C[i,k] := A[i,j]*B[j,k]"


def signature(program):
    return list(program.inputs), list(program.outputs)


def test_the_text_for_a_matrix_product():
    assert str(tc.derive(MATMUL)).splitlines() == [
        "given real A, B, dC",
        "dA[i,j] := dC[i,k] * B[j,k]",
        "dB[j,k] := A[i,j] * dC[i,k]",
        "return dA, dB",
    ]


def test_wrt_chooses_the_results_but_not_the_inputs():
    assert signature(tc.derive(MATMUL, wrt="B")) == (["A", "B", "dC"], ["dB"])
    assert signature(tc.derive(MATMUL, wrt=["B", "A"])) == (["A", "B", "dC"], ["dB", "dA"])
    with pytest.raises(tc.InputError):
        tc.derive(MATMUL, wrt="missing")


def test_index_arrays_and_bounds_get_no_gradient():
    assert signature(tc.derive("y[i] := x[I[i]] (i in range($n))")) == (["x", "I", "n", "dy"], ["dx"])


def test_each_result_has_a_cotangent():
    program = tc.derive("y[i] := x[i]^2; s := x[i]; return s, y")
    assert signature(program) == (["x", "ds", "dy"], ["dx"])
    x, dy = sample(3), sample(3, seed=1)
    assert_close(program(x, 2.0, dy), 2 + 2 * x * dy)


def test_a_taken_name_gets_an_underscore():
    program = tc.derive("y[i] := x[i]*dx[i]*dy[i]", wrt="x")
    assert signature(program) == (["x", "dx", "dy", "dy_"], ["dx_"])
    assert_close(program([1.0], [2.0], [3.0], [5.0]), [30.0])


def test_cotangents_are_named_first():
    program = tc.derive("x[i] := x[i]^2")
    assert signature(program) == (["x", "dx"], ["dx_"])
    assert_close(program([3.0], [5.0]), [30.0])


@pytest.mark.parametrize("text", ["y[dx] := x[dx]^2", "y[i] := x[i]^2*(i + 1)/(i + 1)"])
def test_indices_keep_their_meaning(text):
    x, dy = sample(3), sample(3, seed=1)
    assert_close(tc.contract(str(tc.derive(text)), x, dy), 2 * x * dy)


def test_an_index_named_like_a_scalar_cotangent():
    x = sample(3)
    assert_close(tc.contract(str(tc.derive("s := ds*x[ds]^2")), x, 5.0), 10 * np.arange(3) * x)


def test_an_optional_target_is_read_as_new():
    assert signature(tc.derive("C[i,k] = A[i,j]*B[j,k]")) == (["A", "B", "dC"], ["dA", "dB"])


def test_only_the_complex_derivative_has_conjugates():
    A, B, dC = (sample(*shape, complex=True) for shape in [(2, 3), (3, 4), (2, 4)])
    assert "conj" not in str(tc.derive(MATMUL))
    assert "conj" in str(tc.derive(MATMUL, complex=True))
    assert_close(tc.derive(MATMUL, complex=True)(A, B, dC), (dC @ B.conj().T, A.conj().T @ dC))
    with pytest.raises(tc.InputError):
        tc.derive(MATMUL)(A, B, dC)


def test_a_real_input_takes_the_real_part():
    x, c, dy = sample(3), sample(3, complex=True), sample(3, seed=1, complex=True)
    gradient = tc.derive("y[i] := x[i]*c[i]", wrt="x", complex=True)(x, c, dy)
    assert_close(gradient.real, (dy * c.conj()).real)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("s := x[i]", {"x": (3,)}),
        ("y[i] := A[i,j]*b[k]", {"A": (2, 3), "b": (4,)}),
        ("(+) y[i] := A[i,j] + b[i]", {"A": (2, 3), "b": (2,)}),
        ("y[i] := x[i+1] - x[i]", {"x": (5,)}),
        ("y[i] := x[2*i+k]*w[k]", {"x": (8,), "w": (3,)}),
        ("y[i] := x[i] (i in range(2))", {"x": (5,)}),
        ("y[i+_] := x[i-1]*x[i+1]", {"x": (5,)}),
        ("y[i] := A[i,-1]", {"A": (2, 3)}),
        ("(mean) y[i] := A[i,...]", {"A": (2, 3, 4)}),
        ("y[...] := A[...,i]*w[i]", {"A": (2, 3, 4), "w": (4,)}),
        ("y[(i,j)] := A[i,j]", {"A": (2, 3)}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ranges_are_carried_into_the_gradient(text, shapes):
    """An index can vanish from a gradient's right side, or cover part of an axis, and still count."""
    inputs = {name: sample(*shape) for name, shape in shapes.items()}
    cotangent = differences.random_like(tc.contract(text, **inputs), np.random.default_rng(0))
    for name in inputs:
        gradient = tc.contract(str(tc.derive(text, wrt=name)), *inputs.values(), cotangent)
        assert_close(gradient, differences.gradient(reference_loss(text, cotangent), inputs, name), 1e-8)


def test_deriving_again_and_again():
    x, ones = sample(3), np.ones(3)
    program, arguments = "y[i] := x[i]*sin(x[i])", [x]
    for order in range(1, 5):
        program, arguments = tc.derive(program, wrt="x"), [*arguments, ones]
        expected = x * np.sin(x + order * np.pi / 2) + order * np.sin(x + (order - 1) * np.pi / 2)
        assert_close(tc.contract(str(program), *arguments), expected)


def test_a_derivative_is_linear_in_its_cotangent():
    A, B, dC, direction = sample(2, 3), sample(3, 4), sample(2, 4), sample(2, 3, seed=1)
    second = tc.derive(tc.derive(MATMUL, wrt="A"), wrt="dC")
    assert signature(second) == (["A", "B", "dC", "ddA"], ["ddC"])
    assert_close(second(A, B, dC, direction), direction @ B)


def test_a_product_over_an_ellipsis_needs_shapes():
    text, x = "(*) s := x[...]", np.array([[2.0, 0.0], [3.0, 4.0]])
    with pytest.raises(tc.TensorCalcError):
        tc.derive(text)
    assert_close(tc.contract_grad(text, x=x), {"x": [[0, 24], [0, 0]]})


def statement_nodes(statement):
    roots = [statement.body, statement.finaliser, *statement.subscripts]
    roots += [axis.length for axis in statement.axes]
    roots += [bound for clause in statement.clauses for bound in (clause.start, clause.stop)]
    return walk(*[root for root in roots if root is not None])


def assert_no_dead_statements(text):
    source = parse(text)
    needed = set(source.outputs)
    for statement in reversed(source.statements):
        assert statement.target in needed, f"nothing reads {statement.target} in\n{text}"
        if isinstance(statement, ZerosLike):
            needed = needed - {statement.target} | {statement.model}
            continue
        if statement.operator == ":=":
            needed.remove(statement.target)
        needed |= {node.tensor.name for node in statement_nodes(statement) if isinstance(node, Load | Size)}


def assert_no_factors_of_one(text):
    for statement in parse(text).statements:
        for node in [] if isinstance(statement, ZerosLike) else statement_nodes(statement):
            if isinstance(node, Call) and node.function in ("multiply", "divide", "power"):
                operands = node.arguments if node.function == "multiply" else node.arguments[1:]
                assert not any(isinstance(one, Constant) and one.value == 1 for one in operands), text


@pytest.mark.parametrize("case", TULLIO_GRADIENT_CASES)
def test_derived_text_is_tidy(case):
    text = str(tc.derive(case["source"]))
    assert_no_factors_of_one(text)
    assert_no_dead_statements(text)


@pytest.mark.parametrize("seed", seeds(20, family=10))
def test_generated_derivatives_have_no_dead_statements(seed):
    text, inputs = generate(seed, complex=False)
    assert_no_dead_statements(str(tc.derive(text, wrt=inexact_names(inputs)[0])))


@pytest.mark.parametrize(
    "source", [STEP, STEP + "; loss := sin(M[a,A,c,C])", "s := x[i]^2", "y[i] := x[i]^3"]
)
def test_second_derivatives_are_tidy(source):
    text = str(tc.derive(tc.derive(source)))
    assert_no_factors_of_one(text)
    assert_no_dead_statements(text)


def test_work_that_the_gradient_does_not_need_is_left_out():
    text = str(tc.derive("u[i] := tanh(b[i]); v[i] := cosh(b[i]); s := a[i]*v[i]", wrt="a"))
    assert "cosh" in text
    assert "tanh" not in text
    assert not re.search(r"^s\b", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s := (x[i] - z[i])^2", [200.0, -200.0]),
        ("s := abs(x[i] - z[i])", [1.0, -1.0]),
        ("s := x[i]^3 + z[i]", [120_000.0, 30_000.0]),
        ("s := (x[i] - 300)^2*z[i]", [-20_000.0, -80_000.0]),
        ("s := exp(x[i] - z[i])", np.exp([100.0, -100.0])),
        ("(max) s := x[i] + z[i]//100", [1.0, 0.0]),
    ],
)
def test_a_derived_program_does_not_wrap_small_integers(text, expected):
    x, z = np.array([200, 100], np.uint8), np.array([100, 200], np.uint8)
    np.testing.assert_allclose(tc.derive(text, wrt="x")(x=x, z=z, ds=1.0), expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_derived_maximum_finds_its_winner_and_keeps_its_type(dtype):
    gradient = tc.derive("(max) s := 0.1*x[i]")(x=np.array([1, 2], dtype), ds=np.ones((), dtype))
    assert gradient.dtype == dtype
    assert gradient.tolist() == np.array([0, 0.1], dtype).tolist()


def test_whole_numbers_stay_whole_in_a_complex_derivative():
    backward = tc.derive("J[i] := 2*I[i]; y[i] := x[J[i]]^2", wrt="x", complex=True)
    assert_close(backward(I=np.array([1]), x=np.array([1, 2, 3j]), dy=np.ones(1)), [0, 0, -6j])


def test_a_second_derivative_measures_only_what_exists():
    first = tc.derive("y[i] := T[...,i]*U[...,i]; s := y[i]*T[0,i,i]")
    inputs = {"T": sample(2, 3, 3), "U": sample(2, 3, 3, seed=1), "ds": 1.5}
    cotangents = (sample(2, 3, 3, seed=2), sample(2, 3, 3, seed=3))
    expected = tc.contract_grad(first, inputs, cotangent=cotangents)
    assert_close(tc.derive(first)(*inputs.values(), *cotangents), tuple(expected.values()))


def test_the_count_of_a_scattered_mean_stays_an_integer():
    source = "Z := zeros_like(z); (mean) Z[mod(i)] = x[i]; s := Z[j]^2"
    z, x = np.zeros(2, complex), np.arange(600) * (1 + 1j)
    means = np.array([x[::2].mean(), x[1::2].mean()])
    gradient = tc.derive(source, wrt="x", complex=True)(z, x, 1.0)
    np.testing.assert_allclose(gradient, np.tile(2 * means.conj() / 300, 300))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s := sum[i](c) (i in range(n))", [0, 0, 3]),
        ("a[i] := i (i in range(n)); s := c*size(a, 0)", [0, 0, 3]),
        ("k := 1\nfor t in range(n): k := 4\ns := sum[i](c) (i in range(k))", [1, 1, 4]),
        ("k := 1\nfor t in range(n): k := k + 2\ns := sum[i](c) (i in range(k))", [1, 1, 7]),
        ("s := 0.0\nfor t in range(3):\n    for u in range(n*t - t): s := s + c", [0, 0, 6]),
        ("s := 0.0*n\nfor t in range(4):\n    for u in range(t*(3 - t)): s := s + c", [4, 4, 4]),
    ],
)
def test_ranges_and_loops_that_may_be_empty_are_counted_as_they_run(text, expected):
    derived = tc.derive(text, wrt="c")
    assert [derived(c=2.0, n=n, ds=1.0) for n in (-2, 0, 3)] == expected


@pytest.mark.parametrize("x", [[3.0], [1.0, 2.0, 5.0]])
def test_a_position_may_count_down_from_a_size(x):
    text = "y[i] := x[size(x,0)-1-i]"
    assert tc.contract(text, x).tolist() == tc.derive(text)(x, x).tolist() == x[::-1]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("text", ["s := x[i]*(m[i]*1.0)^9", "s := x[i]*((m[i] + 0.0)^9 + 1)"])
def test_a_power_of_converted_integers_does_not_wrap(text, dtype):
    gradient = tc.derive(text, wrt="x")(x=np.ones(2), m=np.array([1000, -2000], dtype), ds=1.0)
    np.testing.assert_allclose(gradient, [1e27, -512e27], rtol=1e-14)


def test_a_loop_of_scalars_may_reduce_over_unknown_lengths():
    derived = tc.derive("for t in range(n): s := s*sum[i](X[t,i])", wrt="s")
    assert derived(n=2, s=1.0, X=np.array([[1.0, 2.0], [3.0, 4.0]]), ds=1.0) == 21
