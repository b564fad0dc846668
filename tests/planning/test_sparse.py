"""Formulas that look as if they could be read at a sparse tensor's entries alone."""

import numpy as np
import scipy.sparse as sp

import tensorcalc as tc
from tests.support import assert_close, sample


def mostly_zeros(*shape):
    return sample(*shape) * (np.random.default_rng(0).random(shape) < 0.03)


def test_a_sampled_formula_keeps_its_own_index():
    source, T = "Z[i,j] := sum[k](exp(T[i,j,k])); y := T[i,j,k]*Z[i,j]", mostly_zeros(20, 20, 3)
    assert_close(tc.contract(source, T=sp.coo_array(T)), (T.sum(2) * np.exp(T).sum(2)).sum())


def test_padding_has_its_value_at_absent_entries():
    source = "G[i,j,h] := A[i,j]*w[h]; y[i] := G[i,j,pad(h - 1, value=1)]*w[h]"
    A, w = mostly_zeros(20, 20), sample(4)
    assert_close(tc.contract(source, A=sp.csr_array(A), w=w), 20 * w[0] + A.sum(1) * (w[:-1] @ w[1:]))


def test_padding_has_its_value_at_an_absent_entry_that_is_looked_up():
    source = "G[i,j,h] := A[i,j]*w[h]; y[e,h] := G[I[e],I[e],pad(h - 1, value=7)]  (h in range(2))"
    A = sp.csr_array(([2.0], ([5], [5])), (1100, 1100))
    actual = tc.contract(source, A=A, w=np.array([3.0, 4.0]), I=np.array([5, 6]))
    assert_close(actual, np.array([[7.0, 6.0], [7.0, 0.0]]))


def test_a_target_may_take_its_positions_from_a_sparse_tensor():
    A = sp.coo_array(([0.5, 0.75, 2.5, 1.5], ([0, 0, 1, 2], [1, 1, 0, 2])), (3, 3))
    assert_close(tc.contract("h[int(A[i,j]) in range(3)] := A[i,j]", A=A), np.array([0, 2.75, 2.5]))
    L = sp.csr_array(([2, 1], ([0, 1], [1, 1])), (3, 3))
    assert_close(tc.contract("h[L[i,j] in range(3)] := A[i,j]", A=A, L=L), np.array([4, 0, 1.25]))
