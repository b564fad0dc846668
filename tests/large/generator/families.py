"""The kinds of program, and the dtypes, sizes and options that each runs with."""

import math
from dataclasses import dataclass

from tests.large.generator.terms import PALETTES

_ANY = (*PALETTES, *["double"] * 5, *["single"] * 4)
_BLAS = ("double", "double", "single", "single", "complex", "single complex")
_REAL = ("double", "double", "single", "single", "floats")

#: Where the package changes its ways: tiny plans, compiled loops, threads, and blocks of 2^18 entries.
_SMALL = (12, 200, 2048, 4096)
_USUAL = (*_SMALL[:3], *[2**14] * 7, 20_000, 25_000, 30_000, 40_000, 2**16)
_LARGE = (2**16, 2**17, 2**17, 2**18)


@dataclass(frozen=True)
class Family:
    #: The method of `ProgramWriter` that writes the first statements.
    opening: str
    #: How often it comes round, against the others.
    share: int = 1
    palettes: tuple = _ANY
    #: The choices for the points of the largest loop.
    points: tuple = _USUAL
    #: The choices for how many statements follow the opening.
    sequels: tuple = (0, 0, 0, 1, 1, 2)
    #: The chance of a `memory_limit`.
    limited: float = 0.15
    #: The chance that inputs hold NaN, infinities or stray zeros.
    spoilt: float = 0.35
    specials: tuple = (math.nan, math.inf, -math.inf, 0)
    #: A way to differentiate that it takes more often than others do.
    favoured: str = "value_and_grad"


FAMILIES = {
    "formulas": Family("any_formula", 7),
    "chains": Family("any_formula", 3, sequels=(2, 3, 4, 6), limited=0.3),
    "products": Family("any_product", 4, _ANY + _BLAS),
    "small products": Family("plain_product", 2, _BLAS, (*_SMALL, 2**12, 2**14, 2**14, 2**16), (0,), 0),
    "matrices": Family("matrices", 2, _BLAS + tuple(PALETTES), _LARGE, (0,), 0.5),
    "networks": Family("network", 1, _ANY + _BLAS * 2, sequels=(0, 0, 1), limited=0.3),
    "scatters": Family("any_scatter", 3),
    "histograms": Family("histogram", 1, ("single", "single", *_REAL), (2**14, *_LARGE), (0,)),
    "updates": Family("any_update", 3),
    "stencils": Family("any_stencil", 2),
    "convolutions": Family("convolution", 2, _BLAS, (2**14, 2**14, 2**15), (0, 0, 0, 1), spoilt=0.6),
    "reductions": Family("plain_reduction", 4, _REAL * 2 + _ANY, _USUAL[-7:] + _LARGE, (0,), 0.25, 0.75),
    "infinite sums": Family("weighted_sum", 2, _REAL, _USUAL[-6:], (0,), 0.05, 1, (math.inf, 0)),
    "searches": Family("search", 2, _REAL),
    "softmaxes": Family("softmax", 2, _REAL, limited=0.4),
    "distances": Family("distance", 2, _BLAS),
    "quotients": Family("quotient", 1, _REAL),
    "integers": Family("weak_integers", 1, ("integers", "bytes"), favoured="derive"),
    "decompositions": Family("decomposition", 3, _BLAS, (12, 200, 2048, 2**14, 2**16)),
    "masked products": Family("masked_product", 1, _BLAS, (4096, 2**14, 2**15), (0,), spoilt=0.9),
    "tropical products": Family("tropical", 1, _REAL, (2**15, 2**16), (0, 0, 0, 1), spoilt=0.7),
    "long sums": Family("long_sum", 1, ("single", "single", "single complex"), _LARGE, (0,)),
    "looped products": Family("looped", 1, _BLAS, (1,), (0,), 0.05),
    "symmetric products": Family("symmetric", 1, _BLAS, (1,), (0,), 0.05, 0.15),
    "batches": Family("batch", 2, _BLAS + _BLAS + tuple(PALETTES), (2**14, 2**15, 2**15), (0, 0, 0, 1), 0.05),
    "transposes": Family("transpose", 1, _ANY, (2**14, *_LARGE), (0,)),
    "blocks": Family("uncompiled", 1, ("half", "complex", "single complex"), (2**18,), (0,)),
}
