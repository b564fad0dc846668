"""Rodrigues' formula for the peers: a rotation about a vector, by its length."""

from collections.abc import Sequence
from typing import Any


def rotated(xp: Any, axis: Sequence[Any], point: Sequence[Any]) -> list[Any]:
    """The axis, the point and the result are three arrays each, one for each coordinate."""
    square = axis[0] * axis[0] + axis[1] * axis[1] + axis[2] * axis[2]
    # The root has no derivative at 0, where the first order is exact.
    turns = square > 0
    safe = xp.where(turns, square, 1.0)
    angle = xp.sqrt(safe)
    cosine, across = xp.where(turns, xp.cos(angle), 1.0), xp.where(turns, xp.sin(angle) / angle, 1.0)
    along = (axis[0] * point[0] + axis[1] * point[1] + axis[2] * point[2]) * (1 - cosine) / safe
    cross = [axis[i - 2] * point[i - 1] - axis[i - 1] * point[i - 2] for i in range(3)]
    return [point[i] * cosine + cross[i] * across + axis[i] * along for i in range(3)]
