"""Programs with some inputs fixed."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import tensorcalc as tc
from tests.generators import seeds
from tests.generators.cases import Case
from tests.support import as_tuple, assert_close, sample

LAYER = tc.compile("y[i] := tanh(sum[j](A[i,j]*x[j]) + b[i])")


@pytest.mark.parametrize("seed", seeds(24, family=71))
def test_generated_programs(seed, monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.sparse.lowering._LEAST_FOR_CONSTANTS", 1)
    monkeypatch.setattr("tensorcalc.interface.constants._SPARSENESS", 1)
    case, random = Case(seed), np.random.default_rng(seed)
    program, kept = tc.compile(case.text), case.names[-1]
    updated = {getattr(each, "target", "") for each in program._parsed.source.statements}
    names = [name for name in program.inputs if name not in (kept, *updated) and random.random() < 0.7]
    bound = program.bind(**{name: case.inputs[name] for name in names})
    rest = {name: value for name, value in case.inputs.items() if name not in names}
    expected = tc.contract_grad(program, **case.inputs, wrt=kept, cotangent=case.cotangent)
    assert_close(
        tc.value_and_grad(bound, **rest, wrt=kept, cotangent=case.cotangent), (case.result, expected), 1e-9
    )


def test_it_is_a_source_for_every_call():
    A, x, b = sample(3, 4), sample(4), sample(3)
    bound = LAYER.bind(A=A).bind(b=b)
    y = np.tanh(A @ x + b)
    J = (1 - y**2)[:, None] * A
    assert (bound.inputs, str(bound)) == (("x",), str(LAYER))
    for _ in range(2):
        assert_close((bound(x), bound(x=x), bound({"x": x}), tc.contract(bound, x)), (y,) * 4)
        assert_close(tc.contract_grad(bound, x, cotangent=b), {"x": b @ J})
    assert_close(tc.vjp(bound, x)[1](b), {"x": b @ J})
    assert_close(tc.jvp(bound, x, tangents={"x": x})[1], J @ x)
    assert_close(tc.jacobian(bound, x), {"x": J})
    assert tc.derive(bound).inputs == ("x", "dy")
    assert_close(tc.derive(bound)(x, b), b @ J)
    assert tc.explain(bound, x=(4,)).flops > 0
    assert str(tc.graph(bound, grad=True)).startswith("digraph")
    assert_close(bound.bind(x=x)(), y)


def test_it_holds_copies_and_pickles():
    A, b = sp.csr_array(np.eye(2)), np.zeros(2)
    bound = LAYER.bind(A=A, b=b)
    A.data[:], b[:] = 5, 5
    stored = pickle.loads(pickle.dumps(bound))
    assert_close((bound([1, 2]), stored([1, 2])), (np.tanh([1, 2]),) * 2)
    assert stored == bound != LAYER
    assert bound != LAYER.bind(A=A, b=b)
    assert b"tensorcalc." not in pickle.dumps(bound)


def test_a_result_is_never_the_constant_itself():
    bound = tc.compile("C[i,k] := A[i,j]*A[j,k]; return C, A").bind(A=np.ones((2, 2)))
    for _ in range(3):
        C, A = bound()
        assert (C.sum(), A.sum()) == (8, 4)
        C[:] = A[:] = 0


def test_its_arrays_go_with_it():
    gc.disable()
    try:
        bound = LAYER.bind(A=sample(3, 4))
        bound(sample(4), sample(3))
        copy = weakref.ref(bound._parsed.copies["A"])
        del bound
        assert copy() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LAYER.bind(B=1), "B is not an input of the program, so it cannot be bound"),
        (lambda: LAYER.bind(A="text"), "must hold numbers"),
        (lambda: LAYER.bind(b=[1]).bind(b=[2]), "b is bound already"),
        (lambda: LAYER.bind(b=[1])(A=[[1]], x=[1], b=[1]), "b is bound"),
        (lambda: LAYER.bind(b=[1])([[1]]), "The program takes A, x"),
        (lambda: tc.contract_grad(LAYER.bind(b=[1.0]), [[1]], [1], wrt="b"), "b, which is bound"),
        (lambda: tc.compile("y[i] += x[i]").bind(y=np.ones(1))([1]), "y is updated, but it is bound"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tc.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("text", "expected", "absent"),
    [
        ("y[i] := A[i,j]*A[j,k]*x[k]", lambda A, x: A @ A @ x, "A[j,k]"),
        ("y[i] := exp(A[i,j]/9)*x[j]", lambda A, x: np.exp(A / 9) @ x, "exp"),
        ("y[j] := solve(A[i,j], x[i])", np.linalg.solve, "factorise("),
        (
            "for t in range(9): x[i] := sin(A[i,j])*x[j]/9",
            lambda A, x: np.linalg.matrix_power(np.sin(A) / 9, 9) @ x,
            "sin",
        ),
    ],
)
def test_what_depends_only_on_the_constants_is_done_once(text, expected, absent):
    A, x = sample(60, 60), sample(60)
    bound = tc.compile(text).bind(A=A)
    assert_close(bound(x=x), expected(A, x), 1e-9)
    assert absent in str(tc.explain(text, A=A, x=x))
    assert absent not in str(tc.explain(bound, x=x))


def test_a_constant_is_laid_out_once():
    g, t = sample(9, 9, 9, 9), sample(5, 5, 9, 9)
    bound = tc.compile("R[i,j,a,b] := g[a,c,b,d]*t[i,j,c,d]").bind(g=g)
    assert "copy" not in str(tc.explain(bound, t))
    for own in (t, t[:3], t[:, :, ::-1]):
        assert_close(bound(own), np.einsum("acbd,ijcd->ijab", g, own))


def test_the_zeros_of_a_constant_are_skipped():
    C, x, y = sample(5, 5, 9) * (sample(5, 5, 9, seed=3) > 0.8), sample(3000, 5), sample(3000, 5, seed=1)
    bound = tc.compile("z[n,k] := C[i,j,k]*x[n,i]*y[n,j]").bind(C=C)
    assert 0 < np.count_nonzero(C) <= C.size / 4
    assert tc.explain(bound, x, y).flops < 3000 * (np.count_nonzero(C) + 30)
    z, gradients = tc.value_and_grad(bound, x, y)
    assert_close((z, gradients["x"]), (np.einsum("ijk,ni,nj->nk", C, x, y), y @ C.sum(2).T))
    assert type(tc.compile("S[i,j,k] := 2*C[i,j,k]").bind(C=C)()) is np.ndarray


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning:torch")
def test_on_tensors():
    A, x = torch.tensor(sample(4, 4), requires_grad=True), torch.tensor(sample(4), requires_grad=True)
    bound = tc.compile("y[i] := A[i,j]*exp(A[j,k])*x[k]").bind(A=A)
    compiled = torch.compile(lambda x: bound(x), fullgraph=True, backend="aot_eager")
    for function in (bound, bound, compiled, lambda x: torch.vmap(bound)(x[None])[0]):
        gradients = torch.autograd.grad(function(x).sum(), (x, A), allow_unused=True)
        torch.testing.assert_close(gradients, ((A @ A.exp()).sum(0), None))


def test_a_negative_zero_keeps_its_sign():
    A, x = -np.eye(4), -np.ones(4)
    assert_close(tc.compile("y[i,j] := atan2(A[i,j], x[j])").bind(A=A)(x), np.arctan2(A, x))


def test_what_is_bound_in_inference_mode_can_be_trained_through():
    A, x = torch.tensor(sample(3, 3)), torch.ones(3, dtype=float, requires_grad=True)
    with torch.inference_mode():
        program = tc.compile("s := A[i,j]*x[j]").bind(A=A)
    assert_close(torch.autograd.grad(program(x), x)[0].numpy(), A.sum(0).numpy())


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch")
def test_pytorch_respects_stop_gradient():
    A, x = sample(3, 3), sample(3)
    bound = tc.compile("s := exp(A[i,j])*x[j]*stop_gradient(x[j])").bind(A=A)
    bound(leaf := torch.tensor(x, requires_grad=True)).backward()
    gradients = leaf.grad.numpy(), torch.func.jacfwd(bound)(torch.tensor(x)).numpy()
    assert_close(gradients, (np.exp(A).sum(0) * x,) * 2)


def test_pytorch_differentiates_a_gradient_at_equal_eigenvalues():
    # It is the trace of C times the square of X, whose Hessian is the same everywhere.
    text = "w[k], U[i,k] := eigh(X[i,j]); s := exp(C[i,j])*U[i,k]*w[k]^2*U[j,k]"
    C, V = (each + each.T for each in (sample(3, 3), sample(3, 3, seed=1)))
    X = torch.eye(3, dtype=float, requires_grad=True)
    tc.contract_grad(tc.compile(text).bind(C=C), X)["X"].backward(torch.tensor(V))
    assert_close(X.grad.numpy(), np.exp(C) @ V + V @ np.exp(C))


@pytest.mark.parametrize("seed", seeds(10, family=72))
def test_generated_programs_that_pytorch_differentiates(seed):
    case = Case(seed)
    program, kept = tc.compile(case.text), case.names[-1]
    updated = {getattr(each, "target", "") for each in program._parsed.source.statements}
    names = [name for name in program.inputs if name not in (kept, *updated)]
    bound = program.bind(**{name: case.inputs[name] for name in names})
    rest = {name: torch.tensor(np.array(value)) for name, value in case.inputs.items() if name not in names}
    results = as_tuple(bound(**rest | {kept: rest[kept].requires_grad_().clone()}))
    pairs = zip(results, as_tuple(case.cotangent), strict=True)
    loss = sum((result * torch.tensor(np.conj(each))).real.sum() for result, each in pairs)
    (gradient,) = torch.autograd.grad(loss, rest[kept])
    assert_close(gradient.numpy(force=True), case.gradients()[kept], 1e-9)


def test_on_tensors_a_matrix_is_still_factorised_once():
    A, b = sample(60, 60), torch.tensor(sample(60), requires_grad=True)
    bound = tc.compile("x[j] := solve(A[i,j], b[i])").bind(A=A)
    assert "factorise(" not in str(tc.explain(bound, b))
    assert_close(torch.autograd.grad(bound(b).sum(), b)[0].numpy(), np.linalg.solve(A.T, np.ones(60)), 1e-9)
