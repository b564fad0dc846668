"""Plans that are sliced or compute values again, against measured memory and unsliced results."""

import re
from functools import partial

import numpy as np
import pytest
import torch

import tensorcalc as tc
from tensorcalc.planning import machine, resources
from tests.generators import seeds
from tests.generators.cases import Case
from tests.reference import differences
from tests.support import STEP, assert_close, forget_plans, from_strict, grid, peak_bytes, sample, to_strict

MEGABYTE = 10**6


LAYERS = "h[n,i] := x[n,i]\n" + "h[n,i] := W[i,j]*h[n,j] |> tanh\n" * 12 + "s := h[n,i]^2"
#: No index runs through all the steps, so only recomputation helps.
MIXING = "h[i,j] := x[i,j]\n" + "h[i,j] := h[i,k]*h[j,k]/300 |> sin\n" * 24 + "s := h[i,j]^2"
JOBS = {
    "four-tensor step": (STEP + "; s := sin(M[a,A,c,C])", {"T": (3, 30, 3, 3)}, 2),
    "attention": (
        "S[i,j] := Q[i,d]*K[j,d]; P[i,j] := exp(S[i,j] - logsumexp[j](S[i,j])); O[i,e] := P[i,j]*V[j,e]",
        {"Q": (1201, 16), "K": (1100, 16), "V": (1100, 16)},
        3,
    ),
    "a sum inside a function": (
        "G[i,j] := X[i,k]*X[j,k]; t := abs(G[i,j]); s := exp(G[i,j]/t)*G[j,i]",
        {"X": (1000, 9)},
        2,
    ),
    "nearest neighbour": (
        "D[i,j] := X[i,k]*Y[j,k]; (max) m[i] := D[i,j]",
        {"X": (1500, 9), "Y": (900, 9)},
        2,
    ),
    "shifts and positions": (
        "G[i,j] := X[i,k]*X[j,k]; y[i] := sin(G[i,j] + i/100)*w[pad(i+j-7)]",
        {"X": (1000, 9), "w": (1500,)},
        2,
    ),
    "layers": (LAYERS, {"x": (4000, 40), "W": (40, 40)}, 4),
    "mixing": (MIXING, {"x": (300, 300)}, 11),
    "network": (*grid(5, 9), 3),
}


def inputs_of(shapes):
    return {name: sample(*shape, seed=number) for number, (name, shape) in enumerate(shapes.items())}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.usefixtures("without_tiles")
def test_the_limit_holds_with_gradients(job):
    source, shapes, megabytes = JOBS[job]
    inputs, limit = inputs_of(shapes), int(megabytes * MEGABYTE)
    expected, plain = peak_bytes(lambda: tc.value_and_grad(source, inputs))
    assert plain > 2 * limit
    tc.value_and_grad(source, inputs, memory_limit=limit)
    result, peak = peak_bytes(lambda: tc.value_and_grad(source, inputs, memory_limit=limit))
    assert_close(result, expected, 1e-9)
    assert peak <= limit
    plans = [tc.explain(source, shapes, grad=True, memory_limit=each) for each in (limit, None)]
    print(plans[0])
    assert plans[0].peak_bytes <= limit
    assert plans[0].flops < 3 * plans[1].flops


def least_limit(call):
    with pytest.raises(tc.LimitError) as caught:
        call(memory_limit=0)
    return int(re.search(r"reach is ([\d,]+) bytes", str(caught.value))[1].replace(",", ""))


def test_too_low_a_limit_names_one_that_works_before_allocating():
    X, text = sample(2000, 9), "G[i,j] := X[i,k]*X[j,k]; y[i] := sin(G[i,j])"
    limit, peak = peak_bytes(lambda: least_limit(lambda **options: tc.contract(text, X=X, **options)))
    assert 2000 * 8 < limit < MEGABYTE / 4
    assert peak < 2000**2 * 8 / 4
    assert_close(tc.contract(text, X=X, memory_limit=limit), np.sin(X @ X.T).sum(1))


@pytest.fixture
def slice_everything(monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.memory.search._SMALLEST_SLICED_BYTES", 1)
    monkeypatch.setattr("tensorcalc.planning.memory.fitting._PRECISION", 1.5)
    monkeypatch.setattr("tensorcalc.planning.costs._temporary_bytes", lambda statement: 0)
    # What is not fused has to be sliced.
    monkeypatch.setattr("tensorcalc.planning.planner.fuse", lambda routine, **options: routine)
    forget_plans()
    yield
    forget_plans()


@pytest.mark.usefixtures("slice_everything")
@pytest.mark.parametrize("seed", seeds(30, family=50))
def test_generated_programs_in_the_least_memory(seed):
    case = Case(seed, lengths=(2, 5), layouts=True)

    def call(inputs=case.inputs, **options):
        return tc.value_and_grad(case.text, **inputs, cotangent=case.cotangent, wrt=case.names, **options)

    limit = least_limit(call)
    value, gradients = call(memory_limit=limit)
    assert_close(value, case.result, 1e-10)
    assert_close(gradients, case.gradients(), 1e-10)


@pytest.mark.usefixtures("slice_everything")
@pytest.mark.parametrize("seed", seeds(10, family=51))
def test_generated_networks_in_the_least_memory(seed):
    random = np.random.default_rng(seed)
    labels = [random.choice(9, random.integers(2, 5), replace=False).tolist() for _ in range(8)]
    lengths, output = random.integers(2, 6, 9), labels[0][: seed % 2]
    arrays = [sample(*lengths[own], seed=number, complex=seed % 3 == 0) for number, own in enumerate(labels)]
    network = tc.network(labels, output)

    def expected(**inputs):
        return np.einsum(
            *[each for pair in zip(inputs.values(), labels, strict=True) for each in pair],
            output,
            optimize=True,
        )

    inputs = dict(zip(network.inputs, arrays, strict=True))
    limit = least_limit(lambda **options: tc.value_and_grad(network, inputs, **options))
    value, gradients = tc.value_and_grad(network, inputs, memory_limit=limit)
    assert_close(value, expected(**inputs))
    differences.check_gradients(differences.loss_of(expected), inputs, gradients, seed)


GRAM = "G[i,j] := X[i,k]*X[j,k]; y[i] := sin(G[i,j])"


def test_a_maximum_over_all_slices_is_not_computed_twice():
    """Its terms could round differently the second time, and then no entry would be the winner."""
    X, text = sample(600, 9), "G[i,j] := X[i,k]*X[j,k]; (max) m := G[i,j]"
    assert_close(tc.contract(text, X=X, memory_limit=MEGABYTE), (X @ X.T).max())
    with pytest.raises(tc.LimitError):
        tc.contract_grad(text, X=X, memory_limit=MEGABYTE)


def test_a_pullback_keeps_only_what_fits():
    X = sample(1000, 9)
    (value, pullback), peak = peak_bytes(lambda: tc.vjp(GRAM, X=X, memory_limit=2 * MEGABYTE))
    assert peak < 1000**2 * 8
    cosines = np.cos(X @ X.T)
    assert_close((value, pullback(np.ones(1000))["X"]), (np.sin(X @ X.T).sum(1), 2 * cosines @ X))


def test_other_libraries_are_sliced_too():
    X = sample(500, 9)
    result = tc.contract(GRAM, to_strict({"X": X}), memory_limit=MEGABYTE)
    assert_close(from_strict(result), np.sin(X @ X.T).sum(1))
    tensor = torch.tensor(X, requires_grad=True)
    tc.contract(GRAM, X=tensor, memory_limit=MEGABYTE).sum().backward()
    assert_close(tensor.grad, 2 * np.cos(X @ X.T) @ X)


def test_many_slices_in_single_precision_stay_accurate():
    X = np.full((4000, 8), 0.3, np.float32)
    total = tc.contract("G[i,j] := X[i,k]*X[j,k]; s := abs(G[i,j])", X=X, memory_limit=100_000)
    assert total.dtype == np.float32
    assert total == pytest.approx(4000**2 * 8 * np.float64(X[0, 0]) ** 2, rel=2e-6)


@pytest.mark.usefixtures("without_tiles")
def test_without_a_limit_the_machine_sets_one(monkeypatch):
    monkeypatch.setattr(resources, "total_memory", lambda: 4 * MEGABYTE)
    monkeypatch.setattr(resources, "_MODEST_BYTES", 0)
    forget_plans()
    X = sample(1001, 9)
    assert "slices of" in str(tc.explain(GRAM, X=X))
    assert_close(tc.contract(GRAM, X=X), np.sin(X @ X.T).sum(1))
    with pytest.raises(tc.LimitError, match="results alone"):
        tc.contract("G[i,j] := X[i,k]*X[j,k]", X=X)
    forget_plans()


def test_a_container_has_its_own_memory_and_processors(tmp_path):
    files = {
        "proc/self/cgroup": "5:cpu:/other\n4:memory:/job\n0::/pod/task",
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "3000",
        "sys/fs/cgroup/pod/task/memory.max": "max",
        "sys/fs/cgroup/pod/memory.max": "2000\n",
        "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us": "50000\n",
        "sys/fs/cgroup/cpu/other/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/pod/task/cpu.max": "max 100000\n",
        "sys/fs/cgroup/pod/cpu.max": "250000 100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(machine.memory_limits(tmp_path)) == [3000, 2000]
    assert list(machine.memory_limits(tmp_path / "proc")) == []
    assert list(machine.processor_quotas(tmp_path)) == [0.5, 2.5]


def test_a_hopeless_network_is_refused_with_its_cost():
    labels = [[frozenset([i, j]) for j in range(18) if j != i] for i in range(18)]
    arrays = [np.broadcast_to(1.0, (2,) * 17)] * 18
    with pytest.raises(tc.LimitError, match=r"takes \d\.\de\+\d\d multiply-adds"):
        tc.contract(tc.network(labels), *arrays, optimize="greedy")


def test_progress_shows_only_when_asked(capsys):
    X = sample(700, 9)
    for progress in (False, True, True):
        tc.contract(GRAM, X=X, memory_limit=MEGABYTE, progress=progress)
        assert ("slices: 100%" in capsys.readouterr().err) == progress


@pytest.mark.parametrize(
    "option", [{"memory_limit": -1}, {"memory_limit": "2GB"}, {"memory_limit": np.nan}, {"progress": 2}]
)
def test_bad_options(option):
    with pytest.raises(tc.InputError, match=next(iter(option))):
        tc.contract("s := x[i]", x=[1.0], **option)


def test_each_limit_is_a_plan_of_its_own():
    X = sample(300, 9)
    tc.contract(GRAM, X=X, memory_limit=1e9)
    with pytest.raises(tc.LimitError):
        tc.contract(GRAM, X=X, memory_limit=10.0)


@pytest.mark.parametrize("search", ["argmax", "argmin"])
@pytest.mark.parametrize("term", ["x[i]", "x[2*i]", "abs(x[i] - 0.3)"])
@pytest.mark.parametrize("special", [None, 5.0, -5.0, np.nan])
def test_a_search_keeps_to_the_limit(search, term, special):
    x = sample(10**6)
    if special is not None:
        x[[600_000, 900_000]] = special
    x.flags.writeable = False
    terms = {"x[i]": x, "x[2*i]": x[::2]}.get(term, abs(x - 0.3))
    text = f"({search}) s := {term}"
    tc.contract(text, x=x, memory_limit=MEGABYTE)
    position, peak = peak_bytes(lambda: tc.contract(text, x=x, memory_limit=MEGABYTE))
    assert position == getattr(np, search)(terms)
    assert peak <= MEGABYTE


@pytest.mark.parametrize("layout", ["windows", "broadcast", "every other"])
def test_an_operand_that_blas_cannot_read_is_copied_in_slices(layout):
    A = {
        "windows": np.lib.stride_tricks.sliding_window_view(sample(3999), 2000),
        "broadcast": np.broadcast_to(sample(2000), (2000, 2000)),
        "every other": sample(2000, 4000)[:, ::2],
    }[layout]
    B = sample(2000, 16)
    tc.contract("ij,jk", A, B, memory_limit=10**7)
    product, peak = peak_bytes(lambda: tc.contract("ij,jk", A, B, memory_limit=10**7))
    assert_close(product, A.copy() @ B)
    assert peak <= 10**7


@pytest.mark.parametrize("text", ["ij,jk,kl->il", "ij,jk,kl->l", "ij,jk,kl->"])
def test_an_empty_product_copies_nothing(text):
    huge = np.broadcast_to(1.0, (50_000, 50_000))
    result = tc.contract(text, huge[:0], huge, huge, memory_limit=MEGABYTE)
    assert not result.any()


def test_a_refused_vjp_tells_the_result_from_what_the_pullback_keeps():
    with pytest.raises(tc.LimitError, match=r"alone take 24\. The pullback keeps 2,400,000 more"):
        tc.vjp("y[i] := sin(A[i,j])", A=np.ones((3, 100_000)), memory_limit=MEGABYTE)


def test_a_product_with_a_converted_factor_is_cut():
    x, w = np.asfortranarray(sample(15, 8193, 2), np.float32), sample(8193).astype(np.float16)
    y = tc.contract("y[i,j] := x[j,k,i]*w[k]", x=x, w=w, memory_limit=300_000)
    np.testing.assert_allclose(y, np.einsum("jki,k->ij", x, w, dtype=float), atol=1e-3)


@pytest.mark.parametrize("limit", [20, 48, 64, 128])
def test_the_limit_that_a_vjp_names_is_enough(limit):
    text = "given x, u, v, m; (max) m[j,i] ^= x[i,j,k] + where(x[i,j,k] <= 0.25, u[k], v[k,j])"
    inputs = {"x": sample(2, 1, 4), "u": sample(4), "v": sample(4, 1), "m": sample(1, 2)}
    with pytest.raises(tc.LimitError) as refusal:
        tc.vjp(text, **inputs, wrt=("v",), memory_limit=limit)
    least = int(re.search(r"reach is (\d+)", str(refusal.value))[1])
    result, _ = tc.vjp(text, **inputs, wrt=("v",), memory_limit=least)
    assert_close(result, tc.vjp(text, **inputs)[0])


@pytest.mark.parametrize("dtype", [np.float64, np.float16])
def test_an_entrywise_formula_needs_little_more_than_its_result(dtype):
    x = sample(10**6).astype(dtype)
    call = partial(tc.contract, "y[i] := x[i]//2 + abs(x[i])%3", x=x, memory_limit=x.nbytes + 10**6)
    call()
    y, peak = peak_bytes(call)
    np.testing.assert_allclose(y, x // 2 + abs(x) % 3, atol=4 * np.finfo(dtype).eps)
    assert peak < x.nbytes + 1.4 * 10**6


def test_a_limit_above_one_that_is_met_is_met_too():
    text = """y[i,m,k] := x[i,pad(2*m + l - 3, 3),k]*w[l]
    z[(d,e),f,g] := y[n,a,b]*y[n,d,e]*A[c,a]*y[g,a,h]*B[h,p,f]"""
    shapes = {"x": (3, 142, 3), "w": (3,), "A": (33, 73), "B": (3, 7, 6)}
    inputs = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    inputs["A"] = np.asfortranarray(inputs["A"])
    inputs["B"] = inputs["B"][::-1]
    for limit in (60_000, 120_000, 181_324):
        assert tc.explain(text, **inputs, order="C", memory_limit=limit).peak_bytes <= limit
