"""Entrywise functions on a million entries, beside NumPy's or SciPy's."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import tensorcalc as tc
from benchmarks.cases import OURS, Call, Contestant, Race
from benchmarks.harness import Method
from benchmarks.sizes import scaled

METHOD = Method(rounds=3, budget=0.6, pause=0.02)

TARGET = 1.0
ENTRIES = 10**6
Range = tuple[float, float]


def _special() -> Any:
    return import_module("scipy.special")


def _of_scipy(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(_special(), name)(*arguments)


#: By formula: the peer's way, and the range of each argument.
WITH_SCIPY: dict[str, tuple[Callable[..., Any], *tuple[Range, ...]]] = {
    "erf(x)": (_of_scipy("erf"), (-4, 4)),
    "erfc(x)": (_of_scipy("erfc"), (-4, 8)),
    "erfinv(x)": (_of_scipy("erfinv"), (-0.99999, 0.99999)),
    "ndtr(x)": (_of_scipy("ndtr"), (-6, 6)),
    "log_ndtr(x)": (_of_scipy("log_ndtr"), (-20, 6)),
    "lgamma(x)": (_of_scipy("gammaln"), (0.01, 50)),
    "digamma(x)": (_of_scipy("digamma"), (0.01, 50)),
    "polygamma(1, x)": (lambda x: _special().zeta(2, x), (0.01, 50)),
    "xlogy(x, y)": (_of_scipy("xlogy"), (0, 5), (0.001, 1)),
    "gelu(x)": (lambda x: x * _special().ndtr(x), (-6, 6)),
    "log_sigmoid(x)": (_of_scipy("log_expit"), (-10, 10)),
}
WITH_NUMPY: dict[str, tuple[Callable[..., Any], *tuple[Range, ...]]] = {
    "silu(x)": (lambda x: x / (1 + np.exp(-x)), (-10, 10)),
    "logaddexp(x, y)": (np.logaddexp, (-20, 0), (-20, 0)),
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), (0.01, 100)),
    "cbrt(x)": (np.cbrt, (-100, 100)),
    "exp2(x)": (np.exp2, (-20, 20)),
    "asinh(x)": (np.asinh, (-10, 10)),
    "acosh(x)": (np.acosh, (1, 20)),
    "atanh(x)": (np.atanh, (-0.99, 0.99)),
    "sinc(x)": (np.sinc, (-10, 10)),
    "angle(x)": (np.angle, (-10, 10)),
    "round(x)": (np.rint, (-100, 100)),
    "trunc(x)": (np.trunc, (-100, 100)),
    "isnan(x)": (np.isnan, (-1, 1)),
    "isinf(x)": (np.isinf, (-1, 1)),
    "isfinite(x)": (np.isfinite, (-1, 1)),
    "x % y": (np.remainder, (-100, 100), (0.5, 7)),
    "x // y": (np.floor_divide, (-100, 100), (0.5, 7)),
    "x^y": (np.pow, (0.01, 10), (-3, 3)),
    "asin(x)": (np.asin, (-1, 1)),
    "acos(x)": (np.acos, (-1, 1)),
    "atan2(x, y)": (np.atan2, (-1, 1), (-1, 1)),
}
_AS_IN_NUMPY = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan", "sinh", "cosh"),
    *("tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "sinc", "angle", "round"),
    *("isnan", "isinf", "isfinite"),
)
#: The ranges are those of both parts.
COMPLEX: dict[str, tuple[Callable[..., Any], *tuple[Range, ...]]] = {
    **{f"{name}(x)": (getattr(np, name), (-3, 3)) for name in _AS_IN_NUMPY},
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), (-3, 3)),
    "x^y": (np.pow, (-3, 3), (-1, 1)),
}


def _inputs(ranges: list[Range], dtype: str, length: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    parts = [random.uniform(*ends, (2, length)) for ends in ranges]
    arrays = [real + 1j * imag if dtype.startswith("complex") else real for real, imag in parts]
    return {name: array.astype(dtype) for name, array in zip("xy", arrays, strict=False)}


def _comparable(formula: str, call: Call) -> Call:
    """The harness subtracts results, which NumPy does not do for booleans."""
    return (lambda: call().view(np.int8)) if formula.startswith("is") else call


def _ours(formula: str, **inputs: Any) -> Call:
    text = "r[i] := " + re.sub(r"\b[xy]\b", r"\g<0>[i]", formula)
    return _comparable(formula, partial(tc.contract, text, **inputs))


def _theirs(formula: str, function: Callable[..., Any], **inputs: Any) -> Call:
    return _comparable(formula, partial(function, *inputs.values()))


def cases(options: Namespace) -> Iterator[Race]:
    for table, peer, dtypes in (
        (WITH_SCIPY, "scipy", ("float64", "float32")),
        (WITH_NUMPY, "numpy", ("float64", "float32")),
        (COMPLEX, "numpy", ("complex128", "complex64")),
    ):
        for formula, (function, *ranges) in table.items():
            contestants = [
                Contestant(OURS, partial(_ours, formula), role="ours"),
                Contestant(peer, partial(_theirs, formula, function), needs=[peer]),
            ]
            for dtype in dtypes:
                inputs = partial(_inputs, ranges, dtype, scaled(ENTRIES, options.scale))
                yield Race(f"{formula}, {dtype}", inputs, contestants, {"target": TARGET})
