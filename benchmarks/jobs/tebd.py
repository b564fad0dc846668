"""The Heisenberg chain in real time, from the Néel state, by second-order TEBD."""

from collections.abc import Callable

import numpy as np

from examples.dmrg import neel_state, split

# Each site's tensor includes the Schmidt values on its right, so that none is ever divided by.
GATE = "x[a,S,T,b] := M[a,s,k]*N[k,t,b]*G[S,T,s,t]"
PROJECT = "M[a,s,k] := x[a,s,t,b]*conj(V[k,t,b])"
DENSITY = "rho[s,S] := M[a,s,b]*conj(M[a,S,b])"


def _gate(time: float) -> np.ndarray:
    """exp(-it S·S) but for a phase, since S·S is half of a swap less a quarter."""
    swap = np.eye(4)[[0, 2, 1, 3]]
    return (np.cos(time / 2) * np.eye(4) - 1j * np.sin(time / 2) * swap).reshape(2, 2, 2, 2)


def tebd(sites: int, steps: int, longest: int, contract: Callable, step: float = 0.1) -> np.ndarray:
    """The magnetisation of each site at the end."""
    state, values = [M.astype(complex) for M in neel_state(sites)], [np.ones((1, 1, 1))] * sites
    # The half steps on the even bonds merge, but for the first and the last.
    layers = [(0, step / 2), *[(1, step), (0, step)] * (steps - 1), (1, step), (0, step / 2)]
    for first, time in layers:
        G = _gate(time)
        for i in range(first, sites - 1, 2):
            x = contract(GATE, M=state[i], N=state[i + 1], G=G)
            _, S, V = split(values[i][..., None] * x, longest)
            state[i], state[i + 1], values[i + 1] = contract(PROJECT, x=x, V=V), V, S[:, None, None]
    densities = [contract(DENSITY, M=S * M) for S, M in zip(values, state, strict=True)]
    return np.array([(rho[0, 0] - rho[1, 1]).real / 2 for rho in densities])
