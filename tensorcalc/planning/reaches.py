"""Finds the stretch of an index outside which a tile's product has nothing to do, as under a causal mask.

The stretch is read from the data, so the mask may be a formula or an array, and no NaN is ever lost.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Constant, Expression, Index, Tensor
from tensorcalc.language.masks import margins
from tensorcalc.language.positions import linear, tidy
from tensorcalc.language.rewriting import substitute
from tensorcalc.language.shapes import covers, size
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Define, Routine, Statement
from tensorcalc.language.traversal import loads, local_indices, walk
from tensorcalc.planning.patterns import Pair, is_whole
from tensorcalc.planning.plan import NeededRange, all_finite

_LEAST_LENGTH = 128


def reach_of(statement: Statement, pair: Pair, routine: Routine, block: Block) -> NeededRange | None:
    """The statements that work it out are added to `block`."""
    for counts, other in _what_counts(statement, pair, routine):
        own = [index for index in counts.free if index not in pair.batch and index.length != 1]
        index = max(own, key=lambda each: typical(each.length), default=None)
        if index and (index,) in (pair.rows, pair.inner, pair.columns) and index.length >= _LEAST_LENGTH:
            others = [each for each in counts.free if each is not index]
            is_used: Expression = block.store(_anywhere(others, counts), "used")
            if other:
                # Zero times infinity is NaN.
                is_finite = block.store(all_finite(other), "finite")
                is_used = build.call("logical_or", is_used, build.call("logical_not", is_finite))
            first = build.reduce("min", [index], build.where(is_used, index, index.extent))
            stop = build.reduce("max", [index], build.where(is_used, build.add(index, 1), 0))
            return NeededRange(index, block.define("first", (), first), block.define("stop", (), stop))
    return None


def _anywhere(indices: Sequence[Index], condition: Expression) -> Expression:
    """True wherever the condition holds for some values of the indices. A bound needs only their ends."""
    bounds, is_all = margins(condition)
    if not (is_all and all([linear(each).is_checked for each in bounds])):
        return build.reduce("any", indices, condition)

    def greatest(margin: Expression) -> Expression:
        terms = linear(margin).terms
        ends = {each: build.integer(each.length - 1 if terms.get(each, 0) > 0 else 0) for each in indices}
        return tidy(substitute(margin, ends))

    return build.conjunction([build.call("greater_equal", greatest(each), 0) for each in bounds])


def _what_counts(
    statement: Statement, pair: Pair, routine: Routine
) -> Iterator[tuple[Expression, Tensor | None]]:
    """Conditions without which a term does not matter, each with a tensor that then has to be finite."""
    if mask := _mask_of_reader(statement, routine):
        yield mask, None
    for one, other in (pair.loads, pair.loads[::-1]):
        if _may_be_masked(one.tensor, routine.statements):
            yield build.call("not_equal", one, 0), other.tensor


def is_mask(node: Expression) -> bool:
    """A choice by the sign of a value, as in `relu`, leaves its zeros all over the place."""
    return (
        build.is_call(node, "where")
        and any([isinstance(branch, Constant) for branch in node.arguments[1:]])
        and bool(node.arguments[0].free)
        and not _is_diagonal(node.arguments[0])
        and all([each.dtype.kind in "biu" for each in walk(node.arguments[0])])
    )


def _is_diagonal(condition: Expression) -> bool:
    return build.is_call(condition, "equal", "not_equal") and all(
        [linear(n).is_checked for n in condition.children]
    )


def _may_be_masked(tensor: Tensor, statements: Sequence[Statement]) -> bool:
    """Whether it is made, by way of tensors of its own size, from a mask."""
    sources = {tensor}
    for statement in reversed(statements):
        if statement.target in sources and typical(size(statement.target)) == typical(size(tensor)):
            if any(map(is_mask, statement.nodes)):
                return True
            sources.update(statement.reads)
    return False


def _mask_of_reader(statement: Statement, routine: Routine) -> Expression | None:
    """Where the only reader needs the target, if it is `where(mask, …, number)` or the other way round."""
    target = statement.target
    readers = [each for each in routine.statements if target in each.reads]
    if target in routine.outputs or len(readers) != 1 or not isinstance(statement, Define):
        return None
    (reader,), body = readers, readers[0].body
    own = [load for load in reader.loads if load.tensor is target]
    if not (isinstance(reader, Define) and is_mask(body) and len(own) == 1):
        return None
    condition, chosen, _ = body.children
    is_at_hand = all(
        [load.tensor in routine.inputs and covers(load.tensor, load.subscripts) for load in loads(condition)]
    )
    if not (is_at_hand and is_whole(own[0])):
        return None
    # A reduction within the branch may have an index of its own under the name of one of the mask's.
    local = local_indices(reader.nodes)
    if not set(condition.free) <= set(own[0].free).difference(local):
        return None
    renaming: dict[Index, Expression] = dict(zip(own[0].free, statement.indices, strict=True))
    needed = build.call("logical_not", condition) if isinstance(chosen, Constant) else condition
    return substitute(needed, renaming)
