"""exp, log and their kin on vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tensorcalc.kernels.vectors import Vector


def _from_library(name: str, x: Vector, *others: Vector) -> Vector:
    return x.library_call(name, *others)


_NAMES = "exp expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh pow hypot"
ELEMENTARY: dict[str, Callable[..., Vector]] = {name: partial(_from_library, name) for name in _NAMES.split()}
