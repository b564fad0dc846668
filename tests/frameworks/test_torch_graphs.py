"""Calls inside what PyTorch compiles, exports and distributes."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import tensorcalc as tc
from tests.frameworks.test_torch import leaf, plain
from tests.support import assert_close, sample

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning:torch"
)

#: An index array, a decomposition, a loop, and a result that lies transposed if we are left to choose.
MODEL = """
x[n,d] := E[I[n],d]
C[d,e] := x[n,d]*x[n,e]
w[k], U[d,k] := eigh(C[d,e])
h[d] := U[d,k]*sqrt(w[k] + 1)*U[e,k]
for t in range(size(x, 0)):
    h[d] := tanh(c*h[d] + x[t,d])
y[d,n] := x[n,e]*C[e,d]*relu(h[d] + 0.5)
"""


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.E, self.program = torch.nn.Parameter(torch.tensor(sample(9, 4))), tc.compile(MODEL)

    def forward(self, I):
        return self.program(E=self.E, I=I, c=0.5)


def value_and_gradient(model, I):
    y = model(I)
    return plain((y, *torch.autograd.grad(y.sin().sum(), list(model.parameters()))))


def positions(count):
    return torch.arange(count) * 4 % 9


def test_the_default_compiler_makes_one_graph_for_all_lengths():
    model = Model()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    assert_close(plain(compiled(positions(6))), tc.contract(MODEL, plain(model.E), plain(positions(6)), 0.5))
    with torch.compiler.set_stance("fail_on_recompile"):
        for count in (6, 7, 40, 300):
            I = positions(count)
            assert_close(value_and_gradient(compiled, I), value_and_gradient(model, I), 1e-9)
        with pytest.raises(tc.InputError, match="position 9"):
            compiled(positions(6) + 1)


def test_fixed_shapes_save_intermediates_as_an_eager_call_does():
    model, I = Model(), positions(7)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=False)
    assert_close(value_and_gradient(compiled, I), value_and_gradient(model, I), 1e-12)


CALLS = {
    "text": lambda A, x: tc.contract("y[i] := exp(-sum[j]((A[i,j] - x[j])^2))", A=A.sin(), x=x),
    "mapping": lambda A, x: tc.contract("y[i] := A[i,j]*x[j]", {"A": A, "x": x}, order="C"),
    "two results": lambda A, x: sum(tc.contract("a := A[i,j]; b := x[j]^2; return a, b", A, x)),
    "einsum": lambda A, x: tc.einsum("ij,j,kj->ik", A, x, A),
    "contract_grad": lambda A, x: tc.contract_grad("s := A[i,j]*x[j]^3", A=A, x=x, wrt=["x"])["x"],
    "value_and_grad": lambda A, x: tc.value_and_grad("y[j] := x[j]^3", x=x, cotangent=A[0])[1]["x"],
    "two dicts": lambda A, x: (
        tc.jacobian("s := u[j]^3", u=x)["u"] * tc.contract_grad("s := A[i,j]^2", A)["A"]
    ),
    "jvp": lambda A, x: tc.jvp("y[j] := x[j]^3", x=x, tangents={"x": A[0]})[1],
    "hessian": lambda A, x: tc.hessian("s := A[i,j]*x[j]^3", A=A, x=x, wrt="x")["x"]["x"],
    "update": lambda A, x: tc.contract("A[i,j] *= x[j]; z[j] += 1", A=A.clone(), x=x, z=x.clone()) * A,
    "numbers": lambda A, x: tc.contract("y[j] := n*c*x[j]*A[0,j]", A=A, x=x, n=len(x), c=len(A) / 2),
    "a range": lambda A, x: tc.contract("y[k] := x[k]*A[1,k] (k in range(n))", A=A, x=x, n=len(x) - 1),
    "the shorter side": lambda A, x: tc.contract("U[i,k], S[k], V[k,j] := svd(A[i,j]); return S", A=A * x),
    "vmap": lambda A, x: torch.vmap(lambda row: tc.contract("s := (r[j] - x[j])^2", r=row, x=x))(A),
    "NumPy": lambda A, x: tc.contract("y[j] := A[i,j]*x[j]*w[k]", A=A, x=x, w=np.arange(3.0)),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_call_is_part_of_the_graph(name):
    compiled = torch.compile(CALLS[name], fullgraph=True, backend="aot_eager", dynamic=True)
    for shape in [(3, 5), (6, 4)]:
        A, x = leaf(sample(*shape)), leaf(sample(shape[1]))
        results = [function(A, x) for function in (compiled, CALLS[name])]
        assert_close(*[plain((y, *torch.autograd.grad(y.sin().sum(), (A, x)))) for y in results])


def test_what_cannot_be_part_of_a_graph_runs_beside_it():
    def step(x):
        plain_sum = tc.contract("s := w[i]", w=np.ones(3))
        (tc.vjp("y[i] := x[i]^3", x=x)[1](x)["x"].sum() * float(plain_sum)).backward()

    x = leaf([1.0, 2.0])
    torch.compile(step, backend="eager")(x)
    assert x.grad.tolist() == [27, 108]


LOADER = """if True:
    import sys, tensorcalc, torch
    model = torch.export.load(sys.argv[1]).module()
    results = [model(torch.arange(count) * 4 % 9) for count in (1, 7, 40)]
    gradients = [torch.autograd.grad(y.sin().sum(), list(model.parameters())) for y in results]
    torch.save([(y, *own) for y, own in zip(results, gradients)], sys.argv[2])
"""


def test_an_exported_program_runs_in_another_process(tmp_path):
    model, paths = Model(), [tmp_path / "model.pt2", tmp_path / "results.pt"]
    shapes = [{0: torch.export.Dim("count")}]
    torch.export.save(torch.export.export(model, (positions(6),), dynamic_shapes=shapes), paths[0])
    subprocess.run([sys.executable, "-W", "ignore", "-c", LOADER, *paths], check=True, timeout=100)
    for count, found in zip((1, 7, 40), torch.load(paths[1]), strict=True):
        assert_close(plain(found), value_and_gradient(model, positions(count)), 1e-9)


def test_strict_export():
    model, I = Model(), positions(7)
    exported = torch.export.export(model, (I,), strict=True).module()
    assert_close(value_and_gradient(exported, I), value_and_gradient(model, I), 1e-12)


def test_a_stored_recipe_stays_readable():
    recipe = (
        '{"text": "y[i] := c*A[i,j]", "inputs": [["c", [], "float64", true, null, false, null, false], '
        '["A", [-1, -1], "float32", false, null, false, null, false]], "goal": ["value", [], null], '
        '"options": [null, false, null], "version": "0.1.0"}\n["contiguous"]'
    )
    (y,) = torch.ops.tensorcalc.run([torch.tensor(2.0, dtype=float), torch.ones(2, 3)], [2, 3], recipe)
    assert (y.tolist(), y.dtype) == ([6, 6], torch.float32)


@pytest.mark.skipif(torch.__version__ < "2.7", reason="FSDP itself does not run on the CPU")
def test_two_processes_train_as_one_does(tmp_path):
    command = [sys.executable, "-W", "ignore", "-m", "tests.frameworks.two_processes", tmp_path / "meeting"]
    ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [each.wait(100) for each in ranks] == [0, 0]
    finally:
        for each in ranks:
            each.kill()


@pytest.mark.parametrize("subscripts", ["...ij,...jk", "ii,i...->...", "ij,ij,jk->k"])
def test_an_einsum_is_stored_as_text_that_reads_back(subscripts, monkeypatch):
    shapes = {"...ij,...jk": [(1, 2, 3), (4, 3, 2)], "ii,i...->...": [(3, 3), (3, 2)]}
    operands = [sample(*shape) for shape in shapes.get(subscripts, [(2, 1), (2, 3), (3, 4)])]
    monkeypatch.setattr("tensorcalc.frameworks.torch.recipes._originals.get", lambda key: None)
    assert_close(plain(tc.einsum(subscripts, *map(torch.tensor, operands))), np.einsum(subscripts, *operands))


@pytest.mark.parametrize("text", ["y[i] := x[i+k] (k in range(3))", "y[i] := x[2*i]"])
def test_a_graph_for_a_short_result_is_not_used_for_a_longer_one(text):
    def mean(x):
        y = tc.contract(text, x=x)
        return y.sum() / y.shape[0]

    compiled = torch.compile(mean, backend="aot_eager", fullgraph=True, dynamic=True)
    for length in (4, 8):
        x = torch.arange(length, dtype=float)
        assert compiled(x) == (3 * x.mean() if "k" in text else x[::2].mean())


def test_bound_inputs_stay_bound():
    A, x = torch.eye(3, dtype=float), torch.ones(3, dtype=float)
    product, update = tc.compile("s := A[i,j]*x[j]").bind(A=A), tc.compile("y[i] += x[i]").bind(y=x)
    for call in (lambda: update(x), lambda: product(x=x, A=A), lambda: tc.contract_grad(product, x, wrt="A")):
        with pytest.raises(tc.InputError):
            torch.compile(call, backend="eager")()
    assert list(torch.compile(lambda: tc.contract_grad(product, x, wrt=None), backend="eager")()) == ["x"]


class Bound(torch.nn.Module):
    def __init__(self, A):
        super().__init__()
        self.program = tc.compile("y[n,i] := A[i,j]*x[n,j]").bind(A=A)

    def forward(self, x):
        return self.program(x)


def test_a_constant_with_many_zeros_leaves_the_batch_open():
    shapes = ({0: torch.export.Dim("n", max=999)},)
    exported = torch.export.export(
        Bound(2 * np.eye(8)), (torch.ones(4, 8, dtype=float),), dynamic_shapes=shapes
    )
    assert exported.module()(torch.ones(9, 8, dtype=float)).tolist() == [[2] * 8] * 9


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_a_bound_sparse_tensor_runs_beside_the_graph():
    model, x = Bound(2 * torch.eye(5).to_sparse()), torch.ones(3, 5)
    compiled = torch.compile(lambda x: model(x) + 1, backend="aot_eager")
    for _ in range(3):
        own = x.clone().requires_grad_()
        assert model(own).tolist() == (compiled(own) - 1).tolist() == (2 * x).tolist()
    with pytest.raises(tc.InputError, match="no graph"):
        torch.export.export(model, (x,))
