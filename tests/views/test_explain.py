"""explain: the plan from shapes alone, and whether its figures are true."""

from html.parser import HTMLParser

import numpy as np
import pytest

import tensorcalc as tc
from tests.support import assert_close, peak_bytes

STEP = "M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]"
CHAIN = "y[i] := A[i,j]*B[j,k]*x[k]"


def test_it_shows_ranges_steps_and_totals():
    text = str(tc.explain("d[i+_] := sum[k](A[i-1,k]*x[k]) |> exp", A=(500, 300), x=(300,)))
    assert "i in range(1, 501)" in text
    assert "k in range(300)" in text
    assert "matmul" in text
    assert "exp(" in text
    assert "150,000 for the value in naive loops" in text


@pytest.mark.parametrize(
    ("text", "varies"),
    [
        ("s := q[i]*q[j] (j in range(i))", True),
        ("s := 0.0\nfor t in range(100):\n  for u in range(t): s += q[u]*q[t]", True),
        ("s := 0.0\nfor t in range(100):\n  for u in range(50): s += q[u]*q[t]", False),
        ("s := q[i]*q[j] (j in range(50))", False),
    ],
)
def test_it_says_when_a_count_is_an_upper_bound(text, varies):
    assert ("count at their longest" in str(tc.explain(text, q=(100,)))) == varies


def test_flops_are_multiply_adds():
    assert tc.explain("C[i,k] := A[i,j]*B[j,k]", A=(10, 20), B=(20, 30)).flops == 6000
    assert tc.explain("C[i,k] := A[i,j]*B[j,k]", A=(10, 20), B=(20, 30), grad=True).flops == 18000
    assert tc.explain("C[i,k] := A[i,j]*B[j,k]", A=(10, 20), B=(20, 30), grad=True, wrt="A").flops == 12000
    assert tc.explain(STEP, T=(8,) * 4).flops == 3 * 8**6
    assert tc.explain("(max) C[i,j] := A[i,k] + B[k,j]", (5, 6), (6, 7)).flops == 210


def test_nothing_is_allocated():
    tc.explain(STEP, T=(20,) * 4, grad=True)  # imports the loop compiler
    plan, peak = peak_bytes(lambda: tc.explain(STEP, T=(1000,) * 4, grad=True))
    assert plan.peak_bytes > 8e12
    assert peak < 2e6


def test_arrays_and_shapes_mix_and_index_arrays_need_only_a_shape():
    source = "Y[n,d] := E[I[n,t],d]*w[n,t]"
    assert tc.explain(source, E=(50, 4), I=(3, 2), w=np.ones((3, 2))).flops == 24


def test_the_path_can_be_passed_back():
    shapes = {"A": (30, 40), "B": (40, 50), "x": (50,)}
    best = tc.explain(CHAIN, **shapes)
    assert [set(step) for step in best.path] == [{1, 2}, {0, 1}]
    assert tc.explain(CHAIN, **shapes, optimize=best.path).flops == best.flops == 3200
    assert tc.explain(CHAIN, **shapes, optimize=[(0, 1), (0, 1)]).flops == 61500
    assert tc.explain("y[i] := exp(x[i])", x=(3,)).path is None


def test_a_path_counts_scalars_as_factors():
    source = "y[i] := c*A[i,j]*B[j,k]*x[k]"
    inputs = {"c": 2.0, "A": np.ones((3, 4)), "B": np.ones((4, 5)), "x": np.ones(5)}
    assert_close(tc.contract(source, **inputs, optimize=tc.explain(source, **inputs).path), np.full(3, 40.0))


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"x": (3,), "n": ()}, "needs its value"),
        ({"x": (-3,), "n": 1}, "cannot be the shape"),
        ({"x": (3,), "n": 1, "wrt": "x"}, "grad=True"),
    ],
)
def test_refusals(keywords, error):
    with pytest.raises(tc.InputError, match=error):
        tc.explain("y[i] := x[i] (i in range(n))", **keywords)


MEASURED = [
    (STEP, {"T": (28,) * 4}),
    ("D[i,l] := A[i,j]*B[j,k]*C[k,l]", {"A": (1500, 40), "B": (40, 50), "C": (50, 1200)}),
    ("C[c,b,a] := A[a,d,b]*B[c,d]", {"A": (150, 100, 120), "B": (90, 100)}),
    ("p[i,k] := exp(x[i,k] - logsumexp[k](x[i,k]))", {"x": (1500, 1000)}),
    ("D[i,j] := (X[i,k] - Y[j,k])^2 |> sqrt", {"X": (1400, 4), "Y": (1300, 4)}),
    (
        "h[n,j] := W[j,i]*x[n,i] |> tanh; y[n,k] := V[k,j]*h[n,j]",
        {"W": (300, 20), "x": (6000, 20), "V": (9, 300)},
    ),
    ("L[i,j] := U[mod(i+1),j] + U[i,clamp(j-1)] - 2*U[i,j]", {"U": (1400, 1200)}),
    ("(*) y[i] := x[i,j]; z[i,j] := y[i]*x[i,j]", {"x": (1500, 1000)}),
    ("y[i+k] := x[i]*w[k]", {"x": (2_000_000,), "w": (3,)}),
]


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize(("source", "shapes"), MEASURED)
@pytest.mark.usefixtures("without_tiles")
def test_peak_bytes_is_what_a_run_takes(source, shapes, grad):
    inputs = {name: np.ones(shape) for name, shape in shapes.items()}
    options = {"cotangent": np.ones(tc.contract(source, **inputs).shape)} if grad else {}

    def run():
        return (tc.value_and_grad if grad else tc.contract)(source, **inputs, **options)

    run()
    measured = peak_bytes(run)[1]
    assert measured > 10e6
    assert tc.explain(source, **shapes, grad=grad).peak_bytes == pytest.approx(measured, rel=0.2)


def test_a_notebook_gets_a_table_in_which_text_stays_text():
    class Tags(HTMLParser):
        def __init__(self):
            super().__init__()
            self.tags, self.text = set(), ""

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)

        def handle_data(self, data):
            self.text += data

    page = Tags()
    page.feed(tc.explain("y[i] := (a[i] <script[i]) & (b[i] > 0)", a=(3,), script=(3,), b=(3,))._repr_html_())
    assert page.tags == {"p", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert "(a[i] < script[i]) & (b[i] > 0)" in page.text
