"""JAX arrays: eagerly, compiled, and under JAX's own transformations."""

import gc
import os
import subprocess
import sys
import weakref
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import tensorcalc as tc
from tests.calculus.test_awkward_points import POINTS
from tests.generators import seeds
from tests.generators.cases import Case
from tests.reference import differences
from tests.support import STEP, arrays, as_tuple, assert_close, assert_mentions, sample

TOLERANCE = 1e-10
inf, nan = np.inf, np.nan

eager_and_compiled = pytest.mark.parametrize(
    "mode", [lambda function: function, jax.jit], ids=["eager", "jit"]
)


@pytest.fixture(autouse=True)
def _x64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.fixture
def without_x64(_x64):
    jax.config.update("jax_enable_x64", False)


def to_jax(tree):
    """Arrays become JAX's. Python numbers stay as they are."""
    return jax.tree.map(lambda leaf: jnp.array(leaf) if isinstance(leaf, np.ndarray) else leaf, tree)


def conjugated(tree):
    return jax.tree.map(lambda leaf: leaf.conj(), tree)


def function_of(text, inputs, names, call=tc.contract, **options):
    """A call as a function of a dict of the inputs in `names`, and that dict."""
    inputs = to_jax(inputs)
    return lambda varied: call(text, **inputs | varied, **options), {name: inputs[name] for name in names}


def array_names(case):
    return [name for name, value in case.inputs.items() if isinstance(value, np.ndarray)]


def raises_when_compiled(message):
    # JAX wraps the error, and in which type depends on whether the function has run before.
    return pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message)


# Generated programs


@pytest.mark.parametrize("seed", seeds(8, family=40))
def test_values(seed):
    case = Case(seed)
    function, inputs = function_of(case.text, case.inputs, array_names(case))
    for result in (function(inputs), jax.jit(function)(inputs)):
        assert_close(result, case.result, TOLERANCE)
        for array, expected in zip(as_tuple(result), as_tuple(case.result), strict=True):
            assert isinstance(array, jax.Array)
            assert array.dtype == expected.dtype


@pytest.mark.parametrize("seed", seeds(3, family=41))
def test_both_modes(seed):
    case = Case(seed)
    function, inputs = function_of(case.text, case.inputs, case.names)
    gradients = conjugated(case.gradients())
    _, tangent = tc.jvp(case.text, **case.inputs, tangents=case.direction)

    def derivatives(inputs, cotangent, direction):
        return jax.vjp(function, inputs)[1](cotangent)[0], jax.jvp(function, [inputs], [direction])[1]

    arguments = inputs, to_jax(conjugated(case.cotangent)), to_jax(case.direction)
    assert_close(derivatives(*arguments), (gradients, tangent), TOLERANCE)
    assert_close(jax.jit(derivatives)(*arguments), (gradients, tangent), TOLERANCE)


@pytest.mark.parametrize("seed", seeds(2, family=42))
def test_second_order(seed):
    case = Case(seed, lengths=(1, 3), statements=(1, 2))
    function, inputs = function_of(case.text, case.inputs, case.names)

    def pairing(left, right):
        return sum(jnp.vdot(*pair).real for pair in zip(*map(jax.tree.leaves, (left, right)), strict=True))

    def loss(inputs):
        return pairing(case.cotangent, function(inputs))

    @jax.jit
    def products(inputs, direction):
        return (
            jax.jvp(jax.grad(loss), [inputs], [direction])[1],
            jax.grad(lambda inputs: jax.jvp(loss, [inputs], [direction])[1])(inputs),
            jax.grad(lambda inputs: pairing(conjugated(direction), jax.grad(loss)(inputs)))(inputs),
        )

    def slope(**moved):
        return differences.pairing(case.direction, case.gradients(**moved))

    first, *others = products(inputs, to_jax(case.direction))
    differences.check_gradients(slope, case.inputs, conjugated(first), seed)
    assert_close(tuple(others), (first, first), TOLERANCE)


@pytest.mark.parametrize("seed", seeds(3, family=43))
def test_vmap(seed):
    case = Case(seed)
    names = array_names(case)[seed % 2 :: 2] or array_names(case)
    options = {"cotangent": case.cotangent, "wrt": case.names}
    function, _ = function_of(case.text, case.inputs, names, tc.value_and_grad, **options)
    first = {name: case.inputs[name] for name in names}
    examples = [first, {name: np.flip(array) for name, array in first.items()}]
    expected = [tc.value_and_grad(case.text, **case.inputs | each, **options) for each in examples]
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves, axis=-1), *examples)
    for mapped in (jax.vmap(function, -1), jax.jit(jax.vmap(function, -1))):
        assert_close(mapped(batch), jax.tree.map(lambda *leaves: np.stack(leaves), *expected), TOLERANCE)


@pytest.mark.parametrize("seed", seeds(3, family=44))
def test_generated_programs_without_x64(seed, without_x64):
    case = Case(seed)
    options = {"cotangent": case.cotangent, "wrt": case.names}
    function, inputs = function_of(case.text, case.inputs, array_names(case), tc.value_and_grad, **options)
    for answer in (function(inputs), jax.jit(function)(inputs)):
        assert_close(answer, (case.result, case.gradients()), 1e-4)


# Transformations


@eager_and_compiled
def test_every_public_call(mode):
    text, inputs = "s := sin(sum[j](A[i,j]*x[j]))", {"A": sample(3, 4), "x": sample(4)}

    def calls(inputs):
        value, pullback = tc.vjp(text, **inputs)
        return (
            *[
                call(text, **inputs)
                for call in (tc.contract_grad, tc.value_and_grad, tc.jacobian, tc.hessian)
            ],
            (value, pullback(2.0)),
            tc.jvp(text, **inputs, tangents={"x": sample(4, seed=1)}),
            tc.compile(text)(**inputs),
        )

    answers = mode(calls)(to_jax(inputs))
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(answers))
    assert_close(answers, calls(inputs))


@pytest.mark.parametrize(
    ("text", "shape", "complex"),
    [(STEP, (2, 2, 2, 2), False), ("y[i] := T[mod(i+1),j]*conj(T[i,j])^2", (3, 2), True)],
)
def test_check_grads(text, shape, complex):
    T = jnp.array(sample(*shape, complex=complex))
    check_grads(lambda T: tc.contract(text, T=jnp.asarray(T)), [T], order=2)
    check_grads(lambda T: tc.contract_grad(text, T=jnp.asarray(T))["T"], [T], order=1)


def test_each_side_keeps_its_convention_for_complex_gradients():
    text, z = "s := abs2(z[i])", jnp.array([1 + 2j])
    assert_close(tc.contract_grad(text, z=z)["z"], [2 + 4j])
    assert_close(jax.grad(partial(tc.contract, text))(z), [2 - 4j])
    assert_close(jax.grad(partial(tc.contract, "s := z[i]^2"), holomorphic=True)(z), [2 + 4j])


def test_scan_and_checkpoint():
    def loss(step, W, h):
        return jax.lax.scan(lambda h, place: (step(W, h, place), None), h, jnp.array([[0, 2], [1, 1]]))[
            0
        ].sum()

    def ours(W, h, I):
        return tc.contract("y[i] := tanh(sum[j](W[i,j]*h[I[j]]))", W=W, h=h, I=I)

    def theirs(W, h, I):
        return jnp.tanh(W @ h[I])

    def derivatives(step):
        function = partial(loss, step)
        return jax.jit(
            lambda W, h: (jax.vmap(jax.grad(function), (None, 0))(W, h), jax.hessian(function)(W, h[0]))
        )

    W, h = to_jax((sample(3, 2), sample(2, 3)))
    expected = derivatives(theirs)(W, h)
    assert_close(derivatives(ours)(W, h), expected)
    assert_close(derivatives(jax.checkpoint(ours))(W, h), expected)


def test_the_gradient_of_nested_maps_with_batched_positions():
    x, I = jnp.array(sample(2, 4)), jnp.array([[0, 3], [1, 1], [2, 0]])

    def gradient(function):
        mapped = jax.vmap(jax.vmap(function, (None, 0)), (0, None))
        return jax.grad(lambda x: jnp.sin(mapped(x, I)).sum())(x)

    assert_close(gradient(partial(tc.contract, "s := x[I[i]]^2")), gradient(lambda x, I: (x[I] ** 2).sum()))


def test_a_linear_program_can_be_transposed():
    A, x, y = to_jax((sample(3, 2, complex=True), sample(2, complex=True), sample(3, complex=True)))
    product = partial(tc.contract, "y[i] := A[i,j]*x[j]")
    assert_close(jax.linear_transpose(partial(product, A), x)(y), (A.T @ y,))
    assert_close(
        jax.linear_transpose(lambda x: jax.jvp(lambda A: product(A, x), [A], [2 * A])[1], x)(y),
        (2 * A.T @ y,),
    )
    with pytest.raises(tc.InputError, match="not linear in x"):
        jax.linear_transpose(partial(tc.contract, "y[i] := x[i]^2"), x)(x)


@eager_and_compiled
def test_integer_results_beside_a_gradient(mode):
    function = partial(tc.contract, "(max) s := x[i]; (argmax) k := x[i]; return s, k")
    assert_close(mode(jax.grad(function, has_aux=True))(jnp.array([1.0, 3.0])), ([0, 1], 1))


def test_the_backward_pass_repeats_no_forward_product():
    function = partial(tc.contract, "s := sin(sum[j](A[i,j]*B[j,k]))")
    lowered = jax.jit(jax.value_and_grad(function, (0, 1))).lower(*to_jax((sample(9, 10), sample(10, 11))))
    assert lowered.as_text().count("dot_general") == 3


def test_large_loops_are_not_unrolled():
    function = jax.jit(partial(tc.contract, "(min) d[i] := sum[k](abs(X[i,k] - X[j,k]))"))
    shapes = [jax.ShapeDtypeStruct((n, 8), float) for n in (1000, 10_000)]
    small, large = (jax.export.export(function)(shape).mlir_module() for shape in shapes)
    assert small.count("\n") == large.count("\n")


def test_no_tracer_is_kept():
    seen = []

    def loss(x, I):
        seen.extend(map(weakref.ref, (x, I)))
        return tc.contract("(max) leak := x[I[i]]*c", x=x, I=I, c=2.0)

    with jax.checking_leaks():
        jax.jit(jax.vmap(jax.grad(loss)))(jnp.ones((2, 3)), jnp.zeros((2, 2), int))
    gc.collect()
    assert [reference() for reference in seen] == [None, None]


# Awkward points


@pytest.mark.parametrize(("text", "inputs", "expected"), POINTS, ids=[text for text, _, _ in POINTS])
def test_awkward_points(text, inputs, expected):
    function, varied = function_of(text, arrays(**inputs), expected)
    direction = differences.random_like(varied, np.random.default_rng(0))

    def loss(varied):
        return function(varied).sum().real

    @jax.jit
    def derivatives(varied, direction):
        return jax.grad(loss)(varied), jax.jvp(loss, [varied], [direction])[1]

    gradients, tangent = derivatives(varied, direction)
    assert_close(conjugated(gradients), expected)
    assert_close(tangent, differences.pairing(expected, direction))


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("(*) s := x[i]", [5.0, 0.0, 7.0], [[0, 7, 0], [7, 0, 5], [0, 5, 0]]),
        ("s := where(x[i] > 0, x[i]*log(x[i]), 0)", [0.0, 2.0], [[0, 0], [0, 0.5]]),
        ("s := where(x[i] > 0, log(x[i]), 0)^2", [1.0, -1.0], [[2, 0], [0, 0]]),
        ("s := x[i]^2 |> (sqrt(_) - 5)^2", [3.0, 4.0], [[0.72, 0.96], [0.96, 1.28]]),
        ("(+) s := x[i]^(i + 1)", [0.0, 0.0], [[0, 0], [0, 2]]),
        ("(logsumexp) s := x[i]", [-inf, 0.0, 0.0], [[0, 0, 0], [0, 0.25, -0.25], [0, -0.25, 0.25]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_awkward_points_at_second_order(text, x, expected):
    def hessians(x):
        modes = (jax.jacfwd, jax.jacrev)
        return tuple(outer(inner(partial(tc.contract, text)))(x) for outer in modes for inner in modes)

    assert_close(jax.jit(hessians)(jnp.array(x)), (expected,) * 4)


@pytest.mark.parametrize(
    ("term", "dtype"),
    [
        ("a[i,j]*b[j] + c[j]", "float32"),
        ("a[i,0]*a[i,1] + c[j] + z[i,j]/3", "float64"),
        ("exp(a[i,j]*b[j] - c[j])/b[0]", "float32"),
    ],
)
def test_a_maximum_has_one_winner_however_it_is_compiled(term, dtype):
    text = f"given a, b, c, z\n(max) m[i] := {term} + z[i,j]"
    a, b, c = (jnp.array(sample(*shape), dtype) for shape in ((200, 37), (37,), (1, 37)))
    function, z, ones = partial(tc.contract, text, a, b, c[0]), jnp.zeros_like(a), jnp.ones(200, dtype)
    whole = jax.jit(lambda *inputs: tc.contract_grad(text, *inputs, wrt="z")["z"])(a, b, c[0], z)
    # The passes may also run apart: one on our kernels, and the other compiled by XLA.
    (compiled_backward,) = jax.jit(jax.vjp(function, z)[1])(ones)
    (compiled_forward,) = jax.jit(partial(jax.vjp, function))(z)[1](ones)
    for gradient in (whole, compiled_backward, compiled_forward):
        assert np.isfinite(gradient).all()
        assert (np.count_nonzero(gradient, axis=1) == 1).all()


def test_a_maximum_has_one_winner_among_terms_that_the_caller_computes():
    def loss(z, b):
        return tc.contract("(max) m[i] := x[i,j]", x=b * (b + 1) + z).sum()

    gradient = jax.jit(jax.grad(loss))(jnp.float32(sample(1000, 256)), jnp.float32(sample(256)))
    assert_close(gradient.sum(axis=1), np.ones(1000))


def test_a_maximum_of_complex_terms_has_one_winner():
    function = partial(tc.contract, "(max) m[i] := z[i,j] + abs2(a[i,j]*b[j] + c[i])")
    others = [jnp.complex64(sample(*shape, complex=True)) for shape in ((1000, 256), (256,), (1000,))]
    gradient = jax.jit(jax.grad(lambda *inputs: function(*inputs).sum()))(
        jnp.float32(sample(1000, 256)), *others
    )
    assert_close(gradient.sum(axis=1), np.ones(1000))


def test_a_maximum_in_bfloat16_has_a_winner():
    a = jnp.bfloat16(sample(20, 7))
    value, pullback = tc.vjp("t[i,j] := a[i,j]*a[i,j] + z[i,j]; (max) m[i] := t[i,j]", a=a, z=a)
    gradient = pullback(np.ones(20))["z"]
    assert value.dtype == gradient.dtype == jnp.bfloat16
    assert_close(np.float32(gradient).sum(axis=1), np.ones(20))


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("(max) s := x[i]", {"x": [1.0, nan, 3.0] * 40}),
        ("(argmin) s := x[i]", {"x": [1.0, nan, 0.0, nan]}),
        ("(max) m[I[e] in range(3)] := h[e]", {"I": [0, 0, 1, 1], "h": [nan, 1.0, -2.0, -7.0]}),
        ("(&) m[I[e] in range(3)] := h[e]", {"I": [0, 0, 1], "h": [True, False, True]}),
        ("(|) m[I[e] in range(3)] := h[e]", {"I": [0, 0, 1], "h": [True, False, False]}),
        ("y[i] := a[i] // b[i]; z[i] := a[i] % b[i]; return y, z", {"a": [5, -5, 0, -7], "b": [0, 0, 0, 2]}),
        ("y[i] := a[i] // b[i]", {"a": [5.0, -5.0, 0.0, -7.0], "b": [0.0, 0.0, 0.0, 2.0]}),
        ("y[i] := a[i]^b[i]", {"a": [0, -1, 2, 0, 3], "b": [0, 65, 64, 64, 70]}),
        ("y[j] := a[i]*b[i]*c[j]", {"a": np.int8([100, 100]), "b": np.int8([2, 2]), "c": [1.0]}),
        ("y[j] := H[i,j]", {"H": np.ones((4096, 2), np.float16)}),
        ("C[i,k] := A[i,j]*B[j,k]", {"A": np.ones((2, 0)), "B": np.ones((0, 2))}),
        ("y[i] := x[pad(i)] (i in range(2))", {"x": np.ones(0)}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compiled_values_are_numpy_s(text, inputs):
    inputs = arrays(**inputs)
    assert_close(jax.jit(partial(tc.contract, text))(to_jax(inputs)), tc.contract(text, inputs), 0)


#: Programs that must not lose a NaN, and NumPy's way to the same result.
EXTREMES = {
    "(max) m := x[i,j]": np.max,
    "(min) m := x[i,j]": np.min,
    "(max) m[i] := x[i,j]": lambda x: x.max(1),
    "(min) m[j] := 2*x[i,j] + 1": lambda x: (2 * x + 1).min(0),
    "(min) m[i,k] := x[i,j] + x[k,j]": lambda x: (x[:, None] + x).min(2),
    "(argmax) m[i] := x[i,j]": lambda x: x.argmax(1),
    "(argmin) m[j] := x[i,j]": lambda x: x.argmin(0),
    "(logsumexp) m[i] := x[i,j]": lambda x: np.log(np.exp(x).sum(1)),
    "(max) m[i+k] := x[i,j] (k in range(1))": lambda x: x.max(1),
    "k[i] := i % 2 (i in range(size(x, 0))); (min) m[k[i] in range(2)] := x[i,j]": lambda x: [
        x[::2].min(),
        x[1::2].min(),
    ],
    "m := max(x[i,j], 0.5)": lambda x: np.maximum(x, 0.5).sum(),
    "m[i] := min(0.5, x[i,j])": lambda x: np.minimum(x, 0.5).sum(1),
    "m[i] := relu(x[i,j])": lambda x: np.maximum(x, 0).sum(1),
    "m[i,j] := relu(x[i,j])": lambda x: np.maximum(x, 0),
}


@pytest.mark.parametrize("text", EXTREMES)
@pytest.mark.parametrize(("shape", "dtype"), [((2, 5000), np.float32), ((70, 131), np.float64)])
def test_large_extremes_keep_nan_and_infinity(text, shape, dtype):
    function = partial(tc.contract, text)
    compiled = jax.jit(function)
    for value in (nan, inf, -inf):
        for place in (0, 17, 4099, -1):
            x = sample(*shape).astype(dtype)
            x.flat[place] = value
            for run in (function, compiled):
                assert_close(run(jnp.array(x)), EXTREMES[text](x), 1e-5)


@pytest.mark.parametrize("text", ["(max) m[i] := x[i,j]", "(min) m[i] := 2*x[i,j]", "m[i] := relu(x[i,j])"])
def test_a_compiled_gradient_sees_a_nan_as_the_kernels_do(text):
    x = np.float32(sample(2, 5000))
    x[0, 0] = nan
    gradient = jax.jit(jax.grad(lambda x: (tc.contract(text, x=x) ** 2).sum()))(x)
    assert np.isnan(gradient[0]).any()
    assert_close(gradient, tc.contract_grad(text, x=x, cotangent=2 * tc.contract(text, x=x))["x"], 1e-5)


def test_a_nan_survives_the_caller_s_sum():
    x = jnp.ones(5000, jnp.float32).at[0].set(nan)
    assert np.isnan(jax.jit(lambda x: tc.contract("y[i] := relu(x[i])", x=x).sum())(x))


@pytest.mark.parametrize("text", ["(min) m[i,k] := x[i,j] + x[j,k]", "m[i,k] := relu(x[i,j] - x[j,k])"])
def test_the_terms_of_a_compiled_reduction_are_not_stored(text):
    compiled = jax.jit(partial(tc.contract, text)).lower(jnp.ones((200, 200), jnp.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 200**3


# Our kernels inside compiled code, and exported code

KERNEL_SUM = "y[i] := exp(-sum[d]((x[i,d] - x[j,d])^2))*w[I[j]]"


@pytest.mark.parametrize("has_x64", [True, False])
def test_compiled_code_calls_our_kernels_for_heavy_loops(has_x64):
    def theirs(x, w):
        y = jnp.exp(-((x[:, None] - x) ** 2).sum(2)) @ w[I]
        return jnp.sin(y).sum(), y.argmax()

    def ours(x, w, I):
        y, best = tc.contract(f"{KERNEL_SUM}; (argmax) k := y[i]; return y, k", x=x, w=w, I=I)
        return jnp.sin(y).sum(), best

    jax.config.update("jax_enable_x64", has_x64)
    x, w, I = jnp.array(3 * sample(600, 3)), jnp.array(sample(7)), jnp.arange(600) % 7
    compiled = jax.jit(jax.value_and_grad(ours, (0, 1), has_aux=True))
    assert compiled.lower(x, w, I).as_text().count("buffer_python") == 2
    expected = jax.value_and_grad(theirs, (0, 1), has_aux=True)(x, w)
    assert_close(compiled(x, w, I), expected, 1e-10 if has_x64 else 2e-3)
    with raises_when_compiled("position 7"):
        jax.block_until_ready(compiled(x, w, I + 1))


@pytest.mark.parametrize("text", ["y[i,k] := x[i,j]*x[j,k]", "y[i,j] := 2*x[i,j] + 1"])
def test_products_and_entrywise_work_stay_in_xla(text):
    assert "callback" not in jax.jit(tc.compile(text)).lower(jnp.ones((600, 600))).as_text()


@pytest.mark.parametrize("seed", seeds(6, family=45))
def test_generated_programs_on_our_kernels_under_jit(seed, monkeypatch):
    monkeypatch.setattr("tensorcalc.frameworks.jax.kernels._LEAST_POINTS", 0)
    case = Case(seed)
    function, inputs = function_of(case.text, case.inputs, array_names(case))
    assert_close(jax.jit(function)(inputs), case.result, TOLERANCE)


def test_export_with_gathers_and_decompositions():
    text = f"{KERNEL_SUM}; C[d,e] := y[i]^2*x[i,d]*x[i,e]; v[k], U[d,k] := eigh(C[d,e]); s := v[k]^0.5"
    x, w, I = jnp.array(sample(600, 3)), jnp.array(sample(7)), jnp.arange(600) % 7
    stored = jax.export.export(jax.jit(tc.compile(text)))(x, w, I).serialize(vjp_order=1)
    loaded = jax.export.deserialize(stored).call
    value, gradients = tc.value_and_grad(text, *map(np.asarray, (x, w, I)), wrt="w")
    assert_close(jax.value_and_grad(loaded, 1)(x, w, I), (value, gradients["w"]), 1e-9)
    assert np.isnan(loaded(x, w, I + 1))


def test_exporting_warns_if_a_bad_position_cannot_show_in_the_result():
    with pytest.warns(tc.TensorCalcWarning, match="cannot raise errors"):
        jax.export.export(jax.jit(tc.compile("y[n] := x[I[n]]")))(jnp.arange(3), jnp.arange(2))


# Bad values


@pytest.mark.parametrize(
    ("text", "x", "position"),
    [
        ("y[i] := x[I[i]]", [1.0, 2.0], 2),
        ("y[i] := x[I[i]]", [1, 2], -1),
        ("(|) y := x[I[i]] > 0", [1.0, 2.0], 2),
        ("y[I[i] in range(2)] := x[i]", [1.0, 2.0], 2),
    ],
)
def test_a_bad_position_raises(text, x, position):
    function, message = partial(tc.contract, text, x=jnp.array(x)), f"I leads to position {position}"
    good, bad, compiled = jnp.array([1, 0]), jnp.array([0, position]), jax.jit(function)
    with pytest.raises(tc.InputError, match=message):
        function(I=bad)
    with pytest.raises(tc.InputError, match=message):
        jax.vmap(function)(I=jnp.stack([good, bad]))
    for _ in range(2):
        with raises_when_compiled(message):
            compiled(I=bad).block_until_ready()
        assert_close(compiled(I=good), function(I=good))


def test_a_bad_position_raises_in_a_gradient_that_only_masks_by_it():
    def loss(b, x, I):
        return tc.contract("t[i] := x[I[i]] + b[i]; s := relu(t[i])", b=b, x=x, I=I)

    with raises_when_compiled("I leads to position 2"):
        jax.jit(jax.grad(loss))(jnp.ones(2), jnp.ones(2), jnp.array([0, 2])).block_until_ready()


def test_a_negative_integer_exponent_raises():
    function, x = partial(tc.contract, "y[i] := x[i]^x[i]"), jnp.array([2, -1])
    with pytest.raises(tc.InputError, match="negative integer power"):
        function(x)
    with raises_when_compiled("negative integer power"):
        jax.jit(function)(x).block_until_ready()


def test_a_range_needs_a_scalar_that_is_not_traced():
    def head(x, n):
        return tc.contract("y[i] := x[i] (i in range(n))", x=x, n=n)

    x = jnp.arange(4.0)
    assert_close((head(x, jnp.array(2)), jax.jit(head, static_argnames="n")(x, 2)), ([0, 1], [0, 1]))
    for traced in (lambda: jax.jit(head)(x, 2), lambda: jax.vmap(partial(head, x))(jnp.array([1, 2]))):
        with pytest.raises(tc.InputError) as caught:
            traced()
        assert_mentions(caught.value, "n", "static_argnames")


def test_other_dtypes_are_refused_by_name():
    for x in (jnp.zeros((), jnp.float8_e4m3fn), jax.random.key(0)):
        with pytest.raises(tc.InputError, match="x has the dtype"):
            tc.contract("s := x", x=x)


# Types and places


@eager_and_compiled
def test_weak_scalars_are_weak(mode):
    scale, x = mode(partial(tc.contract, "y[i] := c*x[i]")), jnp.ones(2, jnp.float32)
    for c in (2.0, 2, jnp.asarray(2.0), jnp.asarray(2)):
        assert scale(c, x).dtype == np.float32
    assert scale(jnp.float64(2), x).dtype == scale(np.float64(2), x).dtype == np.float64
    assert_close(mode(jax.grad(lambda c: scale(c, x).sum()))(3.0), 2.0)


@eager_and_compiled
def test_without_x64(mode, without_x64):
    def run(text, **inputs):
        return mode(partial(tc.contract, text, **inputs))

    counts = jnp.array([1, 2, 4])
    results = run("a := n[i]; b := n[i]/3*w[i]; c := n[i]*im; return a, b, c", w=np.ones(3))(n=counts)
    assert [result.dtype for result in results] == [np.int32, np.float32, np.complex64]
    assert_close(results, (7, 7 / 3, 7j), 1e-6)
    assert_close(run("(max) m[I[e] in range(2)] := e")(I=jnp.array([0, 0])), [1, -(2**31)])
    assert_close(run("s := x[i]*x[i]")(x=jnp.full(2**20, 0.1)), 2**20 / 100, 1e-6)
    with pytest.raises(tc.InputError, match="I holds 4294967296"):
        run("y[i] := x[I[i]]", I=np.array([2**32]))(x=counts)
    # In NumPy's promotion, these terms are float64.
    largest = mode(jax.grad(run("given x, n; (max) s := x[i]*n[i]/3", n=counts)))
    assert_close(largest(jnp.array([0.1, 0.7, 0.2])), [0, 2 / 3, 0], 1e-6)


def test_integers_that_outgrow_32_bits_are_refused(without_x64):
    with raises_when_compiled("holds 3000000000"):
        jax.jit(partial(tc.contract, "s := n[i]"))(jnp.uint32([3e9])).block_until_ready()
    with pytest.raises(tc.InputError, match="jax_enable_x64"):
        tc.contract("s := n[i]", n=jnp.full(4, 2**30))


@eager_and_compiled
def test_bfloat16_is_computed_in_float32(mode):
    x, total = jnp.full(4096, 2.0**20, jnp.bfloat16), mode(partial(tc.contract, "s := x[i]*y[i]"))
    value, gradient = jax.value_and_grad(total)(x, x)
    assert (value.dtype, gradient.dtype) == (jnp.bfloat16, jnp.bfloat16)
    assert (float(value), float(gradient[0])) == (2.0**52, 2.0**20)
    assert total(x, jnp.ones(4096, jnp.float16)).dtype == np.float32


@eager_and_compiled
def test_an_update_returns_a_new_array(mode):
    y, add = jnp.zeros(3), mode(partial(tc.contract, "y[I[i]] += x[i]", x=[1.0, 2.0], I=[2, 2]))
    assert_close((add(y=y), y), ([0, 0, 3], [0, 0, 0]))
    with pytest.raises(tc.InputError, match="y is a NumPy array"):
        tc.contract("y[i] += x[i]", y=np.zeros(3), x=y)


def test_strict_promotion_does_not_reach_inside():
    inputs = {"A": sample(2, 3), "n": np.arange(3)}
    function = partial(tc.contract_grad, "(max) y[i] := A[i,j]*n[j]/2")
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert_close(jax.jit(function)(to_jax(inputs)), function(inputs))


ON_TWO_DEVICES = """
import contextlib, jax, numpy as np, pytest, tensorcalc as tc
from functools import partial
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

first, second = jax.devices()
product, A, x = partial(tc.contract, "y[i] := A[i,j]*x[j]"), np.arange(8.0).reshape(4, 2), np.ones(2)
assert not product(jax.device_put(A), x).committed
assert product(jax.device_put(A, second), jax.device_put(x)).devices() == {second}
with pytest.raises(tc.InputError, match="different devices"):
    product(jax.device_put(A, second), jax.device_put(x, first))

mesh = Mesh(np.array([first, second]), ["rows"])
spread = jax.device_put(A, NamedSharding(mesh, P("rows")))
assert product(spread, x).devices() == {first, second}
assert product(spread, x).tolist() == [1, 5, 9, 13]
with pytest.raises(tc.InputError, match="position 4"):
    tc.contract("y[n] := A[I[n],j]", A=spread, I=[4])

with pytest.raises(Exception, match="position 4"):
    jax.jit(partial(tc.contract, "y[n] := A[I[n],j]"))(spread, np.array([4])).block_until_ready()

by_rows = jax.shard_map(product, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
assert jax.jit(jax.grad(lambda x: by_rows(spread, x).sum()))(x).tolist() == [12, 16]

explicit = jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Explicit,))
by_type = jax.device_put(A, NamedSharding(explicit, P("rows")))
picked = partial(tc.contract, "y[n] := sum[j](A[I[n],j])^2", I=np.array([3, 0, 0]))
for context in (contextlib.nullcontext, partial(jax.set_mesh, explicit)):
    with context():
        for function in (product, jax.jit(product)):
            assert function(by_type, x).tolist() == [1, 5, 9, 13]
            assert function(by_type, x).sharding.spec == P("rows")
        assert picked(A=by_type).tolist() == [169, 1, 1]
with jax.set_mesh(explicit):
    for mode in (lambda function: function, jax.jit):
        dA, dx = mode(jax.grad(lambda A, x: product(A, x).sum() + picked(A=A).sum(), (0, 1)))(by_type, x)
        assert (np.array(dA)[:, 0].tolist(), dx.tolist()) == ([5, 1, 1, 27], [12, 16])
        assert dA.sharding.spec[0] == "rows"
    assert jax.vmap(partial(tc.contract, "s := r[j]^2"))(by_type).tolist() == [1, 13, 41, 85]
    values = tc.contract("U[i,k], S[k], V[k,j] := svd(A[i,j]); return S", by_type)
    assert np.allclose(values, np.linalg.svdvals(A), 1e-4)

largest = partial(tc.contract, "(max) m[j] := A[i,j]")
scattered = partial(tc.contract, "(max) m[I[i] in range(1)] := A[i,0]", I=np.zeros(10_000, int))
by_rows = jax.shard_map(largest, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
for row in (0, -1):
    A = np.ones((10_000, 2))
    A[row, 0] = np.nan
    spread = jax.device_put(A, NamedSharding(mesh, P("rows")))
    np.testing.assert_array_equal(largest(spread), [np.nan, 1])
    assert tc.contract("(argmin) k := A[i,0]", A=spread) == row % len(A)
    assert np.isnan(tc.contract("(logsumexp) s := A[i,0]", A=spread))
    np.testing.assert_array_equal(scattered(A=spread), [np.nan])
    np.testing.assert_array_equal(jax.jit(by_rows)(spread).reshape(2, 2)[row], [np.nan, 1])
"""


def test_on_two_devices():
    """In a process of its own, since JAX counts its devices once."""
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    finished = subprocess.run(
        [sys.executable, "-c", ON_TWO_DEVICES],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr


def test_a_maximum_of_terms_made_complex_by_a_constant_has_one_winner():
    a, b, u = (np.float32(sample(*shape)) for shape in [(1000, 256), (256,), (1000,)])
    text = "(max) m[i] := abs2(a[i,j]*(b[j] + im*u[i]) + a[i,j]) + z[i,j]"
    wins = jax.jit(jax.grad(lambda z: tc.contract(text, a=a, b=b, u=u, z=z).sum()))(np.zeros_like(a))
    assert np.asarray(wins).sum(1).tolist() == [1] * 1000


@pytest.mark.parametrize("crowd", [100, 10**6])
def test_a_single_precision_scatter_without_double_precision(crowd):
    w = np.full(10**6, 0.1, np.float32)
    with jax.enable_x64(False):
        scatter = jax.jit(lambda I, w: tc.contract("h[I[n] in range(10000)] := w[n]", I=I, w=w))
        assert float(scatter(np.arange(10**6) // crowd, w)[0]) == pytest.approx(crowd / 10, rel=2e-6)


def test_a_bound_array_of_bfloat16():
    bound = tc.compile("s := A[i]*x[i]").bind(A=jnp.bfloat16([1, 2]))
    result = jax.jit(bound)(jnp.bfloat16([3, 4]))
    assert (result, result.dtype) == (11, jnp.bfloat16)
