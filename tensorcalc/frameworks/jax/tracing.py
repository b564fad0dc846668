"""Traces a job's plan in jax.numpy, for XLA to compile."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from tensorcalc import pipeline
from tensorcalc.frameworks.jax.dtypes import canonical, does_not_fit, fitted
from tensorcalc.frameworks.jax.namespace import Namespace
from tensorcalc.frameworks.jax.requirements import Requirement, guarded
from tensorcalc.frameworks.jax.rounding import RoundingNamespace, compares_floats, has_contest, in_memory
from tensorcalc.frameworks.jax.scanning import scanned
from tensorcalc.language.expressions import INTEGER, DType, Number, Tensor
from tensorcalc.language.statements import Stepping
from tensorcalc.pipeline import Job
from tensorcalc.planning.plan import Plan, dense_strides
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.executor import record_plan
from tensorcalc.targets.arrays.library import Library, StepRunner, Unary

#: This many terms can be added one by one in single precision.
_SINGLE_TERMS = 128
_GROUP = 32
#: JAX's names, where they differ from ours.
_SCATTERS = {"sum": "add", "prod": "mul", "any": "max", "all": "min"}


@dataclass(frozen=True, eq=False)
class JaxLibrary(Library):
    """It serves one trace, whose requirements it collects, so no cache may hold it."""

    requirements: list[Requirement] = field(default_factory=list)
    #: Whether what the plan stores has to be computed only once.
    stores: bool = False
    #: Blocks would be unrolled. XLA's fusion does their work.
    block: ClassVar[int] = sys.maxsize

    def dtype(self, dtype: DType) -> Any:
        return canonical(dtype)

    def full(self, shape: tuple[int, ...], value: Number, dtype: DType) -> Array:
        return jnp.full(shape, fitted("the program", np.asarray(value, dtype), dtype))

    def cast(self, dtype: DType) -> Unary:
        def convert(array: Array) -> Array:
            result = array.astype(canonical(dtype))
            if dtype == INTEGER and array.dtype == np.uint32 and result.dtype == np.int32:
                self.require(
                    (result >= 0).all(),
                    partial(does_not_fit, "a uint32 array", result.dtype),
                    array.max(initial=0),
                )
            if dtype == INTEGER and result.dtype == np.int32 and jnp.issubdtype(array.dtype, jnp.floating):
                largest = jnp.abs(array).max(initial=0)
                self.require(~(largest >= 2.0**31), partial(does_not_fit, "int", result.dtype), largest)
            return result

        return convert

    def copy(self, array: Array) -> Array:
        return array

    def pack(self, array: Array) -> Array:
        return in_memory(array) if self.stores else array

    def require(self, holds: Array, refusal: Callable[..., Exception], *evidence: Array) -> None:
        self.requirements.append((holds, jax.tree_util.Partial(refusal, *evidence)))

    def repeat(self, count: Array, step: Callable[[Array, Any], Any], state: Any) -> Any:
        return jax.lax.fori_loop(0, count.astype(jnp.int32), step, state)

    def mended(self, array: Array, is_flawed: Array, mend: Callable[[], Array]) -> Array:
        return jax.lax.cond(is_flawed, mend, lambda: array)

    def cut(self, shape: tuple[int, ...], array: Array, *starts: Array) -> Array:
        return jax.lax.dynamic_slice(array, starts, shape, allow_negative_indices=False)

    def paste(self, array: Array, part: Array, *starts: Array) -> Array:
        return jax.lax.dynamic_update_slice(array, part, starts, allow_negative_indices=False)

    def recur(
        self, stepping: Stepping, body: StepRunner, carried: list[Array], stacks: Sequence[Tensor]
    ) -> list[Array]:
        return scanned(stepping, body, carried, stacks, self.requirements)

    def gather(self, array: Array, *positions: Array) -> Array:
        return array[positions]

    def scatter(self, target: Array, positions: Array, values: Array, combine: str) -> Array:
        result = getattr(target.at[positions], _SCATTERS.get(combine, combine))(values, mode="drop")
        if combine == "sum" and target.dtype.char in "fF" and positions.shape[0] > _SINGLE_TERMS:
            # There is no double precision to add in, so a crowded entry gets its terms in groups.
            counts = jnp.zeros(target.shape, jnp.int32).at[positions].add(1, mode="drop")
            grouped = partial(_added_in_groups, target, positions, values)
            return self.mended(result, counts.max(initial=0) > _SINGLE_TERMS, grouped)
        if combine not in ("max", "min") or target.dtype.kind != "f":
            return result
        # XLA drops NaN when it joins the maxima of several devices.
        has_nan = jnp.isnan(target).at[positions].max(jnp.isnan(values), mode="drop")
        return jnp.where(has_nan, jnp.nan, result)


def _added_in_groups(target: Array, positions: Array, values: Array) -> Array:
    """A scattered sum in which the terms of one entry are added a few at a time, and then those sums."""
    order, count = jnp.argsort(positions), positions.shape[0]
    positions, values, crowd = positions[order], values[order], count
    while crowd > _GROUP:
        groups = jnp.cumsum((positions != jnp.roll(positions, 1)) | (jnp.arange(count) % _GROUP == 0)) - 1
        values = jnp.zeros_like(values).at[groups].add(values)
        positions = jnp.full_like(positions, target.shape[0]).at[groups].set(positions)
        crowd = crowd // _GROUP + 2
    return target.at[positions].add(values, mode="drop")


def unchecked(job: Job, *arrays: Array) -> tuple[list[Array], list[Requirement]]:
    """The outputs of `job`, which mean nothing unless the requirements hold."""
    namespace = RoundingNamespace() if compares_floats(job.lowered) else Namespace()
    library = JaxLibrary(namespace, stores=has_contest(job.routine))
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        # The caller's own arithmetic may be copied into our loops too, so the inputs count as stored.
        outputs = record_plan(_plan(job), library)([library.pack(jnp.asarray(array)) for array in arrays])
    return outputs, library.requirements


def checked(*arrays: Array, job: Job) -> list[Array]:
    return guarded(*unchecked(job, *arrays))


@lru_cache(maxsize=1024)
def _plan(job: Job) -> Plan:
    strides = tuple([dense_strides(tensor.lengths) for tensor in job.routine.inputs])
    return pipeline.planned(job, strides, JaxLibrary(jnp))
