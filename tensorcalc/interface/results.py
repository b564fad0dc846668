"""Turns a job's outputs into what the caller gets, and writes updates into the caller's arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.frameworks.framework import Framework
from tensorcalc.frameworks.sparse import SparseArray
from tensorcalc.planning.target import Array


def handed_back(outputs: Sequence[Array], patterns: Mapping[int, SparseArray]) -> list[Any]:
    """Those at the places of `patterns` are values at its entries. One with no axes is a NumPy scalar."""
    results = [each[()] if type(each) is np.ndarray and not each.ndim else each for each in outputs]
    for place in patterns:
        results[place] = patterns[place].with_values(results[place])
    return results


def packed(results: Sequence[Array]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def write_back(
    framework: Framework, updates: Mapping[str, tuple[int, int]], outputs: list[Array], passed: Sequence[Any]
) -> None:
    """Copy outputs into the inputs that they update, which then take their places in `outputs`.

    `updates` gives, for each name, its place in `passed` and in `outputs`. Everything has been computed by
    now, so an error leaves the caller's arrays as they were.
    """
    targets = {name: passed[place] for name, (place, _) in updates.items()}
    targets = {name: target for name, target in targets.items() if framework.is_writable(name, target)}
    for (one, first), (two, second) in combinations(targets.items(), 2):
        if framework.may_overlap(first, second):
            raise InputError(f"{one} and {two} are both updated, but share memory")
    for name, target in targets.items():
        place = updates[name][1]
        outputs[place] = framework.write(target, outputs[place])
