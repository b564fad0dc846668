"""Real, integer and boolean values in registers, with the operators of an array."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from tensorcalc.language.expressions import BOOLEAN, DType
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand

Like: TypeAlias = "Vector | float"

_ORDERINGS = {"lt", "le", "gt", "ge"}


@cache
def llvm_type(dtype: DType, lanes: int = 1) -> str:
    element = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    if dtype.kind == "f":
        element = "double" if dtype.itemsize == 8 else "float"
    return element if lanes == 1 else f"<{lanes} x {element}>"


def literal(value: float, dtype: DType) -> Operand:
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind != "f":
        half = 1 << (8 * dtype.itemsize - 1)
        return str((int(value) + half) % (2 * half) - half)
    with np.errstate(all="ignore"):
        return "0x" + struct.pack(">d", float(dtype.type(value))).hex()


@dataclass(frozen=True, slots=True, eq=False)
class Vector:
    """Several registers of `lanes` entries each; with one lane, a scalar.

    Every operation is written for all the registers in turn, which hides its latency. A scalar or a Python
    number stretches to fit a vector. Operands have one dtype, and rounding is IEEE's: only `fma` fuses.
    """

    builder: Builder
    dtype: DType
    lanes: int
    registers: tuple[Operand, ...]

    @classmethod
    def constant(cls, builder: Builder, value: float, dtype: DType) -> Vector:
        return cls(builder, dtype, 1, (literal(value, dtype),))

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    @property
    def operand(self) -> Operand:
        """The one register of a scalar."""
        (register,) = self.registers
        return register

    def like(self, value: Like) -> Vector:
        return value if isinstance(value, Vector) else Vector.constant(self.builder, value, self.dtype)

    def stretched(self, lanes: int, count: int) -> Vector:
        if self.lanes == lanes and len(self.registers) == count:
            return self
        register, scalar, kind = self.operand, llvm_type(self.dtype), llvm_type(self.dtype, lanes)
        if lanes != self.lanes and not register.startswith("%"):
            register = f"splat ({scalar} {register})"
        elif lanes != self.lanes and self.dtype.kind == "b":
            # LLVM would pack a mask that it keeps for an inner loop, and unpack it at each use. It moves a
            # comparison to where it is used, which costs far less.
            wide = self._converted("sext", np.dtype(np.int64 if lanes <= 4 else np.int32))
            return (wide.stretched(lanes, 1) < 0).stretched(lanes, count)
        elif lanes != self.lanes:
            first = self.builder.pure(f"insertelement {kind} poison, {scalar} {register}, i32 0", register)
            register = self.builder.pure(
                f"shufflevector {kind} {first}, {kind} poison, <{lanes} x i32> zeroinitializer", first
            )
        return Vector(self.builder, self.dtype, lanes, (register,) * count)

    def apply(self, write: Callable[..., Operand], *others: Like, dtype: DType | None = None) -> Vector:
        """`write(type, *registers)` for each register, with all operands stretched to one shape."""
        operands = [self, *map(self.like, others)]
        lanes, count = common_shape(operands)
        columns = [each.stretched(lanes, count).registers for each in operands]
        kind = llvm_type(self.dtype, lanes)
        registers = tuple([write(kind, *row) for row in zip(*columns, strict=True)])
        return Vector(self.builder, self.dtype if dtype is None else dtype, lanes, registers)

    def binary(self, instruction: str, other: Like, dtype: DType | None = None) -> Vector:
        pure = self.builder.pure
        return self.apply(lambda kind, x, y: pure(f"{instruction} {kind} {x}, {y}", x, y), other, dtype=dtype)

    def intrinsic(self, name: str, *others: Like) -> Vector:
        """`llvm.<name>`, whose arguments and result all have this type."""
        element = f"{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.dtype.itemsize}"

        def write(kind: str, *operands: Operand) -> Operand:
            suffix = f"v{kind[1:].partition(' ')[0]}{element}" if kind[0] == "<" else element
            return self.builder.call(f"llvm.{name}.{suffix}", kind, *[(kind, each) for each in operands])

        return self.apply(write, *others)

    def library_call(self, name: str, *others: Like) -> Vector:
        """A function of the C maths library, such as `tan`, called for each lane."""
        scalar, name = llvm_type(self.dtype), name + "f" * (self.dtype.itemsize == 4)
        operands = [self, *map(self.like, others)]
        lanes, count = common_shape(operands)
        rows = zip(*[each.stretched(lanes, count).scalars() for each in operands], strict=True)
        results = [self.builder.call(name, scalar, *[(scalar, each.operand) for each in row]) for row in rows]
        return Vector.of_scalars(
            [Vector(self.builder, self.dtype, 1, (result,)) for result in results], lanes
        )

    def _arithmetic(self, name: str, other: Like) -> Vector:
        return self.binary("f" * (self.dtype.kind == "f") + name, other)

    def __add__(self, other: Like) -> Vector:
        return self._arithmetic("add", other)

    def __sub__(self, other: Like) -> Vector:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Like) -> Vector:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Like) -> Vector:
        return self.binary("fdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Vector:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        if self.dtype.kind != "f":
            return 0 - self
        return self.apply(lambda kind, x: self.builder.pure(f"fneg {kind} {x}", x))

    def __abs__(self) -> Vector:
        if self.dtype.kind == "u":
            return self
        return self.intrinsic("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def fma(self, factor: Like, term: Like) -> Vector:
        """`self*factor + term`, rounded once if the processor can do that."""
        return self.intrinsic("fmuladd", factor, term) if self.dtype.kind == "f" else self * factor + term

    def __and__(self, other: Like) -> Vector:
        return self.binary("and", other)

    def __or__(self, other: Like) -> Vector:
        return self.binary("or", other)

    def __xor__(self, other: Like) -> Vector:
        return self.binary("xor", other)

    def __invert__(self) -> Vector:
        return self ^ -1

    def __lshift__(self, other: Like) -> Vector:
        return self.binary("shl", other)

    def __rshift__(self, other: Like) -> Vector:
        return self.binary("ashr" if self.dtype.kind == "i" else "lshr", other)

    def _compare(self, relation: str, other: Like) -> Vector:
        if self.dtype.kind == "f":
            return self.binary(f"fcmp {'u' if relation == 'ne' else 'o'}{relation}", other, BOOLEAN)
        sign = ("s" if self.dtype.kind == "i" else "u") * (relation in _ORDERINGS)
        return self.binary(f"icmp {sign}{relation}", other, BOOLEAN)

    def __eq__(self, other: Like) -> Vector:  # type: ignore[override]
        return self._compare("eq", other)

    def __ne__(self, other: Like) -> Vector:  # type: ignore[override]
        return self._compare("ne", other)

    def __lt__(self, other: Like) -> Vector:
        return self._compare("lt", other)

    def __le__(self, other: Like) -> Vector:
        return self._compare("le", other)

    def __gt__(self, other: Like) -> Vector:
        return self._compare("gt", other)

    def __ge__(self, other: Like) -> Vector:
        return self._compare("ge", other)

    def __bool__(self) -> bool:
        raise TypeError("a value in a kernel is not known while the kernel is being written")

    def select(self, chosen: Like, otherwise: Like) -> Vector:
        """`chosen` where this boolean is true. At least one of the two is a Vector."""
        model = chosen if isinstance(chosen, Vector) else otherwise
        assert isinstance(model, Vector)

        def write(kind: str, yes: Operand, condition: Operand, no: Operand) -> Operand:
            mask = f"{kind.partition(' x ')[0]} x i1>" if kind[0] == "<" else "i1"
            return self.builder.pure(
                f"select {mask} {condition}, {kind} {yes}, {kind} {no}", condition, yes, no
            )

        return model.like(chosen).apply(write, self, otherwise)

    def _converted(self, instruction: str, dtype: DType) -> Vector:
        new = llvm_type(dtype, self.lanes)
        return self.apply(
            lambda kind, x: self.builder.pure(f"{instruction} {kind} {x} to {new}", x), dtype=dtype
        )

    def view(self, dtype: DType) -> Vector:
        """The same bits as a type of the same size."""
        return self._converted("bitcast", dtype)

    def astype(self, dtype: DType) -> Vector:
        old, grows = self.dtype, dtype.itemsize > self.dtype.itemsize
        if dtype == old:
            return self
        if dtype.kind == "b":
            return self != 0
        if old.kind == "b":
            return self.select(Vector.constant(self.builder, 1, dtype), 0)
        if old.kind == "f":
            return self._converted(
                ("fpext" if grows else "fptrunc") if dtype.kind == "f" else "fptosi", dtype
            )
        if dtype.kind == "f":
            return self._converted("sitofp" if old.kind == "i" else "uitofp", dtype)
        if dtype.itemsize == old.itemsize:
            return Vector(self.builder, dtype, self.lanes, self.registers)
        return self._converted(("sext" if old.kind == "i" else "zext") if grows else "trunc", dtype)

    def parts(self) -> list[Vector]:
        """Each register on its own."""
        return [Vector(self.builder, self.dtype, self.lanes, (register,)) for register in self.registers]

    def scalars(self) -> list[Vector]:
        """Each lane of each register."""
        if self.lanes == 1:
            return self.parts()
        return [
            Vector(
                self.builder,
                self.dtype,
                1,
                (self.builder.pure(f"extractelement {self.type} {register}, i32 {lane}", register),),
            )
            for register in self.registers
            for lane in range(self.lanes)
        ]

    @staticmethod
    def of_scalars(scalars: Sequence[Vector], lanes: int) -> Vector:
        builder, dtype = scalars[0].builder, scalars[0].dtype
        registers = [scalar.operand for scalar in scalars] if lanes == 1 else []
        for start in range(0, len(scalars), lanes) if lanes > 1 else ():
            register = "poison"
            for lane, scalar in enumerate(scalars[start : start + lanes]):
                kind = llvm_type(dtype, lanes)
                text = f"insertelement {kind} {register}, {scalar.type} {scalar.operand}, i32 {lane}"
                register = builder.pure(text, register, scalar.operand)
            registers.append(register)
        return Vector(builder, dtype, lanes, tuple(registers))

    def shuffled(self, picks: Sequence[int], other: Vector | None = None) -> Vector:
        """In each register, the lanes `picks`; those past the last lane are taken from `other`."""
        if len(picks) == 1:
            return Vector.of_scalars([part.scalars()[picks[0]] for part in self.parts()], 1)
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        result = self.apply(
            lambda kind, x, y: self.builder.pure(f"shufflevector {kind} {x}, {kind} {y}, {mask}", x, y),
            self if other is None else other,
        )
        return Vector(self.builder, self.dtype, len(picks), result.registers)

    def all(self) -> Vector:
        """Whether this boolean is true in every lane of every register."""
        joined, *rest = self.parts()
        for part in rest:
            joined &= part
        if self.lanes == 1:
            return joined
        result = self.builder.call(
            f"llvm.vector.reduce.and.v{self.lanes}i1", "i1", (self.type, joined.operand)
        )
        return Vector(self.builder, BOOLEAN, 1, (result,))

    def unless(self, condition: Vector, rare: Callable[[], Vector]) -> Vector:
        """This value, or if the scalar `condition` holds, what `rare` computes from the same operands."""
        usual = (~condition).operand

        def write() -> list[Operand]:
            kinds = [self.type] * len(self.registers)
            return self.builder.branch(
                usual, kinds, lambda: list(self.registers), lambda: list(rare().registers)
            )

        registers = self.builder.once(("unless", usual, self.registers), [usual, *self.registers], write)
        return Vector(self.builder, self.dtype, self.lanes, tuple(registers))


def common_shape(vectors: Sequence[Vector]) -> tuple[int, int]:
    """The lanes, and the number of registers, that all of them stretch to."""
    return max([each.lanes for each in vectors]), max([len(each.registers) for each in vectors])
