"""Forty steps of HOTRG, and their first two derivatives, against Onsager's solution."""

import numpy as np
import pytest

import tensorcalc as tc
from examples import hotrg

BETA = 0.4
LIMITS_AT_EIGHT = (5e-6, 2e-4, 2e-3)


def assert_near_onsager(found, beta, limits):
    errors = np.abs(np.divide(found, hotrg.thermodynamics(hotrg.onsager, beta)) - 1)
    assert (errors < limits).all(), errors


def test_onsager_at_the_critical_point():
    catalan = 0.915965594177219
    log_z = hotrg.onsager(np.log(1 + 2**0.5) / 2 - 1e-12)
    assert log_z == pytest.approx(np.log(2) / 2 + 2 * catalan / np.pi, rel=1e-9)


def test_as_a_loop():
    assert_near_onsager(
        hotrg.thermodynamics(lambda b: hotrg.log_partition(b, 8), BETA), BETA, LIMITS_AT_EIGHT
    )


@pytest.mark.parametrize("beta", [0.3, 0.35, 0.45, 0.5])
def test_on_both_sides_of_the_transition(beta):
    assert_near_onsager(
        hotrg.thermodynamics(lambda b: hotrg.log_partition(b, 8), beta), beta, (1e-4, 1e-2, 1e-1)
    )


def test_as_one_program():
    text = hotrg.as_one_program()
    value, gradients = tc.value_and_grad(text, beta=BETA, D=8)
    curvature = tc.hessian(text, beta=BETA, D=8)["beta"]["beta"]
    assert_near_onsager((value, -gradients["beta"], BETA**2 * curvature), BETA, LIMITS_AT_EIGHT)
