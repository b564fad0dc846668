"""Reading the matrix functions that stand in a formula, such as `expm[i,j](…)` and `det(A[i,j])`."""

from __future__ import annotations

from tensorcalc.language.along import Along
from tensorcalc.language.expressions import ELLIPSIS, Expression, Index
from tensorcalc.language.matrix_functions import DETERMINANTS, ENTRY_FUNCTIONS
from tensorcalc.language.syntax import REDUCED_VALUE
from tensorcalc.language.traversal import walk
from tensorcalc.notation.refusals import Refusal, listing
from tensorcalc.notation.scope import Scope, find_indices, name_of
from tensorcalc.notation.subscripts import ValueReader
from tensorcalc.notation.tree import Node, Statement


def is_a_determinant(tree: Statement, scope: Scope) -> bool:
    """Whether the whole statement is like `L[b] := logdet(A[b,i,j])`, whose target shows the batch."""
    call = tree.pipeline.children[0]
    if not (tree.is_plain and call.kind == "call" and call.word in DETERMINANTS):
        return False
    subscripts = [child for each in (*tree.targets, *call.children) for child in each.children]
    return all([each.kind == "load" for each in call.children]) and all(map(scope.is_bare, subscripts))


def with_matrix_indices(tree: Statement, scope: Scope) -> Statement:
    """The statement with `inv(A[i,j])` as `inv[i,j](A[i,j])`."""
    names = {*ENTRY_FUNCTIONS, *DETERMINANTS}.difference(scope.vocabulary.meanings)
    written = scope.text.at(tree)
    if is_a_determinant(tree, scope) or not any([name in written for name in names]):
        return tree

    def visit(node: Node) -> Node:
        node = node._replace(children=tuple(map(visit, node.children)))
        if not (node.kind == "call" and node.word in names and node.children):
            return node
        matrix = node.children[0]
        heads = [each for each in matrix.children if each.kind == "index" and each.word not in scope.counters]
        others = find_indices([each for each in matrix.children if each not in heads], set()) - scope.counters
        if matrix.kind != "load" or len(heads) != 2 or others:
            return node
        arguments = Node("arguments", matrix.start, node.children[-1].stop, "", node.children)
        return node._replace(kind="reduce", children=(*heads, arguments if node.children[1:] else matrix))

    return tree._replace(pipeline=visit(tree.pipeline))


def without_matrix_indices(node: Node, scope: Scope) -> Refusal:
    name, text = node.word, scope.text
    found = find_indices(node.children[:1], set()) - scope.counters
    # The matrix is most likely the last two indices of the first tensor that has as many.
    loads = [each for each in _nodes(node) if each.kind == "load"]
    pairs = [[child.word for child in load.children if child.word in found][-2:] for load in loads]
    # In a product of matrices, it is those that no two factors share.
    uses = [child.word for load in loads for child in load.children if child.word in found]
    unshared = [each for each in uses if uses.count(each) == 1]
    pairs = [unshared] * (len(loads) > 1 and len(unshared) == 2) + pairs
    pair = next((each for each in pairs if len(set(each)) == 2), sorted(found))
    offers = (
        [text.offer(name_of(node, scope), f"{name}[{','.join(pair)}]", f"over {listing(pair)}")]
        if len(pair) == 2
        else []
    )
    advice = f"Name the rows and then the columns, as in `{name}[i,j](…)`."
    advice += " For a reciprocal, write `1/x`." * (name == "inv")
    return Refusal(f"`{name}` does not say which indices make the matrix.", node, advice, offers)


def _nodes(node: Node) -> list[Node]:
    return [node, *[each for child in node.children for each in _nodes(child)]]


def check_matrix_indices(node: Node, indices: tuple[Index, ...]) -> None:
    if len(indices) % 2 or ELLIPSIS in indices:
        cause = f"`{node.word}` needs named rows, and then as many columns."
        raise Refusal(
            cause, node, f"Write it like `{node.word}[i,j](A[...,i,j])`. Any other index is a batch."
        )


def read_funm(node: Node, indices: tuple[Index, ...], scope: Scope, read_value: ValueReader) -> Expression:
    body, advice = (
        node.children[-1],
        "Write `funm(A[i,j], sqrt)`, or use `_`, as in `funm(A[i,j], exp(-t*_))`.",
    )
    if body.kind != "arguments" or len(body.children) != 2 or body.children[1].kind == "keyword":
        raise Refusal("`funm` takes a matrix and a function.", node, advice)
    matrix, function = body.children
    if function.kind == "name" and function.word != "_":
        function = function._replace(kind="call", children=(function._replace(word="_"),))
    formula = read_value(function, scope._replace(reduced_value=REDUCED_VALUE))
    if REDUCED_VALUE not in walk(formula) and function.kind != "call":
        raise Refusal("This function ignores the eigenvalue that it is given.", function, advice)
    if stray := [index.name for index in indices if index in formula.free]:
        raise Refusal(f"A function of eigenvalues cannot depend on {listing(stray)}.", function, advice)
    return Along("funm", indices, [read_value(matrix, scope), formula]).call
