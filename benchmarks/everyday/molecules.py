"""The triples correction of coupled-cluster theory, and the forces of molecular dynamics."""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.everyday.formula import Everyday
from benchmarks.formulas.formula import Arrays, normal

OCCUPIED = 5


def _amplitudes(random: np.random.Generator, virtual: int) -> Arrays:
    o, v = OCCUPIED, virtual
    tensors = normal(random, G=(o, v, v, v), T=(o, o, v, v), H=(o, o, o, v), K=(o, o, v, v), t=(o, v))
    return tensors | {"eo": random.uniform(-2, -1, o), "ev": random.uniform(1, 2, v)}


def _triples(library: ModuleType, G: Any, T: Any, H: Any, K: Any, t: Any, eo: Any, ev: Any) -> Any:
    einsum = partial(np.einsum, optimize=True) if library is np else library.einsum
    Z = einsum("iabd,kjcd->ijkabc", G, T) - einsum("jklc,ilab->ijkabc", H, T)
    orders = ("ijkabc", "ikjacb", "jikbac", "jkibca", "kijcab", "kjicba")
    W = sum(einsum(f"{order}->ijkabc", Z) for order in orders)
    V = W + sum(einsum(f"{term}->ijkabc", K, t) for term in ("jkbc,ia", "ikac,jb", "ijab,kc"))
    occupied, virtual = (e[:, None, None] + e[:, None] + e for e in (eo, ev))
    weighted = 4 * W + einsum("ijkbca->ijkabc", W) + einsum("ijkcab->ijkabc", W)
    gaps = occupied[..., None, None, None] - virtual
    return (weighted * (V - einsum("ijkcba->ijkabc", V)) / gaps).sum() / 3


TRIPLES = Everyday(
    "coupled cluster's (T) energy",
    """Z[i,j,k,a,b,c] := sum[d](G[i,a,b,d]*T[k,j,c,d]) - sum[l](H[j,k,l,c]*T[i,l,a,b])
    W[i,j,k,a,b,c] := Z[i,j,k,a,b,c] + Z[i,k,j,a,c,b] + Z[j,i,k,b,a,c]
        + Z[j,k,i,b,c,a] + Z[k,i,j,c,a,b] + Z[k,j,i,c,b,a]
    V[i,j,k,a,b,c] := W[i,j,k,a,b,c] + K[j,k,b,c]*t[i,a] + K[i,k,a,c]*t[j,b] + K[i,j,a,b]*t[k,c]
    (+) E := (4*W[i,j,k,a,b,c] + W[i,j,k,b,c,a] + W[i,j,k,c,a,b])*(V[i,j,k,a,b,c] - V[i,j,k,c,b,a])
        / (3*(eo[i] + eo[j] + eo[k] - ev[a] - ev[b] - ev[c]))""",
    _amplitudes,
    {"virtual": 53},
    torch=[_triples],
    jax=[_triples],
    others={"numpy": [_triples]},
)

#: The side of the periodic box. With 1,728 atoms, the density is that of a liquid.
BOX = 13.0


def _liquid(random: np.random.Generator, atoms: int) -> Arrays:
    side = round(atoms ** (1 / 3))
    lattice = np.indices((side,) * 3).reshape(3, -1).T
    return {"x": (lattice + random.uniform(0.4, 0.6, lattice.shape)) * BOX / side}


def _forces(library: ModuleType, x: Any) -> Any:
    # An innermost axis of length 3 defeats vectorisers, so each coordinate has a matrix of its own.
    apart = [x[:, k, None] - x[:, k] for k in range(3)]
    nearest = [each - BOX * library.round(each / BOX) for each in apart]
    # An atom exerts no force on itself, whatever is put on the diagonal.
    inverse = 1 / (sum(each * each for each in nearest) + library.eye(len(x), dtype=x.dtype))
    cube = inverse * inverse * inverse
    strength = 24 * inverse * cube * (2 * cube - 1)
    return library.stack([(strength * each).sum(1) for each in nearest], 1)


def _forces_in_numba(numpy: ModuleType, x: np.ndarray) -> np.ndarray:
    from benchmarks.everyday.molecules_numba import forces

    return forces(x, BOX)


_FORCES = """
    r2[i,j] := d[i,j,k]^2
    f[i,j] := where(i < j, 24*(2/r2[i,j]^7 - 1/r2[i,j]^4), 0)
    F[i,k] := f[i,j]*d[i,j,k] - f[j,i]*d[j,i,k]"""

FORCES_BY_REMAINDER = Everyday(
    "Lennard-Jones forces by %",
    f"d[i,j,k] := (x[i,k] - x[j,k] + {BOX / 2}) % {BOX} - {BOX / 2}" + _FORCES,
    _liquid,
    {"atoms": 1728},
    torch=[_forces],
    jax=[_forces],
    others={"numba": [_forces_in_numba]},
)

FORCES_BY_FLOOR = replace(
    FORCES_BY_REMAINDER,
    name="Lennard-Jones forces by floor",
    source=f"d[i,j,k] := x[i,k] - x[j,k] - {BOX}*floor((x[i,k] - x[j,k])/{BOX} + 0.5)" + _FORCES,
)

FORMULAS = (TRIPLES, FORCES_BY_REMAINDER, FORCES_BY_FLOOR)
