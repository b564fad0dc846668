"""One plan serves many sizes, and never depends on which of them came first."""

import operator

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc import pipeline
from tensorcalc.language.kinds import by_kind, evaluator
from tensorcalc.language.sizes import at_sizes, symbol, typical
from tests.support import assert_close, forget_plans, sample

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max]
QUESTIONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


def reckoning(seed, sizes):
    """Random arithmetic on the sizes, with branches. It is the same code for symbols and for numbers."""
    random, numbers = np.random.default_rng(seed), [*sizes, -3, 1, 2, 16]
    for _ in range(6):
        one, two, three = (numbers[n] for n in random.integers(len(numbers), size=3))
        operation, question = random.choice(ARITHMETIC), random.choice(QUESTIONS)
        numbers.append(operation(one, two) if two and question(one, three) else one - two)
    return numbers


@pytest.mark.parametrize("seed", range(60))
def test_a_result_in_symbols_is_right_for_all_sizes_that_pass_its_guards(seed):
    in_symbols = by_kind(lambda: evaluator(reckoning(seed, [symbol(0), symbol(1)])))
    for sizes in map(tuple, np.random.default_rng(seed).integers(2, 20, (60, 2)).tolist()):
        with at_sizes(sizes):
            assert list(in_symbols()(*sizes)) == reckoning(seed, sizes)


def test_an_estimate_is_the_same_for_a_whole_class():
    def estimate(size):
        with at_sizes((size,)):
            return typical(symbol(0))

    assert len({estimate(size) for size in range(32, 64)}) == 1
    assert estimate(31) < estimate(32) < estimate(64)


@pytest.fixture
def plans(monkeypatch):
    made, planned = [], pipeline.planned
    monkeypatch.setattr(pipeline, "planned", lambda *given: made.append(1) or planned(*given))
    forget_plans()
    return made


def test_new_sizes_of_a_known_kind_are_not_planned(plans):
    for n in range(33, 64):
        A, x = sample(n, n + 1), sample(n + 1)
        value, gradients = tc.value_and_grad("s := sin(A[i,j])*x[j]", A=A, x=x)
        assert_close(value, (np.sin(A) @ x).sum())
        assert_close(gradients, {"A": np.cos(A) * x, "x": np.sin(A).sum(0)})
    assert 1 <= len(plans) <= 3


def test_small_products_share_a_few_plans(plans):
    text = "y[c,v,d] := L[a,w,b]*M[a,s,c]*W[w,s,t,v]*N[b,t,d]"
    for a, b, c, d in np.random.default_rng(0).integers(2, 8, (100, 4)).tolist():
        inputs = sample(a, 3, b), sample(a, 2, c), sample(3, 2, 2, 3), sample(b, 2, d)
        assert_close(tc.contract(text, *inputs), np.einsum("awb,asc,wstv,btd->cvd", *inputs))
    assert 1 <= len(plans) <= 10


@pytest.mark.parametrize(
    "text",
    [
        "y[i,l] := A[i,j]*B[k,j]*C[k,l]",
        "y[i] := exp(-sum[j]((A[i,j] - B[k,j])^2))*C[k,l]",
        "(max) y[i,k] := A[i,j] + B[k,j]/size(C,1)",
    ],
)
def test_the_bits_do_not_depend_on_earlier_calls(text):
    shapes = np.random.default_rng(0).choice([1, 2, 5, 7, 33, 40, 63], (10, 4)).tolist()

    def bits(i, j, k, l):
        inputs = {"A": sample(i, j), "B": sample(k, j), "C": sample(k, l)}
        value, gradients = tc.value_and_grad(text, {name: x.astype("f") for name, x in inputs.items()})
        return [each.tobytes() for each in (value, *gradients.values())]

    forwards = [bits(*each) for each in shapes]
    forget_plans()
    pipeline.bound_to.cache_clear()
    assert [bits(*each) for each in shapes[::-1]] == forwards[::-1]
