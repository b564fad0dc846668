"""The CCSD(T) energy of water and its one-particle density matrix, checked against PySCF.

The amplitude equations, their iteration and the triples are one program. The density matrix is its gradient
to the Fock matrix, so no lambda equations are written. This needs PySCF, which supplies the integrals.
"""

import argparse
from typing import Any

import numpy as np
from pyscf import ao2mo, cc, gto, scf
from pyscf.cc import ccsd_t_lambda, ccsd_t_rdm

import tensorcalc as tc

WATER = "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"

# The spin orbitals i, j, k, m, n are occupied and a, b, c, e, f are virtual. ovvo[m,b,e,j] is <mb||ej>.
BLOCKS = ("oooo", "ooov", "oovv", "ovvo", "ovvv", "vvvv")

CCSD = """
o := size(oovv, 0); v := size(oovv, 2)
foo[i,j] := fock[i,j]        (i in range(o), j in range(o))
fov[i,a] := fock[i,$o+a]     (i in range(o), a in range(v))
fvv[a,b] := fock[$o+a,$o+b]  (a in range(v), b in range(v))
D[i,a] := foo[i,i] - fvv[a,a]

t1[i,a] := fov[i,a]/D[i,a]
t2[i,j,a,b] := oovv[i,j,a,b]/(D[i,a] + D[j,b])
for iteration in range(200):
    pairs[i,j,a,b] := t1[i,a]*t1[j,b] - t1[i,b]*t1[j,a]
    tau[i,j,a,b] := t2[i,j,a,b] + pairs[i,j,a,b]
    tilde[i,j,a,b] := t2[i,j,a,b] + pairs[i,j,a,b]/2

    @tensor Fov[m,e] := fov[m,e] + t1[n,f]*oovv[m,n,e,f]
    @tensor Fvv[a,e] := fvv[a,e] - fov[m,e]*t1[m,a]/2 + t1[m,f]*ovvv[m,a,f,e]
        - tilde[m,n,a,f]*oovv[m,n,e,f]/2
    @tensor Foo[m,i] := foo[m,i] + fov[m,e]*t1[i,e]/2 + t1[n,e]*ooov[m,n,i,e]
        + tilde[i,n,e,f]*oovv[m,n,e,f]/2
    @tensor Woooo[m,n,i,j] := oooo[m,n,i,j] + t1[j,e]*ooov[m,n,i,e] - t1[i,e]*ooov[m,n,j,e]
        + tau[i,j,e,f]*oovv[m,n,e,f]/2
    @tensor Wovvo[m,b,e,j] := ovvo[m,b,e,j] + t1[j,f]*ovvv[m,b,e,f] + t1[n,b]*ooov[m,n,j,e]
        - (t2[j,n,f,b]/2 + t1[j,f]*t1[n,b])*oovv[m,n,e,f]

    @tensor R1[i,a] := fov[i,a] + t1[i,e]*Fvv[a,e] - t1[m,a]*Foo[m,i] + t2[i,m,a,e]*Fov[m,e]
        + t1[n,f]*ovvo[n,a,f,i] - t2[i,m,e,f]*ovvv[m,a,e,f]/2 - t2[m,n,a,e]*ooov[m,n,i,e]/2

    # X stands under P(ab), Y under P(ij), and Z under both.
    @tensor X[i,j,a,b] := t2[i,j,a,e]*(Fvv[b,e] - t1[m,b]*Fov[m,e]/2)
        - t1[m,a]*(ooov[i,j,m,b] + tau[i,j,e,f]*ovvv[m,b,e,f]/2)
    @tensor Y[i,j,a,b] := t2[i,m,a,b]*(Foo[m,j] + t1[j,e]*Fov[m,e]/2) + t1[i,e]*ovvv[j,e,a,b]
    @tensor Z[i,j,a,b] := t2[i,m,a,e]*Wovvo[m,b,e,j] - t1[i,e]*t1[m,a]*ovvo[m,b,e,j]
    @tensor R2[i,j,a,b] := oovv[i,j,a,b] + tau[m,n,a,b]*Woooo[m,n,i,j]/2 + tau[i,j,e,f]*vvvv[a,b,e,f]/2
        + X[i,j,a,b] - X[i,j,b,a] - Y[i,j,a,b] + Y[j,i,a,b]
        + Z[i,j,a,b] - Z[j,i,a,b] - Z[i,j,b,a] + Z[j,i,b,a]

    t1[i,a] += R1[i,a]/D[i,a]
    t2[i,j,a,b] += R2[i,j,a,b]/(D[i,a] + D[j,b])
    if sum[i,a](R1[i,a]^2) + sum[i,j,a,b](R2[i,j,a,b]^2) < tolerance^2: break

@tensor E := fov[i,a]*t1[i,a] + oovv[i,j,a,b]*(t2[i,j,a,b]/4 + t1[i,a]*t1[j,b]/2)
"""

# One triple of occupied orbitals at a time, so that nothing has six indices.
TRIPLES = """
for i in range(o):
    for j in range(i):
        for k in range(j):
            @tensor W[a,b,c] := t2[j,k,a,e]*ovvv[i,e,b,c] + t2[i,m,b,c]*ooov[j,k,m,a]
                + t2[k,i,a,e]*ovvv[j,e,b,c] + t2[j,m,b,c]*ooov[k,i,m,a]
                + t2[i,j,a,e]*ovvv[k,e,b,c] + t2[k,m,b,c]*ooov[i,j,m,a]
            V[a,b,c] := t1[i,a]*oovv[j,k,b,c] + fov[i,a]*t2[j,k,b,c]
                + t1[j,a]*oovv[k,i,b,c] + fov[j,a]*t2[k,i,b,c]
                + t1[k,a]*oovv[i,j,b,c] + fov[k,a]*t2[i,j,b,c]
            t3[a,b,c] := (W[a,b,c] + W[b,c,a] + W[c,a,b])/(D[i,a] + D[j,b] + D[k,c])
            E += t3[a,b,c]*(W[a,b,c] - V[a,b,c])/2
"""

#: The correlation energy, in hartrees.
ENERGY = CCSD + TRIPLES

# Spin orbital 2p has the shape of orbital p and spin up, and 2p + 1 has spin down.
SPIN_ORBITALS = """
fock[(p,s),(q,t)] := levels[p]*(p == q)*(s == t)  (q in range(size(levels, 0)), s in range(2), t in range(2))
g[p,q,r,s] := eri[p//2,r//2,q//2,s//2]*(p%2 == r%2)*(q%2 == s%2)  (
    p in range(n), q in range(n), r in range(n), s in range(n))
g[p,q,r,s] := g[p,q,r,s] - g[p,q,s,r]
return fock, g
"""


def hartree_fock(basis: str) -> Any:
    return scf.RHF(gto.M(atom=WATER, basis=basis, verbose=0)).run(conv_tol=1e-12, chkfile=None)


def integrals(field: Any) -> dict[str, np.ndarray]:
    """The Fock matrix and the blocks of <pq||rs>."""
    levels, electrons = field.mo_energy, field.mol.nelectron
    eri = ao2mo.restore(1, ao2mo.kernel(field.mol, field.mo_coeff), len(levels))
    fock, g = tc.contract(SPIN_ORBITALS, levels=levels, eri=eri, n=2 * len(levels))
    part = {"o": slice(electrons), "v": slice(electrons, None)}
    return {"fock": fock} | {name: g[tuple(part[letter] for letter in name)].copy() for name in BLOCKS}


def energy_and_density(field: Any) -> tuple[float, np.ndarray]:
    """The density is summed over spin, and is that of fixed orbitals."""
    energy, slopes = tc.value_and_grad(ENERGY, **integrals(field), tolerance=1e-9, wrt="fock")
    change = tc.contract("d[p,q] := (G[(p,s),(q,s)] + G[(q,s),(p,s)])/2  (s in range(2))", G=slopes["fock"])
    return energy, np.diag(field.mo_occ) + change


def by_pyscf(field: Any) -> tuple[float, np.ndarray]:
    solver = cc.CCSD(field).run(conv_tol=1e-12, conv_tol_normt=1e-9, max_cycle=200)
    t1, t2, eris = solver.t1, solver.t2, solver.ao2mo()
    _, l1, l2 = ccsd_t_lambda.kernel(solver, eris, t1, t2, tol=1e-9, verbose=0)
    return solver.e_corr + solver.ccsd_t(), ccsd_t_rdm.make_rdm1(solver, t1, t2, l1, l2, eris)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--basis", default="cc-pVDZ", help="any that PySCF knows (%(default)s)")
    field = hartree_fock(parser.parse_args().basis)
    print(f"Hartree-Fock energy: {field.e_tot:.10f}", flush=True)
    energy, density = energy_and_density(field)
    print(f"CCSD(T) correlation energy: {energy:.10f}")
    print(f"Electrons in the density matrix: {np.trace(density):.8f}", flush=True)
    their_energy, their_density = by_pyscf(field)
    print(f"PySCF's correlation energy: {their_energy:.10f}")
    print(f"Largest difference from PySCF's density matrix: {abs(density - their_density).max():.1e}")


if __name__ == "__main__":
    main()
