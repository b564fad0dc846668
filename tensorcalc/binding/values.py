"""Types the expressions of one statement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tensorcalc.binding.along import is_one_axis, running, softmax, stacked, whole_softmax
from tensorcalc.binding.chains import (
    Part,
    as_scalars,
    in_floats,
    is_long_integer,
    is_weak_scalar,
    joined,
    with_own_type,
)
from tensorcalc.binding.confinement import confined
from tensorcalc.binding.environment import Environment
from tensorcalc.binding.matrices import common_matrix_type, in_a_formula
from tensorcalc.binding.promotion import (
    UNSIGNED,
    Typed,
    common_type,
    extremes,
    inexact_type,
    number,
    rounded,
    widened_type,
    working_type,
)
from tensorcalc.binding.scopes import written_name
from tensorcalc.binding.steps import Varies, bounds, outgrows_integers, over_indices, steady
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
    free_indices,
)
from tensorcalc.language.functions import FUNCTIONS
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
from tensorcalc.language.rewriting import substitute
from tensorcalc.language.sizes import is_symbolic
from tensorcalc.language.statements import axis_lengths, is_ellipsis_extent
from tensorcalc.language.syntax import REDUCED_VALUE, Assignment, tells_ranges
from tensorcalc.language.traversal import loads, walk
from tensorcalc.notation import format_expression

_ON_WHOLE_NUMBERS = ("add", "negative", "multiply", "floor_divide", "remainder", "abs", "min", "max", "where")


@dataclass(slots=True)
class Typer:
    environment: Environment
    statement: Assignment
    widens: bool = False
    #: For each written index: the bound index, which counts from 0, and the start of its range.
    indices: dict[Index, tuple[Index, Expression]] = field(default_factory=dict)
    #: Small integers are computed in 64 bits, though they promote as what they are.
    exact: bool = False
    reduced_value: Typed | None = None
    #: For each bound index whose range depends on others: the conditions that its points meet.
    masks: dict[Index, tuple[Expression, ...]] = field(default_factory=dict)
    #: The indices whose ranges are checked against an axis on every call.
    checked_ranges: set[Index] = field(default_factory=set)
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
            value = build.call("stop_gradient", self._inside_masks(value, 0))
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
        function, block, operands = (
            along.function,
            self.environment.block,
            list(map(self.value, along.values)),
        )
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

    def mask_of(self, indices: Sequence[Index]) -> list[Expression]:
        return list(dict.fromkeys([each for index in indices for each in self.masks.get(index, ())]))

    def masked(self, reduction: str, indices: Sequence[Index], term: Expression) -> Expression:
        """`term` where `indices` are in their ranges, and elsewhere what does nothing to `reduction`."""
        mask = self.mask_of(indices)
        if not mask:
            return term
        idle = build.identity(reduction.removeprefix("arg"), term.dtype)
        return build.where(build.conjunction(mask), term, idle)

    def _inside_masks(self, value: Expression, otherwise: int) -> Expression:
        """For an operand that is checked: the points outside the ranges must not be refused."""
        return build.where(build.conjunction(self.mask_of(value.free)), value, otherwise)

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
        typed = (replace(self, widens=True, _done=self._known_parts(node)) if is_formula else self).value(
            node
        )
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
            return Size(type(tensor)(tensor.name), node.axis)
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
        return self._without_overflow(
            part.at, INTEGER, all([each.weak for each in part.leaves]), part.leaves
        ).value

    def _is_weak_integer(self, node: Expression) -> bool:
        typed = self.value(node)
        return typed.dtype == BOOLEAN or (typed.weak and typed.dtype == INTEGER)

    def _without_overflow(
        self, assemble: Callable[[DType], Expression], dtype: DType, weak: bool, operands: Sequence[Typed]
    ) -> Typed:
        """Scalars such as `10^20` become floats where Python would give an integer beyond 64 bits."""
        if weak and dtype == INTEGER and not any(each.value.free for each in operands):
            # A formula in the sizes is made only where it fits.
            rough = assemble(REAL)
            known = self.environment.before_the_run(rough)
            if known and not isinstance(known, Constant):
                formula = self.environment.before_the_run(assemble(dtype))
                if formula and self.environment.moves(known):
                    is_beyond = outgrows_integers(formula, known, self.environment.levels)
                    return Typed(rough, REAL, weak) if is_beyond else Typed(assemble(dtype), dtype, weak)
                known = (
                    None if isinstance(formula, Constant) and is_symbolic(formula.value) else exactly(known)
                )
            if isinstance(known, Constant) and not abs(known.value) < 2**63:
                return Typed(rough, REAL, weak)
        return Typed(assemble(self.computed_in(dtype)), dtype, weak)

    def computed_in(self, dtype: DType) -> DType:
        return widened_type(dtype) if self.exact else dtype

    def call(self, function: str, *operands: Typed) -> Typed:
        row = FUNCTIONS[function]
        if function == "where":
            dtype, weak = self._common_type(operands[1:], counting=False)
            branches = [self.convert(operand, self.computed_in(dtype)) for operand in operands[1:]]
            return Typed(build.where(operands[0].value, *branches), dtype, weak)
        if row.typing == "logical":
            self._require_boolean("& | ~ work", operands)
            value = build.call(function, *[build.cast(operand.value, BOOLEAN) for operand in operands])
            return Typed(value, BOOLEAN, all(operand.weak for operand in operands))
        promote = common_type if row.typing == "comparison" else self._common_type
        dtype, weak = promote(operands, counting=row.typing not in ("selection", "comparison"))
        if row.real_only:
            dtype = self._require_real(function.replace("_", " "), dtype)
        if row.typing == "comparison":
            return Typed(self._compare(function, operands, dtype), BOOLEAN, weak)
        if function == "power" and dtype.kind in "iu" and self._is_negative(operands[1], weak):
            dtype = REAL
        if function == "power" and dtype.kind in "iu" and self.masks:
            operands = (operands[0], replace(operands[1], value=self._inside_masks(operands[1].value, 0)))
        if row.typing == "inexact":
            dtype = inexact_type(self.computed_in(dtype))
        result = self._without_overflow(
            lambda common: build.call(function, *[self.convert(operand, common) for operand in operands]),
            dtype,
            weak,
            operands,
        )
        if row.typing == "magnitude":
            return Typed(result.value, build.real_type(result.dtype), weak)
        return result

    def _is_negative(self, exponent: Typed, weak: bool) -> bool:
        """Whether a power of integers is a float: with a minus sign, or as in Python among scalars."""
        known = self.environment.before_the_run(exponent.value) if weak else None
        if known and self.environment.moves(known) and not _is_negated(exponent.value):
            lowest, highest = bounds(known, self.environment.levels)
            if lowest < 0 <= highest:
                raise Varies
            return lowest < 0
        return _is_negated(known if isinstance(known, Constant) else exponent.value)

    def _compare(self, function: str, operands: Sequence[Typed], dtype: DType) -> Expression:
        values = [operand.value for operand in operands]
        if any(each.dtype == UNSIGNED for each in values) and all(each.dtype.kind in "iu" for each in values):
            # No type holds both uint64 and a negative number, so the signs decide first.
            result = build.call(function, *[build.cast(value, UNSIGNED) for value in values])
            for value in values:
                if value.dtype.kind == "i":
                    outcome = build.call(function, *[0 if each is value else 1 for each in values])
                    result = build.where(build.call("less", value, 0), outcome, result)
            return result
        # A small unsigned array may be compared with -1 or 300. A float16 that was stored has been rounded,
        # and equals the formula that it came from only if that is rounded too.
        dtype = widened_type(dtype)
        return build.call(function, *[rounded(self.convert(operand, dtype), dtype) for operand in operands])

    def reduce(self, reduction: str, written: Sequence[Index], body: Typed) -> Typed:
        reduction, body = self.reducible(reduction, body)
        indices = [self.indices[index][0] for index in written]
        # The gradient of a logsumexp takes a maximum, although the logsumexp of nothing is fine.
        if reduction in ("min", "argmax", "argmin") or (
            reduction == "max" and not self.environment.is_gradient
        ):
            for index, name in zip(indices, written, strict=True):
                if index.extent is build.ZERO and index not in self.masks:
                    cause = f"index {written_name(name)} has an empty range, and so no {reduction}"
                    raise ShapeError(cause, self.statement.location)
        if reduction in ("argmax", "argmin"):
            return Typed(self._winner(reduction, written[0], body.value), INTEGER)
        value = self.reduced("sum" if reduction == "mean" else reduction, indices, body.value)
        if reduction == "mean":
            value = build.call("divide", value, self.reduced("sum", indices, build.constant(1, value.dtype)))
        return Typed(value, body.dtype, body.weak)

    def reduced(self, reduction: str, indices: Sequence[Index], term: Expression) -> Expression:
        masking = free_indices(self.mask_of(indices))
        if masking and reduction == "sum" and len(build.split_coefficient(term)[2]) > 2:
            # Inside the mask, the planner can still choose the order of a long product.
            term = build.reduce("sum", [index for index in indices if index not in masking], term)
            indices = [index for index in indices if index in masking]
        value = build.reduce(reduction, indices, self.masked(reduction, indices, term))
        for index in [each for each in indices if each in self.checked_ranges and each.extent is build.ZERO]:
            # On an empty axis, a range with points is refused when its ends are read. This reads them.
            has_points = substitute(build.conjunction(self.masks[index]), {index: build.ZERO})
            others = [each for each in indices if each in has_points.free]
            value = build.where(
                build.reduce("any", others, has_points), build.constant(1, value.dtype), value
            )
        return value

    def _winner(self, search: str, written: Index, term: Expression) -> Expression:
        index, start = self.indices[written]
        if index not in self.masks:
            return build.add(build.reduce(search, [index], term), start)
        if index.extent is build.ZERO:
            return build.integer(-1)
        # If no term beats the points outside the range, its first point wins. A range with none gives -1.
        inside = build.conjunction(self.masks[index])
        first = build.reduce("min", [index], build.where(inside, index, index.extent))
        winner = build.call("max", self.reduced(search, [index], term), first)
        return build.where(build.call("less", first, index.extent), build.add(winner, start), -1)

    def reducible(self, reduction: str, body: Typed) -> tuple[str, Typed]:
        """The reduction to use on `body`, and `body` in the type that it needs."""
        if reduction in ("max", "min") and body.dtype == BOOLEAN:
            return "any" if reduction == "max" else "all", body
        if reduction in ("any", "all"):
            self._require_boolean(f"{reduction} works", [body])
            return reduction, Typed(build.cast(body.value, BOOLEAN), BOOLEAN)
        dtype, weak = common_type([body], counting=True)
        dtype = self.computed_in(dtype) if self.environment.is_gradient else dtype
        if reduction not in ("sum", "prod", "mean"):
            dtype = self._require_real(reduction, dtype)
        if reduction in ("mean", "logsumexp") and dtype.kind in "iu":
            dtype = REAL
        return reduction, Typed(self.convert(body, dtype), dtype, weak)

    def convert(self, typed: Typed, dtype: DType) -> Expression:
        """`typed` in the working type of `dtype`."""
        if (value := self._misfit(typed, dtype)) is not None:
            cause = f"the integer {value} does not fit the {dtype} array that it meets"
            raise InputError(cause, self.statement.location, "Convert the array to a wider type first.")
        # `derive` knows no types, so it writes `(m[i]*1.0)^9` as `m[i]^9`, which must not wrap.
        may_grow = typed.weak or (self.environment.is_gradient and _has_power(typed.value))
        meets_floats = may_grow and typed.value.dtype == INTEGER and dtype.kind in "fc"
        return build.cast(in_floats(typed.value) if meets_floats else typed.value, working_type(dtype))

    def _misfit(self, typed: Typed, dtype: DType) -> float | None:
        """A value that a weak integer may take, and that `dtype` cannot hold."""
        if not (typed.weak and dtype.kind in "iu" and dtype != INTEGER):
            return None
        value = self.environment.with_known_scalars(typed.value)
        ends = (
            extremes(over_indices(value, self.environment.levels) if self.environment.moves(value) else value)
            or ()
        )
        if self.environment.moves(value) and not all(
            np.iinfo(dtype).min <= end <= np.iinfo(dtype).max for end in ends
        ):
            raise Varies
        return next((end for end in ends if not np.iinfo(dtype).min <= end <= np.iinfo(dtype).max), None)

    def _common_type(self, operands: Sequence[Typed], counting: bool) -> tuple[DType, bool]:
        """Weak integers that vary, such as `-b[i]` of booleans, count as int64 where they may not fit."""
        dtype, weak = common_type(operands, counting)
        misfits = [each.value for each in operands if self._misfit(each, dtype) is not None]
        if not all(isinstance(self.environment.before_the_run(each), Constant) for each in misfits):
            return np.result_type(dtype, INTEGER), weak
        return dtype, weak

    def _require_boolean(self, what: str, operands: Sequence[Typed]) -> None:
        for operand in operands:
            if operand.dtype != BOOLEAN and not self.environment.symbolic:
                cause = f"{what} on booleans only, but got {operand.dtype}{_origin(operand)}"
                raise InputError(cause, self.statement.location, "Write a comparison, such as (x[i] != 0).")

    def _require_real(self, what: str, dtype: DType) -> DType:
        if dtype.kind == "c" and not self.environment.symbolic:
            cause = f"{what} is not defined for complex numbers, but got {dtype}"
            raise InputError(cause, self.statement.location, "Apply real, imag or abs first.")
        return build.real_type(dtype)


def count_axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def _has_power(expression: Expression) -> bool:
    return any([build.is_call(node, "power") for node in walk(expression)])


def _is_negated(expression: Expression) -> bool:
    if isinstance(expression, Constant):
        return expression.value.real < 0
    return build.is_call(expression, "negative")


def _origin(typed: Typed) -> str:
    names = dict.fromkeys(load.tensor.name for load in loads(typed.value))
    return f" from {', '.join(names)}" if names else ""


def _with_fill(subscripts: Sequence[Expression], fill: Expression) -> tuple[Expression, ...]:
    return tuple(
        Boundary("pad", each.position, each.margins, fill)
        if isinstance(each, Boundary) and is_padded(each)
        else each
        for each in without_fill(subscripts)
    )
