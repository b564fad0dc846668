"""A Numba loop for the forces in `molecules`. Importing this module imports Numba."""

import numpy as np
from numba import prange

from benchmarks.peers import parallel_loops


@parallel_loops
def forces(x: np.ndarray, box: float) -> np.ndarray:
    coordinates = np.ascontiguousarray(x.T)
    F = np.empty_like(x)
    # Each pair is met twice, so that no two threads write to one atom.
    for i in prange(len(x)):
        first = second = third = 0.0
        for j in range(len(x)):
            a, b, c = x[i, 0] - coordinates[0, j], x[i, 1] - coordinates[1, j], x[i, 2] - coordinates[2, j]
            a -= box * np.rint(a / box)
            b -= box * np.rint(b / box)
            c -= box * np.rint(c / box)
            inverse = 1 / (a * a + b * b + c * c + (i == j))
            cube = inverse * inverse * inverse
            strength = 24 * inverse * cube * (2 * cube - 1)
            first += a * strength
            second += b * strength
            third += c * strength
        F[i, 0], F[i, 1], F[i, 2] = first, second, third
    return F
