"""Runs a program's statements: targets, scatters, updates and decompositions."""

import math
from dataclasses import replace

import numpy as np

from tests.large import formulas
from tests.large.oracle import estimates, matrices, reductions, tracing
from tests.large.oracle.expressions import Expressions, Notes, converted, promoted, reduction_type
from tests.large.oracle.groupings import ByPositions


class Oracle:
    """A program's arrays, and on request their derivatives."""

    @np.errstate(all="ignore")
    def __init__(self, statements, sizes, inputs):
        self.sizes = sizes
        self.notes = Notes()
        self.inputs = {name: _input(value) for name, value in inputs.items()}
        self.arrays = {name: _stored(each, each.dtype, each.is_weak) for name, each in self.inputs.items()}
        #: The names that still stand for the caller's arrays.
        self.callers = set(inputs)
        for statement in statements:
            run = self._assign if isinstance(statement, formulas.Assignment) else self._decompose
            self.arrays |= run(statement)

    @np.errstate(all="ignore")
    def gradients(self, cotangents, names):
        seeds = [(self.arrays[name], cotangent) for name, cotangent in cotangents.items()]
        return dict(
            zip(names, tracing.pulled_back(seeds, [self.inputs[name] for name in names]), strict=True)
        )

    @np.errstate(all="ignore")
    def tangents(self, tangents, names):
        seeds = [(self.inputs[name], tangent) for name, tangent in tangents.items()]
        return dict(
            zip(names, tracing.pushed_forward(seeds, [self.arrays[name] for name in names]), strict=True)
        )

    def _assign(self, statement):
        name = statement.target.name
        expressions = Expressions(statement, self.arrays, self.sizes, self.notes)
        shape = tuple(length.of(self.sizes) for length in statement.target.shape)
        values = _right_side(statement, expressions)
        flat, inside, is_open = expressions.addresses(statement.subscripts, shape)
        # What is written to padding goes to one more entry, past the end.
        entries = math.prod(shape) + 1
        points = np.broadcast_shapes(flat.shape, values.shape)
        grouping = ByPositions(np.broadcast_to(np.where(inside, flat, entries - 1), points), [entries])
        values = tracing.broadcast(values, points)

        if statement.operator == ":=":
            result = _combined(statement, values, grouping)
            dtype = result.dtype
            self.callers.discard(name)
        else:
            old = self.arrays[name]
            result = _updated(statement, _flattened(old), values, grouping)
            dtype = old.dtype if name in self.callers else result.dtype
        if np.any(is_open):
            result = tracing.misplaced(result, True, values)
        result = tracing.rearranged(result, lambda places: places[:-1].reshape(shape))
        return {name: _stored(result, dtype)}

    def _decompose(self, statement):
        batch, rows, columns, further = statement.batch, statement.rows, statement.columns, statement.further

        def lengths(indices):
            return [index.length.of(self.sizes) for index in indices]

        def as_matrices(load, *sides):
            order = [load.children.index(index) for side in (batch, *sides) for index in side]
            shape = [math.prod(lengths(side)) for side in (batch, *sides)]
            return tracing.rearranged(
                self.arrays[load.array.name], lambda a: a.transpose(order).reshape(shape)
            )

        def as_written(factor, load, *sides):
            indices = [index for side in (batch, *sides) for index in side]
            order = list(map(indices.index, load.children))
            return tracing.rearranged(factor, lambda a: a.reshape(lengths(indices)).transpose(order))

        sides = [(rows, columns), (rows, further)]
        operands = [as_matrices(load, *own) for load, own in zip(statement.arguments, sides, strict=False)]
        dtype = np.result_type(*[each.dtype for each in operands])
        factors = matrices.decomposed(
            statement.function, operands, dtype, statement.selection, statement.count
        )
        sides = {
            "svd": [(rows, further), (further,), (further, columns)],
            "eigh": [(further,), (rows, further)],
            "qr": [(rows, further), (further, columns)],
            "solve": [(columns, further)],
            "logdet": [()],
        }[statement.function]
        return {
            load.array.name: as_written(factor, load, *own)
            for load, factor, own in zip(statement.targets, factors, sides, strict=True)
        }


def _input(value):
    dtype = np.asarray(value).dtype.newbyteorder("=")
    is_weak = type(value) in (bool, int, float, complex)
    return tracing.Traced(estimates.exact(value), dtype, is_weak=is_weak, is_input=dtype.kind != "b")


def _stored(array, dtype, is_weak=False):
    """A result is rounded to its dtype when that is narrower than the type in which it was computed."""
    if dtype.char == "e" or (dtype.char in "fF" and array.dtype.char not in "fF"):
        return tracing.narrowed(array, dtype)
    return tracing.retyped(array, dtype, is_weak)


def _right_side(statement, expressions):
    """The values at the target's points. Where points meet, a reduction other than a sum is left for then."""
    is_deferred = (statement.scatters or statement.operator == "^=") and statement.reduction != "sum"
    if not statement.reduced or is_deferred:
        values = expressions.value(statement.body)
    else:
        values = expressions.reduce(statement.reduction, statement.reduced, statement.body)
    if statement.finaliser:
        expressions.arrays = expressions.arrays | {formulas.REDUCED.name: values}
        values = expressions.value(statement.finaliser)
    return values


def _joined(first, second, dtype):
    """The entries of both in one row."""
    counts = [math.prod(each.shape) for each in (first, second)]
    if not counts[0] or not counts[1]:
        return tracing.retyped(tracing.rearranged(first if counts[0] else second, np.ravel), dtype)
    places = np.arange(sum(counts))
    parts = (
        tracing.gathered(first, np.minimum(places, counts[0] - 1)),
        tracing.gathered(second, np.maximum(places - counts[0], 0)),
    )
    return tracing.selected(estimates.exact(places < counts[0]), *parts, dtype)


def _flattened(array):
    """The entries in a row, and then a zero."""
    return _joined(array, tracing.constant([0]), array.dtype)


def _combined(statement, values, grouping):
    if statement.scatters:
        dtype, is_weak = reduction_type(statement.reduction, values)
        return replace(reductions.reduced(statement.reduction, values, grouping, dtype), is_weak=is_weak)
    sources = np.full(grouping.entries, math.prod(values.shape))
    sources[grouping.positions.ravel()] = np.arange(math.prod(values.shape))
    result = tracing.gathered(_flattened(values), sources)
    has_firm_zeros = result.estimate.has_firm_zeros or not grouping.count[:-1].all()
    return replace(
        result, estimate=replace(result.estimate, has_firm_zeros=has_firm_zeros), is_weak=values.is_weak
    )


def _updated(statement, old, values, grouping):
    if statement.operator == "=":
        new = _combined(statement, values, grouping)
        dtype, _ = promoted([old, new], counts=False)
        return tracing.selected(estimates.exact(grouping.count > 0), converted(new, dtype), old, dtype)
    dtype, _ = promoted([old, values])
    values = converted(values, dtype)
    # The old entry is one more term of the reduction. So it shares equally in a tie.
    both = _joined(old, tracing.negated(values) if statement.operator == "-=" else values, dtype)
    positions = np.concatenate([np.arange(grouping.entries[0]), grouping.positions.ravel()])
    # The new terms may be reduced in their own type before they meet the old entry.
    is_coarser = values.dtype.char in "efF" and dtype.char not in "efF"
    precision = np.dtype(np.complex64 if dtype.kind == "c" else np.float32) if is_coarser else dtype
    result = reductions.reduced(
        statement.reduction, both, ByPositions(positions, grouping.entries), precision
    )
    return tracing.retyped(result, dtype)
