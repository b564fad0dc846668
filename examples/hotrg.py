"""The Ising model on a square lattice, by the higher-order tensor renormalisation group.

ln Z comes from an ordinary Python loop. autograd differentiates that loop, eigendecompositions and all, for
the energy and the specific heat. This needs autograd and matplotlib.
"""

import argparse
from collections.abc import Callable
from typing import Any

import autograd
import autograd.numpy as np

import tensorcalc as tc

STEPS = 40

# T[up,left,down,right] is the weight of one spin, with the square roots of its four bonds.
START = """
W[s,i] := where(i == 0, sqrt(cosh(beta)), (1 - 2*s)*sqrt(sinh(beta)))  (s in range(2), i in range(2))
T[x,a,y,b] := W[s,x]*W[s,a]*W[s,y]*W[s,b]
"""

# Two tensors, one above the other, become one. It is mirrored, so that the next step works sideways.
STEP = """
M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]
values[k], U[a,A,k] := eigh(M[a,A,c,C], keep=D)
T[l,x,r,y] := U[a,A,l]*T[x,a,z,b]*T[z,A,y,B]*U[b,B,r]
norm := T[x,a,y,b]^2 |> sqrt
T[x,a,y,b] := T[x,a,y,b]/norm
"""


def log_partition(beta: Any, D: int, steps: int = STEPS) -> Any:
    """ln Z for each spin, on a torus of 2^steps spins."""
    T, total = tc.contract(START, beta=beta), 0.0
    for step in range(1, steps + 1):
        T, norm = tc.contract(STEP + "return T, norm", T=T, D=D)
        total = total + np.log(norm) / 2**step
    return total + np.log(tc.contract("Z := T[x,a,x,a]", T=T)) / 2**steps


def as_one_program(steps: int = STEPS) -> str:
    """The same as one text, whose derivatives need only NumPy: `tc.hessian(text, beta=0.4, D=8)`."""
    loop = [f"{STEP}total := total + log(norm)/2^{step}" for step in range(1, steps + 1)]
    return "\n".join([START, "total := 0", *loop, f"total := total + log(sum[x,a](T[x,a,x,a]))/2^{steps}"])


def onsager(beta: Any) -> Any:
    """ln Z for each spin, on the infinite lattice."""
    angles = (np.arange(20_000) + 0.5) * np.pi / 20_000
    modulus = 2 * np.sinh(2 * beta) / np.cosh(2 * beta) ** 2
    integrand = np.log((1 + np.sqrt(1 - (modulus * np.sin(angles)) ** 2)) / 2)
    return np.log(2 * np.cosh(2 * beta)) + np.mean(integrand) / 2


def thermodynamics(log_z: Callable[[Any], Any], beta: float) -> tuple[float, float, float]:
    """ln Z, the energy and the specific heat."""
    slope, curvature = autograd.value_and_grad(autograd.grad(log_z))(beta)
    return log_z(beta), -slope, beta**2 * curvature


def plot(betas: Any, found: Any, D: int, path: str) -> None:
    from matplotlib.figure import Figure

    fine = np.linspace(0.3, 0.5, 161)
    exact = np.array([thermodynamics(onsager, beta) for beta in fine])
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for column, (axes, title) in enumerate(zip(figure.subplots(1, 3), TITLES, strict=True)):
        axes.plot(fine, exact[:, column], color="0.4", label="Onsager")
        axes.plot(betas, found[:, column], "o", label=f"HOTRG, D = {D}")
        axes.set(xlabel="β", title=f"{title} per spin")
    figure.axes[0].legend()
    figure.savefig(path, dpi=120)


TITLES = ("ln Z", "energy", "specific heat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-D", type=int, default=8, help="the bond dimension (%(default)s)")
    parser.add_argument("--points", type=int, default=11, help="temperatures to compute (%(default)s)")
    parser.add_argument("--output", default="hotrg.png", help="the picture (%(default)s)")
    options = parser.parse_args()
    betas, found = np.linspace(0.3, 0.5, options.points), []
    for number, beta in enumerate(betas, 1):
        found.append(thermodynamics(lambda beta: log_partition(beta, options.D), beta))
        triples = zip(TITLES, found[-1], thermodynamics(onsager, beta), strict=True)
        parts = [f"{title} {ours:.7f} (off by {abs(ours / exact - 1):.1e})" for title, ours, exact in triples]
        print(f"[{number}/{len(betas)}] beta {beta:.3f}: {', '.join(parts)}", flush=True)
    plot(betas, np.array(found), options.D, options.output)
    print(f"Plotted in {options.output}")


if __name__ == "__main__":
    main()
