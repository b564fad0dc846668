"""The slow ways out, a lane at a time: to the C maths library, and to NumPy's inner loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache

import numpy as np

from tensorcalc.forks import LOADING
from tensorcalc.language.expressions import DType
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.vectors import Vector, common_shape, llvm_type
from tensorcalc.targets.cpu.strided_loops import ufunc_loop


def _address(builder: Builder, buffer: Operand, element: str, index: Operand | int) -> Operand:
    return builder.ordered(f"getelementptr {element}, ptr {buffer}, i64 {index}")


def _load(builder: Builder, buffer: Operand, element: str, index: Operand | int, kind: str = "") -> Operand:
    return builder.ordered(
        f"load {kind or element}, ptr {_address(builder, buffer, element, index)}, align 4"
    )


def _store(builder: Builder, buffer: Operand, element: str, index: Operand | int, typed: str) -> None:
    builder.effect(f"store {typed}, ptr {_address(builder, buffer, element, index)}, align 4")


def _lane_by_lane(
    key: Hashable, arguments: Sequence[Vector], results: int, call: Callable[..., Sequence[Vector]]
) -> list[Vector]:
    """`call` on the scalars of each lane, in a loop, which compiles faster than a call for each."""
    builder, dtype = arguments[0].builder, arguments[0].dtype
    lanes, count = common_shape(arguments)
    scalar, kind = llvm_type(dtype), llvm_type(dtype, lanes)
    columns = tuple([each.stretched(lanes, count).registers for each in arguments])

    def write() -> list[Vector]:
        if lanes * count == 1:
            return list(call(*arguments))
        buffers = [builder.at_entry(f"alloca [{lanes * count} x {scalar}]") for _ in columns]
        for buffer, registers in zip(buffers, columns, strict=True):
            for n, register in enumerate(registers):
                _store(builder, buffer, scalar, n * lanes, f"{kind} {register}")

        def one_lane(index: Operand, _: list[Operand]) -> list[Operand]:
            scalars = [Vector(builder, dtype, 1, (_load(builder, each, scalar, index),)) for each in buffers]
            for buffer, result in zip(buffers, call(*scalars), strict=False):
                _store(builder, buffer, scalar, index, f"{scalar} {result.operand}")
            return []

        builder.loop("0", str(lanes * count), "1", [], one_lane)
        rows = [
            [_load(builder, each, scalar, n * lanes, kind) for n in range(count)]
            for each in buffers[:results]
        ]
        return [Vector(builder, dtype, lanes, tuple(row)) for row in rows]

    return builder.once((key, kind, columns), [register for each in columns for register in each], write)


def from_library(name: str, *arguments: Vector) -> Vector:
    """A function of libm."""
    return _lane_by_lane(name, arguments, 1, lambda first, *rest: [first.library_call(name, *rest)])[0]


@cache
def _symbols(name: str, dtype: DType) -> tuple[str, str | None]:
    """Names for a ufunc's loop and for its data. Code is kept on disk, so it must hold no address."""
    found = ufunc_loop(getattr(np, name), dtype)
    assert found, f"NumPy has no loop for {name} of {dtype}"
    loop, symbol = found[0], f"tensorcalc_numpy_{name}_{dtype.name}"
    with LOADING:
        from llvmlite.binding import add_symbol

        add_symbol(symbol, loop.address)
        if loop.data:
            add_symbol(f"{symbol}_data", loop.data)
    return symbol, f"{symbol}_data" if loop.data else None


def from_numpy(name: str, *arguments: Value) -> Value:
    """A ufunc whose result has the type of its arguments."""
    parts = [part for argument in arguments for part in complexes.components(argument)]
    builder, dtype, width = parts[0].builder, parts[0].dtype, len(parts) // len(arguments)
    scalar, operands = llvm_type(dtype), len(arguments) + 1
    loop, data = _symbols(name, arguments[0].dtype)
    if data:
        builder.declare(f"@{data} = external global i8")

    def call(*scalars: Vector) -> list[Vector]:
        entries = builder.at_entry(f"alloca [{operands * width} x {scalar}]")
        addresses, steps = (builder.at_entry(f"alloca [{operands} x i64]") for _ in range(2))
        length = builder.at_entry("alloca i64")
        builder.effect(f"store i64 1, ptr {length}")
        for n, each in enumerate(scalars):
            _store(builder, entries, scalar, n, f"{scalar} {each.operand}")
        for n in range(operands):
            _store(builder, addresses, "ptr", n, f"ptr {_address(builder, entries, scalar, n * width)}")
            _store(builder, steps, "i64", n, f"i64 {width * dtype.itemsize}")
        pointers = (addresses, length, steps, f"@{data}" if data else "null")
        builder.call(loop, "void", *[("ptr", each) for each in pointers])
        places = range(len(scalars), len(scalars) + width)
        return [Vector(builder, dtype, 1, (_load(builder, entries, scalar, n),)) for n in places]

    return complexes.assembled(_lane_by_lane(loop, parts, width, call))
