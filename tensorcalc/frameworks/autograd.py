"""autograd: a job is a primitive whose derivatives are jobs. Values inside the boxes are NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import autograd.numpy as anp
import numpy as np
from autograd.extend import Box, VSpace, defjvp, defjvp_argnums, defvjp, defvjp_argnums, primitive
from autograd.tracer import getval, isbox

from tensorcalc import pipeline
from tensorcalc.errors import InputError
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.framework import Framework
from tensorcalc.frameworks.numpy import as_numpy, check_writable
from tensorcalc.frameworks.snapshots import snapshot
from tensorcalc.language.expressions import DType, Number
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.cpu.target import CPU


@dataclass(frozen=True)
class Autograd(Framework):
    takes_formulas: ClassVar[bool] = False

    def __str__(self) -> str:
        return "a value that autograd traces"

    def adopt(self, name: str, value: object) -> Array:
        if not isbox(value):
            return as_numpy(name, value)
        plain = as_numpy(name, getval(value))
        if plain.dtype.kind not in "fc":
            raise InputError(f"autograd traces {name}, which holds {plain.dtype}", advice="Make it a float.")
        return anp.array(value) if isinstance(getval(value), list | tuple) else value

    def dtype_of(self, name: str, array: Array) -> DType:
        return np.result_type(getval(array)).newbyteorder("=")

    def is_weak(self, value: object) -> bool:
        return super().is_weak(getval(value))

    def number(self, name: str, array: Array, dtype: DType) -> Number:
        return super().number(name, getval(array), dtype)

    def cast(self, array: Array, dtype: DType) -> Array:
        return _converted(array, dtype)

    def real(self, array: Array) -> Array:
        return anp.real(array)

    def runner(self, job: Job, arrays: Sequence[Array]) -> Runner:
        return lambda arrays: _run(job, arrays)

    def own_copy(self, array: Array) -> Array:
        raise InputError("an array that autograd traces cannot be bound", advice="Pass it to each call.")

    def is_writable(self, name: str, value: object) -> bool:
        if not isbox(value) and check_writable(name, value):
            cause = f"{name} is a NumPy array, and would lose the derivatives of what is written into it"
            raise InputError(cause, advice="Make a new array with :=.")
        return False


def framework_for(value: object) -> Framework:
    return Autograd()


@dataclass(frozen=True, eq=False)
class _Outputs:
    """All that a job returns, or its cotangents, of which None is zero.

    For a tuple, autograd would fill in the zeros, and the gradient would work through them.
    """

    arrays: Sequence[Array]


class _OutputsBox(Box):  # type: ignore[misc]
    __slots__ = ()


class _OutputsSpace(VSpace):  # type: ignore[misc]
    def __init__(self, value: _Outputs) -> None:
        self.count = len(value.arrays)

    def zeros(self) -> _Outputs:
        return _Outputs([None] * self.count)

    def _add(self, one: _Outputs, two: _Outputs) -> _Outputs:
        pairs = zip(one.arrays, two.arrays, strict=True)
        return _Outputs([x if y is None else y if x is None else x + y for x, y in pairs])

    _mut_add = _add


_OutputsBox.register(_Outputs)
_OutputsSpace.register(_Outputs)


def _run(job: Job, arrays: Sequence[Array]) -> list[Array]:
    traced = tuple([place for place, array in enumerate(arrays) if isbox(array)])
    outputs = _apply(transforms.saving(job, traced), *arrays)
    results = [_output(outputs, place) for place in range(len(job.routine.outputs))]
    # Whole numbers get no box, so the caller could change those that the backward pass will read.
    return [each.copy() if traced and not isbox(each) else each for each in results]


def _output(outputs: Any, place: int) -> Array:
    plain = getval(outputs).arrays[place]
    return _take(outputs, place) if plain.dtype.kind in "fc" else plain


def _evaluate(saving: transforms.Saving, *arrays: Array) -> _Outputs:
    inputs = [
        as_numpy(tensor.name, array).astype(tensor.dtype, copy=False)
        for tensor, array in zip(saving.job.routine.inputs, arrays, strict=True)
    ]
    return _Outputs(
        [array[()] if not array.ndim else array for array in pipeline.run(saving.job, inputs, CPU)]
    )


def _conjugated(array: Array) -> Array:
    """autograd's cotangents are the conjugates of ours."""
    return anp.conj(array) if np.iscomplexobj(getval(array)) else array


def _converted(array: Array, dtype: DType) -> Array:
    """A cast with derivatives in both modes. autograd's `astype` has none in forward mode."""
    if dtype.kind not in "fc":
        return np.asarray(getval(array)).astype(dtype)
    if _dtype(array) == dtype:
        return array
    return _cast(anp.real(array) if dtype.kind == "f" else array, dtype)


def _dtype(array: Array) -> DType:
    return np.asarray(getval(array)).dtype


def _pull_back(
    numbers: Sequence[int], outputs: Any, arguments: Sequence[Any], keywords: object
) -> Callable[[_Outputs], list[Array]]:
    saving, *inputs = arguments
    wrt, results = tuple([number - 1 for number in numbers]), saving.job.routine.outputs
    # This part runs with the forward pass. The traced inputs are autograd's to keep, and the others ours.
    inputs = [
        each if place in wrt or isbox(each) else snapshot(np.asarray(each))
        for place, each in enumerate(inputs)
    ]

    def gradients(cotangents: _Outputs) -> list[Array]:
        given = {place: each for place, each in enumerate(cotangents.arrays) if each is not None}
        backward = transforms.pullback(saving, wrt, tuple(given))
        read = [inputs[n] if n < len(inputs) else _output(outputs, n - len(inputs)) for n in backward.reads]
        seeds = [_conjugated(_converted(each, results[place].dtype)) for place, each in given.items()]
        return [_conjugated(gradient) for gradient in _run(backward.job, [*read, *seeds])]

    return gradients


def _push_forward(
    numbers: Sequence[int],
    tangents: Sequence[Array],
    outputs: Any,
    arguments: Sequence[Any],
    keywords: object,
) -> _Outputs:
    saving, *inputs = arguments
    job = transforms.pushforward(saving, tuple([n - 1 for n in numbers]), len(saving.job.routine.outputs))
    tangents = list(map(_converted, tangents, [each.dtype for each in job.routine.inputs[-len(tangents) :]]))
    return _Outputs(_run(job, [*inputs, *[_output(outputs, place) for place in saving.kept], *tangents]))


def _spread(taken: Array, outputs: Any, place: int) -> Callable[[Array], _Outputs]:
    count = len(getval(outputs).arrays)
    return lambda cotangent: _Outputs([cotangent if each == place else None for each in range(count)])


_apply = primitive(_evaluate)
_take = primitive(lambda outputs, place: outputs.arrays[place])
_cast = primitive(lambda array, dtype: np.asarray(array).astype(dtype))
defvjp_argnums(_apply, _pull_back)
defjvp_argnums(_apply, _push_forward)
defvjp(_take, _spread)
defjvp(_take, lambda tangents, taken, outputs, place: tangents.arrays[place])
defvjp(_cast, lambda result, array, dtype: partial(_converted, dtype=_dtype(array)))
defjvp(_cast, lambda tangent, result, array, dtype: _converted(tangent, dtype))
