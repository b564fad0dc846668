"""The two ways in which points are gathered into entries. Each reduction is written once for both."""

import math
from functools import cached_property

import numpy as np


class AlongAxes:
    """The points of `shape` that differ only along `axes` make one entry."""

    def __init__(self, shape, axes):
        self.shape, self.axes = tuple(shape), tuple(axes)
        self.count = math.prod(shape[axis] for axis in axes)

    def reduce(self, ufunc, points, identity):
        return ufunc.reduce(np.broadcast_to(points, self.shape), self.axes, keepdims=True, initial=identity)

    def spread(self, entries):
        return np.broadcast_to(entries, self.shape)


class ByPositions:
    """Each point belongs to the entry of an array of shape `entries` that is at its flat position."""

    def __init__(self, positions, entries):
        self.positions, self.shape, self.entries = positions, np.shape(positions), tuple(entries)

    @cached_property
    def count(self):
        return self.reduce(np.add, 1.0, 0)

    def reduce(self, ufunc, points, identity):
        points = np.broadcast_to(points, self.shape)
        result = np.full(math.prod(self.entries), identity, points.dtype)
        ufunc.at(result, np.ravel(self.positions), points.ravel())
        return result.reshape(self.entries)

    def spread(self, entries):
        return np.ravel(entries)[self.positions]
