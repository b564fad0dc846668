"""A program together with the caller's arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcalc import pipeline, progress
from tensorcalc.binding.environment import ANY, InputType
from tensorcalc.binding.promotion import gradient_type
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.frameworks.detection import framework_of
from tensorcalc.frameworks.framework import Framework
from tensorcalc.interface.arguments import chosen_names, planning_options, sort_arguments
from tensorcalc.language.expressions import BOOLEAN, INTEGER, Tensor
from tensorcalc.language.sizes import LEAST, Sizes, at_sizes, current_sizes, present
from tensorcalc.pipeline import Goal, Job, Options, Ordered, Parsed
from tensorcalc.planning.target import Array, Runner

_MOST_SIZES = 96


@dataclass(slots=True)
class Invocation:
    program: Parsed
    given: Mapping[str, Any]  # the inputs as they were passed
    arrays: Sequence[Array]
    types: Mapping[str, InputType]
    framework: Framework
    ordered: Ordered
    planning: Options
    options: Mapping[str, Any]
    #: Inside `with` the invocation, formulas have the values of its sizes.
    sizes: at_sizes

    @classmethod
    def of(
        cls,
        program: Parsed,
        positional: Sequence[Any],
        keywords: Mapping[str, Any],
        own_options: Collection[str] = (),
    ) -> Invocation:
        given, options = sort_arguments(program, positional, keywords, own_options)
        planning = planning_options(options)
        framework = framework_of({**given, **directions(options.get("cotangent", options.get("tangents")))})
        arrays = [framework.adopt(name, value) for name, value in given.items()]
        types, numbers = input_types(program, given, arrays, framework)
        with (
            (sizes := at_sizes(numbers, is_cached=True)),
            progress.shown(True) if options.get("progress") else nullcontext(),
        ):
            ordered = pipeline.ordered(program, types, planning.optimize)
        return cls(program, given, arrays, dict(types), framework, ordered, planning, options, sizes)

    def __enter__(self) -> Invocation:
        self.sizes.__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        self.sizes.__exit__()

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.ordered.routine.inputs}

    @property
    def results(self) -> tuple[Tensor, ...]:
        return self.ordered.bound.routine.outputs

    def variables(self, wrt: object, option: str = "wrt") -> tuple[str, ...]:
        """The inputs to differentiate to."""
        inputs, values = self.inputs, self.program.usage.values
        usable = [name for name, tensor in inputs.items() if name in values and tensor.dtype != BOOLEAN]
        names = chosen_names(wrt, inputs, usable, option)
        for name in names:
            if inputs[name].dtype == BOOLEAN:
                raise InputError(f"{option} names {name}, which is boolean, and so has no derivative")
        return names

    def job(self, goal: Goal, wrt: tuple[str, ...] = (), seeded: tuple[bool, ...] | None = None) -> Job:
        return pipeline.job(self.ordered, goal, wrt, seeded, self.planning)

    def runner(self, work: Job, arrays: Sequence[Array]) -> Runner:
        run = runner_in(self.framework, work, arrays)
        return progress.shown(True)(run) if self.options.get("progress") else run

    def run(self, work: Job, extra: Sequence[Array] = ()) -> list[Array]:
        arrays = [*self.arrays, *extra]
        return [handed_back(array) for array in self.runner(work, arrays)(arrays)]


def runner_in(framework: Framework, work: Job, arrays: Sequence[Array]) -> Runner:
    if framework.takes_formulas:
        return framework.runner(work, arrays)
    return framework.runner(pipeline.exact(work, current_sizes()), arrays)


def directions(given: object) -> dict[str, object]:
    """Each array in the option `cotangent` or `tangents`, under a name for messages."""
    if isinstance(given, Mapping):
        return {f"the tangent of {name}": tangent for name, tangent in given.items()}
    if isinstance(given, tuple | list):
        return {f"cotangent {place}": part for place, part in enumerate(given)}
    return {"the cotangent": given}


def input_types(
    program: Parsed, given: Mapping[str, Any], arrays: Sequence[Array], framework: Framework
) -> tuple[tuple[tuple[str, InputType], ...], Sizes]:
    """What binding needs to know, without the lengths and the scalars that plans leave open; and those."""
    dtypes = [framework.dtype_of(name, array) for name, array in zip(given, arrays, strict=True)]
    # A Python integer has to fit the narrower integers that it meets, so then its value matters too.
    narrow = any([dtype.kind in "iu" and dtype != INTEGER for dtype in dtypes])
    integers = {name for name, passed in given.items() if type(passed) in (int, bool)}
    growing = {name for names in program.usage.growing if names <= integers for name in names}
    types, sizes = [], []
    # Formulas in very many sizes, as for a large network, would take longer than they save.
    is_open = sum([array.ndim for array in arrays]) <= _MOST_SIZES
    for (name, passed), array, dtype in zip(given.items(), arrays, dtypes, strict=True):
        value: Any = None
        shape, is_size = framework.shape(array), False
        if not shape:
            decides_type = name in integers and (narrow or name in growing or abs(passed) >= 2**31)
            if decides_type or name in program.usage.static:
                value = framework.number(name, passed if framework.is_weak(passed) else array, dtype)
                is_size = is_open and not decides_type and dtype == INTEGER and value >= LEAST
                sizes += [value] * is_size
        elif is_open:
            sizes += [length for length in shape if length >= LEAST]
            shape = tuple([ANY if length >= LEAST else length for length in shape])
        types.append(
            (name, InputType(shape, dtype, framework.is_weak(passed), None if is_size else value, is_size))
        )
    return tuple(types), tuple(sizes)


def handed_back(array: Array) -> Array:
    """A result with no axes is a NumPy scalar, as from NumPy's own reductions."""
    return array[()] if type(array) is np.ndarray and not array.ndim else array


def packed(results: Sequence[Array]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def cotangents_given(
    cotangent: object, results: Sequence[Tensor], names: Sequence[str], framework: Framework
) -> list[Array]:
    """One cotangent for each result, in the type of its gradient; None stands for zero."""
    parts = [cotangent]
    if len(results) > 1:
        if not (isinstance(cotangent, tuple | list) and len(cotangent) == len(results)):
            cause = f"the program returns {', '.join(names)}, so it needs a tuple of {len(names)} cotangents"
            raise InputError(cause, advice="Pass None in it for a result that does not count.")
        parts = list(cotangent)
    elif cotangent is None:
        raise InputError(f"the cotangent of {names[0]} is None")
    return [
        None if part is None else direction(f"the cotangent of {name}", part, result, framework)
        for part, result, name in zip(parts, results, names, strict=True)
    ]


def direction(what: str, value: object, model: Tensor, framework: Framework) -> Array:
    """A tangent or a cotangent of `model`, checked, and in the type of its gradient."""
    array = framework.adopt(what, value)
    if framework.shape(array) != tuple(map(present, model.lengths)):
        raise ShapeError(f"{what} must have the shape {model.lengths}, but has {tuple(array.shape)}")
    own, dtype = framework.dtype_of(what, array), gradient_type(model.dtype)
    if own.kind == "c" and dtype.kind != "c":
        if "cotangent" not in what:
            raise InputError(f"{what} is complex, but {model.name} is real")
        array = framework.real(array)
    return array if own == dtype else framework.cast(array, dtype)
