"""Binds the formulas and subscripts of one statement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tensorcalc.binding.along import is_one_axis, running, softmax, stacked, whole_softmax
from tensorcalc.binding.chains import (
    Part,
    as_scalars,
    is_long_integer,
    is_weak_scalar,
    joined,
    with_own_type,
)
from tensorcalc.binding.confinement import confined
from tensorcalc.binding.matrices import common_matrix_type, in_a_formula
from tensorcalc.binding.promotion import (
    UNSIGNED,
    Typed,
    common_type,
    number,
    rounded,
    widened_type,
    working_type,
)
from tensorcalc.binding.reductions import Reducer
from tensorcalc.binding.steps import bounds, steady
from tensorcalc.errors import InputError, ShapeError
from tensorcalc.language import build
from tensorcalc.language.along import RUNNING, Along, as_along
from tensorcalc.language.expressions import (
    BOOLEAN,
    INTEGER,
    REAL,
    Boundary,
    Call,
    Constant,
    DType,
    Expression,
    Group,
    Index,
    Load,
    Reduce,
    Size,
    Tensor,
)
from tensorcalc.language.matrix_functions import DETERMINANTS, ENTRY_FUNCTIONS
from tensorcalc.language.positions import (
    disguised,
    inside,
    is_padded,
    linear,
    padding,
    tidy,
    unwrapped,
    whole,
    without_fill,
)
from tensorcalc.language.retyping import exactly
from tensorcalc.language.shapes import axis_lengths, is_ellipsis_extent
from tensorcalc.language.sizes import is_symbolic
from tensorcalc.language.syntax import REDUCED_VALUE, tells_ranges
from tensorcalc.language.traversal import loads, walk
from tensorcalc.notation import format_expression

_ON_WHOLE_NUMBERS = ("add", "negative", "multiply", "floor_divide", "remainder", "abs", "min", "max", "where")


@dataclass(slots=True)
class Typer(Reducer):
    """Walks a written formula, and looks its names up."""

    reduced_value: Typed | None = None
    _done: dict[Expression, Typed] = field(default_factory=dict)

    def value(self, node: Expression) -> Typed:
        if node not in self._done:
            self._done[node] = self._value(node)
        return self._done[node]

    def _value(self, node: Expression) -> Typed:
        match node:
            case Load() if node is REDUCED_VALUE and self.reduced_value:
                return self.reduced_value
            case Load():
                return self._load(node)
            case Constant(value):
                return number(value)
            case Index():
                return Typed(tidy(build.add(*self.indices[node])), INTEGER, weak=True)
            case Size():
                return Typed(self._size(node), INTEGER, weak=True)
            case Reduce(function, indices, body) if function in DETERMINANTS:
                return self._of_a_matrix(function, indices, body)
            case Reduce(reduction, indices, body):
                return self.reduce(reduction, indices, self.value(body))
            case Call("add" | "multiply" | "divide"):
                return self._chain(node)
            case Call("int" | "float32" | "float64" as function, (argument,)):
                return self._converted(function, self.value(argument))
        if along := as_along(node):
            if along.function in ENTRY_FUNCTIONS:
                return self._of_a_matrix(along.function, along.indices, *along.values)
            return self._along(along)
        assert isinstance(node, Call)
        return self.call(node.function, *[self.value(argument) for argument in node.arguments])

    def _converted(self, function: str, operand: Typed) -> Typed:
        dtype = self._require_real(function, operand.dtype)
        value = build.cast(rounded(self.convert(operand, dtype), dtype), working_type(dtype))
        wanted = INTEGER if function == "int" else np.dtype(function)
        if self.environment.symbolic:
            return Typed(build.cast(Call(function, (build.cast(value, REAL),), REAL), wanted), wanted, False)
        if function == "int":
            # Those of uint64 that do not fit are refused as floats are.
            fits = build.call("less", value, 2**63) if dtype == UNSIGNED else None
            value = build.call("stop_gradient", self._inside_masks(value))
            if fits:
                excess = build.cast(build.where(fits, 0, build.cast(value, REAL)), INTEGER)
                value = build.where(fits, build.cast(value, INTEGER), excess)
            return Typed(build.cast(value, INTEGER), INTEGER, operand.weak)
        if isinstance(value, Constant) and not is_symbolic(value.value):
            with np.errstate(over="ignore"):
                value = build.constant(float(wanted.type(value.value)), wanted)
        return Typed(build.cast(value, wanted), wanted)

    def _of_a_matrix(
        self, function: str, written: Sequence[Index], entry: Expression, *formula: Expression
    ) -> Typed:
        indices = [self.indices[index][0] for index in written]
        if self.mask_of(indices):
            cause = f"the indices of {function} cannot have ranges that depend on other indices"
            raise ShapeError(cause, self.statement.location, "Make the matrix in an earlier statement.")
        matrix = self.value(entry)

        def weight(eigenvalue: Typed) -> Typed:
            return replace(self, reduced_value=eigenvalue, _done={}).value(*formula)

        dtype = common_matrix_type(function, [matrix.dtype], self.statement.location)
        matrix = Typed(self.convert(matrix, dtype), dtype, matrix.weak)
        taken = [index for index, _ in self.indices.values()]
        return in_a_formula(
            self.environment, function, indices, matrix, weight, taken, self.statement.location
        )

    def _along(self, along: Along) -> Typed:
        function, block = along.function, self.environment.block
        operands = list(map(self.value, along.values))
        indices = [self.indices[index][0] for index in along.indices]
        if function == "stack":
            dtype, weak = self._common_type(operands, counting=False)
            values = [self.convert(operand, self.computed_in(dtype)) for operand in operands]
            return Typed(stacked(self.value(along.indices[0]).value, values), dtype, weak)
        reduction = RUNNING.get(function, "logsumexp")
        dtype, weak = self._common_type(operands, counting=True)
        dtype = dtype if reduction in ("sum", "prod") else self._require_real(function, dtype)
        dtype = REAL if reduction == "logsumexp" and dtype.kind in "iu" else self.computed_in(dtype)
        term, *decay = [self.convert(operand, dtype) for operand in operands]
        values = [
            self.masked(reduction, indices, term),
            *[self.masked("prod", indices, each) for each in decay],
        ]
        if function not in RUNNING and self.environment.symbolic and is_one_axis(indices):
            return Typed(whole_softmax(block, function, values[0], indices[0]), dtype, weak)
        if function not in RUNNING:
            return Typed(softmax(block, values[0], indices, function == "log_softmax"), dtype, weak)
        value = running(block, function, values, indices[0], along.is_reversed)
        if reduction in ("max", "min") and operands[0].dtype == BOOLEAN:
            return Typed(build.cast(value, BOOLEAN), BOOLEAN)
        return Typed(value, dtype, weak)

    def static(self, node: Expression, may_be_boolean: bool = False) -> Expression | None:
        """A whole number that is known before the run; None if it depends on an array's contents."""
        if any([isinstance(each, Reduce) for each in walk(node)]):
            return None
        typed = Typer(self.environment, self.statement, widens=True).value(node)
        self._require_whole(typed, node, may_be_boolean)
        known = self.environment.before_the_run(typed.value)
        is_settled = known is None or isinstance(known, Constant) or self.environment.moves(known)
        known = known if known is None or is_settled else exactly(known)
        return known and tidy(build.cast(known, INTEGER))

    def bound(self, node: Expression) -> Expression:
        """A whole number that shapes depend on, and so is the same at every step."""
        value = self.moving_bound(node)
        return steady(value, self.environment.levels) if self.environment.moves(value) else value

    def moving_bound(self, node: Expression) -> Expression:
        value = self.static(node)
        if value is None:
            cause = f"{format_expression(node)} sets a shape, but depends on the contents of an array"
            raise ShapeError(cause, self.statement.locate(node), "Compute it first, and pass it as an input.")
        return value

    def subscript(self, node: Expression, length: Expression | None) -> Expression:
        subscript = self._subscript(node, length)
        position = unwrapped(subscript)
        if length and any([index in self.masks for index in subscript.free]):
            return confined(subscript, length, self.mask_of(subscript.free), self.environment)
        if isinstance(node, Index | Group) or not linear(position).is_checked:
            return subscript
        # A computed position may turn out to be affine, as `max(i, i)` does. Nothing has checked it yet.
        if isinstance(subscript, Boundary):
            is_unchecked = subscript.margins and not tells_ranges(unwrapped(node))
            return Boundary("pad", disguised(position), subscript.margins) if is_unchecked else subscript
        return subscript if tells_ranges(node) else disguised(position)

    def _subscript(self, node: Expression, length: Expression | None) -> Expression:
        match node:
            case Index():
                index, start = self.indices[node]
                return index if start is build.ZERO else tidy(build.add(index, start))
            case Group(parts):
                return Group(tuple(self.indices[part][0] for part in parts))
            case Boundary(kind, position, margins):
                return Boundary(kind, tidy(self.position(position)), tuple(map(self.bound, margins)))
        position = tidy(self.position(node))
        if self.is_fixed(node) and isinstance(length, Constant):
            if self.environment.moves(position) and self.static(node):
                lowest, highest = bounds(position, self.environment.levels)
                if lowest >= 0 or highest < 0:
                    return position if lowest >= 0 else tidy(build.add(position, length))
            if isinstance(position, Constant) and not -whole(length) <= whole(position) < 0:
                return position
            if isinstance(position, Constant) or not self.environment.symbolic:
                return build.where(build.call("less", position, 0), build.add(position, length), position)
        return position

    def is_fixed(self, subscript: Expression) -> bool:
        """Whether a written subscript is a fixed position, which counts from the end when negative."""
        if build.is_call(subscript, "negative"):
            subscript = subscript.arguments[0]
        if isinstance(subscript, Load) and not subscript.subscripts:
            return self.environment.variables[subscript.tensor.name].formula is None
        return isinstance(subscript, Constant)

    def position(self, node: Expression, may_be_boolean: bool = False) -> Expression:
        if not node.free and (known := self.static(node, may_be_boolean)):
            return known
        if build.is_call(node, "add", "multiply", "negative"):
            return build.call(node.function, *[self.position(each, True) for each in node.arguments])
        is_formula = isinstance(node, Call | Reduce)
        typer = replace(self, widens=True, _done=self._known_parts(node)) if is_formula else self
        typed = typer.value(node)
        self._require_whole(typed, node, may_be_boolean)
        return build.cast(typed.value, INTEGER)

    def _known_parts(self, position: Expression) -> dict[Expression, Typed]:
        """The operands that are known before the run, as m is in `min(i, m)`. Ranges may depend on them."""
        found: dict[Expression, Typed] = {}
        pending = [position]
        for node in pending:
            is_scalar = not node.free and node is not position and not isinstance(node, Constant)
            if is_scalar and (known := self.static(node, may_be_boolean=True)):
                found[node] = Typed(known, INTEGER, weak=True)
            if build.is_call(node, *_ON_WHOLE_NUMBERS):
                pending += [
                    each for each in node.arguments[node.function == "where" :] if each not in pending
                ]
        return found

    def _require_whole(self, typed: Typed, node: Expression, may_be_boolean: bool) -> None:
        """Within a sum or a product, a comparison counts as 0 or 1. An array of booleans never does."""
        is_counted = may_be_boolean and isinstance(node, Call) and typed.dtype == BOOLEAN
        if typed.dtype.kind not in "iu" and not is_counted and not self.environment.symbolic:
            names = ", ".join(dict.fromkeys(load.tensor.name for load in loads(node)))
            cause = f"a position or a range needs integers, but {names or 'this'} gives {typed.dtype}"
            advice = "To round towards zero, put int(…) round it."
            advice = "A mask is not a position: use where(…)." if typed.dtype == BOOLEAN else advice
            raise InputError(cause, self.statement.locate(node), advice)

    def _size(self, node: Size) -> Expression:
        tensor = self.environment.variables[node.tensor.name].tensor
        shape = tensor.shape
        passed = shape[: node.axis + 1] if node.axis >= 0 else shape[node.axis :]
        if any(map(is_ellipsis_extent, passed)):
            return Size(Tensor(tensor.name), node.axis)
        if not -len(shape) <= node.axis < len(shape):
            cause = f"{node.tensor.name} has {count_axes(len(shape))}, so it has no axis {node.axis}"
            raise ShapeError(cause, self.statement.locate(node))
        return shape[node.axis]

    def _load(self, node: Load) -> Typed:
        variable = self.environment.variables[node.tensor.name]
        if variable.formula is not None:
            return Typed(variable.formula, INTEGER, weak=True)
        tensor = variable.tensor
        lengths = axis_lengths(tensor, node.subscripts)
        subscripts = tuple([self.subscript(*pair) for pair in zip(node.subscripts, lengths, strict=True)])
        dtype = widened_type(tensor.dtype) if self.widens else tensor.dtype
        typed = Typed(build.cast(Load(tensor, subscripts), working_type(dtype)), dtype, variable.weak)
        if not any(map(is_padded, subscripts)):
            return typed
        written = padding(node.subscripts)
        fill = self.value(written) if written else Typed(Constant(False, BOOLEAN), BOOLEAN)
        dtype, weak = common_type([typed, fill], counting=False)
        filling = self.convert(fill, dtype)
        if any(is_padded(each) and n is build.ZERO for each, n in zip(subscripts, lengths, strict=True)):
            return Typed(filling, dtype, weak)
        if build.is_constant(filling, 0):
            return Typed(self.convert(typed, dtype), dtype, weak)
        if isinstance(filling, Constant) and filling.dtype == tensor.dtype:
            return Typed(Load(tensor, _with_fill(subscripts, filling)), dtype, weak)
        # A fill that is computed, or of a wider type, is an ordinary choice with an ordinary gradient.
        chosen = build.where(inside(subscripts, lengths), self.convert(typed, dtype), filling)
        return Typed(chosen, dtype, weak)

    def _chain(self, node: Call) -> Typed:
        """A sum or a product. Operands are promoted before any two are joined, unless that loses digits."""
        through = ("add", "negative") if node.function == "add" else ("multiply", "divide", "negative")
        divides = False

        def collect(part: Expression) -> Part:
            nonlocal divides
            # A weak factor is negated before it meets an unsigned type, in which that would wrap.
            is_factor = node.function != "add" and build.is_call(part, "negative")
            if not build.is_call(part, *through) or (is_factor and self._is_weak_integer(part.children[0])):
                leaf = self.value(part)
                return Part([leaf], partial(self.convert, leaf))
            divides |= part.function == "divide"
            operands = [collect(argument) for argument in part.arguments]
            if part.function == "add":
                operands = with_own_type("add", operands, is_long_integer, self._as_integers)
            operands = with_own_type(part.function, operands, is_weak_scalar, as_scalars)
            return joined(part.function, operands) if len(part.arguments) < 2 or operands[1:] else operands[0]

        chain = collect(node)
        dtype, weak = self._common_type(chain.leaves, counting=True)
        if divides and dtype.kind in "iu":
            dtype = REAL
        return self._without_overflow(chain.at, dtype, weak, chain.leaves)

    def _as_integers(self, part: Part, dtype: DType) -> Expression:
        weak = all([each.weak for each in part.leaves])
        return self._without_overflow(part.at, INTEGER, weak, part.leaves).value

    def _is_weak_integer(self, node: Expression) -> bool:
        typed = self.value(node)
        return typed.dtype == BOOLEAN or (typed.weak and typed.dtype == INTEGER)


def count_axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def _with_fill(subscripts: Sequence[Expression], fill: Expression) -> tuple[Expression, ...]:
    return tuple(
        Boundary("pad", each.position, each.margins, fill)
        if isinstance(each, Boundary) and is_padded(each)
        else each
        for each in without_fill(subscripts)
    )
