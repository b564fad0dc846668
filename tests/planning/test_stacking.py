"""Terms that a loop only adds up move out of it. Those of a sum that feeds on itself must stay."""

import numpy as np

import tensorcalc as tc
from tests.support import assert_close, sample

STEPS = 20


def test_a_sum_of_outer_products_with_a_decay():
    source = f"for t in range({STEPS}): W[i,j] := W[i,j] - 0.1*W[i,j] + a[t,i]*b[t,j]"
    W, a, b = sample(16, 16), sample(STEPS, 16, seed=1), sample(STEPS, 16, seed=2)
    weights = 0.9 ** np.arange(STEPS)[::-1, None]
    value, gradients = tc.value_and_grad(source, W=W, a=a, b=b, cotangent=W)
    assert_close(value, 0.9**STEPS * W + (weights * a).T @ b)
    assert_close(gradients, {"W": 0.9**STEPS * W, "a": weights * b @ W.T, "b": weights * a @ W})


def test_a_costly_term_that_reads_its_own_sum():
    x, expected = abs(sample(STEPS)), 0.5
    for each in x:
        expected += np.exp(-expected * each)
    assert_close(tc.contract(f"for t in range({STEPS}): s := s + exp(-s*x[t])", s=0.5, x=x), expected)


def test_a_product_of_equal_factors_is_not_taken_for_a_sum():
    source = (
        f"for t in range({STEPS}):\n    p := prod[k](exp(x[t]))  (k in range(3))\n    s := s + p\nreturn s"
    )
    x = sample(STEPS)
    assert_close(tc.contract(source, s=0.5, x=x), 0.5 + np.exp(3 * x).sum())
