"""Constructors of typed expressions. They promote, fold constants and drop what does nothing.

Every argument of a typed call has one dtype, so no back end has promotion rules of its own. A constant
without a dtype takes that of its neighbours. `x*0` is not folded, since NaN must survive it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.language.expressions import (
    BOOLEAN,
    INTEGER,
    REAL,
    Call,
    Constant,
    DType,
    Expression,
    Index,
    Number,
    Reduce,
)
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.language.sizes import is_symbolic

Operand: TypeAlias = Expression | Number


def integer(value: int) -> Constant:
    """A formula in the sizes is never secretly 0 or 1, so that `is ZERO` and `is ONE` can be trusted."""
    if is_symbolic(value) and (0 <= value <= 1):
        value = int(value)
    return Constant(value, INTEGER)


ZERO = integer(0)
ONE = integer(1)


def is_constant(expression: Expression | None, value: Number) -> bool:
    return isinstance(expression, Constant) and expression.value == value


def is_call(expression: Expression, *functions: str) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.function in functions


def real_type(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def constant(value: Number, dtype: DType) -> Constant:
    """`value` as a `dtype`. A whole number stays a Python int, so that it prints as it was written."""
    if is_symbolic(value):
        formula: Any = value
        if dtype == INTEGER and -(2**63) <= formula < 2**63:
            return integer(formula)
        value = int(formula)
    if dtype.kind == "b":
        return Constant(bool(value), dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = int(value.real)
        return Constant((whole - limits.min) % (limits.max - limits.min + 1) + limits.min, dtype)
    if isinstance(value, complex) and value.imag == 0:
        value = value.real
    return Constant(int(value) if isinstance(value, bool) else value, dtype)


def identity(reduction: str, dtype: DType) -> Constant:
    """What `reduction` gives for no terms."""
    value = REDUCTIONS[reduction].identity or 0
    if math.isinf(value) and dtype.kind in "iu":
        value = np.iinfo(dtype).max if value > 0 else np.iinfo(dtype).min
    return constant(value, dtype)


def cast(expression: Expression, dtype: DType) -> Expression:
    """`expression` as a `dtype`; the real part, if that is real."""
    if isinstance(expression, Constant):
        if dtype.kind in "fc" and is_symbolic(expression.value):
            return Call("cast", (constant(expression.value, INTEGER),), dtype)
        if dtype == INTEGER and isinstance(expression.value, float) and not abs(expression.value) < 2**63:
            return Call("cast", (expression,), dtype)  # the run will refuse it
        keeps_imaginary = dtype.kind in "cb"
        return constant(expression.value if keeps_imaginary else expression.value.real, dtype)
    if expression.dtype == dtype:
        return expression
    if expression.dtype.kind == "c" and dtype.kind not in "cb":
        return cast(call("real", expression), dtype)
    if is_call(expression, "cast") and np.can_cast(expression.arguments[0].dtype, expression.dtype):
        return cast(expression.arguments[0], dtype)
    return Call("cast", (expression,), dtype)


def call(function: str, *operands: Operand) -> Expression:
    """The function of the table applied to `operands`, promoted to one type."""
    arguments = [each if isinstance(each, Expression) else Constant(each) for each in operands]
    if function == "where":
        return _where(cast(arguments[0], BOOLEAN), *_promote("selection", arguments[1:]))
    typing = FUNCTIONS[function].typing
    arguments = _promote(typing, arguments)
    dtype = arguments[0].dtype
    if FUNCTIONS[function].is_fitted and dtype.char in "gG":
        cause = f"{function} is not available in extended precision"
        raise InputError(cause, advice="Convert its argument to double precision first.")
    if function == "angle" and dtype.kind in "iu":
        raise InputError("angle takes no integers", advice="Write `angle(x + 0.0)`.")
    dtype = BOOLEAN if typing == "comparison" else real_type(dtype) if typing == "magnitude" else dtype
    if all([isinstance(argument, Constant) for argument in arguments]):
        return _fold(function, arguments, dtype)
    shortcut = _SHORTCUTS.get(function)
    return (shortcut and shortcut(*arguments)) or Call(function, tuple(arguments), dtype)


def add(*terms: Operand) -> Expression:
    return call("add", *terms)


def subtract(left: Operand, right: Operand) -> Expression:
    return call("add", left, negative(right) if isinstance(right, Expression) else -right)


def negative(operand: Operand) -> Expression:
    return call("negative", operand)


def multiply(*factors: Operand) -> Expression:
    return call("multiply", *factors)


def where(condition: Expression, chosen: Operand, otherwise: Operand) -> Expression:
    return call("where", condition, chosen, otherwise)


def conjunction(conditions: Iterable[Expression]) -> Expression:
    result: Expression = Constant(True, BOOLEAN)
    for condition in conditions:
        result = call("logical_and", result, condition)
    return result


def reduce(reduction: str, indices: Sequence[Index], body: Expression) -> Expression:
    """`body` reduced over `indices`."""
    if not indices:
        return body
    if any([index.extent is ZERO for index in indices]):
        return identity(reduction, body.dtype)
    if reduction != "sum":
        return Reduce(reduction, tuple(indices), body)
    if is_constant(body, 0):
        return body
    if is_call(body, "negative"):
        return negative(reduce("sum", indices, body.arguments[0]))
    used = set(body.free)
    kept = tuple([index for index in indices if index in used or index.is_ellipsis])
    total = Reduce("sum", kept, body) if kept else body
    if len(kept) == len(indices):
        return total
    return multiply(*[cast(index.extent, body.dtype) for index in indices if index not in kept], total)


def _promote(typing: str, arguments: list[Expression]) -> list[Expression]:
    dtype = arguments[0].dtype
    settled = dtype is not None and dtype.kind in ("fc" if typing == "inexact" else "fciu")
    if settled and all([argument.dtype is dtype for argument in arguments]):
        return arguments
    counts = typing in ("arithmetic", "inexact", "magnitude")
    samples: list[DType | Number] = [0.0] if typing == "inexact" else [0] if counts else []
    for argument in arguments:
        if argument.dtype is None:
            assert isinstance(argument, Constant)
            samples.append(0 if is_symbolic(argument.value) else type(argument.value)())
        else:
            samples.append(argument.dtype)
    dtype = np.result_type(*samples)
    return [cast(argument, dtype) for argument in arguments]


def _fold(function: str, arguments: Sequence[Expression], dtype: DType) -> Constant:
    written = [argument.value for argument in arguments if isinstance(argument, Constant)]
    if any(map(is_symbolic, written)):
        if function in _ON_FORMULAS and (function not in ("floor_divide", "remainder") or written[1]):
            return constant(_ON_FORMULAS[function](*written), dtype)
        written = [int(value.real) for value in written]
    whole = all([isinstance(value, int) for value in written])
    if whole and function in _EXACT and dtype == INTEGER:
        return constant(_EXACT[function](*written), dtype)
    with np.errstate(all="ignore"):
        values = [np.asarray(value, arguments[0].dtype) for value in written]
        result = np.asarray(FUNCTIONS[function].evaluate(np, *values))
    value: Number = {"f": float, "c": complex, "b": bool}.get(result.dtype.kind, int)(result)
    if isinstance(value, complex) and value.imag == 0:
        value = value.real
    if whole and isinstance(value, float) and value.is_integer() and 0 < abs(value) < 2**53:
        value = int(value)
    return constant(value, dtype)


_EXACT: dict[str, Callable[..., Number]] = {
    "add": lambda *terms: sum(terms),
    "multiply": lambda *factors: math.prod(factors),
    "negative": operator.neg,
}
_RELATIONS = dict(less="lt", less_equal="le", greater="gt", greater_equal="ge", equal="eq", not_equal="ne")  # noqa: C408
_ON_FORMULAS: dict[str, Callable[..., Number]] = {
    **_EXACT,
    "max": max,
    "min": min,
    "abs": abs,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    **{name: getattr(operator, short) for name, short in _RELATIONS.items()},
}


def _add(*terms: Expression) -> Expression:
    # Only a leading sum is merged: `a + (b - c)` was bracketed to avoid a cancellation.
    if is_call(terms[0], "add"):
        terms = (*terms[0].arguments, *terms[1:])
    kept = tuple([term for term in terms if not is_constant(term, 0)])
    return kept[0] if len(kept) == 1 else Call("add", kept, terms[0].dtype)


def split_coefficient(expression: Expression) -> tuple[list[Expression], bool, list[Expression]]:
    """The constant factors of a product, whether it is negated, and its other factors."""
    negated = is_call(expression, "negative")
    if negated:
        expression = expression.children[0]
    factors = expression.arguments if is_call(expression, "multiply") else (expression,)
    constants: list[Expression] = [factor for factor in factors if isinstance(factor, Constant)]
    return constants, negated, [factor for factor in factors if not isinstance(factor, Constant)]


def _multiply(*factors: Expression) -> Expression:
    """A flat product, with one constant at most, in front, and its sign outside."""
    dtype = factors[0].dtype
    constants: list[Expression] = []
    others: list[Expression] = []
    negated = False
    for factor in factors:
        more_constants, sign, more_others = split_coefficient(factor)
        constants += more_constants
        others += more_others
        negated ^= sign
    if constants:
        value = _fold("multiply", constants, dtype).value
        if not isinstance(value, complex) and value < 0:
            value, negated = -value, not negated
        if is_symbolic(value) or value != 1:
            others.insert(0, constant(value, dtype))
    product = others[0] if len(others) == 1 else Call("multiply", tuple(others), dtype)
    return Call("negative", (product,), dtype) if negated else product


def _mul_no_nan(left: Expression, right: Expression) -> Expression | None:
    for one, other in ((left, right), (right, left)):
        if is_constant(one, 0):
            return one
        constants, negated, rest = split_coefficient(one)
        values = [each.value for each in constants if isinstance(each, Constant)]
        if (constants or negated) and all([0 < abs(value) < math.inf for value in values]):
            inner = [multiply(*rest)] if rest else []
            pair = [*inner, other] if one is left else [other, *inner]
            product = call("mul_no_nan", *pair) if rest else other
            return multiply(*constants, -1 if negated else 1, product)
    return None


def _divide(dividend: Expression, divisor: Expression) -> Expression | None:
    if is_call(dividend, "negative"):
        return negative(call("divide", dividend.arguments[0], divisor))
    return dividend if is_constant(divisor, 1) else None


def _power(base: Expression, exponent: Expression) -> Expression | None:
    if is_constant(exponent, 0):
        return constant(1, base.dtype)
    return base if is_constant(exponent, 1) else None


def _is_widened_real(expression: Expression) -> bool:
    return is_call(expression, "cast") and expression.arguments[0].dtype.kind != "c"


def _conj(argument: Expression) -> Expression | None:
    if argument.dtype.kind != "c" or _is_widened_real(argument):
        return argument
    if is_call(argument, "conj"):
        return argument.arguments[0]
    if is_call(argument, "multiply", "negative", "divide"):
        return call(argument.function, *[call("conj", factor) for factor in argument.arguments])
    return None


def _real(argument: Expression) -> Expression | None:
    if _is_widened_real(argument):
        return cast(argument.children[0], real_type(argument.dtype))
    return None if argument.dtype.kind == "c" else argument


def _rounded(argument: Expression) -> Expression | None:
    # An integer is its own floor, but the derivative is still 0.
    return None if argument.dtype.kind in "fc" else call("stop_gradient", argument)


def _for_integers(answer: bool) -> Callable[[Expression], Expression | None]:
    return lambda argument: None if argument.dtype.kind in "fc" else Constant(answer, BOOLEAN)


def _where(condition: Expression, chosen: Expression, otherwise: Expression) -> Expression:
    if isinstance(condition, Constant):
        return chosen if condition.value else otherwise
    if chosen is otherwise or (is_constant(chosen, 0) and is_constant(otherwise, 0)):
        return chosen
    return Call("where", (condition, chosen, otherwise), chosen.dtype)


def _equal(left: Expression, right: Expression) -> Expression | None:
    return Constant(True, BOOLEAN) if left is right and isinstance(left, Index) else None


def _and(left: Expression, right: Expression) -> Expression | None:
    return right if is_constant(left, True) else left if is_constant(right, True) else None


def _extreme(function: str) -> Callable[[Expression, Expression], Expression | None]:
    def shortcut(left: Expression, right: Expression) -> Expression | None:
        if left.dtype == BOOLEAN:
            return call("logical_or" if function == "max" else "logical_and", left, right)
        return left if left is right else None

    return shortcut


def _ordering(function: str) -> Callable[[Expression, Expression], Expression | None]:
    def shortcut(left: Expression, right: Expression) -> Expression | None:
        # The array API does not order booleans.
        return call(function, cast(left, REAL), cast(right, REAL)) if left.dtype == BOOLEAN else None

    return shortcut


_SHORTCUTS: dict[str, Callable[..., Expression | None]] = {
    "add": _add,
    "multiply": _multiply,
    "mul_no_nan": _mul_no_nan,
    "negative": lambda x: x.arguments[0] if is_call(x, "negative") else None,
    "divide": _divide,
    "power": _power,
    "conj": _conj,
    "real": _real,
    "imag": lambda x: None if x.dtype.kind == "c" else constant(0, x.dtype),
    "floor": _rounded,
    "ceil": _rounded,
    "trunc": _rounded,
    "round": _rounded,
    "isnan": _for_integers(False),
    "isinf": _for_integers(False),
    "isfinite": _for_integers(True),
    "polygamma": lambda n, x: call("digamma", x) if is_constant(n, 0) else None,
    "warn_if": lambda doubt, value: value if is_constant(doubt, 0) or is_constant(value, 0) else None,
    "equal": _equal,
    "logical_and": _and,
    "max": _extreme("max"),
    "min": _extreme("min"),
    **{name: _ordering(name) for name in ("less", "less_equal", "greater", "greater_equal")},
}
