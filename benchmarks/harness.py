"""Run a race: check the contestants against each other, then time them in turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter, sleep
from timeit import Timer
from typing import Any

from benchmarks.agreement import check_agreement
from benchmarks.cases import Call, Contestant, Race
from benchmarks.results import Outcome

_FEWEST_ROUNDS = 3
#: A batch lasts this many seconds, so that reading the clock costs nothing beside it.
_BATCH = 0.005
#: A call shorter than this many seconds would feel the cold caches and sleeping threads after a pause.
_SHORT_CALL = 0.1
#: Seconds for trying each of a contestant's ways to compute a result.
_TRIAL = 0.05


@dataclass(frozen=True)
class Method:
    rounds: int = 5
    #: Seconds of timed calls for each race. Slow races drop to three rounds of one call each to keep near it.
    budget: float = 6.0
    #: Seconds before each turn. Idle OpenMP threads can spin for 0.2 s, and would slow the next library.
    pause: float = 0.25


def run_race(
    race: Race, contestants: Sequence[Contestant], method: Method, show: Callable[[str], None]
) -> Outcome:
    calls = _checked_calls(race, contestants, show)
    share = method.budget / (method.rounds * len(contestants))
    rounds: dict[str, list[float]] = {contestant.name: [] for contestant in contestants}
    spent = 0.0
    for number in range(method.rounds):
        if number >= _FEWEST_ROUNDS and spent > 1.5 * method.budget:
            break
        # Rotating the order spreads any drift of the machine over all contestants.
        first = number % len(contestants)
        for contestant in (*contestants[first:], *contestants[:first]):
            show(f"round {number + 1}, {contestant.name}")
            sleep(method.pause)
            call = calls[contestant.name]
            start = perf_counter()
            rounds[contestant.name].append(call()[0] if contestant.times_itself else _turn(call, share))
            spent += perf_counter() - start
    return Outcome(race, rounds)


def fastest(calls: Sequence[Call]) -> Call:
    def trial(call: Call) -> float:
        # The first call may compile.
        call()
        return _turn(call, _TRIAL)

    return min(calls, key=trial) if len(calls) > 1 else calls[0]


def _checked_calls(
    race: Race, contestants: Sequence[Contestant], show: Callable[[str], None]
) -> dict[str, Call]:
    """Prepare each contestant and call it once, which also does its planning and compiling."""
    inputs = race.inputs()
    calls: dict[str, Call] = {}
    results: dict[str, Any] = {}
    for contestant in contestants:
        show(f"preparing {contestant.name}")
        call = calls[contestant.name] = contestant.prepare(**inputs)
        result = call()[1] if contestant.times_itself else call()
        if contestant.role != "yardstick":
            results[contestant.name] = result
    check_agreement(results, race.tolerance)
    return calls


def _turn(call: Call, duration: float) -> float:
    """The median time of a call, over batches that fill the duration."""
    timer = Timer(call)
    deadline = perf_counter() + duration
    first = timer.timeit(1)
    times = [] if first < _SHORT_CALL else [first]
    size = 1
    while not times or perf_counter() < deadline:
        elapsed = timer.timeit(size)
        if elapsed < _BATCH and not times:
            size *= 2
        else:
            times.append(elapsed / size)
    return median(times)
