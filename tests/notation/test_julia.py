"""`from_julia`, against what Julia computed, and against what its packages' manuals say."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.cases import TULLIO_CASES, decode, decode_all, value_tolerance
from tests.cases.julia import CONTRACTIONS, TULLIO_SPELLINGS
from tests.notation.support import offers, refusal
from tests.support import assert_close, has_caret, sample

CASES = {case.id: case.values[0] for case in TULLIO_CASES}
X = np.array([1, 2, 4, 8, 16])
A = np.array([[1, 2], [3, 4]])


def run(text, **inputs):
    program = tc.from_julia(text)
    assert "@" not in str(program).replace("@tullio (", "") and tc.compile(str(program)) == program
    return program(**inputs)


@pytest.mark.parametrize("name", TULLIO_SPELLINGS)
def test_it_gives_what_tullio_gave(name):
    case = CASES[name]
    inputs = {key: value + (key in "IJc") for key, value in decode_all(case["inputs"]).items()}
    result = run(f"@tullio {TULLIO_SPELLINGS[name]}", **inputs)
    assert_close(result, decode(case["result"]), value_tolerance(case))


@pytest.mark.parametrize(("text", "subscripts", "names"), CONTRACTIONS)
def test_contractions(text, subscripts, names):
    inputs = {name: sample(3, 3, seed=seed, complex=True) for seed, name in enumerate(names.upper())}
    operands = [inputs[name] if name.isupper() else inputs[name.upper()].conj() for name in names]
    assert_close(run(text, **inputs), np.einsum(subscripts, *operands))


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        ("@tullio y[i] := A[i,1]", {"A": A}, [1, 3]),
        ("@tullio y[i] := x[2i] + x[2i+1]", {"x": X}, [6, 24]),
        ("@tullio y[i] := i*x[i]", {"x": X[:2]}, [1, 4]),
        ("@tensor t = A[1,1]", {"A": A}, 5),
        ("Tullio.@tullio y[i] := A[end, i] - A[begin, i]", {"A": A}, [2, 2]),
        ("@tullio y[i] := A[i, j] / size(A, 2) / length(A)", {"A": A[:1]}, [0.75]),
        ("@tullio y[i] := x[i] % 3 + 10(x[i] ÷ 3)", {"x": np.array([-7, 7])}, [-21, 21]),
        ("@tullio y[i] := x[i] % -3 + 10 * div(x[i], -3)", {"x": np.array([-7, 7])}, [19, -19]),
        ("@tullio y[i] := mod(x[i], 3) + 10fld(x[i], 3)", {"x": np.array([-7, 7])}, [-28, 21]),
        ("@tullio y[i] := 0.5*x[i] + 2.5/x[i] + 1f-1 + 2. * .25", {"x": X[:2]}, [3.6, 2.85]),
        ("@tullio y[i] := 1/2x[i] + 2^2x[i] + 2x[i]^2", {"x": X[:2]}, [6.5, 24.25]),
        ("@tullio y[i] := 1 < x[i] < 8 && !(i == 2) ? 1 : x[i] > 8 ? 2 : 3", {"x": X}, [3, 3, 1, 3, 2]),
        ("@tullio (max) y[i] := A[i, j] init=3", {"A": A}, [3, 4]),
        ("@tullio y[i] := A[i, j] init=10", {"A": A}, [13, 17]),
        ("@tullio y[i] *= A[i, j]", {"A": A, "y": np.array([2, 2])}, [4, 24]),
        ("@einsum y[i] *= A[i, j]", {"A": A, "y": np.array([2, 2])}, [6, 14]),
        ("@einsum y[i] := A[i, j] + b[i]", {"A": A, "b": X[:2]}, [5, 11]),
        ("@tensor y[i] := A[i, j] * b[j] + b[i]", {"A": A, "b": X[:2]}, [6, 13]),
        ("@tensor s = (b[i] * A[i, j] * b[j]) / (b[i] * b[i])", {"A": A, "b": X[:2]}, 27 / 5),
        ("@tensor y[i] := b[i] / norm(A)", {"A": np.array([[3, 0], [0, 4]]), "b": X[:2]}, [0.2, 0.4]),
        ("@tensor y[i] := env.C[i, j] * data(v)[j]", {"env_C": A, "data_v": X[:2]}, [5, 11]),
        ("@tullio y[i] := M[i][j] * bᵗ⁻¹[j]", {"M": A, "bt_minus_1": X[:2]}, [5, 11]),
        ("@tullio s := k^2 (k in 2:4)", {}, 29),
        (
            "@tullio y[i+_] := B[pad(i+k, 2)] * C[k] pad=1",
            {"B": np.full(4, 2), "C": np.array([1, 0, -1])},
            [-1, -1, 0, 0, 1, 1],
        ),
    ],
)
def test_julias_meanings(text, inputs, expected):
    np.testing.assert_allclose(run(text, **inputs), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [("@tullio y[i] := x[I[i]]", {"I": [1, 0]}), ("@tullio y := x[$c]", {"c": 0})],
)
def test_position_zero_is_outside_the_array(text, inputs):
    with pytest.raises(tc.TensorCalcError):
        run(text, x=X, **inputs)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y[i] := x[i]", "no macro"),
        ("@cast y[i] := x[i]", "`@cast`"),
        ("@tullio y[i] := x[i] * @SVector [1, 2]", "`@SVector`"),
        ("@tullio y[i] := besselj(0, x[i])", "`besselj`"),
        ("@tullio y[i] := sum(x[i, j] for j in 1:3)", "`for`"),
        ("@tullio y[i] := x[i] speed=true", "`speed=true`"),
        ("@tullio (lcm) y[i] := A[i, j]", "`(lcm)`"),
        ("@tullio y[i] := A[i, j] / length(x)", "number of axes"),
        ("@tullio y[i] := A[i, :]", "`:`"),
        ("@tullio y[i] := A[i, 0]", "start at 1"),
        ("@tullio y[i] := x[i] (i in 1:2:5)", "`1:2:5`"),
        ("@tullio y[I[i]] := x[i]", "last write"),
        ("@tullio y[i] := p[i].x", "fields"),
        ("@tullio y[i] := p[i].x[j]", "depends on an index"),
        ("@tullio y[i] := f(i)[j] * x[i]", "depends on an index"),
        ("@tullio y[i] := a.b[i] * a_b[i]", "same name"),
        ("@tensor y[i] := A[i, j]", "leaves i, j open"),
        ("@tensor s = x[i] * x[i] * x[i]", "more than twice"),
        ("@tensor y[i] := x[i] + A[j, j]", "different labels"),
        ("@tensor y[i] := T'[i, j, j]", "only a matrix"),
        ("@tensor y[i] := x[i+1]", "a name or a whole number"),
        ("@tullio y[i] := 0x1f * x[i]", "cannot be translated"),
        ("@tullio y[i] := x[i] +", "stops short"),
        ("@tullio y[i] := __import__('os')", "cannot be translated"),
    ],
)
def test_the_rest_is_refused_by_name(text, words):
    with pytest.raises(tc.ParseError) as caught:
        tc.from_julia(text)
    assert words in str(caught.value) and has_caret(caught.value)


@pytest.mark.parametrize(
    "right", ["(" * 999 + "x[i]" + ")" * 999, "-" * 5000 + "x[i]", "x[i]" + " ÷ 2" * 40, "x[i]" + "'" * 5000]
)
def test_limits(right):
    with pytest.raises(tc.LimitError):
        tc.from_julia(f"@tullio y[i] := {right}")


def test_it_takes_text_only():
    with pytest.raises(tc.InputError, match="text"):
        tc.from_julia(None)


@pytest.mark.parametrize(
    ("text", "translation"),
    [
        ("@tullio y[i] := A[i,1] threads=false", "y[i] := A[i,0]"),
        ("@tullio threads=false y[i] := A[i,1]", "y[i] := A[i,0]"),
        ("Tullio.@tullio y[i] := A[i,end]", "y[i] := A[i,size(A,1)-1]"),
        ("@tullio y[i] := x[i+k] (k in 1:3)", "y[i+_] := x[i+k] (k in range(1, 4))"),
        ("@tensor y[a] := A[a b; c] * B[c; b]", "y[a] := A[a,b,c] * B[c,b]"),
        ("y[a] := A[a b; c] * B[c; b]", "y[a] := A[a,b,c] * B[c,b]"),
        (
            "@tensor begin\n y[a] := A[a,b]*x[b]\n s = y[a]*y[a]\nend",
            "y[a] := A[a,b] * x[b]; s := y[a] * y[a]",
        ),
        ("@einsum y[i] := A[i,j] + b[i]", "(+) y[i] := A[i,j] + b[i]"),
    ],
)
def test_an_error_for_plain_julia_shows_the_translation(text, translation):
    assert offers(refusal(text)) == [translation]
