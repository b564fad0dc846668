"""The notation's functions and reductions, on Python numbers."""

import math
import operator

import numpy as np


def _ieee(function):
    # `math` raises where the notation wants an infinity or a NaN, so these go through NumPy's scalars.
    return lambda *arguments: function(*[argument * 1.0 for argument in arguments]).item()


def promoted(value, *others):
    """`value`, in the widest of the types of all the arguments."""
    for kind in (complex, float, int):
        if any(type(number) is kind for number in (value, *others)):
            return kind(value)
    return value


def _selecting(choose):
    def select(*values):
        if any(value != value for value in values):
            return math.nan
        return promoted(choose(values), *values)

    return select


def _integer_or_ieee(exact, inexact):
    return lambda x, y: exact(x, y) if isinstance(x, int) and isinstance(y, int) else _ieee(inexact)(x, y)


def _sign(x):
    if isinstance(x, complex):
        return x / abs(x) if x else 0j
    return x if x != x else promoted((x > 0) - (x < 0), x)


_largest, _smallest = _selecting(max), _selecting(min)
_exp, _log = _ieee(np.exp), _ieee(np.log)

FUNCTIONS = {
    "add": lambda *terms: sum(terms),
    "multiply": lambda *factors: math.prod(factors),
    "mul_no_nan": lambda x, y: promoted(0, x, y) if x == 0 or y == 0 else x * y,
    "where": lambda condition, x, y: promoted(x if condition else y, x, y),
    "negative": operator.neg,
    "divide": _ieee(np.divide),
    "power": _integer_or_ieee(operator.pow, np.power),
    "floor_divide": _integer_or_ieee(operator.floordiv, np.floor_divide),
    "remainder": _integer_or_ieee(operator.mod, np.remainder),
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": lambda x, y: bool(x and y),
    "logical_or": lambda x, y: bool(x or y),
    "logical_not": operator.not_,
    "exp": _exp,
    "expm1": _ieee(np.expm1),
    "log": _log,
    "log1p": _ieee(np.log1p),
    "log2": _ieee(np.log2),
    "log10": _ieee(np.log10),
    "sqrt": _ieee(np.sqrt),
    "sin": _ieee(np.sin),
    "cos": _ieee(np.cos),
    "tan": _ieee(np.tan),
    "asin": _ieee(np.arcsin),
    "acos": _ieee(np.arccos),
    "atan": _ieee(np.arctan),
    "atan2": _ieee(np.arctan2),
    "hypot": _ieee(np.hypot),
    "sinh": _ieee(np.sinh),
    "cosh": _ieee(np.cosh),
    "tanh": _ieee(np.tanh),
    "abs": abs,
    "abs2": lambda x: x.real * x.real + x.imag * x.imag,
    "sign": _sign,
    "floor": lambda x: x if isinstance(x, int) else np.floor(x).item(),
    "ceil": lambda x: x if isinstance(x, int) else np.ceil(x).item(),
    "conj": lambda x: x.conjugate(),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "max": _largest,
    "min": _smallest,
    "relu": lambda x: _largest(x, 0),
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "softplus": lambda x: _ieee(np.logaddexp)(x, 0),
    "stop_gradient": lambda x: x,
}


def _logsumexp(terms):
    peak = _largest(-math.inf, *terms)
    if not math.isfinite(peak):
        return peak
    return peak + math.log(sum(math.exp(term - peak) for term in terms))


def _first_winner(choose):
    def find(terms):
        not_numbers = [place for place, term in enumerate(terms) if term != term]
        return not_numbers[0] if not_numbers else terms.index(choose(terms))

    return find


#: Each takes a list of terms. `argmax` and `argmin` give a place in that list.
REDUCTIONS = {
    "sum": sum,
    "prod": math.prod,
    "max": lambda terms: _largest(*terms),
    "min": lambda terms: _smallest(*terms),
    "all": all,
    "any": any,
    "mean": lambda terms: sum(terms) / len(terms) if terms else math.nan,
    "logsumexp": _logsumexp,
    "argmax": _first_winner(max),
    "argmin": _first_winner(min),
}


def unaddressed(reduction, dtype):
    """What a scatter leaves in the entries that no point addresses."""
    if reduction in ("max", "min", "logsumexp"):
        if dtype.kind == "b":
            return reduction == "min"
        if dtype.kind == "i":
            return np.iinfo(dtype).max if reduction == "min" else np.iinfo(dtype).min
        return math.inf if reduction == "min" else -math.inf
    return 1 if reduction in ("prod", "all") else 0
