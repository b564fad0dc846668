"""The innermost loops of the native running reductions and selections. Each works through one row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import and_
from typing import Any

from tensorcalc.language.expressions import INTEGER, DType
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import Arguments, Run
from tensorcalc.targets.cpu.kernels.namespace import XP
from tensorcalc.targets.cpu.kernels.points import joined
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: A selection passes over so many terms at once, if none of them beats the worst that it has kept.
_LANES, _REGISTERS = 8, 2


@dataclass(frozen=True, slots=True)
class Entries:
    builder: Builder
    dtype: DType
    address: Operand
    step: Operand  # in bytes
    #: How many neighbouring entries are read or written at once.
    lanes: int = 1

    def __getitem__(self, position: Vector) -> Run:
        offset = self.builder.ordered(f"mul i64 {position.operand}, {self.step}")
        pointer = self.builder.ordered(f"getelementptr i8, ptr {self.address}, i64 {offset}")
        run = Run(Arguments(self.builder), pointer, self.dtype)
        return replace(run, move=1, lanes=self.lanes) if self.lanes > 1 else run

    def at(self, position: Vector) -> Any:
        return self[position].read(pure=False)


def write_row(name: str, length: Operand, rows: Sequence[Entries]) -> None:
    stop = Vector(rows[0].builder, INTEGER, 1, (length,))
    if name.startswith("running"):
        _running(name.split()[1], stop, rows[0], rows[1:-1], rows[-1])
    else:
        _selection(name == "highest", stop, *rows)


def _running(
    reduction: str, stop: Vector, totals: Entries, operands: Sequence[Entries], out: Entries
) -> None:
    """The row may lie along the reduction, with one total, or across it, with a total for each entry."""
    builder, zero = stop.builder, stop.like(0)

    def advanced(total: Value, position: Vector, lanes: int = 1) -> Value:
        given = [replace(each, lanes=lanes).at(position) for each in operands]
        term, *decay = [complexes.astype(each, totals.dtype) for each in given]
        if decay:
            total = FUNCTIONS["mul_no_nan"].evaluate(XP, *decay, total)
        total = joined(reduction, term, total)
        replace(out, lanes=lanes)[position].write(complexes.astype(total, out.dtype))
        return total

    def along() -> list[Operand]:
        start = [totals.at(zero)]

        def body(number: Operand, carried: list[Operand]) -> list[Operand]:
            total = advanced(complexes.from_registers(start, carried)[0], replace(stop, registers=(number,)))
            return complexes.operands([total], start)

        last = builder.loop("0", stop.operand, "1", complexes.registers(start), body)
        totals[zero].write(complexes.from_registers(start, last)[0])
        return []

    def across() -> list[Operand]:
        def body(lanes: int, number: Operand, _: list[Operand]) -> list[Operand]:
            position, several = replace(stop, registers=(number,)), replace(totals, lanes=lanes)
            several[position].write(advanced(several.at(position), position, lanes))
            return []

        are_dense = [
            replace(stop, registers=(each.step,)) == each.dtype.itemsize for each in (totals, *operands, out)
        ]
        middle = reduce(and_, are_dense).select(stop.binary("udiv", _LANES) * _LANES, zero)
        for first, last, lanes in ((zero, middle, _LANES), (middle, stop, 1)):
            loop = partial(builder.loop, first.operand, last.operand, str(lanes), [], partial(body, lanes))
            builder.branch((first < last).operand, [], loop, list, is_biased=False)
        return []

    builder.branch(builder.ordered(f"icmp eq i64 {totals.step}, 0"), [], along, across)


def _selection(
    is_highest: bool, stop: Vector, terms: Entries, values: Entries, positions: Entries, counts: Entries
) -> None:
    """Keeps the best terms so far in order. A later term has to beat an earlier one, so ties are stable."""
    builder, count, width = stop.builder, counts.at(stop.like(0)), _LANES * _REGISTERS

    def beats(term: Vector, other: Vector) -> Vector:
        is_better = term > other if is_highest else term < other
        return is_better | ((other != other) & (term == term)) if term.dtype.kind == "f" else is_better

    def insert(term: Vector, position: Vector) -> list[Operand]:
        def make_room(carried: list[Operand]) -> tuple[Operand, list[Operand]]:
            slot = replace(stop, registers=(carried[0],))
            before = XP.maximum(slot - 1, slot.like(0))
            earlier = values.at(before)
            goes_on = (slot > 0) & beats(term, earlier)
            values[slot].write(goes_on.select(earlier, term))
            positions[slot].write(goes_on.select(positions.at(before), position))
            return goes_on.operand, [before.operand]

        builder.repeat([("i64", XP.minimum(position, count - 1).operand)], make_room)
        return []

    def one_term(number: Operand, _: list[Operand]) -> list[Operand]:
        position = replace(stop, registers=(number,))
        term = terms.at(position)
        # Until the list is full, its last entry holds nothing, and whatever is read there does not matter.
        enters = (position < count) | beats(term, values.at(count - 1))
        return builder.branch((~enters).operand, [], list, lambda: insert(term, position))

    def one_block(number: Operand, _: list[Operand]) -> list[Operand]:
        first = replace(stop, registers=(number,))
        is_dense = replace(stop, registers=(terms.step,)) == terms.dtype.itemsize

        def is_idle() -> list[Operand]:
            block: Any = replace(terms[first], move=1, lanes=_LANES, count=_REGISTERS).read(pure=False)
            return [(~beats(block, values.at(count - 1))).all().operand]

        may_skip = is_dense & (first >= count) & (first + width <= stop)
        (skips,) = builder.branch(may_skip.operand, ["i1"], is_idle, lambda: ["false"])
        last = XP.minimum(first + width, stop)
        return builder.branch(skips, [], list, lambda: builder.loop(number, last.operand, "1", [], one_term))

    builder.loop("0", stop.operand, str(width), [], one_block)
