"""People paste what an error offers, so each offer has to mean what they wrote."""

import importlib
import re

import numpy as np
import pytest

import tensorcalc as tc
from tensorcalc.language.along import ALONG
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.notation.equivalents import FORMULAS
from tensorcalc.notation.words import CALLABLE
from tests.notation.support import offers, refusal
from tests.support import assert_close

x, A = np.array([0.5, 2.0, 4.0]), np.arange(1.0, 10.0).reshape(3, 3)
INPUTS = {"x": x, "A": A, "a": 3.0, "n": 2}
softmax = np.exp(A) / np.exp(A).sum(1, keepdims=True)

# The text, and then the value of each line that it is offered.
OFFERED = [
    ("y[i] := 1/2x[i]", 1 / (2 * x), x / 2),
    ("y[i] := 2^3x[i]", 2 ** (3 * x), 8 * x),
    ("y[i] := 1/2x[i]^2 + 1", 1 / (2 * x**2) + 1, x**2 / 2 + 1),
    ("y[i] := x[i]/2pi", x / (2 * np.pi), x / 2 * np.pi),
    ("y[i] := a/1e-3x[i]", 3000 / x, 3000 * x),
    ("y[i] := 2x[i]^2/3 + 4exp(a) x[i]", 2 * x**2 / 3 + 4 * np.exp(3) * x),
    ("y[i] := (a + 1)(x[i] - 1)/(2pi)", 4 * (x - 1) / (2 * np.pi)),
    ("y[i] := 2f0*x[i] + 1f-3 + x[i]/2.5f1", 2 * x + 0.001 + x / 25),
    ("y[i] := 1.5f0x[i]", 1.5 * x),
    ("y[f] := 1f1*x[2f+1]", [20]),
    ("y[i] := 2.^(-n) .* x[i]", x / 4),
    ("y[i] := ln(x[i]) + sgn(x[i])", np.log(x) + 1),
    ("y[i] := amax[j](A[i,j])", A.max(1)),
    ("(product) y[i] := A[i,j]", A.prod(1)),
    ("E := A[i,j] (j < i)", np.tril(A, -1).sum()),
    ("E := -A[i,j]^2*a (j != i)", -3 * ((A**2).sum() - (A**2).trace())),
    ("s := x[end-1]", 2),
    ("s := x[i] (i in 1:n)", 2.5, 6, 2),
    ("y[j] := 2j^2*x[j]", 2 * np.arange(3) ** 2 * x, -4 * x),
    ("p[i,j] := softmax(A[i,j], axis=1)", softmax, np.exp(A) / np.exp(A).sum(0)),
    ("p[i,j] := A[i,j]/sum(A[i,j])", A / A.sum(1, keepdims=True), A / A.sum()),
    ("y[i] := x[i/2]*n (i in range(3))", 2 * x[[0, 0, 1]], 2 * x[[0, 0, 1]]),
    ("@tensoropt q := x[i]*A[i,j]*x[j]/(x[i]*x[i])", x @ A @ x / (x @ x)),
    (
        "@tensor y[i+k] := sqrt(A[i,j]*x[j]) + x[k]",
        np.convolve(np.sqrt(A @ x), [1, 1, 1]) + np.convolve(x, [1, 1, 1]),
    ),
]
# Each of these has a line that looks right, parses, and means something else.
NOT_OFFERED = r"""
    y[i] := a/n x[i]; y[i] := 1/2(x[i] + 1); y[i] := sin^2(x[i]); y[i] := sin^2x[i]; y[i] := a/x[i]x[i]
    s := 1d-3; s := 1d0; s := 1.0f; s := 10L; s := 1 000; s := 3i; s := 1e; s := 0x1p3; s := x[i]2
    s := sin a; s := sqrt x[i]; s := a mod n; s := x[i] where i > 0; s := (max) x[i]; s := (float)a
    s := Σ x[i]; s := Σ[i] x[i]; s := cumsum[i] x[i]; s := sum[i] $a; s := a(n + 1)
    s := x[2 i]; s := x[2(i+1)]; s := x[i mod 3]; s := A[...][i]; s := x[end+1]; y[_+i] := x[i]
    s := zeta(a); y[i] := gamma(i); s := f(a); y(i) := x(i)*zeta(a); y(i) := A(i,1); y(i) := x(i)*a(n+1)
    y[i] := np.max(A[i,j], 1); y[i] := np.e^x[i]; s := Base.size(A, 1); y[i] := x[i] .% 3
    (max) E := A[i,j] (j < i); y[i] = A[i,j] (j < i)
    y[i] := A[i,j] + x[i] (j < i); E := exp(A[i,j]*x[j]) (j < i)
    Z[i,j] := zeros_like(A[j,i]); Z += zeros_like(A); Z := zeros_like(A) |> exp; Z := zeros_like(exp(A))
    p[i] := cumsum(x[i], reverse=True); @tensr q := x[i]*x[i]/(x[i]*x[i]); @reduce s := x[i]
"""

LIBRARIES = """
    builtins math numpy numpy.linalg scipy.special scipy.linalg scipy.sparse.linalg scipy.stats
    torch torch.special torch.linalg torch.nn.functional jax.numpy jax.lax jax.nn
"""
JULIA = """
    sind cosd tand asind acosd atand sinpi cospi sinc cosc cis cot coth acot sec csc exp2 exp10 isqrt cbrt
    rem fld cld mod1 minmax extrema findmax findmin cummax cumprod logabsdet logsubexp log1pexp xlogx logit
    eigen lq lu norm sqr
"""


@pytest.mark.parametrize("case", OFFERED, ids=lambda case: case[0])
def test_what_the_offers_compute(case):
    text, *expected = case
    values = [tc.contract(line, INPUTS) for line in offers(refusal(text))]
    assert_close(tuple(values), tuple(map(np.asarray, expected)))


@pytest.mark.parametrize("text", re.split(r"[;\n] *", NOT_OFFERED.strip()))
def test_no_line_is_offered(text):
    assert offers(refusal(text)) == []


def test_a_new_name_is_one_that_no_statement_has():
    (line,) = offers(refusal("y_old := 1; y[i] = y[i-1]; s := y_old"))
    assert line.startswith("y_old_[...] := ")


def test_a_term_that_reads_the_target_is_not_moved_after_the_update():
    assert len(offers(refusal("y[I[e]] += x[e] + y[0]"))) == 1


@pytest.mark.parametrize("library", [*LIBRARIES.split(), "Julia"])
def test_another_function_is_never_taken_for_a_slip(library):
    if library == "Julia":
        names = JULIA.split()
    else:
        pytest.importorskip(library.partition(".")[0])
        members = vars(importlib.import_module(library))
        names = [name for name in members if re.fullmatch(r"[a-z]\w*[a-z\d]", name)]
    exact = {"expit": "sigmoid", "logistic": "sigmoid", "sgn": "sign", "detach": "stop_gradient"}
    exact |= {"swish": "silu", "logsigmoid": "log_sigmoid", "loggamma": "lgamma", "psi": "digamma"}
    exact |= {"erf_inv": "erfinv", "is_finite": "isfinite"}
    exact_reductions = {"amax": "max", "amin": "min", "maximum": "max", "minimum": "min"}
    exact_reductions |= {
        "logsoftmax": "log_softmax",
        "cumulative_sum": "cumsum",
        "cumulative_prod": "cumprod",
    }
    # What is offered for these is tested by its value, with the textbook formulas.
    written_out = {*FORMULAS, "var", "variance", "std", "norm"}
    for name in sorted(set(names) - {*CALLABLE, *REDUCTIONS, *ALONG, *written_out}):
        for text, same in ((f"y[i] := 2*{name}(x[i])", exact), (f"y := {name}[i](x[i])", exact_reductions)):
            message = refusal(text)
            assert "Did you mean" not in message, text
            assert offers(message) == ([text.replace(name, same[name])] if name in same else []), text


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("sqtr", "sqrt"),
        ("Exp", "exp"),
        ("expp", "exp"),
        ("flor", "floor"),
        ("sigmod", "sigmoid"),
        ("eihg", "eigh"),
    ],
)
def test_a_guess_is_a_question(slip, meant):
    assert refusal(f"y[i] := {slip}(x[i])").endswith(f"^\nDid you mean `{meant}`?")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tril", np.tril(A)),
        ("triu", np.triu(A)),
    ],
)
def test_the_equivalents_are_exact(name, expected):
    formula = refusal(f"y[i] := {name}(x[i])").split("`")[-2]
    if ":=" not in formula:
        formula = f"y[{'i,j' if expected.ndim == 2 else 'i'}] := " + re.sub(r"\bx\b", "x[i]", formula)
    assert_close(tc.contract(formula, INPUTS), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("E := A[i,j] (j < i)", "A condition cannot follow a formula."),
        ("E := exp(A[i,j]) (j < i)", "A condition cannot follow a formula."),
        ("E := A[i,j] (x[j] + 1)", "An operator is missing after `A[i,j]`."),
        ("w[k], V[i,k] := eig(A[i,j])", "There is no function `eig`."),
        ("P[i,k], L[k,l], U[l,j] := lu(A[i,j])", "There is no function `lu`."),
    ],
)
def test_the_cause_is_the_real_one(text, cause):
    assert refusal(text).startswith(cause)


@pytest.mark.parametrize("call", [tc.contract, tc.einsum])
@pytest.mark.parametrize(
    ("text", "expected"), [("row col, col -> row", A @ x), ("row col, col -> col row", (A * x).T)]
)
def test_an_einops_string_is_rewritten(call, text, expected):
    with pytest.raises(tc.TensorCalcError, match="each letter is an index") as caught:
        call(text, A, x)
    (line,) = offers(str(caught.value))
    assert_close(tc.contract(line, A, x), expected)


def test_a_position_from_floats_is_told_how_to_round():
    with pytest.raises(tc.InputError, match=r"int\(…\)"):
        tc.contract("k[i] := floor(x[i]); y[i] := x[k[i]]", x=x)
