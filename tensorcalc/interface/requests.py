"""The calls that people repeat in loops: values, gradients and Jacobians."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from tensorcalc.errors import InputError, ShapeError
from tensorcalc.frameworks.sparse import SparseArray
from tensorcalc.interface.arguments import listed
from tensorcalc.interface.directions import cotangents_given
from tensorcalc.interface.invocation import Invocation
from tensorcalc.interface.results import handed_back, packed, write_back
from tensorcalc.interface.shortcuts import Finish, Request
from tensorcalc.pipeline import Goal, Job, Parsed
from tensorcalc.planning.target import Array


def _the_array(outputs: list[Array], passed: Sequence[Any]) -> Array:
    return outputs[0]


def value(program: Parsed, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Request:
    with Invocation.of(program, inputs, keywords) as call:
        job = call.job("value")
    results, updated, patterns = call.results, call.ordered.bound.updates, call.sparse_results
    if not (updated or patterns) and len(results) == 1 and results[0].shape:
        return Request(call, job, call.arrays, _the_array)
    framework = call.framework
    arrays = [
        framework.before_update(array) if name in updated else array
        for name, array in zip_longest(call.given, call.arrays)
    ]
    written = [*results, *[tensor for tensor in updated.values() if tensor not in results]]
    updates = {
        name: (list(call.given).index(name), written.index(tensor)) for name, tensor in updated.items()
    }

    def finish(outputs: list[Array], passed: Sequence[Any]) -> Any:
        outputs = handed_back(outputs, patterns)
        if updates:
            write_back(framework, updates, outputs, passed)
        return outputs[0] if len(results) == 1 else tuple(outputs[: len(results)])

    return Request(call, job, arrays, finish)


def _gradients(goal: Goal, program: Parsed, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Request:
    with Invocation.of(program, inputs, keywords, ("cotangent", "wrt")) as call:
        wrt, cotangent = call.variables(call.options.get("wrt")), call.options.get("cotangent")
        parts, seeded = [], None
        if cotangent is not None or len(call.results) > 1:
            names = program.source.outputs
            parts = cotangents_given(cotangent, call.results, names, call.sparse_results, call.framework)
            seeded = tuple([part is not None for part in parts])
        job = call.job(goal, wrt, seeded)
    values = len(call.results) if goal == "value and gradient" else 0
    patterns = call.sparse_results if values else {}
    patterns |= {values + place: call.entries[name] for place, name in enumerate(wrt) if name in call.entries}
    arrays = [*call.arrays, *[part for part in parts if part is not None]]
    return Request(call, job, arrays, _by_name(job, values, wrt, patterns))


def _by_name(job: Job, values: int, wrt: Sequence[str], patterns: Mapping[int, SparseArray]) -> Finish:
    """For a job that gives so many `values`, and then a derivative for each name in `wrt`."""
    are_ready = not patterns and all([tensor.shape for tensor in job.routine.outputs])
    places = tuple(enumerate(wrt, values))

    def finish(outputs: list[Array], passed: Sequence[Any]) -> Any:
        if not are_ready:
            outputs = handed_back(outputs, patterns)
        derivatives = {}
        for place, name in places:  # faster than `dict(zip(…))`, which shows in a small call
            derivatives[name] = outputs[place]
        return (packed(outputs[:values]), derivatives) if values else derivatives

    return finish


gradients = partial(_gradients, "gradient")
value_and_gradients = partial(_gradients, "value and gradient")


def jacobians(program: Parsed, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Request:
    call, wrt = real_call("jacobian", program, inputs, keywords, ("wrt", "batch"))
    with call:
        job = call.job("jacobian", wrt, batch=_batch(call, wrt))
    return Request(call, job, call.arrays, _by_name(job, 0, wrt, {}))


def _batch(call: Invocation, wrt: Sequence[str]) -> int:
    """The option `batch`, once the result and the inputs are known to share that many axes."""
    given = call.options.get("batch")
    if given is None:
        return 0
    if isinstance(given, bool) or not isinstance(given, int | np.integer) or given < 0:
        raise InputError(f"batch must be a number of leading axes, such as 1, not {given!r:.40}")
    batch, result, shape = int(given), call.program.source.outputs[0], call.results[0].lengths
    if batch > len(shape):
        raise ShapeError(f"batch={batch} is more axes than {result} has: its shape is {shape}")
    for name in wrt:
        if (own := call.inputs[name].lengths)[:batch] != shape[:batch]:
            raise ShapeError(
                f"with batch={batch}, the shape of {name} must start with {shape[:batch]}, but it is {own}",
                advice=f"If all members share {name}, leave it out of wrt, and ask for it without batch.",
            )
    return batch


def real_call(
    function: str, program: Parsed, inputs: Sequence[Any], keywords: Mapping[str, Any], options: Sequence[str]
) -> tuple[Invocation, tuple[str, ...]]:
    call = Invocation.of(program, inputs, keywords, options, keeps_results=False)
    names, wrt = call.program.source.outputs, call.variables(call.options.get("wrt"))
    if sparse := [name for name in wrt if name in call.entries]:
        advice = f"Leave {sparse[0]} out of wrt, or pass it as a dense array."
        raise InputError(
            f"{function} is dense, so it cannot be taken to the sparse {sparse[0]}", advice=advice
        )
    if len(names) > 1:
        raise InputError(f"{function} needs one result, but the program returns {listed(names)}")
    for name, tensor in [*[(name, call.inputs[name]) for name in wrt], (names[0], call.results[0])]:
        if tensor.dtype.kind == "c":
            advice = "Use vjp or jvp, or pass the real and imaginary parts as inputs of their own."
            raise InputError(f"{function} is for real numbers, but {name} is complex", advice=advice)
    return call, wrt
