"""Splits a stencil into its edges and its interior, where no boundary has to be tested."""

from __future__ import annotations

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Index, Load, Reduce
from tensorcalc.language.positions import linear, tidy, unwrapped
from tensorcalc.language.rewriting import rewrite, substitute
from tensorcalc.language.statements import Define, Scatter

#: The interior has to be this many times as long as the edges.
_LEAST_INTERIOR = 4


def with_edges_apart(statement: Define | Scatter) -> list[Define | Scatter]:
    """Statements that, one after another, write what this one does. It is split along its last index."""
    if not statement.indices:
        return [statement]
    *outer, index = statement.indices
    place = Load(statement.target, statement.subscripts)
    combine = statement.combine if isinstance(statement, Scatter) else "set"
    reaches = [
        (form.offset, length)
        for load in (place, *statement.loads)
        for subscript, length in zip(load.subscripts, load.tensor.lengths, strict=True)
        if isinstance(subscript, Boundary) and (form := linear(unwrapped(subscript))).terms == {index: 1}
    ]
    is_hidden = any([isinstance(node, Reduce) and index in node.indices for node in statement.nodes])
    # A fill holds for all the padded axes of its load, so it must not vanish with one of them.
    shares_a_fill = any(
        [
            len({each.fill for each in load.subscripts if isinstance(each, Boundary)}) > 1
            for load in statement.loads
        ]
    )
    # Where several points set one entry, the last one wins, so their order must stay.
    if not reaches or is_hidden or shares_a_fill or (combine == "set" and isinstance(statement, Scatter)):
        return [statement]
    start = max([0, *[-offset for offset, _ in reaches]])
    stop = min([index.length, *[length - offset for offset, length in reaches]])
    if stop - start < max(1, _LEAST_INTERIOR * (index.length - stop + start)):
        return [statement]

    def unbounded(node: Expression) -> Expression | None:
        is_own = isinstance(node, Boundary) and linear(unwrapped(node)).terms == {index: 1}
        return unwrapped(node) if is_own else None

    def part(first: int, last: int, is_interior: bool) -> Scatter:
        own = Index(index.name, build.integer(last - first))
        moved = {index: tidy(build.add(own, build.integer(first)))}
        entry, body = (
            substitute(rewrite(each, unbounded) if is_interior else each, moved)
            for each in (place, statement.body)
        )
        return Scatter(statement.target, None, entry.children, (*outer, own), body, combine)

    ranges = [(0, start, False), (start, stop, True), (stop, index.length, False)]
    return [part(*each) for each in ranges if each[0] != each[1]]
