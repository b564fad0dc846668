"""Records the call of a compiled kernel on a tape."""

from __future__ import annotations

import ctypes
from functools import cache, partial
from typing import Any

import numpy as np

from tensorcalc.kernels.emit import NEXT_TASK, emit
from tensorcalc.kernels.machine import compiled
from tensorcalc.kernels.nest import Kernel
from tensorcalc.language import build
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Scatter, Statement, size
from tensorcalc.planning.plan import Plan, axes_in_memory
from tensorcalc.runtime.tape import Array
from tensorcalc.runtime.threads import run_together
from tensorcalc.runtime.values import Recorder, Stored

#: From here on a call could delay Ctrl-C noticeably, even if the estimate is several times too low.
_LONG_CYCLES = 10**8
_State = ctypes.c_int64 * (NEXT_TASK + 1)


@cache
def _signature(arrays: int) -> Any:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.py_object] * arrays)


def record_kernel(recorder: Recorder, plan: Plan, kernel: Kernel) -> dict[Tensor, Stored]:
    """Returns where the kernel's targets are."""
    emitted = emit(kernel, plan.strides)
    code = compiled(emitted.module)
    function = _signature(len(emitted.tensors))(code.address)
    function.code = code  # the machine code lives as long as something can call it
    numbers = (ctypes.c_int64 * len(emitted.numbers))(*emitted.numbers)
    tasks, is_long = emitted.tasks, kernel.cycles > _LONG_CYCLES
    # Inputs have the strides that the plan was made for. What earlier steps made is checked here.
    made = [(n, each.dtype, size(each)) for n, each in enumerate(emitted.tensors) if each not in plan.inputs]

    def launch(*arrays: Array) -> None:
        for place, dtype, entries in made:
            array = arrays[place]
            if not (
                type(array) is np.ndarray
                and array.dtype == dtype
                and array.size == entries
                and array.flags.c_contiguous
            ):
                raise AssertionError("an intermediate array does not have the layout that was planned")
        state = _State()
        if tasks == 1 and not is_long:
            function(numbers, state, *arrays)
        else:
            run_together(
                partial(function, numbers, state, *arrays), tasks, is_long, partial(state.__setitem__, 0, 1)
            )

    targets = {statement.target: _allocated(recorder, plan, statement) for statement in kernel.statements}
    recorder.tape.call(
        launch, *[(targets.get(tensor) or recorder.tensors[tensor]).slot for tensor in emitted.tensors]
    )
    return targets


def _allocated(recorder: Recorder, plan: Plan, statement: Statement) -> Stored:
    target = statement.target
    axes = axes_in_memory(target, plan.strides[target])
    shape = tuple([target.lengths[axis] for axis in axes])
    if not isinstance(statement, Scatter):
        return Stored(recorder.tape.call(partial(np.empty, shape, target.dtype)), axes)
    if statement.base:
        return recorder.tensors[statement.base]
    start = 0 if statement.combine == "set" else build.identity(statement.combine, target.dtype).value
    fill = partial(np.full, shape, start, target.dtype) if start else partial(np.zeros, shape, target.dtype)
    return Stored(recorder.tape.call(fill), axes)
