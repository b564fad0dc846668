"""Reading one statement: its target, its implied indices, its finalisers and its clauses."""

from __future__ import annotations

from typing import cast

from tensorcalc.language.expressions import (
    ELLIPSIS,
    Call,
    Constant,
    Expression,
    Index,
    Load,
    Tensor,
    free_indices,
)
from tensorcalc.language.functions import ALIASES, REDUCTIONS
from tensorcalc.language.matrix_functions import DETERMINANTS, ENTRY_FUNCTIONS
from tensorcalc.language.syntax import (
    REDUCED_VALUE,
    Assignment,
    Axis,
    Definition,
    Operator,
    SourceStatement,
    Zeros,
    ZerosLike,
)
from tensorcalc.language.traversal import loads
from tensorcalc.notation.ambiguity import find_doubts, sum_inside
from tensorcalc.notation.applications import read_application
from tensorcalc.notation.clauses import needed_indices, read_bound, read_clauses
from tensorcalc.notation.decompositions import read_decomposition
from tensorcalc.notation.formatting import format_statement
from tensorcalc.notation.formulas import put_in_place, with_definitions_shown
from tensorcalc.notation.matrices import is_a_determinant, with_matrix_indices
from tensorcalc.notation.readings import two_readings
from tensorcalc.notation.rearrangements import read_rearrangement
from tensorcalc.notation.refusals import Offer, Refusal, Span, brief, listing
from tensorcalc.notation.scope import Scope, find_indices, tensor_name
from tensorcalc.notation.subscripts import check_together, read_subscript
from tensorcalc.notation.tree import Node, Statement
from tensorcalc.notation.unknown import unknown_function, unknown_reduction
from tensorcalc.notation.updates import check_target
from tensorcalc.notation.values import apply_function, check_size, read_value
from tensorcalc.notation.warnings import suspicion
from tensorcalc.notation.words import CALLABLE, MATRIX_EXAMPLES, REARRANGEMENTS, slip_for

_PREFIXES = {spelling: row.name for row in REDUCTIONS.values() for spelling in (row.prefix, row.name)}


def read_statement(tree: Statement, scope: Scope) -> SourceStatement:
    """The statement. What it mentions goes into the scope."""
    tree = with_matrix_indices(tree, scope)
    outer = find_indices((*tree.targets, tree.pipeline, *tree.clauses), scope.usage.local_indices)
    scope = scope._replace(outer=outer - scope.counters)
    for target in tree.targets:
        if target.word in scope.counters:
            raise Refusal(
                f"{target.word} is a loop variable, so it cannot be assigned.", target, "Use another name."
            )
    first, meanings = tree.pipeline.children[0], scope.vocabulary.meanings
    called = first.word if first.kind == "call" and first.word not in meanings else None
    if first.kind == "call" and isinstance(definition := meanings.get(first.word), Definition):
        return read_application(tree, definition, scope)
    if (
        called in MATRIX_EXAMPLES
        and called not in ENTRY_FUNCTIONS
        and (called not in DETERMINANTS or is_a_determinant(tree, scope))
    ):
        return read_decomposition(tree, scope)
    if called in REARRANGEMENTS:
        return read_rearrangement(tree, scope)
    if len(tree.targets) > 1:
        if called and called not in (*CALLABLE, *REDUCTIONS):
            raise unknown_function(first, scope)
        advice = "Write a statement for each. Only `svd`, `eigh`, `qr`, `sort` and a `def` have several."
        raise Refusal("A statement has one target.", tree.targets[1], advice)
    if called == "zeros_like":
        return _read_zeros_like(tree, scope)
    return _read_zeros(tree, scope) if called == "zeros" else _read_assignment(tree, scope)


def _read_zeros(tree: Statement, scope: Scope) -> Zeros:
    target, call = tree.targets[0], tree.pipeline.children[0]
    if not tree.is_plain or target.children:
        advice = "Write it like `Z := zeros(n, m)`."
        raise Refusal("`zeros` takes `:=`, a bare name and the lengths, and nothing else.", tree, advice)
    lengths = tuple([read_bound(child, scope, "A length") for child in call.children])
    return Zeros(tensor_name(target), lengths, scope.text.locate(tree), scope.usage.locations)


def _read_zeros_like(tree: Statement, scope: Scope) -> ZerosLike:
    target, call = tree.targets[0], tree.pipeline.children[0]
    if not tree.is_plain or target.children or [child.kind for child in call.children] != ["name"]:
        offers = [
            scope.text.offer(tree, f"{target.word} := zeros_like({model.word})")
            for model in call.children
            if len(call.children) == 1 and tree.operator.word in (":=", "=") and not tree.clauses
            if not tree.pipeline.operators and _has_same_axes(target, model)
        ]
        advice = "Write it like `Z := zeros_like(A)`."
        raise Refusal("`zeros_like` takes `:=` and bare names, and nothing else.", tree, advice, offers)
    return ZerosLike(tensor_name(target), scope.read_tensor(call.children[0]).name, scope.text.locate(tree))


def _has_same_axes(target: Node, model: Node) -> bool:
    indices = [child.word for child in target.children]
    is_bare = all([child.kind in ("index", "ellipsis") for child in (*target.children, *model.children)])
    is_alike = model.kind == "name" or (
        model.kind == "load" and indices == [child.word for child in model.children]
    )
    return is_bare and is_alike and len(set(indices) - {"_"}) == len(indices)


def _read_assignment(tree: Statement, scope: Scope) -> Assignment:
    tag, reduction = _read_marks(tree, scope)
    target = tree.targets[0]
    name = tensor_name(target)
    axes = tuple([_read_axis(node, scope) for node in target.children])
    subscripts = tuple([axis.subscript for axis in axes])
    check_together(target, subscripts)
    written = Load(Tensor(name), subscripts)
    scope.place(written, target)
    targeted = set(written.free)
    scope = scope._replace(targeted=frozenset([index.name for index in targeted]))

    right_side, stages = _split_pipeline(tree.pipeline, scope)
    body = as_written = read_value(right_side, scope)
    check_size(body, right_side)
    check_size(written, target)
    finaliser = _read_finalisers(stages, scope, targeted)
    clauses = read_clauses(tree.clauses, scope)

    says_how = tree.prefix is not None or tag == "@tullio"
    reduced = [index for index in body.free if index not in targeted]
    if clauses:
        ends = [end for clause in clauses for end in (clause.start, clause.stop)]
        reduced += _only_in_clauses(tree, scope, (written, body, *ends), says_how and tag != "@tensor")
    local_names = scope.usage.local_indices
    if tag == "@tensor":
        local_names = local_names | {index.name for index in reduced}
        body, reduced = sum_inside(body, reduced), []
        check_size(body, right_side)
    whole = Call("add", (body, *reduced))
    reduced += needed_indices(tree.clauses, clauses, whole, {*targeted, *reduced}, local_names)
    if finaliser and (stray := needed_indices(tree.clauses, clauses, finaliser, targeted, ())):
        cause = f"A finaliser can use only the target's indices, but a range in it needs {stray[0].name}."
        raise Refusal(cause, stages[0], "Compute that reduction in a statement of its own.")
    statement = Assignment(
        name,
        axes,
        cast("Operator", tree.operator.word),
        body,
        reduction,
        tuple(reduced),
        finaliser,
        clauses,
        scope.text.locate(tree),
        scope.usage.locations,
        keeps=tree.operator.word == ":="
        and any(load.tensor.name in scope.counters for load in loads(written)),
    )
    if scope.usage.formulas:
        statement = with_definitions_shown(statement, tuple(scope.usage.formulas))
    check_target(statement, tree, scope)
    settled = tag == "@tullio" or (tag != "@tensor" and says_how and reduction == "sum")
    if not settled and (doubts := find_doubts(statement)):
        if tag == "@tensor":
            cause = (
                f"`@tensor` cannot sum a term alone over {doubts[0].index.name}, which the target scatters."
            )
            advice = "Scatter the terms that have it, and add the others in a second statement."
            offers = [Offer(format_statement(statement), "every term counts for each point")]
            raise Refusal(cause, right_side, advice, offers)
        raise two_readings(statement, doubts, scope, right_side)
    suspicions = scope.vocabulary.suspicions
    if suspicions is not None and (found := suspicion(statement, as_written, tree, scope.text)):
        suspicions.append(found)
    return statement


def _read_marks(tree: Statement, scope: Scope) -> tuple[str, str]:
    """The tag, if any, and the reduction."""
    tag = tree.tag.word if tree.tag else ""
    if tree.tag and tag not in ("@tullio", "@tensor"):
        advice = "The tags are `@tullio` and `@tensor`, and most statements need neither."
        if meant := slip_for(tag, ("@tullio", "@tensor")):
            advice = f"Did you mean `{meant}`? {advice}"
        raise Refusal(f"There is no tag `{brief(tag)}`.", tree.tag, advice)
    if tree.prefix is None:
        return tag, "prod" if tag == "@tullio" and tree.operator.word == "*=" else "sum"
    spelling = tree.prefix.word.strip("( )")
    reduction = _PREFIXES.get(ALIASES.get(spelling, spelling))
    if reduction is None:
        start = scope.text.code.index(spelling, tree.prefix.start)
        cause, where = f"There is no reduction `({brief(spelling)})`.", Span(start, start + len(spelling))
        listed = f"The prefixes are {' '.join([f'({row.prefix})' for row in REDUCTIONS.values()])}."
        raise unknown_reduction(spelling, cause, where, scope, listed)
    if tag == "@tensor" and reduction != "sum":
        advice = f"Drop the tag, and write any sums as `sum[j](…)`; or write `{reduction}[j](…)`."
        raise Refusal(f"`@tensor` only sums, so it cannot take `({spelling})`.", tree.prefix, advice)
    return tag, reduction


def _read_axis(node: Node, scope: Scope) -> Axis:
    if node.kind == "index" and node.word == "_":
        return Axis(Constant(0), Constant(1))
    match node:
        case Node(
            "sum", children=(Node("index") as index, Node("index", word="_")), operators=(Node(word="+"),)
        ):
            return Axis(scope.read_index(index), from_first=True)
    if node.kind != "sized":
        return Axis(read_subscript(node, scope, read_value))
    position, call = node.children
    subscript = read_subscript(position, scope, read_value)
    if call.word != "range" or len(call.children) != 1:
        raise Refusal("The length of an axis is written `in range(length)`.", call, "An axis starts at 0.")
    return Axis(subscript, read_bound(call.children[0], scope, "A length"))


def _split_pipeline(pipeline: Node, scope: Scope) -> tuple[Node, tuple[Node, ...]]:
    """The right side, and its finalisers in the order that they apply."""
    parts, pipes = pipeline.children, [operator.word for operator in pipeline.operators]
    if "<|" not in pipes:
        return parts[0], parts[1:]
    if "|>" not in pipes:
        return parts[-1], parts[-2::-1]
    turn = pipes.index("|>")
    texts = [scope.text.at(part) for part in parts]
    before, after = texts[:turn][::-1], texts[turn + 1 :]
    orders = [] if "<|" in pipes[turn:] else [after + before, before + after]
    offers = [scope.text.offer(pipeline, " |> ".join([texts[turn], *order])) for order in orders]
    cause = "With both `<|` and `|>`, it is unclear which finaliser comes first."
    raise Refusal(cause, pipeline.operators[turn], "Chain them all with `|>`.", offers)


def _read_finalisers(stages: tuple[Node, ...], scope: Scope, targeted: set[Index]) -> Expression | None:
    if not stages:
        return None
    whole = Span(min(stages[0].start, stages[-1].start), max(stages[0].stop, stages[-1].stop))
    value: Expression = REDUCED_VALUE
    for stage in stages:
        if stage.kind == "name" and stage.word in scope.vocabulary.meanings:
            value = put_in_place(stage, [value], scope)
            continue
        if stage.kind == "name" and stage.word != "_":
            if stage.word not in CALLABLE or stage.word == "size":
                raise unknown_function(stage, scope)
            value = apply_function(stage.word, [value], stage)
            continue
        if not _mentions_placeholder(stage):
            advice = "Name a function, as in `|> sqrt`, or use `_` for the reduced value, as in `|> _ / 2`."
            raise Refusal("This finaliser ignores the value that it is given.", stage, advice)
        value = read_value(stage, scope._replace(reduced_value=value))
        stray = [index.name for index in value.free if index not in targeted]
        if stray:
            cause = f"A finaliser can use only the target's indices, not {listing(stray)}."
            advice = f"It applies after the reduction. To reduce within it, write `sum[{stray[0]}](…)`."
            raise Refusal(cause, stage, advice)
    check_size(value, whole)
    return value


def _mentions_placeholder(node: Node) -> bool:
    if (node.kind, node.word) == ("reduce", "funm") and node.children[-1].kind == "arguments":
        node = node.children[-1].children[0]  # in its function, `_` is an eigenvalue
    return (node.kind, node.word) == ("name", "_") or any(map(_mentions_placeholder, node.children))


def _only_in_clauses(
    tree: Statement, scope: Scope, parts: tuple[Expression, ...], allowed: bool
) -> list[Index]:
    """The indices that nothing but a clause mentions: the right side is repeated over them."""
    used = {index.name for index in free_indices(parts) if index is not ELLIPSIS} | scope.usage.local_indices
    idle = [clause for clause in tree.clauses if clause.word not in used]
    if idle and not allowed:
        name = idle[0].word
        advice = "Remove the clause, or correct its name."
        if used:
            advice += f" The statement has {listing(sorted(used))}."
        start = Span(tree.start, tree.start)
        offers = (
            [] if tree.tag else [scope.text.offer(start, "(+) ", f"the same value, once for each {name}")]
        )
        raise Refusal(f"The index {name} has a range, but is never used.", idle[0], advice, offers)
    return [Index(clause.word) for clause in idle]
