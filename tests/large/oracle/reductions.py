"""The notation's reductions and their derivatives, over either kind of grouping."""

from dataclasses import replace

import numpy as np

from tests.large.oracle import estimates, tracing
from tests.large.oracle.estimates import NAN, NONE, NOT_FINITE, UNKNOWN, exact, settled


def reduced(reduction, terms, grouping, dtype):
    """`terms` has the shape of the grouping's points."""
    match reduction:
        case "sum":
            return tracing.summed(terms, grouping, dtype)
        case "mean":
            # The mean of an empty range is NaN, but an entry that a scatter does not address holds 0.
            total = tracing.summed(terms, grouping, dtype)
            count = np.maximum(grouping.count, 1) if np.ndim(grouping.count) else grouping.count
            share = np.broadcast_to(1 / np.float64(count), total.shape)
            error = estimates.rounding(share * (count > 0), 1, dtype) if np.all(count) else 0
            return tracing.multiplied(total, tracing.constant(share, dtype, error), dtype)
        case "prod":
            return _product(terms, grouping, dtype)
        case "max" | "any":
            return _largest(terms, grouping, dtype, _ends(dtype)[0])
        case "min" | "all":
            return tracing.negated(_largest(tracing.negated(terms), grouping, dtype, -_ends(dtype)[1]))
    return _logsumexp(terms, grouping, dtype)


def _ends(dtype):
    if dtype.kind in "iu":
        return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    return (0.0, 1.0) if dtype.kind == "b" else (-np.inf, np.inf)


def _doubt(terms, grouping):
    """For a reduction that can turn an infinity into a finite number."""
    return grouping.reduce(np.maximum, np.where(terms.doubt == NOT_FINITE, UNKNOWN, terms.doubt), NONE)


def _peak(terms, grouping, lowest):
    """The largest term, and which terms rounding could make the largest."""
    top, high, low = (
        grouping.reduce(np.maximum, terms.value + step * terms.error, lowest) for step in (0, 2, -2)
    )
    size, error = (
        np.where(np.isfinite(top), part, 0) for part in (abs(top), np.maximum(high - top, top - low))
    )
    peak = settled(top, size, error, _doubt(terms, grouping), np.float64, terms)
    return peak, terms.value + 2 * terms.error >= grouping.spread(low)


def _largest(terms, grouping, dtype, lowest):
    peak, may_win = _peak(terms.estimate, grouping, lowest)

    def shares():
        winners = grouping.spread(grouping.reduce(np.add, may_win * 1.0, 0))
        is_rounded = grouping.spread(grouping.reduce(np.maximum, may_win * terms.estimate.error, 0)) > 0
        share = may_win / np.maximum(winners, 1)
        error = (may_win & (winners > 1)) * np.where(is_rounded, 1, estimates.rounding(share, 1, dtype))
        return exact(share, error).unknown_where(grouping.spread(~np.isfinite(peak.value)))

    return tracing.weighted(peak, terms, shares, grouping, dtype)


def first_winner(terms, grouping):
    """The place of the first largest term along the one axis of `grouping`. NaN counts as largest."""
    (axis,) = grouping.axes
    peak, may_win = _peak(terms, grouping, -np.inf)
    is_rounded = grouping.reduce(np.maximum, may_win * terms.error, 0) > 0
    is_open = (is_rounded & (grouping.reduce(np.add, may_win * 1, 0) > 1)) | (peak.doubt == UNKNOWN)
    return exact(np.argmax(terms.value, axis, keepdims=True), is_open * float(grouping.count))


def _logsumexp(terms, grouping, dtype):
    given = terms.estimate
    peak, _ = _peak(given, grouping, -np.inf)
    is_finite = np.isfinite(peak.value)
    shift = np.where(is_finite, peak.value, 0)
    distance = given.value - grouping.spread(shift)
    powers = np.exp(distance)
    mass = grouping.reduce(np.add, powers, 0)
    value = np.where(is_finite, shift + np.log(mass), peak.value)
    size = np.where(is_finite, np.abs(value), 0)
    # No term can move the result by more than it moves itself.
    error = grouping.reduce(np.maximum, given.error, 0)
    error = error + estimates.rounding(1.0, grouping.count, dtype)
    error = error + estimates.rounding(np.abs(shift) + size + 4, 2, dtype)
    result = settled(value, size, error, peak.doubt, dtype, given)

    def shares():
        is_nothing = given.value == -np.inf
        share = np.where(is_nothing, 0, powers / grouping.spread(mass))
        slack = given.error + grouping.spread(error) + estimates.rounding(np.abs(distance), 2, dtype)
        error_of_share = share * np.expm1(slack) + estimates.rounding(share, 4, dtype)
        estimate = exact(share, np.where(is_nothing, 0, error_of_share))
        return estimate.unknown_where(grouping.spread(~(peak.value < np.inf)))

    return tracing.weighted(result, terms, shares, grouping, dtype)


def _product(terms, grouping, dtype):
    given = terms.estimate
    is_zero = (given.value == 0) & (given.error == 0)
    zeros = grouping.reduce(np.add, is_zero * 1, 0)
    others = np.where(is_zero, 1, given.value)
    without_zeros = grouping.reduce(np.multiply, others, 1)

    limits = np.finfo(estimates.working_type(dtype))
    is_ordinary = np.isfinite(given.value) & ~is_zero
    relative = np.where(is_ordinary, given.error / np.abs(others), 0)
    if not (given.is_whole and np.max(np.abs(without_zeros), initial=0) <= 1 / limits.eps):
        relative = relative + 2 * float(limits.eps)
    relative = np.expm1(grouping.reduce(np.add, relative, 0))
    # In some order, the factors above 1 all come first, and in another those below 1.
    logarithms = np.abs(np.log(np.where(is_ordinary, np.abs(others), 1)))
    most = np.log(2.0**53 if dtype.kind in "iu" else float(limits.max)) - 4
    is_open = ~(relative < 0.5) | (grouping.reduce(np.add, logarithms, 0) > most)

    value = grouping.reduce(np.multiply, given.value, 1)
    size = np.where(np.isfinite(value), np.abs(value), 0)
    doubt = grouping.reduce(np.maximum, given.doubt, NONE)
    is_unsure = is_open | (given.has_firm_zeros & (zeros > 0) & ~np.isfinite(value))
    result = settled(value, size, size * relative, np.where(is_unsure, UNKNOWN, doubt), dtype, given)

    def products_of_the_others():
        partial = np.where(grouping.spread(zeros) == is_zero, grouping.spread(without_zeros) / others, 0)
        estimate = exact(partial, np.abs(partial) * (grouping.spread(relative) + 4 * float(limits.eps)))
        estimate = replace(estimate, doubt=np.where(estimate.doubt == NAN, UNKNOWN, estimate.doubt))
        return estimate.unknown_where(grouping.spread(is_open | ~np.isfinite(without_zeros)))

    return tracing.weighted(result, terms, products_of_the_others, grouping, dtype)
