"""Rodrigues' formula for the peers: a rotation about a vector, by its length."""

from typing import Any

from benchmarks.gradbench.problem import is_torch


def rotated(xp: Any, axis: Any, points: Any) -> Any:
    square = (axis * axis).sum(-1)[..., None]
    # The root has no derivative at 0, where the first order is exact.
    safe = xp.where(square > 0, square, 1.0)
    angle, along = xp.sqrt(safe), (axis * points).sum(-1)[..., None]
    cross = xp.linalg.cross(axis.expand_as(points), points) if is_torch(xp) else xp.cross(axis, points)
    cosine = xp.cos(angle)
    turned = points * cosine + cross * (xp.sin(angle) / angle) + axis * (along * (1 - cosine) / safe)
    return xp.where(square > 0, turned, points + cross)
