"""Within a tile, storing is cheap. So a costly term is kept for later statements, and not computed again."""

from __future__ import annotations

from functools import partial

from tensorcalc.binding.along import finite_or_zero
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import Expression, Load, Reduce, Tensor
from tensorcalc.language.functions import FUNCTIONS
from tensorcalc.language.rewriting import rewrite
from tensorcalc.language.shapes import size, volume
from tensorcalc.language.sizes import same
from tensorcalc.language.statements import Define, Routine, Scatter, Statement
from tensorcalc.language.traversal import walk
from tensorcalc.language.winners import is_contested
from tensorcalc.planning.costs import bytes_of, is_large, points
from tensorcalc.planning.fusion import is_costly
from tensorcalc.planning.machine import own_cache_bytes

#: In the table of functions, what an exponential costs.
_COSTLY = FUNCTIONS["exp"].cost


def with_costly_terms_kept_in_cache(routine: Routine) -> Routine:
    """A routine whose tensors stay in the cache is as good as one tile."""
    costly = [
        each for each in routine.statements if any(map(_is_worth_keeping, each.nodes)) and is_large(each)
    ]
    if len(costly) < 2 or any([2 * bytes_of(each) > own_cache_bytes() for each in routine.tensors]):
        return routine
    return with_costly_terms_kept(routine)


def with_costly_terms_kept(routine: Routine) -> Routine:
    """Only for a statement that waits for the first: others can share its pass."""
    defined = {each.target: each for each in routine.statements if isinstance(each, Define)}
    largest = max([size(each) for each in (*routine.inputs, *defined)], default=0)
    block, statements = Block.beside(routine), list[Statement]()
    firsts: dict[Expression, Tensor] = {}
    kept: dict[Expression, Expression] = {}
    before: dict[Tensor, list[Statement]] = {}
    sources: dict[Tensor, set[Tensor]] = {}
    for statement in routine.statements:
        sources[statement.target] = {
            each for read in statement.reads for each in (read, *sources.get(read, ()))
        }
        if isinstance(statement, Define | Scatter) and not any(map(is_contested, statement.nodes)):
            statement = statement.map(partial(rewrite, rule=partial(_with_weights, defined)))
            for node in filter(_is_worth_keeping, walk(statement.body)):
                if not (same(volume(node.free), points(statement)) and volume(node.free) <= largest):
                    continue
                first = firsts.setdefault(node, statement.target)
                if first in sources[statement.target] and node not in kept:
                    kept[node] = block.store(node)
                    before.setdefault(first, []).append(block.statements[-1])
            statement = statement.map(lambda body: rewrite(body, kept.get))
        statements.append(statement)
    ordered = [each for statement in statements for each in (*before.get(statement.target, ()), statement)]
    return routine.with_statements(ordered) if kept else routine


def _is_worth_keeping(node: Expression) -> bool:
    return is_costly(node, _COSTLY) and not any([isinstance(each, Reduce) for each in walk(node)])


def _with_weights(defined: dict[Tensor, Define], node: Expression) -> Expression | None:
    """`exp(x - shift - log(sum(w)))` as `w*exp(-log(sum(w)))`, where `w` is `exp(x - shift)`.

    The shift is the largest `x`, so neither factor can overflow.
    """

    def subtracted(term: Expression) -> Expression:
        load = term.children[0] if build.is_call(term, "negative") else None
        is_known = isinstance(load, Load) and load.tensor in defined and load.subscripts == load.free
        return defined[load.tensor].at(load.subscripts) if is_known and isinstance(load, Load) else term

    terms = node.children[0].children if build.is_call(node, "exp") else ()
    if len(terms) != 3 or not build.is_call(node.children[0], "add"):
        return None
    shift, logarithm = map(subtracted, terms[1:])
    if not (build.is_call(shift, "where") and shift is finite_or_zero(shift.children[1])):
        return None
    peak, total = shift.children[1], logarithm.children[0] if build.is_call(logarithm, "log") else shift
    total = subtracted(build.negative(total)) if isinstance(total, Load) else total
    weight = build.call("exp", build.add(*terms[:2]))
    if not (isinstance(peak, Reduce) and peak.reduction == "max" and peak.body is terms[0]):
        return None
    is_its_sum = total is build.reduce("sum", peak.indices, weight)
    return build.multiply(weight, build.call("exp", terms[2])) if is_its_sum else None
