"""A program together with the caller's arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcalc import pipeline
from tensorcalc.binding.environment import InputType
from tensorcalc.binding.promotion import gradient_type
from tensorcalc.calls.arguments import chosen_names, planning_options, sort_arguments
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.interop.arrays import as_array, dtype_of, library_of
from tensorcalc.language.expressions import BOOLEAN, INTEGER, Number, Tensor
from tensorcalc.pipeline import Goal, Job, Options, Ordered, Parsed
from tensorcalc.runtime.library import NUMPY, Library
from tensorcalc.runtime.tape import Array

_PYTHON_SCALARS = (bool, int, float, complex)


@dataclass(frozen=True, slots=True)
class Call:
    program: Parsed
    given: Mapping[str, Any]  # the inputs as they were passed
    arrays: Sequence[Array]
    library: Library
    ordered: Ordered
    planning: Options
    options: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        program: Parsed,
        positional: Sequence[Any],
        keywords: Mapping[str, Any],
        own_options: Collection[str] = (),
    ) -> Call:
        given, options = sort_arguments(program, positional, keywords, own_options)
        planning = planning_options(options)
        library = library_of(given)
        arrays = [as_array(name, value, library) for name, value in given.items()]
        types = input_types(program, given, arrays, library)
        return cls(
            program,
            given,
            arrays,
            library,
            pipeline.ordered(program, types, planning.optimize),
            planning,
            options,
        )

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

    def run(self, work: Job, extra: Sequence[Array] = ()) -> list[Array]:
        return [handed_back(array) for array in pipeline.run(work, [*self.arrays, *extra], self.library)]


def input_types(
    program: Parsed, given: Mapping[str, Any], arrays: Sequence[Array], library: Library
) -> tuple[tuple[str, InputType], ...]:
    dtypes = [dtype_of(name, array, library) for name, array in zip(given, arrays, strict=True)]
    # A Python integer has to fit the narrower integers that it meets, so then its value matters too.
    narrow = any([dtype.kind in "iu" and dtype != INTEGER for dtype in dtypes])
    integers = {name for name, passed in given.items() if type(passed) is int}
    growing = {name for names in program.usage.growing if names <= integers for name in names}
    types = []
    for (name, passed), array, dtype in zip(given.items(), arrays, dtypes, strict=True):
        value: Number | None = None
        decides_type = name in integers and (narrow or name in growing or abs(passed) >= 2**31)
        if not array.ndim and (name in program.usage.static or decides_type):
            value = {"f": float, "c": complex, "b": bool}.get(dtype.kind, int)(array)
        types.append((name, InputType(tuple(array.shape), dtype, type(passed) in _PYTHON_SCALARS, value)))
    return tuple(types)


def handed_back(array: Array) -> Array:
    """A result with no axes is a NumPy scalar, as from NumPy's own reductions."""
    return array[()] if type(array) is np.ndarray and not array.ndim else array


def packed(results: Sequence[Array]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def cotangents_given(
    cotangent: object, results: Sequence[Tensor], names: Sequence[str], library: Library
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
        None if part is None else direction(f"the cotangent of {name}", part, result, library)
        for part, result, name in zip(parts, results, names, strict=True)
    ]


def direction(what: str, value: object, model: Tensor, library: Library) -> Array:
    """A tangent or a cotangent of `model`, checked, and in the type of its gradient."""
    if library_of({what: value}) not in (NUMPY, library):
        raise InputError(f"{what} is not in the library, or not on the device, of the inputs")
    array = as_array(what, value, library)
    if tuple(array.shape) != model.lengths:
        raise ShapeError(f"{what} must have the shape {model.lengths}, but has {tuple(array.shape)}")
    own, dtype = dtype_of(what, array, library), gradient_type(model.dtype)
    if own.kind == "c" and dtype.kind != "c":
        if "cotangent" not in what:
            raise InputError(f"{what} is complex, but {model.name} is real")
        array = library.xp.real(array)
    with np.errstate(all="ignore"):
        return array if own == dtype else library.cast(dtype)(array)
