"""Dask arrays: by blocks and by slices, on the synchronous scheduler and on a cluster of two processes."""

import math
import os
import pickle
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
from dask.callbacks import Callback
from dask.graph_manipulation import bind, checkpoint, clone, wait_on
from dask.utils import key_split

import tensorcalc as tc
from tensorcalc import pipeline
from tensorcalc.frameworks.dask.tokens import token
from tensorcalc.interface.invocation import Invocation
from tensorcalc.language.statements import Routine
from tests.generators import scaled, seeds
from tests.generators.cases import Case
from tests.support import (
    STEP,
    as_tuple,
    assert_close,
    assert_mentions,
    forget_plans,
    grid,
    peak_bytes,
    sample,
)

TOLERANCE = 1e-10
WORKER_BYTES = 280 * 10**6
SLICED = "G[i,j] := X[i,k]*X[j,k]; y[i] := sin(G[i,j] + i/100)"


def computed(lazy):
    """The values of Dask arrays in tuples and dicts, after asserting that each is one, and is as it says."""
    if isinstance(lazy, dict):
        return dict(zip(lazy, computed(tuple(lazy.values())), strict=True))
    if isinstance(lazy, tuple):
        return tuple(map(computed, lazy))
    assert isinstance(lazy, da.Array)
    value = lazy.compute(scheduler="synchronous")
    assert (value.shape, value.dtype) == (lazy.shape, lazy.dtype)
    return value


def chunked(inputs, seed=0):
    """The arrays in up to three chunks an axis, of random lengths, 0 among them."""
    random = np.random.default_rng(seed)

    def lengths(total):
        cuts = sorted(random.integers(0, total + 1, random.integers(0, 3)))
        return tuple(np.diff([0, *cuts, total]).tolist())

    return {
        name: da.from_array(value.copy(), tuple(map(lengths, value.shape))) if np.ndim(value) else value
        for name, value in inputs.items()
    }


def in_chunks(inputs, *lengths):
    """The arrays, in turn, in chunks of these lengths."""
    return {
        name: da.from_array(value, lengths[number % len(lengths)])
        for number, (name, value) in enumerate(inputs.items())
    }


def kinds_of_task(lazy):
    return [key_split(key) for key in lazy.dask]


def largest_block(*lazy):
    """The results, and the most bytes that any task returned."""
    sizes = []
    with Callback(posttask=lambda key, result, *_: sizes.append(getattr(result, "nbytes", 0))):
        return dask.compute(*lazy, scheduler="synchronous", optimize_graph=False), max(sizes)


def check_generated(seed):
    case = Case(seed)
    inputs = chunked(case.inputs, seed)
    if not any(isinstance(each, da.Array) for each in inputs.values()):
        return
    result = computed(tc.contract(case.text, **inputs))
    assert_close(result, case.result, TOLERANCE)
    assert [each.dtype for each in as_tuple(result)] == [each.dtype for each in as_tuple(case.result)]
    gradients = tc.contract_grad(case.text, **inputs, cotangent=case.cotangent, wrt=case.names)
    assert_close(computed(gradients), case.gradients(), TOLERANCE)


@pytest.mark.parametrize("seed", seeds(24, family=70))
def test_generated_programs(seed):
    check_generated(seed)


def test_generated_programs_are_right_or_refused_when_no_chunks_may_be_joined():
    tried, refused = range(71_000_000, 71_000_000 + max(10, scaled(10))), 0
    for seed in tried:
        try:
            with dask.config.set({"array.chunk-size": "64B"}):
                check_generated(seed)
        except tc.LimitError as error:
            assert_mentions(error, "axis", "Rechunk")
            refused += 1
    assert refused < len(tried) / 2


PROGRAMS = {
    "product": ("C[i,k] := A[i,j]*B[j,k]", {"A": (9, 11), "B": (11, 7)}),
    "softmax": ("p[i,k] := w[k]*exp(x[i,k] - logsumexp[k](x[i,k]))", {"x": (5, 11), "w": (11,)}),
    "convolution": ("y[i] := x[2*i+k]*w[k]", {"x": (23,), "w": (5,)}),
    "full convolution": ("y[i+k] := x[i]*w[k]", {"x": (13,), "w": (6,)}),
    "boundaries": ("y[i] := x[mod(i-5)]*x[clamp(2*i-3)]*x[pad(9-i, value=2)]*x[i]", {"x": (14,)}),
    "positions": ("y[i] := sin(A[i,j]*i + j) + where(i == j, A[j,i], 0)", {"A": (8, 8)}),
    "groups": ("B[(j,i),k] := A[(i,k),j]^2 (k in range(3))", {"A": (12, 5)}),
    "diagonal": ("D[i,i] := A[i,i]^2", {"A": (9, 9)}),
    "product reduction": ("(*) y[i] := A[i,j]", {"A": (5, 9)}),
    "maximum": ("(max) y[i] := exp(sum[d](X[i,d]*Y[j,d]))", {"X": (7, 9), "Y": (10, 9)}),
    "solve": ("X[b,j,k] := solve(A[b,i,j], B[b,i,k])", {"A": (7, 5, 5), "B": (7, 5, 2)}),
    "svd": ("U[i,k], S[k], V[k,j] := svd(A[i,j], keep=2); R[i,j] := U[i,k]*S[k]*V[k,j]", {"A": (6, 5)}),
}


def inputs_of(shapes):
    return {name: sample(*shape, seed=number) for number, (name, shape) in enumerate(shapes.items())}


@pytest.mark.parametrize("program", PROGRAMS)
def test_unequal_chunks(program):
    text, shapes = PROGRAMS[program]
    inputs = inputs_of(shapes)
    lazy = tc.value_and_grad(text, **in_chunks(inputs, 4, 3))
    assert_close(computed(lazy), tc.value_and_grad(text, **inputs), TOLERANCE)


@pytest.mark.parametrize("chunk", [2, -1])
def test_every_call_is_lazy(chunk):
    text, A, x = "(+) s := c*tanh(sum[j](A[i,j]*x[j]))^2*A[i,0]", sample(3, 4), sample(4)

    def calls(A):
        inputs = {"A": A, "x": x, "c": 1.5}
        value, pullback = tc.vjp(text, **inputs)
        return (
            tc.compile(text)(**inputs),
            tc.contract_grad(text, **inputs),
            (value, pullback(2.0)),
            tc.jvp(text, **inputs, tangents={"x": x}),
            tc.jacobian(text, **inputs),
            tc.hessian(text, **inputs, wrt=["A", "x"]),
            tc.einsum("...j,j", A, x),
            tc.einsum("ij,kj->ki", A, x[None], dtype=complex, order="F"),
        )

    def refuse(*arguments, **keywords):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        lazy = calls(da.from_array(A, chunk))
    assert_close(computed(lazy), calls(A))


def test_a_lazy_cotangent_is_enough():
    x, cotangent = sample(7), sample(7, seed=1)
    lazy = da.from_array(cotangent, 3)
    for gradients in (
        tc.contract_grad("y[i] := x[i]^2", x=x, cotangent=lazy),
        tc.vjp("y[i] := x[i]^2", x=x)[1](lazy),
    ):
        assert_close(computed(gradients), {"x": 2 * x * cotangent})


def test_a_numpy_input_is_read_at_the_call():
    w = np.ones(6)
    lazy = tc.contract("s := x[i]*w[i]", x=da.ones(6, chunks=2), w=w)
    w[:] = 0
    assert computed(lazy) == 6


def test_an_update_returns_a_new_array():
    y, x = da.from_array(np.arange(8.0), 3), da.from_array(np.array([np.inf, 5, 6, 7]), 2)
    new = tc.contract("y[2*i] = x[i]", y=y, x=x)
    assert new.chunks == y.chunks
    assert computed(new).tolist() == [np.inf, 1, 5, 3, 6, 5, 7, 7]
    assert_close(computed(y), np.arange(8.0))
    with pytest.raises(tc.InputError, match="y is a NumPy array"):
        tc.contract("y[2*i] = x[i]", y=np.zeros(8), x=x)


@pytest.mark.parametrize("reduction", ["argmax", "argmin"])
def test_the_first_winner_is_found_across_chunks(reduction):
    A = np.random.default_rng(0).integers(0, 4, (12, 40)).astype(float)
    A[3, [17, 30]] = A[4, 0] = A[5, 39] = np.nan
    lazy = tc.contract(f"({reduction}) p[i] := A[i,j]", A=da.from_array(A, (5, 2)))
    assert_close(computed(lazy), getattr(A, reduction)(1))


NEAREST = "(min) y[i] := sum[d]((X[i,d] - Y[j,d])^2)"


def test_a_maximum_and_its_mask_see_the_same_bits():
    inputs = {"X": sample(600, 19), "Y": sample(700, 19)}
    lazy = in_chunks(inputs, (599, 19), (350, 11))
    assert_close(computed(tc.contract_grad(NEAREST, **lazy)), tc.contract_grad(NEAREST, **inputs))
    assert_close(computed(tc.vjp(NEAREST, **lazy)[1](np.ones(600))), tc.contract_grad(NEAREST, **inputs))


def test_a_pullback_finds_the_winners_among_terms_too_many_to_save():
    inputs = {"X": sample(3000, 3), "Y": sample(4000, 3)}
    _, pullback = tc.vjp(NEAREST, **in_chunks(inputs, 1000))
    assert_close(computed(pullback(np.ones(3000))), tc.contract_grad(NEAREST, **inputs))


def test_the_terms_of_a_kernel_sum_are_never_stored():
    text = "y[i] := exp(-sum[d]((X[i,d] - Y[j,d])^2))*w[j]"
    inputs = inputs_of({"X": (2000, 3), "Y": (2200, 3), "w": (2200,)})
    (result,), largest = largest_block(
        tc.value_and_grad(text, **in_chunks(inputs, (1000, 2), (1100, 3), 1100))
    )
    assert_close(result, tc.value_and_grad(text, **inputs))
    assert largest <= inputs["Y"].nbytes


def test_the_blocks_of_an_outer_product_are_no_larger_than_a_chunk_should_be():
    x = sample(300)
    with dask.config.set({"array.chunk-size": "40kB"}):
        lazy = tc.contract("P[i,j] := x[i]*x[j]", x=da.from_array(x, 150))
    assert math.prod(lazy.chunksize) * 8 <= 40_000
    assert_close(computed(lazy), np.outer(x, x))


def test_memory_does_not_grow_with_the_chunks_of_a_summed_axis():
    def peak(count):
        X = da.random.default_rng(0).random((2 * count, 400), chunks=(2, 400))
        lazy = tc.contract("G[i,j] := X[n,i]*X[n,j]", X=X)
        # The first run also loads the compiler, unless another test has done that.
        computed(lazy)
        return peak_bytes(lambda: computed(lazy))[1]

    assert peak(256) < 2 * peak(16)


def test_float32_sums_stay_accurate():
    x = da.full(1500 * 7, 0.1, chunks=7, dtype=np.float32)
    total = computed(tc.contract("s := x[i]", x=x))
    assert total.dtype == np.float32
    assert total == pytest.approx(x.size * float(np.float32(0.1)), rel=1e-6)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.float16, np.float32])
def test_types_are_those_of_numpy_arrays(dtype):
    text = (
        "s[j] := A[i,j]; (max) m[j] := A[i,j]; (argmin) p[j] := A[i,j]; (mean) a := A[i,j]; return s, m, p, a"
    )
    A = np.random.default_rng(0).integers(0, 100, (64, 2)).astype(dtype)
    for result, expected in zip(
        computed(tc.contract(text, A=da.from_array(A, (9, 1)))), tc.contract(text, A=A), strict=True
    ):
        assert result.dtype == expected.dtype
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_empty_axes(shape):
    text, inputs = "y[i] := sin(A[i,j])*x[pad(i+j)]", {"A": np.ones(shape), "x": sample(5)}
    assert_close(computed(tc.value_and_grad(text, **in_chunks(inputs, 2))), tc.value_and_grad(text, **inputs))


@pytest.mark.parametrize("text", ["y[n] := x[I[n]]", "y[I[n] in range(6)] := x[n]"])
@pytest.mark.parametrize("position", [-1, 6])
def test_a_bad_position_raises(text, position):
    lazy = tc.contract(text, **in_chunks({"x": sample(6), "I": np.array([0, 5, 2, 1, position, 3])}, 4, 2))
    with pytest.raises(tc.InputError, match=rf"I leads to position {position}, .* range\(6\)"):
        computed(lazy)


@pytest.mark.parametrize(
    ("text", "construct"),
    [
        ("y[n] := A[I[n],n]", "a gather needs all of axis 0 of A"),
        ("L := logdet(A[i,j]); s := L*I[0]", "logdet needs all of axis 0 of A"),
        ("(*) y[j] := A[i,j]*I[j]", "the gradient of a product reduction needs all of axis 0"),
    ],
)
def test_what_needs_a_whole_axis_is_refused_once_that_is_large(text, construct):
    inputs = {"A": sample(30, 30), "I": np.arange(30)}
    lazy = in_chunks(inputs, (10, 30), 30)
    with dask.config.set({"array.chunk-size": "3kB"}):
        with pytest.raises(tc.LimitError, match=rf"(?s){construct}.*rechunk\(\{{0: -1\}}\)"):
            tc.value_and_grad(text, **lazy, wrt="A")
        mended = tc.value_and_grad(text, **lazy | {"A": lazy["A"].rechunk({0: -1})}, wrt="A")
    assert_close(computed(mended), tc.value_and_grad(text, **inputs, wrt="A"))


def test_what_is_not_a_plain_array_of_known_shape_is_refused():
    x = da.arange(6.0, chunks=3)
    with pytest.raises(tc.ShapeError, match=r"x.compute_chunk_sizes\(\)"):
        tc.contract("s := x[i]", x=x[x > 1])
    with pytest.raises(tc.InputError, match="chunks of x are of the type MaskedArray"):
        tc.contract("s := x[i]", x=da.ma.masked_less(x, 2))
    with pytest.raises(tc.InputError, match=r"n.compute\(\)"):
        tc.contract("s := x[i] (i in range(n))", x=x, n=da.from_array(np.array(3)))
    with pytest.raises(tc.InputError, match="out must be an array that can be written to"):
        tc.einsum("i->i", x, out=x)


def test_chunks_that_are_not_as_declared_are_not_misread():
    x = da.arange(6, chunks=3)
    with pytest.raises(tc.ShapeError, match="declares"):
        computed(tc.contract("s := x[i]", x=x.map_blocks(lambda block: block[1:], dtype=int)))
    with pytest.raises(tc.InputError, match="declares"):
        computed(tc.contract("s := x[i]", x=x.map_blocks(lambda block: block / 2, dtype=int)))
    assert computed(tc.contract("s := x[i]", x=da.from_array(np.arange(6, dtype=">f8"), 4))) == 15


def test_a_pickled_routine_is_made_of_the_same_nodes():
    program = pipeline.parsed("y[(i,j)] := -0.0*x[pad(i-j, 2, value=1)]*A[i,j] + max[k](A[i,k])*A[i,j]")
    with Invocation.of(program, (sample(5), sample(3, 2)), {}) as call:
        routine = pipeline.exact(call.job("gradient", ("x", "A")), call.sizes.sizes).routine
    assert pickle.loads(pickle.dumps(routine)) == routine


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (STEP + "; s := sin(M[a,A,c,C])", {"T": (3, 30, 3, 3)}),
        (SLICED, {"X": (1000, 9)}),
    ],
)
def test_slices_are_tasks(text, shapes):
    inputs = {name: np.asfortranarray(value) for name, value in inputs_of(shapes).items()}
    lazy = tc.value_and_grad(text, **in_chunks(inputs, -1), memory_limit=2 * 10**6)
    assert kinds_of_task(lazy[0]).count("tensorcalc-slices") > 1
    assert_close(computed(lazy), tc.value_and_grad(text, **inputs), 1e-9)


def test_nested_loops_over_slices_are_flattened(monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.memory.search._SMALLEST_SLICED_BYTES", 1)
    forget_plans()
    network, shapes = grid(5, 3)
    inputs = inputs_of(shapes)
    lazy = tc.contract(network, in_chunks(inputs, -1), memory_limit=3000)
    kinds = kinds_of_task(lazy)
    assert "tensorcalc-start" in kinds
    assert kinds.count("tensorcalc-slices") > 3
    assert_close(computed(lazy), tc.contract(network, inputs))


def calls_of_each_route():
    """Lazy values and gradients by blocks, as one task and by slices; and what they should come to."""
    for text, shapes, chunk, limit in [
        *[(*PROGRAMS[name], 4, None) for name in ("softmax", "boundaries", "maximum", "svd")],
        ("(argmax) k := x[i]; y[i] := x[i]^2*k", {"x": (9,)}, 2, None),
        ("y[i] := x[i]", {"x": (9,)}, 2, None),
        (*PROGRAMS["product"], -1, None),
        (SLICED, {"X": (600, 9)}, -1, 10**6),
    ]:
        inputs = inputs_of(shapes)
        first = next(iter(inputs))
        # The other inputs stay NumPy's.
        lazy = inputs | {first: da.from_array(inputs[first], chunk)}
        value, gradients = tc.value_and_grad(text, **lazy, memory_limit=limit)
        expected = tc.value_and_grad(text, **inputs)
        yield (value, gradients[first]), (expected[0], expected[1][first])


def test_graphs_can_be_cloned_and_bound():
    parent = da.ones(4, chunks=2)
    for lazy, expected in calls_of_each_route():
        cloned = clone(lazy)
        assert set(cloned[0].dask).isdisjoint(lazy[0].dask)
        for changed in (cloned, bind(lazy, parent), wait_on(lazy), dask.optimize(lazy)[0]):
            assert_close(computed(changed), expected, 1e-9)
        assert checkpoint(lazy).compute(scheduler="synchronous") is None


@pytest.mark.parametrize("chunk", [2, -1])
def test_a_bound_call_waits_for_its_parent(chunk):
    x, parent = da.from_array(np.arange(6.0), chunk), dask.delayed(abs)(-1)
    bound, order = bind(tc.contract("s := x[i]^2", x=x), parent, omit=x), []
    with Callback(pretask=lambda key, *_: order.append(key_split(key))):
        assert bound.compute(scheduler="synchronous", optimize_graph=False) == 55
    assert not any(kind.startswith("tensorcalc") for kind in order[: order.index("abs")])


def printed_by_another_process(code, **environment):
    finished = subprocess.run(
        [sys.executable, "-c", f"from tests.frameworks.test_dask import *\n{code}"],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.split()


def names_of_each_route():
    return [array.name for lazy, _ in calls_of_each_route() for array in lazy]


def test_equal_calls_get_equal_keys_in_any_process():
    names = names_of_each_route()
    assert names_of_each_route() == names
    assert printed_by_another_process("print(*names_of_each_route())", PYTHONHASHSEED="7") == names


@pytest.mark.parametrize("chunk", [2, -1])
def test_unequal_calls_can_be_computed_together(chunk):
    A, B = sample(4, 4), sample(4, 4, seed=1)
    text, lazy = "C[i,k] := c*A[i,j]*B[j,k]", da.from_array(A, chunk)
    changes = [
        {},
        {"A": lazy + 1},
        {"A": lazy.astype(np.float32)},
        {"A": lazy.rechunk(3)},
        {"A": B, "B": lazy},
        {"B": B.T},
        {"B": B.view(np.int64)},
        *[{"c": c} for c in (2.0, 2, 2j, np.nextafter(2, 3))],
    ]
    calls = [(text, {"A": lazy, "B": B, "c": 1.0} | change) for change in changes]
    for other in (
        "1/(0.0*A[i,j]^2)",
        "1/(-0.0*A[i,j]^2)",
        "A[i,j]",
        "A[j,i]",
        "A[mod(i+1),j]",
        "A[clamp(i+1),j]",
    ):
        calls.append((f"C[i,j] := {other} (i in range(4))", {"A": lazy}))
    calls += [("C[j] := A[$n,j]", {"A": lazy, "n": n}) for n in (0, 1)]
    results = [tc.contract(text, **inputs) for text, inputs in calls]
    assert len({result.name for result in results}) == len(calls)
    for result, (text, inputs) in zip(dask.compute(*results, scheduler="synchronous"), calls, strict=True):
        assert_close(result, tc.contract(text, **dask.compute(inputs, scheduler="synchronous")[0]))


def test_one_call_under_other_settings_can_be_computed_together():
    X = sample(600, 9)
    results = [tc.contract(SLICED, X=da.from_array(X, -1), memory_limit=n) for n in (None, 10**6, 2 * 10**6)]
    for size in ("100kB", "100MB"):
        with dask.config.set({"array.chunk-size": size}):
            results.append(tc.contract(SLICED, X=da.from_array(X, 300)))
    expected = np.sin(X @ X.T + np.arange(600)[:, None] / 100).sum(1)
    assert_close(dask.compute(*results, scheduler="synchronous"), (expected,) * 5)


def test_query_planning():
    """In a process of its own, since Dask reads this setting once."""
    code = """
for lazy, expected in calls_of_each_route():
    assert hasattr(lazy[0], "expr")
    assert_close(computed(lazy), expected, 1e-9)
    assert_close(dask.compute(*lazy), expected, 1e-9)
    assert_close(computed((lazy[1].persist() + 1).sum()), (expected[1] + 1).sum(), 1e-9)
assert names_of_each_route() == names_of_each_route()
x = (da.arange(8.0, chunks=3) + 1)[1:].rechunk(4)
square = tc.einsum("i,i->i", x, x.persist(), dtype=complex)
print(computed(tc.contract("s := y[i] - x[i]", y=square, x=x)))
"""
    assert printed_by_another_process(code, DASK_ARRAY__QUERY_PLANNING="True") == ["(168+0j)"]


@contextmanager
def two_workers(steals):
    # With nothing spilled to disk, a worker that held too much would be killed, and the run would fail.
    settings = {
        "distributed.worker.memory.target": False,
        "distributed.worker.memory.spill": False,
        "distributed.worker.memory.pause": False,
        "distributed.scheduler.work-stealing": steals,
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=WORKER_BYTES,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(request):
    with two_workers(steals=getattr(request, "param", True)) as client:
        yield client


def process_ids(client):
    return client.run(os.getpid)


LOSS = "f[n] := X[n,d]*w[d]; (+) loss := log1p(exp(f[n]))"


def by_hand(X, w):
    """The loss, its gradient to `w`, and the column sums of the squares of that to `X`, block by block."""
    loss, dw, squares = 0, 0, 0
    for block in X.blocks:
        block = block.compute(scheduler="synchronous")
        f = block @ w
        slopes = 1 / (1 + np.exp(-f))
        loss, dw, squares = (
            loss + np.log1p(np.exp(f)).sum(),
            dw + slopes @ block,
            squares + slopes @ slopes * w**2,
        )
    return loss, dw, squares


def by_tensorcalc(X, w):
    loss, gradients = tc.value_and_grad(LOSS, X=X, w=w)
    return loss, gradients["w"], tc.contract("s[d] := dX[n,d]^2", dX=gradients["X"])


# A worker whose tasks are stolen makes more blocks while it waits to send them, whatever the graph. Dask
# would pause it, but here it may not.
@pytest.mark.parametrize("client", [False], ids=["no stealing"], indirect=True)
def test_a_gradient_over_three_times_the_memory_of_the_workers(client):
    rows, w = 4000, sample(250) / 10
    count = math.ceil(3 * 2 * WORKER_BYTES / (rows * w.nbytes))
    X = da.random.default_rng(0).random((count * rows, len(w)), chunks=(rows, -1))
    workers = client.scheduler_info()["workers"].values()
    assert X.nbytes >= 3 * sum(worker["memory_limit"] for worker in workers) > 0
    before = process_ids(client)
    futures = client.compute(by_tensorcalc(X, w))
    expected = by_hand(X, w)
    assert_close(tuple(client.gather(futures)), expected)
    assert process_ids(client) == before


def test_slices_run_on_both_workers(client):
    network, shapes = grid(5, 7)
    inputs = inputs_of(shapes)
    lazy = tc.contract(network, in_chunks(inputs, -1), memory_limit=300_000)
    with distributed.get_task_stream(client) as stream:
        result = lazy.compute(optimize_graph=False)
    assert_close(result, tc.contract(network, inputs))
    workers = {task["worker"] for task in stream.data if key_split(task["key"]) == "tensorcalc-slices"}
    assert workers == set(process_ids(client))
    assert len(workers) == 2


def test_a_run_survives_the_death_of_a_worker(client):
    def held_back(block, block_id=None):
        if block_id[0] == 20:
            distributed.Event("killed").wait()
        return block

    w = sample(20)
    X = da.random.default_rng(0).random((40 * 50, len(w)), chunks=(50, -1))
    futures = client.compute(by_tensorcalc(X.map_blocks(held_back, meta=X._meta), w))
    deadline = time.monotonic() + 60
    while not (
        holders := [worker for worker, keys in client.has_what().items() if "tensorcalc" in str(keys)]
    ):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    victim = process_ids(client)[holders[0]]
    assert not any(future.done() for future in futures)
    psutil.Process(victim).kill()
    distributed.Event("killed").set()
    assert_close(tuple(client.gather(futures)), by_hand(X, w))


def test_explain_takes_lazy_arrays():
    x = da.ones((40, 40), chunks=10)
    assert tc.explain("ij,jk->ik", x, x).flops == 40**3


def test_keys_do_not_depend_on_the_passes_that_a_routine_has_been_through():
    fresh, checked = Routine((), (), ()), Routine((), (), ())
    checked.settled.update(["simplify", "order"])
    assert token(fresh) == token(checked)
