"""The dtypes of `numpy.einsum`, and the casts round a product that make the notation's rules give them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorcalc.errors import LimitError
from tensorcalc.interface.einsum.errors import InputTypeError
from tensorcalc.interface.einsum.options import Casting
from tensorcalc.language.expressions import DType

#: Powers of two that a count may reach in a floating type, with room to spare for rounding.
_COUNTERS: Sequence[tuple[int, DType]] = ((120, np.dtype(np.float32)), (1016, np.dtype(np.float64)))


def result_type(
    operands: Sequence[DType], out: DType | None, wanted: DType | None, casting: Casting, is_loose: bool
) -> DType:
    """The type in which NumPy multiplies and adds. Unless one is `wanted`, `out` takes part in promotion."""
    given = {f"x{number}": dtype for number, dtype in enumerate(operands)}
    if out is not None:
        given["out"] = out
    for name, each in [*given.items(), ("dtype", wanted)]:
        if each is not None and each.kind not in "biufcO":
            raise InputTypeError(
                f"einsum works on numbers, booleans and objects, but {name} is of the type {each}"
            )
    dtype = np.result_type(*given.values()) if wanted is None else wanted
    casts = [(name, own, dtype) for name, own in given.items() if name != "out"]
    # NumPy's own loop adds into `out`, so that has to convert both ways.
    if out is not None and not is_loose:
        casts = [("the result", dtype, out), *casts, ("out", out, dtype)]
    for name, source, target in casts:
        if not np.can_cast(source, target, casting):
            cause = f"{name} cannot be cast from {source} to {target} with casting={casting!r}"
            needed = "same_kind" if np.can_cast(source, target, "same_kind") else "unsafe"
            raise InputTypeError(cause, advice=f"casting={needed!r} allows it.")
    return dtype


def operand_casts(
    operands: Sequence[DType], dtype: DType, summed_lengths: Sequence[int]
) -> list[tuple[int, DType]]:
    """Which operands to cast to what, in order, so that their product cast to `dtype` is NumPy's result.

    The notation widens integers that it sums. Casting back gives what wrapping at each step would.
    """
    dtype = dtype.newbyteorder("=")
    # The planner promotes floats as NumPy does, and needs no copy for it.
    promotes = np.result_type(*operands) == dtype
    casts = [
        (number, dtype)
        for number, own in enumerate(operands)
        if own != dtype and not (promotes and own.kind in "fc")
    ]
    if dtype.kind == "b":
        counter = _counting_type(math.prod(summed_lengths))
        casts += [(number, counter) for number in range(len(operands))]
    return casts


def _counting_type(terms: int) -> DType:
    """An `or` of `and`s is a count that is not zero. Floats count on BLAS, and never wrap round to zero."""
    for bits, dtype in _COUNTERS:
        if terms.bit_length() <= bits:
            return dtype
    raise LimitError(f"a sum of booleans can have 2^{bits} terms, but this has 2^{terms.bit_length() - 1}")
