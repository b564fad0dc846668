"""The planner's passes, in order."""

from __future__ import annotations

from tensorcalc.calculus.diagonals import on_its_diagonals
from tensorcalc.calculus.flatten import flatten
from tensorcalc.calculus.simplify import simplify
from tensorcalc.calculus.zeros import without_variations
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.statements import Routine
from tensorcalc.planning.fusion import fuse, hoist
from tensorcalc.planning.inversion import lower_rotations
from tensorcalc.planning.lowering import inline_scalings, lower_powers, lower_reductions
from tensorcalc.planning.ordering import order_products, store_operands
from tensorcalc.planning.paths import Optimize, Path
from tensorcalc.planning.symmetry import symmetrise_factors


def order(routine: Routine, optimize: Optimize = None) -> tuple[Routine, list[Path]]:
    """A flat routine whose products have two factors each, and the path of each product."""
    ordered, paths = order_products(simplify(routine), optimize)
    return simplify(store_operands(simplify(flatten(ordered)))), paths


def lower(routine: Routine) -> Routine:
    """A flat, ordered routine without what only the deriver needs."""
    ordered = order(
        inline_scalings(simplify(lower_rotations(lower_reductions(without_variations(routine)))))
    )[0]
    joined = symmetrise_factors(ordered)
    return ordered if joined == ordered else simplify(joined)


def fused(routine: Routine, budget: int) -> Routine:
    """A lowered routine with only the statements to store. Those beyond `budget` entries are avoided."""
    routine = hoist(fuse(routine, budget), budget)
    statements = [
        each.map(lambda expression: rewrite(expression, lower_powers)) for each in routine.statements
    ]
    return routine.with_statements(map(on_its_diagonals, statements))
