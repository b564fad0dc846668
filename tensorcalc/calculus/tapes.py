"""Chooses what the forward loop saves of each step. The reversed loop computes the rest again."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tensorcalc.calculus.log_sums import log_sums
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Constant, Expression, Load, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.sizes import typical
from tensorcalc.language.statements import Define, Factor, Lengthwise, Routine, Scan, Statement, indices_of
from tensorcalc.language.tables import is_little, with_loads_stored
from tensorcalc.language.traversal import loads, local_indices
from tensorcalc.language.winners import compared_winners

#: Writing a byte to a long tape and reading it back, in the additions of the table of functions.
_PER_BYTE = 3
#: An intermediate is saved only if it is at most this many times the size of what has to be.
_MOST_GROWTH = 4


def depending_on(tensors: Collection[Tensor], statements: Sequence[Statement]) -> set[Tensor]:
    found = set(tensors)
    for statement in statements:
        if not found.isdisjoint(statement.reads):
            found.add(statement.target)
    return found


def with_slices(
    joint: Routine, tables: Collection[Tensor], backward: Collection[Tensor]
) -> tuple[Routine, list[Tensor]]:
    """The routine with a statement for each load of a table, if all are little; and their targets."""
    read: dict[Tensor, dict[Load, None]] = {}
    for load in [load for statement in joint.statements for load in statement.loads]:
        if load.tensor in tables and load.tensor not in backward:
            read.setdefault(load.tensor, {})[load] = None
    chosen = {load for each in read.values() if is_little(list(each)) for load in each}
    block, stored, slices = Block.beside(joint), dict[Expression, Expression](), []
    for statement in joint.statements:
        if (
            isinstance(statement, Define)
            and statement.body in chosen
            and statement.body.free == statement.indices
        ):
            slices.append(statement.target)
            stored.setdefault(statement.body, Load(statement.target, statement.indices))
            block.statements.append(statement)
            continue
        for load in statement.loads:
            if load in chosen and load not in stored:
                stored[load] = piece = block.store(load, load.tensor.name)
                slices.append(piece.tensor)
        block.statements.append(with_loads_stored(statement, stored))
    return joint.with_statements(block.statements), slices


def choose_tapes(
    forward: Sequence[Statement],
    backward: Sequence[Statement],
    results: Sequence[Tensor],
    *,
    step: Tensor,
    fleeting: Sequence[Tensor],
    stacked: Collection[Tensor],
    recomputes: bool,
) -> list[Tensor]:
    """The forward tensors to save. `fleeting` ones cannot be computed again; `stacked` ones are free."""
    wanted = {*results, *[tensor for statement in backward for tensor in statement.reads]}
    varying = depending_on([step, *fleeting], forward)
    moving = depending_on(fleeting, forward)
    definitions = {statement.target: statement for statement in forward}
    # A maximum has to equal one of its terms, a logsumexp holds fewer digits than its parts, and the planner
    # has to see that a variation is zero.
    never = {*compared_winners([*forward, *backward]), *log_sums(forward)}
    for each in forward:
        is_extreme = isinstance(each, Lengthwise) and each.function in ("cummax", "cummin")
        if is_extreme or build.is_call(each.body, "variation"):
            never.add(each.target)
    saved = {*fleeting, *[tensor for tensor in stacked if tensor in varying and tensor not in never]}
    lengths = [length for tensor in varying for length in tensor.shape]
    lengths += [index.extent for each in forward if each.target in varying for index in indices_of(each)]
    is_symbolic = not all([isinstance(length, Constant) for length in lengths])
    if not recomputes:
        # A recurrence may have changed a table, and the vectors of equal values could come out as other ones.
        saved.update([each.target for each in forward if isinstance(each, Scan) and each.target in moving])
        factors = {each.target for each in forward if isinstance(each, Factor) and not is_symbolic}
        saved |= (factors & varying) - never

    def needed(saved: Collection[Tensor]) -> set[Tensor]:
        found = set(wanted)
        for statement in reversed(forward):
            if statement.target in found and statement.target not in saved:
                found.update(statement.reads)
        return found

    if not (recomputes or is_symbolic):
        room = {tensor: typical(size(tensor)) * tensor.dtype.itemsize for tensor in varying}
        work = {tensor: _work(definitions[tensor]) for tensor in varying if tensor in definitions}
        most = _MOST_GROWTH * sum([room[tensor] for tensor in needed(saved) & saved])

        def cost(saved: Collection[Tensor]) -> float:
            return sum(
                [
                    _PER_BYTE * room[tensor] * (tensor not in stacked)
                    if tensor in saved
                    else work.get(tensor, 0)
                    for tensor in needed(saved) & varying
                ]
            )

        choices = [
            each.target
            for each in reversed(forward)
            if each.target in varying - saved - never and room[each.target] <= most
        ]
        least = cost(saved)
        for tensor in (*choices, *choices):
            if (own := cost(saved ^ {tensor})) < least:
                saved, least = saved ^ {tensor}, own
    kept = needed(saved) & saved
    return [tensor for tensor in dict.fromkeys([*fleeting, *definitions]) if tensor in kept]


def _work(statement: Statement) -> int:
    nodes = statement.nodes
    local = local_indices(nodes)
    calls = [FUNCTIONS[node.function].cost for node in nodes if isinstance(node, Call)]
    return typical(volume((*statement.indices, *local))) * (sum(calls) + len(loads(statement.body)) // 3)
