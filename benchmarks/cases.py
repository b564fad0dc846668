"""What a suite is made of: races against other libraries, and probes of tensorcalc alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

OURS = "tensorcalc"

Call = Callable[[], Any]
#: A yardstick does other work of the same size, so its result is not checked and it is never the best peer.
Role = Literal["ours", "peer", "yardstick"]


@dataclass(frozen=True)
class Contestant:
    name: str
    #: From the race's inputs to the call that is timed; conversions and compiling belong here. The call
    #: returns finished arrays, perhaps nested in tuples and dicts, in the same order as its rivals do.
    prepare: Callable[..., Call]
    #: The modules without which it is skipped.
    needs: Sequence[str] = ()
    role: Role = "peer"
    #: The call returns `(seconds, result)` and is made once a round, with no warm-up. This is for work
    #: that must be cold, which such a call does in a fresh process.
    times_itself: bool = False
    #: False for a peer whose shortcut can lose accuracy. A race with one also reports the best exact peer.
    exact: bool = True


@dataclass(frozen=True)
class Group:
    """Races that are judged together, by geometric means."""

    name: str
    #: The least mean of the best peer's time over ours.
    target: float | None = None
    #: The greatest mean of our time over the yardstick's.
    yardstick_limit: float | None = None


@dataclass(frozen=True)
class Race:
    name: str
    #: Makes the keyword arguments that every contestant's `prepare` gets.
    inputs: Callable[[], Mapping[str, Any]]
    contestants: Sequence[Contestant]
    #: By column heading, the least acceptable ratio of the best peer's time to ours.
    targets: Mapping[str, float] = field(default_factory=dict)
    group: Group | None = None
    #: How far results may differ, relative to their largest entry. By default it follows their dtype.
    tolerance: float | None = None


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    limit: float | None = None


@dataclass(frozen=True)
class Probe:
    name: str
    measure: Callable[[], Sequence[Figure]]


Case = Race | Probe
