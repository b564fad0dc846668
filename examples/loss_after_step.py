"""Write a loss after the four-tensor step, and get its slope in three independent ways."""

import itertools

import numpy as np

import tensorcalc as tc

program = """
    M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]
    loss := sin(M[a,A,c,C])
"""


def loss_by_loops(T: np.ndarray) -> complex:
    M = np.zeros_like(T)
    for a, A, c, C, x, y, z, w, b, B in itertools.product(range(len(T)), repeat=10):
        M[a, A, c, C] += T[x, a, z, b] * T[x, c, w, b] * T[w, C, y, B] * T[z, A, y, B]
    return complex(np.sin(M).sum())


T, direction = np.random.default_rng(0).standard_normal((2, 2, 2, 2, 2)) / 2

loss, gradients = tc.value_and_grad(program, T=T)
_, slope = tc.jvp(program, T=T, tangents={"T": direction})
# A tiny imaginary step differentiates the loops without the cancellation of a finite difference.
stepped = loss_by_loops(T + 1e-20j * direction)

print(f"Loss: {loss:.12f}")
print(f"Loss by loops: {stepped.real:.12f}")
print(f"Slope by reverse mode: {np.vdot(gradients['T'], direction):.12f}")
print(f"Slope by forward mode: {slope:.12f}")
print(f"Slope by loops: {stepped.imag / 1e-20:.12f}")
