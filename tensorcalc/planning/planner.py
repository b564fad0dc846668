"""The planner's passes, in order. Each takes a routine and gives one that computes the same."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from tensorcalc.language.flatten import flatten
from tensorcalc.language.reusing import without_reuse
from tensorcalc.language.scans import with_bodies
from tensorcalc.language.simplify import simplify
from tensorcalc.language.statements import Define, Routine, Scan
from tensorcalc.language.verifier import verified
from tensorcalc.language.winners import is_contested, repeats_a_contest, with_contests_marked
from tensorcalc.language.zeros import without_variations
from tensorcalc.planning.aligning import aligned
from tensorcalc.planning.convolutions import with_convolutions
from tensorcalc.planning.costs import is_large
from tensorcalc.planning.factorising import factorised_in_bodies, factorised_once, with_subsets
from tensorcalc.planning.fusion import COSTLY, fuse, hoist, is_costly, with_shared_terms_stored
from tensorcalc.planning.hoisting import hoisted_from_loops
from tensorcalc.planning.inversion import lower_rotations
from tensorcalc.planning.lowering import (
    inline_scalings,
    lower_powers,
    lower_reductions,
    lower_scattered_maxima,
    on_diagonals_alone,
    without_broadcasts,
)
from tensorcalc.planning.masking import along_bands, with_masks_shared
from tensorcalc.planning.ordering import order_products, store_operands
from tensorcalc.planning.paths import THOROUGH, Optimize, Path
from tensorcalc.planning.regrouping import regrouped
from tensorcalc.planning.rolling import with_rolled_tables
from tensorcalc.planning.selections import with_selections_in_blocks
from tensorcalc.planning.symmetry import symmetrise_factors
from tensorcalc.planning.target import Target

Pass: TypeAlias = Callable[[Routine], Routine]

#: What only the deriver needs, and no target knows.
PLACEHOLDERS = ("variation", "stop_gradient", "warn_if", "logsumexp", "mean")


def _through(routine: Routine, *passes: Pass) -> Routine:
    for each in passes:
        if (changed := each(routine)) is not routine:
            routine = verified(changed, getattr(each, "func", each).__name__)
    return routine


def order(routine: Routine, optimize: Optimize = None) -> tuple[Routine, list[Path]]:
    """A flat routine whose products have two factors each, and the path of each product as it is written."""
    plain = _through(routine, simplify)
    ordered, paths = _as_written(plain, optimize)
    if optimize in (None, THOROUGH) and (cheaper := _regrouped(plain)) is not plain:
        ordered = _as_written(cheaper, optimize)[0]
    return ordered, paths


def _regrouped(routine: Routine) -> Routine:
    return _through(routine, partial(with_bodies, change=_regrouped), regrouped)


def _as_written(routine: Routine, optimize: Optimize) -> tuple[Routine, list[Path]]:
    paths: list[Path] = []

    def in_bodies(body: Routine) -> Routine:
        ordered, own = (body, []) if "order" in body.settled else _as_written(body, optimize)
        paths.extend(own)
        return ordered

    ordered = _through(
        routine,
        simplify,
        along_bands,
        partial(with_bodies, change=in_bodies),
        partial(order_products, optimize=optimize, paths=paths),
        flatten,
        simplify,
        store_operands,
        simplify,
    )
    ordered.settled.add("order")
    return ordered, paths


def reordered(routine: Routine) -> Routine:
    """For the products that a derivative or a pass has made."""
    return routine if "order" in routine.settled else _as_written(routine, None)[0]


def lower(routine: Routine) -> Routine:
    """A flat, ordered routine without what only the deriver needs."""
    if any([isinstance(statement, Scan) for statement in routine.statements]):
        routine = _through(routine, reordered, factorised_in_bodies, hoisted_from_loops, with_rolled_tables)
    return _lowered(routine)


def _lowered(routine: Routine) -> Routine:
    lowered = _through(
        routine,
        partial(with_bodies, change=_lowered),
        without_variations,
        lower_reductions,
        lower_scattered_maxima,
        lower_rotations,
        without_broadcasts,
        simplify,
        inline_scalings,
        reordered,
        symmetrise_factors,
        simplify,
        factorised_once,
        aligned,
        with_contests_marked,
    )
    return verified(lowered, "lowering", PLACEHOLDERS)


def with_small_terms_shared(routine: Routine) -> Routine:
    """Kernels share a costly term by sharing a pass. Statements that are too small for one store it."""
    small = [
        each
        for each in routine.statements
        if isinstance(each, Define)
        and any(map(is_costly, each.nodes))
        and not (any(map(is_contested, each.nodes)) or is_large(each))
    ]
    return _through(routine, partial(with_shared_terms_stored, readers=small, least_cost=COSTLY))


def fused(routine: Routine, budget: int, target: Target) -> Routine:
    """A lowered routine with only the statements to store. Those beyond `budget` entries are avoided."""
    routine = with_bodies(routine, partial(fused, budget=budget, target=target))
    routine = _through(routine, with_convolutions if target.compiles else without_reuse)
    for repeats_contests in (target.compiles, False):
        result = _through(
            routine,
            partial(fuse, budget=budget, repeats_contests=repeats_contests, compiles=target.compiles),
            partial(hoist, budget=budget),
            lower_powers,
            on_diagonals_alone,
        )
        if all([target.can_compile(each) for each in result.statements if repeats_a_contest(each)]):
            break
    if target.compiles:
        result = _through(result, with_masks_shared, with_subsets)
    # A library that unrolls loops gains nothing by blocks.
    is_cut = target.block < sys.maxsize
    return _through(result, partial(with_selections_in_blocks, budget=budget)) if is_cut else result
