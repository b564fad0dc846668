"""Writes the whole-array operations of a statement that is too small for a kernel, or that none can run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from tensorcalc.forks import LOADING
from tensorcalc.language import build
from tensorcalc.language.expressions import (
    INTEGER,
    Boundary,
    Call,
    Constant,
    Expression,
    Index,
    Load,
    Reduce,
    Tensor,
    free_indices,
)
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import inside, is_padded, linear, padding, resolved
from tensorcalc.language.shapes import axis_indices, volume
from tensorcalc.language.sizes import same, source
from tensorcalc.language.statements import Define, Scatter, Statement
from tensorcalc.language.tables import needs_no_work
from tensorcalc.planning.checks import negative_exponent
from tensorcalc.planning.costs import accumulator_type, bytes_of
from tensorcalc.planning.patterns import ExclusiveProduct, Pair, as_exclusive_product, as_pair
from tensorcalc.planning.plan import Strides, axes_in_memory
from tensorcalc.targets.arrays.library import NUMPY, UFUNCS
from tensorcalc.targets.cpu import operations
from tensorcalc.targets.cpu.operations import Strided, apply, constant, converted, copy, empty, spread
from tensorcalc.targets.cpu.strided_loops import NOWHERE
from tensorcalc.targets.cpu.table import Buffer, Table


class _Namespace:
    """The array API's entrywise functions on `Strided`, so that the table of functions serves here too."""

    isdtype, where = staticmethod(np.isdtype), staticmethod(operations.where)

    def __getattr__(self, name: str) -> Callable[..., Strided]:
        function = NUMPY.function(name)
        return partial(apply, function) if isinstance(function, np.ufunc) else partial(_by_own_loop, name)

    def zeros_like(self, x: Strided) -> Strided:
        return constant(x.table, 0, x.dtype)

    def ones_like(self, x: Strided) -> Strided:
        return constant(x.table, 1, x.dtype)

    def real(self, x: Strided) -> Strided:
        return replace(x, dtype=build.real_type(x.dtype))

    def imag(self, x: Strided) -> Strided:
        return self.real(x).viewed(x.steps, x.dtype.itemsize // 2)


_XP = _Namespace()


def _by_own_loop(name: str, *arguments: Strided) -> Strided:
    with LOADING:
        from tensorcalc.targets.cpu.function_loops import function_loop

    dtype, order = arguments[0].dtype, operations.common_order(arguments[::-1])
    result = build.real_type(dtype) if FUNCTIONS[name].typing == "magnitude" else dtype
    arrays = [*arguments, empty(arguments[0].table, order, result)]
    operations.entrywise(function_loop(name, len(arguments), dtype, result), arrays, order)
    return arrays[-1]


@dataclass(slots=True)
class Memory:
    """Where the tensors of a plan are."""

    table: Table
    strides: Mapping[Tensor, Strides]
    buffers: dict[Tensor, Buffer] = field(default_factory=dict)

    def allocate(self, tensor: Tensor, is_zeroed: bool = False) -> None:
        self.buffers[tensor] = self.table.buffer(bytes_of(tensor), is_zeroed)

    def whole(self, tensor: Tensor) -> Strided:
        return self.located(Load(tensor, axis_indices(tensor.shape)))[0]

    def as_written(self, tensor: Tensor) -> Strided:
        """With all of its axes, in their own order, for NumPy."""
        return spread(self.whole(tensor), axis_indices(tensor.shape))

    def located(self, load: Load) -> tuple[Strided, Expression | None]:
        """The view that the affine subscripts give, and the bytes that the others add at each point."""
        tensor, strides = load.tensor, self.strides[load.tensor]
        steps: dict[Index, int] = {}
        offset, further = 0, []
        for axis in (
            *axes_in_memory(tensor, strides),
            *[n for n, each in enumerate(tensor.lengths) if each == 1],
        ):
            subscript, step = load.subscripts[axis], strides[axis] * tensor.dtype.itemsize
            if (form := linear(subscript)).is_checked:
                moving = [(term, scale) for term, scale in form.terms.items() if not isinstance(term, Index)]
                further += [build.multiply(term, build.integer(scale * step)) for term, scale in moving]
                offset += form.offset * step
                for index, scale in sorted(form.terms.items(), key=lambda term: -abs(term[1])):
                    if isinstance(index, Index) and index.extent is not build.ONE:
                        steps[index] = steps.get(index, 0) + scale * step
            else:
                # An index array was checked, but another thread may have changed it since.
                held = subscript if isinstance(subscript, Boundary) else Boundary("clamp", subscript)
                further.append(build.multiply(resolved(held, tensor.shape[axis]), build.integer(step)))
        view = Strided(self.table, self.buffers[tensor], tensor.dtype, steps, offset)
        return view, build.add(*further, build.ZERO) if further else None


@dataclass(slots=True)
class Evaluation:
    memory: Memory
    values: dict[Expression, Strided] = field(default_factory=dict)

    def value(self, node: Expression) -> Strided:
        if node not in self.values:
            self.values[node] = self._value(node)
        return self.values[node]

    def _value(self, node: Expression) -> Strided:
        table = self.memory.table
        match node:
            case Constant(value):
                return constant(table, value, node.dtype)
            case Index():
                operations.own("positions", [positions := empty(table, [node], INTEGER)])
                return positions
            case Load():
                return self._load(node)
            case Reduce(reduction, indices, body):
                if product := as_exclusive_product(node):
                    return self._products_of_others(product)
                if (pair := as_pair(node)) and not pair.guarded:
                    return self._product(pair)
                return operations.reduced(reduction, indices, self.value(body))
            case Call("add", (first, *rest)):
                total = self.value(first)
                for term in rest:
                    is_negated = build.is_call(term, "negative")
                    total = total - self.value(term.children[0]) if is_negated else total + self.value(term)
                return total
            case Call("cast", (argument,)):
                return converted(self.value(argument), node.dtype)
        assert isinstance(node, Call)
        arguments = [self.value(argument) for argument in node.arguments]
        if node.function == "power" and node.dtype.kind == "i":
            holds = operations.reduced("all", list(arguments[1].steps), arguments[1] >= 0)
            operations.require(holds, negative_exponent)
        result: Strided = FUNCTIONS[node.function].evaluate(_XP, *arguments)
        return result

    def _located(self, memory: Memory, load: Load) -> tuple[Strided, Expression | None]:
        """Like `Memory.located`, with an offset that is the same at all points taken into the view."""
        view, offsets = memory.located(load)
        if offsets is None or offsets.free or any(map(is_padded, load.subscripts)):
            return view, offsets
        buffer, form = view.buffer, linear(offsets)
        for term, scale in form.terms.items():
            buffer = view.table.view(buffer, 0, (position := self.value(term)).buffer, position.offset, scale)
        return replace(view, buffer=buffer, offset=view.offset + form.offset), None

    def view(self, statement: Statement) -> None:
        window = self.value(statement.body)
        self.memory.buffers[statement.target] = window.table.view(
            window.buffer, window.offset, window.table.start, 0, 0
        )

    def _load(self, load: Load) -> Strided:
        view, offsets = self._located(self.memory, load)
        if offsets is None:
            return view
        moved = self.value(offsets)
        gathered = empty(view.table, dict.fromkeys([*moved.steps, *view.steps]), load.dtype)
        operations.own("gather", [view, moved, gathered])
        if not any(map(is_padded, load.subscripts)):
            return gathered
        fill = padding(load.subscripts) or build.constant(0, load.dtype)
        return operations.where(
            self.value(inside(load.subscripts, load.tensor.shape)), gathered, self.value(fill)
        )

    def _product(self, pair: Pair) -> Strided:
        left, right = self.value(pair.left), self.value(pair.right)
        # A sum may go in any order. In that of the memory, it often needs no copy.
        order = operations.common_order([left, right])
        inner = dict.fromkeys([*[index for index in order if index in pair.inner], *pair.inner])
        pair, operands = replace(pair, inner=tuple(inner)), []
        for factor, groups in ((left, (pair.rows, pair.inner)), (right, (pair.inner, pair.columns))):
            operand = spread(factor, (*pair.batch, *groups[0], *groups[1]))
            neighbours = [each for group in groups for each in pairwise(group)]
            if not all([same(operand.steps[a], operand.steps[b] * b.length) for a, b in neighbours]):
                operand = self._dense(operand)
            operands.append(operand)
        out = empty(self.memory.table, (*pair.batch, *pair.rows, *pair.columns), pair.left.dtype)
        operations.multiply_matrices(pair, operands[0], operands[1], out)
        return out

    def _dense(self, array: Strided) -> Strided:
        copy(array, result := empty(array.table, array.steps, array.dtype))
        return result

    def _products_of_others(self, product: ExclusiveProduct) -> Strided:
        """The product of the factors before each, times that of those after it."""
        factors, table = self.value(product.factor), self.memory.table
        kept = [index for index in factors.steps if index not in product.along]
        one, length = build.constant(1, factors.dtype), volume(product.along)
        before, after = (operations.filled(table, (*kept, *product.left_out), one) for _ in range(2))
        if length > 1:
            factors = self._dense(spread(factors, [*kept, *[i for i in product.along if i.length != 1]]))
            outer, run = (
                {index: before.steps[index] for index in kept},
                Index("#run", build.integer(length - 1)),
            )
            size = factors.dtype.itemsize
            for total, first, step in ((before, 0, size), (after, (length - 1) * size, -size)):
                earlier, factor = (each.viewed({**outer, run: step}, first) for each in (total, factors))
                apply(np.multiply, earlier, factor, out=earlier.viewed(earlier.steps, step))
        return apply(np.multiply, before, after, out=before)

    def define(self, statement: Define) -> None:
        memory, target = self.memory, statement.target
        memory.allocate(target, is_zeroed=statement.body is build.constant(0, target.dtype))
        if needs_no_work(statement):
            return
        place = memory.located(Load(target, statement.indices))[0]
        value, buffer = self.value(statement.body), place.buffer
        is_new = value.buffer.home is buffer.home and value.buffer not in map(
            memory.buffers.get, statement.reads
        )
        layout = [(index, source(step)) for index, step in value.steps.items()]
        fits = layout == [(index, source(step)) for index, step in place.steps.items()]
        if is_new and fits and same(value.buffer.size, buffer.size):
            memory.buffers[target] = value.buffer
        else:
            copy(value, place)

    def scatter(self, statement: Scatter, in_place: bool) -> None:
        memory, target, combine = self.memory, statement.target, statement.combine
        apart = [each for each in statement.subscripts if len(each.free) == 1 and linear(each).is_checked]
        collides = len(free_indices(apart)) < len(statement.indices)
        # Many terms may meet in one entry, and are then added one by one.
        dtype = (
            accumulator_type(target.dtype) if combine == "sum" and collides and not in_place else target.dtype
        )
        total = Tensor(target.name, target.shape, dtype)
        sums = Memory(memory.table, {total: memory.strides[target]})
        sums.allocate(total, is_zeroed=not statement.base)
        if statement.base and in_place:
            sums.buffers[total] = memory.buffers[statement.base]
        elif statement.base:
            copy(memory.whole(statement.base), sums.whole(total))
        if volume(statement.indices):
            place, offsets = self._located(sums, Load(total, statement.subscripts))
            values = converted(self.value(statement.body), dtype)
            order = [index for index in (*values.steps, *statement.indices) if index.extent is not build.ONE]
            values = spread(values, dict.fromkeys(order))
            if offsets is not None:
                offsets = build.where(inside(statement.subscripts, target.shape), offsets, NOWHERE)
                operations.own(f"scatter {combine}", [place, self.value(offsets), values])
            elif combine == "set":
                copy(values, spread(place, dict.fromkeys([*place.steps, *order])))
            else:
                apply(UFUNCS[combine], place, values, out=place)
        if dtype == target.dtype:
            memory.buffers[target] = sums.buffers[total]
        else:
            memory.allocate(target)
            copy(sums.whole(total), memory.whole(target))
