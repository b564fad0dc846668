"""The yardsticks themselves: the loop interpreter, finite differences, and the generator."""

import numpy as np
import pytest

from tests.cases import (
    TULLIO_CASES,
    TULLIO_GRADIENT_CASES,
    decode,
    decode_all,
    gradient_tolerance,
    value_tolerance,
)
from tests.generators import LAYOUTS, generate, seeds, with_layout
from tests.reference import Refusal, differences, interpret
from tests.support import arrays, as_tuple, assert_close, reference_loss, sample


@pytest.mark.parametrize("case", TULLIO_CASES)
def test_interpreter_agrees_with_tullio(case):
    inputs, expected = decode_all(case["inputs"]), decode(case["result"])
    result = interpret(case["source"], **inputs)
    assert_close(result, expected, value_tolerance(case))
    assert result.dtype.kind == expected.dtype.kind
    assert_close(inputs, decode_all(case["inputs"]), 0)


# The ring takes the loops many seconds, and test_four_tensor_step.py makes this check on a smaller one.
@pytest.mark.parametrize("case", [case for case in TULLIO_GRADIENT_CASES if not case.id.startswith("ring")])
def test_differences_of_the_interpreter_agree_with_tullio(case):
    inputs, gradients = decode_all(case["inputs"]), decode_all(case["gradients"])
    direction = differences.random_like({name: inputs[name] for name in gradients}, np.random.default_rng(0))
    loss = reference_loss(case["source"], decode(case["cotangent"]))
    assert_close(
        differences.derivative_along(loss, inputs, direction),
        differences.pairing(gradients, direction),
        max(differences.TOLERANCE, gradient_tolerance(case)),
    )


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("s := x[i]*y[i]", {"x": [1.0], "y": [1.0, 2.0]}),
        ("y[i] := x[I[i]]", {"x": [1.0, 2.0], "I": [-1]}),
        ("y[i] := x[mod(i)]", {"x": [1.0, 2.0]}),
        ("y[i] := x[i-1] + x[i]", {"x": [1.0, 2.0]}),
        ("y[i] = x[i+k]*w[k]", {"y": [0.0] * 5, "x": [1.0] * 5, "w": [1.0] * 3}),
        ("y[i,j] := x[(i,j)] (j in range(2))", {"x": [1.0] * 5}),
    ],
)
def test_interpreter_refuses_what_has_no_value(text, inputs):
    with pytest.raises(Refusal):
        interpret(text, **arrays(**inputs))


def cubic(x):
    return float(np.sum(x**3))


def quartic(z):
    return float(np.sum(np.abs(z) ** 4))


def test_differences_find_closed_forms():
    x, z = sample(3), sample(3, complex=True)
    assert_close(differences.gradient(cubic, {"x": x}, "x"), 3 * x**2, 1e-9)
    assert_close(differences.gradient(quartic, {"z": z}, "z"), 4 * np.abs(z) ** 2 * z, 1e-9)
    assert_close(differences.hessian(cubic, {"x": x}, "x", "x"), np.diag(6 * x), 1e-8)
    A = sample(2, 3)
    assert_close(differences.jacobian(lambda x: A @ x, {"x": x}, "x"), A, 1e-9)


def test_differences_step_inside_a_nearby_kink():
    slope = differences.gradient(lambda x: float(np.abs(x).sum()), {"x": np.array([3e-6])}, "x")
    assert_close(slope, [1.0], 1e-9)


def test_a_wrong_real_gradient_is_caught():
    x = sample(5)
    differences.check_gradients(cubic, {"x": x}, {"x": 3 * x**2})
    for wrong in (3.001 * x**2, 3 * x[::-1] ** 2, 3 * x**2 * [1, 1, 0, 1, 1], np.full(5, np.nan)):
        with pytest.raises(AssertionError, match="finite differences find"):
            differences.check_gradients(cubic, {"x": x}, {"x": wrong})


def test_a_wrong_complex_convention_is_caught():
    z = sample(5, complex=True)
    right = 4 * np.abs(z) ** 2 * z
    differences.check_gradients(quartic, {"z": z}, {"z": right})
    for wrong in (right.conj(), right / 2, right.real):
        with pytest.raises(AssertionError, match="finite differences find"):
            differences.check_gradients(quartic, {"z": z}, {"z": wrong})


@pytest.mark.parametrize("is_complex", [False, True])
def test_a_wrong_second_derivative_is_caught(is_complex):
    z, v = sample(5, complex=is_complex), sample(5, seed=1, complex=is_complex)
    first_term, second_term = 4 * np.abs(z) ** 2 * v, 8 * (z.conj() * v).real * z
    differences.check_second_order(quartic, {"z": z}, {"z": v}, {"z": first_term + second_term})
    with pytest.raises(AssertionError, match="finite differences find"):
        differences.check_second_order(quartic, {"z": z}, {"z": v}, {"z": first_term})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (2, 3, 4)])
def test_layouts_keep_the_values(layout, shape):
    array = sample(*shape)
    result = with_layout(array, layout)
    assert_close(result, array, 0)
    if array.ndim == 3:
        assert (result.flags.c_contiguous and result.flags.aligned) == (layout == "contiguous")


def test_the_generator_depends_only_on_its_seed():
    for seed in range(10):
        (text, inputs), (again, laid_out) = generate(seed), generate(seed, layouts=True)
        assert text == again
        assert_close(laid_out, inputs, 0)


def test_generated_programs_have_moderate_values():
    for seed in seeds(30):
        text, inputs = generate(seed)
        for result in as_tuple(interpret(text, **inputs)):
            assert np.all(np.abs(result) < 1e4), text


def test_generated_programs_mix_the_features():
    corpus = "\n".join(generate(seed)[0] for seed in range(300))
    features = """
        (+) (*) (max) (min) (mean) (logsumexp) (argmax) (argmin) (&) (|) @tensor @tullio |> += -= *= ^=
        sum[ prod[ max[ min[ mean[ logsumexp[ argmax[ argmin[ any[ all[ where( mod( clamp( pad( value=
        ... i+_ [i,i] (i,j) $n size( zeros_like( range( return given im
    """
    assert [feature for feature in features.split() if feature not in corpus] == []
