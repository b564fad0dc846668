"""Sparse results and gradients, and the tangents and cotangents that go with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorcalc.errors import InputError, ShapeError
from tensorcalc.frameworks.framework import Framework
from tensorcalc.frameworks.sparse import SparseArray, entries_of, is_sparse
from tensorcalc.planning.target import Array


def as_sparse(arrays: Sequence[Array], patterns: Mapping[int, SparseArray]) -> list[Any]:
    """The arrays at the places of `patterns` are values at those entries."""
    return [patterns[n].with_values(each) if n in patterns else each for n, each in enumerate(arrays)]


def cotangent_at_entries(
    cotangent: Any, patterns: Mapping[int, SparseArray], count: int, framework: Framework
) -> Any:
    """A sparse result is zero elsewhere whatever the inputs are, so only this of its cotangent matters."""
    parts = [cotangent] if count == 1 else cotangent
    if not (patterns and isinstance(parts, tuple | list)):
        return cotangent
    parts = [
        values_at("the cotangent", patterns[n], each, framework)
        if n in patterns and each is not None
        else each
        for n, each in enumerate(parts)
    ]
    return parts[0] if count == 1 else parts


def tangent_at_entries(what: str, pattern: SparseArray, tangent: Any, framework: Framework) -> Array:
    values = values_at(what, pattern, tangent, framework)
    every = (
        entries_of(what, tangent).distinct().values if is_sparse(tangent) else framework.adopt(what, tangent)
    )
    if (every != 0).sum() != (values != 0).sum():
        raise InputError(
            f"{what} is not zero where the sparse input has no entry", advice="Store zeros there."
        )
    return values


def values_at(what: str, pattern: SparseArray, array: Any, framework: Framework) -> Array:
    own = entries_of(what, array).distinct() if is_sparse(array) else framework.adopt(what, array)
    if tuple(own.shape) != pattern.shape:
        raise ShapeError(f"{what} must have the shape {pattern.shape}, but has {tuple(own.shape)}")
    if not isinstance(own, SparseArray):
        return own[pattern.positions]
    if all(map(np.array_equal, own.positions, pattern.positions)):
        return own.values
    keys, wanted = (np.ravel_multi_index(each.positions, pattern.shape) for each in (own, pattern))
    _, found, places = np.intersect1d(keys, wanted, assume_unique=True, return_indices=True)
    values = framework.adopt(what, own.values)
    result = framework.library.xp.zeros(np.size(wanted), dtype=values.dtype, device=values.device)
    result[places] = values[found]
    return result
