"""Refuses positions and ranges whose arithmetic could leave 64 bits, in which it would silently wrap."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tensorcalc.binding.environment import Environment
from tensorcalc.binding.ranges import Range
from tensorcalc.errors import LimitError
from tensorcalc.language.expressions import Boundary, Call, Constant, Expression, Index, Load, Size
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
    reaches: dict[Expression, float] = {}
    for node in walk(*[root for root in roots if root not in fills or root.free]):
        parts = [reaches[child] for child in node.children]
        reaches[node] = _reach(node, parts, environment, ranges)
        if reaches[node] >= FARTHEST:
            advice = "That includes every product and sum on the way to it."
            raise LimitError("a position or a range must stay below 2^62", statement.location, advice)


def _reach(
    node: Expression, parts: list[float], environment: Environment, ranges: Mapping[Index, Range]
) -> float:
    """A bound on the magnitude of `node`, from those of its children."""
    match node:
        case Constant():
            return _magnitude(node)
        case Index() if node in ranges:
            return max(_magnitude(ranges[node].start), _magnitude(ranges[node].stop))
        case Load(tensor, ()) if tensor.name in environment.variables:
            return _magnitude(environment.known.get(environment.variables[tensor.name].tensor))
        case Size(tensor):
            return max(map(_magnitude, environment.variables[tensor.name].tensor.shape), default=1)
        case Call("add"):
            return sum(parts)
        case Call("multiply"):
            return math.prod(parts)
        case Call("power"):
            return float(max(1, parts[0]) ** min(parts[1], 62 / math.log2(max(2, parts[0])) + 1))
        case Call():
            return max(parts)
    return 1


def _magnitude(value: Expression | None) -> float:
    # A float or a complex number is refused as a position, with a message of its own.
    return abs(value.value) if isinstance(value, Constant) and isinstance(value.value, int) else 1
