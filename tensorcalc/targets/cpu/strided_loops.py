"""Native loops over strided entries, which need no compilation of their own for a formula.

Each is called as `loop(addresses, lengths, steps, data)`. Most are the inner loops of NumPy's ufuncs, which
gives us its functions of every dtype and its BLAS. The few that NumPy lacks are written here.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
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
_SHORT_ROW = 8
#: In multiply-adds.
_TINY_PRODUCT = 512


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


def _moved(builder: Builder, addresses: Sequence[str], steps: Sequence[str]) -> list[str]:
    pairs = zip(addresses, steps, strict=True)
    return [builder.ordered(f"getelementptr i8, ptr {address}, i64 {step}") for address, step in pairs]


def finished(builder: Builder, data: int = 0) -> StridedLoop:
    """The loop that the builder has written."""
    code = compiled(builder.module(["%addresses", "%lengths", "%steps", "%data"]))
    return StridedLoop(code.address, data, code)


@cache
def own_loop(name: str, *dtypes: DType) -> StridedLoop:
    """Its operands have `dtypes`. Each of its loops has a length, and a step for each operand."""
    builder = Builder()

    def descend(depth: int, addresses: Sequence[str], position: str) -> list[str]:
        if depth == DEPTH:
            _write_body(builder, name, dtypes, addresses, position)
            return []
        length = builder.word("%lengths", "i64", depth)
        steps = [builder.word("%steps", "i64", depth * len(dtypes) + number) for number in range(len(dtypes))]

        def body(position: str, here: list[str]) -> list[str]:
            descend(depth + 1, here, position)
            return _moved(builder, here, steps)

        def one_by_one() -> list[str]:
            builder.loop("0", length, "1", [("ptr", address) for address in addresses], body)
            return []

        if name.split()[0] in ("running", "lowest", "highest") and depth == DEPTH - 1:
            with LOADING:
                from tensorcalc.targets.cpu.rows import Entries, write_row

            write_row(
                name, length, [Entries(builder, *each) for each in zip(dtypes, addresses, steps, strict=True)]
            )
            return []
        if name == "copy" and depth == DEPTH - 1:
            return _copy_row(builder, dtypes[0].itemsize, length, addresses, steps, one_by_one)
        return one_by_one()

    descend(0, [builder.word("%addresses", "ptr", number) for number in range(len(dtypes))], "0")
    return finished(builder)


def _copy_row(
    builder: Builder,
    itemsize: int,
    length: str,
    addresses: Sequence[str],
    steps: Sequence[str],
    one_by_one: Callable[[], list[str]],
) -> list[str]:
    """A long row without gaps is one `memcpy`. Deciding that here keeps a plan free of its lengths."""
    tests = [f"icmp sle i64 {length}, {_SHORT_ROW}", *[f"icmp ne i64 {step}, {itemsize}" for step in steps]]
    is_awkward = reduce(lambda a, b: builder.ordered(f"or i1 {a}, {b}"), map(builder.ordered, tests))

    def at_once() -> list[str]:
        size = ("i64", builder.ordered(f"mul i64 {length}, {itemsize}"))
        source, target = [("ptr", address) for address in addresses]
        builder.call("llvm.memcpy.p0.p0.i64", "void", target, source, size, ("i1", "false"))
        return []

    return builder.branch(is_awkward, [], one_by_one, at_once)


@cache
def product_loop(dtype: DType) -> StridedLoop:
    """NumPy's `matmul`, except that tiny real matrices are multiplied here, in less than a call of BLAS.

    Its lengths are those of the batch, the rows, the sum and the columns. Its steps are those of the three
    operands along the batch, and then each operand's own two.
    """
    found = ufunc_loop(np.matmul, dtype)
    assert found
    if dtype.char not in "fd" or found[0].data:
        return found[0]
    builder, kind = Builder(), "float" if dtype.itemsize == 4 else "double"
    lengths = [builder.word("%lengths", "i64", number) for number in range(4)]
    step = [builder.word("%steps", "i64", number) for number in range(9)]
    # The loops along the batch, the rows and the columns, and how the three operands move in each.
    outer = [
        (lengths[0], step[:3]),
        (lengths[1], [step[3], "0", step[7]]),
        (lengths[3], ["0", step[6], step[8]]),
    ]

    def add_a_term(_: str, carried: list[str]) -> list[str]:
        left, right = (builder.ordered(f"load {kind}, ptr {each}") for each in carried[:2])
        total = builder.ordered(
            f"fadd {kind} {carried[2]}, {builder.ordered(f'fmul {kind} {left}, {right}')}"
        )
        return [*_moved(builder, carried[:2], step[4:6]), total]

    def descend(depth: int, at: Sequence[str]) -> list[str]:
        pointers = [("ptr", address) for address in at]
        if depth == len(outer):
            total = builder.loop("0", lengths[2], "1", [*pointers[:2], (kind, "0.0")], add_a_term)[2]
            builder.effect(f"store {kind} {total}, ptr {at[2]}")
        else:
            length, steps = outer[depth]
            builder.loop(
                "0",
                length,
                "1",
                pointers,
                lambda _, here: descend(depth + 1, here) or _moved(builder, here, steps),
            )
        return []

    def by_numpy() -> list[str]:
        builder.effect("call void %data(ptr %addresses, ptr %lengths, ptr %steps, ptr null)")
        return []

    # Without a sign, one less than no work at all is a huge number, so an empty sum goes to NumPy.
    work = reduce(lambda a, b: builder.ordered(f"mul i64 {a}, {b}"), lengths[1:])
    is_tiny = builder.ordered(f"icmp ult i64 {builder.ordered(f'sub i64 {work}, 1')}, {_TINY_PRODUCT}")
    first = [builder.word("%addresses", "ptr", number) for number in range(3)]
    builder.branch(is_tiny, [], partial(descend, 0, first), by_numpy)
    return finished(builder, found[0].address)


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
        case ["positions"]:
            store(bits, position, at[0])
        case ["where"]:
            holds = builder.ordered(f"icmp ne i8 {load('i8', at[0])}, 0")
            store(bits, load(bits, builder.ordered(f"select i1 {holds}, ptr {at[1]}, ptr {at[2]}")), at[3])
        case ["gather"]:  # an array, offsets in it, and a target
            store(bits, load(bits, moved(at[0], load("i64", at[1]))), at[2])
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
