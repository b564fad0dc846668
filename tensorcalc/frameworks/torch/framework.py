"""PyTorch: tensors on the CPU run on our kernels, and others in PyTorch's own operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

import array_api_compat.torch as namespace
import numpy as np
import torch

from tensorcalc.errors import InputError
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.array_api import ArrayApi, for_the_device, in_available_type, on_its_device
from tensorcalc.frameworks.framework import Framework
from tensorcalc.frameworks.numpy import as_numpy, refuse_broadcast
from tensorcalc.frameworks.snapshots import snapshot
from tensorcalc.frameworks.torch.function import apply, has_memory, numpy_view
from tensorcalc.frameworks.torch.recording import is_recording
from tensorcalc.language.algorithms import Toolkit
from tensorcalc.language.expressions import DType, Number
from tensorcalc.language.sizes import at_sizes, current_sizes
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.arrays.library import Library, Unary

_HALF = np.dtype(np.float16)
_DTYPES = {getattr(torch, dtype.name): dtype for dtype in map(np.dtype, "?bhiqBHIQefdFD")}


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

    @property
    def matmul(self) -> Callable[[Array, Array], Array]:
        return _matmul

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=torch.contiguous_format)

    def pack(self, array: Array) -> Array:
        return array.contiguous()

    def mended(self, array: Array, is_flawed: Array, mend: Callable[[], Array]) -> Array:
        if is_recording():  # a graph has no branches
            return torch.where(is_flawed, mend(), array)
        return super().mended(array, is_flawed, mend)

    def scatter(self, target: Array, positions: Array, values: Array, combine: str) -> Array:
        if combine not in ("sum", "set") or target.dtype == torch.bool:
            return super().scatter(target, positions, values, combine)
        # One more entry takes the points that are dropped.
        longer = torch.cat([target, target.new_zeros(1)])
        if is_recording():  # `linearize` keeps what does not depend on the tangent, from one call to the next
            return (longer.index_add if combine == "sum" else longer.index_copy)(0, positions, values)[:-1]
        return (longer.index_add_ if combine == "sum" else longer.index_copy_)(0, positions, values)[:-1]


def _matmul(left: Array, right: Array) -> Array:
    if left.is_floating_point() or left.is_complex():
        return left @ right
    # Accelerators multiply no matrices of integers.
    total = left[..., :1] * right[..., :1, :]
    for place in range(1, left.shape[-1]):
        total = total + left[..., place : place + 1] * right[..., place : place + 1, :]
    return total


@dataclass(frozen=True)
class Torch(ArrayApi):
    #: The types of 16 bits among the inputs. A lone one is bound as float16; with both, each is float32.
    halves: frozenset[torch.dtype] = frozenset()

    def __str__(self) -> str:
        return f"a PyTorch tensor on {self.library.device}"

    def joined(self, other: Framework) -> Framework | None:
        if isinstance(other, Torch) and other.library == self.library:
            return replace(self, halves=self.halves | other.halves)
        return None

    @property
    def _half(self) -> torch.dtype:
        return torch.bfloat16 if self.halves == {torch.bfloat16} else torch.float16

    def owns(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def adopt(self, name: str, value: Any) -> Array:
        if torch.jit.is_tracing():
            raise InputError("torch.jit.trace cannot record a call", advice="Use torch.compile.")
        if not isinstance(value, torch.Tensor):
            array = as_numpy(name, value)
            if array.dtype not in _DTYPES.values():
                raise InputError(f"{name} has the dtype {array.dtype}, which PyTorch lacks")
            array = in_available_type(array, self.library)
            if torch.is_grad_enabled() or is_recording():
                array = snapshot(array)
            # PyTorch takes neither negative strides nor read-only memory.
            is_usable = array.flags.writeable and array.flags.aligned and min(array.strides, default=0) >= 0
            value = torch.from_numpy(array if is_usable else array.copy()).to(self.library.device)
        if value.layout != torch.strided or value.is_nested or type(value).__name__ == "MaskedTensor":
            kind = "nested" if value.is_nested else "masked" if value.layout == torch.strided else "sparse"
            raise InputError(f"{name} is a {kind} tensor", advice="Make it a plain, dense tensor first.")
        if not all([isinstance(length, int) for length in value.shape]):
            raise InputError(f"{name} has a symbolic shape, but plans are made for known lengths")
        is_other_half = value.dtype in (torch.float16, torch.bfloat16) and value.dtype != self._half
        return value.float() if is_other_half else value

    def dtype_of(self, name: str, array: Array) -> DType:
        if array.dtype == torch.bfloat16:
            return _HALF
        if array.dtype not in _DTYPES:
            raise InputError(f"{name} has the dtype {array.dtype}, which tensorcalc does not compute with")
        return _DTYPES[array.dtype]

    def number(self, name: str, array: Array, dtype: DType) -> Number:
        with suppress(RuntimeError):
            # While a graph is recorded, this may be only a symbol.
            if isinstance(value := array.item(), int | float | complex):
                return value
        cause = f"{name} sets a range or a position, so it needs one value that is known before the run"
        raise InputError(cause, advice="Pass it as a Python number.")

    def cast(self, array: Array, dtype: DType) -> Array:
        return array.to(self._half if dtype == _HALF else self.library.dtype(dtype))

    def runner(self, job: Job, arrays: Sequence[Array]) -> Runner:
        job = for_the_device(job, self.library)
        sizes = current_sizes()

        def run(tensors: Sequence[Array]) -> list[Array]:
            with at_sizes(sizes):
                return (
                    in_bfloat16(tensors)
                    if self._half == torch.bfloat16
                    else apply(job, self.library, tensors)
                )

        def in_bfloat16(tensors: Sequence[Array]) -> list[Array]:
            widened = [each.float() if each.dtype == torch.bfloat16 else each for each in tensors]
            outputs = apply(transforms.in_single_precision(job), self.library, widened)
            for place in transforms.half_results(job):
                outputs[place] = outputs[place].bfloat16()
            return outputs

        return run

    def before_update(self, array: Array) -> Array:
        # The backward pass may need the old value.
        return array.clone() if torch.is_grad_enabled() else array

    def is_writable(self, name: str, value: Any) -> bool:
        if self.owns(value):
            refuse_broadcast(name, value.shape, value.stride())
            root = value if value._base is None else value._base
            if torch.is_grad_enabled() and root.is_leaf and root.requires_grad:
                cause = f"{name} is updated, but it is a leaf that requires a gradient"
                raise InputError(cause, advice="Pass a clone, or update it under torch.no_grad().")
        return super().is_writable(name, value)

    def may_overlap(self, one: Array, two: Array) -> bool:
        try:
            plain = all(has_memory(each) and each.dtype in _DTYPES for each in (one, two))
            if plain and not (one.is_conj() or two.is_conj() or one.is_neg() or two.is_neg()):
                return np.shares_memory(numpy_view(one), numpy_view(two))
            return bool(one.numel()) and one.untyped_storage().data_ptr() == two.untyped_storage().data_ptr()
        except RuntimeError:  # a transform's wrappers have no memory of their own
            return one is two

    def write(self, target: Array, new: Array) -> Array:
        return target.copy_(new)


@cache
def _framework(device: torch.device, dtype: torch.dtype) -> Torch:
    return Torch(
        on_its_device(TorchLibrary(namespace, device)), frozenset({dtype} & {torch.float16, torch.bfloat16})
    )


def framework_for(tensor: torch.Tensor) -> Framework:
    if not isinstance(tensor, torch.Tensor):
        cause = "torch.fx.symbolic_trace cannot record a call, since its values have no shapes"
        raise InputError(cause, advice="Make the call in a function that is marked with torch.fx.wrap.")
    return _framework(tensor.device, tensor.dtype)
