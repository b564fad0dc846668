"""Entrywise functions that the array API lacks, each written once for kernels and for array libraries.

An algorithm takes a `Toolkit` and arrays of one dtype, which may be a kernel's registers. It has no branch
on a value: it computes every case and chooses. What it does not choose may be NaN or infinite.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tensorcalc.language.algorithms import gamma, normal, simple, sinc, steps

ALGORITHMS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(steps.choose, steps.patched, steps.polynomial, steps.whole_power),
        *(normal.erf, normal.erfc, normal.erfinv, normal.ndtr, normal.log_ndtr, normal.gelu),
        *(normal.mills_fraction, gamma.lgamma, gamma.digamma, gamma.polygamma),
        *(sinc.sinc, sinc.sinc_derivative),
        *(simple.angle, simple.cbrt, simple.exp2, simple.logaddexp, simple.silu),
    )
}


@dataclass(frozen=True, eq=False)
class Toolkit:
    """An array-API namespace with the algorithms added."""

    xp: Any
    #: The target's own versions, where they are as accurate and faster.
    own: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copying and pickling ask for these before there are any fields
            raise AttributeError(name)
        if name in self.own:
            return self.own[name]
        return partial(ALGORITHMS[name], self) if name in ALGORITHMS else getattr(self.xp, name)


NUMPY_TOOLKIT = Toolkit(np, {"cbrt": np.cbrt, "exp2": np.exp2, "logaddexp": np.logaddexp, "round": np.rint})
