"""The other functions and the options, which a signature with `**keywords` does not show.

Each call is a function's name, its arguments and its keywords, with the result found another way.
"""

from functools import partial

import numpy as np

import tensorcalc as tc
from tests.reference import differences, interpret
from tests.release.cases import INPUTS, real
from tests.release.compare import as_tuple

A, B, M, T, Z, m, v, x, z = (INPUTS[name] for name in "ABMTZmvxz")

_PRODUCT = "y[i] := A[i,j]*x[j]"
_CHAIN = "y[i,l] := A[i,j]*M[j,k]*B[k,l]"
_LAYER = "y[i] := A[i,j]*x[j] |> tanh"
_LOSS = _LAYER + "; s := y[i]^2"
_BOTH = "s := x[i]; t := x[i]^2; return s, t"


def perform(call):
    """`vjp` and `derive` give a function, which is called in turn with `then`."""
    result = getattr(tc, call["function"])(*call["arguments"], **call["keywords"])
    if call["function"] == "vjp":
        return result[0], result[1](call["then"])
    if call["function"] == "derive":
        return dict(zip(result.outputs, as_tuple(result(**call["then"])), strict=True))
    return result


def _call(expected, function, *arguments, then=None, **keywords):
    call = {"function": function, "arguments": arguments, "keywords": keywords}
    return call if then is None else call | {"then": then}, expected


def _einsum(*arguments, **keywords):
    return _call(np.einsum(*arguments, **keywords), "einsum", *arguments, **keywords)


def calls():
    inputs, small = {"A": A, "x": x}, np.array([100, 100, 100], np.int8)
    layer, loss = partial(interpret, _LAYER), partial(interpret, _LOSS)
    return [
        _call(A @ x, "contract", _PRODUCT, A, x),
        _call(A @ x, "contract", _PRODUCT, A, x=x),
        _call(A @ x, "contract", _PRODUCT, {"x": x, "A": A, "unused": None}),
        _call(A @ x, "contract", "given x, A; " + _PRODUCT, x, A),
        *[
            _call(A @ M @ B, "contract", _CHAIN, A, M, B, optimize=name)
            for name in ("greedy", "optimal", "auto", "dp", "thorough")
        ],
        _call(A @ M @ B, "contract", _CHAIN, A, M, B, order="C", memory_limit=10**6, progress=False),
        _call({"A": np.outer([1, 1], x), "x": A.sum(0)}, "contract_grad", _PRODUCT, A, x),
        _call({"x": v @ A}, "contract_grad", _PRODUCT, A, x, cotangent=v, wrt="x"),
        _call(
            {"x": v @ A, "A": np.outer(v, x)}, "contract_grad", _PRODUCT, A, x, cotangent=v, wrt=("x", "A")
        ),
        _call({"x": 6 * x}, "contract_grad", _BOTH, x, cotangent=(None, 3.0)),
        _call(
            {"Z": np.outer([1, 1], z.conj()), "x": Z.conj().sum(0)},
            "contract_grad",
            "y[i] := Z[i,j]*x[j]",
            Z,
            z,
        ),
        _call((A @ x, {"x": v @ A}), "value_and_grad", _PRODUCT, A, x, cotangent=v, wrt="x"),
        _call((A @ x, {"A": np.outer(v, x), "x": v @ A}), "vjp", _PRODUCT, A, x, then=v),
        _call(((x.sum(), x @ x), {"x": 6 * x}), "vjp", _BOTH, x, wrt="x", then=(None, 3.0)),
        _call({"dx": v @ A}, "derive", _PRODUCT, wrt="x", then=inputs | {"dy": v}),
        _call({"dx": v @ A, "dA": np.outer(v, x)}, "derive", _PRODUCT, ("x", "A"), then=inputs | {"dy": v}),
        _call((A @ x, A @ M[0]), "jvp", _PRODUCT, A, x, tangents={"x": M[0]}),
        _call(
            (layer(**inputs), differences.derivative_along(layer, inputs, {"A": B.T, "x": M[0]})),
            "jvp",
            _LAYER,
            inputs,
            tangents={"A": B.T, "x": M[0]},
        ),
        _call({name: differences.jacobian(layer, inputs, name) for name in inputs}, "jacobian", _LAYER, A, x),
        _call({"x": A}, "jacobian", _PRODUCT, A, x, wrt="x"),
        _call(
            {
                one: {other: differences.hessian(loss, inputs, one, other) for other in inputs}
                for one in inputs
            },
            "hessian",
            _LOSS,
            inputs,
        ),
        _call({"x": {"x": M + M.T}}, "hessian", "s := x[i]*M[i,j]*x[j]", x, M, wrt="x"),
        _einsum("ij,jk->ik", A, B),
        _einsum("ij,jk,kl", A, M, B, optimize=True),
        _einsum("...j,...j", A, real(1, 1)),
        _einsum("i...i->...", T),
        _einsum(A, (0, 1), x, (1,), (0,)),
        _einsum("i->", small),
        _einsum("i,i->", m, ~m),
        _einsum("i,->i", x.astype(np.float32), 2.0),
        _einsum("ij,j", A, x, dtype="complex128", order="F"),
        _einsum("ij,j", A, x, dtype="float32", casting="same_kind"),
        _einsum("ij,j", A, x, out=np.zeros(2)),
    ]


#: Products with the shapes of their inputs, and the same in NumPy's letters. Their paths are recorded.
PRODUCTS = [
    ("y[i] := A[i,j]*x[j]", "ij,j->i", [(2, 3), (3,)]),
    ("y[i] := A[i,j]*B[j,k]*x[k]", "ij,jk,k->i", [(3, 4), (4, 5), (5,)]),
    ("y[k] := x[i]*A[i,j]*B[j,k]", "i,ij,jk->k", [(5,), (5, 4), (4, 3)]),
    ("y[i,m] := 2*A[i,j]*B[j,k]*C[k,l]*D[l,m]/2", "ij,jk,kl,lm->im", [(3, 5), (5, 1), (1, 5), (5, 2)]),
    ("y[b] := A[b,i]*B[i,j]*C[j,j]*D[b,j]", "bi,ij,jj,bj->b", [(2, 3), (3, 4), (4, 4), (2, 4)]),
    ("awb,asc,wstv,btd->cvd",) * 2 + ([(3, 2, 3), (3, 2, 2), (2, 2, 2, 2), (3, 2, 2)],),
    ("ab,cd,bc,ef,de,fa->",) * 2 + ([(2, 3), (4, 2), (3, 4), (3, 4), (2, 3), (4, 2)],),
]
