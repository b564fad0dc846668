"""Orders that sum one label at a time. They suit graphical models, where a label is on many factors."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from random import Random

from tensorcalc.planning.search.networks import Growth, Network, Tree

#: This many set elements are visited in the time of one annealing step.
_VISITS_PER_STEP = 16


def eliminate(network: Network, by_fill: bool, random: Random, steps: float) -> tuple[Tree | None, float]:
    """An order, or None if it takes more than `steps`; and the steps taken.

    The next label is the one that leaves the smallest product or, `by_fill`, that brings together the fewest
    labels that were apart. Ties are broken at random.
    """
    labels, visits = _label_order(network, by_fill, random, steps * _VISITS_PER_STEP)
    return None if labels is None else _tree_of(network, labels), visits / _VISITS_PER_STEP


def _label_order(
    network: Network, by_fill: bool, random: Random, limit: float
) -> tuple[list[int] | None, int]:
    neighbours: dict[int, set[int]] = {}
    for labels in network.inputs:
        for label in labels:
            neighbours.setdefault(label, set()).update(labels)
    # Integers, so that equal products tie whatever the order of adding.
    weights = [round(1024 * math.log2(size)) for size in network.sizes]
    queue: list[tuple[int, float, int]] = []
    current: dict[int, tuple[int, float, int]] = {}
    order: list[int] = []
    visits = 0
    changed: Iterable[int] = neighbours
    while True:
        for label in sorted(changed):
            if label in network.output:
                continue
            near = neighbours[label]
            visits += 32 + len(near) * (4 + len(near) // 2 if by_fill else 2)
            if visits > limit:
                return None, visits
            if by_fill:
                score = sum([len(near - neighbours[other]) for other in near])
            else:
                score = sum(map(weights.__getitem__, near)) - weights[label]
            current[label] = (score, random.random(), label)
            heapq.heappush(queue, current[label])
        while queue and current.get(queue[0][2]) is not queue[0]:
            heapq.heappop(queue)
        if not queue:
            return order, visits
        order.append(summed := heapq.heappop(queue)[2])
        changed = neighbours.pop(summed) - {summed}
        for label in changed:
            neighbours[label] |= changed
            neighbours[label].remove(summed)
        visits += len(changed) ** 2 // 4


def _tree_of(network: Network, order: Iterable[int]) -> Tree:
    growth, holders = Growth(network), network.holders()
    pending = set(range(len(network.inputs)))

    def multiply(values: Iterable[int]) -> None:
        """The two smallest first, so that few products are as large as the last."""
        queue = sorted([(network.volume(growth.values[value]), value) for value in values])
        while len(queue) > 1:
            pair = heapq.heappop(queue)[1], heapq.heappop(queue)[1]
            product = growth.join(*pair)
            for value in pair:
                pending.remove(value)
                for label in growth.values[value]:
                    holders[label].remove(value)
            pending.add(product)
            for label in growth.values[product]:
                holders[label].add(product)
            heapq.heappush(queue, (network.volume(growth.values[product]), product))

    for label in order:
        multiply(holders[label])
    multiply(pending)
    return growth.tree
