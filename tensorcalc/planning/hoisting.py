"""Moves work out of recurrences: what is the same at every step, and products that can wait or need not."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Call, Constant, Expression, Load, Tensor
from tensorcalc.language.positions import linear, unwrapped
from tensorcalc.language.scans import Open, close, opened, rewrite_scans, with_bodies
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Define, Factor, Routine, Scan, Statement
from tensorcalc.language.traversal import loads, walk
from tensorcalc.planning.checks import may_be_refused
from tensorcalc.planning.fusion import ALWAYS_STORABLE, COSTLY, cost, storing
from tensorcalc.planning.stacking import with_products_after, with_products_before

#: A formula of more nodes is not searched for parts to move.
_LONGEST = 100


def hoisted_from_loops(routine: Routine) -> Routine:
    """The routine is flat."""
    hoisted = rewrite_scans(with_bodies(routine, hoisted_from_loops), _hoist)
    return routine if hoisted is routine else simplify(hoisted)


def _hoist(results: Sequence[Scan], block: Block) -> None:
    before, after, loop = block.within(), block.within(), opened(results, block)
    new = with_products_after(with_products_before(_without_invariants(loop, before), before), after)
    if before.statements or after.statements:
        block.statements += before.statements
        close(new, block)
        block.statements += after.statements
    else:
        block.statements += results


def _without_invariants(loop: Open, block: Block) -> Open:
    fixed, kept = set(loop.fixed), list[Statement]()

    def is_worth_moving(node: Expression) -> bool:
        read = [load.tensor for load in loads(node)]
        if not (isinstance(node, Call) and node.dtype.kind in "fc" and read and fixed.issuperset(read)):
            return False
        return cost(node) >= COSTLY and _is_modest(volume(node.free), read) and not may_fail(walk(node))

    may_not_run, visit = loop.stepping.is_limited, storing(is_worth_moving, block)
    may_fail = partial(_may_fail, may_not_run=may_not_run)
    for statement in loop.statements:
        # A constant or a view costs nothing where it is used.
        is_free = isinstance(statement, Define) and isinstance(statement.body, Constant | Load)
        is_safe = not may_not_run or (isinstance(statement, Define) and not may_fail(statement.nodes))
        is_safe = is_safe or (isinstance(statement, Factor) and statement.function.startswith("factorise"))
        is_modest = isinstance(statement, Scan | Factor) or _is_modest(
            size(statement.target), statement.reads
        )
        if fixed.issuperset(statement.reads) and is_safe and is_modest and not is_free:
            block.statements.append(statement)
            fixed.add(statement.target)
        else:
            kept.append(statement.map(visit) if len(statement.nodes) <= _LONGEST else statement)
    return replace(loop, statements=kept)


def _is_modest(entries: int, read: Collection[Tensor]) -> bool:
    return entries <= ALWAYS_STORABLE or any([entries <= size(each) for each in read])


def _may_fail(nodes: Sequence[Expression], may_not_run: bool) -> bool:
    """Whether it has a position to check, the argument of `int`, or the exponent of an integer."""
    positions = [unwrapped(each) for node in nodes if isinstance(node, Load) for each in node.subscripts]
    # A position that moves with an outer loop was checked only for the steps at which this one runs.
    is_safe = [form.is_affine if may_not_run else form.is_checked for form in map(linear, positions)]
    return any(map(may_be_refused, nodes)) or not all(is_safe)
