"""The formulas of one statement, with the contract's types. Each index is one axis of every array."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from tests.large import formulas
from tests.large.formulas import Boundary, Call, Group, Index, Load, Number, Reduce, Spelled
from tests.large.oracle import estimates, functions, reductions, tracing
from tests.large.oracle.groupings import AlongAxes
from tests.large.oracle.tracing import traced

BOOLEAN, INTEGER, REAL = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
_WIDENING = ("sum", "prod", "mean", "logsumexp")
_AFFINE = {"+": operator.add, "-": operator.sub, "*": operator.mul, "negative": operator.neg}


def promoted(operands, counts=True):
    """NumPy's common type, and whether it is weak. If `counts`, booleans are the weak integers 0 and 1."""
    strong = [each.dtype for each in operands if not each.is_weak and each.dtype != BOOLEAN]
    weak = [each.dtype.type(0).item() for each in operands if each.is_weak]
    return np.result_type(*strong, *weak, 0 if counts else False), not strong


def reduction_type(reduction, terms):
    dtype, is_weak = promoted([terms], counts=reduction in _WIDENING)
    return REAL if reduction in ("mean", "logsumexp") and dtype.kind in "iu" else dtype, is_weak


def converted(operand, dtype):
    """Only a weak operand can lose anything on the way to the common type."""
    if operand.is_weak and dtype.char in "efF":
        return tracing.narrowed(operand, np.complex64 if operand.dtype.kind == "c" else np.float32)
    return operand


def _is_narrow(dtype):
    return dtype.kind in "iu" and dtype.itemsize < 8


def _wrapped(value, dtype):
    limits = np.iinfo(dtype)
    return (value - limits.min) % 2.0**limits.bits + limits.min


@dataclass
class Notes:
    """What happened to narrow integers, where that limits what may be expected."""

    #: One wrapped round, so there is no derivative.
    wraps: bool = False
    #: One met a computed weak integer, for which the package may or may not widen it.
    has_open_types: bool = False
    #: One met a weak scalar that it cannot hold, which NumPy refuses.
    may_be_refused: bool = False


class Expressions:
    def __init__(self, statement, arrays, sizes, notes):
        self.arrays, self.notes = arrays, notes
        nodes = formulas.walk(*statement.roots)
        self.lengths = {each: each.length.of(sizes) for each in nodes if isinstance(each, Index)}
        self.axes = {index: axis for axis, index in enumerate(self.lengths)}
        self.widens = bool(
            statement.reduction in _WIDENING and (statement.reduced or statement.scatters)
        ) or any(
            isinstance(each, Index) or (isinstance(each, Reduce) and each.reduction in _WIDENING)
            for each in formulas.walk(*statement.roots[len(statement.subscripts) :], subscripts=False)
        )

    def shape(self, indices):
        return tuple(length if index in indices else 1 for index, length in self.lengths.items())

    def number(self, value):
        array = np.full(self.shape(()), value)
        return traced(estimates.exact(array), array.dtype, is_weak=True)

    # Subscripts

    def _position(self, subscript):
        """An integer array, and where rounding could have changed it."""
        match subscript:
            case Index(start=start):
                return np.arange(start, start + self.lengths[subscript]).reshape(
                    self.shape([subscript])
                ), False
            case Number(value):
                return np.full(self.shape(()), value), False
            case Spelled(_, (meaning,)):
                return self._position(meaning)
            case Group(indices):
                position = 0
                for index in indices:
                    position = position * self.lengths[index] + self._position(index)[0]
                return position, False
            case Load():
                entries = self.value(subscript).estimate
                return np.nan_to_num(entries.value).astype(int), (entries.error > 0) | (entries.doubt > 0)
        positions, doubts = zip(*map(self._position, subscript.children), strict=True)
        return _AFFINE[subscript.function](*positions), doubts[0] | doubts[-1]

    def addresses(self, subscripts, shape):
        """The flat position of each point, whether it is not in padding, and whether it is in doubt."""
        flat, inside, is_open = np.zeros(self.shape(()), int), True, False
        for subscript, length in zip(subscripts, shape, strict=True):
            kind = subscript.kind if isinstance(subscript, Boundary) else None
            position, doubt = self._position(subscript.children[0] if kind else subscript)
            if kind == "mod" or (isinstance(subscript, Number) and subscript.value < 0):
                position = position % length
            elif kind == "pad":
                inside = inside & (position >= 0) & (position < length)
            flat, is_open = flat * length + np.clip(position, 0, length - 1), is_open | doubt
        return flat, np.broadcast_to(inside, flat.shape), is_open

    def _load(self, load):
        array = self.arrays[load.array.name]
        if load.array.name == formulas.REDUCED.name:
            return array
        flat, inside, is_open = self.addresses(load.children, array.shape)
        entries = tracing.gathered(array, flat)
        if np.any(is_open):
            entries = tracing.misplaced(entries, is_open, array)
        if self.widens and array.dtype.kind in "iu":
            entries = replace(entries, dtype=INTEGER)
        pads = [each for each in load.children if isinstance(each, Boundary) and each.kind == "pad"]
        if not pads:
            return entries
        fill = self.number(pads[0].fill or False)
        dtype, _ = promoted([entries, fill], counts=False)
        return tracing.selected(estimates.exact(inside), entries, fill, dtype)

    # Values

    def value(self, formula, live=None):
        """`live` is false at the points that are in a branch which `where` did not take."""
        result = self._value(formula, live)
        if live is None or isinstance(formula, Number) or result.dtype.kind in "biu":
            return result
        # Those points give nothing to a gradient, so they get a value at which all derivatives are finite.
        lacking = tuple(axis for axis, length in enumerate(result.shape) if length == 1)
        is_used = estimates.exact(live.any(lacking, keepdims=True))
        return replace(
            tracing.selected(is_used, result, self.number(0.5), result.dtype), is_weak=result.is_weak
        )

    def _value(self, formula, live):
        match formula:
            case Number(value):
                return self.number(value)
            case Index():
                return traced(estimates.exact(self._position(formula)[0]), INTEGER, is_weak=True)
            case Spelled(_, (meaning,)):
                return self._value(meaning, live)
            case Load():
                return self._load(formula)
            case Reduce(reduction, indices, (body,)):
                local = tuple(self.axes[index] for index in indices)
                return self.reduce(
                    reduction, indices, body, live if live is None else live.any(local, keepdims=True)
                )
            case Call("*" | "/"):
                return self._product(formula, (), live)
            case Call("+" | "-" | "negative"):
                return self._sum(formula, live)
            case Call("where"):
                return self._choice(*formula.children, live)
        return self._call(formula.function, formula.children, live)

    def _common_type(self, parts, operands, counts=True):
        """A weak integer that is computed must not wrap in a narrow type that it meets."""
        dtype, is_weak = promoted(operands, counts)
        for part, operand in zip(parts, operands, strict=True) if _is_narrow(dtype) else ():
            if isinstance(part, Number):
                # A negative one is the sign of a bracket, which may hold weak integers alone.
                self.notes.has_open_types |= part.value < 0
            elif operand.is_weak:
                self.notes.has_open_types = True
                if (_wrapped(operand.estimate.value, dtype) != operand.estimate.value).any():
                    self.notes.may_be_refused |= not formulas.free(part)
                    return INTEGER, is_weak
        return dtype, is_weak

    def _finished(self, result, is_weak):
        """Narrow integers wrap, as in NumPy."""
        if _is_narrow(result.dtype):
            given = result.estimate
            value = _wrapped(given.value, result.dtype)
            self.notes.wraps |= bool((value != given.value).any())
            wrapped = estimates.exact(value).unknown_where((given.doubt > 0) | (given.error > 0))
            result = replace(result, estimate=wrapped)
        return replace(result, is_weak=is_weak)

    def _sum(self, formula, live):
        parts, signs = zip(*formulas.terms(formula), strict=True)
        operands = [self.value(each, live) for each in parts]
        dtype, is_weak = self._common_type(parts, operands)
        operands = [
            tracing.negated(converted(each, dtype)) if is_subtracted else converted(each, dtype)
            for each, is_subtracted in zip(operands, signs, strict=True)
        ]
        is_plain = signs == (False, True) and all(
            isinstance(each, Load) or getattr(each, "reduction", "") == "max" for each in parts
        )
        return self._finished(tracing.added(operands, dtype, cancels_exactly=is_plain), is_weak)

    def _factor(self, formula, live):
        """A minus sign belongs to the whole product, so an unsigned factor is promoted before it gets one."""
        if isinstance(formula, Call) and formula.function == "negative":
            operand = self._factor(formula.children[0], live)
            dtype, is_weak = promoted([operand])
            return tracing.retyped(tracing.negated(operand), dtype, is_weak)
        return self.value(formula, live)

    def _product(self, formula, summed, live):
        """The factors are multiplied from left to right, and each index is summed as soon as it can be."""
        parts, divisors = zip(*formulas.factors(formula), strict=True)
        operands = [self._factor(each, live) for each in parts]
        dtype, is_weak = self._common_type(parts, operands)
        dtype = REAL if any(divisors) and dtype.kind in "iu" else dtype
        operands = [
            functions.reciprocal(converted(each, dtype), dtype) if divides else converted(each, dtype)
            for each, divides in zip(operands, divisors, strict=True)
        ]
        result = operands[0]
        for operand, indices in zip(operands[1:], formulas.summing_steps(parts, summed)[1:], strict=True):
            result = tracing.multiplied(result, operand, dtype, [self.axes[index] for index in indices])
        if any(self.lengths[index] == 0 for index in summed):
            result = tracing.constant(np.zeros(result.shape), dtype)
        return self._finished(result, is_weak)

    def _choice(self, condition, one, other, live):
        condition = self.value(condition, live).estimate
        live = True if live is None else live
        branches = [
            self.value(branch, live & ((condition.value == taken) | (condition.error > 0)))
            for branch, taken in ((one, 1), (other, 0))
        ]
        dtype, is_weak = self._common_type((one, other), branches, counts=False)
        branches = [converted(each, dtype) for each in branches]
        return replace(tracing.selected(condition, *branches, dtype), is_weak=is_weak)

    def _call(self, name, parts, live):
        operands = [self.value(each, live) for each in parts]
        if name in formulas.COMPARISONS:
            dtype, _ = promoted(operands, counts=False)
            if dtype.char in "efF":
                operands = [tracing.narrowed(each, dtype) for each in operands]
            result = estimates.compared(functions.COMPARISONS[name], *[each.estimate for each in operands])
            # `(i == j)` makes a diagonal.
            return traced(replace(result, has_firm_zeros=result.has_firm_zeros or name == "=="), BOOLEAN)
        selects = name in ("max", "min", "stop_gradient", "&", "|", "~")
        dtype, is_weak = self._common_type(parts, operands, counts=not selects)
        dtype = np.result_type(dtype, np.float16) if name in functions.INEXACT else dtype
        operands = [tracing.retyped(converted(each, dtype), dtype) for each in operands]
        if name in ("abs", "abs2", "real", "imag") and dtype.kind == "c":
            dtype = np.finfo(dtype).dtype
        return self._finished(functions.evaluate(name, operands, dtype), is_weak)

    def reduce(self, reduction, indices, body, live=None):
        if reduction == "sum" and len(formulas.factors(body)) > 1:
            return self._product(body, indices, live)
        terms = self.value(body, live)
        grouping = AlongAxes(terms.shape, [self.axes[index] for index in indices])
        if reduction in ("argmax", "argmin"):
            scores = (
                estimates.narrowed(terms.estimate, terms.dtype) if terms.dtype.char == "e" else terms.estimate
            )
            winner = reductions.first_winner(scores if reduction == "argmax" else scores.negated(), grouping)
            return traced(winner, INTEGER)
        dtype, is_weak = reduction_type(reduction, terms)
        return replace(reductions.reduced(reduction, terms, grouping, dtype), is_weak=is_weak)
