"""Evaluates an expression for all values of its indices at once, with whole-array operations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Call, Constant, Expression, Index, Load, Reduce
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import inside, is_padded, linear, padding, resolved
from tensorcalc.planning.patterns import as_pair, inner_reductions
from tensorcalc.targets.arrays.library import Library
from tensorcalc.targets.arrays.matrices import record_product
from tensorcalc.targets.arrays.reductions import record_reduction
from tensorcalc.targets.arrays.tape import Array
from tensorcalc.targets.arrays.values import Recorder, Value, lengths, proper

_SHORT_AXIS = 8


@dataclass(slots=True)
class Evaluator:
    recorder: Recorder
    #: The order of the axes in computed arrays, outermost first. Reduced indices are not in it.
    order: Sequence[Index]
    #: Reductions whose rounding must not depend on the statement that they stand in.
    repeatable: set[Expression]
    values: dict[Expression, Value] = field(default_factory=dict)

    @classmethod
    def of(cls, recorder: Recorder, order: Sequence[Index], root: Expression) -> Evaluator:
        return cls(recorder, order, inner_reductions(root))

    def value(self, node: Expression) -> Value:
        if node not in self.values:
            self.values[node] = self._value(node)
        return self.values[node]

    def _value(self, node: Expression) -> Value:
        recorder = self.recorder
        library, tape = recorder.library, recorder.tape
        match node:
            case Constant(value):
                return Value(library.constant(tape, value, node.dtype), (), fresh=False)
            case Index() if node.length == 1:
                return self.value(build.ZERO)
            case Index():
                return Value(tape.call(partial(library.positions, node.length)), (node,))
            case Load():
                return self._load(node)
            case Reduce(reduction, indices, body):
                repeatable = node in self.repeatable
                if not repeatable and (pair := as_pair(node)):
                    return record_product(recorder, pair, self.value(pair.left), self.value(pair.right))
                return record_reduction(
                    recorder, reduction, indices, self.value(body), body.dtype, repeatable
                )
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
            partial(row.formula, library.xp) if row.formula else getattr(library.xp, row.name), *arguments
        )
        return Value(result.slot, result.axes, fresh=row.name not in ("real", "imag", "conj"))

    def _entrywise(self, function: Any, *arguments: Value) -> Value:
        axes = self._common_axes(arguments)
        if len(axes) > 1:
            function = self.recorder.library.entrywise(function)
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
    cause = "an integer is raised to a negative integer power"
    advice = "Make the base a float, for example by writing (1.0*x)^p."
    library.require(library.xp.all(exponents >= 0), partial(InputError, cause, advice=advice))
