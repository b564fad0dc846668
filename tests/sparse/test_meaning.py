"""A sparse input means the dense array, however it is stored and whichever way it is read."""

import numpy as np
import pytest
import scipy.sparse as sp

import tensorcalc as tc
from tensorcalc import pipeline
from tests.generators import seeds
from tests.generators.cases import Case
from tests.reference import interpret
from tests.support import as_tuple, assert_close, peak_bytes, sample

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def dense(value):
    if type(value) is dict:
        return {name: dense(each) for name, each in value.items()}
    return (
        tuple(map(dense, value))
        if isinstance(value, tuple)
        else value.toarray()
        if sp.issparse(value)
        else value
    )


def untidy(array, random, form):
    """The array with stored zeros, entries split in two, positions in no order, and any width of them."""
    coordinates = np.array(np.nonzero((array != 0) | (random.random(array.shape) < 0.1)))
    values, twice = array[tuple(coordinates)], random.random(coordinates.shape[1]) < 0.3
    values = np.append(np.where(twice, values / 2, values), values[twice] / 2)
    coordinates = np.append(coordinates, coordinates[:, twice], axis=1).astype(random.choice(["i", "l"]))
    order = random.permutation(len(values))
    if form == "coo" or array.ndim != 2:
        return sp.coo_array((values[order], tuple(coordinates[:, order])), array.shape)
    major = int(form == "csc")
    order = order[np.argsort(coordinates[major, order], kind="stable")]
    starts = np.searchsorted(coordinates[major, order], np.arange(array.shape[major] + 1))
    parts = values[order], coordinates[1 - major, order], starts.astype(coordinates.dtype)
    return getattr(sp, f"{form}_array")(parts, array.shape)


def check(text, inputs, names, cotangent=None):
    """Against the same call on dense arrays. A sparse gradient is compared at its entries."""
    value, gradients = tc.value_and_grad(text, **dense(inputs), wrt=names, cotangent=cotangent)
    if not all(np.isfinite(each).all() for each in (*as_tuple(value), *gradients.values())):
        return False
    found, own = tc.value_and_grad(text, **inputs, wrt=names, cotangent=cotangent)
    for name in [name for name in names if sp.issparse(inputs[name])]:
        assert type(own[name]) is type(inputs[name])
        pattern = sp.coo_array(inputs[name], copy=True)
        pattern.data = np.ones(pattern.nnz)
        gradients[name] = gradients[name] * (pattern.toarray() > 0)
    assert_close(dense((found, own)), (value, gradients), 1e-9)
    copies = {name: each.copy() if isinstance(each, np.ndarray) else each for name, each in inputs.items()}
    assert_close(dense(tc.contract(text, **copies)), value, 1e-9)
    return True


@pytest.fixture(params=["whole", "by blocks"])
def reading(request, monkeypatch):
    """With "by blocks", small arrays are read as large ones are."""
    if request.param == "by blocks":
        for name, value in [
            ("dense.LARGEST_WHOLE", 0),
            ("lowering.LARGEST_WHOLE", 0),
            ("dense._BLOCK", 1),
            ("dense._PER_LOOKUP", 1),
        ]:
            monkeypatch.setattr(f"tensorcalc.planning.sparse.{name}", value)
        for cached in (pipeline.bound_to, pipeline.ordered):
            cached.cache_clear()
            request.addfinalizer(cached.cache_clear)


def generated(seed):
    case, random = Case(seed), np.random.default_rng(seed)
    updated = {
        each.target for each in tc.compile(case.text)._parsed.source.statements if hasattr(each, "target")
    }
    inputs = dict(case.inputs)
    for name in [
        name for name in case.names if np.ndim(inputs[name]) and np.size(inputs[name]) and name not in updated
    ]:
        if random.random() < 0.7:
            thinned = inputs[name] * (random.random(inputs[name].shape) < 0.5)
            inputs[name] = untidy(thinned, random, random.choice(["csr", "csc", "coo"]))
    return case, inputs


@pytest.mark.usefixtures("reading")
@pytest.mark.parametrize("seed", seeds(6, family=70))
def test_generated_programs(seed):
    cases = [generated(8 * seed + number) for number in range(8)]
    assert sum(check(case.text, inputs, case.names, case.cotangent) for case, inputs in cases) >= 2


FORMULAS = [
    "y[i] := A[i,j]*x[j]",
    "Y[i,k] := A[i,j]*U[j,k]",
    "Y[k,j] := A[i,j]*W[k,i]",
    "S[i,j] := A[i,j]*U[i,k]*U[j,k]",
    "P[i,j] := U[i,k]*U[j,k]; L := sum[i,j](where(A[i,j] != 0, (A[i,j] - P[i,j])^2, 0))",
    "y[i] := sum[j](sin(A[i,j])*x[j] + (exp(B[j,i]) - 1)*x[i])",
    "G[h,j,i] := A[i,j]*x[h]; y[i,h] := G[h,j,i]^2*U[j,k]",
    "y[i] := A[i,j]*B[j,k]*x[k]",
    "C[i,k] := A[i,j]*B[j,k]",
    "s := A[i,j]*B[j,i]",
    "s := A[i,i]*x[i]",
    "y[i+_] := A[i+2,j]*x[j]*A[1,j]",
    "y[i] := A[i+2,j]*x[j]*x[i]",
    "y[n] := A[I[n],j]*x[j]",
    "y[I[n] in range(200)] := A[n,j]*x[j] (n in range(3))",
    "y[n] := A[I[n],I[2-n]]",
    "(min) m[i] := A[i,j]^2",
    "(max) m[j] := A[i,j]*x[i]",
    "(logsumexp) s := A[i,j]",
    "P[i,j] := softmax[j](A[i,j]); y[i] := P[i,j]*x[j]",
    "M[i,j] := A[i,j]/9 + (i == j); z[j] := solve(M[i,j], x[i])",
    "for t in range(7):\n  u[i,j] := A[i,j]*x[j]\n  x[j] := tanh(sum[i](u[i,j]*B[i,j]) + x[j])",
    "for t in range(7):\n  A[i,j] := A[i,j]*x[j]",
]


def inputs_for(text, side, form="csr", complex=False):
    random = np.random.default_rng(side)
    inputs = {"x": sample(side), "U": sample(side, 20), "W": sample(20, side), "I": np.array([3, 0, 3])}
    for name in "AB":
        array = sample(side, side, seed=ord(name), complex=complex) * (random.random((side, side)) < 0.4)
        array[[0, 2, -1]] = 0
        inputs[name] = untidy(array, random, form)
    return {name: inputs[name] for name in tc.compile(text).inputs}


@pytest.mark.usefixtures("reading")
@pytest.mark.parametrize("text", FORMULAS)
def test_formulas(text):
    inputs = inputs_for(text, 7, ["csr", "csc", "coo"][len(text) % 3])
    assert check(text, inputs, [name for name in inputs if name != "I"])
    if "solve" not in text and "for " not in text:
        assert_close(dense(tc.contract(text, **inputs)), interpret(text, **dense(inputs)))


@pytest.mark.parametrize(("form", "complex"), [("csr", False), ("csc", True)])
@pytest.mark.parametrize("text", [*FORMULAS[:5], FORMULAS[-2]])
def test_formulas_that_are_large_enough_for_kernels(text, form, complex):
    inputs = inputs_for(text, 220, form, complex and "tanh" not in text)
    assert check(text, inputs, list(inputs))


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_other_types_and_one_very_long_row(dtype):
    rows, columns = np.append(np.full(300_000, 5), [0, 7, 7]), np.append(np.arange(300_000), [1, 2, 2])
    A = sp.coo_array((np.full(len(rows), 100.1).astype(dtype), (rows, columns)), (9, 300_000))
    x = np.full(300_000, 1.1, np.float32)
    for form in (A, A.tocsr()):
        np.testing.assert_allclose(
            tc.contract("y[i] := A[i,j]*x[j]", form, x), A.toarray() @ x.astype(float), 2e-6
        )


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
def test_results_and_gradients_keep_the_format(form, kind):
    D, x, g = np.array([[0, 2.0, 0, 1], [0, 0, 0, 0], [3, 0, 0, 4], [0, 0, 5, 0]]), sample(4), sample(4, 4)
    A = getattr(sp, f"{form}_{kind}")(D)
    S, pullback = tc.vjp("S[i,j] := -A[i,j]*x[j]/2", A=A, x=x)
    for cotangent in (g, sp.coo_array(g), sp.csc_array(g * (D != 0))):
        gradients = pullback(cotangent)
        assert type(S) is type(gradients["A"]) is type(A)
        assert_close(dense((S, gradients["x"])), (-D * x / 2, -(g * D).sum(0) / 2))
        assert_close(dense(gradients["A"])[D != 0], (-g * x / 2)[D != 0])
    for text in ("S[j,i] := A[i,j]", "S[i,j] := sin(A[i,j])", "S[i,j] := A[i,j] + 1"):
        assert type(tc.contract(text, A)) is np.ndarray


def test_tangents_and_jacobians():
    A, x = sp.csr_array([[0, 2.0], [3, 0]]), np.array([1.0, 10])
    assert tc.jvp("y[i] := A[i,j]^2*x[j]", A, x, tangents={"A": A})[1].tolist() == [80, 18]
    assert tc.jacobian("S[i,j] := A[i,j]*x[j]", A, x, wrt="x")["x"].tolist() == [
        [[0, 0], [0, 2]],
        [[3, 0], [0, 0]],
    ]
    with pytest.raises(tc.InputError, match="no entry"):
        tc.jvp("y[i] := A[i,j]*x[j]", A, x, tangents={"A": np.eye(2)})
    with pytest.raises(tc.InputError, match="sparse A"):
        tc.jacobian("y[i] := A[i,j]*x[j]", A, x)
    with pytest.raises(tc.InputError, match="A is updated, but it is sparse"):
        tc.contract("A[i,j] *= x[j]", A=A, x=x)


@pytest.mark.parametrize("count", [0, 1])
def test_hardly_any_entries(count):
    A = sp.csr_array(([2.0] * count, ([1] * count, [2] * count)), (3, 3))
    for text in ("y[i] := A[i,j]*A[j,k]", "(min) m[i] := -A[i,j]", "S[i,j] := 3*A[i,j]"):
        assert check(text, {"A": A}, ["A"])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("position", [-1, 3, 2**31 - 1])
def test_a_position_out_of_range(form, position):
    A = sp.coo_array(np.ones((3, 3))).asformat(form)
    A = A.tobsr((1, 1)) if form == "bsr" else A
    (A.col if form == "coo" else A.indices)[1] = position
    with pytest.raises(tc.InputError, match=f"A is a damaged sparse array: it has the position {position}"):
        tc.contract("s := A[i,j]", A)


@pytest.mark.parametrize("starts", [[0, 7, 6, 9], [0, 3, 6, 10], [1, 3, 6, 9], [0, -1, 6, 9], [0, 3, 9]])
def test_damaged_pointers(starts):
    A = sp.csr_array(np.ones((3, 3)))
    tc.contract("s := A[i,j]", A)
    A.indptr = np.array(starts, A.indptr.dtype)
    with pytest.raises(tc.InputError, match="damaged"):
        tc.contract("s := A[i,j]", A)


def test_the_caller_s_array_is_not_changed_and_its_changes_are_seen():
    A = sp.csr_array(([1.0, 2, 4], [1, 0, 1], [0, 3, 3]), (2, 2))
    assert tc.value_and_grad("y[i] := A[i,j]^2", A)[0].tolist() == [29, 0]
    assert (A.data.tolist(), A.indices.tolist()) == ([1, 2, 4], [1, 0, 1])
    A.indptr[1] = 1
    assert tc.contract("y[i] := A[i,j]^2", A).tolist() == [1, 20]


def test_time_and_memory_follow_the_entries():
    side, random = 10**6, np.random.default_rng(0)
    A = sp.coo_array((random.random(2000) + 1, random.integers(side, size=(2, 2000))), (side, side)).tocsr()
    U, text = random.random((side, 2)), FORMULAS[4]
    assert tc.explain(text, U=U, A=A, grad=True).flops < 10**7
    (loss, _), peak = peak_bytes(lambda: tc.value_and_grad(text, U=U, A=A))
    rows, columns = A.nonzero()
    assert loss == pytest.approx(((A.data - (U[rows] * U[columns]).sum(1)) ** 2).sum())
    assert peak < 5 * U.nbytes
    assert tc.contract("s := A[i,j]*B[j,i]", A, A.T) == pytest.approx((A.data**2).sum())


def test_absent_zeros_are_read_by_blocks():
    A, text = -sp.eye_array(6000, format="csr"), "B[i,j] := A[i,j] + 1; (max) m[i] := B[i,j]"
    assert "A is made dense by blocks" in str(tc.explain(text, A))
    result, peak = peak_bytes(lambda: tc.contract(text, A, memory_limit=5e7))
    assert (set(result), peak < 5e7) == ({1}, True)


@pytest.mark.parametrize(
    "text",
    [
        *[f"y[i] := sum[j]({name}[k](A[i,j]*w[k]))" for name in ("max", "min", "prod", "mean", "logsumexp")],
        *[f"({name}) S[i,j] := A[i,j]*w[k]" for name in ("*", "max", "logsumexp", "argmax")],
        "y[i] := int(A[i,j])*w[j]",
    ],
)
def test_duplicates_are_added_up_before_a_reduction_that_is_not_linear(text):
    A, w = sp.coo_array(([2.5, -0.75], ([0, 0], [1, 1])), (3, 3)), np.array([1.0, -2, 3])
    assert_close(dense(tc.contract(text, A=A, w=w)), interpret(text, A=A.toarray(), w=w))
