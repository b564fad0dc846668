"""Whatever NumPy can read as an array of numbers works. What it would misread is refused by name."""

import array
from fractions import Fraction

import numpy as np
import pytest

import tensorcalc as tc
from tests.generators import with_layout
from tests.support import assert_close, sample

MASKED = np.ma.array([1.0, 2.0], mask=[False, True])


class Convertible:
    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return self.value


def read_only(values, folder):
    values.flags.writeable = False
    return values


def mapped(values, folder):
    values.tofile(folder / "values")
    return np.memmap(folder / "values", values.dtype, "r", shape=values.shape)


KINDS = {
    "list": lambda values, folder: values.tolist(),
    "rows": lambda values, folder: tuple(values),
    "read-only": read_only,
    "big-endian": lambda values, folder: values.astype(">f8"),
    "unaligned": lambda values, folder: with_layout(values, "unaligned"),
    "field of a record": lambda values, folder: np.rec.fromarrays([values > 0, values]).f1,
    "broadcast": lambda values, folder: np.broadcast_to(values[0], values.shape),
    "memory-mapped": mapped,
    "__array__": lambda values, folder: Convertible(values),
    "buffer": lambda values, folder: memoryview(values),
}


@pytest.mark.parametrize("side", [3, 150], ids=["small", "compiled"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_array_on_each_route(kind, side, tmp_path):
    A = np.tile(sample(side), (side, 1)) if kind == "broadcast" else sample(side, side)
    given = KINDS[kind](A.copy(), tmp_path)
    assert_close(tc.contract("C[i,l] := A[i,j]*A[j,k]*A[k,l]", A=given), A @ A @ A)
    value, gradients = tc.value_and_grad("y[i,j] := sin(A[j,i])", A=given, cotangent=given)
    assert_close((value, gradients["A"]), (np.sin(A.T), A.T * np.cos(A)))
    assert type(value) is np.ndarray and value.flags.writeable


@pytest.mark.parametrize("value", [range(3), array.array("i", [1, 2]), [True, 2.0], (np.float32(3),)])
def test_sequences(value):
    assert tc.contract("s := x[i]", x=value) == 3


@pytest.mark.parametrize(
    ("value", "word"),
    [
        (MASKED, "masked"),
        ([MASKED], "masked"),
        ([[MASKED]], "masked"),
        ([1.0, np.ma.masked], "masked"),
        (Convertible(MASKED), "masked"),
        ([[1.0], [1.0, 2.0]], "ragged"),
        (["1", "2"], "strings"),
        (np.array(["1"], "T"), "strings"),
        ("12", "str"),
        ([Fraction(1, 2)], "objects"),
        (np.array([1.0], object), "objects"),
        (np.array(["2020"], "M8[Y]"), "datetime"),
        ({1.0}, "set"),
        (None, "None"),
    ],
)
def test_refusals(value, word):
    with pytest.raises(tc.InputError, match=f"^x .*{word}"):
        tc.contract("s := x[...]", x=value)


def test_a_sparse_array_in_a_list_is_refused():
    from scipy.sparse import csr_array

    with pytest.raises(tc.InputError, match="x is a sparse array"):
        tc.contract("s := x[i,j,k]", x=[csr_array(np.eye(2))])
