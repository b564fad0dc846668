"""Tables: large tensors of which each step of a recurrence reads and updates only a little."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Constant, DType, Expression, Index, Load, Tensor
from tensorcalc.language.positions import linear
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.statements import Define, Routine, Scan, Scatter, Statement, scans_by_call
from tensorcalc.language.traversal import loads


def updated_by(statement: Statement) -> Tensor | None:
    """The tensor of which the statement's target is a later version."""
    if isinstance(statement, Scan) and statement.part < statement.recurrence.carried:
        return statement.operands[statement.part - statement.recurrence.carried]
    return statement.base if isinstance(statement, Scatter) else None


def versions_of(tensors: Iterable[Tensor], statements: Iterable[Statement]) -> dict[Tensor, Tensor]:
    """The tensors and their later versions, each with the first of its line."""
    first = {tensor: tensor for tensor in tensors}
    for statement in statements:
        if (base := updated_by(statement)) in first:
            first[statement.target] = first[base]
    return first


def is_little(read: Sequence[Load]) -> bool:
    """Whether these loads of one tensor take less room than it does."""
    if all([isinstance(length, Constant) for length in read[0].tensor.shape]):
        return sum([volume(load.free) for load in read]) < size(read[0].tensor)
    # With unknown shapes, a position that is not made of indices is taken for one among many.
    return all(
        [any([not each.free and not linear(each).is_affine for each in load.subscripts]) for load in read]
    )


def with_loads_stored(statement: Statement, stored: dict[Expression, Expression]) -> Statement:
    if stored.keys().isdisjoint(statement.loads):
        return statement
    # An inner load is replaced first, so the outer one is looked for in that form too.
    for load in statement.loads:
        if load in stored:
            inner = [rewrite(each, stored.get) for each in load.subscripts]
            stored.setdefault(Load(load.tensor, tuple(inner)), stored[load])
    return statement.map(lambda root: rewrite(root, stored.get))


def with_early_reads(body: Routine, tables: Collection[Tensor]) -> Routine:
    """The body, in which what is read of a table's old version is read before its update.

    The update is then the last use of that version, and so can be done in place.
    """
    versions, block = versions_of(tables, body.statements), Block.beside(body)
    made, stored = set(body.inputs), dict[Expression, Expression]()
    calls = scans_by_call(body.statements)
    for place, statement in enumerate(body.statements):
        statement = with_loads_stored(statement, stored)
        if (base := updated_by(statement)) in versions:
            later = {
                load: None
                for each in body.statements[place + 1 :]
                for load in each.loads
                if load.tensor is base
            }
            late = [load for load in later if load not in stored]
            # The results of one recurrence have to stay together, so the reads come before all of them.
            together = calls[statement.call] if isinstance(statement, Scan) else []
            early = [each for each in together if each.target in made]
            known = made.difference([each.target for each in early])
            if late and is_little(late) and known.issuperset([each.tensor for each in loads(*late)]):
                reads, at = block.within(), len(block.statements) - len(early)
                stored.update({load: reads.store(load, load.tensor.name) for load in late})
                block.statements[at:at] = reads.statements
        block.statements.append(statement)
        made.add(statement.target)
    return body.with_statements(block.statements)


def sees_its_own_update(statement: Scatter) -> bool:
    """Whether, done in place, one point of the scatter might read what another has written."""
    if not statement.indices or statement.base is None:
        return False
    is_one_to_one = set(statement.indices) <= {_only_index(each) for each in statement.subscripts}
    return not all(
        (is_one_to_one and load.subscripts == statement.subscripts and not _is_local(load, statement))
        or any(map(_are_apart, load.subscripts, statement.subscripts))
        for load in statement.loads
        if load.tensor is statement.base
    )


def _only_index(subscript: Expression) -> Index | None:
    """The index of a subscript such as `2*i + $n`, which has one, and is linear in it."""
    varying = [term for term in linear(subscript).terms if term.free]
    return subscript.free[0] if len(subscript.free) == 1 and varying == [*subscript.free] else None


def _is_local(load: Load, statement: Scatter) -> bool:
    """Whether an inner reduction has an index of the load, which then only looks like the target's."""
    return any([not set(getattr(node, "indices", ())).isdisjoint(load.free) for node in statement.nodes])


def _are_apart(one: Expression, two: Expression) -> bool:
    """Whether two subscripts are single positions, a fixed distance apart."""
    first, second = linear(one), linear(two)
    return not one.free and first.terms == second.terms and bool(first.offset != second.offset)


def unset(dtype: DType) -> Expression:
    return Call("unset", (build.constant(0, dtype),), dtype)


def needs_no_work(statement: Statement) -> bool:
    """Whether fresh memory, or fresh zeros, is all that the statement asks for."""
    is_blank = statement.body in (unset(statement.target.dtype), build.constant(0, statement.target.dtype))
    return isinstance(statement, Define) and is_blank
