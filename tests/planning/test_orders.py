"""Orders of large products: their costs, their values, and that they never vary."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path

import numpy as np
import opt_einsum
import pytest

import tensorcalc as tc
from tensorcalc import progress
from tensorcalc.planning.paths import find_path
from tensorcalc.planning.search import portfolio
from tensorcalc.planning.search.networks import Cost


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(portfolio, "MOST_STEPS", 150_000)


def random_network(seed, count, lengths=(2, 3, 4), holders=(2, 2, 2, 3), kept=2):
    """A ring, so that it is connected, with as many labels again on random tensors."""
    random = np.random.default_rng(seed)
    inputs = [[number, (number + 1) % count] for number in range(count)]
    for label in range(count, 2 * count):
        for number in random.choice(count, random.choice(holders), replace=False):
            inputs[number].append(label)
    return inputs, list(range(count, count + kept)), random.choice(lengths, 2 * count).tolist()


def lattice(side, length):
    labels = {}
    inputs = [
        [
            labels.setdefault(frozenset([(row, column), (row + down, column + right)]), len(labels))
            for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0))
            if 0 <= row + down < side and 0 <= column + right < side
        ]
        for row, column in product(range(side), repeat=2)
    ]
    return inputs, [], [length] * len(labels)


def path_of(network, optimize):
    inputs, output, sizes = network
    return find_path(list(map(frozenset, inputs)), frozenset(output), sizes, optimize)


def multiply_adds(network, path):
    inputs, output, sizes = network
    pending, total = list(map(set, inputs)), 0
    for step in path:
        joined = set().union(*[pending.pop(position) for position in sorted(step, reverse=True)])
        total += prod(sizes[label] for label in joined)
        pending.append(joined & set(output).union(*pending))
    assert pending == [set(output)]
    return total


def cost(network, optimize):
    return multiply_adds(network, path_of(network, optimize))


def arrays_for(network):
    inputs, _, sizes = network
    random = np.random.default_rng(0)
    return [random.uniform(0.5, 1.5, [sizes[label] for label in labels]) for labels in inputs]


def reference(network, arrays):
    operands = [each for pair in zip(arrays, network[0], strict=True) for each in pair]
    return opt_einsum.contract(*operands, network[1], optimize="greedy")


@pytest.mark.parametrize("seed", range(3))
def test_small_networks_are_exact(seed):
    network = random_network(seed, 9)
    assert cost(network, None) <= cost(network, "dp")


@pytest.mark.parametrize("seed", range(3))
def test_the_thorough_search_comes_near_the_exact_one(seed):
    network = random_network(seed, 13, holders=[2])
    assert cost(network, "thorough") <= 1.25 * cost(network, "dp")


@pytest.mark.parametrize("lengths", [(2,), (1, 2, 7), (3, 1000, 10**9)])
@pytest.mark.parametrize("optimize", [None, "thorough"])
def test_never_worse_than_greedy(lengths, optimize):
    network = random_network(1, 40, lengths)
    assert cost(network, optimize) <= cost(network, "greedy")


def test_a_dear_network_is_searched_by_default():
    network = random_network(0, 70, lengths=[3])
    assert 10 * cost(network, None) < cost(network, "greedy")


def test_a_cheap_network_is_not_searched(monkeypatch):
    monkeypatch.setattr(portfolio, "core_of", None)
    network = lattice(6, 2)
    assert cost(network, None) == cost(network, "greedy")


def test_a_graphical_model_sums_one_layer_first():
    hidden, visible = 14, 30
    inputs = [[one, hidden + two] for one in range(hidden) for two in range(visible)]
    # For each visible unit: one table over it and all the hidden ones, and its product with the others.
    assert cost((inputs, [], [2] * (hidden + visible)), "thorough") < 4 * visible * 2**hidden


def test_nearly_equal_orders_are_told_apart_by_their_intermediates():
    found = [(Cost(1000, 64, 100), "cheap"), (Cost(1050, 32, 90), "small"), (Cost(2000, 8, 20), "dear")]
    assert portfolio._choice(found, ceiling=5000) == "small"
    assert portfolio._choice(found, ceiling=1000) == "cheap"


@pytest.mark.parametrize("optimize", [None, "thorough"])
def test_values_and_gradients(optimize):
    inputs, output, sizes = random_network(2, 16, lengths=(2, 3))
    # With a scalar, a vector on a shared label, a label that is summed alone, and a separate piece.
    network = [*inputs, [], [0], [1, 32], [33], [33]], output, [*sizes, 3, 2]
    arrays = arrays_for(network)
    value, gradients = tc.value_and_grad(tc.network(*network[:2]), *arrays, optimize=optimize)
    np.testing.assert_allclose(value, reference(network, arrays), rtol=1e-12)
    for number, gradient in enumerate(gradients.values()):
        direction = np.random.default_rng(number).random(gradient.shape)
        expected = reference(network, [*arrays[:number], direction, *arrays[number + 1 :]]).sum()
        np.testing.assert_allclose(np.vdot(gradient, direction), expected, rtol=1e-12)


def test_the_explained_path_can_be_given_back():
    inputs, output, sizes = random_network(3, 20)
    network = [*inputs[:5], [], *inputs[5:], []], output, sizes
    program, arrays = tc.network(*network[:2]), arrays_for(network)
    found = tc.explain(program, *arrays, optimize="thorough")
    again = tc.explain(program, *arrays, optimize=found.path)
    assert (again.path, again.flops) == (found.path, found.flops)


def test_a_gradient_starts_no_second_search(monkeypatch):
    searches = []
    original = portfolio._Search.run
    monkeypatch.setattr(portfolio._Search, "run", lambda *arguments: searches.append(original(*arguments)))
    network = random_network(4, 20, lengths=[2], holders=[2])
    tc.value_and_grad(tc.network(*network[:2]), *arrays_for(network), optimize="thorough")
    assert len(searches) == 1


def test_the_bar_fills_once(monkeypatch):
    amounts = Counter()

    @contextmanager
    def bar(label, total):
        amounts["total"] += total
        yield lambda amount: amounts.update(done=amount, backwards=amount < 0)

    monkeypatch.setattr(progress, "bar", bar)
    monkeypatch.setattr(portfolio, "_STEPS_FOR_A_BAR", 1000)
    path_of(lattice(6, 4), "thorough")
    assert (
        amounts["done"] == pytest.approx(amounts["total"]) and amounts["total"] and not amounts["backwards"]
    )


@pytest.mark.parametrize("shape", ["chain", "star"])
def test_thousands_of_factors(shape):
    count = 2000
    if shape == "chain":
        inputs = [[0], *[[number, number + 1] for number in range(count)], [count]]
    else:
        inputs = [labels for number in range(1, count + 1) for labels in ([0, number], [number])]
    path = path_of((inputs, [], [2] * (count + 1)), None)
    assert len(path) == len(inputs) - 1


def test_a_chain_deeper_than_the_recursion_limit():
    count = 400
    rotation = np.array([[np.cos(0.01), -np.sin(0.01)], [np.sin(0.01), np.cos(0.01)]])
    program = tc.network([[number, number + 1] for number in range(count)], [0, count])
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(count - 100)
    try:
        value, _ = tc.value_and_grad(program, *[rotation] * count, optimize=False)
    finally:
        sys.setrecursionlimit(limit)
    np.testing.assert_allclose(value, np.linalg.matrix_power(rotation, count), rtol=1e-11)


SEARCH = """
import numpy as np, tensorcalc as tc
from tensorcalc.planning.search import portfolio
portfolio.MOST_STEPS = 150_000
inputs = {inputs}
arrays = [np.ones([2] * len(labels)) for labels in inputs]
print(tc.explain(tc.network(inputs), *arrays, optimize="thorough").path)
"""


def test_the_order_is_the_same_in_every_process():
    inputs = [[f"bond {label}" for label in labels] for labels in random_network(5, 20, holders=[2])[0]]
    expected = tc.explain(
        tc.network(inputs), *[np.ones([2] * len(labels)) for labels in inputs], optimize="thorough"
    )
    for seed in ("1", "2"):
        printed = subprocess.check_output(
            [sys.executable, "-c", SEARCH.format(inputs=inputs)],
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=Path(__file__).parents[2],
            text=True,
        )
        assert printed.strip() == str(expected.path)


@dataclass
class Unhashable(opt_einsum.paths.PathOptimizer):
    def __call__(self, *product):
        return opt_einsum.paths.greedy(*product)


@pytest.mark.parametrize("kind", [opt_einsum.RandomGreedy, opt_einsum.BranchBound, Unhashable])
def test_one_optimiser_serves_many_products(kind):
    optimiser = kind()
    text = "s := A[i,j]*A[j,k]*A[k,l]*A[l,i]; t := A[i,j]*A[j,k]*A[k,l]*A[l,m]*A[m,i]; return s, t"
    for length in (2, 3):
        A = np.ones((length, length))
        assert tc.contract(text, A=A, optimize=optimiser) == (length**4, length**5)
        assert tc.einsum("ij,jk,kl->", A, A, A, optimize=optimiser) == length**4


class Remembering(opt_einsum.paths.PathOptimizer):
    """Like cotengra's HyperOptimizer, it answers with the best path that it has ever seen."""

    def __init__(self):
        self.scores, self.best = [], {"score": float("inf")}

    def __call__(self, inputs, output, sizes, limit=None):
        self.scores.append(max(sizes.values()))
        if self.scores[-1] < self.best["score"]:
            self.best = {"score": self.scores[-1], "path": opt_einsum.paths.optimal(inputs, output, sizes)}
        return self.best["path"]


def test_an_optimiser_does_not_give_one_product_the_path_of_another():
    text = "s[k] := u[i]*A[i,j]*A[j,k]; t[i] := B[i,j]*B[j,k]*v[k]; return s, t"
    shapes = {"u": (50,), "A": (50, 50), "B": (100, 100), "v": (100,)}
    assert tc.explain(text, shapes, optimize=Remembering()).flops == 2 * 50**2 + 2 * 100**2
