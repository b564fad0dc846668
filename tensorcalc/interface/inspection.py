"""The public functions that show a program without running it."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorcalc import pipeline
from tensorcalc.errors import InputError
from tensorcalc.frameworks.framework import PLAIN
from tensorcalc.interface.arguments import listed, sort_arguments, with_options
from tensorcalc.interface.entry import entry_point
from tensorcalc.interface.functions import Names, derive
from tensorcalc.interface.invocation import Invocation
from tensorcalc.interface.program import Program, as_parsed
from tensorcalc.language.expressions import BOOLEAN, INTEGER, REAL
from tensorcalc.language.sizes import at_sizes
from tensorcalc.pipeline import Parsed
from tensorcalc.views import graphs
from tensorcalc.views.dataflow import Generation, on_paths_between, versions_of
from tensorcalc.views.dot import Picture
from tensorcalc.views.explanation import Explanation, explain_plan


@entry_point
def explain(
    source: str | Program, /, *inputs: Any, grad: bool | None = None, wrt: Names = None, **keywords: Any
) -> Explanation:
    """The plan for these inputs, without running it.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: As for `contract`, but a tuple of ints stands for an array of that shape: float64, unless the
            program can use only integers or booleans there.
        grad: `True` gives the plan of `value_and_grad` with a cotangent.
        wrt: With `grad=True`, the inputs to differentiate to, as for `value_and_grad`.
        **keywords: The inputs by name, and the options of `contract`.

    Returns:
        A plan that prints as a table of steps. Its `flops` counts multiply-adds and points of loops, and
        `peak_bytes` is the most memory held beyond the inputs. Its `path` is the order of the factors, to
        pass as `optimize`, or `None` unless the program has exactly one product.

    Raises:
        InputError: `wrt` is given without `grad=True`, or a scalar that sets a range is given as a shape.
        TensorCalcError: Whatever `contract` raises before it runs.

    Example:
        >>> explain("C[i,k] := A[i,j]*B[j,k]", A=(10, 20), B=(20, 30)).flops
        6000
    """
    program, keywords = as_parsed(source), with_options(keywords, grad=grad, wrt=wrt)
    given, options = sort_arguments(program, inputs, keywords, ("grad", "wrt"))
    shapes = {name: _stand_in(program, name, value) for name, value in given.items() if _is_shape(value)}
    given = {name: value for name, value in given.items() if name not in getattr(program, "constants", ())}
    call = Invocation.of(program, (), {**options, **given, **shapes}, ("grad", "wrt"))
    if options.get("wrt") is not None and not options.get("grad"):
        raise InputError("wrt chooses gradients, so it needs grad=True")
    with call:
        if options.get("grad"):
            varied = call.variables(options.get("wrt"))
            job = call.job("value and gradient", varied, (True,) * len(call.results))
        else:
            job = call.job("value")
        if call.constant_places and call.framework.in_local_memory(call.arrays) is not None:
            job = pipeline.folded(job, call.constant_places, call.framework is not PLAIN)[1]
    target, sizes = call.framework.target, list(call.sizes.sizes)
    layouts = [
        target.layout(array, sizes) if type(array) is np.ndarray and name not in shapes else None
        for name, array in zip(call.given, call.arrays, strict=False)
    ]
    layouts += [None] * (len(job.routine.inputs) - len(layouts))
    with at_sizes(tuple(sizes)):
        plan, _ = pipeline.plan_for(job, tuple(layouts), len(call.sizes.sizes), target)
        return explain_plan(call.ordered.bound, call.ordered.paths, plan)


def _is_shape(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(length, int | np.integer) for length in value)


def _stand_in(program: Parsed, name: str, shape: tuple[int, ...]) -> Any:
    """An array of `shape` that takes no memory: float64, unless the program can only use another type."""
    usage = program.usage
    if name in usage.static and not shape:
        raise InputError(f"{name} sets a range or a position, so explain needs its value, not its shape")
    dtype = BOOLEAN if name in usage.booleans else REAL if name in usage.values else INTEGER
    try:
        return np.broadcast_to(np.zeros((), dtype), shape)
    except ValueError as error:
        raise InputError(f"{shape} cannot be the shape of {name}: {error}") from None


@entry_point
def graph(source: str | Program, /, between: Names = None, grad: bool = False, view: str = "flow") -> Picture:
    """A picture of the tensors and the statements that join them. It needs no arrays.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        between: Names of tensors, in any order. Only what lies on a path from one to another is kept.
        grad: `True` adds the gradient's statements.
        view: `"flow"` draws which statement reads which tensor, and `"network"` each product as a tensor
            network.

    Returns:
        A picture, which a notebook shows. `str()` gives Graphviz DOT. `save(path)` writes `.dot`, or `.svg`
        and `.png` if Graphviz is installed.

    Raises:
        ParseError: The text is malformed, or has two readings.
        InputError: `view` is unknown, or `between` names something that is not a tensor of the program.
        TensorCalcError: With `grad=True`, whatever `derive` raises.

    Example:
        >>> print(graph("y[i] := A[i,j]*x[j]"))  # doctest: +ELLIPSIS
        digraph {...
    """
    if view not in ("flow", "network"):
        raise InputError(f"view must be 'flow' or 'network', not {view!r:.40}")
    derived = as_parsed(derive(source)).source if grad else None
    versions, results = versions_of(as_parsed(source).source, derived)
    if between is not None:
        versions = on_paths_between(versions, _known_names(between, versions))
    return graphs.flow(versions, results) if view == "flow" else graphs.network(versions)


def _known_names(between: object, versions: Sequence[Generation]) -> set[str]:
    known = dict.fromkeys(version.name for version in versions)
    given = between if isinstance(between, Iterable) and not isinstance(between, str) else [between]
    names = [unicodedata.normalize("NFKC", str(name)) for name in given]
    for name in names:
        if name not in known:
            cause = f"between names {name}, which is not a tensor of the program"
            raise InputError(cause, advice=f"Its tensors are {listed(known)}.")
    return set(names)
