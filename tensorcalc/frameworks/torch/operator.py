"""The operator `tensorcalc::run(tensors, sizes, recipe)`, and its kernel for each layer of PyTorch.

Its backward pass, its tangent and its batched form are the same operator with a longer recipe.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.autograd.forward_ad import unpack_dual

from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.torch.internals import below_autograd, example_of
from tensorcalc.frameworks.torch.recipes import Resolved, resolved, then
from tensorcalc.frameworks.torch.running import Tensors, evaluate
from tensorcalc.frameworks.untraced import untraced
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.kinds import evaluator
from tensorcalc.language.sizes import LEAST, at_sizes

PLAIN = (torch.Tensor, torch.nn.Parameter)
_LIBRARY = torch.library.Library("tensorcalc", "DEF")
_LIBRARY.define(
    "run(Tensor[] tensors, SymInt[] sizes, str recipe) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order],
)
_RUN = torch.ops.tensorcalc.run.default


class _Applied(NamedTuple):
    """What autograd keeps of a call. It is one argument, so that only tensors have to get gradients."""

    recipe: str
    sizes: Sequence[Any]
    #: Whether PyTorch leaves lengths open. The graph then has to suit every plan.
    is_open: bool
    work: Resolved

    def then(self, *step: object) -> str:
        return then(self.recipe, *step)


def run(tensors: Tensors, sizes: Sequence[Any], recipe: str) -> list[torch.Tensor]:
    if all([type(tensor) in PLAIN for tensor in tensors]):
        # This spares one trip through the dispatcher. Under a transform it fails before anything has run.
        with suppress(RuntimeError):
            [tensor.untyped_storage() for tensor in tensors]
            return _with_autograd(tensors, sizes, recipe)
    if any([hasattr(tensor, "__tensor_flatten__") for tensor in tensors]):
        # A tensor made of others, such as a sharded one, knows only PyTorch's own operations.
        return _tracked(_Transformable, tensors, sizes, recipe)
    outputs: list[torch.Tensor] = _RUN(tensors, sizes, recipe)
    return outputs


def _examples(sizes: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(example_of, sizes))


def _fake(tensors: Tensors, sizes: Sequence[Any], recipe: str) -> list[torch.Tensor]:
    """Each comparison of open lengths here becomes a guard of PyTorch's."""
    work = resolved(recipe, _examples(sizes))
    own = [size for size in sizes if size >= LEAST or int(size) >= LEAST]
    bool(work.holds(*own))

    def shape_of(tensor: Tensor) -> tuple[Any, ...]:
        with at_sizes(work.sizes):
            return evaluator(tensor.lengths)(*own)

    routine = work.job.routine
    for tensor, formal in zip(tensors, routine.inputs, strict=True):
        bool(tensor.shape == shape_of(formal))
    dtypes = [getattr(torch, tensor.dtype.name) for tensor in routine.outputs]
    return [
        tensors[0].new_empty(shape_of(each), dtype=dtype)
        for each, dtype in zip(routine.outputs, dtypes, strict=True)
    ]


def _with_autograd(tensors: Tensors, sizes: Sequence[Any], recipe: str) -> list[torch.Tensor]:
    is_tracking = torch.is_grad_enabled()
    for tensor in tensors:
        if (is_tracking and tensor.requires_grad) or unpack_dual(tensor).tangent is not None:
            return _tracked(_Differentiable, tensors, sizes, recipe)
    with below_autograd():
        outputs: list[torch.Tensor] = _RUN(tensors, sizes, recipe)
    return outputs


def _tracked(function: Any, tensors: Tensors, sizes: Sequence[Any], recipe: str) -> list[torch.Tensor]:
    is_open = any([type(size) is not int for size in sizes])
    known = _examples(sizes) if is_open else tuple(sizes)
    tracked = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]
    saving = then(recipe, "saving", tuple(tracked) if torch.is_grad_enabled() else (), is_open)
    outputs = function.apply(_Applied(saving, sizes, is_open, resolved(saving, known)), *tensors)
    return list(outputs[: len(resolved(recipe, known).job.routine.outputs)])


def _keep(ctx: Any, step: _Applied, tensors: Tensors, outputs: Tensors) -> None:
    ctx.step = step
    ctx.set_materialize_grads(False)
    saved = [*tensors, *[outputs[place] for place in step.work.kept]]
    ctx.save_for_backward(*saved)
    ctx.save_for_forward(*saved)


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, step: _Applied, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with below_autograd():
            outputs = tuple(_RUN(tensors, step.sizes, step.recipe))
        _keep(ctx, step, tensors, outputs)
        return outputs

    @staticmethod
    @untraced
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        step, needed = ctx.step, ctx.needs_input_grad[1:]
        wrt = tuple([place for place, is_needed in enumerate(needed) if is_needed])
        seeds = {place: _dense(each) for place, each in enumerate(cotangents) if each is not None}
        gradients: dict[int, torch.Tensor] = {}
        if seeds:
            recipe = step.then("pullback", wrt, tuple(seeds), step.is_open)
            saved, count = ctx.saved_tensors, len(needed)
            reads = resolved(recipe, _examples(step.sizes) if step.is_open else tuple(step.sizes)).kept
            read = [saved[n if n < count else count + step.work.kept.index(n - count)] for n in reads]
            gradients = dict(zip(wrt, run([*read, *seeds.values()], step.sizes, recipe), strict=True))
        return None, *map(gradients.get, range(len(needed)))

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        routine = ctx.step.work.job.routine
        given = {
            place: tangent
            for place in transforms.inexact_places(routine.inputs)
            if (tangent := tangents[1 + place]) is not None
        }
        recipe = ctx.step.then("pushforward", tuple(given), len(routine.outputs))
        outputs = run([*ctx.saved_tensors, *given.values()], ctx.step.sizes, recipe)
        inexact = transforms.inexact_places(routine.outputs)
        return tuple([output if place in inexact else None for place, output in enumerate(outputs)])


class _Transformable(_Differentiable):
    """The form that `torch.func` needs. Applying it takes several times as long."""

    @staticmethod
    def forward(step: _Applied, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        is_nested = any([hasattr(tensor, "__tensor_flatten__") for tensor in tensors])
        with below_autograd():
            return tuple((evaluate if is_nested else _RUN)(tensors, step.sizes, step.recipe))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
        ctx.mark_non_differentiable(
            *[each for each in output if not (each.is_floating_point() or each.is_complex())]
        )
        _keep(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def vmap(
        info: Any, axes: Sequence[int | None], step: _Applied, *tensors: Any
    ) -> tuple[tuple[torch.Tensor, ...], tuple[int, ...]]:
        places = tuple([place for place, axis in enumerate(axes[1:]) if axis is not None])
        moved = [
            tensor if axis is None else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        ]
        outputs = run(moved, [*step.sizes, info.batch_size], step.then("mapped", places))
        return tuple(outputs), (0,) * len(outputs)


def _dense(cotangent: torch.Tensor) -> torch.Tensor:
    """An embedding or a gather with sparse gradients passes a sparse tensor back."""
    return cotangent if cotangent.layout == torch.strided else cotangent.to_dense()


def _one_by_one(tensors: Tensors, sizes: Sequence[int], recipe: str) -> list[torch.Tensor]:
    """For `is_grads_batched`. Its older vmap takes no rules, but loops over an operator that has no lists."""
    count = len(resolved(recipe, tuple(sizes)).job.routine.outputs)
    outputs = _without_lists(len(tensors), count)(*tensors, sizes, recipe)
    return list(outputs) if count > 1 else [outputs]


@cache
def _without_lists(inputs: int, outputs: int) -> Any:
    def kernel(*arguments: Any) -> Any:
        results = _RUN(arguments[:inputs], *arguments[inputs:])
        return tuple(results) if outputs > 1 else results[0]

    name, tensors = f"run_{inputs}_{outputs}", "".join([f"Tensor x{n}, " for n in range(inputs)])
    _LIBRARY.define(f"{name}({tensors}int[] sizes, str recipe) -> ({', '.join(['Tensor'] * outputs)})")
    _LIBRARY.impl(name, kernel, "CompositeImplicitAutograd")
    return getattr(torch.ops.tensorcalc, name)


_LIBRARY.impl("run", untraced(evaluate), "CompositeExplicitAutograd")
_LIBRARY.impl("run", untraced(_with_autograd), "Autograd")
_LIBRARY.impl(
    "run", untraced(lambda *call: _tracked(_Transformable, *call)), "FuncTorchDynamicLayerFrontMode"
)
_LIBRARY.impl("run", _one_by_one, "Batched")
torch.library.register_fake("tensorcalc::run", _fake, lib=_LIBRARY)
