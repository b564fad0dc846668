"""Jobs from chemistry and machine learning, written as their users would, against independent answers."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorcalc as tc

DOUBLES = """
D[i,j,a,b] := occupied[i] + occupied[j] - virtual[a] - virtual[b]
# Each intermediate holds one linear term and one quadratic term.
holes[k,l,i,j] := oooo[k,l,i,j] + sum[c,d](oovv[k,l,c,d]*t[i,j,c,d])/2
ring[k,b,c,j] := ovvo[k,b,c,j] + sum[l,d](oovv[k,l,c,d]*t[j,l,b,d])/2
X[i,j,a,b] := ring[k,b,c,j]*t[i,k,a,c]
Y[i,j,a,b] := oovv[k,l,c,d]*t[i,k,d,c]*t[l,j,a,b]/2
Z[i,j,a,b] := oovv[k,l,c,d]*t[l,k,a,c]*t[i,j,d,b]/2
@tensor R[i,j,a,b] := oovv[i,j,a,b] + vvvv[a,b,c,d]*t[i,j,c,d]/2 + holes[k,l,i,j]*t[k,l,a,b]/2
    + X[i,j,a,b] - X[j,i,a,b] - X[i,j,b,a] + X[j,i,b,a] - Y[i,j,a,b] + Y[j,i,a,b] - Z[i,j,a,b] + Z[i,j,b,a]
t[i,j,a,b] := R[i,j,a,b]/D[i,j,a,b]
E := oovv[i,j,a,b]*t[i,j,a,b]/4
return t, E
"""


def test_coupled_cluster_doubles_solve_the_schroedinger_equation_among_doubles():
    n, orbitals = 4, 8
    g = np.random.default_rng(0).standard_normal((orbitals,) * 4) / 50
    g = g - g.swapaxes(0, 1)
    g = g - g.swapaxes(2, 3)
    g = g + g.transpose(2, 3, 0, 1)
    e = np.arange(orbitals) + 2.0 * (np.arange(orbitals) >= n)
    parts = {"o": slice(n), "v": slice(n, None)}
    blocks = {name: g[tuple(parts[c] for c in name)] for name in ("oooo", "oovv", "ovvo", "vvvv")}
    t = np.zeros_like(blocks["oovv"])
    for _ in range(60):
        t, energy = tc.contract(DOUBLES, t=t, occupied=e[:n], virtual=e[n:], **blocks)

    # The same Hamiltonian and amplitudes as matrices over all determinants, with no diagrams.
    states = list(combinations(range(orbitals), n))

    def hop(p, q):
        matrix = np.zeros((len(states), len(states)))
        for column, state in enumerate(states):
            rest = [orbital for orbital in state if orbital != q]
            if q in state and p not in rest:
                after = tuple(sorted([*rest, p]))
                matrix[states.index(after), column] = (-1) ** (state.index(q) + after.index(p))
        return matrix

    hops = np.array([[hop(p, q) for q in range(orbitals)] for p in range(orbitals)])
    core = np.diag(e) - np.einsum("piqi->pq", g[:, :n, :, :n])
    H = np.einsum("pqrs,prxy,qsyz->xz", g, hops, hops, optimize="optimal") / 4
    H += np.tensordot(core - np.einsum("pqqs->ps", g) / 4, hops)
    up = hops[n:, :n]
    T = np.einsum("ijab,aixy,bjyz->xz", t, up, up, optimize="optimal") / 4
    one = np.eye(len(states))
    column = ((one - T + T @ T / 2) @ H @ (one + T + T @ T / 2))[:, 0]
    doubles = [sum(orbital >= n for orbital in state) == 2 for state in states]
    assert_allclose(column[doubles], 0, atol=1e-11)
    assert_allclose(energy, column[0] - H[0, 0], rtol=1e-10)


ATTENTION = """
q[b,h,i,d] := X[b,i,e]*Q[e,(h,d)] (h in range(heads))
k[b,h,i,d] := X[b,i,e]*K[e,(h,d)] (h in range(heads))
v[b,h,i,d] := X[b,i,e]*V[e,(h,d)] (h in range(heads))
S[b,h,i,j] := where(j <= i, sum[d](q[b,h,i,d]*k[b,h,j,d])/sqrt(size(q, -1)), -inf)
P[b,h,i,j] := exp(S[b,h,i,j] - logsumexp[j](S[b,h,i,j]))
Y[b,i,(h,d)] := P[b,h,i,j]*v[b,h,j,d]
"""


def test_causal_attention_and_its_gradient():
    def attend(X, Q, K, V):
        q, k, v = [(X @ W).reshape(2, 5, 2, 3).swapaxes(1, 2) for W in (Q, K, V)]
        weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(3)))
        return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(2, 5, 6)

    random = np.random.default_rng(1)
    X, cotangent = random.standard_normal((2, 2, 5, 6))
    inputs = {"X": X} | {name: random.standard_normal((6, 6)) / 2 for name in "QKV"}
    Y, gradients = tc.value_and_grad(ATTENTION, inputs, heads=2, cotangent=cotangent)
    assert_allclose(Y, attend(**inputs), atol=1e-12)
    for name, value in inputs.items():
        direction = random.standard_normal(value.shape)
        slope = attend(**inputs | {name: value + 1e-30j * direction}).imag * 1e30  # a complex step
        assert_allclose(np.vdot(gradients[name], direction), np.vdot(cotangent, slope), rtol=1e-10)


def test_the_gradient_of_a_hidden_markov_likelihood_is_the_expected_counts():
    transitions = np.array([[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]])
    emissions = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]])
    start, seen = np.array([1.0, 0, 0]), np.array([0, 0, 1, 0, 1])
    steps = [f"a[j] := logsumexp[i](a[i] + A[i,j]) + B[j,o[{t}]]" for t in range(1, len(seen))]
    source = "\n".join(["a[j] := p[j] + B[j,o[0]]", *steps, "L := logsumexp[j](a[j])"])
    with np.errstate(divide="ignore"):
        logs = {"p": np.log(start), "A": np.log(transitions), "B": np.log(emissions)}
    value, gradients = tc.value_and_grad(source, logs, o=seen)

    total, moves, symbols = 0.0, np.zeros((3, 3)), np.zeros((3, 2))
    for path in product(range(3), repeat=len(seen)):
        weight = start[path[0]] * transitions[path[:-1], path[1:]].prod() * emissions[path, seen].prod()
        total += weight
        np.add.at(moves, (path[:-1], path[1:]), weight)
        np.add.at(symbols, (path, seen), weight)
    assert_allclose(value, np.log(total))
    assert_allclose(gradients["A"], moves / total)
    assert_allclose(gradients["B"], symbols / total)
    assert_allclose(gradients["p"], start)


SINKHORN = """
f[i] := eps*log(a[i]) - eps*logsumexp[j]((g[j] - C[i,j])/eps)
g[j] := eps*log(b[j]) - eps*logsumexp[i]((f[i] - C[i,j])/eps)
return f, g
"""


def test_sinkhorn_iterations_work_where_the_kernel_underflows():
    random = np.random.default_rng(2)
    C, a, b = random.random((6, 7)), random.dirichlet(np.ones(6)), random.dirichlet(np.ones(7))
    kernel, v, g = np.exp(-C / 0.1), np.ones(7), np.zeros(7)
    for _ in range(300):
        # A constant added to the cost leaves the plan as it is.
        f, g = tc.contract(SINKHORN, a=a, b=b, C=C + 100, g=g, eps=0.1)
        u = a / (kernel @ v)
        v = b / (u @ kernel)
    plan = np.exp((f[:, None] + g - C - 100) / 0.1)
    assert_allclose(plan, u[:, None] * kernel * v, rtol=1e-8)
    assert_allclose(plan.sum(1), a, rtol=1e-6)


def test_a_canonical_polyadic_fit_recovers_the_tensor():
    optimize = pytest.importorskip("scipy.optimize")
    random = np.random.default_rng(3)
    T = np.einsum("ir,jr,kr->ijk", *random.standard_normal((3, 5, 2)))

    def objective(flat):
        A, B, C = flat.reshape(3, 5, 2)
        source = "loss := (T[i,j,k] - sum[r](A[i,r]*B[j,r]*C[k,r]))^2"
        loss, gradients = tc.value_and_grad(source, T=T, A=A, B=B, C=C, wrt=["A", "B", "C"])
        return loss, np.concatenate([gradients[name].ravel() for name in "ABC"])

    fit = optimize.minimize(objective, random.standard_normal(30), jac=True, method="L-BFGS-B", tol=1e-14)
    assert_allclose(np.einsum("ir,jr,kr->ijk", *fit.x.reshape(3, 5, 2)), T, atol=1e-5)
