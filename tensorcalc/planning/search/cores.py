"""Shrinks a network to the part whose order matters, by multiplying small factors into their neighbours."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from tensorcalc.planning.search.networks import Growth, Network, Tree

#: How many neighbours are tried for each factor, which keeps this linear round a label on very many.
_MOST_TRIES = 64


@dataclass(frozen=True, slots=True)
class Core:
    network: Network
    absorbed: Tree  # pairs of a guest and its host, in the whole network
    values: Sequence[int]  # of the whole network, for each factor here

    def extended(self, tree: Tree) -> Tree:
        """The whole network's order, from one of the core."""
        first = len(self.values) + 2 * len(self.absorbed)
        numbers = [*self.values, *range(first, first + len(tree))]
        return [*self.absorbed, *[(numbers[left], numbers[right]) for left, right in tree]]

    def restricted(self, tree: Tree) -> Tree:
        """The core's order, from one of the whole network. Each host stands for all that it absorbed."""
        hosts = list(range(len(tree) + 1))
        for _, host in self.absorbed:
            hosts.append(hosts[host])
        numbers: list[int | None] = [None] * (len(tree) + 1)
        for number, value in enumerate(self.values):
            numbers[hosts[value]] = number
        pairs: list[tuple[int, int]] = []
        for left, right in tree:
            one, two = numbers[left], numbers[right]
            if one is None or two is None:
                numbers.append(two if one is None else one)
            else:
                numbers.append(len(self.values) + len(pairs))
                pairs.append((one, two))
        return pairs


def core_of(network: Network, negligible: int) -> Core:
    """A factor is absorbed if that costs at most `negligible`, and only drops or replaces a label."""
    growth, holders = Growth(network), network.holders()
    remaining = set(range(len(network.inputs)))

    def absorbs(host: int, guest: int) -> bool:
        labels, others = growth.values[host], growth.values[guest]
        return (
            host != guest
            and len(others - labels) <= 1
            and network.volume(labels | others) <= negligible
            and network.volume(growth.kept(host, guest)) <= network.volume(labels)
        )

    queue = deque(sorted(remaining, key=lambda value: (len(network.inputs[value]), value)))
    while queue and len(remaining) > 3:
        guest = queue.popleft()
        if guest not in remaining:
            continue
        # A host lacks at most one of the guest's labels, so it has one of any two.
        rarest = sorted(growth.values[guest], key=lambda label: (len(holders[label]), label))[:2]
        near = (value for label in rarest for value in islice(holders[label], _MOST_TRIES))
        host = next((value for value in near if absorbs(value, guest)), None)
        if host is None:
            continue
        product = growth.join(guest, host)
        for value in (guest, host):
            remaining.remove(value)
            for label in growth.values[value]:
                holders[label].remove(value)
        for label in growth.values[product]:
            holders[label].add(product)
        remaining.add(product)
        queue.append(product)
    values = sorted(remaining)
    return Core(
        Network([growth.values[n] for n in values], network.output, network.sizes), growth.tree, values
    )
