"""Contract four copies of a tensor, as in a renormalisation step, and differentiate the result."""

import numpy as np

import tensorcalc as tc

step = "M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]"

random = np.random.default_rng(0)
T = random.standard_normal((6, 6, 6, 6)) / 6

M = tc.contract(step, T=T)
# cos(M) is the gradient of sum(sin(M)) with respect to M, so this is its gradient with respect to T.
dT = tc.contract_grad(step, T=T, cotangent=np.cos(M))["T"]

print(step)
print(f"M has shape {M.shape}, and sum(sin(M)) = {np.sin(M).sum():.6f}")
print(f"dT has shape {dT.shape}, and norm {np.linalg.norm(dT):.6f}")
print(f"\nThe gradient as a program:\n{tc.derive(step)}\n")


def loss(tensor: np.ndarray) -> float:
    return float(np.sin(tc.contract(step, T=tensor)).sum())


direction = random.standard_normal(T.shape)
h = 1e-6
derived = np.vdot(dT, direction)
estimated = (loss(T + h * direction) - loss(T - h * direction)) / (2 * h)

print(f"Slope along a random direction, from dT: {derived:.6f}")
print(f"The same by finite differences: {estimated:.6f}")
if not np.isclose(derived, estimated, rtol=1e-6):
    raise SystemExit("They disagree.")
print("They agree.")
