"""A program together with the caller's arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from tensorcalc import pipeline, progress
from tensorcalc.binding.environment import ANY, InputType, Storage
from tensorcalc.errors import InputError
from tensorcalc.frameworks.detection import framework_of
from tensorcalc.frameworks.framework import Framework
from tensorcalc.frameworks.sparse import SparseArray, entries_of, is_sparse
from tensorcalc.interface.arguments import chosen_names, planning_options, sort_arguments
from tensorcalc.interface.constants import Fixed, runner_with_constants
from tensorcalc.interface.directions import directions
from tensorcalc.language.expressions import BOOLEAN, INTEGER, Tensor
from tensorcalc.language.sizes import LEAST, Sizes, at_sizes, current_sizes
from tensorcalc.pipeline import Goal, Job, Options, Ordered, Parsed
from tensorcalc.planning.target import Array, Runner

_MOST_SIZES = 96


@dataclass(slots=True)
class Invocation:
    program: Parsed
    given: Mapping[str, Any]  # the inputs as they were passed
    #: One for each input, and then the positions of the sparse ones.
    arrays: Sequence[Array]
    entries: Mapping[str, SparseArray]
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
        keeps_results: bool = True,
    ) -> Invocation:
        given, options = sort_arguments(program, positional, keywords, own_options)
        planning, plain = planning_options(options), getattr(program, "plain", program)
        framework = framework_of({**given, **directions(options.get("cotangent", options.get("tangents")))})
        entries = {name: entries_of(name, value) for name, value in given.items() if is_sparse(value)}
        # A gradient has one entry for each position. Integers add up in their own type, and may wrap.
        is_named = entries and isinstance(options.get("wrt"), str | tuple | list)
        varied = chosen_names(options["wrt"], given, ()) if is_named else entries if own_options else ()
        distinct = {
            name for name, own in entries.items() if name in varied or "float" not in str(own.values.dtype)
        }
        while True:  # binding may find more inputs whose entries have to be distinct
            entries |= {name: entries[name].distinct() for name in distinct}
            arrays = [
                framework.adopt(name, entries[name].values if name in entries else value)
                for name, value in given.items()
            ]
            types, numbers = input_types(program, given, arrays, framework, entries, keeps_results)
            with (
                (sizes := at_sizes(numbers, is_cached=True)),
                progress.shown(True) if options.get("progress") else nullcontext(),
            ):
                ordered = pipeline.ordered(plain, types, planning.optimize)
            if not (distinct := {name for name in ordered.bound.distinct if not entries[name].is_distinct}):
                break
        arrays += [framework.adopt(name, each) for name, own in entries.items() for each in own.coordinates]
        for name in ordered.bound.updates:
            if (is_bound := name in getattr(program, "constants", ())) or name in entries:
                kind = "bound" if is_bound else "sparse"
                raise InputError(f"{name} is updated, but it is {kind}", advice="Make a new array with :=.")
        return cls(program, given, arrays, entries, dict(types), framework, ordered, planning, options, sizes)

    def __enter__(self) -> Invocation:
        self.sizes.__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        self.sizes.__exit__()

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.ordered.routine.inputs[: len(self.given)]}

    @property
    def constant_places(self) -> tuple[int, ...]:
        """Among `arrays`."""
        names = [*self.given, *[name for name, own in self.entries.items() for _ in own.coordinates]]
        return tuple([place for place, name in enumerate(names) if self.types[name].is_constant])

    @property
    def results(self) -> tuple[Tensor, ...]:
        return self.ordered.bound.routine.outputs

    def variables(self, wrt: object, option: str = "wrt") -> tuple[str, ...]:
        """The inputs to differentiate to."""
        inputs, values = self.inputs, self.program.usage.values
        usable = [name for name, tensor in inputs.items() if name in values and tensor.dtype != BOOLEAN]
        names = chosen_names(
            wrt, inputs, [name for name in usable if not self.types[name].is_constant], option
        )
        for name in names:
            if self.types[name].is_constant:
                raise InputError(f"{option} names {name}, which is bound, and so has no derivative")
            if inputs[name].dtype == BOOLEAN:
                raise InputError(f"{option} names {name}, which is boolean, and so has no derivative")
        return names

    @property
    def sparse_results(self) -> dict[int, SparseArray]:
        return {place: self.entries[name] for place, name in self.ordered.bound.sparse_results.items()}

    def job(
        self, goal: Goal, wrt: tuple[str, ...] = (), seeded: tuple[bool, ...] | None = None, batch: int = 0
    ) -> Job:
        return pipeline.job(self.ordered, goal, wrt, seeded, self.planning, batch)

    def runner(self, work: Job, arrays: Sequence[Array]) -> Runner:
        run = runner_in(self.framework, work, arrays, self.program, self.constant_places)
        return progress.shown(True)(run) if self.options.get("progress") else run

    def run(self, work: Job, extra: Sequence[Array] = ()) -> list[Array]:
        arrays = [*self.arrays, *extra]
        return self.runner(work, arrays)(arrays)


def runner_in(
    framework: Framework,
    work: Job,
    arrays: Sequence[Array],
    program: Parsed | None = None,
    constants: tuple[int, ...] = (),
) -> Runner:
    if isinstance(program, Fixed) and (
        run := runner_with_constants(program, framework, work, constants, arrays)
    ):
        return run
    if framework.takes_formulas:
        return framework.runner(work, arrays)
    return framework.runner(pipeline.exact(work, current_sizes()), arrays)


def input_types(
    program: Parsed,
    given: Mapping[str, Any],
    arrays: Sequence[Array],
    framework: Framework,
    entries: Mapping[str, SparseArray],
    keeps_results: bool,
) -> tuple[tuple[tuple[str, InputType], ...], Sizes]:
    """What binding needs to know, without the lengths and the scalars that plans leave open; and those."""
    dtypes = [framework.dtype_of(name, array) for name, array in zip(given, arrays, strict=True)]
    # A Python integer has to fit the narrower integers that it meets, so then its value matters too.
    narrow = any([dtype.kind in "iu" and dtype != INTEGER for dtype in dtypes])
    integers = {name for name, passed in given.items() if type(passed) in (int, bool)}
    growing = {name for names in program.usage.growing if names <= integers for name in names}
    types, sizes, counts, constants = [], [], [], getattr(program, "constants", ())
    # Formulas in very many sizes, as for a large network, would take longer than they save.
    is_open = sum([array.ndim for array in arrays]) <= _MOST_SIZES
    for (name, passed), array, dtype in zip(given.items(), arrays, dtypes, strict=True):
        value: Any = None
        shape, is_size, storage = framework.shape(array), False, None
        if own := entries.get(name):
            count, shape = shape[0], own.shape
            if is_open and count >= LEAST:
                counts.append(count)
                count = ANY
            # Only an array's own library can hold a result in its format.
            is_kept = keeps_results and own.rebuild is not None and framework_of({name: own}) == framework
            storage = Storage(count, own.coordinates[0].dtype, own.major, is_kept, not own.rebuild)
        if not shape:
            decides_type = name in integers and (narrow or name in growing or abs(passed) >= 2**31)
            if decides_type or name in program.usage.static:
                # An integer too large for 64 bits has become a float, perhaps an infinite one.
                is_exact = framework.is_weak(passed) and (name not in integers or dtype.kind != "f")
                value = framework.number(name, passed if is_exact else array, dtype)
                is_size = is_open and not decides_type and dtype == INTEGER and value >= LEAST
                sizes += [value] * is_size
        elif is_open:
            sizes += [length for length in shape if length >= LEAST]
            shape = tuple([ANY if length >= LEAST else length for length in shape])
        value = None if is_size else value
        kind = InputType(shape, dtype, framework.is_weak(passed), value, is_size, storage, name in constants)
        types.append((name, kind))
    return tuple(types), (*sizes, *counts)
