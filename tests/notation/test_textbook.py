"""Formulas written as they come to mind run at once, or after pasting what the errors offer."""

import re

import numpy as np
import pytest
from scipy import special, stats

import tensorcalc as tc
from tests.cases.textbook import CASES
from tests.notation.support import offers, refusal
from tests.support import assert_close

#: Those with no statement to paste, and words of the advice that they get.
REFUSED = {
    "median_absolute_deviation": "s[k] := sort(x[i])",
    "cosine_similarity": "Give the axis an index",
    "confusion_matrix": "in range(10)] :=",
    "airy_pattern": "not available",
}
x, A = np.array([0.2, 0.7, 0.4, 0.9]), np.arange(16.0).reshape(4, 4)


def after_pasting(text, inputs, choice=0):
    for _ in range(3):
        try:
            return tc.contract(text, inputs)
        except tc.TensorCalcError as error:
            if not offers(str(error)):
                raise
            offer = offers(str(error))[choice]
        target = re.match(r"\w+", offer)[0]
        start, stop = re.search(rf"\b{target}(?:\[[^]]*\])? *:=[^;\n]*", text).span()
        text = text[:start] + offer + text[stop:]
    pytest.fail(f"the offers do not end: {text}")


@pytest.mark.parametrize(("name", "text", "inputs", "reference"), CASES, ids=[case[0] for case in CASES])
def test_a_textbook_formula(name, text, inputs, reference):
    if name in REFUSED:
        with pytest.raises(tc.TensorCalcError, match=re.escape(REFUSED[name])):
            after_pasting(text, inputs)
    else:
        np.testing.assert_allclose(after_pasting(text, inputs), reference(**inputs), rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("cot(u)", lambda u: np.cos(u) / np.sin(u)),
        ("sec(u)", lambda u: np.hypot(1, np.tan(u))),
        ("csc(u)", lambda u: np.hypot(1, 1 / np.tan(u))),
        ("coth(u)", lambda u: np.cosh(u) / np.sinh(u)),
        ("sech(u)", lambda u: 2 / (np.exp(u) + np.exp(-u))),
        ("csch(u)", lambda u: 2 / (np.exp(u) - np.exp(-u))),
        ("logit(u)", special.logit),
        ("softsign(-u)", lambda u: -u / (1 + u)),
        ("mish(u)", lambda u: u * np.tanh(np.logaddexp(0, u))),
        ("elu(-u)", lambda u: np.exp(-u) - 1),
        ("leaky_relu(-u, 0.05 + 0.05)", lambda u: -u / 10),
        ("radians(u)", np.radians),
        ("degrees(u)", np.degrees),
        ("cis(u)", lambda u: np.cos(u) + 1j * np.sin(u)),
        ("trigamma(u)", lambda u: special.polygamma(1, u)),
        ("Φ(u)", stats.norm.cdf),
        ("normpdf(u)", stats.norm.pdf),
        ("heaviside(u)", np.ones_like),
        ("gamma(u)", special.gamma),
        ("factorial(u)", lambda u: special.gamma(u + 1)),
        ("betaln(u, 1 + u)", lambda u: special.betaln(u, 1 + u)),
        ("beta(u, 1 + u)", lambda u: special.beta(u, 1 + u)),
        ("comb(5 + u, 2 - u)", lambda u: special.binom(5 + u, 2 - u)),
    ],
)
def test_an_equivalent_keeps_its_meaning_among_operators(call, expected):
    formula = re.sub(r"\(u\b", "(1 - x[i]", call)
    text = "y[i] := 2/" + re.sub(r"\bu\b", "(1 - x[i])", formula)
    assert_close(after_pasting(text + "^2", {"x": x}), 2 / expected(1 - x) ** 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s := sum[i<j<k](x[i]*x[j]*x[k])", np.poly(-x)[3]),
        ("s := x[i]*sum[j<i](A[i,j])", x @ np.tril(A, -1).sum(1)),
        ("s := sum[i<j](A[i,j]) + sum[i>j](2*A[i,j])", np.triu(A, 1).sum() + 2 * np.tril(A, -1).sum()),
        ("y[i] := max[j<=i](x[j]) (i in range(4))", np.maximum.accumulate(x)),
        ("s := sum[i, j>i, j<3](A[i,j])", np.triu(A, 1)[:, :3].sum()),
        ("s := sum[i in range(2)](x[i]*i)/sum[i](x[i])", x[1] / x.sum()),
        ("s := x[i]*i (i in range(1, 4, 2))", x[1] + 3 * x[3]),
        ("s := sum[i](x[i]) (i in range(0, 4, 3))", x[0] + x[3]),
        ("y[i] := 1 if x[i] < 0.3 or x[i] > 0.5 and i > 1 else 2 if i == 1 else 3", [1, 2, 3, 1]),
        ("y[i] := exp(0 if i < 2 else x[i]) (i in range(3))", [1, 1, np.exp(x[2])]),
        ("y[i] := x[i] > 0.3 && x[i] < 0.8 |> _*2", [0, 2, 2, 0]),
        ("y[i] := sum[j<=i](x[j]*x[i-j]) (i in range(4))", np.convolve(x, x)[:4]),
        ("y[i] := mean[j<=i](x[j])", x.cumsum() / [1, 2, 3, 4]),
        ("y[i+k] := x[i]*x[k] (k in range(0, 4, 2))", np.convolve(x, x * [1, 0, 1, 0])[:6]),
        ("s := norm(x) + sum(x)", np.linalg.norm(x) + x.sum()),
        ("s[i] := std[j](A[i,j]*x[j], ddof=1)", (A * x).std(1, ddof=1)),
        ("y[i] := x[(i+1)%n]*x[i]", np.roll(x, -1) * x),
        ("y[k] := A[k//n, k%n] (k in range(n*n))", A.ravel()),
    ],
)
def test_habits_from_paper_and_python(text, expected):
    inputs = {
        name: value for name, value in (("x", x), ("A", A), ("n", 4)) if re.search(rf"\b{name}\b", text)
    }
    np.testing.assert_allclose(after_pasting(text, inputs), expected, rtol=1e-13)


def test_a_variance_is_offered_both_ways():
    for ddof in (0, 1):
        assert_close(after_pasting("v := var[i](x[i])", {"x": x}, ddof), np.array(x.var(ddof=ddof)))


def test_a_mask_is_not_a_subscript():
    assert "where(" in refusal("s := x[x>0]")


@pytest.mark.parametrize(
    "text",
    ["s := argmax[k](x[k]) (k in range(1, n, 2))", "(max) s := sum[j<i](A[i,j])", "y[i] := sum[j>i](x[j-i])"],
)
def test_nothing_is_offered_that_would_mean_something_else(text):
    assert not offers(refusal(text))
