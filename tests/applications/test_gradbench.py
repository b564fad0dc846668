"""GradBench's evals at small sizes, against the PyTorch code that they race."""

import numpy as np
import pytest

import tensorcalc as tc
from benchmarks.agreement import check_agreement
from benchmarks.gradbench import ba, ode
from benchmarks.gradbench.problem import GROUPS
from benchmarks.suites.gradbench import PROBLEMS
from tensorcalc import pipeline

SIZES = {
    "gmm": {"d": 3, "k": 4, "n": 9},
    "kmeans": {"k": 3, "n": 20, "d": 2},
    "llsq": {"n": 10, "m": 4},
    "lse": {"n": 10},
    "ba": {"n": 2, "m": 3, "p": 7},
    "ht": {"vertices": 10, "n": 12},
    "lstm": {"layers": 2, "characters": 6},
    "ode": {"n": 6, "steps": 5},
}


def test_ode_is_exact_while_its_solution_is_of_degree_four():
    x = np.array([0.5, 2.0, 3.0, 0.7])
    np.testing.assert_allclose(tc.contract(ode.SOURCE, x=x, steps=3), np.cumprod(2 * x / [1, 2, 3, 4]))


def test_many_blocks_are_made_in_tiles(monkeypatch):
    plans, tiled = [], pipeline.tiled
    monkeypatch.setattr(pipeline, "tiled", lambda *given: plans.append(tiled(*given)) or plans[-1])
    inputs = ba.draw(np.random.default_rng(0), n=5, m=50, p=150_001)
    blocks = ba.our_blocks(**inputs)[0]
    assert plans[0] is not None
    few = {name: each[::500] if len(each) == len(blocks) else each for name, each in inputs.items()}
    for column, step in enumerate(1e-5 * np.eye(11)):
        above, below = (
            tc.contract(ba.SOURCE, few | {"cameras": few["cameras"] + h})[0] for h in (step, -step)
        )
        np.testing.assert_allclose(blocks[::500, :, column], (above - below) / 2e-5, rtol=1e-6, atol=1e-6)


# PyTorch's forward mode loads its rules with a function that it has deprecated.
@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
@pytest.mark.parametrize("derived", [False, True], ids=[group.name for group in GROUPS])
@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_every_way_agrees_with_pytorch(problem, derived):
    torch = pytest.importorskip("torch")
    inputs = problem.draw(np.random.default_rng(0), **SIZES[problem.name])
    tensors = {name: each if type(each) is int else torch.from_numpy(each) for name, each in inputs.items()}
    theirs = problem.objectives["torch"][0]
    results = {"torch": (problem.their_derivative(theirs) if derived else theirs)(torch, **tensors)}
    for source in problem.objectives["tensorcalc"]:
        results[source] = (
            problem.our_derivative(source)(**inputs) if derived else tc.contract(source, **inputs)
        )
    check_agreement(results, 1e-11)
