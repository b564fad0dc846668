"""A job as text, since an operator takes no objects, and a saved graph has to run in another process.

A recipe is lines of JSON. The first describes a call, and each later one a step from a job to another, such
as `["pullback", …]`. It holds no lengths: those are the operator's `sizes`, which PyTorch may leave open.
Exported programs store the first line, so later versions have to read it.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tensorcalc import pipeline
from tensorcalc.binding.environment import ANY, InputType, Storage
from tensorcalc.caches import VERSION
from tensorcalc.frameworks import transforms
from tensorcalc.language.kinds import checker
from tensorcalc.language.sizes import LEAST, Sizes, at_sizes, symbol
from tensorcalc.pipeline import Job, Lineage, Options, Types

#: Guards beyond this rule out overflow, as each run does again. `torch.export` would have users state them.
_FAR = 2**19
#: The programs and the optimisers behind this process's recipes. Without them, the text is parsed again,
#: and the default search chooses the orders.
_originals: WeakValueDictionary[object, Any] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Resolved:
    job: Job
    #: Those that the job's lengths are formulas in, and their places among the operator's.
    sizes: Sizes
    places: tuple[int, ...]
    #: Whether other values of those give results with the same formulas for their shapes.
    holds: Callable[..., bool]
    #: Whether every output is C-contiguous, as a compiler that cannot see our plan has to assume.
    is_contiguous: bool = False
    #: After "saving", the outputs that the gradients need. After "pullback", the inputs that it reads.
    kept: tuple[int, ...] = ()
    saving: Any = None


def recipe_of(lineage: Lineage, options: Options) -> str:
    (program, goal, wrt, seeded, zeros, constants, batch), optimize = lineage, options.optimize
    _originals[program.program.text] = program.program
    if callable(optimize):
        _originals[id(optimize)] = optimize
    call = {
        "text": program.program.text,
        "inputs": [[name, *each] for name, each in program.types],
        "goal": [goal, wrt, seeded],
        "options": [id(optimize) if callable(optimize) else optimize, options.c_order, options.memory_limit],
        # It keeps PyTorch's caches from serving graphs of another version, which saved other intermediates.
        "version": VERSION,
    }
    recipe = json.dumps(call | ({"batch": batch} if batch else {}), default=lambda dtype: dtype.name)
    recipe = recipe if zeros is None else then(recipe, "backward", zeros)
    return then(recipe, "folded", constants) if constants else recipe


@lru_cache(maxsize=4096)
def then(recipe: str, *step: object) -> str:
    return f"{recipe}\n{json.dumps(step)}"


@lru_cache(maxsize=4096)
def resolved(recipe: str, sizes: Sizes) -> Resolved:
    before, _, last = recipe.rpartition("\n")
    if not before:
        return _call(json.loads(last), sizes)
    name, *arguments = _as_tuples(json.loads(last))
    if name == "mapped":
        return _mapped(resolved(before, sizes[:-1]), arguments[0], sizes)
    earlier = resolved(before, sizes)
    with at_sizes(earlier.sizes):
        return _after(earlier, name, arguments)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _call(call: dict[str, Any], sizes: Sizes) -> Resolved:
    program = _originals.get(call["text"]) or pipeline.parsed(call["text"])
    optimize, *others = _as_tuples(call["options"])
    options = Options(_originals.get(optimize) if isinstance(optimize, int) else optimize, *others)
    types = _types(_as_tuples(call["inputs"]), iter(sizes))
    places = tuple([place for place, size in enumerate(sizes) if size >= LEAST])
    own = tuple([sizes[place] for place in places])
    with (guards := at_sizes(own, is_cached=True)):
        pipeline.bound_to(program, types)
    for formula, (least, greatest) in guards.ranges.items():
        guards.ranges[formula] = (
            least if least > -_FAR else -math.inf,
            greatest if greatest < _FAR else math.inf,
        )
    guards.ranges = {formula: own for formula, own in guards.ranges.items() if own != (-math.inf, math.inf)}
    goal, wrt, seeded = _as_tuples(call["goal"])
    with at_sizes(own):
        ordered = pipeline.ordered(program, types, options.optimize)
        job = pipeline.job(ordered, goal, wrt, seeded, options, call.get("batch", 0))
    return Resolved(job, own, places, lambda *sizes: checker(guards)(*sizes))


def _types(inputs: tuple[Any, ...], sizes: Iterator[int]) -> Types:
    """An exported graph may be run with a length of 0 or 1, which is no size to us."""
    types = []
    for name, shape, dtype, is_weak, value, is_size, storage, is_constant in inputs:
        lengths = [next(sizes) if length == ANY else None for length in shape]
        shape = tuple(
            [old if new is None or new >= LEAST else new for old, new in zip(shape, lengths, strict=True)]
        )
        if is_size and (size := next(sizes)) < LEAST:
            value, is_size = size, False
        storage = storage and Storage(storage[0], np.dtype(storage[1]), *storage[2:])
        types.append((name, InputType(shape, np.dtype(dtype), is_weak, value, is_size, storage, is_constant)))
    return tuple(types)


def _mapped(earlier: Resolved, inputs: transforms.Places, sizes: Sizes) -> Resolved:
    """The last of the sizes is the length of the new axis."""
    length = sizes[-1]
    if length >= LEAST:
        length = symbol(len(earlier.sizes))
        earlier = replace(
            earlier, sizes=(*earlier.sizes, sizes[-1]), places=(*earlier.places, len(sizes) - 1)
        )
    with at_sizes(earlier.sizes):
        return replace(earlier, job=transforms.mapped(earlier.job, inputs, length))


def _after(earlier: Resolved, name: str, arguments: list[Any]) -> Resolved:
    job = earlier.job
    match name:
        case "contiguous":
            return replace(earlier, is_contiguous=True)
        case "backward":
            assert job.backward
            (zeros,) = arguments
            return replace(
                earlier, job=pipeline.with_zero_inputs(job.backward, zeros) if zeros else job.backward
            )
        case "folded":
            return replace(earlier, job=pipeline.folded(job, arguments[0], True)[1])
        case "dtypes":
            changes = [(np.dtype(old), np.dtype(new)) for old, new in arguments]
            return replace(earlier, job=transforms.in_dtypes(job, *changes))
        case "saving":
            saving = transforms.saving(job, *arguments)
            return replace(earlier, job=saving.job, kept=saving.kept, saving=saving)
        case "pullback":
            pullback = transforms.pullback(earlier.saving, *arguments)
            return replace(earlier, job=pullback.job, kept=pullback.reads)
    return replace(earlier, job=transforms.pushforward(earlier.saving, *arguments))
