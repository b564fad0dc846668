"""The public function `einsum`."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import Parameter
from typing import Any, Never

import numpy as np

from tensorcalc.errors import InputError, callers_code
from tensorcalc.frameworks.detection import framework_of
from tensorcalc.frameworks.framework import PLAIN, Framework
from tensorcalc.interface.einsum.errors import InputTypeError
from tensorcalc.interface.einsum.objects import as_objects, object_product
from tensorcalc.interface.einsum.options import (
    checked_casting,
    checked_dtype,
    checked_optimize,
    checked_order,
)
from tensorcalc.interface.einsum.recipes import ArrayType, recipe_for
from tensorcalc.interface.einsum.subscripts import as_text
from tensorcalc.interface.entry import entry_point
from tensorcalc.interface.shortcuts import answer
from tensorcalc.language.expressions import DType
from tensorcalc.planning.target import Array


class _Default(str):
    """A keyword's value when the caller has not chosen one."""


_SAFE = _Default("safe")


@entry_point
def einsum(
    subscripts: Any = Parameter.empty,  # required, but its absence is a ValueError in NumPy
    /,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str | None = "K",
    casting: str = _SAFE,
    optimize: Any = None,
    **unknown: Never,
) -> Any:
    """What `numpy.einsum` gives, with its arguments and its broadcasting and dtype rules, but never a view.

    Args:
        subscripts: A string such as `"ij,jk->ik"`. In the interleaved form, the first operand.
        *operands: Dense arrays, of any library that `contract` takes. In the interleaved form, each is
            followed by a list of its labels, and the result's labels may come last.
        out: An array to write the result into. It may overlap an operand, and is unchanged after an error.
        dtype: The type to compute in. By default, the common type of the operands.
        order: The layout of a NumPy result: `"C"`, `"F"`, `"A"`, or `"K"`, which leaves it to the planner.
        casting: The casts that are allowed: `"no"`, `"equiv"`, `"safe"`, `"same_kind"` or `"unsafe"`.
        optimize: The name of a search, a path, or an optimiser. `None`, `False` and `True` all leave the
            order to the planner.

    Returns:
        A new array, or `out` if it is given.

    Raises:
        TensorCalcError: The subscripts, shapes, types or options do not fit. It is also of the type that
            NumPy raises.

    Example:
        >>> einsum("...j,j", [[1, 2], [3, 4]], [1, 10])
        array([21, 43])
        >>> einsum([[1, 2], [3, 4]], [0, 1], [10], [1], [0], dtype=float)
        array([30., 70.])
    """
    if unknown:
        advice = "Its keywords are out, dtype, order, casting and optimize."
        raise InputTypeError(f"einsum has no keyword {next(iter(unknown))}", advice=advice)
    if type(subscripts) is not str:
        subscripts, operands = as_text(subscripts, operands)
    framework = PLAIN
    types = [(each.shape, each.dtype) for each in operands if type(each) is np.ndarray]
    if len(types) < len(operands) or not (out is None or type(out) is np.ndarray):
        framework, operands, types = _adopted(operands, out)
    order = checked_order(order, operands)
    optimize = False if optimize is None else checked_optimize(optimize)
    recipe = recipe_for(
        subscripts,
        tuple(types),
        None if out is None else _type_of_out(framework, out),
        None if dtype is None else checked_dtype(dtype),
        order if framework is PLAIN else "K",
        None if casting is _SAFE else checked_casting(casting),
        optimize,
    )
    if framework is not PLAIN and recipe.dtype.kind == "O":
        raise InputTypeError(f"an operand is {framework}, which cannot hold Python objects")
    if recipe.casts:
        arrays = list(operands)
        for number, wanted in recipe.casts:
            arrays[number] = _converted(framework, arrays[number], wanted)
        operands = tuple(arrays)
    if recipe.dtype.kind == "O":
        result = object_product(subscripts, operands, out, order, optimize)
    else:
        result = _converted(framework, answer(recipe.prepare, recipe.program, operands, {}), recipe.dtype)
        result = result.T if recipe.is_reversed else result
    if out is None:
        return result
    stored = _converted(framework, result, framework.dtype_of("out", out))
    if recipe.must_fit and not (framework is PLAIN and np.array_equal(stored, result)):
        cause = f"the result cannot be cast from {result.dtype} to {stored.dtype}, and stay the same"
        raise InputTypeError(cause, advice="casting='unsafe' allows it.")
    # The result is complete and has memory of its own, so `out` may overlap an operand.
    if framework.write(out, stored) is not out:
        raise InputError(f"out is {framework}, which cannot be written to", advice="Use what einsum returns.")
    return out


def _adopted(operands: Sequence[Any], out: object) -> tuple[Framework, tuple[Array, ...], list[ArrayType]]:
    named = {f"x{number}": operand for number, operand in enumerate(operands)}
    framework = framework_of({**named, "out": out})
    arrays, types = [], []
    for name, operand in named.items():
        try:
            array = framework.adopt(name, operand)
        except InputError as refusal:
            if framework is not PLAIN:
                raise
            array = as_objects(operand, refusal)
        dtype = framework.dtype_of(name, array)
        # In `numpy.einsum` no scalar is weak, and a product with a NumPy scalar never is.
        arrays.append(array * dtype.type(1) if framework.is_weak(array) else array)
        types.append((framework.shape(array), dtype))
    return framework, tuple(arrays), types


def _type_of_out(framework: Framework, out: Any) -> ArrayType:
    if (framework is PLAIN and not isinstance(out, np.ndarray)) or not framework.is_writable("out", out):
        raise InputTypeError(f"out must be an array that can be written to, not a {type(out).__name__}")
    return framework.shape(out), framework.dtype_of("out", out)


def _converted(framework: Framework, array: Array, dtype: DType) -> Array:
    own = framework.dtype_of("the result", array)
    if own == dtype:
        return array
    if own.kind == "O":
        with callers_code():  # objects convert themselves
            return framework.cast(array, dtype)
    return framework.cast(framework.real(array) if own.kind == "c" and dtype.kind in "iuf" else array, dtype)
