"""One kernel for each dtype that runs any tiny plan from a table, so that none waits for a compilation.

The kernel is `void kernel(table, arrays)`, where `arrays` is a tuple of NumPy arrays. The table holds the
number of operations, and for each a header, the offsets of every kept point in the target and both factors,
and the offsets of every summed point in both factors.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tensorcalc.language.expressions import INTEGER, REAL, DType
from tensorcalc.planning.tiny import SCRATCH, SCRATCH_ENTRIES, Operation, Place
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.complexes import Complex
from tensorcalc.targets.cpu.kernels.emit import DATA_OFFSET
from tensorcalc.targets.cpu.kernels.memory import Arguments, Run, scratch
from tensorcalc.targets.cpu.kernels.vectors import Vector

_ONE = Place(SCRATCH, 0, {})
_HEADER = 13


def table_of(operations: Sequence[Operation]) -> Any:
    parts: list[Any] = [[len(operations)]]
    for operation in operations:
        places = [operation.target, *operation.factors, _ONE, _ONE][:3]
        kept, summed = _offsets(operation.kept, places), _offsets(operation.summed, places[1:])
        scale = np.array([operation.scale.real, operation.scale.imag], REAL).view(INTEGER).tolist()
        homes = [number for place in places for number in (place.array, place.offset)]
        flags = [operation.adds, places[1].conjugated, places[2].conjugated]
        parts += [[*homes, len(kept), len(summed), *scale, *flags], kept.ravel(), summed.ravel()]
    return np.concatenate(parts, dtype=INTEGER)


def _offsets(lengths: Mapping[Hashable, int], places: Sequence[Place]) -> Any:
    """A row for each point, with its offset in each place."""
    indices = [index for index, length in lengths.items() if length != 1]
    moves = np.array([[place.moves.get(index, 0) for place in places] for index in indices], INTEGER)
    return _grid(tuple([lengths[index] for index in indices])) @ moves.reshape(len(indices), len(places))


@lru_cache(maxsize=128)
def _grid(lengths: tuple[int, ...]) -> Any:
    return np.indices(lengths, INTEGER).reshape(len(lengths), -1).T if lengths else np.zeros((1, 0), INTEGER)


@cache
def interpreter_module(dtype: DType) -> str:
    builder = Builder()
    arguments = Arguments(builder)
    wide = np.result_type(dtype, REAL)
    stack = scratch(arguments, dtype, 1, SCRATCH_ENTRIES)
    Run(arguments, stack.pointer, dtype).write(complexes.constant(builder, 1, dtype))

    def integer(operand: Operand) -> Vector:
        return Vector(builder, INTEGER, 1, (operand,))

    def numbers(pointer: Operand, count: int) -> list[Vector]:
        row = Run(arguments, pointer, INTEGER)
        return [
            integer(builder.pure(f"load i64, ptr {place}", place))
            for place in map(row.advanced, range(count))
        ]

    def after(pointer: Operand, entries: Vector | int) -> Operand:
        return Run(arguments, pointer, INTEGER).advanced(entries)

    def start_of(array: Vector, offset: Vector) -> Operand:
        on_stack = array == SCRATCH
        items = builder.pure(f"getelementptr i8, ptr %arrays, i64 {tuple.__basicsize__}")
        item = builder.ordered(f"load ptr, ptr {after(items, on_stack.select(0, array))}")
        data = builder.ordered(
            f"load ptr, ptr {builder.ordered(f'getelementptr i8, ptr {item}, i64 {DATA_OFFSET}')}"
        )
        base = builder.ordered(f"select i1 {on_stack.operand}, ptr {stack.pointer}, ptr {data}")
        return Run(arguments, base, dtype).advanced(offset)

    def entry(start: Operand, offset: Vector) -> Run:
        return Run(arguments, Run(arguments, start, dtype).advanced(offset), dtype)

    def factor(start: Operand, offset: Vector, conjugated: Vector) -> Any:
        value = complexes.astype(entry(start, offset).read(pure=False), wide)
        return (
            Complex(value.real, (conjugated != 0).select(-value.imag, value.imag))
            if isinstance(value, Complex)
            else value
        )

    def one_operation(number: Operand, carried: list[Operand]) -> list[Operand]:
        header = numbers(carried[0], _HEADER)
        target, left, right = (start_of(*header[place : place + 2]) for place in (0, 2, 4))
        kept, summed, real, imag, adds, *conjugated = header[6:]
        scale: Any = Complex(real.view(REAL), imag.view(REAL)) if dtype.kind == "c" else real.view(REAL)
        kept_rows = after(carried[0], _HEADER)
        summed_rows = after(kept_rows, kept * 3)
        # Adding anything to -0 leaves it as it is, which 0 would not do for -0.
        zero = [complexes.each_component(lambda part: part.like(-0.0), scale)]

        def one_entry(row: Operand, carried: list[Operand]) -> list[Operand]:
            place, *offsets = numbers(after(kept_rows, integer(row) * 3), 3)
            starts = [
                entry(start, offset).pointer for start, offset in zip((left, right), offsets, strict=True)
            ]

            def one_term(row: Operand, carried: list[Operand]) -> list[Operand]:
                one, two = map(factor, starts, numbers(after(summed_rows, integer(row) * 2), 2), conjugated)
                return complexes.operands([one.fma(two, complexes.from_registers(zero, carried)[0])], zero)

            (total,) = complexes.from_registers(
                zero, builder.loop("0", summed.operand, "1", complexes.registers(zero), one_term)
            )
            total = complexes.select(scale == 1, total, scale * total)
            old: Any = complexes.astype(entry(target, place).read(pure=False), wide)
            entry(target, place).write(
                complexes.astype(complexes.select(adds != 0, old + total, total), dtype)
            )
            return []

        builder.loop("0", kept.operand, "1", [], one_entry)
        return [after(summed_rows, summed * 2)]

    builder.loop("0", numbers("%table", 1)[0].operand, "1", [("ptr", after("%table", 1))], one_operation)
    return builder.module(["%table", "%arrays"])
