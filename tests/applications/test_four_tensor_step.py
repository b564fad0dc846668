"""The gradient of sum(sin(M)), where M is one tensor contracted with itself four times."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences, interpret
from tests.support import STEP, assert_close, reference_loss, sample

LOSS = STEP + "; loss := sin(M[a,A,c,C])"

# The product rule written out, one term for each use of T.
PRODUCT_RULE = f"""
{STEP}
G[a,A,c,C] := conj(cos(M[a,A,c,C]))
first[x,a,z,b] := G[a,A,c,C]*conj(T[x,c,w,b])*conj(T[w,C,y,B])*conj(T[z,A,y,B])
second[x,c,w,b] := G[a,A,c,C]*conj(T[x,a,z,b])*conj(T[w,C,y,B])*conj(T[z,A,y,B])
third[w,C,y,B] := G[a,A,c,C]*conj(T[x,a,z,b])*conj(T[x,c,w,b])*conj(T[z,A,y,B])
fourth[z,A,y,B] := G[a,A,c,C]*conj(T[x,a,z,b])*conj(T[x,c,w,b])*conj(T[w,C,y,B])
dT[i,j,k,l] := first[i,j,k,l] + second[i,j,k,l] + third[i,j,k,l] + fourth[i,j,k,l]
"""


def step_by_einsum(T):
    return np.einsum("xazb,xcwb,wCyB,zAyB->aAcC", T, T, T, T)


@pytest.fixture(scope="module", params=[False, True], ids=["real", "complex"])
def T(request):
    return 0.5 * sample(2, 2, 2, 3, complex=request.param)


@pytest.fixture(scope="module")
def by_loops(T):
    return interpret(PRODUCT_RULE, T=T)


def test_value(contract, T):
    assert_close(contract(STEP, T=T), step_by_einsum(T))
    assert_close(contract(LOSS, T=T), interpret(LOSS, T=T))


def test_the_deriver_agrees_with_the_loops(T, by_loops):
    cotangent = np.cos(tc.contract(STEP, T=T)).conj()
    assert_close(tc.contract_grad(STEP, T=T, cotangent=cotangent)["T"], by_loops)
    assert_close(tc.contract_grad(LOSS, T=T)["T"], by_loops)


def test_the_deriver_agrees_with_finite_differences(T):
    measured = differences.gradient(lambda T: np.sin(step_by_einsum(T)).sum().real, {"T": T}, "T")
    assert_close(tc.contract_grad(LOSS, T=T)["T"], measured, 1e-8)


def test_the_loops_agree_with_finite_differences(T, by_loops):
    differences.check_gradients(reference_loss(LOSS), {"T": T}, {"T": by_loops})


def test_the_printed_derivative_runs_on_both(T, by_loops):
    text = str(tc.derive(STEP, complex=np.iscomplexobj(T)))
    cotangent = np.cos(step_by_einsum(T)).conj()
    assert_close(tc.contract(text, T=T, dM=cotangent), by_loops)
    assert_close(interpret(text, T=T, dM=cotangent), by_loops)


def test_forward_mode(T, by_loops):
    direction = differences.random_like(T, np.random.default_rng(0))
    value, tangent = tc.jvp(LOSS, T=T, tangents={"T": direction})
    assert_close(value, np.sin(step_by_einsum(T)).sum())
    # The loss is analytic, so the gradient of its real part gives the whole complex tangent.
    assert_close(tangent, np.vdot(by_loops, direction))


@pytest.mark.parametrize("is_complex", [False, True])
def test_unequal_axes(is_complex):
    T = 0.3 * sample(3, 4, 3, 5, complex=is_complex)
    value, gradients = tc.value_and_grad(LOSS, T=T)
    assert_close(value, np.sin(step_by_einsum(T)).sum())
    differences.check_gradients(lambda T: np.sin(step_by_einsum(T)).sum().real, {"T": T}, gradients)
