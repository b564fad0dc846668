"""Finds the positions that come from arrays, and so must be checked on every call."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tensorcalc.language.build import is_call
from tensorcalc.language.expressions import Expression, Index, Load, free_indices
from tensorcalc.language.positions import Linear, allowed_positions, linear, unwrapped
from tensorcalc.language.statements import Scatter, Statement, volume
from tensorcalc.limits import FARTHEST
from tensorcalc.planning.plan import Check, ReachCheck


def checks_for(statement: Statement) -> Iterator[Check]:
    """The checks that `statement` needs, those of inner index arrays first."""
    if not volume(statement.indices):
        return
    accesses = list(statement.loads)
    if isinstance(statement, Scatter):
        accesses.append(Load(statement.target, statement.subscripts))
    for access in accesses:
        for axis, subscript in enumerate(access.subscripts):
            if isinstance(subscript, Index):
                continue
            allowed = allowed_positions(subscript, access.tensor.lengths[axis])
            form = linear(unwrapped(subscript))
            if form.is_affine:
                continue
            # Indices that no index array depends on only widen the range, and need no loop.
            entangled = free_indices(term for term in form.terms if not isinstance(term, Index))
            loose: dict[Expression, int] = {
                term: n for term, n in form.terms.items() if isinstance(term, Index) and term not in entangled
            }
            rest = Linear({term: n for term, n in form.terms.items() if term not in loose}, 0)
            lowest, highest = Linear(loose, form.offset).bounds()
            # The check below adds `lowest` and `highest` exactly, so a lone term cannot overflow before it.
            is_lone = list(rest.terms.values()) == [1] and (allowed is not None or not (lowest or highest))
            yield from _reach_checks(rest, is_lone, access.tensor.name, axis)
            if allowed is not None:
                yield Check(rest.expression(), lowest, highest, allowed, access.tensor.name, axis)


def _reach_checks(form: Linear, is_lone: bool, tensor: str, axis: int) -> Iterator[Check]:
    scale = sum(map(abs, form.terms.values()))
    for term in form.terms:
        stored = term.children[0].dtype if is_call(term, "cast") else term.dtype
        if stored == np.uint64 or not (
            is_lone or isinstance(term, Index) or scale << 8 * stored.itemsize < 2**31
        ):
            yield ReachCheck(
                term, 0, 0, range(0 if stored.kind == "u" else -FARTHEST, FARTHEST), tensor, axis, scale
            )
