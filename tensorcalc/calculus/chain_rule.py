"""Carries a cotangent from an expression without reductions down to its loads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, reduce

from tensorcalc.calculus.signs import is_positive
from tensorcalc.language import build
from tensorcalc.language.expressions import BOOLEAN, Call, Constant, Expression, Load, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.traversal import loads, walk
from tensorcalc.notation import parse_expression

_STRUCTURAL = ("add", "multiply", "mul_no_nan", "where", "cast")


@dataclass(frozen=True, slots=True)
class Cotangent:
    value: Expression
    #: A zero in it, or in what it is multiplied by, must win over NaN and infinity. This holds upstream
    #: of a branch that may not be taken and of a root, whose derivative at 0 is infinite.
    guarded: bool = False

    def times(self, derivative: Expression) -> Cotangent:
        """The cotangent after a step with this partial derivative."""
        factor = build.call("conj", derivative)
        if self.guarded:
            return Cotangent(_guarded_product(self.value, factor), True)
        sign, quotient = (-1, factor.arguments[0]) if build.is_call(factor, "negative") else (1, factor)
        if build.is_call(quotient, "divide"):
            dividend, divisor = quotient.arguments
            return Cotangent(build.call("divide", build.multiply(sign, self.value, dividend), divisor))
        return Cotangent(build.multiply(self.value, factor))


def _guarded_product(*factors: Expression) -> Expression:
    constants: list[Expression] = []
    others: list[Expression] = []
    negated = False
    for factor in factors[1:]:
        more_constants, sign, more_others = build.split_coefficient(factor)
        constants, negated, others = constants + more_constants, negated ^ sign, others + more_others
    product = reduce(
        lambda left, right: build.call("mul_no_nan", left, right), others + constants, factors[0]
    )
    return build.negative(product) if negated else product


def active_nodes(expression: Expression, active: Collection[Tensor]) -> dict[Expression, None]:
    """The nodes that vary smoothly with the `active` tensors, children first."""
    nodes: dict[Expression, None] = {}
    for node in walk(expression):
        if node.dtype == BOOLEAN:
            continue
        if isinstance(node, Load):
            varies = node.tensor in active
        elif isinstance(node, Call):
            varies = _is_differentiable(node) and any([child in nodes for child in node.arguments])
        else:
            varies = False
        if varies:
            nodes[node] = None
    return nodes


def _is_differentiable(node: Call) -> bool:
    if node.function in ("sign", "angle"):
        return node.arguments[0].dtype.kind == "c"
    return node.function in _STRUCTURAL or bool(FUNCTIONS[node.function].derivatives)


def cotangents_of_loads(
    body: Expression,
    cotangent: Cotangent,
    active: Collection[Tensor],
    stored: Expression | None = None,
    never_negative: Collection[Tensor] = (),
) -> dict[Load, Cotangent]:
    """The cotangent of each active load in `body`, in reading order. `stored` holds the body's value."""
    nodes = active_nodes(body, active)
    arriving: dict[Expression, list[Cotangent]] = {body: [cotangent]}
    found: dict[Load, Cotangent] = {}
    for node in reversed(nodes):
        if node not in arriving:
            continue
        parts = arriving[node]
        total = Cotangent(build.add(*[part.value for part in parts]), any([part.guarded for part in parts]))
        if isinstance(node, Load):
            found[node] = total
            continue
        assert isinstance(node, Call)
        result = stored if stored and node is body else node
        for argument, part in _through(node, result, total, nodes.__contains__, never_negative):
            if not build.is_constant(part.value, 0):
                arriving.setdefault(argument, []).append(part)
    return dict(reversed(found.items()))


def partial_derivatives(
    node: Call, is_active: Callable[[Expression], bool]
) -> list[tuple[Expression, Expression]]:
    """Each active argument, and how much the node changes with it, apart from its phase."""
    one = Cotangent(build.constant(1, node.dtype))
    return [(argument, each.value) for argument, each in _through(node, node, one, is_active)]


def _through(
    node: Call,
    result: Expression,
    cotangent: Cotangent,
    is_active: Callable[[Expression], bool],
    never_negative: Collection[Tensor] = (),
) -> Iterator[tuple[Expression, Cotangent]]:
    g = cotangent.value
    for place, argument in enumerate(node.arguments):
        if not is_active(argument):
            continue
        match node.function:
            case "add":
                yield argument, cotangent
            case "cast":
                # A load takes its real part after the sum, which then stays a plain product.
                projects = argument.dtype.kind != "c" and not isinstance(argument, Load)
                yield argument, Cotangent(build.call("real", g) if projects else g, cotangent.guarded)
            case "where":
                branches = (g, 0) if place == 1 else (0, g)
                yield argument, Cotangent(build.where(node.arguments[0], *branches), True)
            case "multiply" if not cotangent.guarded:
                factors = [build.call("conj", factor) for factor in node.arguments]
                factors[place] = g
                yield argument, Cotangent(build.multiply(*factors))
            case "multiply" | "mul_no_nan":
                others = node.arguments[:place] + node.arguments[place + 1 :]
                yield argument, Cotangent(g, True).times(build.multiply(*others))
            case _ if FUNCTIONS[node.function].derivatives[place]:
                yield argument, _by_formula(node, place, result, cotangent, never_negative)


def _by_formula(
    node: Call, place: int, result: Expression, cotangent: Cotangent, never_negative: Collection[Tensor]
) -> Cotangent:
    def inexact(value: Expression) -> Expression:
        return (
            value if value.dtype.kind in "fc" else build.cast(value, build.real_type(cotangent.value.dtype))
        )

    x, y = inexact(node.arguments[0]), inexact(node.arguments[-1])
    if node.function == "power" and isinstance(y, Constant) and y.value.real >= 1:
        return cotangent.times(build.multiply(y, build.call("power", x, build.subtract(y, 1))))
    is_root = node.function in ("sqrt", "cbrt") or (
        node.function == "power" and place == 0 and _may_be_root(y)
    )
    cotangent = Cotangent(
        cotangent.value, cotangent.guarded or (is_root and not is_positive(x, never_negative))
    )
    row = FUNCTIONS[node.function]
    formulas = row.complex_derivatives if x.dtype.kind == "c" and row.complex_derivatives else row.derivatives
    formula, is_whole = _formula(formulas[place] or "0")
    names = {"x": x, "y": y, "r": inexact(result), "g": cotangent.value}
    value = _instance(formula, names, is_whole and cotangent.guarded)
    return Cotangent(value, cotangent.guarded) if is_whole else cotangent.times(value)


def _may_be_root(exponent: Expression) -> bool:
    return not isinstance(exponent, Constant) or exponent.value.real > 0


@cache
def _formula(text: str) -> tuple[Expression, bool]:
    formula = parse_expression(text)
    return formula, any(load.tensor.name == "g" for load in loads(formula))


def _instance(formula: Expression, names: Mapping[str, Expression], guarded: bool) -> Expression:
    if isinstance(formula, Load):
        return names[formula.tensor.name]
    if not isinstance(formula, Call):
        return formula
    arguments = [_instance(argument, names, guarded) for argument in formula.arguments]
    if guarded and formula.function == "multiply":
        return reduce(lambda left, right: build.call("mul_no_nan", left, right), arguments)
    value = build.call(formula.function, *arguments)
    # A constant of the formula, such as log(2), must not widen float32.
    return Constant(value.value) if isinstance(value, Constant) and not loads(formula) else value
