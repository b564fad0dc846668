"""Sorts a call's arguments into inputs and options."""

from __future__ import annotations

import difflib
import sys
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.frameworks.sparse import is_sparse
from tensorcalc.interface.constants import constants_for_call
from tensorcalc.language.expressions import Index, Load
from tensorcalc.language.syntax import Assignment, For, outlined, target_names
from tensorcalc.language.traversal import loads, walk
from tensorcalc.notation.hints import RECURRENCE
from tensorcalc.pipeline import Options, Parsed
from tensorcalc.planning.paths import normalise_optimize

PLANNING_OPTIONS = ("optimize", "order", "memory_limit", "progress")

_NOT_BUILT_IN = {
    **dict.fromkeys(("Inf", "infinity", "Infinity"), "Infinity is written inf."),
    **dict.fromkeys(("delta", "δ", "eye"), "For the Kronecker delta, write (i == j)."),
}


def sort_arguments(
    program: Parsed, positional: Sequence[Any], keywords: Mapping[str, Any], own_options: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs, in the program's order, and the options. A keyword that names an input is that input."""
    source = program.source
    known = dict.fromkeys([*source.inputs, *source.optional_targets])
    constants = constants_for_call(program)
    given = _from_positional(program, positional)
    options = {}
    for written, value in keywords.items():
        # Python normalises the keywords that are typed, but not those that come from `**`.
        name = str(_normalised(written))
        if name in known:
            if name in given:
                raise InputError(f"{name} is given twice: by position, or in the mapping, and by keyword")
            given[name] = value
        elif name in own_options or name in PLANNING_OPTIONS:
            options[name] = value
        else:
            cause = f"{name} is neither an input of the program nor an option of this call"
            raise _unknown(program, name, [*known, *own_options, *PLANNING_OPTIONS], cause)
    if fixed := [name for name in given if name in constants]:
        raise InputError(
            f"{fixed[0]} is bound, so it cannot be given", advice="Bind the original program again."
        )
    given |= constants
    if missing := [name for name in source.inputs if name not in given]:
        cause = f"{'the input' if len(missing) == 1 else 'the inputs'} {listed(missing)} must be given"
        advice = f"The program takes {listed(free_inputs(program))}. {_instead_of_input(program, missing[0])}"
        raise InputError(cause, program.usage.locations.get(missing[0]), advice.rstrip())
    return {name: given[name] for name in known if name in given}, options


def with_options(keywords: Mapping[str, Any], **options: object) -> dict[str, Any]:
    """The keywords, and those of the options that were passed."""
    return {**keywords, **{name: value for name, value in options.items() if value is not None}}


def free_inputs(program: Parsed) -> tuple[str, ...]:
    return tuple([name for name in program.source.inputs if name not in getattr(program, "constants", ())])


def inputs_to_bind(program: Parsed, keywords: Mapping[str, Any]) -> dict[str, Any]:
    given, free = {str(_normalised(name)): value for name, value in keywords.items()}, free_inputs(program)
    for name in given:
        if name in program.source.inputs and name not in free:
            raise InputError(f"{name} is bound already", advice="Bind the original program again.")
        if name not in free:
            raise _unknown(
                program, name, free, f"{name} is not an input of the program, so it cannot be bound"
            )
    return given


def _instead_of_input(program: Parsed, name: str) -> str:
    """What may have been meant by a name that nobody passed."""
    for loop in program.source.statements:
        if isinstance(loop, For) and loop.variable == name:
            return f"The loop variable {name} exists only in its loop's body."
    for statement in outlined(*program.source.statements):
        if isinstance(statement, Assignment) and statement.target == name:
            if statement.keeps:
                return f"The loop reads {name} before it writes it. Assign its first entries before the loop."
            if statement.operator == "+=" and not any(
                load.tensor.name == name for load in loads(statement.body)
            ):
                return (
                    f"`+=` adds to an array that exists. To make one, write `{name}[I[n] in range(10)] := …`."
                )
            reads = [node for node in walk(statement.body) if isinstance(node, Load)]
            if any(load.tensor.name == name and load.subscripts != statement.subscripts for load in reads):
                return f"A right side reads the earlier {name}. {RECURRENCE}"
    return _NOT_BUILT_IN.get(name, "")


def _from_positional(program: Parsed, positional: Sequence[Any]) -> dict[str, Any]:
    source, free = program.source, free_inputs(program)
    if not (positional and _is_mapping(positional[0])):
        if len(positional) > len(free):
            takes = f"{len(free)}: {listed(free)}" if free else "none"
            raise InputError(f"{len(positional)} inputs are given by position, but the program takes {takes}")
        return dict(zip(free, positional, strict=False))
    mapping = {_normalised(name): value for name, value in positional[0].items()}
    if len(positional) > 1:
        raise InputError("after a mapping of inputs, further inputs must be given by keyword")
    for name in source.optional_targets:
        if name in mapping:
            advice = (
                f"To update it, pass {name}=… by keyword or list it in `given`. For a new array, write :=."
            )
            raise InputError(
                f"the mapping holds {name}, so `{name} = …` may or may not mean to update it", advice=advice
            )
    for name in program.usage.positions:
        if name in mapping and name not in source.inputs:
            raise _index_or_scalar(program, name)
    return {name: mapping[name] for name in source.inputs if name in mapping}


def _is_mapping(value: object) -> bool:
    # A dict that autograd traces is not registered as a mapping.
    return (isinstance(value, Mapping) and not is_sparse(value)) or type(value).__name__ == "DictBox"


def _normalised(name: object) -> object:
    return unicodedata.normalize("NFKC", name) if isinstance(name, str) else name


def _unknown(program: Parsed, name: str, choices: Sequence[str], cause: str) -> InputError:
    if name in program.usage.positions:
        return _index_or_scalar(program, name)
    inputs = free_inputs(program)
    advice = f"The program takes {listed(inputs) if inputs else 'no inputs'}."
    if name in target_names(*program.source.statements):
        advice += f" `:=` makes a new {name}; to write into an array of yours, use `=`."
    elif _has_index(program, name):
        advice += f" In a subscript, {name} is an index; write ${name} for the scalar."
        advice += f" To give the index a length, end the statement with ({name} in range(n))."
    elif close := difflib.get_close_matches(name, choices, n=1):
        advice += f" Did you mean {close[0]}?"
    return InputError(cause, advice=advice)


def _has_index(program: Parsed, name: str) -> bool:
    bodies = [each.body for each in outlined(*program.source.statements) if isinstance(each, Assignment)]
    return Index(name) in walk(*bodies)


def _index_or_scalar(program: Parsed, name: str) -> InputError:
    cause = f"{name} is passed in, but the program uses it as the position of the index {name}"
    advice = f"Write ${name} for the scalar, or give the index another name."
    return InputError(cause, program.usage.positions[name], advice)


def planning_options(options: Mapping[str, Any]) -> Options:
    order = options.get("order")
    if not (order is None or (isinstance(order, str) and order in ("C", "K"))):
        raise InputError(f"order must be 'C', or None for the planner's choice, not {order!r:.40}")
    if not isinstance(options.get("progress"), bool | np.bool_ | None):
        raise InputError(f"progress must be True or False, not {options['progress']!r:.40}")
    return Options(
        normalise_optimize(options.get("optimize")), order == "C", _bytes(options.get("memory_limit"))
    )


def _bytes(limit: object) -> int | None:
    if limit is None:
        return None
    if (
        isinstance(limit, bool)
        or not isinstance(limit, int | float | np.integer | np.floating)
        or not limit >= 0
    ):
        raise InputError(f"memory_limit must be a number of bytes, such as 2e9, not {limit!r:.40}")
    return int(min(limit, sys.maxsize))


def chosen_names(
    wrt: object, inputs: Collection[str], usable: Sequence[str], option: str = "wrt"
) -> tuple[str, ...]:
    """The inputs that `wrt` names, or by default all that are `usable`."""
    if wrt is None:
        return tuple(usable)
    try:
        names = [wrt] if isinstance(wrt, str) else list(wrt)  # type: ignore[call-overload]
    except TypeError:
        names = [wrt]
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"{option} takes names of inputs, not a {type(name).__name__}")
        if _normalised(name) not in inputs:
            advice = f"The inputs are {listed(inputs)}."
            parts = name.replace(",", " ").split()
            if len(parts) > 1 and all(part in inputs for part in parts):
                advice += f" Give each name separately, as in {parts}."
            raise InputError(f"{option} names {name}, which is not an input", advice=advice)
    return tuple({str(_normalised(name)): None for name in names})


def listed(names: Collection[str]) -> str:
    shown = list(names)[:12]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")
