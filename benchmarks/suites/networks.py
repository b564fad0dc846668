"""Orders of large networks against the best known, and two of the contractions against cotengra with PyTorch.

It is skipped without --networks.
"""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from math import log10, prod
from pathlib import Path
from statistics import mean
from time import process_time
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Figure, Probe, Race
from benchmarks.harness import Method
from benchmarks.peers import load_torch

METHOD = Method(rounds=3, budget=20)

SEARCHES = {"default": None, "thorough": "thorough"}
MEAN_EXCESS_LIMIT = 0.5
CONTRACTED = ("surfacecode_d13", "mera_2d_4to1")

Entry = Mapping[str, Any]


def add_options(group: ArgumentParser) -> None:
    explanation = (
        "a JSON list of objects with name, inputs, output, sizes, best_log10_flops, greedy_log10_flops"
    )
    group.add_argument("--networks", type=_entries, default=[], metavar="FILE", help=explanation)


def _entries(path: str) -> list[Entry]:
    try:
        return json.loads(Path(path).read_text())
    except (OSError, ValueError) as error:
        raise ArgumentTypeError(f"cannot read {path}: {error}") from None


def cases(options: Namespace) -> Iterator[Race | Probe]:
    entries = options.networks
    for name, optimize in SEARCHES.items() if entries else ():
        searches = [cache(partial(_search, entry, optimize)) for entry in entries]
        for entry, search in zip(entries, searches, strict=True):
            title = f"{name} search, {entry['name']}"
            yield Probe(title, partial(_figures, title, entry, search))
        limit = MEAN_EXCESS_LIMIT if optimize else None
        yield Probe(f"{name} search, mean", partial(_mean, f"{name} search", entries, searches, limit))
    contestants = [
        Contestant(OURS, with_tensorcalc, role="ours"),
        Contestant("cotengra with torch", with_cotengra, needs=["cotengra", "torch"]),
    ]
    for entry in entries:
        if entry["name"] in CONTRACTED:
            yield Race(f"value and gradient, {entry['name']}", partial(_inputs, entry), contestants)


def _sizes(entry: Entry) -> dict[int, int]:
    return {int(label): size for label, size in entry["sizes"].items()}


def _search(entry: Entry, optimize: str | None) -> tuple[float, float]:
    """The log10 of the order's multiply-adds, and the processor's seconds for its search and plan."""
    sizes, output = _sizes(entry), frozenset(entry["output"])
    inputs = [frozenset(labels) for labels in entry["inputs"]]
    uses = Counter(label for labels in (output, *inputs) for label in labels)
    program = tc.network(entry["inputs"], entry["output"])
    shapes = [tuple(sizes[label] for label in labels) for labels in entry["inputs"]]
    start = process_time()
    # Only the order is wanted, so the limit is one that needs no slices.
    path = tc.explain(program, *shapes, optimize=optimize, memory_limit=2**62).path
    seconds = process_time() - start
    total = 0
    for step in path:
        taken = [label for position in sorted(step, reverse=True) for label in inputs.pop(position)]
        total += prod(sizes[label] for label in set(taken))
        uses.subtract(taken)
        inputs.append(frozenset(label for label in taken if uses[label]))
        uses.update(inputs[-1])
    return log10(total), seconds


def _figures(title: str, entry: Entry, search: Call) -> list[Figure]:
    cost, seconds = search()
    return [
        # The file's costs have two decimals.
        Figure(f"{title}: cost", round(cost, 2), "log10", limit=entry["greedy_log10_flops"]),
        Figure(f"{title}: excess", round(cost - entry["best_log10_flops"], 2), "log10"),
        Figure(f"{title}: time, with planning", seconds, "s"),
    ]


def _mean(
    title: str, entries: Sequence[Entry], searches: Sequence[Call], limit: float | None
) -> list[Figure]:
    excesses = [
        search()[0] - entry["best_log10_flops"] for entry, search in zip(entries, searches, strict=True)
    ]
    return [Figure(f"{title}: mean excess", mean(excesses), "log10", limit)]


def _inputs(entry: Entry) -> dict[str, Any]:
    """Positive entries, so that nothing cancels, scaled so that each result has the expectation 1."""
    random, sizes, output = np.random.default_rng(0), _sizes(entry), entry["output"]
    uses = Counter(label for labels in entry["inputs"] for label in labels)
    arrays = [
        random.uniform(0.5, 1.5, [sizes[label] for label in labels])
        / prod(sizes[label] ** (1 / uses[label]) for label in labels if label not in output)
        for labels in entry["inputs"]
    ]
    return {"inputs": entry["inputs"], "output": output, "arrays": arrays}


def with_tensorcalc(inputs: list[list[int]], output: list[int], arrays: list[np.ndarray]) -> Call:
    return partial(tc.value_and_grad, tc.network(inputs, output), *arrays, optimize="thorough")


def with_cotengra(inputs: list[list[int]], output: list[int], arrays: list[np.ndarray]) -> Call:
    """Its random greedy search, annealing and subtree reconfiguration, all before the timing."""
    import cotengra

    torch = load_torch()
    search = cotengra.RandomGreedyOptimizer(max_repeats=32, seed=0, accel=False, parallel=False)
    tree = cotengra.array_contract_tree(
        inputs, output, shapes=[each.shape for each in arrays], optimize=search
    )
    tree.simulated_anneal_(tstart=0.3, tfinal=0.03, tsteps=40, numiter=40, minimize="combo", seed=0)
    tree.subtree_reconfigure_(minimize="combo")
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]

    def call() -> tuple[Any, Any]:
        result = tree.contract(tensors, backend="torch")
        return result, torch.autograd.grad(result, tensors, torch.ones_like(result))

    return call
