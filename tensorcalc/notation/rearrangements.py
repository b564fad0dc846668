"""Reading `sort`, `argsort` and `concat`: whole statements, in which a new index replaces old ones."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.language.expressions import ELLIPSIS, Expression, Index, Load, Tensor, free_indices
from tensorcalc.language.syntax import Rearrangement
from tensorcalc.notation.decompositions import read_count, read_plain
from tensorcalc.notation.refusals import Refusal, counted, listing
from tensorcalc.notation.scope import Scope, tensor_name
from tensorcalc.notation.tree import Node, Statement
from tensorcalc.notation.values import check_size, read_value
from tensorcalc.notation.words import REARRANGEMENTS


def read_rearrangement(tree: Statement, scope: Scope) -> Rearrangement:
    call = tree.pipeline.children[0]
    function, example = call.word, f"Write it like `{REARRANGEMENTS[call.word]}`."
    nodes = [node for node in call.children if node.kind != "keyword"]
    if len(tree.targets) > (most := 2 if function == "sort" else 1):
        cause = f"`{function}` has at most {counted(most, 'target')}, not {len(tree.targets)}."
        raise Refusal(cause, tree.targets[-1], example)
    if not nodes or (function != "concat" and len(nodes) > 1):
        raise Refusal(f"`{function}` cannot take {counted(len(nodes), 'tensor')}.", call, example)
    selection, count = read_count(tree, scope, () if function == "concat" else ("lowest", "highest"), example)
    targets = tuple([read_plain(node, Tensor(tensor_name(node)), scope) for node in tree.targets])
    arguments = tuple([read_value(node, scope) for node in nodes])
    if set(targets[0].free) != set(targets[-1].free):
        raise Refusal("The values and their positions need the same indices.", tree.targets[-1], example)
    if not targets[0].subscripts and function != "concat" and not free_indices(arguments):
        raise _whole_arrays(tree, nodes[0], scope, example)
    new = _new_index(tree, targets[0], arguments, example)
    for node, argument in zip(nodes, arguments, strict=True):
        check_size(argument, node)
        _check_own_index(function, node, argument, set(targets[0].free) - {new}, example)
    return Rearrangement(
        function, targets, arguments, new, selection, count, scope.text.locate(tree), scope.usage.locations
    )


def _whole_arrays(tree: Statement, argument: Node, scope: Scope, example: str) -> Refusal:
    """The refusal of `s := sort(x)`."""
    name = argument.children[0] if argument.kind == "unary" else argument
    subscript = f"[{scope.text.unused_index()}]"
    edits = [(each, each.word + subscript) for each in (*tree.targets, name)]
    offers = [scope.text.offer_all(edits, f"if {name.word} is a vector")] if name.kind == "name" else []
    return Refusal("Sorting needs indices, to show which axis is meant.", tree, example, offers)


def _new_index(tree: Statement, target: Load, arguments: Sequence[Expression], example: str) -> Index:
    """The index that only the targets have. A vector has no other, so there it may keep its name."""
    new = [index for index in target.free if index not in free_indices(arguments) or len(target.free) == 1]
    if len(new) != 1 or new[0] is ELLIPSIS:
        found = f"it has {listing([index.name for index in new])}" if new else "it has none"
        cause = f"{target.tensor.name} needs one new index, to show which axis is meant, but {found}."
        raise Refusal(cause, tree.targets[0], example)
    return new[0]


def _check_own_index(
    function: str, node: Node, argument: Expression, shared: set[Index], example: str
) -> None:
    own = [index for index in argument.free if index not in shared]
    if len(own) > 1 or ELLIPSIS in own or (not own and function != "concat"):
        names = listing([index.name for index in own] or ["none"])
        cause = f"`{function}` runs along one index that the target lacks, but this has {names}."
        summing = f" To sum over an index first, write `sum[{own[-1].name}](…)`." if len(own) > 1 else ""
        raise Refusal(cause, node, example + summing)
