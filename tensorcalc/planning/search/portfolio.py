"""Shares the effort among the searches, none of which wins on every kind of network."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import count
from random import Random

from tensorcalc import progress
from tensorcalc.planning.search.annealing import anneal, encode
from tensorcalc.planning.search.cores import Core, core_of
from tensorcalc.planning.search.elimination import eliminate
from tensorcalc.planning.search.networks import Cost, Network, Tree, cost_of

#: Effort is counted in annealing steps. One takes half a microsecond or so, as do this many multiply-adds.
MULTIPLY_ADDS_PER_STEP = 10_000
MOST_STEPS = 50_000_000
#: A small network has few orders, so its search ends after this many steps for each pair of factors.
_STEPS_PER_PAIR = 3000
#: The steps, for each factor, that it takes to build an order and find its cost.
_STEPS_TO_JUDGE = 40
_STEPS_FOR_A_BAR = 1_000_000

#: Annealing starts with a run this short, and doubles its runs until they take this share of all the steps.
_FEWEST_SWEEPS = 8
_LONGEST_RUN = 1 / 8
#: The first and last inverse temperatures of runs that mend an order, and of runs that melt it first.
_MENDING = (6.0, 25.0)
_MELTING = (1.0, 7.0)
#: Every third run melts, and two in three once runs are longer than this, and so cool slowly enough.
_SWEEPS_TO_MELT = 500
#: The share of the steps that is kept for shrinking the intermediates.
_POLISH = 1 / 10
#: Writing an entry, and reading it again, is taken to cost this many multiply-adds.
_WRITE_COST = 64
#: Annealing, and then the polish, count less: more buys few entries for many multiply-adds.
_WRITE_WEIGHTS = (2, 12)
#: Orders whose costs differ by at most one part in this many are told apart by their intermediates.
_NEARLY_EQUAL = 4
#: Among those, the largest intermediate counts extra, since it sets the memory that is needed.
_LARGEST_COST = 4 * _WRITE_COST


def improved(network: Network, start: Tree, is_thorough: bool) -> Tree:
    """An order with no more multiply-adds than `start`.

    Unless `is_thorough`, the search ends once it has taken as long as the best order so far would.
    """
    factors, cost = len(network.inputs), cost_of(network, start)
    steps = MOST_STEPS if is_thorough else _steps_to_run(cost)
    if steps < 4 * _STEPS_TO_JUDGE * factors:
        return start
    core = core_of(network, cost.multiply_adds // (100 * factors))
    most = min(MOST_STEPS, _STEPS_PER_PAIR * len(core.values) ** 2)
    is_long = min(steps, most) >= _STEPS_FOR_A_BAR
    with progress.bar("ordering", 1) if is_long else nullcontext(lambda share: None) as advance:
        search = _Search(network, is_thorough, most, advance, [(cost, start)])
        search.run(core)
        advance(1 - search.shown)
    return _choice(search.found, cost.multiply_adds)


def _choice(found: list[tuple[Cost, Tree]], ceiling: int) -> Tree:
    least = min([cost.multiply_adds for cost, _ in found])
    near = [each for each in found if each[0].multiply_adds <= min(ceiling, least + least // _NEARLY_EQUAL)]
    return min(near, key=lambda each: _with_writes(each[0]) + _LARGEST_COST * each[0].largest)[1]


def _steps_to_run(cost: Cost) -> int:
    return _with_writes(cost) // MULTIPLY_ADDS_PER_STEP


def _with_writes(cost: Cost) -> int:
    return cost.multiply_adds + _WRITE_COST * cost.written


@dataclass(slots=True)
class _Search:
    network: Network
    is_thorough: bool
    most: int
    advance: Callable[[float], object]
    found: list[tuple[Cost, Tree]]  # the cheapest first
    spent: float = 0
    shown: float = 0
    random: Random = field(default_factory=lambda: Random(0))

    @property
    def limit(self) -> int:
        return self.most if self.is_thorough else min(self.most, _steps_to_run(self.found[0][0]))

    def run(self, core: Core) -> None:
        self._spend(2 * _STEPS_TO_JUDGE * len(self.network.inputs))
        for by_fill in (False, True):
            tree, steps = eliminate(core.network, by_fill, self.random, self.limit / 16)
            self._spend(steps)
            if tree is not None:
                self._judge(core.extended(tree))
        for number in count():
            sweeps = _FEWEST_SWEEPS << number
            # What was negligible beside the first order may not be beside a better one.
            core = core_of(self.network, self.found[0][0].multiply_adds // (100 * len(self.network.inputs)))
            steps = min(self.limit * _LONGEST_RUN, self.limit * (1 - _POLISH) - self.spent)
            coldness = _MELTING if number % 3 == 2 or (sweeps > _SWEEPS_TO_MELT and number % 3) else _MENDING
            if not self._anneal(core, coldness, sweeps, steps, _WRITE_WEIGHTS[0]):
                break
        self._anneal(core, _MENDING, sweeps, self.limit - self.spent, _WRITE_WEIGHTS[1])

    def _anneal(
        self, core: Core, coldness: tuple[float, float], sweeps: int, steps: float, write_cost: float
    ) -> bool:
        """Anneal the cheapest order, unless `steps` are too few for that."""
        encoding = encode(core.network)
        per_sweep = len(core.values) * encoding.steps_per_move
        sweeps = min(sweeps, int(steps / per_sweep))
        if sweeps < _FEWEST_SWEEPS:
            return False
        self._spend(2 * _STEPS_TO_JUDGE * len(self.network.inputs))
        tree = anneal(
            core.network,
            encoding,
            core.restricted(self.found[0][1]),
            _cooling(*coldness, sweeps),
            write_cost,
            self.random,
            lambda: self._spend(per_sweep),
        )
        self._judge(core.extended(tree))
        return True

    def _judge(self, tree: Tree) -> None:
        self.found.append((cost_of(self.network, tree), tree))
        self.found.sort(key=lambda each: each[0])
        self._spend(_STEPS_TO_JUDGE * len(self.network.inputs))

    def _spend(self, steps: float) -> None:
        self.spent += steps
        if self.spent >= (self.shown + 0.01) * (limit := max(self.limit, 1)) and self.shown < 1:
            share = min(self.spent / limit, 1)
            self.advance(share - self.shown)
            self.shown = share


def _cooling(first: float, last: float, sweeps: int) -> Iterator[float]:
    """Temperatures whose inverses rise evenly, and then so fast that no bad move is left."""
    quenching = 2 + sweeps // 16
    for sweep in range(sweeps - quenching):
        yield 1 / (first + (last - first) * sweep / (sweeps - quenching))
    for sweep in range(quenching):
        yield (1 - (sweep + 1) / quenching) / last
