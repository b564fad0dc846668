"""First and second derivatives at any gap, against mpmath. A warning is an error here.

By default each case runs in one dtype and one way. TENSORCALC_TEST_SEEDS=2 runs every combination.
"""

from itertools import product

import numpy as np
import pytest
import torch
from mpmath import mp

import tensorcalc as tc
from tests import generators
from tests.matrices import exact
from tests.matrices.exact import DTYPES, GAPS, PROBE, between, funm, probe, with_values
from tests.support import assert_close, sample

EIGH = "w[k], U[i,k] := eigh(A[i,j]{})\n"
SVD = "U[i,k], S[k], V[k,j] := svd(A[i,j]{})\n"
WAVE = mp.matrix(np.cos(range(5)).tolist())


def of_eigh(function):
    return lambda A: function(*exact.eigh(A))


def of_svd(function):
    return lambda A: function(*exact.svd(A))


def pairs(gap):
    return [3 + 2 * gap, 3 + gap, 3, 1 + gap / 2, 1]


def zeros(gap):
    return [3, 2 * gap / 3, gap / 3]


#: The text, the same for mpmath, the values at each gap, and the shape.
HERMITIAN = {
    "funm": ("F[i,j] := funm(A[i,j], sqrt)" + PROBE, lambda A: probe(funm(A, mp.sqrt)), pairs),
    "evolution": (
        EIGH.format("")
        + "c[k] := conj(U[j,k])*cos(j); F[i,j] := U[i,k]*exp(-im*w[k]*j)*c[k] (j in range(2))"
        + PROBE,
        lambda A: probe(mp.matrix([list(funm(A, lambda x, t=t: mp.expj(-x * t)) * WAVE) for t in (0, 1)]).T),
        pairs,
    ),
    "small values": (
        "g(x) := exp(x) - 1; F[i,j] := funm(A[i,j], g)" + PROBE,
        lambda A: probe(funm(A, mp.expm1)),
        lambda gap: [gap, 0, 0, -gap],
    ),
    "an even function": (
        "F[i,j] := funm(A[i,j], 1/(1 + _^2))" + PROBE,
        lambda A: probe(funm(A, lambda x: 1 / (1 + x**2))),
        lambda gap: [2, gap, -gap, -2],
    ),
    "free energy": (
        EIGH.format("") + "loss := logsumexp[k](-w[k])",
        of_eigh(lambda w, U: mp.log(sum(mp.exp(-x) for x in w))),
        pairs,
    ),
    "likelihood": (
        EIGH.format("") + "loss := abs2(sum[i](conj(U[i,k])*cos(i)))/w[k] + log(w[k])",
        lambda A: (WAVE.T * funm(A, lambda x: 1 / x) * WAVE)[0] + mp.log(mp.det((A + A.H) / 2)),
        pairs,
    ),
    "projector": (
        EIGH.format(", highest=3") + "F[i,j] := U[i,k]*conj(U[j,k])" + PROBE,
        of_eigh(lambda w, U: probe(U[:, 2:] * U[:, 2:].H)),
        pairs,
    ),
    "kept": (
        EIGH.format(", keep=3") + "F[i,j] := U[i,k]*w[k]^2*conj(U[j,k])" + PROBE,
        lambda A: probe(funm(A, lambda x: x**2 * (abs(x) > 1.5))),
        lambda gap: [2 + gap, 2, 0, 0, -3],
    ),
    "lowest sum": (
        EIGH.format(", lowest=2") + "loss := w[k]^2",
        of_eigh(lambda w, U: w[0] ** 2 + w[1] ** 2),
        pairs,
    ),
}
SINGULAR = {
    "truncation": (
        SVD.format(", keep=3") + "F[i,j] := U[i,k]*S[k]*V[k,j]" + PROBE,
        of_svd(lambda U, S, V: probe(between(U[:, :3], S[:3], V[:3, :]))),
        pairs,
        (5, 6),
    ),
    "polar factor": (
        SVD.format("") + "F[i,j] := U[i,k]*V[k,j]" + PROBE,
        of_svd(lambda U, S, V: probe(U * V)),
        lambda gap: [2 + gap, 2, 2],
        (3, 3),
    ),
    "low rank": (
        SVD.format("") + "F[i,j] := U[i,k]*sin(S[k])*V[k,j]" + PROBE,
        of_svd(lambda U, S, V: probe(between(U, map(mp.sin, S), V))),
        zeros,
        (5, 3),
    ),
    "left vectors": (
        SVD.format("") + "F[i,j] := U[i,k]*log(1 + S[k]^2)*conj(U[j,k])" + PROBE,
        lambda A: probe(funm(A * A.H, mp.log1p)),
        zeros,
        (4, 3),
    ),
    "right vectors": (
        SVD.format(", keep=1") + "F[i,j] := conj(V[k,i])*V[k,j]/S[k]" + PROBE,
        of_svd(lambda U, S, V: probe(V[0, :].H * V[0, :] / S[0])),
        zeros,
        (3, 5),
    ),
    "singular values": (
        SVD.format("") + "loss := cos(S[k])",
        of_svd(lambda U, S, V: sum(map(mp.cos, S))),
        zeros,
        (3, 4),
    ),
    "nuclear norm": (SVD.format("") + "loss := S[k]", of_svd(lambda U, S, V: sum(S)), pairs, (6, 5)),
}
GENERAL = {
    "det": ("loss := abs2(1 + det(A[i,j]))", lambda A: abs(1 + mp.det(A)) ** 2, zeros),
    "expm": ("F[i,j] := expm[i,j](-A[i,j])" + PROBE, lambda A: probe(mp.expm(-A)), zeros),
    "inv": ("F[i,j] := inv(A[i,j])" + PROBE, lambda A: probe(A**-1), pairs),
    "slogdet": (
        "p, L := slogdet(A[i,j]); loss := real((1 + im)*p)*L",
        lambda A: mp.re((1 + 1j) * mp.sign(mp.det(A))) * mp.log(abs(mp.det(A))),
        pairs,
    ),
    "lower": (
        "F[j,k] := solve(A[i,j], A[k,i], lower=True)" + PROBE,
        lambda A: probe(mp.matrix(np.tril(np.array(A.tolist())).tolist()) ** -1 * A.T),
        pairs,
    ),
    "upper": (
        "F[j,k] := solve(A[i,j], A[i,k], upper=True)" + PROBE,
        lambda A: probe(mp.matrix(np.triu(np.array(A.tolist())).tolist()) ** -1 * A),
        pairs,
    ),
    "positive": (
        "F[j,k] := solve(A[i,j], A[k,i], positive=True)" + PROBE,
        lambda A: probe(((A + A.H) / 2) ** -1 * A.T),
        pairs,
    ),
    "cholesky": ("F[i,j] := cholesky(A[i,j])" + PROBE, lambda A: probe(mp.cholesky((A + A.H) / 2)), pairs),
}
CASES = HERMITIAN | GENERAL | SINGULAR


def some(combinations, every):
    return combinations[:: 1 if len(generators.seeds(1)) > 1 else every]


def problem(case, gap, dtype):
    text, loss, values, *shape = CASES[case]
    shape = shape[0] if shape else (len(values(gap)),) * 2
    A = with_values(values(gap), shape, dtype, hermitian=case not in SINGULAR)
    directions = [sample(*shape, seed=seed, complex="complex" in dtype).astype(dtype) for seed in (7, 8)]
    return text, A, *directions, exact.slope_and_curvature(loss, A, *directions)


def by_torch(text, A, first, second):
    A, first, second = map(torch.tensor, (A, first, second))
    (gradient,) = torch.autograd.grad(tc.contract(text, A=A.requires_grad_()), A, create_graph=True)
    slope = (first.conj() * gradient).real.sum()
    return slope.item(), (second.conj() * torch.autograd.grad(slope, A)[0]).real.sum().item()


@pytest.mark.parametrize(("case", "dtype"), some(list(product(CASES, DTYPES)), 5))
def test_at_every_gap(case, dtype):
    for gap in GAPS:
        text, A, first, second, expected = problem(case, gap, dtype)
        tolerance = 1e-9 if dtype in DTYPES[:2] else 3e-4
        assert_close(by_torch(text, A, first, second), expected, tolerance)


@pytest.mark.parametrize("case", some(list(CASES), 6))
def test_by_the_hessian_and_by_tangents(case):
    for gap in GAPS:
        text, A, first, second, expected = problem(case, gap, "float64")
        curvature = np.tensordot(tc.hessian(text, A=A)["A"]["A"], second).ravel() @ first.ravel()
        assert_close((tc.jvp(text, A=A, tangents={"A": first})[1], curvature), expected, 1e-9)


@pytest.mark.parametrize("case", some(list(CASES), 11))
def test_printed_twice(case):
    gradient = tc.derive(CASES[case][0])
    again = str(tc.derive(str(gradient), wrt="A"))
    for gap in GAPS:
        _, A, first, second, expected = problem(case, gap, "float64")
        found = (
            np.vdot(tc.contract(str(gradient), A, 1.0), first),
            np.vdot(tc.contract(again, A, 1.0, first), second),
        )
        assert_close(found, expected, 1e-9)
