"""Runs a loop's body for each chunk of its index, and joins the results."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc import progress
from tensorcalc.language.expressions import INTEGER
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.language.statements import Iteration, Port
from tensorcalc.planning.costs import total_type
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.arrays.library import Library


def run_loop(loop: Iteration[Runner], library: Library, *arrays: Array) -> list[Array]:
    """From the arrays of the loop's `reads` to those of its `writes`."""
    fixed, carried = arrays[: len(arrays) - loop.carried], list(arrays[len(arrays) - loop.carried :])
    ports = loop.writes[: len(loop.writes) - loop.carried]
    totals: list[Array] = [None] * len(ports)
    with progress.bar("slices", loop.count) as advance:
        for start in range(0, loop.length, loop.chunk):
            parts = run_step(loop, library, [*fixed, *carried], start)
            totals = [_joined(loop, library, *each) for each in zip(ports, totals, parts, strict=False)]
            carried = parts[len(ports) :]
            del parts
            advance(1)
    finished = [
        library.cast(port.tensor.dtype)(total)
        if port.axis is None
        else library.xp.concat(total, axis=port.axis)
        for port, total in zip(ports, totals, strict=True)
    ]
    return [*finished, *carried]


def run_step(loop: Iteration[Runner], library: Library, arrays: Sequence[Array], start: int) -> list[Array]:
    count = min(loop.chunk, loop.length - start)
    pieces = [
        array if port.axis is None else array[(*[slice(None)] * port.axis, slice(start, start + count), ...)]
        for port, array in zip(loop.reads, arrays, strict=True)
    ]
    return loop.bodies[count]([*pieces, library.full((), start, INTEGER)])


def _joined(loop: Iteration[Runner], library: Library, port: Port, total: Array, part: Array) -> Array:
    if port.axis is not None:
        return [*(total or ()), part]
    part = library.cast(total_type(loop, port))(part)
    combine = FUNCTIONS[REDUCTIONS[port.combine or ""].combine or ""]
    return part if total is None else combine.evaluate(library.xp, total, part)
