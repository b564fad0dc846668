"""Native loops over strided entries, which need no compilation of their own for a formula.

Each is called as `loop(addresses, lengths, steps, data)`. Most are the inner loops of NumPy's ufuncs, which
gives us its functions of every dtype and its BLAS. The few that NumPy lacks are written here.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tensorcalc.forks import LOADING
from tensorcalc.language.expressions import INTEGER, DType
from tensorcalc.targets.cpu.kernels.builder import Builder
from tensorcalc.targets.cpu.machine_code import compiled

#: How many nested loops each of our own has.
DEPTH = 3
#: An offset that a scatter passes over, for a point in the padding.
NOWHERE = -(2**63)


class StridedLoop(NamedTuple):
    address: int
    data: int = 0
    #: Keeps the machine code alive.
    owner: object = None


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's C API."""

    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("type_count", ctypes.c_int),
    )


@cache
def ufunc_loop(ufunc: np.ufunc, dtype: DType) -> tuple[StridedLoop, DType] | None:
    """The loop for arguments of `dtype`, and the type of its result. None if the ufunc does not list one."""
    fields = _Ufunc.from_address(id(ufunc))
    assert (fields.counts[0], fields.type_count) == (ufunc.nin, ufunc.ntypes), "NumPy has changed its ufuncs"
    for number, signature in enumerate(ufunc.types):
        arguments, result = signature.split("->")
        if all([np.dtype(code) == dtype for code in arguments]) and fields.functions[number]:
            data = fields.data[number] if fields.data else None
            return StridedLoop(fields.functions[number], data or 0), np.dtype(result)
    return None


@cache
def own_loop(name: str, *dtypes: DType) -> StridedLoop:
    """Its operands have `dtypes`. Each of its loops has a length, and a step for each operand."""
    builder = Builder()

    def word(table: str, kind: str, number: int) -> str:
        return builder.pure(
            f"load {kind}, ptr {builder.pure(f'getelementptr i64, ptr {table}, i64 {number}')}"
        )

    def descend(depth: int, addresses: Sequence[str], position: str) -> list[str]:
        if depth == DEPTH:
            _write_body(builder, name, dtypes, addresses, position)
            return []
        steps = [word("%steps", "i64", depth * len(dtypes) + number) for number in range(len(dtypes))]

        def body(position: str, here: list[str]) -> list[str]:
            descend(depth + 1, here, position)
            return [
                builder.ordered(f"getelementptr i8, ptr {a}, i64 {step}")
                for a, step in zip(here, steps, strict=True)
            ]

        return builder.loop("0", word("%lengths", "i64", depth), "1", [("ptr", a) for a in addresses], body)

    descend(0, [word("%addresses", "ptr", number) for number in range(len(dtypes))], "0")
    code = compiled(builder.module(["%addresses", "%lengths", "%steps", "%data"]))
    return StridedLoop(code.address, 0, code)


def _write_body(
    builder: Builder, name: str, dtypes: Sequence[DType], at: Sequence[str], position: str
) -> None:
    """What the loop does at one point. `position` counts along its innermost loop."""
    bits = f"i{8 * dtypes[-1].itemsize}"

    def load(kind: str, address: str) -> str:
        return builder.ordered(f"load {kind}, ptr {address}, align 1")

    def store(kind: str, value: str, address: str) -> list[str]:
        builder.effect(f"store {kind} {value}, ptr {address}, align 1")
        return []

    def moved(address: str, offset: str) -> str:
        return builder.ordered(f"getelementptr i8, ptr {address}, i64 {offset}")

    match name.split():
        case ["copy"]:
            store(bits, load(bits, at[0]), at[1])
        case ["rows"]:  # a source, the bytes in a row, and a target
            size = ("i64", load("i64", at[1]))
            builder.call(
                "llvm.memcpy.p0.p0.i64", "void", ("ptr", at[2]), ("ptr", at[0]), size, ("i1", "false")
            )
        case ["positions"]:
            store(bits, position, at[0])
        case ["where"]:
            holds = builder.ordered(f"icmp ne i8 {load('i8', at[0])}, 0")
            store(bits, load(bits, builder.ordered(f"select i1 {holds}, ptr {at[1]}, ptr {at[2]}")), at[3])
        case ["gather"]:  # an array, offsets in it, and a target
            store(bits, load(bits, moved(at[0], load("i64", at[1]))), at[2])
        case ["product"]:  # two real factors, and their sum along the innermost loop
            kind = "float" if dtypes[0].itemsize == 4 else "double"
            is_first = builder.ordered(f"icmp eq i64 {position}, 0")
            total = builder.ordered(f"select i1 {is_first}, {kind} 0.0, {kind} {load(kind, at[2])}")
            term = builder.ordered(f"fmul {kind} {load(kind, at[0])}, {load(kind, at[1])}")
            store(kind, builder.ordered(f"fadd {kind} {total}, {term}"), at[2])
        case ["scatter", combine]:  # an array, offsets in it, and values
            offset = load("i64", at[1])
            entry = moved(at[0], offset)

            def write() -> list[str]:
                if combine == "set":
                    return store(bits, load(bits, at[2]), entry)
                return _write_arithmetic(builder, combine, dtypes, [entry, at[2]], position)

            builder.branch(builder.ordered(f"icmp ne i64 {offset}, {NOWHERE}"), [], write, list)
        case _:
            _write_arithmetic(builder, name, dtypes, at, position)


def _write_arithmetic(
    builder: Builder, name: str, dtypes: Sequence[DType], at: Sequence[str], position: str
) -> list[str]:
    with LOADING:
        from tensorcalc.targets.cpu.kernels import complexes, memory, points, vectors

    types = (dtypes[0], dtypes[-1] if name == "cast" else dtypes[0])
    first, second = (memory.Run(memory.Arguments(builder), *each) for each in zip(at, types, strict=False))
    value: Any = first.read(pure=False)
    if name == "cast":
        second.write(complexes.astype(value, dtypes[-1]))
    elif name in ("argmax", "argmin"):  # terms, the best so far, and its position
        best: Any = second.read(pure=False)
        wins, winner = points.takes_the_lead(name, value, best), replace(second, pointer=at[2], dtype=INTEGER)
        second.write(wins.select(value, best))
        winner.write(
            complexes.select(wins, vectors.Vector(builder, INTEGER, 1, (position,)), winner.read(pure=False))
        )
    else:
        first.write(points.joined(name, second.read(pure=False), value))
    return []
