"""PyTorch's own operations, which run a plan on any device."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import array_api_compat.torch as namespace
import torch

from tensorcalc.frameworks.array_api import STANDARD_DTYPES, on_its_device
from tensorcalc.language.algorithms import Toolkit
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import Library, Unary

DTYPES = {getattr(torch, dtype.name): dtype for dtype in STANDARD_DTYPES}


def _round(x: Array) -> Array:
    return torch.complex(x.real.round(), x.imag.round()) if x.is_complex() else x.round()


#: One operation each, where an algorithm takes dozens. PyTorch's others lose digits in a tail or at a zero.
_OWN_FUNCTIONS = {
    "round": _round,
    **{name: getattr(torch, name) for name in ("erf", "erfc", "erfinv", "lgamma", "exp2", "logaddexp")},
}


@dataclass(frozen=True)
class TorchLibrary(Library):
    """What PyTorch lacks of the standard, and what it does better."""

    block: ClassVar[int] = 2**24

    def function(self, name: str) -> Any:
        return getattr(Toolkit(self.xp, _OWN_FUNCTIONS), name)

    def sliced(self, key: tuple[int | slice, ...]) -> Unary:
        def take(tensor: Array) -> Array:
            for axis, part in reversed(list(enumerate(key))):
                if isinstance(part, int):
                    tensor = tensor.select(axis, part)
                    continue
                positions = range(tensor.shape[axis])[part]
                rising = positions if positions.step > 0 else positions[::-1]
                tensor = tensor[(*[slice(None)] * axis, slice(rising.start, rising.stop, rising.step))]
                tensor = tensor if positions.step > 0 else tensor.flip(axis)
            return tensor

        return take

    def matmul(self, left: Array, right: Array) -> Array:
        if left.is_floating_point() or left.is_complex():
            return left @ right
        # Accelerators multiply no matrices of integers, so the terms are written out, a block at a time.
        step = max(1, self.block // (left[..., 0].numel() * right.shape[-1]))
        pieces = zip(left[..., None].split(step, -2), right[..., None, :, :].split(step, -2), strict=True)
        return sum((one * two).sum(-2, dtype=left.dtype) for one, two in pieces)

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=torch.contiguous_format)

    def pack(self, array: Array) -> Array:
        return array.contiguous()

    def scatter(self, target: Array, positions: Array, values: Array, combine: str) -> Array:
        if combine not in ("sum", "set") or target.dtype == torch.bool:
            return super().scatter(target, positions, values, combine)
        # One more entry takes the points that are dropped.
        longer = torch.cat([target, target.new_zeros(1)])
        return (longer.index_add_ if combine == "sum" else longer.index_copy_)(0, positions, values)[:-1]


@cache
def library_on(device: torch.device) -> Library:
    return on_its_device(TorchLibrary(namespace, device))
