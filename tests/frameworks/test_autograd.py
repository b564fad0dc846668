"""Whole Python functions that call tensorcalc, differentiated by autograd."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
import torch
from autograd.test_util import check_grads

import tensorcalc as tc
from tests.generators import seeds
from tests.generators.cases import Case
from tests.reference import differences
from tests.support import STEP, as_tuple, assert_close, assert_mentions, reference_loss, sample


def test_a_loss_outside_the_program():
    T = sample(3, 3, 3, 3)
    ours = autograd.grad(lambda T: anp.sum(anp.sin(tc.contract(STEP, T=T))))(T)
    theirs = autograd.grad(lambda T: anp.sum(anp.sin(anp.einsum("xazb,xcwb,wCyB,zAyB->aAcC", T, T, T, T))))(T)
    assert_close(ours, theirs)


@pytest.mark.parametrize("seed", seeds(20, family=23))
def test_generated_gradients_of_a_dict(seed):
    case = Case(seed)
    fixed = {name: value for name, value in case.inputs.items() if name not in case.names}

    def loss(parameters):
        results = as_tuple(tc.contract(case.text, parameters, **fixed))
        pairs = zip(results, as_tuple(case.cotangent), strict=True)
        return sum(anp.sum(anp.real(np.conj(cotangent) * result)) for result, cotangent in pairs)

    gradients = autograd.grad(loss)({name: case.inputs[name] for name in case.names})
    conjugates = {name: np.conj(gradient) for name, gradient in gradients.items()}
    differences.check_gradients(reference_loss(case.text, case.cotangent), case.inputs, conjugates, seed)


@pytest.mark.parametrize("is_complex", [False, True])
def test_both_modes_to_second_order(is_complex):
    def function(A, x):
        y, s = tc.contract("y[i] := exp(A[i,j]*0.5)*conj(x[j]); s := abs2(y[i]); return y, s", A=A, x=x)
        return y * s

    np.random.seed(0)
    check_grads(function, (0, 1), order=2)(sample(2, 3), sample(3, complex=is_complex))


def test_a_loop_to_third_order_in_a_python_number():
    def power(c):
        v = np.ones(2)
        for _ in range(5):
            v = tc.contract("w[i] := c*M[i,j]*v[j]", c=c, M=np.eye(2), v=v)
        return v[0]

    assert autograd.grad(autograd.grad(autograd.grad(power)))(2.0) == pytest.approx(5 * 4 * 3 * 2.0**2)


def test_gradients_and_pullbacks_can_be_differentiated():
    x = np.array([1.0, 2.0])
    assert autograd.grad(lambda x: anp.sum(tc.contract_grad("s := x[i]^3", x=x)["x"]))(x).tolist() == [6, 12]
    pullback = tc.vjp("y[i] := x[i]^2", x=x)[1]
    assert autograd.grad(lambda g: anp.sum(pullback(g)["x"]))(x).tolist() == [2, 4]


CUBE, X = "y[i] := x[i]^3", np.array([1.0, 2.0])
#: Linear functions that convert their argument on the way in or out, and the diagonals of their matrices.
CONVERTING = {
    "cotangent": (lambda g: tc.contract_grad(CUBE, x=X, cotangent=g)["x"], [3, 12]),
    "float32 cotangent": (lambda g: tc.contract_grad(CUBE, x=np.float32(X), cotangent=g)["x"], [3, 12]),
    "complex cotangent": (lambda g: tc.contract_grad(CUBE, x=X, cotangent=g * (1 + 5j))["x"], [3, 12]),
    "real cotangent": (lambda g: anp.real(tc.contract_grad(CUBE, x=X * 1j, cotangent=g)["x"]), [-3, -12]),
    "pullback": (lambda g: tc.vjp(CUBE, x=X)[1](g)["x"], [3, 12]),
    "tangent": (lambda t: tc.jvp(CUBE, x=X, tangents={"x": t})[1], [3, 12]),
    "real tangent": (lambda t: anp.real(tc.jvp(CUBE, x=X * 1j, tangents={"x": t})[1]), [-3, -12]),
    "einsum": (lambda v: tc.einsum("i,i->i", v, X, dtype="f4", casting="unsafe"), [1, 2]),
    "complex einsum": (lambda v: anp.imag(tc.einsum("i,i->i", v, X * 1j, dtype=complex)), [1, 2]),
    "list": (lambda v: tc.contract("y[i] := v[i]*x[i]", v=autograd.builtins.list([v[0], v[1]]), x=X), [1, 2]),
    "autograd's cotangent": (
        lambda g: anp.real(autograd.make_vjp(lambda x: tc.contract(CUBE, x=x))(X * 1j)[0](g)),
        [-3, -12],
    ),
    "autograd's tangent": (
        lambda t: anp.imag(autograd.make_jvp(lambda x: tc.contract(CUBE, x=x))(X + 1j)(t)[1]),
        [6, 12],
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CONVERTING)
def test_both_modes_through_a_conversion(case, dtype):
    function, diagonal = CONVERTING[case]
    ones, squares = np.ones(2, dtype), 2 * np.square(diagonal)

    def forward(function):
        return lambda v: autograd.make_jvp(function)(v)(ones)[1]

    for inner in (forward, autograd.elementwise_grad):
        assert_close(inner(function)(ones), diagonal)
        for outer in (forward, autograd.elementwise_grad):
            assert_close(outer(inner(lambda v: function(v) ** 2))(ones), squares)


def test_forward_mode_through_a_python_number():
    for function in (
        lambda c: tc.contract_grad("s := x[i]^3", x=np.float32(X), cotangent=c)["x"],
        lambda c: tc.einsum(",i->i", c, np.float32([3, 12])),
    ):
        assert_close(autograd.make_jvp(function)(2.0)(1.0), ([6, 24], [3, 12]))


def test_a_cast_to_integers_has_no_derivative():
    def function(v):
        return v * tc.einsum("i->i", v, dtype=int, casting="unsafe")

    v = np.array([1.5, 2.5])
    assert_close((autograd.elementwise_grad(function)(v), autograd.make_jvp(function)(v)(X)[1]), (X, X**2))


def test_positions_come_back_plain_and_single_precision_stays():
    def largest(x):
        place, top = tc.contract("(argmax) k := x[i]; top := 2*x[$k+0]; return k, top", x=x)
        assert type(place) is np.int64
        return top

    gradient = autograd.grad(largest)(np.float32([1, 5, 2]))
    assert (gradient.dtype, gradient.tolist()) == (np.float32, [0, 2, 0])


def test_an_update_of_a_traced_array_returns_a_new_one():
    y = np.ones(2)
    gradient = autograd.grad(lambda y: anp.sum(tc.contract("y[i] *= y[i]", y=y)))(y)
    assert (gradient.tolist(), y.tolist()) == ([2, 2], [1, 1])
    with pytest.raises(tc.InputError, match="lose the derivatives"):
        autograd.grad(lambda x: anp.sum(tc.contract("y[i] += x[i]", y=y, x=x)))(np.ones(2))


def test_two_frameworks_are_refused_by_name():
    with pytest.raises(tc.InputError) as caught:
        autograd.grad(lambda x: tc.contract("s := x[i]*w[i]", x=x, w=torch.ones(2)))(np.ones(2))
    assert_mentions(caught.value, "x", "autograd", "w", "PyTorch")


def test_changing_a_result_of_positions_leaves_the_gradient_alone():
    def loss(x):
        y, I = tc.contract("I[n] := argmax[k](x[n,k]); y[n] := x[n,I[n]]^2; return y, I", x=x)
        I[:] = 0
        return anp.sum(y)

    assert_close(autograd.grad(loss)(np.array([[1.0, 2.0], [3.0, 4.0]])), [[0, 4], [0, 8]])


def test_a_traced_array_cannot_be_bound():
    with pytest.raises(tc.InputError, match="cannot be bound"):
        autograd.grad(lambda A: tc.compile("s := A[i]*x[i]").bind(A=A)([1.0]))(np.ones(1))
