"""Reading the use of a `def`: `u, v := f(A, W[l,...], dt/2)`."""

from __future__ import annotations

from tensorcalc.language.expressions import ELLIPSIS, Expression, Index, Load
from tensorcalc.language.syntax import Application, Assignment, Axis, Definition
from tensorcalc.notation.formulas import example_of_use
from tensorcalc.notation.refusals import Refusal, counted
from tensorcalc.notation.scope import Scope, check_distinct, tensor_name
from tensorcalc.notation.tree import Node, Statement
from tensorcalc.notation.values import check_size, read_value
from tensorcalc.notation.words import CONSTANTS


def read_application(tree: Statement, definition: Definition, scope: Scope) -> Application:
    call, name = tree.pipeline.children[0], definition.name
    example = example_of_use(definition)
    if not tree.is_plain or any(target.children for target in tree.targets):
        cause = f"`{name}` is a `def`, so its statement has bare targets, `:=`, the call, and nothing else."
        raise Refusal(cause, tree, example)
    if len(tree.targets) != len(definition.results):
        cause = f"`{name}` has {counted(len(definition.results), 'result')}, not {len(tree.targets)}."
        raise Refusal(cause, tree.targets[-1], example)
    if len(call.children) != len(definition.parameters):
        cause = f"`{name}` takes {counted(len(definition.parameters), 'argument')}, not {len(call.children)}."
        raise Refusal(cause, call, example)
    check_distinct(tree.targets)
    arguments = [
        _read_argument(node, f"#{parameter}", rank, scope)
        for node, parameter, rank in zip(call.children, definition.parameters, definition.ranks, strict=True)
    ]
    return Application(
        definition, tuple(map(tensor_name, tree.targets)), tuple(arguments), scope.text.locate(tree)
    )


def _read_argument(node: Node, name: str, rank: int | None, scope: Scope) -> str | Assignment:
    if node.kind == "name" and node.word not in scope.counters and node.word not in CONSTANTS:
        return (scope.read_scalar(node).tensor if rank == 0 else scope.read_tensor(node)).name
    value = read_value(node, scope)
    check_size(value, node)
    is_slice = isinstance(value, Load) and value.free == (ELLIPSIS,) and ELLIPSIS in value.subscripts
    if value.free and not is_slice:
        advice = "Pass a whole tensor by its name. Compute anything else in an earlier statement."
        raise Refusal("An argument is a name, a slice such as `W[l,...]`, or a scalar formula.", node, advice)
    indices: tuple[Expression, ...] = value.free
    if isinstance(value, Load) and is_slice and rank is not None:
        # With its axes spelled out, `derive` knows how many the sliced tensor has.
        indices = tuple([Index(f"axis{axis}") for axis in range(rank)])
        place = value.subscripts.index(ELLIPSIS)
        value = Load(value.tensor, (*value.subscripts[:place], *indices, *value.subscripts[place + 1 :]))
    location, locations = scope.text.locate(node), scope.usage.locations
    return Assignment(name, tuple(map(Axis, indices)), ":=", value, location=location, locations=locations)
