"""A job as a `torch.autograd.Function`. Its backward pass, tangent and batched form apply the same one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tensorcalc import pipeline
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.torch.recording import guarded, is_recording
from tensorcalc.frameworks.untraced import untraced
from tensorcalc.language.sizes import Sizes, at_sizes, current_sizes
from tensorcalc.pipeline import Job
from tensorcalc.planning.machine import total_memory
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.cpu.target import CPU

Tensors = Sequence[torch.Tensor]


@dataclass(frozen=True, slots=True)
class _Setting:
    """A backward pass runs later, and perhaps on another thread, so it has to be told the call's sizes."""

    library: Library
    sizes: Sizes


def apply(job: Job, library: Library, tensors: Tensors) -> list[torch.Tensor]:
    tracked = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]
    saving = transforms.saving(job, tuple(tracked) if torch.is_grad_enabled() else ())
    outputs = _Run.apply(saving, _Setting(library, current_sizes()), *tensors)
    return list(outputs[: len(job.routine.outputs)])


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether NumPy can see the entries. A subclass may only stand for them, as a fake tensor does."""
    return tensor.is_cpu and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def numpy_view(tensor: torch.Tensor) -> Array:
    """`Tensor.numpy` would forbid resizing the tensor for ever, and FSDP resizes its parameters."""
    # `as_strided` raises if the memory has been freed in that way. NumPy would read other bytes.
    return np.from_dlpack(tensor.detach().as_strided(tensor.shape, tensor.stride()))


def _with_own_values(tensor: torch.Tensor) -> torch.Tensor:
    """A conjugate or negative view only marks memory that holds other values, and a zero tensor has none."""
    # The gradient of `sgn` is such a tensor. Forcing it into NumPy can give uninitialised memory.
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return tensor.resolve_conj().resolve_neg()


def _evaluate(job: Job, library: Library, tensors: Tensors) -> list[torch.Tensor]:
    tensors, device = list(map(_with_own_values, tensors)), library.device.type
    if device == "cpu" and all(map(has_memory, tensors)) and not is_recording():
        return _on_kernels(job, tensors)
    # Autocast would round some steps to 16 bits, behind the back of the program's types.
    is_casting = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    with torch.autocast(device, enabled=False) if is_casting else nullcontext():
        outputs = [output.resolve_conj() for output in pipeline.run(job, tensors, library)]
    return guarded(job.routine, outputs) if is_recording() else outputs


def _on_kernels(job: Job, tensors: Tensors) -> list[torch.Tensor]:
    arrays = list(map(numpy_view, tensors))
    outputs = [torch.from_numpy(np.asarray(output)) for output in pipeline.run(job, arrays, CPU)]
    # PyTorch resizes only memory of its own, so each result moves there, if the limit has room for that.
    room = (job.options.memory_limit or total_memory()) - sum([output.nbytes for output in outputs])
    for place in range(len(outputs) - job.saved):
        if outputs[place].nbytes <= room:
            outputs[place] = outputs[place].clone()
    return outputs


class _Run(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(saving: transforms.Saving, setting: _Setting, *tensors: torch.Tensor) -> tuple[Any, ...]:
        return tuple(_evaluate(saving.job, setting.library, tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
        ctx.saving, ctx.setting, *tensors = inputs
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[each for each in output if not _is_inexact(each)])
        saved = [*tensors, *[output[place] for place in ctx.saving.kept]]
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    @untraced
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        saving, needed = ctx.saving, ctx.needs_input_grad[2:]
        wrt = tuple([place for place, is_needed in enumerate(needed) if is_needed])
        seeds = {place: _dense(each) for place, each in enumerate(cotangents) if each is not None}
        gradients: dict[int, torch.Tensor] = {}
        if seeds:
            with at_sizes(ctx.setting.sizes):
                pullback = transforms.pullback(saving.job, saving.kept, wrt, tuple(seeds))
                places = [*range(len(needed)), *[len(needed) + place for place in saving.kept]]
                saved = dict(zip(places, ctx.saved_tensors, strict=True))
                tensors = [*[saved[place] for place in pullback.reads], *seeds.values()]
                gradients = dict(zip(wrt, apply(pullback.job, ctx.setting.library, tensors), strict=True))
        return None, None, *map(gradients.get, range(len(needed)))

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        routine = ctx.saving.job.routine
        given = {
            place: tangent
            for place in transforms.inexact_places(routine.inputs)
            if (tangent := tangents[2 + place]) is not None
        }
        job = transforms.pushforward(ctx.saving, tuple(given), len(routine.outputs))
        outputs = apply(job, ctx.setting.library, [*ctx.saved_tensors, *given.values()])
        inexact = transforms.inexact_places(routine.outputs)
        return tuple([output if place in inexact else None for place, output in enumerate(outputs)])

    @staticmethod
    def vmap(
        info: Any, axes: Sequence[int | None], saving: transforms.Saving, setting: _Setting, *tensors: Any
    ) -> tuple[tuple[torch.Tensor, ...], tuple[int, ...]]:
        places = tuple([place for place, axis in enumerate(axes[2:]) if axis is not None])
        moved = [
            tensor if axis is None else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, axes[2:], strict=True)
        ]
        outputs = apply(transforms.mapped(saving.job, places, info.batch_size), setting.library, moved)
        return tuple(outputs), (0,) * len(outputs)


def _dense(cotangent: torch.Tensor) -> torch.Tensor:
    """An embedding or a gather with sparse gradients passes a sparse tensor back."""
    return cotangent if cotangent.layout == torch.strided else cotangent.to_dense()


def _is_inexact(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())
