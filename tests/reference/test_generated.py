"""Generated programs that mix the features. TENSORCALC_TEST_SEEDS scales how many are tried."""

import functools

import numpy as np
import pytest

import tensorcalc as tc
from tests import generators
from tests.generators.cases import Case
from tests.reference import differences, interpret
from tests.support import (
    arrays,
    as_tuple,
    assert_close,
    from_strict,
    reference_loss,
    to_strict,
)

TOLERANCE = 1e-10


def seeds(count, family=0):
    plain = generators.seeds(count, family)
    return [*plain, *[generators.WITH_ROWS + seed for seed in plain[::2]]]


@pytest.mark.parametrize("seed", seeds(150))
def test_values(seed):
    case = Case(seed, layouts=True)
    result = tc.contract(case.text, **case.inputs)
    assert_close(result, case.result, TOLERANCE)
    assert [array.dtype for array in as_tuple(result)] == [array.dtype for array in as_tuple(case.result)]


@pytest.mark.parametrize("seed", seeds(50, family=1))
def test_values_on_array_api_strict(seed):
    case = Case(seed)
    assert_close(from_strict(tc.contract(case.text, **to_strict(case.inputs))), case.result, TOLERANCE)


@pytest.mark.parametrize("seed", seeds(80, family=2))
def test_gradients(seed):
    case = Case(seed, layouts=True)
    before = arrays(**case.inputs)
    value, gradients = tc.value_and_grad(case.text, **case.inputs, cotangent=case.cotangent, wrt=case.names)
    assert_close(value, case.result, TOLERANCE)
    assert_close(case.inputs, before, 0)
    differences.check_gradients(reference_loss(case.text, case.cotangent), case.inputs, gradients, seed)
    assert [gradients[name].dtype for name in case.names] == [case.inputs[name].dtype for name in case.names]


@pytest.mark.parametrize("seed", seeds(40, family=3))
def test_forward_mode_is_the_transpose_of_reverse_mode(seed):
    case = Case(seed)
    value, tangent = tc.jvp(case.text, **case.inputs, tangents=case.direction)
    again, pullback = tc.vjp(case.text, **case.inputs, wrt=case.names)
    assert_close(value, case.result, TOLERANCE)
    assert_close(again, case.result, TOLERANCE)
    assert_close(
        differences.pairing(case.cotangent, tangent),
        differences.pairing(pullback(case.cotangent), case.direction),
        TOLERANCE,
    )


@pytest.mark.parametrize("seed", seeds(40, family=4))
def test_a_printed_program_parses_back(seed):
    case = Case(seed)
    program = tc.compile(case.text)
    printed = str(program)
    again = tc.compile(printed)
    assert (str(again), again.inputs, again.outputs) == (printed, program.inputs, program.outputs)
    assert_close(interpret(printed, **case.inputs), case.result, TOLERANCE)
    assert_close(again(**case.inputs), case.result, TOLERANCE)


@pytest.mark.parametrize("seed", seeds(40, family=5))
def test_a_printed_derivative_parses_back(seed):
    case = Case(seed, lengths=(1, 3))
    program, inputs = case.derived()
    print(program)
    expected = case.gradients()
    assert_close(case.by_name(program(**arrays(**inputs))), expected, TOLERANCE)
    assert_close(case.by_name(tc.contract(str(program), **arrays(**inputs))), expected, TOLERANCE)
    assert_close(case.by_name(interpret(str(program), **inputs)), expected, TOLERANCE)


@pytest.mark.parametrize("seed", seeds(25, family=6))
def test_second_order(seed):
    case = Case(seed, lengths=(1, 3), statements=(1, 2))
    program, inputs = case.derived()
    direction = tuple(case.direction.values())
    cotangent = direction if len(direction) > 1 else direction[0]
    products = tc.contract_grad(program, **inputs, cotangent=cotangent, wrt=case.names)

    def slope(**moved):
        return differences.pairing(case.direction, case.gradients(**moved))

    differences.check_gradients(
        reference_loss(case.text, case.cotangent), case.inputs, case.gradients(), seed
    )
    differences.check_gradients(slope, case.inputs, products, seed)


@pytest.mark.parametrize("seed", seeds(15, family=7))
def test_the_derivative_of_a_derivative(seed):
    case = Case(seed, lengths=(1, 3), statements=(1, 2))
    first, inputs = case.derived()
    second = tc.derive(first, wrt=case.names, complex=case.is_complex)
    print(second)
    products = case.by_name(tc.contract(str(second), *arrays(**inputs).values(), *case.direction.values()))

    def slope(**moved):
        return differences.pairing(case.direction, case.gradients(**moved))

    differences.check_gradients(slope, case.inputs, products, seed)


@pytest.mark.parametrize("seed", seeds(20, family=8))
def test_jacobian(seed):
    case = Case(seed, lengths=(1, 3), complex=False, results=1)
    blocks = tc.jacobian(case.text, **case.inputs, wrt=case.names)
    for name in case.names:
        assert blocks[name].shape == case.result.shape + case.inputs[name].shape
    predicted = sum(
        np.tensordot(blocks[name], change, change.ndim) for name, change in case.direction.items()
    )
    measured = differences.derivative_along(
        functools.partial(interpret, case.text), case.inputs, case.direction
    )
    assert_close(predicted, measured, differences.TOLERANCE)


@pytest.mark.parametrize("seed", seeds(12, family=9))
def test_hessian(seed):
    case = Case(seed, lengths=(2, 3), complex=False, results=1, statements=(1, 2))
    (output,) = tc.compile(case.text).outputs
    subscripts = ",".join(f"e{axis}" for axis in range(case.result.ndim))
    text = f"{case.text}\n(+) loss := sin({f'{output}[{subscripts}]' if subscripts else output})"
    direction = {name: case.direction[name] for name in case.names[:2]}
    blocks = tc.hessian(text, **case.inputs, wrt=list(direction))

    def gradient(name, /, **moved):
        return tc.contract_grad(text, **moved, wrt=list(direction))[name]

    for name in direction:
        predicted = sum(
            np.tensordot(blocks[name][other], step, step.ndim) for other, step in direction.items()
        )
        measured = differences.derivative_along(functools.partial(gradient, name), case.inputs, direction)
        assert_close(predicted, measured, differences.TOLERANCE)


def test_a_stride_that_is_minus_one_only_at_these_sizes(compile_every_loop):
    A, x = np.zeros((8, 2)), np.array([1.0, 2.0])
    gradients = tc.contract_grad(
        "(max) A[$n-1-k,k] ^= x[k]", A=A, x=x, n=8, cotangent=np.arange(16.0).reshape(8, 2)
    )
    assert_close(gradients["x"], np.array([14.0, 13.0]))
