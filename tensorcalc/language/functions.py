"""The table of functions: how each is typed, evaluated and differentiated.

A row is all that a new function needs. With no `formula`, each target looks its name up: among its own
versions, then in `algorithms`, and then in the array library, or for kernels in the C library.

`evaluate` takes an array-API namespace and arguments of one dtype. `derivatives` holds one formula an
argument, in the notation, over the arguments `x` and `y` and the result `r`. A formula is a partial
derivative, unless it mentions the cotangent `g`: then it is the argument's whole cotangent. None means zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np

from tensorcalc.language.algorithms import NUMPY_TOOLKIT
from tensorcalc.language.algorithms.steps import is_complex

Typing = Literal["arithmetic", "inexact", "magnitude", "selection", "comparison", "logical"]


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    arity: int | None  # None: two or more
    #: arithmetic: the promoted type, booleans counting as integers. inexact: that, made floating.
    #: magnitude: that, made real. selection: the promoted type, booleans staying booleans.
    typing: Typing
    derivatives: tuple[str | None, ...] = ()
    formula: Callable[..., Any] | None = None  # None: the namespace's function of this name
    real_only: bool = False
    keeps_zero: bool = False  # f(0) = 0, so a diagonal stays a diagonal
    cost: int = 1  # roughly, in additions
    operator: bool = False  # written with a symbol, or internal: not callable by name
    #: In place of `derivatives` for complex arguments, where no one formula suits both kinds.
    complex_derivatives: tuple[str, ...] = ()
    #: Whether its algorithm has constants for float32 and float64 alone, so that longdouble is refused.
    is_fitted: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether every library rounds it the same way. The costly ones are approximations."""
        return self.cost < 20

    def evaluate(self, xp: Any, *arguments: Any) -> Any:
        if self.formula:
            return self.formula(xp, *arguments)
        return getattr(NUMPY_TOOLKIT if xp is np else xp, self.name)(*arguments)


def _abs2(xp: Any, x: Any) -> Any:
    return xp.real(x) * xp.real(x) + xp.imag(x) * xp.imag(x) if is_complex(xp, x) else x * x


def _sigmoid(xp: Any, x: Any) -> Any:
    small = xp.exp(-xp.abs(x))
    one = xp.ones_like(x)
    return xp.where(x >= 0, one, small) / (one + small)


def _softplus(xp: Any, x: Any) -> Any:
    return xp.maximum(x, xp.zeros_like(x)) + xp.log1p(xp.exp(-xp.abs(x)))


def _mul_no_nan(xp: Any, x: Any, y: Any) -> Any:
    product = x * y
    return xp.where((x == 0) | (y == 0), xp.zeros_like(product), product)


def _xlogy(xp: Any, x: Any, y: Any) -> Any:
    product = x * xp.log(y)
    return xp.where((x == 0) & (y == y), xp.zeros_like(product), product)


def _special(name: str, *derivatives: str | None, cost: int = 50, **more: Any) -> Function:
    return Function(
        name, len(derivatives), "inexact", derivatives, real_only=True, cost=cost, is_fitted=True, **more
    )


def _analytic(name: str, derivative: str, **more: Any) -> Function:
    return Function(name, 1, "inexact", (derivative,), cost=20, **more)


def _comparison(name: str, real_only: bool = True) -> Function:
    return Function(name, 2, "comparison", real_only=real_only, operator=True)


#: An order of -1 gives NaN, and so must its derivative.
_NEXT_ORDER = "where(x < 0, x, x + 1)"

# fmt: off
_ROWS = (
    # The deriver knows `add`, the two products, `where` and `cast` by their structure.
    Function("add", None, "arithmetic", formula=lambda xp, *terms: reduce(xp.add, terms), operator=True),
    Function("multiply", None, "arithmetic", formula=lambda xp, *factors: reduce(xp.multiply, factors),
             operator=True),
    Function("mul_no_nan", 2, "arithmetic", formula=_mul_no_nan, cost=3),
    Function("where", 3, "selection"),
    Function("cast", 1, "selection", keeps_zero=True, operator=True),
    Function("negative", 1, "arithmetic", ("-g",), keeps_zero=True, cost=0, operator=True),
    Function("divide", 2, "inexact", ("1/y", "-r/y"), cost=8, operator=True),
    Function("power", 2, "arithmetic", ("mul_no_nan(y, x^(y - 1.0))", "mul_no_nan(r, log(x))"),
             lambda xp, x, y: xp.pow(x, y), cost=60, operator=True),
    Function("floor_divide", 2, "arithmetic", real_only=True, cost=30, operator=True),
    Function("remainder", 2, "arithmetic", ("g", "-(x // y)"), real_only=True, cost=30, operator=True),
    _comparison("equal", real_only=False),
    _comparison("not_equal", real_only=False),
    _comparison("less"),
    _comparison("less_equal"),
    _comparison("greater"),
    _comparison("greater_equal"),
    Function("logical_and", 2, "logical", operator=True),
    Function("logical_or", 2, "logical", operator=True),
    Function("logical_not", 1, "logical", operator=True),
    _analytic("exp", "r"),
    _analytic("exp2", "log(2)*r"),
    _analytic("expm1", "exp(x)", keeps_zero=True),
    _analytic("log", "1/x"),
    _analytic("log1p", "1/(1.0 + x)", keeps_zero=True),
    _analytic("log2", "1/log(2)/x"),
    _analytic("log10", "1/log(10)/x"),
    Function("sqrt", 1, "inexact", ("0.5/r",), keeps_zero=True, cost=10),
    Function("rsqrt", 1, "inexact", ("-0.5*(r/x)",), lambda xp, x: xp.ones_like(x) / xp.sqrt(x), cost=20),
    _analytic("cbrt", "1/(3*r^2)", real_only=True, keeps_zero=True),
    _analytic("sin", "cos(x)", keeps_zero=True),
    _analytic("cos", "-sin(x)"),
    _analytic("tan", "1 + r^2", keeps_zero=True),
    _analytic("asin", "1/(sqrt(1.0 - x)*sqrt(1.0 + x))", keeps_zero=True),
    _analytic("acos", "-1/(sqrt(1.0 - x)*sqrt(1.0 + x))"),
    _analytic("atan", "1/(1 + x^2.0)", keeps_zero=True),
    # No derivative squares an argument where the square could overflow or vanish while the answer does not.
    Function("atan2", 2, "inexact", ("y/hypot(x, y)/hypot(x, y)", "-(x/hypot(x, y)/hypot(x, y))"),
             real_only=True, cost=40),
    Function("hypot", 2, "inexact", ("x/where(r == 0, 1, r)", "y/where(r == 0, 1, r)"), real_only=True,
             cost=20),
    _analytic("sinh", "cosh(x)", keeps_zero=True),
    _analytic("cosh", "sinh(x)"),
    _analytic("tanh", "1 - r^2", keeps_zero=True),
    _analytic("asinh", "1/hypot(1, x)", complex_derivatives=("1/(sqrt(1 + im*x)*sqrt(1 - im*x))",),
              keeps_zero=True),
    _analytic("acosh", "1/(sqrt(x - 1.0)*sqrt(x + 1.0))"),
    _analytic("atanh", "1/(1.0 - x)/(1.0 + x)", keeps_zero=True),
    # Written out, the derivatives of sinc would cancel near 0.
    Function("sinc", 1, "inexact", ("sinc_derivative(1, x)",), cost=35, is_fitted=True),
    Function("sinc_derivative", 2, "inexact", (None, f"sinc_derivative({_NEXT_ORDER}, y)"), cost=120,
             is_fitted=True),
    Function("angle", 1, "magnitude", ("where(x == 0, 0, im*g/conj(x))",), keeps_zero=True, cost=40),
    Function("abs", 1, "magnitude", ("g*sign(x)",), keeps_zero=True),
    Function("abs2", 1, "magnitude", ("2*g*x",), _abs2, keeps_zero=True),
    Function("sign", 1, "arithmetic", ("where(x == 0, 0, im*r*imag(conj(r)*g)*(1/abs(x)))",),
             keeps_zero=True),
    Function("floor", 1, "arithmetic", real_only=True, keeps_zero=True),
    Function("ceil", 1, "arithmetic", real_only=True, keeps_zero=True),
    Function("trunc", 1, "arithmetic", real_only=True, keeps_zero=True),
    Function("round", 1, "arithmetic", keeps_zero=True),
    Function("isnan", 1, "comparison"),
    Function("isinf", 1, "comparison"),
    Function("isfinite", 1, "comparison"),
    Function("conj", 1, "arithmetic", ("conj(g)",), keeps_zero=True),
    Function("real", 1, "magnitude", ("g",), keeps_zero=True),
    Function("imag", 1, "magnitude", ("im*g",), keeps_zero=True),
    Function("max", 2, "selection",
             ("where(x < y, 0, where(x == y, g/2, g))", "where(x > y, 0, where(x == y, g/2, g))"),
             lambda xp, x, y: xp.maximum(x, y), real_only=True),
    Function("min", 2, "selection",
             ("where(x > y, 0, where(x == y, g/2, g))", "where(x < y, 0, where(x == y, g/2, g))"),
             lambda xp, x, y: xp.minimum(x, y), real_only=True),
    Function("relu", 1, "arithmetic", ("where(x <= 0, 0, g)",),
             lambda xp, x: xp.maximum(x, xp.zeros_like(x)), real_only=True, keeps_zero=True),
    Function("sigmoid", 1, "inexact", ("r*sigmoid(0.0 - x)",), _sigmoid, real_only=True, cost=30),
    Function("softplus", 1, "inexact", ("sigmoid(x)",), _softplus, real_only=True, cost=45),
    Function("log_sigmoid", 1, "inexact", ("sigmoid(0.0 - x)",), lambda xp, x: -_softplus(xp, -x),
             real_only=True, cost=45),
    Function("silu", 1, "inexact", ("sigmoid(x) + mul_no_nan(r, sigmoid(0.0 - x))",), real_only=True,
             keeps_zero=True, cost=35),
    Function("logaddexp", 2, "inexact", ("sigmoid(where(isinf(x) & (x == y), 0, x - y))",
             "sigmoid(where(isinf(x) & (x == y), 0, y - x))"), real_only=True, cost=45),
    Function("xlogy", 2, "inexact", ("log(y)", "where((x == 0) & (y == 0), 0, x/y)"), _xlogy, real_only=True,
             cost=25),
    # With `mul_no_nan`, higher derivatives at infinity are 0 rather than NaN.
    _special("erf", "2/sqrt(pi)*mul_no_nan(g, exp(-x^2.0))", keeps_zero=True),
    _special("erfc", "-2/sqrt(pi)*mul_no_nan(g, exp(-x^2.0))"),
    _special("erfinv", "sqrt(pi)/2*exp(r^2)", keeps_zero=True),
    _special("ndtr", "1/sqrt(2*pi)*mul_no_nan(g, exp(-0.5*x^2.0))"),
    _special("gelu", "ndtr(x) + 1/sqrt(2*pi)*mul_no_nan(x, exp(-0.5*x^2.0))", keeps_zero=True),
    _special("log_ndtr", "where(x < -4, mills_fraction(1, -x) - x, exp(-0.5*x^2.0 - r)/sqrt(2*pi))", cost=75),
    _special("mills_fraction", None, "r*(r - mills_fraction(x + 1, y))", cost=100),
    _special("lgamma", "digamma(x)"),
    _special("digamma", "polygamma(1, x)"),
    _special("polygamma", None, f"polygamma({_NEXT_ORDER}, y)", cost=200),
    # It is y, and gives a warning if x is true. Derivatives of eigh and svd use it.
    Function("warn_if", 2, "selection", (None, "warn_if((x != 0) & (g != 0), g)"), lambda xp, x, y: y),
    Function("stop_gradient", 1, "selection", formula=lambda xp, x: x, keeps_zero=True, cost=0),
    # A conversion is bound as a `cast`. These stand in where types are not known, for `derive` to print.
    Function("int", 1, "selection", formula=lambda xp, x: xp.trunc(x), real_only=True),
    Function("float32", 1, "selection", ("g",), lambda xp, x: x.astype("f").astype(x.dtype), real_only=True),
    Function("float64", 1, "selection", ("g",), lambda xp, x: x, real_only=True),
    # A value that must have the same bits wherever it is read. winners.py explains.
    Function("contested", 1, "selection", ("g",), lambda xp, x: x, cost=0, operator=True),
    # The whole body of a table whose entries will all be set before any is read.
    Function("unset", 1, "selection", formula=lambda xp, x: x, cost=0, operator=True),
    # It is 0, with the derivative of x. As a whole statement, it takes the products that it is in with it.
    Function("variation", 1, "selection", ("g",), lambda xp, x: xp.zeros_like(x), cost=0),
)
# fmt: on

FUNCTIONS = {row.name: row for row in _ROWS}

#: Other spellings of functions, mostly NumPy's.
ALIASES = {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
    "rint": "round",
    "gammaln": "lgamma",
    "absolute": "abs",
    "fabs": "abs",
    "conjugate": "conj",
    "maximum": "max",
    "minimum": "min",
    "ifelse": "where",
}


@dataclass(frozen=True, slots=True)
class Reduction:
    name: str
    prefix: str  # as in `(+)`
    combine: str | None = None  # the function that joins two partial results
    identity: float | None = None


REDUCTIONS = {
    row.name: row
    for row in (
        Reduction("sum", "+", "add", 0),
        Reduction("prod", "*", "multiply", 1),
        Reduction("max", "max", "max", -math.inf),
        Reduction("min", "min", "min", math.inf),
        Reduction("all", "&", "logical_and", True),
        Reduction("any", "|", "logical_or", False),
        Reduction("mean", "mean"),
        Reduction("logsumexp", "logsumexp", identity=-math.inf),
        Reduction("argmax", "argmax"),
        Reduction("argmin", "argmin"),
    )
}
