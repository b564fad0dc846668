"""Forty steps of HOTRG, and their first two derivatives, against Onsager's solution."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

import tensorcalc as tc
from examples import hotrg

BETA = 0.4
LIMITS_AT_EIGHT = (5e-6, 2e-4, 2e-3)


def assert_near_onsager(found, beta, limits):
    errors = np.abs(np.divide(found, hotrg.thermodynamics(hotrg.ONSAGER, beta)) - 1)
    assert (errors < limits).all(), errors


def test_onsager_at_the_critical_point():
    catalan = 0.915965594177219
    log_z = tc.contract(hotrg.ONSAGER, beta=np.log(1 + 2**0.5) / 2 - 1e-12)
    assert log_z == pytest.approx(np.log(2) / 2 + 2 * catalan / np.pi, rel=1e-9)


def test_as_a_loop_in_python():
    def log_z(beta):
        T, total = tc.contract(hotrg.START, beta=beta), 0.0
        for step in range(1, hotrg.STEPS + 1):
            T, norm = tc.contract(hotrg.STEP + "return T, norm", T=T, D=8)
            total = total + anp.log(norm) / 2**step
        return total + anp.log(tc.contract("Z := T[x,a,x,a]", T=T)) / 2**hotrg.STEPS

    slope, curvature = autograd.value_and_grad(autograd.grad(log_z))(BETA)
    assert_near_onsager((log_z(BETA), -slope, BETA**2 * curvature), BETA, LIMITS_AT_EIGHT)


@pytest.mark.parametrize(
    ("beta", "limits"),
    [(BETA, LIMITS_AT_EIGHT), *[(beta, (1e-4, 1e-2, 1e-1)) for beta in (0.3, 0.35, 0.45, 0.5)]],
)
def test_as_one_program(beta, limits):
    assert_near_onsager(hotrg.thermodynamics(hotrg.LOG_PARTITION, beta, D=8, steps=hotrg.STEPS), beta, limits)
