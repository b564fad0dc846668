"""A job as a JAX primitive. Its tangent, its transpose and its batched form are jobs again.

JAX never differentiates the traced operations, which would lose the values at awkward points.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tensorcalc import pipeline
from tensorcalc.errors import InputError
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.jax import internals, kernels, tracing
from tensorcalc.frameworks.jax.dtypes import canonical, fitted
from tensorcalc.frameworks.jax.requirements import enforce
from tensorcalc.frameworks.jax.shardings import on_the_mesh, varying_alike
from tensorcalc.frameworks.transforms import Places, Saving
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array
from tensorcalc.targets.cpu.target import CPU

#: From a job's inputs to its outputs.
_RUN = Primitive("tensorcalc")
#: From a job's inputs, the outputs that it keeps, and tangents, to its outputs' tangents. It runs the
#: job's pushforward, but its transpose is the job's own pullback, and not that derived twice more.
_TANGENT = Primitive("tensorcalc_tangent")


def apply(job: Job, arrays: Sequence[Array]) -> list[Array]:
    return on_the_mesh(partial(_RUN.bind, job=job), job.routine, arrays)


def _output_types(*kinds: Any, job: Job) -> list[Any]:
    # Starting from an input's type keeps the mesh axes that it varies over.
    model = kinds[0] if kinds else jax.typeof(0)
    whole = jax.sharding.NamedSharding(model.sharding.mesh, jax.sharding.PartitionSpec())
    return [
        model.update(shape=tensor.lengths, dtype=canonical(tensor.dtype), weak_type=False, sharding=whole)
        for tensor in job.routine.outputs
    ]


def _evaluate(*arrays: Array, job: Job) -> list[Array]:
    placed = [array for array in arrays if isinstance(array, jax.Array)] or [jnp.empty(0)]
    device, *others = {device for array in placed for device in array.devices()}
    if others or device.platform != "cpu":
        outputs, requirements = _compiled(job)(*arrays)
        enforce(requirements)
        return list(outputs)
    pairs = zip(arrays, job.routine.inputs, strict=True)
    outputs = pipeline.run(job, [np.asarray(array, tensor.dtype) for array, tensor in pairs], CPU)
    results = [
        fitted(tensor.name, np.asarray(output), tensor.dtype)
        for output, tensor in zip(outputs, job.routine.outputs, strict=True)
    ]
    if any([array.committed for array in placed]):
        return list(jax.device_put(results, device))
    with jax.default_device(device):
        return list(jax.device_put(results))


@lru_cache(maxsize=1024)
def _compiled(job: Job) -> Any:
    return jax.jit(partial(tracing.unchecked, job))


def _lower(context: Any, *operands: Any, job: Job) -> Any:
    calls_kernels = internals.is_on_one_processor(context) and kernels.are_faster(job)
    function = partial(kernels.called if calls_kernels else tracing.checked, job=job)
    return mlir.lower_fun(function, True)(context, *operands)


def _batch(
    _: Any, arrays: Sequence[Array], axes: Sequence[int | None], *, job: Job
) -> tuple[list[Array], list[Any]]:
    places = tuple([place for place, axis in enumerate(axes) if axis is not None])
    if not places:
        return apply(job, arrays), [None] * len(job.routine.outputs)
    moved = [
        each if axis is None else jnp.moveaxis(each, axis, 0) for each, axis in zip(arrays, axes, strict=True)
    ]
    outputs = apply(transforms.mapped(job, places, moved[places[0]].shape[0]), moved)
    return outputs, [0] * len(outputs)


def _differentiate(
    arrays: Sequence[Array], tangents: Sequence[Any], *, job: Job
) -> tuple[list[Array], list[Any]]:
    inexact = transforms.inexact_places(job.routine.inputs)
    wrt = tuple([place for place in inexact if type(tangents[place]) is not ad.Zero])
    saving, count = transforms.saving(job, wrt), len(job.routine.outputs)
    outputs = apply(saving.job, arrays)
    pushed = [ad.Zero(jax.typeof(output).to_tangent_aval()) for output in outputs[:count]]
    if wrt:
        operands = [*arrays, *[outputs[place] for place in saving.kept], *[tangents[place] for place in wrt]]
        every = _TANGENT.bind(*varying_alike(operands), job=job, saving=saving, wrt=wrt)
        for place in transforms.inexact_places(job.routine.outputs):
            pushed[place] = every[place]
    return outputs[:count], pushed


def _transpose(cotangents: Sequence[Any], *arrays: Any, job: Job) -> list[Array | None]:
    """For a job that is linear in some inputs, as `linear_transpose` and the iterative solvers assume."""
    wrt = tuple([place for place, array in enumerate(arrays) if ad.is_undefined_primal(array)])
    gradients = _pull_back(Saving(job, ()), wrt, arrays, cotangents)
    return list(map(gradients.get, range(len(arrays))))


def _transpose_tangent(
    cotangents: Sequence[Any], *operands: Any, job: Job, saving: Saving, wrt: Places
) -> list[Array | None]:
    known, tangents = operands[: -len(wrt)], operands[-len(wrt) :]
    if any(map(ad.is_undefined_primal, known)):
        return _transpose(cotangents, *operands, job=transforms.pushforward(saving, wrt, len(cotangents)))
    wanted = tuple([place for place, each in zip(wrt, tangents, strict=True) if ad.is_undefined_primal(each)])
    return [*[None] * len(known), *map(_pull_back(saving, wanted, known, cotangents).get, wrt)]


def _pull_back(
    saving: Saving, wrt: Places, known: Sequence[Any], cotangents: Sequence[Any]
) -> dict[int, Array]:
    """The gradients at `wrt`. `known` holds the inputs, then the kept outputs."""
    routine = saving.job.routine
    inexact, count = transforms.inexact_places(routine.outputs), len(routine.inputs)
    seeds = {n: each for n, each in enumerate(cotangents) if n in inexact and type(each) is not ad.Zero}
    if not seeds:
        return {}
    pullback = transforms.pullback(saving, wrt, tuple(seeds))
    saved = dict(zip([*range(count), *[count + place for place in saving.kept]], known, strict=True))
    read = [saved[place] for place in pullback.reads]
    if any(map(ad.is_undefined_primal, read)):
        names = ", ".join([routine.inputs[place].name for place in wrt])
        raise InputError(f"the program is not linear in {names}, so JAX cannot transpose it")
    gradients = apply(pullback.job, [*read, *map(_conjugated, seeds.values())])
    return dict(zip(wrt, map(_conjugated, gradients), strict=True))


def _conjugated(array: Array) -> Array:
    """JAX's cotangents are the conjugates of ours."""
    return jnp.conj(array) if jnp.iscomplexobj(array) else array


def _for_tangent(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A rule of `_RUN` as one of `_TANGENT`."""

    def adapted(*arguments: Any, job: Job, saving: Saving, wrt: Places) -> Any:
        return rule(*arguments, job=transforms.pushforward(saving, wrt, len(job.routine.outputs)))

    return adapted


def _define(primitive: Primitive, adapted: Callable[..., Any], transpose: Callable[..., Any]) -> None:
    primitive.multiple_results = True
    primitive.def_impl(adapted(_evaluate))
    primitive.def_abstract_eval(adapted(_output_types))
    mlir.register_lowering(primitive, adapted(_lower))
    batching.fancy_primitive_batchers[primitive] = adapted(_batch)
    ad.primitive_jvps[primitive] = adapted(_differentiate)
    ad.primitive_transposes[primitive] = transpose


_define(_RUN, lambda rule: rule, _transpose)
_define(_TANGENT, _for_tangent, _transpose_tangent)
