"""Whether two results agree, through tuples and dicts."""

import numpy as np

#: By the bits of a real number, and relative to an array's largest entry or to 1, whichever is more.
_TOLERANCES = {64: 1e-10, 32: 1e-5, 16: 2e-3}


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def tolerance_of(result):
    """That of its narrowest dtype. A float64 gradient is no more accurate than a float32 result."""
    dtypes = [np.asarray(each).dtype for each in as_tuple(result)]
    return max([_TOLERANCES[np.finfo(dtype).bits] for dtype in dtypes if dtype.kind in "fc"], default=0.0)


def assert_same(actual, expected, *, types=True, tolerance=0.0):
    """With `types`, the dtypes are equal too, and a NumPy scalar does not pass for an array."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = tuple(actual.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, types=types, tolerance=tolerance)
        return
    if types:
        assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if {actual.dtype.kind, expected.dtype.kind} <= set("biu"):
        np.testing.assert_array_equal(actual, expected)
    else:
        scale = float(np.max(np.abs(expected[np.isfinite(expected)]), initial=1))
        allowed = max(tolerance, tolerance_of((actual, expected))) * scale
        np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed)
