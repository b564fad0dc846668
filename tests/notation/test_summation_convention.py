"""Under `@tensor`, each contraction is summed where it stands, though several use one letter."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.notation.support import offers, printed, refusal
from tests.support import assert_close, sample

x, y, z = (1.5 + sample(3, seed=seed) for seed in range(3))
A, B, u = 1.5 + sample(3, 3), 1.5 + sample(3, 3, seed=1), sample(5)
INPUTS = {"x": x, "y": y, "z": z, "A": A, "B": B, "u": u, "c": 0.7}
xx, xy, yy, zz = x @ x, x @ y, y @ y, z @ z

APART = {
    "s := (x[i]*A[i,j]*x[j])/(x[i]*x[i])": x @ A @ x / xx,
    "s := x[i]*A[i,j]*x[j]/(x[i]*B[i,j]*x[j])": x @ A @ x / (x @ B @ x),
    "s := (x[i]*A[i,j]*x[j] + c)/(1 + x[j]*x[j] - y[i]*x[i])": (x @ A @ x + 0.7) / (1 + xx - xy),
    "s := sum[j](x[i]*A[i,j]*x[j])/(x[i]*x[i])": x @ A @ x / xx,
    "s := x[i]*y[i]/(x[i]*x[i])/(y[i]*y[i])": xy / xx / yy,
    "s := x[i]*y[i]/(sqrt(x[i]*x[i])*sqrt(y[i]*y[i]))": xy / np.sqrt(xx * yy),
    "s := x[i]*y[i]/sqrt((x[i]*x[i])*(y[i]*y[i]))": xy / np.sqrt(xx * yy),
    "s := x[i]/sqrt(x[i]*x[i]) * y[i]/sqrt(y[i]^2)": xy / np.sqrt(xx * yy),
    "s := acos(x[i]*y[i]/(abs2(x[i])^0.5*abs2(y[i])^0.5))": np.arccos(xy / np.sqrt(xx * yy)),
    "s := 2*x[i]*y[i]/(x[i]^2 + y[i]^2)": 2 * xy / (xx + yy),
    "s := (x[i] - y[i])^2/x[i]^2": (x - y) @ (x - y) / xx,
    "s := (x[i]/sqrt(x[i]*x[i]) - y[i])^2": ((x / np.sqrt(xx) - y) ** 2).sum(),
    "s := A[i,i]/B[i,i]": A.trace() / B.trace(),
    "s := A[...]*B[...]/(A[...]*A[...])": (A * B).sum() / (A * A).sum(),
    "s := x[i]*y[i]/(u[i]*u[i])": xy / (u @ u),
    "s := x[i]*y[i]/(x[i]*x[i]) (i in range(2))": x[:2] @ y[:2] / (x[:2] @ x[:2]),
    "s := x[i]*y[i]/(x[i]*x[i])*z[i]*y[i]": xy / xx * (z @ y),
    "s := x[i]*y[i]/z[i]*log(x[i]*x[i])": (x * y / z).sum() * np.log(xx),
    "s := sin(x[i]*y[i])*cos(x[i]*A[i,j]*y[j])": np.sin(xy) * np.cos(x @ A @ y),
    "s := sin(A[i,j]*x[j])*cos(B[i,j]*y[j])": np.sin(A @ x) @ np.cos(B @ y),
    "s := x[i]*y[i]*sin(x[i]*y[i]*cos(z[i]*z[i]))": xy * np.sin(xy * np.cos(zz)),
    "s := (x[i]*y[i])^2*(z[i]*z[i])^-1": xy**2 / zz,
    "s := (x[i]*x[i])^(y[i]*y[i]/9)": xx ** (yy / 9),
    "s := atan2(x[i]*y[i], z[i]*z[i])": np.arctan2(xy, zz),
    "s := where(x[i]*x[i] < y[i]*y[i], A[i,i], B[i,i])": A.trace() if xx < yy else B.trace(),
    "s := (x[i]*x[i]) % (y[i]*y[i]/5)": xx % (yy / 5),
    "s := max[k](A[k,i]*x[i])/(x[i]*x[i])": (A @ x).max() / xx,
    "s := mean[k](A[k,i]*x[i])*y[i]*y[i]": (A @ x).mean() * yy,
    "s := mean[k](A[k,i]*x[i] - y[k])": (A @ x - y).mean(),
    "s := c*sum[k](z[k]*(A[k,i]*x[i] + B[k,j]*y[j] + 1))": 0.7 * z @ (A @ x + B @ y + 1),
    "s := (x[i]*x[i])*(y[i]*y[i]) - (x[i]*y[i])^2": xx * yy - xy**2,
    "s := -(x[i]*y[i])*real(z[i]*z[i])": -xy * zz,
    "s := (1 + x[i]*x[i])*y[i]*y[i]": (1 + xx) * yy,
    "s := (x[i]*A[i,j]*x[j])*(y[i]*B[i,j]*y[j])*(z[j]*z[j])": (x @ A @ x) * (y @ B @ y) * zz,
    "s := sqrt((B[j,j] + c)*(x[i]*A[i,k]*z[k]))/(x[j]*x[j])": np.sqrt((B.trace() + 0.7) * (x @ A @ z)) / xx,
    "p[k] := y[k] - x[i]*y[i]/(x[i]*x[i])*x[k]": y - xy / xx * x,
    "r[k] := A[i,k]*B[i,k]/(A[i,k]*A[i,k]) |> sqrt": np.sqrt((A * B).sum(0) / (A * A).sum(0)),
}
# The letter is unpaired somewhere, or the target has it, or it stands in a single product.
TOGETHER = {
    "s := x[i]*y[i]/(z[i] + 1)": (x * y / (z + 1)).sum(),
    "s := z[i]*sin(x[i]*y[i])": z @ np.sin(x * y),
    "s := z[i]*(x[i]*y[i])": z @ (x * y),
    "s := z[i]*where(x[i] > 1.5, x[i]*y[i], 0)": z @ np.where(x > 1.5, x * y, 0),
    "s := x[i]*x[i]/2*y[i]*y[i]": (x * x * y * y).sum() / 2,
    "s := -x[i]^2*y[i]^2": -(x * x * y * y).sum(),
    "s := A[i,i]*B[i,i]": A.diagonal() @ B.diagonal(),
    "s := sqrt(x[i]^2 + y[i]^2)": np.hypot(x, y).sum(),
    "s := x[i]*y[i]/(i + 1)^2": (x * y / [1, 4, 9]).sum(),
    "r[i] := x[i]*y[i]/(x[i]*x[i])": y / x,
}


@pytest.mark.parametrize(("text", "expected"), [*APART.items(), *TOGETHER.items()], ids=[*APART, *TOGETHER])
@pytest.mark.filterwarnings("ignore:A term has the summed index")
def test_values(text, expected):
    assert_close(tc.contract(f"@tensor {text}", INPUTS), expected)
    assert_close(tc.contract(printed(f"@tensor {text}"), INPUTS), expected)


@pytest.mark.filterwarnings("ignore:One sum goes round")
def test_the_rayleigh_quotient_and_its_gradient(contract):
    text, M, v = "q := (x[i]*A[i,j]*x[j])/(x[i]*x[i])", np.array([[1.0, 2], [3, 4]]), np.array([1.0, 2])
    assert_close(contract(f"@tensor {text}", A=M, x=v), 5.4)
    assert_close(contract(text, A=M, x=v), 10.5)
    gradients = {"A": np.outer(v, v) / 5, "x": ((M + M.T) @ v - 2 * 5.4 * v) / 5}
    assert_close(tc.contract_grad(f"@tensor {text}", A=M, x=v), gradients)
    program = tc.derive(f"@tensor {text}")
    assert_close(program(A=M, x=v, dq=1.0), (gradients["x"], gradients["A"]))


def test_a_term_cannot_leave_the_sum_that_its_range_depends_on():
    assert "The range of j depends on i" in refusal(
        "@tensor s := x[i]*A[i,j]*x[j] + y[j]*y[j] (j in range(i))"
    )
    assert_close(tc.contract("@tensor s := x[i]*A[i,j]*x[j] (j in range(i))", INPUTS), x @ np.tril(A, -1) @ x)


def test_each_contraction_is_ordered_as_one_product():
    chain = "x[i]*A[i,j]*A[j,k]*A[k,l]*x[l]"
    assert tc.explain(f"@tensor q := {chain}/({chain} + 1)", x=(100,), A=(100, 100)).flops < 10 * 100**2


def expression(rng, depth, letters):
    """A formula whose contractions take their letters from `letters`, and its value."""
    if depth == 0:
        i, j = letters()
        return [
            (f"x[{i}]*y[{i}]", xy),
            (f"x[{i}]*A[{i},{j}]*z[{j}]", x @ A @ z),
            (f"A[{i},{j}]*B[{j},{i}]/2", (A @ B).trace() / 2),
            (f"B[{i},{i}] + c", B.trace() + 0.7),
        ][rng.integers(4)]
    (left, a), (right, b) = (expression(rng, rng.integers(depth), letters) for _ in range(2))
    return [
        (f"({left})/({right})", a / b),
        (f"({left})*({right})", a * b),
        (f"{left} + {right}", a + b),
        (f"({left})*log1p({right})", a * np.log1p(b)),
        (f"max({left}, {right})^0.5", max(a, b) ** 0.5),
    ][rng.integers(5)]


@pytest.mark.parametrize("seed", range(80))
def test_generated_formulas_of_contractions(seed):
    rng = np.random.default_rng(seed)
    text, expected = expression(rng, 3, lambda: rng.permutation(list("ijk"))[:2])
    assert_close(tc.contract(f"@tensor s := {text}", INPUTS), expected)


def test_the_tag_is_offered_only_where_it_means_the_line_above():
    *_, inside, tagged = offers(refusal("s := x[i]*y[i]/(x[i]*x[i]) + c"))
    assert_close(tc.contract(inside, INPUTS), tc.contract(tagged, INPUTS))
    assert "@tensor" not in refusal("s := x[i]*y[i]/(x[i]*x[i])*log(z[k]*z[k])")
