"""Compiled code calls our kernels on XLA's own buffers, where they are faster than what XLA would make."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from tensorcalc import pipeline
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.jax.dtypes import canonical, fitted
from tensorcalc.frameworks.jax.internals import buffer_callback
from tensorcalc.language.expressions import Reduce
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import whole
from tensorcalc.language.sizes import at_sizes
from tensorcalc.language.statements import Define, Opaque, Statement, scans_by_call
from tensorcalc.pipeline import Job
from tensorcalc.planning.costs import points
from tensorcalc.planning.fusion import cost
from tensorcalc.planning.patterns import as_matrix_product
from tensorcalc.planning.target import Array
from tensorcalc.targets.cpu.target import Cpu
from tensorcalc.targets.cpu.threads import Host, thread_count

#: XLA lends us no threads. But those of BLAS would spin on after a product, and hold up XLA's.
_TARGET = Cpu(Host(lambda: 0, thread_count, np.matmul))
#: With less work, going through Python takes longer than XLA loses.
_LEAST_POINTS = 2**18
#: What a statement in a loop costs XLA at each step, in points.
_PER_STEP = 64


def are_faster(job: Job) -> bool:
    if _TARGET.serving(job.routine) is not _TARGET:
        return False
    return _weak_points(pipeline.fused_for(job, _TARGET).statements) >= _LEAST_POINTS


def _weak_points(statements: Sequence[Statement]) -> int:
    """The work of the kinds at which XLA is slower."""
    total = sum([points(each) for each in statements if not _suits_xla(each)])
    for first, *_ in scans_by_call(statements).values():
        body = first.recurrence.body.statements
        total += whole(first.recurrence.stepping.length) * (_PER_STEP * len(body) + _weak_points(body))
    return total


def _suits_xla(statement: Statement) -> bool:
    """It has the same LAPACK, multiplies plain matrices as fast, and fuses arithmetic with the caller's."""
    if as_matrix_product(statement):
        return statement.target.dtype.kind == "c" or all([len(each.shape) <= 2 for each in statement.reads])
    is_entrywise = not any([isinstance(node, Reduce) for node in statement.nodes])
    is_cheap = is_entrywise and isinstance(statement, Define) and cost(statement.body) < FUNCTIONS["exp"].cost
    return is_cheap or isinstance(statement, Opaque)


def called(*arrays: Array, job: Job) -> list[Array]:
    outputs = [jax.ShapeDtypeStruct(each.lengths, canonical(each.dtype)) for each in job.routine.outputs]
    return list(buffer_callback(_callback(job), outputs)(*arrays))


@lru_cache(maxsize=1024)
def _callback(job: Job) -> Callable[..., None]:
    routine = job.routine
    with at_sizes(()):
        prepared = pipeline.prepared(transforms.in_c_order(job), (None,) * len(routine.inputs), 0, _TARGET)
    run = prepared.on_addresses(())[1]  # type: ignore[attr-defined]

    def callback(context: Any, results: Sequence[Any], *buffers: Any) -> None:
        # Only integers are ever copied: without x64, we count in more bits than JAX does.
        inputs = [
            np.asarray(each).astype(own.dtype, copy=False)
            for each, own in zip(buffers, routine.inputs, strict=True)
        ]
        wanted = list(zip(map(np.asarray, results), routine.outputs, strict=True))
        # A loop that stops early leaves part of its tape unwritten, and that part has to fit too.
        outputs = [
            each if each.dtype == own.dtype else np.zeros(each.shape, own.dtype) for each, own in wanted
        ]
        run([each.ctypes.data for each in (*inputs, *outputs)])
        for output, (each, own) in zip(outputs, wanted, strict=True):
            if output is not each:
                each[...] = fitted(own.name, output, own.dtype)

    return callback
