"""Improves an order by simulated annealing, whose one move turns `(a*b)*c` into `(a*c)*b`.

A set of labels is an integer in which each label has bits in proportion to the logarithm of its size, so
counting bits gives a volume, nearly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random

from tensorcalc.planning.search.networks import Growth, Network, Tree

#: The error allowed in the base-2 logarithm of a size.
_ERROR = 0.03
_MOST_BITS_PER_LABEL = 48
#: With this many bits, a move takes twice as long as with few.
_SLOW_BITS = 1100
#: Volumes are floats, and beyond 2 to this power they all count the same.
_LARGEST_EXPONENT = 900


@dataclass(frozen=True, slots=True)
class Encoding:
    bits: dict[int, int]  # by label
    volumes: Sequence[float]  # by the number of bits

    @property
    def steps_per_move(self) -> float:
        return 1 + len(self.volumes) / _SLOW_BITS

    def mask(self, labels: Iterable[int]) -> int:
        return sum(map(self.bits.__getitem__, labels))


def encode(network: Network) -> Encoding:
    exponents = {label: math.log2(network.sizes[label]) for label in network.holders()}
    unit = _unit(set(exponents.values()) - {0.0})
    bits, width = {}, 0
    for label, exponent in exponents.items():
        count = round(exponent / unit)
        bits[label] = ((1 << count) - 1) << width
        width += count
    return Encoding(bits, [2.0 ** min(unit * count, _LARGEST_EXPONENT) for count in range(width + 1)])


def _unit(exponents: set[float]) -> float:
    """The largest step of which all the exponents are nearly multiples."""
    largest = max(exponents, default=1.0)
    for parts in range(1, _MOST_BITS_PER_LABEL):
        if all([abs(math.remainder(each, largest / parts)) <= _ERROR for each in exponents]):
            return largest / parts
    return largest / _MOST_BITS_PER_LABEL


def anneal(
    network: Network,
    encoding: Encoding,
    tree: Tree,
    temperatures: Iterable[float],
    write_cost: float,
    random: Random,
    swept: Callable[[], object],
) -> Tree:
    """The best order met in one sweep at each temperature. Writing an entry costs `write_cost` multiply-adds.

    A move changes two products. It is judged by the ratio of their new cost to their old, not by the total,
    so that the cheap parts of the tree stay in good order too.
    """
    count, volumes, uniform = len(network.inputs), encoding.volumes, random.random
    labels = [encoding.mask(each) for each in Growth(network, tree).values]
    lefts = [0] * count + [left for left, _ in tree]
    rights = [0] * count + [right for _, right in tree]
    writes = [write_cost * volume for volume in volumes]
    costs = [0.0] * count + [volumes[(labels[left] | labels[right]).bit_count()] for left, right in tree]
    stores = [writes[each.bit_count()] for each in labels]
    root = len(labels) - 1
    best = (sum(costs) + sum(stores), lefts[:], rights[:])
    for temperature in temperatures:
        parents = [root]
        for parent in parents:
            inner, outer = lefts[parent], rights[parent]
            choice = uniform()
            if inner < count or (outer >= count and 0.25 <= choice < 0.75):
                inner, outer = outer, inner
                if inner < count:
                    continue
            if choice < 0.5:
                staying, leaving = lefts[inner], rights[inner]
            else:
                staying, leaving = rights[inner], lefts[inner]
            joined, moved = labels[staying] | labels[outer], labels[leaving]
            kept = joined & (moved | labels[parent])
            first, second = volumes[joined.bit_count()], volumes[(kept | moved).bit_count()]
            store = writes[kept.bit_count()]
            new, old = first + second + store, costs[inner] + costs[parent] + stores[inner]
            if new <= old or new * uniform() ** temperature < old:
                lefts[inner], rights[inner], labels[inner] = staying, outer, kept
                lefts[parent], rights[parent] = inner, leaving
                costs[inner], costs[parent], stores[inner] = first, second, store
                outer = leaving
            parents.append(inner)
            if outer >= count:
                parents.append(outer)
        total = sum(costs) + sum(stores)
        if total < best[0]:
            best = (total, lefts[:], rights[:])
        swept()
    return _numbered(best[1], best[2], count)


def _numbered(lefts: Sequence[int], rights: Sequence[int], count: int) -> Tree:
    """The tree depth first, so that few products wait for their turn."""
    order, pending = [], [len(lefts) - 1]
    while pending:
        node = pending.pop()
        if node >= count:
            order.append(node)
            pending += (lefts[node], rights[node])
    order.reverse()
    numbers = {node: number for number, node in enumerate([*range(count), *order])}
    return [(numbers[lefts[node]], numbers[rights[node]]) for node in order]
