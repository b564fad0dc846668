"""A program with some inputs fixed, and what it has worked out from them."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorcalc import pipeline
from tensorcalc.errors import InputError
from tensorcalc.frameworks.detection import framework_of
from tensorcalc.frameworks.framework import PLAIN, Framework
from tensorcalc.frameworks.sparse import SparseArray, entries_of, is_sparse, of_nonzeros
from tensorcalc.language.expressions import Call
from tensorcalc.language.sizes import current_sizes
from tensorcalc.language.syntax import Assignment, expressions_of, outlined, target_names
from tensorcalc.language.traversal import loads, walk
from tensorcalc.pipeline import Job, Parsed
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.cpu.target import CPU

#: A constant's zeros are skipped if it has at most so many entries, and one in so many is not zero.
_LARGEST_SKIPPED, _SPARSENESS = 2**20, 4
_MOST_KEPT = 8
_POLYNOMIAL = ("add", "negative", "multiply", "conj", "real", "imag", "abs2")


@dataclass(frozen=True, eq=False, kw_only=True)
class Fixed(Parsed):
    """Only its `Program` holds it. The planner's caches are given `plain`, so they keep no array alive."""

    plain: Parsed
    #: Our own copies, as the caller passed them; and the same in the form that calls take.
    copies: Mapping[str, Any]
    constants: Mapping[str, Any]
    #: Whether `torch.compile` can pass the copies as ordinary inputs: none is sparse, or is assigned to.
    is_traceable: bool
    shortcuts: dict[Hashable, Any] = field(default_factory=dict)
    #: The results of the work that is done once, by its statements.
    results: dict[Hashable, Sequence[Array]] = field(default_factory=dict)


def with_constants(program: Parsed, given: Mapping[str, Any]) -> Fixed:
    plain, copies = (program.plain, program.copies) if isinstance(program, Fixed) else (program, {})
    new = {name: _copy(name, value) for name, value in given.items()}
    constants = {
        **getattr(program, "constants", {}),
        **{name: _for_calls(plain, name, each) for name, each in new.items()},
    }
    copies, targets = {**copies, **new}, target_names(*plain.source.statements)
    is_traceable = not any([name in targets or is_sparse(each) for name, each in copies.items()])
    return Fixed(
        plain.source,
        plain.written,
        plain=plain,
        copies=copies,
        constants=constants,
        is_traceable=is_traceable,
    )


def _copy(name: str, value: Any) -> Any:
    if is_sparse(value):
        entries_of(name, value)  # a damaged one is refused before anything reads it
        return framework_of({name: value}).own_copy(value) if hasattr(value, "layout") else value.copy()
    framework = framework_of({name: value})
    return value if framework.is_weak(value) else framework.own_copy(framework.adopt(name, value))


def _for_calls(program: Parsed, name: str, copy: Any) -> Any:
    if is_sparse(copy):
        return entries_of(name, copy).distinct()
    is_small = (
        type(copy) is np.ndarray
        and copy.ndim > 1
        and copy.dtype.char in "fdFD"
        and copy.size <= _LARGEST_SKIPPED
    )
    if not (is_small and 1 < _SPARSENESS * np.count_nonzero(copy) <= copy.size):
        return copy
    has_negative_zeros = np.signbit(np.stack([copy.real, copy.imag])[:, copy == 0]).any()
    if has_negative_zeros and not _is_polynomial(program):
        return copy
    return of_nonzeros(copy, _kept_axis(program, name) % copy.ndim)


def _is_polynomial(program: Parsed) -> bool:
    """If so, the sign of a zero changes no other number."""
    statements = outlined(*program.source.statements)
    roots = [root for each in statements if isinstance(each, Assignment) for root in expressions_of(each)]
    return all([node.function in _POLYNOMIAL for node in walk(*roots) if isinstance(node, Call)])


def constants_for_call(program: Parsed) -> Mapping[str, Any]:
    """While PyTorch records a graph, an array is passed whole: skipping zeros would pin every length."""
    if not isinstance(program, Fixed):
        return {}
    if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
        for name, each in program.copies.items():
            if hasattr(each, "layout") and is_sparse(each):
                cause = f"{name} is a sparse tensor, which no graph can hold"
                raise InputError(cause, advice="Use to_dense().")
        return {
            name: program.constants[name] if is_sparse(each) else each
            for name, each in program.copies.items()
        }
    return program.constants


def _kept_axis(program: Parsed, name: str) -> int:
    """The first axis whose index stays in a result. Sorted by that, the entries run fastest."""
    for statement in outlined(*program.source.statements):
        for load in loads(statement.body) if isinstance(statement, Assignment) else ():
            if load.tensor.name == name and isinstance(statement, Assignment):
                return next((n for n, each in enumerate(load.subscripts) if each in statement.subscripts), 0)
    return 0


def have_equal_constants(one: Parsed, two: Parsed) -> bool:
    first, second = (getattr(each, "constants", {}) for each in (one, two))
    return first.keys() == second.keys() and all([_are_equal(first[name], second[name]) for name in first])


def _are_equal(one: Any, two: Any) -> bool:
    if isinstance(one, SparseArray) and isinstance(two, SparseArray):
        pairs = zip((one.values, *one.coordinates), (two.values, *two.coordinates), strict=False)
        return one.shape == two.shape and all([_are_equal(*pair) for pair in pairs])
    if type(one) is not type(two) or any(
        [getattr(one, n, None) != getattr(two, n, None) for n in ("shape", "dtype")]
    ):
        return False
    is_same = (one == two) | ((one != one) & (two != two))
    return bool(is_same if isinstance(is_same, bool) else is_same.all())


def runner_with_constants(
    program: Fixed, framework: Framework, job: Job, places: tuple[int, ...], arrays: Sequence[Array]
) -> Runner | None:
    """The inputs at `places` are constant. None if nothing can be done once for these arrays."""
    if (local := framework.in_local_memory(arrays)) is None:
        return None
    once, each_time = pipeline.folded(job, places, framework is not PLAIN)
    exact = pipeline.exact(once, current_sizes()).routine
    if (results := program.results.get(key := (exact.statements, exact.outputs))) is None:
        if len(program.results) >= _MOST_KEPT:
            program.results.clear()
            program.shortcuts.clear()
        results = program.results[key] = (
            pipeline.run(once, [local[n] for n in places], CPU) if exact.outputs else []
        )
    made = [framework.from_local_memory(np.asarray(each)) for each in results]
    run = framework.runner(each_time, [*arrays, *made])
    return lambda arrays: run([*arrays, *made])
