"""The order in which the factors of a product are multiplied."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from tensorcalc.errors import InputError, callers_code
from tensorcalc.forks import LOADING
from tensorcalc.language.sizes import Sizes, decided
from tensorcalc.planning.search.exhaustive import exhaustive_search
from tensorcalc.planning.search.networks import Network, as_path, as_tree
from tensorcalc.planning.search.portfolio import improved
from tensorcalc.planning.search.starts import exact_path, greedy_tree

Path: TypeAlias = tuple[tuple[int, ...], ...]
#: None, the name of a search, a path, or an opt_einsum optimiser.
Optimize: TypeAlias = str | Path | Callable[..., Any] | None

#: Up to these numbers of factors the search is exact: with outer products, and then without them.
_EXHAUSTIVE = 7
_EXACT = 12
#: The name of the default search at its full effort.
THOROUGH = "thorough"


def normalise_optimize(optimize: object) -> Optimize:
    """The `optimize` option in a form that can be part of a cache key."""
    if optimize is None or optimize is True:
        return None
    if optimize is False:
        return "in order"
    if isinstance(optimize, str):
        if optimize != THOROUGH:
            _named_search(optimize)
        return optimize
    if callable(optimize):
        return optimize if isinstance(optimize, Hashable) else partial(optimize)
    try:
        steps = [step for step in optimize if not (isinstance(step, str) and step == "einsum_path")]  # type: ignore[attr-defined]
        return tuple(tuple(position.__index__() for position in step) for step in steps)
    except (TypeError, AttributeError):
        cause = f"optimize must be a name, a path or an opt_einsum optimiser, not {optimize!r:.60}"
        raise InputError(cause, advice="A path is a list of pairs, such as [(1, 2), (0, 1)].") from None


def find_path(
    inputs: Sequence[frozenset[int]], output: frozenset[int], sizes: Sequence[int], optimize: Optimize
) -> Path:
    """A path in opt_einsum's form: each step takes factors off the list, and appends their product."""
    count = len(inputs)
    if count <= 2:
        return (tuple(range(count)),)
    if isinstance(optimize, tuple):
        return _checked(optimize, count)
    if optimize == "in order":
        return ((0, 1), *[(left, 0) for left in range(count - 2, 0, -1)])
    return decided(_path_finder(tuple(inputs), output, optimize), sizes)


@lru_cache(maxsize=256)
def _path_finder(
    inputs: tuple[frozenset[int], ...], output: frozenset[int], optimize: Optimize
) -> Callable[[Sizes], Path]:
    """The order is chosen again for each call's sizes, and calls that get the same one share a plan."""
    if optimize in (None, THOROUGH) and len(inputs) <= _EXHAUSTIVE:
        return lru_cache(maxsize=16)(exhaustive_search(inputs, output))
    return lru_cache(maxsize=16)(partial(_path_for, inputs, output, optimize))


def _path_for(
    inputs: Sequence[frozenset[int]], output: frozenset[int], optimize: Any, lengths: Sizes
) -> Path:
    # Searches divide by sizes, and an empty product costs nothing in any order.
    sizes, count = [max(size, 1) for size in lengths], len(inputs)
    if optimize is None or optimize == THOROUGH:
        return _searched(Network(inputs, output, sizes), is_thorough=optimize is not None)
    with LOADING:
        from opt_einsum import get_symbol

    search = _named_search(optimize) if isinstance(optimize, str) else optimize
    symbols = [get_symbol(label) for label in range(len(sizes))]
    spelled = [frozenset(symbols[label] for label in labels) for labels in (output, *inputs)]
    product = spelled[1:], spelled[0], dict(zip(symbols, sizes, strict=True))
    has_history = getattr(search, "_first_call_args", product) != product or getattr(search, "scores", None)
    search = _without_history(search) if has_history else search
    with callers_code():
        path = tuple(map(tuple, search(*product, None)))
    return _checked(path, count)


def _without_history(search: Callable[..., Any]) -> Callable[..., Any]:
    """A copy for another product. The optimisers of opt_einsum and cotengra keep the best path that they
    have seen, and would refuse a second product or give it the first one's path.
    """
    fresh = copy.copy(search)
    state = vars(fresh)
    state.pop("_first_call_args", None)
    trials = ("costs", "sizes", "scores", "times", "costs_flops", "costs_write", "costs_size")
    blank = {
        **{name: [] for name in (*trials, "method_choices", "param_choices")},
        "best": dict.fromkeys(("flops", "size", "score"), math.inf),
        "best_score": math.inf,
        "best_progress": defaultdict(lambda: math.inf),
        "trials_since_best": 0,
        "_managing_executor": False,  # or the copy would shut down the original's processes
    }
    state.update({name: value for name, value in blank.items() if name in state})
    return fresh


def _searched(network: Network, is_thorough: bool) -> Path:
    count = len(network.inputs)
    start = as_tree(exact_path(network), count) if count <= _EXACT else greedy_tree(network)
    return as_path(improved(network, start, is_thorough), count)


def _named_search(name: str) -> Callable[..., Any]:
    with LOADING:
        from opt_einsum import paths

    try:
        search: Callable[..., Any] = paths.get_path_fn(name)
    except KeyError:
        advice = "Known names include 'thorough', 'greedy', 'dp', 'optimal', 'auto' and 'random-greedy'."
        raise InputError(
            f"optimize={name!r:.60} is not a search that opt_einsum has", advice=advice
        ) from None
    return search


def _checked(path: Path, count: int) -> Path:
    left = count
    for step in path:
        if not step or len(set(step)) != len(step) or not all(0 <= position < left for position in step):
            raise InputError(
                f"the path's step {step} does not fit a product that has {left} factors at that point"
            )
        left -= len(step) - 1
    if left != 1:
        raise InputError(f"the path leaves {left} of the product's {count} factors unmultiplied")
    return path
