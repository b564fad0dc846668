"""Where Tullio's sum of the whole right side and Einstein's sum of each term part ways.

The walks over a product's plain factors carry all the indices down together, so a product of thousands
of them costs no more than its length.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tensorcalc.language.expressions import Boundary, Call, Constant, Expression, Index, Load, Reduce
from tensorcalc.language.syntax import Assignment, Axis
from tensorcalc.language.traversal import loads

#: The functions that a sum can move through.
_SUMMABLE = ("add", "multiply", "divide", "negative", "real", "imag", "conj", "stop_gradient")
#: A reduction that stands for a sum which `sum_inside` has yet to move inward.
_MARK = "apart"


@dataclass(frozen=True, slots=True)
class Doubt:
    """The sum over `index` could go round `parent` or inside it."""

    index: Index
    parent: Expression
    #: The term of `parent` that lacks the index. None: `parent` is a function round a contraction.
    term: int | None = None


def find_doubts(statement: Assignment) -> list[Doubt]:
    """What would be in doubt if `statement` had no tag and no `(+)`: one doubt an index."""
    body = statement.body
    if _is_plain(body):
        return []
    used = set(body.free)
    implied = [index for index in statement.reduced if index in used]
    doubts: dict[Index, Doubt] = {}
    if statement.reduction == "sum":
        summed = implied + [index for index in colliding(statement) if index in used]
        for doubt in _missing_terms(body, summed):
            doubts.setdefault(doubt.index, doubt)
    # Deeper contractions come later, and the deepest is the one that the user has in mind.
    inside = {doubt.index: doubt for doubt in _inner_contractions(body, implied)}
    doubts = inside | doubts
    return [doubts[index] for index in body.free if index in doubts]


def term_inside_a_sum(statement: Assignment) -> Doubt | None:
    """A term that lacks an implied index, as `y[n]` does in `mean[n](W[n,j]*x[j] - y[n])`."""
    if statement.reduction != "sum":
        return None
    used = set(statement.body.free)
    implied = [index for index in statement.reduced if index in used]
    return next(_missing_terms(statement.body, implied, through_sums=True), None)


def colliding(statement: Assignment) -> tuple[Index, ...]:
    """The indices that the target holds only in an index array, or added to another."""
    positions = [part.position if isinstance(part, Boundary) else part for part in statement.subscripts]
    return replace(statement, axes=tuple(map(Axis, positions))).scattered


def sum_inside(node: Expression, indices: Sequence[Index], contracts: bool = True) -> Expression:
    """`node` with each term summed over those of `indices` that it has.

    If it `contracts`, a contraction inside a function, a divisor or a bracket is summed there too.
    """
    while isinstance(node, Reduce) and _is_mark(node):
        indices, node = [*node.indices, *indices], node.body
    if not isinstance(node, Call | Reduce):
        return Reduce("sum", tuple(indices), node) if indices else node
    if function_of(node) in ("add", "negative"):
        shares = _shares(node, indices, exclusive=False)
    else:
        uses = Counter(_uses(node) if contracts and indices and not _is_plain(node) else ())
        # Only a letter with four uses can be two dummies.
        for index in [index for index in indices if uses[index] >= 4]:
            parts: list[Expression] = []
            marked = _marked(node, index, parts)
            # A letter that also stands unpaired is no dummy, and keeps its one sum round the whole term.
            remains = index in marked.free
            if len(parts) + remains > 1 and (not remains or _is_paired(marked, index)):
                node = marked
        inward = {doubt.index for doubt in _missing_terms(node, indices, through_sums=True)}
        inward.update([doubt.index for doubt in _inner_contractions(node, indices)] if contracts else ())
        shares = {}
        for place, share in _shares(node, indices).items():
            # A sum stops short of a plain factor, so that the product stays in one piece.
            child = node.children[place]
            passes = _passes_sums(node, place) and (function_of(child) in _SUMMABLE or _is_mark(child))
            shares[place] = [index for index in share if passes or index in inward]
    left = set(node.free).difference(*shares.values())
    children = [sum_inside(child, shares.get(n, ()), contracts) for n, child in enumerate(node.children)]
    kept = tuple([index for index in indices if index in left])
    return Reduce("sum", kept, _with_children(node, children)) if kept else _with_children(node, children)


def holds_contractions(node: Expression, indices: Sequence[Index]) -> bool:
    """Whether one of `indices` is paired in a part of `node` that `sum_inside` may sum alone."""
    return any(_marked(node, index, []) is not node for index in indices)


def _uses(node: Expression) -> list[Index]:
    """Each index as often as it is written, and once more for each square round it."""
    if isinstance(node, Index):
        return [node]
    uses = [index for child in node.children for index in _uses(child)]
    return uses + list(node.free) if is_square(node) else uses


def _marked(node: Expression, index: Index, parts: list[Expression]) -> Expression:
    """`node` with a mark on each argument, divisor and bracket that pairs `index`. These go into `parts`."""
    if not isinstance(node, Call | Reduce) or index not in node.free:
        return node
    children = [_marked(child, index, parts) for child in node.children]
    holders = [place for place, child in enumerate(children) if index in child.free]
    if function_of(node) == "multiply":
        # `a*b/2*c` is one product, though it is read as `(a*b/2)*c`.
        first = node.children[0]
        goes_on = function_of(first) == "divide" and index not in first.children[1].free
        brackets = [place for place in holders if _is_bracket(children[place]) and (place or not goes_on)]
        whole = [place for place in brackets if _is_paired(children[place], index)]
        rest = Call("multiply", tuple([child for place, child in enumerate(children) if place not in whole]))
        is_apart = len(whole) > 1 if whole in ([], holders) else _is_paired(rest, index)
    else:
        whole = [place for place in holders if not _is_linear(node) and not _passes_sums(node, place)]
        is_apart = all(_is_paired(children[place], index) for place in whole)
    for place in whole if is_apart else ():
        parts.append(children[place])
        children[place] = Reduce(_MARK, (index,), children[place])
    return _with_children(node, children)


def _is_paired(node: Expression, index: Index) -> bool:
    """Whether every term of `node` that has `index` is a product over it, a trace or a square."""
    reached: dict[Index, list[str]] = {}
    _reach(node, [index], reached, through_sums=True)
    return "other" not in reached[index] and any(index in load.free for load in loads(node))


def _is_bracket(factor: Expression) -> bool:
    if function_of(factor) in ("add", "multiply", "divide") or _is_linear(factor):
        return True
    return function_of(factor) in _SUMMABLE and _is_bracket(factor.children[0])


def _is_linear(node: Expression) -> bool:
    return isinstance(node, Reduce) and node.reduction in ("sum", "mean", _MARK)


def _is_mark(node: Expression) -> bool:
    return isinstance(node, Reduce) and node.reduction == _MARK


def _with_children(node: Expression, children: Sequence[Expression]) -> Expression:
    if isinstance(node, Reduce):
        return Reduce(node.reduction, node.indices, children[0])
    return Call(node.function, tuple(children)) if isinstance(node, Call) else node


def function_of(node: Expression) -> str:
    return node.function if isinstance(node, Call) else ""


def _is_plain(body: Expression) -> bool:
    factors = body.children if function_of(body) == "multiply" else (body,)
    return all(isinstance(factor, Load | Constant) for factor in factors)


def _passes_sums(node: Expression, place: int) -> bool:
    """Whether a sum over an index that only this child has can move onto it."""
    function = function_of(node)
    return function in _SUMMABLE and not (function == "divide" and place == 1)


def _shares(node: Expression, indices: Sequence[Index], exclusive: bool = True) -> dict[int, list[Index]]:
    """For each child, those of `indices` that it has; if `exclusive`, that no other child has."""
    holders: dict[Index, list[int]] = {index: [] for index in indices}
    for place, child in enumerate(node.children):
        for index in child.free:
            if index in holders:
                holders[index].append(place)
    shares: dict[int, list[Index]] = {}
    for index, places in holders.items():
        if len(places) == 1 or not exclusive:
            for place in places:
                shares.setdefault(place, []).append(index)
    return shares


def _missing_terms(node: Expression, indices: Sequence[Index], through_sums: bool = False) -> Iterator[Doubt]:
    while through_sums and _is_linear(node):
        node = node.children[0]
    function = function_of(node)
    if function not in _SUMMABLE or not indices:
        return
    shares = _shares(node, indices, exclusive=function != "add")
    if function == "add":
        everywhere = list(indices)
        for place in range(len(node.children)):
            present = set(shares.get(place, ()))
            yield from (Doubt(index, node, place) for index in everywhere if index not in present)
            everywhere = [index for index in everywhere if index in present]
    for place, share in shares.items():
        if _passes_sums(node, place):
            yield from _missing_terms(node.children[place], share, through_sums)


def _inner_contractions(node: Expression, indices: Sequence[Index]) -> Iterator[Doubt]:
    if not isinstance(node, Call | Reduce):
        return
    for place, share in _shares(node, indices).items():
        child = node.children[place]
        if not _is_linear(node) and not _passes_sums(node, place):
            reached: dict[Index, list[str]] = {}
            _reach(child, share, reached)
            for index, terms in reached.items():
                if terms == ["square"] or set(terms) == {"contraction"}:
                    yield Doubt(index, node)
        yield from _inner_contractions(child, share)


def _reach(
    node: Expression, indices: Sequence[Index], reached: dict[Index, list[str]], through_sums: bool = False
) -> None:
    """Move the sums inward, and note for each the kinds of term at which it stops."""
    while _is_mark(node) or (through_sums and _is_linear(node)):
        node = node.children[0]
    moved: set[Index] = set()
    if function_of(node) in _SUMMABLE:
        for place, share in _shares(node, indices, exclusive=function_of(node) != "add").items():
            if _passes_sums(node, place):
                _reach(node.children[place], share, reached, through_sums)
                moved.update(share)
    counts = {index: 0 for index in indices if index not in moved}
    if not counts:
        return
    squared: set[Index] = set()
    for factor in _factors(node):
        for index in factor.free:
            if index in counts:
                counts[index] += 1
        if is_square(factor):
            squared.update(factor.free)
    for index, count in counts.items():
        trace = isinstance(node, Load) and node.subscripts.count(index) > 1
        kind = "contraction" if count > 1 or trace else "square" if index in squared else "other"
        reached.setdefault(index, []).append(kind)


def _factors(node: Expression) -> Iterator[Expression]:
    """The factors that are not divisors, through any brackets and signs."""
    function = function_of(node)
    if function == "multiply":
        for child in node.children:
            yield from _factors(child)
    elif function in ("divide", "negative"):
        yield from _factors(node.children[0])
    else:
        yield node


def is_square(node: Expression) -> bool:
    if function_of(node) == "power":
        exponent = node.children[1]
        return isinstance(exponent, Constant) and exponent.value == 2
    return function_of(node) == "abs2"
