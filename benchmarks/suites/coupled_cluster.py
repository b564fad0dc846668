"""CCSD(T) for water, and its density matrix as a gradient, against the same equations in opt_einsum."""

from argparse import Namespace
from collections.abc import Iterator
from functools import cache, partial
from itertools import combinations
from time import perf_counter
from typing import Any

import opt_einsum

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Figure, Probe, Race
from benchmarks.harness import Method
from benchmarks.peers import load_torch
from benchmarks.processes import in_fresh_process, second_runs

METHOD = Method(rounds=5, budget=30)

TOLERANCE = 1e-9


def add_options(group: Any) -> None:
    group.add_argument("--basis", default="cc-pVDZ", help="any that PySCF knows (%(default)s)")


@cache
def _expression(subscripts: str, *shapes: tuple[int, ...]) -> Any:
    return opt_einsum.contract_expression(subscripts, *shapes)


def einsum(subscripts: str, *operands: Any) -> Any:
    """opt_einsum, with each order searched for once."""
    return _expression(subscripts, *[tuple(each.shape) for each in operands])(*operands)


def residuals(t1: Any, t2: Any, foo: Any, fov: Any, fvv: Any, g: dict[str, Any]) -> tuple[Any, Any]:
    ooov, oovv, ovvo, ovvv = g["ooov"], g["oovv"], g["ovvo"], g["ovvv"]
    outer = einsum("ia,jb->ijab", t1, t1)
    pairs = outer - outer.swapaxes(2, 3)
    tau, tilde = t2 + pairs, t2 + pairs / 2

    Fov = fov + einsum("nf,mnef->me", t1, oovv)
    Fvv = fvv - einsum("me,ma->ae", fov, t1) / 2 + einsum("mf,mafe->ae", t1, ovvv)
    Fvv = Fvv - einsum("mnaf,mnef->ae", tilde, oovv) / 2
    Foo = foo + einsum("me,ie->mi", fov, t1) / 2 + einsum("ne,mnie->mi", t1, ooov)
    Foo = Foo + einsum("inef,mnef->mi", tilde, oovv) / 2
    half = einsum("je,mnie->mnij", t1, ooov)
    Woooo = g["oooo"] + half - half.swapaxes(2, 3) + einsum("ijef,mnef->mnij", tau, oovv) / 2
    Wovvo = ovvo + einsum("jf,mbef->mbej", t1, ovvv) + einsum("nb,mnje->mbej", t1, ooov)
    Wovvo = Wovvo - einsum("jnfb,mnef->mbej", t2 / 2 + outer, oovv)

    R1 = fov + einsum("ie,ae->ia", t1, Fvv) - einsum("ma,mi->ia", t1, Foo) + einsum("imae,me->ia", t2, Fov)
    R1 = R1 + einsum("nf,nafi->ia", t1, ovvo)
    R1 = R1 - (einsum("imef,maef->ia", t2, ovvv) + einsum("mnae,mnie->ia", t2, ooov)) / 2

    X = einsum("ijae,be->ijab", t2, Fvv - einsum("mb,me->be", t1, Fov) / 2)
    X = X - einsum("ma,ijmb->ijab", t1, ooov + einsum("ijef,mbef->ijmb", tau, ovvv) / 2)
    Y = einsum("imab,mj->ijab", t2, Foo + einsum("je,me->mj", t1, Fov) / 2)
    Y = Y + einsum("ie,jeab->ijab", t1, ovvv)
    Z = einsum("imae,mbej->ijab", t2, Wovvo) - einsum("ie,ma,mbej->ijab", t1, t1, ovvo)
    X = X + Z - Z.swapaxes(0, 1)
    R2 = oovv + (einsum("mnab,mnij->ijab", tau, Woooo) + einsum("ijef,abef->ijab", tau, g["vvvv"])) / 2
    return R1, R2 + X - X.swapaxes(2, 3) - Y + Y.swapaxes(0, 1)


def triples(t1: Any, t2: Any, fov: Any, D: Any, g: dict[str, Any]) -> Any:
    # Split once: PyTorch's gradient of each `t2[j, k]` would be as large as all of `t2`.
    pair, energy = [list(row) for row in t2], 0
    for k, j, i in combinations(range(len(t1)), 3):
        W = V = 0
        for p, q, r in (i, j, k), (j, k, i), (k, i, j):
            W = W + einsum("ae,ebc->abc", pair[q][r], g["ovvv"][p])
            W = W + einsum("ma,mbc->abc", g["ooov"][q, r], t2[p])
            V = V + einsum("a,bc->abc", t1[p], g["oovv"][q, r]) + einsum("a,bc->abc", fov[p], pair[q][r])
        cycled = W + einsum("bca->abc", W) + einsum("cab->abc", W)
        t3 = cycled / (D[i][:, None, None] + D[j][:, None] + D[k])
        energy = energy + einsum("abc,abc->", t3, W - V) / 2
    return energy


def correlation_energy(fock: Any, **g: Any) -> Any:
    o = len(g["oovv"])
    foo, fov, fvv = fock[:o, :o], fock[:o, o:], fock[o:, o:]
    D = foo.diagonal()[:, None] - fvv.diagonal()
    D2 = D[:, None, :, None] + D[:, None, :]
    t1, t2 = fov / D, g["oovv"] / D2
    for _ in range(200):
        R1, R2 = residuals(t1, t2, foo, fov, fvv, g)
        t1, t2 = t1 + R1 / D, t2 + R2 / D2
        if (R1**2).sum() + (R2**2).sum() < TOLERANCE**2:
            break
    doubles = einsum("ijab,ijab->", g["oovv"], t2) / 4 + einsum("ijab,ia,jb->", g["oovv"], t1, t1) / 2
    return (fov * t1).sum() + doubles + triples(t1, t2, fov, D, g)


def with_tensorcalc(gradient: bool, **inputs: Any) -> Call:
    from examples.coupled_cluster import ENERGY

    run = partial(tc.value_and_grad, wrt="fock") if gradient else tc.contract
    return partial(run, ENERGY, **inputs, tolerance=TOLERANCE)


def on_numpy(gradient: bool, **inputs: Any) -> Call:
    return partial(correlation_energy, **inputs)


def on_torch(gradient: bool, **inputs: Any) -> Call:
    torch = load_torch()
    tensors = {name: torch.tensor(array) for name, array in inputs.items()}
    tensors["fock"].requires_grad_(gradient)

    def call() -> Any:
        energy = correlation_energy(**tensors)
        return (energy, torch.autograd.grad(energy, tensors["fock"])[0]) if gradient else energy

    return call


def inputs(basis: str, gradient: bool) -> dict[str, Any]:
    from examples.coupled_cluster import hartree_fock, integrals

    return {"gradient": gradient, **integrals(hartree_fock(basis))}


CONTESTANTS = [
    Contestant(OURS, with_tensorcalc, needs=["pyscf"], role="ours"),
    Contestant("opt_einsum on torch", on_torch, needs=["pyscf", "torch"]),
    Contestant("opt_einsum on numpy", on_numpy, needs=["pyscf"]),
]


def first_call(place: int, basis: str, gradient: bool) -> float:
    call = CONTESTANTS[place].prepare(**inputs(basis, gradient))
    start = perf_counter()
    call()
    return perf_counter() - start


def cases(options: Namespace) -> Iterator[Race | Probe]:
    # NumPy has no gradients, so it sits out the second race.
    jobs = [("energy", False, CONTESTANTS), ("energy and density", True, CONTESTANTS[:2])]
    for title, gradient, contestants in jobs:
        given = partial(inputs, options.basis, gradient)
        yield Race(f"{title}, {options.basis}", given, contestants, {"target": 1.0}, tolerance=1e-8)
    yield Probe(
        "first call",
        lambda: [
            Figure(
                f"first {title}, {each.name}", in_fresh_process(first_call, n, options.basis, gradient), "s"
            )
            for title, gradient, contestants in jobs
            for n, each in enumerate(contestants)
        ],
    )
    yield Probe(
        "second run",
        lambda: [
            Figure(f"{title} in a second run", second_runs(first_call, 0, options.basis, gradient)(), "s")
            for title, gradient, _ in jobs
        ],
    )
