"""svd, eigh, qr, solve and logdet: their values against NumPy, and what is refused."""

import array_api_strict
import numpy as np
import pytest

import tensorcalc as tc
from tests.generators import LAYOUTS, with_layout
from tests.support import assert_close, assert_mentions, from_strict, sample, to_strict

real_and_complex = pytest.mark.parametrize("is_complex", [False, True], ids=["real", "complex"])
SHAPES = [(5, 3), (3, 5), (4, 4), (1, 3), (3, 1), (2, 1, 4, 3)]


def adjoint(matrix):
    return matrix.conj().swapaxes(-1, -2)


def assert_orthonormal_with_positive_pivots(U):
    assert_close(adjoint(U) @ U, np.broadcast_to(np.eye(U.shape[-1]), (*U.shape[:-2], *U.shape[-1:] * 2)))
    pivots = np.take_along_axis(U, np.abs(U).argmax(-2, keepdims=True), -2)
    assert (pivots.real > 0).all() and not pivots.imag.any()


@real_and_complex
@pytest.mark.parametrize("shape", SHAPES)
def test_svd(contract, shape, is_complex):
    A = sample(*shape, complex=is_complex)
    U, S, V = contract("U[...,i,k], S[...,k], V[...,k,j] := svd(A[...,i,j])", A=A)
    assert_close(S, np.linalg.svdvals(A))
    assert_close(U * S[..., None, :] @ V, A)
    assert_orthonormal_with_positive_pivots(U)


@real_and_complex
@pytest.mark.parametrize("shape", SHAPES)
def test_qr(contract, shape, is_complex):
    A = sample(*shape, complex=is_complex)
    Q, R = contract("Q[...,i,k], R[...,k,j] := qr(A[...,i,j])", A=A)
    assert_close(Q @ R, A)
    assert_close(np.abs(Q), np.abs(np.linalg.qr(A)[0]))
    diagonal = np.diagonal(R, axis1=-2, axis2=-1)
    assert (diagonal.real > 0).all() and not diagonal.imag.any() and not np.tril(R, -1).any()


@real_and_complex
def test_eigh_takes_the_hermitian_part(contract, is_complex):
    M = sample(2, 3, 2, 3, complex=is_complex)
    w, U = contract("w[k], U[a,A,k] := eigh(M[a,A,c,C])", M=M)
    H, U = (M.reshape(6, 6) + adjoint(M.reshape(6, 6))) / 2, U.reshape(6, 6)
    assert_close(w, np.linalg.eigvalsh(H))
    assert_close(U * w @ adjoint(U), H)
    assert_orthonormal_with_positive_pivots(U)


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("keep=3", [[-5, -3, 4], [2, 3, 4]]),
        ("keep=D-1", [[-5], [4]]),
        ("lowest=D", [[-5, -3], [0, 1]]),
        ("highest=2", [[1, 4], [3, 4]]),
        ("keep=9", [[-5, -3, 0.5, 1, 4], [0, 1, 2, 3, 4]]),
        ("keep=0*D", [[], []]),
    ],
)
def test_chosen_eigenvalues_rise(selection, expected):
    M = np.array([np.diag(values) for values in ([1, -5, 4, 0.5, -3], [4, 3, 2, 1, 0])])
    w, U = tc.contract(f"w[b,k], U[b,i,k] := eigh(M[b,i,j], {selection})", {"M": M, "D": 2})
    assert_close(w, np.array(expected, float))
    assert_close(M @ U, U * w[:, None, :])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_indices_say_what_the_matrix_is(layout):
    T = with_layout(sample(2, 3, 4, 5, 2), layout)
    U, S, V = tc.contract("U[k,d,n,a], S[n,k], V[c,n,k,b] := svd(T[a,b,n,c,d], keep=3)", T=T)
    for n in range(4):
        left, values, right = np.linalg.svd(T[:, :, n].transpose(0, 3, 1, 2).reshape(4, 15))
        expected = (left[:, :3] * values[:3] @ right[:3]).reshape(2, 2, 3, 5)
        assert_close(np.einsum("kda,k,ckb->adbc", U[:, :, n], S[n], V[:, n]), expected)


@real_and_complex
def test_solve_and_logdet(contract, is_complex):
    A, B = sample(2, 4, 4, complex=is_complex), sample(4, 2, 3)
    expected = np.linalg.solve(A, B.swapaxes(0, 1))
    assert_close(contract("X[n,j,k] := solve(A[n,i,j], B[i,n,k])", A=A, B=B), expected)
    assert_close(contract("x[j] := solve(A[j,i], b[i])", A=A[0].T, b=B[:, 0, 0]), expected[0, :, 0])
    merged = contract(
        "x[c,d] := solve(A[a,c,b,d], B[b,a])",
        A=A[0].reshape(2, 2, 2, 2).swapaxes(1, 2),
        B=B[:, 0, 0].reshape(2, 2).T,
    )
    assert_close(merged.ravel(), expected[0, :, 0])
    assert_close(contract("L[n] := logdet(A[n,i,j])", A=A), np.log(np.abs(np.linalg.det(A))))
    assert_close(contract("L := logdet(A[a,b,c,d])", A=A[0].reshape(2, 2, 2, 2)), np.linalg.slogdet(A[0])[1])


@pytest.mark.parametrize(
    ("given", "vectors", "values"),
    [("int8", "d", "d"), ("bool", "d", "d"), ("e", "e", "e"), ("f", "f", "f"), ("F", "F", "f")],
)
def test_types(given, vectors, values):
    U, S, V = tc.contract("U[i,k], S[k], V[k,j] := svd(A[i,j])", A=np.array([[1, 1], [0, 1]], given))
    assert (U.dtype, S.dtype, V.dtype) == (vectors, values, vectors)
    assert_close(S, [(5**0.5 + 1) / 2, (5**0.5 - 1) / 2], 10 * np.finfo(values).eps)


def test_empty_matrices(contract):
    factors = contract("U[i,k], S[k], V[k,j] := svd(A[i,j])", A=np.zeros((0, 3)))
    assert [each.shape for each in factors] == [(0, 0), (0,), (0, 3)]
    value, gradients = tc.value_and_grad("L := logdet(A[i,j])", A=np.zeros((0, 0)))
    assert (value, gradients["A"].shape) == (0, (0, 0))


def test_a_name_can_be_its_own_factor_and_results_are_new_arrays():
    A = sample(3, 2)
    program = tc.compile("A[i,k], R[k,j] := qr(A[i,j]); B[i,j] := A[i,k]*R[k,j]")
    assert program.inputs == ("A",)
    assert_close(program(A), sample(3, 2))
    assert_close(A, sample(3, 2), 0)


@pytest.mark.parametrize(
    "text",
    [
        "U[a,b,k], S[k], V[k,c] := svd(T[a,b,c], keep=min(D, 3))",
        "w[...,k], U[...,i,k] := eigh(M[...,i,j], lowest=2)\nreturn w",
        "Q[i,k], R[k,j] := qr(A[i,j])\nx[j] := solve(R[k,j], b[k])",
        "L := logdet(K[i,j])",
    ],
)
def test_printing_and_pictures(text):
    program = tc.compile(text)
    assert str(program) == text
    assert "operatorname" in program._repr_latex_()
    assert str(tc.graph(text, grad=False)).count('shape="box"') == text.count(":=")


def test_explain_shows_one_call_and_only_what_is_needed():
    rows = str(tc.explain("U[i,k], S[k], V[k,j] := svd(A[i,j]); y[i] := U[i,k]*S[k]", A=(5, 4)))
    assert (rows.count("LAPACK"), rows.count("same call")) == (1, 1)
    assert (
        str(tc.explain("w[k], U[i,k] := eigh(A[i,j]); s := w[k]", A=(5, 5), grad=True)).count("LAPACK") == 1
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("U[i,k], S[k] := svd(A[i,j])", "3 targets"),
        ("y := 2*slogdet(A[i,j])", "whole statement"),
        ("x[j] += solve(A[i,j], b[i])", ":="),
        ("L := logdet(A[i,k]*A[j,k])", "which indices"),
        ("Q[i,m], R[m,j] := qr(A[i,k]*A[j,k])", "earlier statement"),
        ("L := logdet(A[i,j,k])", "as many columns as rows"),
        ("L := logdet(A[i,i])", "twice"),
        ("Q[i,k], R[k,j] := qr(A[i,j+1])", "bare indices"),
        ("L[n] := logdet(A[i,j])", "needs the indices"),
        ("L := logdet(A[...,i])", "batch"),
        ("Q[i,k], R[k,j] := qr(A[i,j], keep=2)", "no keyword"),
        ("Q[i,k], Q[k,j] := qr(A[i,j])", "same name"),
        ("Q[i,k], R[l,j] := qr(A[i,j])", "one index"),
        ("Q[i,k], R[k] := qr(A[i,j])", "needs the indices"),
        ("w[k], U[i,k] := eigh(A[i,j], keep=2, lowest=1)", "one keyword"),
        ("w[k], U[i,k] := eigh(A[i,j], keep=k)", "index k"),
        ("x[i] := solve(A[i,j], b[i])", "needs the indices"),
        ("x[j] := solve(A[i,j])", "2 tensors"),
    ],
)
def test_refused_text(text, words):
    with pytest.raises(tc.ParseError, match=words):
        tc.compile(text)


@pytest.mark.parametrize(
    ("text", "shapes", "words"),
    [
        ("w[k], U[a,b,k] := eigh(A[a,b,c,d])", {"A": (2, 3, 3, 2)}, ["a", "c", 2, 3]),
        ("L := logdet(A[i,j])", {"A": (2, 3)}, ["square", 2, 3]),
        ("L := logdet(A[i,j])", {"A": (2, 2, 2)}, ["A", 3]),
        ("x[j] := solve(A[i,j], b[i])", {"A": (2, 2), "b": (3,)}, ["i", 2, 3]),
        ("x[n,j] := solve(A[n,i,j], b[n,i])", {"A": (1, 2, 2), "b": (3, 2)}, ["n", 1, 3]),
        ("x[...,j] := solve(A[...,i,j], b[...,i])", {"A": (3, 2, 2), "b": (2,)}, ["A", "b"]),
    ],
)
def test_refused_shapes(text, shapes, words):
    with pytest.raises(tc.ShapeError) as caught:
        tc.contract(text, {name: np.ones(shape) for name, shape in shapes.items()})
    assert_mentions(caught.value, *words)


EVERY_FUNCTION = [
    "U[i,k], S[k], V[k,j] := svd(A[i,j])",
    "w[k], U[i,k] := eigh(A[i,j]); return w",
    "Q[i,k], R[k,j] := qr(A[i,j])",
    "X[j,k] := solve(A[i,j], A[i,k])",
    "L := logdet(A[i,j])",
]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("text", EVERY_FUNCTION)
def test_input_that_is_not_finite(contract, text, bad):
    with pytest.raises(tc.InputError, match="A holds NaN or infinity"):
        contract(text, A=[[1.0, 0.0], [bad, 1.0]])


def test_a_singular_matrix(contract):
    with pytest.raises(tc.InputError, match="A is singular"):
        contract("x[j] := solve(A[i,j], b[i])", A=np.ones((2, 2)), b=np.ones(2))
    assert contract("L := logdet(A[i,j])", A=np.ones((2, 2))) == -np.inf


def test_no_convergence(monkeypatch):
    def give_up(*arguments, **options):
        raise np.linalg.LinAlgError("SVD did not converge")

    monkeypatch.setattr(np.linalg, "svd", give_up)
    with pytest.raises(tc.InputError, match=r"svd of A .*did not converge"):
        tc.contract(EVERY_FUNCTION[0], A=np.eye(2))


def test_a_negative_count():
    with pytest.raises(tc.InputError, match="keep=-1"):
        tc.contract("w[k], U[i,k] := eigh(A[i,j], keep=D)", A=np.eye(2), D=-1)


def test_eigenvalues_rise_in_a_library_that_gives_another_order(monkeypatch):
    eigh = array_api_strict.linalg.eigh
    monkeypatch.setattr(
        array_api_strict.linalg, "eigh", lambda A: [array_api_strict.flip(x, axis=-1) for x in eigh(A)]
    )
    text, inputs = "w[k], U[i,k] := eigh(A[i,j], lowest=2)", {"A": sample(4, 4)}
    assert_close(from_strict(tc.contract(text, to_strict(inputs))), tc.contract(text, inputs))
