"""What a run measured, and the ratios that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import geometric_mean, median
from typing import Any

from benchmarks.cases import OURS, Figure, Group, Race


@dataclass(frozen=True)
class Outcome:
    race: Race
    #: By contestant, the seconds that one call took in each round.
    rounds: Mapping[str, Sequence[float]]

    @property
    def seconds(self) -> dict[str, float]:
        return {name: median(times) for name, times in self.rounds.items()}

    @property
    def best_peer(self) -> str | None:
        return self._fastest("peer")

    @property
    def ratio(self) -> float | None:
        """The best peer's time over ours: above 1, tensorcalc is ahead."""
        if self.best_peer is None or OURS not in self.rounds:
            return None
        return self.seconds[self.best_peer] / self.seconds[OURS]

    @property
    def over_yardstick(self) -> dict[str, float]:
        yardstick = self._fastest("yardstick")
        if yardstick is None:
            return {}
        seconds = self.seconds
        if self.best_peer is not None:
            seconds["best peer"] = seconds[self.best_peer]
        return {name: time / seconds[yardstick] for name, time in seconds.items() if name != yardstick}

    def _fastest(self, role: str) -> str | None:
        names = [each.name for each in self.race.contestants if each.role == role]
        return min((name for name in names if name in self.rounds), key=self.seconds.get, default=None)


@dataclass(frozen=True)
class Mean:
    """Geometric means over the races of a group that were run."""

    group: Group
    races: int
    ratio: float | None
    over_yardstick: dict[str, float]


@dataclass
class SuiteResults:
    outcomes: list[Outcome] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    def means(self) -> list[Mean]:
        groups = dict.fromkeys(outcome.race.group for outcome in self.outcomes if outcome.race.group)
        return [self._mean(group) for group in groups]

    def _mean(self, group: Group) -> Mean:
        members = [outcome for outcome in self.outcomes if outcome.race.group == group]
        ratios = [outcome.ratio for outcome in members]
        relative = [outcome.over_yardstick for outcome in members]
        # A mean over only some of the races could not be compared with the others.
        everywhere = [name for name in relative[0] if all(name in times for times in relative)]
        return Mean(
            group,
            len(members),
            None if None in ratios else geometric_mean(ratios),
            {name: geometric_mean(times[name] for times in relative) for name in everywhere},
        )

    def as_json(self) -> dict[str, Any]:
        races = [
            {
                "name": outcome.race.name,
                "seconds": outcome.seconds,
                "rounds": outcome.rounds,
                "best_peer": outcome.best_peer,
                "ratio": outcome.ratio,
                "targets": dict(outcome.race.targets),
                "over_yardstick": outcome.over_yardstick,
            }
            for outcome in self.outcomes
        ]
        return {
            "races": races,
            "means": [asdict(mean) for mean in self.means()],
            "figures": [asdict(figure) for figure in self.figures],
        }
