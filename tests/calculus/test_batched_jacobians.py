"""`jacobian(batch=…)` gives the diagonal blocks of the whole Jacobian, and refuses if there may be others."""

import numpy as np
import pytest

import tensorcalc as tc

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((2, 3, 3))
CUBE = RANDOM.standard_normal((3, 3, 3))


def diagonal_blocks(whole, result_rank, batch):
    """Also checks that the other blocks are zero."""
    whole, blocks = whole.copy(), []
    for member in np.ndindex(whole.shape[:batch]):
        place = (*member, *[slice(None)] * (result_rank - batch), *member)
        blocks.append(whole[place].copy())
        whole[place] = 0
    assert not whole.any()
    return np.reshape(blocks, whole.shape[:batch] + blocks[0].shape)


@pytest.mark.parametrize(
    ("source", "inputs", "batch"),
    [
        ("y[n,k] := tanh(sum[d](x[n,d]*W[d,k]))", {"x": X, "W": W[:, :2]}, 1),
        ("y[n,k,l] := sin(x[n,k])*W[n,l]", {"x": X[:, :2], "W": W}, 1),
        ("y[n] := max[d](x[n,d]^2)", {"x": X}, 1),
        ("y[n,m] := x[n,m]^3", {"x": X}, 2),
        ("y[n,m,k] := softmax[k](x[n,m,k])", {"x": CUBE}, 2),
        ("t[d,n] := exp(x[n,d]); y[n,d] := cumsum[d](t[d,n])", {"x": X}, 1),
        ("y[n,I[d] in range(2)] := x[n,d]^2*W[I[n],d]", {"x": X, "W": W, "I": [1, 0, 1]}, 1),
        ("y[n,i,j] := inv[i,j](x[n,i,j])", {"x": CUBE}, 1),
        (
            "for t in range(4):\n x[n,d] := sin(x[n,d]*x[n,mod(d+1)])\n s[t,n] := x[n,0]\ny[n,t] := s[t,n]",
            {"x": X},
            1,
        ),
        ("y[n,d] := x[n,d]*sum[m](x[m,d])", {"x": X[:1]}, 1),
    ],
)
def test_the_blocks_are_those_of_the_whole_jacobian(source, inputs, batch):
    rank = tc.contract(source, **inputs).ndim
    expected = diagonal_blocks(tc.jacobian(source, **inputs, wrt="x")["x"], rank, batch)
    found = tc.jacobian(source, **inputs, wrt="x", batch=batch)["x"]
    np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)


def test_a_batch_whose_whole_jacobian_would_not_fit():
    x, w = RANDOM.random((300_000, 2)), RANDOM.random(300_000)
    blocks = tc.jacobian("y[n,i] := w[n]*x[n,i]^2", x=x, w=w, batch=1)
    np.testing.assert_allclose(blocks["w"], x**2)
    np.testing.assert_allclose(blocks["x"], (2 * w[:, None] * x)[:, None] * np.eye(2))


def test_an_empty_batch():
    assert tc.jacobian("y[n] := x[n,d]^2", x=X[:0], batch=1)["x"].shape == (0, 3)


@pytest.mark.parametrize(
    "source",
    [
        "y[n,d] := x[n,d] - mean[n](x[n,d])",
        "y[n,d] := x[d,n]",
        "y[n,d] := x[n,d] + x[d,n]",
        "y[n,d] := x[n,d]*x[0,d]",
        "y[n,d] := x[mod(n+1),d] (n in range(3))",
        "y[n,d] := x[2-n,d]",
        "I[n] := 2 - n (n in range(3)); y[n,d] := x[I[n],d]",
        "y[2-n,d] := x[n,d]",
        "y[n,d] := x[n,d]; y[n,d] += x[d,n]",
        "y[n,d] := cumsum[n](x[n,d])",
        "y[n,d] := softmax[n](x[n,d])",
        "y[n,d] := inv[n,d](x[n,d])",
        "for t in range(5): x[n,d] := sin(x[d,n])",
        "a[n,d] := x[n,d]\nb[n,d] := x[n,d]\nfor t in range(9):\n b[n,d] := sin(a[n,d])\n a[n,d] := a[d,n]\n"
        "return b",
        "for t in range(9):\n x[n,d] := x[n,d]/2\n if max[n,d](x[n,d]) < 0.1: break",
    ],
)
def test_members_that_may_mix_are_refused(source):
    with pytest.raises(tc.InputError, match="independent members along axis 0 of x"):
        tc.jacobian(source, x=X, batch=1)


def test_a_batch_of_one_does_not_excuse_a_longer_one():
    source = "y[n,d] := x[n,d]*sum[m](x[m,d])"
    tc.jacobian(source, x=X[:1], batch=1)
    with pytest.raises(tc.InputError, match="independent"):
        tc.jacobian(source, x=X, batch=1)


def test_each_axis_of_the_batch_is_checked():
    with pytest.raises(tc.InputError, match="axis 1 of x"):
        tc.jacobian("y[n,d] := softmax[d](x[n,d])", x=X, batch=2)


@pytest.mark.parametrize(
    ("batch", "error", "words"),
    [
        (True, tc.InputError, "number of leading axes"),
        (-1, tc.InputError, "number of leading axes"),
        ("n", tc.InputError, "number of leading axes"),
        (2, tc.ShapeError, "more axes than y has"),
        (1, tc.ShapeError, r"shape of w must start with \(3,\), but it is \(2,\)"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(batch, error, words):
    with pytest.raises(error, match=words):
        tc.jacobian("y[n] := x[n,d]*w[d]", x=X[:, :2], w=W[0, :2], batch=batch)


def blocks_of_cubes(x):
    return tc.jacobian("y[n] := x[n,d]^3", x=x, batch=1)["x"]


def test_on_pytorch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, requires_grad=True)
    blocks = blocks_of_cubes(x)
    np.testing.assert_allclose(blocks.detach().numpy(), 3 * X**2)
    np.testing.assert_allclose(torch.autograd.grad(blocks.sum(), x)[0].numpy(), 6 * X)


def test_on_jax_arrays():
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(X, "float32")
    np.testing.assert_allclose(jax.jit(blocks_of_cubes)(x), 3 * X**2, rtol=1e-5)
    np.testing.assert_allclose(jax.grad(lambda x: blocks_of_cubes(x).sum())(x), 6 * X, rtol=1e-5)
