"""Sums with two readings."""

import pytest

from tests.notation.support import offers, printed, refusal

READINGS = {
    "y[i] := W[i,j]*x[j] + b[i]": [
        "y[i] := sum[j](W[i,j] * x[j] + b[i])",
        "y[i] := sum[j](W[i,j] * x[j]) + b[i]",
        "@tensor y[i] := W[i,j] * x[j] + b[i]",
    ],
    "s += real(c*(x[i] - mu)) (i in range(2))": [
        "s += sum[i](real(c * (x[i] - mu))) (i in range(2))",
        "s += real(c * (sum[i](x[i]) - mu)) (i in range(2))",
    ],
    "s := log(1 + exp(-y[n]*f[n])) |> sqrt": [
        "s := sum[n](log(1 + exp(-y[n] * f[n]))) |> sqrt",
        "s := log(1 + exp(sum[n](-y[n] * f[n]))) |> sqrt",
        "@tensor s := log(1 + exp(-y[n] * f[n])) |> sqrt",
    ],
    "s := (T[i,j] - A[i,r]*B[j,r])^2": [
        "s := sum[i,j,r]((T[i,j] - A[i,r] * B[j,r])^2)",
        "s := (T[i,j] - sum[r](A[i,r] * B[j,r]))^2",
        "@tensor s := (T[i,j] - A[i,r] * B[j,r])^2",
    ],
    "(max) s := relu(W[i,j]*x[j])": [
        "s := max[i,j](relu(W[i,j] * x[j]))",
        "(max) s := relu(sum[j](W[i,j] * x[j]))",
    ],
    "(max) y[i] ^= relu(W[i,j]*x[j])": [
        "(max) y[i] ^= max[j](relu(W[i,j] * x[j]))",
        "(max) y[i] ^= relu(sum[j](W[i,j] * x[j]))",
    ],
    "s := exp(y[n]*X[n,d]*w[d])": [
        "s := sum[n,d](exp(y[n] * X[n,d] * w[d]))",
        "s := exp(sum[n,d](y[n] * X[n,d] * w[d]))",
        "s := sum[d](exp(sum[n](y[n] * X[n,d] * w[d])))",
        "s := sum[n](exp(sum[d](y[n] * X[n,d] * w[d])))",
    ],
    "Y[I[e] in range(n),f] := x[e,f] + b[f]": [
        "(+) Y[I[e] in range(n),f] := x[e,f] + b[f]",
        "Y[I[e] in range(n),f] := x[e,f]; Y[p,f] += b[f]",
    ],
    "s := log(L[i,i]) - c": [
        "s := sum[i](log(L[i,i]) - c)",
        "s := sum[i](log(L[i,i])) - c",
        "s := log(sum[i](L[i,i])) - c",
        "@tensor s := log(L[i,i]) - c",
    ],
    "y[I[e] in range(n)] := log(L[e,k,k]) + c": [
        "y[I[e] in range(n)] := sum[k](log(L[e,k,k]) + c)",
        "y[I[e] in range(n)] := sum[k](log(L[e,k,k])); y[p] += c",
    ],
    "y[i+k] := x[i] + w[k]": ["(+) y[i+k] := x[i] + w[k]"],
}


@pytest.mark.parametrize("text", READINGS)
def test_the_message_shows_each_reading(text):
    assert offers(refusal(text)) == READINGS[text]
    assert all(map(printed, READINGS[text]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y[i] := A[i,j] + 1", "`1` counts once, or once for each value of j."),
        ("s := (x[i] - mu)/sigma", "`mu` counts once, or once for each value of i."),
        ("s := x[...] - mu", "`mu` counts once, or once for each value of `...`."),
        ("K[i,j] := exp(-(X[i,d] - X[j,d])^2)", "the sum over d goes outside or inside `exp`."),
        ("s := sqrt(abs2(z[i])/c)", "the sum over i goes outside or inside `sqrt`."),
        ("s := 1/(x[k]*x[k])", "the sum over k goes outside or inside the divisor."),
        ("s := A[i,i] > 0", "the sum over i goes outside or inside the comparison."),
        ("s := max[i](W[i,j]*x[j])", "the sum over j goes outside or inside `max`."),
        ("s := mean[i](relu(W[i,j]*x[j]))", "the sum over j goes outside or inside `relu`."),
    ],
)
def test_the_message_says_what_is_in_doubt(text, cause):
    assert refusal(text).split("\n")[0] == f"It is unclear whether {cause}"
    assert printed(f"(+) {text}") == printed(f"@tullio {text}")


@pytest.mark.parametrize(
    "text",
    [
        "s := (x[i] - mu)^2",
        "s := w[i] * (x[i] - mu)",
        "s := c / (x[i] + 1)",
        "D[i,j] := abs(X[i,k] - Y[j,k])",
        "s := ((a[i] - b[i]) / e[i])^2",
        "s := sqrt(x[i]^2 + y[i]^2)",
        "s := exp(x[i] * y[i] + z[i])",
        "s := w[i] * exp(x[i] * y[i])",
        "s := relu(sum[j](W[i,j] * x[i,j]))",
        "s := mean[i](W[i,j] * x[j])",
        "(max) y[i] := A[i,j] + b[i]",
        "h[I[n]] += 1",
        "y[I[n] in range(3)] := exp(a[n] * b[n])",
    ],
)
def test_one_reading(text):
    assert printed(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s := a[i]*b[i] - c[j] + 1", "s := sum[i](a[i] * b[i]) - sum[j](c[j]) + 1"),
        ("s := relu(W[i,j]*x[j] + b[i])", "s := sum[i](relu(sum[j](W[i,j] * x[j]) + b[i]))"),
        ("s := exp(a[j]*b[j]) + exp(A[j,j])", "s := exp(sum[j](a[j] * b[j])) + exp(sum[j](A[j,j]))"),
        ("y[i] := A[i,j]*b[k]", "y[i] := sum[j,k](A[i,j] * b[k])"),
    ],
)
@pytest.mark.filterwarnings("ignore:A term has the summed index")
def test_the_tensor_tag(text, expected):
    assert printed(f"@tensor {text}") == expected


def test_the_tag_is_not_offered_where_it_would_move_another_index():
    message = refusal("s := exp(a[j]*b[j])*c[k] + exp(A[j,j])")
    assert len(offers(message)) == 2
    assert "@tensor" not in message


def test_a_sum_that_enters_a_function_is_labelled_so():
    message = refusal("s := log(L[i,i]) - c")
    assert "sum[i](log(L[i,i])) - c   # only the terms with i are summed" in message
    assert "log(sum[i](L[i,i])) - c   # each contraction is summed where it stands" in message


def test_a_huge_statement_gets_a_short_message():
    message = refusal("s := " + " + ".join(f"x[i{n}]" for n in range(3000)))
    assert len(message) < 1000
    assert "sum[j]" in message
