"""The stretch of a row in which no load crosses an edge. A stencil needs no tests there."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from tensorcalc.language import build
from tensorcalc.language.expressions import Boundary, Expression, Index, Load
from tensorcalc.language.masks import margins, unmasked
from tensorcalc.language.positions import is_padded, linear, padding, tidy
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.traversal import loads, walk
from tensorcalc.targets.cpu.kernels.nest import Output

#: Beyond these, finding the stretch would take longer than the tests.
_MOST_MARGINS = 24


def edge_margins(outputs: Sequence[Output], index: Index, settled: Collection[Index]) -> list[Expression]:
    """Integers of which none is negative in the interior along `index`."""

    def is_usable(margin: Expression) -> bool:
        is_known = all([each is index or each in settled for each in margin.free])
        return is_known and index in linear(margin).terms and linear(margin).is_affine

    terms = [output.term for output in outputs]
    found = [
        each for load in loads(*terms) for pair in _edges(load).values() for each in pair if is_usable(each)
    ]
    conditions = [node.children[0] for node in walk(*terms) if build.is_call(node, "where")]
    masks = [each for condition in conditions for each in margins(condition)[0] if each.free == (index,)]
    found = list(dict.fromkeys([*found, *filter(is_usable, masks)])) if found else []
    return found if len(found) <= _MOST_MARGINS else []


def _edges(load: Load) -> dict[int, list[Expression]]:
    """For each axis with a boundary, the margins within which that does nothing."""
    # The value for the padding may be written on another axis than the one that is left.
    if padding(load.subscripts) and sum(map(is_padded, load.subscripts)) > 1:
        return {}
    return {
        axis: [each.position, tidy(build.subtract(build.subtract(length, 1), each.position))]
        for axis, (each, length) in enumerate(zip(load.subscripts, load.tensor.shape, strict=True))
        if isinstance(each, Boundary)
    }


def in_the_interior(output: Output, known: Sequence[Expression]) -> Output:
    def rule(node: Expression) -> Expression | None:
        if not isinstance(node, Load):
            return unmasked(node, known)
        inside = [axis for axis, pair in _edges(node).items() if all([each in known for each in pair])]
        subscripts = [each.children[0] if n in inside else each for n, each in enumerate(node.subscripts)]
        return Load(node.tensor, tuple(subscripts))

    return replace(output, term=rewrite(output.term, rule))
