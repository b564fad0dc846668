"""Everything about an einsum call that follows from its subscripts, shapes, dtypes and options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from tensorcalc.errors import ShapeError
from tensorcalc.interface import requests
from tensorcalc.interface.einsum.dtypes import operand_casts, result_type
from tensorcalc.interface.einsum.options import Casting, check_path
from tensorcalc.interface.einsum.subscripts import Label, Shape, broadcast
from tensorcalc.interface.shortcuts import Request
from tensorcalc.language.expressions import DType
from tensorcalc.notation.einsum import broadcast_source
from tensorcalc.pipeline import Parsed
from tensorcalc.planning.paths import Optimize

ArrayType: TypeAlias = tuple[Shape, DType]


@dataclass(frozen=True, slots=True)
class Recipe:
    """Cast some operands, run `program` through `prepare`, and cast its result to `dtype`.

    If `dtype` is that of objects, the call is NumPy's to run.
    """

    casts: Sequence[tuple[int, DType]]
    program: Parsed
    prepare: Callable[..., Request]
    dtype: DType
    #: The program gives the axes in reverse and in C order, so its transpose is in Fortran order.
    is_reversed: bool
    #: `out` is of a narrower kind, and may take the result only if that changes no entry.
    must_fit: bool


@lru_cache(maxsize=1024)
def recipe_for(
    text: str,
    operands: tuple[ArrayType, ...],
    out: ArrayType | None,
    wanted: DType | None,
    order: str,
    casting: Casting | None,
    optimize: Optimize | bool,
) -> Recipe:
    shapes, dtypes = [shape for shape, _ in operands], [dtype for _, dtype in operands]
    product = broadcast(text, shapes, sums_ellipsis=optimize is not False)
    if out is not None:
        _check_out_shape(out[0], product.shape)
    if isinstance(optimize, tuple):
        check_path(optimize, len(operands))
    # When it optimises, NumPy multiplies pairs with ufuncs, whose casting is looser.
    is_loose = casting is None and optimize is not False and len(operands) > 1
    dtype = result_type(
        dtypes, out and out[1], wanted, casting or ("same_kind" if is_loose else "safe"), is_loose
    )
    must_fit = is_loose and out is not None and not np.can_cast(dtype, out[1], "same_kind")
    has_layout = order != "K" and out is None and bool(product.output)
    is_reversed = has_layout and order == "F"
    return Recipe(
        operand_casts(dtypes, dtype, product.summed_lengths),
        _program(product.operands, product.output[::-1] if is_reversed else product.output),
        _preparer(optimize if len(operands) > 2 and not isinstance(optimize, bool) else None, has_layout),
        dtype,
        is_reversed,
        must_fit,
    )


def _check_out_shape(given: Shape, shape: Shape) -> None:
    """As in NumPy, `out` may stretch an axis of length 1, but not add one."""
    if len(given) != len(shape) or any([own not in (1, n) for own, n in zip(shape, given, strict=True)]):
        raise ShapeError(f"the result has the shape {shape}, but out has {given}")


@lru_cache(maxsize=1024)
def _program(operands: tuple[tuple[Label | None, ...], ...], output: tuple[Label, ...]) -> Parsed:
    return Parsed(broadcast_source(operands, output))


@lru_cache(maxsize=256)
def _preparer(optimize: Optimize, c_order: bool) -> Callable[..., Request]:
    """`requests.value` with its options filled in. Passed as keywords, a path would make every call new."""
    options: dict[str, object] = {"order": "C"} if c_order else {}
    if optimize is not None:
        options["optimize"] = optimize

    def prepare(program: Parsed, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Request:
        return requests.value(program, inputs, options)

    return prepare
