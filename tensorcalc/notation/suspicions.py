"""Statements that have one meaning here, though their writer probably had another in mind."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tensorcalc.language.along import reads_reduced_value
from tensorcalc.language.expressions import (
    Boundary,
    Constant,
    Expression,
    Index,
    Load,
    Reduce,
    Size,
    free_indices,
)
from tensorcalc.language.syntax import Assignment
from tensorcalc.language.traversal import loads, walk
from tensorcalc.notation.ambiguity import function_of, is_square, term_inside_a_sum
from tensorcalc.notation.words import COMPARISONS


def _affine(node: Expression) -> dict[Expression | None, float] | None:
    """The coefficient of each index, and under None the rest if it is a number. None if not affine."""
    if isinstance(node, Index) or not node.free:
        return {node: 1} if node.free else {None: node.value.real if isinstance(node, Constant) else 0}
    parts, function = list(map(_affine, node.children)), function_of(node)
    scales = [each.value.real for each in node.children if isinstance(each, Constant)]
    if function == "multiply" and len(scales) == 1 == len(parts) - 1:
        parts = [part for part, each in zip(parts, node.children, strict=True) if each.free]
    elif function not in ("add", "negative"):
        return None
    scale = scales[0] if function == "multiply" else -1 if function == "negative" else 1
    total = defaultdict[Expression | None, float](int)
    for part in parts:
        if part is None:
            return None
        for key, coefficient in part.items():
            total[key] += scale * coefficient
    return total


def _drift(node: Expression) -> float | None:
    """How much it grows if every index grows by one."""
    form = _affine(node)
    return None if form is None else sum([n for key, n in form.items() if key])


def counted_from_one(statement: Assignment) -> str | None:
    """What in it Julia reads differently, since its positions start at 1."""
    roots = [each for each in (statement.body, statement.finaliser) if each]
    nodes = walk(*roots)
    own = [axis.subscript for axis in statement.axes if not axis.length]
    for subscript in [*own, *[each for node in nodes if isinstance(node, Load) for each in node.subscripts]]:
        position = subscript.position if isinstance(subscript, Boundary) else subscript
        form = _affine(position)
        if not position.free:
            return "a fixed position"
        if form and any([abs(n) != 1 for key, n in form.items() if key]):
            return "a stride"
        # In a new array, a window's shift only renumbers the result.
        is_renumbered = statement.operator == ":=" and getattr(subscript, "kind", "pad") == "pad"
        if form and _drift(position) != 1 and not is_renumbered:
            return "a sum of positions"
    if any([isinstance(node, Size) for node in nodes]):
        return "`size`"
    if any([function_of(node) == "remainder" for node in nodes]):
        return "`%`"
    return "a position as a value" if any(map(_uses_position, roots)) else None


def _uses_position(node: Expression) -> bool:
    """`i - j` and `i < j` are the same wherever positions start."""
    if isinstance(node, Load):
        return False
    drifts = list(map(_drift, node.children))
    if function_of(node) in COMPARISONS.values() and None not in drifts:
        return drifts[0] != drifts[1]
    if function_of(node) == "add":
        others = [each for each, drift in zip(node.children, drifts, strict=True) if drift is None]
        return bool(sum(filter(None, drifts))) or any(map(_uses_position, others))
    return bool(drift) if (drift := _drift(node)) is not None else any(map(_uses_position, node.children))


def has_integer_labels(statement: Assignment) -> bool:
    def numbers(load: Load) -> list[object]:
        forms = [_affine(each) for each in load.subscripts if not each.free]
        return [form[None] for form in forms if form and form[None]]

    read = loads(statement.body)
    counts = Counter([number for load in read for number in set(numbers(load))])
    is_all = any([load.subscripts and len(numbers(load)) == len(load.subscripts) for load in read])
    return is_all or any([count > 1 for count in counts.values()])


def _uses(node: Expression, index: Index) -> set[int]:
    """How often the terms of `node` have the index. A square has its indices twice."""
    if index not in node.free:
        return {0}
    if isinstance(node, Index):
        return {1}
    counts = [_uses(each, index) for each in node.children if index in each.free]
    if function_of(node) in ("add", "where"):
        return set().union(*counts)
    total = {0}
    for own in counts * (1 + is_square(node)):
        total = {min(3, one + two) for one in total for two in own}
    return total


def unpaired(statement: Assignment, written: Expression) -> tuple[Index, int] | None:
    """Under `@tensor`, an index that `written` leaves to be summed and a term has once, or 3 for more."""
    own = set(walk(written))
    for node in walk(statement.body):
        for index in node.indices if isinstance(node, Reduce) and node not in own else ():
            if index in written.free and (odd := _uses(node.children[0], index) - {0, 2}):
                return index, min(odd)
    return None


def _whole_sum(node: Expression) -> Expression:
    """Without the signs and the plain factors round it."""
    varying = [each for each in node.children if each.free]
    is_scaled = function_of(node) in ("negative", "multiply") or (
        function_of(node) == "divide" and node.children[0].free
    )
    return _whole_sum(varying[0]) if is_scaled and len(varying) == 1 else node


def cut_range(statement: Assignment) -> Index | None:
    """A summed index whose range a shift in one term cuts for another, as in `x[t]^2 + (x[t+1] - x[t])^2`."""
    total = _whole_sum(statement.body)
    if function_of(total) != "add" or all([isinstance(_whole_sum(each), Load) for each in total.children]):
        return None
    stated = [clause.index for clause in statement.clauses]
    for index in [each for each in statement.reduced if each not in stated]:
        spans = [_span(term, index) for term in total.children if index in term.free]
        if spans and min(spans) < _span(total, index):
            return index
    return None


def _span(node: Expression, index: Index) -> float:
    """The most that two shifts of the index differ by, on one axis of one tensor."""
    shifts = defaultdict(list)
    for load in loads(node):
        for axis, subscript in enumerate(load.subscripts):
            if subscript.free == (index,) and (form := _affine(subscript)) and form[index] == 1:
                shifts[load.tensor.name, axis].append(form.get(None, 0))
    return max([max(own) - min(own) for own in shifts.values()], default=0)


def quotient_of_sums(statement: Assignment) -> Expression | None:
    """A quotient with a whole contraction above the line, and one below that has a letter in common."""
    for node in _quotients(statement.body):
        above, below = node.children
        sides = [[index for index in statement.reduced if index in side.free] for side in (above, below)]
        is_whole = all([_uses(node.children[n], index) == {2} for n in (0, 1) for index in sides[n]])
        tensors = [{load.tensor for load in loads(side) if load.free} for side in (above, below)]
        # Over a square, as in a χ², it is usually meant entry by entry.
        has_square = [any(map(is_square, walk(side))) for side in (above, below)]
        if (
            set(sides[0]) & set(sides[1])
            and is_whole
            and not has_square[0]
            and (tensors[1] <= tensors[0] or not has_square[1])
        ):
            return node
    return None


def _quotients(node: Expression) -> Iterator[Expression]:
    if function_of(node) == "divide":
        yield node
    terms: Sequence[Expression] = node.children if function_of(node) in ("add", "negative", "real") else ()
    for each in terms or ([whole] if (whole := _whole_sum(node)) is not node else []):
        yield from _quotients(each)


def hidden_from_finaliser(statement: Assignment) -> Index | None:
    """An index of the target that a finaliser seems to reduce `_` over, as in `y[i] := … |> _/sum[i](_)`."""
    targeted = free_indices(statement.subscripts)
    for node in walk(statement.finaliser) if statement.finaliser else ():
        if isinstance(node, Reduce) and reads_reduced_value(node.body):
            for index in [index for index in node.indices if index in targeted]:
                return index
    return None


def needs_its_prefix(statement: Assignment) -> bool:
    """Whether it would be warned of without `(+)`."""
    return bool(
        statement.reduced
        and statement.reduction == "sum"
        and (cut_range(statement) or quotient_of_sums(statement) or term_inside_a_sum(statement))
    )
