"""Derivatives of svd, eigh, qr, solve and logdet, against finite differences and closed forms."""

import autograd
import jax
import numpy as np
import pytest
import torch

import tensorcalc as tc
from tests.reference import differences
from tests.support import as_tuple, assert_close, sample

SVD = "U[i,k], S[k], V[k,j] := svd(A[i,j]{})\n"
EIGH = "S[k], U[i,k] := eigh(A[i,j]{})\n"
QR = "Q[i,k], R[k,j] := qr(A[i,j])\n"
#: It weights each vector differently, and depends on their phases.
VECTORS = "sum[i,k](real((1 + 2*im)*U[i,k])*sin(i + 2*k + 1)) + sum[k]((k + 1)*S[k]^2)"
BOTH_SIDES = f"loss := {VECTORS} + sum[k,j](real((2 - im)*V[k,j])*cos(3*j + k))"
QR_LOSS = "loss := sum[i,k](real((1 + im)*Q[i,k])*sin(i + 2*k)) + sum[k,j](abs2(R[k,j] + im*j - k))"

CASES = {
    "svd, tall": (SVD.format("") + BOTH_SIDES, (4, 2)),
    "svd, wide": (SVD.format("") + BOTH_SIDES, (2, 4)),
    "svd, truncated": (SVD.format(", keep=2") + BOTH_SIDES, (3, 3)),
    "svd, values": (SVD.format("") + "loss := (k + 1)*S[k]^3", (3, 2)),
    "svd, batched": (
        "U[a,...,k], S[...,k], V[...,k,b,c] := svd(A[a,...,b,c], keep=2)\n"
        "loss := real(V[...,k,b,c]*U[a,...,k])*(a + b*k - c)",
        (3, 2, 2, 2),
    ),
    "eigh": (EIGH.format("") + f"loss := {VECTORS}", (3, 3)),
    "eigh, truncated": (EIGH.format(", keep=2") + f"loss := {VECTORS}", (4, 4)),
    "eigh, batched": (
        "w[n,k], U[n,a,b,k] := eigh(A[a,b,n,c,d], highest=2)\n"
        "loss := real(U[n,a,b,k])*w[n,k]*(a - 2*b + n*k)",
        (2, 2, 2, 2, 2),
    ),
    "qr, tall": (QR + QR_LOSS, (4, 2)),
    "qr, wide": (QR + QR_LOSS, (2, 4)),
    "qr, batched": (
        "Q[...,i,k], R[...,k,j] := qr(A[...,i,j]); loss := real(Q[...,i,k]*R[...,k,k])*i",
        (2, 3, 3),
    ),
    "solve": (
        "B[n,i,k] := A[n,k,i]^2; X[n,j,k] := solve(A[n,i,j], B[n,i,k]); loss := abs2(X[n,j,k] + j)",
        (2, 2, 2),
    ),
    "logdet": ("L[...] := logdet(A[...,i,j]); loss := L[...]^2", (2, 3, 3)),
}
every_case = pytest.mark.parametrize("case", CASES)
real_and_complex = pytest.mark.parametrize("is_complex", [False, True], ids=["real", "complex"])


def problem(case, is_complex):
    text, shape = CASES[case]
    return text, sample(*shape, seed=3, complex=is_complex), sample(*shape, seed=4, complex=is_complex)


def hessian_times(text, A, direction):
    def slope(A):
        return autograd.numpy.sum(autograd.numpy.real(np.conj(direction) * tc.contract_grad(text, A=A)["A"]))

    return np.conj(autograd.grad(slope)(A))


@every_case
@real_and_complex
def test_both_modes_to_second_order(case, is_complex):
    text, A, direction = problem(case, is_complex)
    loss, gradients = tc.compile(text), tc.contract_grad(text, A=A)
    differences.check_gradients(loss, {"A": A}, gradients)
    assert_close(
        tc.jvp(text, A=A, tangents={"A": direction})[1], differences.pairing(gradients["A"], direction)
    )
    differences.check_second_order(loss, {"A": A}, {"A": direction}, {"A": hessian_times(text, A, direction)})


@every_case
@real_and_complex
def test_the_printed_derivative(case, is_complex):
    text, A, _ = problem(case, is_complex)
    derived = tc.derive(text, complex=is_complex)
    print(derived)
    gradient = tc.contract(str(derived), A, 1.0)
    assert_close(gradient if is_complex else gradient.real, tc.contract_grad(text, A=A)["A"], 1e-9)


@pytest.mark.parametrize("case", ["svd, tall", "eigh, truncated", "qr, wide", "solve", "logdet"])
class TestInFrameworks:
    def test_the_hessian_and_the_third_derivative(self, case):
        text, A, direction = problem(case, False)
        blocks = tc.hessian(text, A=A)["A"]["A"]
        assert_close(np.tensordot(blocks, direction, A.ndim), hessian_times(text, A, direction), 1e-9)
        second = autograd.grad(autograd.grad(lambda t: tc.contract(text, A=A + t * direction)))
        measured = differences.derivative_along(lambda t: second(t), {"t": 0.0}, {"t": 1.0})
        assert_close(autograd.grad(second)(0.0), measured, differences.TOLERANCE)

    @pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
    def test_torch(self, case, monkeypatch):
        text, A, _ = problem(case, True)
        tensor = torch.tensor(A, requires_grad=True)
        assert torch.autograd.gradcheck(tc.compile(text), [tensor], fast_mode=True, check_forward_ad=True)
        monkeypatch.setattr("tensorcalc.frameworks.torch.running.has_memory", lambda tensor: False)
        gradients = torch.func.vmap(torch.func.grad(tc.compile(text)))(torch.stack([tensor, 2 * tensor]))
        assert_close(
            gradients.numpy(force=True), [tc.contract_grad(text, A=c * A)["A"] for c in (1, 2)], 1e-9
        )

    def test_jax(self, case):
        text, A, direction = problem(case, False)
        with jax.enable_x64():
            both = jax.jit(lambda A: jax.jvp(jax.grad(tc.compile(text)), [A], [direction]))(A)
        assert_close(tuple(both), (tc.contract_grad(text, A=A)["A"], hessian_times(text, A, direction)), 1e-9)
        single = jax.grad(tc.compile(text))(jax.numpy.asarray(A, np.float32))
        assert_close(single, both[0], 1e-3)


@pytest.mark.parametrize("case", ["svd, tall", "eigh", "qr, wide"])
@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1e30])
def test_any_scale(case, scale):
    text, A, _ = problem(case, True)
    scaled = tc.contract_grad(f"A[i,j] := B[i,j]/c\n{text}", B=A * scale, c=scale, wrt="B")["B"] * scale
    vectors = text.partition("loss")[0] + f"loss := real({'Q' if 'qr' in case else 'U'}[i,k])*(i + k)"
    assert_close(scaled, tc.contract_grad(text, A=A)["A"])
    assert_close(tc.contract_grad(vectors, A=A * scale)["A"] * scale, tc.contract_grad(vectors, A=A)["A"])


def test_a_small_gap_is_still_inverted():
    gradient = tc.contract_grad(EIGH.format("") + "s := U[1,0]", A=np.diag([1.0, 1.0 + 2.0**-33]))["A"]
    assert_close(gradient, [[0, -(2.0**32)], [-(2.0**32), 0]])


def with_values(values, shape, is_complex, hermitian=False):
    left, right = (
        np.linalg.qr(sample(n, len(values), seed=n + side, complex=is_complex))[0]
        for side, n in enumerate(shape)
    )
    return left * values @ (left if hermitian else right).conj().T


PROJECTOR = "P[i,j] := U[i,k]*conj(U[j,k]); loss := sum[i,j](abs2(P[i,j] - sin(i + 2*j))) + sum[k](S[k])^2"
RIGHT_PROJECTOR = "P[i,j] := V[k,i]*conj(V[k,j]); loss := abs2(P[i,j] - sin(i + 2*j))"


@real_and_complex
@pytest.mark.parametrize(
    ("text", "values", "shape"),
    [
        (EIGH.format(", keep=3") + PROJECTOR, [3, 2, 2, 1, 1], (5, 5)),
        (EIGH.format(", lowest=2") + PROJECTOR, [0, 0, 1, 1], (4, 4)),
        (SVD.format(", keep=2") + PROJECTOR, [2, 2, 1, 1], (5, 4)),
        (SVD.format(", keep=2") + PROJECTOR, [2, 2, 0, 0], (5, 4)),
        (SVD.format(", keep=2") + PROJECTOR, [2, 1, 0, 0], (4, 5)),
        (SVD.format(", keep=2") + RIGHT_PROJECTOR, [2, 2, 0], (5, 3)),
        (SVD.format(", keep=2") + RIGHT_PROJECTOR, [2, 2, 0, 0], (4, 4)),
    ],
)
def test_subspaces_and_sums_of_equal_values_to_second_order(text, values, shape, is_complex):
    A, direction = with_values(values, shape, is_complex, "eigh" in text), sample(*shape, complex=is_complex)
    differences.check_gradients(tc.compile(text), {"A": A}, tc.contract_grad(text, A=A))
    products = {"A": hessian_times(text, A, direction)}
    differences.check_second_order(tc.compile(text), {"A": A}, {"A": direction}, products)


def test_printed_derivatives_keep_that():
    text, A = EIGH.format(", keep=2") + PROJECTOR, with_values([2, 2, 1], (3, 3), False, True)
    direction = sample(3, 3)
    second = tc.derive(tc.derive(text), wrt="A")
    assert_close(tc.contract(str(second), A, 1.0, direction), hessian_times(text, A, direction), 1e-9)
    single = tc.derive(text)(A.astype(np.float32), np.float32(1))
    assert_close(single, tc.contract_grad(text, A=A)["A"], 1e-4)


@pytest.mark.parametrize("case", ["svd, tall", "svd, wide", "eigh", "qr, tall", "qr, wide"])
@pytest.mark.filterwarnings("ignore::tensorcalc.TensorCalcWarning")
@pytest.mark.parametrize("make", [np.zeros, np.ones, lambda shape: np.eye(*shape)])
def test_finite_on_repeated_and_zero_values(case, make):
    text, shape = CASES[case]
    assert np.isfinite(tc.contract_grad(text, A=make(shape))["A"]).all()
    assert np.isfinite(hessian_times(text, make(shape), sample(*shape))).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_a_tangent_belongs_to_the_vectors_that_were_returned():
    def factors(A):
        return tc.contract("M[i,j] := A[i,m]*A[j,m]; w[k], U[i,k] := eigh(M[i,j]); return U", A=A)

    A, direction = with_values([2, 2, 1, 1], (4, 4), False), sample(4, 4)
    with pytest.warns(tc.TensorCalcWarning):
        U, tangent = (
            each.numpy() for each in torch.func.jvp(factors, (torch.tensor(A),), (torch.tensor(direction),))
        )
    change = direction @ A.T + A @ direction.T
    assert_close(U[:, :2].T @ tangent[:, 2:], U[:, :2].T @ change @ U[:, 2:] / 3)


def test_a_gaussian_process_on_a_ring():
    """Its kernel matrix is circulant, so the eigenvalues come in equal pairs."""
    count = 24
    angles = 2 * np.pi * np.arange(count) / count
    x, y = np.stack([np.cos(angles), np.sin(angles)], 1), np.sin(3 * angles) + sample(count) / 9
    kernel = "K[i,j] := exp(-sum[d]((x[i,d] - x[j,d])^2)/p[0]^2) + p[1]*(i == j)\n"
    by_solving = "a[j] := solve(K[i,j], y[i]); L := logdet(K[i,j]); loss := (sum[i](y[i]*a[i]) + L)/2"
    by_vectors = "w[k], U[i,k] := eigh(K[i,j]); loss := (sum[i](U[i,k]*y[i])^2/w[k] + log(w[k]))/2"

    def by_fourier(p):
        spectrum = np.fft.fft(np.exp(-((x - x[0]) ** 2).sum(1) / p[0] ** 2)).real + p[1]
        return np.sum(np.abs(np.fft.fft(y)) ** 2 / count / spectrum + np.log(spectrum)) / 2

    inputs = {"p": np.array([0.7, 0.1])}
    for text in (kernel + by_solving, kernel + by_vectors):
        value, gradients = tc.value_and_grad(text, inputs, x=x, y=y, wrt="p")
        assert_close(value, by_fourier(**inputs))
        assert_close(gradients["p"], differences.gradient(by_fourier, inputs, "p"), differences.TOLERANCE)
        hessian = tc.hessian(text, inputs, x=x, y=y, wrt="p")["p"]["p"]
        assert_close(hessian, differences.hessian(by_fourier, inputs, "p", "p"), differences.TOLERANCE)
    text = tc.compile(kernel + by_solving)
    differences.check_gradients(text, inputs | {"x": x, "y": y}, tc.contract_grad(text, inputs, x=x, y=y))


def test_a_pullback_keeps_the_factors():
    A = sample(3, 3)
    factors, pullback = tc.vjp(SVD.format(""), A=A)
    cotangents = differences.random_like(as_tuple(factors), np.random.default_rng(0))
    loss = differences.loss_of(tc.compile(SVD.format("")), cotangents)
    differences.check_gradients(loss, {"A": A}, pullback(cotangents))
