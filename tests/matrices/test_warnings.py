"""A derivative is right, or it comes with a warning; and only on the inputs where it may be wrong."""

import warnings

import dask.array
import jax
import numpy as np
import pytest
import torch

import tensorcalc as tc
from tests.matrices.exact import with_values
from tests.reference import differences
from tests.support import assert_close, sample

EIGH = "w[k], U[i,k] := eigh(A[i,j]{})\n"
SVD = "U[i,k], S[k], V[k,j] := svd(A[i,j]{})\n"
#: Each has no derivative where the values that follow it meet.
KINKS = {
    "one vector": (EIGH.format("") + "loss := U[0,0]*w[0]", [1, 1, 2]),
    "one value": (EIGH.format("") + "loss := w[0]", [1, 1, 2]),
    "the largest value": (EIGH.format("") + "loss := max[k](w[k])", [1, 2, 2]),
    "weights by position": (EIGH.format("") + "loss := k*w[k]", [1, 1, 2]),
    "a parted pair": (EIGH.format(", lowest=1") + "loss := U[0,k]*U[1,k]", [1, 1, 2]),
    "a cut": (SVD.format(", keep=1") + "loss := U[0,k]*S[k]*V[k,1]", [2, 2, 1]),
    "a step": (EIGH.format("") + "loss := U[0,k]*(k < 1)*U[1,k]", [1, 1, 2]),
    "the nuclear norm": (SVD.format("") + "loss := S[k]", [2, 1, 0]),
}


def matrix(values, seed=0):
    return with_values(values, (len(values),) * 2, "float64", hermitian=True) + seed * sample(3, 3, seed=seed)


@pytest.mark.parametrize("case", KINKS)
def test_only_where_values_meet(case):
    text, values = KINKS[case]
    assert np.isfinite(tc.contract(text, A=matrix(values)))
    with pytest.warns(tc.TensorCalcWarning, match="may be wrong") as caught:
        tc.contract_grad(text, A=matrix(values))
    assert caught[0].filename == __file__
    apart = {"A": matrix(values, 1)}
    differences.check_gradients(tc.compile(text), apart, tc.contract_grad(text, apart))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize(
    "derivative",
    [
        lambda text, A: tc.jvp(text, A=A, tangents={"A": sample(3, 3)}),
        lambda text, A: tc.hessian(text, A=A),
        lambda text, A: tc.derive(text)(A, 1.0),
        lambda text, A: torch.func.grad(tc.compile(text))(torch.tensor(A)),
        lambda text, A: np.asarray(jax.jit(jax.grad(tc.compile(text)))(A)),
        lambda text, A: tc.contract_grad(text, A=dask.array.from_array(A))["A"].compute(scheduler="sync"),
        lambda text, A: tc.contract_grad(
            "s := 0.0\nfor t in range(200):\n    "
            + text.replace("\n", "; A[i,j] := A[i,j]; ")
            + "; s := s + loss",
            A=A,
        ),
    ],
    ids=["jvp", "hessian", "derive", "torch", "jit", "dask", "loop"],
)
def test_by_every_way(derivative):
    text, values = KINKS["one vector"]
    derivative(text, matrix(values, 1))
    with pytest.warns(tc.TensorCalcWarning):
        derivative(text, matrix(values))


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        (EIGH.format("") + "s := U[0,k]*sqrt(w[k])*U[1,k]", 4 * np.eye(2), [[0, 0.125], [0.125, 0]]),
        (SVD.format(", keep=2") + "y := U[0,k]*S[k]*V[k,1]", np.diag([2.0, 2, 1]), np.outer(*np.eye(3)[:2])),
    ],
)
def test_gradients_in_closed_form(text, inputs, expected):
    assert_close(tc.contract_grad(text, A=inputs)["A"], expected)


def test_hessians_in_closed_form():
    text = "H[i,j] := h*X[i,j]; w[k], U[i,k] := eigh(H[i,j]); F := exp(-w[k]) |> log"
    assert_close(tc.hessian(text, h=0.0, X=1 - np.eye(2), wrt="h")["h"]["h"], 1)
    found = tc.hessian(SVD.format("") + "s := S[k]^2", A=2 * np.eye(2))["A"]["A"]
    assert_close(found.reshape(4, 4), 2 * np.eye(4))


def test_a_batch_that_is_summed_before_the_values_are():
    text = "w[n,k], U[n,i,k] := eigh(A[n,i,j]); t[i,k] := U[n,i,k]*U[n,0,k]; loss := t[i,k]*(i + k)"
    inputs = {"A": sample(2, 3, 3)}
    for each in (text, text.replace("U[n,0,k]", "U[m,0,k]")):
        differences.check_gradients(tc.compile(each), inputs, tc.contract_grad(each, inputs))


@pytest.mark.parametrize("gap", [1, 1e-6, 0])
def test_a_third_derivative_is_right_or_warns(gap):
    A, direction = (torch.tensor(each) for each in (matrix([1, 1 + gap, 3]), matrix([1, 2, 3], 1)))

    def third(loss):
        step = torch.zeros((), dtype=A.dtype, requires_grad=True)
        value = loss(A + step * (direction + direction.T))
        for _ in range(3):
            (value,) = torch.autograd.grad(value, step, create_graph=True)
        return value.item()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = third(tc.compile("loss := funm(A[i,j], exp)"))
    if gap == 1 or not caught:
        assert not caught
        assert_close(found, third(lambda A: torch.linalg.matrix_exp(A).sum()), 1e-7)


def test_one_vector_of_a_pair_that_lies_on_an_axis():
    with pytest.warns(tc.TensorCalcWarning):
        tc.contract_grad(EIGH.format("") + "s := U[0,0]^2", A=np.diag([1.0, 1, 2]))


@pytest.mark.parametrize("parts", [("(k in range(1))", "(k in range(1, 3))"), ("*(k < 1)", "*(k >= 1)")])
def test_a_sum_in_parts(parts):
    term = "U[0,k]^2*exp(w[k])"
    text = EIGH.format("") + f"a := {term} {parts[0]}; b := {term} {parts[1]}; s := a + b"
    A = matrix([1, 1.01, 2])
    assert_close(tc.hessian(text, A=A), tc.hessian(EIGH.format("") + f"s := {term}", A=A), 1e-9)
    for derivative, gap in ((tc.hessian, 1e-6), (tc.contract_grad, 1e-10)):
        with pytest.warns(tc.TensorCalcWarning):
            derivative(text, A=matrix([1, 1 + gap, 2]))
