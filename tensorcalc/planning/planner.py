"""The planner's passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tensorcalc.language.diagonals import on_its_diagonals
from tensorcalc.language.flatten import flatten
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Routine
from tensorcalc.language.verifier import verified
from tensorcalc.language.winners import repeats_a_contest, with_contests_marked
from tensorcalc.language.zeros import without_variations
from tensorcalc.planning.fusion import fuse, hoist
from tensorcalc.planning.inversion import lower_rotations
from tensorcalc.planning.lowering import (
    inline_scalings,
    lower_powers,
    lower_reductions,
    lower_scattered_maxima,
)
from tensorcalc.planning.ordering import order_products, store_operands
from tensorcalc.planning.paths import Optimize, Path
from tensorcalc.planning.symmetry import symmetrise_factors
from tensorcalc.planning.target import Target

#: What only the deriver needs, and no executor knows.
PLACEHOLDERS = ("variation", "stop_gradient", "logsumexp", "mean")


def _through(routine: Routine, passes: Sequence[Callable[[Routine], Routine]]) -> Routine:
    for each in passes:
        routine = verified(each(routine), getattr(each, "func", each).__name__)
    return routine


def order(routine: Routine, optimize: Optimize = None) -> tuple[Routine, list[Path]]:
    """A flat routine whose products have two factors each, and the path of each product."""
    ordered, paths = order_products(_through(routine, [simplify]), optimize)
    return _through(verified(ordered, "ordering"), [flatten, simplify, store_operands, simplify]), paths


def lower(routine: Routine) -> Routine:
    """A flat, ordered routine without what only the deriver needs."""
    passes = [without_variations, lower_reductions, lower_scattered_maxima, lower_rotations, simplify]
    ordered = order(_through(routine, [*passes, inline_scalings]))[0]
    joined = _through(ordered, [symmetrise_factors])
    return verified(
        with_contests_marked(ordered if joined == ordered else simplify(joined)), "lowering", PLACEHOLDERS
    )


def fused(routine: Routine, budget: int, target: Target) -> Routine:
    """A lowered routine with only the statements to store. Those beyond `budget` entries are avoided."""
    for repeats_contests in (target.compiles, False):
        passes = [
            partial(fuse, budget=budget, repeats_contests=repeats_contests),
            partial(hoist, budget=budget),
        ]
        result = _through(routine, [*passes, _finished])
        if all([target.can_compile(each) for each in result.statements if repeats_a_contest(each)]):
            break
    return result


def _finished(routine: Routine) -> Routine:
    statements = [
        each.map(lambda expression: rewrite(expression, lower_powers)) for each in routine.statements
    ]
    return routine.with_statements(map(on_its_diagonals, statements))
