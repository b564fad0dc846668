"""Subscripts, and how indices get their ranges."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences, interpret
from tests.support import (
    arrays,
    assert_close,
    assert_mentions,
    has_caret,
    inexact_names,
    prose,
    reference_loss,
    sample,
)

x, w, A, T = sample(6), sample(3), sample(3, 4), sample(2, 3, 4)
I = np.array([3, 0, 3, 1])
KNOWN = {"x": x, "w": w, "A": A, "T": T, "I": I, "c": -2, "n": 6, "r": 1, "step": 2}

VALUES = {
    # Fixed positions
    "y[i] := A[i,0]": A[:, 0],
    "y[i] := A[i,-1]": A[:, -1],
    "y[i] := A[i,$c]": A[:, -2],
    "s := x[$n-1]*A[-3,$c]": x[5] * A[0, 2],
    # Affine subscripts
    "d[i] := x[i+1] - x[i]": np.diff(x),
    "y[j] := x[2j]": x[::2],
    "y[i] := x[2*i+1]": x[1::2],
    "y[i] := x[$step*i+$r]": x[1::2],
    "y[i] := x[$n-1-i]": x[::-1],
    "y[i] := x[i+k]*w[k]": np.correlate(x, w),
    "y[i] := x[2*i+k]*w[k]": np.correlate(x, w)[::2],
    "y[i] := x[i+2*k]*w[k]": [x[0::2] @ w, x[1::2] @ w],
    "y[i] := x[i-k+2]*w[k]": np.convolve(x, w, "valid"),
    "y[i] := x[i+j+k]*w[j]*w[k]": np.correlate(np.correlate(x, w), w),
    "y[i] := x[i+j]*A[0,j+k]*w[k]": np.correlate(x, np.correlate(A[0], w)),
    "y[i] := w[i]*x[i+2]": w * x[2:5],
    "y[i] := x[i]*w[i+1]": x[:2] * w[1:],
    "y[i] := w[i+k]*x[k]": np.zeros(0),
    "y[i+_] := x[i+2]": x,
    "y[i+_] := x[i] - x[i-2]": x[2:] - x[:-2],
    "y[i+_] := x[-i]": x[::-1],
    "y[i+_] := x[-1-i]": x[::-1],
    "y[i+_] := i*x[i+2]": np.arange(-2, 4) * x,
    # Clauses
    "y[i] := x[i] (i in range(4))": x[:4],
    "s := x[i] (i in range(2, 5))": x[2:5].sum(),
    "s := x[i]*w[i] (i in range(2))": x[:2] @ w[:2],
    "s := x[i] (i in range(4, 2))": 0.0,
    "y[i+_] := x[i] (i in range(2, 5))": x[2:5],
    "y[i+_] := x[i+j] (j in range(-r, r+1))": np.convolve(x, np.ones(3), "valid"),
    "s := x[a+$r] (a in range(-1, 2))": x[:3].sum(),
    "s := x[-i] (i in range(-2, 1))": x[:3].sum(),
    "y[i] := x[i] (i in range(min(size(w, 0), n // 3)))": x[:2],
    "y[i] := x[i] (i in range(max(1, where(n > 5, size(A, -1), 2))))": x[:4],
    "y[k] := x[k] - mean[k](x[k]) (k in range(3))": x[:3] - x[:3].mean(),
    "m := size(x, 0) // 2; y[i] := x[i+$m] (i in range(m))": x[3:],
    # Boundaries
    "y[i] := x[mod(i+2)] (i in range(6))": np.roll(x, -2),
    "y[i] := x[i]*w[mod(-i)]": x * w[[0, 2, 1, 0, 2, 1]],
    "y[i] := w[clamp(i-2)] (i in range(7))": np.pad(w, 2, "edge"),
    "y[i+_] := w[pad(i, 2)]": np.pad(w, 2),
    "y[i+_] := w[pad(i, 1, 3)]": np.pad(w, (1, 3)),
    "y[i] := w[pad(i, 0, $step)]": np.pad(w, (0, 2)),
    "y[i] := x[i]*w[pad(i-1)]": x * np.pad(w, (1, 2)),
    "y[i+_] := cos(w[pad(i, 1, value=2)])": np.cos(np.pad(w, 1, constant_values=2)),
    "y[i] := x[pad(i+k-1, 1)]*w[k]": np.correlate(x, w, "same"),
    "(max) y[i] := x[pad(i+k-1, 1, value=-inf)] - 5 (k in range(3))": [
        x[max(i - 1, 0) : i + 2].max() - 5 for i in range(6)
    ],
    "y[i+_,j+_] := A[pad(i, 1),pad(j, 0, 2)]": np.pad(A, [(1, 1), (0, 2)]),
    "y[i] := w[mod(I[i])] + w[clamp(I[i])] + w[pad(I[i])]": w[I % 3] + w[I.clip(0, 2)] + np.append(w, 0)[I],
    # Gathers
    "y[i] := x[I[i]]": x[I],
    "y[i] := x[I[I[i]]]": x[I[I]],
    "y[i] := x[I[i]+k]*w[k]": np.correlate(x, w)[I],
    "y[j,i] := A[i,I[j]]": A[:, I].T,
    "y[j] := A[0,I[j]]*A[1,j]": A[0, I] * A[1],
    "y[i] := x[I[i+1]] - x[I[i]]": np.diff(x[I]),
    "s := x[I[0]]": x[3],
    "(argmax) k := x[i]; s := x[$k]": x.max(),
    "(argmin) K[i] := A[i,j]; y[i] := A[i,K[i]]": A.min(1),
    # Groups
    "y[(i,j),k] := T[i,j,k]": T.reshape(6, 4),
    "y[(k,i,j)] := T[i,j,k]": T.transpose(2, 0, 1).ravel(),
    "y[i] := x[(i,j)]*w[j]": x.reshape(2, 3) @ w,
    "y[j] := x[(i,j)]*w[i]": w @ x.reshape(3, 2),
    "y[j,i] := x[(i,j)] (j in range(2))": x.reshape(3, 2).T,
    "y[(i,j)] := w[i]*x[j]": np.kron(w, x),
    "y[(i,k)] := w[i] (k in range(2))": np.repeat(w, 2),
    "y[(k,i)] := w[i] (k in range(2))": np.tile(w, 2),
    # Ellipses
    "y[...] := T[...,k]": T.sum(-1),
    "y[k,...] := T[...,k]": np.moveaxis(T, -1, 0),
    "y[...] := x[...,k]": x.sum(),
    "y[...,k,i] := T[i,...,k]": T.transpose(1, 2, 0),
    "y[i] := T[i,...]*A[...]": np.tensordot(T, A),
    "y[...] := T[0,...]*A[...]": T[0] * A,
    "(max) s := T[...]": T.max(),
    # Axes of a new array
    "y[_,j] := A[i,j]": A.sum(0, keepdims=True),
    "y[i,i] := w[i]": np.diag(w),
    "y[i,i+1] := w[i]": np.diag(w, 1)[:3],
    "y[2*i] := w[i]": [w[0], 0, w[1], 0, w[2]],
    "y[i+1 in range(6)] := w[i]": np.pad(w, (1, 2)),
    "y[i in range(5)] := w[i]": np.pad(w, (0, 2)),
    "y[i in range(5)] := w[mod(i)]": w[[0, 1, 2, 0, 1]],
}


def inputs_of(text):
    return arrays(**{name: KNOWN[name] for name in tc.compile(text).inputs})


@pytest.mark.parametrize("text", VALUES)
def test_value(contract, text):
    assert_close(contract(text, **inputs_of(text)), VALUES[text])


@pytest.mark.parametrize("text", VALUES)
def test_gradient(text):
    inputs = inputs_of(text)
    assert_close(interpret(text, **inputs), VALUES[text])
    cotangent = sample(*np.shape(VALUES[text]))
    gradients = tc.contract_grad(text, **inputs, cotangent=cotangent, wrt=inexact_names(inputs))
    differences.check_gradients(reference_loss(text, cotangent), inputs, gradients)


def test_the_value_of_padding_can_be_differentiated():
    gradients = tc.contract_grad("y[i+_] := w[pad(i, 1, 2, value=fill)]^2", w=w, fill=5.0)
    assert_close(gradients, {"w": 2 * w, "fill": 30})


DO_NOT_FIT = {
    "s := x[i]*w[i]": ["i", "x", "w", 6, 3],
    "s := A[i,i]": ["i", "A", 3, 4],
    "s := A[i,j,k]": ["A", 2],
    "s := A[i,j,k,...]": ["A", 2],
    "s := A*w[i]": ["A"],
    "s := A[i,4]": ["A", 4],
    "s := A[i,-5]": ["A", 4],
    "s := x[$n]": ["x", 6],
    "s := size(A, 2)": ["A", 2],
    "y[i] := w[i] (i in range(4))": ["w", 3],
    "s := w[i] (i in range(-1, 2))": ["w"],
    "y[i] := x[i+1] (i in range(6))": ["x", 6],
    "y[i] := x[i]*x[i+k]*w[k]": ["x", 6],
    "y[i] := w[pad(i, 1)] (i in range(5))": ["w"],
    "y[i,j] := x[(i,j)] (j in range(4))": ["x", 6, 4],
    "y[i,j] := x[(i,j)]*w[i]*w[j]": ["x", 6],
    "y[...] := T[...]*A[...]": ["T", "A"],
    "y[...] := T[...,k]*A[...]": ["T", "A"],
    "y[i in range(2)] := w[i]": ["y", 2],
    "y[i+k in range(7)] := x[i]*w[k]": ["y", 7],
}


@pytest.mark.parametrize("text", DO_NOT_FIT)
def test_shapes_that_do_not_fit(text):
    with pytest.raises(tc.ShapeError) as caught:
        tc.contract(text, **inputs_of(text))
    assert has_caret(caught.value)
    assert_mentions(caught.value, *DO_NOT_FIT[text])


@pytest.mark.parametrize(
    "text",
    [
        "y[i] := w[0]",
        "y[i] := x[mod(i)]",
        "y[i] := x[clamp(i)]",
        "y[i] := x[pad(i)]",
        "y[i] := x[i+j]",
        "y[i,j] := x[(i,j)]",
        "y[e,i] := x[I[e]+i]",
        "s := sum[i](w[0])",
        "y[i] := x[i]*sum[i](i)",
        "(argmin) k := w[j]; y[i] := x[i+$k]",
    ],
)
def test_an_index_with_no_range(text):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.contract(text, **inputs_of(text))
    assert_mentions(caught.value, "i")
    assert "range(" in prose(caught.value)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("s := A[a+$r,a+$r]", "a in range("),
        ("y[i] := x[i+1]", "i+_"),
        ("y[i] := x[i] - x[i-1]", "i+_"),
        ("y[i] := w[pad(i, 1)]", "i+_"),
        ("y[i] := x[i] (i in range(1, 3))", "i+_"),
        ("y[i] := x[-i]", "i+_"),
        ("y[i] := x[i]*x[-i]", "x[$n-1-i]"),
        ("s := x[-1-i]", "x[$n-1-i]"),
    ],
)
def test_a_range_that_starts_in_the_wrong_place(text, advice):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.contract(text, **inputs_of(text))
    assert advice.replace(" ", "") in prose(caught.value).replace(" ", "")


@pytest.mark.parametrize("position", [-1, 3, 2**40])
@pytest.mark.parametrize(
    "text", ["y[e] := w[I[e]]", "y[I[e] in range(3)] := w[e]", "y[e] := w[pad(5*I[e], 1)]"]
)
def test_index_arrays_are_checked_on_every_call(contract, text, position):
    assert contract(text, w=w, I=[0, 0, 0]).shape == (3,)
    with pytest.raises(tc.TensorCalcError) as caught:
        contract(text, w=w, I=[0, position, 0])
    assert_mentions(caught.value, "I")


def test_index_arrays_are_checked_when_only_the_gradient_is_wanted():
    with pytest.raises(tc.TensorCalcError):
        tc.contract_grad("s := w[I[e]]", w=w, I=np.array([0, -1]))


def test_a_computed_fixed_position_counts_from_the_end_and_is_checked(contract):
    assert contract("k := J[e]; s := w[$k]", J=[1, 1], w=w) == w[2]
    assert contract("k := J[e]; s := w[$k]", J=[1, -2], w=w) == w[-1]
    for outside in (len(w), -len(w) - 1):
        with pytest.raises(tc.TensorCalcError):
            contract("k := J[e]; s := w[$k]", J=[outside], w=w)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_index_arrays_of_any_integer_type(contract, dtype):
    long = np.arange(400.0)
    assert_close(contract("y[e] := x[3*I[e]-1]", x=long, I=np.array([1, 127], dtype)), [2, 380])


def test_an_empty_index_array(contract):
    none = np.zeros(0, np.int64)
    assert_close(contract("y[e] := w[I[e]]", w=w, I=none), np.zeros(0))
    assert_close(contract("y[I[e] in range(2)] := v[e]", v=np.zeros(0), I=none), np.zeros(2))


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("y[e] := w[I[e]]", {"I": [0.0, 1.0]}),
        ("y[e] := w[I[e]]", {"I": [True, False, True]}),
        ("s := w[$c]", {"c": 1.0}),
        ("s := w[$c]", {"c": [0, 1]}),
        ("s := w[i] (i in range(n))", {"n": 2.5}),
    ],
    ids=str,
)
def test_subscripts_and_bounds_are_integers(text, inputs):
    with pytest.raises(tc.TensorCalcError) as caught:
        tc.contract(text, w=w, **arrays(**inputs))
    assert_mentions(caught.value, *inputs)


@pytest.mark.parametrize("boundary", ["mod", "clamp"])
def test_an_empty_axis_has_no_edge(boundary):
    with pytest.raises(tc.ShapeError):
        tc.contract(f"y[i] := x[{boundary}(i)] (i in range(2))", x=np.zeros(0))


def test_scalars_that_set_ranges_are_read_on_every_call(contract):
    for n in (2, 5, 0, 2):
        assert_close(contract("y[i] := x[i+$c] (i in range(n))", x=x, n=n, c=n % 2), x[n % 2 :][:n])


@pytest.mark.parametrize(
    "text", ["n := I[e]; y[i] := w[0] (i in range(n))", "(max) n := I[e] |> _ + 1; y[I[e] in range(n)] := 1"]
)
def test_shapes_never_depend_on_contents(text):
    with pytest.raises(tc.TensorCalcError):
        tc.contract(text, **inputs_of(text))


def test_no_empty_range_is_offered():
    with pytest.raises(tc.ShapeError) as caught:
        tc.contract("y[i] := x[i+7]", x=np.ones(5))
    assert "range(-2)" not in str(caught.value)


@pytest.mark.parametrize("length", [5, 50_000])
@pytest.mark.parametrize("formula", ["i + 2", "i - 1", "2*i", "-1", "i*i", "J[i] - K[i] + i + 1"])
@pytest.mark.parametrize(
    "use",
    [
        "y[i] := x[I[i]]",
        "y[I[i] in range(size(x,0))] := x[i]",
        "z[i] := v[i] (i in range(size(x,0))); y[i] := z[I[i]]",
    ],
)
def test_a_computed_index_array_is_checked(length, formula, use):
    text = f"K[i] := J[i]; I[i] := {formula} (i in range(size(x,0))); {use}"
    inputs = {"x": np.ones(length), "v": np.ones(3 * length), "J": np.arange(length)}
    inputs = {name: inputs[name] for name in tc.compile(text).inputs}
    for function in (tc.contract, tc.value_and_grad):
        with pytest.raises(tc.InputError, match="leads to position"):
            function(text, **inputs)


def test_a_computed_index_array_keeps_to_the_margins_of_padding():
    text = "I[i] := i + 2 (i in range(6)); y[i] := x[pad(I[i], {})]"
    assert_close(tc.contract(text.format(2), x=x), np.append(x[2:], [0, 0]))
    with pytest.raises(tc.InputError, match="leads to position 7"):
        tc.contract(text.format(1), x=x)


@pytest.mark.parametrize("length", [5, 50_000])
def test_a_computed_index_array_within_its_range(length):
    text, v = "I[i] := 2*i + 1 (i in range(size(v,0)//2)); y[i] := v[I[i]]", sample(length)
    assert_close(tc.contract(text, v=v), v[1::2])


def test_a_computed_index_array_wraps_as_a_stored_one_does():
    v, positions = sample(20_000), np.arange(20_000) * 2**62
    text = f"I[i] := i*{2**62} (i in range(size(v,0))); y[i] := v[mod(I[i])]"
    assert_close(tc.contract(text, v=v), v[positions % 20_000])
