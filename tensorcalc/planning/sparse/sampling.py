"""Whether a formula is zero wherever a sparse tensor is, and how its indices follow the stored entries."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Call, Constant, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import linear, padding, tidy
from tensorcalc.language.rewriting import rewrite, substitute
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.sparse.patterns import OnPattern, Pattern

_PRODUCTS = ("multiply", "logical_and")
_KEEP_ZERO = ("max", "min", "prod", "any")


class Sample(NamedTuple):
    """The points of a statement at which a pattern has an entry."""

    pattern: Pattern
    #: Those of the load that it comes from, on the pattern's axes.
    subscripts: tuple[Expression, ...]
    #: The indices that an entry determines.
    values: Mapping[Index, Expression]
    #: An entry is a point only if these hold: for a shift, a part of an axis, a fixed position or a diagonal.
    conditions: Sequence[Expression]

    def holds(self, load: Load, stored: OnPattern | None) -> bool:
        """Whether the load reads the entry of the same number."""
        if stored is None or stored.pattern is not self.pattern or padding(load.subscripts):
            return False  # padding along a dense axis has its value at absent entries too
        return tuple([load.subscripts[n] for n in stored.axes]) == self.subscripts


def samples(body: Expression, stored: Mapping[Tensor, OnPattern]) -> list[Sample]:
    """Each one that the body is zero outside of."""
    found = {
        (each.pattern, each.subscripts): each
        for load in loads(body)
        if load.tensor in stored and (each := _sample_of(load, stored[load.tensor]))
    }
    return [each for each in found.values() if _vanishes(body, each, stored)]


def _sample_of(load: Load, stored: OnPattern) -> Sample | None:
    pattern, subscripts = stored.pattern, tuple([load.subscripts[axis] for axis in stored.axes])
    values: dict[Index, Expression] = {}
    conditions: list[Expression] = []
    if any([isinstance(each, Boundary) or not linear(each).is_affine for each in subscripts]):
        return None
    for axis, subscript in enumerate(subscripts):
        form, position = linear(subscript), pattern.position(axis)
        unknown = [each for each in subscript.free if each not in values]
        if not unknown:
            conditions.append(build.call("equal", substitute(form.expression(), values), position))
        elif form.terms != {unknown[0]: 1}:
            return None
        elif (index := unknown[0]).extent is pattern.shape[axis] and not form.offset:
            values[index] = pattern.subscript(axis)
        else:
            value = tidy(build.subtract(position, build.integer(form.offset)))
            conditions += [build.call("greater_equal", value, 0), build.call("less", value, index.extent)]
            values[index] = build.call("min", build.call("max", value, 0), build.subtract(index.extent, 1))
    return Sample(pattern, subscripts, values, conditions) if values else None


def _vanishes(body: Expression, sample: Sample, stored: Mapping[Tensor, OnPattern]) -> bool:
    """An absent zero times anything is zero, even times an infinity."""

    def rule(node: Expression) -> Expression | None:
        factors: Sequence[Expression] = ()
        if isinstance(node, Load) and sample.holds(node, stored.get(node.tensor)):
            return build.constant(0, node.dtype)
        if isinstance(node, Call):
            factors = node.arguments if node.function in _PRODUCTS else ()
            factors = node.arguments[:1] if node.function in ("divide", "xlogy") else factors
        elif isinstance(node, Reduce) and node.reduction in _KEEP_ZERO:
            factors = [node.body]
        return (
            build.constant(0, node.dtype) if any([build.is_constant(each, 0) for each in factors]) else None
        )

    result = rewrite(body, rule)
    return isinstance(result, Constant) and result.value == 0


def is_factor(body: Expression, load: Load, reductions: Collection[str] = ("sum", *_KEEP_ZERO)) -> bool:
    """Whether the load is a factor of the whole body, inside none but these reductions."""
    parts: Sequence[Expression] = ()
    if isinstance(body, Reduce):
        parts = (
            [body.body] if body.reduction in reductions and set(body.indices).isdisjoint(load.free) else []
        )
    elif build.is_call(body, "divide", "negative") or (
        build.is_call(body, "cast") and body.dtype.kind != "b"
    ):
        parts = body.children[:1]
    elif build.is_call(body, "multiply"):
        parts = body.children
    return body is load or any([is_factor(each, load, reductions) for each in parts])


def is_linear(body: Expression, own: Sequence[Load]) -> bool:
    """Whether two entries at one position give the sum of what each gives, and so need not be joined."""
    uses = sum([child in own for node in walk(body) for child in node.children])
    depends = [node for node in walk(body) if not set(own).isdisjoint(loads(node))]
    is_once = all([sum([child in depends for child in node.children]) <= 1 for node in depends])
    is_inexact = all([node.dtype.kind in "fc" for node in depends if node not in own or node is body])
    return len(own) == 1 and uses <= 1 and is_once and is_inexact and is_factor(body, own[0], ["sum"])
