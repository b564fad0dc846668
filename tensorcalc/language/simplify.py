"""Removes views, diagonals' zeros, repeated work and dead statements."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.diagonals import move_diagonals_out, on_diagonal, on_its_diagonals, split_diagonal
from tensorcalc.language.expressions import (
    Boundary,
    Call,
    Constant,
    Expression,
    Index,
    Load,
    Reduce,
    Tensor,
)
from tensorcalc.language.liveness import without_dead_statements
from tensorcalc.language.positions import linear
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.scans import with_bodies, without_idle_carries
from tensorcalc.language.shapes import axis_indices, ellipsis_place, lines_up
from tensorcalc.language.statements import (
    Define,
    Factor,
    Loop,
    Routine,
    Scan,
    Scatter,
    Statement,
    with_tensors,
)
from tensorcalc.language.traversal import walk


def simplify(routine: Routine) -> Routine:
    if "simplify" in routine.settled:
        return routine
    routine = without_idle_carries(with_bodies(routine, simplify))
    block = Block.beside(routine)
    read = {tensor for statement in routine.statements for tensor in statement.reads}
    aliases: dict[Tensor, Tensor] = {}
    views: dict[Tensor, Define] = {}
    computed: dict[Hashable, tuple[Tensor, list[int]]] = {}

    def rule(node: Expression) -> Expression | None:
        if not isinstance(node, Load):
            return move_diagonals_out(node)
        tensor = aliases.get(node.tensor, node.tensor)
        if tensor in views and can_inline(tensor, node.subscripts):
            return views[tensor].at(node.subscripts)
        return None if tensor is node.tensor else Load(tensor, node.subscripts)

    for statement in routine.statements:
        is_touched = any([tensor in aliases or tensor in views for tensor in statement.reads])
        if is_touched or any([build.is_call(node, "where", "equal") for node in statement.nodes]):
            statement = statement.map(lambda expression: rewrite(expression, rule))
        if isinstance(statement, Define) and build.ZERO in statement.target.shape:
            # With no entries to compute, it needs nothing that it reads.
            statement = statement.map(lambda body: build.constant(0, body.dtype))
        if isinstance(statement, Scatter):
            block.statements.append(_with_simple_base(statement, aliases, views))
            continue
        if isinstance(statement, Loop):
            block.statements.append(with_tensors(statement, aliases))
            continue
        if isinstance(statement, Factor | Scan):
            operands = tuple([aliases.get(operand, operand) for operand in statement.operands])
            earlier = computed.setdefault(
                (statement.call[0], statement.part, operands), (statement.target, [])
            )
            if earlier[0] is statement.target:
                block.statements.append(replace(statement, operands=operands))
                continue
            entry = axis_indices(statement.target.shape)
            statement = Define(statement.target, entry, Load(earlier[0], entry))
        if statement.target in read:
            statement = _compacted(statement, block)
        if not (_is_view(statement.body) or build.is_call(statement.body, "unset")):
            statement = _reused(statement, computed)
        body = statement.body
        whole = statement.indices, statement.target.shape
        if isinstance(body, Load) and (body.subscripts, body.tensor.shape) == whole:
            aliases[statement.target] = body.tensor
        elif _is_view(body) and (isinstance(body, Load) or ellipsis_place(statement.indices) is None):
            views[statement.target] = statement
        block.statements.append(statement)
    outputs = tuple([aliases.get(output, output) for output in routine.outputs])
    routine = routine if outputs == routine.outputs else Routine(routine.inputs, (), outputs)
    routine = without_dead_statements(routine.with_statements(block.statements))
    routine.settled.add("simplify")
    return routine


def can_inline(tensor: Tensor, subscripts: Sequence[Expression]) -> bool:
    """Whether the formula of `tensor` may stand for this load: no bounds check or boundary is lost."""
    return lines_up(tensor, subscripts) and all(
        isinstance(subscript, Index) or (isinstance(length, Constant) and _is_affine(subscript))
        for subscript, length in zip(subscripts, tensor.shape, strict=True)
    )


def _is_affine(subscript: Expression) -> bool:
    return isinstance(subscript, Index) or linear(subscript).is_affine


def _is_view(body: Expression) -> bool:
    value = split_diagonal(body)[1]
    return isinstance(value, Constant) or (isinstance(value, Load) and all(map(_is_affine, value.subscripts)))


def _with_simple_base(
    statement: Scatter, aliases: Mapping[Tensor, Tensor], views: Mapping[Tensor, Define]
) -> Statement:
    base = statement.base and aliases.get(statement.base, statement.base)
    is_zero = base and base in views and build.is_constant(views[base].body, 0)
    if is_zero and statement.combine in ("sum", "set"):
        base = None
    return on_its_diagonals(statement if base is statement.base else replace(statement, base=base))


def _compacted(statement: Define, block: Block) -> Define:
    """Store a diagonal's entries alone, so that the statement becomes a view of them."""
    conditions, value = split_diagonal(statement.body)
    if not conditions or _is_view(statement.body):
        return statement
    # The value is left out, since on these diagonals it may show more, which the view would not have.
    outline = replace(statement, body=on_diagonal(conditions, build.constant(1, value.dtype)))
    entries = on_its_diagonals(outline)
    if entries is outline:
        return statement
    stored = block.store(replace(statement, body=value).at(entries.subscripts), statement.target.name)
    return replace(statement, body=on_diagonal(conditions, stored))


def _reused(statement: Define, computed: dict[Hashable, tuple[Tensor, list[int]]]) -> Define:
    """A view of an earlier tensor that holds the same values, if there is one."""
    for body in _spellings(statement.body):
        key, numbers = _signature(body, statement.indices)
        if key in computed:
            tensor, earlier = computed[key]
            subscripts = tuple([statement.indices[numbers.index(number)] for number in earlier])
            return replace(statement, body=Load(tensor, subscripts))
    computed[key] = (statement.target, numbers)
    return statement


def _spellings(body: Expression) -> list[Expression]:
    """The body, and for a product of two factors, the same with them exchanged."""
    product = body.body if isinstance(body, Reduce) else body
    if not (build.is_call(product, "multiply", "mul_no_nan") and len(product.arguments) == 2):
        return [body]
    swapped = Call(product.function, product.arguments[::-1], product.dtype)
    return [Reduce(body.reduction, body.indices, swapped) if isinstance(body, Reduce) else swapped, body]


def _signature(body: Expression, indices: Sequence[Index]) -> tuple[Hashable, list[int]]:
    """A key that does not depend on the names of indices, and the number that it gives each of `indices`."""
    numbers: dict[Expression, int] = {}
    parts: list[Hashable] = []

    def number(index: Index) -> int:
        if index not in numbers:
            numbers[index] = len(parts)
            parts.append(("index", index.extent))
        return numbers[index]

    for node in walk(body):
        label: Hashable
        match node:
            case Index():
                number(node)
                continue
            case Load():
                label = node.tensor
            case Call():
                label = (node.function, node.dtype)
            case Reduce():
                label = (node.reduction, frozenset([number(index) for index in node.indices]))
            case Boundary():
                label = (node.kind, len(node.margins))
            case _:
                label = None if node.children else node
        numbers[node] = len(parts)
        parts.append((label, *[numbers[child] for child in node.children]))
    order = [number(index) for index in indices]
    return (tuple(parts), frozenset(order)), order
