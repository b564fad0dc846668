"""Makes a call cheap if one of its kind has been made: one lookup, and for new sizes the guards too."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tensorcalc.binding.environment import ANY
from tensorcalc.frameworks.framework import KEYS, PLAIN
from tensorcalc.frameworks.untraced import untraced
from tensorcalc.interface.arguments import free_inputs
from tensorcalc.interface.constants import Fixed
from tensorcalc.interface.entry import report_if_ours
from tensorcalc.interface.invocation import Invocation, runner_in
from tensorcalc.language.kinds import Variant
from tensorcalc.language.sizes import LEAST, Sizes, at_sizes, present
from tensorcalc.pipeline import Job, Parsed, parsed
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.tape import fetcher
from tensorcalc.targets.cpu.target import is_addressable

Shortcut: TypeAlias = Callable[[Sequence[Any]], Any]
#: Makes the answer from the outputs, and from the inputs as they were passed.
Finish: TypeAlias = Callable[[list[Array], Sequence[Any]], Any]
_Maker: TypeAlias = Callable[[Sequence[Any], Sizes], Shortcut | None]

_CAPACITY = 2048
_SCALARS = frozenset([float, complex, np.float32, np.float64, np.complex64, np.complex128])
_LITERALS = frozenset([str, int, bool, type(None)])
_shortcuts: dict[Hashable, Shortcut] = {}
#: By the same keys, but for the lengths. Each variant makes the shortcut for sizes that pass its guards.
_kinds: dict[Hashable, tuple[Callable[[Sequence[Any]], Sizes], list[Variant]]] = {}


@dataclass(frozen=True, slots=True)
class Request:
    """What a call comes to. `finish` holds no array."""

    call: Invocation
    job: Job
    arrays: Sequence[Array]  # the inputs, then the cotangents
    finish: Finish

    def answer(self) -> Any:
        with self.call:
            run = self.call.runner(self.job, self.arrays)
        return self.finish(run(self.arrays), list(self.call.given.values()))


def answer(
    prepare: Callable[..., Request], source: str | Parsed, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """The answer to a call, which `prepare(program, inputs, keywords)` sees only if it is of a new kind."""
    if inputs and type(inputs[0]) is dict:
        key = [prepare, source, *inputs[0], None, *keywords]
        values = (*inputs[0].values(), *inputs[1:], *keywords.values())
    else:
        key = [prepare, source, *keywords]
        values = (*inputs, *keywords.values())
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            key += (value.shape, value.strides, value.dtype, value.flags.aligned)
        elif kind in _SCALARS:
            key.append(kind)
        elif kind in _LITERALS:
            key.append((kind, value))
        elif (kind is tuple or kind is list) and all([type(name) is str for name in value]):
            key.append((kind, *value))
        elif kind in KEYS and (own := KEYS[kind](value)) is not None:
            key.append(own)
        else:
            key = []
            break
    try:
        known = source.shortcuts if type(source) is Fixed else _shortcuts
        if (shortcut := known.get(tuple(key))) is not None:
            return shortcut(values)
        return _answer_afresh(tuple(key), prepare, source, inputs, keywords, values)
    except Exception as error:
        report_if_ours(error, (source, *inputs), keywords)
        raise


@untraced
def _answer_afresh(
    key: tuple[Any, ...],
    prepare: Callable[..., Request],
    source: str | Parsed,
    inputs: tuple[Any, ...],
    keywords: dict[str, Any],
    values: Sequence[Any],
) -> Any:
    is_plain = not (type(source) is Fixed or any([type(value) in KEYS for value in values]))
    kind = _kind_of(key, values) if key and is_plain else None
    shortcut = None
    if kind in _kinds:
        sizes_of, variants = _kinds[kind]
        sizes = sizes_of(values)
        shortcut = next((each.result(values, sizes) for each in variants if each.holds(*sizes)), None)
    if shortcut is None:
        request = prepare(parsed(source) if isinstance(source, str) else source, inputs, keywords)
        call, places = request.call, _places(request.call.program, inputs, keywords)
        # The key has only the type of a float, which is enough for an input but not for an option.
        options = [type(each) for name, each in call.options.items() if name != "cotangent"]
        is_keyed = key and _SCALARS.isdisjoint(options) and not call.options.get("progress")
        make = _maker(request, places, values) if is_keyed else None
        shortcut = make and make(values, call.sizes.sizes)
        if make is None or shortcut is None:
            return request.answer()
        _remember(kind, call, make, places)
    known = source.shortcuts if type(source) is Fixed else _shortcuts
    if len(known) >= _CAPACITY:
        known.clear()
    known[key] = shortcut
    return shortcut(values)


def _kind_of(key: tuple[Any, ...], values: Sequence[Any]) -> Hashable:
    """The key without what is a size. An array stands in it as four parts, and any other value as one."""
    parts = sum([4 if type(value) is np.ndarray else 1 for value in values])
    return *key[: len(key) - parts], *map(_kind_of_value, values)


def _kind_of_value(value: Any) -> object:
    if (kind := type(value)) is np.ndarray:
        return tuple([n if n < LEAST else ANY for n in value.shape]), value.dtype, is_addressable(value)
    return kind if kind in _SCALARS else (kind, *value) if kind in (tuple, list) else (kind, value)


def _remember(kind: Hashable, call: Invocation, make: _Maker, places: Mapping[str, int]) -> None:
    if kind is None or not call.sizes.sizes:
        return
    # Each array by its place, or a scalar's value, which is part of the kind.
    sources = [
        (places[name], None if array.ndim else [int(array)])
        for name, array in zip(call.given, call.arrays, strict=True)
        if array.ndim or call.types[name].is_size
    ]

    def sizes_of(values: Sequence[Any]) -> Sizes:
        return tuple([n for place, fixed in sources for n in fixed or values[place].shape if n >= LEAST])

    if len(_kinds) >= _CAPACITY // 8:
        _kinds.clear()
    variants = _kinds.get(kind, (sizes_of, []))[1]
    _kinds[kind] = sizes_of, [Variant(call.sizes, make), *variants[:15]]


def _places(program: Parsed, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, int]:
    """Where each name's argument stands among the values."""
    is_mapping = bool(inputs) and type(inputs[0]) is dict
    names = inputs[0] if is_mapping else free_inputs(program)[: len(inputs)]
    return {name: place for place, name in enumerate([*names, *keywords])}


def _maker(request: Request, places: Mapping[str, int], values: Sequence[Any]) -> _Maker | None:
    """What makes the request a function of the arguments alone; None unless the key determines it."""
    call, job, finish, arrays = request.call, request.job, request.finish, request.arrays
    cotangents, framework = job.routine.inputs[len(call.arrays) :], call.framework
    wrap = np.asarray if framework is PLAIN else partial(framework.adopt, "a number")
    program, constants = call.program, call.constant_places
    every = [*call.given, *[""] * (len(call.arrays) - len(call.given)), *["cotangent"] * len(cotangents)]
    fixed = [(place, arrays[place]) for place in constants]
    names = [name for place, name in enumerate(every) if place not in constants]
    arrays = [array for place, array in enumerate(arrays) if place not in constants]
    if (
        len(cotangents) > 1
        or not all([name in places for name in names])
        or (fixed and call.ordered.bound.updates)
    ):
        return None
    scalars = []
    for position, (name, array) in enumerate(zip(names, arrays, strict=True)):
        value = values[places[name]]
        sets_shapes = not array.ndim and type(value) is not int and name in call.program.usage.static
        # A number needs only to be wrapped. An array that was converted once has to be converted each time.
        is_number = type(value) in _SCALARS or type(value) in _LITERALS
        is_wrapped = is_number and framework.dtype_of(name, array) == np.result_type(value)
        if sets_shapes or not (array is value or is_wrapped):
            return None
        if array is not value:
            scalars.append(position)
    fetch = fetcher([places[name] for name in names])

    def converted(passed: Sequence[Any]) -> list[Array]:
        arrays = list(passed)
        for position in scalars:
            arrays[position] = wrap(passed[position])
        for position, array in fixed:
            arrays.insert(position, array)
        return arrays

    def make(values: Sequence[Any], sizes: Sizes) -> Shortcut | None:
        arrays = converted(fetch(values))
        with at_sizes(sizes):
            if cotangents and arrays[-1].shape != tuple(map(present, cotangents[0].lengths)):
                return None
            run = runner_in(framework, job, arrays, program, constants)

        def shortcut(values: Sequence[Any]) -> Any:
            passed = fetch(values)
            return finish(run(converted(passed) if scalars or fixed else passed), passed)

        # torch.compile leaves some bound programs out of its graph, and would then trace this instead.
        return untraced(shortcut) if fixed else shortcut

    return make
