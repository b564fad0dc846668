"""Runs a recipe on tensors: by our kernels, in PyTorch's memory and on its threads, or by its operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TypeAlias

import numpy as np
import torch

from tensorcalc import pipeline
from tensorcalc.errors import InputError
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.torch import internals
from tensorcalc.frameworks.torch.library import DTYPES, library_on
from tensorcalc.frameworks.torch.recipes import Resolved, resolved
from tensorcalc.language.sizes import at_sizes, present
from tensorcalc.pipeline import Job
from tensorcalc.planning.machine import total_memory
from tensorcalc.planning.target import Array
from tensorcalc.targets.cpu.driver import Executable
from tensorcalc.targets.cpu.target import Cpu
from tensorcalc.targets.cpu.threads import Host

Tensors: TypeAlias = Sequence[torch.Tensor]
_Runner: TypeAlias = Callable[[Tensors], list[torch.Tensor]]
_CAPACITY, _CPU = 2048, torch.device("cpu")
_runners: dict[object, _Runner] = {}


def _matmul(left: Array, right: Array, out: Array) -> None:
    if min([*left.strides, *right.strides, *out.strides]) < 0:  # PyTorch has no such views
        np.matmul(left, right, out)
    else:
        torch.matmul(torch.from_numpy(left), torch.from_numpy(right), out=torch.from_numpy(out))


TARGET = Cpu(Host(internals.team, torch.get_num_threads, _matmul))


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether NumPy can see the entries. A subclass may only stand for them, as a fake tensor does."""
    return tensor.is_cpu and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def numpy_view(tensor: torch.Tensor) -> Array:
    """`Tensor.numpy` would forbid resizing the tensor for ever, and FSDP resizes its parameters."""
    # `as_strided` raises if the memory has been freed in that way. NumPy would read other bytes.
    return np.from_dlpack(tensor.detach().as_strided(tensor.shape, tensor.stride()))


def evaluate(tensors: Tensors, sizes: Sequence[int], recipe: str) -> list[torch.Tensor]:
    key: list[object] = [recipe, *sizes]
    for tensor in tensors:
        if not has_memory(tensor):
            return in_operations(tensors, resolved(recipe, tuple(sizes)))
        key += (tensor.shape, tensor.stride(), tensor.dtype, not tensor.untyped_storage().nbytes())
    if (run := _runners.get(whole := tuple(key))) is None:
        if len(_runners) >= _CAPACITY:
            _runners.clear()
        run = _runners[whole] = _on_kernels(tensors, resolved(recipe, tuple(sizes)))
    return run(tensors)


def in_operations(tensors: Tensors, work: Resolved) -> list[torch.Tensor]:
    device = tensors[0].device
    # Autocast would round some steps to 16 bits, behind the back of the program's types.
    is_casting = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    with torch.autocast(device.type, enabled=False) if is_casting else nullcontext(), at_sizes(work.sizes):
        _check(tensors, work.job)
        outputs = pipeline.run(
            work.job, [each.resolve_conj().resolve_neg() for each in tensors], library_on(device)
        )
    return [
        each.resolve_conj().contiguous() if work.is_contiguous else each.resolve_conj() for each in outputs
    ]


def _check(tensors: Tensors, job: Job) -> None:
    """A recorded graph can be run on other tensors than it was made for."""
    for tensor, own in zip(tensors, job.routine.inputs, strict=True):
        shape = tuple(map(present, own.lengths))
        if tensor.shape != shape or DTYPES.get(tensor.dtype) != own.dtype:
            given = f"{tensor.dtype} and {tuple(tensor.shape)}"
            cause = f"the graph was recorded for {own.name} of {own.dtype} and the shape {shape}, not {given}"
            raise InputError(cause, advice="Record it again, or with dynamic shapes.")


def _on_kernels(tensors: Tensors, work: Resolved) -> _Runner:
    with at_sizes(work.sizes):
        _check(tensors, work.job)
        job = transforms.in_c_order(work.job) if work.is_contiguous else work.job
        prepared, sizes = pipeline.prepared_for(job, list(map(numpy_view, tensors)), TARGET)
    if not isinstance(prepared, Executable) or job.options.memory_limit is not None:
        return partial(_through_numpy, prepared(sizes), job)
    rooms, run = prepared.on_addresses(sizes)
    empty, dtypes = torch.empty_strided, [getattr(torch, room.dtype.name) for room in rooms]
    forms = [(room.shape, room.strides, dtype) for room, dtype in zip(rooms, dtypes, strict=True)]

    def in_place(tensors: Tensors) -> list[torch.Tensor]:
        outputs = [empty(shape, strides, dtype=dtype, device=_CPU) for shape, strides, dtype in forms]
        run([tensor.data_ptr() for tensor in (*tensors, *outputs)])
        return outputs

    return in_place


def _through_numpy(run: Callable[..., list[Array]], job: Job, tensors: Tensors) -> list[torch.Tensor]:
    """Under a memory limit, the run allocates each output only when it comes to it."""
    outputs = [torch.from_numpy(np.asarray(output)) for output in run(list(map(numpy_view, tensors)))]
    # PyTorch resizes only memory of its own, so each result moves there, if the limit has room for that.
    room = (job.options.memory_limit or total_memory()) - sum([output.nbytes for output in outputs])
    for place in range(len(outputs) - job.saved):
        if outputs[place].nbytes <= room:
            outputs[place] = outputs[place].clone()
    return outputs
