"""The notation's functions and reductions, on Python numbers."""

import math
import operator
from functools import cache
from importlib import import_module

import numpy as np


def _ieee(function):
    # `math` raises where the notation wants an infinity or a NaN, so these go through NumPy's scalars.
    return lambda *arguments: function(*[argument * 1.0 for argument in arguments]).item()


def _special(name):
    # Imported late, since the kernels' tests also run where there is no SciPy.
    return _ieee(lambda *arguments: getattr(import_module("scipy.special"), name)(*arguments))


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


def _whole(function):
    return lambda x: x if isinstance(x, int) else function(x).item()


def _polygamma(n, x):
    return _special("polygamma")(n, x) if n >= 0 and float(n).is_integer() else math.nan


_quadrature = cache(np.polynomial.legendre.leggauss)


def _sinc_derivative(n, x):
    """sinc is the integral of cos(πxu) from 0 to 1."""
    nodes, weights = _quadrature(100)
    rates = (nodes + 1) * math.pi / 2
    return np.sum(weights / 2 * rates**n * np.cos(rates * x + n * math.pi / 2)).item()


def _mills_fraction(n, x):
    rest = 0.0
    for numerator in range(int(n) + 500, int(n) - 1, -1):
        rest = numerator / (x + rest) if x >= 4 else math.nan
    return rest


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
    "asinh": _ieee(np.arcsinh),
    "acosh": _ieee(np.arccosh),
    "atanh": _ieee(np.arctanh),
    "exp2": _ieee(np.exp2),
    "rsqrt": _ieee(lambda x: 1 / np.sqrt(x)),
    "cbrt": _ieee(np.cbrt),
    "sinc": _ieee(np.sinc),
    "sinc_derivative": _sinc_derivative,
    "abs": abs,
    "abs2": lambda x: x.real * x.real + x.imag * x.imag,
    "sign": _sign,
    "floor": _whole(np.floor),
    "ceil": _whole(np.ceil),
    "trunc": _whole(np.trunc),
    "round": _whole(np.rint),
    "isnan": _ieee(np.isnan),
    "isinf": _ieee(np.isinf),
    "isfinite": _ieee(np.isfinite),
    "angle": _ieee(np.angle),
    "conj": lambda x: x.conjugate(),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "max": _largest,
    "min": _smallest,
    "relu": lambda x: _largest(x, 0),
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "softplus": lambda x: _ieee(np.logaddexp)(x, 0),
    "log_sigmoid": _special("log_expit"),
    "silu": lambda x: 0.0 if x == -math.inf else x / (1 + _exp(-x)),
    "gelu": lambda x: 0.0 if x == -math.inf else x * _special("ndtr")(x),
    "logaddexp": _ieee(np.logaddexp),
    "xlogy": _special("xlogy"),
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "erfinv": _special("erfinv"),
    "ndtr": _special("ndtr"),
    "log_ndtr": _special("log_ndtr"),
    "mills_fraction": _mills_fraction,
    "lgamma": lambda x: math.inf if x == -math.inf else _special("gammaln")(x),
    "digamma": _special("digamma"),
    "polygamma": _polygamma,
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
