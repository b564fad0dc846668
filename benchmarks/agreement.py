"""Check that the contestants of a race computed the same thing."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class DisagreementError(Exception):
    """Two contestants gave different results, so their times mean nothing."""


def check_agreement(results: Mapping[str, Any], tolerance: float | None) -> None:
    """Compare every contestant's result with the first one's."""
    names = list(results)
    for name in names[1:]:
        pair = f"{name} and {names[0]}"
        expected, found = _arrays(results[names[0]]), _arrays(results[name])
        if _types(found) != _types(expected):
            raise DisagreementError(f"{pair} return {_types(found)} and {_types(expected)}")
        for array, reference in zip(found, expected, strict=True):
            error = np.abs(array - reference).max(initial=0)
            allowed = _tolerance(reference.dtype) if tolerance is None else tolerance
            # Written this way round, a NaN fails.
            if not error <= allowed * np.abs(reference).max(initial=0):
                raise DisagreementError(f"{pair} differ by up to {error:.3g}")


def _tolerance(dtype: np.dtype) -> float:
    """Half of the digits, which leaves room for sums taken in different orders."""
    return float(np.finfo(dtype).eps) ** 0.5 if np.issubdtype(dtype, np.inexact) else 0.0


def _types(arrays: list[np.ndarray]) -> list[str]:
    return [f"{array.dtype}{list(array.shape)}" for array in arrays]


def _arrays(result: Any) -> list[np.ndarray]:
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return [array for part in result for array in _arrays(part)]
    # PyTorch refuses to convert a tensor that is part of a graph.
    return [np.asarray(result.numpy(force=True) if hasattr(result, "detach") else result)]
