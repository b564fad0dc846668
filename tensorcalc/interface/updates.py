"""Writes the results of update statements into the caller's arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from tensorcalc.errors import InputError
from tensorcalc.frameworks.framework import Framework
from tensorcalc.planning.target import Array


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
