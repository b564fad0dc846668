"""Seeded programs and arrays for property tests."""

import os

from tests.generators.layouts import LAYOUTS, with_layout
from tests.generators.programs import generate

__all__ = ["LAYOUTS", "generate", "scaled", "seeds", "with_layout"]


def scaled(count):
    """`count` times the environment's TENSORCALC_TEST_SEEDS, a factor such as 0.2 or 50."""
    return max(1, round(count * float(os.environ.get("TENSORCALC_TEST_SEEDS", "1"))))


def seeds(count, family=0):
    """Seeds for one test. Families do not overlap, so that different tests meet different programs."""
    first = family * 1_000_000
    return range(first, first + scaled(count))
