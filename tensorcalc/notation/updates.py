"""The refusals that depend on a statement's operator and target."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from tensorcalc.language.expressions import Boundary, Call, Constant, Expression, Group, Index, Load, Reduce
from tensorcalc.language.syntax import Assignment, is_affine
from tensorcalc.language.traversal import loads
from tensorcalc.notation.formatting import format_statement
from tensorcalc.notation.hints import RECURRENCE
from tensorcalc.notation.refusals import Offer, Refusal, Span, listing
from tensorcalc.notation.scope import Scope, name_of
from tensorcalc.notation.tree import Statement

#: A position as its terms: the coefficient of each product of indices and loads.
_Terms: TypeAlias = dict[frozenset[Expression], complex]


def check_target(statement: Assignment, tree: Statement, scope: Scope) -> None:
    _check_axes(statement, tree, scope)
    _check_reduction(statement, tree, scope)
    _check_finaliser(statement, tree)
    if statement.operator != ":=":
        _check_recurrence(statement, scope)


def _check_axes(statement: Assignment, tree: Statement, scope: Scope) -> None:
    name, operator = statement.target, statement.operator
    for axis, node in zip(statement.axes, tree.targets[0].children, strict=True):
        if operator == ":=":
            if isinstance(axis.subscript, Boundary):
                cause = f"`{axis.subscript.kind}` needs the length of an axis, and {name} is new."
                raise Refusal(cause, node, f"Make {name} first, or pass it in, and update it with `+=`.")
            is_read = any(load.subscripts for load in loads(axis.subscript))
            if axis.length is None and (
                is_read or not (isinstance(axis.subscript, Group) or is_affine(axis.subscript))
            ):
                length = scope.text.unused("length")
                offer = scope.text.offer(
                    Span(node.stop, node.stop), f" in range({length})", "a number or a scalar"
                )
                cause = f"This axis of {name} needs a length, since a shape never depends on " + (
                    "an array's entries." if is_read else "computed positions."
                )
                raise Refusal(cause, node, offers=[offer])
        elif operator != "=" and (axis.from_first or node.kind == "sized"):
            what = "`+_`" if axis.from_first else "A length"
            cause = f"{what} shapes a new array, but `{operator}` updates {name} as it is."
            offers = [scope.text.offer(node, scope.text.at(node.children[0]), f"update {name}")]
            if operator == "+=":
                offers.append(scope.text.offer(tree.operator, ":=", f"make a new {name}"))
            raise Refusal(cause, node, offers=offers)


def _check_reduction(statement: Assignment, tree: Statement, scope: Scope) -> None:
    reduction = statement.reduction
    if statement.operator == "^=" and reduction not in ("max", "min", "all", "any"):
        offers = [
            Offer(format_statement(replace(statement, reduction=name)), f"keep the {which}")
            for name, which in (("max", "larger"), ("min", "smaller"))
        ]
        cause = "`^=` combines by a prefix, which must be `(max)`, `(min)`, `(&)` or `(|)`."
        raise Refusal(cause, tree.operator, "For a power, write `y[i] = y[i]^p`.", offers)
    if statement.operator == "*=" and not tree.prefix and reduction == "sum":
        several = [index.name for index in (*statement.reduced, *statement.scattered)]
        if several:
            offers = [
                Offer(format_statement(replace(statement, reduction="prod")), "multiply by each in turn"),
                Offer(format_statement(statement), "multiply by their sum"),
            ]
            cause = f"It is unclear whether `*=` multiplies or sums over {listing(several)}."
            raise Refusal(cause, tree.operator, offers=offers)
    if reduction in ("argmax", "argmin") and tree.prefix:
        if statement.scattered:
            cause = f"`({reduction})` cannot combine several points that address one entry."
            raise Refusal(cause, tree.prefix, "Give the target bare indices.")
        names = [index.name for index in statement.reduced]
        if len(names) != 1 or names == ["..."]:
            cause = (
                f"`({reduction})` needs exactly one index to run over, but has {listing(names or ['none'])}."
            )
            advice = f"Leave one index out of the target. Reduce any others with `{reduction[3:]}[j](…)`."
            raise Refusal(cause, tree.prefix, advice)


def _check_finaliser(statement: Assignment, tree: Statement) -> None:
    if statement.finaliser is None:
        return
    pipe = tree.pipeline.operators[0]
    if statement.operator not in (":=", "="):
        cause = f"It is unclear whether the finaliser applies before or after `{statement.operator}`."
        advice = "Apply it in a second statement, or call it on the right side, as in `sqrt(sum[j](…))`."
        raise Refusal(cause, pipe, advice)
    if statement.scattered:
        cause = (
            f"Several points may address one entry of {statement.target}, so it is unclear "
            "whether the finaliser applies before or after they combine."
        )
        raise Refusal(cause, pipe, "Apply it in a second statement.")


def _check_recurrence(statement: Assignment, scope: Scope) -> None:
    name = statement.target
    reads = [node for node in scope.usage.reads if node.word == name and node.kind == "load"]
    if not reads:
        return
    written = [_terms(subscript) for subscript in statement.subscripts]
    for root in filter(None, (statement.body, statement.finaliser)):
        for load, hidden in _reads(root, name, frozenset()):
            for subscript in () if _is_another_step(load, written, scope) else load.subscripts:
                index = _shifted_index(_terms(subscript), written, hidden)
                if index is None:
                    continue
                old = scope.text.unused(f"{name}_old")
                update = scope.text.offer_all([(name_of(node, scope), old) for node in reads]).statement
                place = statement.locations[load]
                raise Refusal(
                    f"This update reads {name} shifted along {index.name}, which looks like a recurrence.",
                    Span(place.start, place.stop),
                    f"{RECURRENCE} To read the old values, write two statements.",
                    [Offer(f"{old}[...] := {name}[...]; {update}", "from the old values: not a recurrence")],
                )


def _is_another_step(load: Load, written: list[_Terms], scope: Scope) -> bool:
    """Whether it reads another slice along a loop variable, as `u[t+1,i] = u[t,i+1]` does."""
    for subscript, position in zip(load.subscripts, written, strict=False):
        counts = not subscript.free and any(each.tensor.name in scope.counters for each in loads(subscript))
        if counts and _terms(subscript) != position:
            return True
    return False


def _reads(node: Expression, name: str, hidden: frozenset[Index]) -> Iterator[tuple[Load, frozenset[Index]]]:
    if isinstance(node, Load) and node.tensor.name == name:
        yield node, hidden
    if isinstance(node, Reduce):
        hidden = hidden.union(node.indices)
    for child in node.children:
        yield from _reads(child, name, hidden)


def _shifted_index(read: _Terms, written: list[_Terms], hidden: frozenset[Index]) -> Index | None:
    """An index that moves `read` in step with one of the target's positions, at a distance."""
    if read in written:
        return None
    for product, coefficient in read.items():
        in_step = any(position.get(product) == coefficient for position in written)
        for index in product:
            if in_step and isinstance(index, Index) and index not in hidden:
                return index
    return None


def _terms(position: Expression) -> _Terms:
    match position:
        case Boundary(_, inner):
            return _terms(inner)
        case Constant(value):
            return {frozenset(): value} if value else {}
        case Call("negative", (operand,)):
            return {product: -coefficient for product, coefficient in _terms(operand).items()}
        case Call("add", operands):
            total: _Terms = {}
            for operand in operands:
                for product, coefficient in _terms(operand).items():
                    total[product] = total.get(product, 0) + coefficient
            return {product: coefficient for product, coefficient in total.items() if coefficient}
        case Call("multiply", operands) if is_affine(position):
            # Factors with no index stay whole, so a product of sums is never multiplied out.
            scale: complex = 1
            for operand in operands:
                if isinstance(operand, Constant):
                    scale *= operand.value
            symbols = frozenset(part for part in operands if not part.free and not isinstance(part, Constant))
            varying: _Terms = next((_terms(part) for part in operands if part.free), {frozenset(): 1})
            return {product | symbols: scale * coefficient for product, coefficient in varying.items()}
    return {frozenset([position]): 1}
