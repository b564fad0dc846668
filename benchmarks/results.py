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
        return self._over_ours(self.best_peer)

    @property
    def exact_ratio(self) -> float | None:
        """The same without the peers whose shortcuts can lose accuracy."""
        return self._over_ours(self._fastest("peer", only_exact=True))

    @property
    def has_shortcut(self) -> bool:
        return any(not each.exact and each.name in self.rounds for each in self.race.contestants)

    @property
    def over_yardstick(self) -> dict[str, float]:
        yardstick = self._fastest("yardstick")
        if yardstick is None:
            return {}
        seconds = self.seconds
        if self.best_peer is not None:
            seconds["best peer"] = seconds[self.best_peer]
        return {name: time / seconds[yardstick] for name, time in seconds.items() if name != yardstick}

    def _over_ours(self, peer: str | None) -> float | None:
        return None if peer is None or OURS not in self.rounds else self.seconds[peer] / self.seconds[OURS]

    def _fastest(self, role: str, only_exact: bool = False) -> str | None:
        allowed = [each for each in self.race.contestants if each.exact or not only_exact]
        names = [each.name for each in allowed if each.role == role]
        return min((name for name in names if name in self.rounds), key=self.seconds.get, default=None)


@dataclass(frozen=True)
class Mean:
    """Geometric means over the races of a group that were run."""

    group: Group
    races: int
    ratio: float | None
    #: The races in which some peer was faster.
    losses: int
    #: None unless a peer took a shortcut in some race.
    exact_ratio: float | None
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
        exact_ratios = [outcome.exact_ratio for outcome in members]
        has_shortcut = any(outcome.has_shortcut for outcome in members)
        relative = [outcome.over_yardstick for outcome in members]
        # A mean over only some of the races could not be compared with the others.
        everywhere = [name for name in relative[0] if all(name in times for times in relative)]
        return Mean(
            group,
            len(members),
            None if None in ratios else geometric_mean(ratios),
            sum(ratio < 1 for ratio in ratios if ratio is not None),
            geometric_mean(exact_ratios) if has_shortcut and None not in exact_ratios else None,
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
                "exact_ratio": outcome.exact_ratio,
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
