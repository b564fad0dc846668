"""The ground state of the Heisenberg model on the infinite square lattice, as an iPEPS.

The energy is one program, with the corner transfer matrix renormalisation group (CTMRG) as its loop. L-BFGS
follows its gradient, which goes through every eigendecomposition. `--output` needs matplotlib.
"""

import argparse

import numpy as np
from scipy.optimize import minimize

import tensorcalc as tc

#: Published energies per site: the best of this form at D = 2, and the model's own by quantum Monte Carlo.
BEST_AT_TWO, MONTE_CARLO = -0.6602, -0.6694

ENERGY = """
# One tensor A[spin,up,left,down,right] on every site, with the symmetries of a square.
A[s,u,l,d,r] := X[s,u,l,d,r] + X[s,u,r,d,l] + X[s,d,l,u,r] + X[s,d,r,u,l]
A[s,u,l,d,r] := A[s,u,l,d,r] + A[s,l,u,r,d]
site[s,S,(u,U),(l,L),(d,D),(r,R)] := A[s,u,l,d,r]*A[S,U,L,D,R]
a[u,l,d,r] := site[s,s,u,l,d,r]

# The corner C and the edge T[along,along,inwards] stand for the rest of the lattice. Each step adds a ring.
C[(d,D),(r,R)] := A[s,u,l,d,r]*A[s,u,l,D,R]
T[(u,U),(d,D),(r,R)] := A[s,u,l,d,r]*A[s,U,l,D,R]
for step in range(steps):
    M[i,d,j,r] := C[x,y]*T[x,i,l]*T[y,j,u]*a[u,l,d,r]
    w[k], P[i,d,k] := eigh(M[i,d,j,r], keep=chi)
    C[k,m] := P[i,d,k]*M[i,d,j,r]*P[j,r,m]
    T[k,m,r] := P[i,u,k]*T[i,j,l]*a[u,l,d,r]*P[j,d,m]
    C[k,m] := C[k,m]/sqrt(sum[x,y](C[x,y]^2))
    T[k,m,r] := T[k,m,r]/sqrt(sum[x,y,z](T[x,y,z]^2))

# The density matrix of two neighbours. There are two bonds to a site.
half[s,S,i,r,j] := T[y,i,u]*C[x,y]*T[x,z,l]*C[z,v]*T[v,j,d]*site[s,S,u,l,d,r]
rho[s,t,S,T] := half[s,S,i,r,j]*half[t,T,i,r,j]
@tensor E := 2*(rho[s,t,S,T]*H[s,t,S,T])/rho[s,t,s,t]
"""


def bond() -> np.ndarray:
    """S·S with one spin turned half a circle about y, so that both sublattices have the same tensor."""
    x, y, z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
    return (np.kron(y, y) - np.kron(x, x) - np.kron(z, z)).real.reshape(2, 2, 2, 2)


def optimise(D: int, chi: int, steps: int, iterations: int) -> list[float]:
    """The energy after each iteration, from a noisy Néel state."""
    start, H, energies = 0.1 * np.random.default_rng(0).random((2, D, D, D, D)), bond(), []
    start[0, 0, 0, 0, 0] = 1

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        X = flat.reshape(start.shape)
        energy, slopes = tc.value_and_grad(ENERGY, X=X, H=H, chi=chi, steps=steps, wrt="X")
        return energy, slopes["X"].ravel()

    minimize(
        objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": iterations},
        callback=lambda intermediate_result: energies.append(intermediate_result.fun),
    )
    return energies


def plot(energies: list[float], D: int, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(energies) + 1), energies, "o-", markersize=3, label=f"iPEPS, D = {D}")
    axes.axhline(BEST_AT_TWO, color="0.4", linestyle="--", label="published, D = 2")
    axes.axhline(MONTE_CARLO, color="0.4", label="quantum Monte Carlo")
    axes.set(xlabel="iteration of L-BFGS", ylabel="energy per site")
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-D", type=int, default=2, help="the bond dimension of the state (%(default)s)")
    parser.add_argument("--chi", type=int, default=16, help="that of its environment (%(default)s)")
    parser.add_argument("--steps", type=int, default=20, help="steps of CTMRG (%(default)s)")
    parser.add_argument("--iterations", type=int, default=100, help="the most of L-BFGS (%(default)s)")
    parser.add_argument("--output", help="a file to plot the energies in, such as ipeps.png")
    options = parser.parse_args()
    energies = optimise(options.D, options.chi, options.steps, options.iterations)
    print(f"Energy per site: {energies[-1]:.6f}")
    print(f"Published for D = 2: {BEST_AT_TWO}")
    if options.output:
        plot(energies, options.D, options.output)


if __name__ == "__main__":
    main()
