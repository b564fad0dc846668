"""The cheapest order of a few factors, in microseconds, since it is asked for at each new set of sizes.

opt_einsum finds the same cost, but works out the network's structure again each time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

from tensorcalc.planning.search.networks import Labels, as_path


def exhaustive_search(
    inputs: Sequence[Labels], output: Labels
) -> Callable[[Sequence[int]], tuple[tuple[int, ...], ...]]:
    """The function from the sizes of the labels to the path. A set of factors is the bits of an integer."""
    count, everything = len(inputs), 2 ** len(inputs) - 1
    held = [frozenset[int]()]
    for labels in inputs:
        held += [each | labels for each in held]
    kept = [own & (output | held[everything ^ factors]) for factors, own in enumerate(held)]
    numbers: dict[Labels, int] = {}
    splits = []
    for members in [each for size in range(2, count + 1) for each in combinations(range(count), size)]:
        factors, halves = sum([1 << member for member in members]), [1 << members[0]]
        for member in members[1:]:
            halves += [half | 1 << member for half in halves]
        ways = [
            (half, factors ^ half, numbers.setdefault(kept[half] | kept[factors ^ half], len(numbers)))
            for half in halves[:-1]
        ]
        splits.append((factors, numbers.setdefault(kept[factors], len(numbers)), ways))
    sets = [tuple(labels) for labels in numbers]

    def search(sizes: Sequence[int]) -> tuple[tuple[int, ...], ...]:
        length, product = sizes.__getitem__, math.prod
        volumes = [product(map(length, labels)) for labels in sets]
        # Multiply-adds come first, in the high bits. Among equals, the order that writes least wins.
        shift = max(volumes).bit_length() + 3
        costs, firsts = [0] * (everything + 1), [0] * (everything + 1)
        for factors, result, ways in splits:
            least = -1
            for one, two, points in ways:
                cost = costs[one] + costs[two] + (volumes[points] << shift)
                if cost < least or least < 0:
                    least, firsts[factors] = cost, one
            costs[factors] = least + volumes[result]
        order = [everything]
        for factors in order:
            if first := firsts[factors]:
                order += (factors ^ first, first)
        return _path_of(tuple(order), count)

    return search


@lru_cache(maxsize=1024)
def _path_of(order: tuple[int, ...], count: int) -> tuple[tuple[int, ...], ...]:
    """`order` is the whole product, and then the two halves of each product, level by level."""
    numbers, tree = {1 << number: number for number in range(count)}, []
    for place in range(len(order) - 2, 0, -2):
        tree.append((numbers[order[place + 1]], numbers[order[place]]))
        numbers[order[place] | order[place + 1]] = len(numbers)
    return as_path(tree, count)
