"""Products of symmetric tensors, of which only half is computed, against numpy.einsum."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.generators import LAYOUTS, seeds, with_layout
from tests.reference import differences
from tests.support import STEP, assert_close, forget_plans, sample


@pytest.fixture
def halve_every_product(monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.routes.LEAST_HALVED_SIDE", 2)
    forget_plans()
    yield
    forget_plans()


def test_the_step_and_its_gradient_each_compute_half_of_their_symmetric_products():
    assert str(tc.explain(STEP, T=(16,) * 4)).count("matmul, mirrored") == 1
    assert str(tc.explain(STEP, T=(16,) * 4, grad=True)).count("matmul, mirrored") == 3


@pytest.mark.usefixtures("halve_every_product")
@pytest.mark.parametrize("seed", seeds(40, family=14))
def test_two_tensors_twice_each(seed):
    """Most of these are symmetric. With axes shuffled in one copy only, some merely look so."""
    random = np.random.default_rng(seed)
    terms = ["xazb", "xcwb", "wCyB", "zAyB"]
    for pair in ((0, 1), (2, 3)):
        axes = random.permutation(4)
        for place in pair[: 1 if seed % 5 == 4 else 2]:
            terms[place] = "".join(terms[place][axis] for axis in axes)
    subscripts = f"{','.join(terms)}->{''.join(random.permutation(list('aAcC')))}"
    lengths = dict(
        zip("xbyBacACzw", [3] * 10 if seed % 5 == 4 else [3, 4, 5, 2, 3, 3, 4, 4, 3, 3], strict=True)
    )
    S, T = (
        with_layout(sample(*map(lengths.get, term), seed=place, complex=seed % 2), LAYOUTS[seed % 3])
        for place, term in enumerate(terms[::2])
    )
    factors = "*".join(f"{name}[{','.join(term)}]" for name, term in zip("SSTT", terms, strict=True))
    text = f"M[{','.join(subscripts[-4:])}] := {factors}"

    def expected(S, T):
        return np.einsum(subscripts, S, S, T, T, optimize=True)

    cotangent = differences.random_like(expected(S, T), random)
    value, gradients = tc.value_and_grad(text, S=S, T=T, cotangent=cotangent)
    assert_close(value, expected(S, T))
    differences.check_gradients(differences.loss_of(expected, cotangent), {"S": S, "T": T}, gradients, seed)


@pytest.mark.usefixtures("halve_every_product")
@pytest.mark.parametrize("change", ["exp(G[a,z,c,w])", "G[a,z,c,w] + a", "G[a,z,c,w]*G[c,z,a,w]"])
def test_a_function_keeps_a_symmetry_only_if_it_treats_both_halves_alike(change):
    T = sample(3, 3, 3, 3)
    G = np.einsum("xazb,xcwb->azcw", T, T)
    H = tc.contract(f"H[a,z,c,w] := {change}", G=G)
    text = f"G[a,z,c,w] := T[x,a,z,b]*T[x,c,w,b]; H[a,z,c,w] := {change}; M[a,A,c,C] := H[a,z,c,w]*G[z,A,w,C]"
    assert_close(tc.contract(text, T=T), np.einsum("azcw,zAwC->aAcC", H, G))
