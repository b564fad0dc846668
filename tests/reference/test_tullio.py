"""Values and gradients that Tullio.jl computed."""

import pytest

import tensorcalc as tc
from tests.cases import (
    TULLIO_CASES,
    TULLIO_GRADIENT_CASES,
    decode,
    decode_all,
    gradient_tolerance,
    value_tolerance,
)
from tests.support import assert_close


@pytest.mark.parametrize("case", TULLIO_CASES)
def test_value(contract, case):
    result, expected = contract(case["source"], **decode_all(case["inputs"])), decode(case["result"])
    assert_close(result, expected, value_tolerance(case))
    assert result.dtype == expected.dtype


@pytest.mark.parametrize("case", TULLIO_GRADIENT_CASES)
def test_gradients(case):
    inputs, expected = decode_all(case["inputs"]), decode_all(case["gradients"])
    gradients = tc.contract_grad(case["source"], **inputs, cotangent=decode(case["cotangent"]))
    for name in expected:
        assert_close(gradients[name], expected[name], gradient_tolerance(case))
        assert gradients[name].dtype == inputs[name].dtype


@pytest.mark.parametrize("case", TULLIO_GRADIENT_CASES)
def test_gradients_from_the_printed_derivative(case):
    inputs, expected = decode_all(case["inputs"]), decode_all(case["gradients"])
    is_complex = any(value.dtype.kind == "c" for value in inputs.values())
    arguments = [inputs[name] for name in tc.compile(case["source"]).inputs] + [decode(case["cotangent"])]
    for name in expected:
        gradient = tc.contract(str(tc.derive(case["source"], wrt=name, complex=is_complex)), *arguments)
        gradient = gradient if inputs[name].dtype.kind == "c" else gradient.real
        assert_close(gradient, expected[name], gradient_tolerance(case))
