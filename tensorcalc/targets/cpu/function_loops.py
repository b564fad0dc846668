"""Strided loops for the functions that NumPy has no ufunc for, so that small statements have them too.

Each is the kernels' own code for one function and dtype, compiled once whatever the formula.
"""

from __future__ import annotations

from functools import cache

from tensorcalc.language.expressions import INTEGER, DType
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import Arguments, Run
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector
from tensorcalc.targets.cpu.strided_loops import StridedLoop, finished

_LANES = 8


@cache
def function_loop(name: str, arity: int, dtype: DType, result: DType) -> StridedLoop:
    """It is called like the inner loop of a ufunc."""
    builder = Builder()
    arguments = Arguments(builder)

    length = Vector(builder, INTEGER, 1, (builder.word("%lengths", "i64", 0),))
    arrays = [
        (builder.word("%addresses", "ptr", n), builder.word("%steps", "i64", n)) for n in range(arity + 1)
    ]

    def entries(number: int, positions: list[Vector], own: DType) -> list[Run]:
        start, step = arrays[number]
        offsets = [(each * Vector(builder, INTEGER, 1, (step,))).operand for each in positions]
        return [
            Run(arguments, builder.ordered(f"getelementptr i8, ptr {start}, i64 {offset}"), own)
            for offset in offsets
        ]

    def gathered(runs: list[Run]) -> Value:
        values = [run.read(pure=False) for run in runs]
        return complexes.each_component(lambda *scalars: Vector.of_scalars(scalars, _LANES), *values)

    def body(first: Operand, _: list[Operand]) -> list[Operand]:
        # Lanes past the end repeat the last entry.
        positions = [XP.minimum(Vector(builder, INTEGER, 1, (first,)) + n, length - 1) for n in range(_LANES)]
        value = getattr(XP, name)(*[gathered(entries(n, positions, dtype)) for n in range(arity)])
        parts = [part.scalars() for part in complexes.components(value)]
        for run, *scalars in zip(entries(arity, positions, result), *parts, strict=True):
            run.write(complexes.assembled(scalars))
        return []

    builder.either((length > 0).operand, lambda: builder.loop("0", length.operand, str(_LANES), [], body))
    return finished(builder)
