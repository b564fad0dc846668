"""Seeded programs and arrays for property tests."""

import os

import numpy as np

from tests.generators.layouts import LAYOUTS, with_layout
from tests.generators.programs import ProgramWriter
from tests.generators.rows import RowWriter

__all__ = ["LAYOUTS", "WITH_ROWS", "generate", "scaled", "seeds", "with_layout"]

#: The programs of the seeds from here on also have running reductions, computed positions and their kin.
WITH_ROWS = 10**10


def generate(seed, *, lengths=(1, 4), complex=None, layouts=False, statements=(1, 3), results=None):
    """A valid program and inputs for it, as `(text, inputs)`.

    `lengths` and `statements` are inclusive bounds. No statement has many more points than the longest
    length to the fourth power. `complex` allows complex inputs and constants, and `results` is the most
    results; None leaves either to the seed. `layouts` changes how the inputs lie in memory, and nothing else.

    Every floating input can be differentiated; the integer ones stand only in subscripts. The program may
    update its inputs, so generate it anew for each run.
    """
    writer = (RowWriter if seed >= WITH_ROWS else ProgramWriter)(
        seed, lengths, seed % 3 == 2 if complex is None else complex
    )
    text = writer.program(writer.random.randint(*statements), results or (2 if seed % 4 == 3 else 1))
    inputs = writer.inputs
    if layouts:
        inputs = {
            name: with_layout(value, writer.random.choice(LAYOUTS))
            if isinstance(value, np.ndarray)
            else value
            for name, value in inputs.items()
        }
    return text, inputs


def scaled(count):
    """`count` times the environment's TENSORCALC_TEST_SEEDS, a factor such as 0.2 or 50."""
    return max(1, round(count * float(os.environ.get("TENSORCALC_TEST_SEEDS", "1"))))


def seeds(count, family=0):
    """Seeds for one test. Families do not overlap, so that different tests meet different programs."""
    first = family * 1_000_000
    return range(first, first + scaled(count))
