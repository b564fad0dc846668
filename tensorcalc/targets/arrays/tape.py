"""A straight line of prebuilt calls: all that can be decided before a run is decided while recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from tensorcalc.planning.target import Array, Runner

Slot: TypeAlias = int


class Tape:
    def __init__(self, inputs: int) -> None:
        """The first `inputs` slots hold the arguments."""
        self._inputs = inputs
        self._calls: list[tuple[Callable[..., Any], tuple[Slot, ...], Slot]] = []

    def call(self, function: Callable[..., Any], *arguments: Slot) -> Slot:
        result = self._inputs + len(self._calls)
        self._calls.append((function, arguments, result))
        return result

    def finish(self, outputs: Sequence[Slot]) -> Runner:
        """The function that replays the calls, and drops each value after its last use."""
        needed = set(outputs)
        code = []
        for function, arguments, result in reversed(self._calls):
            dead = tuple({slot for slot in (*arguments, result) if slot not in needed})
            needed.update(arguments)
            code.append((function, fetcher(arguments), result, dead))
        code.reverse()
        empty, results = [None] * len(code), fetcher(outputs)

        def run(inputs: Sequence[Array]) -> list[Array]:
            slots = [*inputs, *empty]
            for function, fetch, result, dead in code:
                slots[result] = function(*fetch(slots))
                for slot in dead:
                    slots[slot] = None
            return list(results(slots))

        return run


def fetcher(slots: Sequence[Slot]) -> Callable[[Sequence[Array]], Sequence[Array]]:
    """A function that picks `slots` out of a sequence."""
    # With one index, `itemgetter` would return the item itself.
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
