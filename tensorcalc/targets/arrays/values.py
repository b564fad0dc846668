"""Arrays on a tape whose axes are named by indices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tensorcalc.language.expressions import Index, Tensor
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.tape import Slot, Tape


@dataclass(frozen=True, slots=True)
class Stored:
    """A tensor: the array in `slot` has these of its axes, in this order. The others have length 1."""

    slot: Slot
    axes: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Value:
    """An array with one axis for each of `axes`. An index of length 1 never has an axis."""

    slot: Slot
    axes: tuple[Index, ...]
    fresh: bool = True  # it shares memory with nothing else


@dataclass(frozen=True, slots=True)
class Recorder:
    library: Library
    tape: Tape
    tensors: Mapping[Tensor, Stored]

    def as_written(self, tensor: Tensor) -> Slot:
        """The tensor with all of its axes, in their own order."""
        stored = self.tensors[tensor]
        slot, axes = stored.slot, sorted(stored.axes)
        if tuple(axes) != stored.axes:
            slot = self.tape.call(self.library.permute(tuple(map(stored.axes.index, axes))), slot)
        is_whole = len(axes) == len(tensor.shape)
        return slot if is_whole else self.tape.call(self.library.reshape(tensor.lengths), slot)

    def permuted(self, value: Value, order: Sequence[Index]) -> Value:
        """`value` with its axes in the order that they have in `order`."""
        axes = tuple([index for index in order if index in value.axes])
        if axes == value.axes:
            return value
        permute = self.library.permute(tuple(map(value.axes.index, axes)))
        return Value(self.tape.call(permute, value.slot), axes, value.fresh)

    def aligned(self, value: Value, axes: tuple[Index, ...]) -> Slot:
        """`value` in a form that broadcasts against an array with `axes`."""
        value = self.permuted(value, axes)
        if value.axes == axes[len(axes) - len(value.axes) :]:
            return value.slot
        shape = tuple([index.length if index in value.axes else 1 for index in axes])
        return self.tape.call(self.library.reshape(shape), value.slot)

    def spread(self, value: Value, axes: tuple[Index, ...]) -> Value:
        """`value` with exactly `axes`, repeated along those that it lacks."""
        if len(value.axes) == len(axes):
            return self.permuted(value, axes)
        xp, shape = self.library.xp, lengths(axes)
        slot = self.tape.call(lambda array: xp.broadcast_to(array, shape), self.aligned(value, axes))
        return Value(slot, axes, fresh=False)

    def reshaped(self, value: Value, axes: tuple[Index, ...], shape: tuple[int, ...]) -> Slot:
        """`value` spread over `axes`, then reshaped."""
        slot = self.spread(value, axes).slot
        return slot if shape == lengths(axes) else self.tape.call(self.library.reshape(shape), slot)


def lengths(indices: Sequence[Index]) -> tuple[int, ...]:
    return tuple([index.length for index in indices])


def proper(indices: Sequence[Index]) -> tuple[Index, ...]:
    """Those of `indices` that get an axis."""
    return tuple([index for index in indices if index.length != 1])
