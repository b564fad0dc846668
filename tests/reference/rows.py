"""What the notation does to whole rows, on Python numbers, and in quadratic time where that is simplest."""

import math

import numpy as np

from tests.reference.functions import FUNCTIONS, REDUCTIONS, promoted

RUNNING = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min", "logcumsumexp": "logsumexp"}


def along(function, rows, place, is_reversed):
    """The entry at `place`. There is a row for each formula; only `cumsum` has a second, its decay."""
    terms, *decays = rows
    if function in RUNNING:
        taken = range(len(terms) - 1, place - 1, -1) if is_reversed else range(place + 1)
        weighted = [
            math.prod([terms[k], *[decay[later] for decay in decays for later in taken[n + 1 :]]])
            for n, k in enumerate(taken)
        ]
        return REDUCTIONS[RUNNING[function]](weighted if decays else [terms[k] for k in taken])
    peak = REDUCTIONS["max"](terms)
    if peak == -math.inf:
        return 0.0 if function == "softmax" else peak
    logarithm = (terms[place] - peak) - REDUCTIONS["logsumexp"]([term - peak for term in terms])
    return FUNCTIONS["exp"](logarithm) if function == "softmax" else logarithm


def picked(values, place):
    return promoted(values[place], *values)


def order_of(row, selection, count):
    sign = -1 if selection == "highest" else 1
    places = sorted(range(len(row)), key=lambda n: (1, 0) if row[n] != row[n] else (0, sign * row[n]))
    return np.array(places[:count], np.int64)
