"""Small inputs on which other libraries go wrong."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import arrays, assert_close, assert_mentions, prose, sample

M = [[1.0, 2.0], [3.0, 4.0]]


def test_an_axis_of_length_one_is_not_stretched(contract):
    with pytest.raises(tc.ShapeError) as caught:
        contract("y[i] := A[i,k]*x[k]", A=np.ones((2, 1)), x=np.ones(3))
    assert_mentions(caught.value, "k", "A", "x", 1, 3)


def test_a_matrix_is_not_read_as_flat(contract):
    with pytest.raises(tc.ShapeError) as caught:
        contract("y[i] := M[i]", M=M)
    assert_mentions(caught.value, "M", 2)


@pytest.mark.parametrize("product", ["a[i]*b[i]*c[j]", "c[j]*a[i]*b[i]", "a[i]*c[j]*b[i]"])
def test_all_factors_are_promoted_first(contract, product):
    a, b = np.array([100, 100], np.int8), np.array([2, 2], np.int8)
    result = contract(f"y[j] := {product}", a=a, b=b, c=np.ones(3))
    assert_close(result, [400.0] * 3, 0)
    assert result.dtype == np.float64


def test_small_integers_and_booleans_are_summed_wide(contract):
    assert contract("s := u[i]", u=np.array([200, 100], np.uint8)) == 300
    assert contract("s := u[i]", u=[True] * 3) == 3


def test_half_precision_sums_do_not_stall():
    result = tc.contract("y[j] := H[i,j]", H=np.ones((4096, 2), np.float16))
    assert result.dtype == np.float16
    assert result.tolist() == [4096, 4096]


def test_an_empty_contraction(contract):
    text, inputs = "C[i,k] := A[i,j]*B[j,k]", {"A": np.ones((2, 0)), "B": np.ones((0, 2))}
    assert_close(contract(text, **inputs), np.zeros((2, 2)), 0)
    assert_close(tc.contract_grad(text, **inputs), inputs, 0)


def test_a_transpose_is_not_a_view():
    matrix = np.array(M)
    result = tc.contract("B[j,i] := M[i,j]", M=matrix)
    assert_close(result, matrix.T, 0)
    assert not np.shares_memory(result, matrix)


def test_an_update_that_reads_its_own_transpose(contract):
    assert_close(contract("M[i,j] = M[j,i] + M[i,j]", M=M), [[2, 5], [5, 8]], 0)


def test_an_update_of_an_array_with_no_axes():
    s = np.array(0.0)
    tc.contract("s = x[i]*y[i]", s=s, x=np.array([1.0, 2.0]), y=np.array([3.0, 4.0]))
    assert s == 11


def test_more_indices_than_letters(contract):
    chain = "*".join(f"A{n}[i{n},i{n + 1}]" for n in range(60))
    assert_close(contract(f"C[i0,i60] := {chain}", **{f"A{n}": np.eye(2) for n in range(60)}), np.eye(2), 0)


def test_colliding_points_add_up(contract):
    assert_close(contract("y[j+k] := w[j]*h[k]", w=[1, 10], h=[1, 2, 3]), [1, 12, 23, 30])


def test_a_range_is_not_cut_to_fit():
    y = np.arange(5.0)
    with pytest.raises(tc.ShapeError):
        tc.contract("y[i] = x[i+k]*w[k]", y=y, x=np.ones(5), w=np.ones(3))
    assert_close(y, np.arange(5.0), 0)


def test_a_shifted_gather_is_checked(contract):
    with pytest.raises(tc.TensorCalcError) as caught:
        contract("y[i] := x[I[i]+1]", x=np.ones(3), I=[2])
    assert_mentions(caught.value, "I")


def test_a_maximum_keeps_nan(contract):
    assert np.isnan(contract("(max) s := x[i]", x=[1.0, np.nan, 3.0]))


def test_the_residual_of_an_exact_fit(contract):
    A, B = sample(3, 2), sample(4, 2)
    text = "s := (T[i,j] - A[i,r]*B[j,r])^2"
    with pytest.raises(tc.ParseError):
        contract(text, T=A @ B.T, A=A, B=B)
    assert_close(contract(f"@tensor {text}", T=A @ B.T, A=A, B=B), 0.0, 1e-28)


def test_counting_from_the_end_is_not_an_empty_sum(contract):
    with pytest.raises(tc.TensorCalcError) as caught:
        contract("s := w[i]*x[-1-i]", w=np.ones(3), x=np.ones(3))
    assert "x[$n-1-i]" in prose(caught.value).replace(" ", "")


def test_an_earlier_scalar_is_not_summed_as_an_index(contract):
    inputs = {"x": [1.0, 5.0, 2.0], "w": [10.0, 20.0, 30.0]}
    with pytest.raises(tc.TensorCalcError) as caught:
        contract("(argmax) k := x[i]; s := w[k]", **inputs)
    assert "$k" in prose(caught.value)
    assert contract("(argmax) k := x[i]; s := w[$k]", **inputs) == 20


def test_booleans_subtract(contract):
    assert_close(contract("y[i] := (x[i] > 0) - (x[i] < 0)", x=[-2.0, 0.0, 3.0]), [-1, 0, 1], 0)


def test_a_scattered_maximum_starts_from_minus_infinity(contract):
    result = contract("(max) m[I[e] in range(3)] := h[e]", I=[0, 0, 1], h=[-5.0, -2.0, -7.0])
    assert_close(result, [-2, -7, -np.inf], 0)


@pytest.mark.parametrize(
    ("text", "inputs", "name", "expected"),
    [
        ("s := M[i,i]*v[i]", {"M": M, "v": [5.0, 7.0]}, "M", [[5.0, 0], [0, 7]]),
        ("s := M[i,j]*M[j,k]", {"M": M}, "M", [[7.0, 11], [9, 13]]),
        ("s := x[I[i]]*c[i]", {"x": [1, 2], "I": [0, 1], "c": [0.5, 1.5]}, "x", [0.5, 1.5]),
        ("s := a*x[i]", {"a": 3.0, "x": [1.0, 2.0]}, "a", 3.0),
        ("s := abs2(z[i])", {"z": [1 + 2j]}, "z", [2 + 4j]),
        ("s := real(x[i]*c[i])", {"x": [1.0, 1.0], "c": [2 + 3j, 1j]}, "x", [2.0, 0]),
        ("(*) s := x[i]", {"x": [5.0, 0.0, 7.0]}, "x", [0.0, 35, 0]),
        ("s := x[i]^p[i]", {"x": [0.0] * 3, "p": [0.0, 1.0, 2.0]}, "x", [0.0, 1, 0]),
        ("(max) s := x[i]", {"x": [0.3] * 200}, "x", [1 / 200] * 200),
        ("(max) s := x[i]^2 |> sqrt", {"x": [1.0, -3.0]}, "x", [0.0, -1]),
        ("s := where(x[i] > 0, x[i]*log(x[i]), 0)", {"x": [0.0, 1.0]}, "x", [0.0, 1]),
        (
            "d[i,j] := (X[i,k] - X[j,k])^2 |> sqrt",
            {"X": [[0.0, 0.0], [3.0, 4.0]]},
            "X",
            [[-1.2, -1.6], [1.2, 1.6]],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_gradient(text, inputs, name, expected):
    gradient = tc.contract_grad(text, **arrays(**inputs))[name]
    assert_close(gradient, expected)
    assert gradient.dtype == np.asarray(expected).dtype


def test_the_hessian_of_a_product_with_a_zero():
    hessian = tc.hessian("(*) s := x[i]", x=np.array([5.0, 0.0, 7.0]))["x"]["x"]
    assert_close(hessian, [[0, 7, 0], [7, 0, 5], [0, 5, 0]], 0)


def test_a_guarded_logarithm_gives_no_warning(contract):
    assert contract("s := where(x[i] > 0, x[i]*log(x[i]), 0)", x=[0.0, 1.0]) == 0
