"""The notation's entrywise functions and their derivatives, on traced arrays."""

import operator
from dataclasses import replace

import numpy as np

from tests.large.oracle import estimates, tracing
from tests.large.oracle.estimates import NOT_FINITE, UNKNOWN, applied, compared, exact
from tests.large.oracle.tracing import scaling, traced

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _sigmoid(x):
    """Far below 0, `exp(-x)` would overflow while the value is still a subnormal number."""
    return np.where(np.real(x) < -700, np.exp(x), 1 / (1 + np.exp(-x)))


def _over_squared_radius(top, y, x):
    return top / np.hypot(y, x) / np.hypot(y, x)


#: Each function, then its derivative to each argument. These give floating-point results.
INEXACT = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, lambda x: 1 / x),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "log2": (np.log2, lambda x: 1 / (x * np.log(2))),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10))),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "root_of_squares": (np.sqrt, lambda x: np.where(x == 0, 0, 0.5 / np.sqrt(x))),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: 1 / np.cos(x) ** 2),
    "asin": (np.arcsin, lambda x: 1 / np.sqrt((1 - x) * (1 + x))),
    "acos": (np.arccos, lambda x: -1 / np.sqrt((1 - x) * (1 + x))),
    "atan": (np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": (np.sinh, np.cosh),
    "cosh": (np.cosh, np.sinh),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "sigmoid": (_sigmoid, lambda x: _sigmoid(x) * _sigmoid(-x)),
    "softplus": (lambda x: np.logaddexp(x, 0), _sigmoid),
    "atan2": (
        np.arctan2,
        lambda y, x: _over_squared_radius(x, y, x),
        lambda y, x: _over_squared_radius(-y, y, x),
    ),
}
#: These keep integers, and round floats.
ROUNDED = {
    "^": (
        np.power,
        lambda x, p: np.where(p == 0, 0, p * x ** (p - 1)),
        lambda x, p: np.where((x == 0) & (p.real > 0), 0, x**p * np.log(x)),
    ),
    "%": (np.remainder, lambda x, y: np.ones_like(x * y), lambda x, y: -(x // y)),
    "abs2": (lambda x: np.abs(x) ** 2, lambda x: 2 * np.conj(x)),
}
#: These round no real number. A missing derivative is zero.
EXACT = {
    "abs": (np.abs, lambda x: np.conj(np.sign(x))),
    "relu": (lambda x: np.maximum(x, 0), lambda x: (x > 0) * 1.0),
    "max": (np.maximum, lambda x, y: (x > y) + (x == y) / 2, lambda x, y: (x < y) + (x == y) / 2),
    "min": (np.minimum, lambda x, y: (x < y) + (x == y) / 2, lambda x, y: (x > y) + (x == y) / 2),
    "sign": (np.sign,),
    "floor": (np.floor,),
    "ceil": (np.ceil,),
    "//": (np.floor_divide,),
    "&": (np.minimum,),
    "|": (np.maximum,),
    "~": (lambda x: 1 - x,),
}
#: At an infinity, other derivatives depend on how they are written.
_SETTLED_AT_INFINITY = ("exp", "tanh", "sigmoid", "softplus", "abs", "relu", "max", "min")


def _without_poles(name, arguments):
    """Looking at the two ends of an argument's range misses what a function does between them."""
    first = arguments[0]
    if name in ("sin", "cos", "tan", "%") or (first.value.dtype.kind == "c" and name in INEXACT):
        return [first.unknown_where(first.error > 0.1), *arguments[1:]]
    if name == "^":
        exponent = arguments[1].value.real
        is_near_pole = np.any(exponent < 1) & (4 * first.error > first.magnitude)
        # C's pow and a square root disagree on a root of -inf.
        is_root_of_infinity = np.any(exponent % 1 > 0) & (first.value == -np.inf)
        return [first.unknown_where(is_near_pole | is_root_of_infinity), arguments[1]]
    return arguments


def evaluate(name, operands, dtype):
    """A function of operands that have been promoted. `dtype` is that of its result."""
    first = operands[0]
    match name:
        case "conj":
            return replace(tracing.conjugated(first), dtype=dtype)
        case "real":
            return traced(first.estimate.real(), dtype, [tracing.entrywise(first)])
        case "imag" if first.dtype.kind == "c":
            return evaluate("real", [tracing.multiplied(first, _filled(-1j, first), first.dtype)], dtype)
        case "stop_gradient":
            return traced(first.estimate, dtype)
        case "mul_no_nan":
            zeros = [compared(operator.eq, each.estimate, exact(0)) for each in operands]
            either = applied(np.maximum, zeros, dtype, is_exact=True)
            product = tracing.multiplied(*operands, dtype)
            return replace(product, estimate=estimates.selected(either, exact(0), product.estimate))

    function, *derivatives = (INEXACT | ROUNDED | EXACT)[name]
    arguments = _without_poles(name, [each.estimate for each in operands])
    is_exact = (name in EXACT and first.dtype.kind != "c") or dtype.kind in "iu"
    result = applied(function, arguments, dtype, is_exact)
    if name == "%":
        # Across a jump, it is farthest from its value at the jump itself, not at the end of the range.
        result = replace(result, error=np.asarray(result.error + 4 * arguments[0].error))
    if first.dtype.kind == "c" and name in ("abs", "abs2"):
        # These do not change at the same rate in every direction, and only the real one was tried.
        rate = 1 if name == "abs" else 2 * arguments[0].magnitude + arguments[0].error
        result = replace(result, error=np.asarray(result.error + rate * arguments[0].error))

    def slope(derivative):
        partial = applied(derivative, arguments, first.dtype, is_exact=name in EXACT and is_exact)
        if name in ("tanh", "sigmoid"):
            # Their derivatives may be written as 1 minus something, which cancels.
            partial = replace(partial, error=partial.error + estimates.rounding(1.0, 8, dtype))
        if name == "abs" and first.dtype.kind == "c":
            turn = 2 * arguments[0].error / np.maximum(arguments[0].magnitude, 1e-300)
            partial = replace(partial, error=partial.error + np.minimum(turn, 2))
        is_odd = np.isnan if name in _SETTLED_AT_INFINITY else lambda values: ~np.isfinite(values)
        return partial.unknown_where(
            is_odd(sum(each.value for each in arguments)) | ~np.isfinite(partial.value)
        )

    links = [
        scaling(operand, lambda derivative=derivative: slope(derivative))
        for operand, derivative in zip(operands, derivatives, strict=False)
    ]
    return traced(result, dtype, links)


def _filled(number, model):
    return tracing.constant(np.full((1,) * len(model.shape), number), model.dtype)


def reciprocal(operand, dtype):
    divisor = operand.estimate
    divisor = divisor.unknown_where(4 * divisor.error > divisor.magnitude)
    result = applied(np.reciprocal, [divisor], dtype)
    # The sign of a zero that was computed is not promised.
    doubt = np.where(divisor.value == 0, NOT_FINITE, result.doubt)
    doubt = np.where(result.doubt == UNKNOWN, UNKNOWN, doubt)
    result = estimates.settled(result.value, result.size, result.error, doubt, dtype, divisor)

    def slope():
        square = estimates.multiplied(result, result, dtype).negated()
        return square.unknown_where(~np.isfinite(square.value + divisor.value))

    return traced(result, dtype, [scaling(operand, slope)])
