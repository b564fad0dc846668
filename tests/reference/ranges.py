"""The range of each index, found by trying positions."""

import itertools
import math
from dataclasses import dataclass

from tensorcalc.language.expressions import Expression, Group, Index


class Refusal(Exception):
    """The program has no value for these inputs."""


@dataclass(frozen=True)
class Constraint:
    """An affine subscript or a group, and the positions that it may take."""

    subscript: Expression
    allowed: range
    is_bare: bool = False


def infer_ranges(indices, settled, constraints, last_resort, evaluate):
    """A range for each of `indices`. Those in `settled` have one already, from a clause.

    The constraints of `last_resort` count only when the others can settle nothing more.
    `evaluate(subscript, point)` gives a position.
    """
    ranges = dict(settled)
    alone = [constraint for constraint in constraints if len(constraint.subscript.free) == 1]
    ranges |= _one_round(alone, ranges, evaluate)
    while found := _one_round(constraints, ranges, evaluate) or _one_round(last_resort, ranges, evaluate):
        ranges |= found
    for index in indices:
        if index not in ranges:
            raise Refusal(f"{index.name} has no range")
    for constraint in constraints:
        if isinstance(constraint.subscript, Group):
            lengths = [len(ranges[index]) for index in constraint.subscript.indices]
            if math.prod(lengths) != len(constraint.allowed):
                raise Refusal("a group does not fill its axis")
    return ranges


def corners(indices, ranges):
    """The points at which an affine subscript is largest and smallest."""
    ends = [(ranges[index].start, ranges[index].stop - 1) for index in indices]
    return [dict(zip(indices, corner, strict=True)) for corner in itertools.product(*ends)]


def _one_round(constraints, ranges, evaluate):
    ready = {}
    for constraint in constraints:
        unknown = [index for index in constraint.subscript.free if index not in ranges]
        if len(unknown) == 1:
            ready.setdefault(unknown[0], []).append(constraint)

    found = {}
    for index, own in ready.items():
        if len({constraint.allowed for constraint in own if constraint.is_bare}) > 1:
            raise Refusal(f"the axes of {index.name} differ in length")
        values = set.intersection(*[_fitting(index, constraint, ranges, evaluate) for constraint in own])
        found[index] = range(min(values), max(values) + 1) if values else range(0)
    return found


def _fitting(index, constraint, ranges, evaluate):
    """The values of `index` that keep the subscript in bounds wherever the other indices stand."""
    subscript, allowed = constraint.subscript, constraint.allowed
    others = [other for other in subscript.free if other is not index]
    if isinstance(subscript, Index):
        return set(allowed)
    if isinstance(subscript, Group):
        return set(range(len(allowed) // max(1, math.prod(len(ranges[other]) for other in others))))
    points = corners(others, ranges)
    offset = max(abs(evaluate(subscript, {**point, index: 0})) for point in points)
    reach = offset + abs(allowed.start) + abs(allowed.stop)
    return {
        value
        for value in range(-reach, reach + 1)
        if all(evaluate(subscript, {**point, index: value}) in allowed for point in points)
    }
