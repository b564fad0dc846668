"""What the planner promises about the work that it does, read from its plans."""

import itertools

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc import pipeline
from tensorcalc.interface.invocation import Invocation
from tensorcalc.language.shapes import size, volume
from tensorcalc.planning.fusion import space
from tensorcalc.planning.plan import MatrixProduct, OthersProduct, statements_of
from tensorcalc.planning.target import Target
from tests.support import assert_close, peak_bytes, sample

STEP = "M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]"


def plan_of(source, grad=False, **keywords):
    inputs = {name: np.ones(value) if isinstance(value, tuple) else value for name, value in keywords.items()}
    with Invocation.of(pipeline.parsed(source), (), inputs) as call:
        job = call.job("value and gradient", call.variables(None), (True,)) if grad else call.job("value")
        return pipeline.plan_for(job, (None,) * len(job.routine.inputs), len(call.sizes.sizes), Target())[0]


def points(plan):
    return sum(volume(space(statement)) for step in plan.steps for statement in statements_of(step))


def products(plan):
    return [step.pair for step in plan.steps if isinstance(step, MatrixProduct)]


def test_an_index_of_one_factor_is_summed_first():
    assert points(plan_of("y[i] := A[i,a]*B[i,b]", A=(100, 100), B=(100, 100))) <= 2.1e4


@pytest.mark.parametrize("factors", list(itertools.permutations(["A[b,i,k]", "V[b,k,j]", "s[b,k]"])))
def test_the_smaller_factor_is_scaled_in_every_order(factors):
    plan = plan_of("C[b,i,j] := " + "*".join(factors), A=(10, 2, 1000), V=(10, 1000, 100), s=(10, 1000))
    assert max(size(statement.target) for step in plan.steps for statement in statements_of(step)) == 20_000
    assert len(products(plan)) == 1


def test_a_tensor_times_itself_is_symmetric_and_has_one_backward_product():
    shape = (24,) * 4
    forward = products(plan_of(STEP, T=shape))
    assert [pair.left.tensor is pair.right.tensor for pair in forward] == [True, True, False]
    assert len(products(plan_of(STEP, grad=True, T=shape))) == 7


def test_equal_subproducts_are_computed_once():
    source = "P[i,l] := A[i,j]*A[j,k]*A[k,m]*A[m,l]"
    assert len(products(plan_of(source, A=(200, 200), optimize=[(0, 1), (0, 1), (0, 1)]))) == 2


def test_a_chain_of_matrices_copies_nothing():
    plan = plan_of("D[l,i] := A[j,i]*B[j,k]*C[l,k]", A=(90, 80), B=(90, 70), C=(60, 70))
    assert all(isinstance(step, MatrixProduct) for step in plan.steps)


def test_a_product_inside_a_larger_expression_is_ordered():
    plan = plan_of("y[i] := A[i,j]*exp(B[j,k])*x[k]", A=(300, 300), B=(300, 300), x=(300,))
    assert points(plan) <= 3 * 300**2


def test_the_first_derivative_of_a_product_is_a_scan():
    plan = plan_of("(*) s := x[i]", grad=True, x=(1000,))
    assert sum(isinstance(step, OthersProduct) for step in plan.steps) == 1


def test_dead_intermediates_are_freed():
    matrix = np.eye(200)
    program = tc.network([[n, n + 1] for n in range(40)], [0, 40])
    inputs = [matrix.copy() for _ in range(40)]
    path = [(0, 1), *[(0, left) for left in range(38, 0, -1)]]
    assert_close(program(*inputs, optimize=path), matrix)
    assert peak_bytes(lambda: program(*inputs, optimize=path))[1] < 4 * matrix.nbytes


def test_a_small_gradient_computes_a_costly_term_once():
    source, x, w = "s := sum[h](tanh(w[h]*x[n]))^2", np.linspace(-1, 1, 40), np.linspace(0.5, 2, 6)
    assert str(tc.explain(source, x=x, w=w, grad=True)).count("tanh") == 1
    h = np.tanh(w * x[:, None])
    assert_close(tc.contract_grad(source, x=x, w=w)["w"], (2 * h.sum(1) * x) @ (1 - h**2))


def test_a_cotangent_that_is_constant_along_an_index_is_not_multiplied_by_a_matrix():
    source = "t[n,k] := x[n,i]*V[i,k]; y[n] := sum[k](u[n,k] - 3*t[n,k])"
    random = np.random.default_rng(0)
    x, V, u, g = (random.standard_normal(shape) for shape in [(60, 50), (50, 40), (60, 40), (60,)])
    assert points(plan_of(source, grad=True, x=x, V=V, u=u)) < 1.5 * 60 * 50 * 40
    assert_close(tc.contract_grad(source, x=x, V=V, u=u, cotangent=g)["x"], -3 * np.outer(g, V.sum(1)))


def test_a_bound_factor_may_have_an_axis_of_length_1():
    P, X = sample(32, 1, 32), sample(1, 32, 32, seed=1)
    for source, expected in (("P[i,b,j]", P[:, 0] @ X), ("P[j,b,i]", P[:, 0].T @ X)):
        assert_close(tc.compile(f"y[b,i,k] := {source}*X[b,j,k]").bind(P=P)(X=X), expected)


def test_a_diagonal_keeps_a_condition_that_becomes_a_diagonal_on_it():
    source = "T[i,j] := where(i == 0, where(i + j == 3, x[j], 0), 0) (i in range(4)); s := T[i,j]"
    assert tc.contract(source, x=np.arange(1.0, 7.0)) == 4
    source = "T[i,j,k,l] := (i == j)*where((i == j) & (k == l), exp(C[i,j,k,l]), 0); s := T[i,j,k,l]"
    C = sample(3, 3, 4, 4)
    assert_close(tc.contract(source, C=C), np.einsum("iikk->", np.exp(C)))
