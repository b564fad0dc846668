"""Keeps a subscript inside its axis at the points that a dependent range leaves out."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcalc.binding.environment import Environment
from tensorcalc.binding.steps import over_indices
from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Index
from tensorcalc.language.masks import is_never_negative, margins
from tensorcalc.language.positions import disguised, is_padded, linear, tidy, unwrapped


def confined(
    subscript: Expression, length: Expression, mask: Sequence[Expression], environment: Environment
) -> Expression:
    """A subscript that is the same and is checked where the conditions of `mask` hold, and safe elsewhere.

    Where it can be proved now that the points of the mask stay inside, padding takes care of the others.
    Otherwise the subscript is computed, and so checked on each call.
    """
    if isinstance(subscript, Boundary) and not subscript.margins:
        return subscript
    position = unwrapped(subscript)
    before, after = subscript.margins if isinstance(subscript, Boundary) else (build.ZERO, build.ZERO)
    if environment.symbolic:
        # Nothing can be proved of unknown lengths. The program itself is checked when it runs.
        if all([isinstance(term, Index) or not term.free for term in linear(position).terms]):
            return subscript if isinstance(subscript, Index) and len(mask) < 2 else Boundary("pad", position)
    else:
        rooms = [build.add(position, before), build.add(length, after, -1, build.negative(position))]
        known = [each for condition in mask for each in margins(condition)[0]]
        rooms, known = ([tidy(over_indices(n, environment.levels)) for n in each] for each in (rooms, known))
        if all([is_never_negative(each, ()) for each in rooms]):
            return subscript
        if all([is_never_negative(each, known) for each in rooms]):
            return Boundary("pad", position)
    checked = build.where(build.conjunction(mask), position, 0)
    checked = disguised(checked) if linear(checked).is_checked else checked
    return Boundary("pad", checked, (before, after)) if is_padded(subscript) else checked
