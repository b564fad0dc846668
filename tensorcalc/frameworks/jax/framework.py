"""JAX: its arrays and its tracers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from tensorcalc.errors import InputError
from tensorcalc.frameworks import transforms
from tensorcalc.frameworks.array_api import STANDARD_DTYPES
from tensorcalc.frameworks.framework import Framework, refuse_numpy_target
from tensorcalc.frameworks.jax.dtypes import canonical, fitted
from tensorcalc.frameworks.jax.primitives import apply
from tensorcalc.frameworks.numpy import as_numpy
from tensorcalc.frameworks.snapshots import snapshot
from tensorcalc.language.expressions import COMPLEX, INTEGER, REAL, DType, Number, Tensor
from tensorcalc.pipeline import Job
from tensorcalc.planning.target import Array, Runner

_HALF, _BRAIN = transforms.HALF, np.dtype(jnp.bfloat16)
#: The types that Python's numbers are bound with.
_WEAK = {"i": INTEGER, "f": REAL, "c": COMPLEX}


@dataclass(frozen=True)
class Jax(Framework):
    #: Where the arrays are committed. Tracers and uncommitted arrays go with any device.
    devices: frozenset[Any] = frozenset()
    #: The types of 16 bits among the inputs. A lone one is bound as float16. With both, bfloat16 is widened.
    halves: frozenset[DType] = frozenset()

    takes_formulas: ClassVar[bool] = False

    def __str__(self) -> str:
        return "a JAX array" + (f" on {', '.join(sorted(map(str, self.devices)))}" if self.devices else "")

    def joined(self, other: Framework) -> Framework | None:
        if not isinstance(other, Jax) or (self.devices and other.devices and self.devices != other.devices):
            return None
        return replace(self, devices=self.devices | other.devices, halves=self.halves | other.halves)

    @property
    def _half(self) -> DType:
        return _BRAIN if self.halves == {_BRAIN} else _HALF

    def adopt(self, name: str, value: Any) -> Array:
        # Other values stay in NumPy until the run, so that under `jit` they can still set a range.
        if not isinstance(value, jax.Array):
            value, is_weak = as_numpy(name, value), self.is_weak(value)
            if is_weak:
                return value
            value = snapshot(fitted(name, value, value.dtype))
        if value.dtype not in STANDARD_DTYPES and value.dtype != _BRAIN:
            raise InputError(f"{name} has the dtype {value.dtype}, which tensorcalc does not compute with")
        if not all([isinstance(length, int) for length in value.shape]):
            raise InputError(
                f"{name} has the symbolic shape {value.shape}, but plans are made for known lengths"
            )
        is_other_half = value.dtype in (_HALF, _BRAIN) and value.dtype != self._half
        return value.astype(np.float32) if is_other_half else value

    def dtype_of(self, name: str, array: Array) -> DType:
        dtype: DType = _HALF if array.dtype == _BRAIN else array.dtype
        return _WEAK.get(dtype.kind, dtype) if self.is_weak(array) else dtype

    def is_weak(self, value: Any) -> bool:
        if isinstance(value, jax.Array):
            return not value.ndim and bool(value.weak_type)
        return isinstance(value, int | float | complex) and not isinstance(value, np.generic)

    def number(self, name: str, array: Array, dtype: DType) -> Number:
        try:
            return super().number(name, array, dtype)
        except jax.errors.ConcretizationTypeError:
            cause = (
                f"{name} sets a range or a position, so it must be known before the run, but JAX traces it"
            )
            advice = "Pass a Python number: close over it, or list it in static_argnames."
            raise InputError(cause, advice=advice) from None

    def cast(self, array: Array, dtype: DType) -> Array:
        return jnp.asarray(array, self._half if dtype == _HALF else canonical(dtype))

    def real(self, array: Array) -> Array:
        return jnp.real(array)

    def runner(self, job: Job, arrays: Sequence[Array]) -> Runner:
        # Rounding only a job's outputs would not do: a saved maximum has to equal one of its terms.
        changes = () if jax.config.jax_enable_x64 else transforms.TO_SINGLE
        own = transforms.in_dtypes(job, *changes, *[transforms.FROM_HALF] * (self._half == _BRAIN))

        def run(arrays: Sequence[Array]) -> list[Array]:
            outputs = apply(own, list(map(_as_input, own.routine.inputs, arrays)))
            for place in transforms.half_results(job):
                outputs[place] = outputs[place].astype(self._half)
            return outputs

        return run

    def own_copy(self, array: Array) -> Array:
        """A NumPy array, but a tracer has no memory to copy, and NumPy has no bfloat16."""
        if isinstance(array, jax.core.Tracer):
            return jax.lax.stop_gradient(array)
        return array if array.dtype == _BRAIN else super().own_copy(array)

    def is_writable(self, name: str, value: object) -> bool:
        return not isinstance(value, jax.Array) and refuse_numpy_target(name, value)


def _as_input(tensor: Tensor, array: Array) -> Array:
    if not isinstance(array, jax.Array):
        return fitted(tensor.name, array, tensor.dtype)
    return array if array.dtype == canonical(tensor.dtype) else array.astype(canonical(tensor.dtype))


def framework_for(array: Array) -> Framework:
    is_committed = not isinstance(array, jax.core.Tracer) and array.committed
    halves = frozenset([half for half in (_HALF, _BRAIN) if array.dtype == half])
    return Jax(devices=frozenset(array.devices() if is_committed else ()), halves=halves)
