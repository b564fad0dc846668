"""The keywords of `numpy.einsum`, checked, and in forms that can be part of a cache key."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.interface.einsum.errors import (
    InputIndexError,
    InputKeyError,
    InputRuntimeError,
    InputTypeError,
)
from tensorcalc.language.expressions import DType
from tensorcalc.planning.paths import Optimize, Path, normalise_optimize

Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

_CASTINGS: Sequence[Casting] = ("no", "equiv", "safe", "same_kind", "unsafe")


def checked_casting(casting: object) -> Casting:
    if isinstance(casting, str):
        for known in _CASTINGS:
            if casting == known:
                return known
    kind = InputError if isinstance(casting, str) else InputTypeError
    raise kind(f"casting must be one of {', '.join(map(repr, _CASTINGS))}, not {casting!r:.40}")


def checked_dtype(dtype: Any) -> DType:
    try:
        checked: DType = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise InputTypeError(f"dtype must be a NumPy dtype, not {dtype!r:.60}") from None
    return checked


def checked_order(order: object, operands: Sequence[Any]) -> str:
    """One of "C", "F" and "K"."""
    letter = "K" if order is None else order.upper() if isinstance(order, str) else ""
    if letter not in ("C", "F", "A", "K"):
        kind = InputError if isinstance(order, str) else InputTypeError
        raise kind(f"order must be one of 'C', 'F', 'A', 'K', not {order!r:.40}")
    if letter != "A":
        return letter
    return (
        "F" if all([isinstance(each, np.ndarray) and each.flags.f_contiguous for each in operands]) else "C"
    )


def checked_optimize(optimize: Any) -> Optimize | bool:
    # Both leave the order to the planner: going from left to right could store a huge outer product.
    if isinstance(optimize, bool):
        return optimize
    if isinstance(optimize, tuple | list) and len(optimize) == 2:
        name, limit = optimize
        # Past its limit NumPy falls back on one loop over many factors, and the planner multiplies in pairs.
        if isinstance(name, str) and name != "einsum_path" and isinstance(limit, Real):
            optimize = name
    try:
        return normalise_optimize(optimize)
    except InputError as error:
        raise (InputKeyError if isinstance(optimize, str) else InputTypeError)(str(error)) from None


def check_path(path: Path, operands: int) -> None:
    """The planner checks a path only where there is a choice of order, and NumPy always."""
    left = operands
    for step in path:
        if not step or len(set(step).intersection(range(left))) < len(step):
            raise InputIndexError(f"the path's step {step} does not fit the {left} operands at that point")
        left -= len(step) - 1
    if left != 1:
        raise InputRuntimeError(f"the path leaves {left} of the {operands} operands unmultiplied")
