"""Refuses positions and ranges whose arithmetic could leave 64 bits, in which it would silently wrap."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tensorcalc.binding.environment import Environment
from tensorcalc.binding.ranges import Range
from tensorcalc.errors import LimitError
from tensorcalc.language.expressions import Boundary, Call, Constant, Expression, Index, Load, Size
from tensorcalc.language.sizes import is_symbolic
from tensorcalc.language.syntax import Assignment
from tensorcalc.language.traversal import loads, walk
from tensorcalc.limits import FARTHEST


def check_reach(environment: Environment, statement: Assignment, ranges: Mapping[Index, Range]) -> None:
    """An index that has no range yet counts as 1, and so does what is known only during the run."""
    read = loads(statement.body, *filter(None, [statement.finaliser]))
    roots = [each for load in read for each in load.subscripts if not isinstance(each, Index)]
    roots += [part for axis in statement.axes for part in (axis.subscript, axis.length) if part]
    roots += [bound for clause in statement.clauses for bound in (clause.start, clause.stop)]
    fills = {each.fill for each in roots if isinstance(each, Boundary)}
    roots = [part for each in roots for part in (each.children if isinstance(each, Boundary) else [each])]
    nodes = walk(*[root for root in roots if root not in fills or root.free])
    # Sizes are first rounded up, so that the plan is not tied to them where nothing comes near the limit.
    for measure in (_rounded_up, int):
        reaches: dict[Expression, float] = {}
        for node in nodes:
            magnitude = partial(_magnitude, measure)
            reaches[node] = _reach(
                node, [reaches[child] for child in node.children], environment, ranges, magnitude
            )
            if reaches[node] >= FARTHEST:
                break
        else:
            return
    advice = "That includes every product and sum on the way to it."
    raise LimitError("a position or a range must stay below 2^62", statement.location, advice)


def _reach(
    node: Expression,
    parts: list[float],
    environment: Environment,
    ranges: Mapping[Index, Range],
    magnitude: Callable[[Expression | None], float],
) -> float:
    """A bound on the magnitude of `node`, from those of its children."""
    match node:
        case Constant():
            return magnitude(node)
        case Index() if node in ranges:
            return max(magnitude(ranges[node].start), magnitude(ranges[node].stop))
        case Load(tensor, ()) if tensor.name in environment.variables:
            return magnitude(environment.known.get(environment.variables[tensor.name].tensor))
        case Size(tensor):
            return max(map(magnitude, environment.variables[tensor.name].tensor.shape), default=1)
        case Call("add"):
            return sum(parts)
        case Call("multiply"):
            return math.prod(parts)
        case Call("power"):
            return float(max(1, parts[0]) ** min(parts[1], 62 / math.log2(max(2, parts[0])) + 1))
        case Call():
            return max(parts)
    return 1


def _rounded_up(number: int) -> int:
    return next((bound for bound in (2**20, 2**40) if -bound <= number <= bound), FARTHEST)


def _magnitude(measure: Callable[[int], int], value: Expression | None) -> float:
    number: Any = value.value if isinstance(value, Constant) else None
    # A float or a complex number is refused as a position, with a message of its own.
    return abs(measure(number) if is_symbolic(number) else number if isinstance(number, int) else 1)
