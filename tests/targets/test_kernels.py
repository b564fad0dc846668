"""Compiled loops against the loop interpreter, the array executor and NumPy."""

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.targets.cpu.kernels import emit, panels, scheduling, tiling
from tensorcalc.targets.cpu.machine_code import Machine
from tests.cases import TULLIO_CASES, decode, decode_all, gradient_tolerance, value_tolerance
from tests.generators import generate, seeds, with_layout
from tests.reference import differences, interpret
from tests.support import assert_close, forget_plans, inexact_names, sample

pytestmark = pytest.mark.usefixtures("compile_every_loop")

#: LLVM splits a vector that is too wide for the processor, so any of these can run anywhere.
MACHINES = [Machine(32, 16), Machine(64, 32), Machine(16, 32)]


@pytest.fixture
def without_kernels(monkeypatch):
    def run(call):
        with monkeypatch.context() as patch:
            patch.setattr("tensorcalc.planning.costs.LEAST_COMPILED_POINTS", np.inf)
            forget_plans()
            result = call()
        forget_plans()
        return result

    return run


@pytest.mark.parametrize("case", TULLIO_CASES)
def test_tullio_cases(case):
    inputs = decode_all(case["inputs"])
    if not case.get("gradients"):
        assert_close(tc.contract(case["source"], **inputs), decode(case["result"]), value_tolerance(case))
        return
    value, gradients = tc.value_and_grad(case["source"], **inputs, cotangent=decode(case["cotangent"]))
    assert_close(value, decode(case["result"]), value_tolerance(case))
    for name, expected in decode_all(case["gradients"]).items():
        assert_close(gradients[name], expected, gradient_tolerance(case))


@pytest.mark.parametrize("seed", seeds(25, family=11))
def test_generated_values_against_the_interpreter(seed):
    text, inputs = generate(seed, lengths=(2, 6), layouts=True)
    expected = interpret(text, **inputs)
    assert_close(tc.contract(text, **inputs), expected, 1e-10)


@pytest.mark.parametrize("seed", seeds(25, family=12))
def test_generated_gradients_at_every_remainder(seed, without_kernels, monkeypatch):
    monkeypatch.setattr(scheduling, "host", lambda: MACHINES[seed % 3])
    text, inputs = generate(seed, lengths=(3, 21), layouts=True, statements=(1, 2))
    print(text, {name: np.shape(value) for name, value in inputs.items()})
    value = without_kernels(lambda: tc.vjp(text, **inputs, wrt=())[0])
    cotangent = differences.random_like(value, np.random.default_rng(seed))

    def call():
        return tc.value_and_grad(text, **inputs, cotangent=cotangent, wrt=inexact_names(inputs))

    expected, (actual, gradients) = without_kernels(call), call()
    assert_close(actual, expected[0], 1e-9)
    for name in gradients:
        assert_close(gradients[name], expected[1][name], 1e-8)


#: Each takes a different kind of schedule. The letters name the axes' lengths.
SCHEDULES = [
    ("D[i,j] := (X[i,k] - Y[j,k])^2", {"X": "nk", "Y": "mk"}),
    ("s := X[i,j]*log(Y[j,i])", {"X": "nm", "Y": "mn"}),
    ("(max) C[i,j] := A[i,k] + B[k,j]", {"A": "nk", "B": "km"}),
    ("(logsumexp) C[i,j] := A[i,k] + B[k,j]", {"A": "nk", "B": "km"}),
    ("y[i] := exp(-sum[d]((x[i,d] - z[j,d])^2))*w[j]", {"x": "n3", "z": "m3", "w": "m"}),
    ("Y[i,j] := X[i+a,pad(j+b-1)]*K[a,b] (j in range(size(X,1)))", {"X": "nm", "K": "23"}),
    ("L[i,j] := U[mod(i+1),j] + U[i,mod(j-1)] - U[clamp(i-2),clamp(2*j)]*U[i,j]", {"U": "nm"}),
    ("Y[p,d] := E[I[p,t],d]*w[p,t]", {"E": "km", "I": "n5", "w": "n5"}),
    ("(min) y[j] := A[i,j]*b[i]", {"A": "nm", "b": "n"}),
    ("(*) y[i] := A[i,j,k]", {"A": "n3k"}),
    ("P[c,a,b] := T[a,b,c] + 1", {"T": "nkm"}),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("number", "case"), list(enumerate(SCHEDULES)), ids=[text for text, _ in SCHEDULES])
def test_each_kind_of_schedule(number, case, dtype, without_kernels, monkeypatch):
    # With a tiny cache, small arrays get the blocks that large ones would.
    monkeypatch.setattr("tensorcalc.planning.rates.OWN_CACHE_BYTES", 4096)
    text, shapes = case
    random = np.random.default_rng([number, np.dtype(dtype).itemsize])
    lengths = {"n": random.integers(65, 140), "m": random.integers(65, 140), "k": random.integers(9, 20)}
    inputs = {}
    for name, letters in shapes.items():
        shape = [lengths.get(letter) or int(letter) for letter in letters]
        array = random.integers(0, 9, shape) if name == "I" else (0.5 + random.random(shape)).astype(dtype)
        inputs[name] = with_layout(array, ["contiguous", "unaligned", "reversed"][number % 3])
    cotangent = random.random(np.shape(without_kernels(lambda: tc.contract(text, **inputs)))).astype(dtype)

    def call():
        return tc.value_and_grad(text, **inputs, cotangent=cotangent)

    (value, gradients), (expected, expected_gradients) = call(), without_kernels(call)
    tolerance = 1e-11 if dtype == np.float64 else 3e-5
    assert_close(value, expected, tolerance)
    for name in gradients:
        assert gradients[name].dtype == dtype
        assert_close(gradients[name], expected_gradients[name], tolerance)


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_every_length_of_a_row(machine, monkeypatch):
    monkeypatch.setattr(scheduling, "host", lambda: machine)
    for length in range(2, 70):
        x = np.arange(length, dtype=float) ** 2
        assert tc.contract("s := abs(x[i] - 7)", x=x) == np.abs(x - 7).sum()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_integers(dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    a, b = random.integers(limits.min, limits.max, (2, 77), dtype, endpoint=True)
    a[:3], b[:3] = limits.min, np.array([0, 1, -1]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = a // b + a % b * np.maximum(a, b) - np.abs(a) * np.sign(b)
    result = tc.contract(
        "y[i] := a[i] // b[i] + a[i] % b[i] * max(a[i], b[i]) - abs(a[i])*sign(b[i])", a=a, b=b
    )
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers(dtype):
    a, b = np.random.default_rng(1).standard_normal((2, 19, 23, 2)).view(np.complex128)[..., 0].astype(dtype)
    result = tc.contract("y[j] := exp(a[i,j])/conj(b[i,j]) + abs(a[i,j])*sign(b[i,j])", a=a, b=b)
    assert result.dtype == dtype
    assert_close(result, (np.exp(a) / b.conj() + abs(a) * b / abs(b)).sum(0), 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("place", [0, 13, 36])
def test_nan_survives_a_maximum_from_any_lane(place):
    x = np.arange(37.0)
    x[place] = np.nan
    assert np.isnan(tc.contract("(max) s := -x[i]", x=x))
    assert np.isnan(tc.contract("(min) y[j] := x[i] + z[j]", x=x, z=np.ones(9))).all()
    assert (tc.contract("(argmax) y[j] := x[i] + z[j]", x=x, z=np.ones(9)) == place).all()


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("s := abs(x[i])", (3_000_000,)),
        ("y[j] := abs(x[i,j])", (200_000, 16)),
        ("y[mod(i)] += x[i]", (2_000_000,)),
    ],
)
def test_long_single_precision_sums_stay_accurate(text, shape):
    x = np.full(shape, 0.1, np.float32)
    target = {"y": np.zeros(2, np.float32)} if "+=" in text else {}
    result = tc.contract(text, x=x, **target)
    np.testing.assert_allclose(result, float(x.flat[0]) * x.size / result.size, rtol=2e-6)


def test_a_maximum_of_terms_too_many_to_store_has_exactly_one_winner():
    x, z = np.random.default_rng(2).standard_normal((2, 700, 3))
    gradient = tc.contract_grad(
        "(max) y[i] := exp(-sum[d]((x[i,d] - z[j,d])^2)) + b[j]", x=x, z=z, b=np.zeros(700)
    )
    nearest = ((x[:, None] - z) ** 2).sum(-1).argmin(1)
    np.testing.assert_array_equal(gradient["b"], np.bincount(nearest, minlength=700))


def test_the_gradients_of_a_kernel_sum_share_one_pass():
    text = "y[i] := exp(-sum[d]((x[i,d] - z[j,d])^2))*w[j]"
    plan = str(tc.explain(text, x=(4000, 3), z=(4000, 3), w=(4000,), grad=True))
    assert plan.count("same loop") >= 2


@pytest.mark.parametrize(("in_a", "in_b"), [(0.0, 0.0), (np.nan, 0.0), (-np.inf, -np.inf), (-np.inf, np.inf)])
def test_a_tropical_product_finds_every_nan(in_a, in_b):
    a, b = np.random.default_rng(3).standard_normal((2, 40, 40))
    a[3, 5], b[5, 7] = in_a, in_b
    with np.errstate(all="ignore"):
        expected = (a[:, :, None] + b).max(1), (a[:, :, None] - b).min(1)
    np.testing.assert_array_equal(tc.contract("(max) C[i,j] := A[i,k] + B[k,j]", a, b), expected[0])
    np.testing.assert_array_equal(tc.contract("(min) C[i,j] := A[i,k] - B[k,j]", a, b), expected[1])


@pytest.mark.parametrize("tap", [2.0, np.inf, np.nan])
def test_a_full_convolution_spreads_a_bad_tap_no_further_than_it_reaches(tap):
    x, w = np.arange(1.0, 41.0), np.array([1.0, 10.0, tap])
    expected = np.zeros(42)
    for k in range(3):
        expected[k : k + 40] += x * w[k]
    np.testing.assert_array_equal(tc.contract("y[i+k] := x[i]*w[k]", x, w), expected)
    np.testing.assert_array_equal(tc.contract("y[i-k+2] -= x[i]*w[k]", np.ones(42), x, w[::-1]), 1 - expected)


@pytest.mark.parametrize("machine", MACHINES, ids=str)
def test_an_operand_whose_indices_were_merged_keeps_its_layout(machine, monkeypatch):
    monkeypatch.setattr(scheduling, "host", lambda: machine)
    random = np.random.default_rng(4)
    mask, factors = random.random((18, 18, 11, 11)) < 0.1, 1 + random.random((14, 18, 11))
    expected = np.where(mask[..., None], factors.transpose(1, 2, 0)[:, :, None], 1).prod((1, 2))
    assert_close(tc.contract("(*) y[i,j,k] := where(M[i,a,b,j], F[k,a,b], 1)", mask, factors), expected)


@pytest.mark.parametrize("seed", seeds(18, family=13))
def test_batches_of_small_matrices_from_panels(seed, monkeypatch):
    monkeypatch.setattr(scheduling, "host", lambda: MACHINES[seed % 3])
    monkeypatch.setattr("tensorcalc.planning.steps.prefers_a_loop", lambda *_: True)
    monkeypatch.setattr("tensorcalc.planning.patterns.LEAST_OWN_POINTS", 2**62)
    every_tiling, filled = tiling.tilings, []

    def those_with_panels(work, machine):
        tilings = list(every_tiling(work, machine))
        return [each for each in tilings if each.panels] or tilings

    monkeypatch.setattr(tiling, "tilings", those_with_panels)
    monkeypatch.setattr(emit, "with_panels", lambda *each: filled.append(each) or panels.with_panels(*each))
    random = np.random.default_rng(seed)
    dtype = ["float64", "float32", "complex128", "int64"][seed % 4]
    lengths = dict(zip("ijkb", random.integers([12, 12, 12, 65], [23, 23, 23, 100]), strict=True))
    terms = ["ijb", "".join(random.permutation(list("bjk")))]
    A, B = (random.integers(-9, 9, [lengths[index] for index in term]).astype(dtype) for term in terms)
    A = with_layout(A * (1 + 2j) if dtype == "complex128" else A, ["unaligned", "reversed"][seed % 2])
    subscripts = f"{','.join(terms)}->ikb"
    np.testing.assert_array_equal(tc.contract(subscripts, A, B, order="C"), np.einsum(subscripts, A, B))
    assert filled


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128", "int32"])
def test_rows_of_three_in_one_register(dtype):
    A, B = np.random.default_rng(0).integers(-9, 9, (2, 301, 3, 3)).astype(dtype)
    np.testing.assert_array_equal(tc.contract("bij,bjk->bik", A, B, order="C"), A @ B)
    assert_close(
        tc.contract("y[b,k] := exp(A[b,0,k]/9) - B[b,k,1]", A, B), np.exp(A[:, 0] / 9) - B[..., 1], 1e-6
    )


def test_a_guarded_product_runs_as_a_plain_loop_and_is_mended(monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.steps.prefers_a_loop", lambda *_: True)
    text, A, B = "C[k,i] := mul_no_nan(A[i,j], B[j,k])", np.eye(9)[:, ::-1], np.arange(90.0).reshape(9, 10)
    assert "mul_no_nan" not in str(tc.explain(text, A, B))
    for entry in (1.0, np.inf, np.nan):
        B[2, 3] = entry
        np.testing.assert_array_equal(tc.contract(text, A, B), B[::-1].T)


@pytest.mark.parametrize("ones", ["n", "b", "i", "k", "nb", "nik"])
def test_indices_of_length_one_beside_panels(ones):
    n, b, i, k = (1 if name in ones else length for name, length in zip("nbik", (30, 200, 9, 9), strict=True))
    A, B = sample(n, b, i, 9), sample(n, b, k, 9, seed=1)
    D = tc.contract("D[n,b,i,k] := (A[n,b,i,j] - B[n,b,k,j])^2", A=A, B=B)
    assert_close(D, ((A[:, :, :, None] - B[:, :, None]) ** 2).sum(-1))


@pytest.mark.parametrize("finder", ["sum[m](p[m] < x[n])", "max[m](m*(p[m] < x[n])) + (p[0] < x[n])"])
def test_a_reduction_as_a_position(finder):
    x, p = abs(sample(2000)), np.linspace(0, 1, 100)
    k = np.searchsorted(p, x)
    assert_close(tc.contract(f"k[n] := {finder}; y[n] := p[k[n]]", p=p, x=x), p[k])
    counts = tc.contract(f"k[n] := {finder}; h[k[n] in range(100)] := x[n]", p=p, x=x)
    assert_close(counts, np.bincount(k, x, 100))


def test_one_entry_from_two_long_sums():
    x, w = np.linspace(-1, 2, 25_000)[:, None], np.linspace(0, 1, 25_000)
    y = tc.contract(
        "(+) y[j,j] := where(x[i,j] < w[i], abs(w[i]/(1.5 + j)), 0) - (w[i] - v[j])", x=x, w=w, v=[2.0]
    )
    np.testing.assert_allclose(y, [[np.sum(np.where(x[:, 0] < w, w / 1.5, 0) - (w - 2))]])


@pytest.mark.parametrize("length", [3, 5, 7, 11, 40])
def test_a_condition_that_all_lanes_share(length):
    source = "h[d] := x[0,d]\nfor t in range(50):\n    h[d] := where(c[t] > 0, h[d]/2, x[t,d])\nreturn h"
    x, c = sample(50, length), sample(50)
    expected = x[0]
    for row, sign in zip(x, c, strict=True):
        expected = expected / 2 if sign > 0 else row
    assert_close(tc.contract(source, x=x, c=c), expected)


@pytest.mark.parametrize("term", ["x[i,mod(j+1)]", "where(j <= i, x[i,j], 0)"])
def test_an_inner_sum_that_reuses_an_index_keeps_its_edges_and_masks(term, monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.planner.hoist", lambda routine, budget: routine)
    monkeypatch.setattr("tensorcalc.planning.fusion._gains", lambda *_: True)
    x = sample(90, 90)
    terms = np.roll(x, -1, 1) if "mod" in term else np.tril(x)
    source = f"t[i] := {term} (j in range(90)); y[i,j] := t[i]*{term} (j in range(90)); s := sin(y[i,j])"
    assert_close(tc.contract(source, x=x), np.sin(terms.sum(1, keepdims=True) * terms).sum())


@pytest.mark.parametrize(("kept", "axis"), [("i", 1), ("j", 0)])
def test_an_inner_sum_over_either_index_of_a_mask_keeps_it(kept, axis, monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.planner.hoist", lambda routine, budget: routine)
    monkeypatch.setattr("tensorcalc.planning.fusion._gains", lambda *_: True)
    x, term = sample(200, 200), "where(j <= i, x[i,j], 0)"
    source = f"t[{kept}] := {term}; s := where(j <= i, sin(t[{kept}]*x[i,j]), 0)"
    expected = np.tril(np.sin(np.tril(x).sum(axis, keepdims=True) * x)).sum()
    assert_close(tc.contract(source, x=x), expected)


def test_an_inner_sum_over_another_index_leaves_a_mask_its_use(monkeypatch):
    from tensorcalc.targets.cpu.kernels import narrowing

    narrowed, within = [], narrowing.within
    monkeypatch.setattr(narrowing, "within", lambda *each: narrowed.append(each[0]) or within(*each))
    X = sample(1500, 3)
    apart = X[:, None] - X
    source = "E := where(j < i, exp(-sum[c]((X[i,c] - X[j,c])^2)), 0)"
    expected = -2 * np.einsum("ij,ijc->ic", np.exp(-(apart**2).sum(2)), apart)
    assert_close(tc.contract_grad(source, X=X)["X"], expected)
    # The gradient's index c is also that of the distance's sum.
    assert any(narrowing.hidden_indices([each]) & set(each.indices) for each in narrowed)


def test_a_masked_factor_does_not_hide_a_complex_nan():
    x, z = sample(300), np.ones(300, complex)
    z[200] = np.nan
    assert np.isnan(tc.contract("y[i] := where(j <= i, x[i] - x[j], 0)*abs2(z[j])", x=x, z=z)).all()


def test_infinite_padding_of_the_taps_of_a_scatter_makes_no_nan():
    source = "y[i+k] := x[i]*w[pad(k-1, value=inf)] (k in range(9))"
    actual = tc.contract(source, x=np.ones(5000), w=np.ones(8))
    np.testing.assert_array_equal(actual, [np.inf] * 5000 + [8, 7, 6, 5, 4, 3, 2, 1])
