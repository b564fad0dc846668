"""Caches by the kind of a call: by the arguments, and by all that planning asked about the sizes.

For any sizes that pass a result's guards, planning afresh would have taken the same branches. So a plan never
depends on which sizes were met first, and equal calls give equal bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from itertools import count
from typing import Any, TypeVar, cast

from tensorcalc.language.sizes import at_sizes, current, current_sizes, source, symbol

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: The most results in one cache: for the same arguments, and in all.
_MOST_VARIANTS = 64
_CAPACITY = 1024


def evaluator(numbers: Iterable[int]) -> Callable[..., tuple[int, ...]]:
    """A fast function from the sizes, one by one, to the values of `numbers`."""
    return _compiled(f"({''.join([f'{source(number)},' for number in numbers])})", len(current_sizes()), {})


def _compiled(expression: str, sizes: int, names: dict[str, object]) -> Callable[..., Any]:
    # The source is made of whole numbers and of names of ours. No text of the user's is in it.
    parameters = "".join([f"{source(symbol(place))}," for place in range(sizes)])
    return cast("Callable[..., Any]", eval(f"lambda {parameters}*_: {expression}", names))


class Variant:
    """A result, and the guards under which it was made."""

    __slots__ = ("guards", "holds", "result")

    def __init__(self, guards: at_sizes, result: Any) -> None:
        guards.values.clear()
        self.guards, self.result = guards, result
        #: It takes the sizes one by one. Many results are never asked for again, so it is compiled late.
        self.holds: Callable[..., bool] = self._first_check

    def _first_check(self, *sizes: int) -> bool:
        if sizes == self.guards.sizes:
            return True
        self.holds = checker(self.guards)
        return bool(self.holds(*sizes))


def checker(guards: at_sizes) -> Callable[..., bool]:
    """A function from the sizes, one by one, to whether they pass the guards."""
    conditions, names = [], dict[str, object]()
    for formula, (least, greatest) in guards.ranges.items():
        above, below = f"{least}<=" * (least > -math.inf), f"<={greatest}" * (greatest < math.inf)
        conditions.append(f"{above}{formula}{below}")
    conditions += guards.conditions
    for number, ((choose, arguments), answer) in enumerate(guards.choices.items()):
        names |= {f"choose{number}": choose, f"answer{number}": answer}
        conditions.append(f"choose{number}({arguments}) == answer{number}")
    return _compiled(" and ".join(conditions) or "True", len(guards.sizes), names)


def by_kind(function: _Function) -> _Function:
    cache: dict[Hashable, list[Variant]] = {}
    added = count()

    @wraps(function)
    def cached(*arguments: Hashable) -> Any:
        outer = current()
        key = (len(outer.sizes), *arguments)
        if known := cache.pop(key, []):
            cache[key] = known  # now the most recently used
        for variant in known:
            if variant.holds(*outer.sizes):
                break
        else:
            with (inner := at_sizes(outer.sizes, is_cached=True)):
                result = function(*arguments)
            cache[key] = [variant := Variant(inner, result), *known[: _MOST_VARIANTS - 1]]
            if next(added) % _MOST_VARIANTS == 0:
                _trim(cache)
        if outer.is_cached:
            _pass_on(variant.guards, outer)
        return variant.result

    cached.cache_clear = cache.clear  # type: ignore[attr-defined]
    return cast("_Function", cached)


def _pass_on(inner: at_sizes, outer: at_sizes) -> None:
    """Whoever uses a result depends on its guards too."""
    for formula, bounds in inner.ranges.items():
        outer.bound(formula, *bounds)
    outer.conditions.update(inner.conditions)
    outer.choices.update(inner.choices)


def _trim(cache: dict[Hashable, list[Variant]]) -> None:
    total = 0
    for key, variants in reversed(cache.copy().items()):
        total += len(variants)
        if total > _CAPACITY:
            cache.pop(key, None)
