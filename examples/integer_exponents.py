"""Jacobians of a polynomial whose exponents are an integer array with repeated columns."""

import numpy as np

import tensorcalc as tc

polynomial = """
    exponents[i,(j,r)] := E[i,j]  (r in range(3))    # each column three times
    weights[k,(j,r)] := G[k,j]    (r in range(3))
    y[k] := weights[k,c] * prod[i](x[i]^exponents[i,c])
"""
G = np.array([[0, 1.5, 1], [1.5, 1, 1.5]])
E = np.array([[0, 0, 1], [0, 1, 0]])
x = np.array([1.0, 2.0])

print("y:", tc.contract(polynomial, G=G, E=E, x=x).tolist())
print("Jacobian to x:", tc.jacobian(polynomial, G=G, E=E, x=x, wrt="x")["x"].round(6).tolist())

frozen = polynomial.replace("E[i,j]", "stop_gradient(E[i,j])")
print("Jacobian to a frozen E is zero:", not tc.jacobian(frozen, G=G, E=E, x=x)["E"].any())

# Unless it is left out, an integer input gets a float64 derivative like any other.
powers = tc.jacobian("y[(j,r)] := x[0]^E[j] (r in range(2))", x=np.array([3]), E=np.array([1, 2]))
print("Powers of 3, to the base:", powers["x"].ravel().round(6).tolist())
print("Powers of 3, to the exponents:", powers["E"].round(6).tolist())
