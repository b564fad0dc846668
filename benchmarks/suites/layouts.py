"""The 24 patterns of the TCCG benchmark in C order, against one matrix product of the same dimensions."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from benchmarks.cases import Call, Contestant, Group, Race
from benchmarks.contractions import contestants, index_lists, operands
from benchmarks.harness import Method
from benchmarks.sizes import scaled

#: The means over 24 races even out the noise of so few turns.
METHOD = Method(rounds=2, budget=0.6, pause=0.1)

#: In these, the second operand is a small matrix.
THIN_PATTERNS = (
    *("adb,cd->cba", "acd,db->cba", "aebd,ce->dcba", "aced,eb->dcba"),
    *("dabe,ec->dcba", "dabfe,fc->edcba", "afbce,df->edcba", "dacfe,fb->edcba"),
)
OTHER_PATTERNS = (
    *("ae,dcbe->dcba", "be,dcea->dcba", "ce,deba->dcba", "ca,bc->ba"),
    *("dca,cbd->ba", "dac,bcd->ba", "dca,bd->cba", "cda,db->cba"),
    *("ceda,dbe->cba", "fbea,ecfd->dcba", "fbea,cedf->dcba", "dfae,cebf->dcba"),
    *("aged,cbfg->fedcba", "bged,cafg->fedcba", "cged,bafg->fedcba", "bgfd,caeg->fedcba"),
)
LENGTH_BY_HIGHEST_RANK = {2: 1024, 3: 160, 4: 44, 5: 20, 6: 12}
THIN_LENGTH = 24

DTYPES = ("float64", "float32", "complex128")
YARDSTICK_LIMIT = 1.15


def add_options(group: ArgumentParser) -> None:
    explanation = f"any of {', '.join(DTYPES)}; for batches too (%(default)s)"
    group.add_argument("--dtypes", type=_dtypes, default="float64", metavar="A,B", help=explanation)


def _dtypes(text: str) -> list[str]:
    names = text.split(",")
    if not set(names) <= set(DTYPES):
        raise ArgumentTypeError(f"choose from {', '.join(DTYPES)}")
    return names


def cases(options: Namespace) -> Iterator[Race]:
    for dtype in options.dtypes:
        group = Group(dtype, target=1.0, yardstick_limit=YARDSTICK_LIMIT)
        for subscripts in (*THIN_PATTERNS, *OTHER_PATTERNS):
            inputs = partial(operands, subscripts, _lengths(subscripts, options.scale), dtype)
            yardstick = Contestant("matrix product", partial(_matrix_product, subscripts), role="yardstick")
            yield Race(f"{subscripts}, {dtype}", inputs, [*contestants(subscripts), yardstick], group=group)


def _lengths(subscripts: str, scale: float) -> dict[str, int]:
    left, right, result = index_lists(subscripts)
    lengths = dict.fromkeys(left + right, LENGTH_BY_HIGHEST_RANK[max(len(left), len(right), len(result))])
    if subscripts in THIN_PATTERNS:
        lengths |= dict.fromkeys(set(right) & set(result), THIN_LENGTH)
    return {index: scaled(length, scale) for index, length in lengths.items()}


def _matrix_product(subscripts: str, A: np.ndarray, B: np.ndarray) -> Call:
    left, right, _ = index_lists(subscripts)
    inner = prod(length for index, length in zip(left, A.shape, strict=True) if index in right)
    return partial(np.matmul, A.reshape(-1, inner), B.reshape(inner, -1))
