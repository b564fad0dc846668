"""Writes the code that evaluates an expression at a point of a nest, or along a vector of points."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any

from tensorcalc.language import build
from tensorcalc.language.expressions import (
    INTEGER,
    REAL,
    Call,
    Constant,
    DType,
    Expression,
    Index,
    Load,
    Tensor,
)
from tensorcalc.language.functions import FUNCTIONS, REDUCTIONS
from tensorcalc.planning.plan import Strides
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import Arguments
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.vectors import Vector, literal, llvm_type


@dataclass(frozen=True, slots=True)
class Frame:
    """What all the points of a kernel share."""

    arguments: Arguments
    pointers: Mapping[Tensor, Operand]
    strides: Mapping[Tensor, Strides]
    lanes: int
    count: int
    read: Callable[[Load, Point], Value]
    without_nan: bool
    #: Loads whose entries were copied, and where to read them now.
    stand_ins: Mapping[Load, Load] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Point:
    frame: Frame
    #: Each index is at a register plus a number. An index that is missing is at 0.
    positions: Mapping[Index, tuple[Operand, int]]
    #: The index along which the lanes lie; its position is that of the first lane.
    vector: Index | None
    values: dict[Expression, Value] = field(default_factory=dict)

    def moved(self, positions: Mapping[Index, tuple[Operand, int]], scalar: bool = False) -> Point:
        vector = None if scalar or self.vector in positions else self.vector
        return Point(self.frame, {**self.positions, **positions}, vector)

    def key(self, node: Expression) -> Hashable:
        """Equal for two points at which `node` has the same value."""
        return node, self.vector in node.free, *[self.positions.get(index) for index in node.free]

    def operands(self, node: Expression) -> list[Operand]:
        return [self.positions[index][0] for index in node.free if index in self.positions]

    def shape(self, node: Expression) -> tuple[int, int]:
        return (self.frame.lanes, self.frame.count) if self.vector in node.free else (1, 1)

    def position(self, index: Index) -> Vector:
        register, shift = self.positions.get(index, ("0", 0))
        start = Vector(self.frame.arguments.builder, INTEGER, 1, (register,))
        return start + shift if shift else start

    def real(self, node: Expression) -> Vector:
        value = self.value(node)
        assert isinstance(value, Vector)
        return value

    def value(self, node: Expression) -> Value:
        if node not in self.values:
            self.values[node] = self._value(node)
        return self.values[node]

    def _value(self, node: Expression) -> Value:
        frame = self.frame
        match node:
            case Constant(value):
                return frame.arguments.constant(value, node.dtype)
            case Index():
                return (
                    self.position(node) + lane_numbers(frame, INTEGER)
                    if node is self.vector
                    else self.position(node)
                )
            case Load():
                return frame.read(frame.stand_ins.get(node, node), self)
            case Call("cast", (Index() as index,)) if index is self.vector and node.dtype.kind in "fc":
                # Few processors convert a vector of 64-bit integers.
                return complexes.astype(
                    self.position(index).astype(REAL) + lane_numbers(frame, REAL), node.dtype
                )
            case Call("add", (first, *rest)):
                # One term at a time, so that few registers are in use.
                total: Value = reduce(
                    lambda total, term: XP.add(total, self.value(term)), rest, self.value(first)
                )
                return total
            case Call("cast", (argument,)):
                return complexes.astype(self.value(argument), node.dtype)
        assert isinstance(node, Call), "reductions are evaluated for a whole tile beforehand"
        result: Value = FUNCTIONS[node.function].evaluate(XP, *map(self.value, node.arguments))
        return result

    def combined(self, reduction: str, total: Value | None, term: Expression) -> Value:
        """`total` with one more term."""
        if total is None:
            return self.value(term)
        if self.frame.without_nan and reduction in ("max", "min") and isinstance(total, Vector):
            new = self.real(term)
            return (new > total if reduction == "max" else new < total).select(new, total)
        if reduction == "sum" and term.dtype == total.dtype:
            factors: list[Any] = []
            if build.is_call(term, "multiply"):
                factors = [self.value(factor) for factor in term.arguments]
            elif build.is_call(term, "abs2") and term.arguments[0].dtype.kind != "c":
                factors = [self.value(term.arguments[0])] * 2
            if factors:
                fused: Value = reduce(XP.multiply, factors[:-1]).fma(factors[-1], total)
                return fused
        return joined(reduction, complexes.astype(self.value(term), total.dtype), total)


def joined(reduction: str, term: Value, total: Value) -> Value:
    result: Value = FUNCTIONS[REDUCTIONS[reduction].combine or ""].evaluate(XP, term, total)
    return result


def all_joined(reduction: str, values: Sequence[Value]) -> Value:
    half = len(values) // 2
    return (
        joined(reduction, all_joined(reduction, values[:half]), all_joined(reduction, values[half:]))
        if half
        else values[0]
    )


def across_lanes(reduction: str, value: Value) -> Value:
    columns = [component.parts() for component in complexes.components(value)]
    total, odd = all_joined(reduction, [complexes.assembled(row) for row in zip(*columns, strict=True)]), []

    def picked(lanes: Sequence[int]) -> Value:
        return complexes.each_component(lambda each: each.shuffled(lanes), total)

    while half := (lanes := complexes.components(total)[0].lanes) // 2:
        odd += [picked([lanes - 1])] if lanes % 2 else []
        total = joined(reduction, picked(range(half)), picked(range(half, 2 * half)))
    return all_joined(reduction, [total, *odd])


def takes_the_lead(search: str, term: Vector, best: Vector) -> Vector:
    """Whether `term` beats the best so far of an argmax or argmin. The first NaN wins, as in NumPy."""
    return (term > best if search == "argmax" else term < best) | ((term != term) & (best == best))


def identity(frame: Frame, reduction: str, dtype: DType, shape: tuple[int, int] = (1, 1)) -> Value:
    value = complexes.constant(frame.arguments.builder, build.identity(reduction, dtype).value, dtype)
    return complexes.stretched(value, *shape)


def lane_numbers(frame: Frame, dtype: DType) -> Vector:
    """0, 1, 2 and so on, across the lanes of all registers."""
    rows = [
        [literal(part * frame.lanes + lane, dtype) for lane in range(frame.lanes)]
        for part in range(frame.count)
    ]
    registers = [
        row[0] if frame.lanes == 1 else f"<{', '.join(f'{llvm_type(dtype)} {entry}' for entry in row)}>"
        for row in rows
    ]
    return Vector(frame.arguments.builder, dtype, frame.lanes, tuple(registers))


def unrolled(point: Point, copies: Mapping[Index, int], indices: Sequence[Index]) -> list[Point]:
    """`point`, shifted by every combination of copies along `indices`."""
    chosen = [index for index in copies if index in indices]
    return [
        point.moved(
            {
                index: (point.positions.get(index, ("0", 0))[0], shift)
                for index, shift in zip(chosen, shifts, strict=True)
            }
        )
        for shifts in product(*[range(copies[index]) for index in chosen])
    ]
