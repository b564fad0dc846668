"""Reading the matrix functions: whole statements, whose indices say what the matrices are."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.language.expressions import ELLIPSIS, Constant, Expression, Index, Load, Tensor
from tensorcalc.language.matrix_functions import FLAGS, MATRIX_FUNCTIONS
from tensorcalc.language.syntax import Decomposition
from tensorcalc.notation.refusals import Refusal, brief, counted
from tensorcalc.notation.scope import Scope, check_distinct, check_keyword, read_flag, tensor_name
from tensorcalc.notation.subscripts import read_integer, read_subscript
from tensorcalc.notation.tree import Node, Statement
from tensorcalc.notation.values import check_size, read_value


def read_decomposition(tree: Statement, scope: Scope) -> Decomposition:
    call = tree.pipeline.children[0]
    function = call.word
    row = MATRIX_FUNCTIONS[function]
    target_count, argument_count, known = len(row.factors), row.arity, row.keywords
    example = f"Write it like `{row.example}`."
    arguments = [node for node in call.children if node.kind != "keyword"]
    if len(tree.targets) != target_count:
        cause = f"`{function}` has {counted(target_count, 'target')}, not {len(tree.targets)}."
        raise Refusal(cause, tree.targets[-1], example)
    if len(arguments) != argument_count:
        cause = f"`{function}` takes {counted(argument_count, 'tensor')}, not {len(arguments)}."
        raise Refusal(cause, call, example)
    selection, count = read_count(tree, scope, known, example)
    if selection in FLAGS:
        function, selection, count = f"{function} {selection}" if count else function, None, None
    statement = Decomposition(
        function,
        tuple([read_plain(node, Tensor(tensor_name(node)), scope) for node in tree.targets]),
        tuple([_read_argument(node, function, scope) for node in arguments]),
        selection,
        count,
        scope.text.locate(tree),
        scope.usage.locations,
    )
    if misfit := _misfit(statement):
        raise Refusal(misfit, tree, example)
    return statement


def read_count(
    tree: Statement, scope: Scope, known: Sequence[str], example: str
) -> tuple[str | None, Expression | None]:
    """The keyword of a function that is a whole statement, and its value. The statement has to be plain."""
    call = tree.pipeline.children[0]
    function, keywords = call.word, [node for node in call.children if node.kind == "keyword"]
    if not tree.is_plain:
        raise Refusal(f"`{function}` takes `:=`, and no tag, prefix, finaliser or clause.", tree, example)
    for node in keywords:
        check_keyword(function, node, known, example)
    if len(keywords) > 1:
        raise Refusal(f"`{function}` takes one keyword at most.", keywords[1], "Keep one of them.")
    check_distinct(tree.targets)
    if not keywords:
        return None, None
    if (word := keywords[0].word) in FLAGS:
        return word, Constant(True) if read_flag(word, keywords[0].children[0]) else None
    count = read_integer(keywords[0].children[0], scope, read_value, "A count")
    check_size(count, keywords[0])
    return keywords[0].word, count


def _read_argument(node: Node, function: str, scope: Scope) -> Load:
    if node.kind != "load" or not node.children:
        advice = "Compute anything else in an earlier statement."
        raise Refusal(f"`{function}` takes a tensor with its indices, such as `A[i,j]`.", node, advice)
    return read_plain(node, scope.read_tensor(node), scope)


def read_plain(node: Node, tensor: Tensor, scope: Scope) -> Load:
    advice = "Take slices, diagonals and groups in a statement of their own."
    for child in node.children:
        if not scope.is_bare(child):
            raise Refusal("Only bare indices can stand here.", child, advice)
    load = Load(tensor, tuple([read_subscript(child, scope, read_value) for child in node.children]))
    if len(load.free) < len(load.subscripts):
        raise Refusal(f"{tensor.name} has an index twice.", node, advice)
    scope.place(load, node)
    return load


def _misfit(statement: Decomposition) -> str | None:
    """Why the indices do not make matrices, if they do not."""
    function, (matrix, *_) = statement.function, statement.arguments
    _, rows, columns, further = statement.roles
    row = MATRIX_FUNCTIONS[function]
    if ELLIPSIS in (*rows, *columns, *further):
        return f"In `{function}`, `...` can only be a batch, and then stands on every tensor."
    if row.has_new_axis and len(further) != 1:
        found = f"they have {_names(further)}" if further else "they have none"
        return f"The targets of `{function}` need one index that {matrix.tensor.name} lacks, but {found}."
    if row.is_square and row.arity == 1 and len(rows) != len(columns):
        return f"`{function}` needs as many columns as rows, but has {_names(rows)} and {_names(columns)}."
    for target, indices in zip(statement.targets, statement.target_indices, strict=True):
        if set(target.subscripts) != set(indices):
            return f"{target.tensor.name} needs the indices {_names(indices)}, not {_names(target.free)}."
    return None


def _names(indices: tuple[Index, ...]) -> str:
    return brief(f"[{','.join([index.name for index in indices])}]")
