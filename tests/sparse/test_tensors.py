"""Sparse inputs in PyTorch and beside JAX."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp
import torch

import tensorcalc as tc
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* is in beta", "ignore:Sparse invariant checks")

D = torch.tensor([[0, 2.0, 0, 1], [0, 0, 0, 0], [3, 0, 0, 4], [0, 0, 5, 0]], dtype=float)
LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_and_gradients(layout):
    A, x = D.to_sparse(layout=layout).requires_grad_(), torch.arange(4.0, dtype=float, requires_grad=True)
    dA, dx = torch.autograd.grad(tc.contract("y[i] := A[i,j]^2*x[j]", A, x).sum(), (A, x))
    assert (dA.layout, dx.tolist()) == (layout, (D * D).sum(0).tolist())
    assert torch.equal(dA.to_dense(), 2 * D * x)
    assert torch.equal(
        tc.contract_grad("y[i] := A[i,j]*x[j]", A.detach(), x.detach())["A"].to_dense(), (D != 0) * x
    )
    S = tc.contract("S[i,j] := A[i,j]*x[j]", A.detach(), x)
    assert (S.layout, S.to_dense().tolist()) == (layout, (D * x).tolist())
    assert torch.autograd.grad(S.to_dense().sum(), x)[0].tolist() == D.sum(0).tolist()


def test_duplicates_blocks_and_batches():
    twice = torch.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], [1.0, 2, 4], (2, 3), check_invariants=True)
    assert tc.contract("s := A[i,j]^2", twice) == 29
    assert torch.equal(tc.contract("S[i,j] := 2*A[i,j]", D.to_sparse_bsr((2, 2))).to_dense(), 2 * D)
    assert tc.contract("s[b] := A[b,i,j]", torch.stack([D, 2 * D]).to_sparse_csr()).tolist() == [15, 30]


def test_a_damaged_tensor():
    listed = torch.sparse_coo_tensor([[0, 1], [3, 0]], [1.0, 2], (2, 3), check_invariants=False)
    compressed = torch.sparse_csr_tensor([0, 1, 2], [3, 0], [1.0, 2], (2, 3), check_invariants=False)
    for A in (listed, compressed):
        with pytest.raises(tc.InputError, match="position 3"):
            tc.contract("s := A[i,j]", A)


def test_scipy_s_arrays_beside_those_of_a_framework():
    A, x = sp.csr_array(D.float().numpy()), torch.ones(4, requires_grad=True)
    tc.contract("S[i,j] := A[i,j]*x[j]", A, x).sum().backward()
    gradient = jax.jit(jax.grad(lambda x: tc.contract("s := A[i,j]*x[j]", A, x)))(np.ones(4, np.float32))
    assert_close((x.grad.numpy(), np.asarray(gradient)), (A.sum(0), A.sum(0)))


def test_positions_are_found_in_a_large_array_with_32_bit_integers():
    I, J = np.random.default_rng(0).choice(70_000, (2, 40), replace=False)
    I[1::2] = I[::2]
    A = sp.coo_array((np.arange(1.0, 41, dtype="f4"), (I, J)), (70_000, 70_000))
    picked = jax.jit(lambda I, J: tc.contract("y[n] := A[I[n],J[n]]", A=A, I=I, J=J))
    with jax.enable_x64(False):
        assert picked(I, J).tolist() == list(range(1, 41)) and not picked(I, J[::-1]).any()


def test_a_batch_of_compressed_tensors():
    A = torch.stack([D, 3 * D])
    assert torch.equal(tc.contract("S[b,i,j] := 2*A[b,i,j]", A.to_sparse_csr()).to_dense(), 2 * A)


def test_torch_func_takes_it_bound():
    program, A, x = tc.compile("s := A[i,j]*x[j]"), D.to_sparse(), torch.ones(4, dtype=float)
    assert torch.equal(torch.func.grad(program.bind(A=A))(x), D.sum(0))
    with pytest.raises(tc.InputError, match="bind it"):
        torch.func.grad(lambda x: program(A, x))(x)


def test_a_tracer_can_be_bound():
    program = tc.compile("s := A[i,j]*x[j]")
    assert jax.jit(lambda A: program.bind(A=A)(np.ones(4, "f4")))(D.float().numpy()) == 15
