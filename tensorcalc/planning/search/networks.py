"""A product as a network of labels, an order as a tree of pairs, and what an order costs."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

#: The pairs that are multiplied, in turn. The factors are numbered first, then each pair's product.
Tree: TypeAlias = Sequence[tuple[int, int]]
Labels: TypeAlias = frozenset[int]


@dataclass(frozen=True, slots=True)
class Network:
    inputs: Sequence[Labels]
    output: Labels
    sizes: Sequence[int]  # by label

    def volume(self, labels: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, labels))

    def holders(self) -> dict[int, set[int]]:
        """The factors that have each label."""
        holders: dict[int, set[int]] = {}
        for number, labels in enumerate(self.inputs):
            for label in labels:
                holders.setdefault(label, set()).add(number)
        return holders


class Cost(NamedTuple):
    multiply_adds: int
    largest: int  # the entries of the largest product
    written: int  # the entries of all products


class Growth:
    """A tree that grows pair by pair, with the labels of every value so far."""

    def __init__(self, network: Network, tree: Tree = ()) -> None:
        self.values = list(network.inputs)
        self.tree: list[tuple[int, int]] = []
        self._uses = Counter([label for labels in (network.output, *network.inputs) for label in labels])
        for pair in tree:
            self.join(*pair)

    def kept(self, left: int, right: int) -> Labels:
        """The labels that the product of two values would have."""
        one, two = self.values[left], self.values[right]
        return (one | two).difference([label for label in one & two if self._uses[label] == 2])

    def join(self, left: int, right: int) -> int:
        self.values.append(self.kept(left, right))
        for label in self.values[left] & self.values[right]:
            self._uses[label] -= 1
        self.tree.append((left, right))
        return len(self.values) - 1


def cost_of(network: Network, tree: Tree) -> Cost:
    values = Growth(network, tree).values
    entries = [network.volume(labels) for labels in values[len(network.inputs) :]]
    multiply_adds = sum([network.volume(values[left] | values[right]) for left, right in tree])
    return Cost(multiply_adds, max(entries, default=0), sum(entries))


def as_tree(path: Sequence[Sequence[int]], count: int) -> Tree:
    """The tree of a path in opt_einsum's form, whose steps are positions in a list that shrinks."""
    pending, tree = list(range(count)), list[tuple[int, int]]()
    for step in path:
        product, *others = [pending.pop(position) for position in sorted(step, reverse=True)]
        for other in others:
            tree.append((other, product))
            product = count + len(tree) - 1
        pending.append(product)
    return tree


def as_path(tree: Tree, count: int) -> tuple[tuple[int, ...], ...]:
    pending, path = list(range(count)), []
    for number, pair in enumerate(tree, count):
        first, second = sorted([bisect_left(pending, value) for value in pair])
        del pending[second], pending[first]
        pending.append(number)
        path.append((first, second))
    return tuple(path)
