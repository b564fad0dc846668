"""What a whole number that depends on the steps of loops can be, at all of those steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorcalc.binding.promotion import extremes
from tensorcalc.errors import InputError
from tensorcalc.language import build
from tensorcalc.language.expressions import Call, Constant, Expression, Index, Load, Reduce
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.positions import is_step, linear, tidy, whole
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.traversal import walk

#: The most steps at which a number is worked out, where it is not linear in them.
_MOST_LISTED = 2**22


class Varies(Exception):
    """The steps that are being bound together cannot share one body."""


class Level(NamedTuple):
    """A loop whose step runs over `range(length)`. The length may depend on the steps of outer loops."""

    step: Load
    length: Expression


class Addend(NamedTuple):
    """A whole number that is added at each step of these loops."""

    value: Expression
    levels: Sequence[Level]


def depends_on_steps(expression: Expression) -> bool:
    return any(map(is_step, walk(expression)))


def bounds(expression: Expression, levels: Sequence[Level]) -> tuple[int, int]:
    """The lowest and the highest value that it really takes."""
    if isinstance(expression, Constant):
        return whole(expression), whole(expression)
    return _linear_bounds(expression, levels) or _listed_bounds(expression, levels)


def _linear_bounds(expression: Expression, levels: Sequence[Level]) -> tuple[int, int] | None:
    counts: dict[Expression, Expression] = {level.step: level.length for level in levels}
    if expression.dtype.kind != "i" or not all([isinstance(count, Constant) for count in counts.values()]):
        return None
    form = linear(expression)
    if not form.terms.keys() <= counts.keys():
        return None
    reaches = [scale * (whole(counts[step]) - 1) for step, scale in form.terms.items()]
    return form.offset + sum([n for n in reaches if n < 0]), form.offset + sum([n for n in reaches if n > 0])


def _listed_bounds(expression: Expression, levels: Sequence[Level]) -> tuple[Any, Any]:
    """From the value at every step that can matter: along a loop in which it is linear, at the ends."""
    columns: dict[Expression, Any] = {}
    rows = 1
    for depth, (step, count) in enumerate(levels):
        counts = np.broadcast_to(_evaluated(count, columns), rows).clip(0)
        terms = list(linear(expression).terms) if expression.dtype.kind == "i" else [expression]
        curved = [
            *[term for term in terms if not is_step(term)],
            *[each.length for each in levels[depth + 1 :]],
        ]
        taken = counts if step in walk(*curved) else counts.clip(0, 2)
        if (rows := int(taken.sum(dtype=float))) > _MOST_LISTED:
            raise Varies
        steps = np.arange(rows) - np.repeat(np.cumsum(taken) - taken, taken)
        columns = {each: np.repeat(column, taken) for each, column in columns.items()}
        columns[step] = steps if taken is counts else steps * np.repeat(counts - 1, taken)
    values = _evaluated(expression, columns)
    return values.min().item(), values.max().item()


def _evaluated(expression: Expression, columns: dict[Expression, Any]) -> Any:
    values = dict(columns)
    with np.errstate(all="ignore"):
        for node in walk(expression):
            if isinstance(node, Constant):
                values[node] = np.asarray(
                    node.value + 0.0 if node.dtype.kind == "f" else int(whole(node)), node.dtype
                )
            elif isinstance(node, Call):
                arguments = [values[each] for each in node.arguments]
                if node.function == "power" and node.dtype.kind == "i" and np.any(arguments[1] < 0):
                    raise Varies
                is_cast = node.function == "cast"
                values[node] = (
                    arguments[0].astype(node.dtype)
                    if is_cast
                    else FUNCTIONS[node.function].evaluate(np, *arguments)
                )
    return np.asarray(values[expression])


def simplified(expression: Expression, levels: Sequence[Level]) -> Expression:
    """The expression without each `min` and `max` in which one side always wins."""

    def rule(node: Expression) -> Expression | None:
        if not (build.is_call(node, "min", "max") and depends_on_steps(node)):
            return None
        lowest, highest = bounds(tidy(build.subtract(*node.arguments)), levels)
        if lowest < 0 < highest:
            return None
        return node.arguments[(lowest >= 0) != (node.function == "max")]

    return tidy(rewrite(expression, rule))


def steady(expression: Expression, levels: Sequence[Level]) -> Expression:
    """The constant that it is at every step."""
    lowest, highest = bounds(simplified(expression, levels), levels)
    if lowest != highest:
        raise Varies
    return build.integer(lowest)


def over_indices(expression: Expression, levels: Sequence[Level]) -> Expression:
    """The expression with an index for each step, which runs at least as far as that does."""
    indices: dict[Expression, Expression] = {
        level.step: Index(level.step.tensor.name, build.integer(bounds(level.length, levels[:depth])[1]))
        for depth, level in enumerate(levels)
    }
    return rewrite(expression, indices.get)


def outgrows_integers(formula: Expression, in_floats: Expression, levels: Sequence[Level]) -> bool:
    """Whether a whole number is beyond 64 bits at every step, or else at none."""
    ends = _linear_bounds(formula, levels) or extremes(over_indices(formula, levels))
    if ends and ends[0] > -(2**62) and ends[1] < 2**62:
        return False
    if all([isinstance(each.length, Constant) for each in levels]) and any(
        [whole(each.length) > _MOST_LISTED // 64 for each in levels]
    ):
        # Of too many steps to look at each, those from about the first that is too large on use floats.
        at_first = _evaluated(in_floats, {each.step: np.asarray(0) for each in levels})
        if abs(at_first) < 2.0**61:
            raise Varies
        return True
    fits_always, fits_ever = bounds(build.call("less", build.call("abs", in_floats), 2.0**63), levels)
    if fits_always != fits_ever:
        raise Varies
    return not fits_always


def add_up_beyond_integers(terms: Sequence[Addend], depth: int) -> bool:
    """Whether their total leaves 64 bits, at an average step of the first `depth` loops."""
    parts = []
    bound: float = 0
    for value, levels in terms:
        ends = extremes(formula := over_indices(value, levels))
        if ends and not any([isinstance(n, Load | Reduce) or n.dtype.kind == "f" for n in walk(formula)]):
            count = math.prod([bounds(levels[n].length, levels[:n])[1] for n in range(depth, len(levels))])
            parts.append((formula, count))
            bound += max(map(abs, ends)) * count
    # The bound comes first, since it does not tie the plan to the sizes.
    return bound >= 2**63 and abs(sum([_mean(formula) * int(count) for formula, count in parts])) > 2.0**63


def _mean(value: Expression) -> float:
    """Over all the values of its indices, or else over many that are evenly spread."""
    most = round(_MOST_LISTED ** (1 / max(1, len(value.free))))
    spread = [np.linspace(0, int(each.length) - 1, min(int(each.length), most)) for each in value.free]
    grid = np.ix_(*[each.round().astype(np.int64) for each in spread])
    return float(_evaluated(value, dict(zip(value.free, grid, strict=True))).mean())


def highest(expression: Expression, levels: Sequence[Level], symbolic: bool) -> Expression:
    """The greatest value at any step. With unknown shapes, it is taken to be at a first or last one.

    If that guess is too low, the derived program leaves a table or a tape, and is refused when it runs. But
    a guess of 0 would drop a loop, so it has to be certain.
    """
    if not symbolic:
        return build.integer(bounds(simplified(expression, levels), levels)[1])
    for step, count in reversed(levels):
        if not (moving := [node for node in walk(expression) if step in walk(node)]):
            continue
        terms = linear(unclamped(expression)).terms
        is_linear = all([term is step or term not in moving for term in terms])
        first, last = (at_step(expression, step, each) for each in (build.ZERO, build.subtract(count, 1)))
        expression = (
            (last if terms.get(step, 0) > 0 else first) if is_linear else build.call("max", first, last)
        )
        is_nothing = isinstance(expression, Constant) and whole(expression) <= 0
        if (is_nothing and not is_linear) or any(
            [build.is_call(n, "remainder", "where", "abs") for n in moving]
        ):
            cause = "derive cannot write a loop in which a range or a length rises and falls with the steps"
            raise InputError(cause, advice="Use contract_grad, which knows the shapes.")
    return expression


def at_step(expression: Expression, step: Load, value: Expression) -> Expression:
    return tidy(rewrite(expression, lambda node: value if node is step else None))


def unclamped(length: Expression) -> Expression:
    is_clamped = build.is_call(length, "max") and length.children[1] is build.ZERO
    return tidy(length.children[0]) if is_clamped else length


def longer(one: Expression, two: Expression) -> Expression:
    """The greater of two lengths, which is `one` itself if that shows."""
    if unclamped(two) in map(unclamped, _operands_of_maxima(one)) or two is build.ZERO:
        return one
    if isinstance(one, Constant) and isinstance(two, Constant):
        return one if whole(one) >= whole(two) else two
    return two if one is build.ZERO else build.call("max", one, unclamped(two))


def _operands_of_maxima(length: Expression) -> list[Expression]:
    parts = length.children if build.is_call(length, "max") else ()
    return [length, *[each for part in parts for each in _operands_of_maxima(part)]]
