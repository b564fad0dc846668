"""The cotangents and tangents that a caller passes, checked, and in the form that a job takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorcalc.binding.promotion import gradient_type
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.frameworks.framework import Framework
from tensorcalc.frameworks.sparse import SparseArray, entries_of, is_sparse
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.sizes import present
from tensorcalc.planning.target import Array


def directions(given: object) -> dict[str, object]:
    """Each array in the option `cotangent` or `tangents`, under a name for messages."""
    if isinstance(given, Mapping):
        return {f"the tangent of {name}": tangent for name, tangent in given.items()}
    if isinstance(given, tuple | list):
        return {f"cotangent {place}": part for place, part in enumerate(given)}
    return {"the cotangent": given}


def cotangents_given(
    cotangent: object,
    results: Sequence[Tensor],
    names: Sequence[str],
    patterns: Mapping[int, SparseArray],
    framework: Framework,
) -> list[Array]:
    """One cotangent for each result; None stands for zero. `patterns` are those of the sparse results."""
    parts = [cotangent]
    if len(results) > 1:
        if not (isinstance(cotangent, tuple | list) and len(cotangent) == len(results)):
            cause = f"the program returns {', '.join(names)}, so it needs a tuple of {len(names)} cotangents"
            raise InputError(cause, advice="Pass None in it for a result that does not count.")
        parts = list(cotangent)
    elif cotangent is None:
        raise InputError(f"the cotangent of {names[0]} is None")
    for place, (part, name) in enumerate(zip(parts, names, strict=True)):
        if part is not None:
            what = f"the cotangent of {name}"
            # A sparse result is zero elsewhere whatever the inputs are, so only its entries matter.
            part = _values_at(what, patterns[place], part, framework) if place in patterns else part
            parts[place] = _direction(what, part, results[place], framework)
    return parts


def zero_cotangent(result: Tensor, framework: Framework) -> Array:
    return _direction("zero", np.zeros(tuple(map(present, result.lengths))), result, framework)


def tangent_given(tangent: Any, model: Tensor, pattern: SparseArray | None, framework: Framework) -> Array:
    """The tangent of the input `model`, which has `pattern` if it is sparse."""
    what = f"the tangent of {model.name}"
    if pattern:
        given, tangent = tangent, _values_at(what, pattern, tangent, framework)
        every = (
            entries_of(what, given).distinct().values if is_sparse(given) else framework.adopt(what, given)
        )
        if (every != 0).sum() != (tangent != 0).sum():
            cause = f"{what} is not zero where the sparse input has no entry"
            raise InputError(cause, advice="Store zeros there.")
    return _direction(what, tangent, model, framework, is_tangent=True)


def _direction(
    what: str, value: object, model: Tensor, framework: Framework, is_tangent: bool = False
) -> Array:
    """A tangent or a cotangent of `model`, checked, and in the type of its gradient."""
    array = framework.adopt(what, value)
    if framework.shape(array) != tuple(map(present, model.lengths)):
        raise ShapeError(f"{what} must have the shape {model.lengths}, but has {tuple(array.shape)}")
    own, dtype = framework.dtype_of(what, array), gradient_type(model.dtype)
    if own.kind == "c" and dtype.kind != "c":
        if is_tangent:
            raise InputError(f"{what} is complex, but {model.name} is real")
        array = framework.real(array)
    return array if own == dtype else framework.cast(array, dtype)


def _values_at(what: str, pattern: SparseArray, array: Any, framework: Framework) -> Array:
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
