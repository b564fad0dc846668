"""A table of operations, which the driver runs without returning to Python.

An operation is a row of 64-bit words: its code, its own length, and then the following. A place is a slot
and an offset in bytes. Lengths and steps may be formulas in the sizes, to be filled in for a call.

| PYTHON   | the number of a function to call; a place, lengths and steps for each array |
|          | or 0 to end, or -2 - n to have output n allocated |
| STRIDED  | loop, data, operands, outer loops, lengths; places; each outer length and steps; lengths; steps |
| KERNEL   | kernel, bytes of room, tensors, tasks; places; numbers |
| ALLOCATE | slot, bytes, whether to zero them |
| FREE     | slot |
| VIEW     | slot, place, the place of a position, bytes for each position |
| SKIP_IF  | words, the place of a boolean |
| REPEAT   | the slot of a position, what to add to it, its end, words to go back until then |
| STEP     | words to skip at the end, the place of the number of steps, the slots of how many were taken |
|          | and of this one's number, whether they count down, whether they count for the progress bar |
| SWAP     | two slots |
| SHARE    | words to skip once threads have run them, the slot of a task's number, tasks, slots in all, |
|          | the first slot that the words allocate. They end with a REPEAT, for one thread to fall back on |
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np

from tensorcalc.language.expressions import INTEGER, DType, Number
from tensorcalc.language.statements import Origin

PYTHON, STRIDED, KERNEL, ALLOCATE, FREE, VIEW, SKIP_IF, REPEAT, STEP, SWAP, SHARE = range(11)
#: The slots of the table itself and of the slots themselves. Those of the caller's arrays follow.
TABLE, SLOTS, FIRST_ARRAY = range(3)
WORD = 8
#: The word of the frame that counts the steps of the outermost recurrences.
STEPS_DONE = 6
#: In a thread's copy of the frame, the word that holds the address of the run's own.
ORIGIN = 9
#: When a recurrence adds to `STEPS_DONE`, if at all. Threads that did so at each step would slow each other.
Counting: TypeAlias = Literal["each step", "at the end"] | None


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory whose address is in a slot. If it is given none, it is allocated for as long as it is used."""

    slot: int | None = None
    size: int = 0
    is_zeroed: bool = False
    #: The rows among which it was made. One that an inner loop uses lives until that loop has ended.
    home: list[Operation] | None = None
    #: For an output that Python allocates when it is first needed: its number.
    output: int | None = None
    #: For a view, the buffer that has to live as long as it is used.
    viewed: Buffer | None = None
    #: Whether its slot trades memory with another's. It then cannot be an array of the caller's.
    is_swapped: bool = False


class Operation(NamedTuple):
    """An operation, with buffers for slots. A SKIP_IF, REPEAT, STEP or SHARE has the rows that it governs."""

    code: int
    words: Sequence[int | Buffer]
    inner: Sequence[Operation] = ()

    def buffers(self) -> list[Buffer]:
        own = [word for word in self.words if type(word) is Buffer]
        for each in own:
            own += [each.viewed] if each.viewed else []
        return own + [buffer for row in self.inner for buffer in row.buffers()]


class Callback(NamedTuple):
    function: Callable[..., object]
    #: The dtype and the number of axes of each array that it takes.
    arrays: Sequence[tuple[DType, int]]
    #: The recurrences round it, each with the slot of its step.
    steps: Sequence[tuple[Origin, int]]


class Table:
    def __init__(self, arrays: int) -> None:
        self.rows: list[Operation] = []
        self.slots = FIRST_ARRAY + arrays
        #: The slots whose memory has to be freed if a run ends early.
        self.owned: list[int] = []
        self.callbacks: list[Callback] = []
        self.code: list[object] = []  # kept alive
        self.start = Buffer(TABLE)
        #: The open recurrences, each with the slot of its step; and the rows round each loop.
        self.steps: list[tuple[Origin, int]] = []
        self.outer_rows: list[list[Operation]] = []
        # The constants come first, behind an operation that skips them. The first is that one's `true`.
        self._constants: list[int] = [-1]

    def buffer(self, size: int, is_zeroed: bool = False) -> Buffer:
        return Buffer(None, size, is_zeroed, self.rows)

    def new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def constant(self, value: Number, dtype: DType) -> int:
        """Where the value lies in the table, in bytes."""
        offset = WORD * (5 + len(self._constants))
        if dtype == INTEGER:
            self._constants.append(cast("int", value))
        else:
            with np.errstate(all="ignore"):
                content = np.array(value, dtype).tobytes()
            self._constants += memoryview(content + bytes(-len(content) % WORD)).cast("q")
        return offset

    def add(self, code: int, *words: int | Buffer) -> None:
        self.rows.append(Operation(code, words))

    @contextmanager
    def governed_by(self, code: int, *words: int | Buffer) -> Iterator[None]:
        outer, self.rows = self.rows, []
        self.outer_rows.append(outer)
        yield
        self.outer_rows.pop()
        outer.append(Operation(code, words, self.rows))
        self.rows = outer

    @contextmanager
    def within(self, origin: Origin, offset: int) -> Iterator[None]:
        self.steps.append((origin, offset // WORD))
        yield
        self.steps.pop()

    def view(self, buffer: Buffer, offset: int, position: Buffer, place: int, step: int) -> Buffer:
        """The buffer from `offset` on, moved by `step` bytes times the number at `place`."""
        self.add(VIEW, slot := self.new_slot(), buffer, offset, position, place, step)
        return Buffer(slot, viewed=buffer)

    def words(self) -> list[int]:
        # The driver reads a few words past the end of an operation.
        start = [SKIP_IF, 5, len(self._constants), TABLE, 5 * WORD, *self._constants]
        return [*start, *self._written(self.rows), PYTHON, *[0] * 8]

    def _written(self, rows: Sequence[Operation]) -> list[int]:
        used = [[each for each in dict.fromkeys(row.buffers()) if each.home is rows] for row in rows]
        last = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}
        words: list[int] = []
        for number, (code, own, inner) in enumerate(rows):
            for buffer in used[number]:
                if buffer.output is not None and buffer.home:
                    words += [PYTHON, 3, -2 - buffer.output]
                    buffer.home = None
                elif buffer.slot is None:
                    buffer.slot = self.new_slot()
                    self.owned.append(buffer.slot)
                    words += [ALLOCATE, 5, buffer.slot, buffer.size, buffer.is_zeroed]
            row: list[Any] = [word.slot if type(word) is Buffer else word for word in own]
            first_slot = self.slots
            body = self._written(inner) if inner else []
            if code == REPEAT:
                words += [*body, code, 3 + len(row), *row, len(body)]
            elif code == SHARE:
                again = [REPEAT, 6, row[0], 1, row[1], len(body)]
                words += [code, 7, len(body) + len(again), *row, self.slots, first_slot, *body, *again]
            elif code == STEP:
                # The jump back is a skip that always happens.
                back = [SKIP_IF, 5, -(len(body) + len(row) + 8), TABLE, 5 * WORD]
                words += [code, 3 + len(row), len(body) + len(back), *row, *body, *back]
            elif code == SKIP_IF:
                words += [code, 3 + len(row), len(body), *row, *body]
            else:
                words += [code, 2 + len(row), *row]
            dead = [each for each in used[number] if last[each] == number and each.output is None]
            words += [word for each in dead for word in (FREE, 3, each.slot or 0)]
        return words
