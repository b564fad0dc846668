"""The ground state of the spin-½ Heisenberg chain with open ends, by two-site DMRG."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import tensorcalc as tc

# A site's tensor is M[left bond, spin, right bond]. Capitals are the bra's indices, and u, v and w are the
# bonds of the Hamiltonian W. L and R hold all that lies to the left and to the right of two sites.
JOIN = "x[a,s,t,b] := M[a,s,k]*N[k,t,b]"
APPLY = "y[A,S,T,B] := L[A,w,a]*x[a,s,t,b]*W[w,u,S,s]*W[u,v,T,t]*R[B,v,b]"
GROW_LEFT = "L[B,v,b] := L[A,w,a]*M[a,s,b]*W[w,v,S,s]*M[A,S,B]"
GROW_RIGHT = "R[A,w,a] := R[B,v,b]*M[a,s,b]*W[w,v,S,s]*M[A,S,B]"


def heisenberg() -> np.ndarray:
    """The sum of S·S over neighbours, as a matrix product operator that runs from bond 0 to bond 4."""
    up, z = np.array([[0, 1], [0, 0]]), np.diag([0.5, -0.5])
    W = np.zeros((5, 5, 2, 2))
    W[0, :4] = np.eye(2), up, up.T, z
    W[1:, 4] = up.T / 2, up / 2, z, np.eye(2)
    return W


def lanczos(apply: Callable[..., np.ndarray], start: np.ndarray, steps: int = 10) -> tuple[float, np.ndarray]:
    """The lowest eigenvalue and its vector, in the space that a few applications reach from `start`."""
    basis, matrix = start.reshape(1, -1) / np.linalg.norm(start), np.zeros((steps, steps))
    for step in range(steps):
        image = apply(x=basis[step].reshape(start.shape)).ravel()
        matrix[step, : step + 1] = basis @ image
        for _ in range(2):  # rounding undoes a single orthogonalisation
            image = image - (basis @ image) @ basis
        if step + 1 == steps or (norm := np.linalg.norm(image)) < 1e-10:
            break
        basis = np.vstack([basis, image / norm])
    values, vectors = np.linalg.eigh(matrix[: len(basis), : len(basis)])
    return values[0], (vectors[:, 0] @ basis).reshape(start.shape)


def split(x: np.ndarray, longest: int, weight: float = 1e-12) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The SVD of two sites, without the smallest values, whose squares add up to `weight` at most."""
    a, s, t, b = x.shape
    U, S, V = np.linalg.svd(x.reshape(a * s, t * b), full_matrices=False)
    kept = min(longest, np.count_nonzero(np.cumsum(S[::-1] ** 2) > weight))
    return U[:, :kept].reshape(a, s, kept), S[:kept] / np.linalg.norm(S[:kept]), V[:kept].reshape(kept, t, b)


def neel_state(sites: int) -> list[np.ndarray]:
    return [np.eye(2)[site % 2].reshape(1, 2, 1) for site in range(sites)]


def dmrg(
    sites: int, sweeps: int, longest: int, contract: Callable = tc.contract
) -> Iterator[tuple[float, int]]:
    """The energy and the longest bond after each sweep, which goes to the right end and back."""
    W, state = heisenberg(), neel_state(sites)
    left, right = {0: np.eye(5)[0].reshape(1, 5, 1)}, {sites - 1: np.eye(5)[4].reshape(1, 5, 1)}
    for i in range(sites - 1, 1, -1):
        right[i - 1] = contract(GROW_RIGHT, R=right[i], M=state[i], W=W)

    there, back = [(i, True) for i in range(sites - 2)], [(i, False) for i in range(sites - 2, -1, -1)]
    for _ in range(sweeps):
        for i, rightwards in there + back:
            apply = partial(contract, APPLY, L=left[i], W=W, R=right[i + 1])
            energy, x = lanczos(apply, contract(JOIN, M=state[i], N=state[i + 1]))
            U, S, V = split(x, longest)
            if rightwards:
                state[i], state[i + 1] = U, S[:, None, None] * V
                left[i + 1] = contract(GROW_LEFT, L=left[i], M=U, W=W)
            else:
                state[i], state[i + 1] = U * S, V
                right[i] = contract(GROW_RIGHT, R=right[i + 1], M=V, W=W)
        yield energy, max(len(M) for M in state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=32, help="the length of the chain (%(default)s)")
    parser.add_argument("--sweeps", type=int, default=4, help="sweeps there and back (%(default)s)")
    parser.add_argument("-D", type=int, default=64, help="the longest bond (%(default)s)")
    options = parser.parse_args()
    if options.sites < 2 or options.D < 1:
        parser.error("the chain needs two sites or more, and -D must be 1 or more")
    for number, (energy, bond) in enumerate(dmrg(options.sites, options.sweeps, options.D), 1):
        print(f"Energy after sweep {number}, with bonds up to {bond}: {energy:.10f}", flush=True)


if __name__ == "__main__":
    main()
