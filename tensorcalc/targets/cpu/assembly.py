"""Writes a plan as a table for the driver."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tensorcalc.forks import LOADING
from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Load
from tensorcalc.language.reusing import Reusing, Subset
from tensorcalc.language.statements import (
    Define,
    Factor,
    Iteration,
    Lengthwise,
    Port,
    Scatter,
    axis_indices,
    size,
    volume,
)
from tensorcalc.planning.checks import Check
from tensorcalc.planning.costs import total_type
from tensorcalc.planning.factorising import is_large
from tensorcalc.planning.plan import (
    Compiled,
    Factorisation,
    InPlace,
    MatrixProduct,
    OwnProduct,
    Plan,
    Pointwise,
    Redo,
    Step,
    Stepped,
    View,
    statements_of,
    writes_of,
)
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.factorisations import factors_of
from tensorcalc.targets.arrays.library import NUMPY, UFUNCS
from tensorcalc.targets.cpu import operations, symmetric
from tensorcalc.targets.cpu.expressions import Evaluation, Memory
from tensorcalc.targets.cpu.lengthwise import write_lengthwise
from tensorcalc.targets.cpu.machine_code import compiled
from tensorcalc.targets.cpu.operations import Strided, apply, converted, copy, in_python, spread
from tensorcalc.targets.cpu.recurrences import write_compiled, write_recurrence
from tensorcalc.targets.cpu.table import (
    FIRST_ARRAY,
    KERNEL,
    REPEAT,
    SKIP_IF,
    SLOTS,
    WORD,
    Buffer,
    Table,
)

#: The word of the frame that is true when no bar is shown, counted from the slots.
_QUIET = -11


def assemble(plan: Plan, redo: Callable[[Define | Scatter], Callable[..., None]]) -> tuple[Table, list[bool]]:
    """The table, and for each output whether it has to start as zeros.

    `redo` makes the function that computes a statement the careful way, from its target and its operands.
    """
    table = Table(len(plan.inputs) + len(plan.outputs))
    inputs = [Buffer(FIRST_ARRAY + number) for number in range(len(plan.inputs))]
    memory = Memory(table, plan.strides)
    outputs = _Assembler(memory, redo, is_outermost=True).plan(plan, inputs)
    for number, tensor in enumerate(plan.outputs):
        if outputs[number].is_swapped:
            last = memory.whole(tensor)
            memory.allocate(tensor)
            outputs[number] = memory.buffers[tensor]
            if size(tensor):
                copy(last, memory.whole(tensor))
    for number, buffer in enumerate(outputs):
        buffer.slot, buffer.output = FIRST_ARRAY + len(inputs) + number, number
        buffer.home = buffer.home if plan.is_tight else None
    return table, [buffer.is_zeroed for buffer in outputs]


def advance_the_bar(*_: Array) -> None:
    """Stands for the function that the run has for this."""


@dataclass(slots=True)
class _Assembler:
    memory: Memory
    redo: Callable[[Define | Scatter], Callable[..., None]]
    is_outermost: bool

    def plan(self, plan: Plan, inputs: Sequence[Buffer]) -> list[Buffer]:
        self.memory.buffers.update(zip(plan.inputs, inputs, strict=True))
        for step in plan.steps:
            self._step(step)
        return [self.memory.buffers[output] for output in plan.outputs]

    def _step(self, step: Step) -> None:
        memory, evaluation = self.memory, Evaluation(self.memory)
        if isinstance(step, Iteration):
            self._loop(step)
        elif isinstance(step, Stepped):
            write_recurrence(step, memory, self._body, self.is_outermost)
        elif isinstance(step, Compiled):
            write_compiled(step, memory, self.is_outermost)
        elif isinstance(step, View):
            evaluation.view(*step.statements)
        elif isinstance(step, Check):
            least, greatest = map(memory.whole, step.extremes)
            operations.require(step.holds(least, greatest, 2**63 - 1), step.refusal, least, greatest)
        elif isinstance(step, Redo):
            is_right, redone = evaluation.value(step.is_right), step.statement
            with memory.table.governed_by(SKIP_IF, is_right.buffer, is_right.offset):
                in_python(self.redo(redone), *map(memory.as_written, (redone.target, *redone.reads)))
        elif isinstance(step, Factorisation):
            for factor in step.statements:
                memory.allocate(factor.target)
            if isinstance(first := step.statements[0], Lengthwise):
                write_lengthwise(first, step.statements, memory)
                return
            tensors = (*first.operands, *writes_of(step))
            tries_short_cut = isinstance(first, Reusing | Subset) or (
                first.function.startswith("expm") and is_large(first.operands[0])
            )
            in_python(partial(_factorise, step.statements, tries_short_cut), *map(memory.as_written, tensors))
        elif isinstance(step, OwnProduct):
            with LOADING:
                from tensorcalc.targets.cpu.products.calling import write_product
            write_product(step, memory)
        elif isinstance(step, Pointwise) and step.is_compiled:
            self._kernel(step)
        else:
            (statement,) = statements_of(step)
            if not size(statement.target):
                memory.allocate(statement.target)
            elif isinstance(step, MatrixProduct):
                self._product(step, evaluation)
            elif isinstance(statement, Scatter):
                evaluation.scatter(statement, isinstance(step, InPlace))
            elif isinstance(statement, Define):
                evaluation.define(statement)

    def _body(self, body: Plan, inputs: Sequence[Buffer]) -> list[Buffer]:
        return _Assembler(Memory(self.memory.table, body.strides), self.redo, is_outermost=False).plan(
            body, inputs
        )

    def _product(self, step: MatrixProduct, evaluation: Evaluation) -> None:
        pair, statement, mirror = step.pair, step.statement, step.mirror
        self.memory.allocate(statement.target)
        left, right, out = map(
            evaluation.value, (pair.left, pair.right, Load(statement.target, statement.indices))
        )
        shaped = [
            (left, pair.rows, pair.inner),
            (right, pair.inner, pair.columns),
            (out, pair.rows, pair.columns),
        ]
        arrays = [spread(array, (*one, *two)) for array, one, two in shaped]
        is_whole = not pair.batch and (out.dtype.char not in "fF" or volume(pair.inner) < 2 * pair.piece)
        if is_whole and step.is_symmetric and symmetric.needs_bands(volume(pair.rows), out.dtype):
            in_python(partial(symmetric.in_bands, len(pair.rows)), *arrays)
        elif is_whole and mirror and not step.is_symmetric:
            swaps = [tuple([group.index(mirror[i]) for i in group]) for group in (pair.rows, pair.columns)]
            in_python(partial(symmetric.by_half_the_rows, *swaps), *arrays)
        else:
            operations.multiply_matrices(pair, left, right, out)

    def _kernel(self, kernel: Any) -> None:
        with LOADING:
            from tensorcalc.targets.cpu.kernels.emit import emit

        memory, table = self.memory, self.memory.table
        for statement in kernel.statements:
            target, base = statement.target, getattr(statement, "base", None)
            combine = getattr(statement, "combine", None)
            start = build.identity("sum" if combine in (None, "set") else combine, target.dtype)
            memory.allocate(target, is_zeroed=bool(combine) and not base and not start.value)
            if base and memory.buffers[base].home is not None:
                memory.buffers[target] = memory.buffers[base]
            elif kernel.overwritten and memory.buffers[kernel.overwritten.tensor].home is not None:
                memory.buffers[target] = memory.buffers[kernel.overwritten.tensor]
            elif base or start.value:
                copy(memory.whole(base) if base else Evaluation(memory).value(start), memory.whole(target))
        if kernel.overwritten and memory.buffers[target] is not memory.buffers[kernel.overwritten.tensor]:
            kernel = replace(kernel, overwritten=None)
        emitted = emit(kernel, memory.strides)
        table.code.append(code := compiled(emitted.module))
        places: list[int | Buffer] = [word for each in emitted.tensors for word in (memory.buffers[each], 0)]
        table.add(
            KERNEL, code.address, emitted.room, len(emitted.tensors), emitted.tasks, *places, *emitted.numbers
        )

    def _loop(self, loop: Iteration[Plan]) -> None:
        memory, table = self.memory, self.memory.table
        position = Strided(table, Buffer(SLOTS), INTEGER, {}, WORD * (slot := table.new_slot()))
        copy(operations.constant(table, 0, INTEGER), position)
        carried = loop.writes[len(loop.writes) - loop.carried :]
        for port in loop.writes:
            memory.allocate(port.tensor)
        results = [memory.whole(port.tensor) for port in loop.writes]
        sums = [
            result
            if port.combine is None or total_type(loop, port) == result.dtype
            else operations.empty(table, result.steps, total_type(loop, port))
            for port, result in zip(loop.writes, results, strict=True)
        ]
        for port, total in zip(loop.writes, sums, strict=True):
            if port.combine and size(port.tensor):
                copy(Evaluation(memory).value(build.identity(port.combine, total.dtype)), total)
        for first, port in zip(loop.reads[::-1], carried[::-1], strict=False):
            copy(memory.whole(first.tensor), memory.whole(port.tensor))

        def view(buffer: Buffer, offset: int, step: int) -> Buffer:
            return table.view(buffer, offset, position.buffer, position.offset, step)

        def piece(port: Port) -> Buffer:
            step = (
                0
                if port.axis is None
                else memory.strides[port.tensor][port.axis] * port.tensor.dtype.itemsize
            )
            return view(memory.buffers[port.tensor], 0, step)

        for body in loop.bodies.values():
            # The shorter last step, if there is one, goes on from where the others ended, and runs once.
            with table.governed_by(REPEAT, slot, loop.chunk, loop.length - loop.chunk + 1):
                inputs = [*map(piece, (*loop.reads[: len(loop.reads) - loop.carried], *carried))]
                inner = _Assembler(Memory(table, body.strides), self.redo, is_outermost=False)
                inner.plan(body, [*inputs, view(position.buffer, position.offset, 0)])
                for port, total, output in zip(loop.writes, sums, body.outputs, strict=True):
                    if size(output):
                        _join(
                            port,
                            inner.memory.as_written(output),
                            replace(total, buffer=piece(port)) if port.axis is not None else total,
                        )
                if self.is_outermost:
                    with table.governed_by(SKIP_IF, Buffer(SLOTS), WORD * _QUIET):
                        in_python(advance_the_bar, position)
        for total, result in zip(sums, results, strict=True):
            if total is not result:
                copy(total, result)


def _join(port: Port, part: Strided, total: Strided) -> None:
    """Put what one step gave into the result of the whole loop."""
    steps = spread(total, axis_indices(port.tensor.shape)).steps.values()
    place = total.viewed(
        {index: step for index, step in zip(part.steps, steps, strict=True) if index.length != 1}
    )
    part = spread(part, place.steps)
    if port.combine:
        apply(UFUNCS[port.combine], place, converted(part, total.dtype), out=place)
    else:
        copy(part, place)


def _factorise(statements: Sequence[Factor], tries_short_cut: bool, *arrays: Array) -> None:
    first, count = statements[0], len(statements[0].operands)
    operands, outs = list(arrays[:count]), arrays[count:]
    if tries_short_cut:
        with LOADING:
            from tensorcalc.targets.cpu.lapack import short_cut
        if short_cut(statements, operands, outs):
            return
    if isinstance(first, Reusing):
        matrix = operands[0].mT if first.is_transposed else operands[0]
        operands = [matrix.conj() if first.is_conjugate else matrix, *operands[1 : len(first.arguments)]]
    for out, factor in zip(outs, factors_of(NUMPY, statements, *operands), strict=True):
        out[...] = factor
