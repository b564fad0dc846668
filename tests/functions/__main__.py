"""Prints each function's worst error in ulps on each route: `python -m tests.functions [size] [names]`."""

import sys

import numpy as np

from tests.functions import exact
from tests.functions.routes import ROUTES, evaluate, jax_compiled

size = int(sys.argv[1]) if sys.argv[1:] else 3000
print(" " * 20, *[f"{route.__name__:>28}" for route in ROUTES])
for name in sys.argv[2:] or exact.EXACT:
    for dtype in (np.float64, np.float32):
        arguments, cells = exact.arguments(name, dtype, size), []
        for route in ROUTES:
            errors = exact.errors(name, evaluate(route, name, *arguments), size, route is jax_compiled)
            cells.append(f"{errors.max():12.3g} at {arguments[-1][errors.argmax()]:<12.6g}")
        print(f"{name:12} {dtype.__name__}", *cells, flush=True)
