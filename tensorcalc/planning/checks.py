"""Finds the positions that come from arrays, and so must be checked on every call."""

from __future__ import annotations

from collections.abc import Iterator

from tensorcalc.language.expressions import Expression, Index, Load, free_indices
from tensorcalc.language.positions import Linear, allowed_positions, linear, unwrapped
from tensorcalc.language.statements import Scatter, Statement, volume
from tensorcalc.planning.plan import Check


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
            if allowed is None or form.is_affine:
                continue
            # Indices that no index array depends on only widen the range, and need no loop.
            entangled = free_indices(term for term in form.terms if not isinstance(term, Index))
            loose: dict[Expression, int] = {
                term: n for term, n in form.terms.items() if isinstance(term, Index) and term not in entangled
            }
            rest = Linear({term: n for term, n in form.terms.items() if term not in loose}, 0)
            lowest, highest = Linear(loose, form.offset).bounds()
            yield Check(rest.expression(), lowest, highest, allowed, access.tensor.name, axis)
