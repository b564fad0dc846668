"""Runs a table: allocates the results, calls the native driver, and does what that leaves to Python."""

from __future__ import annotations

import ctypes
import math
import mmap
import operator
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tensorcalc import progress
from tensorcalc.errors import TensorCalcError
from tensorcalc.language.expressions import DType
from tensorcalc.language.kinds import evaluator
from tensorcalc.language.scans import named_steps
from tensorcalc.language.sizes import Sizes, at_sizes, is_symbolic, source, total
from tensorcalc.language.statements import Iteration
from tensorcalc.planning.costs import bytes_of, cycles, steps_of
from tensorcalc.planning.plan import Compiled, OwnProduct, Plan, Step, Stepped, axes_in_memory, writes_of
from tensorcalc.planning.target import Array, Runner
from tensorcalc.targets.cpu import threads
from tensorcalc.targets.cpu.iterations import advance_the_bar
from tensorcalc.targets.cpu.machine_code import Code, compiled
from tensorcalc.targets.cpu.table import FIRST_ARRAY, STEPS_DONE, WORD, Callback, Table

_STOP, _NEXT, _THREADS, _POOL, _ADVISE, _QUIET = range(6)
_TEAM, _FIRST_SLOT = 10, 16
#: Below this, a run is too short for releasing the interpreter's lock to pay.
_SHORT_CYCLES = 20_000
#: From here on a run could delay Ctrl-C noticeably, even if the estimate is several times too low.
_LONG_CYCLES = 10**8
#: OpenMP starts a second team for another thread, which then competes with the first.
_LONG_FOR_A_TEAM = 2 * 10**10
#: glibc adapts to blocks of less than 32 MiB.
_LARGEST_HEAP_BLOCK = 31 * 2**20
#: On Linux, the C library's functions for memory.
_LIBC = ctypes.CDLL(None) if hasattr(mmap, "MADV_HUGEPAGE") else None
_MADVISE = ctypes.cast(_LIBC.madvise, ctypes.c_void_p).value or 0 if _LIBC else 0
#: Stands for an output that has not been allocated yet.
_PENDING = np.empty(0)
_LEAST_HUGE_BYTES = 2**22


@cache
def _keep_in_heap(bits: int) -> None:
    """Have glibc keep free memory from one run to the next, since page faults can double a run's time.

    It keeps up to twice the largest block that it has seen freed. This one is never touched.
    """
    if _LIBC:
        _LIBC.malloc.restype = ctypes.c_void_p
        _LIBC.free(ctypes.c_void_p(_LIBC.malloc(ctypes.c_size_t(min(2**bits, _LARGEST_HEAP_BLOCK)))))


@cache
def driver() -> tuple[Code, Any, Any]:
    """Its code, and the function that runs a table: holding the interpreter's lock, and not holding it."""
    text = files("tensorcalc.targets.cpu").joinpath("driver.ll").read_text()
    # An object's own fields follow Python's header. An array's first is its data, and a tuple's its length.
    offsets = {
        "ARRAY_DATA": object.__basicsize__,
        "TUPLE_LENGTH": object.__basicsize__,
        "TUPLE_ITEMS": tuple.__basicsize__,
    }
    for name, offset in offsets.items():
        text = text.replace(name, str(offset))
    code, signature = (
        compiled(text, "serve"),
        (ctypes.c_int64, ctypes.c_char_p, ctypes.c_void_p, ctypes.py_object),
    )
    return code, ctypes.PYFUNCTYPE(*signature)(code.address), ctypes.CFUNCTYPE(*signature)(code.address)


class Room(NamedTuple):
    """The memory that an output needs."""

    shape: tuple[int, ...]
    #: From the outermost in memory to the innermost.
    axes: tuple[int, ...]
    dtype: DType
    is_zeroed: bool

    @property
    def strides(self) -> tuple[int, ...]:
        lengths = [self.shape[axis] or 1 for axis in self.axes]
        return tuple([math.prod(lengths[self.axes.index(axis) + 1 :]) for axis in range(len(lengths))])


class Executable:
    """A plan as a table with gaps for the sizes."""

    def __init__(
        self, plan: Plan, table: Table, are_zeroed: Sequence[bool], host: threads.Host | None
    ) -> None:
        words, self._host = table.words(), host
        self._table, self._frame = table, ctypes.c_int64 * (_FIRST_SLOT + table.slots)
        formulas = {source(word): word for word in words if is_symbolic(word)}
        # A call appends its values of the formulas to the words, and then picks the table out of those.
        places = {formula: place for place, formula in enumerate(formulas, len(words))}
        self._picks = np.array(
            [places[source(word)] if is_symbolic(word) else n for n, word in enumerate(words)]
        )
        self._fixed = array("q", [0 if is_symbolic(word) else word for word in words])
        self._is_tight = plan.is_tight
        self._is_plain = not any(
            [
                isinstance(step, Iteration | Stepped | Compiled | OwnProduct)
                or getattr(step, "is_compiled", False)
                for step in plan.steps
            ]
        )
        #: Their shapes are still formulas.
        self._rooms: list[Room] = []
        for tensor, is_zeroed in zip(plan.outputs, are_zeroed, strict=True):
            axes, as_written = axes_in_memory(tensor, plan.strides[tensor]), range(len(tensor.shape))
            axes = (*axes, *[n for n in as_written if n not in axes]) if list(axes) != sorted(axes) else ()
            self._rooms.append(Room(tensor.lengths, axes or tuple(as_written), tensor.dtype, is_zeroed))
        lengths = [length for tensor in plan.outputs for length in tensor.lengths]
        made = total([bytes_of(tensor) for step in plan.steps for tensor in writes_of(step)])
        steps = sum([step.count for step in plan.steps if isinstance(step, Iteration) and not step.tasks])
        taken = _counted_steps(plan)
        numbers = [total(map(cycles, plan.steps)), made, steps, taken, *lengths, *formulas.values()]
        self._numbers = evaluator(numbers)

    def __call__(self, sizes: Sizes) -> Runner:
        """What runs the plan on NumPy arrays of just the types and layouts that it was made for."""
        words, rooms, is_brief, drive = self._at(sizes)
        outputs, table, new_frame, holding = list(map(_maker, rooms)), self._table, self._frame, driver()[1]

        def run_briefly(inputs: Sequence[Array]) -> list[Array]:
            results, frame = [*map(operator.call, outputs)], new_frame()
            arrays = (*inputs, *results)
            if status := holding(words, frame, arrays):
                _Running(table, words, frame, arrays, holding, sizes, outputs).finish(status, lambda _: None)
            return results

        def run(inputs: Sequence[Array]) -> list[Array]:
            results = [_PENDING if self._is_tight else make() for make in outputs]
            results = list(drive(new_frame(), (*inputs, *results), outputs)[len(inputs) :])
            # An empty output is never written, and so was never asked for.
            return [make() if each is _PENDING else each for make, each in zip(outputs, results, strict=True)]

        return run_briefly if is_brief else run

    def on_addresses(self, sizes: Sizes) -> tuple[Sequence[Room], Callable[[list[Any]], None]]:
        """For memory of another library's: what the outputs need, and what runs on inputs and outputs."""
        words, rooms, is_brief, drive = self._at(sizes)
        table, new_frame, holding, first = self._table, self._frame, driver()[1], _FIRST_SLOT + FIRST_ARRAY
        counts = [math.prod(room.shape) * room.dtype.itemsize for room in rooms]
        huge = [(n - len(rooms), count) for n, count in enumerate(counts) if count >= _LEAST_HUGE_BYTES]
        zeroed = [(n - len(rooms), counts[n]) for n, room in enumerate(rooms) if room.is_zeroed]

        def run(addresses: list[Any]) -> None:
            frame = new_frame()
            frame[first : first + len(addresses)] = addresses
            for place, count in huge if _LIBC else ():
                assert _LIBC
                page = ctypes.c_void_p(addresses[place] & -mmap.PAGESIZE)
                _LIBC.madvise(page, ctypes.c_size_t(count), mmap.MADV_HUGEPAGE)
            for place, count in zeroed:
                ctypes.memset(addresses[place], 0, count)
            if not is_brief:
                drive(frame, (), ())
            elif status := holding(words, frame, ()):
                _Running(table, words, frame, (), holding, sizes, ()).finish(status, lambda _: None)

        return rooms, run

    def _at(self, sizes: Sizes) -> tuple[bytes, list[Room], bool, Callable[..., tuple[Array, ...]]]:
        """The table, the outputs, whether a run is too short to need `drive`, and that function."""
        work, made, steps, taken, *numbers = self._numbers(*sizes)
        rooms, start = [], 0
        for shape, *rest in self._rooms:
            rooms.append(Room(tuple(numbers[start : start + len(shape)]), *rest))  # type: ignore[arg-type]
            start += len(shape)
        words = np.frombuffer(self._fixed + array("q", numbers[start:]), np.int64)[self._picks].tobytes()
        code, _, releasing = driver()
        _keep_in_heap(made.bit_length())

        def drive(frame: Any, arrays: tuple[Array, ...], makers: Sequence[Any]) -> tuple[Array, ...]:
            frame[_ADVISE], frame[_QUIET] = _MADVISE, -(not (steps and progress.is_shown()))
            if not self._is_plain:
                frame[_TEAM], frame[_POOL], frame[_THREADS] = threads.workers(code, self._host)
            is_long = work > (_LONG_FOR_A_TEAM if frame[_TEAM] else _LONG_CYCLES)
            this = _Running(
                self._table, words, frame, arrays, releasing, sizes, makers, is_long and not taken
            )
            if taken and (is_long or progress.is_shown()):
                this.watched(taken)
            elif frame[_QUIET]:
                this.finish(this.go_on(), lambda _: None)
            else:
                with progress.bar("slices", steps) as advance:
                    this.finish(this.go_on(), advance)
            return this.arrays

        return words, rooms, self._is_plain and not self._is_tight and work < _SHORT_CYCLES, drive


def _counted_steps(plan: Plan) -> int:
    """Those of the outermost recurrences, which each tile takes anew."""

    def of(step: Step) -> int:
        if isinstance(step, Iteration) and step.tasks:
            return step.count * _counted_steps(step.bodies[step.chunk])
        if isinstance(step, Compiled):
            return _counted_steps(step.plan)
        return steps_of(step) if isinstance(step, Stepped) else 0

    return sum(map(of, plan.steps))


def _maker(room: Room) -> Callable[[], Array]:
    shape = tuple([room.shape[axis] for axis in room.axes])
    make = partial(np.zeros if room.is_zeroed else np.empty, shape, room.dtype)
    turn = list(map(room.axes.index, range(len(room.axes))))
    return make if turn == sorted(turn) else lambda: make().transpose(turn)


@dataclass(eq=False, slots=True)
class _Running:
    """It owns the buffers that a run leaves if it ends early. A traceback may still hold views of them."""

    table: Table
    words: bytes
    frame: Any
    arrays: tuple[Array, ...]
    call: Callable[[bytes, Any, tuple[Array, ...]], int]
    sizes: Sizes
    makers: Sequence[Callable[[], Array]]
    is_long: bool = False
    is_finished: bool = False
    _free: ClassVar[Any] = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))

    def go_on(self) -> int:
        if self.is_long:
            return threads.interruptibly(partial(self.call, self.words, self.frame, self.arrays), self.frame)
        return self.call(self.words, self.frame, self.arrays)

    def watched(self, steps: int) -> None:
        """Do a whole run with recurrences in one other thread, since each step may come back to Python."""
        is_shown, shown = progress.is_shown(), 0
        with progress.bar("steps", steps) as advance:

            def watch() -> None:
                nonlocal shown
                advance(-shown + (shown := self.frame[STEPS_DONE]))

            threads.interruptibly(
                lambda: self.finish(self.go_on(), lambda _: None), self.frame, watch if is_shown else None
            )
            advance(steps - shown)

    def finish(self, status: int, advance: Callable[[float], object]) -> None:
        while status not in (0, -1):
            if status < 0 and not self.makers:
                pass  # the caller has allocated the outputs
            elif status < 0:
                place = len(self.arrays) - len(self.makers) + (number := -2 - status)
                self.arrays = (*self.arrays[:place], self.makers[number](), *self.arrays[place + 1 :])
            elif (callback := self.table.callbacks[status - 1]).function is advance_the_bar:
                advance(1)
            else:
                # NaN and infinity are values like any other.
                with np.errstate(all="ignore"), at_sizes(self.sizes):
                    try:
                        callback.function(*self._views(callback))
                    except TensorCalcError as error:
                        named_steps(
                            error,
                            [(origin, self.frame[_FIRST_SLOT + slot]) for origin, slot in callback.steps],
                        )
                        raise
            status = self.go_on()
        if status:
            raise MemoryError("tensorcalc could not allocate an intermediate array")
        self.is_finished = True

    def _views(self, callback: Callback) -> list[Array]:
        end, views = self.frame[_NEXT], []
        count = sum([2 + 2 * rank for _, rank in callback.arrays])
        words = memoryview(self.words).cast("q")[end - count : end].tolist()
        for dtype, rank in callback.arrays:
            (slot, offset, *layout), words = words[: 2 + 2 * rank], words[2 + 2 * rank :]
            interface = {"shape": tuple(layout[:rank]), "strides": tuple(layout[rank:]), "typestr": dtype.str}
            address = self.frame[_FIRST_SLOT + slot] + offset
            memory = SimpleNamespace(__array_interface__={**interface, "data": (address, False)}, run=self)
            views.append(np.asarray(memory))
        return views

    def __del__(self) -> None:
        for slot in () if self.is_finished else self.table.owned:
            if address := self.frame[_FIRST_SLOT + slot]:
                self._free(ctypes.c_void_p.from_address(address - WORD))
