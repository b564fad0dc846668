"""Computed positions, conversions and mirrored boundaries."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.rows.test_along import WHOLE_ROUTES
from tests.support import assert_close, assert_mentions, sample


@pytest.mark.parametrize("length", [3, 50_000])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 2.0**63, -1e19])
def test_a_float_that_is_no_integer_is_refused(contract, length, bad):
    u = np.r_[np.zeros(length), bad]
    for text in ("k[n] := int(u[n])", "y[n] := u[int(u[n])]", "y[n] := u[clamp(floor(u[n]))]"):
        with pytest.raises(tc.InputError, match="int got NaN, an infinity or a value beyond 64 bits from u"):
            contract(text, u=u)


def test_conversions(contract):
    u = np.array([-2.9, -0.5, 2.9, -(2.0**63)])
    assert contract("k[n] := int(u[n])", u=u).tolist() == [-2, 0, 2, -(2**63)]
    np.testing.assert_array_equal(contract("y[n] := float32(u[n])", u=u), u.astype("f"), strict=True)
    assert_close(tc.contract_grad("y[n] := int(u[n])*u[n]", u=u[:3])["u"], np.array([-2.0, 0, 2]))


@pytest.mark.parametrize("length", [5, 50_000])
@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("y[n] := f[int(u[n]) + 1]", 4),
        ("y[n] := f[int(u[n]) - 1]", -1),
        ("y[n] := f[(n*n) % 5]*u[n]", 4),
        ("y[int(u[n]) + 1 in range(4)] := u[n]*f[0]", 4),
        ("y[n] := f[int(u[n])*2^61]", "overflow"),
    ],
)
def test_a_position_outside_its_axis_is_named(contract, length, text, position):
    u = np.r_[np.zeros(length), 3.5]
    with pytest.raises((tc.InputError, tc.ShapeError)) as caught:
        contract(text, f=sample(4), u=u)
    assert_mentions(caught.value, position)


def test_interpolation_and_its_gradients():
    f, u = sample(50), 24 * (1 + sample(20_000))
    text = "k[n] := int(u[n]); y[n] := f[k[n]] + (u[n] - k[n])*(f[int(u[n]) + 1] - f[k[n]])"
    value, gradients = tc.value_and_grad(text, f=f, u=u)
    assert_close(value, np.interp(u, np.arange(50), f))
    assert_close(gradients["u"], np.diff(f)[u.astype(int)])
    assert_close(gradients["f"], np.array([np.interp(u, np.arange(50), each).sum() for each in np.eye(50)]))


@pytest.mark.parametrize("route", WHOLE_ROUTES)
@pytest.mark.parametrize("length", [1, 2, 9])
def test_a_mirrored_boundary_at_any_distance(route, length):
    x = sample(length)
    assert_close(
        route(f"y[i] := x[reflect(i-11)] (i in range({length + 22}))", x=x)[0], np.pad(x, 11, "reflect")
    )


def test_a_mirrored_stencil_in_a_kernel():
    x, w = sample(70, 301), sample(3, 5)
    text = "y[i,j] := x[reflect(i+k-1),reflect(j+l-2)]*w[k,l] (i in range(70), j in range(301))"
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((1, 1), (2, 2)), "reflect"), w.shape)
    value, gradients = tc.value_and_grad(text, x=x, w=w, cotangent=x)
    assert_close(value, np.tensordot(windows, w))
    assert_close(gradients["w"], np.tensordot(x, windows))
    assert_close(np.vdot(gradients["x"], x), np.vdot(value, x))
