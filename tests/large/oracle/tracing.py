"""Estimates that remember how they depend on earlier ones, for derivatives in both directions.

Each dependence is a linear map with its transpose. So every entry of a gradient or a tangent has an
estimate of its own, and one NaN does not hide the other entries, as it would in a directional derivative.
"""

import functools
import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from tests.large.oracle import estimates
from tests.large.oracle.estimates import Estimate, exact, working_type
from tests.large.oracle.groupings import AlongAxes, ByPositions


@dataclass(frozen=True, eq=False)
class Traced:
    estimate: Estimate
    dtype: np.dtype
    #: Each is `(parent, push, pull)`. The two maps take an estimate, and the type to round in.
    links: tuple = ()
    is_weak: bool = False
    is_input: bool = False
    age: int = field(default_factory=itertools.count().__next__)

    @property
    def shape(self):
        return self.estimate.shape


def traced(estimate, dtype, links=(), is_weak=False):
    links = tuple(link for link in links if link[0].is_input or link[0].links)
    return Traced(estimate, np.dtype(dtype), links, is_weak)


def constant(array, dtype=np.float64, error=0.0):
    return traced(exact(array, error), dtype)


def _lacking(parent, *others):
    shape = np.broadcast_shapes(*[each.shape for each in others])
    return [axis for axis, length in enumerate(parent.shape) if length == 1 and shape[axis] != 1]


def entrywise(parent, move=lambda change: change):
    """A link through a map that is its own transpose, and then broadcasting."""

    def pull(change, precision):
        change = move(change)
        axes = _lacking(parent, change)
        return estimates.total(change, AlongAxes(change.shape, axes), precision) if axes else change

    return parent, lambda change, precision: move(change), pull


def scaling(parent, factor, axes=()):
    """A link through a product with the estimate `factor()`, summed over `axes`."""
    factor = functools.cache(factor)

    def push(change, precision):
        return estimates.multiplied(change, factor(), precision, axes)

    def pull(change, precision):
        lacking = _lacking(parent, change, factor())
        return estimates.multiplied(change, factor().conjugated(), precision, lacking)

    return parent, push, pull


def _maps(grouping):
    def summing(change, precision):
        return estimates.total(change, grouping, precision)

    def spreading(change, precision):
        return change.moved(grouping.spread)

    return summing, spreading


def broadcast(operand, shape):
    if tuple(shape) == operand.shape:
        return operand
    return traced(operand.estimate.broadcast(shape), operand.dtype, [entrywise(operand)], operand.is_weak)


def gathered(operand, positions):
    """The entries at flat positions."""
    grouping = ByPositions(positions, operand.shape)
    summing, spreading = _maps(grouping)
    estimate = operand.estimate.moved(grouping.spread)
    return traced(estimate, operand.dtype, [(operand, spreading, summing)], operand.is_weak)


def rearranged(operand, move):
    """The entries as a function of arrays, such as a transpose, would place them."""
    return gathered(operand, move(np.arange(operand.estimate.value.size).reshape(operand.shape)))


def summed(operand, grouping, dtype):
    return traced(estimates.total(operand.estimate, grouping, dtype), dtype, [(operand, *_maps(grouping))])


def weighted(estimate, operand, weights, grouping, dtype):
    """A reduction of `operand` whose derivative is the sum of its changes, times `weights()`."""
    terms = traced(operand.estimate, dtype, [scaling(operand, weights)])
    return traced(estimate, dtype, [(terms, *_maps(grouping))])


def added(operands, dtype, cancels_exactly=False):
    estimate = estimates.added([each.estimate for each in operands], dtype, cancels_exactly)
    return traced(estimate, dtype, map(entrywise, operands))


def negated(operand):
    return traced(operand.estimate.negated(), operand.dtype, [entrywise(operand, Estimate.negated)])


def conjugated(operand):
    return traced(operand.estimate.conjugated(), operand.dtype, [entrywise(operand, Estimate.conjugated)])


def multiplied(left, right, dtype, axes=()):
    links = [scaling(left, lambda: right.estimate, axes), scaling(right, lambda: left.estimate, axes)]
    return traced(estimates.multiplied(left.estimate, right.estimate, dtype, axes), dtype, links)


def selected(condition, one, other, dtype):
    """`condition` is an estimate."""
    zero = exact(0)
    links = [
        entrywise(one, lambda change: estimates.selected(condition, change, zero)),
        entrywise(other, lambda change: estimates.selected(condition, zero, change)),
    ]
    return traced(estimates.selected(condition, one.estimate, other.estimate), dtype, links)


def retyped(operand, dtype, is_weak=False):
    """The same values, in a type that holds them."""
    return traced(operand.estimate, dtype, [entrywise(operand)], is_weak)


def misplaced(result, mask, *sources):
    """`result` where rounding could have changed a subscript: unknown there, and so are its derivatives."""

    def anything(array):
        return lambda change, precision: exact(np.zeros(array.shape)).unknown_where(True)

    links = [(source, anything(result), anything(source)) for source in sources]
    return traced(result.estimate.unknown_where(mask), result.dtype, links)


def narrowed(operand, dtype):
    def move(change):
        return estimates.narrowed(change, dtype)

    return traced(move(operand.estimate), dtype, [entrywise(operand, move)])


def _ancestry(results):
    """The results and all that they depend on, oldest first."""
    found, pending = set(), list(results)
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += [parent for parent, _, _ in each.links]
    return sorted(found, key=lambda each: each.age)


class _Changes:
    """The tangent, or the cotangent, of each traced array, as its parts arrive."""

    def __init__(self, seeds):
        self.parts, self.precisions = {}, {}
        for array, seed in seeds:
            self.add(array, replace(exact(seed), is_sum=True, has_firm_zeros=True), np.float64)

    def precision(self, source, destination):
        """A change that has been in single precision may stay in it."""
        types = [self.precisions[source], working_type(destination.dtype)]
        return min(types, key=lambda each: each.itemsize)

    def add(self, array, part, precision):
        part = part if array.dtype.kind == "c" else part.real()
        self.parts.setdefault(array, []).append(replace(part.broadcast(array.shape), has_firm_zeros=True))
        types = [np.dtype(precision), self.precisions.get(array, working_type(array.dtype))]
        self.precisions[array] = min(types, key=lambda each: each.itemsize)

    def total(self, array):
        if array not in self.parts:
            return exact(np.zeros(array.shape))
        self.parts[array] = [estimates.added(self.parts[array], self.precisions[array])]
        return self.parts[array][0]


def pulled_back(cotangents, inputs):
    """The gradient to each input, from pairs of a result and its cotangent."""
    changes = _Changes(cotangents)
    for array in reversed(_ancestry([result for result, _ in cotangents])):
        for parent, _, pull in array.links:
            precision = changes.precision(array, parent)
            part = pull(changes.total(array), precision)
            if parent.dtype.char in "efF" and array.dtype.char not in "efF":
                part = estimates.narrowed(part, np.complex64)
            changes.add(parent, part, precision)
        if array.links:
            del changes.parts[array]
    return list(map(changes.total, inputs))


def pushed_forward(tangents, results):
    """The tangent of each result, from pairs of an input and its tangent."""
    changes = _Changes(tangents)
    for array in _ancestry(results):
        for parent, push, _ in array.links:
            if parent in changes.parts:
                precision = changes.precision(parent, array)
                changes.add(array, push(changes.total(parent), precision), precision)
    return list(map(changes.total, results))
