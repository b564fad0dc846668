"""PyTorch's tensors, on our kernels and in PyTorch's own operations."""

import io
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import tensorcalc as tc
from tensorcalc import pipeline
from tensorcalc.frameworks.torch import internals
from tensorcalc.frameworks.torch.library import library_on
from tensorcalc.interface.invocation import Invocation
from tests.calculus.test_awkward_points import POINTS
from tests.cases import TULLIO_CASES, decode, decode_all, gradient_tolerance, value_tolerance
from tests.generators import seeds
from tests.generators.cases import Case
from tests.reference import differences, interpret
from tests.support import STEP, as_tuple, assert_close, assert_mentions, peak_bytes, reference_loss, sample

# PyTorch's own modules use what it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch")


@pytest.fixture(params=["kernels", "operations"])
def route(request, monkeypatch):
    """With "operations", tensors on the CPU take the route of those on an accelerator."""
    if request.param == "operations":
        monkeypatch.setattr("tensorcalc.frameworks.torch.running.has_memory", lambda tensor: False)


def leaf(values):
    return torch.tensor(np.array(values), requires_grad=True)


def tensors(inputs, tracked=()):
    return {
        name: leaf(value) if name in tracked else torch.tensor(value.copy()) if np.ndim(value) else value
        for name, value in inputs.items()
    }


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return tuple(map(plain, value)) if isinstance(value, tuple | list) else value.numpy(force=True)


def function_of(case):
    """The program as a function of its inexact inputs alone."""

    def function(*values):
        # The program may update them.
        copies = {name: value.clone() for name, value in zip(case.names, values, strict=True)}
        return tc.contract(case.text, **tensors(case.inputs) | copies)

    return function


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("case", [case for case in TULLIO_CASES if case.values[0]["inputs"]])
def test_tullio_cases(case):
    expected = decode_all(case.get("gradients") or {})
    inputs = decode_all(case["inputs"])
    leaves = {name: leaf(inputs[name]) for name in expected if np.asarray(inputs[name]).dtype.kind in "fc"}
    given = {name: torch.tensor(value) for name, value in inputs.items()}
    result = tc.contract(case["source"], **given | {name: each.clone() for name, each in leaves.items()})
    assert_close(plain(result), decode(case["result"]), value_tolerance(case))
    if leaves:
        result.backward(torch.tensor(decode(case["cotangent"])).to(result.dtype))
    for name, each in leaves.items():
        assert_close(plain(each.grad), expected[name], gradient_tolerance(case))


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("seed", seeds(20, family=20))
def test_generated_values_and_gradients(seed):
    case = Case(seed)
    leaves = [leaf(case.inputs[name]) for name in case.names]
    results = as_tuple(function_of(case)(*leaves))
    assert_close(plain(results), as_tuple(case.result), 1e-10)
    assert [plain(each).dtype for each in results] == [each.dtype for each in as_tuple(case.result)]
    pairs = zip(results, as_tuple(case.cotangent), strict=True)
    loss = sum((torch.tensor(cotangent).conj() * result).real.sum() for result, cotangent in pairs)
    gradients = dict(zip(case.names, plain(torch.autograd.grad(loss, leaves)), strict=True))
    differences.check_gradients(reference_loss(case.text, case.cotangent), case.inputs, gradients, seed)


@pytest.mark.parametrize("seed", seeds(8, family=21))
def test_generated_gradcheck(seed):
    case = Case(seed, lengths=(1, 3), statements=(1, 2))
    leaves = [leaf(case.inputs[name]) for name in case.names]
    torch.manual_seed(seed)
    assert torch.autograd.gradcheck(function_of(case), leaves, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function_of(case), leaves, fast_mode=True, check_fwd_over_rev=True)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("text", [STEP, "t[a,b] := exp(T[a,b,a,a]); y[a] := t[a,b]*conj(t[b,c])*T[c,0,1,d]"])
def test_gradcheck_in_full(text, is_complex):
    T = leaf(sample(2, 2, 2, 2, complex=is_complex))
    assert torch.autograd.gradcheck(tc.compile(text), [T])
    assert torch.autograd.gradgradcheck(tc.compile(text), [T])


def test_the_fourth_derivative():
    x = leaf(0.3)
    value = tc.contract("t := exp(2*x); y := t*t", x=x)
    for _ in range(4):
        (value,) = torch.autograd.grad(value, x, create_graph=True)
    assert value.item() == pytest.approx(4**4 * np.exp(1.2), rel=1e-12)


@pytest.mark.parametrize(("text", "inputs", "expected"), POINTS)
def test_awkward_points(text, inputs, expected):
    inputs = {name: np.array(value) if isinstance(value, list) else value for name, value in inputs.items()}
    tracked = [name for name in expected if np.asarray(inputs[name]).dtype.kind in "fc"]
    given = tensors(inputs, tracked)
    if tracked:
        tc.contract(text, **given | {name: given[name].clone() for name in tracked}).real.sum().backward()
    for name in tracked:
        assert_close(plain(given[name].grad), expected[name])


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("seed", seeds(8, family=22))
def test_vmap_over_some_inputs_and_any_axis(seed):
    case = Case(seed, lengths=(1, 3), statements=(1, 2))
    first, *others = (np.asarray(case.inputs[name]) for name in case.names)
    members = [first, first + 0.01 * case.direction[case.names[0]]]
    # As with PyTorch's own updates, a target has to be mapped.
    axis = 0 if re.search(r"[-+*^ ]= ", case.text) else None
    others = [np.stack([each, each]) for each in others] if axis == 0 else others
    mapped = vmap(function_of(case), in_dims=(-1, *[axis] * len(others)))
    results = plain(as_tuple(mapped(torch.tensor(np.stack(members, -1)), *map(torch.tensor, others))))
    for number, member in enumerate(members):
        expected = interpret(case.text, **case.inputs | {case.names[0]: member})
        assert_close(tuple(result[number] for result in results), as_tuple(expected), 1e-10)


def test_function_transforms_compose():
    def ours(W, x):
        return tc.contract("h[i] := tanh(sum[j](W[i,j]*x[j])); s := h[i]*h[k]*W[i,k]", W=W, x=x)

    def theirs(W, x):
        return torch.tanh(W @ x) @ W @ torch.tanh(W @ x)

    W, X = torch.tensor(sample(3, 3)), torch.tensor(sample(2, 2, 3))
    for transform in (
        lambda f: grad(f)(W, X[0, 0]),
        lambda f: vmap(grad(f), (None, 0))(W, X[0]),
        lambda f: vmap(vmap(f, (None, 0)), (None, 1))(W, X),
        lambda f: grad(lambda W: vmap(f, (None, 0))(W, X[0]).sin().sum())(W),
        lambda f: vmap(grad(lambda W, X: vmap(f, (None, 0))(W, X).sin().sum()), (None, 0))(W, X),
        lambda f: hessian(f)(W, X[0, 0]),
        lambda f: jacrev(jacfwd(f, 1))(W, X[0, 0]),
    ):
        assert_close(plain(transform(ours)), plain(transform(theirs)))


def test_vmap_over_positions_and_padding():
    x, positions = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([[2, 0], [1, 1]])
    assert vmap(lambda I: tc.contract("y[n] := x[I[n]]", x=x, I=I))(positions).tolist() == [[3, 1], [2, 2]]
    with pytest.raises(tc.InputError, match="position 3"):
        vmap(lambda I: tc.contract("y[n] := x[I[n]]", x=x, I=I))(positions + 1)
    padded = vmap(lambda c: tc.contract("y[i] := x[pad(i-1, 1, value=c)]", x=x, c=c))(
        torch.tensor([7.0, 8.0])
    )
    assert padded.tolist() == [[7, 1, 2, 3, 7], [8, 1, 2, 3, 8]]
    with pytest.raises(tc.InputError, match="known before the run"):
        vmap(lambda n: tc.contract("y := x[$n]", x=x, n=n))(positions[0])


def test_every_call_gives_tensors_that_can_be_differentiated():
    x, text = leaf([1.0, 2.0]), "s := x[i]^3"
    derivatives = [
        tc.contract_grad(text, x=x)["x"],
        tc.value_and_grad(text, x=x)[1]["x"],
        tc.vjp(text, x=x)[1](1.0)["x"],
        tc.jvp(text, x=x, tangents={"x": [1.0, 1.0]})[1],
        tc.jacobian(text, x=x)["x"],
        tc.derive(text)(x, 1.0),
    ]
    for derivative in derivatives:
        assert torch.autograd.grad(derivative.sum(), x)[0].tolist() == [6, 12]
    assert torch.autograd.grad(tc.hessian(text, x=x)["x"]["x"].sum(), x)[0].tolist() == [6, 6]
    assert tc.explain(text, x=x).flops == 2


def test_a_cotangent_alone_may_be_a_tensor():
    g = leaf([1.0, 1.0])
    for gradient in (
        tc.contract_grad("y[i] := x[i]^2", x=[1.0, 2.0], cotangent=g),
        tc.vjp("y[i] := x[i]^2", x=[1.0, 2.0])[1](g),
    ):
        assert torch.autograd.grad(gradient["x"].sum(), g)[0].tolist() == [2, 4]


def test_inputs_are_not_copied():
    A = torch.ones(1000, 1000).T
    tc.contract("s := abs(A[i,j])", A=A)
    total, peak = peak_bytes(lambda: tc.contract("s := abs(A[i,j])", A=A))
    assert (total.item(), total.dtype) == (1e6, torch.float32)
    assert peak < 10**5


@pytest.mark.parametrize("length", [3, 50_000])
def test_every_tensor_can_still_be_resized(length):
    x, g, a, b = (torch.ones(length) for _ in range(4))
    w, I = torch.ones(length, requires_grad=True), torch.arange(length)
    y = tc.contract("y[i] := exp(w[i]*x[I[i]])", w=w, x=x, I=I)
    y.backward(g)
    tc.contract("a[i] += 1; b[i] += 1", a=a, b=b)
    total, gradients = tc.value_and_grad("s := x[i]^2", x=x)
    others = [tc.einsum("i,i->i", x, x), tc.vjp("y[i] := x[i]^2", x=x)[1](g)["x"], total, gradients["x"]]
    for tensor in (x, g, a, b, I, w.detach(), w.grad, y.detach(), *others):
        before = tensor.flatten().tolist()
        assert tensor.resize_(2 * length)[: len(before)].tolist() == before


def test_a_parameter_may_be_freed_between_the_passes_as_by_fsdp():
    w = leaf([1.0, 2.0])
    loss = tc.contract("s := w[i]^3", w=w)
    w.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage of size 0"):
        loss.backward(retain_graph=True)
    w.untyped_storage().resize_(16)
    w.data.copy_(torch.tensor([1.0, 2.0]))
    loss.backward()
    assert w.grad.tolist() == [3, 12]


def test_a_result_is_not_copied_beyond_the_memory_limit():
    x = torch.ones(10**6)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        y = tc.contract("y[i] := 2*x[i]", x=x, memory_limit=1.5 * x.nbytes)
    assert max(event.cpu_memory_usage for event in profile.events()) < x.nbytes
    assert torch.equal(y, 2 * x)


@pytest.mark.usefixtures("route")
def test_views_that_only_mark_their_memory():
    z = torch.tensor(sample(3, complex=True))
    for view in (z.conj(), z.conj().imag, z[0].expand(3)):
        result = tc.contract("y[i] := conj(v[i])", v=view)
        assert_close(plain(result), plain(view).conj(), 0)
        result.zero_()
        assert_close(plain(z), sample(3, complex=True), 0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sixteen_bits_are_summed_in_float32(dtype):
    x, w = torch.ones(4096, 2, dtype=dtype, requires_grad=True), torch.ones(2, requires_grad=True)
    result = tc.contract("y[j] := 2*x[i,j]", x=x)
    assert (result.dtype, result.tolist()) == (dtype, [8192, 8192])
    result.sum().backward()
    assert (x.grad.dtype, x.grad[0].tolist()) == (dtype, [2, 2])
    value, gradients = tc.value_and_grad("s := x[i,j]*w[j]", x=x, w=w)
    assert [each.dtype for each in (value, *gradients.values())] == [torch.float32, dtype, torch.float32]


def test_bfloat16_keeps_its_range_and_widens_beside_float16():
    large = torch.tensor([2.0**40], dtype=torch.bfloat16)
    assert tc.contract("t[i] := x[i]*x[i]; s := t[i]*1e6/1e6", x=large).item() == 2.0**80
    mixed = tc.contract("y[i] := x[i]*h[i]", x=large, h=torch.ones(1, dtype=torch.float16))
    assert (mixed.dtype, mixed.item()) == (torch.float32, 2.0**40)


def test_numpy_arrays_and_scalars_mix_in():
    result = tc.contract("y[i] := c*x[i]*w[i]", c=2.0, x=torch.ones(2), w=np.float32([1, 2])[::-1])
    assert (result.dtype, result.tolist()) == (torch.float32, [4, 2])


def test_another_device_stays_where_it_is():
    A = torch.empty(3, 4, device="meta", requires_grad=True)
    result = tc.contract("G[i,k] := A[i,j]*A[k,3-j]*w[j]", A=A, w=np.ones(4, np.float32))
    result.sum().backward()
    assert (result.device.type, result.shape, A.grad.device.type) == ("meta", (3, 3), "meta")
    with pytest.raises(tc.InputError) as caught:
        tc.contract("s := A[i,j]*w[j]", A=A, w=torch.ones(4))
    assert_mentions(caught.value, "A", "meta", "w", "cpu")


def test_an_update_writes_in_place_and_joins_the_graph():
    x, w = leaf([1.0, 2.0]), leaf([3.0, 4.0])
    y = x.clone()
    assert tc.contract("y[i] *= y[i]*w[i]", y=y, w=w) is y
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), w.grad.tolist()) == ([3, 16], [6, 16], [1, 4])
    with torch.no_grad():
        assert tc.contract("x[i] -= w[i]", x=x, w=w).tolist() == x.tolist() == [-2, -2]


def test_refused_updates_change_nothing():
    x, both = leaf([1.0, 2.0]), torch.zeros(3)
    with pytest.raises(tc.InputError, match="leaf"):
        tc.contract("a[i] += 1; x[i] += 1", a=both, x=x)
    with pytest.raises(tc.InputError, match="share memory"):
        tc.contract("a[i] += 1; b[i] += 1", a=both[:2], b=both[1:])
    with pytest.raises(tc.InputError, match="NumPy array"):
        tc.contract("a[i] += x[i]", a=np.zeros(2), x=x)
    assert (x.tolist(), both.tolist()) == ([1, 2], [0, 0, 0])


def test_a_pullback_in_bfloat16_finds_each_maximum():
    a, b = (torch.tensor(sample(200, 30, seed=seed)).bfloat16() for seed in range(2))
    pullback = tc.vjp("t[i,j] := a[i,j]*b[i,j] + z[i,j]; (max) m[i] := t[i,j]", a=a, b=b, z=a)[1]
    assert pullback(torch.ones(200))["z"].float().sum(1).tolist() == [1] * 200


LAYER = "y[i] := exp(sum[j](A[i,j]*x[j]))"


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_a_recorded_graph_computes_anew(mode):
    A, x = torch.tensor(sample(3, 4)), torch.tensor(sample(4))
    graph = make_fx(lambda A, x: tc.contract(LAYER, A=A, x=x), tracing_mode=mode)(A, x)
    assert_close(plain(graph(2 * A, x)), plain(torch.exp(2 * A @ x)))


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
@pytest.mark.parametrize(
    "text", [LAYER, "y[i] := sqrt(sum[j](A[i,j]^2*x[j]^2))*c", "y[i+j] := A[i,j]*x[j]^2*c"]
)
def test_linearize(text):
    inputs = {"A": torch.tensor(sample(3, 4)), **({"c": 1.5} if "*c" in text else {})}

    def function(x):
        return tc.contract(text, x=x, **inputs)

    x = torch.tensor(sample(4))
    linear = torch.func.linearize(function, x)[1]
    for tangent in (x + 1, x * x):
        assert_close(plain(linear(tangent)), plain(jacrev(function)(x) @ tangent))


class Residual(torch.nn.Module):
    def __init__(self, text):
        super().__init__()
        self.text = text

    def forward(self, x):
        return x + tc.contract(self.text, x=x)


def exported(module, x):
    return torch.export.export(module, (x,))


def saved_and_loaded(module, x):
    file = io.BytesIO()
    torch.export.save(exported(module, x), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


RECORDERS = {
    "export": lambda module, x: exported(module, x).module(),
    "decomposed": lambda module, x: exported(module, x).run_decompositions().module(),
    "saved": saved_and_loaded,
    "make_fx": lambda module, x: make_fx(module)(x),
    "without gradients": torch.no_grad()(lambda module, x: make_fx(module, tracing_mode="fake")(x)),
}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning:torch")
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_recorded_graph_has_our_derivatives(recorder):
    x, example = leaf([0.0, 2.0]), torch.ones(2, dtype=float)
    smooth = RECORDERS[recorder](Residual("y[i] := x[i]^3"), example)
    (gradient,) = torch.autograd.grad(smooth(x).sum(), x, create_graph=True)
    assert (gradient.tolist(), torch.autograd.grad(gradient.sum(), x)[0].tolist()) == ([1, 13], [0, 12])
    masked = RECORDERS[recorder](Residual("y[i] := where(x[i] > 0, log(x[i]), 0)"), example)
    assert torch.autograd.grad(masked(x).sum(), x)[0].tolist() == [1, 1.5]
    assert jacfwd(masked)(x).tolist() == jacrev(masked)(x).tolist() == [[1, 0], [0, 1.5]]
    assert vmap(smooth)(torch.stack([x, x + 1])).tolist() == [[0, 10], [2, 30]]


def test_a_recorded_graph_refuses_other_shapes_and_types():
    graph = make_fx(lambda x: tc.contract("y[i] := x[i]^2", x=x))(torch.ones(30))
    for other in (torch.ones(3), torch.ones(30, dtype=torch.int8)):
        with pytest.raises(tc.InputError, match="was recorded for x"):
            graph(other)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        STEP,
        "y[a+b,c] := tanh(T[a,b,c,c])/exp(T[mod(a+1),1-b,pad(c-1, value=2),0])",
        "(mean) y[a] := abs2(T[a,b,c,d])*conj(T[d,c,b,a])*(a < b)",
    ],
)
def test_the_derivatives_of_a_recorded_program(text, is_complex):
    T = leaf(sample(2, 2, 2, 2, complex=is_complex))
    graph = make_fx(lambda T: tc.contract(text, T=T))(torch.ones_like(T))
    assert_close(plain(graph(T)), interpret(text, T=plain(T)))
    assert torch.autograd.gradcheck(graph, [T], fast_mode=True, check_forward_ad=True)


def test_a_gradient_that_is_taken_while_recording_is_ours():
    gradient = grad(lambda x: tc.contract("s := relu(x[i]) + stop_gradient(x[i])*x[i]", x=x))
    assert make_fx(gradient)(torch.ones(2))(torch.tensor([0.0, 2.0])).tolist() == [0, 3]


def test_what_a_recorder_leaves_open_is_refused():
    module, x = Residual("y[i] := x[i]^2"), torch.ones(3)
    with pytest.raises(tc.InputError, match="symbolic_trace"):
        torch.fx.symbolic_trace(module)
    for mode in ("real", "fake"):
        with pytest.raises(tc.InputError, match="known before the run"):
            make_fx(lambda x, n: tc.contract("y := x[$n]", x=x, n=n), tracing_mode=mode)(x, torch.tensor(1))


def test_torchscript_is_refused():
    with pytest.raises(tc.InputError, match=r"torch\.jit\.trace"):
        torch.jit.trace(lambda x: tc.contract("s := x[i]^2", x=x), torch.ones(3))


def test_autocast_changes_nothing(route):
    A = torch.tensor(sample(30, 30), dtype=torch.float32)
    with torch.autocast("cpu"):
        inside = tc.einsum("ij,jk", A, A)
    assert inside.dtype == torch.float32
    assert torch.equal(inside, tc.einsum("ij,jk", A, A))


@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "ij,jk->ki", "ij,kl->ikjl"])
def test_a_result_can_be_changed_in_place(route, subscripts):
    A = leaf(sample(3, 3))
    losses = [einsum(subscripts, A, A).relu_().sum() for einsum in (tc.einsum, torch.einsum)]
    assert_close(*(plain(torch.autograd.grad(loss, A)) for loss in losses))


@pytest.mark.parametrize(
    "after",
    [torch.sgn, lambda y: torch.nn.functional.embedding(torch.tensor([1, 1]), y, sparse=True)],
    ids=["zero", "sparse"],
)
def test_cotangents_without_dense_memory(route, after):
    A = leaf(sample(3, 3))
    (gradient,) = torch.autograd.grad(after(tc.contract("B[i,j] := A[i,j]^2", A=A)).sum(), A)
    square = leaf(plain(A) ** 2)
    (cotangent,) = torch.autograd.grad(after(square).sum(), square)
    assert_close(plain(gradient), plain(2 * A * cotangent.to_dense().clone()))


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing(route, is_reentrant):
    A, x = leaf(sample(3, 4)), leaf(sample(4))
    checkpoint(tc.compile(LAYER), A, x, use_reentrant=is_reentrant).sum().backward()
    assert_close(plain(x.grad), plain(torch.exp(A @ x) @ A))


def test_batched_gradients_and_vectorised_jacobians():
    def ours(A, x):
        return tc.contract(LAYER, A=A, x=x)

    def theirs(A, x):
        return torch.exp(A @ x)

    def derivatives(function):
        seeds, functional = torch.tensor(sample(5, 3)), torch.autograd.functional
        batched = torch.autograd.grad(function(A, x), (A, x), seeds, is_grads_batched=True, create_graph=True)
        return (
            batched,
            torch.autograd.grad(batched[0].sin().sum(), x),
            functional.jacobian(function, (A, x), vectorize=True),
            functional.jacobian(function, (A, x), vectorize=True, strategy="forward-mode"),
            functional.hessian(lambda x: function(A, x).sum(), x, vectorize=True),
        )

    A, x = leaf(sample(3, 4)), leaf(sample(4))
    assert_close(plain(derivatives(ours)), plain(derivatives(theirs)))


def test_a_repeated_call_follows_what_has_changed():
    text, x = "y[i] *= c*y[i]", torch.tensor([1.0, 2.0], dtype=float)
    for c in (2.0, 3.0):
        with torch.no_grad():
            assert tc.contract(text, y=x.clone(), c=c).tolist() == [c, 4 * c]
    w = leaf([1.0, 2.0])
    tc.contract(text, y=w.clone(), c=2.0).sum().backward()
    assert w.grad.tolist() == [4, 8]
    A = torch.tensor(sample(4, 4))
    for view in (A, A.T, A[:1].expand(4, 4), A.repeat(1, 2)[:, ::2]):
        assert_close(plain(tc.contract("y[i] := A[i,j]", A=view)), plain(view.sum(1)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize(
    "subscripts", ["ij,jk->ik", "ij,kj->ik", "bij,bjk->bki", "abcd,cdef->abef", "ij,j->i"]
)
def test_large_products(subscripts, dtype):
    shapes = [
        {1: (530,), 2: (530, 530), 3: (2, 70, 70), 4: (13,) * 4}[len(each)]
        for each in subscripts.split("-")[0].split(",")
    ]
    A, B = (torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0)) for shape in shapes)
    for second in (B, A) if A.shape == B.shape else (B,):
        expected = np.einsum(subscripts, plain(A).astype(complex), plain(second), optimize=True)
        assert_close(
            plain(tc.einsum(subscripts, A, second)).astype(complex),
            expected,
            1e-4 if dtype == torch.float32 else 1e-11,
        )


def test_the_number_of_threads_is_pytorch_s_and_changes_no_bit():
    script = """if True:
        import os, threading, torch, tensorcalc as tc
        x, results = torch.rand(600, 600), []
        for count in (1, 3):
            torch.set_num_threads(count)
            x.sin()
            before = set(os.listdir("/proc/self/task"))
            results.append(tc.contract("y[i,j] := exp(x[i,j]); s := y[i,j]*x[j,k]*x[k,i]", x=x))
            assert set(os.listdir("/proc/self/task")) <= before
        assert results[0] == results[1]
        if not (child := os.fork()):
            os._exit(int(tc.contract("y[i,j] := exp(x[i,j])", x=x)[0, 0] < 1))
        assert os.waitpid(child, 0)[1] == 0
    """
    if not os.path.isdir("/proc/self/task"):
        pytest.skip("the threads cannot be listed")
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, timeout=100)


def test_what_we_use_beyond_the_public_interface():
    x = leaf([1.0, 2.0])
    with internals.below_autograd():
        assert (x * 2).grad_fn is None
    assert internals.root_of(x[:1][None]) is x is internals.root_of(x)
    assert bool(internals.team()) == torch.backends.openmp.is_available()
    seen = []
    make_fx(lambda x: seen.append(x.shape[0]), tracing_mode="symbolic")(torch.ones(7))
    assert (internals.example_of(seen[0]), str(seen[0]).isdecimal()) == (7, False)


def test_a_list_of_tracked_tensors_is_not_called_ragged():
    with pytest.raises(tc.InputError, match=r"x is not an array: .* requires grad"):
        tc.contract("s := x[i]", x=list(leaf([1.0, 2.0])))


@pytest.mark.parametrize("block", [2**24, 50])
def test_on_other_devices_integers_need_no_matrix_product(block, monkeypatch):
    class Accelerator(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            assert function.__name__.partition(".")[0] not in ("mm", "bmm", "mv", "dot")
            return function(*arguments, **keywords or {})

    monkeypatch.setattr("tensorcalc.frameworks.torch.library.TorchLibrary.block", block)
    A, B = np.arange(42).reshape(2, 3, 7), np.arange(56).reshape(2, 7, 4) + 2**40
    library = library_on(torch.device("cpu"))
    with Invocation.of(pipeline.parsed("C[b,i,k] := A[b,i,j]*B[b,j,k]"), (A, B), {}) as call, Accelerator():
        (C,) = pipeline.run(call.job("value"), [torch.tensor(A), torch.tensor(B)], library)
    assert C.tolist() == (A @ B).tolist()
