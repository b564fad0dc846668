"""Writes a plan as a table for the driver."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tensorcalc.forks import LOADING
from tensorcalc.language import build
from tensorcalc.language.expressions import Load
from tensorcalc.language.reusing import Reusing, Subset
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.statements import Define, Factor, Iteration, Lengthwise, Scatter
from tensorcalc.planning.checks import Check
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
from tensorcalc.targets.arrays.library import NUMPY
from tensorcalc.targets.cpu import operations, symmetric
from tensorcalc.targets.cpu.expressions import Evaluation, Memory
from tensorcalc.targets.cpu.iterations import write_iteration
from tensorcalc.targets.cpu.lengthwise import write_lengthwise
from tensorcalc.targets.cpu.machine_code import compiled
from tensorcalc.targets.cpu.operations import copy, in_python, spread
from tensorcalc.targets.cpu.recurrences import write_compiled, write_recurrence
from tensorcalc.targets.cpu.table import (
    FIRST_ARRAY,
    KERNEL,
    SKIP_IF,
    Buffer,
    Counting,
    Table,
)
from tensorcalc.targets.cpu.threads import Host

#: BLAS shares a product of this many multiply-adds among its threads.
_LEAST_THREADED_POINTS = 2**18


def assemble(
    plan: Plan, redo: Callable[[Define | Scatter], Callable[..., None]], host: Host | None
) -> tuple[Table, list[bool]]:
    """The table, and for each output whether it has to start as zeros.

    `redo` makes the function that computes a statement the careful way, from its target and its operands.
    """
    table = Table(len(plan.inputs) + len(plan.outputs))
    inputs = [Buffer(FIRST_ARRAY + number) for number in range(len(plan.inputs))]
    memory = Memory(table, plan.strides)
    outputs = _Assembler(memory, redo, host, "each step").plan(plan, inputs)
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


@dataclass(slots=True)
class _Assembler:
    memory: Memory
    redo: Callable[[Define | Scatter], Callable[..., None]]
    host: Host | None
    counting: Counting

    def plan(self, plan: Plan, inputs: Sequence[Buffer]) -> list[Buffer]:
        self.memory.buffers.update(zip(plan.inputs, inputs, strict=True))
        for step in plan.steps:
            self._step(step)
        return [self.memory.buffers[output] for output in plan.outputs]

    def _step(self, step: Step) -> None:
        memory, evaluation = self.memory, Evaluation(self.memory)
        is_outermost = self.counting == "each step"
        if isinstance(step, Iteration):
            write_body = partial(self._body, counting="at the end" if is_outermost and step.tasks else None)
            write_iteration(step, memory, write_body, is_outermost)
        elif isinstance(step, Stepped):
            write_recurrence(step, memory, self._body, is_outermost)
        elif isinstance(step, Compiled):
            write_compiled(step, memory, self.counting)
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

    def _body(self, body: Plan, inputs: Sequence[Buffer], counting: Counting = None) -> list[Buffer]:
        memory = Memory(self.memory.table, body.strides)
        return _Assembler(memory, self.redo, None if body.is_tile else self.host, counting).plan(body, inputs)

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
        is_one_sum = out.dtype.char not in "fF" or volume(pair.inner) < 2 * pair.piece
        is_whole, rows = is_one_sum and not pair.batch, volume(pair.rows)
        is_hosted = self.host is not None and is_one_sum and out.dtype.char in "fdFD"
        is_hosted = is_hosted and volume((*pair.rows, *pair.inner, *pair.columns)) >= _LEAST_THREADED_POINTS
        matmul = self.host.matmul if self.host and is_hosted else np.matmul
        if is_whole and step.is_symmetric and symmetric.needs_bands(rows, out.dtype, is_hosted):
            in_python(partial(symmetric.in_bands, matmul, len(pair.rows)), *arrays)
        elif is_whole and mirror and not step.is_symmetric:
            swaps = [tuple([group.index(mirror[i]) for i in group]) for group in (pair.rows, pair.columns)]
            in_python(partial(symmetric.by_half_the_rows, matmul, *swaps), *arrays)
        elif is_hosted:
            arrays = [spread(array, (*pair.batch, *one, *two)) for array, one, two in shaped]
            in_python(
                partial(_as_matrices, matmul, len(pair.batch), len(pair.rows), len(pair.inner)), *arrays
            )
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


def _as_matrices(
    matmul: Callable[..., object], batch: int, rows: int, inner: int, left: Array, right: Array, out: Array
) -> None:
    """The numbers say how many axes each group has."""
    sides = [(left, rows), (right, inner), (out, rows)]
    matmul(*[each.reshape(*each.shape[:batch], math.prod(each.shape[batch:][:n]), -1) for each, n in sides])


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
