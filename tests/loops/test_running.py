"""Long loops can be watched and stopped, and other array libraries run them in their own way."""

import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tensorcalc as tc
from tests.loops.test_meaning import LINEAR, linear
from tests.support import assert_close, sample
from tests.targets.test_threads import output_after_ctrl_c, posix_only


@posix_only
@pytest.mark.parametrize("length", [1, 10**5])
def test_ctrl_c_stops_a_loop_that_would_take_years(length):
    script = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        text, x = "for t in range(n): x[i] := cos(x[i])", np.zeros({length})
        tc.contract(text, x=x, n=200)
        threading.Timer(1, lambda: print("running", flush=True)).start()
        try:
            tc.contract(text, x=x, n=10**16 // {length})
        except KeyboardInterrupt:
            print("stopped", tc.contract(text, x=x, n=200)[0].round(6))
    """
    assert output_after_ctrl_c(script) == "stopped 0.739085\n"


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("function", [tc.contract, tc.contract_grad])
def test_progress_shows_only_when_asked(capsys, function):
    for progress in (False, True):
        function("for t in range(500): x[i] := cos(x[i])", x=sample(3), progress=progress)
        assert ("steps: 100%" in capsys.readouterr().err) == progress


def test_under_jit_it_is_a_scan():
    def traced(steps):
        a = jnp.ones((steps, 2))
        return jax.jit(lambda a, b: tc.contract(LINEAR, a=a, b=b)).lower(a, a).as_text()

    assert "stablehlo.while" in traced(50)
    assert len(traced(50).splitlines()) == len(traced(90).splitlines())


def test_jax_maps_and_differentiates_a_loop():
    a, b = sample(4, 30, 2).astype("float32"), sample(30, 2).astype("float32")
    mapped = jax.jit(jax.vmap(lambda a: tc.contract(LINEAR, a=a, b=jnp.asarray(b))))(a)
    assert_close(mapped, np.stack([linear(each, b) for each in a]), 1e-5)
    power = "x := 1\nfor t in range(10^9):\n    x := x*a\n    if x > 20: break"
    slopes = jax.jit(jax.vmap(jax.grad(lambda a: tc.contract(power, a=a))))
    assert_close(slopes(jnp.array([2.0, 3.0])), [5 * 2**4, 3 * 3**2], 1e-5)


def test_on_dask_steps_are_layers_and_a_break_is_refused():
    a, b = sample(6, 8), sample(6, 8, seed=1)
    result = tc.contract(LINEAR, a=da.from_array(a, (6, 4)), b=da.from_array(b, (6, 4)))
    assert_close(result.compute(scheduler="synchronous"), linear(a, b))
    with pytest.raises(tc.TensorCalcError, match="break"):
        tc.contract(
            "for t in range(9):\n  a[i] := a[i]/2\n  if max[i](a[i]) < 1: break",
            a=da.from_array(np.arange(4.0), 2),
        )


def test_a_compiled_body_reuses_memory_only_of_what_is_dead():
    text = """
        for t in range(40):
            a[i] := x[mod(i+1)] - y[i]; b[i] := a[mod(i-1)]*x[i]; c[i] := sin(b[mod(i+2)]) + a[i]
            for k in range(3):
                d[i] := c[mod(i+1)]/2 + b[i]; e[i] := cos(d[mod(i+1)])*y[i]; c[i] := e[mod(i+1)] - d[i]/9
            x[i] := y[i]/2; y[i] := tanh(c[mod(i-1)] + a[i])/4
        return x, y
    """
    x, y = given = sample(700), sample(700, seed=1)
    for _ in range(40):
        a = np.roll(x, -1) - y
        b = np.roll(a, 1) * x
        c = np.sin(np.roll(b, -2)) + a
        for _ in range(3):
            d = np.roll(c, -1) / 2 + b
            c = np.roll(np.cos(np.roll(d, -1)) * y, -1) - d / 9
        x, y = y / 2, np.tanh(np.roll(c, 1) + a) / 4
    assert "steps, compiled" in str(tc.explain(text, x=given[0], y=given[1]))
    assert_close(np.stack(tc.contract(text, x=given[0], y=given[1])), np.stack([x, y]), 1e-10)


@pytest.mark.parametrize(("side", "is_compiled"), [(40, True), (400, False)])
def test_small_statements_are_not_compiled_beside_far_larger_ones(side, is_compiled):
    text = "for t in range(40):\n    s[n] := cos(s[n])^2 + 1; A[i,k] := A[i,j]*B[j,k]\nreturn A, s"
    given = {"A": sample(side, side), "B": np.eye(side)[::-1].copy(), "s": sample(100)}
    s = given["s"]
    for _ in range(40):
        s = np.cos(s) ** 2 + 1
    assert ("loop, compiled" in str(tc.explain(text, given))) == is_compiled
    for found, expected in zip(tc.contract(text, given), (given["A"], s), strict=True):
        assert_close(found, expected, 1e-9)
