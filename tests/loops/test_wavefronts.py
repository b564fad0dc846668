"""Nests that fill a table in random directions from random neighbours, against plain Python loops."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences
from tests.support import assert_close, sample


def nest(seed):
    """A program, its inputs, and the same as a Python function."""
    random = np.random.default_rng(seed)
    rows, columns = random.integers(16, 40), random.integers(160, 170)
    turns = random.random(2) < 0.4
    (a, b), (c, d), (e, f) = random.integers(3, size=(3, 2))
    i, j = (
        f"reversed(range({n}))" if turn else f"range({n})"
        for n, turn in zip((rows, columns), turns, strict=True)
    )
    text = f"""
        for i in {i}:
            for j in {j}:
                s := sin(D[i+{a},j+{b}] + x[j]*C[i,j])
                D[i+1,j+1] = (s + D[i+{c},j+{d}])/2
                D[i+{e},j+{f}] += s/4
    """

    def loops(D, C, x):
        D = D.copy()
        for i in range(rows)[:: -1 if turns[0] else 1]:
            for j in range(columns)[:: -1 if turns[1] else 1]:
                s = np.sin(D[i + a, j + b] + x[j] * C[i, j])
                D[i + 1, j + 1] = (s + D[i + c, j + d]) / 2
                D[i + e, j + f] += s / 4
        return D

    return text, {"D": sample(rows + 2, columns + 2), "C": sample(rows, columns), "x": sample(columns)}, loops


@pytest.mark.parametrize("seed", range(6))
def test_strips_give_what_the_loops_give(seed):
    text, inputs, loops = nest(seed)
    assert "@wave" in str(tc.explain(text, inputs))
    assert_close(tc.contract(text, inputs | {"D": inputs["D"].copy()}), loops(**inputs), 1e-9)
    if seed < 3:
        cotangent = sample(*inputs["D"].shape, seed=1)
        gradients = tc.contract_grad(text, inputs, cotangent=cotangent)
        differences.check_gradients(differences.loss_of(loops, cotangent), inputs, gradients)
