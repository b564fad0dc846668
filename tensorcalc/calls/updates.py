"""Writes the results of update statements into the caller's arrays."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from tensorcalc.calls.call import Call
from tensorcalc.errors import InputError
from tensorcalc.runtime.library import NUMPY
from tensorcalc.runtime.tape import Array


def run_with_updates(call: Call) -> list[Array]:
    """The results. The caller's arrays change only after everything has been computed."""
    updates = call.ordered.bound.updates
    targets = {name: call.given[name] for name in updates if _is_writable(name, call)}
    for one, two in combinations(targets, 2):
        if call.library is NUMPY and np.shares_memory(targets[one], targets[two]):
            raise InputError(f"{one} and {two} are both updated, but share memory")
    values = call.run(call.job("value"))
    tensors = [*call.results, *[tensor for tensor in updates.values() if tensor not in call.results]]
    for name, target in targets.items():
        place = tensors.index(updates[name])
        target[...] = values[place]
        values[place] = target
    return values[: len(call.results)]


def _is_writable(name: str, call: Call) -> bool:
    """Whether the input is an array to write into. For a list or a scalar, the new value is only returned."""
    value = call.given[name]
    if isinstance(value, np.ndarray):
        if not value.flags.writeable:
            raise InputError(
                f"{name} is updated, but it is read-only", advice="Pass a copy, or make a new array with :=."
            )
        if (
            any(stride == 0 and length > 1 for stride, length in zip(value.strides, value.shape, strict=True))
            and value.size
        ):
            raise InputError(
                f"{name} is updated, but it is broadcast: its entries share memory", advice="Pass a copy."
            )
        return call.library is NUMPY
    return (
        call.library is not NUMPY
        and hasattr(value, "__array_namespace__")
        and not isinstance(value, np.generic)
    )
