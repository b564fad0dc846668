"""What the test files share."""

import functools
import re
import tracemalloc

import array_api_strict
import numpy as np

import tensorcalc as tc
from tensorcalc import pipeline
from tensorcalc.interface import shortcuts
from tests.reference import differences, interpret

STEP = "M[a,A,c,C] := T[x,a,z,b]*T[x,c,w,b]*T[w,C,y,B]*T[z,A,y,B]"
STRICT_DEVICE = array_api_strict.Device("device1")


def sample(*shape, seed=0, complex=False):
    """An array of distinct entries between -1 and 1."""
    real, imaginary = np.random.default_rng([seed, *shape]).uniform(-1, 1, (2, *shape))
    return np.asarray(real + 1j * imaginary if complex else real)


def grid(side, length):
    """A closed square network, and the shapes of its tensors."""
    labels = [
        [("row", i, j + k) for k in (0, 1) if 0 < j + k < side]
        + [("column", i + k, j) for k in (0, 1) if 0 < i + k < side]
        for i in range(side)
        for j in range(side)
    ]
    return tc.network(labels), {f"x{n}": (length,) * len(own) for n, own in enumerate(labels)}


def arrays(**values):
    """Inputs, with each list made an array and each array copied."""
    return {
        name: np.array(value) if isinstance(value, list | np.ndarray) else value
        for name, value in values.items()
    }


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def inexact_names(inputs):
    return [name for name, value in inputs.items() if np.asarray(value).dtype.kind in "fc"]


def assert_close(actual, expected, tolerance=1e-11):
    """Equal shapes, and entries that agree to `tolerance` times the largest expected one, or times 1."""
    if isinstance(expected, dict):
        assert sorted(actual) == sorted(expected)
        for name in expected:
            assert_close(actual[name], expected[name], tolerance)
    elif isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert actual.shape == expected.shape
        if expected.dtype.kind in "biu" and actual.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
        else:
            scale = float(np.max(np.abs(expected[np.isfinite(expected)] * 1.0), initial=1))
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def to_strict(inputs):
    """Copies of the inputs on a device of array-api-strict that NumPy cannot read. Python numbers stay."""
    return {
        name: array_api_strict.asarray(value.copy(), device=STRICT_DEVICE)
        if isinstance(value, np.ndarray)
        else value
        for name, value in inputs.items()
    }


def from_strict(result):
    """A result as NumPy arrays, after asserting that it came from array-api-strict."""
    if isinstance(result, tuple):
        return tuple(map(from_strict, result))
    assert result.__array_namespace__() is array_api_strict
    assert result.device == STRICT_DEVICE
    return np.from_dlpack(result.to_device(array_api_strict.Device("CPU_DEVICE")))


def reference_loss(text, cotangent=None):
    """The loss that `contract_grad` differentiates, computed by the loop interpreter."""
    return differences.loss_of(functools.partial(interpret, text), cotangent)


def prose(error):
    """The message without the quoted program, in which every name would be found."""
    lines = str(error).splitlines()
    caret = _caret_line(lines)
    return "\n".join(lines if caret is None else lines[: caret - 1] + lines[caret + 1 :])


def assert_mentions(error, *words):
    for word in words:
        assert re.search(rf"(?<!\w){re.escape(str(word))}(?!\w)", prose(error)), f"no {word} in: {error}"


def has_caret(error):
    return _caret_line(str(error).splitlines()) is not None


def offered_rewrites(error):
    """The programs that a message offers: its indented lines below the carets."""
    lines = str(error).splitlines()
    return [line.strip() for line in lines[_caret_line(lines) + 1 :] if line.startswith("    ")]


def _caret_line(lines):
    return next((number for number, line in enumerate(lines) if re.fullmatch(r"\s*\^+", line)), None)


def peak_bytes(action):
    """What `action()` returns, and the most memory that it held."""
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def forget_plans():
    """Empty the caches of plans, so that a changed threshold takes effect."""
    for cached in (pipeline.fused_for, pipeline.prepared, pipeline._runner):
        cached.cache_clear()
    shortcuts._shortcuts.clear()
    shortcuts._kinds.clear()
