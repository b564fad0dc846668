"""The functions of real numbers in mpmath, arguments that cover their ranges, and errors against them."""

from functools import cache

import mpmath as mp
import numpy as np

from tests.targets.test_elementary import neighbourhoods

DIGITS = 40


def _ndtr(x):
    if abs(x) > 1e6:  # mpmath's own series overflows far out
        return mp.npdf(x) / -x * (1 - x**-2 + 3 * x**-4) if x < 0 else mp.mpf(1)
    return mp.ncdf(x)


def _polygamma(n, x):
    if x > 1e20:
        return (-1) ** (n + 1) * mp.factorial(n - 1) / x**n * (1 + n / (2 * x))
    if x > 0:
        return mp.psi(int(n), x)
    # mpmath would add every term from `x` up to 0.
    left, sign = x - mp.floor(x), (-1) ** (n + 1)
    return mp.psi(int(n), left) + sign * (mp.psi(int(n), mp.ceil(x) - x) - mp.psi(int(n), 1 - x))


EXACT = {
    "erf": lambda x: mp.erf(x) if abs(x) < 100 else mp.sign(x),
    "erfc": lambda x: 2 * _ndtr(-x * mp.sqrt(2)),
    "erfinv": mp.erfinv,
    "ndtr": _ndtr,
    "log_ndtr": lambda x: mp.log(_ndtr(x)) if x < 0 else mp.log1p(-_ndtr(-x)),
    "gelu": lambda x: x * _ndtr(x),
    "lgamma": lambda x: mp.loggamma(x).real,
    "digamma": lambda x: mp.digamma(x) if x > -10 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
    "polygamma": _polygamma,
    "silu": lambda x: x / (1 + mp.exp(-x)),
    "log_sigmoid": lambda x: -mp.log1p(mp.exp(-x)),
    "logaddexp": lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y))),
    "xlogy": lambda x, y: x * mp.log(y),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "exp2": lambda x: 2**x,
    "asinh": mp.asinh,
    "acosh": mp.acosh,
    "atanh": mp.atanh,
    "sinc": mp.sincpi,
}
#: Zeros, and the points at which an algorithm changes its method.
_SEAMS = [0.5, 1, 1.4616321449683623, 2, 3, 4, 6, 8, 15.5, 40, 87, 708, 2.0**-60, np.sqrt(1 - np.exp(-6))]


@cache
def arguments(name, dtype, size):
    """Finite ones at which the function is finite, though it may overflow."""
    random, info = np.random.default_rng(0), np.finfo(dtype)

    def spread(low, high):
        signed = random.choice([-1, 1], size) * random.uniform(1, 2 - info.eps, size)
        return np.ldexp(signed, random.integers(low, high, size))

    underflow = -np.log(float(info.smallest_subnormal))
    ends = (1, 3, 9, np.sqrt(2 * underflow) + 1, 1.5 * underflow)
    parts = [
        *(spread(info.minexp - info.nmant, info.maxexp), spread(-20, 20)),
        *(1 + spread(-info.nmant, 0), -1 + spread(-info.nmant, 0)),
        *[random.uniform(-end, end, size) for end in ends],
        neighbourhoods(_SEAMS, dtype, 1),
        np.array([info.max, -info.max, info.tiny, info.smallest_subnormal, -info.smallest_subnormal]),
    ]
    x = np.concatenate(parts).astype(dtype)
    if name in ("lgamma", "digamma", "polygamma"):
        x = x[(x > 0) | (x != np.floor(x))]
    domains = {"erfinv": abs(x) < 1, "atanh": abs(x) < 1, "acosh": x >= 1, "rsqrt": x > 0}
    x = x[domains.get(name, x != 0)]
    if name == "polygamma":
        x = x[::3]
        return random.choice([1, 1, 2, 2, 3, 4, 7, 20, 60], len(x)).astype(dtype), x
    if name == "logaddexp":
        return x, np.where(random.random(len(x)) < 0.5, random.permutation(x), x * 0.9)
    return (x, abs(random.permutation(x))) if name == "xlogy" else (x,)


def _size_of_terms(name, row):
    """Where a function has zeros that come from a difference, its error is measured against the terms."""
    x = row[-1]
    if name in ("lgamma", "digamma") and x < 0:
        return max(1, abs(EXACT[name](1 - x)))
    if name == "polygamma" and x < 0:
        return mp.factorial(row[0]) / abs(x - mp.nint(x)) ** (row[0] + 1)
    return mp.log1p(mp.exp(-abs(row[0] - x))) if name == "logaddexp" else 0


@cache
def reference(name, dtype, size):
    """For each argument: the nearest float, the ulp, and the ulps from that float to the exact value."""
    info, rows = np.finfo(dtype), []
    with mp.workdps(DIGITS), np.errstate(over="ignore"):
        for row in zip(*arguments(name, dtype, size), strict=True):
            row = [mp.mpf(float(each)) for each in row]
            exact = EXACT[name](*row)
            scale = min(max(abs(exact), _size_of_terms(name, row), float(info.tiny)), float(info.max))
            nearest, ulp = float(dtype(float(exact))), mp.ldexp(1, mp.frexp(scale)[1] - 1 - info.nmant)
            rows.append((nearest, float(ulp), float((exact - nearest) / ulp) if np.isfinite(nearest) else 0))
    return np.array(rows).T


def errors(name, actual, size, flushes=False):
    """In ulps; for polygamma, divided by `n + 1`. XLA `flushes` subnormal terms to zero."""
    dtype = actual.dtype.type
    nearest, ulp, offset = reference(name, dtype, size)
    inputs, tiny = arguments(name, dtype, size), np.finfo(dtype).tiny
    with np.errstate(all="ignore"):
        found = np.where(actual == nearest, abs(offset), abs((actual - nearest) / ulp - offset))
    found = np.where(np.isnan(found), np.inf, found)
    if flushes:
        is_lost = np.maximum(abs(nearest), abs(actual)) < tiny / np.finfo(dtype).eps
        found[is_lost | (abs(np.array(inputs)) < tiny).any(axis=0)] = 0
    return found / (inputs[0] + 1) if name == "polygamma" else found
