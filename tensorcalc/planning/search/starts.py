"""The searches that are opt_einsum's, which is imported on first need."""

from __future__ import annotations

from tensorcalc.forks import LOADING
from tensorcalc.planning.search.networks import Network, Tree

#: The greedy search tries every pair of factors that share a summed label, so labels on more count as kept.
_MOST_HOLDERS = 100


def exact_path(network: Network) -> tuple[tuple[int, ...], ...]:
    with LOADING:
        from opt_einsum import paths

    # opt_einsum's `auto` and `optimal` can miss the cheapest order where an index is on three factors.
    search = paths.DynamicProgramming()
    return tuple(map(tuple, search(list(network.inputs), network.output, dict(enumerate(network.sizes)))))


def greedy_tree(network: Network) -> Tree:
    with LOADING:
        from opt_einsum import paths

    hubs = [label for label, holders in network.holders().items() if len(holders) > _MOST_HOLDERS]
    sizes = dict(enumerate(network.sizes))
    pairs = paths.ssa_greedy_optimize(list(network.inputs), network.output.union(hubs), sizes)
    return [(left, right) for left, right in pairs]
