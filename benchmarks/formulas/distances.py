"""Squared distances between the rows of two matrices, in any of the three libraries.

The shortcuts expand |x - y|² to |x|² + |y|² - 2x·y. That runs on BLAS, but loses digits wherever two points
are much closer to each other than to the origin.
"""

from types import ModuleType
from typing import Any


def by_differences(library: ModuleType, X: Any, Y: Any) -> Any:
    return ((X[:, None] - Y) ** 2).sum(-1)


def _by_product(library: ModuleType, X: Any, Y: Any) -> Any:
    D = (-2 * X) @ Y.T
    D += (X * X).sum(1)[:, None]
    D += (Y * Y).sum(1)
    return D


def _by_wider_product(library: ModuleType, X: Any, Y: Any) -> Any:
    """With the norms as two more columns, the result is written only once."""
    x, y = (X * X).sum(1)[:, None], (Y * Y).sum(1)[:, None]
    return library.hstack([-2 * X, x, library.ones_like(x)]) @ library.hstack([Y, library.ones_like(y), y]).T


SHORTCUTS = (_by_product, _by_wider_product)
