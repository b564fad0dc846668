"""PyTorch: a call becomes one operator, which runs our kernels on the CPU, and elsewhere its operations."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch

from tensorcalc.binding.environment import ANY
from tensorcalc.errors import InputError
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.array_api import ArrayApi, in_available_type, narrowings
from tensorcalc.frameworks.framework import KEYS, Framework
from tensorcalc.frameworks.numpy import as_numpy, refuse_broadcast
from tensorcalc.frameworks.snapshots import snapshot
from tensorcalc.frameworks.torch import operator
from tensorcalc.frameworks.torch.internals import example_of, root_of
from tensorcalc.frameworks.torch.library import DTYPES, library_on
from tensorcalc.frameworks.torch.recipes import recipe_of, then
from tensorcalc.frameworks.torch.running import TARGET, has_memory, numpy_view
from tensorcalc.language.expressions import DType, Number
from tensorcalc.language.sizes import current_sizes
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array, Runner, Target

#: While PyTorch traces, a Python number may be a symbol.
_NUMBERS = {
    **dict.fromkeys([float, torch.SymFloat], torch.float64),
    torch.SymInt: torch.int64,
    **dict.fromkeys([bool, torch.SymBool], torch.bool),
}


@dataclass(frozen=True)
class Torch(ArrayApi):
    #: The types of 16 bits among the inputs. A lone one is bound as float16. With both, bfloat16 is widened.
    halves: frozenset[torch.dtype] = frozenset()

    @property
    def target(self) -> Target:
        return TARGET if self.library.device.type == "cpu" else self.library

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

    def is_weak(self, value: object) -> bool:
        return type(value) in _NUMBERS or super().is_weak(value)

    def adopt(self, name: str, value: Any) -> Array:
        if torch.jit.is_tracing():
            raise InputError("torch.jit.trace cannot record a call", advice="Use torch.compile.")
        if type(value) in _NUMBERS:
            dtype = self.library.dtype(DTYPES[_NUMBERS[type(value)]])
            return torch.scalar_tensor(value, dtype=dtype, device=self.library.device)
        if not isinstance(value, torch.Tensor):
            array = as_numpy(name, value)
            if array.dtype not in DTYPES.values():
                raise InputError(f"{name} has the dtype {array.dtype}, which PyTorch lacks")
            array = in_available_type(array, self.library)
            # A backward pass may read it later, and so may a graph that a mode of PyTorch's is recording.
            if torch.is_grad_enabled() or torch.overrides.has_torch_function([torch.empty(0)]):
                array = snapshot(array)
            # PyTorch takes neither negative strides nor read-only memory.
            is_usable = array.flags.writeable and array.flags.aligned and min(array.strides, default=0) >= 0
            value = torch.from_numpy(array if is_usable else array.copy()).to(self.library.device)
        if value.layout != torch.strided or value.is_nested or torch.masked.is_masked_tensor(value):
            kind = "nested" if value.is_nested else "masked" if value.layout == torch.strided else "sparse"
            raise InputError(f"{name} is a {kind} tensor", advice="Make it a plain, dense tensor first.")
        if None in self.shape(value):
            cause = f"the shape of {name} depends on values that are not known while PyTorch traces"
            raise InputError(cause, advice="Use a mask in the formula, in place of selecting entries first.")
        is_other_half = value.dtype in (torch.float16, torch.bfloat16) and value.dtype != self._half
        return value.float() if is_other_half else value

    def shape(self, array: Array) -> tuple[Any, ...]:
        return tuple(map(example_of, array.shape))

    def dtype_of(self, name: str, array: Array) -> DType:
        if array.dtype == torch.bfloat16:
            return transforms.HALF
        if array.dtype not in DTYPES:
            raise InputError(f"{name} has the dtype {array.dtype}, which tensorcalc does not compute with")
        return DTYPES[array.dtype]

    def number(self, name: str, array: Array, dtype: DType) -> Number:
        with suppress(RuntimeError):
            if not self.owns(array):
                return super().number(name, array, dtype)
            # While a graph is recorded, this may be only a symbol.
            if isinstance(value := array.item(), int | float | complex):
                return value
        cause = f"{name} sets a range or a position, so it needs one value that is known before the run"
        raise InputError(cause, advice="Pass it as a Python number.")

    def cast(self, array: Array, dtype: DType) -> Array:
        return array.to(self._half if dtype == transforms.HALF else self.library.dtype(dtype))

    def runner(self, job: Job, arrays: Sequence[Array]) -> Runner:
        recipe, sizes = _recipe(job, self), _open_sizes(job, arrays)
        contiguous, is_compiling = then(recipe, "contiguous"), torch.compiler.is_compiling

        def run(tensors: Sequence[Array]) -> list[Array]:
            is_eager = not is_compiling() and all([type(tensor) in operator.PLAIN for tensor in tensors])
            return operator.run(tensors, sizes, recipe if is_eager else contiguous)

        def in_bfloat16(tensors: Sequence[Array]) -> list[Array]:
            outputs = run([each.float() if each.dtype == torch.bfloat16 else each for each in tensors])
            for place in transforms.half_results(job):
                outputs[place] = outputs[place].bfloat16()
            return outputs

        return in_bfloat16 if self._half == torch.bfloat16 else run

    def own_copy(self, array: Array) -> Array:
        with torch.inference_mode(False):  # a copy that is made in that mode could never be trained through
            return array.detach().clone()

    def in_local_memory(self, arrays: Sequence[Array]) -> Sequence[Array] | None:
        is_plain = all([type(each) in operator.PLAIN and each.is_cpu for each in arrays])
        if (
            not is_plain
            or self.halves
            or torch.compiler.is_compiling()
            or torch.overrides.has_torch_function(arrays)
        ):
            return None
        with suppress(RuntimeError, BufferError):  # a transform's wrappers have no memory of their own
            return [numpy_view(each.resolve_conj().resolve_neg()) for each in arrays]
        return None

    def from_local_memory(self, array: Array) -> Array:
        return torch.from_numpy(array)

    def before_update(self, array: Array) -> Array:
        # The backward pass may need the old value.
        return array.clone() if torch.is_grad_enabled() else array

    def is_writable(self, name: str, value: Any) -> bool:
        if self.owns(value):
            refuse_broadcast(name, value.shape, value.stride())
            root = root_of(value)
            if torch.is_grad_enabled() and root.is_leaf and root.requires_grad:
                cause = f"{name} is updated, but it is a leaf that requires a gradient"
                raise InputError(cause, advice="Pass a clone, or update it under torch.no_grad().")
        return super().is_writable(name, value)

    def may_overlap(self, one: Array, two: Array) -> bool:
        try:
            plain = all(has_memory(each) and each.dtype in DTYPES for each in (one, two))
            if plain and not (one.is_conj() or two.is_conj() or one.is_neg() or two.is_neg()):
                return np.shares_memory(numpy_view(one), numpy_view(two))
            return bool(one.numel()) and one.untyped_storage() is two.untyped_storage()
        except RuntimeError:  # a transform's wrappers have no memory of their own
            return one is two

    def write(self, target: Array, new: Array) -> Array:
        return target.copy_(new)


@lru_cache(maxsize=1024)
def _recipe(job: Job, framework: Torch) -> str:
    assert job.lineage
    changes = narrowings(framework.library) + [transforms.FROM_HALF] * (framework.halves == {torch.bfloat16})
    recipe = recipe_of(job.lineage, job.options)
    return then(recipe, "dtypes", *[(old.name, new.name) for old, new in changes]) if changes else recipe


def _open_sizes(job: Job, arrays: Sequence[Array]) -> Sequence[Any]:
    """The call's sizes, with PyTorch's symbols for those that may vary. `int` pins the other lengths."""
    assert job.lineage
    known, sizes = current_sizes(), list[Any]()
    has_entries = any([kind.storage for _, kind in job.lineage.program.types])
    if job.lineage.goal in ("vjp", "lean vjp") or job.lineage.constants or has_entries:
        [int(length) for array in arrays for length in array.shape]
        return known
    for (_, own), array in zip(job.lineage.program.types, arrays, strict=False):
        pairs = list(zip(own.shape, array.shape, strict=True))
        [int(length) for kind, length in pairs if kind != ANY]
        sizes += [known[len(sizes)]] if own.is_size else [length for kind, length in pairs if kind == ANY]
    return sizes


@cache
def _framework(device: torch.device, dtype: torch.dtype) -> Torch:
    return Torch(library_on(device), frozenset({dtype} & {torch.float16, torch.bfloat16}))


def framework_for(tensor: torch.Tensor) -> Framework:
    if not isinstance(tensor, torch.Tensor):
        cause = "torch.fx.symbolic_trace cannot record a call, since its values have no shapes"
        raise InputError(cause, advice="Make the call in a function that is marked with torch.fx.wrap.")
    return _framework(tensor.device, tensor.dtype)


def _key(tensor: torch.Tensor) -> Hashable:
    """All that a call's preparation asks of a tensor; None if it may not be skipped."""
    if tensor.layout is not torch.strided or tensor.is_nested or torch.jit.is_tracing():
        return None
    return tensor.shape, tensor.dtype, tensor.device, torch.is_grad_enabled()


KEYS.update(dict.fromkeys(operator.PLAIN, _key))
