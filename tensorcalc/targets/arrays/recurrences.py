"""Runs a recurrence step by step, and cuts and pastes the windows of its tables."""

from __future__ import annotations

from functools import partial

from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Load, Tensor
from tensorcalc.language.positions import resolved, tidy
from tensorcalc.language.statements import Define, Scatter
from tensorcalc.planning.plan import Stepped
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.arrays.expressions import record_expression
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.tape import Slot
from tensorcalc.targets.arrays.values import Recorder, Stored


def run_recurrence(step: Stepped, body: Runner, library: Library, *arrays: Array) -> list[Array]:
    fixed = len(arrays) - step.recurrence.carried
    # The body overwrites what it carries.
    pairs = zip(step.results, arrays[fixed:], strict=False)
    carried = [array if result in step.takeovers else library.copy(array) for result, array in pairs]
    stacks = step.results[step.recurrence.carried :]
    return library.recur(
        step.recurrence.stepping,
        lambda number, carried: body([number, *arrays[:fixed], *carried]),
        carried,
        stacks,
    )


def record_window(recorder: Recorder, statement: Define | Scatter, in_place: bool) -> Stored:
    library, tape, body = recorder.library, recorder.tape, statement.body
    assert isinstance(body, Load)
    place = body if isinstance(statement, Define) else Load(statement.target, statement.subscripts)
    shape = tuple([each.free[0].length if each.free else 1 for each in place.subscripts])
    starts = [
        record_expression(recorder, _start(*axis), ()).slot
        for axis in zip(place.subscripts, place.tensor.shape, strict=True)
    ]
    if isinstance(statement, Define):
        window = tape.call(partial(library.cut, shape), recorder.as_written(body.tensor), *starts)
        result = tape.call(library.reshape(statement.target.lengths), window)
    else:
        whole = _base(recorder, statement.target, statement.base, in_place)
        result = tape.call(
            library.paste, whole, tape.call(library.reshape(shape), recorder.as_written(body.tensor)), *starts
        )
    return Stored(result, tuple(range(len(statement.target.shape))))


def _base(recorder: Recorder, target: Tensor, base: Tensor | None, in_place: bool) -> Slot:
    if base is None:
        return recorder.tape.call(partial(recorder.library.full, target.lengths, 0, target.dtype))
    return (
        recorder.as_written(base)
        if in_place
        else recorder.tape.call(recorder.library.copy, recorder.as_written(base))
    )


def _start(subscript: Expression, length: Expression) -> Expression:
    return (
        tidy(build.subtract(subscript, subscript.free[0])) if subscript.free else resolved(subscript, length)
    )
