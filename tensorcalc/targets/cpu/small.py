"""Runs small products with as little Python as possible: in one native call, or in a few of NumPy."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache, partial
from operator import methodcaller
from typing import Any

import numpy as np

from tensorcalc.forks import LOADING
from tensorcalc.language.expressions import DType
from tensorcalc.planning.direct import Direct, Labels
from tensorcalc.planning.tiny import Tiny
from tensorcalc.targets.arrays.tape import Array, Runner, Slot, Tape
from tensorcalc.targets.cpu.machine_code import compiled


@cache
def _interpreter(dtype: DType) -> Any:
    with LOADING:
        from tensorcalc.targets.cpu.kernels.interpreter import interpreter_module

    code = compiled(interpreter_module(dtype))
    # The call is too short for releasing the interpreter's lock to pay.
    function = ctypes.PYFUNCTYPE(None, ctypes.c_char_p, ctypes.py_object)(code.address)
    function.code = code  # type: ignore[attr-defined]
    return function


def tiny_runner(tiny: Tiny) -> Runner:
    with LOADING:
        from tensorcalc.targets.cpu.kernels.interpreter import table_of  # loads the loop compiler

    function, table = _interpreter(tiny.dtype), table_of(tiny.operations).tobytes()
    shapes, dtype, empty = tiny.shapes, tiny.dtype, np.empty

    def run(inputs: Sequence[Array]) -> list[Array]:
        outputs = [empty(shape, dtype) for shape in shapes]
        function(table, (*inputs, *outputs))
        return outputs

    def run_for_one(inputs: Sequence[Array]) -> list[Array]:
        output = empty(shapes[0], dtype)
        function(table, (*inputs, output))
        return [output]

    return run_for_one if len(shapes) == 1 else run


def direct_runner(direct: Direct, inputs: int) -> Runner:
    tape = Tape(inputs)
    values: list[tuple[Slot, Labels]] = list(direct.product.factors)

    def arranged(value: tuple[Slot, Labels], labels: Labels, shape: tuple[int, ...]) -> Slot:
        slot, own = value
        if own != labels:
            slot = tape.call(methodcaller("transpose", tuple(map(own.index, labels))), slot)
        return slot if shape == direct.shape(labels) else tape.call(methodcaller("reshape", shape), slot)

    for operands, kept, summed in direct.contractions:
        left, right = values[operands[0]], values[operands[-1]]
        if len(operands) == 1:
            values.append(
                (tape.call(partial(np.add.reduce, axis=tuple(map(left[1].index, summed))), left[0]), kept)
            )
            continue
        batch = tuple([label for label in kept if label in left[1] and label in right[1]])
        rows, columns = (
            tuple([label for label in labels if label in kept and label not in batch])
            for _, labels in (left, right)
        )
        count, height, depth, width = map(direct.volume, (batch, rows, summed, columns))
        front = (count,) if batch else ()
        one = arranged(left, (*batch, *rows, *summed), (*front, height, depth))
        two = arranged(right, (*batch, *summed, *columns), (*front, depth, width))
        slot, labels = tape.call(np.matmul if summed else np.multiply, one, two), (*batch, *rows, *columns)
        if direct.shape(labels) != (*front, height, width):
            slot = tape.call(methodcaller("reshape", direct.shape(labels)), slot)
        values.append((slot, labels))
    output = direct.product.output
    return np.errstate(all="ignore")(tape.finish([arranged(values[-1], output, direct.shape(output))]))
