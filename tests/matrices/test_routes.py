"""Each matrix function by each route: NumPy's loop, a kernel, and LAPACK with one factorisation."""

import dask.array
import numpy as np
import pytest
import scipy.linalg
import torch

import tensorcalc as tc
from tensorcalc.targets.cpu import assembly, lapack
from tests.support import assert_close, sample


def hermitian(A):
    return (A + A.mH) / 2


def square_root(A):
    w, U = torch.linalg.eigh(hermitian(A))
    return U * w.sqrt()[..., None, :] @ U.mH


def with_sign(A):
    sign, logarithm = torch.linalg.slogdet(A)
    return sign * logarithm


SOLVE = "X[n,j,k] := solve(A[n,i,j], B[n,i,k]{})"
#: The text, and the same in PyTorch.
CASES = {
    "solve": (SOLVE.format(""), torch.linalg.solve),
    "transposed": ("X[n,i,k] := solve(A[n,i,j], B[n,j,k])", lambda A, B: torch.linalg.solve(A.mT, B)),
    "lower": (SOLVE.format(", lower=True"), lambda A, B: torch.linalg.solve(A.tril(), B)),
    "upper": (SOLVE.format(", upper=True"), lambda A, B: torch.linalg.solve(A.triu(), B)),
    "positive": (SOLVE.format(", positive=True"), lambda A, B: torch.linalg.solve(hermitian(A), B)),
    "inv": ("X[n,i,j] := inv[i,j](A[n,i,j])", lambda A, B: torch.linalg.inv(A)),
    "turned inv": ("X[n,i,j] := inv[i,j](conj(A[n,j,i]))", lambda A, B: torch.linalg.inv(A.mH)),
    "det": ("X[n] := det[i,j](conj(A[n,i,j]))", lambda A, B: torch.linalg.det(A).conj()),
    "slogdet": (
        "C[n,i,j] := -A[n,i,j]; p[n], L[n] := slogdet(C[n,i,j]); X[n] := p[n]*L[n]",
        lambda A, B: with_sign(-A),
    ),
    "cholesky": ("X[n,i,j] := cholesky[i,j](A[n,j,i])", lambda A, B: torch.linalg.cholesky(hermitian(A.mT))),
    "expm": ("X[n,i,j] := expm[i,j](-3*A[n,i,j])", lambda A, B: torch.linalg.matrix_exp(-3 * A)),
    "funm": ("X[n,i,j] := funm[i,j](A[n,i,j], sqrt)", lambda A, B: square_root(A)),
    "both kinds": (
        SOLVE.format(", positive=True") + "; Y[n,j,k] := X[n,j,k]*logdet[a,b](A[n,a,b])",
        lambda A, B: torch.linalg.solve(hermitian(A), B) * torch.linalg.slogdet(A)[1][:, None, None],
    ),
}
#: The batch and the side.
ROUTES = {"loop": (2, 5), "kernel": (130, 3), "once": (2, 50)}


def problem(batch, side, dtype, is_hermitian=False):
    A, B = (sample(batch, side, n, complex="complex" in dtype) for n in (side, 2))
    A = A / (3 * side**0.5) + np.eye(side)
    return {"A": ((A + A.mT.conj()) / 2 if is_hermitian else A).astype(dtype), "B": B.astype(dtype)}


def compare(text, peer, inputs, tolerance=1e-10):
    tensors = {name: torch.tensor(each, requires_grad=True) for name, each in inputs.items()}
    expected = peer(*tensors.values())
    inputs = {name: each for name, each in inputs.items() if f"{name}[" in text}
    seed = sample(*expected.shape, complex=expected.is_complex()).astype(inputs["A"].dtype)
    gradients = torch.autograd.grad(expected, [tensors[name] for name in inputs], torch.tensor(seed))
    value, pullback = tc.vjp(text, inputs)
    assert value.dtype == seed.dtype
    assert_close(value, expected.numpy(force=True), tolerance)
    assert_close(
        pullback(seed), {n: g.numpy(force=True) for n, g in zip(inputs, gradients, strict=True)}, tolerance
    )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case, route):
    for dtype in ("float64", "complex128", *["float32"] * (case in ("solve", "expm", "both kinds"))):
        for is_hermitian in (False, True):
            inputs = problem(*ROUTES[route], dtype, is_hermitian)
            compare(*CASES[case], inputs, 2e-5 if dtype == "float32" else 1e-10)


@pytest.mark.parametrize("case", CASES)
def test_on_another_library(case, contract):
    (text, peer), inputs = CASES[case], problem(2, 50, "complex128")
    expected = peer(*map(torch.tensor, inputs.values())).numpy(force=True)
    assert_close(contract(text, **{n: each for n, each in inputs.items() if f"{n}[" in text}), expected)


@pytest.mark.parametrize("side", [1, 2, 4, 8])
def test_kernels_of_every_size(side):
    for case in ("solve", "det", "cholesky", "expm"):
        compare(*CASES[case], problem(128, side, "float64"))


@pytest.mark.parametrize("route", ["kernel", "once"])
def test_rows_that_have_to_be_exchanged(route):
    inputs = problem(*ROUTES[route], "float64")
    inputs["A"] = np.roll(inputs["A"], 1, axis=1) * np.linspace(-1, 2, len(inputs["A"]))[:, None, None].round(
        2
    )
    inputs["A"][np.abs(inputs["A"]).max((1, 2)) == 0] = np.eye(ROUTES[route][1])
    for case in ("solve", "det", "slogdet", "inv"):
        compare(*CASES[case], inputs)


def test_exponentials_of_any_norm_in_a_kernel():
    A = sample(200, 3, 3) * np.logspace(-12, 2, 200)[:, None, None]
    A[:3] = np.zeros((3, 3)), np.diag([-1e305, -50, 1e-3]), [[1, 1e8, 0], [0, -1, 0], [0, 0, 0]]
    found = tc.contract("X[n,i,j] := expm[i,j](A[n,i,j])", A=A)
    for stiff in (found[1], tc.contract("X[i,j] := expm(A[i,j])", A=A[1])):
        np.testing.assert_allclose(stiff, np.diag(np.exp(A[1].diagonal())), rtol=1e-12)
    for each, expected in zip(np.delete(found, 1, 0), scipy.linalg.expm(np.delete(A, 1, 0)), strict=True):
        assert_close(each / np.abs(expected).max(), expected / np.abs(expected).max())


@pytest.mark.parametrize("route", ROUTES)
def test_flawed_matrices(route):
    inputs = problem(*ROUTES[route], "float64")
    inputs["A"][1] = 2
    assert tc.contract("L[n] := logdet(A[n,i,j])", A=inputs["A"])[1] == -np.inf
    value, gradients = tc.value_and_grad("D[n] := det(A[n,i,j])", A=inputs["A"])
    assert_close((value[1], gradients["A"][1]), (0, 0 * inputs["A"][1]))
    with pytest.raises(tc.InputError, match="solve failed: A is singular"):
        tc.contract(CASES["solve"][0], inputs)
    inputs["A"][1] = -np.eye(ROUTES[route][1])
    with pytest.raises(tc.InputError, match="A is not positive definite"):
        tc.contract(CASES["positive"][0], inputs)
    inputs["A"][1, 0, -1] = np.nan
    assert np.isfinite(tc.contract(CASES["lower"][0], inputs)).all()
    for case in ("solve", "upper", "positive", "det", "expm", "cholesky"):
        with pytest.raises(tc.InputError, match="needs finite numbers"):
            tc.contract(CASES[case][0], {n: each for n, each in inputs.items() if f"{n}[" in CASES[case][0]})


@pytest.fixture
def factorisations(monkeypatch):
    """The names of the routines that have factorised a matrix."""
    names, own, plain = [], lapack._lapack, assembly.factors_of

    def counted(name, matrix):
        names.extend([name] * name.endswith("trf"))
        return own(name, matrix)

    def counted_plain(library, statements, *matrices):
        names.extend([statements[0].function] * (statements[0].function != "a warning"))
        return plain(library, statements, *matrices)

    monkeypatch.setattr(lapack, "_lapack", counted)
    monkeypatch.setattr(assembly, "factors_of", counted_plain)
    return names


LIKELIHOOD = "a[j] := solve(A[i,j], y[i]{}); loss := sum[i](y[i]*a[i]) + logdet(A[i,j])"


@pytest.mark.parametrize(
    ("flag", "is_hermitian", "routine"),
    [("", False, "getrf"), ("", True, "potrf"), (", positive=True", True, "potrf")],
)
def test_one_factorisation_serves_every_call_and_derivative(flag, is_hermitian, routine, factorisations):
    text, A, y = LIKELIHOOD.format(flag), problem(1, 50, "float64", is_hermitian)["A"][0], sample(50)
    expected = np.linalg.inv(A).T - np.outer(np.linalg.solve(A.T, y), np.linalg.solve(A, y))
    tensor = torch.tensor(A, requires_grad=True)
    for gradient in (
        lambda: tc.contract_grad(text, A=A, y=y)["A"],
        lambda: tc.vjp(text, A=A, y=y)[1](1.0)["A"],
        lambda: torch.autograd.grad(tc.contract(text, A=tensor, y=torch.tensor(y)), tensor)[0].numpy(),
    ):
        factorisations.clear()
        assert_close(gradient(), expected)
        assert factorisations == [routine]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_higher_derivatives_with_saved_factors():
    def peer(A, y):
        return y @ torch.linalg.solve(A, y) + torch.linalg.slogdet(A)[1]

    def own(A, y):
        return tc.contract(LIKELIHOOD.format(""), A=A, y=y)

    A, y = torch.tensor(problem(1, 50, "float64")["A"][0]), torch.tensor(sample(50))
    for derivative in (
        lambda f: torch.autograd.functional.hvp(lambda A: f(A, y), A, A.T**2)[1],
        lambda f: torch.func.hessian(lambda t: f(A + t[0] * A.T, y * t[1]))(y[:2]),
        lambda f: torch.func.vmap(torch.func.grad(f, 1), (None, 0))(A, A[:3]),
    ):
        assert_close(derivative(own).numpy(), derivative(peer).numpy())


def test_a_loop_factorises_a_fixed_matrix_once(factorisations):
    text = "u[i] := y[i]\nfor t in range(n):\n    u[j] := solve(A[i,j], u[i])\nloss := u[i]"
    A, y = problem(1, 50, "float64")["A"][0], sample(50)
    value, gradients = tc.value_and_grad(text, A=A, y=y, n=300, wrt="y")
    expected = np.linalg.matrix_power(np.linalg.inv(A), 300).sum(0)
    assert_close((value, gradients["y"]), (expected @ y, expected), 1e-9)
    assert factorisations == ["getrf"]


def test_a_jacobian_takes_its_directions_as_columns(factorisations):
    A, y = problem(1, 50, "float64")["A"][0], sample(50)
    found = tc.jacobian("x[j] := solve(A[i,j], y[i])", A=A, y=y, wrt="y")["y"]
    assert_close(found, np.linalg.inv(A))
    assert factorisations == ["getrf"]


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(("keyword", "columns"), [("lowest=1", slice(1)), ("highest=3", slice(-3, None))])
def test_a_subset_of_eigenpairs(keyword, columns, dtype, factorisations):
    A, text = problem(2, 64, dtype)["A"], f"w[n,k], U[n,i,k] := eigh(A[n,i,j], {keyword})"
    w, U = tc.contract(text, A=A)
    gradient = tc.contract_grad(text + "; loss := w[n,k]^2", A=A)["A"]
    assert not factorisations
    all_values, all_vectors = tc.contract("w[n,k], U[n,i,k] := eigh(A[n,i,j])", A=A)
    assert_close(w, np.linalg.eigvalsh((A + A.mT.conj()) / 2)[:, columns])
    assert_close((w, U), (all_values[:, columns], all_vectors[..., columns]))
    assert_close(tc.contract(text, A=A * 1e-200)[0] * 1e200, w)
    assert_close(tc.contract(text, A=A * 1e200)[0] / 1e200, w)
    assert_close(tc.contract(text, A=0 * A + np.eye(64))[0], np.ones_like(w))
    with pytest.raises(tc.InputError, match="finite"):
        tc.contract(text, A=np.where(np.eye(64, k=63), np.inf, A))
    assert_close(gradient, 2 * U * w[:, None] @ U.mT.conj())


@pytest.mark.parametrize("step", ["solve(A[i,j], u[i])", "inv(A[j,i])*u[i]"])
def test_a_framework_derives_a_loop_twice(step):
    text = f"u[j] := solve(A[i,j], y[i])\nfor t in range(3):\n    u[j] := {step}\nloss := u[i]"
    A, y = torch.tensor(problem(1, 50, "float64")["A"][0]), torch.tensor(sample(50))
    found, expected = (
        torch.autograd.functional.hvp(loss, A, A.T**2)[1].numpy()
        for loss in (lambda A: tc.contract(text, A=A, y=y), lambda A: (A.matrix_power(-4) @ y).sum())
    )
    assert_close(found, expected)


def test_a_triangle_is_solved_by_substitution(contract):
    L, b = np.eye(20) + 10 * np.tril(sample(20, 20), -1), np.ones(20)
    found = contract("x[j] := solve(L[i,j], b[i], lower=True)", L=L, b=b)
    np.testing.assert_allclose(found, scipy.linalg.solve_triangular(L, b, lower=True), rtol=1e-11)


def test_in_chunks():
    A, y = problem(1, 50, "float64")["A"][0], sample(50)
    text, chunked = LIKELIHOOD.format(""), {"A": dask.array.from_array(A, 25), "y": dask.array.from_array(y)}
    for gradients in (tc.contract_grad(text, chunked), tc.vjp(text, chunked)[1](1.0)):
        assert_close(gradients["A"].compute(), tc.contract_grad(text, A=A, y=y)["A"])
