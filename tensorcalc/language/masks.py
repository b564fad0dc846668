"""Masks on positions: where a term counts, and how far that lets an index go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensorcalc.language import build
from tensorcalc.language.expressions import INTEGER, Call, Constant, Expression, Index
from tensorcalc.language.positions import Linear, linear, tidy, whole
from tensorcalc.language.rewriting import substitute
from tensorcalc.language.traversal import walk

_OPPOSITES = {"less": "greater_equal", "less_equal": "greater", "equal": "not_equal"}
_OPPOSITES |= {other: name for name, other in _OPPOSITES.items()}
_MOST_TRIED = 64


def margins(condition: Expression, holds: bool = True) -> tuple[list[Expression], bool]:
    """Integers of which none is negative where `condition` is `holds`, and whether they say all that it does.

    For `abs(i - j) <= 2` they are `2 - i + j` and `2 + i - j`.
    """
    if build.is_call(condition, "logical_not"):
        return margins(condition.arguments[0], not holds)
    if build.is_call(condition, "logical_and" if holds else "logical_or"):
        parts = [margins(each, holds) for each in condition.arguments]
        return [each for found, _ in parts for each in found], all([is_all for _, is_all in parts])
    if not (build.is_call(condition, *_OPPOSITES) and condition.arguments[0].dtype == INTEGER):
        return [], False
    relation = condition.function if holds else _OPPOSITES[condition.function]
    left, right = condition.arguments[:: -1 if relation.startswith("less") else 1]
    if relation == "not_equal" or not all(map(_is_modest, (left, right))):
        return [], False
    gap = _sorted(build.subtract(build.subtract(left, right), 0 if "equal" in relation else 1))
    gaps = [gap, _sorted(build.negative(gap))] if relation == "equal" else [gap]
    return [each for gap in gaps for each in _without_kinks(gap)], True


def _sorted(number: Expression) -> Expression:
    """The number with its indices in the order of their names, so that equal margins are the same node."""
    form = linear(number)
    terms = sorted(form.terms.items(), key=lambda item: getattr(item[0], "name", "~"))
    return Linear(dict(terms), form.offset).expression()


def renamed(margin: Expression, indices: Mapping[Index, Expression]) -> Expression:
    return _sorted(substitute(margin, indices))


def _is_modest(number: Expression) -> bool:
    """Whether no constant in it is so large that a difference could wrap."""
    return all([abs(node.value) < 2**60 for node in walk(number) if isinstance(node, Constant)])


def _without_kinks(margin: Expression) -> list[Expression]:
    """A margin that is the least of several, as `n - abs(i)` and `min(a, b) - i` are, stands for them all."""
    for term, scale in linear(margin).terms.items():
        if (
            isinstance(term, Call)
            and term.free
            and term.function in (("min",) if scale > 0 else ("max", "abs"))
        ):
            first, second = term.arguments[0], term.arguments[-1]
            rest = build.subtract(margin, build.multiply(scale, term))
            sides = (first, build.negative(first) if term.function == "abs" else second)
            if len(walk(margin)) <= _MOST_TRIED // 4:
                return [
                    each
                    for side in sides
                    for each in _without_kinks(_sorted(build.add(rest, build.multiply(scale, side))))
                ]
    return [margin]


def solved_for(margin: Expression, index: Index) -> tuple[int, Expression] | None:
    """The margin as `scale*index + rest`, if `rest` does not depend on the index."""
    form = linear(margin)
    rest = Linear({term: n for term, n in form.terms.items() if term is not index}, form.offset).expression()
    return (form.terms[index], rest) if index in form.terms and index not in rest.free else None


def always_holds(condition: Expression) -> bool:
    found, is_all = margins(condition)
    return is_all and all([is_never_negative(each, ()) for each in found])


def is_never_negative(number: Expression, known: Sequence[Expression]) -> bool:
    """Whether that is sure at all the points at which none of the `known` margins is negative.

    It is if taking some of those margins off leaves a number that is nowhere negative.
    """
    pending = [(number, tuple(known))]
    for remainder, unused in pending:
        form = linear(remainder)
        if _least(form) >= 0:
            return True
        for place, margin in enumerate(unused if len(pending) < _MOST_TRIED else ()):
            for term, scale in linear(margin).terms.items():
                times = (own := form.terms.get(term, 0)) // scale
                if times > 0 and times * scale == own:
                    less = tidy(build.subtract(remainder, build.multiply(times, margin)))
                    pending.append((less, unused[:place] + unused[place + 1 :]))
    return False


def _least(form: Linear) -> int:
    """Or -1, if it is not known."""
    least = form.offset
    for term, scale in form.terms.items():
        if not isinstance(term, Index) or (scale < 0 and not isinstance(term.extent, Constant)):
            return -1
        least += 0 if scale > 0 else scale * (whole(term.extent) - 1)
    return least


def idle_value(value: Expression) -> Constant:
    """The number that a masked value has outside its mask."""
    branches = value.arguments[:0:-1] if build.is_call(value, "where") else ()
    return next((each for each in branches if isinstance(each, Constant)), build.constant(0, value.dtype))


def support(term: Expression, idle: Constant) -> list[Expression]:
    """Margins of which none is negative where `term` differs from the number `idle`."""
    found: dict[Expression, list[Expression]] = {}
    for node in walk(term):
        found[node] = _support(node, idle, found) if isinstance(node, Call) else []
    return found[term]


def _support(node: Call, idle: Constant, found: dict[Expression, list[Expression]]) -> list[Expression]:
    parts = [found[each] for each in node.arguments]
    if node.function == "where":
        condition, chosen, otherwise = node.arguments
        if build.is_constant(otherwise, idle.value):
            return margins(condition)[0] + parts[1]
        if build.is_constant(chosen, idle.value):
            return margins(condition, holds=False)[0] + parts[2]
        return [each for each in parts[1] if each in parts[2]]
    if node.function == "contested":
        return parts[0]
    if idle.value != 0:
        return []
    # A plain product with a zero is no zero if another factor is NaN or infinite.
    varying = [found[each] for each in node.arguments if not _is_finite(each)]
    if node.function in ("mul_no_nan", "negative", "cast", "conj", "real", "imag") or (
        node.function == "multiply" and (len(varying) == 1 or node.dtype.kind in "iu")
    ):
        return [each for part in parts for each in part]
    if node.function in ("add", "multiply") and varying:
        others = parts if node.function == "add" else varying
        return [each for each in others[0] if all([each in part for part in others])]
    return []


def _is_finite(node: Expression) -> bool:
    return isinstance(node, Constant) and abs(node.value) < 2**120


def unmasked(node: Expression, known: Sequence[Expression]) -> Expression | None:
    """A rule for `rewrite`: the branch that a choice takes where none of the `known` margins is negative."""
    if build.is_call(node, "where"):
        for holds, branch in zip((True, False), node.arguments[1:], strict=True):
            found, is_all = margins(node.arguments[0], holds)
            if is_all and all([each in known for each in found]):
                return branch
    return None
