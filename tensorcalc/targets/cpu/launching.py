"""Records the call of a compiled kernel on a tape."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from tensorcalc.language import build
from tensorcalc.language.expressions import Tensor
from tensorcalc.language.statements import Scatter, Statement, size
from tensorcalc.planning.plan import Plan, Pointwise, axes_in_memory
from tensorcalc.targets.arrays.tape import Array
from tensorcalc.targets.arrays.values import Recorder, Stored
from tensorcalc.targets.cpu.kernels.emit import NEXT_TASK, emit
from tensorcalc.targets.cpu.kernels.nest import Kernel
from tensorcalc.targets.cpu.kernels.panels import room_for_panels
from tensorcalc.targets.cpu.kernels.support import tropical_terms
from tensorcalc.targets.cpu.machine_code import compiled
from tensorcalc.targets.cpu.threads import run_together

#: From here on a call could delay Ctrl-C noticeably, even if the estimate is several times too low.
_LONG_CYCLES = 10**8
_Launch = Callable[..., None]
_State = ctypes.c_int64 * (NEXT_TASK + 1)


@cache
def _signature(arrays: int) -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, *[ctypes.py_object] * arrays)


def record_kernel(recorder: Recorder, plan: Plan, kernel: Pointwise) -> dict[Tensor, Stored]:
    """Returns where the kernel's targets are."""
    assert isinstance(kernel, Kernel)
    terms = tropical_terms(kernel)
    tensors, launch = _launcher(plan, kernel, without_nan=bool(terms))
    if terms:
        careful = cache(lambda: _launcher(plan, kernel, without_nan=False)[1])
        launch = partial(
            _by_contents, [(tensors.index(tensor), negated) for tensor, negated in terms], launch, careful
        )
    targets = {statement.target: _allocated(recorder, plan, statement) for statement in kernel.statements}
    recorder.tape.call(
        launch, *[(targets.get(tensor) or recorder.tensors[tensor]).slot for tensor in tensors]
    )
    return targets


def _launcher(plan: Plan, kernel: Kernel, without_nan: bool) -> tuple[tuple[Tensor, ...], _Launch]:
    """The tensors that the kernel takes, and the function that runs it on their arrays."""
    emitted = emit(kernel, plan.strides, without_nan)
    code = compiled(emitted.module)
    function = _signature(len(emitted.tensors))(code.address)
    function.code = code  # the machine code lives as long as something can call it
    numbers = (ctypes.c_int64 * len(emitted.numbers))(*emitted.numbers)
    tasks, is_long, room = emitted.tasks, kernel.cycles > _LONG_CYCLES, room_for_panels(kernel.tiling)
    # Inputs have the strides that the plan was made for. What earlier steps made is checked here.
    made = [(n, each.dtype, size(each)) for n, each in enumerate(emitted.tensors) if each not in plan.inputs]

    def work(state: Any, arrays: Sequence[Array]) -> None:
        function(numbers, state, ctypes.create_string_buffer(room) if room else None, *arrays)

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
            work(state, arrays)
        else:
            run_together(partial(work, state, arrays), tasks, is_long, partial(state.__setitem__, 0, 1))

    return emitted.tensors, launch


def _by_contents(
    terms: Sequence[tuple[int, bool]], fast: _Launch, careful: Callable[[], _Launch], *arrays: Array
) -> None:
    """Run the fast kernel unless a term holds NaN, or infinities of both signs could meet."""
    lowest = highest = 0.0
    for place, negated in terms:
        least, most = arrays[place].min(), arrays[place].max()
        lowest, highest = (lowest - most, highest - least) if negated else (lowest + least, highest + most)
    is_safe = lowest <= highest and (lowest > -np.inf or highest < np.inf)
    (fast if is_safe else careful())(*arrays)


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
