"""The Ising model on a square lattice, by the higher-order tensor renormalisation group.

ln Z is one program with a loop. Its derivatives, through the loop and its eigendecompositions, are the energy
and the specific heat. This needs NumPy alone, and matplotlib for `--output`.
"""

import argparse
from typing import Any

import numpy as np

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

#: ln Z for each spin, on a torus of 2^steps spins.
LOG_PARTITION = f"""{START}
total := 0
for step in range(1, steps + 1):{STEP}
    total += log(norm)/2^step
total += log(sum[x,a](T[x,a,x,a]))/2^steps
"""

# Onsager's solution for the infinite lattice, by the midpoint rule.
ONSAGER = """
modulus := 2*sinh(2*beta)/cosh(2*beta)^2
integral := mean[n](log((1 + sqrt(1 - (modulus*sin((n + 0.5)*pi/20000))^2))/2))  (n in range(20000))
total := log(2*cosh(2*beta)) + integral/2
"""

TITLES = ("ln Z", "energy", "specific heat")


def thermodynamics(log_z: str, beta: float, **others: int) -> tuple[float, float, float]:
    """ln Z, the energy and the specific heat."""
    value, slopes = tc.value_and_grad(log_z, beta=beta, **others, wrt="beta")
    curvature = tc.hessian(log_z, beta=beta, **others, wrt="beta")["beta"]["beta"]
    return value, -slopes["beta"], beta**2 * curvature


def plot(betas: Any, found: Any, D: int, path: str) -> None:
    from matplotlib.figure import Figure

    fine = np.linspace(0.3, 0.5, 161)
    exact = np.array([thermodynamics(ONSAGER, beta) for beta in fine])
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for column, (axes, title) in enumerate(zip(figure.subplots(1, 3), TITLES, strict=True)):
        axes.plot(fine, exact[:, column], color="0.4", label="Onsager")
        axes.plot(betas, found[:, column], "o", label=f"HOTRG, D = {D}")
        axes.set(xlabel="β", title=f"{title} per spin")
    figure.axes[0].legend()
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-D", type=int, default=8, help="the bond dimension (%(default)s)")
    parser.add_argument("--points", type=int, default=11, help="temperatures to compute (%(default)s)")
    parser.add_argument("--output", help="a file to plot them in, such as hotrg.png")
    options = parser.parse_args()
    betas, found = np.linspace(0.3, 0.5, options.points), []
    for number, beta in enumerate(betas, 1):
        found.append(thermodynamics(LOG_PARTITION, beta, D=options.D, steps=STEPS))
        triples = zip(TITLES, found[-1], thermodynamics(ONSAGER, beta), strict=True)
        parts = [f"{title} {ours:.7f} (off by {abs(ours / exact - 1):.1e})" for title, ours, exact in triples]
        print(f"[{number}/{len(betas)}] beta {beta:.3f}: {', '.join(parts)}", flush=True)
    if options.output:
        plot(betas, np.array(found), options.D, options.output)
        print(f"Plotted in {options.output}")


if __name__ == "__main__":
    main()
