"""New arrays, scatters and updates."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences, interpret
from tests.support import arrays, assert_close, assert_mentions, inexact_names, reference_loss, sample

inf = np.inf
KNOWN = {
    "y": [10.0, 20.0, 30.0, 40.0],
    "x": [1.0, 2.0, 3.0, 4.0],
    "v": [5.0, 50.0, 7.0],
    "w": [1.0, 10.0],
    "I": [2, 0, 2],
    "M": [[1.0, 2.0], [3.0, 4.0]],
}


def inputs_of(text):
    return arrays(**{name: KNOWN[name] for name in tc.compile(text).inputs})


NEW_ARRAYS = {
    "x[i] := x[i+1] - x[i]": [1, 1, 1],
    "M[i,j] := M[j,i]": [[1, 3], [2, 4]],
    "M := M[i,i]": 5,
    "a[i] := 2*w[i]; a[i,j] := a[i]*a[j]; a[i] := a[i,j]": [44, 440],
    "a[i] := w[i]; b[i] := 3*a[i]; a[i] := b[i] + a[i]; c[i] := a[i]*b[i]": [12, 1200],
    "h[I[e] in range(4)] := v[e]": [50, 0, 12, 0],
    "(*) h[I[e] in range(4)] := v[e]": [50, 1, 35, 1],
    "(mean) h[I[e] in range(4)] := v[e]": [50, 0, 6, 0],
    "(mean) h[I[e] in range(3)] := v[e]*w[k]": [275, 0, 33],
    "h[I[e] in range(3), k] := v[e]*w[k]": [[50, 500], [0, 0], [12, 120]],
    "h[I[e] in range(3), e] := v[e]": [[0, 50, 0], [0, 0, 0], [5, 0, 7]],
    "h[I[e]+k in range(size(x, 0))] := v[e]*w[k]": [50, 500, 12, 120],
    "h[i+k] := x[i]*w[k]": [1, 12, 23, 34, 40],
    "h[2*i+k] := w[i]*v[k]": [5, 50, 57, 500, 70],
    "(max) h[i+k] := x[i]*w[k]": [1, 10, 20, 30, 40],
    "(mean) h[i+k] := x[i]*w[k]": [1, 6, 11.5, 17, 40],
    "(*) h[i+k] := x[i]*w[k]": [1, 20, 60, 120, 40],
    "(max) D[i,i] := M[i,j] - 9": [[-7, 0], [0, -5]],
    "Z := zeros_like(M); Z[i,0] = w[i]": [[1, 0], [10, 0]],
    "Z := zeros_like(x); Z[I[e]] += v[e]; Z[i] -= x[i]": [49, -2, 9, -4],
    "a[i] := w[i]; b[i] := a[i]; a[i] *= w[i]; c[i] := a[i] - b[i]": [0, 90],
}
UPDATES = {
    "y[i] = x[i]": [1, 2, 3, 4],
    "y[i] += x[i]": [11, 22, 33, 44],
    "y[i] -= x[i]*w[k]": [-1, -2, -3, -4],
    "y[i] *= x[i]": [10, 40, 90, 160],
    "y[i] *= y[i]": [100, 400, 900, 1600],
    "(+) y[i] *= w[k]": [110, 220, 330, 440],
    "(*) y[i] *= v[k]": [17500, 35000, 52500, 70000],
    "@tullio y[i] *= v[k]": [17500, 35000, 52500, 70000],
    "(max) y[i] += w[k]": [20, 30, 40, 50],
    "(max) y[i] ^= 9*x[i]*x[i]": [10, 36, 81, 144],
    "(min) y[I[e]] ^= v[e]": [10, 20, 5, 40],
    "y[i] = 7": [7, 7, 7, 7],
    "y[i] = i": [0, 1, 2, 3],
    "y[-1] = w[k]": [10, 20, 30, 11],
    "y[i] = x[i] (i in range(1, 3))": [10, 2, 3, 40],
    "y[i] = x[i-1]": [10, 1, 2, 3],
    "y[i+1] = w[i]": [10, 1, 10, 40],
    "y[2*i] -= w[i]": [9, 20, 20, 40],
    "y[i] = x[i]*w[k] |> _ + y[i]": [21, 42, 63, 84],
    "y[i] = y[i] - mean[j](y[j])": [-15, -5, 5, 15],
    "y[i] = y[i]/y[0]": [1, 2, 3, 4],
    "y[(i,j)] += M[j,i]": [11, 23, 32, 44],
    "y[...] += x[...]": [11, 22, 33, 44],
    "y[I[e]] = v[e]": [50, 20, 12, 40],
    "(max) y[I[e]] = v[e]": [50, 20, 7, 40],
    "(mean) y[I[e]] += v[e]": [60, 20, 36, 40],
    "y[I[e]] -= v[e]": [-40, 20, 18, 40],
    "(*) y[I[e]] *= v[e]": [500, 20, 1050, 40],
    "(+) y[I[e]] *= v[e]": [500, 20, 360, 40],
    "y[i+k] += v[i]*w[k]": [15, 120, 537, 110],
    "y[mod(i+3)] = v[i]": [50, 7, 30, 5],
    "y[clamp(i+2)] += v[i]": [10, 20, 35, 97],
    "y[pad(i+2)] = v[i]": [10, 20, 5, 50],
    "y[pad(i-1, 1)] += v[i]": [60, 27, 30, 40],
    "y[i] += x[i]; y[i] *= x[i]": [11, 44, 99, 176],
}


def with_given(text):
    """The update with its inputs listed, which makes `y` one of them whatever the operator."""
    names = [name for name in KNOWN if f"{name}[" in text]
    return f"given {', '.join(names)}\n{text}"


EVERY = NEW_ARRAYS | {with_given(text): expected for text, expected in UPDATES.items()}


@pytest.mark.parametrize("text", EVERY)
def test_value(contract, text):
    assert_close(contract(text, **inputs_of(text)), EVERY[text])


@pytest.mark.parametrize("text", EVERY)
def test_gradient(text):
    inputs = inputs_of(text)
    assert_close(interpret(text, **inputs), EVERY[text])
    cotangent = sample(*np.shape(EVERY[text]))
    gradients = tc.contract_grad(text, **inputs, cotangent=cotangent, wrt=inexact_names(inputs))
    differences.check_gradients(reference_loss(text, cotangent), inputs, gradients)
    assert_close(inputs, inputs_of(text), 0)


@pytest.mark.parametrize("text", NEW_ARRAYS)
def test_a_new_array_leaves_the_inputs_alone(text):
    inputs = inputs_of(text)
    tc.contract(text, **inputs)
    assert_close(inputs, inputs_of(text), 0)


@pytest.mark.parametrize("text", UPDATES)
def test_an_update_is_made_in_place_and_returned(text):
    inputs = inputs_of(with_given(text))
    assert tc.contract(text, **inputs) is inputs["y"]
    assert_close(inputs, inputs_of(with_given(text)) | {"y": UPDATES[text]})


@pytest.mark.parametrize(
    ("prefix", "entries", "expected"),
    [
        ("max", [-5.0, -2.0, -7.0], [-2, -inf, -5]),
        ("min", [5.0, 2.0, 7.0], [2, inf, 5]),
        ("max", [np.nan, 2.0, 7.0], [2, -inf, np.nan]),
        ("logsumexp", [1.0, 2.0, 1.0], [2, -inf, 1 + np.log(2)]),
        ("&", [True, True, False], [True, True, False]),
        ("|", [True, False, False], [False, False, True]),
        ("+", [True, True, True], [1, 0, 2]),
    ],
)
def test_unaddressed_entries_hold_the_identity(contract, prefix, entries, expected):
    assert_close(contract(f"({prefix}) h[I[e] in range(3)] := v[e]", I=KNOWN["I"], v=entries), expected)


def test_a_histogram(contract):
    I = np.random.default_rng(0).integers(10, size=500)
    assert_close(contract("h[I[n] in range(12)] := 1", I=I), np.bincount(I, minlength=12))


def test_boolean_updates(contract):
    inputs = {"y": [False, True, False, True], "x": [False, False, True, True]}
    assert_close(contract("(|) y[i] ^= x[i]", **inputs), [False, True, True, True])
    assert_close(contract("(&) y[i] ^= x[i]", **inputs), [False, False, False, True])


def test_an_update_writes_through_a_view():
    base = np.zeros((3, 4))
    tc.contract("y[i,j] += M[i,j]", y=base[::2, ::-2].T, M=np.array(KNOWN["M"]))
    assert_close(base, [[0, 3, 0, 1], [0, 0, 0, 0], [0, 4, 0, 2]])


def test_an_update_from_an_overlapping_view():
    base = np.arange(6.0)
    tc.contract("y[i] += x[i]", y=base[1:], x=base[:-1])
    assert_close(base, [0, 1, 3, 5, 7, 9])


def test_a_product_written_over_one_of_its_factors():
    A, B = sample(20, 20), sample(20, 20, seed=1)
    expected = A @ B
    tc.contract("A[i,k] = A[i,j]*B[j,k]", A=A, B=B)
    assert_close(A, expected)


def test_an_update_that_is_not_the_result_is_still_made():
    y = np.array([1.0, 2.0])
    before, after = tc.contract("a[i] := y[i]; y[i] += 10; s := y[i]; return a, s", y=y)
    assert_close((before, after, y), ([1, 2], 23, [11, 12]))


def test_an_update_after_the_name_was_reassigned_spares_the_caller():
    y = np.array([1.0, 2.0])
    assert_close(tc.contract("y[i] := y[i]; y[i] += 10", y=y), [11, 12])
    assert_close(y, [1, 2])


def test_only_contract_writes_to_the_caller():
    text, y, x = "y[i] *= x[i]", np.array([1.0, 2.0]), np.array([3.0, 4.0])
    values = [
        tc.value_and_grad(text, y=y, x=x)[0],
        tc.vjp(text, y=y, x=x)[0],
        tc.jvp(text, y=y, x=x, tangents={"x": x})[0],
    ]
    assert_close(tuple(values), ([3, 8],) * 3)
    assert_close(tc.jacobian(text, y=y, x=x), {"y": np.diag([3, 4]), "x": np.diag([1, 2])})
    assert_close(y, [1, 2], 0)


class TestOptionalTargets:
    TEXT = "y[i] = 2*x[i]"

    def test_is_new_unless_passed_by_keyword(self):
        x = np.ones(2)
        assert_close(tc.contract(self.TEXT, x=x), [2, 2])
        assert_close(tc.contract(self.TEXT, x), [2, 2])
        assert_close(tc.contract(self.TEXT, {"x": x}), [2, 2])
        assert_close(x, [1, 1])

    def test_a_mapping_that_holds_the_name_is_refused(self):
        y = np.zeros(2)
        with pytest.raises(tc.InputError) as caught:
            tc.contract(self.TEXT, {"x": np.ones(2), "y": y})
        assert_mentions(caught.value, "y")
        assert_close(y, [0, 0])

    def test_given_makes_it_an_input(self):
        y = np.zeros(2)
        tc.contract(f"given x, y\n{self.TEXT}", {"x": np.ones(2), "y": y})
        assert_close(y, [2, 2])
        with pytest.raises(tc.InputError):
            tc.contract(f"given x, y\n{self.TEXT}", x=np.ones(2))

    def test_the_program_keeps_both_readings(self):
        program, y = tc.compile(self.TEXT), np.zeros(2)
        assert tuple(program.inputs) == ("x",)
        assert ":=" not in str(program)
        assert "given" not in str(program)
        tc.contract(str(program), x=np.ones(2), y=y)
        assert_close(y, [2, 2])

    def test_other_updates_need_their_target(self):
        with pytest.raises(tc.InputError) as caught:
            tc.contract("y[i] += x[i]", x=np.ones(2))
        assert_mentions(caught.value, "y")

    @pytest.mark.parametrize("text", ["y[mod(i)] = v[i]", "y[I[e]] = v[e]"])
    def test_as_a_new_array_it_follows_the_rules_for_those(self, text):
        with pytest.raises(tc.TensorCalcError):
            tc.contract(text, **inputs_of(text))


@pytest.mark.parametrize(
    ("text", "others"),
    [
        ("y[i] = v[i]", {"v": [1.0, 2.0]}),
        ("y[i,j] = v[i]*v[j]", {"v": [1.0, 2.0]}),
        ("y[i+3] = v[i] (i in range(2))", {"v": [1.0, 2.0]}),
        ("y[I[e]] += v[e]", {"I": [0, 4], "v": [1.0, 2.0]}),
        ("y[I[e]] = v[e]", {"I": [0, -1], "v": [1.0, 2.0]}),
        ("y[i] += v[i]", {"v": [1j] * 4}),
        ("y[i] += 1; s := y[I[e]]", {"I": [0, 4]}),
        ("y[i] += 1; s := y[i]*v[i]", {"v": [1.0, 2.0]}),
        ("y[i] += 1; n[i] += y[i]", {"n": [1, 2, 3, 4]}),
        ("y[i] = y[i-1] + v[i]", {"v": [1.0] * 4}),
        ("y[i] *= v[k]", {"v": [1.0, 2.0]}),
        ("y[I[e]] *= v[e]", {"I": [0, 0], "v": [1.0, 2.0]}),
        ("y[i] += v[k] |> sqrt", {"v": [1.0, 2.0]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_after_an_error_the_caller_has_what_it_had(text, others):
    inputs = arrays(y=KNOWN["y"], **others)
    with pytest.raises(tc.TensorCalcError):
        tc.contract(text, **inputs)
    assert_close(inputs, arrays(y=KNOWN["y"], **others), 0)


def test_a_read_only_target_is_refused_before_anything_is_written():
    y, z = np.zeros(2), np.zeros(2)
    z.flags.writeable = False
    with pytest.raises(tc.InputError) as caught:
        tc.contract("y[i] += 1; z[i] += y[i]", y=y, z=z)
    assert_mentions(caught.value, "z")
    assert_close(y, [0, 0], 0)


def test_a_long_program():
    x = sample(3)
    text = "\n".join(["y[i] := x[i]"] + ["y[i] := sin(y[i]) + x[i]/8"] * 300)
    value, slope = x, np.ones(3)
    for _ in range(300):
        value, slope = np.sin(value) + x / 8, np.cos(value) * slope + 1 / 8
    assert_close(tc.value_and_grad(text, x=x), (value, {"x": slope}))


def test_an_object_that_only_converts_to_an_array_is_not_updated_behind_its_back():
    class Table:
        def __array__(self, dtype=None, copy=None):
            return np.ones(3)

    with pytest.raises(tc.InputError, match="a Table cannot be written to"):
        tc.contract("y[i] += x[i]", y=Table(), x=np.ones(3))


def test_a_bad_position_names_the_target():
    with pytest.raises(tc.InputError, match="of y"):
        tc.contract("y[I[i] in range(2)] := tanh(M[i,j])", I=[0, 2], M=np.ones((2, 2)))
