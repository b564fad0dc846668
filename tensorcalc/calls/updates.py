"""Writes the results of update statements into the caller's arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.interop.arrays import is_foreign
from tensorcalc.runtime.tape import Array


def write_back(updates: Mapping[str, tuple[int, int]], outputs: list[Array], passed: Sequence[Any]) -> None:
    """Copy outputs into the inputs that they update, which then take their places in `outputs`.

    `updates` gives, for each name, its place in `passed` and in `outputs`. Everything has been computed by
    now, so an error leaves the caller's arrays as they were.
    """
    targets = {
        name: passed[place]
        for name, (place, output) in updates.items()
        if _is_writable(name, passed[place], outputs[output])
    }
    for (one, first), (two, second) in combinations(targets.items(), 2):
        if first is second or (isinstance(first, np.ndarray) and np.shares_memory(first, second)):
            raise InputError(f"{one} and {two} are both updated, but share memory")
    for name, target in targets.items():
        place = updates[name][1]
        # Some libraries' arrays are immutable, and then the new value is only returned.
        with suppress(*[TypeError] * is_foreign(target)):
            target[...] = outputs[place]
            outputs[place] = target


def _is_writable(name: str, value: object, output: Array) -> bool:
    """Whether `value` is an array to write into. For a list or a scalar, the new value is only returned."""
    if not isinstance(value, np.ndarray):
        if not is_foreign(value) and hasattr(value, "__array__") and not isinstance(value, np.generic):
            cause = f"{name} is updated, but a {type(value).__name__} cannot be written to"
            raise InputError(cause, advice="Pass a NumPy array, or make a new array with :=.")
        return is_foreign(value)
    if not value.flags.writeable:
        raise InputError(
            f"{name} is updated, but it is read-only", advice="Pass a copy, or make a new array with :=."
        )
    if value.size and any(
        step == 0 and length > 1 for step, length in zip(value.strides, value.shape, strict=True)
    ):
        raise InputError(
            f"{name} is updated, but it is broadcast: its entries share memory", advice="Pass a copy."
        )
    if is_foreign(output):
        raise InputError(f"{name} is a NumPy array, and cannot be updated from another library's arrays")
    return True
