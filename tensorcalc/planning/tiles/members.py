"""Finds whether the members along one axis of a recurrence can take their steps apart from each other."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tensorcalc.language import build
from tensorcalc.language.expressions import Expression, Index, Load, Reduce, Tensor
from tensorcalc.language.positions import padding
from tensorcalc.language.scans import Open
from tensorcalc.language.statements import Define, Port, Scatter
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.checks import checks_for
from tensorcalc.planning.cutting import can_slice, index_over
from tensorcalc.planning.tiles.grouping import ports_read


@dataclass(frozen=True, slots=True)
class Members:
    """What a tile has of each tensor that changes: a piece, a share, or else all of it."""

    #: Each statement of the body, with its index that runs over the members if it has one.
    statements: Mapping[Define | Scatter, Index | None]
    #: The tensors of which a tile has a piece, and along which axis.
    axes: Mapping[Tensor, int]
    #: The sums over the members, and what is linear in those. The tiles' shares of one add up to it.
    shared: Collection[Tensor]

    def port(self, tensor: Tensor, like: Tensor) -> Port:
        return Port(tensor, self.axes.get(like), "sum" if like in self.shared else None)


def changing(loop: Open) -> list[Tensor]:
    return [*[each.before for each in loop.carries], *[each.target for each in loop.statements]]


def members_of(loop: Open, extent: Expression) -> Members | None:
    """None if a member reads what another has computed, or if a step can be refused."""
    axes = {each: each.shape.index(extent) for each in changing(loop) if extent in each.shape}
    statements = dict[Define | Scatter, Index | None]()
    for each in loop.statements:
        if not isinstance(each, Define | Scatter) or any(checks_for(each)):
            return None
        if each.target in axes:
            index = index_over(Load(each.target, each.subscripts), axes[each.target])
            is_cut = index is not None and can_slice(each, index)
        else:
            local = [own for node in each.nodes if isinstance(node, Reduce) for own in node.indices]
            found = {own for own in (*each.indices, *local) if own.extent is extent}
            index, is_cut = next(iter(found), None), len(found) < 2
        if not is_cut or any(
            [axes.get(port.tensor, port.axis) != port.axis for port in ports_read(each, index)]
        ):
            return None
        statements[each] = index
    shared = _made_from(
        loop, {each.target for each, index in statements.items() if index and each.target not in axes}
    )
    adds_up = all(
        [_adds_up(each, index, shared) for each, index in statements.items() if each.target in shared]
    )
    is_closed = {each.after for each in loop.carries}.issubset(changing(loop))
    return Members(statements, axes, shared) if adds_up and is_closed and shared.isdisjoint(axes) else None


def _made_from(loop: Open, tensors: set[Tensor]) -> set[Tensor]:
    """These, and all that depends on them, in the same step or in a later one."""
    found = set(tensors)
    for each in loop.statements:
        found.update(() if found.isdisjoint(each.reads) else [each.target])
    found.update([each.before for each in loop.carries if each.after in found])
    return found if found == tensors else _made_from(loop, found)


def _adds_up(statement: Define | Scatter, index: Index | None, shared: Collection[Tensor]) -> bool:
    """Whether the statement's results for the tiles add up to its result for all the members."""

    def is_plain(node: Expression) -> bool:
        """No share is in it, and no sum over the members."""
        has_sum = any([isinstance(each, Reduce) and index in each.indices for each in walk(node)])
        return not (has_sum or any([load.tensor in shared for load in loads(node)]))

    def is_share(node: Expression) -> bool:
        if isinstance(node, Load):
            return node.tensor in shared and not padding(node.subscripts)
        if isinstance(node, Reduce):
            return node.reduction == "sum" and index in node.indices and is_plain(node.body)
        parts = [each for each in node.children if not is_plain(each)]
        if build.is_call(node, "multiply", "mul_no_nan"):
            return len(parts) == 1 and is_share(parts[0])
        return build.is_call(node, "add", "negative") and all(map(is_share, node.children))

    # A tile that took a position from its own share would go to another entry than the others.
    positions = [*statement.subscripts, *[each for load in statement.loads for each in load.subscripts]]
    if statement.target.dtype.kind not in "fc" or not all(map(is_plain, positions)):
        return False
    if isinstance(statement, Define):
        return is_share(statement.body)
    if index in statement.indices:
        is_linear = statement.combine == "sum" and is_plain(statement.body)
    else:
        is_linear = statement.combine in ("sum", "set") and is_share(statement.body)
    return is_linear and statement.base in (None, *shared)
