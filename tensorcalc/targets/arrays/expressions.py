"""Evaluates an expression for all values of its indices at once, with whole-array operations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Call, Constant, Expression, Index, Load, Reduce
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import inside, is_padded, linear, padding, resolved
from tensorcalc.planning.checks import negative_exponent
from tensorcalc.planning.patterns import as_pair
from tensorcalc.planning.target import Array
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.matrices import record_product
from tensorcalc.targets.arrays.reductions import record_reduction
from tensorcalc.targets.arrays.values import Recorder, Value, lengths, proper

_SHORT_AXIS = 8


def record_expression(recorder: Recorder, expression: Expression, order: Sequence[Index]) -> Value:
    """`expression` over its free indices."""
    return Evaluator(recorder, order).value(expression)


@dataclass(slots=True)
class Evaluator:
    recorder: Recorder
    #: The order of the axes in computed arrays, outermost first. Reduced indices are not in it.
    order: Sequence[Index]
    values: dict[Expression, Value] = field(default_factory=dict)

    def value(self, node: Expression) -> Value:
        if node not in self.values:
            self.values[node] = self._value(node)
        return self.values[node]

    def _value(self, node: Expression) -> Value:
        recorder = self.recorder
        library, tape = recorder.library, recorder.tape
        match node:
            case Constant(value):
                # Made on each run, so that a cached tape holds no array.
                return Value(tape.call(partial(library.full, (), value, node.dtype)), (), fresh=False)
            case Index() if node.length == 1:
                return self.value(build.ZERO)
            case Index():
                return Value(tape.call(partial(library.positions, node.length)), (node,))
            case Load():
                return self._load(node)
            case Reduce(reduction, indices, body):
                if pair := as_pair(node):
                    return record_product(recorder, pair, self.value(pair.left), self.value(pair.right))
                return record_reduction(recorder, reduction, indices, self.value(body), body.dtype)
            case Call("contested", (argument,)):
                return self.value(argument)
            case Call("add" | "multiply" as function, (first, *rest)):
                # One operand at a time, so that a long sum holds few arrays.
                total = self.value(first)
                for operand in rest:
                    name: str = function
                    if function == "add" and build.is_call(operand, "negative"):
                        name, operand = "subtract", operand.arguments[0]
                    total = self._entrywise(getattr(library.xp, name), total, self.value(operand))
                return total
            case Call("cast", (argument,)):
                return self._entrywise(library.cast(node.dtype), self.value(argument))
        assert isinstance(node, Call)
        arguments = [self.value(argument) for argument in node.arguments]
        if node.function == "power" and node.dtype.kind == "i":
            tape.call(partial(_refuse_negative_exponents, library), arguments[1].slot)
        row = FUNCTIONS[node.function]
        result = self._entrywise(
            partial(row.formula, library.xp) if row.formula else library.function(row.name), *arguments
        )
        return Value(result.slot, result.axes, fresh=row.name not in ("real", "imag", "conj"))

    def _entrywise(self, function: Any, *arguments: Value) -> Value:
        axes = self._common_axes(arguments)
        return Value(
            self.recorder.tape.call(function, *[self.recorder.aligned(each, axes) for each in arguments]),
            axes,
        )

    def _common_axes(self, values: Sequence[Value]) -> tuple[Index, ...]:
        present = {index: None for value in values for index in value.axes}
        # An array library pays for every innermost row, so a short reduced axis goes outermost.
        short = [index for index in present if index.length <= _SHORT_AXIS and index not in self.order]
        return tuple({index: None for index in (*short, *self.order, *present) if index in present})

    def _load(self, node: Load) -> Value:
        value = self._unpadded(node)
        if not any(map(is_padded, node.subscripts)):
            return value
        fill = padding(node.subscripts) or build.constant(0, node.dtype)
        within = self.value(inside(node.subscripts, node.tensor.shape))
        return self._entrywise(self.recorder.library.xp.where, within, value, self.value(fill))

    def _unpadded(self, node: Load) -> Value:
        """Slices and reshapes where the subscripts allow it, and a gather for the other axes."""
        recorder = self.recorder
        library, tape = recorder.library, recorder.tape
        stored = recorder.tensors[node.tensor]
        counts = Counter([index for subscript in node.subscripts for index in proper(subscript.free)])
        key: list[int | slice] = []
        groups: list[tuple[Index, ...] | Value] = []
        for axis in stored.axes:
            subscript, length = node.subscripts[axis], node.tensor.lengths[axis]
            sliced = (
                _as_slice(subscript, length) if all([counts[index] < 2 for index in subscript.free]) else None
            )
            if sliced is None:
                key.append(slice(None))
                groups.append(self.value(resolved(subscript, node.tensor.shape[axis])))
            else:
                key.append(sliced[0])
                groups += [sliced[1]] if sliced[1] else []
        slot = stored.slot
        if any([each != slice(None) for each in key]):
            slot = tape.call(library.sliced(tuple(key)), slot)
        positions = [group for group in groups if isinstance(group, Value)]
        axes = tuple([index for group in groups if not isinstance(group, Value) for index in group])
        if positions:
            first = sorted(range(len(groups)), key=lambda place: not isinstance(groups[place], Value))
            if first != sorted(first):
                slot = tape.call(library.permute(tuple(first)), slot)
            gathered = self._common_axes(positions)
            slot = tape.call(library.gather, slot, *[recorder.aligned(each, gathered) for each in positions])
            axes = (*gathered, *axes)
        if any([not isinstance(group, Value) and len(group) > 1 for group in groups]):
            slot = tape.call(library.reshape(lengths(axes)), slot)
        return Value(slot, axes, fresh=False)


def _as_slice(subscript: Expression, length: int) -> tuple[int | slice, tuple[Index, ...]] | None:
    """The slice that a subscript walks through, and the indices that it unfolds into, outermost first."""
    if isinstance(subscript, Index) and subscript.length == length != 1:
        return slice(None), (subscript,)
    form = linear(subscript)
    if subscript.dtype != INTEGER or not form.is_affine:
        return None
    terms = [
        (term, scale) for term, scale in form.terms.items() if isinstance(term, Index) and term.length != 1
    ]
    if not terms:
        return form.offset, ()
    terms.sort(key=lambda item: -abs(item[1]))
    step, count = terms[-1][1], 1
    for index, scale in reversed(terms):
        if scale != step * count:
            return None
        count *= index.length
    stop = form.offset + step * (count - 1) + (1 if step > 0 else -1)
    return slice(form.offset, stop if stop >= 0 else None, step), tuple([index for index, _ in terms])


def _refuse_negative_exponents(library: Library, exponents: Array) -> None:
    library.require(library.xp.all(exponents >= 0), negative_exponent)
