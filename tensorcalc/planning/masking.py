"""Uses masks on positions, such as `where(j < i, …, 0)`, to leave out work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import product

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.functions import REDUCTIONS
from tensorcalc.language.masks import idle_value, is_never_negative, renamed, solved_for, support, unmasked
from tensorcalc.language.positions import linear, tidy, unwrapped
from tensorcalc.language.rewriting import fresh_index, rewrite, substitute
from tensorcalc.language.shapes import size
from tensorcalc.language.statements import Define, Routine, Scatter, Statement, whole_reads
from tensorcalc.language.traversal import local_indices, walk
from tensorcalc.language.winners import contested_tensors
from tensorcalc.planning import costs
from tensorcalc.planning.checks import may_be_refused
from tensorcalc.planning.fusion import ALWAYS_STORABLE
from tensorcalc.planning.patterns import (
    as_exclusive_product,
    as_matrix_product,
    as_own_product,
    in_subscripts,
    is_bare,
)

#: A band is worth following if its index is this many times as long as it is wide.
_NARROW = 4


def _has_choices(statement: Statement) -> bool:
    return any([build.is_call(node, "where") for node in statement.nodes])


def along_bands(routine: Routine) -> Routine:
    """`sum[j](where(abs(i-j) <= 2, f(j), 0))` as a sum over the five values of `j - i`."""
    # Such a tensor may be too large to store, and its formula cannot stand for a padded load.
    avoided = {each.target for each in routine.statements if isinstance(each, Define) and each.indices[1:]}
    rule = partial(_along_band, avoided)
    return routine.with_statements(
        each.map(partial(rewrite, rule=rule)) if _has_choices(each) else each for each in routine.statements
    )


def _along_band(avoided: set[Tensor], node: Expression) -> Expression | None:
    if not isinstance(node, Reduce) or REDUCTIONS[node.reduction].identity is None:
        return None
    idle = build.identity(node.reduction, node.dtype)
    known = [each for each in support(node.body, idle) if linear(each).is_affine]
    for index, (lower, upper) in product(node.indices, product(known, repeat=2)):
        rising, gap = solved_for(lower, index), linear(build.add(lower, upper))
        if not (rising and rising[0] == 1 and rising[1].free) or gap.terms:
            continue
        if not (0 < _NARROW * (gap.offset + 1) <= index.length and _can_slide(node, index, avoided)):
            continue
        taken = [*[each for each in walk(node) if isinstance(each, Index)], *node.indices]
        offset = fresh_index(Index(index.name, build.integer(gap.offset + 1)), taken)
        position = tidy(build.subtract(offset, rising[1]))
        term = rewrite(node.body, partial(unmasked, known=(lower, upper)))
        term = substitute(rewrite(term, partial(_padded, index)), {index: position})
        rooms = position, tidy(build.subtract(index.length - 1, position))
        inside = [build.call("greater_equal", each, 0) for each in rooms if not is_never_negative(each, ())]
        indices = [offset if each is index else each for each in node.indices]
        banded = build.reduce(node.reduction, indices, build.where(build.conjunction(inside), term, idle))
        return _along_band(avoided, banded) or banded
    return None


def _can_slide(node: Reduce, index: Index, avoided: set[Tensor]) -> bool:
    """Whether the index may leave its range, with nothing worse than a masked term for a result."""
    for each in walk(node.body):
        if isinstance(each, Reduce) and index in each.indices:
            return False
        if index in each.free and isinstance(each, Load):
            moving = [subscript for subscript in each.subscripts if index in subscript.free]
            if not all([linear(unwrapped(subscript)).is_checked for subscript in moving]):
                return False
            if each.tensor in avoided and size(each.tensor) > ALWAYS_STORABLE:
                return False
        if index in each.free and may_be_refused(each):
            return False
    return True


def _padded(index: Index, node: Expression) -> Expression | None:
    if not isinstance(node, Load) or index not in node.free:
        return None
    subscripts = [
        each if index not in each.free or isinstance(each, Boundary) else Boundary("pad", unwrapped(each))
        for each in node.subscripts
    ]
    return Load(node.tensor, tuple(subscripts))


def with_masks_shared(routine: Routine) -> Routine:
    """A fused routine in which the masks of stored tensors reach their readers, and those of readers them."""
    if not any([_has_choices(each) and costs.is_large(each) for each in routine.statements]):
        return routine
    return routine.with_statements(_to_producers(routine, _to_readers(routine.statements)))


def _is_loop(statement: Statement) -> bool:
    is_special = (
        as_matrix_product(statement) or as_own_product(statement) or as_exclusive_product(statement.body)
    )
    return isinstance(statement, Define | Scatter) and not is_special and costs.is_large(statement)


def _margins(statement: Statement) -> list[Expression]:
    """Affine margins in two indices or more, outside which the statement's terms do not matter."""
    body, combine = statement.body, getattr(statement, "combine", "set")
    if (
        isinstance(body, Reduce)
        and REDUCTIONS[body.reduction].combine
        and set(body.indices).isdisjoint(statement.indices)
    ):
        combine, body = body.reduction, body.body
    found = support(body, idle_value(body) if combine == "set" else build.identity(combine, body.dtype))
    return [each for each in dict.fromkeys(found) if each.free[1:] and linear(each).is_affine]


def _masked(margins: Sequence[Expression], value: Expression) -> Expression:
    return build.where(
        build.conjunction([build.call("greater_equal", each, 0) for each in margins]),
        value,
        build.constant(0, value.dtype),
    )


def _to_readers(statements: Sequence[Statement]) -> list[Statement]:
    zeros: dict[Tensor, tuple[Define, list[Expression]]] = {}

    def rule(node: Expression) -> Expression | None:
        if not (isinstance(node, Load) and node.tensor in zeros and is_bare(node)):
            return None
        source, margins = zeros[node.tensor]
        renaming = dict(zip(source.indices, node.subscripts, strict=True))
        return _masked([renamed(each, renaming) for each in margins], node)

    result = []
    for statement in statements:
        if not zeros.keys().isdisjoint(statement.reads) and _is_loop(statement):
            masked = statement.map(partial(rewrite, rule=rule))
            statement = masked if len(_margins(masked)) > len(_margins(statement)) else statement
        body = statement.body
        is_zero_outside = not isinstance(body, Reduce) and build.is_constant(idle_value(body), 0)
        if isinstance(statement, Define) and is_zero_outside and (margins := _margins(statement)):
            zeros[statement.target] = statement, margins
        result.append(statement)
    return result


def _to_producers(routine: Routine, statements: Sequence[Statement]) -> list[Statement]:
    definitions = {each.target: each for each in statements if isinstance(each, Define)}
    whole_ones = {*routine.outputs, *contested_tensors(statements)}
    #: For each tensor, and each read of it, the margins outside which that read does not matter.
    wanted: defaultdict[Tensor, list[list[Expression]]] = defaultdict(list)
    result = []
    for statement in reversed(statements):
        reads = wanted[statement.target]
        own = _margins(statement)
        shared = [
            m for m in (reads[0] if reads else ()) if all([m in each for each in reads]) and m not in own
        ]
        if shared and statement.target not in whole_ones and _is_loop(statement):
            statement = statement.map(partial(_masked, shared))
            own = _margins(statement)
        whole_ones.update(whole_reads(statement))
        # A position is checked at all points, and a local index may have the name of one that is masked.
        nodes, checked = statement.nodes, in_subscripts(statement)
        local = local_indices(nodes)
        is_plain = len({*local, *statement.indices}) == len(local) + len(statement.indices)
        is_plain = is_plain and not any(map(may_be_refused, nodes))
        for load in statement.loads:
            if load.tensor in definitions:
                is_masked = is_plain and is_bare(load) and load not in checked
                renaming = dict(zip(load.free, definitions[load.tensor].indices, strict=False))
                margins = [each for each in own if is_masked and set(each.free) <= renaming.keys()]
                wanted[load.tensor].append([renamed(each, renaming) for each in margins])
        result.append(statement)
    return result[::-1]
