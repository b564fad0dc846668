"""Makes a repeated call cheap: one lookup, keyed by all that the full path would look at."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tensorcalc.frameworks.untraced import untraced
from tensorcalc.interface.entry import report_if_ours
from tensorcalc.pipeline import Parsed
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.arrays.tape import fetcher

Shortcut: TypeAlias = Callable[[Sequence[Any]], Any]

_CAPACITY = 2048
_SCALARS = frozenset([float, complex, np.float32, np.float64, np.complex64, np.complex128])
_LITERALS = frozenset([str, int, bool, type(None)])
_shortcuts: dict[Hashable, Shortcut] = {}


@dataclass(frozen=True, slots=True)
class Request:
    """What a call comes to. `run` and `finish` hold no array."""

    program: Parsed
    given: Mapping[str, Any]  # the inputs as they were passed
    arrays: Sequence[Array]  # the inputs, then the cotangents
    run: Runner
    #: Makes the answer from the outputs, and from the inputs as they were passed.
    finish: Callable[[list[Array], Sequence[Any]], Any]

    def answer(self) -> Any:
        return self.finish(self.run(self.arrays), list(self.given.values()))


def answer(
    prepare: Callable[..., Request], source: Hashable, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """The answer to a call, which `prepare(source, inputs, keywords)` sees only if it is of a new kind."""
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
        else:
            key = []
            break
    try:
        if (shortcut := _shortcuts.get(tuple(key))) is not None:
            return shortcut(values)
        return _answer_afresh(tuple(key), prepare, source, inputs, keywords, values)
    except Exception as error:
        report_if_ours(error, (source, *inputs), keywords)
        raise


@untraced
def _answer_afresh(
    key: Hashable,
    prepare: Callable[..., Request],
    source: Hashable,
    inputs: tuple[Any, ...],
    keywords: dict[str, Any],
    values: Sequence[Any],
) -> Any:
    request = prepare(source, inputs, keywords)
    # The key has only the type of a float, which is enough for an input but not for an option.
    options = [value for name, value in keywords.items() if name not in (*request.given, "cotangent")]
    if not key or any([type(value) in _SCALARS for value in options]):
        return request.answer()
    shortcut = _shortcut_for(request, _places(request.program, inputs, keywords), values)
    if shortcut is None:
        return request.answer()
    if len(_shortcuts) >= _CAPACITY:
        _shortcuts.clear()
    _shortcuts[key] = shortcut
    return shortcut(values)


def _places(program: Parsed, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, int]:
    """Where each name's argument stands among the values."""
    is_mapping = bool(inputs) and type(inputs[0]) is dict
    names = inputs[0] if is_mapping else program.source.inputs[: len(inputs)]
    return {name: place for place, name in enumerate([*names, *keywords])}


def _shortcut_for(request: Request, places: Mapping[str, int], values: Sequence[Any]) -> Shortcut | None:
    """The request as a function of the arguments alone; None unless the key determines it."""
    run, finish, arrays = request.run, request.finish, request.arrays
    cotangents = len(arrays) - len(request.given)
    names = [*request.given, *["cotangent"] * cotangents]
    if cotangents > 1 or not all([name in places for name in names]):
        return None
    scalars = []
    for position, (name, array) in enumerate(zip(names, arrays, strict=True)):
        value = values[places[name]]
        sets_shapes = not array.ndim and type(value) is not int and name in request.program.usage.static
        # A number needs only to be wrapped. An array that was converted once has to be converted each time.
        is_wrapped = type(value) is not np.ndarray and array.dtype == np.result_type(value)
        if sets_shapes or not (array is value or is_wrapped):
            return None
        if array is not value:
            scalars.append(position)
    fetch = fetcher([places[name] for name in names])

    def shortcut(values: Sequence[Any]) -> Any:
        passed = fetch(values)
        return finish(run(passed), passed)

    def shortcut_with_scalars(values: Sequence[Any]) -> Any:
        passed = fetch(values)
        converted = list(passed)
        for position in scalars:
            converted[position] = np.asarray(passed[position])
        return finish(run(converted), passed)

    return shortcut_with_scalars if scalars else shortcut
